"""Grouping the labels that attract each other."""

import networkx as nx
import numpy as np

from labelgraph._base.types import Array


def communities(n_labels: int, edges: Array, weights: Array) -> Array:
    """Return each label's community, numbered from the largest, or -1 if it attracts no label.

    They are found among the (E, 2) edges with a positive weight, by the Louvain method (Blondel et
    al. 2008). Labels without such an edge cost nothing.
    """
    attracts = weights > 0
    g = nx.Graph()
    strengths = np.nan_to_num(weights[attracts], posinf=1.0).tolist()
    g.add_weighted_edges_from(zip(*edges[attracts].T.tolist(), strengths, strict=True))
    groups = nx.community.louvain_communities(g, seed=0) if g else []
    numbers = np.full(n_labels, -1)
    for number, members in enumerate(sorted(groups, key=lambda each: (-len(each), min(each)))):
        numbers[list(members)] = number
    return numbers
