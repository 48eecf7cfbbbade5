"""The model files that every later version must load, and what they must predict.

``python -m tests.persistence.saved_models`` writes those that are missing. Never rewrite a
released one.
"""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import Ridge
from sklearn.model_selection import FixedThresholdClassifier, KFold
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import labelgraph as lg
from labelgraph.cli import main
from labelgraph.learners.table_features import TableFeatures
from labelgraph.persistence.archive import save
from tests.learners.estimators import CLASSES, make, small_data

FOLDER = Path(__file__).with_name("saved")


def as_table(X):
    words = np.where(X[:, :3] > 0, ["warm red", "tall tree", "by day"], ["cold", "low", "night"])
    text = [" ".join(row) for row in words]
    return pd.DataFrame({"text": text, "kind": np.where(X[:, 3] > 0, "a", "b"), "size": X[:, 4]})


def as_logits(X):
    return 2 * X[:, :3]


#: By file name: the model, and what makes its features, if they are not X itself.
MODELS = {cls.__name__: (make(cls), None) for cls in CLASSES} | {
    "LabelGraphClassifier-table": (lg.LabelGraphClassifier(), as_table),
    "Pipeline-table": (make_pipeline(TableFeatures(), lg.MLkNN(k=3)), as_table),
    "RankSVM-kernel": (lg.RankSVM(kernel="rbf", decision=lg.TopLabels(1)), None),
    "CRF-constrained": (
        lg.CRF(graph="full", engine=lg.Beam(4), constraints=[lg.Implies(0, 1), lg.AtMost(2)]),
        None,
    ),
    "BinaryRelevance-wrapped": (
        lg.BinaryRelevance(FixedThresholdClassifier(GaussianNB(), threshold=0.2)),
        None,
    ),
    "CHF-wrapped": (lg.CHF(RandomForestClassifier(3), cv=KFold(2)), None),
    "ClassifierChain-wrapped": (lg.ClassifierChain(DecisionTreeClassifier(max_depth=2)), None),
    "LabelPowerset-wrapped": (lg.LabelPowerset(GaussianNB()), None),
    "HierarchyForest-given": (lg.HierarchyForest(hierarchy={0: [1]}, n_estimators=5), None),
    "CRF-logits": (lg.CRF(unary="logits", decision=lg.Threshold(0.3)), as_logits),
    "CRF-cross-fitted": (lg.CRF(unary=GaussianNB()), None),
    "LabelGraphClassifier-wrapped": (lg.LabelGraphClassifier([Ridge(), GaussianNB()]), None),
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
    for name, (model, features) in MODELS.items():
        path = FOLDER / f"{name}.lg"
        if not path.exists():
            rows = features(X) if features else X
            save(model.fit(rows[:32], Y[:32]), path)
            asked = rows[32:].to_dict("list") if features is as_table else rows[32:].tolist()
            expected = json.dumps({"X": asked, **answers(model, rows[32:])})
            path.with_suffix(".json").write_text(expected + "\n")
            print(f"wrote {path.name}, {path.stat().st_size:,} bytes")
    if not (FOLDER / "command-line.lg").exists():
        write_command_line_model(as_table(X), Y)


def write_command_line_model(table, Y):
    """Fit a model to a file of texts and tags, and keep the new rows with what it predicts."""
    model, rows, predicted = (
        str(FOLDER / f"command-line{end}") for end in (".lg", "-rows.csv", "-predicted.csv")
    )
    table = table.assign(tags=["|".join(np.array(["sun", "oak", "day"])[y > 0]) for y in Y])
    table[32:].to_csv(rows, index=False)
    with TemporaryDirectory() as folder:
        table[:32].to_csv(f"{folder}/train.csv", index=False)
        main(["fit", f"{folder}/train.csv", "--labels", "tags", "-o", model])
    main(["predict", model, rows, "--probabilities", "-o", predicted])


if __name__ == "__main__":
    write_missing()
