import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.metrics import log_loss

from labelgraph.solvers.mlp.losses import (
    bounded_ranking_loss,
    cross_entropy,
    damped_ranking_loss,
    ranking_loss,
)
from tests.solvers.differences import central_differences

OUTPUTS = arrays(float, (3, 4), elements=st.floats(-3, 3))
LABELS = arrays(np.int8, (3, 4), elements=st.integers(0, 1))


@given(OUTPUTS, LABELS)
def test_the_losses_are_their_definitions(outputs, Y):
    def pair_terms(scores):
        return [
            np.exp(c[y == 0][:, None] - c[y == 1]).ravel() for c, y in zip(scores, Y, strict=True)
        ]

    assert ranking_loss(outputs, Y)[0] == pytest.approx(sum(map(sum, pair_terms(outputs))))
    damped = sum(np.log1p(terms.sum()) for terms in pair_terms(outputs))
    assert damped_ranking_loss(outputs, Y)[0] == pytest.approx(damped)
    means = [terms.mean() for terms in pair_terms(np.tanh(outputs)) if len(terms)]
    assert bounded_ranking_loss(outputs, Y)[0] == pytest.approx(sum(means))
    expected = log_loss(Y.ravel(), expit(outputs.ravel()), normalize=False, labels=[0, 1])
    assert cross_entropy(outputs, Y)[0] == pytest.approx(expected)


@pytest.mark.parametrize(
    "loss", [cross_entropy, ranking_loss, bounded_ranking_loss, damped_ranking_loss]
)
@given(OUTPUTS, LABELS)
def test_derivatives(loss, outputs, Y):
    expected = central_differences(lambda: loss(outputs, Y)[0], outputs)
    assert_allclose(loss(outputs, Y)[1], expected, atol=1e-5)


@pytest.mark.filterwarnings("error")
def test_huge_scores_still_point_downhill():
    scores, Y = np.float32([[-1000, 1000], [5, -5], [5, -5]]), np.array([[1, 0], [1, 1], [0, 0]])
    total, derivatives = ranking_loss(scores, Y)
    assert np.isfinite(total) and derivatives.dtype == np.float32
    assert np.sign(derivatives).tolist() == [[-1, 1], [0, 0], [0, 0]]
