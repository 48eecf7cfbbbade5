"""A named method gets features, and a penalty, that suit the file."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file
from sklearn.metrics import f1_score

from labelgraph import read_dataset
from labelgraph.workflows.model_spec import build_model

DATA = Path(os.environ.get("LABELGRAPH_DATA", "absent"))
needs_data = pytest.mark.skipif(not DATA.exists(), reason="LABELGRAPH_DATA is not set")


def micro_f1(method, data, n_train):
    model = build_model(method, data).fit(data.X[:n_train], data.Y[:n_train])
    return f1_score(data.Y[n_train:], model.predict(data.X[n_train:]), average="micro")


@needs_data
@pytest.mark.parametrize("method", ["MLkNN", "IBLR", "BinaryRelevance"])
def test_an_income_swamps_nothing_in_any_format_with_or_without_an_empty_cell(tmp_path, method):
    emotions = np.load(DATA / "sets" / "emotions.npz")
    X, Y = emotions["X"], emotions["Y"]
    X = np.column_stack([X, np.random.default_rng(0).lognormal(11, 0.5, len(X))])
    table = pd.DataFrame(np.hstack([Y, X])).add_prefix("c")
    table.to_csv(tmp_path / "full.csv", index=False)
    table.iloc[5, -1] = np.nan
    table.to_parquet(tmp_path / "holed.parquet")
    dump_svmlight_file(X, Y, str(tmp_path / "sparse.svm"), multilabel=True)
    files = [("full.csv", 6), ("holed.parquet", 6), ("sparse.svm", None)]
    scores = [micro_f1(method, read_dataset(tmp_path / name, n), 391) for name, n in files]
    assert min(scores) > 0.6
    assert np.ptp(scores) < 0.03


@needs_data
def test_texts_get_their_tags(tmp_path):
    table = pd.read_parquet(DATA / "text" / "nlupp-banking.parquet", columns=["text", "tags"])
    table.sample(900, random_state=0).to_parquet(tmp_path / "t.parquet")
    data = read_dataset(tmp_path / "t.parquet", "tags")
    ours, at_1, at_30 = (micro_f1(f"BinaryRelevance({C})", data, 600) for C in ("", "C=1", "C=30"))
    assert ours >= at_30 > at_1 + 0.2


@pytest.mark.parametrize(
    ("method", "parameter", "value"),
    [
        *((name, "C", 30) for name in ["binary_relevance", "CRF", "RAkEL", "IBLR", "CHF", "MMOC"]),
        ("ClassifierChain(C=1.0)", "C", 1),
        ("BinaryRelevance(C=cv)", "C", "cv"),
        ("CRF(unary=LabelPowerset())", "unary__C", 30),
        ("CRF(unary=LabelPowerset(C=1))", "unary__C", 1),
        ("RankSVM", "C", 3),
        ("MLCRF", "C", 1),
        ("RAkEL", "random_state", 7),
        ("RAkEL(random_state=0)", "random_state", 0),
    ],
)
def test_only_parameters_that_were_left_out_are_chosen(fitted, method, parameter, value):
    data = read_dataset(fitted / "films.csv", "genres")  # a text beside numbers
    assert build_model(method, data, random_state=7)[-1].get_params()[parameter] == value


def test_sparse_indicators_and_given_scores_stay_as_they_are(tmp_path):
    rng = np.random.default_rng(0)
    X, Y = (rng.random((200, 150)) < 0.05) * 1.0, rng.integers(2, size=(200, 3))
    dump_svmlight_file(X, Y | [1, 0, 0], str(tmp_path / "t.svm"), multilabel=True)
    data = read_dataset(tmp_path / "t.svm")
    features, estimator = build_model("BinaryRelevance", data)
    assert (features.fit_transform(data.X) != sparse.csr_array(X)).nnz == 0
    assert estimator.C == 1
    assert build_model("CRF(unary=logits)", data).unary == "logits"
