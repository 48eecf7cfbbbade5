"""Engines made of other engines, for one query. ``Auto`` builds them."""

from typing import Any

import numpy as np

from labelgraph._base.types import Array
from labelgraph.inference.backends.random_streams import split_seeds
from labelgraph.inference.chunks import run
from labelgraph.inference.derived.k_best import best_of, best_under
from labelgraph.inference.engine import Engine
from labelgraph.inference.queries import Answer
from labelgraph.potentials import UNKNOWN, Potentials
from labelgraph.potentials.components import select_labels


class Composite(Engine):
    """An engine that leaves the work to ``engines``."""

    engines: tuple[Engine, ...]

    @property
    def name(self) -> str:
        return "+".join(dict.fromkeys(engine.name for engine in self.engines))

    @property
    def budgeted(self) -> bool:  # type: ignore[override]
        return any(engine.budgeted for engine in self.engines)

    def map(self, potentials: Potentials) -> Answer:
        sets, converged = self._search(potentials, "map", 1)
        return Answer(sets[:, 0], converged)

    def top_k(self, potentials: Potentials, k: int) -> Answer:
        return self._search(potentials, "top_k", k)

    def _search(self, potentials: Potentials, query: str, k: int) -> Answer:
        raise NotImplementedError


def search(engine: Engine, query: str, potentials: Potentials, k: int) -> Answer:
    """Return (n, k, L) sets from either of the two search queries."""
    if query == "top_k":
        return run(engine, query, potentials, k)
    sets, converged = run(engine, query, potentials)
    return Answer(sets[:, None], converged)


class Cascade(Composite):
    """Give the rows that one search could not prove to the next, and keep the best found."""

    exact = True

    def __init__(self, engines: tuple[Engine, ...]) -> None:
        self.engines = engines

    @property
    def name(self) -> str:
        return self.engines[0].name

    def _search(self, potentials: Potentials, query: str, k: int) -> Answer:
        sets, proved = search(self.engines[0], query, potentials, k)
        for engine in self.engines[1:]:
            if proved.all():
                break
            rows = np.flatnonzero(~proved)
            rest = potentials.take(rows)
            found, converged = search(engine, query, rest, k)
            sets[rows] = best_under(rest, [sets[rows], found], k)
            proved[rows] = converged & (engine.is_exact(rest, query) | (found[:, 0, 0] == UNKNOWN))
        return Answer(sets, proved)


class ByComponent(Composite):
    """Solve groups of labels that do not interact, each with an engine of its own."""

    def __init__(self, groups: tuple[Array, ...], engines: tuple[Engine, ...]) -> None:
        self.groups = groups
        self.engines = engines

    def is_exact(self, potentials: Potentials, query: str) -> bool:
        parts = self._parts(potentials.take(np.arange(0)))
        return all(engine.is_exact(part, query) for engine, part in parts)

    def cost(self, potentials: Potentials, query: str) -> float:
        return max(engine.least_cost for engine in self.engines)

    def _parts(self, potentials: Potentials) -> list[tuple[Engine, Potentials]]:
        parts = (select_labels(potentials, group) for group in self.groups)
        return list(zip(self.engines, parts, strict=True))

    def _each(self, query: str, potentials: Potentials) -> tuple[Any, Array, Any, bool]:
        """Return each group's values and errors, with where all converged and if all are exact."""
        parts = self._parts(potentials)
        answers = [run(engine, query, part) for engine, part in parts]
        exact = [
            answer.exact or engine.is_exact(part, query)
            for answer, (engine, part) in zip(answers, parts, strict=True)
        ]
        return *unzip(answers), list(map(Answer.standard_error, answers, exact)), all(exact)

    def _total(self, query: str, potentials: Potentials) -> Answer:
        values, converged, errors, exact = self._each(query, potentials)
        # Groups share random numbers, so their errors may add up in full.
        return Answer(np.sum(values, axis=0), converged, np.sum(errors, axis=0), exact)

    def _side_by_side(self, values: Any) -> Array:
        return np.concatenate(values, axis=-1)[..., np.argsort(np.concatenate(self.groups))]

    def _search(self, potentials: Potentials, query: str, k: int) -> Answer:
        n_rows, n_labels = potentials.unary.shape
        sets, scores = np.zeros((n_rows, 1, n_labels), np.int8), np.zeros((n_rows, 1))
        converged = np.ones(n_rows, bool)
        for group, (engine, part) in zip(self.groups, self._parts(potentials), strict=True):
            found, finished = search(engine, query, part, k)
            # The i-th best so far with this group's j-th best is beaten by i·j - 1 other sets.
            i, j = np.nonzero(np.outer(np.arange(sets.shape[1]) + 1, np.arange(k) + 1) <= k)
            combined = sets[:, i]
            combined[..., group] = found[:, j]
            sets, scores = best_of(combined, scores[:, i] + part.score_sets(found)[:, j], k)
            converged &= finished
        return Answer(sets, converged)

    def marginals(self, potentials: Potentials) -> Answer:
        values, converged, errors, exact = self._each("marginals", potentials)
        return Answer(self._side_by_side(values), converged, self._side_by_side(errors), exact)

    def pair_marginals(self, potentials: Potentials) -> Answer:
        values, converged, _, exact = self._each("pair_marginals", potentials)
        marginals = self._side_by_side([value.diagonal(axis1=1, axis2=2) for value in values])
        pairs = marginals[:, :, None] * marginals[:, None, :]
        for group, value in zip(self.groups, values, strict=True):
            pairs[:, group[:, None], group] = value
        return Answer(pairs, converged, exact=exact)

    def log_partition(self, potentials: Potentials) -> Answer:
        return self._total("log_partition", potentials)

    def entropy(self, potentials: Potentials) -> Answer:
        return self._total("entropy", potentials)

    def sample(self, potentials: Potentials, m: int, seeds: Array) -> Answer:
        parts = zip(self._parts(potentials), split_seeds(seeds, len(self.groups)), strict=True)
        values, converged = unzip(
            [run(engine, "sample", part, m, own) for (engine, part), own in parts]
        )
        return Answer(self._side_by_side(values), converged)


def unzip(answers: list[Answer]) -> tuple[Any, Array]:
    """Return the values of several answers, and which rows converged in all of them."""
    values, converged = zip(*answers, strict=True)
    return values, np.all(converged, axis=0)
