"""One call for predictions: its engine, evidence and constraints, put on blocks of rows."""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any

from scipy import sparse

from labelgraph._base.parallel.dask_backend import refuse_lazy
from labelgraph._base.progress import RowProgress
from labelgraph._base.seeds import as_seed
from labelgraph._base.types import Matrix
from labelgraph.inference import Posterior
from labelgraph.inference.engines.support import with_default_sets
from labelgraph.inference.errors import Shortfalls
from labelgraph.inference.registry import as_engine
from labelgraph.learners._core.blocks import gather, split_rows
from labelgraph.learners._core.features import check_finite
from labelgraph.learners._core.learner import Learner
from labelgraph.potentials import Potentials
from labelgraph.potentials.evidence import read_evidence

#: Puts a call's engine, evidence and constraints on the potentials of a block of its rows.
PosteriorOf = Callable[[Potentials], Posterior]


class Call:
    """The keywords of one call, joined with the model's own settings."""

    def __init__(self, model: Learner, engine: Any, evidence: Any, constraints: Any) -> None:
        refuse_lazy(evidence=evidence)
        self.model, self.evidence = model, evidence
        self.engine = as_engine(model.engine if engine is None else engine)
        #: An engine that the call names must answer; the model's own may leave a query to "auto".
        self.is_strict = engine is not None
        self.constraints = _joined(model.constraints, constraints)
        self.is_unconditioned = evidence is None and self.constraints is None

    def posterior(self, potentials: Potentials, random_state: Any) -> Posterior:
        """Return the posterior of all the call's rows at once."""
        seed = self.model.seed_ if random_state is None else as_seed(random_state)
        return self._posterior(potentials, self.evidence, seed)

    def in_blocks(
        self,
        ask: Callable[[Matrix, PosteriorOf], Matrix],
        X: Matrix,
        dtype: type | None,
        width: int | None = None,
    ) -> Matrix:
        """Return what ``ask`` makes of each block of rows, as (n, L) or (n, ``width``).

        Without a ``dtype``, the answers are sparse.
        """
        model = self.model
        X = model._features(X, check_values=False)
        n_rows, graph, as_given = X.shape[0], model.graph_, model._takes_features_as_given
        evidence = None if self.evidence is None else read_evidence(self.evidence, graph, n_rows)
        shortfalls = Shortfalls(n_rows)
        bar = RowProgress(n_rows, "Predicting") if model._has_slow_features else None

        def answer(block: Matrix, rows: slice) -> Matrix:
            check_finite(model, block, as_given, rows.start)
            if as_given and sparse.issparse(block) and block is not X:
                block = block.copy()  # even abs() tidies it in place, which would scramble X
            answers = ask(block, partial(posterior, rows))
            if bar:
                bar.done(rows.start, rows.start + answers.shape[0])
            return answers

        def posterior(rows: slice, potentials: Potentials) -> Posterior:
            if evidence is not None:
                potentials = potentials.with_evidence(evidence.take(rows))
            return self._posterior(potentials, None, model.seed_, rows.start, shortfalls)

        row_size = model._reference_.potentials.row_size if n_rows > 1 else 1
        is_dense = dtype is not None and width is None
        blocks = split_rows(n_rows, max(row_size, is_dense * graph.n_labels), model._block_rows)
        answers = gather(answer, X, blocks, width or graph.n_labels, dtype, model.n_jobs)
        shortfalls.warn(stacklevel=3)
        return answers

    def _posterior(
        self,
        potentials: Potentials,
        evidence: Any,
        seed: int,
        first_row: int = 0,
        shortfalls: Shortfalls | None = None,
    ) -> Posterior:
        engine = self.engine
        if not self.model.has_shortlist:
            engine = with_default_sets(engine, potentials, lambda: self.model.label_sets_)
        given, n_jobs = potentials.given(evidence, self.constraints), self.model.n_jobs
        return Posterior.of(given, engine, seed, n_jobs, self.is_strict, first_row, shortfalls)


def _joined(own: Any, added: Any) -> Any:
    """Return a model's constraints and a call's. Each may be one, several or None."""
    if added is None or own is None:
        return own if added is None else added
    return [*_listed(own), *_listed(added)]


def _listed(constraints: Any) -> Collection[Any]:
    several = isinstance(constraints, Collection) and not isinstance(constraints, str)
    return constraints if several else [constraints]
