"""What ML-kNN and IBLR share: counting the neighbours' labels, also among repeated rows."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from labelgraph._base.types import Array, Matrix
from labelgraph.decisions import Reference
from labelgraph.learners._core.base import LabelGraphEstimator
from labelgraph.learners._core.neighbourhood import Neighbourhood
from labelgraph.learners._core.repeated_rows import fit_without_copies, notable_copies

#: Copies are sought only if this share of a sample of rows has a neighbour, ...
_SUSPECT_SHARE, _SAMPLE = 0.04, 256
#: ... within this share of the usual distance between rows.
_SUSPECT_DISTANCE = 0.25


class NeighbourEstimator(LabelGraphEstimator):
    """Learns how far to trust the neighbours from each training row's own neighbours.

    Where rows are repeated, those are its copies, so that trust is only earned for a new row that
    has a copy in training too. Other rows go to a second model, fitted on one row of each kind.
    """

    k: int

    def _count_neighbours(self, X: Matrix, Y: Array) -> Array:
        """Prepare the search, and return the training rows' (n, L) leave-one-out counts."""
        self._neighbourhood_ = near = Neighbourhood(X, Y, self.k)
        self.k_, self._copy_distance_ = near.k, 0.0
        self.without_copies_: Self | None = None
        neighbours = near.search.nearest(near.k, None, self.n_jobs)
        if near.k and self._may_have_copies(X, neighbours[:, 0]):
            self._fit_without_copies(X, Y, neighbours[:, 0])
        return near.count(neighbours)

    def _may_have_copies(self, X: Matrix, nearest: Array) -> bool:
        rows = np.random.default_rng(0).permutation(len(nearest))[:_SAMPLE]
        to_nearest, to_any = (
            self._neighbourhood_.search.distances(X[rows], others)
            for others in (nearest[rows], np.roll(rows, 1))
        )
        return bool(np.mean(to_nearest <= _SUSPECT_DISTANCE * np.median(to_any)) > _SUSPECT_SHARE)

    def _fit_without_copies(self, X: Matrix, Y: Array, nearest: Array) -> None:
        copies = notable_copies(X, Y)
        if copies is None or copies.max() < self.k:
            return
        copied = np.flatnonzero(np.bincount(copies)[copies] > 1)[: 8 * _SAMPLE]
        distances = self._neighbourhood_.search.distances(X[copied], nearest[copied])
        self._copy_distance_ = 1.25 * float(np.quantile(distances, 0.95))
        self.without_copies_ = fit_without_copies(self, X, Y, copies)

    def _reference_for_new_rows(self, leave_one_out: Reference) -> Reference:
        """Return the reference of the model that most new rows will go to."""
        return leave_one_out if self.without_copies_ is None else self.without_copies_._reference_

    def _by_model(self, X: Matrix, ask: Callable[[Any, Matrix], Array]) -> Array:
        """Return (n, L): what ``ask`` makes of each row, with the model that suits it."""
        if self.without_copies_ is None or not X.shape[0]:
            return ask(self, X)
        near, answers = self._neighbourhood_, self.without_copies_._by_model(X, ask)
        distances = near.search.distances(X, near.search.nearest(1, X, self.n_jobs)[:, 0])
        if len(copied := np.flatnonzero(distances <= self._copy_distance_)):
            answers[copied] = ask(self, X[copied])
        return answers
