"""Fitting a model again on one copy of each repeated row.

Leave-one-out and out-of-bag scores see a row's copies, so they are held out only in that model.
"""

from typing import TypeVar

import numpy as np
from sklearn.base import clone

from labelgraph._base.rows import take_rows
from labelgraph._base.types import Array, Matrix
from labelgraph.decisions import Reference
from labelgraph.learners._core.base import LabelGraphEstimator
from labelgraph.learners._core.targets import named_targets
from labelgraph.splits.related.copies import LEAST_DISTINCT, find_relatives

Model = TypeVar("Model", bound=LabelGraphEstimator)

#: Copies matter from this share of the rows on.
LEAST_COPIES = 0.05


def notable_copies(X: Matrix, Y: Array) -> Array | None:
    """Return (n,) numbers from 0 that copies share, or None if there are hardly any."""
    copies = find_relatives(X, Y).true_copies
    return (
        copies if LEAST_DISTINCT <= copies.max() + 1 <= (1 - LEAST_COPIES) * len(copies) else None
    )


def fit_without_copies(model: Model, X: Matrix, Y: Array, copies: Array) -> Model:
    """Return a model like the one being fitted, fitted on the first of each row's ``copies``."""
    firsts = np.sort(np.unique(copies, return_index=True)[1])
    twin = clone(model).set_params(random_state=model.seed_)
    own = twin.fit(take_rows(X, firsts), named_targets(Y[firsts], model._labels))._reference_
    twin._reference_ = Reference(own.potentials, own.weights, firsts[own.rows])
    return twin


def reference_without_copies(model: LabelGraphEstimator, X: Matrix, Y: Array) -> Reference | None:
    """Return the held-out potentials of the distinct rows, or None if nearly all are distinct."""
    copies = notable_copies(X, Y)
    return None if copies is None else fit_without_copies(model, X, Y, copies)._reference_
