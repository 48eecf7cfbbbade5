"""A shortlist as ordinary potentials: one batch for each way that constraints fall on the slots."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from labelgraph._base.types import Array
from labelgraph.graph.edges import grouped
from labelgraph.labels.sets import row_keys
from labelgraph.potentials.factors import Count
from labelgraph.potentials.potentials import Potentials
from labelgraph.potentials.shortlist.shared_forest import shared_forest
from labelgraph.potentials.shortlist.shortlist import Shortlist
from labelgraph.potentials.shortlist.tail import BLANK


class Part(NamedTuple):
    """Some rows of a shortlist."""

    rows: Array  #: (r,)
    #: (r, w): the label of each variable. The last, which stands for all others, is blank.
    columns: Array
    potentials: Potentials


def completed(shortlist: Shortlist, n_likeliest: int) -> Shortlist:
    """List the labels that the constraints may ask for, and some more of the likeliest."""
    constraints = shortlist.sparse_constraints
    if len(always := constraints.always_needed):
        starts = len(always) * np.arange(shortlist.n_rows + 1)
        entries = np.ones(starts[-1], bool), np.tile(always, shortlist.n_rows), starts
        shortlist = shortlist.listing(sparse.csr_array(entries, shortlist.unary.shape))
    shortlist = shortlist.with_likeliest(n_likeliest + constraints.least_size)
    if len(always) == constraints.is_named.sum():
        return shortlist
    needed, n_needed = shortlist.listed, -1
    while needed.nnz > n_needed:
        needed, n_needed = needed + constraints.needed_beside(needed), needed.nnz
    return shortlist.listing(needed)


def parts_of(shortlist: Shortlist, with_others: bool) -> Iterator[Part]:
    """Yield the parts of a completed shortlist. Unless ``with_others``, unlisted labels are off."""
    constraints = shortlist.sparse_constraints
    if not (constraints.factors and shortlist.n_rows):
        factors = constraints.on_size_of(shortlist.columns.shape[1]) if shortlist.n_rows else ()
        yield _part(shortlist, np.arange(shortlist.n_rows), with_others, factors)
        return
    if not shortlist.n_coupled and (forest := constraints.forest):
        layout, parents = shared_forest(shortlist.columns, forest.parents, forest.pinned)
        own = shortlist.with_slots(np.full((shortlist.n_rows, 1), BLANK)).reordered(layout)
        factors = constraints.on_forest(parents, own.columns[0])
        yield _part(own, np.arange(own.n_rows), with_others, factors)
        return
    # Coupled slots are all alike, and so are the others; in order, more rows look the same.
    roles, columns = constraints.roles[shortlist.columns], shortlist.columns
    is_loose = np.broadcast_to(np.arange(roles.shape[1]) >= shortlist.n_coupled, roles.shape)
    order = np.lexsort((roles, roles == 0, columns == BLANK, is_loose), axis=1)
    ordered, kinds = shortlist.reordered(order), row_keys(np.take_along_axis(roles, order, 1))
    kinds = np.unique(kinds, return_inverse=True)[1]
    for rows in grouped(kinds, np.arange(len(kinds)), kinds.max() + 1):
        own = ordered.take(rows)
        yield _part(own, rows, with_others, constraints.among(own.columns[0]))


def _part(own: Shortlist, rows: Array, with_others: bool, factors: tuple[Count, ...]) -> Part:
    constraints, columns = own.sparse_constraints, np.pad(own.columns, [(0, 0), (0, 1)])
    columns[:, -1] = BLANK
    odds = None
    if with_others:
        odds = constraints.unnamed_tail.odds_of_any(own.columns, has_one_other(own))
    return Part(rows, columns, own.over_slots(odds).with_terms(*factors))


def has_one_other(shortlist: Shortlist) -> bool:
    """Whether at most one unlisted label is on, as it must be if a limit is to count them."""
    return shortlist.sparse_constraints.most_size < shortlist.n_labels


def parts_are_exact(shortlist: Shortlist, with_others: bool) -> bool:
    """Whether the parts of a completed shortlist leave out no set that matters."""
    constraints, columns = shortlist.sparse_constraints, shortlist.columns
    n_named = np.count_nonzero(constraints.roles[columns], axis=1)
    if (n_named < constraints.is_named.sum()).any():
        return False
    counts_as_one = constraints.least_size > 1 or 1 < constraints.most_size < shortlist.n_labels
    has_others = ((columns != BLANK).sum(axis=1) < shortlist.n_labels).any()
    return not (with_others and counts_as_one and has_others)
