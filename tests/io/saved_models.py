"""The model files that every later version must load, and what they must predict.

``python -m tests.io.saved_models`` writes those that are missing. Never rewrite a released one.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline

import labelgraph as lg
from labelgraph.io.model_files import save
from labelgraph.learners.table_features import TableFeatures
from tests.learners.estimators import CLASSES, make, small_data

FOLDER = Path(__file__).with_name("saved")


def as_table(X):
    words = np.where(X[:, :3] > 0, ["warm red", "tall tree", "by day"], ["cold", "low", "night"])
    text = [" ".join(row) for row in words]
    return pd.DataFrame({"text": text, "kind": np.where(X[:, 3] > 0, "a", "b"), "size": X[:, 4]})


#: By file name: the model, and whether it reads a table.
MODELS = {cls.__name__: (make(cls), False) for cls in CLASSES} | {
    "LabelGraphClassifier-table": (lg.LabelGraphClassifier(), True),
    "Pipeline-table": (make_pipeline(TableFeatures(), lg.MLkNN(k=3)), True),
    "RankSVM-kernel": (lg.RankSVM(kernel="rbf", decision=lg.TopLabels(1)), False),
    "CRF-constrained": (
        lg.CRF(graph="full", engine=lg.Beam(4), constraints=[lg.Implies(0, 1), lg.AtMost(2)]),
        False,
    ),
}


def answers(model, X):
    return {
        "sets": model.predict(X).tolist(),
        "f1_sets": model.predict(X, decision="f1_macro").tolist(),
        "marginals": model.predict_proba(X).tolist(),
    }


def write_missing():
    FOLDER.mkdir(exist_ok=True)
    X, Y = small_data(40, 3)
    for name, (model, reads_table) in MODELS.items():
        path = FOLDER / f"{name}.lg"
        if not path.exists():
            rows = as_table(X) if reads_table else X
            save(model.fit(rows[:32], Y[:32]), path)
            asked = rows[32:].to_dict("list") if reads_table else rows[32:].tolist()
            expected = json.dumps({"X": asked, **answers(model, rows[32:])})
            path.with_suffix(".json").write_text(expected + "\n")
            print(f"wrote {path.name}, {path.stat().st_size:,} bytes")


if __name__ == "__main__":
    write_missing()
