"""The two classic passes over chains, trees and forests."""

from labelgraph.inference.backends.circuit.planning import plan_for
from labelgraph.inference.engines.junction_tree import JunctionTree
from labelgraph.inference.queries import SEARCH_QUERIES
from labelgraph.potentials import Potentials


class _ForestEngine(JunctionTree):
    """A forest is its own junction tree."""

    def objection(self, potentials: Potentials) -> str | None:
        if (width := plan_for(potentials.without_constraints()).treewidth) > 1:
            return f"it needs a chain, a tree or a forest, and this graph's treewidth is {width}"
        return super().objection(potentials)


class Viterbi(_ForestEngine):
    """The exact best set, or k best, on a chain, a tree or a forest, in time linear in L.

    References
    ----------
    Viterbi (1967), Error bounds for convolutional codes and an asymptotically optimum decoding
    algorithm.

    Examples
    --------
    >>> from labelgraph import LabelGraph, Potentials, infer
    >>> potentials = Potentials.pairwise(LabelGraph.chain(3), [[2.0, -1.0, -1.0]], [1.5, 0.5])
    >>> infer(potentials, "viterbi").map()
    array([[1, 1, 0]], dtype=int8)
    """

    name = "viterbi"

    def answers(self, query: str) -> bool:
        return query in SEARCH_QUERIES


class ForwardBackward(_ForestEngine):
    """Exact marginals, log Z, entropy and samples on a chain, a tree or a forest.

    References
    ----------
    Rabiner (1989), A tutorial on hidden Markov models and selected applications.

    Examples
    --------
    >>> from labelgraph import LabelGraph, Potentials, infer
    >>> potentials = Potentials.pairwise(LabelGraph.chain(2), [[0.0, 0.0]], [0.693147180560])
    >>> infer(potentials, "forward_backward").marginals()
    array([[0.6, 0.6]])
    """

    name = "forward_backward"

    def answers(self, query: str) -> bool:
        return query not in SEARCH_QUERIES
