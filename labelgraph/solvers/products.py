"""Products of a feature matrix with a few columns of weights."""

import numpy as np

from labelgraph._base.types import Array, Matrix


def linear_scores(X: Matrix, coef: Array, intercept: Array) -> Array:
    """Return ``X @ coef + intercept`` as a C-ordered float64 array of shape (n, L)."""
    scores = np.ascontiguousarray(X @ coef, dtype=np.float64)
    scores += intercept
    return scores
