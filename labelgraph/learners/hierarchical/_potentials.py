"""The distribution over label sets that obeys a hierarchy and has given marginals.

It is the one of greatest entropy: a log-odds for each label, under the ``Implies`` constraints.
See Wainwright and Jordan (2008), Graphical models, exponential families, and variational inference.
"""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from labelgraph._base.types import Array
from labelgraph.graph import LabelGraph
from labelgraph.inference import infer
from labelgraph.inference.auto import cheapest_exact
from labelgraph.potentials import Implies, Potentials
from labelgraph.potentials.components import component_of_each_label
from labelgraph.potentials.conditionals import CERTAIN

#: A part of the hierarchy with cycles is solved exactly if a pass takes at most this many
#: nanoseconds per row.
ROW_BUDGET = 2e5
MAX_STEPS, TOLERANCE = 60, 1e-4
#: A label is off in at least this share of the cases in which its parent is on.
_LEAST_GAP = 1e-9
#: The same on a cycle that is not solved, where the formula's large log-odds do not cancel.
_LEAST_GAP_UNSOLVED = 0.01


class _Part(NamedTuple):
    """Some labels of a hierarchy."""

    labels: Array
    blank: Potentials  #: their constraints
    edges: Array  #: (E, 2), as places among ``labels``; none that a longer path implies
    #: (E,): the probability of each edge in a random spanning forest; 1 if it is on no cycle.
    shares: Array
    on_cycle: Array  #: (E,) bool


def with_marginals(graph: LabelGraph, marginals: Array) -> Potentials:
    """Return potentials with these (n, L) marginals, of which none may exceed an ancestor's.

    The graph's edges are (ancestor, label). The marginals are only approached where labels with
    several parents are so many that exact inference is over ``ROW_BUDGET``.

    Examples
    --------
    >>> infer(with_marginals(LabelGraph.chain(2), np.array([[0.3, 0.1]]))).marginals().round(3)
    array([[0.3, 0.1]])
    """
    if not len(graph.edge_index):
        return each_on_its_own(graph, marginals)
    whole, with_cycles = _plan(graph, graph.edge_index.tobytes())
    gaps = np.where(whole.on_cycle, _LEAST_GAP_UNSOLVED, _LEAST_GAP)
    unary = _tree_log_odds(whole, marginals, gaps)
    for part in with_cycles if len(marginals) else ():
        unary[:, part.labels] = _matched(part, marginals[:, part.labels])
    return replace(whole.blank, unary=unary)


def each_on_its_own(graph: LabelGraph, marginals: Array) -> Potentials:
    """Return the labels' own log-odds under the constraints: a score to decode, not a model."""
    unary = logit(marginals).clip(-CERTAIN, CERTAIN)
    return Potentials(graph, unary).given(
        constraints=[Implies(label, ancestor) for ancestor, label in graph.edges]
    )


@lru_cache(maxsize=8)
def _plan(graph: LabelGraph, _directions: bytes) -> tuple[_Part, list[_Part]]:
    """Return the whole hierarchy, and those of its components that can and must be solved."""
    import networkx

    reduced = networkx.transitive_reduction(networkx.DiGraph(graph.edge_index.tolist()))
    bridges = set(map(frozenset, networkx.bridges(reduced.to_undirected())))
    edges = np.array(sorted(reduced.edges))
    on_cycle = np.array([frozenset(edge) not in bridges for edge in edges.tolist()])
    # In the forest, each label keeps one of its parents on cycles.
    shares = 1 / np.where(on_cycle, np.bincount(edges[:, 1], on_cycle)[edges[:, 1]], 1)
    component_of, parts = component_of_each_label(graph.n_labels, edges, []), []
    for component in np.unique(component_of[edges[on_cycle, 0]]):
        labels = np.flatnonzero(component_of == component)
        inside = component_of[edges[:, 0]] == component
        places = np.searchsorted(labels, edges[inside])
        own = _blank(LabelGraph.from_index(len(labels), places))
        if cheapest_exact(own, "marginals")[0] <= ROW_BUDGET:
            parts.append(_Part(labels, own, places, shares[inside], on_cycle[inside]))
    return _Part(np.arange(graph.n_labels), _blank(graph), edges, shares, on_cycle), parts


def _blank(graph: LabelGraph) -> Potentials:
    return each_on_its_own(graph, np.full((1, graph.n_labels), 0.5))


def _tree_log_odds(part: _Part, marginals: Array, gaps: Array | float = _LEAST_GAP) -> Array:
    """Return the log-odds that give these marginals on a tree, averaged over spanning forests.

    An edge's table is fixed by its two marginals, and a tree's distribution is the product of its
    labels' marginals and of each edge's table over its two marginals.
    """
    least, (above, below) = expit(-CERTAIN), part.edges.T
    marginals = marginals.clip(least, 1 - least)
    on, off = np.log(marginals), np.log1p(-marginals)
    between = marginals[:, above] - marginals[:, below]
    between = np.log(np.maximum(between, gaps * marginals[:, above]))
    shape = len(above), len(part.labels)
    to_above, to_below = (
        sparse.csr_array((part.shares, ends, np.arange(len(ends) + 1)), shape)
        for ends in (above, below)
    )
    return on - off + (between - on[:, above]) @ to_above + (off[:, below] - between) @ to_below


def _matched(part: _Part, marginals: Array) -> Array:
    """Correct each row's log-odds until exact inference gives its marginals.

    A step is the change that would do so on a tree. It always leads down the convex objective
    log Z - log-odds · marginals, and a row in which it overshoots takes a shorter one.
    """

    def measure(unary: Array, rows: Array) -> tuple[Array, Array]:
        posterior = infer(replace(part.blank, unary=unary))
        return posterior.marginals(), posterior.log_partition() - np.vecdot(unary, marginals[rows])

    wanted, rows = _tree_log_odds(part, marginals), np.arange(len(marginals))
    unary, lengths = wanted.copy(), np.ones((len(rows), 1))
    reached, objective = measure(unary, rows)
    for _ in range(MAX_STEPS):
        rows = np.flatnonzero(np.abs(reached - marginals).max(axis=1) > TOLERANCE)
        if not len(rows):
            break
        trial = unary[rows] + lengths[rows] * (wanted[rows] - _tree_log_odds(part, reached[rows]))
        new_marginals, values = measure(trial, rows)
        fell = values < objective[rows]
        lengths[rows] = np.minimum(lengths[rows] * np.where(fell, 1.5, 0.5)[:, None], 2.0)
        kept = rows[fell]
        unary[kept], reached[kept], objective[kept] = trial[fell], new_marginals[fell], values[fell]
    return unary
