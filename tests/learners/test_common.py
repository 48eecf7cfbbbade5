"""What every estimator promises."""

import pickle
from copy import copy
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import get_scorer, roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import labelgraph
from labelgraph import (
    AtLeast,
    AtMost,
    EngineError,
    ExactlyOne,
    Excludes,
    Implies,
    InfeasibleError,
    Threshold,
    TopLabels,
)
from labelgraph.decisions import DECISIONS
from tests.learners.estimators import CLASSES, CONST, LINE, SWAP, make, small_data

every_estimator = pytest.mark.parametrize("cls", CLASSES)
X, Y = small_data()
NAMES = ["d", "b", "a", "c"]
SETS = np.array(list(product([0, 1], repeat=4)))
RULES = [*DECISIONS, Threshold(0.3), TopLabels(2)]


@cache
def fitted(cls):
    return make(cls).fit(X, pd.DataFrame(Y, columns=NAMES))


def test_every_public_estimator_is_found():
    public = (getattr(labelgraph, name) for name in labelgraph.__all__)
    base = labelgraph.LabelGraphEstimator
    assert {cls for cls in public if isinstance(cls, type) and issubclass(cls, base)} == {
        *CLASSES,
        base,
    }
    assert len(CLASSES) >= 18


def deliberate_differences(estimator):
    if not isinstance(estimator, labelgraph.LabelGraphClassifier):
        return {}
    checks = (f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse"))
    return dict.fromkeys(checks, "a weight favours a row, whereas its copies count once")


@parametrize_with_checks(
    [make(cls) for cls in CLASSES], expected_failed_checks=deliberate_differences
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@every_estimator
def test_learns_and_reports_its_labels(cls):
    model = fitted(cls)
    assert getattr(labelgraph, cls.__name__) is cls
    assert list(model.label_names_) == list(model.graph_.labels) == NAMES
    assert (model.predict(X) == Y).mean() > 0.75
    assert roc_auc_score(Y, model.predict_proba(X)) > 0.85
    assert_allclose(model.label_frequencies_, Y.mean(axis=0))
    table = model.couplings()
    assert set(zip(table.source, table.target, strict=True)) == set(model.graph_.edges)
    assert table.strength.is_monotonic_decreasing and np.isfinite(table.weight).all()


@every_estimator
def test_couplings_are_what_their_definition_says(cls):
    model = fitted(cls)
    table, potentials = model.couplings(), model._reference_.potentials
    posterior, weights = labelgraph.infer(potentials), model._reference_.weights
    logs = [posterior.log_prob(np.tile(y, (potentials.n_rows, 1))) for y in SETS]
    joint = np.exp(logs).T.reshape(-1, 2, 2, 2, 2)
    for source, target, weight in table[["source", "target", "weight"]].to_numpy():
        a, b = NAMES.index(source) + 1, NAMES.index(target) + 1
        if table.attrs["measure"] != "weight":
            cells = np.moveaxis(joint, (a, b), (0, 1)).sum(axis=(3, 4))
            alike, unlike = (
                np.average(cells[0, i] * cells[1, 1 - i], weights=weights) for i in (0, 1)
            )
            assert weight == pytest.approx(np.log(alike / unlike), abs=1e-6)
            continue
        # A parameter is the same in every row, whatever the other labels are; in a chain, whatever
        # the earlier ones are.
        order = list(model.graph_.topological_order) if model.graph_.directed else [b - 1]
        later = tuple(label + 1 for label in order[order.index(b - 1) + 1 :])
        cells = np.log(np.moveaxis(joint.sum(axis=later, keepdims=True), (a, b), (0, 1)))
        assert_allclose(cells[0, 0] + cells[1, 1] - cells[0, 1] - cells[1, 0], weight, atol=1e-6)


@every_estimator
def test_probabilities_are_the_marginals_of_the_joint(cls):
    model, rows = fitted(cls), X[:6]
    posterior = model.posterior(rows)
    joint = np.exp([posterior.log_prob(np.tile(y, (6, 1))) for y in SETS]).T
    assert_allclose(joint.sum(axis=1), 1)
    assert_allclose(model.predict_proba(rows), joint @ SETS, atol=1e-9)
    best = model.predict(rows, engine="auto", decision="map") @ [8, 4, 2, 1]
    assert_allclose(joint[np.arange(6), best], joint.max(axis=1))

    given_last = joint * SETS[:, -1]
    expected = given_last @ SETS / given_last.sum(axis=1, keepdims=True)
    assert_allclose(model.predict_proba(rows, evidence={"c": 1}), expected, atol=1e-9)


@every_estimator
@pytest.mark.parametrize("decision", RULES, ids=str)
def test_every_decision_obeys_evidence_and_constraints(cls, decision):
    rules = [Implies("a", "b"), Excludes("b", "c"), AtLeast(1), AtMost(2), ExactlyOne(["d", "c"])]
    d, b, a, c = fitted(cls).predict(X[:30], decision=decision, constraints=rules).T
    assert ((a <= b) & (b + c <= 1) & (d + c == 1) & (a + b + c + d <= 2)).all()
    evidence = np.where(np.arange(120).reshape(30, 4) % 3, np.nan, Y[30:60])
    sets = fitted(cls).predict(X[:30], decision=decision, evidence=evidence)
    assert_array_equal(sets[evidence >= 0], evidence[evidence >= 0])


@every_estimator
@pytest.mark.parametrize("decision", RULES, ids=str)
def test_a_row_does_not_depend_on_its_batch(cls, decision):
    model = fitted(cls)
    whole = model.predict(X[:12], decision=decision)
    assert_array_equal(whole[[7]], model.predict(X[[7]], decision=decision))
    assert_array_equal(whole[::-1], model.predict(X[:12][::-1], decision=decision))
    assert model.predict(X[:0], decision=decision).shape == (0, 4)


@every_estimator
def test_a_large_batch_is_predicted_in_blocks(cls, monkeypatch):
    model, evidence = fitted(cls), np.where(np.eye(4)[np.arange(9) % 4], Y[:9], np.nan)
    expected = model.predict(X[:9], evidence=evidence), model.predict_proba(X[:9])
    monkeypatch.setattr(cls, "_block_rows", 4)
    assert_array_equal(model.predict(X[:9], evidence=evidence), expected[0])
    assert_allclose(model.predict_proba(X[:9]), expected[1], atol=1e-6)
    evidence[6] = 1
    with pytest.raises(InfeasibleError, match="In row 6,"):
        model.predict(X[:9], evidence=evidence, constraints=[AtMost(3)])
    with pytest.raises(ValueError, match="infinity in row 7,"):
        model.predict(np.where(np.arange(9)[:, None] == 7, np.inf, X[:9]))
    in_threads = pickle.loads(pickle.dumps(model)).set_params(n_jobs=2)
    assert_array_equal(in_threads.predict_proba(X[:9]), model.predict_proba(X[:9]))


@every_estimator
def test_decoding_can_change_after_fitting(cls):
    model = pickle.loads(pickle.dumps(fitted(cls)))
    assert_array_equal(model.predict(X), fitted(cls).predict(X))
    assert_array_equal(model.predict_proba(X), fitted(cls).predict_proba(X))
    model.set_params(engine="exhaustive", decision="map", constraints=[AtMost(1)])
    assert model.posterior(X).engine_for("map") == "exhaustive"
    assert model.predict(X).sum(axis=1).max() == 1
    assert model.set_params(constraints=None).predict(X).sum(axis=1).max() > 1

    model.set_params(engine="greedy", constraints=None)
    assert model.posterior(X).is_exact("marginals")
    with pytest.raises(EngineError, match="'greedy' cannot answer 'marginals'"):
        model.predict_proba(X, engine="greedy")
    seen = {tuple(y) for y in Y}
    assert {tuple(y) for y in model.predict(X, engine="support")} <= seen


@every_estimator
@pytest.mark.parametrize("own", [Excludes("a", "b"), [Excludes("a", "b")]], ids=["one", "list"])
def test_a_calls_constraints_add_to_the_models(cls, own):
    model, rows, added = copy(fitted(cls)).set_params(constraints=own), X[:30], [AtLeast(2)]
    both = [Excludes("a", "b"), *added]
    for sets in (
        model.predict(rows, constraints=added),
        model.posterior(rows, constraints=added[0]).map(),
    ):
        assert (sets[:, 1] + sets[:, 2] <= 1).all() and (sets.sum(axis=1) >= 2).all()
    assert_array_equal(
        model.predict_proba(rows, constraints=added),
        fitted(cls).predict_proba(rows, constraints=both),
    )
    assert_array_equal(model.predict(rows, constraints=[]), model.predict(rows))


@every_estimator
def test_every_form_of_input_gives_the_same_model(cls):
    names = np.array(["a", "b", "c", "d"])
    expected = fitted(cls).predict_proba(X)
    frame = pd.DataFrame(X, columns=list("vwxyz"))
    for features, labels in [
        (X.tolist(), 2 * Y - 1),
        (frame, sparse.csc_matrix(Y)),
        (np.asfortranarray(X), [list(names[y]) for y in Y.astype(bool)]),
    ]:
        assert_allclose(
            make(cls).fit(features, labels).predict_proba(features), expected, atol=1e-6
        )
    coo = sparse.coo_array(X)
    assert_allclose(make(cls).fit(coo, Y > 0).predict_proba(coo), expected, atol=0.02)


@every_estimator
@pytest.mark.parametrize("columns", [list("vwxyz"), None])
def test_columns_in_another_order_are_refused(cls, columns):
    frame = pd.DataFrame(X, columns=columns)
    with pytest.raises(ValueError, match="feature names"):
        make(cls).fit(frame, Y).predict(frame.iloc[:, ::-1])


@every_estimator
@pytest.mark.parametrize("labels", [CONST, 1 - CONST, SWAP, SWAP[:, :1], 0 * SWAP, 0 * SWAP + 1])
def test_degenerate_labels(cls, labels):
    features, labels = np.repeat(LINE, 6, axis=0), np.repeat(labels, 6, axis=0)
    model = make(cls).fit(features, labels)
    probabilities, sets = model.predict_proba(features), model.predict(features)
    assert probabilities.shape == sets.shape == labels.shape
    assert model.graph_.n_labels == labels.shape[1] and np.isfinite(probabilities).all()
    constant = np.ptp(labels, axis=0) == 0
    assert_array_equal(sets[:, constant], labels[:, constant])


@every_estimator
def test_four_rows_work_or_name_the_parameter(cls):
    try:
        model = make(cls).fit(LINE, CONST)
    except ValueError as error:
        assert any(f"{name}=" in str(error) for name in cls().get_params())
    else:
        assert_array_equal(model.predict(LINE)[:, 1], 0)


@every_estimator
def test_bad_training_data_is_refused_by_name(cls):
    two, infinite = pd.DataFrame(Y, columns=NAMES, copy=True), X.copy()
    two.loc[3, "a"], infinite[7, 2] = 2, np.inf
    for features, labels, message in [
        (X, two, "'a'"),
        (X, ["cat", "dog"] * 60, "row 0 is the bare value"),
        (X, Y[:-1], "120 rows but Y has 119"),
        (infinite, Y, "infinity in row 7, column 2"),
        (sparse.csr_array(infinite), Y, "infinity in row 7, column 2"),
    ]:
        with pytest.raises(ValueError, match=message):
            make(cls).fit(features, labels)
    with pytest.raises(TypeError, match="must be a list"):
        make(cls, constraints=iter([AtMost(1)])).fit(X, Y)
    with pytest.raises(InfeasibleError, match=r"AtLeast\(3\) and AtMost\(2\)"):
        make(cls, constraints=[AtLeast(3), Implies(0, 1), AtMost(2)]).fit(X, Y)


@pytest.mark.parametrize("name", ["BinaryRelevance", "MLkNN"])
def test_a_text_column_is_named(name):
    with pytest.raises(ValueError, match=r"'title' is not numeric.*TableFeatures"):
        getattr(labelgraph, name)().fit(pd.DataFrame(X).assign(title="a film"), Y)


@every_estimator
def test_constant_features_give_no_certainty(cls):
    labels = np.repeat([[1, 1], [0, 0]], [40, 60], axis=0)
    probabilities = make(cls).fit(np.ones((100, 1)), labels).predict_proba([[1.0]])
    assert ((probabilities > 1e-6) & (probabilities < 1 - 1e-6)).all()


@every_estimator
def test_noise_gives_the_base_rates(cls):
    random = np.random.default_rng(0)
    noise, fresh = random.normal(size=(2, 400, 5))
    labels = random.random((400, 4)) < [0.05, 0.1, 0.3, 0.8]
    probabilities = make(cls).fit(noise, labels).predict_proba(fresh)
    assert_allclose(probabilities.mean(axis=0), labels.mean(axis=0), atol=0.04)


@every_estimator
def test_a_class_that_training_lacks_gets_half_a_count(cls):
    model = make(cls).fit(X, np.c_[np.zeros(120), Y, np.ones(120)])
    unseen = np.abs(model.predict_proba(X)[:, [0, -1]] - [0, 1])
    if cls is labelgraph.LabelGraphClassifier:  # its factor on a set's size counts every label
        assert unseen.min() > 1 / 2400 and unseen.max() < 1 / 120
    else:
        assert_allclose(unseen, 1 / 240, rtol=0.2)
    for decision in model.decision, "map", "f1_samples", "f1_micro":
        assert_array_equal(model.predict(X[:20], decision=decision)[:, [0, -1]], [[0, 1]] * 20)
    assert model.predict(X[:20], evidence={0: 1})[:, 0].all()


@every_estimator
def test_a_failed_fit_leaves_the_last_one_whole(cls):
    model = pickle.loads(pickle.dumps(fitted(cls)))
    with pytest.raises(ValueError, match="rows"):
        model.fit(X[:, :2], Y[:5])
    assert_array_equal(model.predict(X), fitted(cls).predict(X))


@every_estimator
def test_the_model_does_not_change_with_the_callers_arrays(cls):
    features, labels = X.copy(), Y.astype(np.int8)
    model = make(cls).fit(features, labels)
    features[:], labels[:] = 0, 0
    assert_allclose(model.predict_proba(X), fitted(cls).predict_proba(X), atol=1e-9)


@every_estimator
def test_badly_scaled_features(cls, recwarn):
    features = X * [1e6, 1e-6, 1, 1, 1] + [0, 0, 1e4, 0, 0]
    assert np.isfinite(make(cls).fit(features, Y).predict_proba(features)).all()
    assert not [str(warning.message) for warning in recwarn]


@every_estimator
def test_wide_sparse_features_are_never_densified(cls, monkeypatch):
    def refuse_when_wide(original):
        def toarray(matrix, *arguments, **keywords):
            assert np.prod(matrix.shape) < 10**7
            return original(matrix, *arguments, **keywords)

        return toarray

    for kind in sparse.csr_array, sparse.csr_matrix, sparse.csc_array, sparse.csc_matrix:
        monkeypatch.setattr(kind, "toarray", refuse_when_wide(kind.toarray))
    features = sparse.hstack([X, sparse.eye_array(120, 100_000)], format="csr")
    assert make(cls).fit(features, Y).predict(features).shape == Y.shape


@every_estimator
def test_seeds_and_threads(cls):
    before = np.random.get_state()[1].copy(), np.random.get_state()[2]  # noqa: NPY002
    threaded = make(cls, n_jobs=2).fit(X, Y)
    assert_allclose(threaded.predict_proba(X), fitted(cls).predict_proba(X), atol=1e-12)
    make(cls, random_state=None).fit(X, Y).posterior(X).sample(2)
    after = np.random.get_state()  # noqa: NPY002
    assert (before[0] == after[1]).all() and before[1] == after[2]


@every_estimator
@pytest.mark.parametrize("n_labels", [1, 2, 3])
def test_model_selection(cls, n_labels):
    labels = Y[:, :n_labels]
    pipeline = make_pipeline(StandardScaler(), make(cls))
    probabilities = cross_val_predict(pipeline, X, labels, cv=2, method="predict_proba")
    assert probabilities.shape == labels.shape and roc_auc_score(labels, probabilities) > 0.65

    model = clone(pipeline).fit(X, labels)
    expected = roc_auc_score(labels, model.predict_proba(X))
    assert get_scorer("roc_auc")(model, X, labels) == pytest.approx(expected)
    assert get_scorer("average_precision")(model, X, labels) > 0.6


@every_estimator
def test_grid_search_on_lists_of_names(cls):
    tags = [[name for name, on in zip(NAMES, y, strict=True) if on] for y in Y]
    search = GridSearchCV(
        make(cls), {"decision": ["map", Threshold(1.0)]}, cv=2, error_score="raise"
    )
    assert search.fit(X, pd.DataFrame(Y, columns=NAMES)).best_params_ == {"decision": "map"}
    model = make(cls).fit(X, tags)
    assert model.score(X, tags) == (model.predict(X) == Y[:, np.argsort(NAMES)]).all(axis=1).mean()
