"""Scoring a new row that has a relative among the training rows.

The base learners know such a row far better than one from a new group, so it gets a meta-learner
of its own. How near the nearest training row is decides between the two.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import log_expit

from labelgraph._base.types import Array, Matrix
from labelgraph.inference.engine import row_chunks
from labelgraph.learners.scoring.training_rows import TrainingRows
from labelgraph.solvers.score_field import Combination
from labelgraph.splits.sketch import Sketch

#: How many rows of each sort show what a distance means.
N_DISTANCES = 1000


class Nearness(NamedTuple):
    """From a row to its share, in [0, 1], of the meta-learner for rows with a relative."""

    sketch: Sketch
    dimensions: Array  #: (d,), those of the sketch that count
    vectors: Array  #: (m, d), of the distinct training rows
    distances: Array  #: (k,), rising, ...
    shares: Array  #: ... and the share at each

    @classmethod
    def fit(cls, rows: TrainingRows, seed: int) -> "Nearness":
        """Compare the distances to a row's nearest relative, and to its nearest other row."""
        n_kept, generator = len(rows.kept), np.random.default_rng(seed)
        vectors = rows.vectors[:, rows.dimensions]
        kept = vectors[:n_kept]
        related = np.r_[np.flatnonzero(rows.have_relatives), n_kept : len(rows.vectors)]
        near, far = (generator.permutation(each)[:N_DISTANCES] for each in (related, n_kept))
        to_near = _distances(vectors[near], kept, near, np.arange(n_kept))
        to_far = _distances(kept[far], kept, rows.groups[far], rows.groups)
        prior = min(len(related) / n_kept, 1)
        distances, probabilities = _probabilities_of_near(to_near, to_far, prior)
        # In doubt a row counts as new, the safer mistake, unless new rows are expected not to be.
        doubt = (0.05, 0.4) if rows.groups_recur else (0.8, 1.0)
        shares = np.interp(probabilities, doubt, (0.0, rows.twin_trust))
        # Groups that touch were merged, so they hide how near a new group can come. Past the
        # usual distances to a relative, a row is therefore new in any case.
        median, high = np.quantile(to_near, [0.5, 0.9])
        fence = high + 1.5 * (high - median) + np.array([0.0, 0.15 * np.median(to_far)])
        knots = np.unique(np.r_[distances[distances < fence[1]], fence])
        shares = np.interp(knots, distances, shares) * np.interp(knots, fence, (1.0, 0.0))
        return cls(rows.sketch, rows.dimensions, np.unique(kept, axis=0), knots, shares)

    def __call__(self, X: Matrix) -> Array:
        """Return the (n,) shares."""
        distances = _distances(self.sketch(X)[:, self.dimensions], self.vectors)
        return np.interp(distances, self.distances, self.shares)


class RelativeBlend(NamedTuple):
    """The meta-learner for rows with a relative in training, and when it applies."""

    blend: Combination
    nearness: Nearness
    #: Whether such rows are the usual ones, to which the bonus for recurring sets was fitted.
    is_usual: bool

    def __call__(self, scores: Array, shares: Array, otherwise: Array) -> Array:
        """Mix, as probabilities, its own (n, L) log-odds and those for new groups."""
        own = self.blend(scores)
        with np.errstate(divide="ignore"):
            near, far = np.log(shares[:, None]), np.log1p(-shares[:, None])
        on, off = (
            np.logaddexp(near + log_expit(sign * own), far + log_expit(sign * otherwise))
            for sign in (1, -1)
        )
        return on - off


def _probabilities_of_near(to_near: Array, to_far: Array, odds: float) -> tuple[Array, Array]:
    """Return rising distances, and the falling probability that each is one to a relative."""
    distances, places = np.unique(np.r_[to_near, to_far], return_inverse=True)
    near, far = (
        np.bincount(own, minlength=len(distances)) / len(own)
        for own in np.split(places, [len(to_near)])
    )
    totals = odds * near + far
    fitted = isotonic_regression(odds * near / totals, weights=totals, increasing=False)
    ends = np.unique(np.r_[fitted.blocks[:-1], fitted.blocks[1:] - 1])
    return distances[ends], fitted.x[ends]


def _distances(
    queries: Array, vectors: Array, own: Array | None = None, groups: Array | None = None
) -> Array:
    """Return each query's distance to the nearest vector, or the nearest not in its own group."""
    nearest, halves = np.zeros(len(queries), np.intp), np.vecdot(vectors, vectors) / 2
    for rows in row_chunks(len(queries), 8 * len(vectors)):
        closeness = queries[rows] @ vectors.T
        closeness -= halves
        if own is not None:
            closeness[own[rows, None] == groups] = -np.inf
        nearest[rows] = closeness.argmax(axis=1)
    return np.linalg.norm(queries - vectors[nearest], axis=1).astype(np.float64)
