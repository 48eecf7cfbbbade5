"""What the expected F1 needs to know about the sizes of label sets.

In a set of k labels, label j earns E[y_j·2/(|y| + k)]. The reciprocal is a short sum of
exponentials, 1/x = Σ_i weight_i·e^(-rate_i·x), so the *F1 moments* E[y_j·e^(-rate_i·|y|)] serve
every k. Each moment is a plain marginal after lowering all unary scores by the rate, so it needs
no counting of labels.
"""

from functools import lru_cache

import numpy as np

from labelgraph._base.types import Array

_STEP = 0.33


@lru_cache(maxsize=16)
def reciprocal_series(n_labels: int) -> tuple[Array, Array]:
    """Return the rates and weights that give 1/x within 1e-11, for x from 1 to 2L.

    1/x is the integral of e^(-rate·x) over all rates. For few labels Gauss's rule gives it exactly;
    for many, the trapezoidal rule needs only about log L rates (Takahasi and Mori 1974).
    """
    steps = np.arange(-3.2, np.log(2 * n_labels * 28.0), _STEP)
    if n_labels <= len(steps):
        nodes, weights = np.polynomial.legendre.leggauss(n_labels)
        return -np.log((1 + nodes) / 2), weights / (1 + nodes)
    rates = np.exp(steps - np.exp(-steps)) / (2 * n_labels)
    return rates, _STEP * rates * (1 + np.exp(-steps))


def f1_moments_of(joint: Array) -> Array:
    """Return (n, rates, L) moments, from (n, L, S) marginals by size for the first S sizes."""
    rates = reciprocal_series(joint.shape[1])[0]
    return np.exp(-rates[:, None] * np.arange(joint.shape[2])) @ joint.mT


def with_every_size(joint: Array) -> Array:
    """Extend marginals for the first S sizes to (n, L, L + 1). A row of NaN stays one."""
    whole = np.zeros((*joint.shape[:2], joint.shape[1] + 1))
    whole[..., : joint.shape[2]] = joint
    whole[np.isnan(joint[:, 0, 0])] = np.nan
    return whole
