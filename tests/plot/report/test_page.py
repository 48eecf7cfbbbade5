import json
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import f1_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from labelgraph import CRF, BinaryRelevance, ClassifierChain, make_graph_classification
from labelgraph.plot.graph_layout.stress import SPACING, spread
from labelgraph.plot.report import report
from labelgraph.plot.report.sections import network
from labelgraph.plot.report.sections.errors import worst_errors
from labelgraph.plot.report.sections.pairs import Pairs
from labelgraph.plot.report.sections.summary import data_summary
from labelgraph.plot.report.study import study_of

X, Y = make_graph_classification(120, graph=4, return_X_y=True)
Y = np.asarray(Y)


@pytest.fixture(scope="module")
def model():
    return CRF(graph="full").fit(X, Y)


@pytest.fixture
def page_of(tmp_path):
    def write(*arguments, engines=(), **options):
        return report(*arguments, tmp_path / "a.html", engines=engines, **options).read_text(
            "utf-8"
        )

    return write


def data_in(page):
    return json.loads(re.search(r'<script id="data"[^>]*>(.*?)</script>', page)[1])


def test_metrics_and_edges_are_the_models(model, page_of):
    page, predicted = page_of(model, X, Y), model.predict(X)
    data = data_in(page)
    assert f"Micro-F1</dt><dd>{f1_score(Y, predicted, average='micro'):.3f}" in page
    f1 = [label["f1"] for label in data["labels"]]
    assert f1 == pytest.approx(f1_score(Y, predicted, average=None), abs=1e-6)
    couplings = model.couplings()
    assert data["graph"]["edges"] == couplings[["source", "target"]].to_numpy().tolist()
    assert data["graph"]["weights"] == pytest.approx(couplings["weight"].tolist(), abs=1e-4)


def test_every_form_of_y_gives_the_same_page(model, page_of):
    expected = page_of(model, X, Y)
    shuffled = pd.DataFrame(Y)[[2, 0, 3, 1]]
    for form in sparse.coo_array(Y), shuffled, [set(np.flatnonzero(row).tolist()) for row in Y]:
        assert page_of(model, X, form) == expected


def test_worst_errors_agree_with_enumeration(model):
    errors = worst_errors(study_of(model, X, Y, None), 3, 4, None)
    n_wrong = (model.predict(X) != Y).sum(axis=1)
    positions = [row["position"] for row in errors["rows"]]
    assert positions == np.argsort(-n_wrong, kind="stable")[:3].tolist()
    sets = np.array(list(np.ndindex(2, 2, 2, 2)))
    for row, position in zip(errors["rows"], positions, strict=True):
        weights = np.exp(model.potentials(X[[position] * 16]).score(sets))
        probabilities = weights / weights.sum()
        for found, best in zip(row["best"], np.argsort(-probabilities)[:4], strict=True):
            assert found["probability"] == pytest.approx(probabilities[best])
            assert {label for _, label in found["labels"]} == set(np.flatnonzero(sets[best]))
        assert np.exp(row["log_probability"]) == pytest.approx(
            probabilities[Y[position] @ (8, 4, 2, 1)]
        )


def test_unknown_cells_are_neither_on_nor_off(model, page_of):
    truth = np.array([[1, 1, 0, 0], [1, 1, 0, 0], [0, 0, 0, 0], [1, np.nan, 0, 0], [np.nan] * 4])
    study = study_of(model, X[:5], truth, None)
    assert sorted(study.rows) == [0, 1, 2, 3]
    facts = data_summary(study)["facts"]
    assert (facts["Labels per row"], facts["Distinct label sets"]) == ("1.33", "2")
    pair = Pairs(study.all_truth).strongest()[0]
    assert (pair["labels"], pair["both"], pair["by_chance"]) == ([0, 1], 2, pytest.approx(4 / 3))
    label = data_in(page_of(model, X[:5], truth))["labels"][1]
    assert label["frequency"] == pytest.approx(2 / 3)


def test_a_sample_is_announced_and_the_summary_covers_every_row(model, page_of):
    page = page_of(model, X, Y, max_rows=30)
    assert "random sample of 30 of the 120 rows" in page
    labels = data_in(page)["labels"]
    assert [label["rows"] for label in labels] == Y.sum(axis=0).tolist()
    assert sum(labels[0][count] for count in ("TP", "FP", "TN", "FN")) == 30


def test_texts_stay_out_unless_asked_for(page_of):
    texts = [f"confidential {'sea' if row[0] else 'land'}" for row in Y]
    tags = [[name for name, on in zip("abcd", row, strict=True) if on] for row in Y]
    search = GridSearchCV(BinaryRelevance(), {"C": [1.0]}, cv=2)
    pipeline = make_pipeline(CountVectorizer(), search).fit(
        texts, pd.DataFrame(Y, columns=[*"abcd"])
    )
    private = page_of(pipeline, pd.Series(texts, index=texts), tags)
    assert "confidential" not in private and "<b>Row " in private
    assert page_of(pipeline, texts, tags, row_names=texts, n_errors=2).count("confidential") == 2
    assert "<b>Row " not in page_of(pipeline, texts, tags, n_errors=0)


def test_a_model_without_a_graph_shows_the_datas(page_of):
    truth = np.array([[1, 1]] * 3 + [[1, 0]] + [[0, 0]] * 2)
    page = page_of(DecisionTreeClassifier().fit(X[:6], truth), X[:6], truth)
    assert "<b>in the data</b>" in page
    assert data_in(page)["graph"]["weights"] == [round(np.log(3.5 * 2.5 / (1.5 * 0.5)), 4)]


def test_a_binary_target_is_one_label(page_of):
    y = np.where(Y[:, 0], "spam", "ham")
    fitted = BinaryRelevance().fit(X, y)
    (label,) = data_in(page_of(fitted, X, y))["labels"]
    assert label["f1"] == pytest.approx(f1_score(y, fitted.predict(X), pos_label="spam"), abs=1e-6)


def test_numbered_labels_take_a_tables_names(model, page_of):
    labels = data_in(page_of(model, X, pd.DataFrame(Y, columns=[*"wxyz"])))["labels"]
    assert [label["name"] for label in labels] == [*"wxyz"]


def test_engines_are_compared_or_refused(model, page_of):
    page = page_of(model, X, Y, engines=["exhaustive", "greedy", "viterbi"])
    assert re.search(r"exhaustive<td>yes", page) and re.search(r"greedy<td>no", page)
    assert "<b>viterbi</b>: It needs a chain" in page


def test_estimates_are_marked(model, page_of):
    assert "(estimated)" not in page_of(model, X, Y)
    wide = np.random.default_rng(0).random((20, 30)) < 0.2
    assert "(estimated)" in page_of(ClassifierChain().fit(X[:20], wide), X[:20], wide)


def test_each_label_keeps_its_own_strongest_edges(monkeypatch):
    monkeypatch.setattr(network, "MAX_EDGES", 2)
    monkeypatch.setattr(network, "MAX_NEIGHBOURS", 1)
    edges = np.array([[0, 1], [1, 2], [0, 2], [2, 3], [0, 3]])
    assert network._strongest(edges).tolist() == [True, True, False, True, False]


@settings(max_examples=15)
@given(st.integers(1, 60), st.integers(0, 80), st.integers(0, 99))
def test_labels_never_overlap_and_the_layout_repeats(n_labels, n_edges, seed):
    pairs = np.column_stack(np.triu_indices(n_labels, 1))
    edges = np.random.default_rng(seed).permutation(pairs)[:n_edges]
    places = spread(n_labels, edges)
    assert pdist(places).min(initial=SPACING) >= 0.99 * SPACING
    assert np.array_equal(places, spread(n_labels, edges))


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"model": CRF()}, NotFittedError, "not fitted"),
        ({"Y": Y[:5]}, ValueError, "X has 120 rows but Y has 5"),
        ({"Y": Y[:, :2]}, ValueError, "2 columns, but there are 4 labels"),
        ({"Y": np.full(Y.shape, np.nan)}, ValueError, "no known cell"),
        ({"row_names": ["a"]}, ValueError, "row_names has 1 values"),
        ({"k": 0}, ValueError, "k == 0"),
        ({"engines": ["vitebri"]}, ValueError, "Did you mean 'viterbi'"),
    ],
)
def test_bad_input_is_named_and_leaves_the_old_file(model, tmp_path, change, error, message):
    path = tmp_path / "a.html"
    path.write_text("old")
    with pytest.raises(error, match=message):
        report(**{"model": model, "X": X, "Y": Y, "path": path} | change)
    assert path.read_text() == "old"
