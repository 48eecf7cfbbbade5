"""Why a saved model gives one row of a file, or a text, its labels."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from labelgraph._base.rows import take_rows
from labelgraph.evaluation.unwrap import first_step, table_encoder_of
from labelgraph.explanation.explain import explain_row
from labelgraph.explanation.row import Row
from labelgraph.explanation.summary import lines_by_label, strongest_reasons, verdict
from labelgraph.io.dataset import Dataset
from labelgraph.io.read import read_dataset
from labelgraph.io.write import write_table
from labelgraph.labels.names import listing, locate_all, positions_of
from labelgraph.workflows.inspecting import Summary
from labelgraph.workflows.saved_model import FileModel


def row_of_file(
    saved: FileModel, path: Path, reading: dict[str, Any], number: int | None, id: str | None = None
) -> tuple[Row, str]:
    """Return a file's row, by its number from 1 or by its id, and what to call it."""
    data = read_dataset(path, like=saved.schema, **reading)
    n_rows = data.X.shape[0]
    if id is not None:
        number = _number_of(id, data, path)
    elif number is None and n_rows > 1:
        raise ValueError(f"{path} has {n_rows:,} rows; pick one with --row or --id.")
    if not 1 <= (number := 1 if number is None else number) <= n_rows:
        raise ValueError(f"{path} has the rows 1 to {n_rows}, and no row {number}.")
    x = take_rows(data.X, slice(number - 1, number))
    names = None if hasattr(x, "columns") else data.feature_names
    row = Row(saved.model, x, names=names)
    # A model file of format 1 knows no typical values, so the file's own stand in for them.
    if row.reference == "row of zeros" and n_rows > 1:
        row = Row(saved.model, x, data.X, names)
    ids = "".join(f", {name} {value}" for name, value in data.ids.iloc[number - 1].items())
    return row, f"Row {number} of {path}{ids}"


def row_of_text(saved: FileModel, text: str) -> Row:
    """Return a row that has a text in the model's first column of texts, and nothing else."""
    model, encoder = saved.model, table_encoder_of(saved.model)
    if not hasattr(model, "n_features_in_"):
        return Row(model, text)
    if encoder is None or "text" not in encoder.kinds_:
        raise ValueError(f"{saved.path} reads no texts; give a data file and --row instead.")
    typical = getattr(first_step(model), "typical_row_", None)
    cells = np.full(len(encoder.kinds_), np.nan, object)
    if typical is not None:
        cells[:] = typical.toarray()[0]
    cells[encoder.kinds_.index("text")] = text
    return Row(model, cells)


def explain_saved(
    saved: FileModel,
    row: Row,
    labels: Sequence[str] | None,
    known: Mapping[str, int],
    n_reasons: int,
    output: Path | None,
) -> Summary:
    """Explain a row, and write the whole table or the figure if there is an ``output``."""
    places, names = positions_of(tuple(saved.label_names)), saved.estimator.label_names_
    chosen = labels and names[locate_all(labels, places)].tolist()
    evidence = dict(zip(names[locate_all(known, places)], known.values(), strict=True)) or None
    table = explain_row(row, chosen, evidence, None)
    if output and output.suffix.lower() in (".png", ".svg", ".pdf"):
        from labelgraph.plot.figures.explain import draw_explanation
        from labelgraph.workflows.plotting import write_figure

        write_figure(lambda: draw_explanation(row, table, bool(labels), evidence=evidence), output)
    elif output:
        spelled = {name: table[name].map(str, "ignore") for name in table.select_dtypes(object)}
        write_table([table.assign(**spelled)], output)
    described = [
        {
            "label": str(lines["label"].iloc[0]),
            "verdict": verdict(lines),
            "is_conditioned": lines["kind"].isin(["constraint", "evidence"]).any(),
            "reasons": strongest_reasons(lines, n_reasons, lambda name: " ".join(name.split())),
        }
        for lines in lines_by_label(table, bool(labels))
    ]
    return {
        "texts": [words.text for words in row.texts.values()],
        "reference": row.reference,
        "contributions": table.assign(value=table["value"].map(_plain_cell)),
        "labels": described,
        "output": output and str(output),
    }


def _plain_cell(value: Any) -> Any:
    return None if pd.isna(value) else value if isinstance(value, int | float) else str(value)


def _number_of(id: str, data: Dataset, path: Path) -> int:
    if not data.ids.shape[1]:
        raise ValueError(f"{path} has no column of ids; pick the row with --row.")
    numbers = (1 + np.flatnonzero((data.ids == id).any(axis=1))).tolist()
    if not numbers:
        raise ValueError(f"{path} has no row with {id!r} in {listing(list(data.ids))}.")
    if len(numbers) > 1:
        raise ValueError(f"The rows {listing(numbers)} of {path} all have that id; use --row.")
    return numbers[0]
