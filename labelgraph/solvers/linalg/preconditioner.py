"""Rough inverses of the Hessian of a penalised linear model, one per label."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from labelgraph._base.jit import kernel, plain, reduction
from labelgraph._base.types import Array
from labelgraph.solvers.linalg.vectors import dot


class Preconditioner(NamedTuple):
    """For each of L labels, a symmetric positive definite matrix near its inverse Hessian.

    Centring the features separates them from the intercept. What is left of label j's matrix is
    ``diag(scale[j]) @ R.T @ R`` with ``R = roots[root_of[j]]``, or the diagonal alone if there
    are no roots.
    """

    centre: Array  #: (L, d)
    scale: Array  #: (L, d + 1), the intercept last; constant over the features if there are roots
    roots: Array  #: (any, d, d), lower triangular
    root_of: Array  #: (L,)

    def __call__(self, gradient: Array) -> Array:
        """Multiply each column of a (d + 1, L) gradient by its label's matrix."""
        steps = np.array(gradient.T, dtype=np.float64, order="C")
        if steps.shape != self.scale.shape:
            raise ValueError(f"Expected shape {self.scale.T.shape}, got {gradient.shape}.")
        _precondition_all(self, steps, np.ones(steps.shape[1]))
        return plain(steps.T)


def inverse_root(gram: Array, strength: float) -> Array:
    """Return the lower triangular R for which ``R.T @ R`` inverts ``strength * gram + I``."""
    matrix = strength * gram
    # The slightly larger diagonal outweighs rounding errors when huge features are collinear.
    np.fill_diagonal(matrix, matrix.diagonal() * (1 + 1e-11) + 1)
    upper, _ = lapack.dpotrf(matrix.T, overwrite_a=True)
    return lapack.dtrtri(upper, overwrite_c=True)[0].T


@kernel
def precondition(matrices: Preconditioner, label: int, vector: Array, free: Array) -> None:
    """Multiply a vector in place by a label's matrix, within the entries where ``free`` is 1.

    The leading block of a triangular root is the root of the leading block. So one root serves
    every conditional of a full chain as well as a root of its own would.
    """
    centre, scale = matrices.centre[label], matrices.scale[label]
    d = len(centre)
    for i in range(d):
        vector[i] = (vector[i] - centre[i] * vector[d]) * free[i]
    if len(matrices.roots):
        root = matrices.roots[matrices.root_of[label]]
        product = np.zeros(d)
        _add_rows(root, vector, free, product)
        for i in range(d):
            vector[i] = product[i] * free[i]
    for i in range(d + 1):
        vector[i] *= scale[i]
    vector[d] -= dot(centre, vector, d)


@reduction
def _add_rows(root: Array, vector: Array, free: Array, product: Array) -> None:
    """Add ``R.T @ R @ vector`` for the free rows of R, four at a time, since they are short."""
    last = len(root) - 1
    for i in range(0, len(root), 4):
        j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        if not free[i] + free[j] + free[k] + free[m]:
            continue
        # Whole vectors of eight need no scalar tail, and the root is zero past its diagonal.
        A, B, C, D, size = root[i], root[j], root[k], root[m], min(m // 8 * 8 + 8, len(root))
        a = b = c = d = 0.0
        for column in range(size):
            value = vector[column]
            a, b = a + A[column] * value, b + B[column] * value
            c, d = c + C[column] * value, d + D[column] * value
        a, b, c, d = (
            a * free[i],
            b * free[j] * (j > i),
            c * free[k] * (k > j),
            d * free[m] * (m > k),
        )
        for column in range(size):
            product[column] += a * A[column] + b * B[column] + c * C[column] + d * D[column]


@kernel
def _precondition_all(matrices: Preconditioner, vectors: Array, free: Array) -> None:
    for label in range(len(vectors)):
        precondition(matrices, label, vectors[label], free)
