from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score
from sklearn.svm import LinearSVC

from labelgraph import (
    LabelGraphClassifier,
    infer,
    load_segments,
    make_graph_classification,
    metrics,
)
from labelgraph.learners.default import _base_learners
from labelgraph.learners.default import _kernel_ridge as kernel_ridge
from labelgraph.preprocessing.feature_views import Views


@pytest.fixture(autouse=True)
def _few_trees(monkeypatch):
    monkeypatch.setattr(_base_learners, "N_TREES", 30)


def halves(*arrays):
    return [part for array in arrays for part in (array[::2], array[1::2])]


def test_comes_near_the_true_distribution_and_the_graph_helps():
    data = make_graph_classification(1600, 5, 6, signal=1.5)
    X_train, X_test, Y_train, Y_test = halves(data.X, data.Y)
    joint, alone = (
        LabelGraphClassifier(graph=g).fit(X_train, Y_train) for g in ("auto", "independent")
    )
    losses = [metrics.joint_log_loss(Y_test, model, X_test) for model in (joint, alone)]
    least = -infer(data.potentials).log_prob(data.Y)[1::2].mean()
    weights = joint.couplings().set_index(["source", "target"]).weight
    assert ([weights[tuple(sorted(edge))] for edge in data.graph.edges] * data.weights > 1).all()
    assert losses[0] < least + 0.12 and losses[0] < losses[1] - 0.15


def test_an_unseen_set_is_unlikely_but_possible():
    X, Y = load_segments(return_X_y=True)
    model, sets = (
        LabelGraphClassifier().fit(X[:400], Y[:400]),
        np.array(list(product([0, 1], repeat=7))),
    )
    posterior = model.posterior(np.tile(X[400], (128, 1)))
    log_probs, seen = posterior.log_prob(sets), (sets[:, None] == Y).all(axis=2).any(axis=1)
    assert np.isfinite(log_probs).all() and np.exp(log_probs[~seen]).sum() < 0.03
    assert np.exp(log_probs).sum() == pytest.approx(1) and posterior.is_exact("marginals")
    assert model.score(X[400:700], Y[400:700]) > 0.8
    unseen = dict(enumerate(sets[~seen][5]))
    for decision in "map", "vote", "f1_samples":
        assert model.predict(X[:1], evidence=unseen, decision=decision).tolist() == [
            list(unseen.values())
        ]


def test_many_labels_whose_sets_never_recur():
    X_train, X_test, Y_train, Y_test = halves(
        *make_graph_classification(400, 4, 40, return_X_y=True)
    )
    model = LabelGraphClassifier().fit(X_train, Y_train)
    assert model.set_bonus_ is None and 20 < len(model.graph_.edges) < 60
    assert model.posterior(X_test).is_exact("marginals")
    assert roc_auc_score(Y_test, model.predict_proba(X_test)) > 0.8


@pytest.mark.parametrize("noise", [0.0, 1e-3])
def test_useless_features_give_the_base_rate(noise):
    X = 1 + noise * np.random.default_rng(0).normal(size=(140, 3))
    Y = np.repeat([[1, 1], [0, 0]], [40, 60], axis=0)
    probabilities = LabelGraphClassifier().fit(X[:100], Y).predict_proba(X[100:])
    assert_allclose(probabilities.mean(axis=0), 0.4, atol=0.07)


@pytest.mark.parametrize("n_rows", [4, 10, 20])
def test_few_rows_are_not_learned_upside_down(n_rows):
    X, Y = make_graph_classification(n_rows, 8, 3, return_X_y=True)
    assert (LabelGraphClassifier().fit(X, Y).predict(X) == Y).mean() > 0.8


def test_texts_that_were_seen_are_not_inverted():
    rng = np.random.default_rng(0)
    Y = (rng.random((700, 4)) < 0.3).astype(int)
    words = np.hstack(
        [
            rng.integers(200, size=(700, 8)),
            np.where(Y * rng.random(Y.shape) > 0.4, 900 + np.arange(4), 999),
        ]
    )
    texts = [" ".join(f"w{word}" for word in row if word != 999) for row in words]
    assert LabelGraphClassifier().fit(texts, Y).score(texts, Y) > 0.5


def test_each_kind_of_column_is_used():
    rng = np.random.default_rng(0)
    Y = rng.integers(2, size=(300, 6))
    frame = pd.DataFrame(
        {
            "plot": [f"a {'ghost' if y else 'wedding'} in town {n}" for n, y in enumerate(Y[:, 0])],
            "title": [
                "一个鬼的故事" + str(n) if y else "一个爱的故事" + str(n)
                for n, y in enumerate(Y[:, 1])
            ],
            "country": np.where(Y[:, 2], rng.choice(["fr", "de"], 300), None),
            "budget": 1e7 * (Y[:, 3] + rng.random(300)),
            "rating": pd.array([None if y else 3 for y in Y[:, 4]], "Int64"),
            "released": pd.to_datetime(1e9 + 1e8 * Y[:, 5] + 1e7 * rng.random(300), unit="s"),
        }
    )
    frame.loc[7, "plot"] = None
    model = LabelGraphClassifier().fit(frame[:200], Y[:200])
    assert (model.predict(frame[200:]) == Y[200:]).mean(axis=0).min() > 0.9
    strange = frame[:1].assign(country="nowhere", plot="", budget=np.nan)
    assert np.isfinite(model.predict_proba(strange)).all()
    with pytest.raises(ValueError, match="'budget' held a number"):
        model.predict(frame[:1].assign(budget="lots"))


def test_counts_give_the_same_model_dense_or_sparse():
    rng = np.random.default_rng(0)
    X = rng.poisson(0.05, (300, 150))
    Y = np.column_stack([X[:, :4].any(axis=1), X[:, 4:9].any(axis=1)])
    dense, stored = (
        LabelGraphClassifier().fit(form(X[:200]), Y[:200]).predict_proba(form(X[200:]))
        for form in (np.asarray, sparse.csr_array)
    )
    assert_allclose(dense, stored, atol=1e-4)
    assert roc_auc_score(Y[200:], dense) > 0.95


def test_past_the_exact_size_it_samples_and_still_learns(monkeypatch):
    monkeypatch.setattr(kernel_ridge, "MAX_EXACT_ROWS", 100)
    monkeypatch.setattr(kernel_ridge, "N_LANDMARKS", 60)
    monkeypatch.setattr("labelgraph.learners.default._stack.MAX_ROWS", 200)
    X_train, X_test, Y_train, Y_test = halves(
        *make_graph_classification(1000, 4, 4, return_X_y=True)
    )
    model = LabelGraphClassifier().fit(X_train, Y_train)
    assert roc_auc_score(Y_test, model.predict_proba(X_test)) > 0.85
    assert_allclose(model.predict_proba(X_test).mean(axis=0), Y_train.mean(axis=0), atol=0.06)


@pytest.mark.parametrize("n_rows", [39_998, 40_000])
def test_a_feature_that_alternates_is_kept(n_rows):
    X = np.column_stack([np.arange(n_rows) % 2, np.random.default_rng(0).normal(size=n_rows)])
    for view in Views().fit(X)(X[:2]).values():
        assert view.shape[1] == 2 and view[1, 0] - view[0, 0] > 0.4


@pytest.mark.parametrize(
    ("name", "floors"), [("emotions", (0.69, 0.68, 0.36)), ("medical", (0.79, 0.33, 0.67))]
)
def test_accuracy_on_real_data(name, floors, real_set):
    X, Y = real_set(name)
    test = np.arange(len(Y)) % 3 == 0
    model = LabelGraphClassifier().fit(X[~test], Y[~test])
    scores = metrics.micro_f1, metrics.macro_f1, metrics.subset_accuracy
    for score, rule, floor in zip(scores, ("f1_micro", "f1_macro", "map"), floors, strict=True):
        assert score(Y[test], model.predict(X[test], decision=rule)) > floor


def test_any_estimators_can_give_the_scores():
    X_train, X_test, Y_train, Y_test = halves(
        *make_graph_classification(400, 4, 3, return_X_y=True)
    )
    learners = [LinearSVC(), RandomForestClassifier(5), Ridge(), "default"]
    for labels in Y_train, np.where(X_train[:, :3] * 1000 % 1 < 0.2, np.nan, Y_train):
        model = LabelGraphClassifier(learners, graph="chain").fit(X_train, labels)
        assert roc_auc_score(Y_test, model.predict_proba(X_test)) > 0.8
