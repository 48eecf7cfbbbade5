import pickle
from itertools import product

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import labelgraph as lg
from labelgraph import AutoAccept, ConformalSets, LabelGraphClassifier
from labelgraph.review import predictions
from tests.learners.estimators import CLASSES, make

X, Y = lg.make_graph_classification(4300, 5, 4, signal=3.0, return_X_y=True)
TRAIN, KNOWN, NEW = slice(300), slice(300, 2300), slice(2300, None)
NAMES = np.array(list("abcd"))
EVERY_SET = np.array(list(product([0, 1], repeat=4)))


@pytest.fixture
def model():
    return lg.BinaryRelevance(C=1.0).fit(X[TRAIN], pd.DataFrame(Y[TRAIN], columns=NAMES))


def covered(lists, truth):
    return np.mean([(sets == y).all(axis=1).any() for sets, y in zip(lists, truth, strict=True)])


def half_known(rows):
    return np.where([True, True, False, False], Y[rows], np.nan)


@pytest.mark.parametrize("decision", ["map", lg.TopLabels(2)])
def test_what_is_accepted_is_right_under_the_models_own_rule(model, decision, monkeypatch):
    monkeypatch.setattr(predictions, "BLOCK_CELLS", 4000)
    model.set_params(decision=decision, constraints=[lg.AtMost(3)])
    sets = model.predict(X[NEW])
    rows = AutoAccept(model, 0.7).fit(X[KNOWN], Y[KNOWN]).accept(X[NEW])
    assert 0.7 < (sets == Y[NEW]).all(axis=1)[rows].mean() < 0.85
    tags = AutoAccept(model, 0.95, unit="tags").fit(X[KNOWN], Y[KNOWN]).accept(X[NEW])
    assert 0.95 < Y[NEW][tags].mean() < 0.985
    assert sets[tags].all()


def test_given_tags_do_not_count_towards_the_precision(model):
    guard = AutoAccept(model, 0.95, unit="tags", max_tags=1)
    guard.fit(X[KNOWN], Y[KNOWN], evidence=half_known(KNOWN))
    tags = guard.accept(X[NEW], evidence=half_known(NEW))
    assert (tags[:, :2] == Y[NEW, :2]).all()
    assert tags[:, 2:].sum(axis=1).max() == 1
    assert Y[NEW, 2:][tags[:, 2:]].mean() > 0.95


@pytest.mark.parametrize("coverage", [0.3, 0.9])
@pytest.mark.parametrize("has_evidence", [False, True])
def test_lists_cover_and_are_the_likeliest_sets(model, coverage, has_evidence, monkeypatch):
    monkeypatch.setattr(predictions, "BLOCK_CELLS", 4000)
    then, now = map(half_known, (KNOWN, NEW)) if has_evidence else (None, None)
    conformal = ConformalSets(model, coverage).fit(X[KNOWN], Y[KNOWN], evidence=then)
    lists = conformal.predict_sets(X[NEW], evidence=now)
    assert covered(lists, Y[NEW]) == pytest.approx(coverage, abs=0.03)
    marginals = model.predict_proba(X[NEW], evidence=now)[:50, None]
    joint = np.where(EVERY_SET, marginals, 1 - marginals).prod(axis=2)
    for sets, probabilities, row in zip(lists, lists.probabilities, joint, strict=False):
        order = np.argsort(-row)
        expected = order[row[order] + (np.arange(16) == 0) >= conformal.threshold_]
        assert sets.tolist() == EVERY_SET[expected].tolist()
        np.testing.assert_allclose(probabilities, row[expected])


def test_lists_obey_constraints_that_the_truth_may_break(model):
    model.set_params(constraints=[lg.AtMost(3)])
    allowed = np.mean(Y[KNOWN].sum(axis=1) <= 3)
    lists = ConformalSets(model, allowed - 0.05).fit(X[KNOWN], Y[KNOWN]).predict_sets(X[NEW])
    assert np.concatenate(lists).sum(axis=1).max() == 3
    assert covered(lists, Y[NEW]) == pytest.approx(allowed - 0.05, abs=0.03)
    with pytest.raises(ValueError, match=f"only {allowed:.1%} of these rows"):
        ConformalSets(model, (1 + allowed) / 2).fit(X[KNOWN], Y[KNOWN])


def test_a_long_list_is_flagged(model):
    whole = ConformalSets(model, 0.97).fit(X[KNOWN], Y[KNOWN]).predict_sets(X[NEW])
    with pytest.warns(UserWarning, match="lists are cut at max_length=3"):
        cut = ConformalSets(model, 0.97, max_length=3).fit(X[KNOWN], Y[KNOWN]).predict_sets(X[NEW])
    assert cut.too_long.tolist() == [len(sets) > 3 for sets in whole]
    assert [sets.tolist() for sets in cut] == [sets[:3].tolist() for sets in whole]


class Forgetful(lg.Engine):
    """A search that never finds the second best set."""

    name, exact = "forgetful", False

    def top_k(self, potentials, k):
        sets = lg.infer(potentials).top_k(k + 1)[0]
        sets[:, 16:] = -1
        return np.delete(sets, 1, axis=1)


def test_the_coverage_holds_when_the_search_misses_sets(model):
    conformal = ConformalSets(model.set_params(engine=Forgetful()), 0.75).fit(X[KNOWN], Y[KNOWN])
    with pytest.warns(lg.ApproximationWarning):
        lists = conformal.predict_sets(X[NEW])
    assert not lists.exact
    assert covered(lists, Y[NEW]) == pytest.approx(0.75, abs=0.03)


@pytest.mark.parametrize("form", ["unknown cells", "lists", "frame", "unseen"])
def test_rows_that_cannot_be_checked_do_not_flatter(model, form):
    """Whatever hides the model's errors, the outcome is as if they were seen."""
    is_wrong = model.predict(X[KNOWN]) != Y[KNOWN]
    rows, hidden = is_wrong.any(axis=1), Y[KNOWN] ^ is_wrong
    given = {
        "unknown cells": np.where(is_wrong, np.nan, Y[KNOWN]),
        "lists": [[*NAMES[y > 0], *["new"] * int(n)] for y, n in zip(hidden, rows, strict=True)],
        "frame": pd.DataFrame(hidden, columns=NAMES).assign(new=rows).iloc[:, ::-1],
    }.get(form, hidden)
    unseen = rows if form == "unseen" else None
    with pytest.warns(UserWarning, match="count as wrong"):
        guard = AutoAccept(model, 0.8).fit(X[KNOWN], given, unseen=unseen)
    assert guard.threshold_ == AutoAccept(model, 0.8).fit(X[KNOWN], Y[KNOWN]).threshold_
    with pytest.raises(ValueError, match="count as wrong"):
        ConformalSets(model).fit(X[KNOWN], given, unseen=unseen)


@pytest.mark.parametrize("cls", CLASSES)
def test_every_estimator(cls):
    model = make(cls).fit(X[:60], Y[:60])
    rows, truth = X[300:400], Y[300:400]
    guard = AutoAccept(model, 0.05, 0.8).fit(rows, truth)
    assert guard.precision_ == pytest.approx(
        model.score(*(a[guard.accept(rows)] for a in (rows, truth)))
    )
    conformal = ConformalSets(model, 0.7).fit(rows, truth)
    assert covered(conformal.predict_sets(rows), truth) == conformal.coverage_ >= 0.7


def test_a_binary_target():
    y = np.array(["no", "yes"])[Y[:, 0]]
    model = lg.BinaryRelevance(decision="marginal").fit(X[TRAIN], y[TRAIN])
    rows = AutoAccept(model, 0.95).fit(X[KNOWN], y[KNOWN]).accept(X[NEW])
    assert model.score(X[NEW][rows], y[NEW][rows]) > 0.95


def test_guarantees_in_a_search_are_saved_and_end_with_the_fit(tmp_path):
    steps = make_pipeline(StandardScaler(), lg.BinaryRelevance(decision=lg.Threshold([0.4] * 4)))
    search = GridSearchCV(steps, {"binaryrelevance__C": [1.0]}, cv=2).fit(X[TRAIN], Y[TRAIN])
    guard = AutoAccept(search, 0.8).fit(X[KNOWN], Y[KNOWN]).attach()
    conformal = ConformalSets(search).fit(X[KNOWN], Y[KNOWN]).attach()
    lg.save(guard, tmp_path / "guard.lg")
    lg.save(search, tmp_path / "model.lg")
    stored = lg.guarantees_of(lg.load(tmp_path / "model.lg"))
    for each in stored["sets"], lg.load(tmp_path / "guard.lg"), pickle.loads(pickle.dumps(guard)):
        assert (each.accept(X[NEW]) == guard.accept(X[NEW])).all()
    lists = (np.concatenate(each.predict_sets(X[NEW])) for each in (conformal, stored["lists"]))
    np.testing.assert_array_equal(*lists)

    search.fit(X[:200], Y[:200])
    assert not lg.guarantees_of(search)
    for use in guard.accept, conformal.predict_sets:
        with pytest.raises(ValueError, match="fitted again"):
            use(X[NEW])


@pytest.mark.parametrize(
    "change", [{"decision": "f1_micro"}, {"constraints": lg.AtMost(2)}, {"engine": lg.Beam(2)}]
)
def test_other_settings_void_the_guarantee(model, change):
    guard, before = AutoAccept(model, 0.7).fit(X[KNOWN], Y[KNOWN]), model.get_params()
    model.set_params(**change)
    with pytest.raises(ValueError, match=f"another .*{next(iter(change))}"):
        guard.accept(X[NEW])
    model.set_params(**before)
    assert guard.accept(X[NEW]).any()


def test_other_evidence_voids_the_guarantee(model):
    plain = ConformalSets(model).fit(X[KNOWN], Y[KNOWN])
    informed = ConformalSets(model).fit(X[KNOWN], Y[KNOWN], evidence=half_known(KNOWN))
    assert "without known labels" in plain.objection({"a": 1})
    for other in None, {"a": 1, "b": 1}, half_known(NEW)[:, ::-1], Y[NEW]:
        assert "other known labels" in informed.objection(other)

    def sometimes(rows, label):
        return np.where((X[rows, :1] > 0) & (np.arange(Y.shape[1]) == label), Y[rows], np.nan)

    partly = ConformalSets(model).fit(X[KNOWN], Y[KNOWN], evidence=sometimes(KNOWN, 0))
    assert not any(partly.objection(sometimes(NEW, 0)[rows]) for rows in (slice(None), [0], [1]))
    for other in sometimes(NEW, 1), sometimes(NEW, -1), half_known(NEW):
        assert "other known labels: 'a'" in partly.objection(other)


@pytest.mark.parametrize("rate", [0, 1, 90, -0.1, np.nan, "0.9", None])
def test_bad_rates(model, rate):
    for name, cls in {
        "precision": AutoAccept,
        "confidence": AutoAccept,
        "coverage": ConformalSets,
    }.items():
        with pytest.raises(ValueError, match=f"{name} must be above 0 and below 1"):
            cls(model, **{name: rate}).fit(X[KNOWN], Y[KNOWN])


@pytest.mark.parametrize(("cls", "fewest"), [(AutoAccept, 29), (ConformalSets, 9)])
def test_bad_rows_and_models(model, cls, fewest):
    with pytest.raises(ValueError, match=f"at least {fewest} calibration rows"):
        cls(model).fit(X[-8:], Y[-8:])
    with pytest.raises(ValueError, match="100 of these 300 rows are among the training rows"):
        cls(model).fit(X[200:500], Y[200:500])
    with pytest.raises(ValueError, match="inconsistent"):
        cls(model).fit(X[KNOWN], Y[TRAIN])
    with pytest.raises(ValueError, match="not fitted"):
        cls(lg.CRF()).fit(X, Y)
    with pytest.raises(TypeError, match="got LogisticRegression"):
        cls(LogisticRegression()).fit(X, Y)


def test_too_few_rows_accept_nothing_and_ask_for_more(model):
    with pytest.warns(UserWarning, match=r"would take about [\d,]+ rows like these 60"):
        guard = AutoAccept(model, 0.85).fit(X[300:360], Y[300:360])
    assert not guard.accept(X[NEW]).any()
    more = slice(300, 300 + guard.rows_needed_)
    assert guard.fit(X[more], Y[more]).accept(X[NEW]).any()


def test_the_figure_marks_what_is_accepted(model):
    guard = AutoAccept(model, 0.8).fit(X[KNOWN], Y[KNOWN])
    curve, _, _, point = (
        lg.plot.acceptance(guard, X[NEW], Y[NEW], Figure().subplots()).child_axes[0].lines
    )
    rows = guard.accept(X[NEW])
    np.testing.assert_allclose(curve.get_xydata()[-1], [1, model.score(X[NEW], Y[NEW])])
    expected = rows.mean(), model.score(X[NEW][rows], Y[NEW][rows])
    np.testing.assert_allclose(point.get_xydata()[0], expected)


def test_an_empty_list_of_texts():
    texts, tags = [f"a b{i % 2} {i}" for i in range(160)], np.arange(160)[:, None] % 2
    model = LabelGraphClassifier().fit(texts[:100], tags[:100])
    assert AutoAccept(model).fit(texts[100:], tags[100:]).accept([]).shape == (0,)
