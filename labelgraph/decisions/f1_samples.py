"""The set with the best expected example-based F1 (Dembczyński et al. 2011)."""

from functools import partial

import numpy as np

from labelgraph._base.types import Array
from labelgraph.decisions.cuts import largest
from labelgraph.inference import Posterior
from labelgraph.inference.auto import choose_engine
from labelgraph.inference.engine import run
from labelgraph.inference.ranking import TIE
from labelgraph.potentials import UNKNOWN, Potentials
from labelgraph.potentials.terms import count_of_labels_on


def best_f1_sets(posterior: Posterior) -> Array:
    """Return the allowed (n, L) sets with the best expected F1; two empty sets score 1."""
    return posterior.ask("size_marginals", then=partial(_maximise, seed=posterior.seed))


def _maximise(potentials: Potentials, joint: Array, seed: int) -> Array:
    """Among sets of k labels, F1 is linear: label j gains Σ_s 2·P(y_j = 1, |y| = s)/(s + k)."""
    n_rows, n_labels, _ = joint.shape
    sizes = np.arange(1, n_labels + 1)
    size_chances = joint[:, :, 1:].sum(axis=1) / sizes
    n_sizes = np.flatnonzero(size_chances.any(axis=0)).max(initial=0) + 1
    sizes, size_chances = sizes[:n_sizes], size_chances[:, :n_sizes]
    joint = np.ascontiguousarray(joint[:, :, 1 : n_sizes + 1])

    sets = np.zeros((n_rows, n_labels), np.int8)
    best = np.where(potentials.obeyed_by(sets[:, None])[:, 0], 1 - size_chances.sum(axis=1), -1.0)
    impossible = np.isnan(size_chances[:, 0])
    for k in range(1, n_labels + 1):
        ceiling = size_chances @ np.minimum(2 * sizes / (sizes + k), 1.0)
        rows = np.flatnonzero(ceiling > best + TIE)
        if not len(rows):
            break
        gains = joint[rows] @ (2 / (sizes + k))
        chosen = largest(k, gains)
        if potentials.conditioned:
            rules = potentials.take(rows).under_same_rules(gains)
            promising = (gains * chosen).sum(axis=1) > best[rows] + TIE
            broken = np.flatnonzero(promising & ~rules.obeyed_by(chosen[:, None])[:, 0])
            if len(broken):
                chosen[broken] = _best_of_size(rules.take(broken), k, seed)
        values = np.where(chosen[:, 0] == UNKNOWN, -1.0, (gains * chosen).sum(axis=1))
        better = values > best[rows] + TIE
        sets[rows[better]], best[rows[better]] = chosen[better], values[better]
    sets[impossible | (best < -0.5)] = UNKNOWN
    return sets


def _best_of_size(rules: Potentials, k: int, seed: int) -> Array:
    only_k = np.where(np.arange(k + 2) == k, 0.0, -np.inf)
    sized = rules.with_terms(count_of_labels_on(np.arange(rules.n_labels), only_k))
    return run(choose_engine(sized, "map", seed), "map", sized).value
