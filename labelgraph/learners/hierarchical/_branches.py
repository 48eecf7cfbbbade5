"""The model at each node of a hierarchy: fitting it, and asking it."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from labelgraph._base.rows import take_rows
from labelgraph._base.seeds import spawn_seeds
from labelgraph._base.types import Array, Matrix
from labelgraph.graph import LabelGraph
from labelgraph.learners._core.margins import (
    Calibrated,
    calibrated,
    fit_and_calibrate,
)
from labelgraph.learners._core.wrapping import (
    ConstantClassifier,
)
from labelgraph.learners.hierarchical._hierarchy import (
    families,
    meta_labels,
)
from labelgraph.learners.hierarchical._node_forest import NodeForest
from labelgraph.potentials.conditionals import classifier_log_odds

#: One forest serves at most this many children: its trees hold a value for each in every node.
_CHILDREN_PER_FOREST = 8


class Branch(NamedTuple):
    """A model of some of a node's children, given that the node is on."""

    parent: int  #: a position in the hierarchy, or -1 for the root
    children: Array
    model: Any  #: a ``NodeForest``, or the classifier of a single child


def branch_jobs(
    estimator: Any,
    X: Matrix,
    Y: Array,
    hierarchy: LabelGraph,
    n_trees: int,
    seed: int,
    folds: Array | None,
) -> list[partial[Branch]]:
    """Return the jobs that fit a hierarchy's branches, from the top down."""
    on, width = meta_labels(hierarchy, Y), _CHILDREN_PER_FOREST if estimator is None else 1
    parts = [
        (parent, some)
        for parent, children in families(hierarchy)
        for some in np.array_split(children, -(-len(children) // width))
    ]
    return [
        partial(_fit_branch, estimator, X, on, *part, n_trees, own_seed, folds)
        for part, own_seed in zip(parts, spawn_seeds(seed, len(parts)), strict=True)
    ]


def _fit_branch(
    estimator: Any,
    X: Matrix,
    on: Array,
    parent: int,
    children: Array,
    n_trees: int,
    seed: int,
    folds: Array | None,
) -> Branch:
    rows = np.flatnonzero(on[parent])
    X, targets = take_rows(X, rows), on[np.ix_(children, rows)].T
    if estimator is None:
        model: Any = NodeForest.grow(X, targets, n_trees, seed)
    elif len(rows):
        y, folds = targets[:, 0].astype(np.int8), None if folds is None else folds[rows]
        model = calibrated(*fit_and_calibrate(estimator, X, y, None, seed, folds))
    else:
        model = ConstantClassifier(0)
    return Branch(parent, children, model)


def branch_probabilities(model: Any, X: Matrix) -> Array:
    """Return the (n, c) probabilities of a branch's children, given their parent."""
    if isinstance(model, NodeForest):
        return model.probabilities(X)
    if isinstance(model, ConstantClassifier):  # its node follows the parent
        return model.predict(X)[:, None]
    return expit(classifier_log_odds(model, X))[:, None]


def following_predict(classifier: Any, X: Matrix) -> Array:
    """Return the probabilities, or the classifier's prediction where it goes against them."""
    if isinstance(classifier, Calibrated):  # the rule is that of the bare margins
        classifier = classifier.classifier
    probabilities, chosen = (
        branch_probabilities(classifier, X),
        classifier.predict(X).reshape(-1, 1),
    )
    return np.where((probabilities > 0.5) == chosen, probabilities, chosen)
