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


def _score_field(state: State) -> State:
    """The two scores that bend a label's calibration are new, and get no weight."""
    if (together := state["together"]) is None:
        return state
    weights = np.pad(together.weights, ((0, 2), (0, 0)))
    return state | {"together": together._replace(weights=weights)}


FROM_1: dict[str, Step] = {
    "CRF": _renamed,
    "ScoreField": _score_field,
    "LabelGraphClassifier": _default_model,
    "Portfolio": _ensemble,
}
