"""What a migration is."""

from collections.abc import Callable
from typing import Any, TypeAlias

#: An object's attributes, by name.
State: TypeAlias = dict[str, Any]
#: From the state in one format version to that in the next.
Step: TypeAlias = Callable[[State], State]
