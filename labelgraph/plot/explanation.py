"""One row's marginals and best sets, and its ways through a chain."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
from scipy.special import expit

from labelgraph._base.types import Array, Matrix
from labelgraph.evaluation.unwrap import hierarchy_of, posterior_of, unwrapped
from labelgraph.graph import LabelGraph
from labelgraph.inference import Posterior, infer
from labelgraph.plot.graph_layout.static import along_path, is_path
from labelgraph.potentials import Mixture, Potentials


class Route(NamedTuple):
    """One label set, as a way through a chain."""

    values: Array  # (L,)
    probability: float
    steps: Array | None  # (L,), each conditional's probability of its value; None if undirected


class Routes(NamedTuple):
    """The greedy and the best way through a chain."""

    order: Array  # (L,)
    greedy: Route
    best: Route
    is_proved: bool


@dataclass(frozen=True, eq=False)
class Explanation:
    """One row's posterior.

    Attributes
    ----------
    potentials : Potentials
        Without evidence or constraints.
    marginals : array of shape (L,)
    sets, probabilities : arrays of shape (k, L) and (k,)
        The best sets that are possible, after the one that the method's decision rule predicts.
    routes : Routes, for a chain or a DAG
    approximate : dict
        The engine of each of ``"marginals"`` and ``"top_k"`` that is not exact.
    """

    potentials: Potentials
    marginals: Array
    sets: Array
    probabilities: Array
    routes: Routes | None
    approximate: dict[str, str]


def explanation(
    model: Any, x: Matrix, k: int = 5, evidence: Any = None, constraints: Any = None
) -> Explanation:
    """Describe an X of one row; :func:`labelgraph.plot.explain` has the parameters."""
    model, row = unwrapped(model, x)
    posterior = posterior_of(model, row)
    own = posterior.potentials.without_constraints()
    if constraints is not None:  # the model knows how they combine with its own
        posterior = model.posterior(row, constraints=constraints)
    posterior = posterior.with_potentials(posterior.potentials.given(evidence))

    marginals = posterior.marginals()[0].clip(0, 1)
    sets, probabilities = (values[0] for values in posterior.top_k(k))
    if getattr(model, "decision", None) == "own":
        predicted = _predicted(model, row, evidence, constraints)
        others = (sets != predicted).any(axis=1)
        sets = np.vstack([predicted, sets[others]])[:k]
        probabilities = np.r_[np.exp(posterior.log_prob(predicted)), probabilities[others]][:k]
    n_possible = 1 + np.count_nonzero(probabilities[1:])
    approximate = {
        query: posterior.engine_for(query)
        for query in ("marginals", "top_k")
        if not posterior.is_exact(query)
    }
    return Explanation(
        own,
        marginals,
        sets[:n_possible],
        probabilities[:n_possible],
        _routes(posterior) if hierarchy_of(model) is None else None,
        approximate,
    )


def _predicted(model: Any, row: Matrix, evidence: Any, constraints: Any) -> Array:
    sets = model.predict(row, evidence=evidence, constraints=constraints)
    return ((sets == model.classes_[1])[:, None] if sets.ndim == 1 else sets).astype(np.int8)


def _along_chain(graph: LabelGraph) -> Array | None:
    """Return the labels from one end to the other, if the graph is a chain."""
    if len(graph.edge_index) != graph.n_labels - 1:
        return None
    g = nx.empty_graph(graph.n_labels)
    g.add_edges_from(graph.edge_index.tolist())
    return np.array(along_path(g)) if is_path(g) else None


def _routes(posterior: Posterior) -> Routes | None:
    potentials = posterior.potentials
    graph, conditionals = potentials.graph, potentials.links
    order = graph.topological_order if conditionals else _along_chain(graph)
    if order is None or not len(graph.edge_index) or isinstance(potentials, Mixture):
        return None
    searched = infer(potentials, random_state=posterior.seed)

    def route(sets: Array) -> Route:
        signs = 2 * sets[0] - 1
        steps = (
            expit(signs * conditionals.log_odds_along(sets[None])[0, 0]) if conditionals else None
        )
        return Route(sets[0], float(np.exp(searched.log_prob(sets)[0])), steps)

    greedy, best = route(infer(potentials, "greedy").map()), route(searched.map())
    return Routes(order, greedy, best, searched.is_exact("map"))
