"""Migrations of the published methods and their parts.

Format 1 kept no held-out scores to calibrate on, so its rankers, MMOC and wrapped classifiers keep
their probabilities.
"""

import numpy as np
from scipy.special import expit

from labelgraph.persistence.migrations.steps import State, Step
from labelgraph.persistence.registry import class_named


def _reference(state: State) -> State:
    return state | {"rows": None}


def _estimator(*steps: Step, has_own_rule: bool = True) -> Step:
    """Return a migration of the decision rule and then of what the model learned, if fitted."""

    def migrate(state: State) -> State:
        if has_own_rule and state["decision"] == "map":  # which used to stand for that rule
            state = state | {"decision": "own"}
        for step in steps if "_reference_" in state else ():
            state = step(state)
        return state

    return migrate


def _no_constant_labels(state: State) -> State:
    return state | {"_constant_log_odds_": np.zeros(len(state["label_names_"]))}


def _uncalibrated(state: State) -> State:
    if "estimators_" not in state:
        return state
    return state | {"calibrations_": (None,) * len(state["estimators_"])}


def _neighbours(state: State) -> State:
    kept = {name: value for name, value in state.items() if name != "_training_counts_"}
    return kept | {"without_copies_": None, "_copy_distance_": 0.0}


def _ranker(state: State) -> State:
    zeros = np.zeros(np.count_nonzero(~state["constant_labels_"]))
    return state | {"sigmoids_": class_named("Sigmoids")(zeros + state["calibration_"], zeros)}


def _mmoc(state: State) -> State:
    logits = {"_logit_coef_": state["coef_"].T, "_logit_intercept_": state["intercept_"]}
    return state | logits | {"calibration_": None}


def _forest(state: State) -> State:
    """The reference rows' unary scores were the log-odds of the marginals themselves."""
    # These are potentials of today's model, so only today's code can make them.
    from labelgraph.learners._core.taxonomy_potentials import with_marginals

    old = state["_reference_"]
    potentials = with_marginals(state["graph_"], expit(old.potentials.unary))
    return state | {"_reference_": class_named("Reference")(potentials, old.weights)}


FROM_1: dict[str, Step] = {
    "Reference": _reference,
    "MLkNN": _estimator(_neighbours, has_own_rule=False),
    "IBLR": _estimator(_neighbours),
    "RAkEL": _estimator(_no_constant_labels, _uncalibrated, has_own_rule=False),
    "MMOC": _estimator(_mmoc),
    "LabelPowerset": _estimator(_no_constant_labels, _uncalibrated),
    "HierarchyForest": _estimator(_no_constant_labels, _forest),
    "BinaryRelevance": _estimator(_uncalibrated),
    "CHF": _estimator(),
    **dict.fromkeys(
        ["ClassifierChain", "ProbabilisticClassifierChain"],
        _estimator(_uncalibrated, has_own_rule=False),
    ),
    **dict.fromkeys(["BPMLL", "MLTSVM", "RankSVM", "StructuralTwinSVM"], _estimator(_ranker)),
}
