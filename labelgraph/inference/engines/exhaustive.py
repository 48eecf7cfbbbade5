"""Exact inference by scoring all 2**L label sets."""

from typing import NamedTuple

import numpy as np

from labelgraph._base.types import Array
from labelgraph.inference.backends.enumeration import Enumeration, normalise
from labelgraph.inference.backends.joint_table import (
    half_scores,
    halves,
    interaction_scores,
    joint_entries,
    joint_probabilities,
    joint_scores,
)
from labelgraph.inference.expectations import Expectations
from labelgraph.labels.sets import all_sets, sets_at
from labelgraph.potentials import ClassifierLinks, Listed, Mixture, Potentials
from labelgraph.potentials.factors import MAX_TABLE_LABELS

MAX_LABELS = 25


class _Margins(NamedTuple):
    """Sums over the matrix of probabilities that each row has (see ``halves``)."""

    log_partition: Array
    down: Array  # (n, sets of the first half)
    across: Array  # (n, sets of the second half)
    total: Array | None  # (2**L,): the weighted total over the rows


class Exhaustive(Enumeration):
    """Exact answers to every query on any potentials of up to 25 labels.

    Where rows differ only in their unary scores, as in a CRF, the sum over all sets is two matrix
    products, and the 2**L scores of a row are never formed.

    References
    ----------
    Dembczyński, Cheng and Hüllermeier (2010), Bayes optimal multilabel classification via
    probabilistic classifier chains.

    Examples
    --------
    >>> from labelgraph import LabelGraph, Potentials, infer
    >>> potentials = Potentials.pairwise(LabelGraph.full(3), [[0.0, 0.0, 0.0]], [0.0, 0.0, 0.0])
    >>> infer(potentials, "exhaustive").marginals()
    array([[0.5, 0.5, 0.5]])
    """

    name = "exhaustive"
    exact = True

    def objection(self, potentials: Potentials) -> str | None:
        n_labels = potentials.n_labels
        tabulated = any(
            isinstance(part.links, ClassifierLinks)
            or any(isinstance(t, Listed) for t in part.terms)
            for part in potentials.parts
        )
        limit = MAX_TABLE_LABELS if tabulated else MAX_LABELS
        if n_labels <= limit:
            return None
        size = f"{2.0**n_labels:.1e}" if n_labels < 1000 else f"2^{n_labels}"
        return f"{n_labels} labels make {size} label sets per row, past the limit of {limit} labels"

    def cost(self, potentials: Potentials, query: str) -> float:
        if _factorises(potentials, query):
            return 0.15 * 2**potentials.n_labels + 30 * 2 ** (potentials.n_labels / 2)
        per_set = sum(
            2 + 2 * len(part.terms) + 200 * isinstance(part.links, ClassifierLinks)
            for part in potentials.parts
        )
        return float(per_set * 2**potentials.n_labels)

    def row_bytes(self, potentials: Potentials, query: str) -> int:
        if _factorises(potentials, query):
            return 128 * 2 ** (potentials.n_labels // 2)
        return 32 << potentials.n_labels

    def _scores(self, potentials: Potentials) -> Array:
        return joint_scores(potentials)

    def _probabilities(self, potentials: Potentials) -> tuple[Array, Array]:
        return joint_probabilities(potentials)

    def _sets_at(self, potentials: Potentials, positions: Array) -> Array:
        return sets_at(positions, potentials.n_labels)

    def log_partition(self, potentials: Potentials) -> Array:
        return _margins(potentials).log_partition

    def marginals(self, potentials: Potentials) -> Array:
        return _marginals(_margins(potentials), potentials.n_labels)

    def pair_marginals(self, potentials: Potentials) -> Array:
        return _pair_marginals(self._probabilities(potentials)[0], potentials.n_labels)

    def size_marginals(self, potentials: Potentials) -> Array:
        n_labels = potentials.n_labels
        matrix = _as_matrices(self._probabilities(potentials)[0], n_labels)
        down, across = _half_sets(n_labels)
        by_size = matrix @ _size_indicators(across), matrix.mT @ _size_indicators(down)
        joint = np.zeros((len(matrix), n_labels, n_labels + 1))
        for half, sets, other in zip(halves(n_labels), (down, across), by_size, strict=True):
            for size, chosen in enumerate(_size_indicators(sets).T > 0):
                joint[:, half, size : size + other.shape[2]] += sets[chosen].T @ other[:, chosen]
        return joint

    def expectations(self, potentials: Potentials, row_weights: Array) -> Expectations:
        n_labels, (first, second) = potentials.n_labels, potentials.pairs.T
        margins = _margins(potentials, row_weights)
        assert margins.total is not None
        if potentials.weights.ndim == 1:
            pairs = _pair_marginals(margins.total[None], n_labels)[0, first, second]
        else:
            pairs = self.pair_marginals(potentials)[:, first, second]
        entries = [
            np.bincount(joint_entries(factor, n_labels), margins.total, factor.values.shape[-1])
            for factor in potentials.terms
        ]
        marginals = _marginals(margins, n_labels)
        return Expectations(margins.log_partition, marginals, pairs, np.concatenate([[], *entries]))


def _factorises(potentials: Potentials, query: str) -> bool:
    return (
        query in ("marginals", "log_partition", "expectations")
        and potentials.weights.ndim == 1
        and not (potentials.links or isinstance(potentials, Mixture))
        and all(factor.shared for factor in potentials.terms)
    )


def _margins(potentials: Potentials, row_weights: Array | None = None) -> _Margins:
    if not _factorises(potentials, "marginals"):
        return _margins_in_full(potentials, row_weights)
    n_labels = potentials.n_labels
    down, log_down = normalise(half_scores(potentials, halves(n_labels)[0]))
    across, log_across = normalise(half_scores(potentials, halves(n_labels)[1]))
    shared, log_shared = normalise(interaction_scores(potentials))
    matrix = _as_matrices(shared, n_labels)[0]
    down_margin, across_margin = down * (across @ matrix.T), across * (down @ matrix)
    partition = down_margin.sum(axis=1)
    # Where the three factors peak at very different sets, their product underflows.
    extreme = np.flatnonzero(~(partition > 1e-200))
    partition[extreme], down[extreme], across[extreme] = 1.0, 0.0, 0.0
    total = None
    if row_weights is not None:
        total = (matrix * ((down.T * (row_weights / partition)) @ across)).ravel()
    log_partition = np.log(partition) + log_down + log_across + log_shared
    down, across = down_margin / partition[:, None], across_margin / partition[:, None]
    for rows in np.array_split(extreme, max(1, len(extreme) << n_labels >> 20)):
        if len(rows):
            weights = None if row_weights is None else row_weights[rows]
            slow = _margins_in_full(potentials.take(rows), weights)
            log_partition[rows], down[rows], across[rows] = slow[:3]
            total = None if total is None else total + slow.total
    return _Margins(log_partition, down, across, total)


def _margins_in_full(potentials: Potentials, row_weights: Array | None) -> _Margins:
    probabilities, log_partition = joint_probabilities(potentials)
    matrix = _as_matrices(probabilities, potentials.n_labels)
    down, across = matrix @ np.ones(matrix.shape[2]), np.ones(matrix.shape[1]) @ matrix
    total = None if row_weights is None else row_weights @ probabilities
    return _Margins(log_partition, down, across, total)


def _as_matrices(probabilities: Array, n_labels: int) -> Array:
    return probabilities.reshape(len(probabilities), 2 ** (n_labels // 2), -1)


def _half_sets(n_labels: int) -> tuple[Array, Array]:
    down, across = (all_sets(size) * 1.0 for size in (n_labels // 2, n_labels - n_labels // 2))
    return down, across


def _size_indicators(sets: Array) -> Array:
    return (sets.sum(axis=1)[:, None] == np.arange(sets.shape[1] + 1)) * 1.0


def _marginals(margins: _Margins, n_labels: int) -> Array:
    down, across = _half_sets(n_labels)
    return np.minimum(np.hstack([margins.down @ down, margins.across @ across]), 1.0)


def _pair_marginals(probabilities: Array, n_labels: int) -> Array:
    matrix, (down, across) = _as_matrices(probabilities, n_labels), _half_sets(n_labels)
    between = down.T @ matrix @ across
    within_down = (down.T * matrix.sum(axis=2)[:, None]) @ down
    within_across = (across.T * matrix.sum(axis=1)[:, None]) @ across
    return np.block([[within_down, between], [between.mT, within_across]])
