"""Label columns, slots, long tables, a second file, and several files."""

import json

import numpy as np
import pytest

from labelgraph.io import describe, read_chunks, read_dataset
from tests.io.files import equal, refused
from tests.io.labels.helpers import NAMES, SETS, advice, flags, sets_of, table

TRUTH = np.array(list(flags(SETS).values())).T
JOINED = list(map("|".join, SETS))


@pytest.mark.parametrize(
    ("yes", "no"),
    [
        ("X", ""),
        ("✔️", ""),
        ("✓", "✗"),
        ("x", "-"),
        ("1", "NA"),
        ("Checked", "Unchecked"),
        ("ja", "nein"),
        ("WAHR", "FALSCH"),
    ],
)
def test_marks(tmp_path, yes, no):
    path = table(tmp_path, flags(SETS, yes, no))
    data = read_dataset(path, NAMES)
    equal(data.Y, TRUTH)
    equal(np.vstack([chunk.Y for chunk in read_chunks(path, data, 3)]), TRUTH)


@pytest.mark.parametrize(("yes", "no"), [("tak", "nie"), ("✓", "x"), ("1", "2"), ("done", "")])
def test_other_words_are_asked_about(tmp_path, yes, no):
    path = table(tmp_path, flags(SETS, yes, no))
    message, (option,) = advice(path, -4)
    assert "line 2" in message
    meanings = {word: int(word == yes) for word in option["label_values"]}
    data = read_dataset(path, -4, label_values=meanings)
    equal(data.Y, TRUTH)
    equal(read_dataset(path, like=json.loads(json.dumps(data.schema))).Y, TRUTH)


def test_ratings_and_shares(tmp_path):
    path = table(tmp_path, flags(SETS, 4, 2))
    refused(path, "counts or ratings, set label_threshold", -4)
    equal(read_dataset(path, -4, label_threshold=3).Y, TRUTH)
    for yes, no in ("80%", "20%"), ("0,8", "0,2"):
        path = table(tmp_path, flags(SETS, yes, no))
        equal(read_dataset(path, -4, **advice(path, -4)[1][0]).Y, TRUTH)


def test_a_column_taken_by_mistake_is_named(tmp_path):
    refused(table(tmp_path, flags(SETS)), "column 'note'.*leave it out of labels", -5)


@pytest.mark.parametrize("blank", ["", "NA"])
def test_blanks_in_only_some_columns(tmp_path, blank):
    path = table(tmp_path, flags(SETS) | flags(SETS, 1, blank, ["rye"]))
    as_no, as_unknown = advice(path, -4)[1]
    equal(read_dataset(path, -4, **as_no).Y, TRUTH)
    assert np.isnan(read_dataset(path, -4, **as_unknown).Y).sum() == 7


def test_blanks_in_a_test_file_are_read_as_in_training(tmp_path):
    data = read_dataset(table(tmp_path, flags(SETS)), -4)
    path = table(tmp_path, flags(SETS, 1, ""))
    equal(read_dataset(path, like=data).Y, TRUTH)
    equal(np.vstack([chunk.Y for chunk in read_chunks(path, data, 5)]), TRUTH)
    marked = read_dataset(path, -4, label_values={"": 0})
    (known,) = read_chunks(path, marked, partial_labels=True)
    equal(known.Y, np.where(TRUTH, 1, np.nan))
    path = table(tmp_path, flags(SETS) | flags(SETS, 1, "", ["rye"]))
    equal(read_dataset(path, like=data, **advice(path, like=data)[1][0]).Y, TRUTH)


@pytest.mark.parametrize(
    "spell",
    [
        lambda y: " ".join(map(str, y)),
        lambda y: str(2.0 * y - 1),
        lambda y: "".join(map(str, y)),
        lambda y: str(list(y > 0)),
    ],
)
def test_vectors(tmp_path, spell):
    equal(read_dataset(table(tmp_path, {"y": list(map(spell, TRUTH))}), "y").Y, TRUTH)


def test_a_second_header_is_named(tmp_path):
    columns = {name: [f"Do you use {name}?", *cells] for name, cells in flags(SETS, 1, "").items()}
    refused(table(tmp_path, columns), "line 2.*second header", -4)


def test_several_columns_of_unlike_tags(tmp_path):
    grains = ["|".join(tag for tag in tags if tag < "s") for tags in SETS]
    extras = ["|".join(tag for tag in tags if tag > "s") for tags in SETS]
    path = table(tmp_path, {"grains": grains, "extras": extras})
    assert sets_of(read_dataset(path, -2, **advice(path, -2)[1][0])) == SETS


def slots(sets, blank="", names=("tag1", "tag2", "tag3")):
    return {name: [[*tags, *[blank] * 4][k] for tags in sets] for k, name in enumerate(names)}


@pytest.mark.parametrize("blank", ["", "NA", "-"])
def test_slots(tmp_path, blank):
    sets = [*SETS, [], ["Food, Drink"]]
    path = table(tmp_path, slots(sets, blank))
    assert sets_of(data := read_dataset(path, -3)) == sets
    wider = table(tmp_path, slots([NAMES], blank, ["tag1", "tag2", "tag3", "tag4"]), "new.csv")
    assert sets_of(read_dataset(wider, like=data)) == [NAMES]


def test_one_slot_alone_points_to_the_others(tmp_path):
    path = table(tmp_path, slots(SETS))
    assert sets_of(read_dataset(path, **advice(path, "tag1")[1][0])) == SETS


def test_slots_under_one_name_or_none_and_one_column_per_option(tmp_path):
    path = table(tmp_path, slots(SETS, names=["first", "second", "third"]))
    assert sets_of(read_dataset(path, -3)) == SETS
    path.write_text(path.read_text().replace("first,second,third", "Labels,Labels,Labels"))
    assert sets_of(read_dataset(path, "Labels")) == SETS
    options = {f"Q{k}x": [n * (n in tags) for tags in SETS] for k, n in enumerate(NAMES)}
    assert sets_of(read_dataset(table(tmp_path, options), -4)) == SETS


def long_form(sets):
    ids, tags = zip(
        *((100 + row, tag) for row, tags in enumerate(sets) for tag in tags), strict=True
    )
    return {"id": list(ids), "tag": list(tags)}


def test_a_long_table_in_any_order_and_in_chunks(tmp_path):
    lines = long_form([*SETS, ["Food, Drink"]])
    order = np.argsort(lines["tag"], kind="stable")
    lines = {name: np.array(column)[order].tolist() for name, column in lines.items()}
    lines |= {
        "line_id": range(len(order)),
        "tag_id": [len(tag) + ord(tag[0]) for tag in lines["tag"]],
    }
    path = table(tmp_path, lines)
    data = read_dataset(path, "tag")
    assert dict(zip(data.ids["id"], sets_of(data), strict=True)) == {
        str(100 + row): tags for row, tags in enumerate([*SETS, ["Food, Drink"]])
    }
    assert data.feature_names == ("note",)
    equal(np.vstack([chunk.Y for chunk in read_chunks(path, data, 5)]), data.Y)


def test_a_long_table_with_no_id_goes_by_its_text(tmp_path):
    path = table(tmp_path, long_form(SETS))
    path.write_text("\n".join(line.partition(",")[2] for line in path.read_text().splitlines()))
    assert sets_of(read_dataset(path, "tag")) == SETS


def test_lines_of_one_id_that_differ_are_named(tmp_path):
    lines = long_form(SETS)
    path = table(tmp_path, lines | {"seconds": np.arange(len(lines["id"])) + 0.5})
    message, options = advice(path, "tag")
    assert "lines 3 and 4 share '101' and differ in 'seconds'" in message
    assert sets_of(read_dataset(path, "tag", **options[0])) == SETS


def test_a_long_table_with_a_value_for_each_pair(tmp_path):
    lines = long_form([NAMES] * 12) | {"value": TRUTH.ravel()}
    data = read_dataset(path := table(tmp_path, lines), "tag")
    equal(data.Y, TRUTH)
    equal(read_dataset(path, like=data).Y, TRUTH)


def test_rows_that_only_share_a_shop_stay_apart(tmp_path):
    path = table(tmp_path, {"shop_id": [1, 2, 3] * 4, "tags": JOINED})
    assert sets_of(read_dataset(path, "tags")) == SETS


@pytest.mark.parametrize("columns", [flags(SETS), {"tags": JOINED}, slots(SETS), long_form(SETS)])
def test_labels_in_a_second_file(tmp_path, columns):
    rows = table(tmp_path, {"id": range(111, 99, -1)}, "rows.csv")
    second = table(tmp_path, columns, "second.csv", notes=False)
    data = read_dataset(rows, second)
    assert sets_of(data) == SETS[::-1] and data.feature_names == ("note",)
    assert sets_of(read_dataset(rows, "second.csv", like=data)) == SETS[::-1]
    assert read_dataset(rows, like=data).Y is None


def test_what_a_second_file_lacks_or_repeats(tmp_path, write):
    rows = table(tmp_path, {"id": [100, 7, 101]}, "rows.csv")
    second = table(tmp_path, {"tags": JOINED, "by": ["ann"] * 12}, "second.csv")
    with pytest.warns(UserWarning, match="lacks 1 of the 3 rows, such as '7'"):
        assert sets_of(read_dataset(rows, [second, "tags"])) == [SETS[0], None, SETS[1]]
    by_id = write("second.json", json.dumps({"7": ["a"], "100": ["a", "b"], "101": []}))
    assert sets_of(read_dataset(rows, by_id)) == [["a", "b"], ["a"], []]
    refused(rows, "second.csv: line 3.*earlier line", write("second.csv", "id,a,b\n7,1,0\n7,0,1\n"))
    refused(rows, "second.csv: none of its ids", write("second.csv", "id,a,b\n8,1,0\n"))
    refused(rows, "second.csv: there is no id", write("second.csv", "a,b\n1,0\n"))


def test_ids_and_labels_alone(tmp_path):
    data = read_dataset(path := table(tmp_path, {"tags": JOINED}, notes=False), "tags")
    assert data.X.shape == (12, 0) and describe(data).n_labels == 4
    assert sets_of(read_dataset(path, like=data)) == SETS


def test_several_files_add_rows_tags_and_categories(tmp_path):
    first = table(tmp_path, {"shop": ["n", "s", "s"] * 4, "tags": [*JOINED[:-1], "?"]}, "a.csv")
    second = table(tmp_path, {"TAGS": ["rye, malt", "salt"], "shop": ["w", "S"]}, "b.csv")
    data = read_dataset([first, second], "tags")
    assert sets_of(data) == [*SETS[:-1], None, ["malt", "rye"], ["salt"]]
    assert data.X["shop"].tolist()[-2:] == ["w", "s"] and len(data.ids) == 14
    assert read_dataset(second, like=data).X["shop"].dtype == data.X["shop"].dtype
    message, _ = advice([first, table(tmp_path, {"shop": ["n"]}, "c.csv")], "tags")
    assert "c.csv: the file has no labels" in message


@pytest.mark.parametrize("form", ["{:.18e}", "{:.0E}"])
def test_flags_in_scientific_notation(tmp_path, form):
    equal(read_dataset(table(tmp_path, flags(SETS, form.format(1), form.format(0))), -4).Y, TRUTH)


def test_the_one_row_that_raises_a_doubt_about_blanks_is_named(tmp_path):
    columns = flags(SETS, 1, "")
    columns["salt"][2] = 0
    refused(table(tmp_path, columns), "Only line 4 has a no", -4)
    objects = [str({name: name in tags for name in NAMES}) for tags in SETS]
    objects[1] = objects[1].replace("salt", "slat")
    refused(table(tmp_path, {"cats": objects}), "'slat'.*Only line 3 has a yes", "cats")


def test_labels_with_no_other_column(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text('tags\na|b\n""\nb\n')
    assert sets_of(read_dataset(path, "tags")) == [["a", "b"], [], ["b"]]
    path.write_text("a,b\n1,1\n0,0\n0,1\n")
    assert sets_of(read_dataset(path, 2)) == [["a", "b"], [], ["b"]]


def test_a_second_file_with_no_header_does_not_lose_its_first_line(tmp_path):
    rows = table(tmp_path, {"id": range(100, 112)})
    lines = [f"{row},{tag}" for row, tags in enumerate(SETS, 100) for tag in tags]
    (second := tmp_path / "tags.csv").write_text("\n".join(lines))
    refused(rows, "tags.csv: .*header", second)
    second.write_text("id,tag\n" + "\n".join(lines).replace(",", ".0,"))
    assert sets_of(read_dataset(rows, second)) == SETS


def test_a_second_file_may_say_who_tagged_each_row(tmp_path):
    rows, cells = table(tmp_path, {"id": range(100, 112)}), list(map("|".join, SETS))
    second = table(tmp_path, {"who": ["ann"] * 12, "tags": cells}, "l.csv", notes=False)
    assert sets_of(read_dataset(rows, second)) == SETS
    table(tmp_path, {"grains": cells, "who": ["ann"] * 12}, "l.csv", notes=False)
    assert sets_of(read_dataset(rows, **advice(rows, second)[1][0])) == SETS


def test_labels_chosen_by_their_place_do_not_take_a_row_for_the_header(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("".join(f"row {row},{'|'.join(tags)}\n" for row, tags in enumerate(SETS)))
    refused(path, "no header, set columns", -1)
    assert sets_of(read_dataset(path, -1, columns=["name", "tags"])) == SETS
    np.savetxt(path, np.c_[np.arange(12) + 0.5, TRUTH], "%g", ",")
    refused(path, "no header, set columns", -4)
