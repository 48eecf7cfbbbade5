"""From a data file to a model file."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from sklearn import config_context
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from labelgraph._base.hints import collected_hints
from labelgraph.evaluation.unwrap import final_estimator
from labelgraph.io.constraint_files import read_constraints
from labelgraph.io.dataset import Dataset
from labelgraph.io.labels.rare import narrowed, without_rare_labels
from labelgraph.io.tables.row_columns import fit_keywords, with_row_columns
from labelgraph.labels.matrix import as_sparse_labels
from labelgraph.persistence.archive import save
from labelgraph.potentials import Implies
from labelgraph.potentials.taxonomy import label_edges
from labelgraph.workflows.holding_out import without_held_out
from labelgraph.workflows.inspecting import Summary, read_for_fitting, summarise_data
from labelgraph.workflows.model_spec import DEFAULT_METHOD, build_model, estimator_classes, parse
from labelgraph.workflows.saved_model import check_model_output


def fit_file(
    paths: Sequence[Path],
    output: Path,
    reading: dict[str, Any],
    method: str | None = None,
    *,
    engine: str | None = None,
    decision: str | None = None,
    constraints: Path | None = None,
    groups: str | None = None,
    weights: str | None = None,
    hold_out: float | None = None,
    on_read: Callable[[Summary], None] | None = None,
    **settings: Any,
) -> Summary:
    """Fit a model to one or more files, and save it with the way that they were read.

    ``groups`` and ``weights`` name columns. ``on_read`` is told how the file was read before the
    long part starts. ``hold_out`` is the share of the first file to leave out of the fit.
    ``settings`` are parameters of the estimator.
    """
    check_model_output(output)
    reading = dict(with_row_columns(reading, groups, weights))
    min_count = reading.pop("min_count", None)  # held-out rows must not count
    data = whole = read_for_fitting(paths, reading)
    metadata: dict[str, Any] = {"training_files": [path.name for path in paths]}
    if hold_out is not None:
        n_first = (read_for_fitting(paths[:1], reading) if paths[1:] else data).X.shape[0]
        seed = settings.get("random_state", 0)
        data, metadata["held_out"] = without_held_out(data, hold_out, n_first, seed)
    data = without_rare_labels(data, min_count)
    metadata["schema"], summary = data.schema, summarise_data(narrowed(whole, data.schema))
    if hold_out is not None:
        summary["rows_set_aside"] = summary["rows"] - data.X.shape[0]
    model, added = constrained_model(
        method,
        data,
        constraints,
        engine=engine and parse(engine),
        decision=decision and parse(decision),
        **settings,
    )
    estimator = final_estimator(model)
    keywords = _addressed(model, fit_keywords(data))
    if on_read:
        on_read(summary)
    with config_context(enable_metadata_routing=False), collected_hints() as hints:
        model.fit(data.X, data.Y_frame, **keywords)
    save(model, output, metadata=metadata)
    return summary | {
        "method": type(estimator).__name__,
        "edges": len(estimator.graph_.edge_index),
        "constraints": list(map(repr, added)),
        "hints": hints,
        "held_out": _held_out(estimator),
        "output": str(output),
    }


def _held_out(estimator: Any) -> Summary | None:
    """Return the scores of a model that holds rows out as it fits."""
    if not hasattr(type(estimator), "held_out_scores_"):
        return None
    scores, labels = estimator.held_out_scores_, estimator.held_out_label_scores_
    return scores.attrs | {"decision": str(estimator.decision), "scores": scores, "labels": labels}


def constrained_model(
    method: str | None, data: Dataset, constraints: Path | None, **settings: Any
) -> tuple[Any, list[Any]]:
    """Return an unfitted model, and the constraints that it got from the data and from a file."""
    model = build_model(method or DEFAULT_METHOD, data, **settings)
    estimator = final_estimator(model)
    learns_it = getattr(estimator, "hierarchy", None) is not None
    added: list[Any] = [] if learns_it else list(_hierarchy_constraints(data))
    added += read_constraints(constraints, data.label_names) if constraints else []
    if added:
        estimator.constraints = [*(estimator.constraints or ()), *added]
    return model, added


def _addressed(model: Any, keywords: dict[str, Any]) -> dict[str, Any]:
    """Return the keywords under the names by which they reach the estimator, if it takes them."""
    estimator = final_estimator(model)
    for keyword in (keyword for keyword in keywords if not has_fit_parameter(estimator, keyword)):
        able = [each.__name__ for each in estimator_classes() if has_fit_parameter(each, keyword)]
        what = "groups" if keyword == "groups" else "weights"
        others = f" These methods do: {', '.join(able)}." if able else ""
        raise ValueError(f"{type(estimator).__name__} does not take {what}.{others}")
    step = f"{model.steps[-1][0]}__" if isinstance(model, Pipeline) else ""
    return {step + keyword: values for keyword, values in keywords.items()}


def _hierarchy_constraints(data: Dataset) -> list[Implies]:
    """Each label implies its parent in the file's hierarchy, unless a row says otherwise."""
    if not data.hierarchy:
        return []
    Y, names = as_sparse_labels(data.Y, allow_missing=True)[0], data.label_names
    edges = label_edges(data.hierarchy, names)
    n_breaking = ((Y == 1)[:, edges[:, 1]] > (Y != 0)[:, edges[:, 0]]).sum(axis=0)
    return [Implies(names[child], names[parent]) for parent, child in edges[n_breaking == 0]]
