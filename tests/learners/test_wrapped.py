"""What every estimator that takes ``estimator=`` promises."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from labelgraph import (
    AtLeast,
    BinaryRelevance,
    ClassifierChain,
    LabelPowerset,
    ProbabilisticClassifierChain,
    RAkEL,
)
from tests.learners.estimators import CONST, LINE, META_CLASSES, make, small_data

every_meta_estimator = pytest.mark.parametrize("cls", META_CLASSES)
X, Y = small_data()


@every_meta_estimator
@pytest.mark.parametrize(
    "base", [LinearSVC(), DecisionTreeClassifier(), LogisticRegression()], ids=str
)
def test_any_classifier_works(cls, base):
    model = make(cls, estimator=base).fit(X, Y)
    assert (model.predict(X) == Y).mean() > 0.75
    assert ((model.predict_proba(X) > 0.5) == Y).mean() > 0.75
    assert not hasattr(base, "n_features_in_")
    features, labels = np.repeat(LINE, 6, axis=0), np.repeat(CONST, 6, axis=0)
    assert_array_equal(make(cls, estimator=base).fit(features, labels).predict(LINE), CONST)


@every_meta_estimator
def test_frames_and_gaps_reach_the_classifier(cls):
    if cls.__name__ == "IBLR":
        pytest.skip("its classifier sees the neighbours' labels, which need numeric features")
    colour = np.where(Y[:, 0], "red", "blue")
    frame = pd.DataFrame({"size": np.where(Y[:, 1], np.nan, 1.0), "colour": colour}, index=X[:, 0])
    encode = make_column_transformer((OneHotEncoder(), ["colour"]), remainder="passthrough")
    model = make(cls, estimator=make_pipeline(encode, DecisionTreeClassifier())).fit(
        frame, Y[:, :2]
    )
    assert_array_equal(model.predict(frame), Y[:, :2])
    assert_allclose(model.predict_proba(frame), Y[:, :2], atol=0.05)


@every_meta_estimator
def test_a_random_classifier_is_seeded(cls):
    base = DecisionTreeClassifier(splitter="random", max_depth=3)
    first, second = (make(cls, estimator=base, n_jobs=jobs).fit(X, Y) for jobs in (1, 2))
    assert_allclose(first.predict_proba(X), second.predict_proba(X), atol=1e-12)


@every_meta_estimator
def test_a_regressor_is_refused(cls):
    with pytest.raises(TypeError, match="must be a scikit-learn classifier"):
        make(cls, estimator=LinearRegression()).fit(X, Y)


@every_meta_estimator
@pytest.mark.parametrize("base", [LogisticRegression(), GaussianNB()], ids=str)
def test_a_class_that_training_lacks_gets_half_a_count(cls, base):
    model = make(cls, estimator=base).fit(X, np.c_[Y[:, :2], np.zeros(120), np.ones(120)])
    assert_allclose(model.predict_proba(X[:9])[:, 2:], [[1 / 242, 241 / 242]] * 9)
    assert_array_equal(model.predict(X[:9])[:, 2:], [[0, 1]] * 9)


@every_meta_estimator
def test_predict_follows_the_classifiers_threshold_and_map_the_posterior(cls):
    eager = FixedThresholdClassifier(GaussianNB(), threshold=1e-200)
    settings = {"k": 1} if cls is RAkEL else {}
    labels = Y[:, :1] if cls is LabelPowerset else Y[:, :2]
    model = make(cls, estimator=eager, **settings).fit(X, labels)
    most_probable = model.posterior(X, "auto").map()
    assert_array_equal(model.predict(X, engine="auto", decision="map"), most_probable)
    if cls is not ProbabilisticClassifierChain:
        assert model.predict(X).mean() > 0.95 > most_probable.mean()
        assert_array_equal(model.predict(X, constraints=[AtLeast(0)]), model.predict(X))
        assert_array_equal(model.predict(X, decision="vote"), model.predict(X))
        assert not model.predict(X, evidence={0: 0})[:, 0].any()


@pytest.mark.parametrize("threshold", [0.5, 0.1])
def test_the_support_engine_decodes_the_probabilities(threshold):
    labels = np.eye(4)[X[:, :4].argmax(axis=1)]
    model = BinaryRelevance(FixedThresholdClassifier(GaussianNB(), threshold=threshold))
    sets = model.fit(X, labels).predict(X, engine="support")
    assert_array_equal(sets, model.posterior(X, "support").map())
    assert_array_equal(sets.argmax(axis=1), model.predict_proba(X).argmax(axis=1))


def test_a_margin_needs_calibrating_to_give_base_rates():
    random = np.random.default_rng(0)
    noise, labels = random.normal(size=(400, 3)), random.random((400, 2)) < 0.1
    raw, calibrated = (
        BinaryRelevance(base).fit(noise, labels).predict_proba(-noise).mean(axis=0)
        for base in (LinearSVC(), CalibratedClassifierCV(LinearSVC(), cv=3))
    )
    assert_allclose(raw, expit(2 * labels.mean(axis=0) - 1), atol=0.02)
    assert_allclose(calibrated, labels.mean(axis=0), atol=0.02)


def test_a_classifier_that_gives_nan_is_named():
    class Broken(DecisionTreeClassifier):
        def predict_proba(self, X):
            return np.where(X[:, :1] > 100, np.nan, super().predict_proba(X))

    model = ClassifierChain(Broken()).fit(np.eye(4), np.eye(4)[:, :2])
    with pytest.raises(ValueError, match="Broken gave NaN"):
        model.predict_proba(np.full((1, 4), 200.0))
