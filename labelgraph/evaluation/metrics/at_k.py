"""Metrics of each row's k likeliest labels, as in extreme classification (Bhatia et al. 2016).

``scores`` is (n, L), or the pair ``(columns, probabilities)`` that ``top_labels`` returns. With the
pair, a sparse ``Y_true`` or lists of names are never made dense. ``labels`` names the columns, as
``model.label_names_`` does; a true label that is not among them then counts as missed. A row with
no true label scores 0. An unknown label takes no place among (n, L) scores, and counts as wrong
among top labels. A row with no known label is left out.
"""

from collections.abc import Sequence
from itertools import chain
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_scalar

from labelgraph._base.types import Array, Matrix
from labelgraph.evaluation.metrics.alignment import known_rows, lists_names, pair_ranks
from labelgraph.labels.matrix import as_sparse_labels, with_nan
from labelgraph.labels.name_lists import encode_names
from labelgraph.labels.names import as_names
from labelgraph.labels.probabilities import joined_probabilities
from labelgraph.splits.inputs import as_columns

Labels = Sequence[Any] | None


def precision_at_k(Y_true: Matrix, scores: Any, k: int = 5, *, labels: Labels = None) -> float:
    """Return the mean over rows of the share of the k likeliest labels that are true.

    >>> precision_at_k([[1, 0, 1]], [[0.9, 0.5, 0.1]], k=2)
    0.5
    """
    return float(_hits(Y_true, scores, k, labels)[0].sum(axis=1).mean() / k)


def recall_at_k(Y_true: Matrix, scores: Any, k: int = 5, *, labels: Labels = None) -> float:
    """Return the mean over rows of the share of the true labels that are among the k likeliest.

    >>> recall_at_k([["sea", "sun"]], ([[1]], [[0.9]]), k=1, labels=["sand", "sea"])
    0.5
    """
    hits, n_true = _hits(Y_true, scores, k, labels)
    return float(np.mean(hits.sum(axis=1) / n_true.clip(1)))


def ndcg_at_k(Y_true: Matrix, scores: Any, k: int = 5, *, labels: Labels = None) -> float:
    """Return the mean normalised discounted cumulative gain: place p counts 1/log₂(p + 1).

    >>> round(ndcg_at_k([[0, 1, 0]], [[0.9, 0.5, 0.1]], k=2), 3)
    0.631
    """
    hits, n_true = _hits(Y_true, scores, k, labels)
    gains = 1 / np.log2(np.arange(min(k, max(hits.shape[1], n_true.max()))) + 2)
    best = gains.cumsum()[n_true.clip(1, k) - 1]
    return float(np.mean(hits @ gains[: hits.shape[1]] / best))


def _hits(Y_true: Matrix, scores: Any, k: int, labels: Labels) -> tuple[Array, Array]:
    """Return whether each of up to k places holds a true label, and the (n,) true labels."""
    check_scalar(k, "k", Integral, min_val=1)
    scores = joined_probabilities(scores)
    is_pair = isinstance(scores, tuple) and len(scores) == 2 and np.ndim(scores[0]) == 2
    if not is_pair and labels is None:
        cells, ranks, _ = pair_ranks(Y_true, scores)
        order = np.argsort(cells - 2 * ranks, axis=1, kind="stable")[:, :k]  # ties count against
        return np.take_along_axis(cells, order, 1), cells.sum(axis=1)
    labels = None if labels is None else list(labels)
    truth = _sparse_truth(Y_true, labels)
    n_labels = truth.shape[1] if labels is None else len(labels)
    rows = known_rows(truth[:, :n_labels])
    n_true = (truth == 1).sum(axis=1)[rows]
    if not is_pair:
        scores = (
            scores[labels] if set(labels or ()) <= set(getattr(scores, "columns", ())) else scores
        )
        return _hits(with_nan(truth[:, :n_labels]), scores, k, None)[0], n_true
    columns = np.asarray(scores[0])[:, :k]
    if len(columns) != truth.shape[0] or columns.shape[1] < min(k, n_labels):
        raise ValueError(
            f"Y_true has {truth.shape[0]} rows and k is {k}, but the top labels have the shape "
            f"{np.shape(scores[0])}."
        )
    if not 0 <= columns.min() <= columns.max() < n_labels:
        raise ValueError(
            f"The top labels have columns from {columns.min()} to {columns.max()}, but there are "
            f"{n_labels} labels."
        )
    found = truth[rows.repeat(columns.shape[1]), columns[rows].ravel()]
    return found.reshape(len(rows), -1) == 1, n_true


def _sparse_truth(Y: Matrix, labels: Labels) -> Matrix:
    """Return Y as CSR, with the labels that are not among ``labels`` in the last columns."""
    names = None if labels is None else as_names(labels)
    if lists_names(Y):
        if names is None:
            raise ValueError("Y_true lists names, so pass labels=model.label_names_.")
        return encode_names(list(Y), tuple(dict.fromkeys(chain(names, *Y))))[0].astype(np.int8)
    if names is not None and set(names) <= set(getattr(Y, "columns", ())):
        names = tuple(dict.fromkeys(chain(names, Y.columns)))
    if names is not None and sparse.issparse(Y) and Y.shape[-1] > len(names):
        names = None
    return as_sparse_labels(as_columns(Y), allow_missing=True, labels=names)[0]
