import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import f1_score, log_loss

from labelgraph import (
    MLTSVM,
    AtMost,
    RankSVM,
    StructuralTwinSVM,
    TopLabels,
    make_graph_classification,
)
from labelgraph.learners.rankers._base import top_margins
from tests.learners.estimators import CONST, LINE, small_data

X, Y = small_data()
every_svm = pytest.mark.parametrize("cls", [RankSVM, MLTSVM, StructuralTwinSVM])
pytestmark = pytest.mark.filterwarnings("error")


@every_svm
@pytest.mark.parametrize(
    "threshold", ["learned", "tuned", "per_label", -0.2, TopLabels(2)], ids=str
)
def test_predict_cuts_the_margins_and_probabilities_rise_with_them(cls, threshold):
    model = cls(threshold=threshold).fit(X, Y)
    margins = model.decision_function(X)
    assert model.calibration_ > 0
    assert_array_equal(model.predict(X), margins > 0)
    by_margin = np.take_along_axis(model.predict_proba(X), margins.argsort(axis=0), axis=0)
    assert (np.diff(by_margin, axis=0) >= 0).all()
    assert_array_equal(model.predict(X, decision="map"), model.predict_proba(X) > 0.5)
    if threshold != "per_label":
        assert_array_equal(margins.argsort(axis=1), model.raw_scores(X).argsort(axis=1))


@pytest.mark.parametrize("shape", [(1000, 6), (1000,)], ids=["labels", "binary"])
def test_noise_gives_the_base_rates_and_predict_still_cuts_at_the_threshold(shape):
    random = np.random.default_rng(0)
    features, fresh = random.normal(size=(2, 1000, 10))
    model = MLTSVM().fit(features, random.random(shape) < 0.05)
    probabilities = model.predict_proba(fresh)[:, 1:]
    assert_allclose(probabilities.mean(axis=0), 0.05, atol=0.02)
    assert probabilities.max() < 0.25 and model.predict(fresh).any()
    assert_array_equal(model.predict(fresh), model.decision_function(fresh) > 0)


def test_constraints_drop_the_least_probable_of_the_picked_labels():
    model = MLTSVM(threshold=-2.0).fit(X, Y)
    picked = np.where(model.predict(X), model.predict_proba(X), 0)
    assert (np.sort(picked)[:, -2] > 0).mean() > 0.9
    kept = model.predict(X, constraints=[AtMost(1)])
    assert_allclose((kept * picked).sum(axis=1), picked.max(axis=1), atol=0.005)


@every_svm
def test_a_fixed_threshold_cuts_the_raw_scores(cls):
    model = cls(threshold=-0.2).fit(X, Y)
    assert_array_equal(model.predict(X), model.raw_scores(X) > -0.2)


def test_top_labels_counts_those_that_are_always_on():
    labels = np.column_stack([Y, np.ones(120), np.zeros(120)])
    model = RankSVM(threshold=TopLabels(3)).fit(X, labels)
    assert_array_equal(model.predict(X).sum(axis=1), 3)
    assert_allclose(model.decision_function(X)[:, 4:], np.log([[241, 1 / 241]] * 120))


@pytest.mark.parametrize("k", range(-1, 5))
def test_top_margins_break_ties(k):
    assert_array_equal((top_margins(np.ones((2, 3)), k) > 0).sum(axis=1), np.clip(k, 0, 3))


@every_svm
@pytest.mark.parametrize("columns", [0, [0], [0, 0]], ids=str)
def test_labels_that_give_no_pairs_are_still_learned(cls, columns):
    model = cls().fit(X, Y[:, columns])
    assert model.decision_function(X).shape == Y[:, columns].shape
    assert model.score(X, Y[:, columns]) > 0.8


@every_svm
def test_one_label_beside_a_constant_one(cls):
    assert_array_equal(cls().fit(LINE, CONST).predict(LINE), CONST)


@every_svm
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("threshold", ["learned", "tuned", "per_label"])
def test_constant_features(cls, kernel, threshold):
    model = cls(kernel=kernel, threshold=threshold).fit(np.ones((120, 2)), Y)
    assert np.isfinite(model.decision_function(X[:, :2])).all()


def test_a_model_that_memorises_is_not_trusted():
    random = np.random.default_rng(0)
    features, labels = random.normal(size=(300, 200)), random.integers(2, size=(300, 3))
    model = MLTSVM(c=1, ridge=1e-3).fit(features[:100], labels[:100])
    assert f1_score(labels[:100], model.raw_scores(features[:100]) > -0.5, average="micro") == 1
    assert log_loss(labels[100:].ravel(), model.predict_proba(features[100:]).ravel()) < 0.72


def test_more_rows_than_are_held_out():
    features, labels = make_graph_classification(3000, 5, 4, signal=4.0, return_X_y=True)
    sets = RankSVM().fit(features, labels).predict(features, decision="f1_micro")
    assert f1_score(labels, sets, average="micro") > 0.75


@pytest.mark.parametrize("row", range(8))
def test_a_rare_label_is_held_out_whichever_rows_have_it(row):
    y = np.arange(1600) % 400 == row
    features = (y + 0.05 * np.random.default_rng(0).normal(size=1600))[:, None]
    assert_array_equal(MLTSVM().fit(features, y).predict(features), y)


def test_parameters_set_after_fitting_do_not_change_the_model():
    model = MLTSVM(kernel="rbf").fit(X, Y)
    expected = model.decision_function(X)
    model.set_params(threshold="distance", kernel="linear", gamma=9.0, scale=False)
    assert_array_equal(model.decision_function(X), expected)


@every_svm
def test_a_kernel_that_would_not_fit_in_memory_is_refused(cls):
    with pytest.raises(ValueError, match=r"GiB.* Use kernel=.linear"):
        cls(kernel="rbf").fit(np.zeros((200_000, 1)), np.arange(200_000) % 2)


@pytest.mark.parametrize(
    ("cls", "name", "value"),
    [
        (RankSVM, "threshold", "distance"),
        (RankSVM, "threshold", np.nan),
        (RankSVM, "kernel", "sigmoid"),
        (RankSVM, "C", 0),
        (RankSVM, "gamma", "auto"),
        (RankSVM, "degree", 0),
        (RankSVM, "coef0", -1),
        (RankSVM, "tol", np.nan),
        (MLTSVM, "c", np.inf),
        (MLTSVM, "ridge", 0),
        (MLTSVM, "max_iter", 0),
        (StructuralTwinSVM, "k", 0),
        (StructuralTwinSVM, "metric", "manhattan"),
        (StructuralTwinSVM, "n_clusters", 0),
        (StructuralTwinSVM, "c_structure", -1),
    ],
)
def test_bad_parameters_are_named(cls, name, value):
    with pytest.raises(ValueError, match=f"^{name} "):
        cls(**{name: value}).fit(X, Y)


@every_svm
def test_defaults_on_unscaled_real_data(cls, real_set):
    features, labels = real_set("emotions")
    sets = cls().fit(features[::2], labels[::2]).predict(features[1::2])
    assert f1_score(labels[1::2], sets, average="micro") > 0.6
