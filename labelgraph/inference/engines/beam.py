"""Approximate search that keeps a fixed number of prefixes."""

import numpy as np

from labelgraph.inference.backends.local_log_odds import too_many_labels
from labelgraph.inference.backends.search.breadth_first import frontier_bytes, search_breadth_first
from labelgraph.inference.derived.feasibility import repaired
from labelgraph.inference.derived.k_best import best_of
from labelgraph.inference.engine import Engine
from labelgraph.inference.queries import Answer
from labelgraph.potentials import UNKNOWN, Potentials


class Beam(Engine):
    """Good sets, found by keeping the ``width`` most promising prefixes after each label.

    If the constraints strand every prefix of a row, a short exact search finds it a set.

    Parameters
    ----------
    width : int, default=16
        For ``top_k`` it is at least k.

    References
    ----------
    Kumar, Vembu, Menon and Elkan (2013), Beam search algorithms for multilabel learning.

    Examples
    --------
    >>> from labelgraph import Beam, LabelGraph, Potentials, infer
    >>> chain = Potentials.directed(LabelGraph.chain(2, directed=True), [[0.3, 9.0]], [-9.0])
    >>> infer(chain, Beam(width=2)).map()
    array([[0, 1]], dtype=int8)
    """

    name = "beam"

    def __init__(self, width: int = 16) -> None:
        self.width = width

    def objection(self, potentials: Potentials) -> str | None:
        return too_many_labels(potentials)

    def row_bytes(self, potentials: Potentials, query: str) -> int:
        return frontier_bytes(potentials, self.width)

    def map(self, potentials: Potentials) -> Answer:
        sets, converged = self.top_k(potentials, 1)
        return Answer(sets[:, 0], converged)

    def top_k(self, potentials: Potentials, k: int) -> Answer:
        frontier = search_breadth_first(potentials, max(self.width, k))
        sets, converged = (
            best_of(frontier.sets, frontier.scores, k)[0],
            np.ones(potentials.n_rows, bool),
        )
        stranded = np.flatnonzero(sets[:, 0, 0] == UNKNOWN)
        if len(stranded):
            sets[stranded, 0], converged[stranded] = repaired(
                potentials.take(stranded), sets[stranded, 0]
            )
        return Answer(sets, converged)
