"""What every estimator that takes ``estimator=`` promises."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from labelgraph import ClassifierChain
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


def test_a_classifier_that_gives_nan_is_named():
    class Broken(DecisionTreeClassifier):
        def predict_proba(self, X):
            return np.where(X[:, :1] > 100, np.nan, super().predict_proba(X))

    model = ClassifierChain(Broken()).fit(np.eye(4), np.eye(4)[:, :2])
    with pytest.raises(ValueError, match="Broken gave NaN"):
        model.predict_proba(np.full((1, 4), 200.0))
