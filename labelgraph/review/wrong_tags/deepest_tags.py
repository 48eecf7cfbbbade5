"""In a taxonomy, people give the deepest labels, so one slip moves a label with its ancestors."""

from dataclasses import dataclass

import numpy as np

from labelgraph._base.types import Array, Matrix
from labelgraph.graph.ancestry import adjacency, deepest, descendants, with_ancestors
from labelgraph.inference import infer
from labelgraph.potentials import UNKNOWN, Potentials
from labelgraph.potentials.flips import Flips, flip_scores

#: A correction may add one of this many labels: those that are likeliest to be a row's deepest.
N_ADDABLE = 16


@dataclass(frozen=True)
class DeepestTags:
    """Turns labels into tags and back. With no edges, the two are the same."""

    edges: Array  #: (E, 2), from a label to one below it

    def of(self, Y: Matrix) -> Matrix:
        """Turn off the dense or sparse (n, L) labels that are on and have a descendant on."""
        return Y - ((Y == 1) > deepest(self.edges, Y == 1)) if len(self.edges) else Y

    def labels(self, tags: Matrix) -> Matrix:
        """Undo ``of``. An unknown label stays unknown."""
        if not len(self.edges):
            return tags
        is_unknown = tags == UNKNOWN
        is_on = (with_ancestors(self.edges, tags == 1) == 1) > is_unknown
        return is_on.astype(np.int8) - is_unknown

    def marginals(self, of_labels: Array) -> Array:
        """Return about the (n, L) probability of each tag: its label is on, and no child is."""
        if not len(self.edges):
            return of_labels
        children = of_labels @ adjacency(self.edges, of_labels.shape[1]).T
        return np.maximum(of_labels - children, 0.01 * of_labels)

    def flips(self, potentials: Potentials, starts: Array, on: Array) -> Flips:
        """As ``flip_scores``, for (n, 1 + s, L) tags: the s that are ``on``, and less each one."""
        if not len(self.edges):
            return flip_scores(potentials, starts)
        n_rows, _, n_labels = starts.shape
        sets = self.labels(starts.reshape(-1, n_labels)).reshape(starts.shape)
        own, rows = potentials.score_sets(sets), np.arange(n_rows)
        flipped = np.full(starts.shape, -np.inf)
        flipped[rows[:, None], 0, on] = own[:, 1:]
        likely = self.marginals(infer(potentials).marginals()) * (starts[:, 0] == 0)
        above = descendants(self.edges, n_labels).T.tocsr().astype(np.int8)
        for added in np.argsort(-likely, axis=1, kind="stable")[:, :N_ADDABLE].T:
            scores = potentials.score_sets(sets | above[added].toarray()[:, None])
            is_new = (sets[rows, :, added] == 0) & (starts[rows, :1, added] == 0)
            flipped[rows, :, added] = np.where(is_new, scores, flipped[rows, :, added])
        return Flips(own, flipped)
