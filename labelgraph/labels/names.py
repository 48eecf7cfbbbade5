"""Label names: checking them, looking them up, and matching two lists of them."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence, Set
from typing import TypeAlias

import numpy as np

from labelgraph._base.suggestions import nearest
from labelgraph._base.types import Array, Matrix

Names: TypeAlias = tuple[Hashable, ...]
#: Label names, or a count that stands for the names 0, 1, 2, ...
Labels: TypeAlias = int | Iterable[Hashable]


def as_names(labels: Labels) -> Names:
    """Return distinct names as plain Python values."""
    if isinstance(labels, int | np.integer):
        names: Names = tuple(range(labels))
    elif isinstance(labels, str | bytes | set | frozenset) or not isinstance(labels, Iterable):
        raise TypeError(f"labels must be an ordered list of names or a count, not {labels!r}.")
    else:
        names = tuple(name.item() if isinstance(name, np.generic) else name for name in labels)
    if not names:
        raise ValueError("At least one label is needed.")
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise ValueError(f"Label names must be unique; repeated: {listing(repeated)}.")
    return names


def positions_of(names: Names) -> dict[Hashable, int]:
    """Return the column of each name."""
    return {name: position for position, name in enumerate(names)}


def is_numbered(names: Names) -> bool:
    """Tell whether the names are just the column numbers."""
    return names == tuple(range(len(names)))


def listing(names: Sequence[Hashable], limit: int = 5) -> str:
    """Spell out the first few names for a message."""
    rest = f" and {len(names) - limit} more" if len(names) > limit else ""
    shown = (name[:60] if isinstance(name, str) else name for name in names[:limit])
    return ", ".join(map(repr, shown)) + rest


def locate(name: Hashable, positions: Mapping[Hashable, int], where: str = "") -> int:
    """Return a name's column, or refuse it and suggest the nearest known name."""
    if name in positions:
        return positions[name]
    (near,) = nearest(name, positions, cutoff=0)
    raise ValueError(f"Unknown label {name!r}{where}; the nearest is {near!r}.")


def locate_all(names: Iterable[Hashable], positions: Mapping[Hashable, int]) -> list[int]:
    """Return the columns of several names: in the order given, or ascending for a set."""
    if isinstance(names, str | bytes) or not isinstance(names, Iterable):
        raise TypeError(f"Expected a list of label names, not {names!r}.")
    columns = [locate(name, positions) for name in names]
    return sorted(columns) if isinstance(names, Set) else columns


def match(given: Names, wanted: Names, owner: str) -> Array:
    """Return, for each wanted name, its position among the given ones.

    Different names are matched by position only if one side has nothing but column numbers.
    """
    positions, expected = positions_of(given), set(wanted)
    missing = [name for name in wanted if name not in positions]
    extra = [name for name in given if name not in expected]
    if not missing and not extra:
        return np.array([positions[name] for name in wanted], dtype=np.int64)
    if len(missing) == len(extra) == len(wanted) and (is_numbered(given) or is_numbered(wanted)):
        return np.arange(len(wanted), dtype=np.int64)
    faults = [
        f"{kind}: {listing(names)}"
        for kind, names in [("missing", missing), ("unexpected", extra)]
        if names
    ]
    raise ValueError(
        f"The {len(given)} labels of {owner} do not match the {len(wanted)} expected "
        f"({'; '.join(faults)})."
    )


def names_of_rows(sets: Matrix, names: Array) -> list[list[Hashable]]:
    """Return, for each of (n, L) label sets, dense or CSR, those of the (L,) names that are on."""
    on = sets > 0
    rows, labels = (on.tocsr().sorted_indices() if hasattr(on, "tocsr") else on).nonzero()
    by_row = np.split(names[labels], np.searchsorted(rows, np.arange(sets.shape[0])))
    return list(map(np.ndarray.tolist, by_row[1:]))
