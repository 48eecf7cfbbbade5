"""Finding copies, clusters and stretches of time, and keeping them in one fold."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

from labelgraph.splits.inner import inner_folds, related_rows
from labelgraph.splits.related import neighbour_graph
from labelgraph.splits.related.copies import find_relatives, joined
from tests.learners.related_data import copied, in_time, independent, labels_for


@pytest.fixture
def generator():
    return np.random.default_rng(0)


@pytest.mark.parametrize("thorough", [False, True])
@pytest.mark.parametrize("noise", [0, 0.05])
@pytest.mark.parametrize("n_features", [8, 300])
def test_copies_are_found_on_any_scale(n_features, noise, thorough, generator):
    X, Y = independent(200, n_features, 1, generator)
    X *= 10.0 ** generator.integers(-6, 7, n_features)
    X, Y, rows = copied(X, Y, generator.integers(1, 6, 200), noise, generator)
    assert adjusted_rand_score(rows, find_relatives(X, Y, thorough).copies) > 0.98


def test_many_rows_are_searched_in_cells(generator, monkeypatch):
    monkeypatch.setattr(neighbour_graph, "CELL_SIZE", 100)
    monkeypatch.setattr(neighbour_graph, "FEW_VECTORS", 400)
    X, Y, rows = copied(*independent(700, 10, 1, generator), 3, 0.03, generator)
    assert adjusted_rand_score(rows, find_relatives(X, Y).copies) > 0.95


@pytest.mark.parametrize("convert", [np.array, lambda texts: pd.DataFrame({"text": texts})])
def test_a_text_with_a_word_more_is_a_copy(convert, generator):
    texts = [
        " ".join(f"w{word}" for word in row) for row in generator.integers(900, size=(150, 25))
    ]
    found = find_relatives(convert(np.array([*texts, *(f"{text} w1" for text in texts)], object)))
    assert adjusted_rand_score(np.arange(300) % 150, found.copies) > 0.98


@pytest.mark.parametrize("order", ["random", "by label", "by feature"])
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_independent_rows_have_no_relatives(convert, order, generator):
    X, Y = independent(600, 10, 2, generator)
    rows = {"random": np.arange(600), "by label": np.lexsort(Y.T), "by feature": X[:, 0].argsort()}
    assert related_rows(convert(X[rows[order]]), Y[rows[order]]).max() >= 590


def test_rows_in_time_are_cut_into_stretches(generator):
    groups = related_rows(*in_time(1000, 20, generator))
    assert_array_equal(np.unique(groups), np.arange(10))
    assert np.count_nonzero(np.diff(groups)) < 20


@pytest.mark.parametrize(("times", "noise"), [(10, 0), (25, 0), (25, 0.03)])
def test_many_copies_of_an_item_are_no_category(times, noise, generator):
    X, Y, rows = copied(*independent(60, 10, 1, generator), times, noise, generator)
    found = find_relatives(X, Y ^ (generator.random(Y.shape) < 0.05))
    assert (
        adjusted_rand_score(rows, found.together)
        == adjusted_rand_score(rows, found.true_copies)
        == 1
    )


@pytest.mark.parametrize("n_shops", [10, 60, 200])
@pytest.mark.parametrize("one_hot", [False, True])
def test_rows_sorted_by_a_category_are_not_in_time(one_hot, n_shops, generator):
    shops, X = np.arange(1200) * n_shops // 1200, generator.normal(size=(1200, 3))
    Y = labels_for(generator.normal(size=(n_shops, 4))[shops], 3, generator)
    table = pd.DataFrame(X).add_prefix("x").assign(shop=[f"shop{shop}" for shop in shops])
    assert related_rows(pd.get_dummies(table).to_numpy(float) if one_hot else table, Y).max() > 200


@pytest.mark.parametrize("one_label_each", [False, True])
def test_rows_filed_by_label_and_by_an_unnamed_subclass_are_not_in_time(one_label_each, generator):
    subclasses = np.arange(1280) // 20
    sets = np.eye(16, dtype=int) if one_label_each else np.arange(16)[:, None] >> np.arange(4) & 1
    X = 0.7 * generator.normal(size=(64, 8))[subclasses] + generator.normal(size=(1280, 8))
    assert related_rows(X, sets[subclasses // 4]).max() > 200


@pytest.mark.parametrize("is_filed", [False, True])
def test_small_classes_below_common_parents_are_neither_clusters_nor_time(is_filed, generator):
    species = np.arange(600) // 5 if is_filed else generator.permutation(600) // 5
    X = generator.normal(size=(120, 10))[species] + 0.6 * generator.normal(size=(600, 10))
    genus, family = np.eye(12)[species % 12], np.eye(3)[species % 3]
    Y = np.c_[np.eye(120)[species], genus, family].astype(np.int8)
    assert find_relatives(X, Y, thorough=True).groups.max() > 540
    X, Y, rows = copied(X, Y, 2, 0.02, generator)
    copies = pd.Series(find_relatives(X, Y, thorough=True).copies)
    assert copies.groupby(rows).nunique().max() == 1


def test_two_columns_that_say_the_same_identify_no_item(generator):
    (X, Y), ages = independent(1000, 4, 2, generator), generator.integers(200, size=1000)
    assert related_rows(np.c_[X[:, 0], ages, 2000 - ages], Y).max() > 900


def test_a_category_is_not_held_out_as_a_whole(generator):
    X = np.eye(6)[generator.integers(6, size=600)]
    folds = inner_folds(X, (generator.random((600, 3)) < 0.3).astype(np.int8), 5, 0)
    assert all(X[folds == fold].any(axis=0).all() for fold in range(5))


def test_folds_keep_copies_and_groups_together_and_are_stratified(generator):
    X, Y, rows = copied(*independent(200, 8, 1, generator), 3, 0.02, generator)
    groups = np.where(rows < 100, rows // 2, 50 + np.cumsum(rows >= 100) - 1)
    folds = inner_folds(X, Y, 5, 0, groups)
    for together in rows, groups:
        assert pd.Series(folds).groupby(together).nunique().max() == 1
    assert np.ptp(pd.DataFrame(Y).groupby(folds).mean().to_numpy(), axis=0).max() < 0.1


def test_a_common_row_cannot_tie_all_groups_together():
    groups, links = np.arange(100) // 5, np.where(np.arange(100) % 5, np.arange(100), 0)
    assert np.bincount(joined(groups, links)).max() == 25
