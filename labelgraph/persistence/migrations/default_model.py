"""Migrations of the default model and its parts."""

from collections.abc import Callable
from typing import Any


def _without_relatives(state: dict[str, Any]) -> dict[str, Any]:
    return state | {"relative_blend_": None} if "blend_" in state else state


FROM_1: dict[str, Callable[[dict[str, Any]], dict[str, Any]]] = {
    "LabelGraphClassifier": _without_relatives
}
