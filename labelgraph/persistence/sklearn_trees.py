"""Decision trees as plain arrays: all that model files know of scikit-learn's own layout."""

from typing import Any

import numpy as np

from labelgraph._base.types import Array
from labelgraph.persistence.axes import require

_NODE_FIELDS = (
    *("left_child", "right_child", "feature", "threshold", "missing_go_to_left"),
    *("impurity", "n_node_samples", "weighted_n_node_samples"),
)
#: Stored only for a tree that splits on categories, which scikit-learn can from 1.10.
_CATEGORY_FIELDS = ("split_kind", "left_cat_bitset")
_LEAF = _NOT_CATEGORICAL = -1


def tree_fields(tree: Any) -> dict[str, Any]:
    """Take a tree apart. One that splits on numbers has the same fields under every version."""
    state, counts = tree.__getstate__(), getattr(tree, "_n_categories", _NOT_CATEGORICAL)
    fields = {
        "n_features": tree.n_features,
        "n_classes": tree.n_classes,
        "depth": tree.max_depth,
        "values": state["values"],
        **{name: state["nodes"][name] for name in _NODE_FIELDS},
    }
    if np.any(counts != _NOT_CATEGORICAL):
        fields |= {"n_categories": counts} | {n: state["nodes"][n] for n in _CATEGORY_FIELDS}
    return fields


def build_tree(
    n_features: int,
    n_classes: Array,
    depth: int,
    values: Array,
    n_categories: Array | None = None,
    **fields: Array,
) -> Any:
    """Lay the nodes out as the installed scikit-learn does."""
    from sklearn.tree._tree import NODE_DTYPE, Tree

    nodes = np.zeros(len(values), NODE_DTYPE)
    knows_categories = "split_kind" in NODE_DTYPE.names
    if n_categories is not None and not knows_categories:
        raise ValueError("it has trees that split on categories, which need scikit-learn 1.10")
    for name in _NODE_FIELDS + (() if n_categories is None else _CATEGORY_FIELDS):
        require(fields[name].shape == nodes[name].shape, "the nodes of a decision tree")
        nodes[name] = fields[name]
    _check_nodes(nodes, n_features, depth)
    arguments = [n_features, n_classes.astype(np.intp), len(n_classes)]
    if knows_categories:
        if n_categories is None:
            n_categories = np.broadcast_to(_NOT_CATEGORICAL, n_features)
            nodes["split_kind"][nodes["left_child"] == _LEAF] = _LEAF
        require(n_categories.shape == (n_features,), "the categories of a decision tree")
        arguments.append(n_categories)
    tree = Tree(*arguments)
    tree.__setstate__(
        {"max_depth": depth, "node_count": len(nodes), "nodes": nodes, "values": values}
    )
    return tree


def _check_nodes(nodes: Array, n_features: int, depth: int) -> None:
    """Every walk from the root must stay among the nodes and the features, and end."""
    inner = np.flatnonzero(nodes["left_child"] != -1)
    children = np.array([nodes["left_child"][inner], nodes["right_child"][inner]])
    features = nodes["feature"][inner]
    require(
        0 <= depth < len(nodes)
        and ((inner < children) & (children < len(nodes))).all()
        and ((features >= 0) & (features < n_features)).all(),
        "a decision tree",
    )


def newer_attributes(cls: type, state: dict[str, Any]) -> dict[str, Any]:
    """Return what scikit-learn 1.10 expects of a tree or forest that an earlier one fitted."""
    grows_trees = any(base.__name__ in ("BaseDecisionTree", "BaseForest") for base in cls.__mro__)
    return {"is_categorical_": None} if grows_trees and "n_outputs_" in state else {}
