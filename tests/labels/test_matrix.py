import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.preprocessing import MultiLabelBinarizer

from labelgraph.labels.matrix import as_label_matrix, as_sparse_labels, labels_on

Y = np.array([[1, 0, 1], [0, 0, 0], [0, 1, 1]])
ABC = ("a", "b", "c")
TAGS = [["c", "a"], [], ["b", "c"]]


@pytest.mark.parametrize(
    ("form", "names"),
    [
        (Y, None),
        (np.asfortranarray(Y, dtype=bool), None),
        (np.asfortranarray(2.0 * Y - 1), None),
        (Y.astype(object), None),
        (Y.tolist(), None),
        (list(Y), None),
        (sparse.csc_matrix(Y), None),
        (sparse.coo_array(2 * Y - 1), None),
        (pd.DataFrame(Y, columns=ABC), ABC),
        (pd.DataFrame(Y, columns=ABC).astype({"a": "boolean", "b": "Int8"}), ABC),
        (pd.DataFrame(Y, columns=ABC).astype(pd.SparseDtype("int8", 0)), ABC),
        (pd.DataFrame(Y, columns=ABC).astype(pd.SparseDtype("int8", 1)), ABC),
        (pd.DataFrame(Y, columns=["a", "b", "sparse"]), ("a", "b", "sparse")),
        (TAGS, ABC),
        (pd.Series(map(set, TAGS), index=[5, 3, 1]), ABC),
        ([[3, 7], [], [5, 7]], (3, 5, 7)),
    ],
)
def test_every_form_reads_the_same(form, names):
    matrix, found = as_label_matrix(form)
    assert (matrix.tolist(), found) == (Y.tolist(), names)
    assert matrix.dtype == np.int8
    assert matrix.flags.c_contiguous
    stored, found = as_sparse_labels(form)
    assert (stored.toarray().tolist(), found) == (Y.tolist(), names)
    assert (type(stored), stored.dtype, stored.nnz) == (sparse.csr_array, np.int8, Y.sum())
    assert stored.has_canonical_format


@given(st.lists(st.sets(st.text("abc", max_size=2)), min_size=1).filter(any))
def test_names_are_encoded_as_by_scikit_learn(rows):
    binarizer = MultiLabelBinarizer()
    matrix, names = as_label_matrix(rows)
    np.testing.assert_array_equal(matrix, binarizer.fit_transform(rows))
    assert names == tuple(binarizer.classes_)


def test_known_labels_set_the_columns():
    for form in TAGS, pd.DataFrame(Y, columns=ABC):
        matrix, names = as_label_matrix(form, labels=["c", "a", "b"])
        assert (matrix.tolist(), names) == (Y[:, [2, 0, 1]].tolist(), ("c", "a", "b"))
    assert as_label_matrix([[], []], labels=ABC)[0].tolist() == [[0, 0, 0]] * 2
    assert as_label_matrix([], labels=ABC)[0].shape == (0, 3)


@pytest.mark.parametrize(
    "form",
    [
        [[1, np.nan], [0, 1]],
        [[1, None], [-1, 1]],
        pd.DataFrame([[True, pd.NA], [False, True]], dtype="boolean"),
        sparse.csr_array([[1, np.nan], [0, 1]]),
    ],
)
def test_missing_cells(form):
    assert as_label_matrix(form, allow_missing=True)[0].tolist() == [[1, -1], [0, 1]]
    assert as_sparse_labels(form, allow_missing=True)[0].data.tolist() == [1, -1, 1]
    with pytest.raises(ValueError, match="column 1, row 0: missing"):
        as_label_matrix(form)


@pytest.mark.parametrize(
    ("form", "labels", "message"),
    [
        ([[0, 1], [2, 0]], None, "2 in column 0, row 1"),
        (np.array([[0, 257]]), None, "257 in column 1"),
        (pd.DataFrame({"a": [0, 1], "b": [0.5, 1]}), None, "0.5 in column 'b', row 0"),
        (pd.DataFrame({"a": [0, 1], "b": ["x", "1"]}), None, "'x' in column 'b', row 0"),
        (sparse.coo_array(([1, 1], ([0, 0], [1, 1]))), None, "2 in column 1, row 0"),
        ([[0, 1], [-1, 1]], None, "also has zeros"),
        (sparse.csr_array([[0, 1], [-1, 1]]), None, "-1 in column 0, row 1: Y also has zeros"),
        (["cat", "dog"], None, "row 0 is the bare value 'cat'"),
        (pd.Series([["a"], np.nan]), None, "row 1 is the bare value nan"),
        (np.array([0, 1]), None, r"shape \(2,\)"),
        (np.zeros((2, 0)), None, "no label columns"),
        ([[[0], [1]]], None, "further lists"),
        ([[0, 1, 1], [0, 1]], None, "Row 1 of Y has 2 values"),
        ([["a"], ["b", None]], None, "Row 1 of Y has None"),
        ([["a"], [1]], None, "of one type"),
        ([["sea"], ["snad"]], ["sea", "sand"], "'snad' in row 1 of Y; the nearest is 'sand'"),
        (Y, ["a", "b"], "3 columns"),
        (pd.DataFrame(Y, columns=list("abd")), ABC, "missing: 'c'; unexpected: 'd'"),
        (pd.DataFrame(Y, columns=list("aab")), None, "repeated: 'a'"),
    ],
)
def test_refusals(form, labels, message):
    for read in as_label_matrix, as_sparse_labels:
        with pytest.raises(ValueError, match=message):
            read(form, labels=labels)


def test_sparse_labels_are_not_filled_in():
    n = 100_000
    for form in sparse.eye_array(n), [{label} for label in range(n)]:
        assert (as_sparse_labels(form)[0] != sparse.eye_array(n)).nnz == 0


@pytest.mark.parametrize(
    "form", [np.ndarray.tolist, np.asarray, pd.DataFrame, list, lambda a: pd.Series(a.tolist())]
)
@pytest.mark.parametrize(
    "words",
    [("0", "1"), ("0.0", "1.0"), ("False", "True"), ("no", "YES"), ("-1", "+1"), (b"0", b" 1")],
)
def test_cells_may_be_strings(form, words):
    for matrix in Y, np.array([[0, 1], [1, 0]]):
        entries = form(np.array(words)[matrix])
        np.testing.assert_array_equal(as_label_matrix(entries)[0], matrix)
        np.testing.assert_array_equal(labels_on(entries)[0].toarray(), matrix)


def test_strings_may_be_missing_or_mixed_with_numbers():
    rows = [["1", "nan", 0], ["", True, "0"], [None, "0", "0"]]
    expected = [[1, -1, 0], [-1, 1, 0], [-1, 0, 0]]
    assert as_label_matrix(rows, allow_missing=True)[0].tolist() == expected


@pytest.mark.parametrize(
    "rows",
    [
        [["0"], ["1"], ["0", "1"]],
        [["0"], ["1"]],
        [["0", "1"], ["1", "2"]],
        [["0", "1"], ["-1", "0"]],
        [["1", "7", "7"], ["3", "4", "5"]],
        [["t", "n"], ["y", "f"]],
        [{"0", "1"}, {"1", "0"}],
    ],
)
def test_names_may_look_like_cells(rows):
    binarizer = MultiLabelBinarizer()
    matrix, names = as_label_matrix(rows)
    np.testing.assert_array_equal(matrix, binarizer.fit_transform(rows))
    assert names == tuple(binarizer.classes_)


def test_known_labels_settle_a_short_row_of_strings():
    assert as_label_matrix([["0", "1"]], labels=["0", "1"])[0].tolist() == [[1, 1]]
    assert as_label_matrix([["0", "1"]], labels=["a", "b"])[0].tolist() == [[0, 1]]
    assert as_label_matrix([["0"], ["1"]], labels=1)[0].tolist() == [[0], [1]]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([["0", "0", "1"], ["0", "x", "1"]], "'x' in column 1, row 1"),
        ([["0", "0", "1"], ["0", "2", "1"]], "'2' in column 1, row 1"),
        ([["0", "0", "1"], ["0", "1"]], "Row 1 of Y has 2 values"),
    ],
)
def test_a_spoilt_matrix_of_strings_is_not_taken_for_names(rows, message):
    with pytest.raises(ValueError, match=message):
        as_label_matrix(rows)
