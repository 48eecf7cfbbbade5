"""Queries estimated from weighted samples."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from labelgraph._base.jit import lean
from labelgraph._base.types import Array
from labelgraph.inference.derived.f1_moments import f1_moments_of, with_every_size
from labelgraph.inference.engine import Engine
from labelgraph.inference.queries import Answer
from labelgraph.potentials import Potentials


class Draws(NamedTuple):
    """Weighted samples for each row. A row without any has NaN weights."""

    sets: Array  # (n, m, L)
    weights: Array  # (n, m), adding up to 1
    #: (n, L): where it can be, the mean of a label's conditional probability, which varies less.
    marginals: Array


class Sampler(Engine):
    """An engine that estimates from samples.

    Every row's estimate comes from the same random numbers, so it does not depend on the batch.
    """

    def _estimate(
        self, potentials: Potentials, statistic: Callable[[Draws], Array]
    ) -> Array | Answer:
        """Return a statistic of each row's samples."""
        raise NotImplementedError

    def marginals(self, potentials: Potentials) -> Array | Answer:
        return self._estimate(potentials, lambda draws: draws.marginals)

    def pair_marginals(self, potentials: Potentials) -> Array | Answer:
        return self._estimate(potentials, _pair_marginals)

    def size_marginals(self, potentials: Potentials) -> Array | Answer:
        return self._estimate(potentials, lambda draws: with_every_size(_by_size(draws)))

    def f1_moments(self, potentials: Potentials) -> Array | Answer:
        return self._estimate(potentials, lambda draws: f1_moments_of(_by_size(draws)))


@lru_cache(maxsize=4)
def stratified_noise(seed: int, n_samples: int, n_labels: int) -> Array:
    """Return (m, L) thresholds: a label is drawn as 1 when its log-odds exceed its threshold.

    Each column covers its range evenly, so estimates vary less, but the samples are no longer
    independent of each other.
    """
    generator = np.random.default_rng(seed)
    uniform = generator.random((n_samples, n_labels))
    strata = np.broadcast_to(np.arange(n_samples)[:, None], uniform.shape)
    uniform = (generator.permuted(strata, axis=0) + uniform) / n_samples
    return np.asfortranarray(logit(uniform.clip(1e-300, 1 - 1e-16, out=uniform), out=uniform))


def weighted_marginals(sets: Array, weights: Array) -> Array:
    """Return the (n, L) weighted share of (n, m, L) sets that have each label."""
    totals = np.zeros((len(sets), 1, sets.shape[2]))
    _add_by_size(sets, np.zeros(weights.shape, np.int16), weights, totals)
    return np.minimum(totals[:, 0], 1.0)


def _pair_marginals(draws: Draws) -> Array:
    sets = draws.sets.astype(np.float64)
    return np.minimum((sets.mT * draws.weights[:, None]) @ sets, 1.0)


def _by_size(draws: Draws) -> Array:
    """Return the marginals by size, up to the largest size that was drawn."""
    sizes = draws.sets.sum(axis=2, dtype=np.int16).clip(0)
    joint = np.zeros((len(sizes), sizes.max() + 1, draws.sets.shape[2]))
    _add_by_size(draws.sets, sizes, draws.weights, joint)
    joint[np.isnan(draws.weights[:, 0])] = np.nan
    return np.minimum(joint.mT, 1.0)


@lean
def _add_by_size(sets: Array, sizes: Array, weights: Array, joint: Array) -> None:
    for row in range(len(sets)):
        for sample in range(sets.shape[1]):
            totals, weight = joint[row, sizes[row, sample]], weights[row, sample]
            for label in range(sets.shape[2]):
                totals[label] += weight * sets[row, sample, label]
