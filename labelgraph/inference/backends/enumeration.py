"""Queries answered from the score of every candidate set."""

import numpy as np

from labelgraph._base.jit import kernel, plain
from labelgraph._base.types import Array
from labelgraph.inference.backends.random_streams import uniforms
from labelgraph.inference.derived.k_best import TIE
from labelgraph.inference.engine import Engine
from labelgraph.potentials import UNKNOWN, Potentials


class Enumeration(Engine):
    """An engine that scores a fixed list of sets, which stand in lexicographic order."""

    takes_mixtures = True

    def _scores(self, potentials: Potentials) -> Array:
        """Return a new (n, S) array with the score of every set."""
        raise NotImplementedError

    def _sets_at(self, potentials: Potentials, positions: Array) -> Array:
        """Return the sets at these positions in the list."""
        raise NotImplementedError

    def map(self, potentials: Potentials) -> Array:
        return self.top_k(potentials, 1)[:, 0]

    def top_k(self, potentials: Potentials, k: int) -> Array:
        positions = np.full((potentials.n_rows, k), -1)
        _find_best(plain(self._scores(potentials)), positions, np.full(positions.shape, -np.inf))
        return self._found(potentials, positions)

    def log_partition(self, potentials: Potentials) -> Array:
        return self._probabilities(potentials)[1]

    def entropy(self, potentials: Potentials) -> Array:
        probabilities = self._probabilities(potentials)[0]
        logs = np.log(np.maximum(probabilities, np.finfo(np.float64).tiny))
        return -np.einsum("ns,ns->n", probabilities, logs)

    def sample(self, potentials: Potentials, m: int, seeds: Array) -> Array:
        return self._found(potentials, draw_positions(self._probabilities(potentials)[0], m, seeds))

    def _probabilities(self, potentials: Potentials) -> tuple[Array, Array]:
        return normalise(self._scores(potentials))

    def _found(self, potentials: Potentials, positions: Array) -> Array:
        sets = self._sets_at(potentials, positions)
        sets[positions < 0] = UNKNOWN
        return sets


def normalise(scores: Array) -> tuple[Array, Array]:
    """Turn (n, S) scores into probabilities in place, and return them with their (n,) log Z."""
    shift = np.nan_to_num(scores.max(axis=1, keepdims=True), neginf=0.0)
    scores -= shift
    weights = np.exp(scores, out=scores)
    total = weights.sum(axis=1, keepdims=True)
    with np.errstate(divide="ignore", invalid="ignore"):
        weights *= 1 / total
        return weights, (np.log(total) + shift)[:, 0]


def draw_positions(probabilities: Array, m: int, seeds: Array) -> Array:
    """Return (n, m) positions drawn by (n, S) probabilities; -1 in a row of NaN."""
    positions = np.full((len(probabilities), m), -1)
    _invert(plain(np.cumsum(probabilities, axis=1)), uniforms(seeds, m), positions)
    return positions


@kernel
def _invert(cumulative: Array, uniform: Array, positions: Array) -> None:
    for row in range(len(cumulative)):
        total = cumulative[row, -1]
        for sample in range(uniform.shape[1] if total > 0 else 0):
            low, high = 0, cumulative.shape[1] - 1
            while low < high:
                middle = (low + high) // 2
                if cumulative[row, middle] > uniform[row, sample] * total:
                    high = middle
                else:
                    low = middle + 1
            positions[row, sample] = low


@kernel
def _find_best(scores: Array, positions: Array, best: Array) -> None:
    last = positions.shape[1] - 1
    for row in range(len(scores)):
        bar = -np.inf
        for position in range(scores.shape[1]):
            score = scores[row, position]
            if score > bar:
                place = last
                while place > 0 and score > best[row, place - 1] + TIE:
                    best[row, place] = best[row, place - 1]
                    positions[row, place] = positions[row, place - 1]
                    place -= 1
                best[row, place], positions[row, place] = score, position
                bar = best[row, last] + TIE
