"""Queries that follow from a simpler query, asked again with some labels as evidence."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from labelgraph._base.types import Array
from labelgraph.inference.chunks import CHUNK_BYTES, in_chunks, run
from labelgraph.inference.derived.k_best import best_of, insert_into, no_sets
from labelgraph.inference.engine import Engine
from labelgraph.inference.queries import Answer
from labelgraph.potentials import UNKNOWN, Potentials


def with_evidence(potentials: Potentials, rows: Array, evidence: Array) -> Potentials:
    """Return some rows, perhaps repeated, under new (len(rows), L) evidence."""
    return replace(potentials.take(rows), clamps=evidence)


def _copy_bytes(potentials: Potentials) -> int:
    """The memory that a copy of one row for each of its unknown labels takes."""
    n_values = 2 * potentials.n_labels + potentials.row_size
    n_copies = np.count_nonzero(potentials.known_labels() == UNKNOWN, axis=1).max(initial=0) + 1
    return min(CHUNK_BYTES, 8 * n_values * int(n_copies))


def top_k_by_partition(
    maximise: Callable[[Potentials], tuple[Array, Array]], potentials: Potentials, k: int
) -> Answer:
    """Return the k best sets, given a function for the best set and its score (Lawler 1972).

    Once a set is taken, the sets that it stood for are split by the first column in which they
    differ from it, and the best of each part becomes a candidate.
    """
    columns = np.arange(potentials.n_labels)

    def solve(chunk: Potentials) -> Answer:
        known = chunk.known_labels()
        first, first_score = maximise(chunk)
        best, scores = best_of(first[:, None], first_score[:, None], k)
        for rank in range(k - 1):
            taken = best[:, rank]
            if (taken[:, 0] == UNKNOWN).all():
                break
            last_fixed = (best[:, :rank] != taken[:, None]).argmax(axis=2).max(axis=1, initial=-1)
            splits = (columns > last_fixed[:, None]) & (known == UNKNOWN) & (taken != UNKNOWN)
            rows, flips = np.nonzero(splits)
            if not len(rows):
                continue
            evidence = np.where(columns <= flips[:, None], taken[rows], known[rows])
            evidence[np.arange(len(rows)), flips] ^= 1
            places = np.arange(len(rows)) - np.searchsorted(rows, rows)
            parts, part_scores = no_sets(len(best), places.max() + 1, len(columns))
            parts[rows, places], part_scores[rows, places] = maximise(
                with_evidence(chunk, rows, evidence)
            )
            insert_into(best, scores, parts, part_scores)
        return Answer(best, np.ones(len(best), bool))

    return in_chunks(solve, potentials, _copy_bytes(potentials))


def pair_marginals_by_conditioning(engine: Engine, potentials: Potentials) -> Answer:
    """Return P(y_j = 1, y_k = 1) as P(y_j = 1)·P(y_k = 1 | y_j = 1)."""

    def solve(chunk: Potentials) -> Answer:
        marginals, converged = run(engine, "marginals", chunk)
        rows, labels = np.nonzero(marginals > 0)
        pairs = np.zeros((*marginals.shape, chunk.n_labels)) * marginals[..., None]
        if len(rows):
            evidence = chunk.known_labels()[rows]
            evidence[np.arange(len(rows)), labels] = 1
            given = run(engine, "marginals", with_evidence(chunk, rows, evidence))
            pairs[rows, labels] = marginals[rows, labels, None] * np.nan_to_num(given.value)
            converged[rows[~given.converged]] = False
        return Answer((pairs + pairs.transpose(0, 2, 1)) / 2, converged)

    return in_chunks(solve, potentials, _copy_bytes(potentials))
