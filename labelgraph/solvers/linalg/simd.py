"""Products of a feature matrix with a few columns, in vector registers with one lane per column.

numba vectorises only an innermost loop. These products need the opposite: a sum over the
innermost loop, for eight labels at once. BLAS does that, but first copies both operands into a
layout of its own, which with a few labels costs as much as the product. These kernels read X
where it lies.

``python -m benchmarks.kernels`` times them against BLAS and SciPy.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.extending import models, register_model

from labelgraph._base.jit import HAS_FMA, kernel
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
def _load(_: Any, panel: Any, row: Any) -> Any:
    """Return a row of a C-ordered float64 array of shape (m, WIDTH)."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8, typ=_VECTOR)

    return _LANES(panel, row), generate


@intrinsic
def _store(_: Any, panel: Any, row: Any, lanes: Any) -> Any:
    """Overwrite a row of a C-ordered float64 array of shape (m, WIDTH)."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)

    return types.void(panel, row, lanes), generate


@intrinsic
def _add_scaled(_: Any, total: Any, scale: Any, lanes: Any) -> Any:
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
        A, B, C, D = _load(total, a), _load(total, b), _load(total, c), _load(total, d)
        E, F, G, H = _load(total, e), _load(total, f), _load(total, g), _load(total, h)
        for k in range(len(right)):
            lanes = _load(right, k)
            A, B = _add_scaled(A, left[a, k], lanes), _add_scaled(B, left[b, k], lanes)
            C, D = _add_scaled(C, left[c, k], lanes), _add_scaled(D, left[d, k], lanes)
            E, F = _add_scaled(E, left[e, k], lanes), _add_scaled(F, left[f, k], lanes)
            G, H = _add_scaled(G, left[g, k], lanes), _add_scaled(H, left[h, k], lanes)
        for row, lanes in (a, A), (b, B), (c, C), (d, D), (e, E), (f, F), (g, G), (h, H):
            _store(total, row, lanes)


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
                _store(slab, row, _load(weights[panel], X.shape[1]))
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
            sums = _load(total, X.shape[1])
            for row in range(len(rows)):
                sums = _add_scaled(sums, 1.0, _load(slab, row))
            _store(total, X.shape[1], sums)


@kernel
def _gather(
    indptr: Array, indices: Array, data: Array, panel: Array, scores: Array, first: int
) -> None:
    """Write [X, 1] @ panel to the columns of ``scores`` from ``first`` on."""
    buffer = np.zeros((1, WIDTH))
    zero = _load(buffer, 0)
    for row in range(len(scores)):
        total, other = _load(panel, len(panel) - 1), zero
        # Unsigned indices spare the test for counting from the end.
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            total = _add_scaled(total, data[entry], _load(panel, indices[entry]))
            if HAS_FMA:  # two sums take turns, so that a multiply-add need not wait for the last
                total, other = other, total
        _store(buffer, 0, _add_scaled(total, 1.0, other))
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
        lanes = _load(buffer, 0)
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            feature = indices[entry]
            _store(panel, feature, _add_scaled(_load(panel, feature), data[entry], lanes))
        _store(panel, ones, _add_scaled(_load(panel, ones), 1.0, lanes))
