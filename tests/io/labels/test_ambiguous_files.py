"""Files that could be read in two ways: each is read rightly, or its advice leads there."""

import csv
import json

import numpy as np
import pytest

from labelgraph.io import read_chunks, read_dataset
from tests.io.files import equal, refused
from tests.io.labels.helpers import NAMES, SETS, advice, flags, json_lines, sets_of, table
from tests.io.labels.test_layouts import JOINED, TRUTH, long_form, slots

IDS = list(range(1, 13))


@pytest.mark.parametrize("is_long", [False, True])
def test_a_second_file_that_numbers_its_own_lines(tmp_path, is_long):
    rows = table(tmp_path, {"id": IDS}, "rows.csv")
    lines = [
        (row, tag)
        for row, tags in zip(IDS[::-1], SETS[::-1], strict=True)
        for tag in (tags if is_long else ["|".join(tags)])
    ]
    owners, tags = zip(*lines, strict=True)
    columns = {"id": range(1, len(lines) + 1), "loaf_id": owners, "tag": tags}
    second = table(tmp_path, columns, "l.csv", notes=False)
    by_loaf, by_id = advice(rows, second)[1]
    assert sets_of(data := read_dataset(rows, second, **by_loaf)) == SETS
    assert sets_of(read_dataset(rows, second, like=data)) == SETS
    if not is_long:
        assert sets_of(read_dataset(rows, second, **by_id)) == SETS[::-1]
    table(tmp_path, columns | {"id": range(500, 500 + len(lines))}, "l.csv", notes=False)
    assert sets_of(read_dataset(rows, second, **advice(rows, second)[1][0])) == SETS


def test_an_annotators_id_raises_no_doubt_about_the_key(tmp_path):
    rows = table(tmp_path, {"id": IDS}, "rows.csv")
    second = table(tmp_path, {"id": IDS, "user_id": [1, 2] * 6, "tags": JOINED}, "l.csv", False)
    assert sets_of(read_dataset(rows, second)) == SETS


@pytest.mark.parametrize("name", ["relevant", "vote"])
def test_a_verdict_under_any_name(tmp_path, name):
    full = long_form([NAMES] * 12) | {name: TRUTH.ravel()}
    equal(read_dataset(table(tmp_path, full), "tag").Y, TRUTH)
    rows = table(tmp_path, {"id": range(100, 112)}, "rows.csv")
    equal(read_dataset(rows, table(tmp_path, full, "l.csv", notes=False)).Y, TRUTH)

    path = table(tmp_path, {key: column[:-1] for key, column in full.items()})
    as_verdict, as_remark = advice(path, "tag")[1][:2]
    assert sets_of(data := read_dataset(path, **as_verdict)) == SETS
    assert sets_of(read_dataset(path, like=data)) == SETS and data.feature_names == ("note",)
    assert sets_of(read_dataset(path, "tag", **as_remark))[:-1] == [NAMES] * 11


def test_accepted_and_rejected_lines(tmp_path):
    answers = ["accept"] * 10 + ["reject", "ignore"]
    records = [
        {"accept": tags, "answer": answer, "_input_hash": 7919 * row**3 - 500}
        for row, (tags, answer) in enumerate(zip(SETS, answers, strict=True))
    ]
    data = read_dataset(path := json_lines(tmp_path, records), "accept")
    assert sets_of(data) == [*SETS[:10], None, None] and data.feature_names == ("text",)
    assert sets_of(read_dataset(path, like=data)) == sets_of(data)

    lines = {"label": ["rye", "salt", "rye"], "answer": ["accept", "reject", "ignore"]}
    data = read_dataset(path := table(tmp_path, lines), "label")
    equal(data.Y, [[1, np.nan], [np.nan, 0], [np.nan, np.nan]])
    equal(read_dataset(path, like=data).Y, data.Y)


@pytest.mark.parametrize("void", [{"was_cancelled": True}, {"status": "discarded"}])
def test_a_withdrawn_annotation_leaves_the_labels_unknown(tmp_path, void):
    def made(tags):
        return {"was_cancelled": False, "result": [{"choices": tags}]}

    tasks = [[made(["a", "b"])], [void | {"result": []}], [made(["a"]), made(["b"]) | void]]
    path = json_lines(tmp_path, [{"notes": each} for each in [*tasks, [made([])]]])
    assert sets_of(read_dataset(path, "notes.result.choices")) == [["a", "b"], None, ["a"], []]


@pytest.mark.parametrize("mark", [" / ", " + ", " - ", "::"])
def test_the_whole_mark_is_advised(tmp_path, mark):
    sets = [[f"wild:{tag}-mix bread" for tag in tags] for tags in SETS]
    path = table(tmp_path, {"tags": list(map(mark.join, sets))})
    assert advice(path, "tags")[1][0] == {"tag_separator": mark}
    assert sets_of(read_dataset(path, "tags", tag_separator=mark)) == sets
    if " " in mark:
        assert advice(path, "tags", tag_separator=" ")[1][0] == {"tag_separator": mark}


def test_a_long_test_file_after_a_training_file_that_was_not(tmp_path):
    data = read_dataset(first := table(tmp_path, {"tag": JOINED}, "a.csv"), "tag")
    lines = long_form(SETS)
    path = table(tmp_path, lines)
    assert sets_of(read_dataset(path, like=data)) == SETS
    assert [row for chunk in read_chunks(path, data, 1) for row in sets_of(chunk)] == SETS
    assert sets_of(read_dataset([first, path], "tag")) == SETS * 2
    path = table(tmp_path, lines | {"holds": np.arange(len(lines["id"])) % 2})
    refused(path, "'holds'", like=data)


def test_a_slot_that_labels_leaves_out(tmp_path):
    path = table(tmp_path, slots(SETS))
    adding, leaving = advice(path, ["tag1", "tag2"])[1]
    assert sets_of(read_dataset(path, **adding)) == SETS
    data = read_dataset(path, ["tag1", "tag2"], **leaving)
    assert sets_of(data) == sets_of(read_dataset(path, like=data)) == [tags[:2] for tags in SETS]


@pytest.mark.parametrize("form", ["{}:{}", "{} ({})", "{}={}", "{}: {}%"])
def test_weighted_tags(tmp_path, form):
    sets = [[form.format(tag, 20 + row) for tag in tags] for row, tags in enumerate(SETS)]
    path = table(tmp_path, {"tags": list(map("; ".join, sets))})
    as_weights, as_tags = advice(path, "tags")[1][-2:]
    assert sets_of(data := read_dataset(path, "tags", **as_weights)) == SETS
    assert sets_of(read_dataset(path, like=data)) == SETS
    assert sets_of(read_dataset(path, "tags", **as_tags)) == sets


def test_tags_that_end_in_a_one_or_a_zero(tmp_path):
    path = table(tmp_path, {"tags": ["rank:1,tier:1", "rank:0", "tier:0"]})
    as_flags, as_tags = advice(path, "tags")[1]
    assert sets_of(read_dataset(path, "tags", **as_flags)) == [["rank", "tier"], [], []]
    assert sets_of(read_dataset(path, "tags", **as_tags))[1:] == [["rank:0"], ["tier:0"]]


@pytest.mark.parametrize("form", ["- {1}\n", "* {1}\r\n", "• {1} ", "{0}. {1}\n", "- {1}; "])
def test_bullets(tmp_path, form):
    cells = ["".join(form.format(*item) for item in enumerate(tags, 1)) for tags in SETS]
    assert sets_of(data := read_dataset(path := table(tmp_path, {"tags": cells}), "tags")) == SETS
    assert sets_of(read_dataset(path, like=data)) == SETS


@pytest.mark.parametrize(
    "sets",
    [
        [["100"], ["101"], ["110"], ["100", "101"]],
        [["401.9", "428.0"], ["250.0", "428"], ["250.00"]],
        [["Loan", "Over $10,000"], ["1,2-diol", "Loan"], ["Over $10,000"]],
        [["Alien (1979)", "Heat (1995)"], ["Alien (1979)"]],
    ],
)
def test_tags_with_numbers_stay_as_written(tmp_path, sets):
    path = table(tmp_path, {"tags": list(map(", ".join, sets))})
    assert sets_of(data := read_dataset(path, "tags")) == sets
    assert sets_of(read_dataset(path, like=data)) == sets
    assert sets_of(read_dataset(path, "tags", label_names=data.label_names)) == sets


def test_whole_numbers_lose_the_decimal_that_a_missing_value_gave_them(tmp_path):
    path = table(tmp_path, {"tag1": [3, 4, 5, 3], "tag2": ["4.0", "", "3.0", "5.0"]})
    expected = [["3", "4"], ["4"], ["3", "5"], ["3", "5"]]
    assert sets_of(data := read_dataset(path, -2)) == expected
    assert sets_of(read_dataset(path, like=data)) == expected


def test_capitalised_parts_that_never_occur_apart(tmp_path):
    sets = [["Kids, Family", "Sport"], ["Kids, Family"], ["Sport"], ["Email", "Kids, Family"]]
    path = table(tmp_path, {"tags": list(map(", ".join, sets))})
    as_one, as_two = advice(path, "tags")[1]
    assert sets_of(read_dataset(path, "tags", **as_one)) == sets
    assert sets_of(read_dataset(path, "tags", **as_two))[1] == ["Family", "Kids"]


@pytest.mark.parametrize("cell", ["rye and oat milk", "rye / salt", "rye. salt", "oat milk rye"])
def test_one_cell_that_joins_two_common_tags_is_named(tmp_path, cell):
    path = table(tmp_path, {"tags": [*map(", ".join, SETS * 2), cell]})
    message, (as_one,) = advice(path, "tags")
    assert "line 26" in message
    assert sets_of(read_dataset(path, "tags", **as_one))[-1] == [cell]


@pytest.mark.parametrize(
    ("cell", "tags"), [('"rye, salt', ["rye", "salt"]), ("(no genres listed)", [])]
)
def test_a_stray_quote_or_a_remark_makes_no_label(tmp_path, cell, tags):
    path = table(tmp_path, {"tags": [*map(", ".join, SETS), cell]})
    assert sets_of(data := read_dataset(path, "tags")) == [*SETS, tags]
    assert list(data.label_names) == NAMES


def test_a_lone_tag_in_brackets_among_r_vectors(tmp_path):
    path = table(tmp_path, {"tags": ['c("(misc)", "a")', "(misc)", 'c("a", "b")']})
    assert sets_of(read_dataset(path, "tags")) == [["(misc)", "a"], ["(misc)"], ["a", "b"]]


def test_zeros_in_unused_slots(tmp_path):
    options = {f"Q{k}x": [n if n in tags else 0 for tags in SETS] for k, n in enumerate(NAMES)}
    for columns in slots(SETS, 0), slots(SETS, -99), options:
        path = table(tmp_path, columns)
        assert sets_of(data := read_dataset(path, -len(columns))) == SETS
        assert sets_of(read_dataset(path, like=data)) == SETS


def test_the_first_advice_on_a_long_table_is_about_its_lines(tmp_path):
    sets = [[f"{tag} {kind}" for tag in tags for kind in ("bun", "loaf")] for tags in SETS]
    lines = long_form(sets)
    ranked = lines | {"rank": [rank for tags in sets for rank in range(1, len(tags) + 1)]}
    path = table(tmp_path, ranked)
    assert sets_of(read_dataset(path, "tag", **advice(path, "tag")[1][0])) == sets
    table(tmp_path, lines, notes=False).write_text(path.read_text().replace("id,", "loaf,", 1))
    assert sets_of(read_dataset(path, "tag", **advice(path, "tag")[1][0])) == sets


def test_one_odd_comma_and_a_word_for_no_tags(tmp_path):
    cells = [*map(", ".join, SETS * 2), "rye，salt", "rye; yeast", "None"]
    expected = [*SETS * 2, ["rye", "salt"], ["rye", "yeast"], []]
    assert sets_of(read_dataset(table(tmp_path, {"tags": cells}), "tags")) == expected


def test_numbers_that_may_count_from_zero_or_one(tmp_path):
    path, names = table(tmp_path, {"tags": ["1", "1, 2", "2"]}), ["a", "b", "c"]
    from_one, from_zero = advice(path, "tags", label_names=names)[1]
    assert sets_of(read_dataset(path, "tags", label_names=names, **from_one))[1] == ["a", "b"]
    assert sets_of(read_dataset(path, "tags", label_names=names, **from_zero))[1] == ["b", "c"]


def test_minus_one_beside_zero(tmp_path):
    path = table(tmp_path, {"a": [-1, 1, 0], "b": [-1, 0, 1]})
    as_unknown, as_no = advice(path, -2)[1]
    assert sets_of(read_dataset(path, -2, **as_unknown)) == [None, ["a"], ["b"]]
    assert sets_of(read_dataset(path, -2, **as_no)) == [[], ["a"], ["b"]]


def test_a_slip_in_a_long_tables_text_does_not_split_its_row(tmp_path):
    path = table(tmp_path, long_form(SETS))
    path.write_text(path.read_text().replace("number 101", "numbr 101", 1))
    refused(path, "lines 3 and 4 share '101' and differ in 'note'", "tag")


def test_a_total_under_marks_is_named(tmp_path):
    columns = {name: [*cells, cells.count("x")] for name, cells in flags(SETS, "x", "").items()}
    refused(table(tmp_path, columns), "line 14.*total", -4)


def test_objects_whose_value_is_an_id(tmp_path):
    cells = [json.dumps([{"label": t, "value": NAMES.index(t) + 7} for t in tags]) for tags in SETS]
    path = table(tmp_path, {"picked": cells})
    assert sets_of(read_dataset(path, **advice(path, "picked")[1][0])) == SETS


def test_a_question_above_its_options(tmp_path):
    body = [[row, *(n * (n in tags) for n in NAMES)] for row, tags in enumerate(SETS)]
    with (path := tmp_path / "t.csv").open("w", newline="") as stream:
        csv.writer(stream).writerows([["id", "Which?", "", "", ""], ["", *NAMES], *body])
    assert sets_of(data := read_dataset(path, -4)) == SETS
    assert sets_of(read_dataset(path, **advice(path, "Which?")[1][0])) == SETS
    assert sets_of(read_dataset(path, like=data)) == SETS


def test_further_files_that_lack_or_add_a_column(tmp_path):
    first = table(tmp_path, {"tags": JOINED}, "a.csv")
    new = table(tmp_path, {"id": [7, 8]}, "new.csv")
    reviewed = table(tmp_path, {"id": [8, 7], "labels": ["rye|salt", "rye"]}, "r.csv", False)
    assert sets_of(read_dataset([first, new, reviewed], "tags"))[12:] == [["rye"], ["rye", "salt"]]
    first = table(tmp_path, flags(SETS), "a.csv")
    with pytest.warns(UserWarning, match="'malt' are left out"):
        read_dataset([first, table(tmp_path, flags(SETS) | {"malt": [0, 1] * 6})], NAMES)
