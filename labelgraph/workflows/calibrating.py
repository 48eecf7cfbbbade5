"""From a model file and labelled rows that it has not seen, to a model file with guarantees."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from labelgraph._base.keywords import keyword
from labelgraph._base.types import Array
from labelgraph.graph import LabelGraph
from labelgraph.io.dataset import Dataset
from labelgraph.io.sources import DataFileError
from labelgraph.io.tables.row_columns import numbered_groups, read_row_column
from labelgraph.labels.matrix import take_labels
from labelgraph.persistence.archive import model_info, save
from labelgraph.preprocessing.conventions import Conventions
from labelgraph.review.auto_accept import AutoAccept
from labelgraph.review.calibration_rows import true_labels
from labelgraph.review.conformal_sets import ConformalSets
from labelgraph.review.guarantee import Guarantee, check_rate, detach_guarantees, guarantees_of
from labelgraph.review.predictions import Predicted, in_blocks
from labelgraph.workflows.inspecting import Summary
from labelgraph.workflows.saved_model import FileModel, check_model_output

#: A reviewer reads no more sets than this in one cell.
MAX_LENGTH = 20


def calibrate_file(
    saved: FileModel,
    path: Path,
    reading: dict[str, Any],
    output: Path | None = None,
    *,
    precision: float | None = None,
    tag_precision: float | None = None,
    coverage: float | None = None,
    confidence: float = 0.95,
    max_length: int = MAX_LENGTH,
    replace: bool = False,
    groups: str | None = None,
    known_labels: Sequence[str] = (),
) -> Summary:
    """Calibrate a guarantee for each rate that is given, and save the model with them.

    With no rate, the precision is 0.9. Earlier guarantees of other kinds stay, if they still hold
    and are not to be replaced. Without ``output``, the model's own file is written, whole or not
    at all. ``groups`` names a column, by default the one that ``fit`` had. The
    ``known_labels`` are given to the model as evidence, as new rows will give them.
    """
    rates = {"precision": precision, "tag_precision": tag_precision, "coverage": coverage}
    for name, rate in (rates | {"confidence": confidence}).items():
        if rate is not None:
            check_rate(keyword(name), rate)
    info, model = model_info(saved.path), saved.model
    if output is None and info["model"] != type(model).__name__:
        raise ValueError(
            f"{saved.path} holds the {info['model']} that was saved from Python, and is left as it "
            f"is. Set {keyword('output')} to a new file."
        )
    check_model_output(output := output or saved.path)
    fresh: list[Any] = []
    if precision or not any(rates.values()):
        fresh.append(AutoAccept(model, precision or 0.9, confidence))
    if tag_precision:
        fresh.append(AutoAccept(model, tag_precision, confidence, unit="tags"))
    if coverage:
        fresh.append(ConformalSets(model, coverage, max_length=max_length))

    data, numbers = _read_with_groups(saved, path, reading, groups)
    _check_reviewed(saved, data, path)
    evidence = _evidence(saved, data, path, known_labels)
    earlier = guarantees_of(model)
    detach_guarantees(model)
    for each in earlier.values():
        if not (replace or each.model_change()):
            each.attach()
    for each in fresh:
        each.fit(
            data.X, data.Y, evidence=evidence, groups=numbers, unseen=data.unseen_rows
        ).attach()
    summaries = describe_guarantees(model)
    if coverage:
        summaries["lists"] |= _lengths(fresh[-1], saved, data, evidence)
    save(model, output, metadata=info["metadata"])
    removed = [kind for kind in earlier if kind not in summaries]
    return {"guarantees": summaries, "removed": removed, "output": str(output)}


def describe_guarantees(model: Any) -> dict[str, Summary]:
    """Summarise each guarantee that is stored in a model."""
    return {kind: _described(each) for kind, each in guarantees_of(model).items()}


def _described(guarantee: Guarantee) -> Summary:
    fitted = vars(guarantee)
    summary: Summary = {"rows": guarantee.n_rows_, "void": guarantee.model_change()}
    summary["known_labels"] = list(map(str, guarantee.known_labels_))
    if guarantee.kind == "lists":
        summary |= {name: fitted[name] for name in ("coverage", "max_length")}
        return summary | {"threshold": fitted["threshold_"], "covered": fitted["coverage_"]}
    summary |= {name: fitted[name] for name in ("precision", "confidence")}
    return summary | {
        "threshold": fitted["threshold_"] if math.isfinite(fitted["threshold_"]) else None,
        "accepted": fitted["share_"],
        "right": fitted["precision_"],
        "rows_needed": fitted["rows_needed_"],
    }


def _read_with_groups(
    saved: FileModel, path: Path, reading: dict[str, Any], column: str | None
) -> tuple[Dataset, Array | None]:
    own = [each["name"] for each in saved.schema.get("columns", ()) if each["kind"] == "group"]
    keep = own if column is None else [column] * bool(column)
    try:
        data, held_together = saved.read_unseen(path, reading | {"keep": keep or False})
    except DataFileError as error:
        if column is None and own and f"no column {own[0]!r}" in str(error):
            advice = f"If no rows of this file belong together, set {keyword('groups', '')}."
            raise DataFileError(f"{error} The model was fitted with groups. {advice}") from error
        raise
    if not keep or (held_together is not None and not column):
        return data, held_together
    names = read_row_column(data.kept.iloc[:, 0], "group", Conventions())
    return data, numbered_groups(names)


def _evidence(saved: FileModel, data: Dataset, path: Path, names: Sequence[str]) -> Array | None:
    if not names:
        return None
    wanted = LabelGraph.independent(saved.label_names).indices(names)
    data = replace(data, Y=None if data.Y is None else take_labels(data.Y, wanted))
    columns, values = saved.known_labels(data, path)
    return saved.as_evidence(wanted[columns], values)


def _lengths(
    conformal: ConformalSets, saved: FileModel, data: Dataset, evidence: Array | None
) -> Summary:
    truth = true_labels(saved.estimator, data.Y, data.unseen_rows)

    def measured(predicted: Predicted, rows: slice) -> Array:
        lists = conformal.applied_to(predicted)
        lengths = list(map(len, lists))
        owners = np.repeat(np.arange(len(lists)), lengths)
        is_true = truth.matches(np.concatenate(lists), rows.start + owners)
        return np.column_stack([lengths, lists.too_long, np.bincount(owners, is_true, len(lists))])

    blocks = in_blocks(measured, saved.estimator, saved.features(data.X), evidence)
    means = np.vstack(blocks).mean(axis=0)
    return {"mean_length": means[0], "too_long": means[1], "covered_as_cut": means[2]}


def _check_reviewed(saved: FileModel, data: Dataset, path: Path) -> None:
    """Predictions that nobody has checked agree with the model, and would certify anything."""
    if not data.from_predictions:
        return
    truth = true_labels(saved.estimator, data.Y, data.unseen_rows)
    blocks = in_blocks(
        lambda predicted, rows: truth.matches(predicted.sparse_sets, rows).all(),
        saved.estimator,
        saved.features(data.X),
    )
    if all(blocks):
        raise ValueError(
            f"{path} has this model's own predictions, with none corrected. Calibration needs "
            "labels that people have checked."
        )
    warnings.warn(
        f"The labels for {path} are corrected predictions. The guarantee holds only if every row "
        "was checked, also the likely ones, and none was removed.",
        stacklevel=2,
    )
