"""Metrics that give credit for the ancestors that a wrong label shares with the right one.

Both sides get all their ancestors, labels or not, and are then counted over all rows
(Kiritchenko, Matwin, Nock and Famili 2006). ``hierarchy`` is as in ``Implies.from_hierarchy``.
"""

from typing import Any

import numpy as np

from labelgraph._base.types import Matrix
from labelgraph.evaluation.metrics.alignment import Paired, as_target, pair_sets
from labelgraph.evaluation.metrics.sets import micro_f1, micro_precision, micro_recall
from labelgraph.graph.ancestry import descendants
from labelgraph.labels.sets import UNKNOWN
from labelgraph.potentials.taxonomy import given_hierarchy


def hierarchical_precision(Y_true: Matrix, Y_pred: Matrix, hierarchy: Any) -> float:
    """Return the share of the predicted labels and their ancestors that are true.

    >>> hierarchical_precision([["cat"]], [["dog"]], {"animal": ["cat", "dog"]})
    0.5
    """
    return micro_precision(*_with_ancestors(Y_true, Y_pred, hierarchy))


def hierarchical_recall(Y_true: Matrix, Y_pred: Matrix, hierarchy: Any) -> float:
    """Return the share of the true labels and their ancestors that are predicted.

    >>> hierarchical_recall([["cat"]], [["animal"]], {"animal": ["cat", "dog"]})
    0.5
    """
    return micro_recall(*_with_ancestors(Y_true, Y_pred, hierarchy))


def hierarchical_f1(Y_true: Matrix, Y_pred: Matrix, hierarchy: Any) -> float:
    """Return the harmonic mean of the hierarchical precision and recall.

    >>> hierarchical_f1([["cat"], ["dog"]], [["cat"], ["cat"]], {"animal": ["cat", "dog"]})
    0.75
    """
    return micro_f1(*_with_ancestors(Y_true, Y_pred, hierarchy))


def _with_ancestors(Y_true: Matrix, Y_pred: Matrix, hierarchy: Any) -> tuple[Matrix, Matrix]:
    return among_ancestors(pair_sets(Y_true, Y_pred), hierarchy)


def among_ancestors(pair: Paired, hierarchy: Any) -> tuple[Matrix, Matrix]:
    """Return the truth and the predictions over all the taxonomy's nodes, as metrics take them."""
    taxonomy = given_hierarchy(hierarchy, pair.names)
    above = descendants(taxonomy.edge_index, taxonomy.n_labels)[:, : len(pair.names)].T
    is_true, predicted, is_open = (cells @ above > 0 for cells in pair[:3])
    return as_target(is_true.astype(np.int8) + UNKNOWN * (is_open > is_true)), predicted
