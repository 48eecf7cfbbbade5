"""Keeping the cells of a training file out of the schema that is saved with a default model."""

from typing import Any

from labelgraph.preprocessing.spelling import digest, folded


def without_cells(metadata: dict[str, Any], model: Any) -> dict[str, Any]:
    """Replace the values of a table's categories, which may be short texts, by their digests.

    The default model knows categories by their digests too, so it needs no list of them.
    """
    schema = metadata.get("schema")
    is_default = hasattr(model, "base_learners_") and model.estimators is None
    if not (is_default and isinstance(schema, dict) and schema.get("layout") == "table"):
        return metadata
    columns = [
        column | {"values": [], "digests": sorted(map(digest, map(folded, column["values"])))}
        if column.get("values")
        else column
        for column in schema.get("columns", ())
    ]
    return metadata | {"schema": schema | {"columns": columns}}
