"""The support vector machines' primal problems, written out for a general solver."""

import numpy as np
from scipy.optimize import minimize
from sklearn.metrics.pairwise import pairwise_kernels

EXACT = {"scale": False, "tol": 1e-9, "max_iter": 100_000}
KERNEL = {"gamma": 0.3, "degree": 2, "coef0": 0.5}


def kernel_values(kernel, A, B):
    return pairwise_kernels(A, B, metric=kernel, filter_params=True, **KERNEL)


def append_ones(X):
    return np.column_stack([X, np.ones(len(X))])


def general_qp(M, A, prices):
    """Minimise ½uᵀMu + prices·ξ subject to Au ≥ 1 - ξ and ξ ≥ 0; return u and the minimum."""
    n_slacks, size = A.shape
    rows = np.hstack([A, np.eye(n_slacks)])
    result = minimize(
        lambda z: z[:size] @ M @ z[:size] / 2 + prices @ z[size:],
        np.append(np.zeros(size), np.ones(n_slacks)),
        jac=lambda z: np.append(M @ z[:size], prices),
        bounds=[(None, None)] * size + [(0, None)] * n_slacks,
        constraints={"type": "ineq", "fun": lambda z: rows @ z - 1, "jac": lambda z: rows},
        method="SLSQP",
        options={"ftol": 1e-11, "maxiter": 1000},
    )
    return result.x[:size], result.fun


def ranking_constraints(features, Y, C):
    """Return A and the prices of the ranking problem, for weights stacked label by label."""
    rows, prices, unit = [], [], np.eye(Y.shape[1])
    for x, y in zip(features, Y, strict=True):
        pairs = [(on, off) for on in np.flatnonzero(y) for off in np.flatnonzero(y == 0)]
        rows += [np.kron(unit[on] - unit[off], x) for on, off in pairs]
        prices += [C / len(pairs) for _ in pairs]
    return np.array(rows), np.array(prices)
