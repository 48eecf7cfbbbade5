"""A sparse linear support vector machine for each of very many labels.

A label's machine learns from the rows that have it, and from *hard negatives*: the rows for which
it is a likely candidate. The sixteen labels of a leaf of the label tree share most of those rows,
so they are fitted together, on the features that their own rows have.

References
----------
Yu et al. (2022), PECOS: prediction for enormous and correlated output spaces.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from labelgraph._base.float_lanes import WIDTH, empty_lanes
from labelgraph._base.jit import kernel, plain
from labelgraph._base.parallel.threads import run_threaded, stop_if_interrupted
from labelgraph._base.rows import take_rows
from labelgraph._base.types import Array, Matrix
from labelgraph.solvers.shortlist.products import Top, csr_of, pair_products
from labelgraph.solvers.sparse_svm import LEAST_VARIANCE, C, csr_parts, descend, set_variances

#: The weight of a row's loss beside the penalty, and the smoothing of the weights' prior variances.
COST, SMOOTHING = 0.4, 1.0
#: A fit visits about this many entries of X, in no fewer and no more passes than these.
PASSED_ENTRIES, N_PASSES = 2e9, (4, 12)
#: Smaller weights are dropped, and further ones while there are more than so many in all ...
LEAST_WEIGHT, MAX_WEIGHTS = 0.03, 1.5e7
#: ... and so many per label.
WEIGHTS_PER_LABEL = 400
_LEAVES_PER_TASK = 32


class LabelSVMs(NamedTuple):
    """The weights of L machines."""

    coef: Matrix  #: (L, d), float32 CSR
    intercept: Array  #: (L,)

    @classmethod
    def fit(
        cls,
        X: Matrix,
        Y: Matrix,
        weights: Array,
        candidates: Top,
        order: Array,
        n_counted: int,
        seed: int,
        n_jobs: int | None = None,
    ) -> Self:
        """Fit the machines.

        Parameters
        ----------
        X : CSR matrix of shape (n, d), with rows about 1 long
        Y : CSR matrix of shape (n, L), with 1 for on and -1 for unknown
        weights : array of shape (n,), positive
        candidates : Top
            The labels for which each row is a hard negative, unless it has them.
        order : array of shape (L,)
            The labels, with those of a leaf side by side.
        n_counted : int
            The features from this one on are no counts, and have a prior variance of 1.
        """
        places, n_leaves = np.argsort(order), -(-len(order) // WIDTH)
        leaves = candidates._replace(columns=(places // WIDTH).astype(np.int32)[candidates.columns])
        problem = _Problem(
            csr_parts(X),
            sparse.csr_array(Y.T)[order],
            leaves.as_matrix(n_leaves).T.tocsr(),
            plain(weights, np.float32),
            _totals(csr_parts(X), plain(weights), X.shape[1]),
            n_counted,
            int(np.clip(PASSED_ENTRIES // (X.nnz * candidates.columns.shape[1] + 1), *N_PASSES)),
        )

        def fit_leaves(first: int) -> list[tuple[Matrix, Array]]:
            scratch = np.full(X.shape[1], -1, np.int32)
            own = range(first, min(first + _LEAVES_PER_TASK, n_leaves))
            return [problem.solve(leaf, scratch, seed) for leaf in own]

        found = run_threaded(fit_leaves, range(0, n_leaves, _LEAVES_PER_TASK), n_jobs)
        coefs, intercepts = zip(*(each for some in found for each in some), strict=True)
        least, most = LEAST_WEIGHT, max(MAX_WEIGHTS, WEIGHTS_PER_LABEL * len(order))
        while sum(each.nnz for each in coefs) > most:
            least *= 1.15
            for each in coefs:
                each.data[np.abs(each.data) <= least] = 0.0
                each.eliminate_zeros()
        return cls(sparse.vstack(coefs, format="csr")[places], np.concatenate(intercepts)[places])

    def __call__(self, X: Matrix, columns: Array) -> Array:
        """Return the margins of each row's (n, m) labels."""
        return pair_products(X, self.coef, columns) + self.intercept[columns]


class _Problem(NamedTuple):
    rows: tuple[Array, ...]
    cells: Matrix  #: (L, n), in the order of the leaves
    negatives: Matrix  #: (leaves, n)
    weights: Array  #: (n,)
    totals: Array  #: (d + 1,): the weight of the rows with each feature, and then of all rows
    n_counted: int
    n_passes: int

    def solve(self, leaf: int, scratch: Array, seed: int) -> tuple[Matrix, Array]:
        """Return the weights and the intercepts of a leaf's labels."""
        stop_if_interrupted()
        cells = take_rows(self.cells, slice(leaf * WIDTH, (leaf + 1) * WIDTH))
        width, positives = cells.shape[0], plain(cells.indices[cells.data > 0], np.int64)
        first, end = self.negatives.indptr[leaf : leaf + 2]
        chosen = np.sort(np.r_[positives, self.negatives.indices[first:end]])
        chosen = chosen[np.diff(chosen, prepend=-1) > 0]
        rows, features, lost = _restricted(self.rows, positives, chosen, scratch)
        signs = empty_lanes(len(chosen), WIDTH)
        signs[:, :width], signs[:, width:] = -1.0, 0.0
        _set_signs(csr_parts(cells), chosen, signs)
        weights, table = self.weights[chosen], empty_lanes(len(features), 2 * WIDTH)
        visits = np.tile(np.arange(len(chosen)), (self.n_passes, 1))
        visits = np.random.default_rng([seed, leaf]).permuted(visits, axis=1)
        totals = self.totals[features[features < self.n_counted]]
        smoothings = np.full(WIDTH, SMOOTHING, np.float32)
        set_variances(rows, signs, weights, visits, table, totals, self.totals[-1], smoothings)
        # A feature that is left out would act nearly as one that no other row has: as more slack.
        costs = plain(0.5 / C / (0.5 / (COST * weights) + LEAST_VARIANCE * lost), np.float32)
        intercept = (
            descend(rows, signs, costs, visits, table)[0] if len(chosen) else -np.ones(width)
        )
        parts = _large_weights(table, width, features, LEAST_WEIGHT)
        return csr_of(*parts, len(scratch)), plain(intercept[:width], np.float32)


@kernel
def _totals(rows: tuple[Array, ...], weights: Array, n_features: int) -> Array:
    starts, features, _ = rows
    totals = np.zeros(n_features + 1)
    for row, weight in enumerate(weights):
        for feature in features[starts[row] : starts[row + 1]]:
            totals[feature] += weight
    totals[-1] = weights.sum()
    return totals


@kernel
def _restricted(
    rows: tuple[Array, ...], positives: Array, chosen: Array, places: Array
) -> tuple[tuple[Array, ...], Array, Array]:
    """Return the chosen rows on the positives' features, those features, and the squares lost."""
    starts, features, values = rows
    n_entries: Any = np.int64((starts[chosen + 1] - starts[chosen]).sum())
    used, n_used = np.empty(min(n_entries, len(places)), np.int32), 0
    for row in positives:
        for feature in features[starts[row] : starts[row + 1]]:
            if places[feature] < 0:
                places[feature], used[n_used], n_used = 0, feature, n_used + 1
    used = np.sort(used[:n_used])
    for place, feature in enumerate(used):
        places[feature] = place
    ends, lost = np.zeros(len(chosen) + 1, np.uint64), np.empty(len(chosen), np.float32)
    columns, amounts = np.empty(n_entries + 1, np.uint32), np.empty(n_entries + 1, np.float32)
    end = np.uint64(0)
    for number, row in enumerate(chosen):
        square = np.float32(0.0)
        for entry in range(starts[row], starts[row + 1]):
            place, value = places[features[entry]], values[entry]
            columns[end], amounts[end] = place, value
            end += np.uint64(place >= 0)
            square += np.float32(place < 0) * value * value
        ends[number + 1], lost[number] = end, square
    places[used] = -1
    return (ends, columns, amounts), used, lost


@kernel
def _set_signs(cells: tuple[Array, ...], chosen: Array, signs: Array) -> None:
    starts, rows, values = cells
    for lane in range(len(starts) - 1):
        for entry in range(starts[lane], starts[lane + 1]):
            place = np.searchsorted(chosen, rows[entry])
            if place < len(chosen) and chosen[place] == rows[entry]:
                signs[place, lane] = max(values[entry], 0.0)


@kernel
def _large_weights(
    table: Array, width: int, features: Array, least: float
) -> tuple[Array, Array, Array]:
    """Return the CSR parts of the first columns of the table, transposed, without small values."""
    ends = np.zeros(width + 1, np.int64)
    for place in range(len(features)):
        for lane in range(width):
            ends[lane + 1] += abs(table[place, lane]) > least
    starts = np.cumsum(ends)
    ends = starts.copy()
    columns, values = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32)
    for place, feature in enumerate(features):
        for lane in range(width):
            if abs(table[place, lane]) > least:
                columns[ends[lane]], values[ends[lane]] = feature, table[place, lane]
                ends[lane] += 1
    return starts, columns, values
