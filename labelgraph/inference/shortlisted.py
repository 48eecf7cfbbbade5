"""The posterior of a shortlist, put together from the engines' answers about its slots."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit

from labelgraph._base.types import Array, Matrix
from labelgraph.graph import LabelGraph
from labelgraph.graph.ancestry import below_ancestors
from labelgraph.inference.backends.random_streams import row_seeds
from labelgraph.inference.chunks import row_chunks
from labelgraph.inference.derived.feasibility import infeasible_row
from labelgraph.inference.engine import Engine
from labelgraph.inference.engines.support import Support
from labelgraph.inference.errors import EngineError, InfeasibleError, Shortfalls
from labelgraph.inference.posterior import Posterior, checked_k
from labelgraph.inference.queries import SEARCH_QUERIES, check_result, known_query
from labelgraph.potentials import Potentials
from labelgraph.potentials.shortlist import BLANK, Shortlist
from labelgraph.potentials.shortlist.parts import (
    Part,
    completed,
    has_one_other,
    parts_are_exact,
    parts_of,
)
from labelgraph.potentials.shortlist.shortlist import sets_of_slots


class Slots(Posterior):
    """The posterior over the slots of some rows. Messages name those rows and their labels."""

    def __init__(self, whole: "ShortlistPosterior", part: Part) -> None:
        self.rows, self.columns, self._whole = part.rows, part.columns, whole
        settings = whole.seed, whole.n_jobs, whole._strict, 0, whole._shortfalls
        super().__init__(part.potentials, whole._engine, *settings)

    def ask(self, query: str, *arguments: Any, then: Any = None) -> Array:
        with self._naming_labels():
            return super().ask(query, *arguments, then=then)

    def check_evidence(self) -> None:
        with self._naming_labels():
            super().check_evidence()

    @contextmanager
    def _naming_labels(self) -> Iterator[None]:
        try:
            yield
        except InfeasibleError as error:
            if error.row is None:
                raise
            row = int(np.searchsorted(self.rows, error.row - self._whole._first_row))
            whole, columns = self._whole.potentials, self.columns[row]
            names = [object() if each == BLANK else whole.graph.labels[each] for each in columns]
            named = replace(self.potentials, graph=LabelGraph.independent(names))
            # Rows that share a graph need not share the names of its constraints.
            own = whole.sparse_constraints.among(columns[:-1])
            named = named.without_constraints().with_terms(*own)
            raise infeasible_row(named, row, error.row) from None

    def _place(self, rows: Any) -> Any:
        return self._whole._first_row + self.rows[rows]

    def _row_seeds(self, seed: int) -> Array:
        return row_seeds(seed, self.rows.max(initial=-1) + 1, self._whole._first_row)[self.rows]

    def _progress(self) -> None:
        return None


class _View(NamedTuple):
    """The shortlist with as many labels as some queries need, and the posteriors of its parts."""

    shortlist: Shortlist
    parts: list[Slots]
    with_others: bool


class ShortlistPosterior(Posterior):
    """A ``Posterior`` whose work grows with the shortlist, unless the answer is itself (n, L)."""

    potentials: Shortlist

    def __init__(
        self,
        potentials: Shortlist,
        engine: Engine | None = None,
        seed: int = 0,
        n_jobs: int | None = None,
        strict: bool = True,
        first_row: int = 0,
        shortfalls: Shortfalls | None = None,
    ) -> None:
        if isinstance(engine, Support):
            raise EngineError(
                "The engine 'support' scores the same sets in every row, but each row of a "
                "shortlist has its own labels. Use engine='auto'."
            )
        self.potentials, self._engine, self.seed, self.n_jobs = potentials, engine, seed, n_jobs
        self._strict, self._first_row, self._shortfalls = strict, first_row, shortfalls
        self._views: dict[tuple[int, bool], _View] = {}
        self._n_sets = 2

    def slots(self, n_likeliest: int = 0, with_others: bool = True) -> list[Slots]:
        """Return the posteriors over the slots, with so many labels of the tail among them."""
        return self._view(n_likeliest, with_others).parts

    def _view(self, n_likeliest: int, with_others: bool) -> _View:
        if (key := (n_likeliest, with_others)) not in self._views:
            shortlist = completed(self.potentials, n_likeliest)
            parts = [Slots(self, part) for part in parts_of(shortlist, with_others)]
            self._views[key] = _View(shortlist, parts, with_others)
        return self._views[key]

    def _view_for(self, query: str) -> _View:
        """A set with a label from beyond the tail's k likeliest has k sets that are as good."""
        if query in (*SEARCH_QUERIES, "f1_moments"):
            return self._view(self._n_sets if query == "top_k" else 1, False)
        if query in ("marginals", "log_partition"):
            return self._view(0, True)
        return self._first_in_full

    @cached_property
    def _first_in_full(self) -> _View:
        return self._in_full(slice(1))._view(self.potentials.n_labels, True)

    def _in_full(self, rows: slice) -> "ShortlistPosterior":
        settings = self._engine, self.seed, self.n_jobs, self._strict
        first = self._first_row + (rows.start or 0)
        return type(self)(self.potentials.take(rows), *settings, first, self._shortfalls)

    def _by_row(self, parts: list[Slots], ask: Callable[[Slots], Any]) -> Any:
        """Gather the parts' answers, dense or sparse, in the order of the rows."""
        answers = [ask(part) for part in parts]
        if len(parts) == 1:
            return answers[0]
        stack = sparse.vstack if sparse.issparse(answers[0]) else np.concatenate
        return stack(answers)[np.argsort(np.concatenate([part.rows for part in parts]))]

    def sets_from(self, parts: list[Slots], choose: Callable[[Slots], Array]) -> Matrix:
        """Return sparse (n, L) sets, given what picks each part's (r, w) slots."""
        n_labels = self.potentials.n_labels
        sets = self._by_row(
            parts, lambda own: sets_of_slots(own.columns, choose(own) > 0, n_labels)
        )
        return sets.astype(np.int8)

    def sparse_map(self) -> Matrix:
        return self.sets_from(self._view_for("map").parts, Slots.map)

    def top_labels(self, k: int) -> tuple[Array, Array]:
        k = min(checked_k(k), self.potentials.n_labels)
        parts = self.slots(k)
        columns = self._by_row(parts, lambda part: part.columns)
        marginals = np.where(columns == BLANK, -1.0, self._by_row(parts, Slots.marginals))
        order = np.lexsort((columns, -marginals), axis=1)[:, :k]
        return np.take_along_axis(columns, order, 1), np.take_along_axis(marginals, order, 1)

    def top_k_sparse(self, k: int) -> tuple[list[Matrix], Array]:
        self._n_sets = k = checked_k(k, is_sets=True)
        parts = self._view_for("top_k").parts
        found = {part: part.ask("top_k", k) for part in parts}
        scores = self._by_row(parts, lambda part: part.potentials.score_sets(found[part]))
        floor = np.logaddexp.reduce(scores, axis=1)
        probabilities = np.exp(scores - np.maximum(self._log_partition, floor)[:, None])
        found = {part: np.where(sets < 0, sets[:, :1], sets) for part, sets in found.items()}
        ranked = [
            self.sets_from(parts, lambda part, rank=rank: found[part][:, rank])  # type: ignore[misc]
            for rank in range(k)
        ]
        return ranked, probabilities

    def top_k(self, k: int) -> tuple[Array, Array]:
        sets = self._empty("top_k", checked_k(k, is_sets=True))
        ranked, probabilities = self.top_k_sparse(k)
        for rank, each in enumerate(ranked):
            sets[:, rank] = each.toarray()
        return sets, probabilities

    def log_prob(self, Y: Any) -> Array:
        return np.minimum(self.potentials.score(Y) - self._log_partition, 0.0)

    def log_partition_bounds(self) -> tuple[Array, Array]:
        if not parts_are_exact(self._view(0, True).shortlist, True):
            raise EngineError("log Z has no bounds where constraints reach past the shortlist.")
        bounds = self._by_row(self.slots(), lambda part: np.stack(part.log_partition_bounds(), 1))
        return bounds[:, 0], bounds[:, 1]

    def ask(self, query: str, *arguments: Any, then: Any = None) -> Array:
        if query == "log_partition":
            return self._by_row(self.slots(), self._log_partition_of)
        if query == "top_k":
            return self.top_k(*arguments)[0]
        result = self._empty(query, *arguments)
        if query == "map":
            return self.sparse_map().toarray(out=result)
        if query == "marginals":
            return self._with_nested_tail(self._by_label(result, Slots.marginals))
        # The other answers concern every label, so every label gets a slot.
        n_rows, n_labels = self.potentials.unary.shape
        for rows in row_chunks(n_rows, 64 * n_labels):
            for part in self._in_full(rows).slots(n_labels):
                own = [a[rows][part.rows] if np.ndim(a) else a for a in arguments]
                answer = part.ask(query, *own)
                result[rows][part.rows] = _in_label_order(query, answer, part.columns, n_labels)
        return result

    def _log_partition_of(self, part: Slots) -> Array:
        """Count a taxonomy's unlisted labels too, or the listed sets would get all probability."""
        shortlist = self._view(0, True).shortlist
        if has_one_other(shortlist) or not self._has_nested_tail:
            return part.log_partition()
        by_slot, at_top = shortlist.sparse_constraints.unlisted_children(part.columns)
        freed = replace(part.potentials, unary=part.potentials.unary + by_slot)
        return Slots(self, Part(part.rows, part.columns, freed)).log_partition() + at_top

    @cached_property
    def _has_nested_tail(self) -> bool:
        """Whether some labels of a taxonomy are unlisted, and so are held off in the slots."""
        shortlist = self._view(0, True).shortlist
        nested = shortlist.sparse_constraints.implications[1]
        return bool(len(nested)) and not parts_are_exact(shortlist, with_others=False)

    def _empty(self, query: str, *arguments: Any) -> Array:
        return np.zeros(*check_result(query, *self.potentials.unary.shape, *arguments))

    def _by_label(self, result: Array, ask: Callable[[Slots], Array]) -> Array:
        """Spread (r, w) values that are linear in the slots' marginals over the (n, L) labels."""
        shortlist, parts, _ = self._view(0, True)
        columns, values = self._by_row(parts, lambda part: part.columns), self._by_row(parts, ask)
        tail = shortlist.sparse_constraints.unnamed_tail
        by_row, by_label = tail.shares(columns, has_one_other(shortlist))
        np.multiply((values[:, -1] * by_row)[:, None], by_label, out=result)
        rows, slots = np.nonzero(columns != BLANK)
        result[rows, columns[rows, slots]] = values[rows, slots]
        return result

    def _with_nested_tail(self, marginals: Array) -> Array:
        """Give a taxonomy's unlisted labels, which were held off, their rates in the tail."""
        shortlist = self._view(0, True).shortlist
        edges, nested = shortlist.sparse_constraints.implications
        if self._has_nested_tail:
            is_unlisted = ~shortlist.listed[:, nested].toarray()
            marginals[:, nested] += is_unlisted * expit(shortlist.tail.log_odds[nested])
            return below_ancestors(edges, marginals)
        return marginals

    def engine_for(self, query: str) -> str:
        parts = self._view_for(known_query(query)).parts
        return ", ".join(dict.fromkeys(part.engine_for(query) for part in parts))

    def is_exact(self, query: str) -> bool:
        asked = known_query(query)
        shortlist, parts, with_others = self._view_for(asked)
        if asked == "f1_moments" or (asked == "top_k" and not self.is_exact("log_partition")):
            return False  # the expected F1 leaves out the labels that are not listed
        return parts_are_exact(shortlist, with_others) and all(p.is_exact(query) for p in parts)

    def converged(self, query: str) -> Array:
        view = self._view_for(known_query(query))
        if view is vars(self).get("_first_in_full"):
            view = self._view(self.potentials.n_labels, True)
        return self._by_row(view.parts, lambda part: part.converged(query))

    def standard_error(self, query: str = "marginals") -> Array:
        if query == "marginals":
            errors = self._by_label(self._empty(query), Slots.standard_error)
        else:
            errors = self._by_row(self.slots(), lambda part: part.standard_error(query))
        is_known = parts_are_exact(self._view(0, True).shortlist, True)
        return errors if is_known else np.full_like(errors, np.nan)

    def with_potentials(self, potentials: Potentials) -> Posterior:
        settings = self.seed, self.n_jobs, self._strict, self._first_row, self._shortfalls
        return Posterior.of(potentials, self._engine, *settings)

    def check_evidence(self) -> None:
        for part in self.slots():
            part.check_evidence()


def _in_label_order(query: str, answer: Array, columns: Array, n_labels: int) -> Array:
    """Reorder an answer about (r, w) slots that hold every label."""
    slots = np.argsort(np.where(columns == BLANK, n_labels, columns), axis=1)[:, :n_labels]
    if query in ("pair_marginals", "size_marginals"):
        answer = np.take_along_axis(answer, slots[:, :, None], 1)
    if query in ("pair_marginals", "sample"):
        answer = np.take_along_axis(answer, slots[:, None], 2)
    return answer[..., : n_labels + 1] if query == "size_marginals" else answer
