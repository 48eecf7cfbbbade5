"""A model that the command fitted can be used from Python."""

import pandas as pd
import pytest

from labelgraph import load


@pytest.mark.parametrize("method", ["LabelGraphClassifier", "BinaryRelevance"])
def test_a_model_of_one_text_column_takes_a_list_of_texts(method, run, films):
    films[["id", "plot", "genres"]].to_csv("plots.csv", index=False)
    run(f"fit plots.csv --labels genres --method {method} -o plots.lg")
    run("predict plots.lg plots.csv --probabilities -o out.csv")
    written = pd.read_csv("out.csv").filter(like="p(").to_numpy()
    assert load("plots.lg").predict_proba(list(films["plot"])) == pytest.approx(written, abs=1e-5)
