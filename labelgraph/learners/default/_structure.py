"""Choosing the default model's graph, and the size of its factor on the number of labels."""

from typing import Any, NamedTuple

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from labelgraph._base.types import Array
from labelgraph.graph import LabelGraph, elimination_order
from labelgraph.inference.auto import cheapest_exact
from labelgraph.learners._stacking.calibrated_crf import FieldFitter
from labelgraph.learners.default._edge_evidence import candidate_edges
from labelgraph.potentials import UNKNOWN, Potentials
from labelgraph.solvers.crf.template import blank_potentials, undirected_graph
from labelgraph.solvers.crf.trainer import CRFFit

#: The nanoseconds of exact inference that the CRF may take for one row.
ROW_BUDGET = 60_000
#: Edges that are chosen one by one may bring that to this many for each label, within these
#: limits, or else to this multiple of what it is without them. More gain little, and slow the fit.
LABEL_BUDGET, BUDGET_LIMITS, LEAST_GROWTH = 75, (2700, 12_000), 1.4
#: Sets of more labels than this share one score for their size.
MAX_SIZE = 10
#: An edge that is fitted to more than this is never dropped again.
STRONG = 1.0
#: An edge must be expected to gain this much log-likelihood, and keep the treewidth within this.
LEAST_GAIN, MAX_WIDTH = 0.3, 3
#: The most edges that are tried which would close a cycle.
MAX_CYCLES = 500


class Structure(NamedTuple):
    """Blank potentials, the (E,) prior variances of their weights, and a rough fit."""

    shape: Potentials
    pair_C: Array
    fit: CRFFit


def choose_structure(graph: Any, labels: tuple[Any, ...], fitter: FieldFitter) -> Structure:
    """Return the structure that ``graph=`` asks for."""
    trainer, probabilities = fitter.trainer, fitter.probabilities
    Y, name = trainer.Y, graph if isinstance(graph, str) else ""
    sizes = np.where(Y == UNKNOWN, probabilities, Y).sum(axis=1)
    n_sizes = min(int(np.quantile(sizes, 0.99)) + 2, len(labels) + 1, MAX_SIZE + 1)
    if name == "independent" or len(labels) < 3 or np.median(sizes) >= MAX_SIZE:
        n_sizes = 0
    if name != "auto" or len(labels) <= 20:
        wanted = "full" if name == "auto" else graph
        given = undirected_graph(wanted, Y, probabilities, labels, trainer.row_weights)
        shape = blank_potentials(given, n_sizes=n_sizes)
        if name != "auto" or _cost(shape) <= ROW_BUDGET:
            pair_C = np.full(len(shape.pairs), max(trainer.coupling_C / 2, 1.0))
            return Structure(shape, pair_C, fitter.fit(shape, pair_C, is_rough=True))
    return _sparse_structure(labels, fitter, n_sizes)


def _sparse_structure(labels: tuple[Any, ...], fitter: FieldFitter, n_sizes: int) -> Structure:
    """Fit the factor on the number of labels, and add the edges that it leaves a need for."""

    def shape_of(pairs: Any) -> Potentials:
        return blank_potentials(LabelGraph.from_index(labels, pairs), n_sizes=n_sizes)

    def candidates(shape: Potentials, fit: CRFFit) -> tuple[Array, Array]:
        crf, trainer = fitter.potentials(shape, fit), fitter.trainer
        return candidate_edges(
            crf, trainer.Y, trainer.row_weights, fitter.probabilities, LEAST_GAIN
        )

    if _cost(shape_of([])) > ROW_BUDGET / 2:
        n_sizes = 0
    bare = shape_of([])
    first = fitter.fit(bare, is_rough=True)
    pairs, variances = candidates(bare, first)
    kept = _within_width(len(labels), pairs)
    budget = max(np.clip(LABEL_BUDGET * len(labels), *BUDGET_LIMITS), LEAST_GROWTH * _cost(bare))
    while len(kept) and (cost := _cost(shape_of(pairs[kept]))) > budget:
        kept = kept[: int(len(kept) * np.clip((budget / cost) ** 0.4, 0.5, 0.9))]
    if not len(kept):
        return Structure(bare, np.empty(0), first)
    shape = shape_of(pairs[kept])
    fit = fitter.fit(shape, variances[kept], first, is_rough=True)
    # Two labels that only share a neighbour need no edge, which shows once that has its edges.
    keys = len(labels), 1
    is_needed = np.isin(shape.pairs @ keys, candidates(shape, fit)[0] @ keys)
    is_needed |= np.abs(fit.weights.pairs) > STRONG
    weights, kept = fit.weights._replace(pairs=fit.weights.pairs[is_needed]), kept[is_needed]
    return Structure(shape_of(pairs[kept]), variances[kept], fit._replace(weights=weights))


def _within_width(n_labels: int, pairs: Array) -> Array:
    """Take each of the (P, 2) pairs in turn unless it makes the graph too wide; return places."""
    kept: list[int] = []
    trees, n_cycles = DisjointSet(range(n_labels)), 0
    for place, (a, b) in enumerate(pairs.tolist()):
        if not trees.merge(a, b):
            n_cycles += 1
            if n_cycles > MAX_CYCLES:
                continue
            if elimination_order(n_labels, edges=pairs[[*kept, place]]).width > MAX_WIDTH:
                continue
        kept.append(place)
    return np.array(kept, np.intp)


def _cost(shape: Potentials) -> float:
    return cheapest_exact(shape, "expectations")[0]
