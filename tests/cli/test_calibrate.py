import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import labelgraph as lg
from labelgraph.cli import main
from labelgraph.evaluation.unwrap import posterior_of

NAMES = np.array(["a", "b", "c"])
FIT = "--labels tags --method BinaryRelevance(C=1)"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("calibration")
    X, Y = lg.make_graph_classification(1000, 3, 3, signal=3.0, return_X_y=True)
    table = pd.DataFrame(X, columns=["u", "v", "w"]).assign(
        tags=["|".join(NAMES[y > 0]) for y in Y]
    )
    for name, rows in {
        "train": slice(200),
        "known": slice(200, 800),
        "fresh": slice(800, None),
    }.items():
        table[rows].to_csv(folder / f"{name}.csv", index_label="id")
    assert main(["fit", str(folder / "train.csv"), *FIT.split(), "-o", str(folder / "m.lg")]) == 0
    return folder


@pytest.fixture(autouse=True)
def _files(run, folder):
    for file in folder.iterdir():
        Path(file.name).write_bytes(file.read_bytes())


def read(path):
    return pd.read_csv(path, keep_default_na=False)


def test_predict_writes_what_python_gives(run):
    printed = run("calibrate m.lg known.csv --precision 0.8 --tag-precision 0.9")
    assert "80% precision with 95% confidence, calibrated on 600 rows" in printed
    short = run("calibrate m.lg known.csv --coverage 0.95 --max-length 2 --json")["guarantees"]
    assert run("inspect m.lg").count("calibrated on 600 rows") == 3
    summary = run("predict m.lg fresh.csv --chunk-rows 70 -o out.csv --json")
    assert "lists of candidates are cut" in run.warnings

    model, out = lg.load("m.lg"), read("out.csv")
    known, fresh = (lg.read_dataset(f"{name}.csv", "tags") for name in ("known", "fresh"))
    accepted = lg.AutoAccept(model, 0.8).fit(known.X, known.Y).accept(fresh.X)
    assert out["accepted"].tolist() == accepted.tolist()
    assert 0 < summary["accepted"] == accepted.sum() < 200
    tags = lg.AutoAccept(model, unit="tags").fit(known.X, known.Y).accept(fresh.X)
    assert out["accepted_labels"].tolist() == ["|".join(NAMES[row]) for row in tags]
    lists = lg.ConformalSets(model, 0.95).fit(known.X, known.Y).predict_sets(fresh.X)
    spelled = [["|".join(NAMES[y > 0]) for y in sets[:2]] for sets in lists]
    assert list(map(json.loads, out["candidates"])) == spelled
    assert out["too_many_candidates"].tolist() == [len(sets) > 2 for sets in lists]

    best = posterior_of(model, known.X).top_k(2)[0]
    most = (best == known.Y[:, None]).all(axis=2).any(axis=1).mean()
    assert most - 0.03 < short["lists"]["covered_as_cut"] <= most < short["lists"]["covered"]

    run("predict m.lg fresh.csv --keep u v w -o out.parquet")
    assert list(map(list, pd.read_parquet("out.parquet")["candidates"])) == spelled
    assert lg.read_dataset("out.parquet", "labels").feature_names == ("u", "v", "w")
    run(f"fit train.csv out.parquet {FIT} -o m.lg")
    assert "accepted" not in run("predict m.lg fresh.csv")


@pytest.mark.parametrize(
    "option",
    [
        "--decision f1_micro",
        "--constraints more.toml",
        "--known a=1",
        "--known-in-file",
        "--engine greedy",
    ],
)
def test_options_that_void_the_guarantee_leave_its_column_out(run, option):
    Path("same.toml").write_text("at_most = 3")
    Path("more.toml").write_text("at_most = 2")
    run("calibrate m.lg known.csv --precision 0.7 --constraints same.toml --decision map")
    assert "accepted" in run("predict m.lg fresh.csv --constraints same.toml --decision map")
    assert "accepted" not in run(f"predict m.lg fresh.csv {option}")
    assert "'accepted' is left out" in run.warnings


@pytest.mark.parametrize("shape", ["tags", "columns"])
def test_a_guarantee_for_labels_that_the_file_gives(run, shape):
    known, fresh = (lg.read_dataset(f"{name}.csv", "tags") for name in ("known", "fresh"))
    then, now = (np.where([True, False, False], data.Y, np.nan) for data in (known, fresh))
    if shape == "tags":
        then, now = (np.where(each == 1, 1, np.nan) for each in (then, now))
        read("fresh.csv").assign(tags=np.where(now[:, 0] == 1, "a", "")).to_csv("part.csv")
    else:
        for name in "train.csv", "known.csv", "fresh.csv":
            table = read(name)
            table.join(table.pop("tags").str.get_dummies()).to_csv(name, index=False)
        read("fresh.csv").assign(b="", c="").to_csv("part.csv")
        run("fit train.csv --labels a b c --method CRF -o m.lg")
    assert "given a." in run("calibrate m.lg known.csv --precision 0.8 --known-labels a")
    run("predict m.lg part.csv --known-in-file --chunk-rows 70 -o out.csv")
    guard = lg.AutoAccept(lg.load("m.lg"), 0.8).fit(known.X, known.Y, evidence=then)
    assert read("out.csv")["accepted"].tolist() == guard.accept(fresh.X, evidence=now).tolist()
    assert 0 < read("out.csv")["accepted"].mean() < 1
    for other in "part.csv", "fresh.csv --known-in-file", "part.csv --known a=1":
        assert "accepted" not in run(f"predict m.lg {other}")


def test_guarantees_that_no_longer_hold_are_removed(run):
    run("calibrate m.lg known.csv --precision 0.7 --coverage 0.9")
    summary = run("calibrate m.lg known.csv --tag-precision 0.9 --decision marginal --json")
    assert (list(summary["guarantees"]), summary["removed"]) == (["lists", "tags"], ["sets"])
    assert run("calibrate m.lg known.csv --replace --json")["removed"] == ["lists", "tags"]


@pytest.mark.parametrize("shape", ["tags", "long", "second file"])
def test_tags_that_the_model_lacks_count_as_wrong(run, shape):
    known = read("known.csv").query("tags != ''").reset_index(drop=True)
    known.loc[::2, "tags"] += "|new"
    if shape == "long":
        known = known.assign(tags=known["tags"].str.split("|")).explode("tags")
    known[["id", "tags"]][::-1].to_csv("tags.csv", index=False)
    known.drop(columns=["tags"] * (shape == "second file")).to_csv("known.csv", index=False)
    labels = "tags.csv" if shape == "second file" else None
    with pytest.warns(UserWarning, match="left out"):
        data = lg.read_dataset("known.csv", labels, like=lg.read_dataset("train.csv", "tags"))
    assert data.unseen_rows.tolist() == [row % 2 == 0 for row in range(len(data.Y))]
    line = f"calibrate m.lg known.csv --precision 0.6 {'--labels tags.csv' * bool(labels)}"
    assert "Nothing is accepted" in run(line)
    assert "a tag that the model does not know" in run.warnings


def test_a_failure_leaves_every_file_as_it_was(run):
    read("known.csv")[:20].to_csv("few.csv", index=False)
    run("predict m.lg known.csv --keep u v w -o own.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for arguments, cause in {
        "train.csv": "among the training rows",
        "few.csv": "at least 29",
        "own.csv": "own predictions",
        "known.csv --precision 90": "--precision must be above 0 and below 1",
        "known.csv --coverage 0": "--coverage must be",
        "known.csv --precision 0.7 --coverage 0.9999": "at least 9,999",
        "known.csv --max-length 3": "goes with --coverage",
        "known.csv -o fresh.csv": "is not a model",
    }.items():
        assert cause in run(f"calibrate m.lg {arguments}", 1)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_rows_that_fit_sets_aside_calibrate_and_evaluate(run):
    summary = run(f"fit known.csv train.csv {FIT} --hold-out 0.5 -o m.lg --json")
    assert summary["rows_set_aside"] == 300
    rows = lg.model_info("m.lg")["metadata"]["held_out"]["rows"]
    known = read("known.csv")
    known.iloc[rows].to_csv("aside.csv", index=False)
    for command in "calibrate m.lg {} --precision 0.7 --json", "evaluate m.lg {} --json":
        assert run(command.format("known.csv")) == run(command.format("aside.csv"))
    known[::-1].to_csv("reversed.csv", index=False)
    assert "among the training rows" in run("calibrate m.lg reversed.csv", 1)
    known.assign(u=known["u"] + 0.1).to_csv("other.csv", index=False)
    assert run("evaluate m.lg other.csv --json")["rows"] == 600


def test_copies_and_groups_are_held_out_together_and_count_once(run):
    known = read("known.csv")
    pd.concat([known, known]).drop(columns="id").to_csv("twice.csv", index=False)
    run(f"fit twice.csv {FIT} --hold-out 0.5 -o twice.lg")
    rows = lg.model_info("twice.lg")["metadata"]["held_out"]["rows"]
    assert rows[300:] == [row + 600 for row in rows[:300]]
    assert "calibrated on 300 rows" in run("calibrate twice.lg twice.csv")

    known.assign(patient=known.index // 4).to_csv("visits.csv", index=False)
    assert "calibrated on 150 rows" in run("calibrate m.lg visits.csv --groups patient")
    assert "'patinet'" in run("calibrate m.lg visits.csv --groups patinet", 1)
    known[:40].assign(patient=range(40)).to_csv("few.csv", index=False)
    run("fit few.csv --labels tags --groups patient -o groups.lg")
    assert "set --groups ''" in run("calibrate groups.lg fresh.csv", 1)
    assert "on 200 rows" in run("calibrate groups.lg fresh.csv --groups=")
    read("fresh.csv").assign(patient=np.arange(200) // 2).to_csv("visits.csv", index=False)
    assert "on 100 rows" in run("calibrate groups.lg visits.csv")


def test_a_guarantee_saved_from_python_is_used(run):
    known, model = lg.read_dataset("known.csv", "tags"), lg.load("m.lg")
    guard = lg.AutoAccept(model, 0.8).fit(known.X, known.Y)
    lg.save(guard, "guard.lg", metadata={"schema": known.schema})
    assert (
        run("predict guard.lg known.csv -o out.csv --json")["accepted"]
        == guard.accept(known.X).sum()
    )
    assert "left as it is" in run("calibrate guard.lg known.csv", 1)
