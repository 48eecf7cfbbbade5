"""Whatever the output is connected to, a command writes its files."""

import io
import os
import sys

import pandas as pd
import pytest

from labelgraph import load
from labelgraph.cli import main

FIT = "fit towns.csv --labels genres --method BinaryRelevance -o towns.lg"


@pytest.fixture(autouse=True)
def _towns(run, films):
    films.replace("war", "Łódź", regex=True).to_csv("towns.csv", index=False)


def test_a_code_page_that_lacks_a_letter(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert main(FIT.split()) == 0
    assert "Łódź" in load("towns.lg")[-1].label_names_
    methods = "--methods BinaryRelevance ClassifierChain --folds 2"
    assert main(f"compare towns.csv --labels genres {methods} -o folds.csv".split()) == 0
    assert len(pd.read_csv("folds.csv")) >= 4
    printed = sys.stdout.buffer.getvalue().decode("cp1252")
    assert "\\u0141ód\\u017a" in printed
    assert "(+) and (-)" in printed


@pytest.mark.parametrize(
    ("command", "status"), [(FIT, 0), ("predict model.lg new.csv", 141)], ids=["file", "table"]
)
def test_a_reader_that_has_gone(command, status, monkeypatch):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "w", encoding="utf-8") as stream:
        monkeypatch.setattr(sys, "stdout", stream)
        assert main(command.split()) == status
    assert os.path.exists("towns.lg") == (command == FIT)


def test_no_streams_at_all(monkeypatch):
    monkeypatch.setattr(sys, "stdout", None)
    monkeypatch.setattr(sys, "stderr", None)
    assert main(FIT.split()) == 0
    assert load("towns.lg")[-1].label_names_.size == 3
