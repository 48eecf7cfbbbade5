"""``--groups`` and ``--weights`` from the file to the default model's probabilities."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

from labelgraph import LabelGraphClassifier
from tests.cli.test_groups_and_weights import visits

FEATURES, LABELS = list("wxyz"), ["a", "b"]


def probabilities(run, options):
    run(f"fit t.csv --labels a b -o m.lg {options}")
    run("predict m.lg new.csv --probabilities -o out.csv")
    return pd.read_csv("out.csv")[["p(a)", "p(b)"]].to_numpy()


def test_both_columns_act_as_the_keywords_do_and_new_rows_need_neither(run):
    table = visits(80, 5)
    table["count"] = np.where(table["a"], 4, 1)
    train, new = table[:300], table[300:][FEATURES]
    train.to_csv("t.csv", index=False)
    new.to_csv("new.csv", index=False)
    found = probabilities(run, "--groups patient --weights count")

    X, Y, weights = train[FEATURES].to_numpy(), train[LABELS], train["count"]
    groups = pd.factorize(train["Patient"])[0]
    model = LabelGraphClassifier().fit(X, Y, sample_weight=weights, groups=groups)
    assert_allclose(found, model.predict_proba(new.to_numpy()), atol=1e-3)
    # Nothing carries over to new patients, so the weighted base rates are the right answer.
    assert np.abs(found - np.average(Y, axis=0, weights=weights)).mean() < 0.1
