"""The default model on rows that are not independent: copies, groups, time, and weights."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GroupKFold, cross_validate
from sklearn.neighbors import KNeighborsClassifier

import labelgraph as lg
from labelgraph import LabelGraphClassifier
from labelgraph.learners.default import _base_learners
from labelgraph.learners.default import _kernel_ridge as kernel_ridge
from tests.learners.related_data import (
    clustered,
    copied,
    in_time,
    independent,
    labels_for,
    verdict,
)


@pytest.fixture(autouse=True, scope="module")
def _few_trees():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_base_learners, "N_TREES", 20)
        yield


@pytest.fixture
def generator():
    return np.random.default_rng(0)


def assert_honest(found, most_loss=1.05, tolerance=0.07):
    assert found.loss < most_loss
    assert found.claimed == pytest.approx(found.right, abs=tolerance)


def test_goemotions_twice_is_goemotions_once(real_set):
    path = Path(os.environ["LABELGRAPH_DATA"], "files", "tables", "goemotions-train.tsv")
    table = pd.read_csv(path, sep="\t", header=None, quoting=3, nrows=3000)
    X, Y = table[0].to_numpy(object), table[1].str.get_dummies(",").to_numpy()
    once, twice = (
        verdict(LabelGraphClassifier().fit(X[rows], Y[rows]), Y[rows], X[2000:], Y[2000:])
        for rows in (np.arange(2000), np.arange(4000) % 2000)
    )
    assert once.right > 0.4 and twice.right == pytest.approx(once.right, abs=0.02)
    assert_honest(twice, 0.8, 0.05)


@pytest.mark.parametrize("noise", [0.0, 0.05])
def test_copies_count_once_and_a_twin_is_recognised(noise, generator, tmp_path):
    (X, Y), new = (independent(n, 10, 1.5, generator) for n in (250, 1500))
    clean = verdict(LabelGraphClassifier().fit(X, Y), Y, *new)
    lg.save(LabelGraphClassifier().fit(*copied(X, Y, 4, noise, generator)[:2]), tmp_path / "m.lg")
    model = lg.load(tmp_path / "m.lg")
    found = verdict(model, Y, *new)
    assert found.right == pytest.approx(clean.right, abs=0.02)
    assert_honest(found, clean.loss + 0.02, 0.05)
    twins = verdict(model, Y, *copied(X, Y, 1, noise, generator)[:2])
    assert twins.right > 0.98 and twins.claimed > 0.9


def test_oversampling_changes_nothing_for_new_rows(generator):
    (X, Y), new = (independent(n, 10, 1.5, generator) for n in (300, 500))
    rows = np.r_[:300, np.flatnonzero(Y[:, 3]).repeat(5)]
    clean, oversampled = (
        LabelGraphClassifier().fit(X[own], Y[own]).predict_proba(new[0])
        for own in (rows[:300], rows)
    )
    assert np.abs(clean - oversampled).mean() < 0.01


def test_visits_of_one_subject_are_found(generator):
    (X, Y), new = (independent(n, 20, 0, generator) for n in (150, 1500))
    model = LabelGraphClassifier().fit(*copied(X, Y, 6, 0.3, generator)[:2])
    assert_honest(verdict(model, Y, *new))
    assert verdict(model, Y, *copied(X, Y, 1, 0.3, generator)[:2]).right > 0.9


@pytest.mark.parametrize("estimators", [None, [KNeighborsClassifier(3)]], ids=["default", "knn"])
def test_given_groups_are_held_out_even_where_they_overlap(estimators, generator):
    X, Y = independent(60, 8, 0, generator)
    X_visits, Y_visits, subjects = copied(X, Y, 12, 0.8, generator)
    names = pd.Series(subjects).map("subject {}".format)
    model = LabelGraphClassifier(estimators).fit(X_visits, Y_visits, groups=names)
    assert_honest(
        verdict(model, Y, *copied(*independent(1500, 8, 0, generator), 1, 0.8, generator)[:2]),
        1.06,
        0.1,
    )


def test_rows_in_time_do_not_predict_the_future_from_their_neighbours(generator):
    # Each series is worth a few dozen independent rows, so one alone can be unlucky.
    series = [in_time(3000, 20, generator) for _ in range(4)]
    models = [LabelGraphClassifier().fit(X[:800], Y[:800]) for X, Y in series]
    found = [
        verdict(m, Y[:800], X[900:], Y[900:]) for m, (X, Y) in zip(models, series, strict=True)
    ]
    assert np.mean([each.loss for each in found]) < 1.05


def test_annotators_who_disagree_all_count(generator):
    X, new = generator.normal(size=(100, 6)), independent(1500, 6, 1.5, generator)
    Y = labels_for(X.repeat(6, axis=0), 1.5, generator)
    one, everyone = (
        LabelGraphClassifier().fit(X, Y[::6]),
        LabelGraphClassifier().fit(X.repeat(6, 0), Y),
    )
    assert_honest(verdict(everyone, Y, *new), verdict(one, Y, *new).loss - 0.02)


def test_rows_that_are_equal_by_chance_all_count(generator):
    X = generator.integers(2, size=(1000, 3))
    rates = generator.uniform(0.05, 0.95, (8, 3))[X @ [1, 2, 4]]
    Y = (generator.random(rates.shape) < rates).astype(int)
    for model in LabelGraphClassifier(), lg.BinaryRelevance(C="cv"):
        features = np.eye(8)[X @ [1, 2, 4]] if isinstance(model, lg.BinaryRelevance) else X
        assert np.abs(model.fit(features, Y).predict_proba(features) - rates).mean() < 0.05


@pytest.mark.parametrize("columns", [["product"], ["product", "price", "shelf"]])
def test_a_category_that_settles_the_labels_is_learned(columns, generator):
    popularity = 1 / np.arange(1, 201)
    products = generator.choice(200, 1500, p=popularity / popularity.sum())
    prices, shelves = generator.uniform(1, 99, 200), generator.choice(list("abcde"), 200)
    X = pd.DataFrame(
        {"product": [f"P-{each}" for each in range(200)], "price": prices, "shelf": shelves}
    )
    X, Y = X[columns].iloc[products], generator.integers(2, size=(200, 4))[products]
    found = verdict(LabelGraphClassifier().fit(X[:800], Y[:800]), Y[:800], X[800:], Y[800:])
    assert found.right > 0.85
    assert_honest(found, 0.25, 0.05)


@pytest.mark.parametrize("n_dates", [3, 365])
def test_copies_may_differ_in_a_bookkeeping_column(n_dates, generator):
    def dated(X):
        days = pd.to_timedelta(generator.integers(n_dates, size=len(X)), "D")
        return pd.DataFrame(X).add_prefix("x").assign(day=pd.Timestamp("2024") + days)

    (X, Y), (X_new, Y_new) = (independent(n, 4, 0, generator) for n in (300, 1000))
    model = LabelGraphClassifier().fit(dated(X.repeat(3, axis=0)), Y.repeat(3, axis=0))
    assert_honest(verdict(model, Y, dated(X_new), Y_new))


def test_no_cliff_where_the_kernels_turn_to_landmarks(generator, monkeypatch):
    monkeypatch.setattr(kernel_ridge, "MAX_EXACT_ROWS", 800)
    monkeypatch.setattr(kernel_ridge, "N_LANDMARKS", 400)
    X, Y = clustered(1800, 200, 0.3, generator)
    exact, approximate = (
        verdict(LabelGraphClassifier().fit(X[:n], Y[:n]), Y[:n], X[801:], Y[801:])
        for n in (800, 801)
    )
    assert exact.right > 0.72 and approximate.right == pytest.approx(exact.right, abs=0.02)


def test_f1_thresholds_come_from_rows_whose_own_set_got_no_bonus(generator):
    # Half of the sets are unique, so only the bonus could make them likely for their own rows.
    Y = np.vstack(
        [np.eye(12, dtype=int)[np.arange(150) % 3], generator.integers(2, size=(150, 12))]
    )
    X = generator.normal(size=(300, 4))
    model = LabelGraphClassifier().fit(X, Y)
    reference = model._reference_
    sets, is_unique = Y[reference.rows], reference.rows >= 150
    with_bonus, without = (
        lg.infer(potentials).log_prob(sets)
        for potentials in (reference.potentials, reference.potentials.parts[1])
    )
    assert (with_bonus > without)[~is_unique].all()
    assert (with_bonus < without)[is_unique].mean() > 0.9


def test_weights_shift_the_probabilities_and_only_their_ratios_count(generator):
    (X, Y), new = independent(400, 5, 0, generator), generator.normal(size=(200, 5))
    weights = np.where(Y[:, 3], 4.0, 1.0)
    found, scaled = (
        LabelGraphClassifier().fit(X, Y, sample_weight=weights * scale).predict_proba(new)
        for scale in (1, 2**-10)
    )
    assert_allclose(found.mean(axis=0), np.average(Y, axis=0, weights=weights), atol=0.03)
    assert_allclose(found, scaled, atol=1e-3)


@pytest.mark.parametrize("heavy", [1e5, 1e307])
def test_one_dominant_weight_makes_no_certainty(heavy, generator):
    (X, Y), new = (independent(n, 5, 0, generator) for n in (300, 200))
    weights = np.r_[heavy, np.full(299, heavy / 1e5)]
    assert verdict(LabelGraphClassifier().fit(X, Y, sample_weight=weights), Y, *new).claimed < 0.4


def test_a_row_of_no_weight_is_not_there(generator):
    X, Y = independent(120, 5, 2, generator)
    weighted = LabelGraphClassifier().fit(X, Y, sample_weight=np.arange(120) < 80)
    assert_allclose(
        weighted.predict_proba(X), LabelGraphClassifier().fit(X[:80], Y[:80]).predict_proba(X)
    )


def test_a_table_of_counts_is_read_as_its_rows():
    X, Y = np.repeat(np.eye(2), 2, axis=0), np.tile([[1, 0], [0, 1]], (2, 1))
    model = LabelGraphClassifier().fit(X, Y, sample_weight=[90, 10, 30, 70])
    assert_allclose(model.predict_proba(np.eye(2)), [[0.9, 0.1], [0.3, 0.7]], atol=0.04)


def test_groups_and_weights_are_routed(generator):
    X, Y = independent(120, 5, 2, generator)
    params = {"groups": np.arange(120) // 4, "sample_weight": generator.uniform(1, 3, 120)}
    with sklearn.config_context(enable_metadata_routing=True):
        model = LabelGraphClassifier().set_fit_request(groups=True, sample_weight=True)
        model.set_score_request(sample_weight=False)
        found = cross_validate(
            model, X, Y, cv=GroupKFold(2), params=params, return_estimator=True, return_indices=True
        )
    rows = found["indices"]["train"][0]
    direct = LabelGraphClassifier().fit(X[rows], Y[rows], **{k: v[rows] for k, v in params.items()})
    assert_array_equal(found["estimator"][0].predict_proba(X), direct.predict_proba(X))


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ("patient", "a value for each row"),
        (np.arange(19), r"shape \(20,\)"),
        (np.r_[np.nan, 1:20], "groups contains NaN"),
        (np.array(["a", None] * 10), "none missing"),
    ],
)
def test_bad_groups_are_refused(groups, message, generator):
    with pytest.raises(ValueError, match=message):
        LabelGraphClassifier().fit(*independent(20, 4, 1, generator), groups=groups)


def test_several_columns_name_a_group_together(generator):
    X, Y = independent(60, 4, 2, generator)
    pairs = [("ab"[row // 30], row % 30 // 5) for row in range(60)]
    expected = LabelGraphClassifier().fit(X, Y, groups=np.arange(60) // 5).predict_proba(X)
    for groups in pairs, pd.DataFrame(pairs):
        assert_array_equal(
            LabelGraphClassifier().fit(X, Y, groups=groups).predict_proba(X), expected
        )


def test_one_group_or_one_row_many_times(generator):
    X, Y = independent(30, 4, 2, generator)
    assert LabelGraphClassifier().fit(X, Y, groups=np.zeros(30)).score(X, Y) > 0.2
    assert LabelGraphClassifier().fit(X[[0] * 30], Y[[0] * 30]).score(X[:1], Y[:1]) == 1
    with pytest.raises(ValueError, match="at least 2 distinct rows"):
        LabelGraphClassifier([KNeighborsClassifier(1)]).fit(X[[0] * 30], Y[[0] * 30])


@settings(max_examples=12)
@example(seed=424, signal=0, repeats=(5, 0.03), flaws={"periodic"})
@given(
    seed=st.integers(0, 999),
    signal=st.sampled_from([0, 2]),
    repeats=st.sampled_from([(1, 0), (2, 0), (5, 0.03), (4, 0.3)]),
    flaws=st.sets(st.sampled_from(["groups", "sorted", "periodic", "missing"])),
)
def test_never_worse_than_the_base_rates_and_calibrated(seed, signal, repeats, flaws):
    generator = np.random.default_rng(seed)
    X, Y, rows = copied(*independent(200, 12, signal, generator), *repeats, generator)
    X_new, Y_new, _ = copied(*independent(1000, 12, signal, generator), 1, repeats[1], generator)
    if "sorted" in flaws:
        order = np.lexsort(Y.T)
        X, Y, rows = X[order], Y[order], rows[order]
    if "periodic" in flaws:
        X, X_new = (np.c_[part, np.arange(len(part)) % 7] for part in (X, X_new))
    if "missing" in flaws:
        for part in X, X_new:
            part[generator.random(part.shape) < 0.05] = np.nan
    model = LabelGraphClassifier().fit(X, Y, groups=rows if "groups" in flaws else None)
    assert_honest(verdict(model, Y, X_new, Y_new), 0.9 if signal else 1.06, 0.1)


@pytest.mark.parametrize(("n_classes", "size"), [(2, 15), (8, 5), (40, 5)])
def test_a_few_rows_of_each_class_are_no_copies(n_classes, size):
    generator, n = np.random.default_rng(0), n_classes * size
    classes = np.arange(n + 100) % n_classes
    X = 3 * generator.normal(size=(n_classes, 8))[classes] + generator.normal(0, 0.5, (n + 100, 8))
    Y = np.eye(n_classes, dtype=int)[classes]
    model = LabelGraphClassifier().fit(X[:n], Y[:n])
    assert model.predict_proba(X[n:])[Y[n:] == 1].mean() > 0.9
