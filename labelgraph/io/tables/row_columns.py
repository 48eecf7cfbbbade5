"""The columns that say how a training row counts: its group and its weight."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from labelgraph._base.types import Array
from labelgraph.io.dataset import Dataset
from labelgraph.preprocessing.cells import as_strings, is_formula_error
from labelgraph.preprocessing.conventions import Conventions
from labelgraph.preprocessing.spelling import folded, refuse_any

#: The keyword of ``fit`` that takes a column of each kind.
KEYWORDS = {"group": "groups", "weight": "sample_weight"}


def with_row_columns(
    reading: Mapping[str, Any], groups: str | None, weights: str | None = None
) -> dict[str, Any]:
    """Return the keywords of ``read_dataset``, with the kinds of these columns stated."""
    kinds = dict(reading.get("kinds") or {})
    for name, kind in (groups, "group"), (weights, "weight"):
        if name is None:
            continue
        for other in [other for other in kinds if folded(other) == folded(name)]:
            if (stated := kinds.pop(other)) not in ("id", "ignored", kind):
                raise ValueError(f"The column {name!r} cannot be both a {stated} and a {kind}.")
        kinds[name] = kind
    return {**reading, "kinds": kinds}


def read_row_column(column: Any, kind: str, conventions: Conventions) -> Array:
    """Return the (n,) names of the groups, or the weights. Every row must have one."""
    if kind == "group":
        strings = as_strings(column)
        is_missing = strings.isin(["", "?", "#N/A"]) | is_formula_error(strings)
        refuse_any(strings, is_missing, "names no group. Give a row that stands alone its own.")
        return strings.to_numpy(object)
    (weights,) = conventions.numbers({column.name: column}).values()
    if not (weights >= 0).all():
        refuse_any(as_strings(column), ~(weights >= 0), "is not a weight: a number from 0.")
    if not weights.any():
        raise ValueError(f"every weight in the column {column.name!r} is 0.")
    return weights


def fit_keywords(data: Dataset) -> dict[str, Array]:
    """Return a training file's ``groups`` and ``sample_weight``, as far as it has them."""
    found: dict[str, Array] = {}
    for column in data.schema.get("columns", ()):
        if (keyword := KEYWORDS.get(column["kind"])) is None:
            continue
        if keyword in found:
            raise ValueError(f"Only one column can be the {column['kind']} of a row.")
        found[keyword] = data.ids[column["name"]].to_numpy()
    if "groups" in found:
        found["groups"] = numbered_groups(found["groups"])
    return found


def numbered_groups(names: Array) -> Array:
    """Number (n,) names from 0. As with categories, case and spacing make no difference."""
    codes, spellings = pd.factorize(names)
    return pd.factorize(np.array([*map(folded, spellings)], object))[0][codes]
