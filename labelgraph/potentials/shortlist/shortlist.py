"""Potentials in which each row lists its likely labels, and shares the rest with all rows."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, NoReturn, Self

import numpy as np
from scipy import sparse
from scipy.special import expit

from labelgraph._base.sparse_entries import entries_at
from labelgraph._base.types import Array, Matrix
from labelgraph.graph import LabelGraph
from labelgraph.labels.matrix import as_sparse_labels, sparse_labels
from labelgraph.labels.sets import UNKNOWN
from labelgraph.potentials.constraints import implications_of
from labelgraph.potentials.evidence import Evidence
from labelgraph.potentials.factors import Term, count_of_labels_on
from labelgraph.potentials.potentials import Potentials, no_unary
from labelgraph.potentials.shortlist.sparse_constraints import SparseConstraints, sparse_constraints
from labelgraph.potentials.shortlist.tail import BLANK, Tail


@dataclass(frozen=True, eq=False, repr=False)
class Shortlist(Potentials):
    """Scores of sets of very many labels, in memory that does not grow with rows × labels.

    A label that is on adds its row's own score if the row lists it, and else its score in the
    ``tail``. The graph's edges count among the first K labels of a row. ``infer``
    hands the engines each row's listed labels, and one more that stands for all the others.

    Attributes
    ----------
    columns : ndarray of shape (n, m)
        The label in each slot, or -1 in a blank one.
    scores : ndarray of shape (n, m)
        What a slot's label adds when it is on. It takes the place of ``unary``.
    tail : Tail
    pairs, weights : ndarray of shape (E, 2) and (E,)
        The edges of ``graph``, and what each adds.
    slot_weights : ndarray of shape (n, K, K)
        The same for each pair of the coupled slots, and 0 where there is no edge.
    size_scores : ndarray of shape (S,)
        For each number of coupled labels that are on; larger numbers get the last.
    empty_score : float
        The score of the set without any label.
    known : ndarray of shape (n, m), or None
        The evidence, all of whose labels are listed. It takes the place of ``clamps``.

    References
    ----------
    Prabhu, Kag, Harsola, Agrawal and Varma (2018), Parabel: partitioned label trees.

    Examples
    --------
    >>> from labelgraph import LabelGraph, Shortlist, infer
    >>> graph = LabelGraph.from_index(50_000, [[7, 40_000]])
    >>> listed = Shortlist.of(graph, [[7, 40_000]], [[1.0, -1.0]], np.full(50_000, -14.0), [3.0])
    >>> columns, probabilities = infer(listed).top_labels(3)
    >>> columns.tolist(), probabilities.round(2).tolist()
    ([[7, 40000, 0]], [[0.94, 0.85, 0.0]])
    """

    columns: Array = field(kw_only=True)
    scores: Array = field(kw_only=True)
    tail: Tail = field(kw_only=True)
    slot_weights: Array = field(kw_only=True)
    size_scores: Array = field(default_factory=lambda: np.zeros(1))
    empty_score: float = 0.0
    known: Array | None = None

    @classmethod
    def of(cls, graph: LabelGraph, columns: Any, scores: Any, tail: Any, weights: Any = ()) -> Self:
        """List (n, m) labels with their scores, all coupled by the graph's (E,) ``weights``.

        ``tail`` is (L,), the negative log-odds of each label where it is not listed.
        """
        columns, scores = np.asarray(columns, np.int64), np.asarray(scores, np.float64)
        shared = Potentials.pairwise(graph, [tail], weights)
        if shared.unary.max() >= 0 or shared.weights.ndim != 1:
            raise ValueError("The tail's log-odds must be negative, and weights of shape (E,).")
        if columns.ndim != 2 or columns.shape != scores.shape or not (scores < np.inf).all():
            raise ValueError("columns and scores must both be (n, m), without NaN or +inf.")
        steps = np.diff(np.sort(columns), axis=1, prepend=-1, append=graph.n_labels)
        for row in np.flatnonzero((steps <= 0).any(axis=1))[:1]:
            raise ValueError(f"Row {row} must list distinct labels below {graph.n_labels}.")
        return cls(
            graph,
            no_unary(len(columns), graph),
            shared.pairs,
            shared.weights,
            columns=columns,
            scores=scores,
            tail=Tail(shared.unary[0]),
            slot_weights=_weights_of(shared, columns[:, :, None], columns[:, None]),
        )

    def __getstate__(self) -> dict[str, Any]:
        # Leave out (n, L) zeros, and a taxonomy's thousands of constraints, which its graph gives.
        is_nested = len(self.terms) == len(self.pairs) and self.terms == implications_of(self.graph)
        return vars(self) | {"unary": None, "terms": None if is_nested else self.terms}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, unary=no_unary(len(state["columns"]), state["graph"]))
        if state["terms"] is None:
            vars(self).update(terms=implications_of(self.graph))

    def with_rows(
        self,
        columns: Array,
        scores: Array,
        slot_weights: Array | None = None,
        known: Array | None = None,
    ) -> Self:
        """Return the same model for other (n, m) lists; without weights, none are coupled."""
        return replace(
            self,
            unary=no_unary(len(columns), self.graph),
            columns=columns,
            scores=scores,
            slot_weights=np.empty((len(columns), 0, 0)) if slot_weights is None else slot_weights,
            known=known,
        )

    def take(self, rows: slice | Array) -> Self:
        known = None if self.known is None else self.known[rows]
        return self.with_rows(self.columns[rows], self.scores[rows], self.slot_weights[rows], known)

    def reordered(self, order: Array) -> Self:
        """Return the same rows with their slots in an (n, m) order that keeps the coupled first."""
        rows, coupled = np.arange(self.n_rows)[:, None], order[:, : self.n_coupled]
        weights = self.slot_weights[rows[..., None], coupled[..., None], coupled[:, None]]
        known = None if self.known is None else self.known[rows, order]
        return self.with_rows(self.columns[rows, order], self.scores[rows, order], weights, known)

    @property
    def n_coupled(self) -> int:
        """How many slots are coupled, K."""
        return self.slot_weights.shape[1]

    def listing(self, labels: Matrix) -> Self:
        """Return the same distribution, with these sparse (n, L) labels listed too."""
        new = labels > self.listed
        sizes = np.diff(new.indptr)
        more = np.full((self.n_rows, sizes.max(initial=0)), BLANK)
        more[np.arange(more.shape[1]) < sizes[:, None]] = new.indices
        return self.with_slots(more)

    def with_likeliest(self, k: int) -> Self:
        """Return the same distribution, with the k likeliest labels of the tail listed too."""
        return self.with_slots(self.tail.likeliest(k, self.columns)) if k else self

    def with_slots(self, more: Array) -> Self:
        """Return the same distribution, with (n, k) more slots for unlisted labels or blanks."""
        known = self.known
        if known is not None:
            known = np.hstack([known, np.full(more.shape, UNKNOWN, np.int8)])
        scores = np.hstack([self.scores, self.tail.at(more)])
        return self.with_rows(np.hstack([self.columns, more]), scores, self.slot_weights, known)

    @property
    def listed(self) -> Matrix:
        """The listed labels, as sparse (n, L) booleans."""
        return sets_of_slots(self.columns, self.columns != BLANK, self.n_labels)

    def in_slots(self, Y: Matrix) -> Array:
        """Return the (n, m) entries of sparse (n, L) labels; 0 in blank slots."""
        return entries_at(Y, np.arange(self.n_rows)[:, None], self.columns)

    def with_evidence(self, evidence: Evidence) -> Self:
        """List the known labels. One that is on also brings its edges to all listed labels."""
        given = evidence.entries(*self.unary.shape)
        wider = self.listing(given > 0)
        known = (wider.in_slots(given) - 1).astype(np.int8)
        before = np.full_like(known, UNKNOWN) if wider.known is None else wider.known
        for row, slot in np.argwhere(known + before == 1)[:1]:
            name = self.graph.labels[wider.columns[row, slot]]
            raise ValueError(f"Row {row} already has the opposite evidence on {name!r}.")
        rows, slots = np.nonzero((known == 1) & (before != 1))
        # The scores already allow for as much of the label as was expected.
        news = expit(-wider.scores[rows, slots, None])
        shifts = news * _weights_of(self, wider.columns[rows, slots, None], wider.columns[rows])
        shifts[slots < self.n_coupled, : self.n_coupled] = 0  # those edges count anyway
        scores = wider.scores.copy()
        np.add.at(scores, rows, shifts)
        return replace(wider, scores=scores, known=np.maximum(known, before))

    def known_labels(self) -> Array:
        if self.known is None:
            return super().known_labels()
        on, off = (sets_of_slots(self.columns, self.known == v, self.n_labels) for v in (1, 0))
        return (2 * on.astype(np.int8) + off).toarray() + np.int8(UNKNOWN)

    def with_terms(self, *factors: Term) -> Self:
        if not all(factor.is_constraint for factor in factors):
            raise ValueError("A shortlist takes constraints, but no further factors.")
        return super().with_terms(*factors)

    def over_slots(self, odds_of_others: Array | None = None) -> Potentials:
        """Return the potentials of m + 1 variables: the slots, and "some other label is on".

        The last has these (n,) odds, or else is off. The constraints are left out.
        """
        graph, sizes = _slot_graph(self.columns.shape[1] + 1, self.n_coupled), self.size_scores
        others = np.zeros(self.n_rows) if odds_of_others is None else odds_of_others
        with np.errstate(divide="ignore"):
            unary = np.column_stack([self.scores, np.log(others)])
        first, second = graph.edge_index.T
        weights = self.slot_weights[:, first, second]
        coupled = np.arange(self.n_coupled)
        factors = [count_of_labels_on(coupled, sizes)] if len(sizes) > 1 and len(coupled) else []
        if self.empty_score:
            any_label = np.array([self.empty_score, 0.0])
            factors.append(count_of_labels_on(np.arange(graph.n_labels), any_label))
        known = self.known
        if known is not None:
            known = np.column_stack([known, np.full(self.n_rows, UNKNOWN, np.int8)])
        weights = weights if len(first) else np.empty(0)
        return Potentials(graph, unary, graph.edge_index, weights, tuple(factors), clamps=known)

    def over_labels(self, row: int) -> Potentials:
        """Return one row as ordinary potentials over all L labels, such as for export."""
        one = self.take(np.array([row]))
        slots, columns = one.over_slots(), one.columns[0]
        used = np.flatnonzero(columns != BLANK)
        unary, known = self.tail.log_odds[None].copy(), None
        unary[:, columns[used]] = one.scores[:, used]
        if one.known is not None:
            known = np.full(unary.shape, UNKNOWN, np.int8)
            known[:, columns[used]] = one.known[:, used]
        graph = LabelGraph.from_index(self.graph.labels, columns[slots.pairs])
        factors = [
            count_of_labels_on(
                columns[each.scope] if len(each.scope) <= len(columns) else np.arange(unary.size),
                each.values,
            )
            for each in slots.terms
        ]
        terms = (*factors, *self.terms)
        return Potentials(graph, unary, graph.edge_index, slots.weights.ravel(), terms, None, known)

    def score(self, Y: Any) -> Array:
        sets, _ = as_sparse_labels(Y, labels=self.graph.labels)
        if sets.shape[0] != self.n_rows:
            raise ValueError(f"Y has {sets.shape[0]} rows, but the potentials have {self.n_rows}.")
        return self.score_sparse(sets)

    def score_sparse(self, sets: Matrix) -> Array:
        """Return the (n,) scores of one sparse set for each row."""
        unlisted = (sets > self.listed).astype(np.float64)
        on = np.column_stack([self.in_slots(sets), np.diff(unlisted.indptr) > 0]).astype(np.int8)
        scores = self.over_slots(np.ones(self.n_rows)).score_sets(on[:, None])[:, 0]
        scores += unlisted @ self.tail.log_odds
        return np.where(self.sparse_constraints.obeyed_by(sets), scores, -np.inf)

    def score_sets(self, sets: Array) -> Array:
        rows, flat = self._one_set_each(sets)
        return rows.score_sparse(flat).reshape(self.n_rows, -1)

    def obeyed_by(self, sets: Array) -> Array:
        rows, flat = self._one_set_each(sets)
        obeyed = self.sparse_constraints.obeyed_by(flat)
        if rows.known is not None:
            obeyed &= (rows.known + rows.in_slots(flat) != 1).all(axis=1)
        return obeyed.reshape(self.n_rows, -1) & (sets[..., 0] != UNKNOWN)

    def _one_set_each(self, sets: Array) -> tuple[Self, Matrix]:
        """Repeat each row for each of (n or 1, k, L) sets, and return those as sparse."""
        n_sets, flat = sets.shape[1], sparse_labels(sets.reshape(-1, self.n_labels).clip(0))
        places = np.arange(self.n_rows * n_sets)
        return self.take(places // n_sets), flat[places % max(flat.shape[0], 1)]

    @cached_property
    def sparse_constraints(self) -> SparseConstraints:
        """The constraints, in the form that finds those which bear on a row."""
        return sparse_constraints(self.constraints, self.tail)

    @property
    def row_size(self) -> int:
        return 2 * self.columns.shape[1] + self.n_coupled**2

    @property
    def conditioned(self) -> bool:
        return self.known is not None or bool(self.constraints)

    @property
    def structure(self) -> Hashable:
        return self._refuse()

    def _refuse(self) -> NoReturn:
        raise ValueError(
            "The rows of a shortlist have different labels. Query them through infer or "
            "model.posterior, or take one row with over_labels(row)."
        )

    coupling_matrix = tabulated = _refuse


def _weights_of(potentials: Potentials, first: Array, second: Array) -> Array:
    edges, weights = potentials.graph.edge_places(first, second), potentials.weights
    return weights[edges] * (edges >= 0) if len(weights) else np.zeros(edges.shape)


def sets_of_slots(columns: Array, on: Array, n_labels: int) -> Matrix:
    """Return sparse (n, L) booleans with the labels of the (n, m) slots that are on."""
    starts = np.append(0, np.count_nonzero(on, axis=1).cumsum())
    entries = np.ones(starts[-1], bool), columns[on], starts
    sets = sparse.csr_array(entries, (len(columns), n_labels))
    sets.sort_indices()
    return sets


@lru_cache(maxsize=64)
def _slot_graph(n_slots: int, n_coupled: int) -> LabelGraph:
    return LabelGraph.from_index(n_slots, np.column_stack(np.triu_indices(n_coupled, 1)))
