"""From a data file to a model file."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from labelgraph.evaluation.outputs import final_estimator
from labelgraph.io.constraint_files import read_constraints
from labelgraph.io.dataset import Dataset
from labelgraph.io.datasets import read_dataset
from labelgraph.io.model_files import is_model_file, save
from labelgraph.potentials import Implies
from labelgraph.workflows.inspecting import Summary, summarise_data
from labelgraph.workflows.methods import DEFAULT_METHOD, build_model, parse


def fit_file(
    path: Path,
    output: Path,
    reading: dict[str, Any],
    method: str | None = None,
    *,
    engine: str | None = None,
    decision: str | None = None,
    constraints: Path | None = None,
    on_read: Callable[[Summary], None] | None = None,
    **settings: Any,
) -> Summary:
    """Fit a model to a file, and save it with the way that the file was read.

    ``on_read`` is told how that was before the long part starts. ``settings`` are parameters of
    the estimator.
    """
    is_taken = output.exists() and output.stat().st_size and output.suffix != ".lg"
    if is_taken and not is_model_file(output):
        raise ValueError(f"{output} exists and is not a model, so it is left as it is.")
    data = read_dataset(path, **reading)
    rules: list[Any] = list(_hierarchy_rules(data))
    rules += read_constraints(constraints, data.label_names) if constraints else []
    model = build_model(
        method or DEFAULT_METHOD,
        data,
        engine=engine and parse(engine),
        decision=decision and parse(decision),
        **settings,
    )
    estimator = final_estimator(model)
    if rules:
        estimator.constraints = [*(estimator.constraints or ()), *rules]
    summary = summarise_data(data)
    if on_read:
        on_read(summary)
    save(model.fit(data.X, data.Y_frame), output, metadata={"schema": data.schema})
    return summary | {
        "method": type(estimator).__name__,
        "edges": len(estimator.graph_.edge_index),
        "constraints": list(map(repr, rules)),
        "output": str(output),
    }


def _hierarchy_rules(data: Dataset) -> list[Implies]:
    """Each label implies its parent in the file's hierarchy, unless a row says otherwise."""
    if not data.hierarchy:
        return []
    Y = data.Y_frame
    return [
        Implies(child, parent)
        for parent, children in data.hierarchy.items()
        for child in children
        if not (Y[child] > Y[parent]).any()
    ]
