"""Inference on a taxonomy that is too entangled for a junction tree."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from labelgraph._base.fast_math import log_sigmoids
from labelgraph._base.jit import plain
from labelgraph._base.types import Array
from labelgraph.inference.backends.enumeration import normalise
from labelgraph.inference.backends.monte_carlo import Draws, weighted_marginals
from labelgraph.inference.backends.noisy_or import Ancestry, add_findings, best_sets, draw
from labelgraph.inference.backends.verdict import Estimates, JudgedSampler
from labelgraph.inference.chunks import in_chunks
from labelgraph.inference.derived.k_best import best_of, no_sets
from labelgraph.inference.queries import SEARCH_QUERIES, Answer
from labelgraph.potentials import Potentials
from labelgraph.potentials.constraints import implication
from labelgraph.potentials.noisy_or import NoisyOrLinks
from labelgraph.potentials.structure_cache import per_structure

#: Under further constraints, this many more of the best sets are tried against them.
SPARE_SETS = 32


class NoisyOr(JudgedSampler):
    """Use the form that ``hierarchy=`` gives a taxonomy in which many labels have several parents.

    Marginals and log Z are in closed form, also under evidence, unless two labels that are known
    to be on share a descendant. Those rows, and rows under further constraints, are estimated by
    importance sampling. The best sets come from branch and bound.

    Parameters
    ----------
    n_samples : int, default=4000
    budget : int, default=20_000
        The most nodes that the search opens in one row.
    random_state : int, optional
        By default, the seed given to ``infer``.

    References
    ----------
    Heckerman (1989), A tractable inference algorithm for diagnosing multiple diseases.

    Examples
    --------
    >>> from labelgraph import LabelGraph, infer
    >>> from labelgraph.potentials.noisy_or import noisy_or
    >>> taxonomy = LabelGraph.chain(["animal", "cat"])
    >>> infer(noisy_or(taxonomy, [[0.0, 0.0]]), "noisy_or").marginals()
    array([[0.75, 0.5 ]])
    """

    name = "noisy_or"
    budgeted = True

    def __init__(
        self, n_samples: int = 4000, budget: int = 20_000, random_state: int | None = None
    ) -> None:
        self.n_samples = n_samples
        self.budget = budget
        self.random_state = random_state

    def objection(self, potentials: Potentials) -> str | None:
        if not isinstance(potentials.links, NoisyOrLinks):
            return "it needs the potentials of a taxonomy with many multiple parents"
        if len(potentials.terms) > len(potentials.constraints):
            return "it takes constraints, but no other factors"
        return None

    def is_exact(self, potentials: Potentials, query: str) -> bool:
        is_plain = potentials.clamps is None and not has_further_constraints(potentials)
        return query in SEARCH_QUERIES or (is_plain and query in _CLOSED_FORM)

    def row_bytes(self, potentials: Potentials, query: str) -> int:
        samples = 0 if query in (*SEARCH_QUERIES, *_CLOSED_FORM) else 3 * self.n_samples
        return (64 + samples) * potentials.n_labels

    def cost(self, potentials: Potentials, query: str) -> float:
        return (500.0 if query in SEARCH_QUERIES else 20.0) * potentials.n_labels

    def marginals(self, potentials: Potentials) -> Answer:
        return self._in_closed_form(potentials, "marginals")

    def log_partition(self, potentials: Potentials) -> Answer:
        return self._in_closed_form(potentials, "log_partition")

    def sample(self, potentials: Potentials, m: int, seeds: Array) -> Answer:
        if not self.is_exact(potentials, "sample"):
            return super().sample(potentials, m, seeds)
        return Answer(_weighted_sets(potentials, m, seeds)[0], np.ones(potentials.n_rows, bool))

    def map(self, potentials: Potentials) -> Answer:
        sets, proved = self.top_k(potentials, 1)
        return Answer(sets[:, 0], proved)

    def top_k(self, potentials: Potentials, k: int) -> Answer:
        ancestry, others = _compiled(potentials)
        sets, proved = self._search(potentials, ancestry, k)
        if not others or not len(rows := np.flatnonzero(~potentials.obeyed_by(sets).all(axis=1))):
            return Answer(sets, proved)
        rest = potentials.take(rows)
        found, finished = self._search(rest, ancestry, 2 * k + SPARE_SETS)
        sets[rows], scores = best_of(found, rest.score_sets(found), k)
        proved[rows] = finished & ((scores[:, -1] > -np.inf) | (found[:, -1, 0] < 0))
        return Answer(sets, proved)

    def _search(self, potentials: Potentials, ancestry: Ancestry, k: int) -> tuple[Array, Array]:
        given, proved = _Given.of(potentials), np.zeros(potentials.n_rows, bool)
        costs = np.where(given.rates > 0, -log_sigmoids(_links(potentials).base), np.inf)
        sets, scores = no_sets(potentials.n_rows, k, potentials.n_labels)
        budget = self.budget + 8 * k
        best_sets(ancestry, given.rates, plain(costs), given.findings, budget, sets, scores, proved)
        return sets, proved

    def _in_closed_form(self, potentials: Potentials, query: str) -> Answer:
        (ancestry, others), below = _compiled(potentials), _links(potentials).below
        rates, findings, log_partition = _Given.of(potentials)
        is_open = np.full(len(rates), bool(others))
        log_off = plain(-rates @ below.T) if query == "marginals" or findings.any() else rates
        if findings.any():
            is_open |= ((findings @ below > 1) & (rates > 0)).any(axis=1)
            add_findings(ancestry, rates, findings & ~is_open[:, None], log_off, log_partition)
        value = log_partition
        if query == "marginals":
            value = np.where(log_partition[:, None] > -np.inf, 0.0 - np.expm1(log_off), np.nan)
        answer = Answer(value, np.ones(len(value), bool), np.zeros(value.shape))
        if len(rows := np.flatnonzero(is_open & (log_partition > -np.inf))):
            row_bytes = self.row_bytes(potentials, "entropy")
            found = in_chunks(getattr(super(), query), potentials.take(rows), row_bytes)
            answer.value[rows], answer.converged[rows] = found
            answer.standard_error(exact=False)[rows] = found.error
        return replace(answer, exact=not len(rows))

    def _draw(self, potentials: Potentials, n_samples: int, seeds: Array) -> Estimates:
        sets, log_weights = _weighted_sets(potentials, n_samples, seeds)
        if others := _compiled(potentials).others:
            further = replace(potentials, terms=tuple(potentials.terms[i] for i in others))
            log_weights[~further.obeyed_by(sets)] = -np.inf
        weights, log_total = normalise(log_weights)
        marginals, squares = weighted_marginals(sets, weights), (weights**2).sum(axis=1)
        # Even a label that was never drawn may be as likely as one sample.
        variances = (marginals * (1 - marginals) + squares[:, None]) * squares[:, None]
        return Estimates(
            Draws(sets, weights, marginals),
            np.sqrt(variances),
            log_total - np.log(n_samples),
            np.sqrt(np.maximum(squares - 1 / n_samples, 0.0)),
            squares < 0.01,
        )


_CLOSED_FORM = ("marginals", "log_partition", "sample")


def has_further_constraints(potentials: Potentials) -> bool:
    """Whether there is a constraint that the taxonomy does not meet by itself."""
    return bool(_compiled(potentials).others)


class _Given(NamedTuple):
    """The model under the evidence."""

    rates: Array  #: (n, L); 0 below a label that is off
    findings: Array  #: (n, L): the most specific of the labels that are on
    log_probability: Array  #: (n,): of the labels that are off

    @classmethod
    def of(cls, potentials: Potentials) -> "_Given":
        links, known = _links(potentials), potentials.clamps
        rates = plain(links.rates)
        if known is None:
            return cls(rates, np.zeros(rates.shape, bool), np.zeros(len(rates)))
        is_off = (known == 0) @ links.below > 0
        findings = (known == 1) & ((known == 1) @ links.below.T == 1)
        possible = ~(is_off & findings).any(axis=1)
        log_probability = np.where(possible, -(rates * is_off).sum(axis=1), -np.inf)
        return cls(plain(rates * ~is_off), plain(findings, bool), log_probability)


def _weighted_sets(potentials: Potentials, m: int, seeds: Array) -> tuple[Array, Array]:
    rates, findings, log_probability = _Given.of(potentials)
    sets = np.zeros((len(rates), m, potentials.n_labels), np.int8)
    log_weights = np.repeat(log_probability[:, None], m, axis=1)
    ancestry = _compiled(potentials).ancestry
    draw(ancestry, rates, findings, plain(seeds, np.uint64), sets, log_weights)
    return sets, log_weights


def _links(potentials: Potentials) -> NoisyOrLinks:
    assert isinstance(potentials.links, NoisyOrLinks)
    return potentials.links


class _Compiled(NamedTuple):
    ancestry: Ancestry
    #: The places of the constraints that the taxonomy does not meet by itself.
    others: tuple[int, ...]


@per_structure
def _compiled(potentials: Potentials) -> _Compiled:
    below = _links(potentials).below
    implied = set(zip(*(ends.tolist() for ends in below.nonzero()[::-1]), strict=True))
    others = (i for i, factor in enumerate(potentials.terms) if implication(factor) not in implied)
    return _Compiled(Ancestry.of(below), tuple(others))
