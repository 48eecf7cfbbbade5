import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import GridSearchCV, KFold, cross_validate

from labelgraph import MultilabelStratifiedKFold, train_test_split

pytestmark = pytest.mark.filterwarnings("ignore:Labels missing")

Y = (np.random.default_rng(0).random((200, 4)) < [0.5, 0.3, 0.1, 0.05]).astype(int)
X = np.arange(200)[:, None]
NAMES = ["a", "b", "c", "d"]
LISTS = [[name for name, on in zip(NAMES, row, strict=True) if on] for row in Y]
matrices = arrays(np.int8, st.tuples(st.integers(6, 40), st.integers(1, 5)), elements=st.booleans())


def folds(Y, n_splits=5, groups=None, **options):
    splitter = MultilabelStratifiedKFold(n_splits, **options)
    return [test.tolist() for _, test in splitter.split(Y, Y, groups)]


def count_ranges(Y, folds):
    return np.ptp([Y[rows].sum(axis=0) for rows in folds], axis=0)


@given(matrices, st.integers(2, 6))
def test_folds_partition_the_rows_in_exact_sizes(Y, n_splits):
    splits = list(MultilabelStratifiedKFold(n_splits).split(Y, Y))
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(len(Y)))
    assert all(sorted([*train, *test]) == list(range(len(Y))) for train, test in splits)
    assert [len(test) for _, test in splits] == [len(t) for _, t in KFold(n_splits).split(Y)]


@given(st.lists(st.integers(1, 30), min_size=4, max_size=12), st.integers(2, 4))
def test_groups_stay_whole_and_no_fold_is_empty(sizes, n_splits):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    held = [set(groups[rows]) for rows in folds(np.resize(Y, (len(groups), 4)), n_splits, groups)]
    assert all(held)
    assert sorted(group for fold in held for group in fold) == list(range(len(sizes)))


@pytest.mark.parametrize("seed", range(5))
def test_each_label_is_spread_as_evenly_as_its_count_allows(seed):
    assert count_ranges(Y, folds(Y, random_state=seed)).max() <= 1


def test_groups_are_stratified_too():
    groups = np.repeat(np.arange(50), 4)
    shared = Y[:50][groups]
    held = folds(shared, groups=[f"author {group}" for group in groups])
    assert list(map(len, held)) == [40] * 5
    assert count_ranges(shared, held).max() <= 4


def test_real_labels_are_far_better_spread_than_by_chance(real_set):
    _, Y = real_set("bibtex")
    by_chance = [test for _, test in KFold(10, shuffle=True, random_state=0).split(Y)]
    assert count_ranges(Y, folds(Y, 10)).mean() < count_ranges(Y, by_chance).mean() / 5


def test_the_seed_alone_decides():
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    assert folds(Y, random_state=1) == folds(Y, random_state=1) != folds(Y, random_state=2)
    assert folds(Y, random_state=None) != folds(Y, random_state=None)
    assert folds(Y, shuffle=False, random_state=1) == folds(Y, shuffle=False, random_state=2)
    assert (np.random.get_state()[1] == before).all()  # noqa: NPY002


@pytest.mark.parametrize(
    "form",
    [
        sparse.csr_matrix(Y),
        sparse.coo_array(Y.astype(float)),
        pd.DataFrame(Y == 1, columns=NAMES),
        2 * Y - 1,
        sparse.csr_array(2 * Y - 1),
        np.where((Y == 0) & (X % 3 == 0), np.nan, Y),
        LISTS,
    ],
    ids=lambda form: type(form).__name__,
)
def test_every_form_of_y_gives_the_same_folds(form):
    assert folds(form) == folds(Y)


def test_a_huge_sparse_y_is_never_densified():
    folds(Y)  # compiles
    huge = sparse.eye_array(100_000, format="csr")
    tracemalloc.start()
    _, _, train, test = train_test_split(huge, huge)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (train.shape[0], test.shape[0]) == (75_000, 25_000)
    assert peak < 50e6


@pytest.mark.parametrize("routing", [False, True])
def test_it_serves_as_cv_in_scikit_learn(routing):
    groups, splitter = np.arange(200) // 5, MultilabelStratifiedKFold(3)
    passed = {"params": {"groups": groups}} if routing else {"groups": groups}
    with sklearn.config_context(enable_metadata_routing=routing):
        result = cross_validate(DummyClassifier(), X, Y, cv=splitter, return_indices=True, **passed)
    assert [rows.tolist() for rows in result["indices"]["test"]] == folds(Y, 3, groups)
    assert GridSearchCV(DummyClassifier(), {}, cv=splitter).fit(X, Y).n_splits_ == 3


def test_ten_rows_give_two_test_rows_and_a_report():
    rows = ["110", "010", "100", "100", "010", "010", "010", "110", "011", "101"]
    Y = pd.DataFrame([list(map(int, row)) for row in rows], columns=NAMES[:3])
    with pytest.warns(UserWarning, match="missing from the test rows: 'c'"):
        _, test, _, Y_test = train_test_split(rows, Y, test_size=0.2)
    assert len(test) == 2
    assert Y_test.sum().tolist() == [1, 1, 0]


def test_only_labels_that_the_split_lost_are_reported():
    Y = np.array([[1, 0, 1]] + [[1, 0, 0]] * 5)
    with pytest.warns(UserWarning, match=r"at least one test fold: 2\.$"):
        folds(Y, 2)
    with warnings.catch_warnings(action="error"):
        folds(Y[:, :2], 2)


@pytest.mark.parametrize(
    ("options", "sizes"),
    [
        ({}, (150, 50)),
        ({"test_size": 0.07}, (186, 14)),
        ({"test_size": 0.101}, (179, 21)),
        ({"test_size": 1}, (199, 1)),
        ({"train_size": 0.29}, (58, 142)),
        ({"train_size": 50, "test_size": 0.1}, (50, 20)),
    ],
)
def test_sides_have_the_sizes_asked_for_and_their_share_of_labels(options, sizes):
    train, test, _, Y_test = train_test_split(X, Y, **options)
    assert (len(train), len(test)) == sizes
    assert not set(train.flat) & set(test.flat)
    assert np.abs(Y_test.sum(axis=0) - Y.mean(axis=0) * len(test)).max() < 1


def test_containers_keep_their_types_and_stay_aligned():
    texts = [f"text {row}" for row in range(200)]
    frame = pd.DataFrame(Y, texts, NAMES)
    given = texts, frame, X, sparse.coo_matrix(Y), sparse.csc_array(Y), tuple(LISTS), frame["a"]
    parts = train_test_split(*given)
    assert [type(part) for part in parts] == [type(whole) for whole in given for _ in range(2)]
    test_texts, test_frame, rows, coo, csc, lists, _ = parts[1::2]
    assert test_texts == list(test_frame.index) == [texts[row] for row in rows.flat]
    assert lists == tuple(LISTS[row] for row in rows.flat)
    assert coo.toarray().tolist() == csc.toarray().tolist() == Y[rows[:, 0]].tolist()


def test_a_group_is_on_one_side():
    groups = np.random.default_rng(1).integers(40, size=200)
    *_, train, test = train_test_split(X, Y, groups, groups=groups)
    assert not set(train) & set(test)
    assert abs(len(test) - 50) <= 3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MultilabelStratifiedKFold(1), "n_splits"),
        (lambda: folds(Y[:3]), "n_splits=5 is more than the 3 rows"),
        (lambda: folds(None), "Y is None"),
        (lambda: folds(Y, groups=np.arange(200) % 2), "5 parts cannot be made from 2 groups"),
        (lambda: folds(Y, groups=[1, 2]), "groups must have the shape"),
        (lambda: folds(Y, groups=["a", None] * 100), "none missing"),
        (lambda: folds(sparse.csr_array([[0, 1], [0, 2]])), "2 in column 1, row 1"),
        (lambda: train_test_split(X[:5], Y), "inconsistent"),
        (lambda: train_test_split(X, Y, test_size=1.5), "test_size must be"),
        (lambda: train_test_split(X, Y, test_size=200), "0 training and 200 test rows"),
        (lambda: train_test_split(X, Y, test_size=0.6, train_size=0.6), "out of 200"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
