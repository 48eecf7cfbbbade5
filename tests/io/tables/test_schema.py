import json

import numpy as np
import pandas as pd
import pytest

from labelgraph import LabelGraphClassifier
from labelgraph.io import DataFileError, read_chunks, read_dataset
from labelgraph.preprocessing.table_encoder import TableEncoder
from tests.io.files import equal, kinds, refused

nan = np.nan


def column(write, cells, name="x", separator=",", **options):
    """Read a table of one feature, with a constant one beside it."""
    rows = [[name, "k", "a"], *([f'"{cell}"', "1", "0"] for cell in cells)]
    return read_dataset(write("t.csv", "\n".join(map(separator.join, rows))), ["a"], **options)


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("x", ["1", "", "NA", "2.5"], "number"),
        ("x", ["yes", "No", "TRUE"], "flag"),
        ("x", ["red", "green", "red"], "category"),
        ("x", ["2", "4", "5more", "2"], "category"),
        ("zip", ["01234", "90210", "01234"], "category"),
        ("x", ["it was a fine day", "rain all week long"], "text"),
        ("x", ["2024-01-31", "2024-02-01T10:00:00Z"], "date"),
        ("x", ["", ""], "ignored"),
        ("movieId", [5, 3, 9], "id"),
        ("shop_id", [1, 2, 3] * 3, "category"),
        ("valid", [5, 3, 9], "number"),
        ("index", [0.5, 1.5], "number"),
        ("", [0, 1, 2], "id"),
        ("x", range(1, 21), "id"),
        ("x", ["ab1", "550e8400-e29b-41d4-a716"], "id"),
    ],
)
def test_kinds(write, name, cells, kind):
    assert kinds(column(write, cells, name))[name or "column 1"] == kind


@pytest.mark.parametrize(
    ("cells", "options", "values"),
    [
        (["1,234", "2,5"], {}, [1.234, 2.5]),
        (["1,234", "1,234,567"], {}, [1234, 1234567]),
        (["1.234", "5"], {}, [1.234, 5]),
        (["1,234", "5"], {"decimal": ","}, [1.234, 5]),
        (["1.234", "5"], {"decimal": ","}, [1234, 5]),
        (["1 234,5 €", "(3)", "?"], {"separator": ";"}, [1234.5, -3, nan]),
        (["50%", "12.5 %"], {}, [0.5, 0.125]),
    ],
)
def test_numbers(write, cells, options, values):
    equal(column(write, cells, **options).X[:, 0], values)


def test_one_column_shows_the_decimal_mark_of_another(write):
    equal(read_dataset(write("t.tsv", "x\ty\ta\n1.234\t0,5\t0\n"), ["a"]).X, [[1234, 0.5]])
    equal(read_dataset(write("t.csv", 'x,y,a\n"1,234",0.5,0\n'), ["a"]).X, [[1234, 0.5]])


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (["5", "1,234"], {}, "line 3.*'1,234'.*set decimal"),
        (["1.234"], {"separator": ";"}, "set decimal"),
        (["1.5", "2.5", "3,5"], {}, "line 4.*'3,5'"),
        (["1.5", "tall"], {}, "line 3.*'tall'"),
        (["01/02/2024"], {}, "set day_first"),
        (["13/02/2024", "02/13/2024"], {}, "line 3.*day first"),
        (["2024-02-30"], {}, "not a date"),
    ],
)
def test_doubtful_cells_are_refused(write, cells, options, message):
    with pytest.raises(DataFileError, match=message):
        column(write, cells, **options)


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        (["01/02/2024", "13/02/2024"], {}),
        (["02/01/2024", "02/13/2024"], {}),
        (["01.02.2024", ""], {}),
        (["01/02/2024"], {"day_first": True}),
        (["1 Feb 2024", "March 3, 2024"], {}),
        (["2024-02-01T01:00:00+01:00"], {}),
    ],
)
def test_dates(write, cells, options):
    assert column(write, cells, **options).X["x"][0] == pd.Timestamp("2024-02-01")


@pytest.mark.parametrize("words", ["1 0", "yes No", "TRUE false", "1 -1", "1.0 0.0", "Y n"])
def test_label_columns_and_unknown_cells(write, words):
    on, off = words.split()
    path = write("t.csv", f"b,x,a\n{on},5,{off}\n{off},7,\n")
    equal(read_dataset(path, ["a", "b"]).Y, [[0, 1], [nan, 0]])
    equal(read_dataset(path, "b").Y, [[1], [0]])
    assert read_dataset(path, 1).label_names == ("b",)
    assert read_dataset(path, -1).label_names == ("a",)


@pytest.mark.parametrize(
    ("cells", "labels", "message"),
    [
        (["0", "2"], ["a"], "line 3, column 'a': '2'.*multi-class"),
        (["0", "-1"], ["a"], "line 3.*also have 0"),
        (["1", "?"], ["a"], "never say no"),
        (["cat", "dog"], "a", "column 'a'.*multi-class"),
        (["cat/dog", "dog"], "a", "tag_separator"),
        (["0", "1"], None, "yes/no columns are 'a'"),
        (["0", "1"], ["a", "xx"], "no column 'xx'. Did you mean 'x'"),
        (["0", "1"], ["a", "a"], "each once"),
        (["0", "1"], 3, "3 labels were stated"),
    ],
)
def test_bad_labels(write, cells, labels, message):
    refused(write("t.csv", "x,a\n" + "".join(f"5,{cell}\n" for cell in cells)), message, labels)


@pytest.mark.parametrize(
    "both", ["a|b", "a, b", " b ; a;", "a|b|a", "['a', 'b']", '["a","b"]', "['a' 'b']", "[a, b]"]
)
def test_tags(tmp_path, both):
    pd.DataFrame({"x": 1.5, "tags": [both, "b|a", "", "b"]}).to_csv(tmp_path / "t.csv", index=False)
    dataset = read_dataset(tmp_path / "t.csv", "tags")
    assert dataset.label_names == ("a", "b")
    equal(dataset.Y, [[1, 1], [1, 1], [0, 0], [0, 1]])


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_lists_of_indicators_are_not_tags(tmp_path, suffix):
    path = tmp_path / f"t.{suffix}"
    WRITERS[suffix](pd.DataFrame({"x": 1.5, "y": [[0, 1, 1], [0, 0, 0]]}), path)
    equal(read_dataset(path, "y", label_names=["a", "b", "c"]).Y, [[0, 1, 1], [0, 0, 0]])
    WRITERS[suffix](pd.DataFrame({"x": 1.5, "y": [None, [0, 1, 1]]}), path)
    refused(path, "not a list of 3 zeros and ones", "y")


def test_labels_are_counted_from_the_first_column_of_the_table(write):
    assert read_dataset(write("t.csv", ",,a,x\n,,0,1.5\n"), 1).label_names == ("a",)


def test_tags_that_hold_a_separator(write):
    path = write("t.csv", 'x,tags\n1,"war|crime, true"\n2,"crime, true"\n')
    assert read_dataset(path, "tags").label_names == ("crime, true", "war")
    path = write("t.csv", "x,tags\n1,10 9\n2,2.0\n3,2\n")
    assert read_dataset(path, "tags").label_names == ("2", "9", "10")


FILMS = pd.DataFrame(
    {
        "id": [f"{2**60 + row}" for row in range(24)],
        "plot": [f"a {word} story, number {row}" for row, word in enumerate(["sad", "fun"] * 12)],
        "minutes": [90.5, nan, 120] * 8,
        "country": ["FR", "NA", None] * 8,
        "day": pd.date_range("2024-01-01", periods=24),
        "genres": [["drama"], ["comedy", "family"]] * 12,
    }
)
WRITERS = {
    "csv": lambda table, path: table.to_csv(path, index=False),
    "xlsx": lambda table, path: table.to_excel(path, index=False),
    "parquet": lambda table, path: table.to_parquet(path),
    "jsonl": lambda table, path: table.to_json(
        path, orient="records", lines=True, date_format="iso"
    ),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_every_format_gives_the_same_table_whole_and_in_chunks(tmp_path, suffix):
    path = tmp_path / f"films.{suffix}"
    WRITERS[suffix](FILMS, path)
    films = read_dataset(path, "genres")
    assert list(kinds(films).values()) == ["id", "text", "number", "category", "date", "tags"]
    equal(films.Y, [[0, 1, 0], [1, 0, 1]] * 12)
    assert films.ids["id"].tolist() == FILMS["id"].tolist()
    for name in films.feature_names:
        assert films.X[name].dropna().to_dict() == FILMS[name].dropna().to_dict()

    WRITERS[suffix](FILMS.drop(columns="genres").iloc[:, ::-1].assign(extra=1), path)
    chunks = list(read_chunks(path, json.loads(json.dumps(films.schema)), chunk_rows=10))
    assert [(len(chunk.ids), chunk.Y) for chunk in chunks] == [(10, None), (10, None), (4, None)]
    pd.testing.assert_frame_equal(pd.concat([c.X for c in chunks], ignore_index=True), films.X)


def test_the_default_model_takes_the_table_as_it_is(tmp_path):
    FILMS.to_parquet(tmp_path / "films.parquet")
    films = read_dataset(tmp_path / "films.parquet", "genres")
    equal(LabelGraphClassifier().fit(films.X, films.Y_frame).predict(films.X), films.Y)


def test_stated_kinds_reach_the_model(write):
    path = write("t.csv", "word,code,a\nred,1,0\nred,2,1\n")
    dataset = read_dataset(path, ["a"], kinds={"word": "text", "code": "category"})
    assert TableEncoder().fit(dataset.X).kinds_ == ("text", "category")


def test_a_new_file_is_read_as_the_training_file_was(write):
    train = read_dataset(write("t.csv", "x;c;tags\n1,5;Red;a|b\n2;blue;b\n"), "tags")
    path = write("new.csv", "ID;TAGS;C;x\n5;B, a;RED;1,234\n6;z|a;7;\n")
    with pytest.warns(UserWarning, match="unseen in training.*'z'"):
        new = read_dataset(path, like=train)
    equal(new.X["x"], [1.234, nan])
    equal(new.Y, [[1, 1], [1, 0]])
    assert new.X["c"].tolist() == ["Red", "7"]
    assert new.unseen_tags == {"z": 1}
    assert new.ids["ID"].tolist() == ["5", "6"]
    refused(write("new.csv", "c,tags\nred,a\n"), "no column 'x'", like=train)
    refused(write("new.csv", "c,x\nred,tall\n"), "line 2, column 'x'", like=train)
    refused(write("new.svm", "0 1:1\n"), "cannot be matched", like=train)
    with pytest.raises(ValueError, match="already decides"):
        read_dataset(path, "genres", like=train)


def test_an_absent_label_column_is_unknown(write):
    train = read_dataset(write("t.csv", "x,a,b\n1,0,1\n"), ["a", "b"])
    equal(read_dataset(write("new.csv", "b,x\n1,2\n"), like=train).Y, [[nan, 1]])


def test_a_later_chunk_cannot_change_the_order_of_day_and_month(write):
    train = read_dataset(write("t.csv", "day,a\n13/02/2024,0\n"), ["a"])
    with pytest.raises(DataFileError, match=r"line 3.*day first"):
        list(read_chunks(write("new.csv", "day\n01/02/2024\n02/13/2024\n"), train, 1))


def test_json_lines(write):
    text = '{"m": {"x": 1.234}, "tags": ["a"]}\n\n{"y": 2, "tags": null}\n'
    train = read_dataset(write("t.jsonl", text), "tags")
    assert train.feature_names == ("m.x", "y")
    chunks = read_chunks(write("t.jsonl", text), train, chunk_rows=1)
    equal(np.vstack([chunk.X for chunk in chunks]), [[1.234, nan], [nan, 2]])
    refused(write("t.jsonl", text + '{"y": '), "line 4 is not a whole JSON object", "tags")
    refused(write("t.jsonl", '{"v": [0.5], "tags": ["a"]}'), "list of numbers", "tags")
    refused(write("t.jsonl", '{"v": 1, "tags": [["a"]]}'), "flat list", "tags")
    refused(write("t.parquet", text), "not a sound Parquet", "tags")


def tag_file(write, cells):
    return write("tags.csv", "x,tags\n" + "".join(f'1.5,"{cell}"\n' for cell in cells))


@pytest.mark.parametrize(
    ("cells", "names", "Y"),
    [
        (["[a|b]", "[a; b]", "[b]"], ("a", "b"), [[1, 1], [1, 1], [0, 1]]),
        (["a|b", "Food, Drink"], ("a", "b", "Food, Drink"), [[1, 1, 0], [0, 0, 1]]),
        (["null|java", "null", "nan"], ("java", "null"), [[1, 1], [0, 1], [0, 0]]),
        (["a|b", "?", "N/A", "NA", ""], ("a", "b"), [[1, 1], *[[nan, nan]] * 3, [0, 0]]),
        (["EU|NA", "NA"], ("EU", "NA"), [[1, 1], [0, 1]]),
    ],
)
def test_doubtful_tag_cells(write, cells, names, Y):
    data = read_dataset(tag_file(write, cells), "tags")
    assert data.label_names == names
    equal(data.Y, Y)


def test_commas_that_may_separate_tags_are_refused(write):
    refused(tag_file(write, ["a|Food", "Food, Drink"]), "set tag_separator", "tags")


@pytest.mark.parametrize("name", ["Ticket No", "customer_number", "OrderNo"])
def test_distinct_serial_numbers_are_ids(write, name):
    assert kinds(column(write, [507, 31, 88], name))[name] == "id"
    assert kinds(column(write, [2, 2, 3], name))[name] == "number"
