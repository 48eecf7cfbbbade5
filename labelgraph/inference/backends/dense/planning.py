"""Finding an elimination on dense tables, and what it costs, before any table is made."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from labelgraph._base.limits import memory_limit
from labelgraph._base.types import Array
from labelgraph.graph import elimination_order
from labelgraph.graph.elimination import Elimination
from labelgraph.inference.backends.dense.buckets import (
    Buckets,
    buckets_of,
    checkpointed,
    depth_first_order,
)
from labelgraph.inference.backends.dense.tables import Scope, Tables, tables_of
from labelgraph.inference.derived.simplification import forced_values, simplified
from labelgraph.labels.sets import distinct_sets
from labelgraph.potentials import UNKNOWN, Potentials, Table
from labelgraph.potentials.conditionals import ClassifierLinks, Links
from labelgraph.potentials.structure_cache import per_structure

#: No order is sought beyond this width, at which one message takes 8 GiB.
MAX_WIDTH = 30
#: A count or a list over no more labels than this is always one table.
SMALL_FACTOR = 4
#: The nanoseconds that simplifying a row and planning for it take, for each label and factor.
SIMPLIFYING = 30_000
#: Past this many bytes, messages are computed twice rather than kept.
KEPT_BYTES = 2**28


class DensePlan(NamedTuple):
    """How to eliminate one structure. Past the memory limit it has no tables, and infinite cost."""

    #: Of the best order found, or ``None`` if each was given up. Past MAX_WIDTH, a lower bound.
    width: int | None = None
    n_bytes: float = np.inf
    #: For the marginals of one row.
    nanoseconds: float = np.inf
    tables: Tables | None = None
    buckets: Buckets | None = None

    def keeping_all(self, n_arenas: int) -> "DensePlan":
        """Return the plan with every message kept, and with memory for so many arenas."""
        if not self.buckets:
            return self
        assert self.tables
        buckets = self.buckets
        if len(buckets.first_of_segment) > 2:
            buckets = buckets_of(self.tables.scopes, buckets.variable)
        more = 8.0 * (n_arenas * buckets.arena_size - self.buckets.arena_size)
        return self._replace(n_bytes=self.n_bytes + more, buckets=buckets)


class Part(NamedTuple):
    """Rows that are solved by one plan."""

    rows: Array
    potentials: Potentials
    plan: DensePlan


def dense_plan(potentials: Potentials, search: bool = True) -> DensePlan:
    """Return the plan for the structure, which makes no use of the evidence."""
    first = _plan(potentials, False, memory_limit())
    if not search:
        return first
    # The search counts entries, which at the very limit may not tell which order fits.
    best = _plan(potentials, True, memory_limit())
    return first if first.buckets and not best.buckets else best


def parts_of(potentials: Potentials) -> Iterator[Part]:
    """Group the rows by their certain labels, and yield each group simplified, with its plan.

    Whether that is worth the planning follows from the structure, and all the rest from the row
    itself. So a row meets the same plan in any batch.
    """
    size = potentials.n_labels + len(potentials.terms)
    if dense_plan(potentials, search=False).nanoseconds < SIMPLIFYING * size:
        yield Part(np.arange(potentials.n_rows), potentials, dense_plan(potentials))
        return
    known = forced_values(potentials)
    group = distinct_sets(np.hstack([known == 0, known == 1]))[1]
    by_group = np.argsort(group, kind="stable")
    for rows in np.split(by_group, np.cumsum(np.bincount(group)))[:-1]:
        whole, own = potentials.take(rows), known[rows[0]]
        part = whole if (own == UNKNOWN).all() else simplified(whole, own)
        # Orders are found by heuristics, which may be less lucky on the smaller graph.
        part = part if dense_plan(part).buckets else whole
        yield Part(rows, part, dense_plan(part))


@per_structure
def _plan(potentials: Potentials, search: bool, limit: float) -> DensePlan:
    edges = potentials.graph.edge_index if potentials.links else potentials.pairs
    # A graph of treewidth w has no more edges than the w largest of L - 1, L - 2, ... add up to.
    least = int(np.searchsorted(np.arange(potentials.n_labels)[::-1].cumsum(), len(edges))) + 1
    if least > MAX_WIDTH:
        return DensePlan(least)
    empty = potentials.take(np.arange(0))  # the plan is kept, and must not keep the rows

    def ordered(n_variables: int, scopes: list[Scope], hint: Array | None = None) -> Elimination:
        pairs = np.array([scope for scope in scopes if len(scope) == 2])
        larger = (scope for scope in scopes if len(scope) > 2)
        return elimination_order(
            n_variables, larger, MAX_WIDTH, edges=pairs, search=search, hint=hint, limit=limit / 4
        )

    # A large count or list is cheaper as one table in a dense graph, and split in a sparse one.
    sizes = [len(factor.scope) for factor in empty.terms if not isinstance(factor, Table)]
    longest, options = max(sizes, default=0), []
    if longest <= MAX_WIDTH:
        tables = tables_of(empty, longest)
        options.append((tables, ordered(tables.n_variables, tables.scopes)))
    if longest > SMALL_FACTOR:
        tables = tables_of(empty, SMALL_FACTOR)
        of_labels = [scope for scope in tables.scopes if max(scope) < empty.n_labels]
        if (base := ordered(empty.n_labels, of_labels)).width <= MAX_WIDTH:
            # A running total that follows the elimination tree crosses few of its edges.
            order = depth_first_order(buckets_of(of_labels, base.order))
            tables = tables_of(empty, SMALL_FACTOR, order)
            options.append(
                (tables, ordered(tables.n_variables, tables.scopes, _along(tables, order)))
            )
    plans = (_costed(tables, order, limit, empty.links) for tables, order in options)
    return min(plans, key=lambda plan: (plan.nanoseconds, plan.n_bytes), default=DensePlan())


def _along(tables: Tables, order: Array) -> Array:
    """Extend an order of the labels: each further variable follows the last label that it meets."""
    turns = np.zeros(tables.n_variables)
    turns[order] = np.arange(len(order))
    for scope in tables.scopes:
        if further := [variable for variable in scope if variable >= len(order)]:
            last = max((turns[label] for label in scope if label < len(order)), default=0)
            turns[further] = np.maximum(turns[further], last + 0.5)
    return np.argsort(turns, kind="stable")


def _costed(tables: Tables, order: Elimination, limit: float, links: Links | None) -> DensePlan:
    if order.width > MAX_WIDTH:
        return DensePlan()
    buckets = buckets_of(tables.scopes, order.order)
    n_filled = float(buckets.start[buckets.n_tables])
    if 8 * buckets.arena_size > min(KEPT_BYTES, limit / 2):
        buckets = checkpointed(buckets_of(tables.scopes, depth_first_order(buckets)))
    n_bytes = 8.0 * buckets.arena_size + (56 if links else 32) * n_filled
    if n_bytes > limit:
        return DensePlan(order.width, n_bytes)
    per_entry = 1000 if isinstance(links, ClassifierLinks) else 30 if links else 10
    filling = per_entry * n_filled + 200 * len(tables.scopes)
    return DensePlan(order.width, n_bytes, 4 * order.n_entries + filling, tables, buckets)
