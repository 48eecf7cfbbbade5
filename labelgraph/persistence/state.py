"""A model as JSON records, arrays and foreign parts; and back.

Each object is one record, which refers only to earlier ones. No constructor is called on loading.
"""

import copyreg
import inspect
import math
import warnings
from dataclasses import MISSING, fields, is_dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from labelgraph._base.types import Array
from labelgraph.persistence.axes import Checker
from labelgraph.persistence.layouts import LAYOUTS
from labelgraph.persistence.migrations import migrated
from labelgraph.persistence.registry import class_named, stable_name
from labelgraph.persistence.sklearn_trees import newer_attributes
from labelgraph.persistence.skops_parts import full_name
from labelgraph.persistence.values import KINDS, Fields


class Encoder:
    """Takes objects apart. One that is met twice is stored once."""

    def __init__(self) -> None:
        self.records: list[dict[str, Any]] = []
        self.arrays: list[Array] = []
        #: What skops must store, by its place in the model.
        self.parts: dict[str, Any] = {}
        self._blanks: dict[type, int] = {}
        # The value is kept with its reference, so that no other can take its id.
        self._seen: dict[int, tuple[Any, Any]] = {}

    def encode(self, value: Any, place: str) -> Any:
        """Return the JSON that stands for a value. ``place`` names it in errors."""
        cls = type(value)
        if value is None or cls in (str, int, bool) or (cls is float and math.isfinite(value)):
            return value
        if cls is list:
            return [self.encode(item, f"{place}[{i}]") for i, item in enumerate(value)]
        if id(value) not in self._seen:
            self._seen[id(value)] = value, None
            self._seen[id(value)] = value, self._store(value, place)
        if (reference := self._seen[id(value)][1]) is None:
            raise ValueError(f"{place} contains itself")
        return reference

    def _store(self, value: Any, place: str) -> dict[str, int]:
        cls: type = type(value)
        if cls in (np.ndarray, np.memmap) and not value.dtype.hasobject:
            self.arrays.append(value)
            return {"array": len(self.arrays) - 1}
        for name, kind in KINDS.items():
            if kind.matches(value):
                return self._record({"kind": name}, kind.fields(value), place, named=False)
        if stable := stable_name(cls):
            return self._record({"class": stable}, _state(value), place)
        if cls.__module__.partition(".")[0] == "labelgraph":
            raise ValueError(f"{place} is a {full_name(cls)}, which has no name in model files")
        if not _is_plain_object(value):
            return {"part": self._part(value, place)}
        # skops gets an empty instance and judges its class. We keep the attributes, among which
        # there may be objects of ours.
        if cls not in self._blanks:
            self._blanks[cls] = self._part(_stand_in(cls), place)
        return self._record({"like_part": self._blanks[cls]}, _state(value), place)

    def _record(self, head: Fields, state: Fields, place: str, named: bool = True) -> Fields:
        encoded = {
            name: self.encode(item, f"{place}.{name}" if named else place)
            for name, item in state.items()
        }
        self.records.append({**head, "fields": encoded})
        return {"record": len(self.records) - 1}

    def _part(self, value: Any, place: str) -> int:
        while place in self.parts:  # a dictionary's key and its value share a place
            place += "'"
        self.parts[place] = value
        return len(self.parts) - 1


def estimators_in(model: Any) -> list[BaseEstimator]:
    """Return every estimator that a model file would hold, however deep."""
    encoder = Encoder()
    encoder.encode(model, "model")
    return [value for value, _ in encoder._seen.values() if isinstance(value, BaseEstimator)]


def decode(
    root: Any,
    records: list[Fields],
    arrays: list[Array],
    parts: list[Any],
    version: int | None = None,
) -> Any:
    """Build the value that an ``Encoder`` took apart, in an earlier format ``version`` if given."""
    built: list[Any] = []
    checker = Checker(LAYOUTS)
    tables = {"record": built, "array": arrays, "part": parts}

    def value_of(item: Any) -> Any:
        if isinstance(item, dict):
            ((table, index),) = item.items()
            return tables[table][index]
        return list(map(value_of, item)) if isinstance(item, list) else item

    for record in records:
        state = {name: value_of(item) for name, item in record["fields"].items()}
        if "kind" in record:
            built.append(KINDS[record["kind"]].build(**state))
        elif "class" in record:
            state = migrated(record["class"], state, version)
            built.append(_restore(class_named(record["class"]), state))
        else:
            part = parts[record["like_part"]]
            built.append(_restore(part if isinstance(part, type) else type(part), state))
        checker.check(built[-1])
    return value_of(root)


def _stand_in(cls: type) -> Any:
    """Return an empty instance, or the class itself if an empty one cannot tell its state."""
    blank: Any = object.__new__(cls)
    try:
        blank.__getstate__()
    except Exception:  # it expects attributes, and may miss them in any way
        return cls
    return blank


def _is_plain_object(value: Any) -> bool:
    """Whether the value is nothing but its class and a dictionary of attributes."""
    try:
        make, arguments, state, *items = value.__reduce_ex__(2)
    except (TypeError, ValueError):
        return False
    return (
        make is vars(copyreg)["__newobj__"]
        and arguments == (type(value),)
        and type(value).__new__ is object.__new__
        and isinstance(state, dict | None)
        and not any(items)
    )


def _state(value: Any) -> Fields:
    if isinstance(value, tuple):
        return value._asdict()  # type: ignore[attr-defined]
    state = getattr(value, "_saved_state", value.__getstate__)()  # it may hold less than a pickle
    return {
        name: item
        for name, item in (state or {}).items()
        if name != "_sklearn_version"
        and not isinstance(getattr(type(value), name, None), cached_property)
    }


def _restore(cls: Any, state: Fields) -> Any:
    if issubclass(cls, tuple):
        return cls(**state)
    value = object.__new__(cls)
    state = _defaults(cls) | newer_attributes(cls, state) | state
    if is_dataclass(cls) and (lacking := {field.name for field in fields(cls)} - state.keys()):
        raise ValueError(f"its {type(value).__name__} lacks {', '.join(sorted(lacking))}")
    if hasattr(value, "__setstate__"):
        # scikit-learn would warn for each object; load does so once, if there is cause.
        with warnings.catch_warnings(action="ignore"):
            value.__setstate__(state)
    else:
        vars(value).update(state)
    return value


@cache
def _defaults(cls: type) -> Fields:
    """A parameter or field that is newer than the file gets its default."""
    if is_dataclass(cls):
        return {field.name: field.default for field in fields(cls) if field.default is not MISSING}
    if not issubclass(cls, BaseEstimator):
        return {}
    parameters = inspect.signature(cls).parameters.values()
    return {each.name: each.default for each in parameters if each.default is not each.empty}
