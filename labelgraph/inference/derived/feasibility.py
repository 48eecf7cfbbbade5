"""Finding sets that obey the evidence and the constraints, or saying why there are none."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from labelgraph._base.types import Array
from labelgraph.inference.chunks import run
from labelgraph.inference.engines.branch_and_bound import BranchAndBound
from labelgraph.inference.engines.ilp import ILP, RowSolver
from labelgraph.inference.errors import InfeasibleError
from labelgraph.inference.queries import Answer
from labelgraph.potentials import UNKNOWN, Count, Potentials
from labelgraph.potentials.structure_cache import per_structure

REPAIR_BUDGET = 50_000


def repaired(potentials: Potentials, sets: Array) -> Answer:
    """Replace each impossible set among (n, L) by the best possible one that a short search finds.

    A row is left without a set if there is none, or, unconverged, if none was found.
    """
    converged = np.ones(len(sets), bool)
    if potentials.normalised:
        return Answer(sets, converged)
    if (
        potentials.links and potentials.terms == potentials.constraints
    ):  # conditionals themselves forbid nothing
        broken = np.flatnonzero(~potentials.obeyed_by(sets[:, None])[:, 0])
    else:
        broken = np.flatnonzero(potentials.score_sets(sets[:, None])[:, 0] == -np.inf)
    if not len(broken):
        return Answer(sets, converged)
    found, proved = run(BranchAndBound(REPAIR_BUDGET), "map", potentials.take(broken))
    lost = (found[:, 0] == UNKNOWN) & ~proved
    if lost.any():
        rest = potentials.take(broken[lost])
        nearest, finished = run(
            ILP(), "map", rest.under_same_constraints(_closeness(sets[broken[lost]]))
        )
        possible = rest.score_sets(nearest[:, None]) > -np.inf
        found[lost] = np.where(possible, nearest, UNKNOWN)
        converged[broken[lost]] = possible[:, 0] | (finished & (nearest[:, 0] == UNKNOWN))
    # The constraints alone do not show what tables and pairs forbid.
    lost = ~converged[broken]
    if lost.any() and not ILP().objection(potentials):
        found[lost], finished = run(ILP(), "map", potentials.take(broken[lost]))
        converged[broken[lost]] = finished | (found[lost, 0] != UNKNOWN)
    sets = sets.copy()
    sets[broken] = found
    return Answer(sets, converged)


def _closeness(sets: Array) -> Array:
    """Return scores that favour sets near these; slightly uneven, because ties are slow."""
    return np.where(sets > 0, 1.0, -1.0) * (1 + np.sqrt(np.arange(sets.shape[1]) + 2) % 1 / 100)


def rows_without_a_set(potentials: Potentials) -> Array:
    """Return the rows whose evidence contradicts the constraints."""
    if potentials.clamps is None or not potentials.constraints:
        return np.empty(0, np.int64)
    constraints = potentials.under_same_constraints(np.broadcast_to(0.0, potentials.unary.shape))
    sets, converged = repaired(constraints, np.maximum(potentials.clamps, 0))
    return np.flatnonzero((sets[:, 0] == UNKNOWN) & converged)


def check_constraints(potentials: Potentials) -> None:
    """Refuse constraints that contradict each other, whatever the row."""
    if potentials.constraints and not _constraints_can_hold(potentials):
        names = _conflict(potentials, _constraints_of(potentials))
        raise InfeasibleError(f"No label set obeys {' and '.join(names)}, in any row.")


def infeasible_row(potentials: Potentials, row: int, place: int) -> InfeasibleError:
    """Return the error for a row in which no set is possible, with the conflict if there is one."""
    facts = _constraints_of(potentials) + _facts(potentials, potentials.known_labels()[row])
    if not _can_hold(potentials, facts):
        names = _conflict(potentials, facts)
        return InfeasibleError(f"no label set obeys {' and '.join(names)}.", place)
    cause = "what the evidence and constraints allow" if facts else "every label set"
    return InfeasibleError(f"the model gives probability 0 to {cause}.", place)


def conflict_in_row(potentials: Potentials, known: Array) -> list[str]:
    """Name constraints that cannot all hold with (L,) known labels; none if all can."""
    constraints = _constraints_of(potentials)
    for constraint in constraints:  # one alone is the usual cause, and needs no search
        values, (low, high) = known[constraint.scope], constraint.bounds
        count = np.count_nonzero(values == constraint.counted)
        if count > high or count + np.count_nonzero(values == UNKNOWN) < low:
            return [constraint.name]
    given = _facts(potentials, known)
    if _can_hold(potentials, constraints + given):
        return []
    return _conflict(potentials, constraints, given)


def _facts(potentials: Potentials, known: Array) -> list[Count]:
    """Return a constraint for each of (L,) labels that is known."""
    return [
        Count(
            np.array([label]),
            np.array([-np.inf, 0.0]),
            known[[label]],
            f"the evidence {potentials.graph.labels[label]!r} = {known[label]}",
            is_constraint=True,
        )
        for label in np.flatnonzero(known != UNKNOWN)
    ]


def _constraints_of(potentials: Potentials) -> list[Count]:
    return [
        part for constraint in potentials.constraints for part in constraint.parts or (constraint,)
    ]


@per_structure
def _constraints_can_hold(potentials: Potentials) -> bool:
    return _can_hold(potentials, _constraints_of(potentials))


def _can_hold(potentials: Potentials, constraints: list[Count]) -> bool:
    nothing = np.zeros((1, potentials.n_labels), np.int8)
    row = replace(
        potentials.under_same_constraints(nothing * 0.0), terms=tuple(constraints), clamps=None
    )
    if row.obeyed_by(np.stack([nothing, nothing + 1], axis=1)).any():
        return True
    if not all(constraint.possible.any() for constraint in constraints):
        return False
    solver = RowSolver(row, ILP())
    return bool(solver.solve(row.known_labels(), nothing[:0])[1][0] == 0 or not solver.proved)


def _conflict(
    potentials: Potentials, constraints: list[Count], given: Sequence[Count] = ()
) -> list[str]:
    """Return the names of constraints that cannot all hold, none of which could be left out."""
    size = len(constraints)
    while size > 1:
        size, start = (size + 1) // 2, 0
        while start < len(constraints):
            rest = constraints[:start] + constraints[start + size :]
            if _can_hold(potentials, [*rest, *given]):
                start += size
            else:
                constraints = rest
    return [constraint.name for constraint in constraints]
