"""The distribution over label sets of a batch of rows."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_scalar

from labelgraph._base.limits import check_limit
from labelgraph._base.parallel.threads import run_threaded
from labelgraph._base.progress import RowProgress
from labelgraph._base.seeds import as_seed
from labelgraph._base.types import Array, Matrix
from labelgraph.inference.auto import Auto, answering_engine, bounding_engine
from labelgraph.inference.backends.random_streams import row_seeds
from labelgraph.inference.chunks import row_chunks, run
from labelgraph.inference.derived.feasibility import (
    check_constraints,
    infeasible_row,
    rows_without_a_set,
)
from labelgraph.inference.engine import Engine
from labelgraph.inference.errors import EngineError, Shortfalls
from labelgraph.inference.queries import (
    SEARCH_QUERIES,
    Answer,
    check_result,
    known_query,
    result_shape,
    rows_marked_impossible,
)
from labelgraph.inference.registry import as_engine, objection, refusal
from labelgraph.labels.matrix import sparse_labels
from labelgraph.labels.sets import likeliest
from labelgraph.potentials import Mixture, Potentials, Shortlist

#: Keeping the k best sets in order takes time that grows as k².
MAX_TOP_K = 2**16
_AUTO = Auto()


def infer(
    potentials: Potentials,
    engine: str | Engine = "auto",
    evidence: Any = None,
    constraints: Any = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> "Posterior":
    """Return the distribution that the potentials define, given evidence and constraints.

    Parameters
    ----------
    potentials : Potentials
    engine : str or Engine, default="auto"
        ``"auto"`` picks the cheapest exact engine for each query and connected component, and
        approximates only where none is affordable; ``Auto(effort)`` sets how much it may spend.
        Any other engine answers a query or refuses.
    evidence : dict, array of shape (n, L) or DataFrame, optional
        ``{label: 0 or 1}`` for all rows, or a value for each entry with NaN for unknown.
    constraints : list of Implies, Excludes, AtLeast, AtMost or ExactlyOne, optional
        They condition the distribution, so they move the marginals too.
    random_state : int, RandomState or None, default=0
        The seed of the engines that sample.
    n_jobs : int, optional
        The number of threads that share the rows.

    Examples
    --------
    >>> from labelgraph import Implies, LabelGraph, Potentials, infer
    >>> potentials = Potentials.pairwise(LabelGraph.independent(["cat", "animal"]), [[2.0, -1.0]])
    >>> infer(potentials, constraints=[Implies("cat", "animal")]).map()
    array([[1, 1]], dtype=int8)
    """
    if not isinstance(potentials, Potentials):
        raise TypeError(
            f"infer takes Potentials, such as model.potentials(X); got {type(potentials).__name__}."
        )
    conditioned = potentials.given(evidence, constraints)
    return Posterior.of(conditioned, as_engine(engine), as_seed(random_state), n_jobs)


def checked_k(k: Any, is_sets: bool = False) -> int:
    """Return how many labels, or sets, are wanted for each row."""
    k = int(check_scalar(k, "k", Integral, min_val=1))
    if is_sets:
        check_limit("top_k", k, "sets per row", MAX_TOP_K, "a smaller k, or sample(m)")
    return k


class Posterior:
    """P(y | x, evidence, constraints) for n rows. ``infer`` and ``model.posterior`` return one.

    Every query is computed when it is asked. Label sets are int8 arrays of 0 and 1. Among sets
    whose scores are within 1e-9, the one with a 0 in the first column where they differ is first.

    Attributes
    ----------
    potentials : Potentials
        With the evidence and the constraints among them.

    Examples
    --------
    >>> from labelgraph import LabelGraph, Potentials, infer
    >>> posterior = infer(Potentials.pairwise(LabelGraph.chain(2), [[1.0, -1.0]], [0.5]))
    >>> sets, probabilities = posterior.top_k(2)
    >>> sets[0].tolist(), probabilities[0].round(2).tolist()
    ([[1, 0], [1, 1]], [0.47, 0.29])
    >>> posterior.engine_for("top_k"), posterior.is_exact("top_k")
    ('viterbi', True)
    """

    def __init__(
        self,
        potentials: Potentials,
        engine: Engine | None = None,
        seed: int = 0,
        n_jobs: int | None = None,
        strict: bool = True,
        first_row: int = 0,
        shortfalls: Shortfalls | None = None,
    ) -> None:
        """Unless ``strict``, the queries that ``engine`` cannot answer are left to "auto".

        For a block of a batch, messages count rows from ``first_row``, and warnings are left to the
        batch's ``shortfalls``.
        """
        check_constraints(potentials)
        self._auto = engine if isinstance(engine, Auto) else _AUTO
        engine = None if engine is self._auto else engine
        if engine and (reason := objection(engine, potentials)):
            if strict or objection(engine, potentials.without_constraints()):
                raise refusal(engine, potentials, None, reason)
            engine = None
        self.potentials, self.seed, self.n_jobs = potentials, seed, n_jobs
        self._engine, self._strict = engine and engine.seeded(seed), strict
        self._first_row, self._shortfalls = first_row, shortfalls
        self._converged: dict[str, Array] = {}
        self._errors: dict[str, Array | None] = {}
        self._found_exact: set[str] = set()
        #: In a decision rule's search of some rows: their places in the batch.
        self._searched: Array | None = None

    @staticmethod
    def of(potentials: Potentials, *settings: Any) -> "Posterior":
        """Return the kind of posterior that suits the potentials."""
        if not isinstance(potentials, Shortlist):
            return Posterior(potentials, *settings)
        from labelgraph.inference.shortlisted import ShortlistPosterior

        return ShortlistPosterior(potentials, *settings)

    def map(self) -> Array:
        """Return the most probable whole set of each row, as (n, L)."""
        return self.ask("map")

    def marginals(self) -> Array:
        """Return P(y_j = 1), as (n, L)."""
        return self.ask("marginals")

    def pair_marginals(self) -> Array:
        """Return P(y_j = 1, y_k = 1), as (n, L, L); the diagonal holds the marginals."""
        return self.ask("pair_marginals")

    def size_marginals(self) -> Array:
        """Return P(y_j = 1 and s labels are on), as (n, L, L + 1)."""
        return self.ask("size_marginals")

    def top_k(self, k: int) -> tuple[Array, Array]:
        """Return the k most probable sets (n, k, L), best first, and their probabilities (n, k).

        Once a row has no more possible sets, its best set is repeated with probability 0. An
        engine that only searches leaves the normaliser to "auto".
        """
        sets = self.ask("top_k", checked_k(k, is_sets=True))
        log_probs = self._log_probs(sets, self._normaliser)
        return np.where(sets < 0, sets[:, :1], sets), np.exp(log_probs)

    def top_k_sparse(self, k: int) -> tuple[list[Matrix], Array]:
        """Return ``top_k`` as k sparse (n, L) matrices, which suits very many labels."""
        sets, probabilities = self.top_k(k)
        return [sparse_labels(sets[:, rank]) for rank in range(k)], probabilities

    def top_labels(self, k: int) -> tuple[Array, Array]:
        """Return the columns of each row's k likeliest labels and their marginals, as (n, k)."""
        return likeliest(min(checked_k(k), self.potentials.n_labels), self.marginals())

    def log_prob(self, Y: Any) -> Array:
        """Return the log-probability of one label set for each row, as (n,)."""
        return self._log_probs(self.potentials.read_sets(Y)[:, None], self)[:, 0]

    def log_partition(self) -> Array:
        """Return log Σ_y exp(score(y)) over the sets that are allowed, as (n,).

        For a directed model or a mixture, that is the log-probability of the evidence.
        """
        return self._log_partition.copy()

    def log_partition_bounds(self) -> tuple[Array, Array]:
        """Return an (n,) lower and an (n,) upper bound on log Z. They always hold.

        They meet where exact inference is affordable. Otherwise they come from mini-buckets: from
        the engine itself if it is one, and else from the widest that the effort pays for.
        """
        potentials, engine = self.potentials, self._engine
        if not hasattr(engine, "log_partition_bounds"):
            engine = None
        own = Posterior(potentials, engine or self._auto, self.seed, self.n_jobs)
        is_exact = own._engine_for("log_partition").is_exact(potentials, "log_partition")
        if not potentials.n_rows or (is_exact and own._balanced[1]):
            return own.log_partition(), own.log_partition()
        if isinstance(potentials, Mixture):
            return own._mixture_bounds(potentials)
        engine = engine or bounding_engine(potentials, self.seed, self._auto.effort)
        if engine.exact:
            value = Posterior(potentials, engine, self.seed, self.n_jobs).log_partition()
            return value, value.copy()
        if reason := engine.objection(potentials):
            raise EngineError(f"Mini-buckets cannot bound log Z here: {reason}.")
        query = "log_partition_bounds"
        bounds = run(engine, query, potentials, n_jobs=self.n_jobs, done=self._progress()).value
        return bounds[:, 0], bounds[:, 1]

    def _mixture_bounds(self, mixture: Mixture) -> tuple[Array, Array]:
        def bounds_of(members: Any) -> Array:
            bounds = [self.with_potentials(member).log_partition_bounds() for member in members]
            return np.stack(bounds, axis=-1)

        terms = bounds_of(mixture.conditioned_members()) + mixture.log_weights
        if not mixture.balanced:
            terms -= bounds_of(mixture.members)[::-1]
        lower, upper = np.logaddexp.reduce(terms, axis=-1)
        return lower, upper

    def entropy(self) -> Array:
        """Return the entropy in nats, as (n,)."""
        return self.ask("entropy")

    def sample(self, m: int = 1, random_state: Any = None) -> Array:
        """Return m label sets for each row, as (n, m, L); by default from the posterior's seed.

        Rows are drawn independently. A row's samples depend on the seed and on its position in
        the batch, so give each of several batches a seed of its own.
        """
        seed = self.seed if random_state is None else as_seed(random_state)
        m = int(check_scalar(m, "m", Integral, min_val=1))
        return self.ask("sample", m, self._row_seeds(seed))

    def engine_for(self, query: str) -> str:
        """Return the name of the engine that answers a query, such as ``"map"``."""
        return self._engine_for(known_query(query)).name

    def is_exact(self, query: str) -> bool:
        """Whether a query's answer is exact in every row. A search with a budget is run to tell.

        An estimate is not. Once "auto" has turned to exact inference for every row, this is true.
        """
        query = known_query(query)
        engine = self._engine_for(query)
        is_exact = query in self._found_exact or engine.is_exact(self.potentials, query)
        if not is_exact or not self._balanced[1]:
            return False
        if query == "top_k" and not self._normaliser.is_exact("log_partition"):
            return False
        if engine.budgeted and query in SEARCH_QUERIES:
            return bool(self.converged(query).all())
        return query not in self._converged or bool(self._converged[query].all())

    def converged(self, query: str) -> Array:
        """Return (n,): whether each row's iteration converged, or its search finished."""
        query = known_query(query)
        if query not in self._converged:
            arguments = {"top_k": (2,), "sample": (1, self._row_seeds(self.seed))}
            self._answer(self._engine_for(query), query, *arguments.get(query, ()))
        return self._converged[query].copy()

    def standard_error(self, query: str = "marginals") -> Array:
        """Return the standard error of ``"marginals"`` (n, L) or of ``"log_partition"`` (n,).

        It is 0 where the answer is exact, and NaN from an engine that cannot tell, such as loopy
        belief propagation. In a row that has not converged, the true error may be far larger.
        """
        if query not in ("marginals", "log_partition"):
            raise ValueError(f"Only 'marginals' and 'log_partition' have one; got {query!r}.")
        if query not in self._errors:
            self.ask(query)
        if (error := self._errors[query]) is not None:
            return error.copy()
        shape = result_shape(query, *self.potentials.unary.shape)
        return np.full(shape, 0.0 if self.is_exact(query) else np.nan)

    def ask(
        self, query: str, *arguments: Any, then: Callable[[Potentials, Array], Answer] | None = None
    ) -> Array:
        """Answer a query, and check the answer.

        ``then`` turns each chunk of it into label sets, and says which of them are proved best.
        """
        engine = self._engine_for(query)
        value, converged, proved = self._answer(engine, query, *arguments, then=then)
        missing = rows_marked_impossible(value)
        if len(missing) and self._converged[query][missing[0]]:
            raise infeasible_row(self.potentials, missing[0], self._place(missing[0]))
        if self.potentials.conditioned and not engine.is_exact(self.potentials, query):
            self._check_conditions(query, value, engine)
        if len(missing) and (converged[missing[0]] or self._searched is not None):
            raise EngineError(
                "the decision rule found no allowed set within its budget. "
                "Use fewer constraints, or decision='map'.",
                self._place(missing[0]),
            )
        if len(missing):
            raise EngineError(
                f"the engine {engine.name!r} found no set within its budget. "
                "Give it a larger one, or use another engine.",
                self._place(missing[0]),
            )
        if not converged.all():
            self._report_unconverged(query, engine, np.flatnonzero(~converged))
        if proved is not None:
            self.report_unproved(np.flatnonzero(~proved))
        return value

    def report_unproved(self, rows: Array) -> None:
        """Warn of any rows in which a decision rule's own search ran out of budget."""
        if len(rows):
            with self._noting_shortfalls(stacklevel=4) as shortfalls:
                shortfalls.out_of_budget(self._place(rows), by_engine=False)

    def with_potentials(self, potentials: Potentials) -> "Posterior":
        """Return the posterior of other potentials, under the same engine and settings."""
        settings = self.seed, self.n_jobs, self._strict, self._first_row, self._shortfalls
        return Posterior.of(potentials, self._engine or self._auto, *settings)

    def search_rows(self, rows: Array, potentials: Potentials) -> Array:
        """Return the best sets under a decision rule's own potentials for some of the rows.

        Errors and warnings name those rows by their places in the batch.
        """
        with self._noting_shortfalls(stacklevel=5) as shortfalls:
            part = Posterior(potentials, self._auto, self.seed, self.n_jobs, shortfalls=shortfalls)
            part._searched = self._place(rows)
            return part.map()

    @contextmanager
    def _noting_shortfalls(self, stacklevel: int) -> Iterator[Shortfalls]:
        """Give the batch's record of shortfalls, or else one that is warned of at the end."""
        shortfalls = self._shortfalls or Shortfalls(self.potentials.n_rows)
        yield shortfalls
        if self._shortfalls is None:
            shortfalls.warn(stacklevel + 2)  # this frame, and contextlib's

    def _place(self, rows: Any) -> Any:
        """Return the number in the whole batch of a row, or of several."""
        return self._first_row + rows if self._searched is None else self._searched[rows]

    def _row_seeds(self, seed: int) -> Array:
        return row_seeds(seed, self.potentials.n_rows, self._first_row)

    def _answer(
        self, engine: Engine, query: str, *arguments: Any, then: Any = None
    ) -> tuple[Array, Array, Array | None]:
        """Return the answer, where the engine converged, and which sets ``then`` proved best."""
        n_rows, n_labels = self.potentials.unary.shape
        shape, dtype = check_result("map" if then else query, n_rows, n_labels, *arguments)
        proved = error = None
        if not n_rows:
            value, converged = np.empty((0, *shape[1:]), dtype), np.empty(0, bool)
        else:
            # The proof travels through the chunks as one more column.
            model, last = (
                self._balanced[0],
                then and (lambda *chunk: np.column_stack([*then(*chunk)])),
            )
            answer = run(
                engine,
                query,
                model,
                *arguments,
                n_jobs=self.n_jobs,
                then=last,
                done=self._progress(),
            )
            value, converged, error = answer.value, answer.converged, answer.error
            (self._found_exact.add if answer.exact else self._found_exact.discard)(query)
            if then:
                value, proved = np.ascontiguousarray(value[:, :-1]), value[:, -1] == 1
        if value.shape != shape:
            raise EngineError(f"{engine.name}.{query} gave the shape {value.shape}, not {shape}.")
        self._converged[query] = converged if proved is None else converged & proved
        if not then:
            self._errors[query] = error
        return value.astype(dtype, copy=False), converged, proved

    def _progress(self) -> Callable[[slice], None] | None:
        """Return what counts finished rows towards the batch's progress bar."""
        n_rows, first = self.potentials.n_rows, self._first_row
        bar = self._shortfalls.progress if self._shortfalls else RowProgress(n_rows)
        if bar is None or self._searched is not None:
            return None
        return lambda rows: bar.done(first + rows.start, first + min(rows.stop, n_rows))

    def _engine_for(self, query: str) -> Engine:
        return answering_engine(
            self._engine, self.potentials, query, self.seed, self._strict, self._auto.effort
        )

    @cached_property
    def _balanced(self) -> tuple[Potentials, bool]:
        """The potentials with a mixture's members normalised, and whether that was exact."""
        mixture = self.potentials
        if not isinstance(mixture, Mixture) or mixture.balanced:
            return mixture, True
        members = [
            Posterior(member, self._auto, self.seed, self.n_jobs) for member in mixture.members
        ]
        log_weights = mixture.log_weights - np.column_stack([m.log_partition() for m in members])
        exact = all(member.is_exact("log_partition") for member in members)
        return replace(mixture, log_weights=log_weights, balanced=True), exact

    @cached_property
    def _normaliser(self) -> "Posterior":
        if self._engine is None or self._engine.answers("log_partition"):
            return self
        return Posterior(self._balanced[0], self._auto, self.seed, self.n_jobs)

    @cached_property
    def _log_partition(self) -> Array:
        return self.ask("log_partition")

    def _log_probs(self, sets: Array, normaliser: "Posterior") -> Array:
        log_partition, potentials = normaliser._log_partition, self._balanced[0]
        engine, scores = normaliser._engine_for("log_partition"), np.empty(sets.shape[:2])

        def score(rows: slice) -> None:
            scores[rows] = engine.score(potentials.take(rows), sets[rows])

        run_threaded(score, row_chunks(len(sets), 64 * np.prod(sets.shape[1:])), self.n_jobs)
        # An estimate of Z can fall below the total of the sets at hand, and Z itself cannot.
        floor = np.logaddexp.reduce(scores, axis=1)
        return scores - np.maximum(log_partition, floor)[:, None]

    def _check_conditions(self, query: str, value: Array, engine: Engine) -> None:
        """An approximation may miss a contradiction, and a user's engine a constraint."""
        if query in (*SEARCH_QUERIES, "sample") and value.min(initial=0) >= 0:
            sets = value[:, None] if value.ndim == 2 else value
            broken = np.flatnonzero(~self.potentials.obeyed_by(sets).all(axis=1))
            if not len(broken):
                return
            reason = f"its set for row {self._place(broken[0])} breaks the evidence or a constraint"
            raise refusal(engine, self.potentials, query, reason)
        self.check_evidence()

    def check_evidence(self) -> None:
        """Raise ``InfeasibleError`` if some row's evidence contradicts the constraints."""
        for row in rows_without_a_set(self.potentials)[:1]:
            raise infeasible_row(self.potentials, row, self._place(row))

    def _report_unconverged(self, query: str, engine: Engine, rows: Array) -> None:
        rows = self._place(rows)
        is_exact_search = query in SEARCH_QUERIES and engine.is_exact(self.potentials, query)
        if is_exact_search and self._engine and self._engine.answers(query):
            problem = f"engine {engine.name!r} ran out of budget"
            where = f"{len(rows)} of {self.potentials.n_rows} rows (the first is row {rows[0]})"
            advice = (
                "Give it a larger one, or take the best set found with engine='auto' or 'beam'."
            )
            error = EngineError(f"The {problem} in {where}. {advice}")
            error.row, error.reason = int(rows[0]), f"the {problem}. {advice}"
            raise error
        with self._noting_shortfalls(stacklevel=4) as shortfalls:
            if is_exact_search:
                shortfalls.out_of_budget(rows, by_engine=self._searched is None)
            else:
                shortfalls.not_converged(engine.name, query, rows)

    def __repr__(self) -> str:
        return f"<Posterior of {self.potentials.n_rows} rows on {self.potentials.graph!r}>"
