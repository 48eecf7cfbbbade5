"""Migrations of potentials and their factors."""

from labelgraph.persistence.migrations.steps import State, Step


def _state_constraints(state: State) -> State:
    """Format 1 did not say which counts are constraints, but gave only those a name."""
    return state | {"is_constraint": state["name"] != "a term on the number of labels"}


FROM_1: dict[str, Step] = {
    "Count": _state_constraints,
    "LogisticLinks": lambda state: state | {"thresholds": None},
}
