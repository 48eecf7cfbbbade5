"""Arrow reads regular text, and a row-by-row parser the rest. They must never disagree."""

import json
import warnings
from contextlib import ExitStack
from unittest.mock import patch

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from labelgraph.io import DataFileError, read_chunks, read_dataset
from labelgraph.io.formats.arff.rows import RowReader
from labelgraph.preprocessing import conventions
from tests.io.files import equal, refused

ARROW = [f"labelgraph.io.formats.{name}._regular_frame" for name in ("csv", "json")]
ARFF = "@relation 't: -C 1'\n@attribute a {1,0}\n@attribute x numeric\n@attribute c {u,v}\n@data\n"


def outcome(path, **options):
    try:
        with warnings.catch_warnings(action="ignore"):
            data = read_dataset(path, **options)
    except DataFileError as error:
        return str(error).split(":")[:2]
    X = data.X.toarray() if sparse.issparse(data.X) else data.X
    return pd.DataFrame(X).to_csv(), str(data.Y.tolist()), data.ids.to_csv(), data.schema["columns"]


def assert_alike(folder, name, text, **options):
    path = folder.getbasetemp() / name
    path.write_text(text, "utf-8")
    fast = outcome(path, **options)
    with ExitStack() as slow:
        for target in [*ARROW, "labelgraph.io.formats.arff.rows.RowReader._bare"]:
            slow.enter_context(patch(target, return_value=None))
        slow.enter_context(patch.object(conventions, "_marked_numbers", return_value=(None, "")))
        assert fast == outcome(path, **options)


def lines_of(row, *odd):
    return st.lists(st.one_of(row, row, row, st.sampled_from(odd)), min_size=1, max_size=5)


NUMBERS = ["1", "-2", "", "1.5", "1,5", "1.234", "1,234", "1.234,5", " 3", "NA", "1e3", ",5", "nan"]
TEXTS = ["b", "", '"b;c"', '"b\nc"', '"b""c"', ' "b"', 'b"c', '"b"c', '"', "é b"]
CSV_ROW = st.tuples(*map(st.sampled_from, [NUMBERS, NUMBERS, TEXTS, "01"])).map(";".join)


@settings(max_examples=40)
@given(lines_of(CSV_ROW, "", ";;;", "x;y;t;a", "1;2", "1;2;b;0;"), st.sampled_from([None, *".,"]))
def test_csv(tmp_path_factory, lines, decimal):
    text = "\n".join(["x;y;t;a", *lines])
    assert_alike(tmp_path_factory, "t.csv", text, labels=["a"], decimal=decimal)


VALUES = st.sampled_from(
    [None, 1, 2, 2**60 + 1, 2**70, 1.0, 2.5, "2024-01-02", "b", {"k": 1}, True]
)
TAGS = st.sampled_from([None, [], ["p"], ["p", "q"], [1, 2], "p|q"])
OBJECT = st.fixed_dictionaries({"x": st.integers(0, 3), "tags": TAGS}, optional={"id": VALUES})


@settings(max_examples=40)
@given(lines_of(OBJECT.map(json.dumps), "", "null", '{"x": 1', '{"x": 1}{"x": 2}'))
def test_json_lines(tmp_path_factory, lines):
    with patch("labelgraph.io.formats.json._SAMPLE_LINES", 2):
        assert_alike(tmp_path_factory, "t.jsonl", "\n".join(lines), labels="tags")


WORDS = st.sampled_from(["0", "1", "?", "2.5", "u", "v", "'v'", "1e-2"])
DENSE = st.tuples(st.sampled_from("01?"), WORDS, st.sampled_from("uv?w")).map(",".join)
ENTRIES = st.sampled_from(["0 0", "0 1", "1 2.5", "1 ?", "1 u", "2 v", " 2 u ", "2 1", "3 1", "1"])
SPARSE = st.lists(ENTRIES, max_size=3).map(lambda entries: "{" + ",".join(entries) + "}")


@settings(max_examples=40)
@given(lines_of(DENSE, "", "% c", "1,2", "{1 2}", "0, 1, u") | lines_of(SPARSE, "{ }", "{1 2,}"))
def test_arff(tmp_path_factory, lines):
    assert_alike(tmp_path_factory, "t.arff", ARFF + "\n".join(lines))


@pytest.mark.parametrize(
    ("name", "text", "labels"),
    [
        ("t.csv", 'x;y;t;a\r\n1,5;;"b;\r\n""c""";0\r\n2;3;d e;1\r\n\r\n', ["a"]),
        ("t.tsv", 'x\tt\ta\n1\t"so" it is\t0\n2\tb\t1\n', ["a"]),
        ("t.jsonl", '{"x": {"y": 1.5}, "tags": ["p", "q"]}\n{"tags": []}\n', "tags"),
        ("t.arff", ARFF + "1,2.5,u\n% c\n0, ?, v\n", None),
        ("t.arff", ARFF + "{0 0,1 2.5}\n{}\n", None),
    ],
)
def test_clean_files_are_never_read_row_by_row(write, name, text, labels):
    with (
        patch("labelgraph.io.formats.csv.frames_of", side_effect=AssertionError),
        patch("labelgraph.io.formats.json._SAMPLE_LINES", 1),
        patch("labelgraph.io.formats.json.json.loads", wraps=json.loads) as loads,
        patch.object(RowReader, "_parsed", side_effect=AssertionError),
        patch.object(conventions, "split_quantities", side_effect=AssertionError),
    ):
        assert len(read_dataset(write(name, text), labels).Y) == 2
    assert loads.call_count <= 1


def test_a_cell_may_span_batches_and_later_lines_keep_their_numbers(write):
    text = 'x,t,a\n1,b,0\n2,"c\nd\ne",1\n3,"f\ng",0\n4,h,1\n'
    data = read_dataset(write("t.csv", text), ["a"], kinds={"t": "text"})
    for size in 1, 2, 3, 6:
        chunks = read_chunks(write("t.csv", text), data, size)
        assert pd.concat(c.X for c in chunks)["t"].tolist() == ["b", "c\nd\ne", "f\ng", "h"]
        with pytest.raises(DataFileError, match="line 9, column 'x'"):
            list(read_chunks(write("bad.csv", text + "tall,i,0\n"), data, size))


def test_long_ids_survive_batches_of_different_types(write):
    n_rows, long = 10_000, 2**60 + 1
    text = f'{{"id": {long}, "x": 1, "a": 0}}\n' * n_rows + '{"x": 2.5, "a": 1, "z": 3}\n'
    data = read_dataset(write("t.jsonl", text), ["a"], kinds={"id": "id"})
    assert data.ids["id"].tolist() == [str(long)] * n_rows + [""]
    equal(data.X[-2:], [[1, float("nan")], [2.5, 3]])


def test_a_long_id_below_floats_is_not_rounded(write):
    text = '{"id": 1.0, "x": 1, "a": 0}\n' * 60 + f'{{"id": {2**60 + 1}, "x": 2, "a": 1}}'
    data = read_dataset(write("t.jsonl", text), ["a"], kinds={"id": "id"})
    assert data.ids["id"].tolist()[-2:] == ["1", str(2**60 + 1)]


def test_json_numbers_keep_their_values_beside_decimal_commas(write):
    text = '{"x": 1.234, "y": "NA", "a": 0}\n{"x": "1,5", "y": 5.678, "a": 1}'
    equal(read_dataset(write("t.jsonl", text), ["a"]).X, [[1.234, float("nan")], [1.5, 5.678]])


def test_a_byte_order_mark_that_starts_a_batch_is_read_as_elsewhere(tmp_path_factory):
    assert_alike(tmp_path_factory, "t.csv", "t,a\n\ufeffu,0\nu,1\nu,1\n", labels=["a"])


@pytest.mark.parametrize("row", ["1,2,u,{3}", "{1 2}, {0.5}"])
def test_instance_weights_are_refused_by_name(write, row):
    refused(write("t.arff", ARFF + row), "line 6: .* instance weight")


def test_numeric_ids_too_long_for_a_float_are_reported(write):
    text = ARFF.replace("x numeric", "id numeric") + f"0,{2**60 + 1},u\n1,{2**61},v\n"
    with pytest.warns(UserWarning, match="ids in 'id' .* may be rounded"):
        assert read_dataset(write("t.arff", text)).feature_names == ("c=u", "c=v")


def test_a_vector_that_starts_with_a_whole_number_is_refused_by_both(tmp_path_factory):
    assert_alike(tmp_path_factory, "t.jsonl", '{"v": [0, 2.5], "a": 0}', labels=["a"])
