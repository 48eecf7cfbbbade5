"""What evidence, constraints, unary scores and pair weights each make of given label sets."""

from functools import lru_cache

import numpy as np

from labelgraph._base.jit import lean, plain
from labelgraph._base.types import Array
from labelgraph.labels.sets import UNKNOWN
from labelgraph.potentials.factors import Count


def clashes(evidence: Array, sets: Array) -> Array:
    """Return (n, k): whether each of (n or 1, k, L) sets contradicts its row's (n, L) evidence."""
    observed = np.flatnonzero(evidence.max(axis=0, initial=UNKNOWN) != UNKNOWN)
    evidence, sets = evidence[:, observed], sets[..., observed]
    if len(sets) != 1:
        return (sets + evidence[:, None] == 1).any(axis=-1)  # only a 0 and a 1 add up to 1
    wanted = np.hstack([evidence == 0, evidence == 1], dtype=np.float32)
    return wanted @ np.hstack([sets[0] == 1, sets[0] == 0], dtype=np.float32).T > 0


def within_bounds(constraints: tuple[Count, ...], sets: Array) -> Array:
    """Return (n, k): whether each of (n, k, L) sets obeys all the constraints."""
    obeyed = np.ones(sets.shape[:-1], bool)
    flat = plain(sets, np.int8).reshape(obeyed.size, sets.shape[-1])
    _mark_broken(*_side_by_side(constraints), flat, obeyed.reshape(-1))
    return obeyed


@lru_cache(maxsize=32)
def _side_by_side(constraints: tuple[Count, ...]) -> tuple[Array, Array, Array, Array]:
    return (
        np.cumsum([0, *(len(each.scope) for each in constraints)], dtype=np.uint64),
        plain(np.concatenate([each.scope for each in constraints]), np.uint32),
        plain(np.concatenate([each.counted for each in constraints]), np.int8),
        np.array([each.bounds for each in constraints], np.int64),
    )


@lean
def _mark_broken(
    starts: Array, labels: Array, counted: Array, bounds: Array, sets: Array, obeyed: Array
) -> None:
    for place in range(len(sets)):
        for constraint in range(len(bounds)):
            count = 0
            for entry in range(starts[constraint], starts[constraint + 1]):
                count += sets[place, labels[entry]] == counted[entry]
            if not bounds[constraint, 0] <= count <= bounds[constraint, 1]:
                obeyed[place] = False
                break


def unary_scores(unary: Array, sets: Array) -> Array:
    """Return Σ_j unary_j·y_j as (n, k), for (n, L) scores and (n or 1, k, L) sets."""
    if not any(unary.strides) and not unary[:1, :1].any():  # the blank of ``no_unary``
        return np.zeros((len(unary), sets.shape[1]))

    def total(values: Array) -> Array:
        if len(sets) == 1:
            return values @ sets[0].T.astype(np.float64)
        return np.einsum("nkl,nl->nk", sets, values)

    forbidden = np.isneginf(unary)
    if not forbidden.any():
        return total(unary)
    # 0·inf is NaN, so forbidden labels are counted apart.
    return np.where(total(forbidden * 1.0) > 0, -np.inf, total(np.where(forbidden, 0.0, unary)))


def pair_scores(pairs: Array, weights: Array, sets: Array) -> Array:
    """Return Σ weight_jk·y_j·y_k as (n or 1, k), for (E,) or (n, E) weights."""
    weights = np.atleast_2d(weights)
    scores = np.zeros((*np.broadcast_shapes(len(weights), len(sets)), sets.shape[1]))
    _add_pair_scores(plain(pairs, np.int64), plain(weights), plain(sets, np.int8), scores)
    return scores


@lean
def _add_pair_scores(pairs: Array, weights: Array, sets: Array, scores: Array) -> None:
    for row in range(len(scores)):
        row_weights, row_sets = weights[row % len(weights)], sets[row % len(sets)]
        for place in range(len(row_sets)):
            total = 0.0
            for edge in range(len(pairs)):
                both = row_sets[place, pairs[edge, 0]] & row_sets[place, pairs[edge, 1]]
                total += row_weights[edge] if both else 0.0
            scores[row, place] = total
