"""Spending more on the rows whose estimates have not converged."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from labelgraph._base.types import Array
from labelgraph.inference.backends.monte_carlo import Draws
from labelgraph.inference.backends.verdict import Estimates, JudgedSampler
from labelgraph.inference.chunks import run
from labelgraph.inference.engine import Engine
from labelgraph.inference.engines.gibbs import has_one_mode
from labelgraph.inference.engines.junction_tree import JunctionTree
from labelgraph.inference.queries import Answer, rows_marked_impossible
from labelgraph.potentials import Potentials

#: The largest standard errors that "auto" accepts from importance sampling. Those of 1,000
#: independent samples are just within the first.
TOLERANCES = {"marginals": 0.017, "log_partition": 0.04}


class WhereAffordable(NamedTuple):
    """An exact engine, for the rows that cost it at most so many nanoseconds."""

    engine: JunctionTree
    limit: float


class Escalation(Engine):
    """Give the rows that one engine fails on to the next, and keep the most precise estimate.

    ``later`` yields the further engines. It is asked only if a row needs them, since planning
    them takes time.
    """

    def __init__(
        self,
        first: Engine,
        later: Callable[[Potentials], Iterable[Engine | WhereAffordable]],
        seed: int,
    ) -> None:
        self.first = first
        self.later = later
        self.seed = seed

    @property
    def name(self) -> str:
        return self.first.name

    def cost(self, potentials: Potentials, query: str) -> float:
        return self.first.cost(potentials, query)

    def marginals(self, potentials: Potentials) -> Answer:
        return self._escalate("marginals", potentials)

    def pair_marginals(self, potentials: Potentials) -> Answer:
        return self._escalate("pair_marginals", potentials)

    def size_marginals(self, potentials: Potentials) -> Answer:
        return self._escalate("size_marginals", potentials)

    def f1_moments(self, potentials: Potentials) -> Answer:
        return self._escalate("f1_moments", potentials)

    def log_partition(self, potentials: Potentials) -> Answer:
        return self._escalate("log_partition", potentials)

    def entropy(self, potentials: Potentials) -> Answer:
        return self._escalate("entropy", potentials)

    def sample(self, potentials: Potentials, m: int, seeds: Array) -> Answer:
        return self._escalate("sample", potentials, m, seeds)

    def _escalate(self, query: str, potentials: Potentials, *arguments: Any) -> Answer:
        first = run(self.first, query, potentials, *arguments)
        sound = self._is_sound(potentials, first)
        value, converged = first.value, sound & _is_precise(first, query)
        error = first.standard_error(exact=False) if query in TOLERANCES else None
        # The first engine fails where it misses a mode, which its standard errors do not show.
        doubt = np.full(len(value), np.inf)

        def retry(engine: Engine, rows: Array) -> None:
            rest = potentials.take(rows)
            own = (each[rows] if isinstance(each, np.ndarray) else each for each in arguments)
            answer = run(engine, query, rest, *own)
            own_error = answer.standard_error(engine.is_exact(rest, query))
            largest = _largest(own_error) if isinstance(engine, JudgedSampler) else doubt[rows]
            better = ~(largest > doubt[rows])
            better[rows_marked_impossible(answer.value)] = False
            better |= answer.converged
            value[rows[better]], doubt[rows[better]] = answer.value[better], largest[better]
            converged[rows] = _is_precise(answer, query)
            if error is not None:
                error[rows[better]] = own_error[better]

        for stage in () if converged.all() else self.later(potentials):
            rows = np.flatnonzero(~converged)
            if isinstance(stage, WhereAffordable):
                stage, limit = stage
                rows = rows[stage.row_costs(potentials.take(rows), query) <= limit]
            elif stage.name == "ancestral":  # more samples help only where precision was lacking
                rows = rows[sound[rows]]
            if len(rows):
                retry(stage, rows)
            if converged.all():
                break
        if len(lost := np.intersect1d(rows_marked_impossible(value), np.flatnonzero(~converged))):
            retry(_AnySet(), lost)
        return Answer(value, converged, error)

    def _is_sound(self, potentials: Potentials, answer: Answer) -> Array:
        """Even weights say nothing of a mode that the proposal distribution never visits."""
        sound = answer.converged.copy()
        if self.first.name == "ancestral" and not potentials.links and sound.any():
            free = potentials.without_constraints().take(np.flatnonzero(sound))
            sound[answer.converged] = has_one_mode(free, self.seed)
            sound[rows_marked_impossible(answer.value)] = True
        return sound & answer.converged


def _is_precise(answer: Answer, query: str) -> Array:
    if answer.error is None or query not in TOLERANCES:
        return answer.converged
    return answer.converged & ~(_largest(answer.error) > TOLERANCES[query])


def _largest(errors: Array) -> Array:
    return errors.reshape(len(errors), -1).max(axis=1)


class _AnySet(JudgedSampler):
    """The last resort. It draws nothing, so one set from a search stands for each row."""

    n_samples, random_state = 1, 0

    def _draw(self, potentials: Potentials, n_samples: int, seeds: Array) -> Estimates:
        n_rows, n_labels = potentials.unary.shape
        sets = np.maximum(potentials.known_labels(), 0)[:, None]
        marginals, errors = np.empty((2, n_rows, n_labels))
        log_partition, log_error = np.empty((2, n_rows))
        draws = Draws(sets, np.full((n_rows, 1), np.nan), marginals)
        return Estimates(draws, errors, log_partition, log_error, np.zeros(n_rows, bool))
