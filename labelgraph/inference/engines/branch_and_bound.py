"""Exact search that prunes every prefix that cannot win."""

import numpy as np

from labelgraph.inference.backends.local_log_odds import (
    asks_classifiers,
    log_odds_bytes,
    too_many_labels,
)
from labelgraph.inference.backends.packed_chain import packed_chain
from labelgraph.inference.backends.search.breadth_first import frontier_bytes, search_breadth_first
from labelgraph.inference.backends.search.chain_scan import improve_by_scan
from labelgraph.inference.backends.search.concave_bound import is_dense_pairwise, search_concave
from labelgraph.inference.backends.search.depth_first import search_depth_first
from labelgraph.inference.chunks import row_chunks
from labelgraph.inference.derived.k_best import TIE, best_of, best_under, no_sets
from labelgraph.inference.engine import Engine
from labelgraph.inference.queries import Answer
from labelgraph.potentials import Potentials

#: Asking a classifier about one prefix counts as this many nodes.
CLASSIFIER_NODE = 20
#: The same for a node of the concave relaxation, and for sixteen labels in the scan of a chain.
CONCAVE_NODE, SCAN_NODE = 16, 2
#: A chain is scanned once it has taken this many nodes for each label and each set asked for.
EASY_NODES = 16
#: The scan starts from the sets that a beam of this width finds.
START_WIDTH = 4


class BranchAndBound(Engine):
    """The exact best set, or k best, by search; made for chains of many labels.

    In a directed model a prefix only loses probability, so any prefix that is less probable than
    a complete set can be dropped. In an undirected one the bound adds what the remaining labels
    could gain at best, by a linear relaxation, or by a concave one on a dense graph. Constraints
    are propagated as labels are decided. Logistic conditionals are searched depth first; other
    classifiers are asked once a level about the prefixes of all rows.

    Parameters
    ----------
    budget : int, default=1_000_000
        The most nodes that one row may open in a search. Nodes that take longer count as several.

    References
    ----------
    Dembczyński, Waegeman and Hüllermeier (2012), An analysis of chaining in multi-label
    classification.

    Examples
    --------
    >>> from labelgraph import LabelGraph, Potentials, infer
    >>> chain = Potentials.directed(LabelGraph.chain(2, directed=True), [[0.3, 9.0]], [-9.0])
    >>> infer(chain, "greedy").map(), infer(chain, "branch_and_bound").map()
    (array([[1, 0]], dtype=int8), array([[0, 1]], dtype=int8))
    """

    name = "branch_and_bound"
    exact = True
    budgeted = True

    def __init__(self, budget: int = 1_000_000) -> None:
        self.budget = budget

    def objection(self, potentials: Potentials) -> str | None:
        return too_many_labels(potentials)

    def row_bytes(self, potentials: Potentials, query: str) -> int:
        return (
            frontier_bytes(potentials, START_WIDTH)
            if potentials.normalised
            else log_odds_bytes(potentials)
        )

    def map(self, potentials: Potentials) -> Answer:
        sets, proved = self.top_k(potentials, 1)
        return Answer(sets[:, 0], proved)

    def top_k(self, potentials: Potentials, k: int) -> Answer:
        if not asks_classifiers(potentials):
            return _search_in_stages(potentials, k, self.budget)
        widest = self.budget // (CLASSIFIER_NODE * potentials.n_labels)
        return _widen(potentials, k, max(k, widest))


def _search_in_stages(potentials: Potentials, k: int, budget: int) -> Answer:
    """Try the search that is quickest on most rows, and then another on the rows that it leaves."""
    if is_dense_pairwise(potentials):
        sets, proved = search_concave(potentials, k, budget // CONCAVE_NODE)
        if len(rows := np.flatnonzero(~proved)):
            rest = potentials.take(rows)
            found, proved[rows] = search_depth_first(rest, k, budget)
            sets[rows] = best_under(rest, [sets[rows], found], k)
        return Answer(sets, proved)
    # A scan has to pack the weights first, which is wasted on rows that take few nodes.
    first_budget = EASY_NODES * k * potentials.n_labels
    if not potentials.normalised or budget <= first_budget:
        return search_depth_first(potentials, k, budget)
    sets, proved = search_depth_first(potentials, k, first_budget)
    if not proved.all():
        rows = np.flatnonzero(~proved)
        rest = potentials.take(rows)
        if (chain := packed_chain(rest)) is None:
            sets[rows], proved[rows] = search_depth_first(rest, k, budget)
        else:
            start = best_under(rest, [sets[rows], search_breadth_first(rest, START_WIDTH).sets], k)
            sets[rows], proved[rows] = improve_by_scan(rest, chain, start, budget // SCAN_NODE)
    return Answer(sets, proved)


def _widen(potentials: Potentials, k: int, widest: int) -> Answer:
    """Search with ever wider frontiers, until all that a row's search dropped is proved worse."""
    best, scores = no_sets(potentials.n_rows, k, potentials.n_labels)
    proved, width = np.zeros(potentials.n_rows, bool), k
    while True:
        pending = np.flatnonzero(~proved)
        for chunk in row_chunks(len(pending), frontier_bytes(potentials, width)):
            rows = pending[chunk]
            found = search_breadth_first(potentials.take(rows), width, scores[rows, -1] - TIE)
            candidates = (
                np.hstack([best[rows], found.sets]),
                np.hstack([scores[rows], found.scores]),
            )
            best[rows], scores[rows] = best_of(*candidates, k)
            proved[rows] = found.dropped <= scores[rows, -1] - TIE
        if proved.all() or width == widest:
            return Answer(best, proved)
        width = min(16 * width, widest)
