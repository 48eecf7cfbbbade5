"""What the scores of a label's parents, siblings and children say about it."""

from functools import lru_cache

import numpy as np
from scipy.special import logit

from labelgraph._base.types import Array, Matrix
from labelgraph.graph import LabelGraph
from labelgraph.graph.ancestry import adjacency, descendants


def family_scores(taxonomy: LabelGraph, features: Array) -> Array:
    """Add, to the (2, n, L) log-odds and probabilities, what they say of each label's family."""
    log_odds, own = features
    members, to_children, to_parents = _families(taxonomy, own.shape[1])
    # A group's odds are those of its labels together. The root is the last node.
    odds = np.exp(log_odds)
    odds = np.hstack([odds, odds @ members.T, np.ones((len(own), 1))])
    nodes, labels = odds / (1 + odds), slice(own.shape[1])
    nodes[:, -1] = 1.0
    below, odds_below = nodes @ to_children.T, odds @ to_children.T
    parent, children = nodes @ to_parents, below[:, labels]
    share = own / np.maximum(below @ to_parents, own)
    rivals = np.maximum(odds_below @ to_parents - odds[:, labels], 0)
    total = np.broadcast_to(own.sum(axis=1, keepdims=True), own.shape)
    scores = (
        *(np.log(odds) @ to_parents, parent),
        *(np.log(share), share),
        *(np.log(children + 0.05 * own), np.minimum(children, 1)),
        *(np.log(total), np.minimum(own / parent, 1)),
        *(np.log(rivals + 0.05), np.log1p(rivals)),  # as in a softmax over the siblings
        *(np.log1p(odds_below[:, labels]), np.log1p(odds[:, labels])),
    )
    return np.concatenate([features, scores], dtype=np.float32)


def conditional_scores(graph: LabelGraph, marginals: Array) -> Array:
    """Return (8, n, L) scores of (n, L) marginals, of which none is above its parents'.

    The first is the unary score that gives those marginals if siblings are independent. Where
    they exclude each other, the logarithms do.
    """
    marginals = marginals.clip(1e-7, 1 - 1e-7)
    _, _, to_parents = _families(graph, graph.n_labels)
    parents = np.exp(np.log(marginals) @ to_parents[:-1])
    given, to_children = 0.98 * marginals / parents, to_parents[:-1].T
    none_below = np.log1p(-given) @ to_children
    scores = (
        *(logit(given) + none_below, marginals, logit(marginals), given, np.log(given)),
        *(np.minimum(given @ to_children, 3), none_below, np.log1p(-marginals)),
    )
    return np.array(scores, np.float32)


def siblings(taxonomy: LabelGraph, n_labels: int) -> list[Array]:
    """Return the labels directly below each node that has several, and those at the top."""
    children = _families(taxonomy, n_labels)[1][:, :n_labels]
    families = dict.fromkeys(map(tuple, np.split(children.indices, children.indptr[1:-1])))
    return [np.array(family, np.int64) for family in families if len(family) > 1]


@lru_cache(maxsize=4)
def _families(taxonomy: LabelGraph, n_labels: int) -> tuple[Matrix, Matrix, Matrix]:
    """Return each group's labels, each node's children, and the mean over each label's parents."""
    edges, root = taxonomy.edge_index, taxonomy.n_labels
    tops = np.setdiff1d(np.arange(root), edges[:, 1])
    to_children = adjacency(np.r_[edges, np.c_[np.full(len(tops), root), tops]], root + 1)
    to_parents = (to_children / to_children.sum(axis=0).clip(1)).tocsr()[:, :n_labels]
    return descendants(edges, root)[n_labels:, :n_labels], to_children, to_parents
