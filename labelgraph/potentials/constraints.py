"""Constraints that every label set must obey."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from numbers import Integral
from typing import Any

import numpy as np

from labelgraph._base.types import Array
from labelgraph.graph import LabelGraph
from labelgraph.potentials.factors import Count, Term


@dataclass(frozen=True, init=False, repr=False)
class Constraint:
    """Between ``low`` and ``high`` of some labels are on; ``labels=None`` means all of them."""

    labels: tuple[Hashable, ...] | None
    low: int
    high: int | None

    def __init__(self, labels: Iterable[Hashable] | None, low: int, high: int | None) -> None:
        kind = type(self).__name__
        if isinstance(labels, str):
            raise TypeError(f"{kind} takes a list of labels, not the one string {labels!r}.")
        names = None if labels is None else tuple(labels)
        if names is not None and (not names or len(set(names)) < len(names)):
            raise ValueError(f"{kind} needs one or more labels, each named once; got {names}.")
        for bound in (low, 0 if high is None else high):
            if not isinstance(bound, Integral) or bound < 0:
                raise ValueError(f"{kind} needs a whole number k >= 0; got {bound!r}.")
        vars(self).update(labels=names, low=low, high=high)

    def factor(self, graph: LabelGraph) -> Count:
        """Return the constraint as a log-potential: 0 where it holds and -inf elsewhere."""
        scope = np.arange(graph.n_labels) if self.labels is None else graph.indices(self.labels)
        high = np.inf if self.high is None else self.high
        counts = np.arange(min(self.low if self.high is None else self.high + 1, len(scope)) + 1)
        values = np.where((self.low <= counts) & (counts <= high), 0.0, -np.inf)
        return Count(scope, values, self._counted(len(scope)), repr(self), is_constraint=True)

    def _counted(self, n_labels: int) -> Array:
        return np.ones(n_labels, np.int8)

    def _arguments(self) -> tuple[Any, ...]:
        return self.labels or ()

    def _with_labels(self, *arguments: Any) -> tuple[Any, ...]:
        return arguments if self.labels is None else (*arguments, list(self.labels))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self._arguments()))})"


@dataclass(frozen=True, init=False, repr=False)
class Implies(Constraint):
    """Whenever label ``a`` is on, so is label ``b``, or at least one of the labels ``any_of``.

    If ``a`` is a list, that is asked only when all of its labels are on.

    Examples
    --------
    >>> from labelgraph import Implies
    >>> Implies("cat", "animal"), Implies(["pet", "furry"], any_of=["cat", "dog"])
    (Implies('cat', 'animal'), Implies(['pet', 'furry'], any_of=['cat', 'dog']))
    """

    #: How many of ``labels``, the first ones, come from ``a``.
    n_premises: int = 1

    def __init__(
        self, a: Any, b: Hashable = None, *, any_of: Iterable[Hashable] | None = None
    ) -> None:
        has_choices = isinstance(any_of, Iterable) and not isinstance(any_of, str)
        if not (has_choices if b is None else any_of is None and isinstance(b, Hashable)):
            raise TypeError(
                "Implies takes one label b or a list any_of, as in Implies('cat', 'animal') or "
                "Implies('pet', any_of=['cat', 'dog'])."
            )
        premises, choices = (
            [a] if isinstance(a, Hashable) else [*a],
            [b] if any_of is None else [*any_of],
        )
        if not (premises and choices):
            raise ValueError(f"Implies needs a label on each side; got {premises} and {choices}.")
        n_labels = len(premises) + len(choices)
        super().__init__([*premises, *choices], *((0, 1) if n_labels == 2 else (1, None)))
        vars(self).update(n_premises=len(premises))

    def _counted(self, n_labels: int) -> Array:
        # Of two labels, at most one of "a is on" and "b is off" holds. Of more, at least one of
        # their opposites does, which keeps the count short.
        return ((np.arange(n_labels) < self.n_premises) == (n_labels == 2)).astype(np.int8)

    def __repr__(self) -> str:
        labels, split = list(self.labels or ()), self.n_premises
        then = repr(labels[-1]) if len(labels) == split + 1 else f"any_of={labels[split:]}"
        return f"Implies({labels[0] if split == 1 else labels[:split]!r}, {then})"

    @classmethod
    def from_hierarchy(cls, hierarchy: Any) -> list["Implies"]:
        """Return the constraints by which each label implies its parents.

        Parameters
        ----------
        hierarchy : mapping, LabelGraph or networkx.DiGraph
            ``{parent: children}``, where the children are a list or a mapping of the same form;
            or a directed graph whose edges run from parent to child.

        Examples
        --------
        >>> from labelgraph import Implies
        >>> Implies.from_hierarchy({"animal": {"cat": ["lion"]}})
        [Implies('cat', 'animal'), Implies('lion', 'cat')]
        """
        if isinstance(hierarchy, Mapping):
            edges = list(_hierarchy_edges(hierarchy))
        elif not hasattr(hierarchy, "edges"):
            raise TypeError(
                f"A hierarchy is a dict or a directed graph; got {type(hierarchy).__name__}."
            )
        elif hierarchy.directed if isinstance(hierarchy, LabelGraph) else hierarchy.is_directed():
            edges = list(hierarchy.edges)
        else:
            raise ValueError("A hierarchy must be directed, with edges from parent to child.")
        return [cls(child, parent) for parent, child in dict.fromkeys(edges)]


def _hierarchy_edges(hierarchy: Mapping[Hashable, Any]) -> Iterator[tuple[Hashable, Hashable]]:
    for parent, children in hierarchy.items():
        if children is None:
            continue
        if isinstance(children, str) or not isinstance(children, Iterable):
            raise TypeError(
                f"A hierarchy maps each parent to a list of its children; got "
                f"{parent!r}: {children!r}."
            )
        yield from ((parent, child) for child in children)
        if isinstance(children, Mapping):
            yield from _hierarchy_edges(children)


class Excludes(Constraint):
    """No two of these labels are on together. They may also be given as one list.

    Examples
    --------
    >>> from labelgraph import Excludes
    >>> Excludes("day", "dusk", "night")
    Excludes('day', 'dusk', 'night')
    """

    def __init__(self, *labels: Any) -> None:
        names = labels[0] if len(labels) == 1 and isinstance(labels[0], list) else labels
        if len(names) < 2:
            raise TypeError(f"Excludes takes two or more labels; got {list(names)}.")
        super().__init__(names, 0, 1)


class AtLeast(Constraint):
    """At least ``k`` labels are on, among ``labels`` or by default among all.

    Examples
    --------
    >>> from labelgraph import AtLeast
    >>> AtLeast(1)
    AtLeast(1)
    """

    def __init__(self, k: int, labels: Iterable[Hashable] | None = None) -> None:
        super().__init__(labels, k, None)

    def _arguments(self) -> tuple[Any, ...]:
        return self._with_labels(self.low)


class AtMost(Constraint):
    """At most ``k`` labels are on, among ``labels`` or by default among all.

    Examples
    --------
    >>> from labelgraph import AtMost
    >>> AtMost(2, ["red", "green", "blue"])
    AtMost(2, ['red', 'green', 'blue'])
    """

    def __init__(self, k: int, labels: Iterable[Hashable] | None = None) -> None:
        super().__init__(labels, 0, k)

    def _arguments(self) -> tuple[Any, ...]:
        return self._with_labels(self.high)


class ExactlyOne(Constraint):
    """Exactly one of ``labels`` is on.

    Examples
    --------
    >>> from labelgraph import ExactlyOne
    >>> ExactlyOne(["indoor", "outdoor"])
    ExactlyOne(['indoor', 'outdoor'])
    """

    def __init__(self, labels: Iterable[Hashable] | None) -> None:
        super().__init__(labels, 1, 1)

    def _arguments(self) -> tuple[Any, ...]:
        return self._with_labels() or (None,)


def constraint_factors(graph: LabelGraph, constraints: Any) -> tuple[Count, ...]:
    """Return the factors of one constraint, of several, or of ``None``."""
    if constraints is None:
        return ()
    # A generator is refused: a model would use it up, and then predict without its constraints.
    several = isinstance(constraints, Collection) and not isinstance(constraints, str)
    listed = tuple(constraints) if several else (constraints,)
    for constraint in listed:
        if not isinstance(constraint, Constraint):
            raise TypeError(
                "constraints must be a list of Implies, Excludes, AtLeast, AtMost or ExactlyOne; "
                f"got {constraint!r}."
            )
    return _factors(graph, listed)


def implications_of(taxonomy: LabelGraph) -> tuple[Count, ...]:
    """Return the factors by which the second label of each edge implies the first."""
    return _implications(taxonomy, taxonomy.edge_index.tobytes())


@lru_cache(maxsize=8)
def _implications(taxonomy: LabelGraph, _directions: bytes) -> tuple[Count, ...]:
    return tuple(Implies(child, parent).factor(taxonomy) for parent, child in taxonomy.edges)


def implication(factor: Term) -> tuple[int, int] | None:
    """Return the positions of a and b, if the factor says no more than that a implies b."""
    if not isinstance(factor, Count) or not factor.is_constraint or len(factor.scope) != 2:
        return None
    if factor.counted.sum() != 1:
        return None
    on, off = factor.scope[np.argsort(-factor.counted)].tolist()
    return {(0, 1): (on, off), (1, 2): (off, on)}.get(factor.bounds)


@lru_cache(maxsize=32)
def _factors(graph: LabelGraph, constraints: tuple[Constraint, ...]) -> tuple[Count, ...]:
    # Bounds on the same count become one factor: as two, they would form a loop for the engines.
    same_count: dict[frozenset[int], list[Count]] = {}
    for factor in (constraint.factor(graph) for constraint in dict.fromkeys(constraints)):
        same_count.setdefault(frozenset(2 * factor.scope + factor.counted), []).append(factor)
    return tuple(_merged(factors) for factors in same_count.values())


def _merged(factors: list[Count]) -> Count:
    counts = np.arange(max(factor.cap for factor in factors) + 1)
    values = np.sum([factor.values[counts.clip(max=factor.cap)] for factor in factors], axis=0)
    name = " and ".join(factor.name for factor in factors)
    return replace(factors[0], values=values, name=name, parts=tuple(factors))
