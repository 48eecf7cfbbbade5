import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.io import savemat
from sklearn.datasets import dump_svmlight_file

from labelgraph.io import read_chunks, read_dataset
from tests.io.files import equal, refused

X = np.array([[0.5, 0, 1.5, 0], [0, 1, 0, 0], [2, 0, 0, -1]])
Y = np.array([[1, 0], [0, 0], [1, 1]])
LIBSVM = "0 1:0.5 3:1.5\n 2:1\n# a remark\n0,1 1:2 4:-1\n\n"
EXTREME = "3 4 2\r\n0 0:0.5 2:1.5\r\n 1:1\r\n0,1 0:2 3:-1\r\n"


@pytest.mark.parametrize("text", [LIBSVM, EXTREME])
def test_pairs(write, text):
    dataset = read_dataset(write("t.txt", text), label_names=["a", "b"])
    assert dataset.X.format == "csr"
    assert dataset.label_names == ("a", "b")
    equal(dataset.X, X)
    equal(dataset.Y, Y)


@settings(max_examples=20)
@given(st.integers(0, 1000), st.booleans())
def test_whatever_scikit_learn_writes_comes_back(tmp_path_factory, seed, zero_based):
    random = np.random.default_rng(seed)
    features, labels = random.random((6, 3)) < 0.3, random.random((6, 3)) < 0.3
    features[-1] = labels[-1] = True
    path = tmp_path_factory.getbasetemp() / "round-trip.svm"
    dump_svmlight_file(
        features * 2.5, labels * 1, str(path), multilabel=True, zero_based=zero_based
    )
    dataset = read_dataset(path)
    equal(dataset.X, features * 2.5)
    equal(dataset.Y, labels)


def test_train_and_test_files_line_up(write):
    paths = write("a_train.svm", "0,1 0:1 2:3\n"), write("a_test.svm", "2 1:5 3:7\n")
    train, test = map(read_dataset, paths)
    equal(sparse.vstack([train.X, test.X]), [[1, 0, 3, 0], [0, 5, 0, 7]])
    equal(np.vstack([train.Y, test.Y]), [[1, 1, 0], [0, 0, 1]])


def test_chunks_get_the_training_width(write):
    train = read_dataset(write("t.svm", LIBSVM))
    with pytest.warns(UserWarning, match="past the 4"):
        narrow, wide = read_chunks(write("new.svm", " 1:3\n1,7 2:1 9:1\n"), train, chunk_rows=1)
    equal(narrow.X, [[3, 0, 0, 0]])
    equal(wide.X, [[0, 1, 0, 0]])
    equal(wide.Y, [[0, 1]])
    assert wide.unseen_tags == {"7": 1}
    refused(write("new.svm", "1 0:1\n"), "counts features from 1", like=train)


def test_a_huge_file_stays_sparse(write):
    dataset = read_dataset(write("t.txt", "3000 5000000 200000\n" + "0,7 4999999:1\n" * 3000))
    assert (dataset.X.shape, dataset.X.nnz) == ((3000, 5_000_000), 3000)
    assert (dataset.Y.shape, dataset.Y.nnz) == ((3000, 200_000), 6000)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LIBSVM + "1 2:tall\n", "line 6"),
        (LIBSVM + "1 3:1 2:1\n", "line 6.*sorted"),
        (LIBSVM + "-1 2:1\n", "line 6.*whole numbers"),
        (LIBSVM + "1 2:inf\n", "line 6.*not finite"),
        (LIBSVM + "1 2000000000:1\n", "line 6.*past the last"),
        (LIBSVM + "1 99999999999999999999:1\n", "line 6"),
        ("0 1:1\n1 1:2\n2 1:3\n" * 10, "multi-class"),
        (EXTREME.replace("3 4 2", "3 4000000000000 2"), "line 1: the header claims"),
        (EXTREME.replace("3 4 2", "4 4 2"), "claims 4 rows, but the file has 3"),
        (EXTREME.replace("3 4 2", "3 3 2"), "line 4.*past the last"),
        (EXTREME.replace("3 4 2", "3 4 1"), "line 4.*from 0 to 0"),
    ],
)
def test_faults_are_located(write, text, message):
    refused(write("t.txt", text), message)


def mat(tmp_path, variables):
    savemat(tmp_path / "t.mat", variables)
    return tmp_path / "t.mat"


@pytest.mark.parametrize(
    "variables",
    [
        {"X": X, "Y": Y},
        {"data": sparse.csc_matrix(X), "target": sparse.csc_matrix(Y.T * 1.0)},
        {"features": X.T, "labels": Y.T.astype(np.uint8)},
        {"train_data": X[:2], "train_target": 2 * Y[:2].T - 1}
        | {"test_data": X[2:], "test_target": 2 * Y[2:].T - 1},
    ],
)
def test_matlab(tmp_path, variables):
    dataset = read_dataset(mat(tmp_path, variables))
    equal(dataset.X, X)
    equal(dataset.Y, Y)
    assert sparse.issparse(dataset.X) == ("data" in variables)
    assert dataset.n_train == (2 if "train_data" in variables else None)
    _, last = read_chunks(mat(tmp_path, {"X": X}), dataset, chunk_rows=2)
    equal(last.X, X[2:])
    assert last.Y is None


def test_bad_matlab(tmp_path, write):
    refused(mat(tmp_path, {"A": X}), "found 'A'")
    refused(mat(tmp_path, {"X": X, "Y": np.ones((5, 2))}), "no size agrees")
    refused(mat(tmp_path, {"X": X, "Y": Y * 3}), "'Y', example 1, label 1: 3.*multi-class")
    refused(mat(tmp_path, {"X": "words", "Y": Y}), "not a matrix")
    whole = mat(tmp_path, {"X": X, "Y": Y}).read_bytes()
    for size in 0, 60, 150, len(whole) - 9:
        (tmp_path / "t.mat").write_bytes(whole[:size])
        refused(tmp_path / "t.mat", "not a sound MAT-file|cut short")


FROM_ONE = "1 1:0.5 3:1.5\n 2:1\n1,2 1:2 4:-1\n"


@pytest.mark.parametrize(("given", "names"), [(None, ("1", "2")), (["a", "b"], ("a", "b"))])
def test_labels_may_count_from_one(write, given, names):
    train = read_dataset(write("t.svm", FROM_ONE), label_names=given)
    assert train.label_names == names
    equal(train.Y, Y)
    (test,) = read_chunks(write("new.svm", "2 1:1\n0,1,3 1:1\n"), train)
    equal(test.Y, [[0, 1], [1, 0]])
    assert test.unseen_tags == {"0": 1, "3": 1}


def test_a_zero_in_the_other_half_counts(write):
    write("a_test.svm", "0 1:1\n")
    assert read_dataset(write("a_train.svm", FROM_ONE)).label_names == ("0", "1", "2")


def test_names_that_could_count_from_either_are_refused(write):
    path = write("t.svm", FROM_ONE)
    refused(path, "from 0 or from 1.* labels 1 to 2", label_names=["a", "b", "c"])
    refused(path, "2 labels, but 1 label_names", label_names=["a"])


@pytest.mark.parametrize(
    "first", ["0,1 qid:1 1:1e-5", "0,1 1:1E-5", "0,1\t1:+1.0E-05#remark", "0,1 # none\n1 1:1E-5"]
)
def test_a_first_line_is_not_taken_for_csv(write, first):
    data = read_dataset(write("t.txt", f"{first}\n0 2:1\n"))
    assert data.schema["format"] == "libsvm" and data.X[-2, 0] == 1e-5


@pytest.mark.parametrize(
    "names",
    ["X Y X_test Y_test", "data target test_data test_target", "X Y Xt Yt", "Xtr Ytr Xte Yte"],
)
def test_the_parts_of_a_mat_file_are_stacked(tmp_path, names):
    # The test part's labels are square, so only the training part shows which way they lie.
    for turn in np.asarray, np.transpose:
        parts = X, turn(Y), X[1:] + 1, turn([[1, 1], [0, 1]])
        dataset = read_dataset(mat(tmp_path, dict(zip(names.split(), parts, strict=True))))
        equal(dataset.X, [*X, *X[1:] + 1])
        equal(dataset.Y, [*Y, [1, 1], [0, 1]])
        assert dataset.n_train == 3


def test_other_parts_of_a_mat_file(tmp_path):
    halves = {"X_train": X[:1], "Y_train": Y[:1], "X_test": X[2:], "Y_test": Y[2:]}
    whole = {"X": X, "Y": Y, "labels_names": "a b"}
    dataset = read_dataset(mat(tmp_path, halves | whole | {"X_val": X[1:2], "Y_val": Y[1:2]}))
    equal(dataset.X, X)
    assert dataset.n_train == 2
    refused(mat(tmp_path, halves | whole), "unclear which rows")

    unlabelled = mat(tmp_path, whole | {"X_test": X[:1]})
    with pytest.warns(UserWarning, match="'X_test' has no labels"):
        equal(read_dataset(unlabelled).X, X)
    equal(read_dataset(unlabelled, like=dataset).Y, [*Y, [np.nan, np.nan]])
