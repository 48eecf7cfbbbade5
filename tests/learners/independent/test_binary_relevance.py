import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, LinearSVC

from labelgraph import AtMost, BinaryRelevance, LoopyBP
from tests.learners.estimators import small_data
from tests.solvers.peers import logistic_regression

X, Y = small_data()
WEIGHTS = np.random.default_rng(0).uniform(0, 2, len(X))


def test_the_built_in_learner_is_scikit_learns_logistic_regression():
    peer = MultiOutputClassifier(logistic_regression(0.3, tol=1e-10)).fit(X, Y, WEIGHTS)
    expected = np.array(peer.predict_proba(X))[..., 1].T
    assert_allclose(BinaryRelevance(C=0.3).fit(X, Y, WEIGHTS).predict_proba(X), expected, atol=1e-6)


@pytest.mark.parametrize(
    "base",
    [
        GaussianNB(),
        LinearSVC(),
        SVC(),
        FixedThresholdClassifier(LogisticRegression(), threshold=0.9),
    ],
    ids=lambda base: type(base).__name__,
)
def test_a_wrapped_classifier_keeps_its_own_rule_and_probabilities(base):
    model, peer = BinaryRelevance(base).fit(X, Y), MultiOutputClassifier(base).fit(X, Y)
    assert_array_equal(model.predict(X), peer.predict(X))
    assert_array_equal(model.predict(X, evidence={0: 1})[:, 1:], peer.predict(X)[:, 1:])
    if hasattr(base, "predict_proba"):
        assert_allclose(
            model.predict_proba(X), np.array(peer.predict_proba(X))[..., 1].T, atol=1e-12
        )


def test_weights_and_texts_reach_a_pipeline():
    texts, labels = ["red sky", "red sky", "blue sea"], [[1, 0], [0, 0], [0, 1]]
    model = BinaryRelevance(make_pipeline(CountVectorizer(), MultinomialNB()))
    assert model.fit(texts, labels, [9, 1, 1]).predict(["red"]).tolist() == [[1, 0]]
    assert model.fit(texts, labels, [1, 9, 1]).predict(["red"]).tolist() == [[0, 0]]


def test_a_progress_bar_on_request(capsys):
    BinaryRelevance(GaussianNB(), verbose=True).fit(X, Y)
    assert "4/4" in capsys.readouterr().err


def test_labels_come_back_as_lists_of_names():
    features, tags = np.eye(3).repeat(9, axis=0), [["b", "a"]] * 9 + [[]] * 9 + [["c"]] * 9
    model = BinaryRelevance(C=100).fit(features, tags)
    assert model.predict_labels(np.eye(3)) == [["a", "b"], [], ["c"]]
    assert model.predict_labels(np.eye(3)[1:2], evidence={"c": 1}) == [["c"]]
    assert model.predict_labels(np.eye(3)[:0]) == []


def test_a_batch_in_blocks_warns_once(monkeypatch):
    features, labels = np.eye(3).repeat(4, axis=0), np.eye(3).repeat(4, axis=0)
    model = BinaryRelevance(n_jobs=2).fit(features, labels)
    monkeypatch.setattr(BinaryRelevance, "_block_rows", 3)
    hasty = {"engine": LoopyBP(max_iter=1), "constraints": [AtMost(1)]}
    with pytest.warns(ConvergenceWarning, match=r"12 of 12 rows \(the first is row 0") as caught:
        model.predict_proba(features, **hasty)
    assert [warning.filename for warning in caught] == [__file__]
