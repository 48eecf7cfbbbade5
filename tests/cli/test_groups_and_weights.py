from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest

from labelgraph import BinaryRelevance

FIT = "fit t.csv --labels a b -o m.lg --method BinaryRelevance"


def visits(n_patients, n_visits):
    """A patient's visits are alike, and the labels are the patient's own: nothing carries over."""
    rng, patient = np.random.default_rng(0), np.arange(n_patients).repeat(n_visits)
    X = rng.normal(size=(n_patients, 4))[patient] + rng.normal(0, 0.4, (len(patient), 4))
    table = pd.DataFrame(X, columns=list("wxyz")).assign(Patient=[f"p{at}" for at in patient])
    table[["a", "b"]] = rng.integers(2, size=(n_patients, 2))[patient]
    return table


@pytest.mark.parametrize("colour", [{}, {"colour": "red"}])
def test_weights_reach_the_estimator_and_are_not_needed_later(run, colour):
    table = pd.DataFrame({"x": 1.5, **colour, "a": [1, 0] * 50, "b": 0, "Count": [4.5, 0.5] * 50})
    table.to_csv("t.csv", index=False, sep=";", decimal=",")
    printed = run(f"{FIT} --weights count")
    assert "weight of the row, not a feature  Count" in printed
    assert "nothing can be learned about: b\n" in printed
    for new in table.drop(columns="Count"), table.assign(Count=""):
        new.to_csv("new.csv", index=False)
        run("predict m.lg new.csv --probabilities -o out.csv")
        out = pd.read_csv("out.csv")
        assert list(out) == ["row", "labels", "probability", "p(a)", "p(b)"]
        np.testing.assert_allclose(out["p(a)"], 0.9, atol=0.01)


def test_compare_keeps_each_group_in_one_fold(run):
    table = visits(12, 5)
    table.loc[::2, "Patient"] = table["Patient"].str.upper()
    table.assign(w=table.index // 5 + 0.5).to_csv("t.csv", index=False)
    line = "compare t.csv --labels a b --methods BinaryRelevance --folds 3 --groups patient"
    with patch.object(
        BinaryRelevance, "fit", autospec=True, side_effect=BinaryRelevance.fit
    ) as fit:
        run(line)
    assert fit.call_count == 3
    for (_, X, _), _ in fit.call_args_list:  # the first feature numbers the patients
        assert X.shape[1] == 4
        assert set(np.unique(X[:, 0], return_counts=True)[1]) == {5}


@pytest.mark.parametrize(
    ("options", "cell", "message"),
    [
        ("--weights c", "", "line 3, column 'c': '' is not a weight"),
        ("--weights c", "-1", "line 3, column 'c': '-1' is not a weight"),
        ("--weights c", "heavy", "line 3, column 'c': 'heavy'"),
        ("--weights c", "inf", "line 3, column 'c': 'inf'"),
        ("--weights c", "0", "every weight in the column 'c' is 0"),
        ("--groups c", "", "line 3, column 'c': '' names no group"),
        ("--groups c", "#REF!", "line 3, column 'c': '#REF!' names no group"),
        ("--groups cc", "1", "no column 'cc'. Did you mean 'c'"),
        ("--groups a", "1", "'a' holds labels"),
        ("--groups c --weights C", "1", "both a group and a weight"),
        ("--weights c --kinds c=number", "1", "both a number and a weight"),
        ("--groups c --method MLkNN", "1", "MLkNN does not take groups"),
        ("--weights c --method MLkNN", "1", "does not take weights. These methods do: Binary"),
    ],
)
def test_refusals_come_before_the_fit(run, options, cell, message):
    Path("t.csv").write_text(f"x,c,a,b\n1.5,0,0,1\n2.5,{cell},1,0\n")
    with patch.object(BinaryRelevance, "_fit", side_effect=AssertionError):
        assert message in run(f"{FIT} {options}", 1)
    assert not Path("m.lg").exists()


def test_a_file_with_no_header_may_later_lack_the_weights(run):
    Path("t.csv").write_text("k1,1.5,3,0,1\nk2,2.5,1,1,0\n")
    Path("new.csv").write_text("k3,2.5\n")
    run(f"{FIT} --columns id x n a b --weights n")
    assert run("predict m.lg new.csv").splitlines()[1].startswith("k3,")
