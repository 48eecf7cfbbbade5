"""A CRF's negative log-likelihood and pseudo-likelihood, with their gradients by the potentials."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from labelgraph._base.fast_math import sigmoid, softplus
from labelgraph._base.jit import plain, reduction
from labelgraph._base.types import Array
from labelgraph.inference import Engine
from labelgraph.inference.derived.conditioning import with_evidence
from labelgraph.inference.expectations import expect
from labelgraph.potentials import UNKNOWN, Count, Potentials
from labelgraph.solvers.linalg.pair_sums import pair_sums
from labelgraph.solvers.linalg.products import linear_scores, transposed_product


class Loss(NamedTuple):
    """A weighted total over the rows, and its derivatives."""

    value: float
    unary: Array  # (n, L)
    pairwise: Array  # (E,), or (n, E) if the pairwise potentials depend on x
    entries: Array  # the table entries of all higher-order factors


#: Returns the loss of a block of rows, as a function of their potentials.
LossOfRows = Callable[[slice], Callable[[Potentials], Loss]]


def loss_of_rows(
    template: Potentials,
    Y: Array,
    row_weights: Array,
    engine: Engine | None = None,
    n_jobs: int | None = None,
    constraints: tuple[Count, ...] = (),
) -> LossOfRows:
    """Return the likelihood by an exact engine, or without one the pseudo-likelihood.

    Only the likelihood takes ``constraints``, which every row of Y must obey.
    """
    if engine is None:
        return lambda rows: PseudoLikelihood(template, Y[rows], row_weights[rows])
    return lambda rows: Likelihood(
        template, Y[rows], row_weights[rows], engine, n_jobs, constraints
    )


def entry_counts(template: Potentials, Y: Array, row_weights: Array) -> Array:
    """Return the weight of the rows that fall in each table entry of each factor."""
    counts = [
        np.bincount(factor.entries(Y[:, factor.scope]), row_weights, factor.values.shape[-1])
        for factor in template.terms
    ]
    return np.concatenate([[], *counts])


class Likelihood:
    """-Σ log P(y | x) = Σ log Z(x) - score(x, y).

    Its gradient is the expected sufficient statistics minus the empirical ones. ``template`` is
    any potentials with the factors that will be scored. A label that is -1 in Y is marginalised
    out: the row's score is then the log-partition function given its known labels.
    """

    def __init__(
        self,
        template: Potentials,
        Y: Array,
        row_weights: Array,
        engine: Engine,
        n_jobs: int | None,
        constraints: tuple[Count, ...] = (),
    ) -> None:
        self.constraints = constraints
        self.engine, self.row_weights, self.n_jobs = engine, row_weights, n_jobs
        self.partial = np.flatnonzero((Y == UNKNOWN).any(axis=1))
        self.evidence = Y[self.partial]
        if len(self.partial):
            Y, row_weights = Y.clip(0), row_weights * (Y != UNKNOWN).all(axis=1)
        self.Y = Y
        (first, second), labels = template.pairs.T, Y * row_weights[:, None]
        #: Where the labels that are on stand in a flat (n, L) array, and their rows' weights.
        self.places, self.label_counts = np.flatnonzero(labels), labels[labels != 0]
        if template.weights.ndim == 1:
            self.pair_counts = pair_sums(labels, Y.astype(np.float64), template.pairs) / 2
        else:
            self.pair_counts = labels[:, first] * Y[:, second]
        self.entry_counts = entry_counts(template, Y, row_weights)

    def __call__(self, potentials: Potentials) -> Loss:
        return self._evaluate(potentials)[0]

    def by_row(self, potentials: Potentials) -> tuple[Array, Loss]:
        """Return each row's (n,) unweighted loss too; it is infinite if a constraint is broken."""
        loss, log_partition, given_known = self._evaluate(potentials)
        scores = potentials.with_terms(*self.constraints).score_sets(self.Y[:, None])[:, 0]
        scores[self.partial] = given_known
        return log_partition - scores, loss

    def _evaluate(self, potentials: Potentials) -> tuple[Loss, Array, Array]:
        """Return the loss, each row's log Z, and that of the partial rows given their labels."""
        total, log_partition = self._log_partition(potentials, self.row_weights)
        (value, unary, pairs, entries), given_known = total, np.empty(0)
        value -= self.label_counts @ potentials.unary.take(self.places)
        by_factors = self.entry_counts @ potentials.entry_values()[0]
        value -= np.vdot(self.pair_counts, potentials.weights) + by_factors
        unary.ravel()[self.places] -= self.label_counts
        pairs, entries = pairs - self.pair_counts, entries - self.entry_counts
        if len(rows := self.partial):
            given, given_known = self._log_partition(
                with_evidence(potentials, rows, self.evidence), self.row_weights[rows]
            )
            value, entries = value - given.value, entries - given.entries
            unary[rows] -= given.unary
            pairs[rows if pairs.ndim == 2 else slice(None)] -= given.pairwise
        return Loss(value, unary, pairs, entries), log_partition, given_known

    def _log_partition(self, potentials: Potentials, row_weights: Array) -> tuple[Loss, Array]:
        """Return Σ log Z, whose derivatives are the expected sufficient statistics; and log Z."""
        expected = expect(
            self.engine, potentials.with_terms(*self.constraints), row_weights, self.n_jobs
        )
        by_row = row_weights[:, None]
        pairs = expected.pairs * by_row if expected.pairs.ndim == 2 else expected.pairs
        value = float(row_weights @ expected.log_partition)
        unary = np.multiply(expected.marginals, by_row, order="C")
        entries = expected.entries[: len(self.entry_counts)]
        return Loss(value, unary, pairs, entries), expected.log_partition


class PseudoLikelihood:
    """-Σ_j log P(y_j | x, the other true labels), which needs no inference (Besag 1975)."""

    def __init__(self, template: Potentials, Y: Array, row_weights: Array) -> None:
        """Y may have -1 for unknown only where no edge or factor reads it."""
        self.Y, self.row_weights = plain(Y, np.int8), plain(row_weights)
        self.labels = sparse.csr_array(Y == 1, dtype=np.float64)
        self.flips = _flip_matrix(template, Y) if template.terms else None
        self.pairs = template.pairs

    @cached_property
    def ends(self) -> list[sparse.csr_array]:
        """Two (E, L) matrices, from the edges to their first and to their second labels."""
        edges, ones = np.arange(len(self.pairs)), np.ones(len(self.pairs))
        size = len(edges), self.Y.shape[1]
        return [sparse.csr_array((ones, (edges, labels)), size) for labels in self.pairs.T]

    def __call__(self, potentials: Potentials) -> Loss:
        residuals = self.log_odds(potentials)
        value = _log_loss_in_place(residuals, self.Y, self.row_weights)
        return self.loss(potentials, value, residuals)

    def log_odds(self, potentials: Potentials) -> Array:
        """Return each label's (n, L) log-odds, given the other true labels."""
        log_odds = plain(potentials.unary + self._from_pairs(potentials))
        if self.flips is not None:
            log_odds += (self.flips @ potentials.entry_values()[0]).reshape(log_odds.shape)
        return log_odds

    def loss(self, potentials: Potentials, value: float, residuals: Array) -> Loss:
        """Return a loss with all its derivatives, from the (n, L) ones by the log-odds."""
        entries = np.empty(0) if self.flips is None else residuals.ravel() @ self.flips
        return Loss(value, residuals, self._to_pairs(potentials, residuals), entries)

    def _from_pairs(self, potentials: Potentials) -> Array | float:
        """Return what the other labels add to each label's log-odds."""
        if not len(potentials.pairs):
            return 0.0
        if potentials.weights.ndim == 1:
            matrix = potentials.coupling_matrix()[0]
            return linear_scores(self.labels, matrix, np.zeros(len(matrix)))
        first, second = (potentials.weights * self.Y[:, end] for end in potentials.pairs.T)
        return second @ self.ends[0] + first @ self.ends[1]

    def _to_pairs(self, potentials: Potentials, residuals: Array) -> Array:
        """Return the derivatives by the pairwise weights, from those by the log-odds."""
        first, second = potentials.pairs.T
        if not len(first):
            return np.empty(0)
        if potentials.weights.ndim == 1:
            products = transposed_product(self.labels, residuals)
            return products[first, second] + products[second, first]
        return residuals[:, first] * self.Y[:, second] + residuals[:, second] * self.Y[:, first]


def _flip_matrix(template: Potentials, Y: Array) -> sparse.csr_array:
    """Return the (n·L, entries) matrix from table entries to their part in the labels' log-odds."""
    blocks = []
    for factor in template.terms:
        values = Y[:, factor.scope].astype(np.int64)
        here = (values == getattr(factor, "counted", 1)) @ np.abs(factor.strides)
        off = here[:, None] - values * factor.strides
        places = (np.arange(len(Y))[:, None] * Y.shape[1] + factor.scope).ravel()
        size = Y.size, factor.values.shape[-1]
        when_on, when_off = (
            sparse.csr_array(
                (np.ones(len(places)), (places, entries.clip(max=size[1] - 1).ravel())), size
            )
            for entries in (off + factor.strides, off)
        )
        blocks.append(when_on - when_off)
    return sparse.hstack(blocks, format="csr")


@reduction
def _log_loss_in_place(log_odds: Array, Y: Array, row_weights: Array) -> float:
    """Return the weighted log-loss, and leave its derivatives in place of the log-odds."""
    total = 0.0
    for row in range(len(Y)):
        row_weight, scores, values = row_weights[row], log_odds[row], Y[row]
        for label in range(len(values)):
            score, weight = scores[label], row_weight if values[label] >= 0 else 0.0
            total += weight * (softplus(score) - values[label] * score)
            scores[label] = weight * (sigmoid(score) - values[label])
    return total
