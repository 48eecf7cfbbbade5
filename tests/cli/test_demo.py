import re

from labelgraph.cli import main


def test_the_demo_shows_that_dependencies_help(tmp_path, capsys):
    assert main(["demo", "-o", str(tmp_path / "graph.png")]) == 0
    printed = capsys.readouterr().out
    accuracy = dict(re.findall(r"^(\w[\w ]+?) +([\d.]+)% +0\.\d+", printed, re.MULTILINE))
    assert float(accuracy["CRF on all pairs"]) > float(accuracy["independent labels"]) + 5
    assert max(accuracy, key=lambda name: float(accuracy[name])) == "LabelGraphClassifier"
    assert re.search(r"branch_and_bound +[\d.]+ +100.0%", printed)
    assert (tmp_path / "graph.png").read_bytes().startswith(b"\x89PNG")


def test_a_missing_folder_is_one_line(tmp_path, capsys):
    assert main(["demo", "-o", str(tmp_path / "missing" / "graph.png")]) == 1
    assert capsys.readouterr().err.count("\n") == 1
