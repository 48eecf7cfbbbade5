"""What ``fit`` and ``evaluate`` say about how good a model is."""

import numpy as np
import pandas as pd
import pytest


def write_table(noise):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(300, 3))
    Y = X + generator.normal(size=X.shape) * noise > 0.8
    table = pd.DataFrame(X, columns=list("xyz")).assign(easy=Y[:, 0], fair=Y[:, 1], hard=Y[:, 2])
    table.to_csv("table.csv", index=False)
    return "fit table.csv --labels easy,fair,hard -o m.lg"


def test_fit_prints_the_rules_and_the_weakest_labels_first(run):
    printed = run(write_table([0.2, 1.5, 2.5]))
    assert "--decision map (in use)" in printed and "best constant answer" in printed
    assert "would take macro_f1" in printed and "no better" not in printed
    weakest = printed.partition("The weakest labels:")[2]
    assert weakest.index("easy") > max(weakest.index("fair"), weakest.index("hard"))


def test_fit_says_when_nothing_was_learned(run):
    fit = write_table(1000)
    assert "no better than giving every row the same answer" in run(fit)
    held_out = run(f"{fit} --json")["held_out"]
    assert not held_out["beats_constant"] and held_out["scores"][-1]["decision"] == "constant"


def test_another_method_is_pointed_to_compare(run):
    assert "labelgraph compare" in run("fit films.csv --labels genres -o m.lg --method MLkNN")


def test_evaluate_knows_the_training_file(run):
    assert "On 48 rows, of which 48 were trained on" in run("evaluate model.lg films.csv")
    assert "too good" in run.warnings
    assert not run("evaluate model.lg test.csv --json")["trained_on"]["is_leak"]
    assert not run.warnings


def test_evaluate_gives_the_baseline_and_the_unseen_sets(run, films):
    train, test = films[:48][films["genres"][:48] != "comedy|war"], films[40:]
    train.to_csv("train.csv", index=False)
    test.to_csv("test.csv", index=False)
    run("fit train.csv --labels genres -o m.lg --method BinaryRelevance")
    summary = run("evaluate m.lg test.csv --json")
    assert 0 < summary["unseen_sets"] == pytest.approx(1 - test.genres.isin(train.genres).mean())
    accuracies = [(test["genres"] == mode).mean() for mode in train["genres"].mode()]
    assert summary["constant"]["subset_accuracy"] in accuracies
