"""Metrics of predicted label sets. Their conventions are stated in ``metrics``."""

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse
from sklearn import metrics as sk

from labelgraph._base.types import Array, Matrix
from labelgraph.evaluation.metrics.alignment import Paired, pair_sets

if TYPE_CHECKING:
    import pandas as pd


def subset_accuracy(Y_true: Matrix, Y_pred: Matrix) -> float:
    """Return the share of rows whose whole set is right.

    >>> subset_accuracy([[1, 0], [1, 1]], [[1, 0], [0, 1]])
    0.5
    """
    return float(sk.accuracy_score(*_indicators(pair_sets(Y_true, Y_pred))))


def hamming_loss(Y_true: Matrix, Y_pred: Matrix) -> float:
    """Return the share of cells that are wrong.

    >>> hamming_loss([[1, 0], [1, 1]], [[1, 0], [0, 1]])
    0.25
    """
    pair = pair_sets(Y_true, Y_pred)
    truth, predicted = _indicators(pair)
    # scikit-learn divides by all cells, the unknown ones and the added column among them.
    errors = round(sk.hamming_loss(truth, predicted) * truth.shape[0] * truth.shape[1])
    return float(errors / (truth.shape[0] * len(pair.names) - pair.unknown.nnz))


def jaccard(Y_true: Matrix, Y_pred: Matrix) -> float:
    """Return the mean over rows of |truth ∩ prediction| / |truth ∪ prediction|.

    >>> jaccard([[1, 0], [1, 1]], [[1, 0], [0, 1]])
    0.75
    """
    return _over_rows(sk.jaccard_score, Y_true, Y_pred)


def samples_f1(Y_true: Matrix, Y_pred: Matrix) -> float:
    """Return the example-based F1: the mean of the rows' F1.

    >>> samples_f1([[0, 0], [1, 0]], [[0, 0], [1, 0]])
    1.0
    """
    return _over_rows(sk.f1_score, Y_true, Y_pred)


def samples_precision(Y_true: Matrix, Y_pred: Matrix) -> float:
    """Return the mean over rows of the share of predicted labels that are true.

    >>> samples_precision([[1, 0], [0, 1]], [[1, 0], [1, 1]])
    0.75
    """
    return _over_rows(sk.precision_score, Y_true, Y_pred)


def samples_recall(Y_true: Matrix, Y_pred: Matrix) -> float:
    """Return the mean over rows of the share of true labels that are predicted.

    >>> samples_recall([[1, 0], [1, 1]], [[1, 0], [0, 1]])
    0.75
    """
    return _over_rows(sk.recall_score, Y_true, Y_pred)


def micro_f1(Y_true: Matrix, Y_pred: Matrix) -> float:
    """Return 2·TP / (2·TP + FP + FN), counted over all cells.

    >>> micro_f1([[1, 0], [1, 1]], [[1, 0], [0, 1]])
    0.8
    """
    return _over_cells(sk.f1_score, Y_true, Y_pred)


def micro_precision(Y_true: Matrix, Y_pred: Matrix) -> float:
    """Return TP / (TP + FP), counted over all cells.

    >>> micro_precision([[1, 0], [0, 1]], [[1, 1], [1, 1]])
    0.5
    """
    return _over_cells(sk.precision_score, Y_true, Y_pred)


def micro_recall(Y_true: Matrix, Y_pred: Matrix) -> float:
    """Return TP / (TP + FN), counted over all cells.

    >>> micro_recall([[1, 1], [1, 1]], [[1, 0], [1, 1]])
    0.75
    """
    return _over_cells(sk.recall_score, Y_true, Y_pred)


def macro_f1(Y_true: Matrix, Y_pred: Matrix, *, zero_division: float = 0.0) -> float:
    """Return the standard macro-F1: the mean of the labels' F1.

    A label that is neither present nor predicted counts as ``zero_division``: 0, 1, or NaN to
    leave it out.

    >>> macro_f1([[1, 0], [1, 1]], [[1, 0], [1, 0]])
    0.5
    """
    return _over_labels(Y_true, Y_pred, zero_division)[2]


def macro_precision(Y_true: Matrix, Y_pred: Matrix, *, zero_division: float = 0.0) -> float:
    """Return the mean of the labels' precision, which is ``zero_division`` if never predicted.

    >>> macro_precision([[1, 0], [1, 1]], [[1, 1], [1, 1]])
    0.75
    """
    return _over_labels(Y_true, Y_pred, zero_division)[0]


def macro_recall(Y_true: Matrix, Y_pred: Matrix, *, zero_division: float = 0.0) -> float:
    """Return the mean of the labels' recall, which is ``zero_division`` if never present.

    >>> macro_recall([[1, 0], [1, 1]], [[1, 0], [0, 1]])
    0.75
    """
    return _over_labels(Y_true, Y_pred, zero_division)[1]


def harmonic_macro_f1(Y_true: Matrix, Y_pred: Matrix) -> float:
    """Return the harmonic mean of macro-precision and macro-recall.

    A label that is never predicted has precision 1, and one that is never present has recall 1.
    The figures of the ML-CRF paper's baselines behave like this. It is never below ``macro_f1``.

    >>> round(harmonic_macro_f1([[1, 0], [1, 1]], [[1, 0], [1, 0]]), 3)
    0.667
    """
    precision, recall, _ = _over_labels(Y_true, Y_pred, 1.0)
    return 2 * precision * recall / (precision + recall) if precision + recall else 0.0


def label_table(Y_true: Matrix, Y_pred: Matrix) -> "pd.DataFrame":
    """Return a row for each label: TP, FP, TN, FN, support, precision, recall and F1.

    >>> table = label_table([["sea"], ["sand", "sea"]], [["sea"], ["sea"]])
    >>> table.loc["sand", ["TP", "FP", "TN", "FN"]].astype(int).tolist()
    [0, 0, 1, 1]
    """
    import pandas as pd

    pair = pair_sets(Y_true, Y_pred)
    indicators, labels = _indicators(pair), np.arange(len(pair.names))
    counts = sk.multilabel_confusion_matrix(*indicators, labels=labels).astype(np.int64)
    tn, fp, fn, tp = counts.reshape(-1, 4).T
    precision, recall, f1, _ = sk.precision_recall_fscore_support(
        *indicators, labels=labels, average=None, zero_division=0.0
    )
    return pd.DataFrame(
        {"TP": tp, "FP": fp, "TN": tn - pair.unknown.sum(axis=0), "FN": fn, "support": tp + fn}
        | {"precision": precision, "recall": recall, "f1": f1},
        pd.Index(pair.names, name="label", tupleize_cols=False),
    )


def _indicators(pair: Paired, extra: Array | None = None) -> list[Matrix]:
    """Add a column to both sides: scikit-learn reads a single one as a binary target."""
    n_rows, n_labels = pair.truth.shape
    extra = np.zeros(n_rows, bool) if extra is None else extra
    last = np.full(extra.sum(), n_labels), np.r_[0, extra.cumsum()]
    column = sparse.csr_array((np.ones(len(last[0]), np.int64), *last), (n_rows, n_labels + 1))
    sides = pair.truth, pair.predicted
    return [column + sparse.csr_array((s.data, s.indices, s.indptr), column.shape) for s in sides]


def _over_rows(score: Any, Y_true: Matrix, Y_pred: Matrix) -> float:
    pair = pair_sets(Y_true, Y_pred)
    # Two empty sets are given a label in common, so that they alone among the 0/0 cases score 1.
    both_empty = np.diff(pair.truth.indptr + pair.predicted.indptr) == 0
    return float(score(*_indicators(pair, both_empty), average="samples", zero_division=0.0))


def _over_cells(score: Any, Y_true: Matrix, Y_pred: Matrix) -> float:
    pair = pair_sets(Y_true, Y_pred)
    both_empty = pair.truth.nnz + pair.predicted.nnz == 0
    return float(score(*_indicators(pair), average="micro", zero_division=float(both_empty)))


def _over_labels(Y_true: Matrix, Y_pred: Matrix, zero_division: float) -> list[float]:
    """Return the mean precision, recall and F1 of the labels that have a known cell."""
    pair = pair_sets(Y_true, Y_pred)
    labels = np.flatnonzero(pair.unknown.sum(axis=0) < pair.truth.shape[0])
    means = sk.precision_recall_fscore_support(
        *_indicators(pair), labels=labels, average="macro", zero_division=zero_division
    )
    return [float(mean) for mean in means[:3]]
