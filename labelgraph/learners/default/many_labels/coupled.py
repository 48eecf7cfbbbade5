"""A CRF on each row's shortlist, fitted to held-out shortlists by maximum likelihood."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.special import expit

from labelgraph._base.types import Array, Matrix
from labelgraph.inference import infer
from labelgraph.inference.auto import cheapest_exact
from labelgraph.inference.couplings import Couplings
from labelgraph.inference.expectations import expect
from labelgraph.labels.sets import UNKNOWN
from labelgraph.learners.default.many_labels.pair_counts import N_FEATURES, PairCounts, either_way
from labelgraph.potentials import Shortlist
from labelgraph.potentials.shortlist import Tail
from labelgraph.solvers.lbfgs import descend

#: So many of a row's likeliest labels are coupled with each other, and bear on the rest.
N_COUPLED = 8
N_OWN_FEATURES = 6
#: How strongly the weights are drawn towards labels that are independent.
PENALTY = 2.0


class _Design(NamedTuple):
    """The scores of n shortlists, as linear functions of the CRF's coefficients."""

    own: Array  #: (n, m, N_OWN_FEATURES)
    #: (n·m, N_FEATURES): the features of a slot's edges to the coupled labels, in expectation.
    neighbours: Array
    #: (n, K): the coupled labels' probabilities, taken independently.
    probabilities: Array
    #: The (row, slot, slot) of each of q edges among them, and its (q, N_FEATURES) features.
    places: tuple[Array, ...]
    pairs: Array

    @classmethod
    def of(cls, counts: PairCounts, columns: Array, log_odds: Array, seen: Array | None) -> Self:
        coupled, n_coupled = slice(N_COUPLED), min(N_COUPLED, columns.shape[1])
        own_row = None if seen is None else (seen[:, :, None], seen[:, None, coupled])
        places, features = counts.features(columns[:, :, None], columns[:, None, coupled], own_row)
        (rows, slots, others), probabilities = places, expit(log_odds[:, coupled])
        entries = (
            probabilities[rows, others],
            (rows * columns.shape[1] + slots, np.arange(len(rows))),
        )
        neighbours = sparse.coo_array(entries, (columns.size, len(rows))) @ features
        own = np.zeros((*columns.shape, N_OWN_FEATURES))
        total = probabilities.sum(axis=1, keepdims=True)
        own[..., 0], own[..., 1], own[..., 2] = 1, log_odds / 4, total
        own[:, coupled, 3:] = own[:, coupled, :3]
        own[:, coupled, 5] -= probabilities
        among = (slots < n_coupled) & (slots != others)
        places = rows[among], slots[among], others[among]
        return cls(own, neighbours, probabilities, places, either_way(features[among]))

    def scores(self, coef: Array) -> tuple[Array, Array]:
        """Return what the coefficients add to the (n, m) log-odds, and the (n, K, K) weights."""
        own, neighbours, pairs = np.split(coef, np.cumsum([N_OWN_FEATURES, N_FEATURES]))
        weights = np.zeros((*self.probabilities.shape, self.probabilities.shape[1]))
        weights[self.places] = self.pairs @ pairs
        shifts = self.own @ own + (self.neighbours @ neighbours).reshape(self.own.shape[:2])
        # The log-odds already hold what an edge adds on average.
        shifts[:, :N_COUPLED] -= np.einsum("njk,nk->nj", weights, self.probabilities)
        return shifts, weights

    def gradient(self, of_shifts: Array, of_weights: Array) -> Array:
        """Return the gradient by the coefficients, given those by the results of ``scores``."""
        rows, slots, others = self.places
        of_pairs = (
            of_weights[self.places] - of_shifts[rows, slots] * self.probabilities[rows, others]
        )
        flat = of_shifts.ravel()
        own = flat @ self.own.reshape(len(flat), -1)
        return np.concatenate([own, flat @ self.neighbours, of_pairs @ self.pairs])


class CoupledField(NamedTuple):
    """From each row's candidates and their log-odds to a ``Shortlist``."""

    counts: PairCounts
    #: All zeros if the labels are independent.
    coef: Array
    #: The graph, the tail and the scores of a set's size, on no rows.
    blank: Shortlist
    #: How many sizes have a score, by which loading tells that none is missing.
    n_sizes: int = 1

    @classmethod
    def independent(cls, counts: PairCounts, tail: Array) -> Self:
        """Return the CRF that takes the log-odds as they are."""
        weights, none = np.zeros(len(counts.of_edges)), np.empty((0, 0))
        blank = Shortlist.of(counts.graph, none, none, tail, weights)
        return cls(counts, np.zeros(N_OWN_FEATURES + 2 * N_FEATURES), blank)

    def potentials(self, columns: Array, log_odds: Array, counted: Matrix = None) -> Shortlist:
        """Couple (n, m) candidates. Rows that were ``counted`` give their (n, L) labels."""
        rows = self.blank.with_rows(columns.astype(np.int64), log_odds.astype(np.float64))
        if not self.coef.any():
            return rows
        seen = None if counted is None else rows.in_slots(counted) == 1
        shifts, weights = _Design.of(self.counts, rows.columns, rows.scores, seen).scores(self.coef)
        return rows.with_rows(rows.columns, rows.scores + shifts, weights)

    def fitted(
        self, columns: Array, log_odds: Array, Y: Matrix, row_weights: Array, seed: int
    ) -> Self:
        """Return the CRF that best explains the (n, L) labels of held-out rows, all counted."""
        rows = self.potentials(columns, log_odds)
        truth, n_coupled = rows.in_slots(Y), min(N_COUPLED, columns.shape[1])
        design = _Design.of(self.counts, rows.columns, rows.scores, truth == 1)
        guesses = np.random.default_rng(seed).random(truth.shape) < expit(rows.scores)
        on = np.where(truth == UNKNOWN, guesses, truth)
        on = np.column_stack([on, ((Y == 1) > rows.listed).sum(axis=1) > 0]).astype(np.int8)
        odds = rows.tail.odds_of_any(rows.columns, only_one=False)
        # After the coefficients: the tail's shift, the empty set's score, and those of the sizes.
        n_coef, (first, second) = len(self.coef), np.triu_indices(n_coupled, 1)
        n_on = on[:, :n_coupled].sum(axis=1)
        n_sizes = min(int(np.quantile(n_on, 0.99)) + 2, n_coupled + 1)
        sizes = np.bincount(n_on.clip(max=n_sizes - 1), row_weights, n_sizes)
        n_empty = row_weights @ ~on.any(axis=1)

        def scored(point: Array) -> Shortlist:
            shifts, weights = design.scores(point[:n_coef])
            own = rows.with_rows(rows.columns, rows.scores + shifts, weights)
            return replace(own, empty_score=point[n_coef + 1], size_scores=point[n_coef + 2 :])

        def objective(point: Array) -> tuple[float, Array]:
            slots = scored(point).over_slots(odds * np.exp(point[n_coef]))
            engine = cheapest_exact(slots, "expectations")[1]
            assert engine is not None  # the width is fixed
            expected = expect(engine, slots, row_weights)
            loss = row_weights @ (expected.log_partition - slots.score_sets(on[:, None])[:, 0])
            errors = row_weights[:, None] * (expected.marginals - on)
            of_weights = np.zeros((len(on), n_coupled, n_coupled))
            both = row_weights[:, None] * (expected.pairs - on[:, first] * on[:, second])
            of_weights[:, first, second] = of_weights[:, second, first] = both / 2
            gradient = np.r_[
                design.gradient(errors[:, :-1], of_weights),
                errors[:, -1].sum(),
                expected.entries[n_sizes] - n_empty,
                expected.entries[:n_sizes] - sizes,
            ]
            return loss + penalties @ point**2 / 2, gradient + penalties * point

        penalties = np.r_[np.full(n_coef + 1, PENALTY), 0.02, np.full(n_sizes, PENALTY / 4)]
        start = np.r_[np.zeros(n_coef + 1), -0.1, np.zeros(n_sizes)]
        curvature = np.diag(penalties)
        curvature[:n_coef, :n_coef] += _curvature(design, rows.scores, row_weights)
        others = np.arange(n_coef, len(start))
        curvature[others, others] += np.r_[row_weights.sum() / 4, n_empty + 1, sizes + 1]
        inverse = np.linalg.inv(curvature)
        point, _ = descend(objective, start, inverse.__matmul__, max_iter=300, tol=1e-5)

        coef = point[:n_coef]
        weights = either_way(self.counts.features(*self.counts.graph.edge_index.T)[1])
        blank = replace(
            scored(point).take(slice(0)),
            weights=weights @ coef[-N_FEATURES:],
            tail=_scaled(rows.tail, float(np.median(odds)), point[n_coef]),
        )
        return type(self)(self.counts, coef, blank, n_sizes)

    def couplings(self, reference: Shortlist) -> Couplings:
        """Return each edge's weight, and what competition adds among a row's likeliest labels."""
        weights, shared = self.blank.weights, 0.0
        if reference.n_coupled > 1:
            slots = reference.take(slice(500)).over_slots(np.ones(min(reference.n_rows, 500)))
            pairs = infer(slots).pair_marginals()[:, :2, :2]
            both, first, second = pairs[:, 0, 1], pairs[:, 0, 0], pairs[:, 1, 1]
            ratios = both * (1 - first - second + both) / ((first - both) * (second - both))
            shared = float(np.nanmedian(np.log(ratios) - slots.weights[:, 0]))
        errors = 1 / np.sqrt(self.counts.of_edges)
        measure = "approximate log odds ratio"
        return Couplings(self.blank.pairs, weights + shared, weights, errors, shared, measure)


def _curvature(design: _Design, log_odds: Array, row_weights: Array) -> Array:
    """Return the coefficients' Hessian for labels that are independent."""
    variances = expit(log_odds) * expit(-log_odds)
    unary = np.hstack([design.own.reshape(variances.size, -1), design.neighbours])
    rows, slots, others = design.places
    of_pairs = row_weights[rows] * variances[rows, slots] * variances[rows, others] / 2
    hessian = np.zeros((unary.shape[1] + N_FEATURES,) * 2)
    hessian[:-N_FEATURES, :-N_FEATURES] = (
        unary.T * (row_weights[:, None] * variances).ravel() @ unary
    )
    hessian[-N_FEATURES:, -N_FEATURES:] = design.pairs.T * of_pairs @ design.pairs
    return hessian


def _scaled(tail: Tail, odds: float, shift: float) -> Tail:
    """Return the tail in which these odds of any label being on are ``shift`` higher in logs."""
    change = np.log(np.log1p(odds * np.exp(shift)) / np.log1p(odds)) if odds else 0.0
    return Tail((tail.log_odds + change).clip(max=-1.0))
