"""The rows of the table: which engines are compared, under which names, and at what effort."""

from collections import Counter
from collections.abc import Iterable, Mapping
from copy import copy
from inspect import signature
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from labelgraph.inference import Auto, Engine
from labelgraph.inference.registry import as_engine

#: The first of these parameters that an engine has is the one that sets its effort.
BUDGETS = ("effort", "n_samples", "budget", "width", "max_iter")


class Entry(NamedTuple):
    """An engine, and its place among those that differ from it in effort alone."""

    engine: Engine
    series: str
    #: Its budget as a multiple of the default; NaN if it has none.
    effort: float


def entries(engines: Any, efforts: Iterable[float] | None) -> dict[str, Entry]:
    """Give each engine a row name: its own, with the settings that set it apart from namesakes."""
    if isinstance(engines, str | Engine):
        engines = [engines]
    is_named = isinstance(engines, Mapping)
    given = [as_engine(each) or Auto() for each in (engines.values() if is_named else engines)]
    if not given:
        raise ValueError("engines is empty; leave it out to compare all of them.")
    factors = _checked(efforts)
    rows, seen = {}, Counter[str]()
    for own_name, base in zip(engines if is_named else [None] * len(given), given, strict=True):
        budget, variants = _budget(base), _at_efforts(base, factors)
        settings = _distinctions(base, given)
        series = _name(base.name, base, [key for key in settings if key != budget])
        if len(variants) > 1 and budget and budget not in settings:
            settings.append(budget)
        for engine in variants:
            name = _name(base.name, engine, settings)
            if is_named and len(variants) == 1:
                name = own_name
            elif is_named:
                name, series = _name(own_name, engine, [budget]), own_name
            seen[name] += 1
            effort = getattr(engine, budget) / _default(engine, budget) if budget else np.nan
            rows[name if seen[name] == 1 else f"{name} #{seen[name]}"] = Entry(
                engine, series, effort
            )
    return rows


def _checked(efforts: Any) -> list[float]:
    if efforts is None:
        return []
    factors = list(efforts) if isinstance(efforts, Iterable) else [efforts]
    if not factors or not all(isinstance(f, Real) and 0 < float(f) < np.inf for f in factors):
        raise ValueError(f"efforts must be numbers above 0, such as [0.1, 1, 10]; got {efforts!r}.")
    return sorted(map(float, factors))


def _default(engine: Engine, key: str) -> Any:
    parameter = signature(type(engine)).parameters.get(key)
    return parameter and parameter.default


def _budget(engine: Engine) -> str | None:
    for key in BUDGETS:
        values = getattr(engine, key, None), _default(engine, key)
        if all(isinstance(value, Real) and float(value) > 0 for value in values):
            return key
    return None


def _at_efforts(engine: Engine, factors: list[float]) -> list[Engine]:
    if not factors or not (key := _budget(engine)):
        return [engine]
    values = [float(f"{getattr(engine, key) * factor:.12g}") for factor in factors]
    if isinstance(_default(engine, key), Integral):
        values = [max(1, round(value)) for value in values]
    variants = [copy(engine) for _ in set(values)]
    for variant, value in zip(variants, sorted(set(values)), strict=True):
        setattr(variant, key, value)
        as_engine(variant)  # checks its range
    return variants


def _distinctions(engine: Engine, others: list[Engine]) -> list[str]:
    namesakes = [vars(other) for other in others if other.name == engine.name]
    return [
        key
        for key, value in vars(engine).items()
        if np.isscalar(value) and any(repr(other.get(key)) != repr(value) for other in namesakes)
    ]


def _name(stem: Any, engine: Engine, keys: list[Any]) -> Any:
    settings = ", ".join(f"{key}={getattr(engine, key)!r}" for key in keys)
    return f"{stem}({settings})" if settings else stem
