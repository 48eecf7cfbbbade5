"""Metrics of each row's k likeliest labels, as in extreme classification (Bhatia et al. 2016).

``scores`` is (n, L), or the pair ``(columns, probabilities)`` that ``top_labels`` returns. With the
pair, a sparse ``Y_true`` or lists of names are never made dense. ``labels`` names the columns, as
``model.label_names_`` does; a true label that is not among them then counts as missed. A row with
no true label scores 0.
"""

from collections.abc import Sequence
from itertools import chain
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_scalar

from labelgraph._base.types import Array, Matrix
from labelgraph.evaluation.metrics.alignment import lists_names, pair_ranks, read_truth
from labelgraph.labels.name_lists import encode_names
from labelgraph.labels.names import as_names
from labelgraph.labels.probabilities import joined_probabilities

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
        cells, ranks, _, _ = pair_ranks(Y_true, scores)
        order = np.argsort(cells - 2 * ranks, axis=1, kind="stable")[:, :k]  # ties count against
        return np.take_along_axis(cells, order, 1), cells.sum(axis=1)
    labels = None if labels is None else list(labels)
    truth = _sparse_truth(Y_true, labels)
    if not is_pair:
        scored = truth[:, : len(labels or ())].toarray()
        return _hits(scored, np.asarray(scores), k, None)[0], truth.sum(axis=1)
    columns = np.asarray(scores[0])[:, :k]
    n_labels = truth.shape[1] if labels is None else len(labels)
    if len(columns) != truth.shape[0] or columns.shape[1] < min(k, n_labels):
        raise ValueError(
            f"Y_true has {truth.shape[0]} rows and k is {k}, but the top labels have the shape "
            f"{np.shape(scores[0])}."
        )
    rows = np.broadcast_to(np.arange(len(columns))[:, None], columns.shape)
    return truth[rows.ravel(), columns.ravel()].reshape(columns.shape), truth.sum(axis=1)


def _sparse_truth(Y: Matrix, labels: Labels) -> Matrix:
    """Return which labels are on, with those that are not among ``labels`` in the last columns."""
    if sparse.issparse(Y):
        return sparse.csr_array(Y == 1)
    names = None if labels is None else as_names(labels)
    if lists_names(Y):
        if names is None:
            raise ValueError("Y_true lists names, so pass labels=model.label_names_.")
        return encode_names(list(Y), tuple(dict.fromkeys(chain(names, *Y))))[0]
    if names is not None and set(names) <= set(getattr(Y, "columns", ())):
        names = tuple(dict.fromkeys(chain(names, Y.columns)))
    return sparse.csr_array(read_truth(Y, names)[0] == 1)
