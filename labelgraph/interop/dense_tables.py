"""One row of potentials as plain tables, which is how other libraries see a model; and back."""

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from scipy.special import logsumexp

from labelgraph._base.types import Array
from labelgraph.graph import LabelGraph
from labelgraph.labels.names import Names, listing
from labelgraph.potentials import UNKNOWN, Mixture, Potentials, Shortlist, Table, Term
from labelgraph.potentials.factors import MAX_TABLE_LABELS

#: The most entries in all the tables of one row.
MAX_ENTRIES = 2**22
#: A score within this distance of 0 has an exponential that a float can hold.
FLOAT_RANGE = 700.0

Kind: TypeAlias = Literal["auto", "markov", "bayesian"]


class DenseTable(NamedTuple):
    """Scores over the labels at the positions in ``scope``, with an axis of length 2 for each."""

    scope: tuple[int, ...]
    scores: Array

    @property
    def peak(self) -> float:
        """The best score; 0 if everything is forbidden."""
        best = float(self.scores.max())
        return best if best > -np.inf else 0.0

    @property
    def magnitude(self) -> float:
        """The largest absolute value among the finite scores."""
        return largest_finite(self.scores)


def largest_finite(scores: Array) -> float:
    """Return the largest absolute value among the scores that do not forbid."""
    return float(np.abs(scores).max(initial=0.0, where=scores > -np.inf))


def one_row(source: Any, row: int) -> Potentials:
    """Return one row of ``Potentials``, or of a ``Posterior`` with its evidence and constraints."""
    potentials = getattr(source, "potentials", source)
    if not isinstance(potentials, Potentials):
        raise TypeError(
            f"Expected Potentials or a Posterior, such as model.potentials(X); got "
            f"{type(source).__name__}."
        )
    if not isinstance(row, Integral) or not -potentials.n_rows <= row < potentials.n_rows:
        raise ValueError(f"row must be one of the {potentials.n_rows} rows; got {row!r}.")
    if isinstance(potentials, Shortlist):
        potentials, row = potentials.over_labels(row), 0
    if reason := too_large_for_tables(potentials):
        raise ValueError(f"These potentials cannot be exported: {reason}.")
    return potentials.take(np.array([row]))


def too_large_for_tables(potentials: Potentials) -> str | None:
    """Say, without allocating, why a row cannot be written as tables; or ``None``."""
    widths = [(len(t.scope), getattr(t, "name", "a table")) for t in potentials.terms]
    if isinstance(potentials, Mixture):
        widths.append((potentials.n_labels, "a mixture, which does not factorise,"))
    if potentials.links:
        n_parents = np.bincount(potentials.graph.edge_index[:, 1], minlength=potentials.n_labels)
        widths += [(count + 1, "a label with its parents") for count in n_parents.tolist()]
    widest, name = max(widths, default=(0, ""))
    if widest > MAX_TABLE_LABELS:
        return f"{name} needs one table over {widest} labels, past the limit of {MAX_TABLE_LABELS}"
    n_entries = 4 * len(potentials.pairs) + sum(2**width for width, _ in widths)
    if n_entries > MAX_ENTRIES:
        return f"its tables have {n_entries} entries, past the limit of {MAX_ENTRIES}"
    return None


def markov_factors(row: Potentials) -> list[DenseTable]:
    """Return tables that add up to one row's score: one for each label, and no scope twice."""
    row = row.tabulated()
    own = np.column_stack([np.zeros(row.n_labels), row.unary[0]])
    known = row.known_labels()[0]
    own[known != UNKNOWN, 1 - known[known != UNKNOWN]] = -np.inf
    both_on = np.zeros((len(row.pairs), 2, 2))
    both_on[:, 1, 1] = row.weights.ravel()
    factors = [DenseTable((label,), scores) for label, scores in enumerate(own)]
    factors += map(DenseTable, map(tuple, row.pairs.tolist()), both_on)
    factors += map(_as_factor, row.terms)
    if isinstance(row, Mixture):
        factors.append(DenseTable(tuple(range(row.n_labels)), _mixed(row)))
    return merged(factors)


def conditionals(row: Potentials, kind: Kind) -> list[DenseTable] | None:
    """Return each label's table given its parents, or ``None`` if the row is to be undirected."""
    if kind not in ("auto", "markov", "bayesian"):
        raise ValueError(f"kind must be 'auto', 'markov' or 'bayesian'; got {kind!r}.")
    if kind == "markov":
        return None
    if row.graph.directed and not (row.unary.any() or len(row.pairs)):
        factors = list(map(_as_factor, row.tabulated().terms))
        families = [(set(scope), scope[-1]) for scope in row.graph.clique_index]
        if (
            (row.known_labels() == UNKNOWN).all()
            and [(set(scope), scope[-1]) for scope, _ in factors] == families
            and all(np.allclose(logsumexp(scores, axis=-1), 0, atol=1e-4) for _, scores in factors)
        ):
            return factors
    if kind == "bayesian":
        raise ValueError(
            "Only a directed model with no evidence, constraints or further factors is a Bayesian "
            "network. Use kind='markov'."
        )
    return None


def merged(factors: Iterable[DenseTable]) -> list[DenseTable]:
    """Add up the tables that cover the same labels; scopes come out ascending."""
    totals: dict[tuple[int, ...], Array] = {}
    for scope, scores in factors:
        key = tuple(sorted(scope))
        totals[key] = totals.get(key, 0.0) + scores.transpose([scope.index(j) for j in key])
    return [DenseTable(*entry) for entry in totals.items()]


def markov_potentials(names: Names, factors: Sequence[DenseTable]) -> Potentials:
    """Return the one row whose score is the sum of these tables."""
    # A constant has no label of its own, so the first one carries it.
    tables = merged(f if f.scope else DenseTable((0,), np.full(2, f.scores)) for f in factors)
    cliques = [[names[label] for label in scope] for scope, _ in tables]
    return _with_tables(LabelGraph.from_cliques(names, cliques), tables)


def bayesian_potentials(names: Names, factors: Sequence[DenseTable]) -> Potentials:
    """Return the one row of conditional tables, each of which has its own label last."""
    children = [scope[-1] for scope, _ in factors if scope]
    wrong = np.flatnonzero(np.bincount(children, minlength=len(names)) != 1)
    if len(wrong) or len(factors) != len(names):
        fault = listing([names[label] for label in wrong]) or "a table with no variable"
        raise ValueError(f"A Bayesian network has one table for each variable; see {fault}.")
    edges = [(parent, scope[-1]) for scope, _ in factors for parent in scope[:-1]]
    graph = LabelGraph.from_index(names, edges, directed=True)
    return _with_tables(graph, sorted(factors, key=lambda factor: factor.scope[-1]))


def _with_tables(graph: LabelGraph, factors: Sequence[DenseTable]) -> Potentials:
    tables = tuple(Table(np.array(scope), scores.ravel()) for scope, scores in factors)
    return Potentials(graph, np.zeros((1, graph.n_labels)), terms=tables)


def _as_factor(factor: Term) -> DenseTable:
    return DenseTable(
        tuple(factor.scope.tolist()), factor.dense().values.reshape((2,) * len(factor.scope))
    )


def _mixed(row: Mixture) -> Array:
    """Return the log-probability of every label set under the members alone."""
    total = np.full((2,) * row.n_labels, -np.inf)
    for member, log_weight in zip(row.members, row.log_weights[0], strict=True):
        joint = np.zeros(total.shape)
        for scope, scores in markov_factors(member):
            joint += scores.reshape([1 + (label in scope) for label in range(row.n_labels)])
        total = np.logaddexp(total, joint + log_weight - (0 if row.balanced else logsumexp(joint)))
    return total
