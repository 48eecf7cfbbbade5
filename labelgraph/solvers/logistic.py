"""L2 logistic regression for many labels at once."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from labelgraph._base.types import Array, Matrix


class LogisticFit(NamedTuple):
    """The weights of one logistic regression a label."""

    coef: Array
    intercept: Array
    label_coef: Array
    C: Array


def fit_logistic(
    X: Matrix,
    Y: Array,
    *,
    C: float | str = 1.0,
    sample_weight: Array | None = None,
    parents: Array | None = None,
    n_jobs: int | None = None,
    random_state: int = 0,
) -> LogisticFit:
    """Fit one L2 logistic regression for each column of Y, one after another."""
    if isinstance(C, str) or not C > 0:
        raise ValueError(f"C must be a positive number, not {C!r}.")
    (n, d), L = X.shape, Y.shape[1]
    fit = LogisticFit(np.zeros((d, L)), np.zeros(L), np.zeros((L, L)), np.full(L, float(C)))
    stack = sparse.hstack if sparse.issparse(X) else np.hstack
    for label, y in enumerate(Y.T):
        weight = (y >= 0) * (np.ones(n) if sample_weight is None else sample_weight)
        if not (weight @ (y == 1) > 0 and weight @ (y == 0) > 0):
            fit.intercept[label] = 30.0 if weight @ (y == 1) > 0 else -30.0
            continue
        inputs = np.zeros(L, bool) if parents is None else parents[:, label]
        model = LogisticRegression(
            C=C,
            solver="newton-cholesky" if d < 400 else "newton-cg",
            tol=1e-12 if d < 400 else 1e-7,
        )
        model.fit(stack([X, Y[:, inputs].astype(float)]), y == 1, sample_weight=weight)
        fit.coef[:, label], fit.label_coef[inputs, label] = np.split(model.coef_[0], [d])
        fit.intercept[label] = model.intercept_[0]
    return fit
