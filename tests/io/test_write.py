import csv
import gzip
import json

import openpyxl
import pandas as pd
import pytest

from labelgraph.io import write as writing
from labelgraph.io.write import write_table

RISKY = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t1"]
HARMLESS = ["-5", "007", "-1.234,5", "-1e-07", "a=b", "two\r=lines", 'é, "so"']
TABLE = pd.DataFrame({"=name": RISKY + HARMLESS, "score": -0.5})


def test_csv_cells_cannot_be_formulas(tmp_path):
    write_table([TABLE[:2], TABLE[2:]], tmp_path / "out.csv")
    with open(tmp_path / "out.csv", newline="", encoding="utf-8") as file:
        names, scores = zip(*csv.reader(file), strict=True)
    assert list(names) == ["'=name", *(f"'{text}" for text in RISKY), *HARMLESS]
    assert set(scores[1:]) == {"-0.5"}


def test_excel_cells_are_text_as_it_was(tmp_path):
    write_table([TABLE[:2], TABLE[2:8]], tmp_path / "out.xlsx")
    names, scores = openpyxl.load_workbook(tmp_path / "out.xlsx").active.columns
    assert [cell.value for cell in names] == ["=name", *RISKY, "-5", "007"]
    assert {cell.data_type for cell in names} == {"s"}
    assert scores[1].value == -0.5


def test_a_table_too_large_for_excel_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "EXCEL_ROWS", 15)
    with pytest.raises(ValueError, match="too large for Excel"):
        write_table([TABLE, TABLE], tmp_path / "out.xlsx")
    assert not list(tmp_path.iterdir())


def test_json_lines_are_verbatim(tmp_path):
    write_table([TABLE], tmp_path / "out.jsonl.gz")
    with gzip.open(tmp_path / "out.jsonl.gz") as file:
        assert list(map(json.loads, file)) == TABLE.to_dict("records")


def test_a_replaced_file_keeps_its_permissions(tmp_path):
    path = tmp_path / "out.tsv"
    path.touch(0o600)
    mode = path.stat().st_mode
    write_table([TABLE], path)
    assert path.stat().st_mode == mode
    assert path.read_text("utf-8").startswith("'=name\tscore")
