"""From a file with wrong tags, through its audit, to a corrected file."""

from pathlib import Path

import pandas as pd
import pytest

from labelgraph import read_dataset

AUDIT = "audit wrong.csv --labels genres --method BinaryRelevance"
CORRECT = "correct wrong.csv audit.csv --labels genres -o fixed.csv"


def read(name):
    return pd.read_csv(name, dtype=str, keep_default_na=False)


@pytest.fixture
def row(films, run):
    """The position of a comedy whose tag has been replaced, and whose plot is like a formula."""
    wrong, row = films.copy(), int((films["genres"] == "comedy").argmax())
    wrong.loc[row, ["plot", "genres"]] = "=1+1 " + films["plot"][row], "war"
    wrong.to_csv("wrong.csv", index=False)
    return row


def test_the_audit_stands_alone_and_leads_to_a_corrected_file(run, films, row):
    printed = run("audit wrong.csv --labels genres -o audit.csv")
    assert f"row {row + 1}, with war: add comedy; remove war" in printed
    assert "Rows with wrong tags" in printed
    audit = read("audit.csv")
    assert len(audit) == 60
    assert audit.iloc[0].drop("score").to_dict() == {
        "id": films["id"][row],
        "row": str(row + 1),
        "given": "war",
        "add": "comedy",
        "remove": "war",
        "apply": "",
        "conflicts_with": "",
        "plot": "'=1+1 " + films["plot"][row],
    }
    assert "no line is marked" in run(CORRECT, code=1)
    audit.loc[0, "apply"] = "X"
    audit[::-1][30:].to_csv("audit.csv", index=False, sep=";")
    assert "Corrected 1 of 60 rows: 1 tag added and 1 removed" in run(CORRECT)
    fixed, wrong = read("fixed.csv"), read("wrong.csv")
    assert fixed["genres"].tolist() == films["genres"].tolist()
    assert fixed.drop(row).equals(wrong.drop(row))


@pytest.mark.parametrize("suffix", ["xlsx", "jsonl", "parquet"])
def test_every_format_reads_back(run, films, row, suffix):
    summary = run(f"{AUDIT} --keep minutes -o audit.{suffix} --json")
    first = summary["most_suspect"][0]
    assert (first["row"], first["add"], "minutes" in first) == (row + 1, ["comedy"], True)
    least = first["score"]
    run(f"correct wrong.csv audit.{suffix} --labels genres --min-score {least} -o fixed.{suffix}")
    true = [[name in tags for name in ("comedy", "drama", "war")] for tags in films["genres"]]
    assert read_dataset(f"fixed.{suffix}", "genres").Y.tolist() == true


def test_label_columns_keep_their_unknown_cells(run, tmp_path):
    (tmp_path / "flags.csv").write_text("a,x,b\n1,0.5,0\n0,1.5,?\n0,2.5,1\n")
    (tmp_path / "audit.csv").write_text("row,given,add,remove,apply\n1,a,B,a,yes\n3,b,a,,no\n")
    run("correct flags.csv audit.csv --labels a b -o fixed.csv")
    assert (tmp_path / "fixed.csv").read_text() == "a,x,b\n0,0.5,1\n0,1.5,?\n0,2.5,1\n"


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("k1,1,a,bb,,yes", "no label of the data. Did you mean 'b'"),
        ("k1,1,a,,b,yes", "a tag that the row does not have"),
        ("k1,1,a,a,a,yes", "also removed"),
        ("k1,1,b,a,,yes", "Give the file that was audited"),
        ("k3,1,a,b,,yes", "Give the file that was audited"),
        ("k1,4,a,b,,yes", "not a row from 1 to 3"),
        ("k1,1,a,b,,yes\nk1,1,a,,a,yes", "on an earlier line too"),
        ("k1,1,a,b,,maybe", "neither yes nor no"),
    ],
)
def test_a_faulty_review_is_refused(run, tmp_path, lines, message):
    (tmp_path / "few.csv").write_text("id,x,tags\nk1,1,a\nk2,2,a|b\nk3,3,a\n")
    (tmp_path / "audit.csv").write_text(f"id,row,given,add,remove,apply\n{lines}\n")
    error = run("correct few.csv audit.csv --labels tags -o fixed.csv", code=1)
    assert message in error
    assert "audit.csv" in error
    assert not (tmp_path / "fixed.csv").exists()


def test_correcting_changes_no_feature(run, films):
    signs = films.assign(cold=[f"-{row},5" for row in range(60)], **{"+/-": ["+", "-"] * 30})
    signs.assign(ward=films.index // 2).to_csv("wrong.csv", index=False, sep=";")
    Path("audit.csv").write_text("row,given,add,remove,apply\n1,,,,no\n")
    run(f"{CORRECT} --groups ward")
    assert read("fixed.csv").loc[0, ["cold", "'+/-"]].tolist() == ["-0,5", "'+"]
    before, after = (read_dataset(name, "genres").X for name in ("wrong.csv", "fixed.csv"))
    assert after["cold"][1] == -1.5
    pd.testing.assert_frame_equal(after, before)


def test_a_file_without_named_columns_is_not_corrected(run, row):
    Path("rows.svm").write_text("0,1 1:0.5\n1 2:1\n")
    assert "as LIBSVM" in run("correct rows.svm wrong.csv -o fixed.csv", code=1)
