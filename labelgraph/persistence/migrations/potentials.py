"""Migrations of potentials and their factors."""

from collections.abc import Callable
from typing import Any


def _state_constraints(state: dict[str, Any]) -> dict[str, Any]:
    """Format 1 did not say which counts are constraints, but gave only those a name."""
    return state | {"is_constraint": state["name"] != "a term on the number of labels"}


FROM_1: dict[str, Callable[[dict[str, Any]], dict[str, Any]]] = {
    "Count": _state_constraints,
    "LogisticLinks": lambda state: state | {"thresholds": None},
}
