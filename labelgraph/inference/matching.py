"""Finding the scores under which a distribution has given marginals."""

from collections.abc import Callable

import numpy as np
from scipy.special import logit

from labelgraph._base.types import Array
from labelgraph.graph import LabelGraph
from labelgraph.inference.engines.junction_tree import JunctionTree
from labelgraph.inference.expectations import expect
from labelgraph.inference.posterior import infer
from labelgraph.potentials import Potentials

_N_STEPS, _TOLERANCE = 40, 0.005
#: The sets that are drawn to learn how large a model's sets are, and the most sizes told apart.
_N_SAMPLES, _MOST_SIZES = 20_000, 32


def matching_unary(aim: Array, marginals_of: Callable[[Array], Array]) -> Array:
    """Return the unary scores whose marginals have the log-odds ``aim``, of any shape."""
    unary, rate, before = aim.copy(), np.ones(aim.shape), np.zeros(aim.shape)
    for _ in range(_N_STEPS):
        error = aim - logit(marginals_of(unary).clip(1e-12, 1 - 1e-12))
        if np.abs(error).max() < _TOLERANCE:
            break
        # Labels that attract each other overshoot together, and those that repel fall short.
        rate = np.where(error * before < 0, rate / 2, np.minimum(1.2 * rate, 1.5))
        unary, before = unary + rate * error.clip(-2, 2), error
    return unary


def competition_only(potentials: Potentials, marginals: Array, weights: Array) -> Potentials:
    """Return potentials with these (n, L) marginals and sets as large, but no pair of their own.

    Their labels depend on each other only through a factor on how many are on.
    """
    n_rows, graph = potentials.n_rows, LabelGraph.independent(potentials.graph.labels)
    per_row = -(-_N_SAMPLES // n_rows)
    sizes = infer(potentials).sample(per_row).sum(axis=2).clip(max=_MOST_SIZES)
    shares = weights / weights.sum()
    wanted = np.bincount(sizes.ravel(), shares.repeat(per_row) / per_row, sizes.max() + 2)
    scores = np.zeros(len(wanted))

    def marginals_of(unary: Array) -> Array:
        expected = expect(JunctionTree(), Potentials(graph, unary).with_size_scores(scores), shares)
        scores[:] += 0.5 * np.log((wanted + 1e-5) / (expected.entries + 1e-5))
        return expected.marginals

    unary = matching_unary(logit(marginals.clip(1e-9, 1 - 1e-9)), marginals_of)
    return Potentials(graph, unary).with_size_scores(scores)
