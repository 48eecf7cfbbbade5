"""Finding every label set whose score reaches a threshold, by ever longer lists of the k best.

A set's score is its probability, plus 1 for the best set, so that a list is empty only if the best
sets alone are right too often. An approximate search may find a set late or never. So a score is
also capped by the last probability of each list that missed the set: the threshold at which the
search would have gone on. A set is then listed exactly if its score reaches the threshold, and
calibrating on these scores is valid with any engine. With an exact one, no cap has any effect.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from labelgraph._base.rows import even_blocks
from labelgraph._base.types import Array
from labelgraph.inference import ApproximationWarning, Posterior

#: The sets of one search have at most about this many cells.
_CELLS = 2**24


class Found(NamedTuple):
    """The k best sets of some rows. An earlier, shorter search may have found some already."""

    rows: Array  # (m,)
    sets: Array  # (m, k, L)
    probabilities: Array  # (m, k)
    scores: Array  # (m, k)


class SetSearch:
    """Searches the rows of a posterior, for lists of up to ``longest`` sets."""

    def __init__(self, posterior: Posterior, longest: int) -> None:
        self.posterior, self.longest = posterior, longest
        #: (n,): the most that a set can score which has not been found yet.
        self.caps = np.full(posterior.potentials.n_rows, np.inf)
        self.exact = True

    def found(self, threshold: float, is_open: Array | None = None) -> Iterator[Found]:
        """Yield longer lists until they fall below the threshold, or the caller closes a row."""
        k, n_labels = 0, self.posterior.potentials.n_labels
        while k <= self.longest:
            is_first, k = not k, max(4 * k, 2)
            k = k if 2 * k <= self.longest else self.longest + 1
            rows = np.flatnonzero((self.caps >= threshold) & (self.caps > 0))
            rows = rows if is_open is None else rows[is_open[rows]]
            for block in even_blocks(len(rows), _CELLS // (k * n_labels)) if len(rows) else ():
                sets, probabilities = self._top_k(rows[block], k)
                scores = np.minimum(probabilities, self.caps[rows[block], None])
                scores[:, 0] += is_first
                self.caps[rows[block]] = scores.min(axis=1)
                yield Found(rows[block], sets, probabilities, scores)

    def scores_of(self, sets: Array, is_wanted: Array, threshold: float) -> Array:
        """Return the (n,) scores of one set per row, or 0 where it is not wanted.

        A score below the threshold may be too high.
        """
        with _quiet():
            scores = np.where(is_wanted, np.exp(self.posterior.log_prob(sets)), 0.0)
        is_open = scores > 0
        for found in self.found(threshold, is_open):
            is_same = (found.sets == sets[found.rows, None]).all(axis=2)
            is_found = is_same.any(axis=1)
            capped = np.minimum(scores[found.rows], self.caps[found.rows])
            scores[found.rows] = np.where(is_found, (found.scores * is_same).max(axis=1), capped)
            is_open[found.rows] = ~is_found & (capped >= threshold)
        return scores

    def _top_k(self, rows: Array, k: int) -> tuple[Array, Array]:
        part = self.posterior.with_potentials(self.posterior.potentials.take(rows))
        with _quiet():
            answer = part.top_k(k)
            self.exact = self.exact and part.is_exact("top_k")
        return answer


@contextmanager
def _quiet() -> Iterator[None]:
    """Drop the warnings about single searches, whose rows are not the caller's; see ``exact``."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ApproximationWarning)
        warnings.simplefilter("ignore", ConvergenceWarning)
        yield
