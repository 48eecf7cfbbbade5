"""From named columns to features and ids: making a schema, and reading rows by it."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from labelgraph._base.types import Matrix
from labelgraph.io.column_names import match_names, require_names
from labelgraph.io.dataset import Dataset
from labelgraph.io.labels.leaks import restating
from labelgraph.io.labels.taxonomy import Taxonomy
from labelgraph.io.labels.training import Labels
from labelgraph.io.sources import Block, Schema, Source
from labelgraph.io.tables.row_columns import KEYWORDS, read_row_column
from labelgraph.labels.names import listing
from labelgraph.preprocessing.cells import TEXT, as_strings, read_categories, read_flags, read_texts
from labelgraph.preprocessing.conventions import Conventions
from labelgraph.preprocessing.kinds import (
    FEATURE_KINDS,
    KINDS,
    find_kind,
    is_named_as_id,
    usual_spellings,
)


def make_schema(labels: Labels, kinds: Mapping[str, str], taxonomy: Taxonomy | None) -> Schema:
    """Decide how each column of a whole file is read, given its labels."""
    block, sources = labels.block, labels.notes["columns"]
    cells, present = block.cells, list(block.cells.columns)
    kind = "label" if labels.notes["shape"] == "columns" else "tags"
    records = {name: {"name": name, "kind": kind} for name in sources}

    if unknown := set(kinds.values()) - set(KINDS):
        raise ValueError(
            f"a kind is one of {listing(KINDS, len(KINDS))}; got {listing(sorted(unknown))}."
        )
    stated = {found: kinds[name] for name, found in require_names(list(kinds), present).items()}
    for name in (name for name in records if stated.get(name) in KEYWORDS):
        raise ValueError(f"the column {name!r} holds labels, so it cannot be the {stated[name]}.")
    # A benchmark's declared features stay, although a rare word may coincide with a rare label.
    open_ones = [n for n in present if n not in records and n not in stated and not block.declared]
    views = taxonomy.other_views(labels.Y, labels.names) if taxonomy and open_ones else ()
    for Y, names in [(labels.Y, labels.names), *views]:
        for name in restating(cells[open_ones], Y, names, sources):
            records[name] = {"name": name, "kind": "restated"}
    stated = {**block.kinds, **stated}
    if (key := labels.notes["key"]) in present and is_named_as_id(key):
        stated.setdefault(key, "id")
    for name in present:
        if name not in records:
            declared = None if name in stated else block.declared.get(name)
            records[name] = declared or _record(cells[name], stated.get(name))
    records |= {name: {"name": name, "kind": "number"} for name in block.number_names}
    columns = [records[name] for name in dict.fromkeys([*(block.order or present), *sources])]

    found_kinds = {column["kind"] for column in columns}
    # The categories that a format declares become indicators, so that any estimator takes them.
    needs_table = {"text", "date"} if block.declared else {"text", "date", "category"}
    layout = "dense" if block.numbers is None else "sparse"
    layout = "table" if found_kinds & needs_table else layout
    notes = {key: note for key, note in block.notes.items() if key != "tags"}
    notes |= {"layout": layout, "label_names": labels.names, "labels": labels.notes}
    return notes | {"columns": columns}


def _record(column: Any, kind: str | None) -> Schema:
    record: Schema = {"name": column.name, "kind": kind or find_kind(column)}
    if record["kind"] == "category":
        strings = as_strings(column)
        record["values"] = usual_spellings(strings[strings != ""].value_counts().to_dict())
    return record


def conventions_for(source: Source, block: Block, schema: Schema) -> Conventions:
    """Start from the options, and from the training file if this one is written like it."""
    separator = block.notes.get("separator")
    conventions = Conventions(source.decimal, source.day_first, point_is_usual=separator != ";")
    if "version" not in schema:  # it is still being made, from this very file
        return conventions
    return conventions.following(schema, alike=separator == schema.get("separator"))


def read_block(labels: Labels, schema: Schema, conventions: Conventions, training: bool) -> Dataset:
    """Read the rows of these labels as the schema says, matching columns by name."""
    block, cells, columns = labels.block, labels.block.cells, schema["columns"]
    present = [*cells.columns, *block.number_names]
    features = [column for column in columns if column["kind"] in FEATURE_KINDS]
    needed = [c["name"] for c in columns if c["kind"] in KEYWORDS and training]
    require_names([*(column["name"] for column in features), *needed], present)
    spelling = match_names((column["name"] for column in columns), present)

    places = {name: place for place, name in enumerate(block.number_names)}
    in_cells = [column for column in features if spelling[column["name"]] not in places]
    values: dict[str, Any] = {}
    for kind, read in (("number", conventions.numbers), ("date", conventions.dates)):
        values |= read(
            {c["name"]: cells[spelling[c["name"]]] for c in in_cells if c["kind"] == kind}
        )
    for column in (column for column in in_cells if column["name"] not in values):
        values[column["name"]] = _feature(cells[spelling[column["name"]]], column)
    if not features:
        X, names = np.empty((len(cells), 0)), []
    elif schema["layout"] == "table":
        for name in (column["name"] for column in features if column["name"] not in values):
            values[name] = block.numbers[:, places[spelling[name]]].toarray().ravel()
        names = [column["name"] for column in features]
        X = pd.DataFrame({name: values[name] for name in names})
        # The dtypes carry the kinds to the model. Plain floats under such a name would be ids.
        X = X.astype({name: "Float64" for name in X.select_dtypes(float) if is_named_as_id(name)})
    else:
        in_numbers = {name: places[found] for name, found in spelling.items() if found in places}
        X, names = _matrix(features, values, block.numbers, in_numbers, schema["layout"])

    carried = {c["name"]: spelling.get(c["name"]) for c in columns if c["kind"] == "id"}
    # In new rows, a column of groups is like any further column: carried if it is named as an id.
    matched = {spelling.get(c["name"]) for c in columns if training or c["kind"] != "group"}
    carried |= {name: name for name in cells if name not in matched and is_named_as_id(name)}
    ids = pd.DataFrame(
        {name: _ids(cells[at]) for name, at in carried.items() if at},
        index=pd.RangeIndex(len(cells)),
    )
    for column in (column for column in columns if training and column["kind"] in KEYWORDS):
        name = column["name"]
        ids[name] = read_row_column(cells[spelling[name]], column["kind"], conventions)
    origin: Any = {"n_unseen": labels.n_unseen, "from_predictions": labels.from_predictions}
    return Dataset(X, labels.Y, tuple(names), ids, schema, labels.unseen, **origin)


def _ids(column: Any) -> Any:
    if column.dtype.kind == "f" and (column.abs() >= 2**53).any():
        cause = "are too long to be stored as numbers, and may be rounded; store them as strings."
        warnings.warn(f"The ids in {column.name!r} {cause}", stacklevel=2)
    return as_strings(column).to_numpy(object)


def _feature(column: Any, record: Schema) -> Any:
    """Read a column that is not of numbers or dates."""
    if record["kind"] == "flag":
        return read_flags(column)
    if record["kind"] == "text":
        return pd.array(read_texts(column), TEXT)
    return read_categories(as_strings(column), record["values"])


def _matrix(
    features: list[Schema],
    values: Mapping[str, Any],
    numbers: Matrix,
    in_numbers: Mapping[str, int],
    layout: str,
) -> tuple[Matrix, list[str]]:
    """Return the features as numbers, with an indicator for each value of a category."""
    is_sparse = layout == "sparse" or numbers is not None
    parts, width = ([], 0) if numbers is None else ([numbers], numbers.shape[1])
    order: list[int] = []
    names: list[str] = []
    for column in features:
        name = column["name"]
        if name not in values:
            order.append(in_numbers[name])
            names.append(name)
            continue
        if column["kind"] == "category":
            codes, count = values[name].codes, len(column["values"])
            rows = np.flatnonzero((codes >= 0) & (codes < count))
            part = sparse.csc_matrix((np.ones(len(rows)), (rows, codes[rows])), (len(codes), count))
            parts.append(part if is_sparse else part.toarray())
            names += [f"{name}={value}" for value in column["values"]]
        else:
            part = values[name][:, None]
            parts.append(sparse.csc_matrix(part) if is_sparse else part)
            names.append(name)
        order += range(width, width + part.shape[1])
        width += part.shape[1]
    if not is_sparse:
        return np.hstack(parts), names
    X = sparse.hstack(parts, format="csc")[:, order].tocsr()
    return (X if layout == "sparse" else X.toarray()), names
