"""Every command in the manual's page on the command line runs, in order."""

import shlex
from pathlib import Path

from labelgraph.cli import main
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
