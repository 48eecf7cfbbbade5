import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.multiclass import OutputCodeClassifier
from sklearn.svm import SVC, LinearSVC

from labelgraph import AtLeast, InfeasibleError, LabelPowerset
from labelgraph.labels.sets import all_sets
from labelgraph.learners.powersets import _base as cliques
from tests.learners.estimators import LINE, SWAP, small_data
from tests.solvers.peers import logistic_regression

X, Y = small_data()
SETS, CLASSES = np.unique(Y, axis=0, return_inverse=True)


def test_it_is_multinomial_logistic_regression_on_the_sets():
    model = LabelPowerset(C=3.0).fit(X, Y)
    peer = logistic_regression(3.0, solver="newton-cholesky", tol=1e-10).fit(X, CLASSES)
    assert_array_equal(model.label_sets_, SETS)
    assert_allclose(model.coef_, peer.coef_, atol=1e-5)
    assert_allclose(model.predict_proba(X), peer.predict_proba(X) @ SETS, atol=1e-6)
    assert_array_equal(model.predict(X), SETS[peer.predict(X)])
    assert model.graph_.cliques == ((0, 1, 2, 3),)


@pytest.mark.parametrize(
    "base",
    [
        LinearSVC(),
        RidgeClassifier(),
        SVC(),
        SVC(decision_function_shape="ovo"),
        OutputCodeClassifier(LinearSVC(), random_state=0),
    ],
    ids=str,
)
def test_a_classifier_without_probabilities_keeps_its_own_choices(base):
    model = LabelPowerset(base).fit(X, Y)
    assert_array_equal(model.predict(X), SETS[base.fit(X, CLASSES).predict(X)])
    assert (model.posterior(X).map() == model.predict(X)).mean() > 0.9


def test_a_classifiers_own_threshold_is_honoured():
    eager = FixedThresholdClassifier(LogisticRegression(), threshold=0.01)
    assert_array_equal(LabelPowerset(eager).fit(LINE, SWAP).predict(LINE), [[1, 0]] * 4)


def test_unseen_sets_have_no_probability():
    model = LabelPowerset().fit(LINE, SWAP)
    assert_array_equal(model.posterior(LINE).log_prob(np.ones((4, 2))), -np.inf)
    assert_array_equal(model.predict(LINE * 0 + 1.5).sum(axis=1), 1)
    with pytest.raises(InfeasibleError, match="probability 0"):
        model.predict(LINE, constraints=[AtLeast(2)])


@pytest.mark.parametrize("decision", ["map", "vote"])
def test_whole_set_decisions_never_give_an_unseen_set(decision):
    one_of_three = np.eye(3, dtype=int)[np.arange(120) % 3]
    assert_array_equal(
        LabelPowerset().fit(X, one_of_three).predict(X, decision=decision).sum(axis=1), 1
    )


def test_weights_repeat_rows_and_zero_removes_a_set():
    weights = np.where(CLASSES == 0, 0, np.arange(120) % 3 + 1)
    model = LabelPowerset().fit(X, Y, sample_weight=weights)
    repeated = LabelPowerset().fit(X.repeat(weights, axis=0), Y.repeat(weights, axis=0))
    assert_array_equal(model.label_sets_, SETS[1:])
    assert_allclose(model.predict_proba(X), repeated.predict_proba(X), atol=1e-7)


def test_too_many_sets_are_refused_with_the_alternative():
    with pytest.raises(ValueError, match=r"16,384 distinct label sets.*RAkEL"):
        LabelPowerset().fit(np.zeros((2**14, 1)), all_sets(14))
    with pytest.raises(ValueError, match=r"features × sets.*RAkEL"):
        LabelPowerset().fit(sparse.kron(sparse.eye_array(256), np.ones((1, 400))), all_sets(8))


def test_too_many_rows_at_once_are_refused(monkeypatch):
    model = LabelPowerset().fit(LINE, SWAP)
    monkeypatch.setattr(cliques, "MAX_BATCH_ENTRIES", 6)
    with pytest.raises(ValueError, match="at most 3 rows at a time"):
        model.potentials(LINE)
