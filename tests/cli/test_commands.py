import io
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file
from sklearn.metrics import f1_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import labelgraph as lg
from labelgraph.cli.arguments import FIGURES, METHODS, make_parser
from labelgraph.decisions.dispatch import DECISIONS
from labelgraph.persistence.archive import load, save
from tests.learners.estimators import CLASSES, small_data

COMMANDS = [
    "compile",
    "inspect",
    "fit",
    "audit",
    "correct",
    "calibrate",
    "predict",
    "explain",
    "evaluate",
    "compare",
    "plot",
    "report",
    "demo",
]


def table(text):
    return pd.read_csv(io.StringIO(text), dtype={"id": str}, keep_default_na=False)


def test_from_a_spreadsheet_to_predictions(run, films):
    printed = run("fit films.csv --labels genres -o default.lg")
    for use, column in {"id": "id", "text": "plot", "category": "country"}.items():
        assert re.search(rf"^  {use}.* {column}$", printed, re.MULTILINE)
    run("predict default.lg new.csv -o out.csv")
    out = table(Path("out.csv").read_text())
    assert list(out) == ["id", "labels", "probability", "plot"]
    assert out["id"].tolist() == films["id"][48:].tolist()
    assert out["labels"].tolist() == films["genres"][48:].tolist()
    assert not run.warnings  # and no progress bar, off a terminal


def test_probabilities_agree_with_each_other_whatever_the_chunks(run):
    line = "predict model.lg new.csv --probabilities --top-k 9"
    assert run(line) == run(f"{line} --chunk-rows 5")
    out = table(run(line))
    probabilities = out[[f"probability_{k}" for k in range(1, 10)]].to_numpy()
    sets = out[[f"set_{k}" for k in range(1, 10)]].to_numpy(str)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-5)
    np.testing.assert_allclose(
        (probabilities * (np.char.find(sets, "war") >= 0)).sum(1), out["p(war)"], 1e-4
    )
    assert (out["probability"] == probabilities[:, 0]).all()
    assert (probabilities[:, 8] == 0).all()


def test_known_labels_and_constraints_hold(run, films):
    Path("rules.toml").write_text('implies = [["war", "drama"]]\nat_most = 2')
    out = table(run("predict model.lg new.csv --known war=1 --constraints rules.toml"))
    assert set(out["labels"]) == {"drama|war"}
    assert set(out["probability"]) == {1}

    films[48:].assign(genres=["war|noir", *[""] * 11]).to_csv("part.csv", index=False)
    out = table(run("predict model.lg part.csv --known-in-file --probabilities"))
    assert out["p(war)"][0] == 1
    assert out["labels"][1:].tolist() == films["genres"][49:].tolist()
    assert "'noir'" in run.warnings


def test_a_new_category_is_reported(run, films):
    films[48:].assign(country=["FR", "frr", *["us"] * 10]).to_csv("part.csv", index=False)
    run("predict model.lg part.csv --chunk-rows 1")
    assert re.fullmatch(r".*warning: Column 'country' .* such as 'frr'.\n", run.warnings)


def test_a_late_error_names_its_row_and_leaves_the_old_output(run, films):
    Path("rules.toml").write_text('excludes = [["war", "drama"]]')
    Path("out.csv").write_text("old")
    films[:8].assign(genres=[*[""] * 7, "drama|war"]).to_csv("part.csv", index=False)
    before = set(Path().iterdir())
    line = "predict model.lg part.csv --known-in-file --chunk-rows 3 -o out.csv"
    assert "data row 8" in run(f"{line} --constraints rules.toml", 1)
    assert "data row 8" in run(f"{line} --known war=0", 1)
    assert Path("out.csv").read_text() == "old"
    assert set(Path().iterdir()) == before


def test_sets_are_lists_where_the_format_has_them(run, films):
    expected = [genres.split("|") if genres else [] for genres in films["genres"][48:]]
    lines = run("predict --json model.lg new.csv").splitlines()
    assert [json.loads(line)["labels"] for line in lines] == expected
    summary = run("predict model.lg new.csv --top-k 9 --chunk-rows 1 -o out.parquet --json")
    assert summary == {"rows": 12, "exact": True, "output": "out.parquet"}
    assert list(map(list, pd.read_parquet("out.parquet")["labels"])) == expected


def test_evaluate_agrees_with_scikit_learn(run, films):
    scores = run("evaluate model.lg test.csv --decision TopLabels(1) --per-label --json")
    predicted = table(run("predict model.lg test.csv --decision TopLabels(1)"))["labels"]
    truth = films["genres"][48:].str.get_dummies()[["comedy", "drama", "war"]]
    predicted = predicted.str.get_dummies().reindex(columns=truth.columns, fill_value=0)
    expected = f1_score(truth, predicted, average="micro")
    assert scores["metrics"]["micro_f1"] == pytest.approx(expected)
    assert [label["support"] for label in scores["labels"]] == truth.sum().tolist()
    assert re.search(r"subset_accuracy +1.0000", run("evaluate model.lg test.csv --per-label"))


def test_inspect(run):
    summary = run("inspect films.csv --labels genres --kinds country=ignored --json")
    assert (summary["rows"], summary["features"]) == (48, 2)
    assert summary["columns"]["country"] == "ignored"
    assert "3 labels: comedy, drama, war" in run("inspect films.csv --labels genres")
    assert "CRF(C=100, graph='full')" in run("inspect model.lg")


def test_compare(run):
    line = "compare films.csv --labels genres --folds 2 --methods BinaryRelevance(C=1e-9) crf(C=99)"
    weak, strong = run(f"{line} -o folds.csv --json")["means"]
    assert strong["micro_f1"] > weak["micro_f1"] + 0.1
    assert len(pd.read_csv("folds.csv")) == 4
    line = "compare new.csv --model model.lg --engines exhaustive viterbi"
    assert run(f"{line} --json")["engines"][0]["map_agreement"] == 1
    assert "viterbi: It needs a chain" in run(f"{line} --plot engines.svg")
    assert "exhaustive" in Path("engines.svg").read_text()


def test_compare_on_a_uai_file(run):
    Path("m.uai").write_text("MARKOV 3 2 2 2 3 2 0 1 2 1 2 2 0 2" + " 4 9 1 1 9" * 3)
    line = "compare m.uai --engines auto mean_field viterbi --max-seconds 0.1"
    assert "no evidence file" in run(line)
    Path("m.uai.evid").write_text("1 0 1")
    Path("two.evid").write_text("2\n1 0 1\n2 0 0 1 1\n")
    printed = run(line)
    assert "3 variables, with 1 observed in m.uai.evid." in printed
    assert re.search(
        r"^auto .* to .*\n(.+\n)*auto chose (exhaustive|junction_tree)", printed, re.MULTILINE
    )
    auto, mean_field, _ = run(f"{line} --evidence two.evid --json")["engines"]
    assert auto["marginal_rows"] == 2 and auto["marginal_error"] == 0 < mean_field["marginal_error"]
    run("compare m.uai --engines gibbs --efforts 0.1 1 --plot effort.svg")
    assert "default budget" in Path("effort.svg").read_text()
    assert "--folds does not go" in run("compare m.uai --folds 3", 1)
    assert "as --evidence" in run("compare two.evid", 1)


def test_warnings_and_errors_count_rows_in_the_file(run):
    # The first three rows are sure of their labels, and so converge at once.
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 1)), columns=["x"])
    Y = (X.to_numpy() + np.random.default_rng(1).normal(size=(200, 1)) > [-0.1, 0, 0.1]).astype(int)
    model = lg.CRF("full", engine=lg.MeanField(max_iter=2)).fit(X, Y)
    rows = pd.DataFrame({"x": [1e3, 1e3, 1e3, 0.0, 1e3, 0.1]})
    assert np.flatnonzero(~model.posterior(rows).converged("marginals")).tolist() == [3, 5]
    save(model, "slow.lg")
    rows.to_csv("rows.csv", index=False)
    run("predict slow.lg rows.csv --probabilities --chunk-rows 2")
    found = re.findall(r"'marginals' in (.*?\))", run.warnings)
    assert found == ["2 of 6 rows (the first is data row 4)"]
    line = "predict slow.lg rows.csv --chunk-rows 2 --engine BranchAndBound(1)"
    assert re.search(r"In data row \d, the engine", run(line, 1))


@pytest.mark.parametrize("figure", FIGURES)
def test_plot(run, figure):
    run(f"plot model.lg test.csv --figure {figure} -o figure.svg")
    expected = "12 rows" if figure == "acceptance" else "comedy"
    assert expected in Path("figure.svg").read_text()


def test_a_sparse_file_has_numbered_rows(run):
    X, Y = small_data(40, 3)
    dump_svmlight_file(X, Y, "rows.txt", multilabel=True, zero_based=False)
    run("fit rows.txt --method BinaryRelevance -o sparse.lg")
    out = table(run("predict sparse.lg rows.txt --probabilities --chunk-rows 30"))
    assert out["row"].tolist() == list(range(1, 41))
    np.testing.assert_allclose(out.iloc[:, 3:], load("sparse.lg").predict_proba(X), 1e-5)


def test_a_model_saved_from_python_goes_by_its_column_names(run, films):
    X, Y = films[["plot", "country", "minutes"]], films["genres"].str.get_dummies().iloc[:, -3:]
    model = lg.LabelGraphClassifier().fit(X[:48], Y[:48])
    save(model, "python.lg")
    out = table(run("predict python.lg new.csv --probabilities"))
    np.testing.assert_allclose(out.iloc[:, 3:6], model.predict_proba(X[48:]), 1e-5)
    save(lg.BinaryRelevance().fit(*small_data()), "bare.lg")
    assert "does not know its columns" in run("predict bare.lg new.csv", 1)


def test_the_columns_are_known_inside_a_search_and_a_pipeline(run, films):
    X, Y = films[["plot", "country", "minutes"]], films["genres"].str.get_dummies().iloc[:, -3:]
    pipeline = make_pipeline(lg.TableFeatures(), lg.BinaryRelevance())
    search = GridSearchCV(pipeline, {"binaryrelevance__C": [10]}, cv=2).fit(X[:48], Y[:48])
    save(search, "search.lg")
    out = table(run("predict search.lg new.csv --probabilities"))
    np.testing.assert_allclose(out.iloc[:, 3:6], search.predict_proba(X[48:]), 1e-5)


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("", 2, "--help"),
        ("fit films.csv", 2, "--output"),
        ("fit films.csv -o m.lg", 1, "set --labels"),
        ("fit gone.csv -o m.lg", 1, "gone.csv: No such file"),
        ("fit films.csv --labels genre -o m.lg", 1, "'genres'"),
        ("fit films.csv --labels genres -o films.csv", 1, "also an input"),
        ("fit films.csv --labels genres -o new.csv", 1, "is not a model"),
        ("fit films.csv --labels genres -o m.lg --method Rakl", 1, "Did you mean 'RAkEL'"),
        ("fit films.csv --labels genres -o m.lg --method CRF(D=1)", 1, "'D'"),
        ("fit films.csv --labels genres -o m.lg --method os.getcwd()", 1, "not a name"),
        ("predict new.csv model.lg", 1, "not a labelgraph model"),
        ("predict model.lg new.csv -o ./new.csv", 1, "also an input"),
        ("predict model.lg new.csv -o out.doc", 1, "end it in .csv"),
        ("predict model.lg new.csv -o gone/out.csv", 1, "no folder"),
        ("predict model.lg new.csv --known wor=1", 1, "'war'"),
        ("predict model.lg new.csv --known war=2", 2, "=1 or =0"),
        ("predict model.lg new.csv --known war=1 war=0", 1, "both on and off"),
        ("predict model.lg new.csv --known-in-file", 1, "no label column"),
        ("predict model.lg new.csv --engine gready", 1, "'greedy'"),
        ("evaluate model.lg new.csv", 1, "no label column"),
        ("compare films.csv --engines greedy", 1, "needs --model"),
        ("plot model.lg --figure confusion -o a.png", 1, "needs a data file"),
        ("report model.lg test.csv -o a.png", 1, ".html"),
    ],
)
def test_a_mistake_is_one_line_and_changes_no_file(run, line, code, message):
    before = {file: file.read_bytes() for file in Path().iterdir()}
    assert message in run(line, code)
    assert {file: file.read_bytes() for file in Path().iterdir()} == before


def test_a_link_to_an_input_is_not_overwritten(run):
    Path("link.csv").symlink_to("new.csv")
    assert "also an input" in run("predict model.lg new.csv -o link.csv", 1)


def test_report(run):
    run("report model.lg test.csv --title Films -o report.html")
    assert re.search(r"<title>Films.*comedy", Path("report.html").read_text("utf-8"), re.DOTALL)


def test_the_examples_in_the_help_and_the_manual_parse(run):
    manual = Path(__file__).parents[2].joinpath("docs", "command-line.md").read_text("utf-8")
    for text in [manual, *(run(f"{command} --help") for command in COMMANDS)]:
        examples = re.findall(r"^(?:  |\$ )?labelgraph (.*)", text, re.MULTILINE)
        assert examples
        for example in examples:
            assert make_parser().parse_args(shlex.split(example)).command in COMMANDS
    assert {cls.__name__ for cls in CLASSES} <= set(re.findall(r"\w+", METHODS))


def test_help_imports_nothing_heavy():
    code = "import sys, labelgraph.cli as c; c.main(['--help']); sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


@pytest.mark.parametrize(
    ("command", "needless"),
    [
        ("inspect films.csv --labels genres", "labelgraph.learners"),
        ("compare films.csv --labels genres --methods BinaryRelevance --folds 2", "matplotlib"),
    ],
)
def test_a_command_imports_only_what_it_needs(run, command, needless):
    code = f"import sys, labelgraph.cli as c; sys.exit(c.main() or {needless!r} in sys.modules)"
    done = subprocess.run([sys.executable, "-c", code, *command.split()], capture_output=True)
    assert done.returncode == 0, done.stderr


def test_a_schema_is_matched_to_the_labels_by_name(run):
    data = lg.read_dataset("films.csv", labels="genres")
    test, names = lg.read_dataset("test.csv", like=data), ["war", "comedy"]
    model = load("model.lg").fit(data.X, data.Y_frame[names])
    save(model, "some.lg", metadata={"schema": data.schema})
    out = table(run("predict some.lg new.csv --probabilities"))
    np.testing.assert_allclose(out[["p(war)", "p(comedy)"]], model.predict_proba(test.X), 1e-5)
    out = table(run("predict some.lg test.csv --probabilities --known-in-file"))
    np.testing.assert_array_equal(out[["p(war)", "p(comedy)"]] == 1, test.Y_frame[names])
    expected = f1_score(test.Y_frame[names], model.predict(test.X), average="micro")
    assert run("evaluate some.lg test.csv --json")["metrics"]["micro_f1"] == pytest.approx(expected)
    save(model.fit(data.X, data.Y), "unnamed.lg", metadata={"schema": data.schema})
    assert "Y_frame" in run("plot unnamed.lg -o graph.png", 1)


@pytest.mark.parametrize(("method", "scaled"), [("IBLR", True), ("BinaryRelevance", False)])
def test_numbers_are_scaled_down_for_neighbour_methods(run, method, scaled):
    run(f"fit films.csv --labels genres --method {method} -o m.lg")
    assert load("m.lg")[0].for_distances is scaled


def test_the_help_lists_every_decision_rule(run):
    listed = run("predict --help").rpartition("--decision RULE")[2].partition("--engine")[0]
    assert set(DECISIONS) <= set(listed.replace(",", " ").split())


def test_inspect_suggests_constraints_that_predict_reads_back(run, films):
    sets = ["war|drama", "drama", "comedy", "comedy|drama", "comedy"] * 36
    pd.concat([films] * 3).assign(genres=sets, id=range(180)).to_csv("more.csv", index=False)
    assert "war implies drama (36 rows" in run("inspect more.csv --labels genres -o found.toml")
    predicted = run("predict model.lg new.csv --constraints found.toml").splitlines()[1:]
    sets = [line.split(",")[1] for line in predicted]
    assert any("war" in own for own in sets) and all("drama" in s for s in sets if "war" in s)
    assert "is a model" in run("inspect model.lg -o found.toml", 1)


def test_compiling_is_refused_where_nothing_can_be_kept(run, monkeypatch):
    """The compiling itself takes minutes, and is tested by ``.ci/installed``."""
    monkeypatch.setattr("labelgraph._base.kernel_cache._folders", lambda _: [Path("model.lg/x")])
    assert "or set NUMBA_CACHE_DIR" in run("compile", 1)
