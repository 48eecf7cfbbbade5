"""The order of label sets, and the tie rule.

Sets whose scores differ by no more than ``TIE`` are tied. Among tied sets the one that comes
first in lexicographic order wins: the one that has a 0 in the first column where they differ.
"""

from collections.abc import Callable

import numpy as np

from labelgraph._base.jit import inline, lean, plain
from labelgraph._base.types import Array
from labelgraph.potentials import UNKNOWN, Potentials

TIE = 1e-9


@inline
def compare_sets(a: Array, b: Array) -> int:
    """Return a negative number if set a comes first, a positive one if b does, else 0."""
    for label in range(len(a)):
        if a[label] != b[label]:
            return a[label] - b[label]
    return 0


@inline
def insert(best: Array, best_scores: Array, candidate: Array, score: float) -> None:
    """Put a set in its place in a (k, L) list that is best first, unless it is there already."""
    place = len(best)
    while place > 0 and score >= best_scores[place - 1] - TIE:
        if score <= best_scores[place - 1] + TIE:
            comparison = compare_sets(candidate, best[place - 1])
            if comparison == 0:
                return
            if comparison > 0:
                break
        place -= 1
    if place == len(best):
        return
    last = place
    while last < len(best) - 1 and best_scores[last] > -np.inf:
        last += 1
    for later in range(last, place, -1):
        best_scores[later] = best_scores[later - 1]
        for label in range(len(candidate)):
            best[later, label] = best[later - 1, label]
    best_scores[place] = score
    for label in range(len(candidate)):
        best[place, label] = candidate[label]


def no_sets(n_rows: int, k: int, n_labels: int) -> tuple[Array, Array]:
    """Return empty lists of the best sets and of their scores."""
    return np.full((n_rows, k, n_labels), UNKNOWN, np.int8), np.full((n_rows, k), -np.inf)


def best_of(candidates: Array, scores: Array, k: int) -> tuple[Array, Array]:
    """Return the k best distinct sets among (n, m, L) candidates, with their scores."""
    best, best_scores = no_sets(len(candidates), k, candidates.shape[-1])
    insert_into(best, best_scores, candidates, scores)
    return best, best_scores


def insert_into(best: Array, best_scores: Array, candidates: Array, scores: Array) -> None:
    """Put (n, m, L) candidates in their places in each row's list of the best sets."""
    _insert_all(plain(candidates, np.int8), plain(scores), best, best_scores)


def best_under(potentials: Potentials, candidates: list[Array], k: int) -> Array:
    """Return the k sets that score best among several (n, m, L) lists of candidates."""
    pooled = np.concatenate(candidates, axis=1)
    return best_of(pooled, potentials.score_sets(pooled), k)[0]


@lean
def _insert_all(candidates: Array, scores: Array, best: Array, best_scores: Array) -> None:
    for row in range(len(candidates)):
        for place in range(candidates.shape[1]):
            if scores[row, place] > -np.inf:
                insert(best[row], best_scores[row], candidates[row, place], scores[row, place])


def first_among_ties(
    solve: Callable[[Array, Array], tuple[Array, Array]],
    evidence: Array,
    sets: Array,
    scores: Array,
) -> Array:
    """Apply the tie rule to a maximiser that breaks ties in its own way.

    ``solve(rows, evidence)`` returns some best sets of those rows under the evidence, and their
    scores. Going through the columns, each label that is on is turned off if that costs nothing.
    """
    sets, free = sets.copy(), evidence == UNKNOWN
    for label in range(sets.shape[1]):
        rows = np.flatnonzero((sets[:, label] == 1) & free[:, label])
        if len(rows):
            trial = np.hstack([sets[rows, :label], evidence[rows, label:]])
            trial[:, label] = 0
            rivals, rival_scores = solve(rows, trial)
            tied = rival_scores >= scores[rows] - TIE
            sets[rows[tied]] = rivals[tied]
    return sets
