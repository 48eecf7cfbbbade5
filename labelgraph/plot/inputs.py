"""Reading what several figures take: a model with its true labels, or a comparison."""

from typing import TYPE_CHECKING, Any

from sklearn.utils import _safe_indexing, check_consistent_length

from labelgraph._base.types import Array, Matrix
from labelgraph.evaluation.metrics.alignment import read_truth
from labelgraph.evaluation.unwrap import final_estimator, posterior_of, with_implied_labels
from labelgraph.graph import LabelGraph

if TYPE_CHECKING:
    from labelgraph.evaluation.models.comparison import Comparison


def truth_for(model: Any, X: Matrix, Y: Matrix) -> tuple[Array, LabelGraph]:
    """Return Y in the model's columns, and a graph that knows their names."""
    graph = getattr(final_estimator(model), "graph_", None)
    truth, names = read_truth(Y, graph and graph.labels)
    check_consistent_length(X, truth)
    return with_implied_labels(model, truth), LabelGraph.independent(names or truth.shape[1])


def approximation_note(model: Any, X: Matrix, query: str, subject: str) -> str:
    """Return a sentence for a caption if the model answers the query approximately."""
    posterior = posterior_of(model, _safe_indexing(X, [0]))
    if posterior.is_exact(query):
        return ""
    return f" The {subject} rest on approximate inference ({posterior.engine_for(query)})."


def checked_comparison(comparison: "Comparison") -> "Comparison":
    """Refuse anything but the result of ``compare_models``."""
    if not hasattr(comparison, "folds"):
        raise TypeError(f"Expected the result of compare_models; got {type(comparison).__name__}.")
    return comparison
