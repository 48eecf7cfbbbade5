"""A CRF on top of another model's scores."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logit
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from labelgraph import CRF, BinaryRelevance, infer, make_graph_classification, metrics

DATA = make_graph_classification(3000, 4, 5, coupling=3.0, signal=1.0)
TRUE = infer(DATA.potentials).marginals()


@pytest.mark.parametrize(
    ("unary", "scores"),
    [
        ("probabilities", TRUE),
        ("probabilities", expit(3 * logit(TRUE) - 2)),
        ("logits", logit(TRUE) + 20),
        ("logits", logit(TRUE) * 500),
        ("logits", logit(TRUE) / 500),
    ],
)
def test_learns_calibration_and_couplings(unary, scores):
    model = CRF(unary=unary, graph=DATA.graph).fit(scores, DATA.Y)
    assert np.abs(model.predict_proba(scores) - TRUE).mean() < 0.03
    assert_allclose(model.edge_weights_, DATA.weights, atol=0.4)
    assert model.score(scores, DATA.Y) > metrics.subset_accuracy(DATA.Y, TRUE > 0.5) + 0.01


def test_certain_probabilities_become_their_frequencies():
    hard = (TRUE > 0.5) * 1.0
    calibrated = CRF("independent", unary="probabilities").fit(hard, DATA.Y).predict_proba(hard)
    picked = hard[:, 0] == 1
    assert_allclose(calibrated[picked, 0], DATA.Y[picked, 0].mean(), atol=0.01)


def test_score_columns_are_matched_to_labels_by_name():
    scores, labels = (pd.DataFrame(values, columns=list("abcde")) for values in (TRUE, DATA.Y))
    expected = CRF(unary="probabilities").fit(scores, labels).predict_proba(scores)
    shuffled = scores[list("cadeb")]
    assert_allclose(
        CRF(unary="probabilities").fit(shuffled, labels).predict_proba(shuffled), expected
    )


def test_wrong_scores_are_refused():
    model = CRF(unary="probabilities").fit(TRUE, DATA.Y)
    with pytest.raises(ValueError, match=r"label 2 has 1\.5 in row 0"):
        model.predict([[0, 0, 1.5, 0, 0]])
    with pytest.raises(ValueError, match="each of the 5 labels; it has 4"):
        CRF(unary="logits").fit(DATA.X, DATA.Y)
    with pytest.raises(ValueError, match="unary must be"):
        CRF(unary="scores").fit(TRUE, DATA.Y)


def test_an_estimator_that_memorises_is_not_trusted():
    noise = np.random.default_rng(0).normal(size=(700, 3))
    model = CRF(unary=KNeighborsClassifier(1)).fit(noise[:600], DATA.Y[:600])
    assert np.abs(model.predict_proba(noise[600:]) - DATA.Y[:600].mean(axis=0)).max() < 0.15


def test_a_text_pipeline_is_cross_fitted():
    texts, tags = ["red sky", "blue sea", "red sea", "snow"] * 8, [["r"], ["s"], ["r", "s"], []] * 8
    model = CRF(unary=make_pipeline(TfidfVectorizer(), BinaryRelevance(C=100))).fit(texts, tags)
    assert model.predict(["red sea", "snow"]).tolist() == [[1, 1], [0, 0]]
