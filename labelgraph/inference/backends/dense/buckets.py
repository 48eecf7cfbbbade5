"""Which tables are joined at each step of an elimination (Dechter 1999)."""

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
    start: Array  # where each table starts in the arena, and last where the spare room does
    n_tables: int
    n_variables: int
    arena_size: int
    #: Consecutive buckets form segments. The messages from ``arena[overlay]`` on are used within
    #: one segment, and the next writes over them.
    first_of_segment: Array
    overlay: int


def buckets_of(scopes: list[Scope], order: Array) -> Buckets:
    """Return the buckets that eliminate the variables of these tables in ``order``."""
    n_tables, scopes = len(scopes), list(scopes)
    rank = np.argsort(order).tolist().__getitem__
    groups: list[list[int]] = [[] for _ in order]
    for table, scope in enumerate(scopes):
        groups[min(map(rank, scope))].append(table)
    latest: dict[Scope, int] = {}
    spare = 0
    for group in groups:
        scope = tuple(sorted(set().union(*(scopes[table] for table in group)), key=rank)[1:])
        if scope:
            receiver = groups[rank(scope[0])]
            # Messages of one scope pass through each other, so that they need not all be kept.
            if scope in latest:
                receiver.remove(latest[scope])
                group.append(latest[scope])
            receiver.append(len(scopes))
            latest[scope] = len(scopes)
        scopes.append(scope)
        spare = max(spare, sum(2 ** len(scopes[t]) for t in group if len(scopes[t]) <= len(scope)))
    start = np.cumsum([0, *(2 ** len(scope) for scope in scopes)])
    return Buckets(
        np.array(order),
        *_side_by_side(groups),
        *_side_by_side(scopes),
        start,
        n_tables,
        len(order),
        int(start[-1]) + spare,
        np.array([0, len(order)]),
        int(start[-1]),
    )


def checkpointed(buckets: Buckets) -> Buckets:
    """Return the layout of least memory that keeps only the messages between segments.

    The way back then computes the others again, a segment at a time. Along a path of N equal
    messages, that leaves about 2√N of them (Zweig and Padmanabhan 2000).
    """
    n_tables, sizes = buckets.n_tables, 2 ** message_widths(buckets)
    receiver = np.full(len(buckets.start) - 1, -1)
    receiver[buckets.members] = np.repeat(np.arange(len(sizes)), np.diff(buckets.first_member))
    receiver, spare = receiver[n_tables:], buckets.arena_size - int(buckets.start[-1])

    def layout(n_segments: int) -> Buckets:
        segment = (sizes.cumsum() - sizes) * n_segments // sizes.sum()
        is_kept = (receiver < 0) | (segment[receiver] != segment)
        kept, passing = sizes * is_kept, sizes * ~is_kept
        overlay = int(buckets.start[n_tables] + kept.sum())
        before = passing.cumsum() - passing
        within = before - before[np.searchsorted(segment, segment)]
        start = np.where(is_kept, buckets.start[n_tables] + kept.cumsum() - kept, overlay + within)
        end = overlay + int((within + passing).max())
        return buckets._replace(
            start=np.concatenate([buckets.start[:n_tables], start, [end]]),
            arena_size=end + spare,
            first_of_segment=np.flatnonzero(np.diff(segment, prepend=-1, append=-1)),
            overlay=overlay,
        )

    return min(map(layout, range(1, 64)), key=lambda each: each.arena_size)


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
