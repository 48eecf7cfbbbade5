"""Migrations of potentials and their factors."""

from collections.abc import Callable
from typing import Any

FROM_1: dict[str, Callable[[dict[str, Any]], dict[str, Any]]] = {}
