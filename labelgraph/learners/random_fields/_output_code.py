"""The metric of a maximum-margin output code (Zhang and Schneider 2012).

With φ(y) = μ - y, a set y violates a row's margin by φ(y_i)ᵀQφ(y_i) + ‖y_i - y‖₁ - φ(y)ᵀQφ(y). The
row's slack ξ is its largest violation, softened into a log-sum-exp.
"""

import warnings
from collections.abc import Callable

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from labelgraph._base.progress import progress
from labelgraph._base.types import Array
from labelgraph.graph import LabelGraph
from labelgraph.inference import Beam, Exhaustive, MeanField
from labelgraph.inference.chunks import run
from labelgraph.potentials import Potentials
from labelgraph.solvers.crf.likelihoods import Likelihood
from labelgraph.solvers.lbfgs import descend

TEMPERATURE = 0.05
#: Up to this many labels the slacks are taken over all sets.
MAX_ENUMERATED = 14
#: Two unlike searches, because W learns to hide violations from either one alone.
SEARCHES = Beam(4), MeanField(max_iter=10, tol=1e-2)
MAX_ROUNDS = 50
#: Rounds end once one can gain less than this share of the objective.
COMPLETE = 0.005
#: A set that falls this far short of its row's slack leaves the working set.
SLACK_BAND = 4.0
#: The pull on W towards where a round began. Without it, W runs to wherever no set is held yet.
FIRST_ANCHOR = 0.5

_MAX_ITER = 2000
_ROUND_TOLERANCE = 1e-3

#: From Q to the total slack, and its derivatives by Q (not yet symmetric).
Slacks = Callable[[Array], tuple[float, Array]]


def fit_metric(
    means: Array,
    Y: Array,
    C: float,
    n_jobs: int | None = None,
    verbose: bool = False,
    tol: float = 1e-6,
) -> Array:
    """Return the (L, L) Q = WWᵀ that minimises ½·tr Q + (C/n)·Σ ξ_i, by L-BFGS from W = I.

    ``means`` (n, L) are the predictions μ of the labels Y. ``tol`` applies where all sets are
    enumerated.

    Examples
    --------
    One label that is predicted perfectly needs Q = 1 for a margin of 1:

    >>> fit_metric(np.array([[0.0], [1.0]]), np.array([[0], [1]]), C=1.0).round(2)
    array([[1.]])
    """
    graph = LabelGraph.full(Y.shape[1])
    if Y.shape[1] <= MAX_ENUMERATED:
        slacks = AllSets(graph, means, Y, n_jobs)
        root = _minimise(slacks, len(Y), C, np.eye(Y.shape[1]), tol, verbose=verbose)
    else:
        root = _minimise_by_rounds(graph, means, Y, C, n_jobs, verbose)
    return root @ root.T


def _minimise_by_rounds(
    graph: LabelGraph, means: Array, Y: Array, C: float, n_jobs: int | None, verbose: bool
) -> Array:
    """A proximal bundle method: a step stands only if it still gains after a search for sets."""
    working, root, anchor = WorkingSets(means, Y), np.eye(Y.shape[1]), FIRST_ANCHOR

    def value(root: Array) -> float:
        return objective(working, len(Y), C, root)[0]

    def search(Q: Array) -> None:
        for engine in SEARCHES:
            working.add(run(engine, "map", violations(graph, means, Y, Q), n_jobs=n_jobs).value)

    search(root @ root.T)
    for _ in progress(range(MAX_ROUNDS), "Growing working sets", verbose):
        trial = _minimise(working, len(Y), C, root, _ROUND_TOLERANCE, anchor)
        predicted = value(trial)
        search(trial @ trial.T)
        before, after = value(root), value(trial)
        if after < before:
            root = trial
            working.prune(root @ root.T)
        # Steps may grow where the working sets foresaw most of what happened.
        anchor *= (
            0.5 if after - predicted < (before - predicted) / 4 else 1 if after < before else 2
        )
        if before - predicted <= COMPLETE * before:
            return root
    message = f"MMOC's working sets were still growing after {MAX_ROUNDS} rounds."
    warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return root


def objective(slacks: Slacks, n_rows: int, C: float, root: Array) -> tuple[float, Array]:
    """Return the objective divided by C, and its derivatives by W.

    1 is added, so that a tolerance still means something where the slacks vanish.
    """
    total, derivatives = slacks(root @ root.T)
    value = 1 + total / n_rows + np.vdot(root, root) / (2 * C)
    return float(value), (derivatives + derivatives.T) @ root / n_rows + root / C


def violations(graph: LabelGraph, means: Array, Y: Array, Q: Array) -> Potentials:
    """Return potentials that score each set by its violation, up to a constant for each row."""
    unary = 1 - 2 * Y + 2 * means @ Q - Q.diagonal()
    weights = -2 * Q[*graph.edge_index.T]
    return Potentials(graph, unary / TEMPERATURE, graph.edge_index, weights / TEMPERATURE)


class AllSets:
    """Slacks over all 2**L sets: the log-loss of the truth under the violations as potentials."""

    def __init__(self, graph: LabelGraph, means: Array, Y: Array, n_jobs: int | None) -> None:
        self.graph, self.means, self.Y = graph, means, Y
        shape = violations(graph, means[:1], Y[:1], np.eye(Y.shape[1]))
        self.likelihood = Likelihood(shape, Y, np.ones(len(Y)), Exhaustive(), n_jobs)

    def __call__(self, Q: Array) -> tuple[float, Array]:
        loss = self.likelihood(violations(self.graph, self.means, self.Y, Q))
        derivatives = 2 * self.means.T @ loss.unary - np.diag(loss.unary.sum(axis=0))
        derivatives[*self.graph.edge_index.T] -= 2 * loss.pairwise
        return TEMPERATURE * loss.value, derivatives


class WorkingSets:
    """Slacks over the truth, the L sets that differ from it in one label, and sets found by search.

    With r = μ - y_i, the set y_i + d has the violation ‖d‖₁ + 2·dᵀQr - dᵀQd.
    """

    def __init__(self, means: Array, Y: Array) -> None:
        self.Y, self.residuals, self.signs = Y, means - Y, 1.0 - 2 * Y
        self._hold(np.empty(0, np.intp), np.empty((0, Y.shape[1]), np.int8))

    def __call__(self, Q: Array) -> tuple[float, Array]:
        singles, found, peaks = self._violations(Q)
        singles = np.exp((singles - peaks[:, None]) / TEMPERATURE)
        found = np.exp((found - peaks[self.rows]) / TEMPERATURE)
        totals = np.exp(-peaks / TEMPERATURE) + singles.sum(axis=1)
        totals += np.bincount(self.rows, found, len(totals))
        singles /= totals[:, None]
        found /= totals[self.rows]
        shares = sparse.csr_array((found, (self.rows, np.arange(len(found)))), self._shape)
        mean_changes = self.signs * singles + shares @ self.changes
        derivatives = 2 * self.residuals.T @ mean_changes - np.diag(singles.sum(axis=0))
        heavy = found > 1e-12
        derivatives -= (self.changes[heavy].T * found[heavy]) @ self.changes[heavy]
        return float((peaks + TEMPERATURE * np.log(totals)).sum()), derivatives

    def add(self, sets: Array) -> None:
        """Hold one more set for each row, from (n, L), unless it is held already."""
        changes = sets - self.Y
        new = np.count_nonzero(changes, axis=1) > 1
        new[self.rows[(self.changes == changes[self.rows]).all(axis=1)]] = False
        rows = np.append(self.rows, np.flatnonzero(new))
        self._hold(rows, np.vstack([self.changes, changes[new]]))

    def prune(self, Q: Array) -> None:
        """Drop the sets that are far from mattering under Q."""
        _, found, peaks = self._violations(Q)
        kept = found > peaks[self.rows] - SLACK_BAND
        self._hold(self.rows[kept], self.changes[kept])

    def _hold(self, rows: Array, changes: Array) -> None:
        self.rows, self.changes = rows, changes.astype(np.float64, copy=False)
        self._distances, self._shape = np.count_nonzero(changes, axis=1), (len(self.Y), len(rows))

    def _violations(self, Q: Array) -> tuple[Array, Array, Array]:
        """Return those of the single changes (n, L), of the found sets, and each row's largest."""
        pulls = 2 * self.residuals @ Q
        singles = 1 + self.signs * pulls - Q.diagonal()
        net_pulls = pulls[self.rows] - self.changes @ Q
        found = self._distances + np.einsum("ml,ml->m", self.changes, net_pulls)
        peaks = singles.max(axis=1, initial=0.0)
        np.maximum.at(peaks, self.rows, found)
        return singles, found, peaks


def _minimise(
    slacks: Slacks,
    n_rows: int,
    C: float,
    start: Array,
    tol: float,
    anchor: float = 0.0,
    verbose: bool = False,
) -> Array:
    def anchored(move: Array) -> tuple[float, Array]:
        value, gradient = objective(slacks, n_rows, C, start + move.reshape(start.shape))
        return value + anchor * (move @ move) / 2, gradient.ravel() + anchor * move

    still = np.zeros(start.size)
    move, _ = descend(anchored, still, lambda step: TEMPERATURE * step, _MAX_ITER, tol, verbose)
    return start + move.reshape(start.shape)
