"""Dense products from one register tile.

BLAS first copies both operands into a layout of its own. With a few labels on one side, that
costs as much as the product. These kernels read X where it lies.
"""

import numpy as np

from labelgraph._base.jit import kernel
from labelgraph._base.types import Array
from labelgraph.solvers.linalg.lanes import WIDTH, add_scaled, load, panels, store

_SLAB_ROWS = 128  # so many rows of X stay in the cache while every panel uses them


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
def multiply(X: Array, weights: Array, scores: Array) -> None:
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
def multiply_transposed(X: Array, values: Array, totals: Array) -> None:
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


def centred_gram(X: Array, mean: Array, weight: Array) -> Array:
    """Return ``Xc.T @ diag(weight) @ Xc`` for ``Xc = X - mean``, valid in the lower triangle."""
    d = X.shape[1]
    totals = panels(d + -d % WIDTH, d)
    _add_gram(X, mean, np.sqrt(weight), panels(_SLAB_ROWS, d), totals)
    return totals.mT.reshape(-1, totals.shape[1])[:d, :d]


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
