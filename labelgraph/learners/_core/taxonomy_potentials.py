"""The distribution over label sets that obeys a hierarchy and has given marginals.

It is the one of greatest entropy: a log-odds for each label, under the ``Implies`` constraints.
See Wainwright and Jordan (2008), Graphical models, exponential families, and variational inference.
Where labels with several parents make that too expensive, it is the nearest noisy-OR network.
"""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from labelgraph._base.jit import plain
from labelgraph._base.types import Array
from labelgraph.graph import LabelGraph
from labelgraph.graph.ancestry import adjacency, descendants, without_shortcuts
from labelgraph.inference import infer
from labelgraph.inference.auto import cheapest_exact
from labelgraph.potentials import Potentials
from labelgraph.potentials.components import component_of_each_label
from labelgraph.potentials.conditionals import CERTAIN
from labelgraph.potentials.constraints import implications_of
from labelgraph.potentials.noisy_or import noisy_or

#: A part of the hierarchy with cycles is solved exactly if a pass takes at most this many
#: nanoseconds per row.
ROW_BUDGET = 2e5
MAX_STEPS, TOLERANCE = 60, 1e-4
#: A label is off in at least this share of the cases in which its parent is on.
_LEAST_GAP = 1e-9
#: The multiplicative updates that fit a noisy-OR network's rates.
N_UPDATES = 4


class _Part(NamedTuple):
    """Some labels of a hierarchy."""

    labels: Array
    blank: Potentials  #: their constraints
    edges: Array  #: (E, 2), as places among ``labels``; none that a longer path implies
    #: (E,): the probability of each edge in a random spanning forest; 1 if it is on no cycle.
    shares: Array


def with_marginals(graph: LabelGraph, marginals: Array) -> Potentials:
    """Return potentials with these (n, L) marginals, of which none may exceed an ancestor's.

    The graph's edges are (ancestor, label). Where labels with several parents are so many that
    inference is over ``ROW_BUDGET``, the potentials have the marginals that ``reachable`` gives.

    Examples
    --------
    >>> infer(with_marginals(LabelGraph.chain(2), np.array([[0.3, 0.1]]))).marginals().round(3)
    array([[0.3, 0.1]])
    """
    if not len(graph.edge_index):
        return each_on_its_own(graph, marginals)
    if (plan := _plan(graph, graph.edge_index.tobytes())) is None:
        return nearest_noisy_or(graph, marginals)
    whole, with_cycles = plan
    unary = _tree_log_odds(whole, marginals)
    for part in with_cycles if len(marginals) else ():
        unary[:, part.labels] = _matched(part, marginals[:, part.labels])
    return replace(whole.blank, unary=unary)


def nearest_noisy_or(graph: LabelGraph, marginals: Array) -> Potentials:
    """Return a noisy-OR network whose marginals are near these."""
    rates = _rates(graph, marginals)
    return noisy_or(graph, rates + np.log(-np.expm1(-rates)))


def reachable(graph: LabelGraph, marginals: Array) -> Array:
    """Return the marginals of ``with_marginals``, without inference."""
    if not len(graph.edge_index) or _plan(graph, graph.edge_index.tobytes()):
        return marginals
    return -np.expm1(-_rates(graph, marginals) @ descendants(graph.edge_index, graph.n_labels).T)


def _rates(graph: LabelGraph, marginals: Array) -> Array:
    """Return (n, L) rates whose sum at and below each label is near -log P(that label is off).

    The updates are those of Richardson (1972), for a sum of positive parts.
    """
    below, least = descendants(graph.edge_index, graph.n_labels), expit(-CERTAIN)
    wanted = plain(-np.log1p(-marginals.T.clip(least, 1 - least)))
    own = wanted - adjacency(graph.edge_index, graph.n_labels) @ wanted
    rates = np.maximum(own, 0.05 * np.minimum(wanted, 0.1))
    weights = np.exp(-wanted / 2)  # near certainty, a large change of rate moves little
    pulls, totals = weights * wanted, below.T @ weights
    for _ in range(N_UPDATES):
        rates *= below.T @ (pulls / (below @ rates)) / totals
    return plain(rates.T.clip(least, CERTAIN))


def each_on_its_own(graph: LabelGraph, marginals: Array) -> Potentials:
    """Return the labels' own log-odds under the constraints: a score to decode, not a model."""
    unary = logit(marginals).clip(-CERTAIN, CERTAIN)
    return Potentials(graph, unary, terms=implications_of(graph))


@lru_cache(maxsize=8)
def _plan(graph: LabelGraph, _directions: bytes) -> tuple[_Part, list[_Part]] | None:
    """Return the whole hierarchy and its components with cycles, or None if one is too wide."""
    import networkx

    edges = np.unique(without_shortcuts(graph.edge_index, graph.n_labels), axis=0)
    bridges = set(map(frozenset, networkx.bridges(networkx.Graph(edges.tolist()))))
    on_cycle = np.array([frozenset(edge) not in bridges for edge in edges.tolist()])
    # In the forest, each label keeps one of its parents on cycles.
    shares = 1 / np.where(on_cycle, np.bincount(edges[:, 1], on_cycle)[edges[:, 1]], 1)
    component_of, parts = component_of_each_label(graph.n_labels, edges, []), []
    for component in np.unique(component_of[edges[on_cycle, 0]]):
        labels = np.flatnonzero(component_of == component)
        inside = component_of[edges[:, 0]] == component
        places = np.searchsorted(labels, edges[inside])
        own = _blank(LabelGraph.from_index(len(labels), places))
        if cheapest_exact(own, "marginals")[0] > ROW_BUDGET:
            return None
        parts.append(_Part(labels, own, places, shares[inside]))
    return _Part(np.arange(graph.n_labels), _blank(graph), edges, shares), parts


def _blank(graph: LabelGraph) -> Potentials:
    return each_on_its_own(graph, np.full((1, graph.n_labels), 0.5))


def _tree_log_odds(part: _Part, marginals: Array) -> Array:
    """Return the log-odds that give these marginals on a tree, averaged over spanning forests.

    An edge's table is fixed by its two marginals, and a tree's distribution is the product of its
    labels' marginals and of each edge's table over its two marginals.
    """
    least, (above, below) = expit(-CERTAIN), part.edges.T
    marginals = marginals.clip(least, 1 - least)
    on, off = np.log(marginals), np.log1p(-marginals)
    between = marginals[:, above] - marginals[:, below]
    between = np.log(np.maximum(between, _LEAST_GAP * marginals[:, above]))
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
