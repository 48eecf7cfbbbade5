"""Estimates from several Gibbs chains for each row, which can be made to go on."""

from collections.abc import Callable

import numpy as np

from labelgraph._base.types import Array
from labelgraph.inference.backends.gibbs_sweeps import Sweeper
from labelgraph.inference.backends.monte_carlo import Draws
from labelgraph.inference.backends.random_streams import row_seeds
from labelgraph.inference.backends.verdict import N_BATCHES, N_RUNS, error_of_batches


class Chains:
    """Chains from (n, runs, L) starts. Every row uses the same random numbers.

    Attributes
    ----------
    value : array of shape (n, ...)
        The statistic, which must be a mean over sets; without one, the marginals.
    errors : array of shape (n, L)
        The standard errors of the marginals.
    n_doublings : array of shape (n,)
        How often each row's sweeps were doubled.
    rows : array
        The rows whose chains were run last.
    means : array of shape (rows, batches, runs, L)
        Their marginals in each batch.
    """

    def __init__(
        self, sweeper: Sweeper, starts: Array, seed: int, statistic: Callable[[Draws], Array] | None
    ) -> None:
        self._sweeper, self._values, self._statistic = sweeper, starts.copy(), statistic
        self._seed, self._n_streams = seed, 1  # the first stream chose the starts
        self.rows, self.errors = np.arange(len(starts)), np.empty(starts[:, 0].shape)
        self.n_doublings = np.zeros(len(starts), np.int64)

    def begin(self, burn_in: int, n_samples: int) -> None:
        """Run each chain's burn-in, and then about ``n_samples`` sweeps in all of them together."""
        self._sweep(burn_in, 0)
        self._length = -(-n_samples // (N_RUNS * N_BATCHES))
        self._n_sets = N_BATCHES * self._length if self._statistic else 0
        self.means, self.value = self._batches(N_BATCHES)
        self.errors[self.rows] = error_of_batches(self.means)

    def double(self, wanted: Array) -> None:
        """Run as many sweeps again, where the mask over ``rows`` says."""
        self.rows, self._values = self.rows[wanted], self._values[wanted]
        self._length *= 2
        self.n_doublings[self.rows] += 1
        earlier, (means, value) = self.means[wanted], self._batches(N_BATCHES // 2)
        self.means = np.concatenate([(earlier[:, ::2] + earlier[:, 1::2]) / 2, means], axis=1)
        self.value[self.rows] = (self.value[self.rows] + value) / 2
        self.errors[self.rows] = error_of_batches(self.means)

    def _batches(self, count: int) -> tuple[Array, Array]:
        """Return the (rows, count, runs, L) means of new batches, and their statistic."""
        batches = [self._sweep(self._length, self._n_sets // count) for _ in range(count)]
        means = np.stack([mean for _, mean in batches], axis=1)
        marginals = np.minimum(means.mean(axis=(1, 2)), 1.0)
        if self._statistic is None:
            return means, marginals
        sets = np.concatenate([sets for sets, _ in batches], axis=2)
        sets = sets.reshape(len(sets), -1, sets.shape[-1])
        weights = np.full(sets.shape[:2], 1 / sets.shape[1])
        return means, self._statistic(Draws(sets, weights, marginals))

    def _sweep(self, n_sweeps: int, n_sets: int) -> tuple[Array, Array]:
        seeds = row_seeds(self._seed, 1, self._n_streams).repeat(len(self.rows))
        self._n_streams += 1
        return self._sweeper.sweep(self.rows, self._values, seeds, n_sweeps, n_sets)
