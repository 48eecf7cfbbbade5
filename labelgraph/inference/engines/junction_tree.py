"""Exact inference by eliminating labels one at a time."""

from dataclasses import replace

import numpy as np

from labelgraph._base.fast_math import sigmoids
from labelgraph._base.types import Array
from labelgraph.inference.backends.circuit import evaluate as kernels
from labelgraph.inference.backends.circuit.planning import MAX_OPERATIONS, circuit_for, plan_for
from labelgraph.inference.backends.dense import evaluate as dense
from labelgraph.inference.backends.dense.planning import DensePlan, dense_plan, parts_of
from labelgraph.inference.backends.dense.sizes import N_ARENAS, NEGLIGIBLE
from labelgraph.inference.derived.conditioning import (
    pair_marginals_by_conditioning,
    top_k_by_partition,
    with_evidence,
)
from labelgraph.inference.derived.f1_moments import reciprocal_series
from labelgraph.inference.derived.k_best import TIE, first_among_ties
from labelgraph.inference.engine import Engine
from labelgraph.inference.expectations import Expectations
from labelgraph.inference.queries import Answer
from labelgraph.potentials import Potentials, Table
from labelgraph.potentials.factors import count_of_labels_on

#: Nanoseconds: to compile one table into a circuit, and for one of its operations on dense tables.
COMPILING, DENSE_OPERATION = 150_000, 6
#: A circuit over this many tables is compiled only if so many calls like this one would repay it.
MANY_TABLES, CALLS_TO_REPAY = 500, 100


class JunctionTree(Engine):
    """Exact answers to every query, at a cost that is exponential in the treewidth only.

    On a narrow graph the elimination is compiled once, and then run on many rows at a time. A
    wider one is eliminated on dense tables, as far as memory allows: to a treewidth of about 25.
    There each row first loses the labels that its evidence and the constraints decide.

    A constraint on the number of labels travels with the messages as a running total, so it
    multiplies the cost by a power of k at worst, however many labels it covers.

    References
    ----------
    Lauritzen and Spiegelhalter (1988), Local computations with probabilities on graphical
    structures. Darwiche (2003), A differential approach to inference in Bayesian networks.

    Examples
    --------
    >>> from labelgraph import AtMost, LabelGraph, Potentials, infer
    >>> potentials = Potentials.pairwise(LabelGraph.full(3), [[1.0, 2.0, 3.0]], [0.5, 0.5, -4.0])
    >>> infer(potentials, "junction_tree", constraints=[AtMost(2)]).map()
    array([[1, 0, 1]], dtype=int8)
    """

    name = "junction_tree"
    exact = True

    def objection(self, potentials: Potentials) -> str | None:
        if _fits_circuit(potentials) or dense_plan(potentials, search=False).buckets:
            return None
        if not potentials.n_rows:
            return dense.too_large(dense_plan(potentials))
        return next(filter(None, (dense.too_large(p.plan) for p in parts_of(potentials))), None)

    def cost(self, potentials: Potentials, query: str) -> float:
        """Estimate the nanoseconds for one row from the structure alone; infinite if too wide."""
        if not _fits_circuit(potentials, query):
            return _dense_cost(dense_plan(potentials), potentials.n_labels, query)
        plan, n_labels = plan_for(potentials), potentials.n_labels
        if query == "size_marginals":
            return 10 * (plan.operations + plan.widest * n_labels * min(n_labels, 32))
        return plan.operations * (_n_runs(n_labels, query) + (4 if potentials.links else 0))

    def row_costs(self, potentials: Potentials, query: str) -> Array:
        """Return the (n,) nanoseconds given each row's evidence; infinite where it is too wide."""
        if _fits_circuit(potentials, query):
            return np.full(potentials.n_rows, self.cost(potentials, query))
        costs = np.empty(potentials.n_rows)
        for rows, _, plan in parts_of(potentials):
            costs[rows] = _dense_cost(plan, potentials.n_labels, query)
        return costs

    def row_bytes(self, potentials: Potentials, query: str) -> int:
        n_values = len(potentials.pairs) + potentials.n_entries
        is_tabulated = potentials.links and _fits_circuit(potentials)
        n_tabulated = int(plan_for(potentials).operations) if is_tabulated else 0
        n_copies = len(reciprocal_series(potentials.n_labels)[0]) if query == "f1_moments" else 1
        return 16 * n_copies * (potentials.n_labels + n_values + n_tabulated)

    def map(self, potentials: Potentials) -> Array:
        if _has_only_unary_scores(potentials):
            return (potentials.unary > TIE).view(np.int8)
        free = potentials.without_constraints()
        if free is potentials or 4 * self.cost(free, "map") >= self.cost(potentials, "map"):
            return _best_set(_prepared(potentials))[0]
        # Constraints make the circuit much larger, and most best sets obey them anyway.
        sets = self.map(free)
        broken = np.flatnonzero(~potentials.obeyed_by(sets[:, None])[:, 0])
        if len(broken):
            sets[broken] = _best_set(_prepared(potentials.take(broken)))[0]
        return sets

    def top_k(self, potentials: Potentials, k: int) -> Array | Answer:
        if k == 1:
            return self.map(potentials)[:, None]
        return top_k_by_partition(_best_set, _only_contested(_prepared(potentials), k), k)

    def marginals(self, potentials: Potentials) -> Array:
        if _has_only_unary_scores(potentials):
            return sigmoids(potentials.unary)
        return _add_up(potentials, potentials.n_labels).probabilities

    def pair_marginals(self, potentials: Potentials) -> Answer:
        return pair_marginals_by_conditioning(JunctionTree(), _prepared(potentials))

    def size_marginals(self, potentials: Potentials) -> Array:
        if not _fits_circuit(potentials, "size_marginals"):
            return dense.size_marginals(potentials)
        return _size_marginals(potentials.tabulated(), 16)

    def f1_moments(self, potentials: Potentials) -> Array:
        n_rows, n_labels = potentials.unary.shape
        rates = np.append(0.0, reciprocal_series(n_labels)[0])
        copies = _prepared(potentials).take(np.repeat(np.arange(n_rows), len(rates)))
        lowered = replace(copies, unary=copies.unary - np.tile(rates, n_rows)[:, None])
        log_partitions, marginals, _ = _add_up(lowered, n_labels)
        log_partitions = log_partitions.reshape(n_rows, -1, 1)
        with np.errstate(invalid="ignore"):
            shares = np.exp(log_partitions[:, 1:] - log_partitions[:, :1])
        return marginals.reshape(n_rows, -1, n_labels)[:, 1:] * shares

    def log_partition(self, potentials: Potentials) -> Array:
        return _add_up(potentials, 0).log_partition

    def entropy(self, potentials: Potentials) -> Array:
        return _add_up(potentials, 1).entropy

    def sample(self, potentials: Potentials, m: int, seeds: Array) -> Array:
        if not _fits_circuit(potentials):
            return dense.draw(potentials, m, seeds)
        return kernels.draw(circuit_for(potentials), potentials.tabulated(), m, seeds)

    def expectations(self, potentials: Potentials, row_weights: Array) -> Expectations:
        log_partition, features, _ = _add_up_all(potentials)
        edges = slice(potentials.n_labels, potentials.n_labels + len(potentials.pairs))
        totals = row_weights @ features
        pairs = totals[edges] if potentials.weights.ndim == 1 else features[:, edges]
        return Expectations(log_partition, features[:, : edges.start], pairs, totals[edges.stop :])


def _fits_circuit(potentials: Potentials, query: str = "marginals") -> bool:
    if query == "size_marginals" and _size_operations(potentials) > MAX_OPERATIONS:
        return False
    return plan_for(potentials).operations <= MAX_OPERATIONS


def _prepared(potentials: Potentials) -> Potentials:
    """Tabulate conditionals once for all the runs of a query, unless their tables are large."""
    return potentials.tabulated() if _fits_circuit(potentials) else potentials


def _n_runs(n_labels: int, query: str) -> float:
    """Return what a query costs, in runs for the marginals."""
    return {
        "map": 0.4,
        "top_k": 0.4 * min(n_labels, 16),
        "pair_marginals": n_labels,
        "size_marginals": n_labels + 1,
        "f1_moments": len(reciprocal_series(n_labels)[0]),
    }.get(query, 1)


def _dense_cost(plan: DensePlan, n_labels: int, query: str) -> float:
    if dense.too_large(plan.keeping_all(N_ARENAS) if query == "size_marginals" else plan):
        return np.inf
    return plan.nanoseconds * _n_runs(n_labels, query)


def _maximise(potentials: Potentials) -> tuple[Array, Array, Array]:
    if not _fits_circuit(potentials):
        return dense.maximise(potentials)
    return kernels.maximise(circuit_for(potentials), potentials)


def _has_only_unary_scores(potentials: Potentials) -> bool:
    return potentials.clamps is None and not (
        len(potentials.pairs) or potentials.terms or potentials.links
    )


def _best_set(potentials: Potentials) -> tuple[Array, Array]:
    sets, scores, tied = _maximise(potentials)
    if tied.any():
        ties = _only_contested(potentials.take(tied.nonzero()[0]), 1)

        def solve(rows: Array, evidence: Array) -> tuple[Array, Array]:
            return _maximise(with_evidence(ties, rows, evidence))[:2]

        sets[tied] = first_among_ties(solve, ties.known_labels(), sets[tied], scores[tied])
    return sets, scores


def _only_contested(potentials: Potentials, k: int) -> Potentials:
    """Fix the labels on which the k best sets must agree, which leaves about k labels free.

    Each label has a best set among those that flip it. Such sets of unequal scores are distinct,
    so a label whose flip costs more than k - 1 other amounts is flipped in none of the k best.
    """
    if _fits_circuit(potentials):
        off, on = kernels.max_marginals(circuit_for(potentials), potentials)
    else:
        off, on = dense.max_marginals(potentials)
    with np.errstate(invalid="ignore"):
        costs = abs(on - off)
        margin = 1e-6 * (1 + abs(np.maximum(off[:, :1], on[:, :1])))  # well above rounding errors
        ranked = np.sort(costs)
        n_distinct = np.cumsum(np.diff(ranked, prepend=0.0) > margin, axis=1)
        most = np.where(n_distinct >= k - 1, ranked, np.inf).min(axis=1, keepdims=True)
        evidence = np.where(costs > most + margin, on > off, potentials.known_labels())
    return replace(potentials, clamps=evidence)


def _is_not_worth_compiling(potentials: Potentials) -> bool:
    """Whether there are so many tables and so few rows that dense tables stay the quicker."""
    if len(potentials.terms) < MANY_TABLES:
        return False
    if not all(isinstance(factor, Table) for factor in potentials.terms):
        return False
    one_call = DENSE_OPERATION * plan_for(potentials).operations * potentials.n_rows
    is_quicker = CALLS_TO_REPAY * one_call < COMPILING * len(potentials.terms)
    return bool(is_quicker and dense_plan(potentials, search=False).buckets)


def _add_up(potentials: Potentials, n_features: int) -> kernels.Sums:
    if not _fits_circuit(potentials) or _is_not_worth_compiling(potentials):
        return dense.add_up(potentials, n_features)
    return kernels.add_up(circuit_for(potentials), potentials.tabulated(), n_features)


def _add_up_all(potentials: Potentials) -> kernels.Sums:
    return _add_up(potentials, potentials.n_labels + len(potentials.pairs) + potentials.n_entries)


def _size_operations(potentials: Potentials) -> float:
    plan, n_labels = plan_for(potentials), potentials.n_labels
    return n_labels * (plan.operations + plan.widest * n_labels) / 4


def _size_marginals(potentials: Potentials, cap: int) -> Array:
    """Return P(y_j = 1, |y| = s), counting up to ``cap`` and further for the rows that need it."""
    n_rows, n_labels = potentials.n_rows, potentials.n_labels
    cap = min(cap, n_labels + 1)
    size = count_of_labels_on(np.arange(n_labels), np.zeros((n_rows, cap + 1)))
    counted = potentials.with_terms(size)
    probabilities = _add_up_all(counted).probabilities[:, -cap - 1 :]
    joint = np.zeros((n_rows, n_labels, n_labels + 1))
    joint[np.isnan(probabilities[:, 0])] = np.nan
    overflows = probabilities[:, cap] > NEGLIGIBLE
    if overflows.any():
        joint[overflows] = _size_marginals(potentials.take(overflows.nonzero()[0]), 2 * cap)

    for total in range(1, cap):
        rows = np.flatnonzero((probabilities[:, total] > NEGLIGIBLE) & ~overflows)
        if len(rows):
            only = np.where(np.arange(cap + 1) == total, 0.0, -np.inf)
            fixed = replace(size, values=np.broadcast_to(only, (len(rows), cap + 1)))
            given = _add_up(potentials.take(rows).with_terms(fixed), n_labels).probabilities
            joint[rows, :, total] = probabilities[rows, total, None] * given
    return joint
