"""Which tables are joined at each step of an elimination (Dechter 1999)."""

from collections.abc import Callable
from itertools import chain
from typing import NamedTuple

import numpy as np

from labelgraph._base.types import Array
from labelgraph.inference.backends.dense.tables import Scope


class Buckets(NamedTuple):
    """An elimination as index arrays.

    Bucket b adds up its member tables and eliminates ``variable[b]``. That leaves its *message*,
    which is table ``n_tables + b`` and a member of one later bucket, unless its scope is empty.
    A row keeps all tables in one array, its *arena*, with spare room at the end.
    """

    variable: Array  # (B,)
    members: Array  # bucket b has the tables members[first_member[b]:first_member[b + 1]]
    first_member: Array
    scopes: Array  # table t is over scopes[first_in_scope[t]:first_in_scope[t + 1]]
    first_in_scope: Array
    start: Array  # table t is arena[start[t]:start[t + 1]]
    n_tables: int
    n_variables: int
    arena_size: int


def buckets_of(
    scopes: list[Scope],
    order: Array,
    split: Callable[[list[int], list[Scope]], list[list[int]]] | None = None,
) -> Buckets:
    """Return the buckets that eliminate the variables of these tables in ``order``.

    ``split(tables, scopes)`` may divide one variable's tables among several mini-buckets.
    """
    n_tables, scopes = len(scopes), list(scopes)
    rank = np.argsort(order).tolist().__getitem__
    waiting: list[list[int]] = [[] for _ in order]
    for table, scope in enumerate(scopes):
        waiting[min(map(rank, scope))].append(table)
    variables, groups, spare = [], [], 0
    for variable, tables in zip(order.tolist(), waiting, strict=True):
        for group in split(tables, scopes) if split else [tables]:
            bag = sorted(set().union(*(scopes[table] for table in group)), key=rank)
            if len(bag) > 1:
                waiting[rank(bag[1])].append(len(scopes))
            scopes.append(tuple(bag[1:]))
            variables.append(variable)
            groups.append(group)
            spare = max(spare, sum(2 ** len(scopes[t]) for t in group if len(scopes[t]) < len(bag)))
    start = np.cumsum([0, *(2 ** len(scope) for scope in scopes)])
    return Buckets(
        np.array(variables),
        *_side_by_side(groups),
        *_side_by_side(scopes),
        start,
        n_tables,
        len(order),
        int(start[-1]) + spare,
    )


def message_widths(buckets: Buckets) -> Array:
    """Return (B,): how many variables each bucket's message has."""
    return np.diff(buckets.first_in_scope[buckets.n_tables :])


def roots(buckets: Buckets) -> Array:
    """Return the places in the arena of the messages with no variable, which add up to log Z."""
    return buckets.start[buckets.n_tables : -1][message_widths(buckets) == 0]


def depth_first_order(buckets: Buckets) -> Array:
    """Return an order with the same bags, in which each subtree's variables are consecutive."""
    stack, visited = np.flatnonzero(message_widths(buckets) == 0).tolist(), []
    while stack:
        visited.append(bucket := stack.pop())
        members = buckets.members[buckets.first_member[bucket] : buckets.first_member[bucket + 1]]
        stack += (members[members >= buckets.n_tables] - buckets.n_tables).tolist()
    return buckets.variable[visited[::-1]]


def _side_by_side(lists: list[Scope] | list[list[int]]) -> tuple[Array, Array]:
    return np.fromiter(chain.from_iterable(lists), np.int64), np.cumsum([0, *map(len, lists)])
