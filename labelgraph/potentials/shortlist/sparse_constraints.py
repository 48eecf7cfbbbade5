"""Constraints as a sparse matrix, for sets that name only the few labels that are on."""

from dataclasses import replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from scipy import sparse

from labelgraph._base.sparse_entries import entries_at
from labelgraph._base.types import Array, Matrix
from labelgraph.potentials.constraints import implication
from labelgraph.potentials.factors import Count
from labelgraph.potentials.shortlist.tail import BLANK, Tail

#: If the constraints name no more labels than this, every row lists them all.
FEW_NAMED = 128
#: So many constraints beside a forest still leave it narrow enough for all rows to share.
FEW_OTHERS = 8


class Forest(NamedTuple):
    """Implications that give each label at most one parent, and a few other constraints."""

    parents: Array  #: (L,), or -1
    others: list[Count]
    pinned: Array  #: the labels that the others name, in order


class SparseConstraints:
    """Each of C constraints allows ``least <= signs @ y <= most``.

    Those on the number of all labels name no label, and are kept apart as ``on_size``.
    """

    def __init__(self, constraints: tuple[Count, ...], tail: Tail) -> None:
        n_labels, self._tail = len(tail.log_odds), tail
        self.on_size = [each for each in constraints if each.counted.sum() == n_labels]
        self.factors = [each for each in constraints if each not in self.on_size]
        self.least_size = max((each.bounds[0] for each in self.on_size), default=0)
        self.most_size = min((each.bounds[1] for each in self.on_size), default=n_labels)
        none = np.empty(0, np.int64)
        entries = (
            np.concatenate([none, *(each.strides for each in self.factors)]),
            np.concatenate([none, *(each.scope for each in self.factors)]),
            np.cumsum([0, *(len(each.scope) for each in self.factors)]),
        )
        #: (L, C): how a constraint's count moves when a label turns on.
        self.signs = sparse.csr_array(entries, (len(self.factors), n_labels)).T.tocsr()
        self._raises, self._lowers = ((self.signs == sign).astype(np.int64) for sign in (1, -1))
        bounds = np.array([each.bounds for each in self.factors], np.int64).reshape(-1, 2)
        self.least, self.most = bounds.T - self._lowers.sum(axis=0)
        #: (L,): whether some constraint names a label.
        self.is_named = np.diff(self.signs.indptr) > 0
        self._breaks_empty = (self.least > 0) | (self.most < 0)

    def obeyed_by(self, on: Matrix) -> Array:
        """Return (n,): whether each of (n, L) sparse sets obeys them all."""
        counts, sizes = (on @ self.signs).tocoo(), on.sum(axis=1)
        rows, which = counts.coords
        breaks = (counts.data < self.least[which]) | (counts.data > self.most[which])
        changes = np.bincount(rows, 1.0 * breaks - self._breaks_empty[which], on.shape[0])
        has_size = (self.least_size <= sizes) & (sizes <= self.most_size)
        return has_size & (changes + self._breaks_empty.sum() == 0)

    @cached_property
    def always_needed(self) -> Array:
        """The labels that every row lists."""
        if self.is_named.sum() <= FEW_NAMED:
            return np.flatnonzero(self.is_named)
        menders = np.flatnonzero(self._breaks_empty @ self._menders)
        return np.union1d(menders, self.forest.pinned) if self.forest else menders

    def needed_beside(self, listed: Matrix) -> Matrix:
        """Return the labels that could mend a constraint which some of (n, L) ``listed`` break."""
        falls, rises = listed @ self._lowers, listed @ self._raises
        falls.data = (falls.data > -self.least[falls.indices]).astype(np.int64)
        rises.data = (rises.data > self.most[rises.indices]).astype(np.int64)
        return (falls + rises) @ self._menders > 0

    @cached_property
    def _menders(self) -> Matrix:
        """(C, L): the labels whose turning on can take a constraint from broken to obeyed."""
        has_least = self.least > -self._lowers.sum(axis=0)
        has_most = self.most < self._raises.sum(axis=0)
        menders = self._raises.multiply(has_least) + self._lowers.multiply(has_most)
        return menders.T.tocsr()

    @cached_property
    def roles(self) -> Array:
        """(L + 1,): equal for labels that the constraints treat alike, and 0 if they name none."""
        keys = np.random.default_rng(0).integers(1, 2**63, len(self.factors))
        return np.append(self.signs @ keys, 0)  # a hash, whose sums wrap around

    @cached_property
    def unnamed_tail(self) -> Tail:
        """The tail without the named labels, which are not independent of each other."""
        log_odds = self._tail.log_odds
        return Tail(np.where(self.is_named, -np.inf, log_odds)) if self.factors else self._tail

    @cached_property
    def _implied(self) -> list[tuple[int, int] | None]:
        return list(map(implication, self.factors))

    @cached_property
    def implications(self) -> tuple[Array, Array]:
        """The (E, 2) edges from b to a where a implies b, and the labels that only those name."""
        pairs = np.array([*filter(None, self._implied)], np.int64).reshape(-1, 2)
        n_edges = np.bincount(pairs.ravel(), minlength=len(self.is_named))
        has_no_other = n_edges == np.diff(self.signs.indptr)
        return pairs[:, ::-1], np.flatnonzero(self.is_named & has_no_other)

    def unlisted_children(self, columns: Array) -> tuple[Array, Array]:
        """Return what the unlisted labels just below each of (n, w) slots add to log Z if it is on.

        Also return the (n,) sums for those at the top. Several parents share a child equally.
        """
        (edges, nested), n_labels = self.implications, len(self.is_named)
        own = np.zeros(n_labels)
        own[nested] = np.logaddexp(0, self._tail.log_odds[nested])
        tops = np.setdiff1d(nested, edges[:, 1])
        parents, children = np.vstack([edges, np.c_[np.full(len(tops), n_labels), tops]]).T
        shares = own[children] / np.bincount(children)[children]
        above = sparse.csr_array((shares, (children, parents)), (n_labels, n_labels + 1))
        rows, slots = np.nonzero(columns != BLANK)
        entries = np.ones(len(rows)), (rows, columns[rows, slots])
        listed = sparse.csr_array(entries, (len(columns), n_labels)) @ above
        places = np.column_stack([columns, np.full(len(columns), n_labels)])
        sums = above.sum(axis=0)[places] - entries_at(listed, np.c_[: len(columns)], places)
        return np.where(columns == BLANK, 0.0, sums[:, :-1]), sums[:, -1]

    @cached_property
    def forest(self) -> Forest | None:
        """The constraints that name labels, if all but a few of them form a forest."""
        n_labels, others = len(self.is_named), []
        parents = np.full(n_labels + 1, -1)
        for factor, pair in zip(self.factors, self._implied, strict=True):
            if pair and parents[pair[0]] < 0:
                parents[pair[0]] = pair[1]
            else:
                others.append(factor)
        far_above = parents
        for _ in range(n_labels.bit_length()):  # only a cycle has no top
            far_above = far_above[far_above]
        pinned = np.unique(np.concatenate([parents[:0], *(each.scope for each in others)]))
        if far_above.max() >= 0 or len(others) > FEW_OTHERS or len(pinned) > FEW_NAMED:
            return None
        return Forest(parents[:-1], others, pinned)

    def on_size_of(self, n_slots: int) -> tuple[Count, ...]:
        """Return the bounds on the size, for so many slots and the variable for other labels."""
        everywhere = np.arange(n_slots + 1), np.ones(n_slots + 1, np.int8)
        return tuple(_bounded(each, *everywhere, *each.bounds) for each in self.on_size)

    def on_forest(self, parents: Array, columns: Array) -> tuple[Count, ...]:
        """Return the constraints on slots, given their (w,) parents or -1 and one row's labels."""
        assert self.forest
        order = np.argsort(columns)
        others = (
            replace(each, scope=order[np.searchsorted(columns[order], each.scope)])
            for each in self.forest.others
        )
        children, counted = np.flatnonzero(parents >= 0), np.array([1, 0], np.int8)
        scopes, values = np.column_stack([children, parents[children]]), np.array([0, 0, -np.inf])
        edges = (
            Count(each, values, counted, "the taxonomy", is_constraint=True) for each in scopes
        )
        return *self.on_size_of(len(parents)), *edges, *others

    def among(self, columns: Array) -> tuple[Count, ...]:
        """Return the constraints on the slots that hold these (m,) labels.

        All other labels are off, and constraints that these labels cannot break are left out.
        """
        found = list(self.on_size_of(len(columns)))
        slots = np.flatnonzero(self.roles[columns])
        signs = self.signs[columns[slots]].tocsc()
        for which in np.union1d(
            np.flatnonzero(np.diff(signs.indptr)), self._breaks_empty.nonzero()
        ):
            own = slice(*signs.indptr[which : which + 2])
            counted = (signs.data[own] > 0).astype(np.int8)
            n_off = len(counted) - counted.sum()
            low, high = self.least[which] + n_off, self.most[which] + n_off
            if low > 0 or high < len(counted):
                scope = slots[signs.indices[own]]
                found.append(_bounded(self.factors[which], scope, counted, low, high))
        return tuple(found)


def _bounded(original: Count, scope: Array, counted: Array, low: int, high: int) -> Count:
    counts = np.arange(min(max(low, 0) if high >= len(scope) else high + 1, len(scope)) + 1)
    values = np.where((low <= counts) & (counts <= high), 0.0, -np.inf)
    return Count(scope, values, counted, original.name, is_constraint=True)


sparse_constraints = lru_cache(maxsize=8)(SparseConstraints)
