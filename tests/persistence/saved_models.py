"""The model files that every later version must load, and what they must predict.

``python -m tests.persistence.saved_models`` writes those of the current format that are missing.
Files of earlier formats were written by their own releases, and are never written again.
"""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.model_selection import FixedThresholdClassifier, KFold
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import labelgraph as lg
from labelgraph.cli import main
from labelgraph.learners.default import label_graph_classifier
from labelgraph.learners.table_features import TableFeatures
from labelgraph.persistence.archive import VERSION, save
from tests.learners.estimators import CLASSES, make, small_data

_SAVED = Path(__file__).with_name("saved")
#: The files of each format version. Those of format 1 are in no folder of their own.
FOLDERS = {1: _SAVED} | {version: _SAVED / f"format-{version}" for version in range(2, VERSION + 1)}
NAMES = ["warm-red", "tallTree", "day"]


def as_table(X):
    words = np.where(X[:, :3] > 0, ["warm red", "tall tree", "by day"], ["cold", "low", "night"])
    text = [" ".join(row) for row in words]
    return pd.DataFrame({"text": text, "kind": np.where(X[:, 3] > 0, "a", "b"), "size": X[:, 4]})


def as_texts(X):
    """Long enough for every base learner on texts, with a typing error in the last rows."""
    texts = as_table(X)["text"] + [f" note {row}" + " and so on" * 40 for row in range(len(X))]
    return np.r_[texts[:-4], texts[-4:].str.replace("night", "nihgt").str.replace("l t", "lt")]


class HashedWords:
    """An encoder that needs no torch, and gives the same numbers everywhere."""

    def encode(self, texts):
        return HashingVectorizer(n_features=16).transform(texts).toarray()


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


#: These are fitted on rows that have copies.
ON_COPIES = {
    "LabelGraphClassifier-copies": (lg.LabelGraphClassifier(), None),
    "MLkNN-copies": (lg.MLkNN(k=3), None),
}
MODELS |= ON_COPIES | {
    "BinaryRelevance-calibrated": (lg.BinaryRelevance(RidgeClassifier()), None),
    "LabelPowerset-calibrated": (lg.LabelPowerset(RidgeClassifier()), None),
}

#: These are fitted to labels whose names are in the texts.
ON_NAMES = {
    "LabelGraphClassifier-texts": (lg.LabelGraphClassifier(), as_texts),
    "LabelGraphClassifier-encoder": (lg.LabelGraphClassifier(encoder=HashedWords()), as_texts),
}
#: This one gets a shortlist, as if it had very many labels.
SHORTLISTED = "LabelGraphClassifier-shortlist"
ON_NAMES[SHORTLISTED] = lg.LabelGraphClassifier(), as_table
MODELS |= ON_NAMES


def opened(path):
    """Load a model, and give it its encoder again if it had one."""
    model = lg.load(path)
    return model.set_params(encoder=HashedWords()) if getattr(model, "encoder", None) else model


def answers(model, X):
    return {
        "sets": model.predict(X).tolist(),
        "f1_sets": model.predict(X, decision="f1_macro").tolist(),
        "marginals": model.predict_proba(X).tolist(),
    }


def recorded(path):
    """Return the rows that were put to a saved model, and its answers."""
    expected = json.loads(path.with_suffix(".json").read_text())
    rows = expected.pop("X")
    return pd.DataFrame(rows) if isinstance(rows, dict) else np.array(rows), expected


def saved_files(version):
    """Return the model files of a format that have recorded answers."""
    return [path.with_suffix(".lg") for path in sorted(FOLDERS[version].glob("*.json"))]


def write_missing():
    folder = FOLDERS[VERSION]
    folder.mkdir(exist_ok=True)
    X, Y = small_data(40, 3)
    for name, (model, features) in MODELS.items():
        path = folder / f"{name}.lg"
        if not path.exists():
            rows = features(X) if features else X
            train = np.arange(32).repeat(3) if name in ON_COPIES else slice(32)
            labels = pd.DataFrame(X[:, :3] > 0, columns=NAMES) if name in ON_NAMES else Y
            with patch.object(label_graph_classifier, "needs_shortlist") as switch:
                switch.return_value = name == SHORTLISTED
                save(model.fit(rows[train], labels[train]), path)
            asked = rows[32:].to_dict("list") if features is as_table else rows[32:].tolist()
            expected = json.dumps({"X": asked, **answers(model, rows[32:])})
            path.with_suffix(".json").write_text(expected + "\n")
            print(f"wrote {path.name}, {path.stat().st_size:,} bytes")
    if not (folder / "command-line.lg").exists():
        write_command_line_model(folder, as_table(X), Y)


def write_command_line_model(folder, table, Y):
    """Fit a model to a file of texts and tags, and keep the new rows with what it predicts."""
    model, rows, predicted = (
        str(folder / f"command-line{end}") for end in (".lg", "-rows.csv", "-predicted.csv")
    )
    table = table.assign(tags=["|".join(np.array(["sun", "oak", "day"])[y > 0]) for y in Y])
    table[32:].to_csv(rows, index=False)
    with TemporaryDirectory() as scratch:
        table[:32].to_csv(f"{scratch}/train.csv", index=False)
        main(["fit", f"{scratch}/train.csv", "--labels", "tags", "-o", model])
    main(["predict", model, rows, "--probabilities", "-o", predicted])


if __name__ == "__main__":
    write_missing()
