"""Linear support vector machines on sparse rows, for sixteen labels at a time.

Each minimises the squared hinge loss by a few passes of dual coordinate descent (Hsieh et al.
2008). As in NBSVM (Wang and Manning 2012), a weight may be penalised less where its feature's
counts alone tell the label's rows from the others.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from labelgraph._base.fast_math import log_ratio
from labelgraph._base.float_lanes import WIDTH, empty_lanes, exceeds, larger, load, repeat, store
from labelgraph._base.jit import kernel, lean, plain
from labelgraph._base.parallel.threads import run_threaded, stop_if_interrupted
from labelgraph._base.types import Array, Matrix

C = 0.5
#: The prior variance of the intercept, and of a feature whose counts say nothing.
LEAST_VARIANCE = 0.1
#: Smaller weights are dropped, and further ones if all together would be more than so many.
LEAST_WEIGHT, MAX_WEIGHTS = 0.01, 2e7
#: A fit visits about this many entries of X, in no fewer and no more passes than these.
N_VISITS, N_PASSES = 10**7, (3, 10)


class SparseSVMs(NamedTuple):
    """The weights of M machines."""

    coef: Matrix  #: (d, M), float32 CSR
    intercept: Array  #: (M,)

    @classmethod
    def fit(
        cls,
        X: Matrix,
        signs: Array,
        smoothings: Array,
        weights: Array,
        folds: list[Array],
        n_counted: int,
        seed: int,
        n_jobs: int | None = None,
    ) -> tuple[Self, Array]:
        """Return the machines, and the margins of each fold's rows in turn from a fit without them.

        Parameters
        ----------
        X : CSR matrix of shape (n, d), with rows about 1 long
        signs : array of shape (n, M)
            1 or -1, and 0 where a machine's label is unknown.
        smoothings : array of shape (M,)
            A weight's prior variance is the squared log odds ratio of its feature and the label,
            after adding this to the counts. With 0, all variances are 1.
        weights : array of shape (n,), positive
        folds : list of arrays of rows
        n_counted : int
            The features from this one on are no counts, and have a variance of 1.
        """
        rows, n_machines = csr_parts(X), signs.shape[1]
        generator, n_passes = (
            np.random.default_rng(seed),
            np.clip(N_VISITS // (X.nnz + 1), *N_PASSES),
        )
        fits = []
        for fold in [*folds, np.empty(0, np.int64)]:
            seen = np.delete(np.arange(len(signs)), fold)
            order = generator.permuted(np.tile(seen, (n_passes, 1)), axis=1)
            totals = _totals(rows, seen, plain(weights, np.float32), X.shape[1])[:n_counted]
            fits.append((plain(fold, np.int64), plain(order, np.int64), totals))
        margins = np.empty((sum(map(len, folds)), n_machines), np.float32)

        def fit_block(first: int) -> tuple[Matrix, Array]:
            block, width = slice(first, first + WIDTH), min(WIDTH, n_machines - first)
            own_signs, own_smoothings = _padded(signs[:, block]), _padded(smoothings[None, block])
            table, found = empty_lanes(X.shape[1], 2 * WIDTH), []
            for fold, order, totals in fits:
                stop_if_interrupted()
                problem = rows, own_signs, plain(weights, np.float32), order, table
                set_variances(
                    *problem, totals, weights[order[0]].sum(dtype=float), own_smoothings[0]
                )
                intercept = descend(*problem)
                found.append(_margins(rows, fold, table) + intercept)
            margins[:, block] = np.concatenate(found)[:, :width]
            return _pruned(table[:, :width], MAX_WEIGHTS * width / n_machines), intercept[0, :width]

        coefs, intercepts = zip(
            *run_threaded(fit_block, range(0, n_machines, WIDTH), n_jobs), strict=True
        )
        return cls(sparse.hstack(coefs, format="csr"), np.concatenate(intercepts)), margins

    def __call__(self, X: Matrix) -> Array:
        """Return the (n, M) margins."""
        margins = np.tile(plain(self.intercept, np.float32), (X.shape[0], 1))
        _add_product(csr_parts(X), csr_parts(self.coef, np.int32), margins)
        return margins


def csr_parts(X: Matrix, start_type: type = np.uint64) -> tuple[Array, Array, Array]:
    """Unsigned places spare the kernels a test for negative ones."""
    X = X.tocsr()
    columns = plain(X.indices, np.int32).view(np.uint32)
    return plain(X.indptr, start_type), columns, plain(X.data, np.float32)


def _padded(values: Array) -> Array:
    lanes = empty_lanes(len(values), WIDTH)
    lanes[:, : values.shape[1]], lanes[:, values.shape[1] :] = values, 0.0
    return lanes


def _pruned(coef: Array, most: float) -> Matrix:
    sizes, least = np.abs(coef), LEAST_WEIGHT
    while np.count_nonzero(is_kept := sizes > least) > most:
        least *= 1.25
    starts = np.r_[0, np.cumsum(np.count_nonzero(is_kept, axis=1))].astype(np.int32)
    columns = np.nonzero(is_kept)[1].astype(np.int32)
    return sparse.csr_array((coef[is_kept], columns, starts), coef.shape)


@kernel
def _totals(rows: tuple[Array, ...], seen: Array, weights: Array, n_features: int) -> Array:
    """Return the weight of the seen rows that have each feature."""
    starts, features, _ = rows
    totals = np.zeros(n_features)
    for row in seen:
        for feature in features[starts[row] : starts[row + 1]]:
            totals[feature] += weights[row]
    return totals


# A row of ``table`` has a feature's weights and then their prior variances, side by side in memory.


@kernel
def set_variances(
    rows: tuple[Array, ...],
    signs: Array,
    weights: Array,
    order: Array,
    table: Array,
    totals: Array,
    total: float,
    smoothings: Array,
) -> None:
    """Start a fit: set the weights to 0, and their variances from the counts of the seen rows.

    ``totals`` has the weight of the rows with each feature, and ``total`` that of all rows.
    """
    starts, features, _ = rows
    zero, on = repeat(0.0), np.zeros((1, WIDTH), np.float32)
    for feature in range(len(table)):
        store(table, feature, 0, zero)
        store(table, feature, 1, repeat(1.0))
    if not smoothings.any():
        return
    for row in order[0]:
        hits = larger(load(signs, row, 0), zero) * repeat(weights[row])
        if exceeds(hits, zero):
            store(on, 0, 0, load(on, 0, 0) + hits)
            for feature in features[starts[row] : starts[row + 1]]:
                store(table, feature, 0, load(table, feature, 0) + hits)
    rates, logs = (on[0] / total).astype(np.float64), np.empty(WIDTH)
    added = np.where(smoothings > 0, smoothings, 1.0)
    for feature in range(len(totals)):
        own, having = table[feature], totals[feature]
        for lane in range(WIDTH):
            hit, expected, extra = own[lane], having * rates[lane], added[lane]
            logs[lane] = log_ratio(
                (hit + extra) * (max(having - expected, 0.0) + extra),
                (expected + extra) * (max(having - hit, 0.0) + extra),
            )
        for lane in range(WIDTH):
            own[WIDTH + lane] = logs[lane] ** 2 + LEAST_VARIANCE if smoothings[lane] > 0 else 1.0
    for feature in range(len(table)):
        store(table, feature, 0, zero)


@kernel
def descend(
    rows: tuple[Array, ...], signs: Array, weights: Array, order: Array, table: Array
) -> Array:
    """Visit the rows in the (passes, n) order, and return the (1, WIDTH) intercepts."""
    starts, features, values = rows
    duals = np.zeros((len(signs), 2 * WIDTH), np.float32)  # and then the curvatures
    # The intercept starts at the margin of "off", where most rows of most labels are.
    zero, intercept = repeat(0.0), repeat(-1.0)
    for visit, row in enumerate(order.ravel()):
        slack = repeat(0.5 / (C * max(weights[row], 1e-12)))
        margin, curvature = intercept, slack + repeat(LEAST_VARIANCE)
        for entry in range(starts[row], starts[row + 1]):
            margin = margin + load(table, features[entry], 0) * repeat(values[entry])
        if visit < order.shape[1]:
            for entry in range(starts[row], starts[row + 1]):
                curvature = curvature + load(table, features[entry], 1) * repeat(values[entry] ** 2)
            store(duals, row, 1, curvature)
        sign, old, curvature = load(signs, row, 0), load(duals, row, 0), load(duals, row, 1)
        new = larger(zero, old + (repeat(1.0) - sign * margin - slack * old) / curvature)
        step = (new - old) * sign
        if exceeds(step * step, zero):
            store(duals, row, 0, new)
            intercept = intercept + step * repeat(LEAST_VARIANCE)
            for entry in range(starts[row], starts[row + 1]):
                feature = features[entry]
                change = load(table, feature, 1) * step * repeat(values[entry])
                store(table, feature, 0, load(table, feature, 0) + change)
    store(duals, 0, 0, intercept)
    return duals[:1, :WIDTH].copy()


@kernel
def _margins(rows: tuple[Array, ...], asked: Array, table: Array) -> Array:
    starts, features, values = rows
    margins = np.empty((len(asked), WIDTH), np.float32)
    for place, row in enumerate(asked):
        margin = repeat(0.0)
        for entry in range(starts[row], starts[row + 1]):
            margin = margin + load(table, features[entry], 0) * repeat(values[entry])
        store(margins, place, 0, margin)
    return margins


@lean
def _add_product(rows: tuple[Array, ...], coef: tuple[Array, ...], margins: Array) -> None:
    starts, features, values = rows
    coef_starts, machines, weights = coef
    for row in range(len(margins)):
        for entry in range(starts[row], starts[row + 1]):
            feature = features[entry]
            for place in range(coef_starts[feature], coef_starts[feature + 1]):
                margins[row, machines[place]] += values[entry] * weights[place]
