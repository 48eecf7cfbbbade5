"""Reading the label probabilities of any multi-label classifier."""

from typing import Any

import numpy as np
from scipy import sparse

from labelgraph._base.types import Array, Matrix


def label_probabilities(model: Any, X: Matrix) -> Array:
    """Return a multi-label classifier's ``predict_proba`` as one (n, L) array."""
    scores = joined_probabilities(model.predict_proba(X), getattr(model, "classes_", ()))
    return scores.toarray() if sparse.issparse(scores) else np.asarray(scores)


def joined_probabilities(scores: Any, classes: Any = ()) -> Any:
    """Return a list of one (n, 2) array per label as (n, L), and anything else as it is.

    ``MultiOutputClassifier`` and the forests give such lists. A label that had one class in
    training has one column, and is taken to be off unless ``classes`` says otherwise.
    """
    if not (isinstance(scores, list) and scores and getattr(scores[0], "ndim", None) == 2):
        return scores
    if (most := max(each.shape[1] for each in scores)) > 2:
        raise ValueError(f"A label has 2 classes, but the list has probabilities of {most}.")
    classes = classes if len(classes) else [np.arange(each.shape[1]) for each in scores]
    return np.column_stack([p @ (c == 1) for p, c in zip(scores, classes, strict=True)])
