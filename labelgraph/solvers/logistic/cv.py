"""Choosing C by cross-validation, with warm starts along the regularisation path.

The grid, the folds and the choice also serve softmax regression.
"""

import numpy as np

from labelgraph._base.types import Array
from labelgraph.solvers.linalg.design import Design
from labelgraph.solvers.logistic.batched_lbfgs import Tolerance, batches, minimise
from labelgraph.solvers.logistic.objective import Batch

C_GRID = (0.001, 0.01, 0.1, 1.0, 10.0, 100.0)
N_FOLDS = 5

_TOLERANCE = Tolerance(expected=1e-5, bound=1e-2)


def folds_or_default(folds: Array | None, n_rows: int) -> Array:
    """Return (n,) folds that are numbered from 0, with none empty."""
    return np.arange(n_rows) % N_FOLDS if folds is None else np.unique_inverse(folds)[1]


def best_C(losses: Array, testable: Array) -> Array:
    """Return the C of each row's least loss over the grid, or 1 where nothing could be held out."""
    return np.where(testable, np.take(C_GRID, losses.argmin(axis=1)), 1.0)


def choose_C(design: Design, targets: Array, free: Array, folds: Array) -> Array:
    """Return each label's C with the least held-out log-loss."""
    # A class that lies all in one fold cannot be both learned and validated, so C stays 1.
    n_folds = folds.max() + 1
    in_fold = folds[:, None] == np.arange(n_folds)
    testable = np.all([((targets == value) @ in_fold).sum(axis=1) > 1 for value in (0, 1)], axis=0)
    losses = np.zeros((len(targets), n_folds, len(C_GRID)))
    problems = np.argwhere(np.repeat(testable[:, None], n_folds, axis=1))
    for labels, fold in (part.T for part in batches(problems, *design.X.shape)):
        truth = targets[labels]
        held_out = (folds == fold[:, None]) & (truth >= 0)
        batch = Batch.start(np.where(held_out, -1, truth), design.sample_weight, free[labels])
        problem, row = np.nonzero(held_out)
        sign, weight = 1 - 2 * truth[problem, row], design.sample_weight[row]
        for step, C in enumerate(C_GRID):
            minimise(design, batch, np.full(len(labels), C), _TOLERANCE)
            loss = weight * np.logaddexp(0, sign * batch.scores[problem, row])
            losses[labels, fold, step] = np.bincount(problem, loss, len(labels))
    return best_C(losses.sum(axis=1), testable)
