"""Migrations of the default model, of the CRF on scores, and of their parts."""

import numpy as np

from labelgraph.persistence.migrations.steps import State, Step

_NEW_NAMES = {"scorer_": "base_learner_", "scorers_": "base_learners_"}


def _renamed(state: State) -> State:
    return {_NEW_NAMES.get(name, name): value for name, value in state.items()}


def _default_model(state: State) -> State:
    added = {"relative_meta_learner_": None, "base_rates_": None}
    return _renamed(state) | added if "blend_" in state else state


def _ensemble(state: State) -> State:
    return _renamed(state) | {"encoder": None, "places_": np.arange(state["n_labels_"])}


FROM_1: dict[str, Step] = {
    "CRF": _renamed,
    "LabelGraphClassifier": _default_model,
    "Portfolio": _ensemble,
}
