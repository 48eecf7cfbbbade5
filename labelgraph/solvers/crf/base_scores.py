"""The unary scores that fit label sets best when there are no features."""

import numpy as np
from scipy.optimize import minimize

from labelgraph._base.types import Array
from labelgraph.solvers.crf.batches import BatchLikelihood, BatchPseudoLikelihood

#: The precision of a weak prior, which keeps finite the score of a label that never varies.
_PRECISION = 0.05
#: The scores only start a training, so they need not converge.
_MOST_STEPS = 60


def base_scores(loss: BatchLikelihood | BatchPseudoLikelihood, shared: Array, Y: Array) -> Array:
    """Return the (L,) scores that, given to every row of the (n, L) int8 Y, have the least loss."""
    n_on, n_off = (Y == 1).sum(axis=0) + 0.5, (Y == 0).sum(axis=0) + 0.5
    # In units of their standard errors, rare and common labels converge together.
    units = np.sqrt(1 / n_on + 1 / n_off)

    def objective(steps: Array) -> tuple[float, Array]:
        scores = steps * units
        losses, gradients = loss(np.tile(scores, (len(Y), 1)), shared, Y)
        slopes = gradients(np.ones(len(Y)))[0].sum(axis=0) + _PRECISION * scores
        return losses.sum() + _PRECISION / 2 * scores @ scores, slopes * units

    start, options = np.log(n_on / n_off) / units, {"maxiter": _MOST_STEPS}
    return minimize(objective, start, method="L-BFGS-B", jac=True, options=options).x * units
