"""The labels that are off a row's shortlist."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from labelgraph._base.types import Array

#: In a shortlist's columns, a slot that holds no label. Arrays by label get a last entry for it.
BLANK = -1


@dataclass(frozen=True, eq=False)
class Tail:
    """Each label's log-odds in the rows that do not list it. They are negative, or ``-inf``."""

    log_odds: Array  #: (L,)

    def at(self, columns: Array) -> Array:
        """Return the log-odds of some labels, and ``-inf`` in blank slots."""
        return np.where(columns == BLANK, -np.inf, self.log_odds[columns])

    def likeliest(self, k: int, listed: Array) -> Array:
        """Return, as (n, k), the likeliest labels that are not among a row's (n, m) ``listed``."""
        order, ranks = self._order
        depth = min(k + listed.shape[1], len(order))
        is_listed = np.zeros((len(listed), depth + 1), bool)
        np.put_along_axis(is_listed, ranks[listed].clip(max=depth), True, 1)
        free = np.argsort(is_listed[:, :depth], axis=1, kind="stable")[:, :k]
        return np.where(np.take_along_axis(is_listed, free, 1), BLANK, order[free])

    def odds_of_any(self, listed: Array, only_one: bool) -> Array:
        """Return the (n,) odds that some unlisted label is on, or exactly one, against none."""
        terms, totals = self._terms
        of_one, log_total, n_left = totals[:, None] - terms[:, listed].sum(axis=2)
        odds = of_one if only_one else np.expm1(log_total)
        return np.where(n_left > 0, odds.clip(np.finfo(float).tiny), 0.0)

    def shares(self, listed: Array, only_one: bool) -> tuple[Array, Array]:
        """Return P(a label | some unlisted one is on) as an (n,) times an (L,) factor."""
        total, odds = self.odds_of_any(listed, only_one), self._terms[0][0, :-1]
        inverse = np.divide(1, total, out=np.zeros(len(total)), where=total > 0)
        return (inverse, odds) if only_one else (inverse * (1 + total), odds / (1 + odds))

    @cached_property
    def _order(self) -> tuple[Array, Array]:
        order = np.argsort(-self.log_odds, kind="stable")
        return order, np.append(np.argsort(order), len(order))

    @cached_property
    def _terms(self) -> tuple[Array, Array]:
        odds = np.append(np.exp(self.log_odds), 0.0)
        terms = np.stack([odds, np.log1p(odds), odds > 0])
        return terms, terms.sum(axis=1)
