"""Log Z of a pairwise model from Gibbs chains, where importance weights are too uneven.

Let each set's weight shrink by a factor x for every label in which it differs from a mode. At
x = 0 only the mode is left, and the derivative of log Z is the mean distance from it, over x. So
log Z is the mode's score plus an integral from 0 to 1 (Gelman and Meng 1998).
"""

from dataclasses import replace

import numpy as np
from numpy.polynomial.legendre import leggauss, legvander

from labelgraph.inference.backends.gibbs_chains import Chains
from labelgraph.inference.backends.gibbs_sweeps import Sweeper
from labelgraph.inference.backends.narrow_modes import rival_sets
from labelgraph.inference.backends.pair_gibbs import packed_pairs
from labelgraph.inference.backends.verdict import LOG_TOLERANCE, error_of_batches
from labelgraph.inference.chunks import run
from labelgraph.inference.derived.second_opinion import MIXED
from labelgraph.inference.engine import Engine
from labelgraph.inference.engines.beam import Beam
from labelgraph.inference.engines.gibbs import Gibbs, possible_starts
from labelgraph.inference.queries import Answer
from labelgraph.potentials import Potentials

N_NODES = 12
#: The most for the integrand's last two Legendre coefficients, beyond their noise.
MAX_ROUGHNESS = 0.05


class PathSampling(Engine):
    """Gauss-Legendre quadrature along that path, with ``n_samples`` sweeps at each node."""

    name = "gibbs"

    def __init__(self, n_samples: int, seed: int) -> None:
        self.n_samples = n_samples
        self.seed = seed

    def objection(self, potentials: Potentials) -> str | None:
        if potentials.links or potentials.terms:
            return "it takes only unary scores and pairs"
        return Gibbs().objection(potentials)

    def row_bytes(self, potentials: Potentials, query: str) -> int:
        return N_NODES * Gibbs().row_bytes(potentials, "marginals")

    def cost(self, potentials: Potentials, query: str) -> float:
        return N_NODES * Gibbs(self.n_samples).cost(potentials, "marginals")

    def log_partition(self, potentials: Potentials) -> Answer:
        n_rows, n_labels = potentials.unary.shape
        modes, _ = rival_sets(
            packed_pairs(potentials), run(Beam(), "map", potentials).value.clip(0)
        )
        nodes, weights = leggauss(N_NODES)
        factors, signs = (nodes[:, None] + 1) / 2, 1 - 2 * modes[:, None]
        unary = (potentials.unary[:, None] + signs * np.log(factors)).reshape(-1, n_labels)
        path = replace(potentials.take(np.arange(n_rows).repeat(N_NODES)), unary=unary)
        sweeper = Sweeper(path)
        starts, found = possible_starts(sweeper, self.seed)
        chains = Chains(sweeper, starts, self.seed, None)
        chains.begin(25 + self.n_samples // 200, self.n_samples)
        means = chains.means.reshape(n_rows, N_NODES, *chains.means.shape[1:])
        distances = abs(means - modes[:, None, None, None]).sum(axis=4)
        # The first coefficient is the integral. A jump between two nodes shows in the last ones.
        basis = legvander(nodes, N_NODES - 1) * (np.arange(N_NODES) + 0.5) * weights[:, None]
        series = np.moveaxis(distances, 1, -1) @ (basis / factors)
        coefficients, errors = series.mean(axis=(1, 2)), error_of_batches(series)
        is_smooth = (abs(coefficients) <= MAX_ROUGHNESS + 3 * errors)[:, -2:].all(axis=1)
        has_mixed = (found & (chains.errors <= MIXED).all(axis=1)).reshape(n_rows, -1).all(axis=1)
        value = potentials.score_sets(modes[:, None])[:, 0] + coefficients[:, 0]
        converged = has_mixed & is_smooth & (errors[:, 0] <= LOG_TOLERANCE) & (value > -np.inf)
        return Answer(value, converged, errors[:, 0])
