import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import label_ranking_loss

from labelgraph import BPMLL
from tests.learners.estimators import make, small_data

X, Y = small_data(400)


@pytest.mark.parametrize(("variant", "bounded"), [("original", True), ("relu", False)])
def test_both_variants_rank_new_rows(variant, bounded):
    model = make(BPMLL, variant=variant, max_epochs=60).fit(X[:300], Y[:300])
    assert label_ranking_loss(Y[300:], model.raw_scores(X[300:])) < 0.1
    assert (np.abs(model.raw_scores(10 * X)).max() <= 1) == bounded


def test_a_hand_worked_optimum():
    # With a margin m, three rows of 10 and one of 01 cost 3·exp(-m) + exp(m): least at ln(3)/2.
    features, labels = np.ones((4, 1)), [[1, 0], [1, 0], [1, 0], [0, 1]]
    for variant in "original", "relu":
        model = make(BPMLL, variant=variant, max_epochs=300).fit(features, labels)
        assert_allclose(model.raw_scores(features) @ [1, -1], np.log(3) / 2, atol=1e-3)


def test_training_stops_early_only_with_validation_rows():
    noise = np.random.default_rng(0).normal(size=(400, 30))
    assert make(BPMLL, max_epochs=40).fit(noise, Y).network_.n_epochs < 20
    assert make(BPMLL, max_epochs=40, validation_fraction=0).fit(noise, Y).network_.n_epochs == 40


@pytest.mark.parametrize(
    ("name", "value"), [("variant", "tanh"), ("validation_fraction", 1), ("max_epochs", 0)]
)
def test_bad_parameters_are_named(name, value):
    with pytest.raises(ValueError, match=name):
        BPMLL(**{name: value}).fit(X, Y)
