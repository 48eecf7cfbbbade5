"""Migrations of the default model and its parts."""

from collections.abc import Callable
from typing import Any

FROM_1: dict[str, Callable[[dict[str, Any]], dict[str, Any]]] = {}
