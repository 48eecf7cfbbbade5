"""A taxonomy as the readers hold it: each name's parents."""

from collections.abc import Iterable, Sequence
from graphlib import CycleError, TopologicalSorter

#: Far deeper than any taxonomy. Filling in ancestors takes time that grows with the depth.
MAX_DEPTH = 200
#: Stands above all labels, and is none itself.
ROOT = "root"

Parents = dict[str, list[str]]


def tree_of(paths: Iterable[Sequence[str]], separator: str) -> Parents:
    """Name each path, and each start of one, by its joined levels."""
    parents: Parents = {}
    for path in paths:
        above: list[str] = []
        for level in path:
            name = separator.join([*above, level])
            parents[name], above = above, [name]
    return parents


def lineage(names: Iterable[str], parents: Parents) -> list[str]:
    """Return the names, and after them all that are above any."""
    found = list(dict.fromkeys(names))
    seen = set(found)
    for name in found:  # the list grows as ancestors are found
        found += [parent for parent in parents.get(name, ()) if parent not in seen]
        seen.update(parents.get(name, ()))
    return found


def inverted(edges: Parents) -> Parents:
    """Turn each name's parents into each parent's children, or the reverse."""
    reverse: Parents = {}
    for name, others in edges.items():
        for other in others:
            reverse.setdefault(other, []).append(name)
    return reverse


def depths_of(parents: Parents) -> dict[str, int]:
    """Return the number of names on the longest way from each to the top."""
    depths: dict[str, int] = {}
    for name in TopologicalSorter(parents).static_order():
        depths[name] = 1 + max(map(depths.__getitem__, parents[name]), default=0)
    return depths


def check_dag(parents: Parents, place: str) -> None:
    """Refuse a cycle, and too many levels."""
    try:
        depth = max(depths_of(parents).values(), default=0)
    except CycleError as error:
        raise ValueError(f"{place} has a cycle: {' -> '.join(map(repr, error.args[1]))}.") from None
    if depth > MAX_DEPTH:
        raise ValueError(f"{place} is more than {MAX_DEPTH} levels deep.")
