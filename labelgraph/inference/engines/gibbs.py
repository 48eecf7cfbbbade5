"""Markov chain Monte Carlo, one label at a time."""

from collections.abc import Callable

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
from labelgraph.inference.backends.random_streams import logistics
from labelgraph.inference.chunks import in_chunks, run
from labelgraph.inference.engines.greedy import Greedy
from labelgraph.inference.queries import Answer
from labelgraph.potentials import UNKNOWN, Potentials
from labelgraph.potentials.components import component_of_each_label

#: Sweeps between two of the sets that ``sample`` returns.
THINNING = 5


class Gibbs(Sampler):
    """Approximate marginals and samples, by redrawing each label given all the others.

    Each row runs one chain from its greedy set. Successive samples are correlated, the more so
    the stronger the couplings. Constraints that could trap the chain, such as ``ExactlyOne``,
    are refused.

    Parameters
    ----------
    n_samples : int, default=1000
        The sweeps that estimates are averaged over.
    burn_in : int, default=100
        The sweeps before those.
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
        return (self.burn_in + self.n_samples) * potentials.n_labels * per_label

    def row_bytes(self, potentials: Potentials, query: str) -> int:
        per_value = 16 if query == "pair_marginals" else 1
        tables = 2**20 if asks_classifiers(potentials) else log_odds_bytes(potentials)
        return tables + per_value * self.n_samples * potentials.n_labels

    def sample(self, potentials: Potentials, m: int, seeds: Array) -> Answer:
        shape = self.burn_in + THINNING * m, potentials.n_labels

        def solve(chunk: Potentials, own_seeds: Array) -> Answer:
            draws, converged = _draw(chunk, logistics(own_seeds, *shape), m, THINNING)
            return Answer(draws.sets, converged)

        return in_chunks(solve, potentials, 16 * shape[0] * shape[1], seeds)

    def _estimate(self, potentials: Potentials, statistic: Callable[[Draws], Array]) -> Answer:
        n_sweeps = self.burn_in + self.n_samples
        noise = logistic_noise(self.random_state, n_sweeps, potentials.n_labels)
        draws, converged = _draw(potentials, noise[None], self.n_samples, 1)
        return Answer(statistic(draws), converged)


def _draw(
    potentials: Potentials, noise: Array, n_samples: int, thinning: int
) -> tuple[Draws, Array]:
    """Run each row's chain from its greedy set, on (n or 1, sweeps, L) noise."""
    if asks_classifiers(potentials):
        potentials = potentials.tabulated()
    starts, converged = run(Greedy(), "map", potentials)
    sets, probabilities = run_sweeps(potentials, starts, noise, n_samples, thinning)
    weights = np.where(starts[:, :1] == UNKNOWN, np.nan, np.full(n_samples, 1 / n_samples))
    return Draws(sets, weights, np.minimum(probabilities * weights[:, :1], 1.0)), converged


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
