"""Multi-label metrics, one at a time or all at once with ``evaluate``.

``Y_true`` and ``Y_pred`` are (n, L) and take every form that ``fit`` does; ``scores`` is (n, L),
higher for likelier labels. Where both sides have label names, they are matched by name.

- A sparse Y, or lists of names, is made dense only beside (n, L) ``scores``.
- NaN in ``Y_true`` means unknown: that cell is skipped, as is a row or a label with no known cell.
- Two empty sets agree perfectly. Any other 0/0 is 0, except in ``harmonic_macro_f1``.
- Tied scores count against the ranking. A row with nothing to put in order gets the best value.
"""

from collections.abc import Callable, Collection, Iterable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_consistent_length

from labelgraph._base.parallel.dask_backend import refuse_lazy
from labelgraph._base.rows import even_blocks
from labelgraph._base.suggestions import did_you_mean
from labelgraph._base.types import Array, Matrix
from labelgraph.evaluation.metrics.alignment import (
    Paired,
    as_target,
    known_rows,
    pair_sets,
    read_truth_compactly,
    unseen_columns,
)
from labelgraph.evaluation.metrics.at_k import ndcg_at_k, precision_at_k, recall_at_k
from labelgraph.evaluation.metrics.hierarchical import (
    among_ancestors,
    hierarchical_f1,
    hierarchical_precision,
    hierarchical_recall,
)
from labelgraph.evaluation.metrics.likelihood import joint_log_loss
from labelgraph.evaluation.metrics.ranking import (
    average_precision,
    coverage,
    one_error,
    ranking_loss,
)
from labelgraph.evaluation.metrics.sets import (
    hamming_loss,
    harmonic_macro_f1,
    jaccard,
    label_table,
    macro_f1,
    macro_precision,
    macro_recall,
    micro_f1,
    micro_precision,
    micro_recall,
    samples_f1,
    samples_precision,
    samples_recall,
    subset_accuracy,
)
from labelgraph.evaluation.unwrap import (
    final_estimator,
    has_posterior,
    has_scores,
    hierarchy_of,
    label_scores,
    predicted_sets,
    unwrapped,
    with_implied_labels,
)
from labelgraph.labels.matrix import dense_labels, sparse_labels, with_nan
from labelgraph.labels.sets import UNKNOWN
from labelgraph.splits.inputs import take

__all__ = [
    "average_precision",
    "coverage",
    "evaluate",
    "hamming_loss",
    "harmonic_macro_f1",
    "hierarchical_f1",
    "hierarchical_precision",
    "hierarchical_recall",
    "jaccard",
    "joint_log_loss",
    "label_table",
    "macro_f1",
    "macro_precision",
    "macro_recall",
    "micro_f1",
    "micro_precision",
    "micro_recall",
    "ndcg_at_k",
    "one_error",
    "precision_at_k",
    "ranking_loss",
    "recall_at_k",
    "samples_f1",
    "samples_precision",
    "samples_recall",
    "subset_accuracy",
]

Metric = Callable[[Matrix, Matrix], float]


def _by_name(*metrics: Metric) -> dict[str, Metric]:
    return {metric.__name__: metric for metric in metrics}


SET_METRICS = _by_name(
    *(micro_f1, macro_f1, harmonic_macro_f1, samples_f1, subset_accuracy, hamming_loss, jaccard),
    *(micro_precision, macro_precision, samples_precision),
    *(micro_recall, macro_recall, samples_recall),
)
RANKING_METRICS = _by_name(ranking_loss, one_error, coverage, average_precision)
HIERARCHICAL_METRICS: dict[str, Callable[[Matrix, Matrix, Any], float]] = {
    each.__name__: each for each in (hierarchical_f1, hierarchical_precision, hierarchical_recall)
}
METRICS = (*SET_METRICS, *RANKING_METRICS, "joint_log_loss", *HIERARCHICAL_METRICS)
#: These are named with a number in place of k, as in ``precision_at_5``.
AT_K_METRICS: dict[str, Callable[..., float]] = {
    each.__name__: each for each in (precision_at_k, recall_at_k, ndcg_at_k)
}
USUAL_AT_K = ("precision_at_1", "precision_at_3", "precision_at_5", "recall_at_5", "ndcg_at_5")
#: The scores, and the rows of a model with a shortlist, that a large job holds at once.
_BLOCK_CELLS, _BLOCK_ROWS = 2**22, 2**12
#: The metrics for which lower is better.
LOSSES = frozenset({"hamming_loss", "ranking_loss", "one_error", "coverage", "joint_log_loss"})


def evaluate(
    model: Any,
    X: Matrix,
    Y: Matrix,
    metrics: str | Iterable[str] = "all",
    *,
    Y_pred: Matrix = None,
    hierarchy: Any = None,
    n_unseen: Any = None,
) -> dict[str, float]:
    """Return the metrics of a fitted model on some rows.

    Parameters
    ----------
    model : fitted multi-label estimator
        One of this package or of scikit-learn, a pipeline or a parameter search.
    X : features of shape (n, d)
    Y : labels of shape (n, L)
        Names are matched to the model's, if it has them.
    metrics : "all", or names of functions in this module
        ``"precision_at_5"`` is ``precision_at_k`` with k = 5, and likewise for recall and nDCG.
        For a model with a shortlist, or a Y so large that it is held sparsely, "all" has such
        metrics in place of the four that rank every label.
    Y_pred : labels of shape (n, L), optional
        Predictions to score in place of ``model.predict(X)``, such as those of another decision.
    hierarchy : mapping or directed graph, optional
        For the hierarchical metrics, which are among "all" only if there is one. By default it is
        the model's own.
    n_unseen : int array of shape (n,), optional
        Each row's true labels that the model lacks, as ``Dataset.n_unseen`` counts them. The
        metrics at k count them as missed.

    Returns
    -------
    dict of float
        A model with no ``predict_proba`` or ``decision_function`` gets NaN for the ranking
        metrics, and one with no ``posterior`` for the joint log-loss.

    Examples
    --------
    >>> from labelgraph import BinaryRelevance
    >>> X, Y = [[0], [1], [2], [3]], [["low"], ["low"], ["high"], ["high"]]
    >>> evaluate(BinaryRelevance().fit(X, Y), X, Y, ["micro_f1", "ranking_loss"])
    {'micro_f1': 1.0, 'ranking_loss': 0.0}
    """
    refuse_lazy(X=X, Y=Y, Y_pred=Y_pred)
    hierarchy = hierarchy_of(model) if hierarchy is None else hierarchy
    estimator = final_estimator(model)
    labels = getattr(estimator, "label_names_", None)
    cells, names = read_truth_compactly(Y, None if labels is None else tuple(labels))
    if is_listed := getattr(estimator, "has_shortlist", False):
        cells = sparse_labels(cells)
    cells, is_large = with_implied_labels(model, cells), sparse.issparse(cells)
    results = dict.fromkeys(metric_names(metrics, hierarchy is not None, is_large), np.nan)
    if results.keys() & (SET_METRICS | HIERARCHICAL_METRICS):
        Y_pred = predicted_sets(model, X, is_large) if Y_pred is None else Y_pred
        results |= _of_sets(results, pair_sets(with_nan(cells), Y_pred, names), hierarchy)
    at_k = {name: found for name in results if (found := metric_at_k(name))}
    of_ranks, asks_top = results.keys() & RANKING_METRICS, hasattr(estimator, "top_labels")
    n_labels, beyond = cells.shape[1], unseen_columns(n_unseen, cells.shape[0])
    most = max((k for _, k in at_k.values()), default=0)

    def of_top(rows: Any, top: tuple[Array, Any]) -> dict[str, float]:
        truth = with_nan(sparse.hstack([sparse_labels(cells[rows]), beyond[rows]], format="csr"))
        return {n: at(truth, top, k, labels=range(n_labels)) for n, (at, k) in at_k.items()}

    def of_scores(rows: Any, X: Matrix) -> dict[str, float]:
        truth, scores = dense_labels(cells[rows]), label_scores(model, X)
        found = {name: RANKING_METRICS[name](as_target(truth), scores) for name in of_ranks}
        if at_k:  # one order serves them all; ties count against it, and unknown labels go last
            keys = truth, -np.reshape(scores, truth.shape), truth == UNKNOWN
            found |= of_top(rows, (np.lexsort(keys)[:, :most], None))
        return found

    def of_joint(rows: Any, X: Matrix) -> dict[str, float]:
        return {"joint_log_loss": joint_log_loss(with_nan(cells[rows]), model, X)}

    if at_k and is_large and asks_top and not of_ranks:
        results |= of_top(slice(None), estimator.top_labels(unwrapped(model, X)[1], most))
    elif (at_k or of_ranks) and has_scores(model):
        results |= _in_blocks(of_scores, X, cells, _BLOCK_CELLS // n_labels)
    if "joint_log_loss" in results and has_posterior(model):
        size = _BLOCK_ROWS if is_listed else _BLOCK_CELLS // n_labels
        results |= _in_blocks(of_joint, X, cells, size)
    return results


def _of_sets(names: Collection[str], pair: Paired, hierarchy: Any) -> dict[str, float]:
    truth = with_nan(pair.truth.astype(np.int8) + UNKNOWN * pair.unknown)
    found = {n: SET_METRICS[n](truth, pair.predicted) for n in names if n in SET_METRICS}
    if wanted := [name for name in names if name in HIERARCHICAL_METRICS]:
        sides = among_ancestors(pair, hierarchy)
        found |= {n: SET_METRICS[n.replace("hierarchical", "micro")](*sides) for n in wanted}
    return found


def _in_blocks(
    means_of: Callable[[Any, Matrix], dict[str, float]], X: Matrix, truth: Matrix, size: int
) -> dict[str, float]:
    """Return some means over rows. If the truth is sparse, take so many rows at a time."""
    if not sparse.issparse(truth):
        return means_of(slice(None), X)
    check_consistent_length(X, truth)
    rows = known_rows(truth)
    blocks = [rows[block] for block in even_blocks(len(rows), size)]
    means, sizes = [means_of(block, take(X, block)) for block in blocks], list(map(len, blocks))
    return {name: float(np.average([m[name] for m in means], weights=sizes)) for name in means[0]}


def metric_at_k(name: Any) -> tuple[Callable[..., float], int] | None:
    """Return the function and the k that a name such as ``precision_at_5`` stands for."""
    start, _, k = str(name).rpartition("_")
    metric = AT_K_METRICS.get(f"{start}_k")
    return (metric, int(k)) if metric and k.isdecimal() and int(k) else None


def is_metric(name: Any) -> bool:
    """Whether ``evaluate`` takes this name."""
    return name in METRICS or bool(metric_at_k(name))


def metric_names(
    metrics: str | Iterable[str], has_hierarchy: bool = False, is_large: bool = False
) -> tuple[str, ...]:
    """Return the distinct names that a ``metrics`` argument stands for."""
    if isinstance(metrics, str):
        usable = [*SET_METRICS, *(USUAL_AT_K if is_large else RANKING_METRICS), "joint_log_loss"]
        usable += HIERARCHICAL_METRICS if has_hierarchy else ()
        metrics = usable if metrics == "all" else [metrics]
    names = tuple(dict.fromkeys(metrics))
    if not names or not all(map(is_metric, names)):
        unused = [name for name in (*METRICS, *USUAL_AT_K) if name not in names]
        hint = "".join(did_you_mean(name, unused) for name in names if not is_metric(name))
        raise ValueError(
            f"metrics must be 'all' or some of {', '.join(METRICS)}, and {', '.join(AT_K_METRICS)} "
            f"with a number for k; got {names}.{hint}"
        )
    for name in (name for name in names if name in HIERARCHICAL_METRICS and not has_hierarchy):
        raise ValueError(f"{name} needs a hierarchy, and neither the model nor the data has one.")
    return names
