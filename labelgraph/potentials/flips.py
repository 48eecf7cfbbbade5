"""The scores of the label sets that differ from given ones in a single label.

Each part of the score is evaluated only for the labels that it reads, so the L neighbours of a set
together cost about as much as the set itself, times the size of the factors.
"""

from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import sparse

from labelgraph._base.types import Array
from labelgraph.potentials.conditionals import (
    ClassifierLinks,
    Links,
    LogisticLinks,
    log_likelihood,
    parents_of,
)
from labelgraph.potentials.factors import Count, Listed, Term
from labelgraph.potentials.mixture import Mixture
from labelgraph.potentials.potentials import Potentials

#: A classifier is asked about this many flipped parents in one call.
_PARENTS_PER_CALL = 32


class Flips(NamedTuple):
    """Scores of k label sets for each of n rows, and of their neighbours."""

    own: Array  #: (n, k)
    #: (n, k, L): the score once label j is flipped.
    flipped: Array


def flip_scores(potentials: Potentials, sets: Array) -> Flips:
    """Return the scores of (n, k, L) label sets, and of each with each one label flipped.

    Examples
    --------
    >>> from labelgraph import LabelGraph
    >>> potentials = Potentials.pairwise(LabelGraph.chain(2), [[-1.0, 0.5]], [2.0])
    >>> flip_scores(potentials, np.array([[[1, 0]]], np.int8))
    Flips(own=array([[-1.]]), flipped=array([[[0. , 1.5]]]))
    """
    total = _Total(sets.shape)
    if isinstance(potentials, Mixture):
        total.add(slice(None), *_of_members(potentials, sets))
    elif potentials.links:
        for scope, flips in _of_conditionals(potentials.links, sets):
            total.add(scope, *flips)
    else:
        total.add_each(sets, 0.0, potentials.unary)
        _add_pairs(total, potentials, sets)
    for factor in potentials.terms:
        total.add(factor.scope, *_of_factor(factor, sets[..., factor.scope]))
    if (known := potentials.clamps) is not None:
        total.add_each(sets, np.where(known == 1, -np.inf, 0.0), np.where(known == 0, -np.inf, 0.0))
    return total.flips()


class _Total:
    """A sum of scores, and what a flip changes. ``-inf`` is counted apart, so it can be undone."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.score, self.changes = np.zeros(shape[:2]), np.zeros(shape)
        self.n_forbidding, self.count_changes = np.zeros(shape[:2], int), np.zeros(shape, np.int32)

    def add(self, scope: Array | slice, own: Array, flipped: Array) -> None:
        """Add a part's (n, k) scores, and its (n, k, len(scope)) scores after a flip."""
        self._add(scope, own[..., None], flipped)

    def add_each(self, sets: Array, off: Array | float, on: Array) -> None:
        """Add an (n, L) score for each label that is off, and one for each that is on."""
        off, on = np.broadcast_to(off, on.shape)[:, None], on[:, None]
        self._add(slice(None), np.where(sets, on, off), np.where(sets, off, on))

    def _add(self, scope: Array | slice, own: Array, flipped: Array) -> None:
        was, becomes = np.isneginf(own), np.isneginf(flipped)
        if was.any() or becomes.any():
            self.n_forbidding += was.sum(axis=-1)
            self.count_changes[..., scope] += becomes.astype(np.int32) - was
            own, flipped = np.where(was, 0.0, own), np.where(becomes, 0.0, flipped)
        self.score += own.sum(axis=-1)
        self.changes[..., scope] += flipped - own

    def flips(self) -> Flips:
        flipped = self.score[..., None] + self.changes
        flipped[self.count_changes > -self.n_forbidding[..., None]] = -np.inf
        return Flips(np.where(self.n_forbidding > 0, -np.inf, self.score), flipped)


def _of_members(mixture: Mixture, sets: Array) -> Flips:
    if not mixture.balanced:
        raise ValueError("The members of the mixture are not normalised.")

    def weighted(member: Potentials, log_weights: Array) -> Flips:
        own, flipped = flip_scores(member, sets)
        return Flips(own + log_weights[:, None], flipped + log_weights[:, None, None])

    members = map(weighted, mixture.members, mixture.log_weights.T)
    return reduce(lambda total, more: Flips(*map(np.logaddexp, total, more)), members)


def _add_pairs(total: _Total, potentials: Potentials, sets: Array) -> None:
    pairs, weights = potentials.pairs, np.atleast_2d(potentials.weights)[:, None]
    if not len(pairs):
        return
    first, second = sets[..., pairs[:, 0]], sets[..., pairs[:, 1]]
    shape, signs = (len(pairs), sets.shape[-1]), 1 - 2 * sets

    def add(values: Array, sums: Array, changes: Array) -> None:
        sums += ((first & second) * values).sum(axis=-1)
        for ends, partner_is_on in (pairs[:, 0], second), (pairs[:, 1], first):
            ones = np.ones(len(pairs), values.dtype)
            to_labels = sparse.csr_array((ones, ends, np.arange(len(pairs) + 1)), shape)
            pushes = (partner_is_on * values).reshape(-1, len(pairs)) @ to_labels
            changes += signs * pushes.reshape(sets.shape)

    forbidden = np.isneginf(weights)
    add(np.where(forbidden, 0.0, weights), total.score, total.changes)
    if forbidden.any():
        add(forbidden.astype(np.int32), total.n_forbidding, total.count_changes)


def _of_factor(factor: Term, assignments: Array) -> Flips:
    """Return a factor's scores of (n, k, len(scope)) assignments and of their neighbours."""
    if isinstance(factor, Listed):
        own, flipped = _listed_entries(factor.sets, assignments)
    elif isinstance(factor, Count):
        counted = assignments == factor.counted
        counts = counted.sum(axis=-1, keepdims=True)
        own, flipped = counts.clip(max=factor.cap), (counts + 1 - 2 * counted).clip(max=factor.cap)
    else:
        own = factor.entries(assignments)[..., None]
        flipped = own + factor.strides * (1 - 2 * assignments)
    entries = np.concatenate([own, flipped], axis=-1)
    values = np.atleast_2d(factor.values)[:, None]
    scores = np.where(entries < 0, -np.inf, np.take_along_axis(values, entries, axis=-1))
    return Flips(scores[..., 0], scores[..., 1:])


def _listed_entries(listed: Array, assignments: Array) -> tuple[Array, Array]:
    """Return the entries of the assignments, (n, k, 1), and of their neighbours; -1 for none."""
    flat = assignments.reshape(-1, assignments.shape[-1])
    distances = sparse.csr_array(flat).astype(np.int32) @ (-2 * listed.T.astype(np.int32))
    distances += listed.sum(axis=1, dtype=np.int32)
    rows, near = np.nonzero(distances <= 1 - flat.sum(axis=1, dtype=np.int32)[:, None])
    # Where two sets differ in one label, so do the sums of their labels' numbers, by its number.
    numbers = np.arange(1, flat.shape[1] + 1)
    entries = np.full((len(flat), 1 + flat.shape[1]), -1)
    entries[rows, np.abs((flat @ numbers)[rows] - (listed @ numbers)[near])] = near
    entries = entries.reshape(*assignments.shape[:2], -1)
    return entries[..., :1], entries[..., 1:]


def _of_conditionals(conditionals: Links, sets: Array) -> Iterator[tuple[Array, Flips]]:
    """Yield the scope and the scores of each label's conditional."""
    along = conditionals.log_odds_along(sets)
    for label in range(sets.shape[-1]):
        parents, log_odds = parents_of(conditionals.graph, label), along[..., label, None]
        values = sets[..., parents]
        if isinstance(conditionals, LogisticLinks):
            moved = log_odds + (1 - 2 * values) * conditionals.weights[parents, label]
        else:
            assert isinstance(conditionals, ClassifierLinks)
            moved = _ask_with_flips(conditionals, label, parents, values)
        # To flip the label itself is to negate its log-odds.
        every = np.concatenate([log_odds, moved, -log_odds], axis=-1)
        scores = log_likelihood(every, sets[..., label, None])
        yield np.append(parents, label), Flips(scores[..., 0], scores[..., 1:])


def _ask_with_flips(links: ClassifierLinks, label: int, parents: Array, values: Array) -> Array:
    """Return a label's (n, k, parents) log-odds, with each of its parents flipped in turn."""
    log_odds, flips = np.empty(values.shape), np.eye(len(parents), dtype=np.int8)
    for start in range(0, len(parents), _PARENTS_PER_CALL):
        part = slice(start, start + _PARENTS_PER_CALL)
        asked = values[:, :, None] ^ flips[part]
        rows = np.arange(len(values)).repeat(np.prod(asked.shape[1:3]))
        answers = links.log_odds_given(label, parents, rows, asked.reshape(len(rows), -1))
        log_odds[..., part] = answers.reshape(asked.shape[:3])
    return log_odds
