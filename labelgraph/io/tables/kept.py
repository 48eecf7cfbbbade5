"""Columns that are kept as they stood in the file, for people to read beside the results."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from labelgraph.io.column_names import match_names, require_names
from labelgraph.io.sources import Block, Schema
from labelgraph.preprocessing.cells import STRINGS, as_strings


def kept_columns(block: Block, schema: Schema, keep: bool | Sequence[str]) -> Any:
    """Return the named columns as strings; for True, those of text; for False, None."""
    if keep is False:
        return None
    if keep is True:
        texts = [column["name"] for column in schema["columns"] if column["kind"] == "text"]
        names = match_names(texts, block.cells)
    else:
        names = require_names(keep, [*block.cells, *block.number_names])
    kept = {name: _as_written(_column(block, name)) for name in names.values()}
    return pd.DataFrame(kept, pd.RangeIndex(len(block.cells)), dtype=object)


def _column(block: Block, name: str) -> Any:
    if name in block.cells:
        return block.cells[name]
    return pd.Series(block.numbers[:, list(block.number_names).index(name)].toarray().ravel())


def _as_written(column: Any) -> Any:
    """Return (n,) strings. Unlike features, text keeps its spaces and its Unicode form."""
    is_text = pd.api.types.infer_dtype(column) == "string"
    return (column.astype(STRINGS).fillna("") if is_text else as_strings(column)).to_numpy(object)
