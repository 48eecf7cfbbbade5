"""Splitting each label's bucket of factors into mini-buckets of a bounded width."""

from functools import partial
from typing import NamedTuple

import numpy as np

from labelgraph._base.jit import plain
from labelgraph._base.types import Array
from labelgraph.graph.elimination import elimination_order
from labelgraph.potentials import Count, Potentials, Table, Term
from labelgraph.potentials.structure_cache import per_structure

#: A count or a list over more labels than this is not written out as a table.
MAX_EXPANDED = 12
#: Past this width, or on a dense graph, nearly every bucket is split in any order.
MAX_SEARCHED_WIDTH = 48


class Plan(NamedTuple):
    """The mini-buckets, in the order of elimination. Each ``first_`` array delimits ranges.

    Bit 0 of a place in a mini-bucket's table is the label that it eliminates, and the other bits
    are the place in its message. The *store* holds a row's scores, and then the messages.
    """

    order: Array  # (L,)
    first_bucket: Array  # (L + 1,): the mini-buckets of each label of the order
    first_label: Array  # (buckets + 1,), into ``labels``
    labels: Array
    first_place: Array  # (buckets + 1,), into the tables; half of it, into the messages
    first_input: Array  # (buckets + 1,), into ``source`` and ``first_stride``
    source: Array  # where each input begins in the store
    first_stride: Array
    strides: Array  # for each input, how far each bit of its mini-bucket moves it
    n_scores: int

    @property
    def split_labels(self) -> Array:
        """The labels with several mini-buckets. Given their values, the bound is exact."""
        return self.order[np.diff(self.first_bucket) > 1]

    @property
    def operations(self) -> int:
        """The table entries that one pass reads or writes."""
        return int(np.diff(self.first_place) @ (np.diff(self.first_input) + 10))


def is_tabulated(factor: Term) -> bool:
    """Whether a factor enters the buckets. Any other is bounded by its largest entry."""
    return isinstance(factor, Table) or len(factor.scope) <= MAX_EXPANDED


def scores_of(potentials: Potentials) -> Array:
    """Return (n, scores): a table for each label, with its evidence, each pair and each factor."""
    n_rows, known = potentials.n_rows, potentials.known_labels()
    unary = np.stack(
        [np.where(known == 1, -np.inf, 0.0), np.where(known == 0, -np.inf, potentials.unary)], -1
    )
    pairs = np.zeros((n_rows, len(potentials.pairs), 4))
    pairs[..., 3] = potentials.weights
    tables = [
        np.broadcast_to(factor.dense().values, (n_rows, 2 ** len(factor.scope)))
        for factor in filter(is_tabulated, potentials.terms)
    ]
    return plain(np.hstack([unary.reshape(n_rows, -1), pairs.reshape(n_rows, -1), *tables]))


class Limits(NamedTuple):
    """The wide counts, which the proposal keeps within their bounds as it draws labels."""

    counted: Array  # (counts, L): the value of each label that counts; -1 outside the scope
    bounds: Array  # (counts, 2)


def limits_of(potentials: Potentials) -> Limits:
    """Return the limits of the counts that do not enter the buckets."""
    counts = [f for f in potentials.terms if isinstance(f, Count) and not is_tabulated(f)]
    counted = np.full((len(counts), potentials.n_labels), -1, np.int8)
    for own, count in zip(counted, counts, strict=True):
        own[count.scope] = count.counted
    return Limits(counted, np.array([count.bounds for count in counts], np.int64).reshape(-1, 2))


@per_structure
def _order(potentials: Potentials) -> Array:
    scopes = [factor.scope for factor in filter(is_tabulated, potentials.terms)]
    ordered = partial(elimination_order, potentials.n_labels, scopes, edges=potentials.pairs)
    first = ordered()
    is_worth_a_search = first.width < min(MAX_SEARCHED_WIDTH, potentials.n_labels / 2)
    return (ordered(search=True) if is_worth_a_search else first).order


@per_structure
def plan_for(potentials: Potentials, width: int) -> Plan:
    """Return the plan for undirected potentials, with messages over at most ``width`` labels."""
    order = _order(potentials)
    rank = np.argsort(order).tolist()
    # An input is its place in the store, and its labels from the lowest bit up.
    waiting: list[list[tuple[int, list[int]]]] = [[] for _ in order]
    scopes = [[label] for label in range(len(order))] + potentials.pairs.tolist()
    scopes += [factor.scope[::-1].tolist() for factor in filter(is_tabulated, potentials.terms)]
    n_scores = 0
    for scope in scopes:
        waiting[min(rank[label] for label in scope)].append((n_scores, scope))
        n_scores += 2 ** len(scope)
    first_bucket, first_label, first_place, first_input, first_stride = [0], [0], [0], [0], [0]
    labels, source, strides = [], [], []
    for inputs in waiting:
        for members, own_inputs in _partition(inputs, width + 1):
            scope = sorted(members, key=rank.__getitem__)
            for start, read in own_inputs:
                stride_of = {label: 1 << bit for bit, label in enumerate(read)}
                strides += [stride_of.get(label, 0) for label in scope]
                source.append(start)
                first_stride.append(len(strides))
            if len(scope) > 1:
                waiting[rank[scope[1]]].append((n_scores + first_place[-1] // 2, scope[1:]))
            labels += scope
            first_label.append(len(labels))
            first_place.append(first_place[-1] + 2 ** len(scope))
            first_input.append(len(source))
        first_bucket.append(len(first_label) - 1)
    lists = (
        first_bucket,
        first_label,
        labels,
        first_place,
        first_input,
        source,
        first_stride,
        strides,
    )
    return Plan._make(
        [plain(order, np.int64), *(np.array(each, np.int64) for each in lists), n_scores]
    )


def _partition(
    inputs: list[tuple[int, list[int]]], size: int
) -> list[tuple[set[int], list[tuple[int, list[int]]]]]:
    """Put each input, widest first, in the mini-bucket that it adds the fewest labels to."""
    buckets: list[tuple[set[int], list[tuple[int, list[int]]]]] = []
    for each in sorted(inputs, key=lambda each: -len(each[1])):
        scope, best, fewest = set(each[1]), None, size
        for bucket in buckets:
            added = len(scope - bucket[0])
            if added < fewest and (not added or len(bucket[0]) + added <= size):
                best, fewest = bucket, added
        if best is None:
            buckets.append((scope, [each]))
        else:
            best[0].update(scope)
            best[1].append(each)
    return buckets
