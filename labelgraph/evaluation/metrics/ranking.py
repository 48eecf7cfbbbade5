"""Metrics of how scores order the labels of each row. Their conventions are in ``metrics``."""

import numpy as np

from labelgraph._base.types import Array, Matrix
from labelgraph.evaluation.metrics.alignment import Ranked, pair_ranks


def ranking_loss(Y_true: Matrix, scores: Matrix) -> float:
    """Return the mean over rows of the share of (true, false) label pairs that are out of order.

    >>> ranking_loss([[1, 0, 0]], [[0.5, 0.9, 0.1]])
    0.5
    """
    pair = pair_ranks(Y_true, scores)
    rows, n_as_high, n_true_as_high = _as_high_as_true_labels(pair)
    n_pairs = pair.truth.sum(axis=1) * (pair.known & ~pair.truth).sum(axis=1)
    return float(np.sum((n_as_high - n_true_as_high) / n_pairs[rows].clip(1)) / len(n_pairs))


def one_error(Y_true: Matrix, scores: Matrix) -> float:
    """Return the share of rows in which a false label scores as high as every true one.

    >>> one_error([[1, 0], [1, 0]], [[0.9, 0.1], [0.4, 0.6]])
    0.5
    """
    truth, ranks, _ = pair_ranks(Y_true, scores)
    outranked = (ranks * ~truth).max(axis=1) >= (ranks * truth).max(axis=1)
    return float(np.mean(outranked & truth.any(axis=1)))


def coverage(Y_true: Matrix, scores: Matrix) -> float:
    """Return the mean number of steps down the ranking that reach a row's last true label.

    Steps count from 0, as in the multi-label papers. scikit-learn's ``coverage_error`` counts
    from 1.

    >>> coverage([[1, 0]], [[0.9, 0.1]])
    0.0
    """
    pair = pair_ranks(Y_true, scores)
    (rows, n_as_high, _), steps = _as_high_as_true_labels(pair), np.zeros(len(pair.truth))
    np.maximum.at(steps, rows, n_as_high - 1)
    return float(steps.mean())


def average_precision(Y_true: Matrix, scores: Matrix) -> float:
    """Return the label-ranking average precision.

    That is the share of true labels among those ranked as high as a true label, averaged over a
    row's true labels and then over rows.

    >>> average_precision([[1, 0, 0]], [[0.5, 0.9, 0.1]])
    0.5
    """
    pair = pair_ranks(Y_true, scores)
    (rows, n_as_high, n_true_as_high), n_true = (
        _as_high_as_true_labels(pair),
        pair.truth.sum(axis=1),
    )
    total = np.sum(n_true_as_high / n_as_high / n_true[rows]) + np.sum(n_true == 0)
    return float(total / len(n_true))


def _as_high_as_true_labels(pair: Ranked) -> tuple[Array, Array, Array]:
    """Return each true label's row, and how many known and true labels score at least as high."""
    n_rows, n_labels = pair.ranks.shape
    starts = np.arange(n_rows + 1) * (n_labels + 1)
    keys, rows = starts[:-1, None] + pair.ranks.astype(np.int64), np.nonzero(pair.truth)[0]

    def count(cells: Array) -> Array:
        ordered = np.sort(keys[cells])
        return np.searchsorted(ordered, starts[rows + 1]) - np.searchsorted(
            ordered, keys[pair.truth]
        )

    return rows, count(pair.known), count(pair.truth)
