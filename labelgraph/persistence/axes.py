"""Holding an object's arrays to named axes that must agree.

A *pattern* describes one value, in terms that are separated by spaces:

=============  =====================================================================================
``n L``        an array or a tuple of this shape, or an object whose ``Layout`` gives it this shape
``2``, ``_``   an axis of this length, and one of any length
``m+g``        a sum of lengths, of which one may be unknown so far
``n?``         an axis that may be left out
``<L``         the values are indices into this axis
``=L``         the value is an integer, and the length of this axis
``[M] n L``    a sequence of M values, each of which has the rest of the pattern
``K*``         in a sequence: the total length over its values
``true``       a condition that must hold
=============  =====================================================================================

A value that is absent or ``None`` passes, and so does an object of a class with no layout.
"""

from collections.abc import Callable, Mapping
from operator import attrgetter
from typing import Any, TypeAlias

import numpy as np

#: A length is None if it is not known.
Shape: TypeAlias = tuple[int | None, ...]


def require(condition: Any, what: str) -> None:
    """Refuse the file unless the condition holds."""
    if not condition:
        raise ValueError(f"its arrays do not fit together in {what}")


class Layout:
    """The pattern of each attribute of a class, and the axes that make up its objects' ``shape``.

    In place of a pattern there may be a function of the object, and the pattern of its result.
    """

    def __init__(self, shape: str = "", /, **parts: str | tuple[Callable[[Any], Any], str]) -> None:
        self.shape = shape.split()
        self.parts = {
            name: (attrgetter(name), part) if isinstance(part, str) else part
            for name, part in parts.items()
        }


class AtLeast(int):
    """The length of an axis of which only some indices have been seen."""


class Checker:
    """Checks objects by the layouts of their classes and base classes, each object once."""

    def __init__(self, layouts: Mapping[str, Layout]) -> None:
        self.layouts = layouts
        # The object is kept with its shape, so that no other can take its id.
        self._checked: dict[int, tuple[Any, Shape | None]] = {}

    def layouts_of(self, cls: type) -> list[Layout]:
        """Return the layouts that apply to a class, that of its first base class first."""
        return [
            self.layouts[base.__name__]
            for base in reversed(cls.__mro__)
            if base.__name__ in self.layouts
            and base.__module__.startswith(("labelgraph.", "sklearn."))
        ]

    def check(self, value: Any) -> Shape | None:
        """Return a value's shape, if it has one. Raise ``ValueError`` if its parts disagree."""
        if id(value) in self._checked:
            return self._checked[id(value)][1]
        if not (layouts := self.layouts_of(type(value))):
            if isinstance(value, list | tuple):
                return None if hasattr(value, "_fields") else (len(value),)
            return () if isinstance(value, int | float) else getattr(value, "shape", None)
        axes = _Axes(self.check)
        for layout in layouts:
            for name, (part_of, pattern) in layout.parts.items():
                try:
                    part = part_of(value)
                except AttributeError:  # not fitted, or fitted with other settings
                    continue
                require(axes.match([part], pattern.split()), f"{type(value).__name__}.{name}")
        shape = tuple(map(axes.length, layouts[0].shape)) or None
        self._checked[id(value)] = value, shape
        return shape


class _Axes:
    """The lengths that are known of one object's axes."""

    def __init__(self, shape_of: Callable[[Any], Shape | None]) -> None:
        self.shape_of = shape_of
        self.lengths: dict[str, int] = {}

    def length(self, term: str) -> int | None:
        """Return the length that a term stands for, if it is known."""
        lengths = [int(n) if n.isdigit() else self.lengths.get(n) for n in term.split("+")]
        if len(lengths) == 1:
            return lengths[0]
        return sum(n or 0 for n in lengths) if all(type(n) is int for n in lengths) else None

    def agree(self, term: str, length: int | None) -> bool:
        """Return whether a term can have this length, and remember what follows from it."""
        if term == "_" or length is None:
            return True
        known = self.length(term)
        if type(known) is int:
            return length <= known if isinstance(length, AtLeast) else length == known
        names = term.split("+")
        unknown = [name for name in names if type(self.length(name)) is not int]
        if len(unknown) > 1:
            return True
        rest = length - sum(self.length(name) or 0 for name in names if name not in unknown)
        least = self.lengths.get(unknown[0], 0)
        is_bound = isinstance(length, AtLeast)
        self.lengths[unknown[0]] = AtLeast(max(rest, least)) if is_bound else int(rest)
        return is_bound or rest >= least

    def match(self, values: list[Any], terms: list[str]) -> bool:
        """Return whether all the values fit a pattern."""
        values = [value for value in values if value is not None]
        if not (values and terms):
            return True
        if terms[0] == "true":
            return all(values)
        if terms[0].startswith("="):
            return all(_is_length(n) and self.agree(terms[0][1:], int(n)) for n in values)
        if terms[0].startswith("["):
            return all(self.agree(terms[0][1:-1], len(value)) for value in values) and self.match(
                [item for value in values for item in value], terms[1:]
            )
        if terms[-1].startswith("<"):
            return self.match(values, terms[:-1]) and all(
                self._are_indices(np.asarray(value), terms[-1][1:]) for value in values
            )
        return self._match_shapes(list(map(self.shape_of, values)), terms)

    def _are_indices(self, values: Any, term: str) -> bool:
        if not values.size:
            return True
        is_natural = values.dtype.kind in "biu" and values.min() >= 0
        return is_natural and self.agree(term, AtLeast(int(values.max()) + 1))

    def _match_shapes(self, shapes: list[Shape | None], terms: list[str]) -> bool:
        totals: dict[str, list[Any]] = {term: [] for term in terms if term.endswith("*")}
        for shape in shapes:
            if shape is None:
                totals = {term: [None] for term in totals}
                continue
            own = terms if len(shape) == len(terms) else [t for t in terms if not t.endswith("?")]
            if len(own) != len(shape):
                return False
            for term, length in zip(own, shape, strict=True):
                if term in totals:
                    totals[term].append(length)
                elif not self.agree(term.rstrip("?"), length):
                    return False
        return all(
            None in each or self.agree(term[:-1], sum(each)) for term, each in totals.items()
        )


def _is_length(value: Any) -> bool:
    return isinstance(value, int | np.integer) and bool(value >= 0)
