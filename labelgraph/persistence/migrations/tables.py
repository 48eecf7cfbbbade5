"""Migrations of what reads tables."""

from labelgraph.persistence.migrations.steps import State, Step


def _table_encoder(state: State) -> State:
    """Format 1 knew no units or decimal commas, and matched strings as Python spells them."""
    return state | {"conventions_": {}, "verbatim_": True}


def _views(state: State) -> State:
    return {"incomplete_" if name == "gappy_" else name: value for name, value in state.items()}


FROM_1: dict[str, Step] = {"TableEncoder": _table_encoder, "Views": _views}
