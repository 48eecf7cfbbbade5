import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    FixedThresholdClassifier,
    PredefinedSplit,
    ShuffleSplit,
    cross_val_predict,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from labelgraph import CHF
from labelgraph.splits.inner import inner_folds
from tests.learners.estimators import small_data
from tests.solvers.peers import logistic_regression

X, Y = small_data()
QUERIES = X[:20] + 0.3
BASE = logistic_regression(3.0, solver="newton-cholesky", tol=1e-12)


@pytest.mark.parametrize("estimator", [None, BASE], ids=["built-in", "wrapped"])
@pytest.mark.parametrize("cv", [None, 3])
def test_matches_a_build_from_scikit_learn(cv, estimator):
    first = OneVsRestClassifier(BASE).fit(X, Y)
    scores = first.predict_proba(X)
    if cv:
        folds = PredefinedSplit(inner_folds(X, Y, cv, 0))
        scores = cross_val_predict(first, X, Y, cv=folds, method="predict_proba")
    second = OneVsRestClassifier(BASE).fit(np.hstack([X, scores]), Y)
    expected = second.predict_proba(np.hstack([QUERIES, first.predict_proba(QUERIES)]))
    model = CHF(estimator, C=3.0, cv=cv or "auto").fit(X, Y)
    assert_allclose(model.predict_proba(QUERIES), expected, atol=1e-7)


def test_out_of_fold_scores_do_not_leak_a_memorised_label():
    noise = np.random.default_rng(0).integers(0, 2, (120, 1))

    def reliance(cv):
        model = CHF(DecisionTreeClassifier(), cv=cv).fit(X, noise)
        return model.second_stage_.estimators_[0].feature_importances_[-1]

    assert reliance(None) == 1 and reliance(5) < 0.2 and reliance("auto") < 0.2


def test_weights_repeat_rows_inside_folds():
    weights, fold = np.arange(120) % 3, np.arange(120) % 2

    def splits(fold):
        return [(np.flatnonzero(fold != f), np.flatnonzero(fold == f)) for f in (0, 1)]

    weighted = CHF(cv=splits(fold)).fit(X, Y, weights)
    repeated = CHF(cv=splits(fold.repeat(weights))).fit(X.repeat(weights, 0), Y.repeat(weights, 0))
    assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X), atol=1e-7)


def test_a_classifier_keeps_its_own_threshold():
    model = CHF(FixedThresholdClassifier(LogisticRegression(), threshold=0.9)).fit(X, Y)
    assert_array_equal(model.predict(X), model.predict_proba(X) >= 0.9)


@pytest.mark.parametrize(
    ("cv", "message"), [(1, "cv=1"), (121, "cv=121"), (ShuffleSplit(2), "exactly once")]
)
def test_bad_folds_are_refused(cv, message):
    with pytest.raises(ValueError, match=message):
        CHF(cv=cv).fit(X, Y)


def test_texts_are_refused_with_advice():
    with pytest.raises(ValueError, match="Vectorise"):
        CHF(DecisionTreeClassifier()).fit(["a b", "c d"], [[0], [1]])


def test_margins_are_calibrated_on_rows_that_neither_stage_saw():
    random = np.random.default_rng(3)
    features = random.normal(size=(1400, 150)) / 150**0.5
    labels = 2 * 150**0.5 * features[:, :2] + random.logistic(size=(1400, 2)) > 0
    model = CHF(LinearSVC(C=10)).fit(features[:400], labels[:400])
    probabilities = model.predict_proba(features[400:])
    claimed = np.maximum(probabilities, 1 - probabilities).mean()
    assert claimed == pytest.approx(((probabilities > 0.5) == labels[400:]).mean(), abs=0.05)
