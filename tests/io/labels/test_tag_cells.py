"""One column of tags, as programs print it and as people type it."""

import json

import numpy as np
import pytest

from labelgraph.io import read_chunks, read_dataset
from tests.io.files import refused
from tests.io.labels.helpers import NAMES, SETS, advice, json_lines, sets_of, table


def quoted(tags, quote='"'):
    return [f"{quote}{tag}{quote}" for tag in tags]


def r_vector(tags):
    return f"c({', '.join(quoted(tags))})" if len(tags) > 1 else tags[0]


SPELLINGS = {
    "tuple": lambda tags: str(tuple(tags)),
    "set": lambda tags: str(set(tags)),
    "frozenset": lambda tags: str(frozenset(tags)),
    "dict keys": lambda tags: str(dict.fromkeys(tags).keys()),
    "NumPy's str": lambda tags: np.array2string(np.array(tags), max_line_width=12),
    "NumPy's repr": lambda tags: repr(np.array(tags)),
    "NumPy's repr of objects": lambda tags: repr(np.array(tags, object)),
    "list of NumPy strings": lambda tags: str(list(np.array(tags))),
    "bytes": lambda tags: str([tag.encode() for tag in tags]),
    "curly quotes": lambda tags: "[" + ", ".join(f"“{tag}”" for tag in tags) + "]",
    "R": r_vector,
    "Spark": lambda tags: f"WrappedArray({', '.join(tags)})",
    "braces": lambda tags: "{" + ", ".join(tags) + "}",
    "escaped angles": lambda tags: "".join(f"&lt;{tag}&gt;" for tag in tags),
    "wiki links": lambda tags: ", ".join(f"[[{tag}]]" for tag in tags),
    "brackets each": lambda tags: "".join(f"[{tag}]" for tag in tags),
    "quoted items": lambda tags: ", ".join(quoted(tags)),
    "single-quoted items": lambda tags: ",".join(quoted(tags, "'")),
    "Postgres": lambda tags: "{" + ",".join(f'"{t}"' if " " in t else t for t in tags) + "}",
    "angles": lambda tags: "".join(f"<{tag}>" for tag in tags),
    "unquoted list": lambda tags: f"[{', '.join(tags)}]",
    "bars on both ends": lambda tags: f"|{'|'.join(tags)}|",
    "lines": "\n".join,
    "trailing semicolon": lambda tags: ";".join(tags) + ";",
    "ideographic commas": "、".join,
    "fastText's prefix": lambda tags: " ".join(f"__label__{tag}" for tag in tags),
    "quoted, between spaces": lambda tags: " ".join(map(repr, tags)),
    "SharePoint": lambda tags: ";#" + ";#".join(tags) + ";#",
    "SQL": lambda tags: f"ARRAY{tags}",
    "JSON, encoded twice": lambda tags: json.dumps(json.dumps(tags)),
    "a list round a printed list": lambda tags: str([str(tags)]),
    "pairs": lambda tags: "; ".join(f"{name}={int(name in tags)}" for name in NAMES),
    "hstore": lambda tags: ", ".join(f'"{name}"=>"{name in tags}"' for name in NAMES),
    "Python objects": lambda tags: str([{"id": 1, "name": tag} for tag in tags]),
    "Python flags": lambda tags: str({name: name in tags for name in NAMES}),
    "only the yeses": lambda tags: json.dumps(dict.fromkeys(tags, 1)),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_printed_lists(tmp_path, spelling):
    path = table(tmp_path, {"tags": list(map(SPELLINGS[spelling], SETS))})
    data = read_dataset(path, "tags")
    assert sets_of(data) == SETS
    assert [row for c in read_chunks(path, data, 7) for row in sets_of(c)] == SETS


@pytest.mark.parametrize(
    ("cells", "sets"),
    [
        (["{01,1.10}", '{NA,"a,b",NULL}', "{}"], [["01", "1.10"], ["NA", "a,b"], []]),
        ([r'{"say \"hi\"",:(}', "{'90s,x}"], [[":(", 'say "hi"'], ["'90s", "x"]]),
        (['c("a", NA)', "character(0)", "c(a, 7)", "c(a, b)"], [["a"], [], ["7", "a"], ["a", "b"]]),
        (["c(1, 3)", "2:4", "c(2, 4)"], [["1", "3"], ["2", "3", "4"], ["2", "4"]]),
        (["['a', nan]", "set()", "['None', 'b']"], [["a"], [], ["None", "b"]]),
        (
            ["[WIP]|bug", "[WIP]", "bug|<div>", "<div>", "bug"],
            [["[WIP]", "bug"], ["[WIP]"], ["<div>", "bug"], ["<div>"], ["bug"]],
        ),
        (["sad :(, glad :)", "glad :)"], [["glad :)", "sad :("], ["glad :)"]]),
        (['5", 7"', "kid's, dad's"], [['5"', '7"'], ["dad's", "kid's"]]),
        (["R&amp;B, pop", "pop, jazz", "jazz"], [["R&amp;B", "pop"], ["jazz", "pop"], ["jazz"]]),
        (["#c# #f#", "#c#, #go", "#go#zig"], [["#c#", "#f#"], ["#c#", "#go"], ["#go", "#zig"]]),
        (["Doe, J; Roe, A", "Doe, J", "Poe, E"], [["Doe, J", "Roe, A"], ["Doe, J"], ["Poe, E"]]),
        (["a|b", "b, c", "c", "a, c"], [["a", "b"], ["b", "c"], ["c"], ["a", "c"]]),
        (["x, y", '["x, y", "z"]', "u, v", "z"], [["x, y"], ["x, y", "z"], ["u, v"], ["z"]]),
        (
            ["Yes, most days, Tea", "Tea", "Yes, most days"],
            [["Tea", "Yes, most days"], ["Tea"], ["Yes, most days"]],
        ),
        (["a, b.", "b", "a", "etc., a"], [["a", "b"], ["b"], ["a"], ["a", "etc."]]),
        (['["a\\ud83d", "b"]', '["\\ud83d\\ude00"]'], [["a\ufffd", "b"], ["😀"]]),
        ([json.dumps(json.dumps(["a\ud83d", "b"]))], [["a\ufffd", "b"]]),
        ([str({"it's\n"}), str({"a", "b"})], [["it's"], ["a", "b"]]),
        (["'-1|=a", "'@b", "'til"], [["-1", "=a"], ["@b"], ["'til"]]),
    ],
)
def test_awkward_cells(tmp_path, cells, sets):
    assert sets_of(read_dataset(table(tmp_path, {"tags": cells}), "tags")) == sets


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("['rye', 'sa", "not a whole list"),
        ("['rye', 'salt'] and more", "not a whole list"),
        ("['rye' 'salt', 'yeast']", "not a whole list"),
        ("['baker's']", "not a whole list"),
        ("[rye, salt", "not a whole list"),
        ("'rye', 'salt']", "not a whole list"),
        ("['rye' ... 'salt']", "cut short"),
        ("0    rye\ndtype: object", "printed pandas Series"),
        ("#BLOCKED!", "formula's error"),
        ("['rye', '#FIELD!']", "formula's error"),
        ("[['rye'], 'salt']", "not a flat list"),
        ("[{}, [], ['rye']]", "not a flat list"),
        pytest.param("[" * 200_000, "nested more than 50", id="deep JSON"),
        pytest.param("c(" * 200_000, "nested more than 50", id="deep R"),
        pytest.param("a," * 600_000, "over 1,000,000 characters", id="huge"),
    ],
)
def test_a_cell_is_parsed_whole_or_its_line_is_named(tmp_path, cell, cause):
    cells = [*map(str, SETS[:3]), cell, *map(str, SETS[3:])]
    refused(table(tmp_path, {"tags": cells}), f"line 5, column 'tags'.*{cause}", "tags")


@pytest.mark.parametrize("unit", ["(", "'a,", '"', "[a,", "{a,", "<a", "1.0", " ", "&lt;", "#"])
def test_a_long_cell_harms_no_other_row(tmp_path, unit):
    path = table(tmp_path, {"tags": ["a, b", "x" * (unit == " ") + unit * 20_000 + "!", "b"]})
    try:
        assert sets_of(read_dataset(path, "tags"))[0] == ["a", "b"]
    except ValueError as error:
        assert "line 3" in str(error)


@pytest.mark.parametrize("mark", ["/", " + ", "::", "^", " - ", " and ", "<br>"])
@pytest.mark.parametrize("stated", [None, ","])
def test_an_unusual_separator_is_advised(tmp_path, mark, stated):
    path = table(tmp_path, {"tags": list(map(mark.join, SETS))})
    message, (option,) = advice(path, "tags", tag_separator=stated)
    assert "multi-class" not in message
    assert sets_of(read_dataset(path, "tags", **option)) == SETS


def test_a_stray_comma_does_not_hide_the_real_separator(tmp_path):
    cells = [*map("/".join, SETS), "rye, salt"]
    path = table(tmp_path, {"tags": cells})
    assert sets_of(read_dataset(path, "tags", **advice(path, "tags")[1][0])) == [*SETS, SETS[1]]


def test_the_only_cell_with_two_tags_is_named(tmp_path):
    path = table(tmp_path, {"tags": [*["cat", "dog"] * 10, "cat, dog"]})
    message, (option,) = advice(path, "tags")
    assert "line 22" in message
    assert read_dataset(path, "tags", **option).Y.sum() == 22


def test_an_object_in_a_slot_is_no_list_of_tags(tmp_path):
    path = table(tmp_path, {"tag1": ["a", "b"], "tag2": ["c", '{"a": 1, "b": 0}']})
    refused(path, "line 3, column 'tag2'.*not a flat list", -2)


def test_a_stated_separator_is_checked(tmp_path):
    path = table(tmp_path, {"tags": [*map(", ".join, SETS), "rye; salt"]})
    for stated in ",;":
        option = advice(path, "tags", tag_separator=stated)[1][0]
        assert sets_of(read_dataset(path, "tags", **option)) == [*SETS, SETS[1]]


def test_both_answers_to_a_doubt_work(tmp_path):
    cells = ["Food|Drink", "Food, Drink|Sport", "Film|Food, Drink", "Sport"]
    path = table(tmp_path, {"tags": cells})
    message, (splitting, keeping) = advice(path, "tags")
    assert "line 3" in message
    assert sets_of(read_dataset(path, "tags", **splitting))[1] == ["Drink", "Food", "Sport"]
    assert sets_of(read_dataset(path, "tags", **keeping))[1] == ["Food, Drink", "Sport"]


def test_lists_of_one_joined_item_are_refused(tmp_path):
    path = json_lines(tmp_path, [{"tags": [", ".join(tags)]} for tags in SETS])
    assert sets_of(read_dataset(path, "tags", **advice(path, "tags")[1][0])) == SETS


def test_a_known_name_is_never_cut(tmp_path):
    path = table(tmp_path, {"tags": ["Yes, often, Tea", "Tea", "Yes, often"]})
    data = read_dataset(path, "tags", label_names=["Yes, often", "Tea"])
    assert data.Y.tolist() == [[1, 1], [0, 1], [1, 0]]


def test_single_tags_get_their_own_diagnosis(tmp_path):
    path = table(tmp_path, {"tags": ["cat", "dog", "cow"] * 4})
    refused(path, "multi-class", "tags")
    assert read_dataset(path, "tags", label_names=["cat", "cow", "dog"]).Y.sum() == 12
    refused(path, "like texts or ids", "id")
    refused(path, "like texts or ids", "note")


def test_stated_meanings_of_whole_cells(tmp_path):
    path = table(tmp_path, {"tags": ["a|b", "(no genres)", "", "none"]})
    data = read_dataset(path, "tags", label_values={"(no genres)": 0, "": None, "none": 1})
    assert (
        sets_of(data) == sets_of(read_dataset(path, like=data)) == [["a", "b"], [], None, ["none"]]
    )


def numbered(first):
    return [" ".join(str(first + NAMES.index(tag)) for tag in tags) for tags in SETS]


@pytest.mark.parametrize("first", [0, 1])
def test_named_rows_below_numbered_ones(tmp_path, first):
    path = table(tmp_path, {"tags": [*numbered(first), "oat milk|rye", "salt"]})
    refused(path, "line 14.*has label names, while most.*Set label_names", "tags")
    assert sets_of(read_dataset(path, "tags", label_names=NAMES)) == [*SETS, SETS[5], SETS[6]]


@pytest.mark.parametrize("first", [0, 1])
def test_a_test_file_that_numbers_what_training_named_or_the_reverse(tmp_path, first):
    named = table(tmp_path, {"tags": list(map(", ".join, SETS))}, "named.csv")
    numbers = table(tmp_path, {"tags": numbered(first)}, "numbers.csv")
    for train, test, own in (named, numbers, "numbers"), (numbers, named, "names"):
        data = read_dataset(train, "tags")
        refused(test, f"line 2.*has label {own}.*Set label_names", like=data)
        assert (read_dataset(test, like=data, label_names=NAMES).Y == data.Y).all()


def test_a_test_file_is_checked_like_a_training_file(tmp_path):
    data = read_dataset(table(tmp_path, {"tags": list(map("|".join, SETS))}), "tags")
    for spell in ", ".join, str, SPELLINGS["braces"], lambda tags: "".join(f"<{t}>" for t in tags):
        assert (
            sets_of(read_dataset(table(tmp_path, {"tags": list(map(spell, SETS))}), like=data))
            == SETS
        )
    path = table(tmp_path, {"tags": list(map("/".join, SETS))})
    assert sets_of(read_dataset(path, like=data, **advice(path, like=data)[1][0])) == SETS
    refused(table(tmp_path, {"tags": ["Roggen|Salz"]}), "none of the training file's", like=data)


def test_a_version_1_schema_reads_as_it_did(tmp_path):
    record = {"name": "tags", "kind": "tags", "separators": [","], "numbered": False}
    names = ["<a>", "b (c", "d)", "None"]
    schema = {"version": 1, "format": "csv", "layout": "table", "label_names": names}
    schema["columns"] = [{"name": "note", "kind": "text"}, record]
    cells = ["<a>", "b (c, d)", "None", "[None, d)]", "d);<a>", "NA"]
    assert sets_of(read_dataset(table(tmp_path, {"tags": cells}), like=schema)) == [
        ["<a>"],
        ["b (c", "d)"],
        ["None"],
        ["None", "d)"],
        ["<a>", "d)"],
        None,
    ]


def test_numbers_with_another_separator_than_in_training_are_diagnosed_as_numbers(tmp_path):
    named = read_dataset(table(tmp_path, {"tags": list(map("|".join, SETS))}), "tags")
    numbers = [",".join(str(NAMES.index(tag)) for tag in tags) for tags in SETS[1:]]
    path = table(tmp_path, {"tags": numbers})
    assert "has label numbers" in advice(path, like=named)[0]
    assert sets_of(read_dataset(path, like=named, label_names=NAMES)) == SETS[1:]
