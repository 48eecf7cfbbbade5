"""Metrics of how scores order the labels of each row. Their conventions are in ``metrics``."""

import numpy as np
from sklearn import metrics as sk

from labelgraph._base.types import Array, Matrix
from labelgraph.evaluation.metrics.alignment import Ranked, pair_ranks


def ranking_loss(Y_true: Matrix, scores: Matrix) -> float:
    """Return the mean over rows of the share of (true, false) label pairs that are out of order.

    >>> ranking_loss([[1, 0, 0]], [[0.5, 0.9, 0.1]])
    0.5
    """
    pair = pair_ranks(Y_true, scores)
    truth, ranks = _padded(pair)
    # Cells ranked last are in no wrong pair, but scikit-learn counts them among the pairs.
    false_labels = (pair.known & ~pair.truth).sum(axis=1)
    excess = (~truth).sum(axis=1) / np.maximum(false_labels, 1)
    return float(sk.label_ranking_loss(truth, ranks, sample_weight=excess) * excess.mean())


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
    return float(sk.coverage_error(*_padded(pair)) - pair.truth.any(axis=1).mean())


def average_precision(Y_true: Matrix, scores: Matrix) -> float:
    """Return the label-ranking average precision.

    That is the share of true labels among those ranked as high as a true label, averaged over a
    row's true labels and then over rows.

    >>> average_precision([[1, 0, 0]], [[0.5, 0.9, 0.1]])
    0.5
    """
    return float(sk.label_ranking_average_precision_score(*_padded(pair_ranks(Y_true, scores))))


def _padded(pair: Ranked) -> list[Array]:
    """Add a false label ranked last, like an unknown one: scikit-learn refuses a single column."""
    return [np.pad(side, [(0, 0), (0, 1)]) for side in (pair.truth, pair.ranks)]
