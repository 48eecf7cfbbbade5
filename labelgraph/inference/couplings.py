"""The sign and strength of each edge, read from potentials."""

from typing import TYPE_CHECKING

import numpy as np

from labelgraph._base.types import Array
from labelgraph.graph import LabelGraph
from labelgraph.inference.chunks import row_chunks
from labelgraph.inference.posterior import infer
from labelgraph.potentials import Count, LogisticLinks, Mixture, Potentials
from labelgraph.potentials.constraints import implication

if TYPE_CHECKING:
    import pandas as pd

#: How many training rows an odds ratio is pooled over.
POOLED_ROWS = 200


def coupling_table(graph: LabelGraph, potentials: Potentials) -> "pd.DataFrame":
    """Return the table of ``model.couplings()``, given the potentials of training rows."""
    import pandas as pd

    weights = edge_weights(graph.edge_index, potentials)
    names = np.fromiter(graph.labels, object, graph.n_labels)[graph.edge_index]
    columns = {
        "source": names[:, 0],
        "target": names[:, 1],
        "weight": weights,
        "sign": np.array(["repels", "none", "attracts"])[np.sign(weights).astype(int) + 1],
        "strength": np.abs(weights),
    }
    table = pd.DataFrame(columns).infer_objects()
    table.attrs["measure"] = edge_measure(potentials)
    return table.sort_values("strength", ascending=False, kind="stable", ignore_index=True)


def edge_measure(potentials: Potentials) -> str:
    """Say what ``edge_weights`` gives: ``"weight"``, or an exact or approximate log odds ratio."""
    edges = potentials.graph.edge_index
    if not len(edges) or _has_edge_weights(potentials):
        return "weight"
    if _are_implications(edges, potentials):
        return "log odds ratio"
    is_exact = infer(potentials.take(slice(1))).is_exact("pair_marginals")
    return "log odds ratio" if is_exact else "approximate log odds ratio"


def _has_edge_weights(potentials: Potentials) -> bool:
    """Whether the potentials hold one weight for each edge, which says all about that edge."""
    if potentials.links:
        return type(potentials.links) is LogisticLinks
    has_tables = any(not isinstance(factor, Count) for factor in potentials.terms)
    is_pairwise = np.array_equal(potentials.pairs, potentials.graph.edge_index)
    return is_pairwise and not has_tables and not isinstance(potentials, Mixture)


def edge_weights(edges: Array, potentials: Potentials) -> Array:
    """Return a signed log-odds for each of (E, 2) edges."""
    if not len(edges):
        return np.empty(0)
    if not _has_edge_weights(potentials):
        if _are_implications(edges, potentials):
            return np.full(len(edges), np.inf)  # a child is never on without its parent
        return _pooled_log_odds_ratios(edges, potentials)
    if isinstance(potentials.links, LogisticLinks):
        return potentials.links.weights[*edges.T]
    return np.atleast_2d(potentials.weights).mean(axis=0)


def _are_implications(edges: Array, potentials: Potentials) -> bool:
    """Whether one end of each edge implies the other, as in a taxonomy."""
    implied = set(map(implication, potentials.constraints))
    return all((a, b) in implied or (b, a) in implied for a, b in edges.tolist())


def _pooled_log_odds_ratios(edges: Array, potentials: Potentials) -> Array:
    """Pool each row's 2 × 2 table of a pair of labels, as Mantel and Haenszel (1959) do."""
    sample = potentials.take(slice(None, None, max(1, potentials.n_rows // POOLED_ROWS)))
    alike, unlike = np.full((2, len(edges)), 1e-4)  # keeps pairs that never vary at zero
    for rows in row_chunks(sample.n_rows, 8 * sample.n_labels**2):
        pairs = infer(sample.take(rows)).pair_marginals()
        both, marginals = pairs[:, *edges.T], pairs.diagonal(axis1=1, axis2=2)
        first, second = marginals[:, edges[:, 0]], marginals[:, edges[:, 1]]
        alike += (both * (1 - first - second + both)).clip(0).sum(axis=0)
        unlike += ((first - both) * (second - both)).clip(0).sum(axis=0)
    return np.log(alike / unlike)
