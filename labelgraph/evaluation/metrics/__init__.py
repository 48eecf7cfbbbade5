"""Multi-label metrics, one at a time or all at once with ``evaluate``.

``Y_true`` and ``Y_pred`` are (n, L) and take every form that ``fit`` does; ``scores`` is (n, L),
higher for likelier labels. Where both sides have label names, they are matched by name.

- NaN in ``Y_true`` means unknown: that cell is skipped, as is a row or a label with no known cell.
- Two empty sets agree perfectly. Any other 0/0 is 0, except in ``harmonic_macro_f1``.
- Tied scores count against the ranking. A row with nothing to put in order gets the best value.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from labelgraph._base.parallel.dask_backend import refuse_lazy
from labelgraph._base.suggestions import did_you_mean
from labelgraph._base.types import Matrix
from labelgraph.evaluation.metrics.alignment import as_target, read_truth
from labelgraph.evaluation.metrics.at_k import ndcg_at_k, precision_at_k, recall_at_k
from labelgraph.evaluation.metrics.hierarchical import (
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
    with_implied_labels,
)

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
    Y_pred : labels of shape (n, L), optional
        Predictions to score in place of ``model.predict(X)``, such as those of another decision.
    hierarchy : mapping or directed graph, optional
        For the hierarchical metrics, which are among "all" only if there is one. By default it is
        the model's own.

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
    results = dict.fromkeys(metric_names(metrics, hierarchy is not None), np.nan)
    labels = getattr(final_estimator(model), "label_names_", None)
    cells, names = read_truth(Y, None if labels is None else tuple(labels))
    truth = as_target(with_implied_labels(model, cells), names)
    if Y_pred is None and results.keys() & (SET_METRICS | HIERARCHICAL_METRICS):
        Y_pred = model.predict(X)
    for name in results.keys() & SET_METRICS:
        results[name] = SET_METRICS[name](truth, Y_pred)
    for name in results.keys() & HIERARCHICAL_METRICS:
        results[name] = HIERARCHICAL_METRICS[name](truth, Y_pred, hierarchy)
    if (of_ranks := results.keys() & RANKING_METRICS) and has_scores(model):
        scores = label_scores(model, X)
        results.update({name: RANKING_METRICS[name](truth, scores) for name in of_ranks})
    if "joint_log_loss" in results and has_posterior(model):
        results["joint_log_loss"] = joint_log_loss(truth, model, X)
    return results


def metric_names(metrics: str | Iterable[str], has_hierarchy: bool = False) -> tuple[str, ...]:
    """Return the distinct names that a ``metrics`` argument stands for."""
    if isinstance(metrics, str):
        usable = [name for name in METRICS if has_hierarchy or name not in HIERARCHICAL_METRICS]
        metrics = usable if metrics == "all" else [metrics]
    names = tuple(dict.fromkeys(metrics))
    if not names or not set(names) <= set(METRICS):
        unused = [name for name in METRICS if name not in names]
        hint = "".join(did_you_mean(name, unused) for name in names if name not in METRICS)
        raise ValueError(
            f"metrics must be 'all' or some of {', '.join(METRICS)}; got {names}.{hint}"
        )
    for name in (name for name in names if name in HIERARCHICAL_METRICS and not has_hierarchy):
        raise ValueError(f"{name} needs a hierarchy, and neither the model nor the data has one.")
    return names
