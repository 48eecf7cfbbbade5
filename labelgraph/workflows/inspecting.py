"""What is in a data file or a model file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from labelgraph._base.keywords import keyword
from labelgraph.io.dataset import Dataset
from labelgraph.io.description import describe
from labelgraph.io.labels.ancestors import Parents, depths_of, inverted
from labelgraph.io.labels.path_cells import likely_path_mark
from labelgraph.io.labels.rare import dropped_labels
from labelgraph.io.read import read_dataset
from labelgraph.io.sources import Schema
from labelgraph.io.suggested_constraints import in_words, suggest_constraints
from labelgraph.labels.names import listing
from labelgraph.persistence.archive import is_model_file, model_info

Summary = dict[str, Any]


def inspect_file(
    path: Path, reading: dict[str, Any], output: Path | None = None, tolerance: float = 0.0
) -> Summary:
    """Summarise a model file or a data file. ``output`` gets the suggested constraints."""
    if path.suffix == ".lg" or (path.is_file() and is_model_file(path)):
        if output:
            raise ValueError(f"{path} is a model; constraints are suggested from a data file.")
        return _inspect_model(path)
    data = read_dataset(path, **reading)
    mark = None if data.hierarchy else likely_path_mark(data.label_names)
    hints = [
        f"The labels look like paths. For their taxonomy, set {keyword('path_separator', mark)}."
    ]
    summary = summarise_data(data) | {"hints": hints if mark else [], "description": describe(data)}
    table = suggest_constraints(data, tolerance=tolerance, path=output)
    suggested = table.drop(columns="constraints").assign(text=[*map(in_words, table.itertuples())])
    return summary | {"suggested_constraints": suggested, "output": output and str(output)}


def read_for_fitting(paths: Sequence[Path], reading: dict[str, Any]) -> Dataset:
    """Read training files, and refuse ids and labels alone."""
    data = read_dataset(paths, **reading)
    if not data.X.shape[1]:
        unused = ("id", "ignored", "restated")
        left_out = [c["name"] for c in data.schema.get("columns", ()) if c["kind"] in unused]
        hint = (
            f" If one of {listing(left_out)} is a feature, set {keyword('kinds')}."
            if left_out
            else ""
        )
        raise ValueError(
            f"{paths[0]} has labels but no feature to predict them from. If the features are in "
            f"another file, fit that file and set {keyword('labels', str(paths[0]))}.{hint}"
        )
    return data


def summarise_data(data: Dataset) -> Summary:
    """Return the size of a data set, how each column was read, and the labels that no row has."""
    n_rows, n_features = data.X.shape
    n_on = np.ravel((data.Y == 1).sum(axis=0))
    never_on = [name for name, count in zip(data.label_names, n_on, strict=True) if not count]
    sizes = {"rows": n_rows, "features": n_features}
    notes = data.schema.get("labels", {})
    decided = {"merged_on": notes.get("key"), "blank": notes.get("blank"), "never_on": never_on}
    if "min_count" in data.schema:
        decided["rows_with_no_label"] = int(((data.Y != 0).sum(axis=1) == 0).sum())
    return sizes | _summarise_schema(data.schema) | decided


def _summarise_schema(schema: Schema) -> Summary:
    columns = {column["name"]: column["kind"] for column in schema.get("columns", ())}
    summary = {
        "format": schema["format"],
        "columns": columns,
        "labels": list(schema["label_names"]),
    }
    if "min_count" in schema:
        summary["min_count"] = schema["min_count"]["rows"]
        summary["dropped_labels"] = dropped_labels(schema)
    if schema.get("hierarchy"):
        summary["taxonomy"] = _summarise_taxonomy(schema["hierarchy"], summary["labels"])
    return summary


def _summarise_taxonomy(children: Parents, labels: list[str]) -> Summary:
    parents: Parents = {name: [] for name in (*labels, *children)} | inverted(children)
    return {
        "levels": max(depths_of(parents).values()),
        "top": [name for name in parents if not parents[name] and children.get(name)],
        "apart": [name for name in labels if not (parents[name] or children.get(name))],
        "groups": list(parents)[len(labels) :],
        "several_parents": sum(len(above) > 1 for above in parents.values()),
    }


def _inspect_model(path: Path) -> Summary:
    # Only a model needs scikit-learn.
    from labelgraph.evaluation.unwrap import final_estimator, hierarchy_of
    from labelgraph.persistence.state import estimators_in
    from labelgraph.workflows.calibrating import describe_guarantees
    from labelgraph.workflows.saved_model import load_model

    info, model = model_info(path), load_model(path)
    estimator = final_estimator(model)
    summary = {"method": " ".join(repr(estimator).split()), "written_by": info["written_by"]}
    if hasattr(estimator, "graph_"):
        summary["labels"] = list(map(str, estimator.label_names_))
        summary["edges"] = len(estimator.graph_.edge_index)
        if (taxonomy := hierarchy_of(estimator)) is not None:
            children: Parents = {}
            for parent, child in taxonomy.edges:
                children.setdefault(str(parent), []).append(str(child))
            summary["taxonomy"] = _summarise_taxonomy(children, summary["labels"])
        summary["guarantees"] = describe_guarantees(estimator)
    names = (getattr(each, "encoder_name_", None) for each in estimators_in(model))
    if encoders := {name: _place_of(name) for name in names if name}:
        summary["encoders"] = encoders
    schema = info["metadata"].get("schema")
    return summary | (_summarise_schema(schema) if schema else {})


def _place_of(encoder_name: str) -> str:
    is_folder = Path(encoder_name).is_absolute()
    return "folder" if is_folder else "object" if encoder_name.startswith("<") else "hub"
