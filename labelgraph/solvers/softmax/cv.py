"""Choosing each softmax regression's C by cross-validation, along the regularisation path."""

import numpy as np

from labelgraph._base.types import Array
from labelgraph.solvers.logistic.cv import C_GRID, best_C
from labelgraph.solvers.softmax.newton_cg import minimise
from labelgraph.solvers.softmax.objective import Features, SoftmaxBatch

_TOLERANCE = 1e-3


def choose_C(
    features: Features, targets: Array, weights: Array, dealt: Array, exact: bool
) -> Array:
    """Return each problem's C with the least held-out log-loss, or 1 if none can be held out."""
    folds = np.array([_held_out_in(dealt, target, weights) for target in targets])
    losses = np.full((len(C_GRID), len(targets)), np.inf)
    solutions: dict[int, Array] = {}
    for step, C in enumerate(C_GRID):
        losses[step], strengths = 0.0, np.full(len(targets), C)
        for fold in range(dealt.max() + 1):
            batch = SoftmaxBatch(features, targets, weights * (folds != fold), strengths, exact)
            start = solutions[fold] if step else batch.intercepts_only()
            solutions[fold], _ = minimise(batch, start, _TOLERANCE)
            losses[step] += (batch.losses(solutions[fold]) * (folds == fold)) @ weights
        # Weaker penalties cost the most to try, and once they overfit clearly they go on to.
        if (losses[step] >= 1.01 * losses.min(axis=0)).all():
            break
    return best_C(losses.T, folds.max(axis=1) >= 0)


def _held_out_in(folds: Array, target: Array, weights: Array) -> Array:
    """Return each row's fold. A class that lies all in one gets -1, so that every fit sees it."""
    counted = weights > 0
    occurs = np.zeros((int(target.max()) + 1, folds.max() + 1), bool)
    occurs[target[counted], folds[counted]] = True
    return np.where(counted & (occurs.sum(axis=1) > 1)[target], folds, -1)
