"""Learning with 30% of the training cells hidden: ``python -m benchmarks.missing_labels``.

Every third row is held out with all its labels.
"""

import sys

import numpy as np
import pandas as pd

from benchmarks.accuracy import METRICS, cell
from benchmarks.harness import load_set
from labelgraph import LabelGraphClassifier
from labelgraph.evaluation.models.markdown_latex import to_markdown

HIDDEN = 0.3


def compare(name: str) -> dict[str, str]:
    X, Y = load_set(name)
    test = np.arange(len(Y)) % 3 == 0
    X_train, Y_train = X[~test], Y[~test]
    hidden = np.random.default_rng(0).random(Y_train.shape) < HIDDEN
    complete = ~hidden.any(axis=1)
    cells = {}
    for way, (features, labels) in {
        "nothing hidden": (X_train, Y_train),
        "as unknown": (X_train, np.where(hidden, np.nan, Y_train)),
        "read as 0": (X_train, np.where(hidden, 0, Y_train)),
        "incomplete rows dropped": (X_train[complete], Y_train[complete]),
    }.items():
        if not len(labels):
            cells[way] = "no row is left"
            continue
        model = LabelGraphClassifier().fit(features, labels)
        sets = (model.predict(X[test], decision=rule) for rule in ("f1_micro", "f1_macro", "map"))
        cells[way] = cell([metric(Y[test], own) for metric, own in zip(METRICS, sets, strict=True)])
    return cells


if __name__ == "__main__":
    names = sys.argv[1:] or ["emotions", "image", "scene", "yeast", "enron", "medical"]
    print("Micro-F1 / standard macro-F1 / subset accuracy:\n")
    print(to_markdown(pd.DataFrame({name: compare(name) for name in names}).T.rename_axis("set")))
