import numpy as np
from numpy.testing import assert_allclose
from scipy.special import expit

from labelgraph.solvers.constant_labels import constant_log_odds

Y = np.array([[0, 1, 0, 0], [0, 1, 1, -1], [0, 1, 0, 0]], np.int8)


def test_an_unseen_class_gets_half_a_count():
    assert_allclose(expit(constant_log_odds(Y)), [0.5 / 4, 3.5 / 4, 0.5, 0.5 / 3])


def test_weights_count_as_repeated_rows():
    weights = np.array([2, 0, 3])
    assert_allclose(constant_log_odds(Y, weights), constant_log_odds(Y.repeat(weights, axis=0)))


def test_small_weights_do_not_make_a_label_likely():
    assert_allclose(constant_log_odds(Y, np.full(3, 1e-6)), constant_log_odds(Y))
