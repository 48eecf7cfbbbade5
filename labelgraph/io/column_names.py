"""Matching the names of columns, whatever their case and spacing."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from labelgraph._base.suggestions import did_you_mean
from labelgraph.labels.names import listing
from labelgraph.preprocessing.spelling import folded


def match_names(wanted: Iterable[str], present: Iterable[str]) -> dict[str, str]:
    """Map each wanted name that is present to its spelling there. An exact match comes first."""
    wanted, exact = list(wanted), dict.fromkeys(present)
    loose = {folded(name): name for name in exact.keys() - set(wanted)}
    found = {name: name if name in exact else loose.get(folded(name)) for name in wanted}
    return {name: spelling for name, spelling in found.items() if spelling is not None}


def distinct_names(names: Sequence[str]) -> list[str]:
    """Number a header's repeats: the second ``tag`` becomes ``tag (repeat 1)``."""
    seen = Counter[str]()
    distinct = []
    for name in names:
        distinct.append(f"{name} (repeat {seen[name]})" if seen[name] else name)
        seen[name] += 1
    return distinct


def repeats_of(names: Iterable[str], present: Iterable[str]) -> list[str]:
    """Return the columns whose header repeated one of these names."""
    wanted = set(map(folded, names))
    repeats = filter(None, (re.fullmatch(r"(.*) \(repeat \d+\)", name) for name in present))
    return [repeat[0] for repeat in repeats if folded(repeat[1]) in wanted]


def require_names(wanted: Sequence[str], present: Sequence[str]) -> dict[str, str]:
    """As ``match_names``, but every name must be there."""
    found = match_names(wanted, present)
    if missing := [name for name in wanted if name not in found]:
        hint = did_you_mean(missing[0], present) or f" The columns are {listing(present, 8)}."
        raise ValueError(f"there is no column {listing(missing)}.{hint}")
    return found


def named_columns(labels: Any) -> list[str]:
    """Return the columns that ``labels`` names: none for a count or an XML file."""
    if isinstance(labels, str):
        return [] if labels.lower().endswith(".xml") else [labels]
    return list(map(str, labels)) if isinstance(labels, Iterable) else []
