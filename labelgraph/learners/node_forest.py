"""The random forest at one node of a hierarchy."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from labelgraph._base.types import Array, Matrix

#: The base rate votes as this share of a tree, so that no forest is ever certain by chance.
_BASE_RATE_VOTE = 0.1


def tree_features(X: Matrix) -> Matrix:
    """Return X as trees read it: float32, with larger values clipped, and int32 indices."""
    if sparse.issparse(X):
        parts = tree_features(X.data), X.indices.astype(np.int32), X.indptr.astype(np.int32)
        rows = sparse.csr_matrix(parts, shape=X.shape)
        rows.sum_duplicates()
        return rows
    largest = np.finfo(np.float32).max / max(2 * X.size, 1)  # scikit-learn sums them to find NaN
    return np.clip(X, -largest, largest).astype(np.float32, order="C")


class NodeForest(NamedTuple):
    """One forest for c binary targets. Squared error on 0 and 1 is the Gini criterion."""

    base_rates: Array  #: (c,)
    forest: Any  #: ``None`` if every target is constant

    @classmethod
    def grow(cls, X: Matrix, targets: Array, n_trees: int, seed: int) -> "NodeForest":
        """Fit ``tree_features`` to (n, c) targets."""
        from sklearn.ensemble import RandomForestRegressor

        base_rates = targets.sum(axis=0) / max(len(targets), 1)
        if not (base_rates % 1).any():
            return cls(base_rates, None)
        forest = RandomForestRegressor(n_trees, max_features="sqrt", random_state=seed)
        return cls(base_rates, forest.fit(X, targets[:, 0] if len(base_rates) == 1 else targets))

    def chances(self, X: Matrix, places: Array | None = None) -> Array:
        """Return the (n, c) probabilities of the targets, given ``tree_features``.

        ``places`` says which of the forest's training rows each row is, or -1. A tree does not
        vote on a row that it was grown on.
        """
        n_rows = X.shape[0]
        votes = np.tile(_BASE_RATE_VOTE * self.base_rates, (n_rows, 1))
        voters = np.full((n_rows, 1), _BASE_RATE_VOTE)
        if self.forest is not None:
            bags = () if places is None else self.forest.estimators_samples_
            for index, tree in enumerate(self.forest.estimators_):
                may_vote = 1 if places is None else ~np.isin(places, bags[index])[:, None]
                # The forest's own predict spends longer on checks than on walking the trees.
                votes += may_vote * tree.tree_.predict(X).reshape(votes.shape)
                voters += may_vote
        return votes / voters
