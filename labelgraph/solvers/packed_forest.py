"""A grown forest as a few flat arrays.

scikit-learn grows the trees. Asking it about a row costs milliseconds in checks, and its layout of
a tree changes between versions, so a model keeps this instead.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from labelgraph._base.jit import lean, plain
from labelgraph._base.types import Array, Matrix


def tree_features(X: Matrix) -> Matrix:
    """Return X as trees read it: float32, with larger values clipped, and int32 indices."""
    if sparse.issparse(X):
        parts = tree_features(X.data), X.indices.astype(np.int32), X.indptr.astype(np.int32)
        rows = sparse.csr_matrix(parts, shape=X.shape)
        rows.sum_duplicates()
        return rows
    largest = np.finfo(np.float32).max / max(2 * X.size, 1)  # scikit-learn sums them to find NaN
    return np.clip(X, -largest, largest).astype(np.float32, order="C")


class Forest(NamedTuple):
    """Regression trees for c targets. Node i >= 0 is a split, and node -1 - i is leaf i."""

    n_features: int
    roots: Array  #: (trees,)
    feature: Array  #: (splits,)
    threshold: Array  #: (splits,)
    children: Array  #: (splits, 2): where a value up to the threshold goes, and a larger one
    leaves: Matrix  #: (leaves, c), dense or CSR

    @classmethod
    def of(cls, grown: Any) -> Self:
        """Pack scikit-learn's fitted regression trees, or a forest of them."""
        trees = [estimator.tree_ for estimator in grown]
        firsts = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
        splits = [tree.children_left >= 0 for tree in trees]
        is_split, own = np.concatenate(splits), list(zip(trees, splits, firsts, strict=True))
        numbers = np.where(is_split, np.cumsum(is_split) - 1, -np.cumsum(~is_split)).astype(
            np.int32
        )
        children = [np.c_[t.children_left[at], t.children_right[at]] + i for t, at, i in own]
        return cls(
            grown[0].n_features_in_,
            numbers[firsts],
            np.concatenate([tree.feature[at].astype(np.uint32) for tree, at, _ in own]),
            np.concatenate([tree.threshold[at] for tree, at, _ in own]),
            numbers[np.concatenate(children)],
            np.concatenate([tree.value[~at, :, 0].astype(np.float32) for tree, at, _ in own]),
        )

    def votes(self, X: Matrix, may_vote: Array | None = None) -> Array:
        """Return the (n, c) totals over the trees, or those that (n, trees) ``may_vote``.

        X comes from ``tree_features``.
        """
        if sparse.issparse(self.leaves):
            return (self.reached(X, may_vote) @ self.leaves).toarray().astype(np.float64)
        totals = np.zeros((X.shape[0], self.leaves.shape[1]))
        self._walk(X, may_vote, np.empty((1, len(self.roots)), np.int32), totals)
        return totals

    def reached(self, X: Matrix, weights: Array | None = None) -> Matrix:
        """Return the sparse (n, leaves) matrix of each row's leaves, with (n, trees) weights."""
        n_rows, n_trees = X.shape[0], len(self.roots)
        ends, blank = np.empty((n_rows, n_trees), np.int32), np.empty((0, 0), np.float32)
        self._replace(leaves=blank)._walk(X, None, ends, np.empty((n_rows, 0)))
        values = np.broadcast_to(1 if weights is None else weights, ends.shape).astype(np.float32)
        parts = values.ravel(), -1 - ends.ravel(), n_trees * np.arange(n_rows + 1)
        return sparse.csr_array(parts, (n_rows, self.leaves.shape[0]))

    def _walk(self, X: Matrix, may_vote: Array | None, ends: Array, totals: Array) -> None:
        if X.shape[1] != self.n_features:
            raise ValueError(f"X has {X.shape[1]} features, but the trees {self.n_features}.")
        voters = np.ones((1, len(self.roots)), bool) if may_vote is None else plain(may_vote, bool)
        values, columns, starts = X, np.empty(0, np.int32), np.empty(0, np.int32)
        if sparse.issparse(X):
            values, columns, starts = X.data[None], X.indices, X.indptr
        rows = plain(values, np.float32), plain(columns, np.int32), plain(starts, np.int32)
        walking = np.empty(len(self.roots), np.int32)
        unpacked = np.zeros(self.n_features, np.float32)
        _add_votes(self, *rows, voters, unpacked, ends, walking, totals)


def out_of_bag(grown: Any, n_rows: int) -> Array:
    """Return (n, trees): whether each tree of a fitted forest was grown without each row."""
    unseen = np.ones((len(grown.estimators_), n_rows), bool)
    for tree, bag in zip(unseen, grown.estimators_samples_, strict=True):
        tree[bag] = False
    return unseen.T


@lean
def _add_votes(
    forest: Forest,
    values: Array,
    columns: Array,
    starts: Array,
    may_vote: Array,
    unpacked: Array,
    ends: Array,
    walking: Array,
    totals: Array,
) -> None:
    """Rows are dense ``values``, or if there are ``starts``, those of a CSR matrix."""
    for row in range(len(totals)):
        first, end = (starts[row], starts[row + 1]) if len(starts) else (0, 0)
        for entry in range(first, end):
            unpacked[columns[entry]] = values[0, entry]
        features, voters = unpacked if len(starts) else values[row], may_vote[row % len(may_vote)]
        nodes = ends[row % len(ends)]
        n_walking: Any = 0
        for tree in range(len(nodes)):
            nodes[tree], walking[n_walking] = forest.roots[tree], tree
            n_walking += voters[tree] & (nodes[tree] >= 0)
        # All trees take a step in turn, without a branch, so their waits for memory overlap.
        while n_walking:
            count = np.uint64(0)
            for place in range(n_walking):
                walker = np.uint32(walking[place])
                node = np.uint32(nodes[walker])
                # A sparse row nearly always goes left, to the next split, which a branch foresees.
                while len(starts) and forest.children[node, 0] == node + 1:
                    if features[forest.feature[node]] > forest.threshold[node]:
                        break
                    node = np.uint32(node + 1)
                right = np.uint32(features[forest.feature[node]] > forest.threshold[node])
                child = forest.children[node, right]
                nodes[walker], walking[count] = child, walker
                count += np.uint64(child >= 0)
            n_walking = np.int64(count)
        for tree in range(len(nodes) if totals.shape[1] else 0):
            if voters[tree]:
                leaf = forest.leaves[-1 - nodes[tree]]
                for target in range(len(leaf)):
                    totals[row, target] += leaf[target]
        for entry in range(first, end):
            unpacked[columns[entry]] = 0.0
