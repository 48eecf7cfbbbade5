"""Judging estimates from samples, by independent runs from dispersed starts."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from labelgraph._base.jit import plain
from labelgraph._base.types import Array
from labelgraph.inference.backends.enumeration import draw_positions
from labelgraph.inference.backends.monte_carlo import Draws, Sampler
from labelgraph.inference.backends.random_streams import row_seeds, split_seeds, uniforms
from labelgraph.inference.chunks import in_chunks
from labelgraph.inference.derived.feasibility import repaired
from labelgraph.inference.queries import Answer
from labelgraph.potentials import UNKNOWN, Potentials

N_RUNS = 8
#: Each run is cut into so many batches of equal length.
N_BATCHES = 4
#: A row has converged only if no marginal has a larger standard error than this.
MARGINAL_TOLERANCE = 0.0125
#: The same for log Z.
LOG_TOLERANCE = 0.03
#: The share of labels that are on at each start. A single full one may leave its mode by luck.
_DENSITIES = np.array([0.0, 1.0, 1.0, 0.5, 0.5, 0.5, 0.25, 0.75])


def fixed_labels(potentials: Potentials) -> Array:
    """Return the (n, L) evidence, with the other labels whose score is -inf turned off."""
    known = potentials.known_labels()
    return plain(np.where((known == UNKNOWN) & np.isneginf(potentials.unary), 0, known), np.int8)


def dispersed_sets(known: Array, seeds: Array) -> Array:
    """Return (n, runs, L) starts from (n or 1,) seeds: empty, full, and random in between."""
    draws = uniforms(seeds, N_RUNS * known.shape[1]).reshape(len(seeds), N_RUNS, -1)
    return np.where(known[:, None] == UNKNOWN, draws < _DENSITIES[:, None], known[:, None])


def error_of_mean(estimates: Array) -> Array:
    """Return the standard error of the mean of (n, runs, ...) independent estimates."""
    with np.errstate(invalid="ignore"):
        return estimates.std(axis=1, ddof=1) / np.sqrt(estimates.shape[1])


def error_of_batches(means: Array) -> Array:
    """Return the standard error of the mean of (n, batches, runs, ...) estimates.

    Whole chains show slow mixing, but so few can agree by luck, which many batches do not.
    """
    of_batches = error_of_mean(means.reshape(len(means), N_BATCHES * N_RUNS, -1))
    return np.maximum(error_of_mean(means.mean(axis=1)), of_batches)


class Estimates(NamedTuple):
    """All that a sampler has learned about some rows."""

    draws: Draws
    errors: Array  # (n, L): of the marginals
    log_partition: Array  # (n,)
    log_error: Array  # (n,)
    #: (n,): whether there is reason to believe that no mode was missed.
    covered: Array

    @property
    def converged(self) -> Array:
        """(n,): whether the marginals can be trusted."""
        return self.covered & (self.errors <= MARGINAL_TOLERANCE).all(axis=1)


class JudgedSampler(Sampler):
    """A sampler that estimates log Z too, and gives standard errors and a verdict for each row."""

    n_samples: int
    random_state: int | None

    def _draw(self, potentials: Potentials, n_samples: int, seeds: Array) -> Estimates:
        """Return the estimates from about so many samples. A row with none has NaN weights."""
        raise NotImplementedError

    def marginals(self, potentials: Potentials) -> Answer:
        found = self._estimates(potentials)
        return Answer(found.draws.marginals, found.converged, found.errors)

    def log_partition(self, potentials: Potentials) -> Answer:
        found = self._estimates(potentials)
        precise = found.log_error <= LOG_TOLERANCE
        return Answer(found.log_partition, found.covered & precise, found.log_error)

    def entropy(self, potentials: Potentials) -> Answer:
        found = self._estimates(potentials)
        sets, weights, _ = found.draws
        scores = np.where(weights > 0, potentials.score_sets(sets), 0.0)
        entropy = np.maximum(found.log_partition - (weights * scores).sum(axis=1), 0.0)
        return Answer(entropy, found.converged & (found.log_error <= LOG_TOLERANCE))

    def sample(self, potentials: Potentials, m: int, seeds: Array) -> Answer:
        n_samples = max(self.n_samples, 4 * m)

        def resample(chunk: Potentials, own_seeds: Array) -> Answer:
            of_draws, of_picks = split_seeds(own_seeds, 2)
            found = _rescued(chunk, self._draw(chunk, n_samples, of_draws))
            picks = draw_positions(found.draws.weights, m, of_picks)[..., None]
            sets = np.take_along_axis(found.draws.sets, picks, 1)
            return Answer(np.where(picks < 0, np.int8(UNKNOWN), sets), found.converged)

        row_bytes = self.row_bytes(potentials, "sample") * n_samples // self.n_samples
        return in_chunks(resample, potentials, row_bytes, seeds)

    def _estimate(self, potentials: Potentials, statistic: Callable[[Draws], Array]) -> Answer:
        found = self._estimates(potentials)
        return Answer(statistic(found.draws), found.converged)

    def _estimates(self, potentials: Potentials) -> Estimates:
        seeds = row_seeds(self.random_state or 0, 1).repeat(potentials.n_rows)
        return _rescued(potentials, self._draw(potentials, self.n_samples, seeds))


def _rescued(potentials: Potentials, found: Estimates) -> Estimates:
    """Let one set from a search stand for the rows in which no sample was possible."""
    lost = np.flatnonzero(np.isnan(found.draws.weights[:, 0]))
    if not len(lost):
        return found
    rest = potentials.take(lost)
    sets, finished = repaired(rest, found.draws.sets[lost, -1].clip(0))
    exists = sets[:, :1] != UNKNOWN
    found.draws.sets[lost] = sets[:, None]
    found.draws.weights[lost] = np.where(exists, 1 / found.draws.weights.shape[1], np.nan)
    found.draws.marginals[lost] = np.where(exists, sets, np.nan)
    found.log_partition[lost] = rest.score_sets(sets[:, None])[:, 0]
    found.errors[lost] = np.where(exists, np.inf, 0.0)
    found.log_error[lost] = found.errors[lost, 0]
    found.covered[lost] = finished & ~exists[:, 0]
    return found
