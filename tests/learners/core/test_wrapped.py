"""What every estimator that takes ``estimator=`` promises."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

from labelgraph import (
    AtLeast,
    BinaryRelevance,
    ClassifierChain,
    LabelPowerset,
    ProbabilisticClassifierChain,
    RAkEL,
    load,
    save,
)
from tests.learners.estimators import CONST, LINE, META_CLASSES, make, small_data

every_meta_estimator = pytest.mark.parametrize("cls", META_CLASSES)
X, Y = small_data()
FEWER = {"EnsembleClassifierChain": {"n_chains": 3}, "HierarchyForest": {"n_hierarchies": 1}}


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
def test_frames_and_missing_values_reach_the_classifier(cls):
    if cls.__name__ == "IBLR":
        pytest.skip("its classifier sees the neighbours' labels, which need numeric features")
    colour = np.where(Y[:, 0], "red", "blue")
    size = np.where(Y[:, 1], np.nan, np.arange(len(Y)) % 2)
    frame = pd.DataFrame({"size": size, "colour": colour}, index=X[:, 0])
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


@every_meta_estimator
@pytest.mark.parametrize("base", [LinearSVC(), SVC(C=30)], ids=str)
def test_margins_on_repeated_noise_give_the_base_rates(cls, base, tmp_path):
    random = np.random.default_rng(0)
    noise, fresh = random.normal(size=(2, 150, 20))
    labels, rows = random.random((150, 3)) < [0.1, 0.3, 0.8], np.tile(np.arange(150), 2)
    model = make(cls, estimator=base, **FEWER.get(cls.__name__, {})).fit(noise[rows], labels[rows])
    probabilities = model.predict_proba(fresh)
    assert_allclose(probabilities.mean(axis=0), labels.mean(axis=0), atol=0.05)
    assert probabilities.std(axis=0).max() < 0.15
    save(model, tmp_path / "model.lg")
    assert_array_equal(load(tmp_path / "model.lg").predict_proba(fresh), probabilities)


@pytest.mark.parametrize("cls", [BinaryRelevance, ClassifierChain, LabelPowerset])
@pytest.mark.parametrize("base", [LinearSVC(), RidgeClassifier()], ids=str)
def test_margins_become_the_true_probabilities(cls, base):
    random = np.random.default_rng(0)
    features = random.normal(size=(3000, 2))
    truth = 1 / (1 + np.exp([2, 0] - 2 * features))
    model = cls(base).fit(features, random.random(truth.shape) < truth)
    assert np.abs(model.predict_proba(features) - truth).mean() < (
        0.06 if cls is LabelPowerset else 0.035
    )


@pytest.mark.parametrize("cls", [BinaryRelevance, LabelPowerset])
def test_weights_count_in_the_calibration(cls):
    random = np.random.default_rng(0)
    noise, labels = random.normal(size=(600, 2)), random.random((600, 2)) < 0.2
    weights = np.where(labels[:, 0], 4.0, 1.0) * (np.arange(600) % 5 > 0)
    probabilities = cls(LinearSVC()).fit(noise, labels, weights).predict_proba(-noise)
    assert_allclose(probabilities.mean(axis=0), np.average(labels, 0, weights), atol=0.04)


def test_a_fold_that_the_classifier_cannot_score_is_left_out():
    colours = np.where(Y[:, :1], "red", "blue")
    colours[0] = "rare"
    with pytest.warns(UserWarning, match="failed on an inner fold.*unknown categories"):
        model = BinaryRelevance(make_pipeline(OneHotEncoder(), LinearSVC())).fit(colours, Y[:, :2])
    assert_allclose(model.predict_proba(colours[1:])[:, 0], Y[1:, 0], atol=0.1)


def test_a_classifier_that_gives_nan_is_named():
    class Broken(DecisionTreeClassifier):
        def predict_proba(self, X):
            return np.where(X[:, :1] > 100, np.nan, super().predict_proba(X))

    model = ClassifierChain(Broken()).fit(np.eye(4), np.eye(4)[:, :2])
    with pytest.raises(ValueError, match="Broken gave NaN"):
        model.predict_proba(np.full((1, 4), 200.0))
