"""From a data file and its reviewed audit to a corrected data file."""

import json
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from labelgraph._base.suggestions import did_you_mean
from labelgraph._base.types import Array, Matrix
from labelgraph.graph.ancestry import deepest, descendants, with_ancestors
from labelgraph.io.column_names import match_names, require_names
from labelgraph.io.dataset import Dataset
from labelgraph.io.formats.base import TableFormat
from labelgraph.io.formats.registry import find_format
from labelgraph.io.labels.choosing import INPUT
from labelgraph.io.labels.flags import BLANK, NO, YES, flag_word, usual_meaning
from labelgraph.io.labels.tag_sets import joiner
from labelgraph.io.read import read_dataset
from labelgraph.io.sources import Request, Source, naming
from labelgraph.io.tables.read import only
from labelgraph.io.tables.row_columns import with_row_columns
from labelgraph.io.write import keeps_lists, undefused, write_table, writer_for
from labelgraph.labels.matrix import as_sparse_labels, dense_labels
from labelgraph.labels.name_lists import encode_names
from labelgraph.labels.names import Names, names_of_rows
from labelgraph.labels.sets import UNKNOWN
from labelgraph.potentials.taxonomy import label_edges
from labelgraph.preprocessing.cells import as_strings, is_list
from labelgraph.preprocessing.spelling import refuse_any
from labelgraph.workflows.inspecting import Summary

_COLUMNS = ["row", "given", "add", "remove", "apply"]


def correct_file(
    path: Path,
    audit: Path,
    output: Path,
    reading: dict[str, Any],
    min_score: float | None = None,
    groups: str | None = None,
) -> Summary:
    """Write a table with the corrections that a reviewer has marked in its audit.

    With ``min_score``, the lines that score so much are applied too, unless they are marked no.
    """
    if min_score is not None and not 0 <= min_score <= 1:
        raise ValueError(f"The least score must be between 0 and 1; got {min_score}.")
    writer_for(output)
    reading = with_row_columns(reading, groups)
    schema = read_dataset(path, **reading).schema
    kinds = {column["name"]: column["kind"] for column in schema.get("columns", ())}
    if not kinds:
        raise ValueError(
            f"{path} has no named columns, as LIBSVM and MATLAB files have none, so it cannot be "
            "corrected. In Python, change Y by the add and remove of find_label_issues."
        )
    # A column that restates the labels would go on stating the old ones.
    others = [name for name, kind in kinds.items() if kind not in ("label", "tags", "restated")]
    data = read_dataset(path, **reading, keep=others)
    edges = label_edges(data.hierarchy or {}, data.label_names)
    Y = with_ancestors(edges, as_sparse_labels(data.Y, allow_missing=True)[0])
    with naming(audit):
        lines = _accepted(_read_audit(audit), min_score)
        rows = _rows_of(lines, data, Y)
        add, remove = (_sets_in(lines[column], data.label_names) for column in ("add", "remove"))
        before = Y[rows]
        refuse_any(lines["add"], _has_any(add * remove), "has a tag that is also removed.")
        lacks = _has_any(remove > (before != 0))
        refuse_any(lines["remove"], lacks, "has a tag that the row does not have.")
    # A tag that goes takes its descendants with it, and one that comes brings its ancestors.
    gone = remove @ descendants(edges, Y.shape[1]) > 0
    after = with_ancestors(edges, before - before * (add + gone) + add)
    Y = Y + sparse.eye_array(Y.shape[0], dtype=np.int8, format="csc")[:, rows] @ (after - before)
    labels = _label_columns(Y, data, edges, keeps_lists(output))
    table = pd.concat([data.kept, labels], axis=1)
    order = [name for name in kinds if name in table] + [c for c in labels if c not in kinds]
    write_table([table[order]], output)
    return {
        "rows": Y.shape[0],
        "corrected": int(_has_any(after != before).sum()),
        "added": int(((after == 1) > (before == 1)).sum()),
        "removed": int(((before == 1) + remove > (after != 0)).sum()),
        "label_columns": list(labels),
        "left_out": [name for name, kind in kinds.items() if kind == "restated"],
        "output": str(output),
    }


def _has_any(cells: Matrix) -> Array:
    return cells.sum(axis=1) > 0


def _read_audit(path: Path) -> pd.DataFrame:
    source = Source(path)
    if not isinstance(form := find_format(source), TableFormat):
        raise ValueError("this is not a table that labelgraph audit wrote.")
    cells = only(form.blocks(source, Request(_COLUMNS), None)).cells
    found = require_names(_COLUMNS, list(cells)) | match_names(["score"], cells)
    return cells.rename(columns={spelling: name for name, spelling in found.items()})


def _accepted(lines: pd.DataFrame, min_score: float | None) -> pd.DataFrame:
    marks = as_strings(lines["apply"])
    meanings = marks.map({mark: usual_meaning(flag_word(mark)) for mark in marks.unique()})
    meanings[marks == ""] = BLANK
    refuse_any(marks, ~meanings.isin([YES, NO, BLANK]), "is neither yes nor no.")
    accepted = meanings == YES
    if min_score is not None:
        require_names(["score"], list(lines))
        written = as_strings(lines["score"])
        scores = pd.to_numeric(written.str.replace(",", "."), errors="coerce").astype(float)
        refuse_any(written, scores.isna(), "is not a score.")
        accepted |= (meanings == BLANK) & (scores >= min_score)
    elif (meanings == BLANK).all():
        raise ValueError(
            "no line is marked. Put yes or x in the column 'apply' of each correction to make, or "
            "set --min-score."
        )
    return lines[accepted]


def _rows_of(lines: pd.DataFrame, data: Dataset, Y: Matrix) -> Array:
    """Return the positions of the lines' rows, if the data still has them as they were audited."""
    written = as_strings(lines["row"])
    numbers = pd.to_numeric(written, errors="coerce").astype(float)
    last = Y.shape[0]
    refuse_any(written, ~numbers.isin(range(1, last + 1)), f"is not a row from 1 to {last:,}.")
    refuse_any(written, numbers.duplicated(), "is on an earlier line too; keep one of them.")
    rows = numbers.to_numpy(np.int64) - 1
    changed = "is not what the data file has in that row. Give the file that was audited."
    for name, ids in data.ids.items():
        # A spreadsheet may rewrite numbers and dates, so an id counts only if it is another row's.
        if column := next((each for each in (name + INPUT, name) if each in lines), None):
            own, ids = undefused(as_strings(lines[column])), as_strings(ids)
            refuse_any(own, own.isin(ids) & (own.to_numpy() != ids.to_numpy()[rows]), changed)
    differs = _has_any(_sets_in(lines["given"], data.label_names) != (Y[rows] == 1))
    refuse_any(lines["given"], differs, f"{changed} Edit only 'add', 'remove' and 'apply'.")
    return rows


def _sets_in(column: pd.Series, names: Names) -> Matrix:
    """Return (m, L) boolean CSR: the tags in cells as ``audit`` spells them."""
    codes, distinct = pd.factorize(undefused(as_strings(column.map(_as_json))))
    known = set(names)
    sets = [[cell] if cell in known else _tags_in(cell) for cell in distinct]
    found = match_names(chain.from_iterable(sets), map(str, names))
    for code, tags in enumerate(sets):
        for tag in (tag for tag in tags if tag not in found):
            hint = did_you_mean(tag, names) or " Put | between tags."
            refuse_any(column, codes == code, f"has {tag!r}, which is no label of the data.{hint}")
    return encode_names([[found[tag] for tag in tags] for tags in sets], names)[0][codes]


def _as_json(cell: Any) -> Any:
    return json.dumps(list(map(str, cell))) if is_list(cell) else cell


def _tags_in(cell: str) -> list[str]:
    try:
        tags = json.loads(cell) if cell.startswith("[") else cell.split("|")
    except ValueError:  # the caller finds no such label, and says so
        tags = cell.split("|")
    return [tag for each in tags if (tag := str(each).strip())]


def _label_columns(Y: Matrix, data: Dataset, edges: Array, as_lists: bool) -> pd.DataFrame:
    """Return one column of tags, or one per label if the file had that or has unknown labels."""
    notes, names = data.schema["labels"], data.label_names
    if notes["shape"] == "columns" or Y.min() == UNKNOWN:
        Y = dense_labels(Y)
        cells = np.where(Y == UNKNOWN, "?", Y.astype(str)) if Y.min() == UNKNOWN else Y
        labels = pd.DataFrame(cells, columns=list(names))
    else:
        if "separator" in data.schema.get("taxonomy", {}):  # a path spells its ancestors itself
            Y = deepest(edges, Y == 1)
        sets = pd.Series(names_of_rows(Y, np.array(names, object)), dtype=object)
        name = notes["columns"][0] if len(notes["columns"]) == 1 else "tags"
        labels = pd.DataFrame({name: sets if as_lists else sets.map(joiner(names))})
    for name in match_names(labels, data.kept).values():
        raise ValueError(f"The labels need a column named {name!r}, but the data has another one.")
    return labels
