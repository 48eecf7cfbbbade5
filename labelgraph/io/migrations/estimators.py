"""Migrations of the published methods and their parts."""

from collections.abc import Callable
from typing import Any

FROM_1: dict[str, Callable[[dict[str, Any]], dict[str, Any]]] = {}
