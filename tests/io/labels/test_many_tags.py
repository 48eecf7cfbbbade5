"""Files with so many tags that Y is sparse, and dropping the rare ones."""

import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import savemat

from labelgraph import DataFileError, describe, read_chunks, read_dataset, train_test_split
from labelgraph._base.limits import MEMORY_VARIABLE
from labelgraph.graph.ancestry import with_ancestors
from labelgraph.labels import matrix
from labelgraph.labels.matrix import as_label_matrix

N, L = 24, 30
NAMES = [f"tag{j:02}" for j in range(L)]
Y = np.eye(N, L) + np.eye(N, L, 6)
Y[::2, 0] = 1
SETS = [[NAMES[j] for j in np.flatnonzero(row)] for row in Y]
PAIRS = [(row, tag) for row, tags in enumerate(SETS) for tag in tags]
ROWS = pd.DataFrame({"id": [f"r{row}" for row in range(N)], "x": np.arange(N) / 7})
PARTLY = np.where(np.arange(N)[:, None] == 10, np.nan, Y)


@pytest.fixture
def all_is_large(monkeypatch):
    monkeypatch.setattr(matrix, "MOST_CELLS", 0)
    monkeypatch.setattr(matrix, "MOST_CELLS_OF_MANY_LABELS", 0)


def csv(folder, table, name="t.csv"):
    table.to_csv(folder / name, index=False)
    return folder / name


def lines(folder, name, texts):
    (folder / name).write_text("\n".join(texts) + "\n")
    return folder / name


def tagged(folder, cells=None, **more):
    return csv(folder, ROWS.assign(tags=cells or list(map("|".join, SETS)), **more))


def long_table(folder, **more):
    rows, tags = map(list, zip(*PAIRS, strict=True))
    return csv(folder, ROWS.iloc[rows].assign(tags=tags, **more))


def numbers(row):
    return ",".join(map(str, np.flatnonzero(row)))


def matlab(folder):
    savemat(folder / "t.mat", {"X": np.ones((N, 2)), "Y": sparse.csc_matrix(PARTLY)})
    return folder / "t.mat"


def in_second_file(folder):
    csv(folder, ROWS[["id"]].assign(tags=list(map("|".join, SETS))).drop(10), "labels.csv")
    return csv(folder, ROWS)


def objects(folder):
    cells = [dict.fromkeys(tags, 0.9) | {NAMES[-1 - (NAMES[-1] in tags)]: 0.1} for tags in SETS]
    return lines(folder, "t.jsonl", [json.dumps({"x": 0.5, "tags": cell}) for cell in cells])


def with_unknown_row(folder):
    return tagged(folder, ["?" if row == 10 else "|".join(tags) for row, tags in enumerate(SETS)])


TAGS, NAMED = {"labels": "tags"}, {"labels": "tags", "label_names": NAMES}
#: How to write the file, how to read it, and the labels that it has.
LAYOUTS = {
    "tags": (tagged, TAGS, Y),
    "unknown row": (with_unknown_row, NAMED, PARTLY),
    "numbers": (lambda f: tagged(f, list(map(numbers, Y))), NAMED, Y),
    "reviewed": (
        lambda f: tagged(f, answer=["ignore" if row == 10 else "accept" for row in range(N)]),
        TAGS,
        PARTLY,
    ),
    "long": (long_table, TAGS, Y),
    "long with verdicts": (lambda f: long_table(f, yes=1), {"labels": ["tags", "yes"]}, Y),
    "objects": (objects, NAMED | {"label_threshold": 0.5}, Y),
    "second file": (in_second_file, {"labels": "labels.csv", "label_names": NAMES}, PARTLY),
    "fastText": (
        lambda f: lines(f, "t.txt", [" ".join(f"__label__{t}" for t in s) + " a b" for s in SETS]),
        {},
        Y,
    ),
    "LIBSVM": (lambda f: lines(f, "t.svm", [f"{numbers(row)} 1:1" for row in Y]), {}, Y),
    "MATLAB": (matlab, {}, PARTLY),
}


@pytest.mark.filterwarnings("ignore:The file of labels lacks")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_labels_sparsely(tmp_path, all_is_large, layout):
    write, options, expected = LAYOUTS[layout]
    data = read_dataset(path := write(tmp_path), **options)
    again = read_dataset(path, "labels.csv" if layout == "second file" else None, like=data)
    for found in data.Y, again.Y:
        assert isinstance(found, sparse.csr_array) and found.has_canonical_format
        assert found.dtype == (np.int8 if expected is Y else np.float64)
        np.testing.assert_array_equal(found.toarray(), expected)
    np.testing.assert_array_equal(data.Y_frame.to_numpy(), expected)
    cells, names = as_label_matrix(data.Y_frame, allow_missing=True)
    assert (cells == np.nan_to_num(expected, nan=-1)).all() and names == data.label_names
    assert describe(data.Y).to_dict() == describe(expected).to_dict()


@pytest.mark.filterwarnings("ignore:.*unseen or too rare")
@pytest.mark.parametrize("layout", ["tags", "numbers", "long", "objects", "LIBSVM"])
@pytest.mark.parametrize("most_cells", [0, 2**29])
def test_rare_labels_are_dropped_from_later_files_too(tmp_path, monkeypatch, layout, most_cells):
    monkeypatch.setattr(matrix, "MOST_CELLS", most_cells)
    write, options, _ = LAYOUTS[layout]
    whole, kept = read_dataset(path := write(tmp_path), **options), Y.sum(axis=0) >= 2
    data = read_dataset(path, **options, min_count=2)
    later = read_dataset(path, like=json.loads(json.dumps(data.schema)))
    for each in data, later:
        assert each.label_names == tuple(np.array(whole.label_names)[kept])
        np.testing.assert_array_equal(each.Y_frame.to_numpy(), Y[:, kept])
    assert later.unseen_tags == dict.fromkeys(np.array(whole.label_names)[~kept], 1)
    assert later.n_unseen.tolist() == Y[:, ~kept].sum(axis=1).tolist()


def test_min_count_counts_over_all_files_and_prunes_the_taxonomy(tmp_path):
    first = lines(tmp_path, "a.csv", ["x,tags", "1.5,a/b|c", "2.5,a/d|e/f"])
    second = lines(tmp_path, "b.csv", ["x,tags", "3.5,a/b|g", "4.5,g"])
    data = read_dataset([first, second], "tags", path_separator="/", min_count=2)
    assert (data.label_names, data.hierarchy) == (("a", "a/b", "g"), {"a": ["a/b"]})
    with pytest.warns(UserWarning, match="too rare in training are left out: 'a/d'"):
        later = read_dataset(first, like=data)
    assert later.Y.tolist() == [[1, 1, 0], [1, 0, 0]] and later.n_unseen.tolist() == [1, 3]
    with pytest.raises(ValueError, match="leaves no label: the most frequent, 'a', is in 2 rows"):
        read_dataset(first, "tags", path_separator="/", min_count=3)
    with pytest.raises(ValueError, match="whole number above 0"):
        read_dataset(first, "tags", min_count=0.5)


def test_a_later_file_widens_sparse_labels(tmp_path, all_is_large):
    more = lines(tmp_path, "more.csv", ["id,x,tags", "s1,0.5,tag00|new"])
    data = read_dataset([with_unknown_row(tmp_path), more], "tags")
    expected = np.pad(PARTLY[:, np.nansum(PARTLY, axis=0) > 0], [(0, 1), (0, 1)])
    expected[10, -1], expected[-1, [0, -1]] = np.nan, 1
    np.testing.assert_array_equal(data.Y.toarray(), expected)


@pytest.mark.parametrize(("kind", "yes"), [("{0,1}", "1"), ("numeric", "1"), ("{no,yes}", "yes")])
def test_many_label_attributes_of_a_sparse_arff_file(tmp_path, all_is_large, kind, yes):
    header = ["@relation 'r: -C -1001'", "@attribute x numeric"]
    header += [f"@attribute y{j} {kind}" for j in range(1001)]
    rows = [f"{{0 0.5,1 {yes},1001 {yes}}}", "{3 ?}", f"{{0 2,3 {yes}}}"]
    data = read_dataset(path := lines(tmp_path, "t.arff", [*header, "@data", *rows]))
    expected = np.zeros((3, 1001))
    expected[[0, 0, 1, 2], [0, 1000, 2, 2]] = 1, 1, np.nan, 1
    np.testing.assert_array_equal(data.Y.toarray(), expected)
    assert data.X.toarray().tolist() == [[0.5], [0], [2]] and data.label_names[-1] == "y1000"
    chunks = [chunk.Y.toarray() for chunk in read_chunks(path, data, 2)]
    np.testing.assert_array_equal(np.vstack(chunks), expected)


def test_among_many_tags_with_a_comma_one_may_have_known_parts(tmp_path):
    cells = [f"Town{row}, Land|tag{row % 20:02}" for row in range(120)]
    cells += ["Paris|Texas", "Rome|Ohio", "Paris, Texas"]
    data = read_dataset(csv(tmp_path, pd.DataFrame({"x": 0.5, "tags": cells})), "tags")
    assert "Paris, Texas" in data.label_names
    new = csv(tmp_path, pd.DataFrame({"x": 0.5, "tags": ["Rome, Ohio|tag01"]}), "new.csv")
    assert next(read_chunks(new, data)).unseen_tags == {"Rome, Ohio": 1}
    slips = [f"tag00, tag{row:02}" for row in range(1, 9)]
    with pytest.raises(DataFileError, match="may be several tags"):
        read_dataset(csv(tmp_path, pd.DataFrame({"x": 0.5, "tags": cells + slips})), "tags")


@pytest.mark.filterwarnings("ignore:Labels missing")
def test_a_sparse_frame_is_split_as_a_dense_one(tmp_path, all_is_large):
    frame = read_dataset(with_unknown_row(tmp_path), **NAMED).Y_frame
    found, expected = (train_test_split(ROWS, Y)[2:] for Y in (frame, frame.sparse.to_dense()))
    for own, other in zip(found, expected, strict=True):
        pd.testing.assert_frame_equal(own.sparse.to_dense(), other)


def test_ancestors_of_sparse_labels():
    rng = np.random.default_rng(0)
    edges = np.argwhere(np.triu(rng.random((12, 12)) < 0.2, 1))
    cells = rng.choice(np.int8([0, 1, -1]), (200, 12), p=[0.3, 0.1, 0.6])
    found = with_ancestors(edges, sparse.csr_array(cells))
    assert found.dtype == np.int8 and (found.toarray() == with_ancestors(edges, cells)).all()


def test_unknown_rows_that_cannot_be_held_are_refused(tmp_path, all_is_large, monkeypatch):
    path = with_unknown_row(tmp_path)
    schema = read_dataset(path, "tags").schema
    monkeypatch.setenv(MEMORY_VARIABLE, "1e-7")
    with pytest.raises(DataFileError, match=r"unknown cells of 1 rows.*whose labels are known"):
        read_dataset(path, "tags")
    assert next(read_chunks(path, schema, partial_labels=True)).Y[[10]].nnz == 0


def test_memory_stays_far_below_rows_times_labels(tmp_path):
    n = 6000
    tags = [f"t{row}|a{row % 9}" for row in range(n)]
    path = csv(tmp_path, pd.DataFrame({"x": np.arange(n) % 5, "tags": tags}))
    tracemalloc.start()
    try:
        data = read_dataset(path, "tags")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert data.Y.shape == (n, n + 9) and peak < n * n / 5
