"""Reading the label probabilities of any multi-label classifier."""

from typing import Any

import numpy as np
from scipy import sparse

from labelgraph._base.types import Array, Matrix


def label_probabilities(model: Any, X: Matrix) -> Array:
    """Return a multi-label classifier's ``predict_proba`` as one (n, L) array."""
    scores, classes = model.predict_proba(X), getattr(model, "classes_", [])
    if isinstance(scores, list):  # a column for each class that a label had in training
        classes = classes if len(classes) else [np.arange(2)] * len(scores)
        return np.column_stack([p @ (c == 1) for p, c in zip(scores, classes, strict=True)])
    return scores.toarray() if sparse.issparse(scores) else np.asarray(scores)
