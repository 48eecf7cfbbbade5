"""The fast logistic functions agree with SciPy's and NumPy's, also past the finite numbers."""

import numpy as np
from numpy.testing import assert_allclose
from scipy.special import expit, log_expit

from labelgraph._base.fast_math import log_sigmoids, log_sums, sigmoids

VALUES = np.array([-np.inf, -1e6, -700.0, -3.0, 0.0, 0.5, 40.0, 1e6, np.inf, np.nan])


def test_sigmoids_do_not_turn_nan_into_certainty():
    assert_allclose(sigmoids(VALUES), expit(VALUES), rtol=1e-13)
    assert_allclose(log_sigmoids(VALUES), log_expit(VALUES), rtol=1e-13)


def test_log_sums_of_every_pair():
    with np.errstate(invalid="ignore"):
        expected = np.logaddexp(VALUES[:, None], VALUES)
    assert_allclose(log_sums(VALUES[:, None], VALUES), expected, rtol=1e-13)
