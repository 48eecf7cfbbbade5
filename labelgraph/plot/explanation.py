"""The numbers that explain one row's prediction."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from labelgraph._base.types import Array, Matrix
from labelgraph.evaluation.unwrap import hierarchy_of, posterior_of, unwrapped
from labelgraph.graph import LabelGraph
from labelgraph.inference import Posterior, infer
from labelgraph.plot.graph_layout.static import along_path, is_path
from labelgraph.potentials import Count, Listed, Mixture, Potentials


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
    from_features, from_labels : arrays of shape (L,)
        A label's log-odds with all others off, and what the others add to make the log-odds of
        its marginal. The first is NaN if the model scores only whole sets; the second is then all
        of it, and is NaN for a marginal of 0 or 1.
    routes : Routes, for a chain or a DAG
    approximate : dict
        The engine of each of ``"marginals"`` and ``"top_k"`` that is not exact.
    """

    potentials: Potentials
    marginals: Array
    sets: Array
    probabilities: Array
    from_features: Array
    from_labels: Array
    routes: Routes | None
    approximate: dict[str, str]


def explanation(
    model: Any, x: Matrix, k: int = 5, evidence: Any = None, constraints: Any = None
) -> Explanation:
    """Return the numbers behind :func:`labelgraph.plot.explain`, which has the parameters."""
    model, row = unwrapped(model, _as_row(x))
    posterior = posterior_of(model, row)
    own = posterior.potentials.without_constraints()
    if own.n_rows != 1:
        raise ValueError(f"explain takes one row of X; got {own.n_rows}.")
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
    alone = _log_odds_alone(own)
    total = np.where((marginals > 0) & (marginals < 1), logit(marginals), np.nan)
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
        alone,
        total - np.nan_to_num(alone),
        _routes(posterior) if hierarchy_of(model) is None else None,
        approximate,
    )


def _predicted(model: Any, row: Matrix, evidence: Any, constraints: Any) -> Array:
    sets = model.predict(row, evidence=evidence, constraints=constraints)
    return ((sets == model.classes_[1])[:, None] if sets.ndim == 1 else sets).astype(np.int8)


def _as_row(x: Matrix) -> Matrix:
    if hasattr(x, "to_frame"):
        return x.to_frame().T.infer_objects()
    if sparse.issparse(x):
        return x.reshape(1, -1) if x.ndim == 1 else x
    if isinstance(x, str):
        return [x]
    is_vector = np.ndim(x) == 1 and np.asarray(x).dtype.kind != "U"
    return np.asarray(x)[None] if is_vector else x


def _log_odds_alone(potentials: Potentials) -> Array:
    """Return each label's log-odds while all others are off, apart from a factor on set size."""
    n_labels = potentials.n_labels
    if isinstance(potentials, Mixture):
        members = np.array([_log_odds_alone(member) for member in potentials.members])
        usable = members[~np.isnan(members).all(axis=1)]
        return usable.mean(axis=0) if len(usable) else members[0]
    if potentials.links:
        return potentials.links.log_odds_along(np.zeros((1, 1, n_labels), np.int8))[0, 0]
    none_then_each = np.eye(n_labels + 1, n_labels, -1, np.int8)[None]
    log_odds = potentials.unary[0].copy()
    for factor in potentials.terms:
        if isinstance(factor, Listed) and len(factor.scope) == n_labels and factor.forbids:
            return np.full(n_labels, np.nan)
        if not isinstance(factor, Count):
            scores = factor.score(none_then_each)[0]
            with np.errstate(invalid="ignore"):  # both may be forbidden
                log_odds[factor.scope] += scores[1 + factor.scope] - scores[0]
    return np.where(np.isfinite(log_odds), log_odds, np.nan)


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
