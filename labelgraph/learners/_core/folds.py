"""Inner folds, in the forms that learners need."""

import numpy as np

from labelgraph._base.types import Array, Matrix
from labelgraph.solvers.logistic.cv import N_FOLDS
from labelgraph.splits.inner import inner_folds

N_CALIBRATION_FOLDS = 4
#: Folds are held out in turn until they have this many rows, with this many labels on.
HELD_OUT_ROWS, HELD_OUT_LABELS = 400, 100
#: With fewer rows than this, none can be spared, and the training scores stand in.
MIN_ROWS = 20


def folds_for(C: float | str, X: Matrix, Y: Array, seed: int) -> Array | None:
    """Return each row's fold if C is ``"cv"``; a number needs none."""
    return inner_folds(X, Y, N_FOLDS, seed) if isinstance(C, str) and C == "cv" else None


def rows_of_folds(folds: Array) -> list[Array]:
    """Return the rows of each fold that has any, from (n,) fold numbers."""
    return [np.flatnonzero(folds == fold) for fold in np.unique(folds)]


def enough_folds(folds: Array, n_on: Array) -> list[Array]:
    """Return the rows of as many folds as a calibration needs, given each row's count of labels."""
    parts = rows_of_folds(folds)
    totals = np.cumsum([(len(rows), n_on[rows].sum()) for rows in parts], axis=0)
    return parts[: 1 + (totals < (HELD_OUT_ROWS, HELD_OUT_LABELS)).any(axis=1).sum()]
