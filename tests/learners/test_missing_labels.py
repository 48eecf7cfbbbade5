"""NaN in Y means unknown."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import logsumexp
from sklearn.naive_bayes import GaussianNB

from labelgraph import CRF, BinaryRelevance, LabelGraphClassifier, make_graph_classification
from tests.learners.estimators import CLASSES

X, Y = make_graph_classification(600, 3, 4, coupling=3.0, return_X_y=True)
HIDDEN = np.random.default_rng(0).random(Y.shape) < 0.3
PARTIAL = np.where(HIDDEN, np.nan, Y)
ABLE = BinaryRelevance, CRF, LabelGraphClassifier


@pytest.mark.parametrize("base", [None, GaussianNB()], ids=str)
def test_each_label_learns_from_its_own_known_rows(base):
    known = ~HIDDEN[:, 2]
    alone = BinaryRelevance(base).fit(X[known], Y[known, 2:3]).predict_proba(X)
    assert_allclose(
        BinaryRelevance(base).fit(X, PARTIAL).predict_proba(X)[:, 2:3], alone, atol=1e-6
    )


def test_the_crf_maximises_the_marginal_likelihood():
    sets, (first, second) = np.array(list(product([0, 1], repeat=4))), np.triu_indices(4, 1)
    agrees = ~(PARTIAL[:80, None] + sets == 1).any(axis=2)

    def by_the_book(vector):
        coef, intercept, theta = vector[:12].reshape(4, 3), vector[12:16], vector[16:]
        scores = (X[:80] @ coef.T + intercept) @ sets.T + (sets[:, first] * sets[:, second]) @ theta
        loss = logsumexp(scores, axis=1) - logsumexp(scores, axis=1, b=agrees)
        return loss.sum() + ((coef**2).sum() + theta @ theta) / 2

    model = CRF("full", tol=1e-12).fit(X[:80], PARTIAL[:80])
    found = np.concatenate([model.coef_.ravel(), model.intercept_, model.edge_weights_])
    assert_allclose(found, minimize(by_the_book, np.zeros(22)).x, atol=1e-3)


@pytest.mark.parametrize(
    "model",
    [BinaryRelevance(), CRF(), CRF("full", objective="pseudolikelihood"), LabelGraphClassifier()],
    ids=str,
)
def test_missing_labels_do_not_bias_the_probabilities_and_can_be_filled(model):
    model.fit(X, PARTIAL)
    assert_allclose(model.predict_proba(X).mean(axis=0), Y.mean(axis=0), atol=0.04)
    assert_allclose(model.label_frequencies_, np.nanmean(PARTIAL, axis=0))
    filled = model.predict(X, evidence=PARTIAL)
    assert_array_equal(filled[~HIDDEN], Y[~HIDDEN])
    assert (filled == Y)[HIDDEN].mean() > 0.75
    assert model.score(X, PARTIAL) > model.score(X, Y)


def test_missing_labels_do_not_inflate_the_couplings_of_a_dense_crf():
    rng = np.random.default_rng(0)
    labels = (rng.normal(size=(1500, 1)) + 0.7 * rng.normal(size=(1500, 14)) > 1.5) * 1.0
    features, partial = (
        np.zeros((1500, 1)),
        np.where(rng.random(labels.shape) < 0.3, np.nan, labels),
    )
    whole, incomplete = (
        CRF("full", objective="pseudolikelihood").fit(features, y) for y in (labels, partial)
    )
    assert incomplete.edge_weights_.mean() == pytest.approx(whole.edge_weights_.mean(), rel=0.05)
    assert incomplete.predict_proba([[0.0]]).mean() == pytest.approx(labels.mean(), abs=0.04)


@pytest.mark.parametrize("cls", [cls for cls in CLASSES if cls not in ABLE])
def test_the_others_refuse_and_name_those_that_can(cls):
    with pytest.raises(ValueError, match="BinaryRelevance, CRF and LabelGraphClassifier can"):
        cls().fit(X, PARTIAL)


@pytest.mark.parametrize("cls", ABLE)
def test_nothing_known_is_refused(cls):
    with pytest.raises(ValueError, match="NaN in every cell"):
        cls().fit(X, PARTIAL * np.nan)
    with pytest.raises(ValueError, match="Label 1 is NaN in every row"):
        cls().fit(X, PARTIAL * [1, np.nan, 1, 1])
