"""Scoring a new row that has a relative among the training rows.

The base learners know such a row far better than one from a new group, so it gets a meta-learner
of its own, which also hears the relatives' labels. How near the nearest training row is decides
between the two meta-learners.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import isotonic_regression
from scipy.special import log_expit

from labelgraph._base.types import Array, Matrix
from labelgraph.inference.chunks import row_chunks
from labelgraph.learners._stacking.base_learner import from_estimates
from labelgraph.learners.default._training_rows import TrainingRows
from labelgraph.solvers.crf.on_scores import Combination
from labelgraph.solvers.neighbours.search import nearest_neighbours
from labelgraph.splits.related.sketch import Sketch

#: How many rows of each sort show what a distance means.
N_DISTANCES = 1000
#: The most relatives that vote, and the weight of the base rates beside theirs.
N_VOTERS, SMOOTHING = 16, 0.25
#: Rows are compared with the training rows in this many dimensions first.
FIRST_DIMENSIONS = 31
_CACHED_VALUES = 2**18
_ROUNDING = 0.999  # keeps a bound on a squared distance true in single precision


@dataclass(eq=False)
class Nearness:
    """Finds a row's relatives among the training rows, by their distance."""

    sketch: Sketch
    dimensions: Array  #: (d,), those of the sketch that count
    vectors: Array  #: (m, d), of the distinct training rows
    totals: Matrix  #: (m, L + 1), sparse: the weight of each label there, and of all rows
    base_rates: Array  #: (L,)
    distances: Array  #: (k,), rising, ...
    shares: Array  #: ... and how far, in [0, 1], a row at each is taken for a relative

    @classmethod
    def fit(cls, rows: TrainingRows, targets: Array, seed: int) -> "Nearness":
        """Learn from the kept rows' (n, L) targets, and from how near their relatives are."""
        kept = rows.vectors[: len(rows.kept), rows.dimensions]
        distinct, places = np.unique(kept, axis=0, return_inverse=True)
        members = sparse.csr_array((rows.weights, (places, np.arange(len(kept)))))
        totals = members @ sparse.csr_array(_with_ones(targets))
        rates = np.average(targets, axis=0, weights=rows.weights)
        curve = _share_curve(*_sampled_distances(rows, targets.round(), places, seed), rows)
        return cls(rows.sketch, rows.dimensions, distinct, totals, rates, *curve)

    def __call__(self, X: Matrix) -> tuple[Array, Array]:
        """Return the (n,) share of each row's nearest relative, and the (2, n, L) votes of all."""
        shares, totals = self._relatives(self.sketch(X))
        return shares, self._votes(totals)

    def held_out(self, vectors: Array, targets: Array, weights: Array) -> Array:
        """Return the (2, n, L) votes for training rows, without their own weighted targets."""
        own = self.shares[0] * weights[:, None] * _with_ones(targets)
        return self._votes(self._relatives(vectors)[1] - own)

    def _relatives(self, vectors: Array) -> tuple[Array, Array]:
        best, totals = np.zeros(len(vectors)), np.zeros((len(vectors), self.totals.shape[1]))
        queries = vectors[:, self.dimensions]
        asked, within = self._within_reach(queries)
        if k := min(N_VOTERS, len(within)):
            queries = queries[asked]
            nearest = within[nearest_neighbours(self.vectors[within], k, queries)]
            distances = [np.linalg.norm(queries - self.vectors[each], axis=1) for each in nearest.T]
            shares = np.interp(distances, self.distances, self.shares).T
            entries = shares.ravel(), nearest.ravel(), np.arange(0, nearest.size + 1, k)
            voters = sparse.csr_array(entries, (len(queries), len(self.vectors)))
            best[asked], totals[asked] = shares[:, 0], (voters @ self.totals).toarray()
        return best, totals

    def _within_reach(self, queries: Array) -> tuple[Array, Array]:
        """Return the queries that may have a relative, and the training rows that may be one.

        Most new rows have none, and a distance in a few dimensions shows that for far less than
        a search.
        """
        first, reach = self._first_dimensions
        own = queries[:, :FIRST_DIMENSIONS]
        slack = reach - _ROUNDING * np.vecdot(own, own)
        own = np.hstack([own, np.ones((len(own), 1), own.dtype)])
        is_asked, is_within = np.zeros(len(own), bool), np.zeros(len(self.vectors), bool)
        step = max(64, _CACHED_VALUES // max(len(own), 1))
        for start in range(0, len(is_within), step):
            bounds = own @ first[:, start : start + step]
            hit = np.flatnonzero(bounds.min(axis=1) <= slack)
            is_asked[hit] = True
            is_within[start : start + step] = (bounds[hit] <= slack[hit, None]).any(axis=0)
        return np.flatnonzero(is_asked), np.flatnonzero(is_within)

    @cached_property
    def _first_dimensions(self) -> tuple[Array, float]:
        """-2 times their values, over their squared lengths; and the squared distance beyond which
        shares are 0.
        """
        first = self.vectors[:, :FIRST_DIMENSIONS]
        factors = np.vstack([-2 * first.T, _ROUNDING * np.vecdot(first, first)])
        last = np.flatnonzero(self.shares).max(initial=-1)
        reach = float(np.append(self.distances, np.inf)[last + 1])
        return np.ascontiguousarray(factors), reach**2 / _ROUNDING + 1e-12

    def _votes(self, totals: Array) -> Array:
        rates = (totals[:, :-1] + SMOOTHING * self.base_rates) / (totals[:, -1:] + SMOOTHING)
        return from_estimates(rates[None])


class RelativeMetaLearner(NamedTuple):
    """The meta-learner for rows with a relative in training, and when it applies."""

    combination: Combination
    nearness: Nearness
    #: Whether such rows are the usual ones, to which the bonus for recurring sets was fitted.
    is_usual: bool

    def __call__(self, X: Matrix, scores: Array, otherwise: Array) -> tuple[Array, Array]:
        """Mix its own (n, L) log-odds with those for new groups; return its (n,) shares too."""
        shares, votes = self.nearness(X)
        if not shares.any():
            return otherwise, shares
        own = self.combination(np.concatenate([scores, votes]))
        with np.errstate(divide="ignore"):
            near, far = np.log(shares[:, None]), np.log1p(-shares[:, None])
        on, off = (
            np.logaddexp(near + log_expit(sign * own), far + log_expit(sign * otherwise))
            for sign in (1, -1)
        )
        return on - off, shares


def _with_ones(targets: Array) -> Array:
    return np.c_[targets, np.ones(len(targets))]


def _sampled_distances(
    rows: TrainingRows, labels: Array, places: Array, seed: int
) -> tuple[Array, Array]:
    """Return distances from rows to their nearest relative, and to their nearest stranger."""
    n_kept, generator = len(rows.kept), np.random.default_rng(seed)
    vectors = rows.vectors[:, rows.dimensions]
    related = np.r_[np.flatnonzero(rows.have_relatives), n_kept : len(vectors)]
    near, far = (generator.permutation(each)[:N_DISTANCES] for each in (related, n_kept))
    usual = max(np.abs(labels - labels[generator.permutation(n_kept)]).sum() / n_kept, 1)
    kept, sizes = vectors[:n_kept], labels.sum(axis=1)

    def are_related(part: slice) -> Array:
        # Groups that touch were merged. Labels as unlike as any two rows' tell them apart.
        own = far[part]
        alike = sizes[own, None] + sizes - 2 * labels[own] @ labels.T < usual
        alike |= rows.groups_recur | (places[own, None] == places)
        return alike & (rows.groups[own, None] == rows.groups)

    to_near = _distances(vectors[near], kept, lambda part: near[part, None] == np.arange(n_kept))
    return to_near, _distances(kept[far], kept, are_related)


def _share_curve(to_near: Array, to_far: Array, rows: TrainingRows) -> tuple[Array, Array]:
    """Return rising distances, and how far a row at each is taken for a relative."""
    odds = min((rows.have_relatives.sum() + len(rows.repeats)) / len(rows.kept), 1)
    distances, probabilities = _probabilities_of_near(to_near, to_far, odds)
    # In doubt a row counts as new, the safer mistake, unless new rows are expected not to be.
    doubt = (0.05, 0.4) if rows.groups_recur else (0.8, 0.97)
    shares = np.interp(probabilities, doubt, (0.0, rows.twin_trust))
    # Past the usual distances to a relative, a row is new in any case, ...
    median, high = np.quantile(to_near, [0.5, 0.9])
    fence = high + 1.5 * (high - median) + np.array([0.0, 0.15 * np.median(to_far)])
    # ... and it is never certain to be one where the nearest strangers begin.
    edge = np.quantile(to_far, 0.05) * np.array([0.7, 1.0])
    knots = np.unique(np.r_[distances[distances < fence[1]], fence, edge])
    shares = np.interp(knots, distances, shares) * np.interp(knots, fence, (1.0, 0.0))
    return knots, shares if rows.groups_recur else np.minimum(
        shares, np.interp(knots, edge, (1.0, 0.6))
    )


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


def _distances(queries: Array, vectors: Array, skipped: Callable[[slice], Array]) -> Array:
    """Return each query's distance to the nearest vector that is not ``skipped`` for it."""
    nearest, halves = np.zeros(len(queries), np.intp), np.vecdot(vectors, vectors) / 2
    for rows in row_chunks(len(queries), 8 * len(vectors)):
        closeness = queries[rows] @ vectors.T
        closeness -= halves
        closeness[skipped(rows)] = -np.inf
        nearest[rows] = closeness.argmax(axis=1)
    return np.linalg.norm(queries - vectors[nearest], axis=1).astype(np.float64)
