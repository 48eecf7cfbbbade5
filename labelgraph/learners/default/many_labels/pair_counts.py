"""How often labels occur together, as features of an edge.

Most pairs are too rare to get a weight of their own, so a weight is a learned function of counts.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from labelgraph._base.rows import even_blocks
from labelgraph._base.types import Array, Matrix
from labelgraph.graph import LabelGraph

#: Beyond this many edges, those of the rarest pairs are left out.
MOST_EDGES = 1_000_000
N_FEATURES = 7
_BLOCK_PAIRS = 2**24


class PairCounts(NamedTuple):
    """The graph that joins each pair of labels which at least ``least`` rows have."""

    graph: LabelGraph
    of_edges: Array  #: (E,)
    of_labels: Array  #: (L,)
    least: int

    @classmethod
    def of(cls, on: Matrix, labels: tuple[object, ...], has_edges: bool) -> Self:
        """Count in (n, L) sparse booleans."""
        on = on.astype(np.int32)
        by_label, least, found = on.T.tocsr(), 1, np.empty((0, 3), np.int32)
        n_blocks = 1 + int((np.diff(on.indptr).astype(float) ** 2).sum() / _BLOCK_PAIRS)
        for block in even_blocks(len(labels), -(-len(labels) // n_blocks)) if has_edges else ():
            pairs = sparse.triu((by_label[block] @ on).sorted_indices(), block.start + 1)
            more = np.column_stack([pairs.row + block.start, pairs.col, pairs.data])
            found = np.vstack([found, more[pairs.data >= least]])
            if len(found) > MOST_EDGES:
                least = int(np.partition(found[:, 2], -MOST_EDGES - 1)[-MOST_EDGES - 1]) + 1
                found = found[found[:, 2] >= least]
        graph = LabelGraph.from_index(labels, found[:, :2])
        return cls(graph, found[:, 2].astype(np.int32), np.diff(by_label.indptr), least)

    def features(
        self, first: Array, second: Array, own: tuple[Array, Array] | None = None
    ) -> tuple[tuple[Array, ...], Array]:
        """Return where the broadcast pairs are edges, and (q, N_FEATURES) for those q.

        ``own`` says whether the row itself was counted with each of the two, and takes it out.
        """
        edges = self.graph.edge_places(first, second)
        places = np.nonzero(edges >= 0)

        def at(values: Array) -> Array:
            return np.broadcast_to(values, edges.shape)[places]

        both = self.of_edges[edges[places]]
        one, other = self.of_labels[at(first)], self.of_labels[at(second)]
        if own is not None:
            both, one, other = both - at(own[0] & own[1]), one - at(own[0]), other - at(own[1])
            kept = both >= self.least
            places = tuple(each[kept] for each in places)
            both, one, other = both[kept], one[kept], other[kept]
        logs = np.log([both, one, other]) / 2
        return places, np.column_stack([both > 0, 1 / both, both / one, both / other, *logs])


def either_way(features: Array) -> Array:
    """Return (q, N_FEATURES) features that do not depend on which label of a pair is first."""
    shares, logs = np.sort(features[:, 2:4]), np.sort(features[:, 5:])
    return np.column_stack([features[:, :2], shares, features[:, 4], logs])
