import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

from labelgraph.solvers.lbfgs import descend

CENTRE, SCALES = np.array([0.3, -1.7, 2.9]), np.array([1.0, 7.0, 40.0])


def bowl(point, floor=5.0):
    return floor + SCALES @ (point - CENTRE) ** 2 / 2, SCALES * (point - CENTRE)


@pytest.mark.parametrize(
    ("objective", "precondition"),
    [
        (lambda point: (bowl(point)[0], -bowl(point)[1]), np.copy),
        (lambda point: (bowl(point)[0], np.full(3, np.nan)), np.copy),
        (bowl, np.negative),
    ],
)
def test_a_failed_line_search_warns(objective, precondition):
    with pytest.warns(ConvergenceWarning, match="line search"):
        descend(objective, np.zeros(3), precondition, 100, 1e-6)


@pytest.mark.parametrize("floor", [0.0, 5.0, -1e6])
@pytest.mark.parametrize("precision", [np.float64, np.float32])
@pytest.mark.parametrize("start", [np.zeros(3), CENTRE])
def test_rounding_at_the_optimum_is_no_failure(floor, precision, start):
    def rounded(point):
        value, gradient = bowl(point, floor)
        return float(precision(value)), gradient

    with warnings.catch_warnings(action="always", record=True) as caught:
        found, _ = descend(rounded, start, np.copy, 100, 0.0)
    assert not any("line search" in str(warning.message) for warning in caught)
    assert_allclose(bowl(found, floor)[0], floor, rtol=1e-6, atol=1e-9)
