"""Log-potentials over several labels at once.

A factor sends the values of the labels in its scope to one of its *entries*, and adds that entry's
score. ``values`` is (entries,) when all rows share it and (n, entries) otherwise.
"""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Self

import numpy as np

from labelgraph._base.types import Array
from labelgraph.labels.sets import all_sets, set_keys

#: The most labels that one dense table may span.
MAX_TABLE_LABELS = 20


@dataclass(frozen=True, eq=False)
class Term:
    """A score that depends on the labels at the positions in ``scope``."""

    scope: Array
    values: Array

    @property
    def shared(self) -> bool:
        """Whether every row has the same values."""
        return self.values.ndim == 1

    @property
    def is_constraint(self) -> bool:
        """Whether the factor stands for a constraint, which every decision rule obeys."""
        return False

    @property
    def forbids(self) -> bool:
        """Whether some assignment of the scope is forbidden in some row."""
        return bool(self.forbids_in_row().any())

    def forbids_in_row(self) -> Array:
        """Return (n or 1,): whether a row forbids some assignment of the scope."""
        return np.atleast_1d(np.isneginf(self.values).any(axis=-1))

    @property
    def structure(self) -> Hashable:
        """Everything that an engine may compile in, as a cache key."""
        return type(self).__name__, self.scope.tobytes(), self.values.shape[-1], self.shared

    @property
    def strides(self) -> Array:
        """How far the entry moves when each label of the scope turns on; not for listed sets."""
        raise NotImplementedError

    def entries(self, assignments: Array) -> Array:
        """Return the entry of each assignment (..., len(scope)); -1 where there is none."""
        raise NotImplementedError

    def assignments(self) -> Array:
        """Return every assignment of the scope that has an entry."""
        return all_sets(len(self.scope))

    def score(self, sets: Array) -> Array:
        """Return the (n or 1, k) scores of (n or 1, k, L) label sets."""
        entries = self.entries(sets[..., self.scope])
        values = np.atleast_2d(self.values)
        scores = (
            values.take(entries[0], 1)
            if len(entries) == 1
            else np.take_along_axis(values, entries, 1)
        )
        return np.where(entries < 0, -np.inf, scores) if entries.min(initial=0) < 0 else scores

    def take(self, rows: slice | Array) -> Self:
        """Return the factor for some of the rows."""
        return self if self.shared else replace(self, values=self.values[rows])

    def dense(self) -> "Table":
        """Return the same factor with an entry for every assignment."""
        if len(self.scope) > MAX_TABLE_LABELS:
            raise ValueError(
                f"A factor over {len(self.scope)} labels cannot be written out as a table: "
                f"the limit is {MAX_TABLE_LABELS} labels."
            )
        entries = self.entries(all_sets(len(self.scope)))
        return Table(self.scope, np.where(entries < 0, -np.inf, self.values[..., entries]))


@dataclass(frozen=True, eq=False)
class Table(Term):
    """An entry for each assignment, in lexicographic order."""

    @property
    def strides(self) -> Array:
        return 1 << np.arange(len(self.scope) - 1, -1, -1)

    def entries(self, assignments: Array) -> Array:
        return assignments @ self.strides

    def dense(self) -> "Table":
        return self


@dataclass(frozen=True, eq=False)
class Listed(Term):
    """An entry for each row of ``sets`` (entries, len(scope)); other assignments are forbidden."""

    sets: Array

    def forbids_in_row(self) -> Array:
        return super().forbids_in_row() | (len(self.sets) < 2 ** len(self.scope))

    @property
    def structure(self) -> Hashable:
        return super().structure, self.sets.tobytes()

    def entries(self, assignments: Array) -> Array:
        if assignments.size == self.sets.size and (assignments.ravel() == self.sets.ravel()).all():
            return np.arange(len(self.sets)).reshape(assignments.shape[:-1])
        listed, wanted = set_keys(self.sets), set_keys(assignments)
        order = np.argsort(listed)
        nearest = order[np.searchsorted(listed[order], wanted).clip(max=len(listed) - 1)]
        return np.where(listed[nearest] == wanted, nearest, -1)

    def assignments(self) -> Array:
        return self.sets


@dataclass(frozen=True, eq=False)
class Count(Term):
    """An entry for each number of labels that have their ``counted`` value.

    The last entry also serves every larger count, so "at most 3 of 1,000" has five entries.
    """

    counted: Array
    #: The constraint that the factor stands for, to be named in errors.
    name: str = "a factor on the number of labels"
    #: The factor of each constraint that was merged into this one.
    parts: tuple["Count", ...] = ()
    #: Stated by whoever builds the factor, since a learned one may be all zeros too. A constraint's
    #: values are shared by the rows, and are 0 for one range of counts and -inf outside it.
    is_constraint: bool = False

    @property
    def cap(self) -> int:
        """The count from which on all counts share an entry."""
        return int(self.values.shape[-1]) - 1

    @property
    def strides(self) -> Array:
        return 2 * self.counted.astype(np.int64) - 1

    @cached_property
    def possible(self) -> Array:
        """For each count from 0 to len(scope), whether any row might allow it."""
        counts = np.arange(len(self.scope) + 1).clip(max=self.cap)
        return np.isfinite(self.values[counts]) if self.shared else np.ones(len(counts), bool)

    @cached_property
    def bounds(self) -> tuple[int, int]:
        """The least and the greatest possible count; (1, 0) if there is none."""
        counts = np.flatnonzero(self.possible)
        return (int(counts[0]), int(counts[-1])) if len(counts) else (1, 0)

    @cached_property
    def structure(self) -> Hashable:
        return (
            super().structure,
            self.counted.tobytes(),
            self.possible.tobytes(),
            self.is_constraint,
        )

    def entries(self, assignments: Array) -> Array:
        return (assignments == self.counted).sum(axis=-1).clip(max=self.cap)


def count_of_labels_on(scope: Array, values: Array) -> Count:
    """Return a factor on how many labels of the scope are on."""
    return Count(scope, values, np.ones(len(scope), np.int8))


class Summary:
    """What potentials need to know of all their factors, given that of any later ones."""

    def __init__(self, factors: tuple[Term, ...], later: "Summary | None" = None) -> None:
        self._factors, self._later = factors, later
        own = tuple(each for each in factors if isinstance(each, Count) and each.is_constraint)
        self.constraints: tuple[Count, ...] = own + later.constraints if later else own
        #: How many scores each row has of its own.
        self.row_size: int = later.row_size if later else 0
        self.row_size += sum(each.values.shape[-1] for each in factors if not each.shared)
        self.n_entries: int = later.n_entries if later else 0
        self.n_entries += sum(each.values.shape[-1] for each in factors)

    @cached_property
    def values(self) -> list[Array]:
        """The factors' values in order; those of many constraints are joined into one array."""
        own = [factor.values for factor in self._factors]
        if self._later:
            return own + self._later.values
        return [np.concatenate(own)] if own and len(own) == len(self.constraints) else own

    @cached_property
    def structure(self) -> Hashable:
        """The factors' structures, in a frozen set because that keeps its hash."""
        own = tuple(factor.structure for factor in self._factors)
        return frozenset([(own, self._later and self._later.structure)])


def summary_of(factors: tuple[Term, ...]) -> Summary:
    """Return the summary. A taxonomy's thousands of constraints, which come last, are read once."""
    if not factors or not factors[-1].is_constraint:
        return Summary(factors)
    first = next(place for place, factor in enumerate(factors) if factor.is_constraint)
    return Summary(factors[:first], _kept_summary(factors[first:]))


_kept_summary = lru_cache(maxsize=16)(Summary)
