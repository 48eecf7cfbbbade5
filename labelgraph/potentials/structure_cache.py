"""Keeping what is compiled from potentials, for others of the same structure."""

from collections.abc import Callable, Hashable
from functools import lru_cache, wraps
from typing import TypeVar

from labelgraph.potentials.potentials import Potentials

Compiled = TypeVar("Compiled")


def per_structure(compile_: Callable[..., Compiled]) -> Callable[..., Compiled]:
    """Cache a function of potentials by their structure, and by any further arguments."""

    @lru_cache(maxsize=64)
    def slot(*key: Hashable) -> list[Compiled]:
        return []

    @wraps(compile_)
    def cached(potentials: Potentials, *arguments: Hashable) -> Compiled:
        found = slot(potentials.structure, *arguments)
        if not found:
            found.append(compile_(potentials, *arguments))
        return found[0]

    return cached
