"""The set with the best expected example-based F1 (Dembczyński et al. 2011)."""

from dataclasses import replace
from functools import partial

import numpy as np

from labelgraph._base.types import Array
from labelgraph.inference import Posterior
from labelgraph.inference.auto import choose_engine
from labelgraph.inference.chunks import run
from labelgraph.inference.derived.f1_moments import reciprocal_series
from labelgraph.inference.derived.k_best import TIE
from labelgraph.inference.queries import Answer
from labelgraph.labels.sets import largest
from labelgraph.potentials import UNKNOWN, Count, Potentials
from labelgraph.potentials.factors import count_of_labels_on

#: The gains for this many sizes come from one matrix product.
SIZES_AT_ONCE = 8


def best_f1_sets(posterior: Posterior) -> Array:
    """Return the allowed (n, L) sets with the best expected F1; two empty sets score 1."""
    return posterior.ask("f1_moments", then=partial(_maximise, seed=posterior.seed))


def _maximise(potentials: Potentials, moments: Array, seed: int) -> Answer:
    """Among sets of k labels F1 is linear, so the best of them has the k largest gains."""
    n_rows, _, n_labels = moments.shape
    rates, weights = reciprocal_series(n_labels)
    earnings = 2 * weights * np.exp(-rates * np.arange(n_labels + 1)[:, None])  # (k, rates)
    # Even with every true label among its k, a set scores only this.
    ceilings = earnings @ (moments @ np.ones(n_labels)).T
    sets = np.zeros((n_rows, n_labels), np.int8)
    best = np.where(potentials.obeyed_by(sets[:, None])[:, 0], 1 - ceilings[0] / 2, -1.0)
    unproved_bound = np.full(n_rows, -np.inf)  # the most that an unfinished search could find
    largest_size = min(
        (constraint.bounds[1] for constraint in _on_size(potentials)), default=n_labels
    )
    for first in range(1, largest_size + 1, SIZES_AT_ONCE):
        rows = np.flatnonzero(ceilings[first] > best + TIE)
        if not len(rows):
            break
        some = moments if len(rows) == n_rows else moments[rows]
        gains = earnings[first : min(first + SIZES_AT_ONCE, largest_size + 1)] @ some
        sizes = np.arange(first, first + gains.shape[1])
        tops = np.sort(gains)[..., : -sizes[-1] - 1 : -1]
        bounds = np.einsum("nsl,sl->ns", tops, np.arange(sizes[-1]) < sizes[:, None])
        reached = _reached(potentials, rows, gains, sizes, bounds)
        for place, k in enumerate(sizes):
            # The sizes below one whose higher bound is reached need no sets.
            rivals = reached[:, place:].max(axis=1)
            bound = bounds[:, place]
            hopeful = np.flatnonzero((bound > best[rows] + TIE) & (bound >= rivals - TIE))
            if len(hopeful):
                own, own_gains = rows[hopeful], gains[hopeful, place]
                chosen, proved = _best_of_size(potentials, own, own_gains, k, seed)
                np.maximum.at(unproved_bound, own[~proved], bound[hopeful[~proved]])
                values = np.where(chosen[:, 0] == UNKNOWN, -1.0, (own_gains * chosen).sum(axis=1))
                better = values > best[own] + TIE
                sets[own[better]], best[own[better]] = chosen[better], values[better]
    sets[np.isnan(ceilings[0]) | (best < -0.5)] = UNKNOWN
    return Answer(sets, unproved_bound <= best + TIE)


def _reached(
    potentials: Potentials, rows: Array, gains: Array, sizes: Array, bounds: Array
) -> Array:
    """Keep the (n, sizes) bounds that an allowed set reaches. Each row's highest is checked."""
    if not potentials.conditioned:
        return bounds
    reached, highest = np.full(bounds.shape, -np.inf), bounds.argmax(axis=1)
    for place in np.unique(highest):
        own = np.flatnonzero(highest == place)
        chosen = largest(int(sizes[place]), gains[own, place].round(12))
        own = own[_obeys(potentials, rows[own], chosen)]
        reached[own, place] = bounds[own, place]
    return reached


def _obeys(potentials: Potentials, rows: Array, sets: Array) -> Array:
    """Return whether each of these rows allows its set."""
    some = potentials if potentials.clamps is None else potentials.take(rows)
    return some.obeyed_by(sets[:, None])[:, 0]


def _on_size(potentials: Potentials) -> list[Count]:
    """Return the constraints on how many of all the labels are on."""
    return [
        constraint
        for constraint in potentials.constraints
        if constraint.counted.sum() == potentials.n_labels
    ]


def _best_of_size(potentials: Potentials, rows: Array, gains: Array, k: int, seed: int) -> Answer:
    """Return the allowed sets of k labels with the largest total gain in some rows."""
    chosen = largest(k, gains.round(12))  # rounding errors must not break ties
    proved = np.ones(len(rows), bool)
    if not potentials.conditioned:
        return Answer(chosen, proved)
    broken = np.flatnonzero(~_obeys(potentials, rows, chosen))
    if len(broken):
        constraints = potentials.take(rows).under_same_constraints(gains)
        # One factor says "exactly k" in place of those on size; two would multiply the cost.
        on_size = _on_size(constraints)
        allowed = (np.arange(k + 2) == k) & all(constraint.possible[k] for constraint in on_size)
        only_k = count_of_labels_on(
            np.arange(constraints.n_labels), np.where(allowed, 0.0, -np.inf)
        )
        others = (constraint for constraint in constraints.terms if constraint not in on_size)
        sized = replace(
            constraints.take(broken), terms=(*others, replace(only_k, is_constraint=True))
        )
        chosen[broken], proved[broken] = run(choose_engine(sized, "map", seed), "map", sized)
    return Answer(chosen, proved)
