from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression, Ridge

from labelgraph import MMOC
from tests.learners.estimators import small_data

X, Y = small_data()
SETS = np.array(list(product([0, 1], repeat=4)))


@pytest.mark.parametrize("weight", [0.0, 0.7])
def test_predict_follows_the_decoding_formula(weight):
    model = MMOC(alpha=2.0, logistic_weight=weight).fit(X, Y)
    means = Ridge(2.0).fit(X, Y).predict(X)
    logits = [LogisticRegression(tol=1e-10).fit(X, y).decision_function(X) for y in Y.T]
    along_code = (SETS - means[:, None]) @ model.code_.T
    scores = -(along_code**2 / model.code_variances_).sum(axis=2) / 2 + weight * (SETS @ logits).T
    assert_array_equal(model.predict(X), SETS[scores.argmax(axis=1)])
    given_last = np.where(SETS[:, 3], scores, -np.inf).argmax(axis=1)
    assert_array_equal(model.predict(X, evidence={3: 1}), SETS[given_last])
    eigenvalues = np.linalg.eigvalsh(model.metric_)[::-1]
    assert_allclose(model.code_ @ model.metric_ @ model.code_.T, np.diag(eigenvalues), atol=1e-9)


def test_variances_come_from_held_out_rows():
    random = np.random.default_rng(0)
    noise, labels = random.normal(size=(60, 200)), random.integers(0, 2, (60, 3))
    # The ridge fits its training rows almost exactly.
    assert MMOC(alpha=1.0).fit(noise, labels).code_variances_.min() > 0.1


def test_a_copied_label_stays_a_copy():
    model = MMOC().fit(X, np.c_[Y, Y[:, 0]])
    assert model.code_variances_.min() == 1e-3
    sets = model.predict(X, evidence={0: 1})
    assert_array_equal(sets[:, 4], 1)


def test_constant_labels_are_left_out_of_the_code():
    model = MMOC(logistic_weight=0.0).fit(X, np.c_[np.ones(120), Y, np.zeros(120)])
    assert not model.metric_[[0, 5]].any()
    alone = MMOC(logistic_weight=0.0).fit(X, Y)
    assert_array_equal(model.predict(X)[:, 1:5], alone.predict(X))


def test_sets_are_right_as_often_as_it_claims(real_set):
    features, labels = real_set("medical")
    test = np.arange(len(labels)) % 3 == 0
    labels = labels[:, labels.sum(axis=0) > 10]  # a third of the work
    model = MMOC(alpha=1.0).fit(features[~test], labels[~test])
    sets = model.predict(features[test])
    claimed = np.exp(model.posterior(features[test]).log_prob(sets)).mean()
    assert claimed == pytest.approx((sets == labels[test]).all(axis=1).mean(), abs=0.06)


@pytest.mark.filterwarnings("error")
def test_many_labels_are_learned_on_working_sets():
    features, labels = small_data(300, 18)
    model = MMOC(alpha=1.0).fit(features[:200], labels[:200])
    assert (model.predict(features[200:]) == labels[200:]).mean() > 0.8


def test_too_many_labels_are_refused():
    with pytest.raises(ValueError, match="204 labels, past the limit of 200"):
        MMOC().fit(X, np.tile(Y, 51))


@pytest.mark.parametrize("name", ["C", "alpha", "margin_C", "logistic_weight"])
@pytest.mark.parametrize("value", [-1.0, np.nan, "auto"])
def test_bad_parameters_are_named(name, value):
    with pytest.raises(ValueError, match=name):
        MMOC(**{name: value}).fit(X, Y)
