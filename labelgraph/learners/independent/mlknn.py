"""Multi-label k nearest neighbours."""

from typing import Any

import numpy as np

from labelgraph._base.parameters import check_real
from labelgraph._base.types import Array, Matrix
from labelgraph.decisions import Decision, Reference
from labelgraph.graph import LabelGraph
from labelgraph.inference import Engine
from labelgraph.inference.chunks import row_chunks
from labelgraph.learners._core.memory_estimate import Footprint
from labelgraph.learners.independent._neighbours import NeighbourEstimator
from labelgraph.potentials import Potentials
from labelgraph.solvers.constant_labels import constant_log_odds


class MLkNN(NeighbourEstimator):
    """Bayes' rule on how many of a row's k nearest training rows have each label.

    Distances are Euclidean, so features should be on one scale. A training row is never its own
    neighbour. A label whose probability is exactly a half is off.

    Parameters
    ----------
    k : int, default=10
        With k training rows or fewer, half of the other rows are used, with a warning.
    s : float, default=1.0
        The positive count added to every entry of the priors and the likelihoods.
    engine, decision, constraints, n_jobs, random_state
        See ``LabelGraphEstimator``.

    Attributes
    ----------
    k_ : int
        The number of neighbours in use.
    without_copies_ : MLkNN or None
        If many training rows are repeated: the model of the distinct ones, which answers for every
        row that has no copy in training.
    log_odds_ : ndarray of shape (k_ + 1, L)
        ``[c, j]`` is the log-odds of label j when c neighbours have it.

    References
    ----------
    Zhang and Zhou (2007), ML-KNN: a lazy learning approach to multi-label learning.

    Examples
    --------
    >>> from labelgraph import MLkNN
    >>> X, Y = [[0], [1], [10], [11]], [[1, 0], [1, 0], [0, 1], [0, 1]]
    >>> MLkNN(k=1).fit(X, Y).predict_proba([[0.1]]).round(2).tolist()
    [[0.75, 0.25]]
    """

    feature_use = "distances"
    _block_rows = 2**12

    def __init__(
        self,
        k: int = 10,
        *,
        s: float = 1.0,
        engine: str | Engine = "auto",
        decision: Decision = "map",
        constraints: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.k = k
        self.s = s
        self.engine = engine
        self.decision = decision
        self.constraints = constraints
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _fit(self, X: Matrix, Y: Array, sample_weight: Array | None) -> Reference:
        check_real(self.s, "s")
        Footprint(cell=5).check(self, X, Y)
        self.graph_ = LabelGraph.independent(self._labels)
        counts = self._count_neighbours(X, Y)
        self.log_odds_ = _log_odds_by_count(counts, Y, self.k_, self.s)
        return self._reference_for_new_rows(
            self._held_out(lambda rows: self._given_counts(counts[rows]), len(Y))
        )

    def _potentials(self, X: Matrix) -> Potentials:
        return Potentials(self.graph_, self._by_model(X, MLkNN._log_odds))

    def _log_odds(self, X: Matrix) -> Array:
        return self._given_counts(self._neighbourhood_.counts(X, self.n_jobs)).unary

    def _given_counts(self, counts: Array) -> Potentials:
        return Potentials(self.graph_, np.take_along_axis(self.log_odds_, counts, axis=0))


def _log_odds_by_count(counts: Array, Y: Array, k: int, s: float) -> Array:
    """Return the (k + 1, L) log-odds of each label, given (n, L) leave-one-out counts."""
    shape = 2, k + 1, Y.shape[1]
    tallies = np.zeros(shape, np.int64)
    for rows in row_chunks(len(Y), 8 * Y.shape[1]):
        entries = np.ravel_multi_index((Y[rows], counts[rows], np.arange(Y.shape[1])), shape)
        tallies += np.bincount(entries.ravel(), minlength=tallies.size).reshape(shape)
    totals = tallies.sum(axis=1, keepdims=True)
    off, on = np.log(s + totals) + np.log(s + tallies) - np.log(s * (k + 1) + totals)
    constant = constant_log_odds(Y)
    return np.where(constant, constant, on - off)
