"""Migrations of the schemas that model files keep in their metadata."""

from labelgraph.io.sources import Schema

_PLACEHOLDERS_1 = dict.fromkeys(["?", "na", "n/a", "n.a.", "#n/a"]) | {"-": 0, "nan": 0, "null": 0}


def from_1(schema: Schema) -> Schema:
    """Version 1 kept how to read tags in their column, and split them even inside brackets."""
    if not schema.get("columns"):
        return schema | {"version": 2}
    sources = [column for column in schema["columns"] if column["kind"] in ("label", "tags")]
    notes: Schema = {"values": {}, "threshold": None, "key": None, "path": None}
    if not sources or sources[0]["kind"] == "label":
        notes |= {"shape": "columns", "columns": schema["label_names"], "blank": "unknown"}
        return schema | {"version": 2, "labels": notes}
    record = sources[0]
    notes |= {"columns": [record["name"]], "path": record["name"]}
    if record.get("indicators"):
        return schema | {"version": 2, "labels": notes | {"shape": "vectors"}}
    syntax = {"wrapped": "[{", "numbers": False, "prefix": "", "brackets": False, "inside": []}
    notes |= {
        "shape": "tags",
        "syntax": syntax | {"separators": record["separators"]},
        "placeholders": _PLACEHOLDERS_1,
        "count_from": 0 if record["numbered"] else None,
    }
    return schema | {"version": 2, "labels": notes}
