"""Markov chain Monte Carlo, one label at a time."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from labelgraph._base.jit import plain
from labelgraph._base.types import Array
from labelgraph.graph import LabelGraph
from labelgraph.inference.backends.gibbs_chains import Chains
from labelgraph.inference.backends.gibbs_sweeps import Sweeper
from labelgraph.inference.backends.local_log_odds import (
    asks_classifiers,
    log_odds_bytes,
    too_many_labels,
    too_many_parents,
)
from labelgraph.inference.backends.monte_carlo import Draws, Sampler
from labelgraph.inference.backends.narrow_modes import N_RIVALS, rival_sets, settled_sets
from labelgraph.inference.backends.random_streams import row_seeds, split_seeds
from labelgraph.inference.backends.verdict import (
    MARGINAL_TOLERANCE,
    N_BATCHES,
    N_RUNS,
    dispersed_sets,
    fixed_labels,
)
from labelgraph.inference.chunks import in_chunks, run
from labelgraph.inference.engines.greedy import Greedy
from labelgraph.inference.queries import Answer
from labelgraph.potentials import UNKNOWN, Potentials
from labelgraph.potentials.components import component_of_each_label

#: The fewest sweeps between two of the sets that ``sample`` returns.
THINNING = 5
#: One run of eight that stays in a mode of its own gives a standard error of about twice this.
STUCK = 0.07
#: The runs that start from narrow modes, in a row that has any.
RIVAL_RUNS = slice(2, 2 + N_RIVALS)


class Gibbs(Sampler):
    """Approximate marginals and samples, by redrawing each label given all the others.

    Each row runs eight chains from dispersed starts, and has converged if they agree. Strong
    couplings hold a chain in one mode; :class:`Tempering` crosses between them. Constraints that
    could trap a chain, such as ``ExactlyOne``, are refused. ``sample`` thins one chain, and thins
    it more and burns it in for longer where the chains are slow to agree.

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
    #: How often the sweeps of a row that is not precise enough may be doubled.
    n_doublings = 0
    #: The largest standard error of a marginal in a row that has converged.
    tolerance = MARGINAL_TOLERANCE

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
        per_label = 10 if potentials.terms else 1
        per_label += 4 * potentials.n_labels if potentials.links else 0
        return (N_RUNS * self.burn_in + self.n_samples) * potentials.n_labels * per_label

    def row_bytes(self, potentials: Potentials, query: str) -> int:
        per_value = {"marginals": 0, "sample": 0, "pair_marginals": 4}.get(query, 1)
        tables = 2**20 if asks_classifiers(potentials) else 2 * log_odds_bytes(potentials)
        return tables + (per_value * self.n_samples + 32 * N_RUNS * N_BATCHES) * potentials.n_labels

    def marginals(self, potentials: Potentials) -> Answer:
        return self._runs(potentials, None)

    def sample(self, potentials: Potentials, m: int, seeds: Array) -> Answer:
        def solve(chunk: Potentials, own_seeds: Array) -> Answer:
            chunk = chunk.tabulated() if asks_classifiers(chunk) else chunk
            starts, found = run(Greedy(), "map", chunk)
            sweeper, probe = Sweeper(chunk), PersistentGibbs(128, 8, self.random_state, 7, STUCK)
            chains, has_mixed = probe._chains(sweeper, None)
            # Chains that took twice as long to agree also take twice as long to forget a set.
            gaps = THINNING * 2 ** (chains.n_doublings * has_mixed)
            of_burn_in, of_sets = split_seeds(own_seeds, 2)
            sets = np.empty((chunk.n_rows, m, chunk.n_labels), np.int8)
            for gap in np.unique(gaps).tolist():
                rows = np.flatnonzero(gaps == gap)
                values = starts[rows, None]
                sweeper.sweep(
                    rows, values, of_burn_in[rows], max(self.burn_in, 4 * (gap - THINNING))
                )
                sets[rows] = sweeper.sweep(rows, values, of_sets[rows], gap * m, m)[0][:, 0]
            return Answer(sets, found & has_mixed)

        return in_chunks(solve, potentials, 2 * m * potentials.n_labels, seeds)

    def _estimate(self, potentials: Potentials, statistic: Callable[[Draws], Array]) -> Answer:
        return Answer(*self._runs(potentials, statistic))

    def _runs(self, potentials: Potentials, statistic: Callable[[Draws], Array] | None) -> Answer:
        """Return a statistic, or else the marginals, with the marginals' standard errors."""
        if asks_classifiers(potentials):
            potentials = potentials.tabulated()
        chains, converged = self._chains(Sweeper(potentials), statistic)
        return Answer(chains.value, converged, chains.errors)

    def _chains(
        self, sweeper: Sweeper, statistic: Callable[[Draws], Array] | None
    ) -> tuple[Chains, Array]:
        """Return the chains after their last sweep, and (n,): where they have converged."""
        seed = self.random_state or 0
        starts, found = possible_starts(sweeper, seed)
        chains = Chains(sweeper, starts, seed, statistic)
        chains.begin(self.burn_in, self.n_samples)
        for n_left in range(self.n_doublings, 0, -1):
            worst = chains.errors[chains.rows].max(axis=1)
            # Errors halve with two doublings. Chains that are stuck show it by not keeping up.
            hopeful = (worst > self.tolerance) & (worst < 2 * self.tolerance * 2 ** (n_left / 2))
            if not hopeful.any():
                break
            chains.double(hopeful)
        lost = (starts[:, :, 0] == UNKNOWN).any(axis=1)
        chains.value[lost] = np.nan
        precise = (chains.errors <= self.tolerance).all(axis=1)
        return chains, found & (lost | precise)


class PersistentGibbs(Gibbs):
    """Gibbs sampling that goes on, in each row, until its standard errors are small enough."""

    def __init__(
        self,
        n_samples: int,
        burn_in: int,
        random_state: int | None,
        n_doublings: int = 7,
        tolerance: float = MARGINAL_TOLERANCE,
    ) -> None:
        super().__init__(n_samples, burn_in, random_state)
        self.n_doublings = n_doublings
        self.tolerance = tolerance


def possible_starts(sweeper: Sweeper, seed: int) -> Answer:
    """Return (n, runs, L) dispersed sets that are possible, and whether they were found."""
    potentials = sweeper.potentials
    known = fixed_labels(potentials)
    starts = plain(dispersed_sets(known, row_seeds(seed, 1)), np.int8)
    if len(potentials.pairs):
        # The mode next to the empty set may be a shallow one, which every chain leaves.
        mode, rivals = rival_sets(sweeper.pairs, settled_sets(sweeper.pairs, known == 1, seed))
        is_used = (rivals != mode[:, None]).any(axis=2, keepdims=True)
        starts[:, RIVAL_RUNS] = np.where(is_used, rivals, starts[:, RIVAL_RUNS])
        # Strong couplings often favour a set's opposite as much, and random starts may all miss it.
        starts[:, -2], starts[:, -1] = mode, np.where(known == UNKNOWN, 1 - mode, known)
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
    implications = [constraint for constraint in constraints if not constraint.counted.all()]
    for clause in (each for each in implications if len(each.scope) > 2):
        return f"a constraint such as {clause.name}"  # evidence can make two of them an either-or
    try:
        edges = [implication.scope for implication in implications]
        LabelGraph.from_index(potentials.n_labels, edges, directed=True)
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
