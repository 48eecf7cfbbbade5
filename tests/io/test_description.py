import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.metrics import matthews_corrcoef, mutual_info_score

from labelgraph.io import describe, read_dataset
from labelgraph.io.dataset import Dataset


@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix, lambda Y: 2 * np.array(Y) - 1])
def test_values_worked_by_hand(form):
    Y = [[1, 1, 0], [1, 1, 0], [1, 0, 0], [1, 0, 0], [0, 0, 0]]
    found = describe(form(Y), ["a", "b", "c"])
    assert (found.cardinality, found.density) == pytest.approx((1.2, 0.4))
    assert (found.distinct_sets, found.single_sets, found.empty_rows) == (3, 1, 1)
    assert (found.mean_imbalance, found.max_imbalance) == (1.5, 2)
    assert found.counts == {"a": 4, "b": 2, "c": 0}
    (pair,) = json.loads(json.dumps(found.to_dict()))["dependencies"]
    assert (pair["first"], pair["second"]) == ("a", "b")


@given(st.integers(0, 10_000), st.sampled_from([0, 0.3]))
def test_against_scikit_learn(seed, unknown_share):
    random = np.random.default_rng(seed)
    Y = np.where(random.random((12, 4)) < unknown_share, np.nan, random.random((12, 4)) < 0.4)
    known = ~np.isnan(Y)
    found = describe(Y, n_dependencies=2)
    assert found.distinct_sets == len(set(map(tuple, Y[known.all(axis=1)])))
    assert found.unknown_cells == (~known).sum()
    for a, b, information, correlation in found.dependencies:
        pair = Y[known[:, a] & known[:, b]][:, [a, b]].T
        assert information == pytest.approx(mutual_info_score(*pair))
        assert correlation == pytest.approx(matthews_corrcoef(*pair))


def test_a_huge_sparse_matrix_is_not_densified():
    found = describe(sparse.eye_array(200_000, format="csr"))
    assert (found.distinct_sets, found.cardinality) == (200_000, 1)


def test_a_dataset_gives_its_names(write):
    assert describe(read_dataset(write("t.csv", "x,t\n1,a|b\n"), "t")).counts == {"a": 1, "b": 1}


@pytest.mark.parametrize("Y", [np.zeros((0, 2)), [[0, 2]], sparse.csr_matrix([[0, 2]])])
def test_bad_labels_are_refused(Y):
    with pytest.raises(ValueError, match="Y has"):
        describe(Y)


def dataset(X, Y):
    return Dataset(X, np.asarray(Y), range(X.shape[1]), None, {"label_names": ["a", "b"]})


@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix, pd.DataFrame])
def test_copies_and_their_disagreements(form):
    X = form(np.array([[1, 0], [0, 1], [1, 0], [1, 0], [0, 0], [0, 1], [0, 0], [1, 1.0]]))
    Y = [[1, 0], [1, 1], [1, 0], [0, 1], [0, 0], [1, np.nan], [0, 1], [0, 0]]
    found = describe(dataset(X, Y))
    assert (found.copies, found.near_copies, found.conflicting_copies) == (4, 0, 2)
    assert "copies         4 of an earlier row (2 with other labels)" in repr(found)
    assert json.loads(json.dumps(found.to_dict()))["copies"] == 4
    for without_features in Y, dataset(form(np.zeros((8, 0))), Y):
        assert describe(without_features).copies is None


def test_noisy_copies_count_and_independent_rows_do_not():
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(300, 20)), rng.integers(2, size=(300, 2))
    assert describe(dataset(X, Y)).copies == 0
    noisy = np.vstack([X, X[:40] + rng.normal(0, 0.02, (40, 20)), X[:5]])
    found = describe(dataset(noisy, np.vstack([Y, Y[:40], 1 - Y[:5]])))
    assert (found.copies, found.near_copies, found.conflicting_copies) == (45, 40, 5)


def test_a_large_file_has_its_equal_rows_counted_without_scikit_learn(write):
    rows = "".join(f"the text of row {row % 25_000},a|b\n" for row in range(30_000))
    code = "import sys, labelgraph.cli as c; sys.exit(c.main() or 'sklearn' in sys.modules)"
    command = ["inspect", str(write("t.csv", "text,tags\n" + rows)), "--labels", "tags"]
    done = subprocess.run([sys.executable, "-c", code, *command], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "5,000 of an earlier row (0 with other labels; too many rows to seek" in done.stdout
