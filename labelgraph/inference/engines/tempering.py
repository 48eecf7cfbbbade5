"""Markov chain Monte Carlo that crosses between modes."""

import numpy as np
from scipy.special import logsumexp

from labelgraph._base.types import Array
from labelgraph.inference.backends.local_log_odds import too_many_parents
from labelgraph.inference.backends.monte_carlo import Draws
from labelgraph.inference.backends.narrow_modes import misses_a_group
from labelgraph.inference.backends.replicas import Replicas, Trace
from labelgraph.inference.backends.verdict import (
    N_BATCHES,
    N_RUNS,
    Estimates,
    JudgedSampler,
    error_of_batches,
    error_of_mean,
)
from labelgraph.potentials import UNKNOWN, Count, Listed, Potentials
from labelgraph.potentials.factors import MAX_TABLE_LABELS

#: The temperatures move after each round of tuning, which takes this share of the kept sweeps.
TUNING = (0.01, 0.01, 0.02, 0.02, 0.04, 0.1, 0.2)
#: In each run of a converged row, so many states travel from the hottest chain to the coldest.
MIN_ARRIVALS = 3


class Tempering(JudgedSampler):
    """Approximate marginals, log Z and samples on any wide graph, also one with several modes.

    Gibbs chains run at a ladder of temperatures and exchange their states, so a state can melt and
    settle in another mode. The ladder is tuned for each row. Hot chains may break constraints at a
    price, and only allowed sets count. Eight independent runs from dispersed starts, and their
    quarters, give the standard errors. A row has converged if those are small, and if in every run
    states have travelled from the hottest chain to the coldest.

    Parameters
    ----------
    n_samples : int, default=16000
        The sweeps that estimates are averaged over, in all runs together.
    n_temperatures : int, optional
        By default from 8 to 64, growing as the square root of the number of labels.
    random_state : int, optional
        By default, the seed given to ``infer``.

    References
    ----------
    Syed, Bouchard-Côté, Deligiannidis and Doucet (2022), Non-reversible parallel tempering: a
    scalable highly parallel MCMC scheme.

    Examples
    --------
    >>> from labelgraph import LabelGraph, Potentials, Tempering, infer
    >>> all_or_none = Potentials.pairwise(LabelGraph.full(9), [[-16.0] * 9], [4.0] * 36)
    >>> infer(all_or_none, Tempering(200_000)).marginals()[0, :3].round(1)
    array([0.5, 0.5, 0.5])
    """

    name = "tempering"

    def __init__(
        self,
        n_samples: int = 16000,
        n_temperatures: int | None = None,
        random_state: int | None = None,
    ) -> None:
        self.n_samples = n_samples
        self.n_temperatures = n_temperatures
        self.random_state = random_state

    def objection(self, potentials: Potentials) -> str | None:
        for factor in potentials.terms:
            if isinstance(factor, Listed) and len(factor.scope) > MAX_TABLE_LABELS:
                return f"sets of over {MAX_TABLE_LABELS} labels are listed, and it needs a table"
        return too_many_parents(potentials)

    def cost(self, potentials: Potentials, query: str) -> float:
        reads = sum(len(factor.scope) for factor in potentials.terms)
        if potentials.links:
            reads += potentials.n_labels + len(potentials.graph.edge_index)
        per_replica = 15 + potentials.n_labels + 0.25 * len(potentials.pairs) + 1.5 * reads
        return (1 + sum(TUNING)) * self.n_samples * self._ladder_size(potentials) * per_replica

    def row_bytes(self, potentials: Potentials, query: str) -> int:
        n_entries = sum(
            len(f.scope) + 1 if isinstance(f, Count) else 2 ** len(f.scope)
            for f in potentials.terms
        )
        n_temperatures, per_value = self._ladder_size(potentials), 16 if "pair" in query else 2
        state = 4 * N_RUNS * n_temperatures * (2 * potentials.n_labels + len(potentials.terms))
        trace = self.n_samples * (per_value * potentials.n_labels + 32 * n_temperatures)
        return 32 * (n_entries + len(potentials.pairs)) + state + trace

    def _ladder_size(self, potentials: Potentials) -> int:
        return self.n_temperatures or 4 * int(np.clip(potentials.n_labels**0.5 / 2, 2, 16))

    def _draw(self, potentials: Potentials, n_samples: int, seeds: Array) -> Estimates:
        tables, n_sweeps = potentials.tabulated(), N_BATCHES * -(-n_samples // (N_RUNS * N_BATCHES))
        replicas = Replicas(tables, self._ladder_size(potentials), seeds)
        penalty = replicas.relaxation.influence + 3
        for share in TUNING:
            trace = replicas.sweep(2 * int(share * n_sweeps / 2 + 1), penalty)
            replicas.respace(trace)
            penalty[_allowed(replicas, trace.sets[:, :, -1:]).mean(axis=(1, 2)) < 0.5] *= 2
        trace = replicas.sweep(n_sweeps, penalty)
        allowed = _allowed(replicas, trace.sets)
        counts, in_batches = allowed.sum(axis=2), (len(allowed), N_RUNS, N_BATCHES, -1)
        counted = allowed.reshape(*in_batches, 1)
        # Conditional probabilities vary less, but those of the relaxation are not the model's.
        drawn = trace.sets.reshape(*in_batches, tables.n_labels).sum(3, np.int32, where=counted)
        is_drawn = replicas.relaxation.forbids[:, None] | (replicas.known != UNKNOWN)
        totals = np.where(is_drawn[:, None, None], drawn.swapaxes(1, 2), trace.probabilities)
        with np.errstate(divide="ignore", invalid="ignore"):
            marginals = np.minimum(totals.sum(axis=(1, 2)) / counts.sum(axis=1)[:, None], 1.0)
            # A batch may have no allowed set, so each counts by its share of its run's.
            surplus = totals - marginals[:, None, None] * counted.sum(axis=3).swapaxes(1, 2)
            errors = error_of_batches(N_BATCHES * surplus / counts[:, None, :, None])
            weights = allowed.reshape(len(counts), -1) / counts.sum(axis=1)[:, None]
            log_partition, log_error = _log_partition(replicas, trace, counts / n_sweeps)
        draws = Draws(trace.sets.reshape(*weights.shape, -1), weights, marginals)
        errors = np.where(np.isnan(errors), np.inf, errors)
        has_travelled = trace.arrivals.min(axis=1) >= MIN_ARRIVALS
        missed = misses_a_group(tables, marginals, log_partition)
        # Runs that all miss the same mode agree with each other.
        errors[missed], log_error[missed] = np.inf, np.inf
        return Estimates(draws, errors, log_partition, log_error, has_travelled & ~missed)


def _allowed(replicas: Replicas, sets: Array) -> Array:
    """Return which of (n, runs, sweeps, L) sets the model allows."""
    potentials = replicas.potentials
    if not replicas.relaxation.forbids.any():
        can_hold = ~(np.isneginf(potentials.unary) & (replicas.known == 1)).any(axis=1)
        return np.broadcast_to(can_hold[:, None, None], sets.shape[:3])
    return np.stack([potentials.score_sets(run) > -np.inf for run in sets.swapaxes(0, 1)], axis=1)


def _log_partition(replicas: Replicas, trace: Trace, share_allowed: Array) -> tuple[Array, Array]:
    """Return log Z and its standard error, by a bridge between each pair of temperatures."""
    half_steps = np.diff(replicas.betas)[:, None, None] / 2
    up = logsumexp(half_steps * trace.scores[..., :-1], axis=2)
    down = logsumexp(-half_steps * trace.scores[..., 1:], axis=2)
    pooled = (logsumexp(up, axis=1) - logsumexp(down, axis=1)).sum(axis=1)
    uniform = np.log(2) * (replicas.known == UNKNOWN).sum(axis=1)
    error = error_of_mean((up - down).sum(axis=2) + np.log(share_allowed))
    return uniform + pooled + np.log(share_allowed.mean(axis=1)), np.where(
        error >= 0, error, np.inf
    )
