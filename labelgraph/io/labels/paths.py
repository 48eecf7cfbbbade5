"""Reaching the labels inside nested values, by a path such as ``annotations.result.choices``."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from labelgraph._base.keywords import keyword
from labelgraph.io.column_names import match_names
from labelgraph.io.labels.cells import Cells
from labelgraph.io.labels.flags import is_flag_or_number, is_number
from labelgraph.io.labels.verdicts import VERDICTS, is_withdrawn
from labelgraph.preprocessing.spelling import folded

#: Keys that evidently hold an object's name, the likeliest first.
_NAMES = ("name", "displayname", "label", "labels", "tag", "tags", "choices")
_SAMPLE = 2000


def columns_on(path: str, cells: Any) -> list[str]:
    """Return the columns that a path leads into, or that lie below it as ``path.key``."""
    steps = path.split(".")
    starts = [".".join(steps[:length]) for length in range(len(steps), 0, -1)]
    found = list(match_names(starts, cells.columns).values())
    below = [name for name in cells.columns if folded(name).startswith(f"{folded(path)}.")]
    if not found or len(found + below) == 1:
        return found or below
    # Nested objects were flattened, so a key that has other types in other rows is in several
    # columns. Those are never filled together, unlike columns that only have similar names.
    is_filled = cells[found[0]].notna()
    return found[:1] + [n for n in found[1:] + below if not (cells[n].notna() & is_filled).any()]


def cells_at(path: str, table: Any) -> Cells:
    """Return what a path reaches in each row, with objects read by their evident names."""
    names, depth = columns_on(path, table), path.count(".") + 1
    top = min(names, key=lambda name: name.count("."))
    start = min(depth, top.count(".") + 1)
    if names == [top] and top.count(".") < depth:
        column = table[top]
    else:
        column = _nested_again(table[names], start).rename(".".join(top.split(".")[:start]))
    cells, steps = Cells.of([column]).parsed(), path.split(".")[start:]
    if len(steps) > 1 and any(_holds_lists(value, steps[0]) for value in cells.values):
        # Annotations each list their results. A row with no annotation was never looked at.
        cells = cells.map(_standing)
    return by_evident_names(_reached(cells, steps), path)


def require_path(path: str, table: Any) -> None:
    """Refuse a path that reaches nothing, and say which would."""
    names = columns_on(path, table)
    if max(name.count(".") for name in names) < path.count("."):
        whole, steps = Cells.of([table[names[0]]]).parsed(), path.split(".")
        rest = steps[names[0].count(".") + 1 :]
        if not any(follow(value, rest, strict=True) for value in whole.values):
            raise ValueError(f"nothing is at {path!r}. {advice(whole.values, names[0])}")


def follow(value: Any, steps: Sequence[str], strict: bool = False) -> Any:
    """Return what the steps reach. A list is searched item by item, and the findings are joined.

    A string on the way is taken as it is, unless ``strict``: tools write one tag without the
    object round it. In a list of lists, a number takes that item of each, and ``*`` takes all.
    """
    if not steps or value is None:
        return value
    if isinstance(value, str):
        return None if strict else value
    if isinstance(value, dict):
        for length in range(len(steps), 0, -1):  # a key may itself have dots
            if (key := ".".join(steps[:length])) in value:
                return follow(value[key], steps[length:], strict)
        return None
    found = []
    for item in value:
        rest = steps
        if isinstance(item, list) and (steps[0] == "*" or steps[0].isdecimal()):
            item, rest = item if steps[0] == "*" else item[int(steps[0]) :][:1], steps[1:]
        reached = follow(item, rest, strict)
        found += reached if isinstance(reached, list) else [] if reached is None else [reached]
    return found


def leaves(value: Any, path: str = "") -> Iterator[tuple[str, str]]:
    """Yield each string inside a value, after the path that reaches it."""
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from leaves(item, f"{path}.{key}")
    else:
        for item in value or ():
            if not isinstance(item, list):
                yield from leaves(item, path)
            elif len({isinstance(part, str) and is_number(part) for part in item}) > 1:
                for place, part in enumerate(item):  # a record, such as [0, 5, "PERSON"]
                    yield from leaves(part, f"{path}.{place}")
            else:
                yield from leaves(item, f"{path}.*")


def advice(values: Sequence[Any], root: str) -> str:
    """List the paths that reach something, with an example of each. Likely tags come first."""
    found: dict[str, Counter[str]] = defaultdict(Counter)
    for value in values[:_SAMPLE]:
        for path, leaf in leaves(value or None, root):
            found[path][leaf] += 1

    def unlikeness(path: str) -> tuple[bool, ...]:
        words = found[path]
        is_named = _last_step(path) in _NAMES
        return all(map(is_flag_or_number, words)), len(words) == 1, not is_named

    choices = [
        f"{keyword('labels', path)} for {next(iter(found[path]))[:30]!r}"
        for path in sorted(found, key=unlikeness)[:8]
    ]
    return f"Set {', or '.join(choices)}." if choices else f"Column {root!r} is empty."


def _nested_again(table: Any, depth: int) -> Any:
    """Put flattened columns back into one column of the objects that are ``depth`` keys deep."""
    keys = [".".join(name.split(".")[depth:]) for name in table.columns]
    rows = table.astype(object).where(table.notna(), None).to_numpy().tolist()
    whole = keys.index("") if "" in keys else None
    cells = (
        row[whole]
        if whole is not None and row[whole] is not None
        else {key: cell for key, cell in zip(keys, row, strict=True) if cell is not None}
        for row in rows
    )
    return pd.Series(np.fromiter(cells, object, len(rows)), table.index, object)


def _reached(cells: Cells, steps: Sequence[str]) -> Cells:
    return cells.map(lambda value: follow(value, steps) or "") if steps else cells


def _standing(annotations: Any) -> Any:
    if not isinstance(annotations, list):
        return annotations
    return [each for each in annotations if not is_withdrawn(each)] or "?"


def _holds_lists(value: Any, key: str) -> bool:
    items = value if isinstance(value, list) else []
    return any(isinstance(item, dict) and isinstance(item.get(key), list) for item in items)


def _last_step(path: str) -> str:
    return path.rpartition(".")[2].lower().replace("_", "")


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _without_empty_items(value: Any) -> Any:
    return value if isinstance(value, str) else [item for item in _items(value) if item]


def by_evident_names(cells: Cells, path: str) -> Cells:
    """Descend until the cells are strings, lists of strings, or objects of flags."""
    nested = [cells.values[at] for at in np.flatnonzero(~cells.is_text).tolist()]
    inner = [item for value in nested for item in _items(value) if isinstance(item, list | dict)]
    if not any(inner):
        return cells.map(_without_empty_items) if inner else cells
    worded: Counter[str] = Counter()
    numeric: Counter[str] = Counter()
    for item in inner:
        for key, value in item.items() if isinstance(item, dict) else ():
            if value not in (None, "", []):
                first = _items(value)[0]
                is_flag = isinstance(first, str) and is_flag_or_number(first)
                (numeric if is_flag else worded)[key] += 1
    ends = {_last_step(key): key for key in worded if worded[key] > numeric[key]}
    key = next((ends[name] for name in _NAMES if name in ends), None)
    objects = [value for value in nested if isinstance(value, dict) and value]
    if key is None and 2 * len(objects) > sum(map(bool, nested)):
        is_flat = all(isinstance(value, str | None) for item in objects for value in item.values())
        if is_flat and numeric.total() > worded.total():
            return cells
        if is_flat and all(key.isdecimal() for key in worded | numeric):  # a flattened list
            return cells.map(lambda cell: list(cell.values()) if isinstance(cell, dict) else cell)
    if key is None and len(keys := list(worded or numeric)) == 1:
        key = keys[0]
    if key is None or any(isinstance(item, list) and item for item in inner):
        is_deep = cells.where(
            lambda value: any(
                isinstance(item, list if key else list | dict) and item for item in _items(value)
            )
        )
        cells.refuse(is_deep, f"is not a flat list of tags. {advice(nested, path)}")
    name = str(key)
    lacks_name = cells.where(
        lambda value: any(isinstance(i, dict) and i and name not in i for i in _items(value))
    )
    cells.refuse(lacks_name, f"has no {name!r}, unlike other objects. {advice(nested, path)}")
    if verdict := next((other for other in numeric if other.lower() in VERDICTS), None):
        return cells.map(lambda value: _paired(value, name, verdict))
    return by_evident_names(_reached(cells, [name]), f"{path}.{name}")


def _paired(value: Any, name: str, verdict: str) -> Any:
    """Turn objects such as ``{"name": "a", "selected": false}`` into one object of flags."""
    if isinstance(value, str):
        return value
    return {
        str(label): flag
        for item in _items(value)
        if isinstance(item, dict) and item
        for label, flag in zip(_items(item[name]), _items(item.get(verdict)), strict=False)
    }
