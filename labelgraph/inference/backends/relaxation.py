"""Turning what is forbidden into a penalty, so that a Markov chain can pass through it."""

from typing import NamedTuple

import numpy as np

from labelgraph._base.types import Array
from labelgraph.potentials import Count, Potentials, Term


class Relaxation(NamedTuple):
    """Finite scores, less a penalty for each violation. Allowed sets keep their scores."""

    weights: Array  # (n or 1, E)
    pair_violations: Array
    #: (n or 1, entries): tables are dense, and a count has an entry for every number.
    entries: Array
    entry_violations: Array
    first_entry: Array  # (factors + 1,)
    #: (n,): the most that flipping one label can change the finite scores by.
    influence: Array

    def scores(self, penalty: Array) -> tuple[Array, Array]:
        """Return the (n, E) weights and (n, entries) entries under (n,) penalties."""
        return (
            (self.weights - penalty[:, None] * self.pair_violations).astype(np.float32),
            (self.entries - penalty[:, None] * self.entry_violations).astype(np.float32),
        )

    @property
    def forbids(self) -> Array:
        """(n or 1,): whether a row has anything to violate."""
        return np.asarray(self.pair_violations.any(axis=1) | self.entry_violations.any(axis=1))


def relax(potentials: Potentials) -> Relaxation:
    """Return the relaxation of undirected potentials."""
    weights = np.atleast_2d(potentials.weights)
    excluded = np.isneginf(weights)
    weights = np.where(excluded, 0.0, weights)
    influence = np.abs(np.nan_to_num(potentials.unary, neginf=0.0))
    for ends in potentials.pairs.T:
        np.add.at(influence.T, ends, np.abs(weights).T)
    n_rows = 1 if all(factor.shared for factor in potentials.terms) else potentials.n_rows
    entries, violations = [np.empty((n_rows, 0))], [np.empty((n_rows, 0))]
    for factor in potentials.terms:
        values, distances = _relaxed(factor)
        influence[:, factor.scope] += np.ptp(values, axis=1)[:, None]
        entries.append(np.broadcast_to(values, (n_rows, values.shape[1])))
        violations.append(np.broadcast_to(distances, (n_rows, values.shape[1])))
    first_entry = np.cumsum([values.shape[1] for values in entries])
    flat = np.hstack(entries), np.hstack(violations)
    return Relaxation(weights, excluded, *flat, first_entry, influence.max(axis=1))


def _relaxed(factor: Term) -> tuple[Array, Array]:
    """Return a factor's finite values, and how far each entry is from being allowed."""
    if isinstance(factor, Count):
        counts = np.arange(len(factor.scope) + 1)
        values = np.atleast_2d(factor.values)[:, counts.clip(max=factor.cap)]
        allowed = values > -np.inf
        below = np.maximum.accumulate(np.where(allowed, counts, -len(counts)), axis=1)
        above = np.minimum.accumulate(np.where(allowed, counts, 2 * len(counts))[:, ::-1], axis=1)
        distances = np.minimum(counts - below, above[:, ::-1] - counts)
    else:
        values = np.atleast_2d(factor.dense().values)
        allowed = values > -np.inf
        distances = ~allowed
    least = np.nan_to_num(values.min(axis=1, where=allowed, initial=np.inf), posinf=0.0)
    return np.where(allowed, values, least[:, None]), distances
