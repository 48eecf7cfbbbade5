"""Exact search by integer linear programming."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from labelgraph._base.types import Array
from labelgraph.inference.backends.factor_automata import DEAD, automata_for
from labelgraph.inference.backends.local_log_odds import too_many_parents
from labelgraph.inference.derived.k_best import TIE, first_among_ties, no_sets
from labelgraph.inference.engine import Engine
from labelgraph.inference.queries import Answer
from labelgraph.potentials import UNKNOWN, Potentials
from labelgraph.potentials.structure_cache import per_structure

MAX_VARIABLES = 2**18
MAX_CONDITIONAL_ENTRIES = 2**13
#: HiGHS stops at an absolute gap of 1e-6; scaling the scores brings that down to the tie rule's.
SCALE = 1e3


class _Program(NamedTuple):
    """Variables: the labels, then one per pair, then the flow along each arc of each factor."""

    constraints: LinearConstraint
    #: The entry that each arc earns; -1 for none.
    arc_entries: Array


class ILP(Engine):
    """The exact best set, or k best, on wide undirected graphs, with SciPy's HiGHS solver.

    A pair gets a variable for the product of its labels, a table becomes a flow through its trie,
    and a constraint is one inequality. Each row is solved apart and takes milliseconds or more.

    Parameters
    ----------
    budget : int, default=10_000
        The most branch-and-cut nodes for one solve.
    max_seconds : float, default=inf
        The most time for one solve, which Ctrl-C cannot break into. Past it, the budget is spent,
        so a finite value makes the answer depend on the machine.

    References
    ----------
    Roth and Yih (2005), Integer linear programming inference for conditional random fields.

    Examples
    --------
    >>> from labelgraph import LabelGraph, Potentials, infer
    >>> potentials = Potentials.pairwise(LabelGraph.full(3), [[-1.0, -1.0, -1.0]], [3, 0, 0])
    >>> infer(potentials, "ilp").map()
    array([[1, 1, 0]], dtype=int8)
    """

    name = "ilp"
    exact = True
    budgeted = True

    def __init__(self, budget: int = 10_000, max_seconds: float = np.inf) -> None:
        self.budget = budget
        self.max_seconds = max_seconds

    def objection(self, potentials: Potentials) -> str | None:
        if (size := n_variables(potentials)) > MAX_VARIABLES:
            return f"it would have about {size} variables, past its limit of {MAX_VARIABLES}"
        return too_many_parents(potentials, MAX_CONDITIONAL_ENTRIES)

    def row_bytes(self, potentials: Potentials, query: str) -> int:
        return 2**20  # small chunks share slow rows out evenly between threads

    def map(self, potentials: Potentials) -> Answer:
        sets, proved = self.top_k(potentials, 1)
        return Answer(sets[:, 0], proved)

    def top_k(self, potentials: Potentials, k: int) -> Answer:
        tables = potentials.tabulated()
        sets, proved = no_sets(tables.n_rows, k, tables.n_labels)[0], np.empty(tables.n_rows, bool)
        for row in range(tables.n_rows):
            solver = RowSolver(tables.take(slice(row, row + 1)), self)
            found = solver.best_sets(k)
            sets[row, : len(found)], proved[row] = found, solver.proved
        return Answer(sets, proved)


def n_variables(potentials: Potentials) -> int:
    """Estimate the size of one row's program."""
    arcs = sum(
        factor.values.shape[-1] * min(2 * len(factor.scope), 2 * 2 ** len(factor.scope))
        for factor in potentials.terms
        if not factor.is_constraint
    )
    return potentials.n_labels + len(potentials.pairs) + arcs


class RowSolver:
    """The program of one row of undirected potentials."""

    def __init__(self, row: Potentials, engine: ILP) -> None:
        self.row, self.proved = row, True
        self.limits = {"node_limit": engine.budget, "time_limit": engine.max_seconds}
        self.program = _program(row)
        earned = np.append(row.without_constraints().entry_values()[0], 0.0)[
            self.program.arc_entries
        ]
        gains = np.concatenate([row.unary[0], row.weights.ravel(), earned])
        self.allowed = gains > -np.inf
        self.costs = np.where(self.allowed, -SCALE * gains, 0.0)

    def best_sets(self, k: int) -> Array:
        """Return up to k sets, best first, each found by excluding those before it."""
        known = self.row.known_labels()
        taken = np.empty((0, self.row.n_labels), np.int8)
        best, score = self.solve(known, taken)
        while len(taken) < k and score[0] > -np.inf:
            if not self.proved:  # further solves would only run out too
                return np.vstack([taken, best])
            following, following_score = self.solve(known, np.vstack([taken, best]))
            if following_score[0] >= score[0] - TIE:

                def solve(_: Array, evidence: Array, taken: Array = taken) -> tuple[Array, Array]:
                    return self.solve(evidence, taken)

                first = first_among_ties(solve, known, best, score)
                if not np.array_equal(first, best):
                    best, following, following_score = first, best, score
            taken, best, score = np.vstack([taken, best]), following, following_score
        return taken

    def solve(self, evidence: Array, excluded: Array) -> tuple[Array, Array]:
        """Return a best set (1, L) under (1, L) evidence, not an excluded one, and its score."""
        n_labels = self.row.n_labels
        low, high = np.zeros(len(self.costs)), self.allowed * 1.0
        low[:n_labels] = evidence[0] == 1
        high[:n_labels] *= evidence[0] != 0
        differences = sparse.csr_array(1.0 - 2.0 * excluded)
        differences.resize(len(excluded), len(self.costs))
        result = milp(
            self.costs,
            integrality=np.arange(len(self.costs)) < n_labels,
            bounds=Bounds(low, high),
            constraints=[
                self.program.constraints,
                LinearConstraint(differences, 1 - excluded.sum(axis=1)),
            ],
            options={"mip_rel_gap": 0.0, **self.limits},
        )
        self.proved &= result.status in (0, 2)  # optimal, or infeasible
        if result.x is None:
            return np.full((1, n_labels), UNKNOWN, np.int8), np.full(1, -np.inf)
        best = (result.x[None, :n_labels] > 0.5).astype(np.int8)
        return best, self.row.score_sets(best[None])[0]


@per_structure
def _program(potentials: Potentials) -> _Program:
    automata = automata_for(potentials.without_constraints())
    n_labels, n_pairs = potentials.n_labels, len(potentials.pairs)
    sources, values = np.nonzero(automata.step != DEAD)
    targets = automata.step[sources, values]
    width = n_labels + n_pairs + len(sources)
    products, arcs = n_labels + np.arange(n_pairs), n_labels + n_pairs + np.arange(len(sources))

    def matrix(n_rows: int, rows: Array, columns: Array, entries: Array | int = 1) -> Array:
        data = np.broadcast_to(entries, len(rows)).astype(np.float64)
        return sparse.csr_array((data, (rows, columns)), (n_rows, width))

    first, second, product = (
        matrix(n_pairs, np.arange(n_pairs), columns) for columns in (*potentials.pairs.T, products)
    )
    blocks: list[Any] = [(product - first, -np.inf, 0), (product - second, -np.inf, 0)]
    blocks.append((first + second - product, -np.inf, 1))

    # One unit leaves each factor's first state, and is conserved until it reaches a last state.
    n_states = len(automata.step)
    inner = np.unique(sources)
    outflow = (matrix(n_states, sources, arcs) - matrix(n_states, targets, arcs))[inner]
    supply = np.isin(inner, automata.first_state[automata.first_slot[:-1]])
    blocks.append((outflow, supply, supply))

    reading, n_slots = np.flatnonzero(automata.label >= 0), len(automata.label)
    slots = np.searchsorted(automata.first_state, sources, side="right") - 1
    turned_on = matrix(n_slots, slots, arcs, values) - matrix(
        n_slots, reading, automata.label[reading]
    )
    blocks.append((turned_on, 0, 0))

    for constraint in potentials.constraints:
        low, high = np.subtract(constraint.bounds, np.sum(constraint.counted == 0))
        blocks.append(
            (
                matrix(1, np.zeros_like(constraint.scope), constraint.scope, constraint.strides),
                low,
                high,
            )
        )

    lows, highs = (
        np.concatenate([np.broadcast_to(block[side], block[0].shape[0]) for block in blocks])
        for side in (1, 2)
    )
    stacked = sparse.vstack([block[0] for block in blocks], format="csr")
    return _Program(LinearConstraint(stacked, lows, highs), automata.entry[targets])
