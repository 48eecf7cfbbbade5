from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from openpyxl import load_workbook

from labelgraph import read_dataset

TEXTS = ["=1+1 a funny joke", "  cafe\u0301, with\nmany sad tears ", "-the old soldiers", ""]
READERS = {
    "jsonl": lambda path: pd.read_json(path, lines=True, dtype=False),
    "parquet": pd.read_parquet,
}


@pytest.fixture
def odd(run, films):
    rows = films[:4].assign(plot=TEXTS, minutes=["-1.5e1", "090", "", "7"], probability="high")
    rows.to_csv("odd.csv", index=False)
    return rows


@pytest.mark.parametrize("suffix", READERS)
def test_columns_are_carried_as_they_stood(run, odd, suffix):
    run(f"predict model.lg odd.csv --chunk-rows 3 -o out.{suffix}")
    assert READERS[suffix](f"out.{suffix}")["plot"].tolist() == TEXTS
    run(f"predict model.lg odd.csv --keep Minutes id probability genres -o out.{suffix}")
    out = READERS[suffix](f"out.{suffix}")
    assert list(out)[3:] == ["minutes", "probability (input)", "genres (given)"]
    assert out.iloc[:, 3:].to_numpy().tolist() == odd.iloc[:, [3, 5, 4]].to_numpy().tolist()


def test_no_columns_or_a_misspelled_one(run):
    assert run("predict model.lg new.csv --keep").startswith("id,labels,probability\r\n")
    assert "'plot'" in run("predict model.lg new.csv --keep plto", 1)


def test_text_stays_text_in_a_spreadsheet(run, odd):
    assert ",'=1+1 a funny joke" in run("predict model.lg odd.csv")
    odd.assign(plot=[TEXTS[0], *["joke " * 7000] * 3]).to_csv("odd.csv", index=False)
    run("predict model.lg odd.csv -o out.xlsx")
    assert "32,767 characters" in run.warnings
    sheet = load_workbook("out.xlsx").active
    assert (sheet["D2"].value, sheet["D2"].data_type) == (TEXTS[0], "s")
    assert sheet["D3"].value.endswith("[…]")
    assert "too long" in run("predict model.lg odd.csv --keep plot -o out.xlsx", 1)


def test_a_reviewed_output_reads_as_its_input_with_the_new_labels(run, films, odd):
    train = films[:48].assign(probability=np.resize(["high", "low"], 48))
    train.to_csv("films.csv", index=False)
    run("predict model.lg odd.csv --keep plot country minutes genres probability -o out.csv")
    out = pd.read_csv("out.csv", dtype=str, keep_default_na=False)
    out.assign(labels="noir", accepted=True).to_csv("out.csv", index=False)
    odd.assign(genres="noir").to_csv("expected.csv", index=False)
    got, expected = (read_dataset(["films.csv", f], "genres") for f in ("out.csv", "expected.csv"))
    pd.testing.assert_frame_equal(got.X, expected.X)
    pd.testing.assert_frame_equal(got.Y_frame, expected.Y_frame)


def test_a_reviewer_may_change_the_case_of_the_headers(run):
    run("predict model.lg films.csv --keep plot country minutes --probabilities -o out.csv")
    pd.read_csv("out.csv", dtype=str).rename(columns=str.title).to_csv("Big.csv", index=False)
    films = read_dataset("films.csv", "genres")
    got, expected = (read_dataset(file, like=films) for file in ("Big.csv", "out.csv"))
    pd.testing.assert_frame_equal(got.Y_frame, expected.Y_frame)
    assert read_dataset("Big.csv", "Labels").feature_names == ("Plot", "Country", "Minutes")


def test_the_top_labels_are_the_likeliest_and_no_features(run):
    run("predict model.lg films.csv --top-labels 2 --probabilities -o out.csv")
    out = pd.read_csv("out.csv")
    marginals = out.filter(regex=r"^p\(")
    assert ("p(" + out["top_label_1"] + ")" == marginals.idxmax(axis=1)).all()
    assert (out["top_probability_2"] == np.sort(marginals)[:, -2]).all()
    assert read_dataset("out.csv", "labels").feature_names == ("plot",)


def test_results_are_never_features(run):
    run("predict model.lg films.csv --keep plot genres --probabilities -o out.csv")
    out = pd.read_csv("out.csv")
    out.assign(accepted=out.index % 2 == 0, n_candidates=out.index % 5).to_csv("out.csv")
    assert read_dataset("out.csv", "labels").feature_names == ("plot",)
    error = run("fit films.csv out.csv --labels genres -o again.lg", 1)
    assert "'country', 'minutes'" in error
    assert not Path("again.lg").exists()


def test_several_files_keep_their_columns(run, films):
    films[48:].rename(columns=str.upper).to_csv("upper.csv", index=False)
    data = read_dataset(["films.csv", "upper.csv"], "genres", keep=True)
    assert data.kept.to_dict("list") == {"plot": films["plot"].tolist()}


@pytest.mark.parametrize("columns", [["id", "plot"], ["plot"]])
def test_rows_are_not_read_twice_with_two_sets_of_labels(run, films, columns):
    films[:48][[*columns, "genres"]].to_csv("films.csv", index=False)
    films[48:][columns].assign(genres=[*[""] * 11, "war"]).to_csv("new.csv", index=False)
    run("fit films.csv --labels genres --method BinaryRelevance -o model.lg")
    run("predict model.lg new.csv --known-in-file -o out.csv")
    assert len(read_dataset(["films.csv", "out.csv"], "genres").Y) == 60
    with pytest.raises(ValueError, match="which has labels too"):
        read_dataset(["films.csv", "new.csv", "out.csv"], "genres")
