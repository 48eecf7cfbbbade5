"""Every command in the manual's pages on the command line and the review loop runs, in order."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd

from labelgraph import guarantees_of, load
from labelgraph.cli import main
from labelgraph.datasets.fetch import CATALOGUE
from tests.test_docs import ROOT, blocks

PAGE = ROOT / "docs" / "command-line.md"


def test_the_page_can_be_followed_from_top_to_bottom(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    exec("".join(blocks(PAGE, "python")), {})
    Path("rules.toml").write_text("".join(blocks(PAGE, "toml")))
    Path("grid.uai").write_text("MARKOV 3 2 2 2 2 2 0 1 2 1 2 4 2 1 1 2 4 1 3 3 1")
    Path("observed.evid").write_text("1 0 1")
    for line in "".join(blocks(PAGE, "sh")).splitlines():
        program, *arguments = shlex.split(line, comments=True)
        assert program == "labelgraph"
        assert main(arguments) == 0, f"{line}: {capsys.readouterr().err}"
        if "-o" in arguments:
            assert Path(arguments[arguments.index("-o") + 1]).stat().st_size


def test_the_review_loop_can_be_followed_from_top_to_bottom(tmp_path, monkeypatch, capsys):
    """Small files in the layout of GoEmotions stand in for the download."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    rng, clues = np.random.default_rng(0), ["so glad", "oh no", "what a shock"]
    sets = [np.flatnonzero(rng.random(3) < 0.3).tolist() or [0] for _ in range(160)]
    lines = [
        f"post {row} says {' '.join(clues[at] for at in s)}\t{','.join(map(str, s))}\tc{row}\n"
        for row, s in enumerate(sets)
    ]
    Path("train.tsv").write_text("".join(lines[:150]))
    Path("test.tsv").write_text("".join(lines[150:]))
    Path("emotions.txt").write_text("joy\ngrief\nsurprise")
    download, *commands = "".join(blocks(ROOT / "docs" / "review.md", "sh")).splitlines()
    assert f"{CATALOGUE['goemotions'].url}/{{train.tsv,test.tsv,emotions.txt}}" in download
    edits = {"audit": ("audit.xlsx", "apply", "yes"), "predict": ("review.xlsx", "labels", "awe")}
    for line in commands:
        arguments = shlex.split(line)[1:]
        assert main(arguments) == 0, f"{line}: {capsys.readouterr().err}"
        if arguments[0] in edits:
            path, column, value = edits[arguments[0]]
            table = pd.read_excel(path, dtype=object, engine="openpyxl")
            table.loc[0, column] = value
            table.to_excel(path, index=False)
    assert "accepted" in pd.read_excel("review.xlsx", engine="openpyxl")
    model = load("model.lg")
    assert list(model.feature_names_in_) == ["text"]
    assert "awe" in model.label_names_
    assert list(guarantees_of(model)) == ["sets"]


def test_the_page_on_taxonomies_can_be_followed(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    page = ROOT / "docs" / "taxonomies.md"
    exec("".join(blocks(page, "python")), {})
    for line in "".join(blocks(page, "sh")).splitlines():
        assert main(shlex.split(line)[1:]) == 0, f"{line}: {capsys.readouterr().err}"
    assert pd.read_csv("tagged.csv")["labels"].equals(pd.read_csv("papers.csv")["subjects"])
