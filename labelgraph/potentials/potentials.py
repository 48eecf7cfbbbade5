"""A batch of log-potentials on one label graph."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from labelgraph._base.types import Array, Matrix
from labelgraph.graph import LabelGraph
from labelgraph.labels.matrix import as_label_matrix
from labelgraph.labels.sets import UNKNOWN, distinct_sets
from labelgraph.potentials.conditionals import ClassifierLinks, Links, LogisticLinks
from labelgraph.potentials.constraints import constraint_factors
from labelgraph.potentials.evidence import Evidence, read_evidence
from labelgraph.potentials.factors import (
    Count,
    Listed,
    Summary,
    Table,
    Term,
    count_of_labels_on,
    summary_of,
)
from labelgraph.potentials.set_scores import clashes, pair_scores, unary_scores, within_bounds

NO_PAIRS = np.empty((0, 2), np.int64)


@dataclass(frozen=True, eq=False, repr=False)
class Potentials:
    """Scores of label sets for n rows that share one graph; P(y) is proportional to e**score(y).

    Scores are float64 logarithms, and ``-inf`` forbids. Build them with :meth:`pairwise`,
    :meth:`tables`, :meth:`listed`, :meth:`directed` or :meth:`mixture`, or get them from a fitted
    model's ``potentials(X)``.

    Attributes
    ----------
    graph : LabelGraph
    unary : ndarray of shape (n, L)
        What each label adds when it is on.
    pairs : ndarray of shape (E, 2)
        The positions of the coupled labels.
    weights : ndarray of shape (E,) or (n, E)
        What each pair adds when both of its labels are on.
    terms : tuple of Term
        Tables over cliques, factors on the number of labels, and constraints.
    links : Links or None
        Directed conditionals, which take the place of ``unary`` and ``weights``.
    clamps : ndarray of shape (n, L), or None
        The evidence: 0, 1, or -1 for unknown.

    References
    ----------
    Koller and Friedman (2009), Probabilistic Graphical Models, chapter 4.

    Examples
    --------
    >>> from labelgraph import LabelGraph, Potentials
    >>> graph = LabelGraph.chain(["rain", "cloud"])
    >>> potentials = Potentials.pairwise(graph, unary=[[-1.0, 0.5]], weights=[2.0])
    >>> potentials.score([[1, 1]])
    array([1.5])
    """

    graph: LabelGraph
    unary: Array
    pairs: Array = field(default_factory=lambda: NO_PAIRS)
    weights: Array = field(default_factory=lambda: np.empty(0))
    terms: tuple[Term, ...] = ()
    links: Links | None = None
    clamps: Array | None = None

    @staticmethod
    def pairwise(graph: LabelGraph, unary: Any, weights: Any = ()) -> "Potentials":
        """Return score(y) = Σ unary_j·y_j + Σ weight_jk·y_j·y_k.

        ``unary`` is (n, L). ``weights`` is (E,) or (n, E), in the order of ``graph.edges``.
        """
        unary = _checked_scores("unary", unary, graph.n_labels)
        weights = _checked_scores("weights", weights, len(graph.edge_index), len(unary))
        return Potentials(graph, unary, graph.edge_index, weights)

    @staticmethod
    def tables(graph: LabelGraph, tables: Sequence[Any], unary: Any = None) -> "Potentials":
        """Return the sum of one table for each of ``graph.cliques``, and of optional unary scores.

        The table of a clique of k labels is (2**k,) or (n, 2**k), in lexicographic order: for
        labels (a, b) the entries are 00, 01, 10, 11.
        """
        if len(tables) != len(graph.clique_index):
            raise ValueError(f"Got {len(tables)} tables for {len(graph.clique_index)} cliques.")
        if unary is None:
            n_rows = max((len(table) for table in tables if np.ndim(table) == 2), default=1)
            unary = np.zeros((n_rows, graph.n_labels))
        unary = _checked_scores("unary", unary, graph.n_labels)
        factors = [
            Table(
                np.array(scope), _checked_scores(f"tables[{i}]", table, 2 ** len(scope), len(unary))
            )
            for i, (scope, table) in enumerate(zip(graph.clique_index, tables, strict=True))
        ]
        return Potentials(graph, unary, terms=tuple(factors))

    @staticmethod
    def listed(labels: Any, sets: Any, scores: Any) -> "Potentials":
        """Return (n, S) ``scores`` for the (S, L) label ``sets``; every other set is forbidden."""
        names = LabelGraph.independent(labels).labels
        sets, _ = as_label_matrix(sets, labels=names)
        if len(distinct_sets(sets)[0]) < len(sets):
            raise ValueError("Each label set may be listed only once.")
        factor = Listed(np.arange(len(names)), _checked_scores("scores", scores, len(sets)), sets)
        graph = LabelGraph.from_cliques(names, [names])
        return Potentials(graph, no_unary(len(factor.values), graph), terms=(factor,))

    @staticmethod
    def directed(graph: LabelGraph, log_odds: Any, weights: Any) -> "Potentials":
        """Return logistic conditionals: P(y_j = 1 | parents) = σ(log_odds_j + Σ weight_kj·y_k).

        ``log_odds`` is (n, L). ``weights`` is (E,), in the order of ``graph.edges``.
        """
        if not graph.directed:
            raise ValueError("Directed potentials need a directed graph.")
        base = _checked_scores("log_odds", log_odds, graph.n_labels, finite=True)
        matrix = np.zeros((graph.n_labels, graph.n_labels))
        edges = graph.edge_index
        matrix[*edges.T] = _checked_scores("weights", weights, len(edges), 1, finite=True)
        return Potentials.from_links(LogisticLinks(graph, base, matrix), len(base))

    @staticmethod
    def classifiers(graph: LabelGraph, X: Matrix, classifiers: Sequence[Any]) -> "Potentials":
        """Return conditionals made of fitted binary classifiers, one for each label.

        Each is called on X followed by its parents' values, in ``graph.topological_order``.
        """
        conditionals = ClassifierLinks(graph, X, tuple(classifiers), np.arange(X.shape[0]))
        return Potentials.from_links(conditionals, X.shape[0])

    @staticmethod
    def from_links(links: Links, n_rows: int) -> "Potentials":
        """Return the potentials of directed conditionals."""
        return Potentials(links.graph, no_unary(n_rows, links.graph), links=links)

    @staticmethod
    def mixture(members: Sequence["Potentials"], weights: Any = None) -> "Potentials":
        """Return Σ weight_m·P_m(y), with (M,) weights that are equal by default."""
        from labelgraph.potentials.mixture import Mixture

        return Mixture.of(members, weights)

    def with_size_scores(self, scores: Any) -> Self:
        """Add ``scores[s]`` to each set of s labels; larger sets get the last score.

        ``scores`` is (S,) or (n, S). They are part of the model, whatever their values; a limit
        that every decision rule must obey is the constraint ``AtMost`` or ``AtLeast``.
        """
        values = _checked_scores("scores", scores, max(1, np.shape(scores)[-1]), self.n_rows)
        return self.with_terms(count_of_labels_on(np.arange(self.n_labels), values))

    def with_terms(self, *factors: Term) -> Self:
        """Return these potentials with more factors added to the score."""
        return replace(self, terms=self.terms + factors) if factors else self

    def without_constraints(self) -> Self:
        """Return these potentials without their constraints."""
        kept = tuple(factor for factor in self.terms if not factor.is_constraint)
        return self if len(kept) == len(self.terms) else replace(self, terms=kept)

    def given(self, evidence: Mapping[Hashable, int] | Any = None, constraints: Any = None) -> Self:
        """Return the potentials conditioned on evidence and constraints (see ``infer``)."""
        conditioned = self.with_terms(*constraint_factors(self.graph, constraints))
        if evidence is None:
            return conditioned
        return conditioned.with_evidence(read_evidence(evidence, self.graph, self.n_rows))

    def with_evidence(self, evidence: Evidence) -> Self:
        """Return the potentials conditioned on evidence that is already read."""
        known = evidence.dense(*self.unary.shape)
        if self.clamps is not None:
            for row, label in np.argwhere(known + self.clamps == 1)[:1]:
                name = self.graph.labels[label]
                raise ValueError(f"Row {row} already has the opposite evidence on {name!r}.")
            known = np.maximum(known, self.clamps)
        return replace(self, clamps=known)

    def take(self, rows: slice | Array) -> Self:
        """Return the potentials of some rows; a row may be taken more than once."""
        return replace(
            self,
            unary=self.unary[rows],
            weights=self.weights if self.weights.ndim == 1 else self.weights[rows],
            terms=tuple(t.take(rows) for t in self.terms) if self._terms.row_size else self.terms,
            links=self.links and self.links.take(rows),
            clamps=None if self.clamps is None else self.clamps[rows],
        )

    def score(self, Y: Any) -> Array:
        """Return the (n,) unnormalised log-probability of one label set for each row."""
        return self.score_sets(self.read_sets(Y)[:, None])[:, 0]

    def read_sets(self, Y: Any) -> Array:
        """Return Y, in any form that ``fit`` takes, as (n, L) int8."""
        sets, _ = as_label_matrix(Y, labels=self.graph.labels)
        if len(sets) != self.n_rows:
            raise ValueError(f"Y has {len(sets)} rows, but the potentials have {self.n_rows}.")
        return sets

    def score_sets(self, sets: Array) -> Array:
        """Return the (n, k) scores of (n, k, L) sets, or of (1, k, L) sets that all rows share."""
        scores = self._model_scores(sets)
        for factor in self.terms if len(self.terms) > len(self.constraints) else ():
            if not factor.is_constraint:
                scores += factor.score(sets)
        obeyed = self.obeyed_by(sets)
        return scores if obeyed.all() else np.where(obeyed, scores, -np.inf)

    def _model_scores(self, sets: Array) -> Array:
        if self.links:
            return self.links.score(sets)
        scores = unary_scores(self.unary, sets)
        if len(self.pairs):
            scores += pair_scores(self.pairs, self.weights, sets)
        return scores

    def obeyed_by(self, sets: Array) -> Array:
        """Return (n or 1, k): which of (n or 1, k, L) sets obey evidence and constraints."""
        obeyed = sets[..., 0] != UNKNOWN
        if self.constraints:
            obeyed = obeyed & within_bounds(self.constraints, sets)
        return obeyed if self.clamps is None else obeyed & ~clashes(self.clamps, sets)

    def known_labels(self) -> Array:
        """Return the (n, L) evidence, all ``UNKNOWN`` if there is none."""
        unknown = np.broadcast_to(np.int8(UNKNOWN), self.unary.shape)
        return unknown if self.clamps is None else self.clamps

    def entry_values(self) -> Array:
        """Return the values of all factors side by side, as (n or 1, entries)."""
        n_rows = self.n_rows if self._terms.row_size else 1
        values, start = np.empty((n_rows, self.n_entries)), 0
        for part in self._terms.values:
            values[:, start : (start := start + part.shape[-1])] = part
        return values

    def coupling_matrix(self) -> Array:
        """Return (n or 1, L, L): what label j being on adds to the log-odds of label k."""
        if isinstance(self.links, LogisticLinks):
            return self.links.weights[None]
        weights, (first, second) = np.atleast_2d(self.weights), self.pairs.T
        matrix = np.zeros((len(weights), self.n_labels, self.n_labels))
        matrix[:, first, second] = matrix[:, second, first] = weights
        return matrix

    def tabulated(self) -> "Potentials":
        """Return the same distribution with directed conditionals written out as tables."""
        if not self.links:
            return self
        tables = tuple(self.links.table(label) for label in range(self.n_labels))
        return replace(self, links=None, terms=tables + self.terms)

    def under_same_constraints(self, unary: Array) -> "Potentials":
        """Return independent (n, L) scores, bound by this evidence and these constraints."""
        graph = LabelGraph.independent(self.graph.labels)
        return Potentials(graph, unary, terms=self.constraints, clamps=self.clamps)

    @property
    def n_rows(self) -> int:
        """The number of rows, n."""
        return len(self.unary)

    @property
    def n_labels(self) -> int:
        """The number of labels, L."""
        return self.graph.n_labels

    @property
    def n_entries(self) -> int:
        """The number of entries of all factors together."""
        return self._terms.n_entries

    @property
    def row_size(self) -> int:
        """How many scores each row has of its own."""
        scores = [own for part in self.parts for own in (part.unary, part.weights)]
        in_factors = sum(part._terms.row_size for part in self.parts)
        return in_factors + sum(own.shape[1] for own in scores if own.ndim == 2)

    @property
    def parts(self) -> tuple["Potentials", ...]:
        """These potentials and, in a mixture, its members."""
        return (self,)

    @property
    def constraints(self) -> tuple[Count, ...]:
        """The factors that stand for constraints."""
        return self._terms.constraints if self.terms else ()

    @cached_property
    def _terms(self) -> Summary:
        return summary_of(self.terms)

    @property
    def conditioned(self) -> bool:
        """Whether there is evidence or a constraint."""
        return self.clamps is not None or bool(self.constraints)

    @property
    def normalised(self) -> bool:
        """Whether the scores are known to be log-probabilities already."""
        return self.links is not None and self.clamps is None and not self.terms

    @cached_property
    def structure(self) -> Hashable:
        """All that is the same for every row and not a score, as a key to compiled forms."""
        conditionals = (type(self.links).__name__, self.graph) if self.links else None
        factors = self.terms and self._terms.structure
        return self.n_labels, self.pairs.tobytes(), self.weights.ndim, factors, conditionals

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.n_rows} rows on {self.graph!r}>"


def no_unary(n_rows: int, graph: LabelGraph) -> Array:
    """Return (n, L) zeros that take no memory."""
    return np.broadcast_to(0.0, (n_rows, graph.n_labels))


def _checked_scores(
    name: str, values: Any, width: int, n_rows: int | None = None, finite: bool = False
) -> Array:
    """Return float64 scores of shape (n, width); given ``n_rows``, (width,) will also do."""
    scores = np.asarray(values, np.float64)
    if n_rows is None:
        fits, wanted = scores.ndim == 2 and scores.shape[1] == width, f"(n, {width})"
    else:
        fits, wanted = scores.shape in ((width,), (n_rows, width)), f"({width},) or {n_rows, width}"
    if not fits:
        raise ValueError(f"{name} must have the shape {wanted}; got {scores.shape}.")
    if not scores.max(initial=0.0) < np.inf or (finite and scores.min(initial=0.0) == -np.inf):
        place = np.argwhere(~np.isfinite(scores) if finite else ~(scores < np.inf))[0]
        advice = "" if finite else " Use -inf to forbid, and evidence to force a label on."
        raise ValueError(f"{name}{place.tolist()} is {scores[tuple(place)]}.{advice}")
    return scores
