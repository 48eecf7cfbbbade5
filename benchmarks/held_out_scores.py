"""``held_out_scores_`` beside test scores: ``python -m benchmarks.held_out_scores [SET ...]``.

Each metric is taken under the decision rule that is made for it. A set of features tests on every
third row, and a set of texts on its own test rows. The target is a difference of at most 0.03.
"""

import os
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.harness import duration, load_set
from labelgraph import LabelGraphClassifier, evaluate
from labelgraph.decisions.constant import RULE_FOR

SETS = ("scene", "yeast", "rcv1-top10", "tmc2007-500", "corel5k", "bibtex")
TEXTS = ("netflix", "reuters", "cooking")


def split(name: str) -> tuple[Any, Any, Any, Any]:
    """Return the features and labels of the training rows, and those of the test rows."""
    if name in TEXTS:
        rows = pd.read_parquet(Path(os.environ["LABELGRAPH_DATA"], "text", f"{name}.parquet"))
        X, is_test = rows["text"].to_numpy(object), (rows["split"] == "test").to_numpy()
        Y = rows["tags"].map("|".join).str.get_dummies().to_numpy()
        Y = Y[:, Y[~is_test].any(axis=0)]
    else:
        X, Y = load_set(name)
        is_test = np.arange(len(Y)) % 3 == 0
    return X[~is_test], Y[~is_test], X[is_test], Y[is_test]


def measure(name: str) -> str:
    X, Y, X_test, Y_test = split(name)
    start = time.process_time()
    model = LabelGraphClassifier().fit(X, Y)
    fitted = time.process_time()
    held_out = model.held_out_scores_
    times = duration(fitted - start), duration(time.process_time() - fitted)
    cells = [name, f"{len(Y):,} × {Y.shape[1]}"]
    for metric, rule in RULE_FOR.items():
        test = evaluate(model.set_params(decision=rule), X_test, Y_test, metric)[metric]
        cells.append(f"{held_out.loc[rule, metric]:.3f} / {test:.3f}")
    return f"| {' | '.join([*cells, *times])} |"


if __name__ == "__main__":
    print("Each cell is held-out / test.\n")
    print(f"| set | rows × labels | {' | '.join(RULE_FOR)} | fit | first use |\n{'|---' * 9}|")
    for name in sys.argv[1:] or SETS + TEXTS:
        print(measure(name), flush=True)
