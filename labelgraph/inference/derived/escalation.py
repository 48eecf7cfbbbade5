"""Spending more on the rows whose estimates have not converged."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from labelgraph._base.types import Array
from labelgraph.inference.backends.monte_carlo import Draws
from labelgraph.inference.backends.verdict import Estimates, JudgedSampler
from labelgraph.inference.chunks import run
from labelgraph.inference.engine import Engine
from labelgraph.inference.engines.ancestral import TOLERANCES, Ancestral
from labelgraph.inference.engines.junction_tree import JunctionTree
from labelgraph.inference.queries import Answer, result_shape, rows_marked_impossible
from labelgraph.potentials import UNKNOWN, Potentials


class WhereAffordable(NamedTuple):
    """An exact engine, for the rows that cost it at most so many nanoseconds."""

    engine: JunctionTree
    limit: float


class Escalation(Engine):
    """Give the rows that one engine fails on to the next, and keep the most precise estimate.

    ``later`` yields the further engines. It is asked only if a row needs them, since planning
    them takes time.
    """

    least_cost = 1e7

    def __init__(
        self, first: Engine, later: Callable[[Potentials], Iterable[Engine | WhereAffordable]]
    ) -> None:
        self.first = first
        self.later = later

    @property
    def name(self) -> str:
        return self.first.name

    def cost(self, potentials: Potentials, query: str) -> float:
        return max(self.first.cost(potentials, query), self.least_cost)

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
        best = _Best(query, potentials, *arguments)
        # More importance samples help only where precision was all that was lacking.
        sound = best.attempt(self.first, ~best.converged)
        for stage in () if best.converged.all() else self.later(potentials):
            wanted = ~best.converged
            if isinstance(stage, WhereAffordable):
                stage, limit = stage
                costs = stage.row_costs(potentials.take(np.flatnonzero(wanted)), query)
                wanted[wanted] = costs <= limit
            best.attempt(stage, wanted & sound if isinstance(stage, Ancestral) else wanted)
            if best.converged.all():
                break
        best.attempt(_AnySet(), best.missing())
        return Answer(best.value, best.converged, best.error, bool(best.exact.all()))


class _Best:
    """The best answer so far for each row."""

    def __init__(self, query: str, potentials: Potentials, *arguments: Any) -> None:
        self.query, self.potentials, self.arguments = query, potentials, arguments
        shape = result_shape(query, *potentials.unary.shape, *arguments)
        self.value: Array = np.full(shape, np.int8(UNKNOWN) if query == "sample" else np.nan)
        self.error = np.full(shape, np.nan) if query in TOLERANCES else None
        self.converged, self.exact = np.zeros((2, potentials.n_rows), bool)
        #: The largest standard error, if it is from a sampler that looks for missed modes.
        self._doubt = np.full(potentials.n_rows, np.inf)

    def missing(self) -> Array:
        """Return (n,): the rows that have neither an estimate nor a proof that there is none."""
        return _is_empty(self.value) & ~self.converged

    def attempt(self, engine: Engine, wanted: Array) -> Array:
        """Try an engine on some rows, and return (n,): where it says that it has converged."""
        rows, claimed = np.flatnonzero(wanted), np.zeros(len(wanted), bool)
        if not len(rows):
            return claimed
        rest = self.potentials if wanted.all() else self.potentials.take(rows)
        own = (each[rows] if isinstance(each, np.ndarray) else each for each in self.arguments)
        answer, doubt = run(engine, self.query, rest, *own), self._doubt[rows]
        better = np.isinf(doubt)
        if isinstance(engine, JudgedSampler) and answer.error is not None:
            better, doubt = _largest(answer.error) < doubt, _largest(answer.error)
        better = answer.converged | self.missing()[rows] | (better & ~_is_empty(answer.value))
        self.value[rows[better]], self._doubt[rows[better]] = answer.value[better], doubt[better]
        is_exact = answer.exact or engine.is_exact(rest, self.query)
        self.exact[rows] = answer.converged & is_exact
        if self.error is not None:
            self.error[rows[better]] = answer.standard_error(is_exact)[better]
        self.converged[rows], claimed[rows] = _is_precise(answer, self.query), answer.converged
        return claimed


def _is_empty(value: Array) -> Array:
    return np.bincount(rows_marked_impossible(value), minlength=len(value)) > 0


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
