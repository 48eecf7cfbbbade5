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
