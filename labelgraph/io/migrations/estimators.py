"""Migrations of the published methods and their parts."""

from collections.abc import Callable
from typing import Any

State = dict[str, Any]


def _reference(state: State) -> State:
    return state | {"rows": None}


def _mlknn(state: State) -> State:
    return {name: value for name, value in state.items() if name != "_training_counts_"}


FROM_1: dict[str, Callable[[State], State]] = {"Reference": _reference, "MLkNN": _mlknn}
