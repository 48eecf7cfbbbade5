"""The meta-learner: from several scores per label to one, by weights that all labels share."""

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls
from scipy.special import expit

from labelgraph._base.types import Array
from labelgraph.solvers.crf.on_scores import Combination, ScoreDesign

_MAX_ITER, _TOLERANCE = 30, 1e-6


def fit_meta_learner(
    held_out: Array, Y: Array, row_weights: Array, prior: Array, seen: Array | None
) -> Combination:
    """Return a logistic regression on (K, n, L) held-out scores, whose weights all labels share.

    ``seen`` (K, m, L) is what the finished base learners say of the first m of these rows.

    Differences between similar scores sharpen the result, but negative weights are dangerous. A
    held-out score lacks its own row's label, so it leans slightly the other way; a free fit can
    learn to read the label from that, and then inverts its answer for any row that resembles a
    training row. So weights may be negative only if ``seen`` is given, and if the fit then still
    recognises rows that it has seen. Breiman (1996, Stacked regressions) never allows them.
    """
    design = ScoreDesign(held_out, Y, row_weights)
    safe = _regress(design, Y, prior, signed=False)
    if seen is None:
        return safe
    free, labels = _regress(design, Y, prior, signed=True), Y[: seen.shape[1]]
    on_new, on_seen = (_log_loss(safe(own), labels) for own in (held_out[:, : len(labels)], seen))
    return (
        free if _log_loss(free(seen), labels) < min(0.9 * on_new, (on_new + on_seen) / 2) else safe
    )


def _log_loss(log_odds: Array, Y: Array, weights: Array | float = 1.0) -> float:
    return np.vdot(weights * (Y >= 0), np.logaddexp(0.0, log_odds) - (Y == 1) * log_odds)


def _regress(design: ScoreDesign, Y: Array, prior: Array, signed: bool) -> Combination:
    row_weights = design.sample_weight
    prior, counted = prior * design.spread[:, 0], (Y >= 0) * design.varies * row_weights[:, None]

    def evaluate(weights: Array, intercept: Array) -> tuple[float, Array]:
        scores = np.tensordot(weights.astype(design.features.dtype), design.features, 1) + intercept
        loss = _log_loss(scores, Y, counted)
        return loss + design.prior_pull * np.sum((weights - prior) ** 2) / 2, expit(scores)

    weights, intercept = prior / 2, design.base_rates(Y)
    value, probabilities = evaluate(weights, intercept)
    for _ in range(_MAX_ITER):
        # A Newton step with the intercepts eliminated is a least-squares problem.
        curvatures, gradient = (
            counted * probabilities * (1 - probabilities),
            design.gradient(counted * (probabilities - (Y == 1))),
        )
        mixed = design.gradient(curvatures)
        slopes = mixed[:-1] / (mixed[-1] + 1e-9)
        scaled = (design.features * np.sqrt(curvatures, dtype=design.features.dtype)).reshape(
            len(prior), -1
        )
        hessian = scaled @ scaled.T - slopes @ mixed[:-1].T
        hessian += np.diag(design.prior_pull + 1e-5 * np.diag(hessian))
        pull = (
            gradient[:-1].sum(axis=1)
            - slopes @ gradient[-1]
            + design.prior_pull * (weights - prior)
        )
        root = cholesky(hessian)
        aim = root @ weights - solve_triangular(root, pull, trans="T")
        step = (solve_triangular(root, aim) if signed else nnls(root, aim)[0]) - weights
        shift = (-gradient[-1] / (mixed[-1] + 1e-9) - step @ slopes).clip(-3, 3)
        for length in 0.5 ** np.arange(20):
            trial = evaluate(weights + length * step, intercept + length * shift)
            if trial[0] <= value:
                break
        weights, intercept, gain = (
            weights + length * step,
            intercept + length * shift,
            value - trial[0],
        )
        value, probabilities = trial
        if gain <= _TOLERANCE * value:
            break
    return Combination.of(design, np.vstack([np.tile(weights[:, None], Y.shape[1]), intercept]))
