"""The closest distribution in which the labels are independent."""

from typing import NamedTuple

import numpy as np
from scipy.special import entr

from labelgraph._base.fast_math import sigmoid
from labelgraph._base.jit import kernel, plain
from labelgraph._base.types import Array
from labelgraph.inference.backends.belief_propagation import (
    Arcs,
    arcs_for,
    message_bytes,
    with_evidence,
)
from labelgraph.inference.backends.factor_automata import Automata, automata_for
from labelgraph.inference.backends.local_log_odds import too_many_parents
from labelgraph.inference.derived.conditioning import pair_marginals_by_conditioning
from labelgraph.inference.derived.k_best import TIE
from labelgraph.inference.engine import Engine
from labelgraph.inference.engines.loopy_bp import independent_free_energy
from labelgraph.inference.queries import Answer
from labelgraph.potentials import UNKNOWN, Potentials


class _Fit(NamedTuple):
    marginals: Array  # (n, L)
    interaction: Array  # (n,): the expected score of the pairs and factors
    converged: Array  # (n,)


class MeanField(Engine):
    """Approximate marginals, entropy and a lower bound on log Z, by coordinate ascent.

    It is fast, and overconfident where couplings are strong. Independent labels cannot keep a
    constraint, so potentials that forbid a combination are refused; evidence is fine.

    Parameters
    ----------
    max_iter : int, default=200
    tol : float, default=1e-6
        A row has converged when no marginal moves further than this.

    References
    ----------
    Wainwright and Jordan (2008), Graphical models, exponential families, and variational
    inference, section 5.

    Examples
    --------
    >>> from labelgraph import LabelGraph, Potentials, infer
    >>> potentials = Potentials.pairwise(LabelGraph.full(3), [[0.0, 0.0, 0.0]], [0.2, 0.2, 0.2])
    >>> infer(potentials, "mean_field").marginals().round(2)
    array([[0.56, 0.56, 0.56]])
    """

    name = "mean_field"

    def __init__(self, max_iter: int = 200, tol: float = 1e-6) -> None:
        self.max_iter = max_iter
        self.tol = tol

    def objection(self, potentials: Potentials) -> str | None:
        if np.isneginf(potentials.weights).any() or any(t.forbids for t in potentials.terms):
            return "independent labels cannot keep a constraint or avoid a forbidden combination"
        return too_many_parents(potentials)

    def row_bytes(self, potentials: Potentials, query: str) -> int:
        return message_bytes(potentials.take(np.arange(0)).tabulated())

    def map(self, potentials: Potentials) -> Answer:
        marginals, converged = self.marginals(potentials)
        sets = np.where(np.isnan(marginals), UNKNOWN, marginals > 0.5 + TIE)
        return Answer(sets.astype(np.int8), converged)

    def marginals(self, potentials: Potentials) -> Answer:
        fit = self._fit(potentials)
        return Answer(fit.marginals, fit.converged)

    def pair_marginals(self, potentials: Potentials) -> Answer:
        return pair_marginals_by_conditioning(self, potentials.tabulated())

    def log_partition(self, potentials: Potentials) -> Answer:
        fit = self._fit(potentials)
        bound = independent_free_energy(potentials.unary, fit.marginals) + fit.interaction
        return Answer(np.where(np.isnan(bound), -np.inf, bound), fit.converged)

    def entropy(self, potentials: Potentials) -> Answer:
        marginals, converged = self.marginals(potentials)
        return Answer((entr(marginals) + entr(1 - marginals)).sum(axis=1), converged)

    def _fit(self, potentials: Potentials) -> _Fit:
        tables, n_rows = potentials.tabulated(), potentials.n_rows
        arcs, unary = arcs_for(tables), with_evidence(tables.unary, tables)
        weights, entries = np.atleast_2d(tables.weights)[:, arcs.pair], tables.entry_values()
        fit = _Fit(np.empty(unary.shape), np.zeros(n_rows), np.zeros(n_rows, bool))
        settings = int(self.max_iter), float(self.tol)
        _ascend(unary, arcs, plain(weights), automata_for(tables), plain(entries), *settings, fit)
        fit.marginals[np.isnan(unary).any(axis=1)] = np.nan
        return fit


@kernel
def _expect_ahead(automata: Automata, entries: Array, marginals: Array, ahead: Array) -> float:
    """Give each state its factor's expected score from there on; return that of the start."""
    for slot in range(len(automata.label) - 1, -1, -1):
        label = automata.label[slot]
        for state in range(automata.first_state[slot], automata.first_state[slot + 1]):
            if label < 0:
                ahead[state] = entries[automata.entry[state]]
            else:
                off, on = ahead[automata.step[state, 0]], ahead[automata.step[state, 1]]
                ahead[state] = off + marginals[label] * (on - off)
    total = 0.0
    for slot in automata.first_slot[:-1]:
        total += ahead[automata.first_state[slot]]
    return total


@kernel
def _ascend(
    unary: Array,
    arcs: Arcs,
    weights: Array,
    automata: Automata,
    entries: Array,
    max_iter: int,
    tol: float,
    fit: _Fit,
) -> None:
    ahead, reached = np.zeros(len(automata.step)), np.empty(len(automata.step))
    for row in range(len(unary)):
        marginals, row_weights = fit.marginals[row], weights[row % len(weights)]
        for label in range(len(marginals)):
            marginals[label] = sigmoid(unary[row, label])
        for _ in range(max_iter):
            # Factors read labels in column order, so a sweep meets no outdated expectation.
            _expect_ahead(automata, entries[row % len(entries)], marginals, ahead)
            reached.fill(0.0)
            for slot in automata.first_slot[:-1]:
                reached[automata.first_state[slot]] = 1.0
            change = 0.0
            for label in range(len(marginals)):
                log_odds = unary[row, label]
                for arc in range(arcs.first_of_label[label], arcs.first_of_label[label + 1]):
                    log_odds += row_weights[arc] * marginals[arcs.other[arc]]
                first, end = automata.first_of_label[label], automata.first_of_label[label + 1]
                for slot in automata.slots[first:end]:
                    for state in range(automata.first_state[slot], automata.first_state[slot + 1]):
                        off, on = automata.step[state, 0], automata.step[state, 1]
                        log_odds += reached[state] * (ahead[on] - ahead[off])
                probability = sigmoid(log_odds)
                change, marginals[label] = (
                    max(change, abs(probability - marginals[label])),
                    probability,
                )
                for slot in automata.slots[first:end]:
                    for state in range(automata.first_state[slot], automata.first_state[slot + 1]):
                        reached[automata.step[state, 0]] += reached[state] * (1 - probability)
                        reached[automata.step[state, 1]] += reached[state] * probability
            if change <= tol:
                fit.converged[row] = True
                break
        fit.interaction[row] = _expect_ahead(
            automata, entries[row % len(entries)], marginals, ahead
        )
        for arc in range(len(arcs.pair)):
            both = marginals[arcs.owner[arc]] * marginals[arcs.other[arc]]
            fit.interaction[row] += row_weights[arc] * both / 2
