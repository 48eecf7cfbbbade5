"""The random forest at one node of a hierarchy."""

from typing import NamedTuple

import numpy as np

from labelgraph._base.types import Array, Matrix
from labelgraph.solvers.packed_forest import Forest, out_of_bag

#: The base rate votes as this share of a tree, so that no forest is ever certain by chance.
_BASE_RATE_VOTE = 0.1


class NodeForest(NamedTuple):
    """One forest for c binary targets. Squared error on 0 and 1 is the Gini criterion."""

    base_rates: Array  #: (c,)
    forest: Forest | None = None  #: ``None`` if every target is constant
    #: For each training row, a bit for each tree that was grown without it.
    unseen: Array | None = None

    @classmethod
    def grow(cls, X: Matrix, targets: Array, n_trees: int, seed: int) -> "NodeForest":
        """Fit ``tree_features`` to (n, c) targets."""
        from sklearn.ensemble import RandomForestRegressor

        base_rates = targets.sum(axis=0) / max(len(targets), 1)
        if not (base_rates % 1).any():
            return cls(base_rates)
        grown = RandomForestRegressor(n_trees, max_features="sqrt", random_state=seed)
        grown.fit(X, targets[:, 0] if len(base_rates) == 1 else targets)
        return cls(base_rates, Forest.of(grown), np.packbits(out_of_bag(grown, len(targets)), 1))

    def probabilities(self, X: Matrix, places: Array | None = None) -> Array:
        """Return the (n, c) probabilities of the targets, given ``tree_features``.

        ``places`` says which of the forest's training rows each row is, or -1. A tree does not
        vote on a row that it was grown on.
        """
        if self.forest is None or self.unseen is None:
            return np.tile(self.base_rates, (X.shape[0], 1))
        may_vote, n_voters = None, len(self.forest.roots)
        if places is not None:
            may_vote = np.unpackbits(self.unseen[places], 1, n_voters) | (places < 0)[:, None]
            n_voters = may_vote.sum(axis=1, keepdims=True)
        votes = self.forest.votes(X, may_vote) + _BASE_RATE_VOTE * self.base_rates
        return votes / (n_voters + _BASE_RATE_VOTE)


def forest_bytes(Y: Array, n_children: int, n_trees: int) -> float:
    """Return about how large the trees down a balanced hierarchy of the labels grow."""
    depth = max(1, int(np.ceil(np.log(Y.shape[1]) / np.log(n_children))))
    # A row is in the root, and at each further level in at most one node for each of its labels.
    n_on = Y.sum(axis=1, dtype=np.int64)
    visits = len(Y) + sum(np.minimum(n_on, n_children**level).sum() for level in range(1, depth))
    return 25.0 * n_trees * visits
