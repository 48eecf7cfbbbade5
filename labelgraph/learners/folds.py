"""Inner folds, in the forms that learners need."""

import numpy as np

from labelgraph._base.types import Array, Matrix
from labelgraph.solvers.logistic import N_FOLDS
from labelgraph.splits.inner import inner_folds


def folds_for(C: float | str, X: Matrix, Y: Array, seed: int) -> Array | None:
    """Return each row's fold if C is ``"cv"``; a number needs none."""
    return inner_folds(X, Y, N_FOLDS, seed) if isinstance(C, str) and C == "cv" else None


def rows_of_folds(folds: Array) -> list[Array]:
    """Return the rows of each fold that has any, from (n,) fold numbers."""
    return [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
