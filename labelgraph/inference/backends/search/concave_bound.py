"""Branch and bound on a dense pairwise model, by a concave relaxation.

Since y_j² = y_j, the score u·y + y·W·y/2 equals (u + d/2)·y - y·(D - W)·y/2 for any diagonal D.
If D - W is positive semi-definite, that is concave on the unit cube, so every tangent plane bounds
it (Billionnet and Elloumi 2007). Where labels are rare and most pairs repel, this bound is far
below the linear relaxation's, which can put many labels at one half without paying for them.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from labelgraph._base.jit import inline, lean, plain
from labelgraph._base.parallel.threads import stop_if_interrupted
from labelgraph._base.types import Array
from labelgraph.inference.derived.k_best import insert, no_sets
from labelgraph.inference.queries import Answer
from labelgraph.potentials import UNKNOWN, Potentials

#: With fewer labels the linear relaxation is quick enough; with more, D takes too long to find.
MIN_LABELS, MAX_LABELS = 24, 1500
#: On a graph with a smaller share of all possible edges, the linear relaxation is the tighter.
MIN_DENSITY = 0.25
#: The most sweeps of coordinate ascent at one node. Any point gives a true bound.
_SWEEPS = 4
#: After about this many steps the kernel returns to Python, which alone can hear Ctrl-C.
_WORK_BETWEEN_PAUSES = 2**26


class _Stack(NamedTuple):
    """The relaxation at each depth of the search."""

    point: Array  # (L + 1, L): where in the cube it stands
    slope: Array  # (L + 1, L): the gradient there
    free: Array  # (L + 1, L): the labels that are undecided, first in each row
    n_free: Array  # (L + 1,)
    value: Array  # (L + 1,)
    values: Array  # (L,): a whole set


def is_dense_pairwise(potentials: Potentials) -> bool:
    """Whether the potentials are unary scores and many finite weights that all rows share."""
    n_labels, weights = potentials.n_labels, potentials.weights
    return (
        not (potentials.links or potentials.terms)
        and MIN_LABELS <= n_labels <= MAX_LABELS
        and weights.ndim == 1
        and len(weights) >= MIN_DENSITY * n_labels * (n_labels - 1) / 2
        and 1e-100 < np.abs(weights).max() < 1e100
    )


def search_concave(potentials: Potentials, k: int, budget: int) -> Answer:
    """Return the k best sets that ``budget`` nodes per row find, and whether they are proved."""
    n_rows, n_labels = potentials.unary.shape
    curvature = _curvature(potentials.coupling_matrix().tobytes(), n_labels)
    stack = _Stack(
        np.empty((n_labels + 1, n_labels)),
        np.empty((n_labels + 1, n_labels)),
        np.empty((n_labels + 1, n_labels), np.uint32),
        np.empty(n_labels + 1, np.int64),
        np.empty(n_labels + 1),
        np.empty(n_labels, np.int8),
    )
    unary, known = plain(potentials.unary), plain(potentials.known_labels(), np.int8)
    (best, scores), proved = no_sets(n_rows, k, n_labels), np.empty(n_rows, bool)
    row = 0
    while row < n_rows:
        stop_if_interrupted()
        row = _search_rows(curvature, unary, known, stack, budget, row, best, scores, proved)
    return Answer(best, proved)


@lru_cache(maxsize=4)
def _curvature(couplings: bytes, n_labels: int) -> Array:
    """Return a positive definite D - W whose trace is nearly the least.

    D holds the multipliers of the dual problem, which is to maximise Σ W_jk·v_j·v_k over unit
    vectors. That is solved roughly, in low rank (Burer and Monteiro 2003), and D is then shifted.
    """
    weights = np.frombuffer(couplings).reshape(n_labels, n_labels)
    spectrum = np.linalg.eigvalsh(weights)
    vectors = np.random.default_rng(0).normal(size=(n_labels, 20))
    for _ in range(200):
        vectors = weights @ vectors - spectrum[0] / 2 * vectors
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    curvature = np.diag((weights @ vectors * vectors).sum(axis=1)) - weights
    shift = 1e-6 * spectrum[-1] - np.linalg.eigvalsh(curvature)[0]
    return plain(curvature + shift * np.eye(n_labels))


@lean
def _search_rows(
    curvature: Array,
    unary: Array,
    known: Array,
    stack: _Stack,
    budget: int,
    first_row: int,
    best: Array,
    scores: Array,
    proved: Array,
) -> int:
    """Search rows from ``first_row`` on, for a fraction of a second. Return the next row."""
    work = 0
    for row in range(first_row, len(best)):
        if work > _WORK_BETWEEN_PAUSES:
            return row
        _enter_row(curvature, unary[row], known[row], stack)
        n_opened = _search(curvature, unary[row], stack, budget, best[row], scores[row])
        proved[row] = n_opened <= budget
        work += n_opened * len(curvature)
    return len(best)


@lean
def _enter_row(curvature: Array, unary: Array, known: Array, stack: _Stack) -> None:
    point, slope = stack.point[0], stack.slope[0]
    for label in range(len(unary)):
        point[label], slope[label] = 0.0, unary[label] + curvature[label, label] / 2
    stack.n_free[0], stack.value[0] = 0, 0.0
    for label in range(len(unary)):
        if known[label] == 1:
            stack.value[0] += _move(curvature, point, slope, label, 1.0)
        elif known[label] == UNKNOWN and unary[label] > -np.inf:
            stack.free[0, stack.n_free[0]] = label
            stack.n_free[0] += 1


@lean
def _search(
    curvature: Array, unary: Array, stack: _Stack, budget: int, best: Array, scores: Array
) -> int:
    """Return how many nodes were opened, which exceeds the budget if that ran out."""
    depth, trace = 0, 0.0
    for label in range(len(unary)):
        trace += curvature[label, label]
    for n_opened in range(1, budget + 1):
        if n_opened == max(budget // 8, 128) and depth > 2 * np.log2(budget):
            break  # so many branches are still waiting that the rest of the budget will not do
        point, slope = stack.point[depth], stack.slope[depth]
        free = stack.free[depth, : stack.n_free[depth]]
        # The margin covers ties, and the rounding that the running values gather.
        floor = scores[-1] - 1e-8 * (1 + abs(scores[-1])) - 1e-12 * trace
        value, bound = _ascend(curvature, point, slope, free, stack.value[depth], floor)
        n_free = 0
        if bound > floor:
            insert(best, scores, stack.values, _score(curvature, unary, point, stack.values))
            n_free = _keep_doubtful(point, slope, free, bound - floor)
        if not n_free:
            if not depth:
                return n_opened
            depth -= 1
            continue
        # The label takes its nearer value at the next depth, and the other at this, which waits.
        label, below = free[n_free - 1], depth + 1
        nearer = point[label] > 0.5
        for other in range(len(point)):
            stack.point[below, other], stack.slope[below, other] = point[other], slope[other]
        for place in range(n_free):
            stack.free[below, place] = free[place]
        for child in depth, below:
            moved = stack.point[child], stack.slope[child]
            target = 1.0 if nearer == (child == below) else 0.0
            stack.value[child] = value + _move(curvature, *moved, label, target)
            stack.n_free[child] = n_free - 1
        depth = below
    return budget + 1


@inline
def _move(curvature: Array, point: Array, slope: Array, label: int, target: float) -> float:
    """Move one coordinate, and return what the relaxation gains."""
    step = target - point[label]
    if step == 0.0:
        return 0.0
    row = curvature[label]
    gain, point[label] = step * (slope[label] - step * row[label] / 2), target
    for other in range(len(slope)):
        slope[other] -= step * row[other]
    return gain


@inline
def _ascend(
    curvature: Array, point: Array, slope: Array, free: Array, value: float, floor: float
) -> tuple[float, float]:
    """Climb until the top is known to be above or below the floor. Return the value and bound."""
    for _ in range(_SWEEPS):
        for label in free:
            if point[label] > 0.0 or slope[label] > 0.0:
                target = point[label] + slope[label] / curvature[label, label]
                value += _move(curvature, point, slope, label, min(max(target, 0.0), 1.0))
        bound = value
        for label in free:
            bound += max(slope[label], 0.0) - slope[label] * point[label]
        if bound <= floor or value > floor:
            break
    return value, bound


@inline
def _keep_doubtful(point: Array, slope: Array, free: Array, slack: float) -> int:
    """Fix the labels whose other value would use up the slack, and count those that are left.

    They come first in ``free``, and the one that is nearest to being on comes last among them.
    """
    n_kept = likeliest = 0
    for label in free:
        if point[label] != (slope[label] > 0) or abs(slope[label]) < slack:
            free[n_kept] = label
            if point[label] > point[free[likeliest]]:
                likeliest = n_kept
            n_kept += 1
    if n_kept:
        free[likeliest], free[n_kept - 1] = free[n_kept - 1], free[likeliest]
    return n_kept


@inline
def _score(curvature: Array, unary: Array, point: Array, values: Array) -> float:
    """Write the set nearest to a point to ``values``, and return its score, computed afresh."""
    score = 0.0
    for label in range(len(values)):
        values[label] = point[label] > 0.5
        if values[label]:
            score += unary[label]
            for earlier in range(label):
                score -= values[earlier] * curvature[label, earlier]
    return score
