import openpyxl
import pytest

from labelgraph.io import read_dataset
from tests.io.files import equal, refused

ROWS = [["x", "tags"], [1, "a|b"], [2, "b"]]


def save(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, (state, rows) in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = state
        for row in rows:
            sheet.append(row)
    book.active = [state for state, _ in sheets.values()].index("visible")
    book.save(path)
    return path


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_a_hidden_copy_gives_way_to_the_visible_sheet(tmp_path, state):
    path = save(tmp_path / "t.xlsx", old=(state, ROWS[:2]), new=("visible", ROWS))
    data = read_dataset(path, "tags")
    equal(data.X, [[1], [2]])
    equal(read_dataset(path, like=data).X, [[1], [2]])
    equal(read_dataset(path, "tags", sheet="old").X, [[1]])


def test_a_hidden_sheet_is_read_if_it_alone_has_the_columns(tmp_path):
    path = save(tmp_path / "t.xlsx", notes=("visible", [["read me"]]), data=("hidden", ROWS))
    equal(read_dataset(path, "tags").X, [[1], [2]])


@pytest.mark.parametrize("data_type", ["e", "s"])
@pytest.mark.parametrize("cell", ["A3", "B3"])
@pytest.mark.parametrize("error", ["#BLOCKED!", "#FIELD!", "#BUSY!", "#PYTHON!", "#TIMEOUT!"])
def test_newer_errors_are_refused(tmp_path, error, cell, data_type):
    path = save(tmp_path / "t.xlsx", data=("visible", ROWS + [[3, "a"]] * 9))
    book = openpyxl.load_workbook(path)
    book.active[cell] = error
    book.active[cell].data_type = data_type
    book.save(path)
    refused(path, f"row 3, column .*{error}", "tags")
