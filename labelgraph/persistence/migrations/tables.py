"""Migrations of what reads tables."""

from collections.abc import Callable
from typing import Any


def _table_encoder(state: dict[str, Any]) -> dict[str, Any]:
    """Format 1 knew no units or decimal commas, and matched strings as Python spells them."""
    return state | {"conventions_": {}, "verbatim_": True}


FROM_1: dict[str, Callable[[dict[str, Any]], dict[str, Any]]] = {"TableEncoder": _table_encoder}
