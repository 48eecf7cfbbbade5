"""Every command on a file whose labels have a taxonomy."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from labelgraph import load, metrics, read_dataset

PATHS = {"lens": "Science/Physics/Optics", "cell": "Science/Biology", "drum": "Arts/Music"}
READ = "papers.csv --labels subjects --path-separator /"


@pytest.fixture
def papers(run):
    rng = np.random.default_rng(0)
    clues = [sorted(rng.choice(list(PATHS), 1 + (row % 4 == 0), False)) for row in range(60)]
    frame = pd.DataFrame({"text": [f"paper {n} on a {' '.join(c)}" for n, c in enumerate(clues)]})
    frame["subjects"] = ["|".join(sorted(map(PATHS.get, each))) for each in clues]
    frame.to_csv("papers.csv", index_label="id")
    frame[["text"]].set_axis(frame.index + 100).to_csv("unread.csv", index_label="id")
    return frame


def test_paths_from_fitting_to_reviewed_predictions(run, papers):
    assert "set --path-separator=/" in run("inspect papers.csv --labels subjects")
    assert "A taxonomy of 3 levels, below: Arts, Science" in run(f"fit {READ} -o m.lg")
    assert load("m.lg").hierarchy_.n_labels == 6 and not load("m.lg").constraints
    assert run("inspect m.lg --json")["taxonomy"]["top"] == ["Arts", "Science"]
    run("predict m.lg unread.csv --top-k 3 -o whole.csv")
    run("predict m.lg unread.csv --top-k 3 --deepest -o deep.csv")
    whole, deep = pd.read_csv("whole.csv").fillna(""), pd.read_csv("deep.csv").fillna("")
    assert deep["labels"].tolist() == papers["subjects"].tolist()
    for full, short in zip(whole["set_3"], deep["set_3"], strict=True):
        assert short == "|".join(tag for tag in full.split("|") if f"{tag}/" not in full)
    first, second = (
        read_dataset(["papers.csv", name], "subjects", path_separator="/")
        for name in ("whole.csv", "deep.csv")
    )
    assert np.array_equal(first.Y, second.Y) and np.array_equal(second.Y[60:], second.Y[:60])
    scores = run("evaluate m.lg unread.csv --labels deep.csv --json")["metrics"]
    assert scores["subset_accuracy"] == scores["hierarchical_f1"] == 1
    papers.assign(text=papers["text"] + " again").to_csv("other.csv")
    run("calibrate m.lg other.csv --coverage 0.8")
    run("predict m.lg unread.csv --deepest -o deep.csv")
    lists = pd.read_csv("deep.csv")["candidates"].map(json.loads)
    assert {tag for each in lists for one in each for tag in one.split("|")} == {*PATHS.values()}
    assert "has no taxonomy" in run("predict model.lg new.csv --deepest", 1)


def test_a_table_serves_any_method(run, papers):
    leaves = papers["subjects"].str.replace(r"\w+/", "", regex=True)
    papers.assign(subjects=leaves).to_csv("papers.csv", index_label="id")
    Path("tree.csv").write_text("child,parent\nOptics,Science\nBiology,Science\nMusic,Arts\n")
    read = "papers.csv --labels subjects --hierarchy tree.csv"
    assert "Implies('Music', 'Arts')" in run(f"fit {read} --method BinaryRelevance -o m.lg")
    papers.assign(subjects=leaves.str.replace("Optics", "Biology")).to_csv("wrong.csv")
    scores = run("evaluate m.lg wrong.csv --json")["metrics"]
    truth, predicted = leaves.str.replace("Optics", "Biology"), leaves
    hierarchy = {"Science": ["Optics", "Biology"], "Arts": ["Music"]}
    lists = (each.str.split("|").tolist() for each in (truth, predicted))
    assert scores["hierarchical_precision"] == metrics.hierarchical_precision(*lists, hierarchy) < 1
    methods = "--methods BinaryRelevance LabelGraphClassifier(graph=tree) --folds 2"
    means = run(f"compare {read} {methods} --json")["means"]
    assert [row["hierarchical_f1"] > 0.9 for row in means] == [True, True]
    assert "also an input" in run(f"audit {read} -o tree.csv", 1)
    assert "needs a hierarchy" in run("evaluate model.lg test.csv --metrics hierarchical_f1", 1)


def test_a_path_in_the_wrong_branch_is_found_and_corrected(run, papers):
    row = papers.index[papers["subjects"] == "Arts/Music"][0]
    wrong = papers.copy()
    wrong.loc[row, "subjects"] = "Science/Physics/Optics"
    wrong.to_csv("papers.csv", index_label="id")
    run(f"audit {READ} -o audit.csv")
    audit = pd.read_csv("audit.csv", dtype=str)
    assert audit["id"][0] == str(row)
    assert audit["add"][0] == "Arts|Arts/Music"
    audit.loc[0, "remove"] = "Science"  # its descendants go with it
    audit.assign(apply=["x"] + [""] * 59).to_csv("audit.csv", index=False)
    run("correct papers.csv audit.csv --labels subjects --path-separator / -o fixed.csv")
    assert pd.read_csv("fixed.csv")["subjects"].tolist() == papers["subjects"].tolist()
