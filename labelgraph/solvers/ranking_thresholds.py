"""Thresholds that turn a ranker's label scores into label sets."""

from typing import NamedTuple

import numpy as np

from labelgraph._base.types import Array

#: Ridge penalties to try, as shares of the scores' largest squared singular value.
_PENALTIES = np.logspace(-6, 1, 15)


class LinearCut(NamedTuple):
    """A threshold for each row: ``scores @ coef + intercept``."""

    coef: Array  #: (L,)
    intercept: float | Array  #: one for all labels, or (L,)

    def margins(self, scores: Array) -> Array:
        """Return how far each of the (n, L) scores is above its row's threshold."""
        return scores - np.einsum("nl,l->n", scores, self.coef)[:, None] - self.intercept


def best_row_thresholds(scores: Array, Y: Array) -> Array:
    """Return, for each row, the threshold in its sorted scores that makes the fewest errors.

    Of equally good thresholds, the lowest wins: it finds the most labels.
    """
    thresholds, hits = _all_thresholds(scores, Y)
    sizes = np.arange(hits.shape[1])
    costs = sizes - 2 * hits - sizes / len(sizes)  # the errors, less the row's number of labels
    return thresholds[np.arange(len(Y)), costs.argmin(axis=1)]


def _all_thresholds(scores: Array, Y: Array) -> tuple[Array, Array]:
    """Return each row's thresholds that leave 0, 1, 2, ... scores above, and their true positives.

    A threshold lies midway between two scores, or half the scores' standard deviation beyond the
    first or last. None separates equal scores: there the true positives are -inf.
    """
    order = np.argsort(-scores, axis=1)
    ranked, reach = np.take_along_axis(scores, order, axis=1), scores.std() or 1.0
    padded = np.hstack([ranked[:, :1] + reach, ranked, ranked[:, -1:] - reach])
    hits = np.pad(np.take_along_axis(Y, order, axis=1).cumsum(axis=1), ((0, 0), (1, 0)))
    tied = np.pad(ranked[:, :-1] == ranked[:, 1:], ((0, 0), (1, 1)))
    return (padded[:, :-1] + padded[:, 1:]) / 2, np.where(tied, -np.inf, hits)


def learned_threshold(scores: Array, Y: Array) -> LinearCut:
    """Regress the rows' best thresholds on their scores (Elisseeff and Weston 2001).

    The scores are often of deficient rank, so it is a ridge regression, with the penalty that has
    the least leave-one-out error.
    """
    thresholds, mean = best_row_thresholds(scores, Y), scores.mean(axis=0)
    left, singular, right = np.linalg.svd(scores - mean, full_matrices=False)
    if singular[0] <= 1e-9 * np.abs(scores).max():
        return LinearCut(np.zeros(len(mean)), float(thresholds.mean()))
    centred = thresholds - thresholds.mean()
    gains = singular / (singular**2 + _PENALTIES[:, None] * singular[0] ** 2)
    shares, along = gains * singular, centred @ left
    leverages = 1 / len(thresholds) + shares @ (left**2).T
    errors = (centred - (shares * along) @ left.T) / (1 - leverages)
    coef = (gains[np.square(errors).sum(axis=1).argmin()] * along) @ right
    return LinearCut(coef, float(thresholds.mean() - mean @ coef))


def tuned_threshold(scores: Array, Y: Array) -> LinearCut:
    """Return the one threshold, for all rows and labels, that has the best micro-F1."""
    (threshold,) = _best_f1_thresholds(scores.reshape(1, -1), Y.reshape(1, -1))
    return LinearCut(np.zeros(scores.shape[1]), float(threshold))


def label_thresholds(scores: Array, Y: Array) -> LinearCut:
    """Return the thresholds, one for each label, that together have the best micro-F1."""
    return LinearCut(np.zeros(scores.shape[1]), _best_f1_thresholds(scores.T, Y.T))


FITTED_THRESHOLDS = {
    "learned": learned_threshold,
    "tuned": tuned_threshold,
    "per_label": label_thresholds,
}


def _best_f1_thresholds(scores: Array, Y: Array) -> Array:
    """Maximise a ratio of sums over the rows by Dinkelbach's method, which ends in a few steps."""
    thresholds, hits = _all_thresholds(scores, Y)
    rows, sizes, f1 = np.arange(len(Y)), np.arange(hits.shape[1]), 0.0
    while True:
        best = (2 * hits - f1 * sizes).argmax(axis=1)
        reached = 2 * hits[rows, best].sum() / max(best.sum() + Y.sum(), 1)
        if reached <= f1:
            return thresholds[rows, best]
        f1 = reached
