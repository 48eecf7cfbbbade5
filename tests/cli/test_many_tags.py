"""The commands on a model with a shortlist, and on labels that are held sparsely."""

from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk
from sklearn.preprocessing import MultiLabelBinarizer

from labelgraph import load
from labelgraph.cli import main, printing
from labelgraph.labels import matrix
from labelgraph.learners._core import learner
from labelgraph.learners.default.many_labels import fitting
from labelgraph.workflows import predicting

RNG = np.random.default_rng(0)
SETS = [{f"t{j}" for j in RNG.integers(30, size=2)} for _ in range(260)]
BOOKS = pd.DataFrame({"title": [f"a book on {' and '.join(sorted(s))} things" for s in SETS]})
SETS = [s | {f"rare{row}"} if row % 10 == 0 else s for row, s in enumerate(SETS)]
BOOKS["tags"] = ["|".join(sorted(s)) for s in SETS]


def pretend_many(patch):
    patch.setattr(matrix, "MOST_CELLS", 0)
    patch.setattr(fitting, "MANY_LABELS", 0)
    patch.setattr(fitting, "MANY_CELLS", 0)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("books")
    BOOKS[:200].to_csv(train := folder / "train.csv", index=False)
    BOOKS[200:].to_csv(folder / "test.csv", index=False)
    with pytest.MonkeyPatch.context() as patch:
        pretend_many(patch)
        fit = ["fit", str(train), "--labels", "tags", "--min-count", "2"]
        assert main([*fit, "-o", str(folder / "model.lg")]) == 0
    return folder


@pytest.fixture(autouse=True)
def many(monkeypatch):
    pretend_many(monkeypatch)


def test_dropped_tags_are_reported(run):
    assert "Dropped 20 labels that fewer than 2 rows have" in run("inspect model.lg")
    summary = run("inspect train.csv --labels tags --min-count 2 --json")
    assert (len(summary["labels"]), len(summary["dropped_labels"])) == (30, 20)


def test_the_model_file_does_not_list_a_categorys_values(run):
    shelves = np.where([len(s & {"t0", "t1", "t2"}) for s in SETS], "Zanzibar", "Quixote")
    BOOKS.assign(shelf=shelves).to_csv("shelved.csv", index=False)
    run("fit shelved.csv --labels tags --min-count 2 -o shelved.lg")
    assert load("shelved.lg").has_shortlist
    with ZipFile("shelved.lg") as archive:
        assert not any(b"zanzibar" in archive.read(name).lower() for name in archive.namelist())
    run("predict shelved.lg shelved.csv -o out.csv")
    assert "shelf" not in run.warnings


def test_predictions_are_the_models_own(run):
    model, X = load("model.lg"), BOOKS[200:][["title"]]
    assert model.has_shortlist
    run("predict model.lg test.csv --top-labels 3 --top-k 2 --chunk-rows 40 -o out.jsonl")
    out, marginals = pd.read_json("out.jsonl", lines=True), model.predict_proba(X)
    assert out["labels"].tolist() == out["set_1"].tolist() == model.predict_labels(X)
    assert out["top_label_1"].tolist() == model.label_names_[marginals.argmax(axis=1)].tolist()
    np.testing.assert_allclose(out["top_probability_3"], np.sort(marginals)[:, -3], rtol=1e-5)

    run("predict model.lg test.csv --known-in-file --known t7=1 -o known.jsonl")
    found = pd.read_json("known.jsonl", lines=True)["labels"]
    for own, true in zip(found, SETS[200:], strict=True):
        assert {"t7", *true.intersection(model.label_names_)} <= set(own)


def test_a_column_per_label_is_refused_at_once(run, monkeypatch):
    monkeypatch.setattr(predicting, "EXCEL_COLUMNS", 20)
    assert "--top-labels" in run("predict model.lg test.csv --probabilities", code=1)


def test_scores_against_scikit_learn(run, monkeypatch):
    model, X = load("model.lg"), BOOKS[200:][["title"]]
    every = [*model.label_names_, *(f"rare{row}" for row in range(200, 260, 10))]
    Y = MultiLabelBinarizer(classes=every).fit_transform(SETS[200:])
    sets, scores = (np.pad(f(X), [(0, 0), (0, 6)]) for f in (model.predict, model.predict_proba))
    summary = run("evaluate model.lg test.csv --json")
    own, whole = summary["metrics"], summary["with_unseen_tags"]
    assert own["ndcg_at_5"] == pytest.approx(sk.ndcg_score(Y, scores, k=5))
    assert own["micro_f1"] == pytest.approx(sk.f1_score(Y[:, :30], sets[:, :30], average="micro"))
    assert whole["micro_f1"] == pytest.approx(sk.f1_score(Y, sets, average="micro"))
    assert whole["subset_accuracy"] == pytest.approx(sk.accuracy_score(Y, sets))
    assert (whole["n_unseen"], whole["n_true"]) == (6, Y.sum())

    monkeypatch.setattr(printing, "_MOST_LABELS", 10)
    monkeypatch.setattr(printing, "_N_FREQUENT", 4)
    lines = run("evaluate model.lg test.csv --per-label --metrics micro_f1").splitlines()
    assert "most frequent of 30 labels" in lines[-1]
    assert lines[-5].split()[0] == every[Y.sum(axis=0).argmax()]


def test_the_audit_finds_a_wrong_tag_and_corrects_it(run, monkeypatch):
    monkeypatch.setattr(learner, "REFERENCE_ROWS", 50)  # fewer than are audited
    books = BOOKS.assign(tags=BOOKS["tags"].str.replace(r"rare\d+\|", "", regex=True))
    books.assign(tags=books["tags"].mask(books.index == 201, "t0|t1")).to_csv("b.csv", index=False)
    run("audit b.csv --labels tags -o audit.csv")
    audit = pd.read_csv("audit.csv")
    assert audit["row"][0] == 202
    audit[:1].assign(apply="x", add=books["tags"][201], remove="t0|t1").to_csv("audit.csv")
    run("correct b.csv audit.csv --labels tags -o fixed.csv")
    assert pd.read_csv("fixed.csv")["tags"].tolist() == books["tags"].tolist()
