"""Products of a feature matrix with a few columns, in vector registers with one lane per column.

numba vectorises only an innermost loop. These products need the opposite: a sum over the
innermost loop, for eight labels at once. BLAS does that, but first copies both operands into a
layout of its own, which with a few labels costs as much as the product. These kernels read X
where it lies. The vector type shares their file, since numba's cache follows no other.

``python -m benchmarks.kernels`` times them against BLAS and SciPy.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.extending import models, register_model

from labelgraph._base.jit import kernel
from labelgraph._base.types import Array, Matrix

WIDTH = 8
_SLAB_ROWS = 128  # so many rows of X stay in the cache while every panel uses them


def multiply(X: Matrix, coef: Array, intercept: Array, scores: Array) -> None:
    """Write ``X @ coef + intercept`` to (n, L) ``scores``. X is CSR, or C-ordered float64."""
    L, weights = coef.shape[1], _panels(len(coef) + 1, coef.shape[1])
    for first, panel in zip(range(0, L, WIDTH), weights, strict=True):
        panel[:-1, : L - first] = coef[:, first : first + WIDTH]
        panel[-1, : L - first] = intercept[first : first + WIDTH]
    if isinstance(X, np.ndarray):
        _multiply_dense(X, weights, scores)
    else:
        for index, panel in enumerate(weights):
            _gather(X.indptr, X.indices, X.data, panel, scores, index * WIDTH)


def multiply_transposed(X: Matrix, values: Array, product: Array) -> None:
    """Write ``[X, 1].T @ values`` to (d + 1, L) ``product``. X is as for ``multiply``."""
    L, totals = product.shape[1], _panels(*product.shape)
    if isinstance(X, np.ndarray):
        _multiply_dense_transposed(X, values, totals)
    else:
        for index, panel in enumerate(totals):
            _scatter(X.indptr, X.indices, X.data, panel, values, index * WIDTH)
    for first, panel in zip(range(0, L, WIDTH), totals, strict=True):
        product[:, first : first + WIDTH] = panel[:, : L - first]


def centred_gram(X: Array, mean: Array, weight: Array) -> Array:
    """Return ``Xc.T @ diag(weight) @ Xc`` for ``Xc = X - mean``, valid in the lower triangle."""
    d = X.shape[1]
    totals = _panels(d + -d % WIDTH, d)
    _add_gram(X, mean, np.sqrt(weight), _panels(_SLAB_ROWS, d), totals)
    return totals.mT.reshape(-1, totals.shape[1])[:d, :d]


def _panels(n_rows: int, n_columns: int) -> Array:
    """Return zeros of shape (⌈n_columns / WIDTH⌉, n_rows, WIDTH), aligned with cache lines."""
    shape = -(-n_columns // WIDTH), n_rows, WIDTH
    memory = np.zeros(shape[0] * n_rows * WIDTH + 8)
    start = -memory.ctypes.data % 64 // 8
    return memory[start : start - 8].reshape(shape)


# The first parameter of an intrinsic is the compiler's; callers pass the others.
intrinsic: Callable[..., Any] = extending.intrinsic

_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)


class _Lanes(types.Type):
    """The type of such a value inside a kernel."""


_LANES = _Lanes("Lanes")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        super().__init__(manager, kind, _VECTOR)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    row = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [row])


@intrinsic
def load(_: Any, panel: Any, row: Any) -> Any:
    """Return a row of a C-ordered float64 array of shape (m, WIDTH)."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8, typ=_VECTOR)

    return _LANES(panel, row), generate


@intrinsic
def store(_: Any, panel: Any, row: Any, lanes: Any) -> Any:
    """Overwrite a row of a C-ordered float64 array of shape (m, WIDTH)."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)

    return types.void(panel, row, lanes), generate


@intrinsic
def add_scaled(_: Any, total: Any, scale: Any, lanes: Any) -> Any:
    """Return ``total + scale * lanes`` for a number ``scale``."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        total, scale, lanes = arguments
        first = builder.insert_element(_VECTOR(None), scale, ir.IntType(32)(0))
        repeated = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))
        product = builder.fmul(repeated, lanes, flags=["contract"])
        return builder.fadd(total, product, flags=["contract"])

    return _LANES(total, types.float64, lanes), generate


@kernel
def _add_product(left: Array, right: Array, total: Array) -> None:
    """Add ``left @ right`` to ``total``; the last two are C-ordered and WIDTH wide."""
    last = len(left) - 1
    for a in range(0, len(left), 8):
        # Eight independent sums keep the processor busy. Past the end they repeat the last row.
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        e, f, g, h = min(a + 4, last), min(a + 5, last), min(a + 6, last), min(a + 7, last)
        A, B, C, D = load(total, a), load(total, b), load(total, c), load(total, d)
        E, F, G, H = load(total, e), load(total, f), load(total, g), load(total, h)
        for k in range(len(right)):
            lanes = load(right, k)
            A, B = add_scaled(A, left[a, k], lanes), add_scaled(B, left[b, k], lanes)
            C, D = add_scaled(C, left[c, k], lanes), add_scaled(D, left[d, k], lanes)
            E, F = add_scaled(E, left[e, k], lanes), add_scaled(F, left[f, k], lanes)
            G, H = add_scaled(G, left[g, k], lanes), add_scaled(H, left[h, k], lanes)
        for row, lanes in (a, A), (b, B), (c, C), (d, D), (e, E), (f, F), (g, G), (h, H):
            store(total, row, lanes)


@kernel
def _copy_corner(source: Array, target: Array) -> None:
    """Copy the top left corner that two matrices have in common."""
    for column in range(min(source.shape[1], target.shape[1])):
        for row in range(min(len(source), len(target))):
            target[row, column] = source[row, column]


@kernel
def _multiply_dense(X: Array, weights: Array, scores: Array) -> None:
    """Write [X, 1] @ weights to ``scores``, (n, L). The weights come as panels."""
    slab = np.empty((_SLAB_ROWS, WIDTH))
    for start in range(0, len(X), _SLAB_ROWS):
        rows = X[start : start + _SLAB_ROWS]
        for panel in range(len(weights)):
            for row in range(len(rows)):
                store(slab, row, load(weights[panel], X.shape[1]))
            _add_product(rows, weights[panel, :-1], slab)
            _copy_corner(slab[:, :], scores[start:, panel * WIDTH :])


@kernel
def _multiply_dense_transposed(X: Array, values: Array, totals: Array) -> None:
    """Add [X, 1].T @ values, (n, L), to the panels ``totals``."""
    slab = np.zeros((_SLAB_ROWS, WIDTH))
    for start in range(0, len(X), _SLAB_ROWS):
        rows = X[start : start + _SLAB_ROWS]
        for panel, total in enumerate(totals):
            _copy_corner(values[start:, panel * WIDTH :], slab[:, :])
            _add_product(rows.T, slab[: len(rows)], total)
            sums = load(total, X.shape[1])
            for row in range(len(rows)):
                sums = add_scaled(sums, 1.0, load(slab, row))
            store(total, X.shape[1], sums)


@kernel
def _add_gram(X: Array, mean: Array, scale: Array, slab: Array, totals: Array) -> None:
    d = X.shape[1]
    centred = np.zeros((len(slab), WIDTH))
    flat = centred.ravel()
    for start in range(0, len(X), _SLAB_ROWS):
        n_rows = min(_SLAB_ROWS, len(X) - start)
        for row in range(n_rows):
            features, factor = X[start + row], scale[start + row]
            for j in range(d):
                flat[j] = (features[j] - mean[j]) * factor
            for panel in range(len(slab)):
                store(slab[panel], row, load(centred, panel))
        for p in range(len(slab)):
            for q in range(p + 1):
                _add_product(slab[q, :n_rows].T, slab[p, :n_rows], totals[p, q * WIDTH :])


@kernel
def _gather(
    indptr: Array, indices: Array, data: Array, panel: Array, scores: Array, first: int
) -> None:
    """Write [X, 1] @ panel to the columns of ``scores`` from ``first`` on."""
    buffer = np.zeros((1, WIDTH))
    zero = load(buffer, 0)
    for row in range(len(scores)):
        # Two sums take turns, so that an addition need not wait for the one before.
        total, other = load(panel, len(panel) - 1), zero
        # Unsigned indices spare the test for counting from the end.
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            total, other = other, add_scaled(total, data[entry], load(panel, indices[entry]))
        store(buffer, 0, add_scaled(total, 1.0, other))
        for lane in range(min(WIDTH, scores.shape[1] - first)):
            scores[row, np.uint64(first + lane)] = buffer[0, lane]


@kernel
def _scatter(
    indptr: Array, indices: Array, data: Array, panel: Array, values: Array, first: int
) -> None:
    """Add [X, 1].T @ (the columns of ``values`` from ``first`` on) to a panel."""
    buffer = np.zeros((1, WIDTH))
    ones = len(panel) - 1
    for row in range(len(values)):
        for lane in range(min(WIDTH, values.shape[1] - first)):
            buffer[0, lane] = values[row, np.uint64(first + lane)]
        lanes = load(buffer, 0)
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            feature = indices[entry]
            store(panel, feature, add_scaled(load(panel, feature), data[entry], lanes))
        store(panel, ones, add_scaled(load(panel, ones), 1.0, lanes))
