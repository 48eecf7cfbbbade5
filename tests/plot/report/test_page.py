import html
import json
import re
import tracemalloc
from copy import copy

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import pdist
from scipy.special import softmax
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import f1_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier

from labelgraph import (
    CRF,
    AtMost,
    BinaryRelevance,
    ClassifierChain,
    LabelGraphClassifier,
    TableFeatures,
    make_graph_classification,
)
from labelgraph.plot.graph_layout.stress import SPACING, spread
from labelgraph.plot.report import report
from labelgraph.plot.report.sections import network
from labelgraph.plot.report.sections.engines import recommendation
from labelgraph.plot.report.sections.errors import worst_errors
from labelgraph.plot.report.sections.pairs import Pairs
from labelgraph.plot.report.sections.provenance import data_summary
from labelgraph.plot.report.study import study_of

X, Y = make_graph_classification(120, graph=4, return_X_y=True)
Y = np.asarray(Y)


@pytest.fixture(scope="module")
def model():
    return CRF(graph="full").fit(X, Y)


@pytest.fixture
def page_of(tmp_path):
    def write(*arguments, engines=(), n_errors=0, **options):
        return report(
            *arguments, tmp_path / "a.html", engines=engines, n_errors=n_errors, **options
        ).read_text("utf-8")

    return write


def data_in(page):
    data = json.loads(re.search(r'<script id="data"[^>]*>(.*?)</script>', page)[1])
    return data | {"labels": [data["labels"][key] for key in sorted(data["labels"], key=int)]}


def prose_in(page, name):
    """Return the text of the page from the element with this id to its section's end."""
    markup = re.search(rf'id="{name}">(.*?)</section>', page, re.DOTALL)[1]
    markup = re.sub(r"<(t[dh]|d[td])\b", r" \g<0>", markup)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", markup)).split())


def test_metrics_and_edges_are_the_models(model, page_of):
    page, predicted = page_of(model, X, Y), model.predict(X)
    data, summary = data_in(page), prose_in(page, "summary")
    assert "These scores are too good. 120 of these 120 rows" in summary
    sets = [np.tile(each, (len(Y), 1)) for each in np.ndindex(2, 2, 2, 2)]
    score, *constants = (f1_score(Y, each, average="micro") for each in [predicted, *sets])
    assert f"count most {score:.3f} {max(constants):.3f}" in summary
    assert "not clearly better" not in summary
    f1 = f1_score(Y, predicted, average=None)
    assert [label["f1"] for label in data["labels"]] == pytest.approx(f1, abs=1e-6)
    always = f1_score(Y, sets[-1], average=None)[f1.argmin()]
    weakest = rf"always on {f1.argmin()}found in [^.]* {f1.min():.3f} {always:.3f}"
    assert re.search(weakest, prose_in(page, "where-weak"))
    residuals = model.couplings().set_index(["source", "target"])["residual"]
    drawn = residuals[list(map(tuple, data["graph"]["edges"]))].tolist()
    assert drawn and data["graph"]["weights"] == pytest.approx(drawn, abs=1e-4)


def test_a_model_that_knows_nothing_is_called_so(model, page_of):
    summary = prose_in(page_of(model, -X, Y), "summary")
    assert "not clearly better" in summary and "too good" not in summary


def test_the_settings_and_files_are_stated_without_their_folders(model, page_of, tmp_path):
    (tmp_path / "rows.csv").write_text("abc")
    changed = copy(model).set_params(decision="f1_micro", constraints=[AtMost(2)])
    page = page_of(changed, X, Y, files={"Data": tmp_path / "rows.csv"})
    stated = prose_in(page, "provenance")
    assert "rows.csv (SHA-256 begins ba7816bf8f01)" in stated and tmp_path.name not in page
    assert "Constraints AtMost(2)" in stated
    threshold = float(re.search(r"probability is above ([\d.]+)", stated)[1])
    gaps = model.predict_proba(X) - threshold
    assert (np.where(model.predict(X, decision="f1_micro"), gaps, -gaps) > -1e-3).all()


def test_every_form_of_y_gives_the_same_page(model, page_of):
    expected = page_of(model, X, Y)
    shuffled = pd.DataFrame(Y)[[2, 0, 3, 1]]
    for form in sparse.coo_array(Y), shuffled, [set(np.flatnonzero(row).tolist()) for row in Y]:
        assert page_of(model, X, form) == expected


def test_worst_errors_agree_with_enumeration(model):
    errors = worst_errors(study_of(model, X, Y, None), 3, 4)
    sets = np.array(list(np.ndindex(2, 2, 2, 2)))
    scores = model.potentials(X.repeat(16, axis=0)).score(np.tile(sets, (len(X), 1)))
    joint = softmax(scores.reshape(-1, 16), axis=1)
    confidence = joint.max(axis=1) * (sets[joint.argmax(axis=1)] != Y).any(axis=1)
    positions = [row["position"] for row in errors["rows"]]
    assert positions == np.argsort(-confidence)[:3].tolist()
    for row, position in zip(errors["rows"], positions, strict=True):
        probabilities = joint[position]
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
    pair = Pairs(study).strongest()[0]
    assert (pair["labels"], pair["both"], pair["by_chance"]) == ([0, 1], 2, pytest.approx(4 / 3))
    label = data_in(page_of(model, X[:5], truth))["labels"][1]
    assert label["frequency"] == pytest.approx(2 / 3)


def test_a_sample_is_announced_and_the_summary_covers_every_row(model, page_of):
    page = page_of(model, X, Y, max_rows=30)
    assert "random sample of 30 of the 120 rows" in page
    labels = data_in(page)["labels"]
    assert [label["rows"] for label in labels] == Y.sum(axis=0).tolist()
    assert 0 < labels[0]["found"] + labels[0]["missed"] < min(30, labels[0]["rows"])


def test_texts_stay_out_unless_asked_for(page_of):
    texts = [f"confidential {'seashore' if row[0] else 'farmland'}" for row in Y]
    tags = [[name for name, on in zip("abcd", row, strict=True) if on] for row in Y]
    search = GridSearchCV(BinaryRelevance(), {"C": [1.0]}, cv=2)
    pipeline = make_pipeline(CountVectorizer(), search).fit(
        texts, pd.DataFrame(Y, columns=[*"abcd"])
    )
    tags[0] = sorted(set(tags[0]) ^ {"a"})
    private = page_of(pipeline, pd.Series(texts, index=texts), tags, n_errors=2)
    assert not re.search("confidential|seashore|farmland", private)
    assert re.search(r"--show-texts.*the row’s features\s[+−]", prose_in(private, "errors"))
    shown = page_of(pipeline, texts[:1], tags[:1], n_errors=1, show_texts=True)
    word, sign = ("seashore", "+") if Y[0, 0] else ("farmland", "−")
    assert f"<mark>{word}</mark>" in shown and f"“{word}” {sign}" in prose_in(shown, "errors")
    assert "Row 1 " in prose_in(shown, "errors")
    assert page_of(pipeline, texts, tags, row_names=texts, n_errors=1).count("confidential") == 1
    assert "Row " not in prose_in(page_of(pipeline, texts, tags, show_texts=True), "errors")


def test_columns_stay_out_unless_asked_for(page_of):
    table = pd.DataFrame({"salary": 987_000.0 + Y[:, 0], "ward": X[:, 0]})
    fitted = DecisionTreeClassifier(max_depth=1).fit(table, Y)
    assert not re.search("salary|98700", page_of(fitted, table, Y, n_errors=1))
    assert "salary = 98700" in page_of(fitted, table, Y, n_errors=1, show_texts=True)


def test_an_error_read_as_plain_text_says_what_was_missed_and_how_likely_its_reasons_are(page_of):
    days = pd.DataFrame({"day": pd.to_datetime(np.where(Y[:, 0], "2021-04-20", "2020-01-02"))})
    rivals = pd.DataFrame({"a": Y[:, 0], "b": 1 - Y[:, 0]})
    fitted = make_pipeline(TableFeatures(), CRF(graph="full")).fit(days, rivals)
    row = np.flatnonzero(Y[:, 0])[:1]
    page = page_of(fitted, days.iloc[row], 1 - rivals.iloc[row], n_errors=1, show_texts=True)
    prose = " ".join(prose_in(page, "errors").split())
    assert "Predicted + a − b" in prose and "day = 2021-04-20 Truth" in prose
    assert f"label b at {fitted.predict_proba(days.iloc[row])[0, 1]:.0%} +" in prose


def test_a_step_that_refuses_altered_rows_costs_only_the_reasons(page_of):
    def lengths(texts):
        return [[{"private words": 0, "private words too": 1}[text]] for text in texts]

    texts = ["private words", "private words too"] * 60
    fitted = make_pipeline(FunctionTransformer(lengths), BinaryRelevance()).fit(texts, Y)
    page = page_of(fitted, texts, Y, n_errors=1)
    assert "The reasons could not be found." in page and "private" not in page
    assert "rows, each label whose probability is above 0.5)" in page


def test_many_labels_stay_sparse_and_the_page_says_what_it_leaves_out(page_of, monkeypatch):
    monkeypatch.setattr("labelgraph.learners.default.many_labels.fitting.MANY_CELLS", 10)
    monkeypatch.setattr("labelgraph.learners.default.shortlist._reranker.N_STEPS", 10)
    monkeypatch.setattr("labelgraph.plot.report.sections.pairs.MAX_PAIRED", 50)
    monkeypatch.setattr("labelgraph.plot.report.page.MAX_LISTED", 20)

    def tagged(*tags):
        cells = np.ones(2 * len(X)), np.column_stack(tags).ravel(), 2 * np.arange(len(X) + 1)
        return sparse.csr_array(cells, (len(X), 1200))

    common = Y.argmax(axis=1)
    fitted = LabelGraphClassifier().fit(X, tagged(common, 4 + np.arange(len(X)) % 7))
    truth = tagged(common, 1000 + np.arange(len(X)))
    rows = np.arange(60_000) % len(X)
    page_of(fitted, X, truth, n_errors=1)  # loading kernels takes memory too
    tracemalloc.start()
    page = page_of(fitted, X[rows], truth[rows], n_errors=1, max_rows=200, engines=["auto"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(rows) * truth.shape[1] / 2
    assert "the 20 commonest of 1,200 labels" in page and "the 50 commonest of" in page
    assert "not on this row’s shortlist" in page and "Keep the engine" in page
    best = fitted.top_labels(X, 1)[0][:, 0]
    found = re.search(r"likeliest label is right ([\d.]+)", prose_in(page, "summary"))[1]
    assert float(found) == pytest.approx(np.mean(best == common), abs=0.1)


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
    greedy = copy(model).set_params(engine="greedy")
    engines = prose_in(
        page_of(greedy, X, Y, engines=["exhaustive", "greedy", "viterbi"]), "engines"
    )
    assert "Switch to the engine exhaustive." in engines and "greedy, is approximate" in engines
    assert "exhaustive yes" in engines and "greedy no" in engines
    assert "viterbi: It needs a chain" in engines


@pytest.mark.parametrize(
    ("own", "rival", "advice"),
    [
        ((True, 1e-2, 0), (True, 1e-3, 0), ("rival", "faster")),
        ((True, 1e-2, 0), (True, 5e-3, 0), ("own", "keep")),
        ((True, 1e-5, 0), (True, 1e-6, 0), ("own", "keep")),
        ((True, 1e-2, 0), (False, 1e-6, 0), ("own", "keep")),
        ((False, 1e-6, 0.1), (False, 1e-2, 0.01), ("rival", "closer")),
        ((False, 1e-2, None), (False, 1e-6, None), (None, "unjudged")),
    ],
)
def test_an_engine_is_recommended_by_its_error_and_then_its_time(own, rival, advice):
    keys = "engine", "marginal_engine", "exact", "marginal_seconds_per_row", "marginal_error"
    rows = ("own", "own", *own), ("rival", "rival", *rival)
    found = recommendation([dict(zip(keys, row, strict=True)) for row in rows], "own", "marginal")
    assert (found.get("chosen", {}).get("engine"), found["reason"]) == advice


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
        ({"row_numbers": [1]}, ValueError, "row_numbers has 1 values"),
        ({"k": 0}, ValueError, "k == 0"),
        ({"engines": ["vitebri"]}, ValueError, "Did you mean 'viterbi'"),
    ],
)
def test_bad_input_is_named_and_leaves_the_old_file(model, tmp_path, change, error, message):
    path = tmp_path / "a.html"
    path.write_text("old")
    with pytest.raises(error, match=message):
        report(**{"model": model, "X": X, "Y": Y, "path": path, "n_errors": 0} | change)
    assert path.read_text() == "old"
