import bz2
import csv
import gzip
import lzma
import zipfile
from datetime import datetime

import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from labelgraph.io import read_dataset
from tests.io.files import equal, refused

CLEAN = "id,size,weight,tags\n7,1.5,1200.25,a|b\n8,-2,3,b\n9,0.125,40,\n"
X, Y = [[1.5, 1200.25], [-2, 3], [0.125, 40]], [[1, 1], [0, 1], [0, 0]]
HEADER, BODY = CLEAN.split("\n", 1)
REWRITTEN = {
    "clean": CLEAN,
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands": CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "quoted thousands": CLEAN.replace("1200.25", '"$1,200.25"'),
    "tabs": CLEAN.replace(",", "\t"),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "title": "Films of 2024\n\n" + CLEAN,
    "padded title that names the labels": "tags,,,\n,,,\n" + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "spaces": CLEAN.replace(",", " , ").replace("|", " | "),
    "letter case": CLEAN.replace("tags", "Tags").replace("a|b", "a|B") + "\n",
    "repeated header": CLEAN.replace("8,", f"{HEADER}\n8,"),
    "empty units": f"{HEADER}\n,-,-,\n{BODY}",
    "typeset minus": CLEAN.replace("-", "−"),
}


def check(dataset):
    equal(dataset.X, X)
    equal(dataset.Y, Y)
    assert [name.lower() for name in dataset.label_names] == ["a", "b"]
    assert dataset.feature_names == ("size", "weight")
    assert dataset.ids["id"].tolist() == ["7", "8", "9"]


@pytest.mark.parametrize("form", REWRITTEN)
@pytest.mark.filterwarnings("ignore:.*Empty rows are skipped")
def test_a_rewritten_table_reads_as_the_clean_one(write, form):
    path = write("t.csv", REWRITTEN[form])
    check(read_dataset(path, "tags"))
    check(read_dataset(path, like=read_dataset(write("clean.csv", CLEAN), "tags")))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        (HEADER, "no rows"),
        (BODY, "no header names the column 'tags'"),
        (CLEAN + "10,1\n", "line 5 has 2 cells"),
        (CLEAN + "10,1,2,a,b\n", "line 5 has 5 cells"),
        (CLEAN + '10,1,2,"a\n11,1,2,b\n', "line 5: a quoted cell"),
        (CLEAN + "Total,-0.375,1243.25,\n", "line 5 is a total"),
        (CLEAN + "\nExported on Monday,,,\n", "line 6 is a total or a note"),
        (CLEAN.replace("a|b", '"a\nb"') + "10,tall,2,a\n", "line 6, column 'size': 'tall'"),
        (CLEAN.replace("40", "inf"), "line 4, column 'weight'"),
    ],
)
def test_faults_are_located(write, text, message):
    refused(write("t.csv", text), message, "tags")


def test_another_encoding_must_be_named(write):
    path = write("t.csv", CLEAN.replace("a|", "é|"), "cp1252")
    refused(path, "set encoding", "tags")
    assert read_dataset(path, "tags", encoding="cp1252").label_names == ("b", "é")


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_and_cut_short(tmp_path, suffix, module):
    path = tmp_path / f"t.csv.{suffix}"
    path.write_bytes(module.compress(CLEAN.encode()))
    check(read_dataset(path, "tags"))
    path.write_bytes(path.read_bytes()[:-12])
    refused(path, "damaged or cut short", "tags")


def test_a_zip_must_hold_one_file(tmp_path):
    path = tmp_path / "t.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("t.csv", CLEAN)
    check(read_dataset(path, "tags"))
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("u.csv", CLEAN)
    refused(path, "holds 2 files", "tags")


def test_no_header_and_numbered_tags(write):
    text = '"Fine" is what I said\t0,2\tab1\nNo, not at all today\t1\tab2\n'
    names = write("names.txt", "joy\nanger\nthanks\n")
    options = {"columns": ["text", "tags", "comment"], "label_names": names}
    train = read_dataset(write("t.tsv", text), "tags", **options)
    equal(train.Y, [[1, 0, 1], [0, 1, 0]])
    assert train.label_names == ("joy", "anger", "thanks")
    assert train.X["text"][0] == '"Fine" is what I said'
    for new in "Well, yes\t1\tab3\n", "Well, yes\tab3\n", "Well, yes\n", "text\nWell, yes\n":
        assert read_dataset(write("new.tsv", new), like=train).X["text"].tolist() == ["Well, yes"]
    refused(write("t.tsv", text.replace("0,2", "0,3")), "line 1.*label_names", "tags", **options)
    refused(write("t.tsv", "Title\t\t\n\n" + text), "line 1 is a title", "tags", **options)


def test_two_stray_quotes_do_not_join_lines(write):
    path = write("t.tsv", 'text\ta\n"so it begins\t0\nin the middle\t1\nit is 5"\t0\n')
    equal(read_dataset(path, ["a"]).Y, [[0], [1], [0]])


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_sheet_is_found_by_its_columns(tmp_path):
    rows = [["Films"], [], HEADER.split(","), [7, *X[0], "a|b"], [], [8, *X[1], "b"], [9, *X[2]]]
    path = tmp_path / "t.xlsx"
    check(read_dataset(workbook(path, notes=[["Read me"]], films=rows), "tags"))
    refused(workbook(path, old=rows, new=rows), "'old', 'new'; set sheet", "tags")
    check(read_dataset(path, "tags", sheet="new"))
    refused(path, "no sheet 'newer'", "tags", sheet="newer")
    path.write_bytes(path.read_bytes()[:200])
    refused(path, "damaged", "tags")


def test_stored_cells_keep_their_values_beside_typed_ones(tmp_path):
    day = datetime(2024, 2, 1)
    rows = [["stored", "typed", "day", "a"], [1.234, "1,5", day, True], [5.678, "2,25", day, False]]
    dataset = read_dataset(workbook(tmp_path / "t.xlsx", table=rows), ["a"])
    equal(dataset.X[["stored", "typed"]], [[1.234, 1.5], [5.678, 2.25]])
    assert dataset.X["day"][0] == pd.Timestamp(day)
    equal(dataset.Y, [[1], [0]])


TEXTS = st.text(" ,;|\t\"\n'aé語", max_size=8).map(lambda text: f"<{text}>")
NUMBERS = st.floats(allow_nan=False, allow_infinity=False)


@settings(max_examples=25)
@given(st.lists(st.tuples(TEXTS, NUMBERS), min_size=1, max_size=5), st.sampled_from(",;\t|"))
def test_whatever_the_csv_module_writes_comes_back(tmp_path_factory, rows, separator):
    path = tmp_path_factory.getbasetemp() / "round-trip.csv"
    with path.open("w", newline="", encoding="utf-8") as stream:
        table = [("text", "number", "a"), *((*row, 0) for row in rows)]
        csv.writer(stream, delimiter=separator).writerows(table)
    dataset = read_dataset(path, ["a"], kinds={"text": "text", "number": "number"}, decimal=".")
    assert list(dataset.X.itertuples(index=False, name=None)) == rows


@pytest.fixture
def plots(write):
    return read_dataset(write("plots.csv", "plot,tags\na b c,x|y\nd e f,x\n"), "tags")


@pytest.mark.parametrize(
    ("text", "cells"),
    [
        ('plot\n""\na\n\nb\n""\n\n', ["", "a", "", "b", ""]),
        ("plot\nplot, ghost blood\nspace, robot\n", ["plot, ghost blood", "space, robot"]),
    ],
)
def test_a_single_column_of_new_rows_loses_none(write, plots, text, cells):
    assert read_dataset(write("new.csv", text), like=plots).X["plot"].tolist() == cells


def test_empty_rows_of_a_sheet_are_kept_or_reported(tmp_path, plots):
    frame, path = pd.DataFrame({"plot": ["a", None, "b"]}), tmp_path / "new.xlsx"
    frame.to_excel(path, index=False)
    assert read_dataset(path, like=plots).X["plot"].tolist() == ["a", "", "b"]
    frame.assign(other=[1, None, 2]).to_excel(path, index=False)
    with pytest.warns(UserWarning, match="row 3 is empty"):
        assert len(read_dataset(path, like=plots).X) == 2


@pytest.mark.parametrize("width", [2, 3])
def test_a_title_directly_above_a_table_with_no_header_is_refused(write, tmp_path, width):
    options = {"columns": ["text", "tags", "x"][:width]}
    rows = [[f"film number {row} here", "a|b", str(row % 3)][:width] for row in range(20)]
    title = ["Films of 2024", "", ""][:width]

    def saved(*rows):
        return write("t.csv", "\n".join(map(",".join, rows)))

    refused(saved(title, *rows), "line 1 is a title", "tags", **options)
    refused(workbook(tmp_path / "t.xlsx", t=[title[:1], *rows]), "is a title", "tags", **options)
    # Where other rows are as bare, the first is an example with no tags.
    assert len(read_dataset(saved(title, *rows, title), "tags", **options).Y) == 22


def test_a_sheet_keeps_its_row_numbers_and_its_errors(tmp_path):
    rows = [[], [], [None, "x", "a"], [None, 1.5, 0], [None, 2.5, 1], [None, "#DIV/0!", 1]]
    refused(workbook(tmp_path / "t.xlsx", t=rows), "row 6, column 'x': '#DIV/0!'", ["a"])


def test_a_stored_number_is_spelled_as_typed_in_tags_categories_and_names(tmp_path):
    rows = [[5.125, "code", "tags"], [1, 1.234, "5.133|7.5"], [2, "u", 5.133], [3, "1.234", 7.5]]
    data = read_dataset(workbook(tmp_path / "t.xlsx", t=rows), "tags", kinds={"code": "category"})
    assert data.label_names == ("5.133", "7.5") and data.feature_names == ("5.125", "code")
    assert data.X["code"].tolist() == ["1.234", "u", "1.234"]


def test_a_cell_merged_down_a_column_belongs_to_each_row(tmp_path):
    rows = [["shop", "x", "tags"], ["u", 1, "a|b"], [None, 2], ["v", 3], [None, 4, "b"]]
    book = openpyxl.load_workbook(path := workbook(tmp_path / "t.xlsx", t=rows))
    for cells in "A2:A3", "C2:C4":
        book["t"].merge_cells(cells)
    book.save(path)
    data = read_dataset(path, "tags")
    assert data.X["shop"].tolist()[:3] == ["u", "u", "v"] and pd.isna(data.X["shop"][3])
    equal(data.Y, [[1, 1], [1, 1], [1, 1], [0, 1]])


def test_a_formulas_error_is_no_tag_and_makes_no_numbers_a_category(tmp_path):
    path, start = tmp_path / "t.xlsx", [["x", "tags"], [1, "a|b"]]
    refused(workbook(path, t=[*start, [2, "#REF!"]]), "row 3, column 'tags': '#REF!'", "tags")
    refused(workbook(path, t=start + [["#DIV/0!", "a"]] * 3), "row 3, column 'x'", "tags")


def test_long_stored_ids_are_not_features(tmp_path):
    rows = [["id", "x", "a"], [1.23456e17, 1, 0], [1.23457e17, 2, 1], [1.23458e17, 2, 1]]
    assert read_dataset(workbook(tmp_path / "t.xlsx", t=rows), ["a"]).feature_names == ("x",)


def test_a_stray_cell_in_the_far_corner_is_refused(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "a", "x"
    book.save(tmp_path / "t.xlsx")
    refused(tmp_path / "t.xlsx", "too large", ["a"])
