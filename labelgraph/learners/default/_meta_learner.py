"""The meta-learner: from several scores per label to one, by weights that all labels share."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls
from scipy.special import expit, logit

from labelgraph._base.types import Array
from labelgraph.solvers.crf.on_scores import Combination, ScoreDesign

_MAX_ITER, _TOLERANCE = 30, 1e-6
#: The weights are fitted to about this many scores, and at least this many of each label.
MAX_ENTRIES, LEAST_ROWS = 200_000, 600


def fit_meta_learner(
    held_out: Array,
    Y: Array,
    row_weights: Array,
    prior: Array,
    seen: Array | None,
) -> Combination:
    """Return a logistic regression on (K, n, L) held-out scores, whose weights all labels share.

    ``seen`` (K, m, L) is what the finished base learners say of the first m of these rows.
    There is one set of weights for the rarest label and one for the commonest, and the others lie
    between them: a name or a near neighbour is worth more where examples are few.

    Differences between similar scores sharpen the result, but negative weights are dangerous. A
    held-out score lacks its own row's label, so it leans slightly the other way; a free fit can
    learn to read the label from that, and then inverts its answer for any row that resembles a
    training row. So weights may be negative only if ``seen`` is given, and if the fit then still
    recognises rows that it has seen. Breiman (1996, Stacked regressions) never allows them.
    """
    regress = _by_frequency(held_out, Y, row_weights, prior)
    safe = regress(False)
    if seen is None:
        return safe
    free, labels = regress(True), Y[: seen.shape[1]]
    on_new, on_seen = (_log_loss(safe(own), labels) for own in (held_out[:, : len(labels)], seen))
    return (
        free if _log_loss(free(seen), labels) < min(0.9 * on_new, (on_new + on_seen) / 2) else safe
    )


def _by_frequency(
    held_out: Array, Y: Array, row_weights: Array, prior: Array
) -> Callable[[bool], Combination]:
    """Return the regression, given whether its weights may be negative."""
    on, off = row_weights @ (Y == 1), row_weights @ (Y == 0)
    logs = np.log1p(on)
    commonness = ((logs - logs.min()) / max(np.ptp(logs), 1.0)).astype(np.float32)
    ends = np.array([1 - commonness, commonness])[:, None, None]
    rows, weights = _telling_entries(held_out[1::2].mean(axis=0), Y, row_weights)
    labels, scores = Y[rows, np.arange(Y.shape[1])], held_out[:, rows, np.arange(Y.shape[1])]
    design = ScoreDesign((ends * scores).reshape(-1, *rows.shape), labels, np.ones(len(rows)))
    start = np.where(design.varies, logit((on + 0.5) / (on + off + 1)), design.base_rates(labels))

    def regress(signed: bool) -> Combination:
        both, intercept = _regress(design, labels, weights, start, np.tile(prior, 2), signed)
        return Combination((both.reshape(2, len(prior), -1) * ends[:, 0]).sum(axis=0), intercept)

    return regress


def _telling_entries(guesses: Array, Y: Array, row_weights: Array) -> tuple[Array, Array]:
    """Return (m, L) rows for each label, and weights that make sums over them unbiased.

    Most rows plainly lack most labels, so few of those are needed. This is priority sampling
    (Duffield, Lund and Thorup 2007).
    """
    n_kept = max(LEAST_ROWS, MAX_ENTRIES // Y.shape[1])
    if len(Y) <= n_kept:
        return np.indices(Y.shape)[0], row_weights[:, None]
    guesses = guesses.clip(1e-6, 1)
    sizes = np.where(Y == 1, 1.0, guesses + guesses.mean(axis=0)) * row_weights[:, None]
    sizes = sizes * (Y >= 0) + 1e-30
    priorities = sizes / (1 - np.random.default_rng(0).random(Y.shape))
    order = np.argpartition(-priorities, n_kept, axis=0)
    rows, labels = order[:n_kept], np.arange(Y.shape[1])
    raised = np.maximum(1, priorities[order[n_kept], labels] / sizes[rows, labels])
    return rows, row_weights[rows] * raised


def _log_loss(log_odds: Array, Y: Array, weights: Array | float = 1.0) -> float:
    return np.vdot(weights * (Y >= 0), np.logaddexp(0.0, log_odds) - (Y == 1) * log_odds)


def _regress(
    design: ScoreDesign, Y: Array, counts: Array, intercept: Array, prior: Array, signed: bool
) -> Combination:
    """Fit to entries that weigh (n, L) or (n, 1) ``counts``, from a first (L,) ``intercept``."""
    prior, counted = prior * design.spread[:, 0], (Y >= 0) * design.varies * counts

    def evaluate(weights: Array, intercept: Array) -> tuple[float, Array]:
        scores = np.tensordot(weights.astype(design.features.dtype), design.features, 1) + intercept
        loss = _log_loss(scores, Y, counted)
        return loss + design.prior_pull * np.sum((weights - prior) ** 2) / 2, expit(scores)

    weights = prior / 2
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
