"""Checks on what was loaded. Compiled code trusts its indices, so they are tested here."""

from collections.abc import Callable
from typing import Any

import numpy as np

from labelgraph._base.types import Array


def require(condition: Any, what: str) -> None:
    """Refuse the file unless the condition holds."""
    if not condition:
        raise ValueError(f"its arrays do not fit together in {what}")


def check_tree(nodes: Array, n_features: int, depth: int) -> None:
    """Every walk from the root must stay among the nodes and the features, and end."""
    inner = np.flatnonzero(nodes["left_child"] != -1)
    children = np.array([nodes["left_child"][inner], nodes["right_child"][inner]])
    require(
        0 <= depth < len(nodes)
        and ((inner < children) & (children < len(nodes))).all()
        and _within(nodes["feature"][inner], n_features),
        "a decision tree",
    )


def check_object(value: Any) -> None:
    """Apply the checks of the object's class and of its base classes."""
    for cls in type(value).__mro__:
        if cls.__name__ in _CHECKS and cls.__module__.startswith(("labelgraph.", "sklearn.")):
            require(_CHECKS[cls.__name__](value), f"a {type(value).__name__}")


def _within(indices: Any, size: int) -> bool:
    indices = np.asarray(indices)
    return not indices.size or (
        indices.dtype.kind in "iu" and 0 <= indices.min() <= indices.max() < size
    )


def _graph(graph: Any) -> bool:
    edges, scopes = graph.edge_index, graph._scopes or ()
    return edges.shape[1:] == (2,) and all(_within(s, graph.n_labels) for s in (edges, *scopes))


def _potentials(potentials: Any) -> bool:
    n_rows, n_labels = shape = potentials.unary.shape
    n_pairs, links, clamps = len(potentials.pairs), potentials.links, potentials.clamps
    return (
        n_labels == potentials.graph.n_labels
        and potentials.pairs.shape == (n_pairs, 2)
        and _within(potentials.pairs, n_labels)
        and potentials.weights.shape in ((n_pairs,), (n_rows, n_pairs))
        and all(
            _within(factor.scope, n_labels) and factor.values.shape[:-1] in ((), (n_rows,))
            for factor in potentials.terms
        )
        and (links is None or links.graph.n_labels == n_labels)
        and len(getattr(links, "base", potentials.unary)) == n_rows
        and (clamps is None or clamps.shape == shape)
    )


def _mixture(mixture: Any) -> bool:
    same_shape = all(member.unary.shape == mixture.unary.shape for member in mixture.members)
    return same_shape and mixture.log_weights.shape[-1] == len(mixture.members)


def _logistic_links(links: Any) -> bool:
    n_labels = links.graph.n_labels
    return links.base.shape[1:] == (n_labels,) and links.weights.shape == (n_labels, n_labels)


def _dense_search(search: Any) -> bool:
    n_rows, n_features = search.X.shape
    return search.factors.shape == (n_rows, n_features + 2) and search.centre.shape == (n_features,)


def _sparse_search(search: Any) -> bool:
    shape = search.X.shape
    return search.columns.shape == shape[::-1] and search.norms.shape == shape[:1]


def _estimator(model: Any) -> bool:
    if not model.__sklearn_is_fitted__():
        return True
    n_labels, n_edges = model.graph_.n_labels, len(model.graph_.edge_index)
    edge_weights = np.shape(vars(model).get("edge_weights_", ()))
    return (
        len(model.label_names_) == len(model.label_frequencies_) == n_labels
        and model._reference_.potentials.graph.n_labels == n_labels
        and edge_weights[-1] in (0, n_edges)
        and _within(vars(model).get("order_", ()), n_labels)
    )


def _tree_estimator(model: Any) -> bool:
    return not hasattr(model, "tree_") or model.tree_.n_features == model.n_features_in_


def _forest(forest: Any) -> bool:
    trees = getattr(forest, "estimators_", ())
    return all(tree.n_features_in_ == forest.n_features_in_ for tree in trees)


def _packed_forest(forest: Any) -> bool:
    n_splits, n_leaves = len(forest.feature), len(forest.leaves)
    later = (forest.children < 0) | (forest.children > np.arange(n_splits)[:, None])
    return (
        forest.children.shape == (n_splits, 2)
        and forest.threshold.shape == forest.feature.shape == (n_splits,)
        and (forest.roots.ndim, forest.leaves.ndim) == (1, 2)
        and _within(forest.feature, forest.n_features)
        and all(_within(n + n_leaves, n_splits + n_leaves) for n in (forest.roots, forest.children))
        and later.all()
    )


_CHECKS: dict[str, Callable[[Any], bool]] = {
    "LabelGraph": _graph,
    "Potentials": _potentials,
    "Mixture": _mixture,
    "Table": lambda factor: factor.values.shape[-1] == 2 ** len(factor.scope),
    "Listed": lambda factor: factor.sets.shape == (factor.values.shape[-1], len(factor.scope)),
    "Count": lambda factor: (
        factor.counted.shape == factor.scope.shape and factor.values.shape[-1] > 0
    ),
    "LogisticLinks": _logistic_links,
    "DenseSearch": _dense_search,
    "SparseSearch": _sparse_search,
    "Neighbourhood": lambda near: len(near.Y) == near.search.X.shape[0],
    "LabelGraphEstimator": _estimator,
    "Forest": _packed_forest,
    "BaseDecisionTree": _tree_estimator,
    "BaseForest": _forest,
}
