"""Bringing the state of a saved object up to the current format.

A migration is a plain function from an object's attributes in one format version to those in the
next. Objects are migrated from the inside out, so the values that it sees are already current.
"""

from labelgraph.persistence.migrations import estimators, potentials, stacking, tables
from labelgraph.persistence.migrations.steps import State, Step

#: By the format version that they read, and then by the stable name of a class.
MIGRATIONS: dict[int, dict[str, Step]] = {
    1: potentials.FROM_1 | tables.FROM_1 | estimators.FROM_1 | stacking.FROM_1
}


def migrated(name: str, state: State, version: int | None) -> State:
    """Return the current state of an object that was saved in a format; ``None`` is today's."""
    for read_version, by_name in MIGRATIONS.items():
        if version is not None and version <= read_version and name in by_name:
            state = by_name[name](state)
    return state
