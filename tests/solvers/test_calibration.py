import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from labelgraph.solvers.calibration import calibration_factor, fit_sigmoids

RANDOM = np.random.default_rng(0)
MARGINS = RANDOM.normal(size=(6000, 3))
SLOPES, INTERCEPTS = np.array([1.5, 2.0, 3.0]), np.array([-3.0, 0.0, 1.0])
Y = (RANDOM.random((6000, 3)) < expit(MARGINS * SLOPES + INTERCEPTS)).astype(np.int8)


def test_many_rows_give_each_label_its_own_sigmoid():
    slopes, intercepts = fit_sigmoids(MARGINS, Y, Y.mean(axis=0))
    assert_allclose(slopes, SLOPES, rtol=0.08)
    assert_allclose(intercepts, INTERCEPTS, atol=0.15)


def test_margins_that_point_the_wrong_way_are_ignored_and_not_reversed():
    sigmoids = fit_sigmoids(-MARGINS, Y, Y.mean(axis=0))
    assert (sigmoids.slope > 0).all()
    assert_allclose(expit(sigmoids(MARGINS)), np.tile(Y.mean(axis=0), (6000, 1)), atol=0.03)


def test_the_sign_is_kept_unless_the_rows_contradict_it():
    def intercept(label):
        margins, y = MARGINS[:500, [label]], Y[:500, [label]]
        return fit_sigmoids(margins, y, y.mean(axis=0), keep_sign=True).intercept

    assert intercept(0) < -2 and intercept(1) == 0


def test_calibration_recovers_the_factor_and_stays_positive_and_finite():
    random = np.random.default_rng(0)
    margins = 1e-3 * random.normal(size=(5000, 4))
    Y = random.random(margins.shape) < expit(2500 * margins)
    assert calibration_factor(margins, Y) == pytest.approx(2500, rel=0.05)
    assert 0 < calibration_factor(margins, ~Y) < 20
    assert 2500 < calibration_factor(margins, margins > 0) < np.inf
