"""Metrics that give credit for the ancestors that a wrong label shares with the right one.

Both sides get all their ancestors, labels or not, and are then counted over all rows
(Kiritchenko, Matwin, Nock and Famili 2006). ``hierarchy`` is as in ``Implies.from_hierarchy``.
"""

from typing import Any

import numpy as np

from labelgraph._base.types import Array, Matrix
from labelgraph.evaluation.metrics.alignment import as_target, pair_sets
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


def _with_ancestors(Y_true: Matrix, Y_pred: Matrix, hierarchy: Any) -> tuple[Matrix, Array]:
    truth, predicted, known, names = pair_sets(Y_true, Y_pred)
    taxonomy = given_hierarchy(hierarchy, names)
    above = descendants(taxonomy.edge_index, taxonomy.n_labels)[:, : len(names)].T
    is_true, is_open = truth @ above > 0, ~known @ above > 0
    cells = np.where(is_open & ~is_true, UNKNOWN, is_true)
    return as_target(cells), (predicted @ above > 0).astype(np.int8)
