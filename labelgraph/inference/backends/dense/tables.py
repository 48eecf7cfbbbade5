"""Potentials as dense tables over binary variables.

The first L variables are the labels. A count or a list of sets that spans many labels becomes small
tables over further variables, the bits of a running total or of a place in the list. The labels
determine those, so they change no sum, no maximum and no entropy.

A table's entries are in lexicographic order of its scope. Each is one of a row's *inputs*: 0, -inf,
each label's score when off and when on, the pair weights, and the entries of the factors.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from labelgraph._base.types import Array
from labelgraph.inference.backends.circuit.compiler import FIRST_LABEL, FORBIDDEN, FREE
from labelgraph.labels.sets import subset_sums
from labelgraph.potentials import Count, Listed, Potentials, Table, Term
from labelgraph.potentials.conditionals import parents_of

Scope = tuple[int, ...]
#: A scope, and a function that lists the input of each entry: planning must not allocate tables.
_Piece = tuple[Scope, Callable[[], Array]]


class Tables(NamedTuple):
    """The tables of one structure. Table j is label j's own, for j below L."""

    n_variables: int
    scopes: list[Scope]
    sources: list[Callable[[], Array]]

    def source(self) -> Array:
        """Return the input of each entry, for all tables side by side."""
        return np.concatenate([make() for make in self.sources])


def tables_of(potentials: Potentials, largest: int, order: Array | None = None) -> Tables:
    """Return the tables, without filling them.

    A count or a list over more than ``largest`` labels is split up. A running total takes its
    labels in ``order``.
    """
    n_labels, pairs = potentials.n_labels, potentials.pairs
    ranks = np.arange(n_labels) if order is None else np.argsort(order)
    pieces: list[_Piece] = []
    first, n_variables = FIRST_LABEL + 2 * n_labels + len(pairs), n_labels
    for label in range(n_labels if potentials.links else 0):
        family = (*parents_of(potentials.graph, label).tolist(), label)
        pieces.append((family, partial(np.arange, first, first + 2 ** len(family))))
        first += 2 ** len(family)
    for factor in potentials.terms:
        if len(factor.scope) <= largest or isinstance(factor, Table):
            pieces.append((tuple(factor.scope.tolist()), partial(_whole, factor, first)))
        else:
            split = list(_split(factor, first, n_variables, ranks))
            n_variables = max(n_variables, *(max(scope, default=0) + 1 for scope, _ in split))
            pieces += split
        first += factor.values.shape[-1]
    scopes = [*zip(range(n_labels)), *zip(*pairs.T.tolist(), strict=True), *(s for s, _ in pieces)]
    own = partial(_labels_and_pairs, n_labels, len(pairs))
    return Tables(n_variables, scopes, [own, *(make for _, make in pieces)])


def inputs_of(potentials: Potentials) -> Array:
    """Return the (n, inputs) scores that fill the tables. Evidence forbids the other value."""
    n_rows, known = potentials.n_rows, potentials.known_labels()
    parts = [
        np.array([0.0, -np.inf]),
        np.where(known == 1, -np.inf, 0.0),
        np.where(known == 0, -np.inf, potentials.unary),
        potentials.weights,
        potentials.tabulated().entry_values(),
    ]
    return np.hstack([np.broadcast_to(part, (n_rows, part.shape[-1])) for part in parts])


def _labels_and_pairs(n_labels: int, n_pairs: int) -> Array:
    of_pairs = np.full((n_pairs, 4), FREE)
    of_pairs[:, 3] = FIRST_LABEL + 2 * n_labels + np.arange(n_pairs)
    return np.append(FIRST_LABEL + np.arange(2 * n_labels).reshape(2, -1).T, of_pairs)


def _whole(factor: Term, first: int) -> Array:
    if isinstance(factor, Count):
        counts = subset_sums(factor.strides).astype(np.int64) + np.sum(factor.counted == 0)
        return first + counts.clip(max=factor.cap)
    entries = first + np.arange(factor.values.shape[-1])
    if not isinstance(factor, Listed):
        return entries
    source = np.full(2 ** len(factor.scope), FORBIDDEN)
    source[factor.sets @ (1 << np.arange(len(factor.scope))[::-1])] = entries
    return source


def _split(factor: Term, first: int, new: int, ranks: Array) -> Iterator[_Piece]:
    """Yield the pieces of a count or a list, numbering their further variables from ``new``."""
    if isinstance(factor, Count):
        return _running_total(factor, first, new, ranks)
    assert isinstance(factor, Listed)
    return _place_in_list(factor, first, new)


def _running_total(factor: Count, first: int, new: int, ranks: Array) -> Iterator[_Piece]:
    """Yield a table for each label, over the total before it, the label, and the total after it."""
    top = min(factor.cap, factor.bounds[1])
    before: Scope = ()
    for seen, place in enumerate(np.argsort(ranks[factor.scope]), 1):
        is_last = seen == len(factor.scope)
        after = () if is_last else tuple(range(new, new + min(seen, top).bit_length()))
        step = partial(_step, factor, place, len(before), len(after), first if is_last else None)
        yield (*before, int(factor.scope[place]), *after), step
        before, new = after, new + len(after)


def _step(factor: Count, place: int, n_before: int, n_after: int, first: int | None) -> Array:
    totals = np.arange(2**n_before)[:, None] + (np.arange(2) == factor.counted[place])
    totals = totals.clip(max=factor.cap).ravel()
    if first is not None:
        return first + totals
    return np.where(totals[:, None] == np.arange(2**n_after), FREE, FORBIDDEN).ravel()


def _place_in_list(factor: Listed, first: int, new: int) -> Iterator[_Piece]:
    """Yield the scores by place in the list, and a table that ties each label to that place."""
    n_sets = len(factor.sets)
    bits = tuple(range(new, new + max(1, (n_sets - 1).bit_length())))
    places = np.arange(2 ** len(bits))

    def agreement(column: int) -> Array:
        values = factor.sets[places.clip(max=n_sets - 1), column, None]
        return np.where(values == np.arange(2), FREE, FORBIDDEN).ravel()

    yield bits, lambda: np.where(places < n_sets, first + places, FORBIDDEN)
    for column, label in enumerate(factor.scope.tolist()):
        yield (*bits, label), partial(agreement, column)
