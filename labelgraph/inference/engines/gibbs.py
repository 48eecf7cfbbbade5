"""Markov chain Monte Carlo, one label at a time."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from labelgraph._base.types import Array
from labelgraph.graph import LabelGraph
from labelgraph.inference.backends.gibbs_sweeps import run_sweeps
from labelgraph.inference.backends.local_log_odds import (
    asks_classifiers,
    log_odds_bytes,
    too_many_labels,
    too_many_parents,
)
from labelgraph.inference.backends.monte_carlo import Draws, Sampler, logistic_noise
from labelgraph.inference.backends.narrow_modes import best_group
from labelgraph.inference.backends.random_streams import logistics, row_seeds
from labelgraph.inference.backends.verdict import (
    MARGINAL_TOLERANCE,
    N_RUNS,
    dispersed_sets,
    error_of_mean,
    fixed_labels,
)
from labelgraph.inference.chunks import in_chunks, run
from labelgraph.inference.engines.greedy import Greedy
from labelgraph.inference.queries import Answer
from labelgraph.potentials import UNKNOWN, Potentials
from labelgraph.potentials.components import component_of_each_label

#: Sweeps between two of the sets that ``sample`` returns.
THINNING = 5
#: One run of eight that stays in a mode of its own gives a standard error of about twice this.
STUCK = 0.07
#: The run that starts from a group of labels that attract each other, if the row has one.
GROUP_RUN = 2


class Gibbs(Sampler):
    """Approximate marginals and samples, by redrawing each label given all the others.

    Each row runs eight chains from dispersed starts, and has converged if they agree. Strong
    couplings hold a chain in one mode; :class:`Tempering` crosses between them. Constraints that
    could trap a chain, such as ``ExactlyOne``, are refused.

    Parameters
    ----------
    n_samples : int, default=1000
        The sweeps that estimates are averaged over, in all chains together.
    burn_in : int, default=100
        The sweeps of each chain before those.
    random_state : int, optional
        By default, the seed given to ``infer``.

    References
    ----------
    Geman and Geman (1984), Stochastic relaxation, Gibbs distributions, and the Bayesian
    restoration of images.

    Examples
    --------
    >>> from labelgraph import LabelGraph, Potentials, infer
    >>> potentials = Potentials.pairwise(LabelGraph.full(3), [[0.0, 0.0, 0.0]], [0.2, 0.2, 0.2])
    >>> infer(potentials, "gibbs").marginals().round(1)
    array([[0.6, 0.6, 0.6]])
    """

    name = "gibbs"

    def __init__(
        self, n_samples: int = 1000, burn_in: int = 100, random_state: int | None = None
    ) -> None:
        self.n_samples = n_samples
        self.burn_in = burn_in
        self.random_state = random_state

    def objection(self, potentials: Potentials) -> str | None:
        if trap := _trap(potentials):
            return f"flipping one label at a time cannot reach every set under {trap}"
        tables = too_many_parents(potentials) if asks_classifiers(potentials) else None
        return too_many_labels(potentials) or tables

    def cost(self, potentials: Potentials, query: str) -> float:
        per_label = 10 + (4 * potentials.n_labels if potentials.links else 0)
        return (N_RUNS * self.burn_in + self.n_samples) * potentials.n_labels * per_label

    def row_bytes(self, potentials: Potentials, query: str) -> int:
        per_value = 16 if query == "pair_marginals" else 1
        tables = 2**20 if asks_classifiers(potentials) else log_odds_bytes(potentials)
        return tables + per_value * self.n_samples * potentials.n_labels

    def marginals(self, potentials: Potentials) -> Answer:
        draws, errors, converged = self._runs(potentials)
        return Answer(draws.marginals, converged, errors)

    def sample(self, potentials: Potentials, m: int, seeds: Array) -> Answer:
        shape = self.burn_in + THINNING * m, potentials.n_labels

        def solve(chunk: Potentials, own_seeds: Array) -> Answer:
            chunk = chunk.tabulated() if asks_classifiers(chunk) else chunk
            starts, found = run(Greedy(), "map", chunk)
            noise = logistics(own_seeds, 1, *shape)
            sets, _ = run_sweeps(chunk, starts[:, None], noise, m, THINNING)
            return Answer(sets[:, 0], found & _has_one_mode(chunk, self.random_state))

        return in_chunks(solve, potentials, 16 * shape[0] * shape[1], seeds)

    def _estimate(self, potentials: Potentials, statistic: Callable[[Draws], Array]) -> Answer:
        draws, _, converged = self._runs(potentials)
        return Answer(statistic(draws), converged)

    def _runs(self, potentials: Potentials) -> tuple[Draws, Array, Array]:
        """Return the samples of all runs, the marginals' standard errors, and the verdict."""
        if asks_classifiers(potentials):
            potentials = potentials.tabulated()
        (n_rows, n_labels), n_sweeps = potentials.unary.shape, -(-self.n_samples // N_RUNS)
        starts, found = _starts(potentials, self.random_state or 0)
        noise = logistic_noise(self.random_state, N_RUNS * (self.burn_in + n_sweeps), n_labels)
        sets, totals = run_sweeps(
            potentials, starts, noise.reshape(1, N_RUNS, -1, n_labels), n_sweeps, 1
        )
        lost = (starts[:, :, 0] == UNKNOWN).any(axis=1)
        weights = np.where(
            lost[:, None], np.nan, np.full(N_RUNS * n_sweeps, 1 / (N_RUNS * n_sweeps))
        )
        marginals = np.minimum(totals.sum(axis=1) * weights[:, :1], 1.0)
        errors = error_of_mean(totals / n_sweeps)
        draws = Draws(sets.reshape(n_rows, -1, n_labels), weights, marginals)
        return draws, errors, found & (lost | (errors <= MARGINAL_TOLERANCE).all(axis=1))


def _has_one_mode(potentials: Potentials, seed: int | None) -> Array:
    """Return (n,): whether short chains from dispersed starts agree, or else longer ones."""
    agree = np.zeros(potentials.n_rows, bool)
    for n_samples in 128, 1024, 8192:
        if len(rows := np.flatnonzero(~agree)):
            answer = run(Gibbs(n_samples, 8, seed), "marginals", potentials.take(rows))
            agree[rows] = (answer.standard_error(exact=False) <= STUCK).all(axis=1)
    return agree


def _starts(potentials: Potentials, seed: int) -> Answer:
    """Return (n, runs, L) dispersed sets that are possible, and whether they were found."""
    known = fixed_labels(potentials)
    starts = dispersed_sets(known, row_seeds(seed, 1))
    groups = best_group(potentials)
    is_used = groups.any(axis=1, keepdims=True) & (known == UNKNOWN)
    starts[:, GROUP_RUN] = np.where(is_used, groups, starts[:, GROUP_RUN])
    scores = potentials.unary, potentials.weights, *(factor.values for factor in potentials.terms)
    if not any(np.isneginf(each).any() for each in scores):
        return Answer(starts, np.ones(len(starts), bool))
    # A greedy pass that is pulled towards each set keeps to what is allowed.
    copies = potentials.take(np.arange(len(starts)).repeat(N_RUNS))
    wanted = starts.reshape(copies.unary.shape)
    broken = np.flatnonzero(copies.score_sets(wanted[:, None])[:, 0] == -np.inf)
    found = np.ones(len(wanted), bool)
    if len(broken):
        rest = copies.take(broken)
        pull = np.where(np.isneginf(rest.unary), -np.inf, 2.0 * wanted[broken] - 1)
        weights = np.where(np.isneginf(rest.weights), -np.inf, 0.0)
        pulled = replace(rest.under_same_constraints(pull), pairs=rest.pairs, weights=weights)
        wanted[broken], found[broken] = run(Greedy(), "map", pulled)
    return Answer(wanted.reshape(starts.shape), found.reshape(-1, N_RUNS).min(axis=1))


def _trap(potentials: Potentials) -> str | None:
    """Name something that may split the possible sets into parts that single flips do not join.

    Constraints that the empty set obeys are safe, since labels can be turned off one by one; so are
    constraints that the full set obeys. Both kinds together are safe only as a range for one count.
    """
    if any(factor.forbids and not factor.is_constraint for factor in potentials.terms):
        return "a table that forbids combinations"
    constraints = [constraint for constraint in potentials.constraints if constraint.forbids]
    try:
        implications = [
            constraint.scope for constraint in constraints if not constraint.counted.all()
        ]
        LabelGraph.from_index(potentials.n_labels, implications, directed=True)
    except ValueError:
        return "labels that imply each other"
    excluding = np.isneginf(np.atleast_2d(potentials.weights)).any(axis=0)
    scopes = [constraint.scope for constraint in constraints]
    parts = component_of_each_label(potentials.n_labels, potentials.pairs[excluding], scopes)
    for floor in (constraint for constraint in constraints if constraint.bounds[0] > 0):
        part = parts[floor.scope[0]]
        near = [constraint for constraint in constraints if parts[constraint.scope[0]] == part]
        caps = [
            constraint
            for constraint in near
            if constraint.counted.all() and not constraint.possible[-1]
        ]
        a_range = all(
            set(constraint.scope) == set(floor.scope) and constraint.counted.all()
            for constraint in near
        )
        if (parts[potentials.pairs[excluding, 0]] == part).any():
            return f"{floor.name} and forbidden pairs"
        for cap in caps:
            if not (a_range and floor.bounds[0] < cap.bounds[1]):
                return " and ".join(dict.fromkeys([floor.name, cap.name]))
    return None
