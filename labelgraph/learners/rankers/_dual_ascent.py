"""Dual coordinate ascent for hinge losses on pairs of labels (after Hsieh et al. 2008).

The problem is to minimise ½·Σ_k ‖w_k‖² + Σ_i bound_i·Σ max(0, 1 - f_k(x_i) + f_l(x_i)), the inner
sum being over the labels k that row i has and the labels l that it lacks. Its dual is a quadratic
program over a box, with one variable α for each such pair.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from labelgraph._base.jit import kernel, plain, reduction
from labelgraph._base.parallel.threads import stop_if_interrupted
from labelgraph._base.progress import progress
from labelgraph._base.types import Array, Matrix

#: Between two measurements of the gap, unconverged rows get the work of this many full passes.
_PASSES = 3


class Rows(NamedTuple):
    """Training rows A = [sparse, dense], whose inner products are A·diag(metric)·Aᵀ.

    If ``is_gram``, ``dense`` holds the inner products themselves.
    """

    sparse: Matrix
    dense: Array
    metric: Array
    is_gram: bool = False

    @classmethod
    def of(cls, *blocks: Matrix, metric: Array | None = None) -> Self:
        """Put blocks of columns side by side. Only the first may be sparse."""
        first = sparse.csr_array((blocks[0].shape[0], 0))
        if sparse.issparse(blocks[0]):
            first, blocks = blocks[0], blocks[1:] or (np.empty((first.shape[0], 0)),)
            first.sum_duplicates()  # or SciPy would reorder the entries behind the kernel's back
        dense = plain(np.hstack(blocks) if len(blocks) > 1 else blocks[0])
        width = first.shape[1] + dense.shape[1]
        return cls(first, dense, np.ones(width) if metric is None else plain(metric))

    @classmethod
    def gram(cls, products: Array) -> Self:
        """Stand for rows by their (n, n) inner products."""
        return cls.of(products)._replace(is_gram=True)

    def squared_lengths(self) -> Array:
        """Return each row's inner product with itself."""
        if self.is_gram:
            return self.dense.diagonal()
        split = self.sparse.shape[1]
        metric = self.metric[split:]
        if (metric == 1).all():
            lengths = np.vecdot(self.dense, self.dense)
        else:
            lengths = np.einsum("nd,nd,d->n", self.dense, self.dense, metric)
        return lengths + self.sparse.power(2) @ self.metric[:split] if split else lengths

    def scores(self, weights: Array) -> Array:
        """Return the (n, L) scores of (L, width) weights. With a Gram matrix they are the same."""
        if self.is_gram:
            return plain(weights.T)
        split = self.sparse.shape[1]
        scores = self.dense @ weights[:, split:].T
        return scores + self.sparse @ weights[:, :split].T if split else scores


class HingeFit(NamedTuple):
    """A solution, and its certificate."""

    weights: Array  #: (L, width)
    dual_coef: Array  #: (n, L), each row's share in each label's weights
    objective: float
    gap: float  #: the duality gap as a share of the objective: at most that much can be gained
    n_iter: int


class Stopping(NamedTuple):
    """When the ascent ends, and the seed of the order in which it visits the rows."""

    tol: float
    max_iter: int
    seed: int = 0


def count_pairs(Y: Array) -> Array:
    """Return, for each row, the number of labels that it has times the number that it lacks."""
    n_on = Y.sum(axis=1, dtype=np.int64)
    return n_on * (Y.shape[1] - n_on)


def solve_hinge(
    rows: Rows,
    Y: Array | None,
    bounds: Array,
    stopping: Stopping,
    proximal: bool = False,
    verbose: bool = False,
) -> HingeFit:
    """Maximise the dual until the duality gap is at most ``tol`` times the objective.

    Parameters
    ----------
    rows : Rows
    Y : int8 ndarray of shape (n, L), or None
        ``None`` asks for one score, which should reach 1 in every row.
    bounds : ndarray of shape (n,)
        The price of a unit of hinge loss in each row.
    stopping : Stopping
    proximal : bool
        Solve the problem of the plain inner products A·Aᵀ, and let a metric below 1 only shorten
        the steps along its columns. This is the proximal point method (Rockafellar 1976); it is
        how columns of very large scale are tamed without changing the answer.
    verbose : bool
        Show a progress bar.

    Examples
    --------
    The least w with 2w ≥ 1 and 4w ≥ 1:

    >>> rows = Rows.of(np.array([[2.0], [4.0]]))
    >>> solve_hinge(rows, None, np.ones(2), Stopping(1e-9, 100)).weights
    array([[0.5]])
    """
    n_rows, n_scores = len(bounds), 1 if Y is None else Y.shape[1]
    if Y is None:  # a lone score is paired with a second one that stays at zero
        labels, n_on = np.zeros((n_rows, 2), np.int32), np.ones(n_rows, np.int64)
        labels[:, 1] = 1
    else:
        labels = plain(np.argsort(-Y, axis=1, kind="stable"), np.int32)
        n_on = Y.sum(axis=1, dtype=np.int64)
    starts = np.append(0, (n_on * (labels.shape[1] - n_on)).cumsum())
    pairs = labels, n_on, starts, plain(bounds), np.zeros(starts[-1])
    stored = rows.sparse
    columns = plain(stored.indptr, np.int64), plain(stored.indices, np.uint32), plain(stored.data)
    matrix = (*columns, rows.dense, rows.metric, rows.is_gram)
    lengths = np.maximum(rows.squared_lengths(), 1e-300)
    weights, dual_coef = np.zeros((n_scores, len(rows.metric))), np.zeros((n_rows, n_scores))
    random = np.random.default_rng(stopping.seed)

    for n_iter in progress(range(stopping.max_iter + 1), "Fitting", verbose):
        stop_if_interrupted()
        scores: Array = rows.scores(weights) if n_iter else np.zeros(dual_coef.shape)
        loss, row_gaps = _measure(scores, *pairs)
        gap, norm = row_gaps.sum(), np.vdot(scores, dual_coef)
        if proximal:
            lag = np.hstack([dual_coef.T @ stored, dual_coef.T @ rows.dense]) - weights
            gap, norm = gap + np.vdot(lag, lag) / 2, np.vdot(weights, weights)
        objective = loss + norm / 2
        if gap <= stopping.tol * objective or n_iter == stopping.max_iter:
            break
        if proximal:
            weights += lag * rows.metric
            row_gaps = _measure(rows.scores(weights), *pairs)[1]
        active = np.flatnonzero(row_gaps > 1e-3 * row_gaps.mean())
        n_sweeps = min(_PASSES * n_rows // max(len(active), 1), 10 * _PASSES)
        visits = random.permuted(np.tile(active, (n_sweeps, 1)), axis=1).ravel()
        _ascend(visits, weights, dual_coef, lengths, *matrix, *pairs)
    return HingeFit(weights, dual_coef, float(objective), float(gap / (objective or 1.0)), n_iter)


@kernel
def _measure(
    scores: Array, labels: Array, n_on: Array, starts: Array, bounds: Array, alpha: Array
) -> tuple[float, Array]:
    """Return the hinge loss, and each row's part of the duality gap."""
    loss, gaps, own = 0.0, np.zeros(len(scores)), np.zeros(labels.shape[1])
    for row in range(len(scores)):
        for label in range(scores.shape[1]):
            own[label] = scores[row, label]
        pair = starts[row]
        for on in labels[row, : n_on[row]]:
            for off in labels[row, n_on[row] :]:
                shortfall = 1 - own[on] + own[off]
                hinge = bounds[row] * max(shortfall, 0.0)
                loss += hinge
                gaps[row] += hinge - alpha[pair] * shortfall
                pair += 1
    return loss, gaps


@reduction
def _ascend(
    visits: Array,
    weights: Array,
    dual_coef: Array,
    lengths: Array,
    indptr: Array,
    indices: Array,
    data: Array,
    dense: Array,
    metric: Array,
    is_gram: bool,
    labels: Array,
    n_on: Array,
    starts: Array,
    bounds: Array,
    alpha: Array,
) -> None:
    """Step along every pair of each visited row. A row's features are read once for all pairs."""
    n_scores, split = len(weights), weights.shape[1] - dense.shape[1]
    before, moves = np.zeros(labels.shape[1]), np.zeros(labels.shape[1])
    paired = 1.0 if n_scores == labels.shape[1] else 0.0
    offset = np.uint64(split)  # an unsigned index needs no test for wrapping around
    dense_metric, steps = metric[split:], np.empty(dense.shape[1])
    for row in visits:
        stored, features = range(indptr[row], indptr[row + 1]), dense[row]
        for label in range(n_scores):
            if is_gram:
                before[label] = weights[label, row]
                continue
            score = 0.0
            for entry in stored:
                score += data[entry] * weights[label, indices[entry]]
            for column in range(len(features)):
                score += features[column] * weights[label, offset + np.uint64(column)]
            before[label] = score

        moves[:] = 0.0
        pair, length = starts[row], lengths[row]
        reach = 1 / ((1 + paired) * length)
        bound, damping = bounds[row], length * reach
        for first in range(n_on[row]):
            on, move = np.uint64(labels[row, first]), 0.0
            for second in range(n_on[row], labels.shape[1]):
                off, old = np.uint64(labels[row, second]), alpha[np.uint64(pair)]
                # Only the last term waits for the previous pair, and nothing here branches.
                wanted = (1 - before[on] + before[off]) * reach + damping * moves[off]
                step = min(max(wanted - damping * move, -old), bound - old)
                move += step
                moves[off] -= paired * step
                alpha[np.uint64(pair)] = old + step
                pair += 1
            moves[on] = move

        for column in range(len(features)):
            steps[column] = features[column] * dense_metric[column]
        for label in range(n_scores):
            move = moves[label]
            if move == 0:
                continue
            dual_coef[row, label] += move
            for entry in stored:
                weights[label, indices[entry]] += move * data[entry] * metric[indices[entry]]
            for column in range(len(features)):
                weights[label, offset + np.uint64(column)] += move * steps[column]
