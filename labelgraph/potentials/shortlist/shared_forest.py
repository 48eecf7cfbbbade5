"""One forest into which the listed part of a taxonomy fits, whichever the row.

The engines compile each graph that they meet, which takes far longer than to answer a row.
"""

import numpy as np
from scipy import sparse

from labelgraph._base.sparse_entries import entries_at
from labelgraph._base.types import Array
from labelgraph.potentials.shortlist.tail import BLANK


def shared_forest(columns: Array, parents: Array, pinned: Array) -> tuple[Array, Array]:
    """Lay out (n, m) labels, whose ancestors are among them, given each label's (L,) parent or -1.

    Returns the (n, w) slot at each node, or -1 for none, and the (w,) parent of each node, or -1.
    Siblings are placed from the largest subtree to the smallest, which keeps w small. The
    ``pinned`` labels, which every row lists, and their ancestors have the same nodes in all rows.
    """
    rows, slots = np.nonzero(columns != BLANK)
    labels = columns[rows, slots]
    entries = sparse.csr_array(
        (1 + np.arange(len(rows)), (rows, labels)), (len(columns), len(parents))
    )
    above = entries_at(entries, rows, parents[labels]) - 1
    depths, sizes = np.zeros(len(rows), np.int64), np.ones(len(rows), np.int64)
    climbing, reached, is_pinned = np.arange(len(rows)), above, np.isin(labels, pinned)
    while len(climbing := climbing[reached >= 0]):
        reached = reached[reached >= 0]
        depths[climbing] += 1
        np.add.at(sizes, reached, 1)
        is_pinned[reached[is_pinned[climbing]]] = True
        reached = above[reached]
    sizes[is_pinned] = columns.shape[1] + 1  # first among their siblings, in the order of labels

    family = np.where(above >= 0, above, len(rows) + rows)
    order, ranks = np.lexsort((labels, -sizes, family)), np.empty(len(rows), np.int64)
    ranks[order] = np.arange(len(rows)) - np.searchsorted(family[order], family[order])

    # The last entry is the parent of the roots.
    nodes, of_nodes, width = np.full(len(rows) + 1, -1), np.empty(0, np.int64), columns.shape[1]
    for depth in range(depths.max(initial=-1) + 1):
        level = np.flatnonzero(depths == depth)
        places, which = np.unique(nodes[above[level]] * width + ranks[level], return_inverse=True)
        nodes[level], of_nodes = len(of_nodes) + which, np.append(of_nodes, places // width)
    layout = np.full((len(columns), len(of_nodes)), -1)
    layout[rows, nodes[:-1]] = slots
    return layout, of_nodes
