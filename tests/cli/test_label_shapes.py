"""The command line on labels of other shapes, and on its own predictions."""

import re
import shlex
from pathlib import Path

import pandas as pd
import pytest

from labelgraph.cli import main
from labelgraph.io import read_dataset
from tests.io.labels.helpers import NAMES, SETS, flags, sets_of, table

QUICK = "--method BinaryRelevance -o m.lg"


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        (flags(SETS) | flags(SETS, 1, "", ["rye"]), "--labels -4"),
        (flags(SETS) | flags(SETS, 1, -1, ["rye"]), "--labels -4"),
        (flags(SETS, 0.7, 0.1), "--labels -4"),
        ({"tags": list(map("-".join, SETS))}, "--labels tags"),
        ({"tags": [*map("/".join, SETS[:-2]), "rye, yeast", "oat milk"]}, "--labels tags"),
        ({"tags": [str([[0, tag] for tag in tags]) for tags in SETS]}, "--labels tags"),
        (
            {"tags": [",".join(str(1 + NAMES.index(t)) for t in tags) for tags in SETS]},
            "--labels tags --label-names n.txt",
        ),
    ],
)
def test_advice_can_be_pasted_as_options(run, capsys, columns, options):
    Path("n.txt").write_text("\n".join([*NAMES, "malt"]))
    line = f"inspect {table(Path(), columns)} {options}"
    advised = re.search(r"[Ss]et (--.*?)(;|,? for |\. |\.$)", run(line, 1))[1]
    assert main([*shlex.split(f"{line} {advised}"), "--json"]) == 0
    counts = ", ".join(re.findall(r'"(?:oat milk|rye|salt|yeast)": (\d+)', capsys.readouterr().out))
    assert counts == "6, 5, 5, 4"


def test_fit_says_what_it_decided(run):
    table(Path(), {"tags": list(map("|".join, SETS))} | flags(SETS, "x", ""))
    printed = run(f"fit t.csv --labels -4 {QUICK}")
    assert re.search(r"restates the labels, so left out +tags", printed)
    assert "A blank label cell means no." in printed


def test_blanks_that_meant_no_in_training_are_open_in_known_labels(run):
    table(Path(), flags(SETS, "x", ""))
    run(f"fit t.csv --labels -4 --label-values =0 {QUICK}")
    run("predict m.lg t.csv --known-in-file --probabilities -o out.csv")
    known = pd.read_csv("out.csv")["p(rye)"]
    assert (known == 1).tolist() == ["rye" in tags for tags in SETS] and (known > 0).all()


def test_ids_and_labels_alone_are_inspected_and_joined(run, films):
    films[["id", "genres"]].to_csv("genres.csv", index=False)
    assert "0 features" in run("inspect genres.csv --labels genres")
    assert "set --labels genres.csv" in run(f"fit genres.csv --labels genres {QUICK}", 1)
    films.drop(columns="genres").to_csv("plots.csv", index=False)
    assert run(f"fit plots.csv --labels genres.csv {QUICK} --json")["rows"] == 60
    assert "set --labels to it" in run("evaluate m.lg new.csv", 1)
    assert run("evaluate m.lg new.csv --labels genres.csv --json")["metrics"]["micro_f1"] > 0.9
    assert "also an input" in run("compare plots.csv --labels genres.csv -o genres.csv", 1)


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_predictions_are_read_back_as_training_data(run, films, suffix):
    expected = [genres.split("|") if genres else [] for genres in films["genres"]]
    out = f"out.{suffix}"
    run(f"predict model.lg new.csv --probabilities --top-k 2 -o {out}")
    alone = read_dataset(out, "labels")
    assert sets_of(alone) == expected[48:] and alone.feature_names == ("plot",)
    assert sets_of(read_dataset("new.csv", out)) == expected[48:]
    assert sets_of(read_dataset(["films.csv", "new.csv", out], "genres")) == expected
    assert run(f"fit films.csv new.csv {out} --labels genres {QUICK} --json")["rows"] == 60
    assert "name the file that it was made from" in run(
        f"fit films.csv {out} --labels genres {QUICK}", 1
    )


@pytest.mark.parametrize("names", [["-1", "=a, b", "@c"], ["a|b", "[c]", "d"]])
def test_awkward_names_and_row_numbers_are_read_back(run, films, names):
    columns = {
        name: films["genres"].str.contains(genre)
        for name, genre in zip(names, ["comedy", "drama", "war"], strict=True)
    }
    films[["plot"]].to_csv("plots.csv", index=False)
    films[["plot"]].assign(**columns).to_csv("wide.csv", index=False)
    run("fit wide.csv --labels -3 --method CRF(C=100) -o m.lg")
    run("predict m.lg plots.csv -o out.csv")
    expected = sets_of(read_dataset("wide.csv", -3))
    assert sets_of(read_dataset("plots.csv", "out.csv")) == expected
    assert sets_of(read_dataset(["wide.csv", "plots.csv", "out.csv"], -3)) == expected * 2


def test_fit_names_a_label_that_is_never_on(run):
    table(Path(), flags(SETS, 1, 0) | {"unused": [0] * len(SETS)})
    printed = run(f"fit t.csv --labels -5 {QUICK}")
    assert re.search(r"Never on in any row.*: unused", printed)
