import io

import pandas as pd
import pytest
from scipy.special import expit, logit


def test_a_row_is_picked_as_predict_counts_it_or_by_its_id(run, films):
    predicted = pd.read_csv(io.StringIO(run("predict model.lg new.csv --probabilities")))
    by_row = run("explain model.lg new.csv --row 3 --label war --json")
    assert by_row == run(f"explain model.lg new.csv --id {films['id'][50]} --label war --json")
    assert by_row["texts"] == [films["plot"][50]]
    lines = pd.DataFrame(by_row["contributions"])
    reached = expit(logit(lines["base_rate"][0]) + lines["contribution"].sum())
    assert reached == pytest.approx(predicted["p(war)"][2], abs=1e-4)


def test_a_text_is_explained_in_prose_as_a_table_and_as_a_figure(run, tmp_path):
    printed = run("explain model.lg --text soldiers --label war --known drama=1 -o why.xlsx")
    assert '"soldiers"' in printed.splitlines()[3] and "base rate" in printed
    assert "before constraints and known labels" in printed
    table = pd.read_excel("why.xlsx", engine="openpyxl")
    assert table["feature"][0] == "soldiers" and "evidence" in set(table["kind"])
    run("explain model.lg new.csv --row 1 -o why.svg")
    assert "<!-- film -->" in (tmp_path / "why.svg").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "either a data file"),
        ("new.csv --text joke", "either a data file"),
        ("new.csv", "pick one with --row or --id"),
        ("new.csv --row 13", "rows 1 to 12"),
        ("new.csv --id 5", "no row with '5' in 'id'"),
        ("new.csv --row 1 --label wra", "the nearest is 'war'"),
    ],
)
def test_mistakes_are_named(run, options, message):
    assert message in run(f"explain model.lg {options}", 1)


def test_a_sparse_file_s_columns_have_their_names(run, tmp_path):
    header = "@relation 'r: -C 2'\n@attribute a {0,1}\n@attribute b {0,1}\n"
    header += "@attribute cough numeric\n@attribute fever numeric\n@data\n"
    (tmp_path / "s.arff").write_text(header + "{0 1,2 1}\n{1 1,3 1}\n{3 1}\n" * 9)
    run("fit s.arff --method BinaryRelevance -o s.lg")
    assert "cough = 1" in run("explain s.lg s.arff --row 1 --label a")
    assert "reads no texts" in run("explain s.lg --text cough", 1)
