from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from labelgraph import (
    ApproximationWarning,
    BinaryRelevance,
    Excludes,
    LabelGraph,
    Potentials,
    infer,
)
from labelgraph.evaluation import metrics
from labelgraph.evaluation.metrics import RANKING_METRICS, SET_METRICS, evaluate, joint_log_loss

TRUTH = np.array([[1, 0, 1], [0, 1, 0], [1, 1, 0], [0, 0, 0]])
PREDICTED = np.array([[1, 0, 0], [0, 1, 0], [0, 1, 0], [1, 0, 0]])
NAMES = ["a", "b", "c"]


@st.composite
def truth_and(draw, values):
    shape = draw(st.tuples(st.integers(1, 5), st.integers(1, 4)))
    truth = draw(arrays(float, shape, elements=st.sampled_from([1, 0, np.nan]), fill=st.nothing()))
    assume(not np.isnan(truth).all())
    return truth, draw(arrays(float, shape, elements=st.sampled_from(values), fill=st.nothing()))


def known_cells(truth, answer):
    """For each row that has any, the (truth, answer) pairs where the truth is known."""
    rows = zip(truth, answer, strict=True)
    cells = [[(t, a) for t, a in zip(*row, strict=True) if not np.isnan(t)] for row in rows]
    return [row for row in cells if row]


def ratios(cells, both_empty, one_empty):
    """Precision, recall, F1 and Jaccard, by counting."""
    tp, fp, fn = cells.count((1, 1)), cells.count((0, 1)), cells.count((1, 0))
    fallback = one_empty if tp + fp + fn else both_empty
    fractions = (tp, tp + fp), (tp, tp + fn), (2 * tp, 2 * tp + fp + fn), (tp, tp + fp + fn)
    return [top / bottom if bottom else fallback for top, bottom in fractions]


@settings(max_examples=25)
@given(truth_and([0, 1]))
def test_set_metrics_match_counting(pair):
    rows, columns = known_cells(*pair), known_cells(pair[0].T, pair[1].T)
    cells = [cell for row in rows for cell in row]
    means = {
        "micro": ratios(cells, 1, 0),
        "macro": np.mean([ratios(column, 0, 0) for column in columns], axis=0),
        "samples": np.mean([ratios(row, 1, 0) for row in rows], axis=0),
    }
    precision, recall, *_ = np.mean([ratios(column, 1, 1) for column in columns], axis=0)
    expected = {
        f"{average}_{kind}": values[position]
        for average, values in means.items()
        for position, kind in enumerate(["precision", "recall", "f1"])
    } | {
        "jaccard": means["samples"][3],
        "harmonic_macro_f1": 2 * precision * recall / (precision + recall or 1),
        "subset_accuracy": np.mean([all(t == p for t, p in row) for row in rows]),
        "hamming_loss": np.mean([t != p for t, p in cells]),
    }
    assert {name: metric(*pair) for name, metric in SET_METRICS.items()} == pytest.approx(expected)


@given(truth_and([-np.inf, -1.0, 0.0, 0.5, np.inf]))
def test_ranking_metrics_match_their_definitions(pair):
    def of_row(row):
        true, false = ([score for t, score in row if t == value] for value in (1, 0))
        depths = [sum(other >= score for _, other in row) for score in true]
        if not true or not false:
            return 0, 0, max(depths, default=1) - 1, 1
        hits = [sum(other >= score for other in true) for score in true]
        misordered = np.mean([f >= t for t, f in product(true, false)])
        return misordered, max(false) >= max(true), max(depths) - 1, np.divide(hits, depths).mean()

    expected = np.mean([of_row(row) for row in known_cells(*pair)], axis=0)
    assert [metric(*pair) for metric in RANKING_METRICS.values()] == pytest.approx(expected)


def as_lists(Y):
    return [[name for name, on in zip(NAMES, row, strict=True) if on] for row in Y]


FORMS = {
    "sparse": sparse.csr_array,
    "signs": lambda Y: (2 * Y - 1).tolist(),
    "frame": lambda Y: pd.DataFrame(Y == 1, columns=NAMES),
    "names": as_lists,
    "series": lambda Y: pd.Series(as_lists(Y)),
}


@pytest.mark.parametrize(
    ("truth", "predicted"),
    [
        pair
        for pair in product(FORMS, FORMS)
        if pair[0] not in ("sparse", "signs") or pair[1] not in ("names", "series")
    ],
)
def test_any_two_forms_agree(truth, predicted):
    assert metrics.macro_f1(FORMS[truth](TRUTH), FORMS[predicted](PREDICTED)) == 0.5


def test_labels_are_matched_by_name():
    frame = pd.DataFrame(TRUTH, columns=NAMES)
    assert metrics.subset_accuracy(frame, frame[["c", "a", "b"]]) == 1
    assert metrics.ranking_loss(frame, frame[["c", "a", "b"]]) == 0
    assert metrics.ranking_loss(as_lists(TRUTH), frame[["c", "a", "b"]]) == 0
    assert metrics.hamming_loss([["a"], ["b"]], [["a"], ["c"]]) == pytest.approx(2 / 6)
    assert metrics.micro_f1([["a"], ["b"]], [[], []]) == 0


def test_one_column_is_one_label_and_not_two_classes():
    for predicted in [[1], [0], [0], [0]], [1, 0, 0, 0]:
        assert metrics.micro_f1([[1], [1], [0], [0]], predicted) == pytest.approx(2 / 3)


def test_a_label_that_never_occurs_counts_as_asked():
    Y = [[0, 0], [1, 0]]
    assert [metrics.macro_f1(Y, Y, zero_division=z) for z in (0, 1, np.nan)] == [0.5, 1, 1]


def test_the_label_table_skips_unknown_cells():
    truth = pd.DataFrame({"x": [1, 1, 0, 0, 0, None], "y": [None, None, 0, 0, 1, 1]})
    table = metrics.label_table(truth, [[1, 1], [0, 0], [1, 0], [1, 0], [0, 1], [1, 1]])
    assert table.loc["x"].tolist() == pytest.approx([1, 2, 1, 1, 2, 1 / 3, 1 / 2, 2 / 5])
    assert table.loc["y"].tolist() == [2, 0, 2, 0, 2, 1, 1, 1]


@pytest.mark.parametrize(
    ("metric", "truth", "answer", "message"),
    [
        (metrics.micro_f1, TRUTH, PREDICTED[:2], r"\(4, 3\), but Y_pred has \(2, 3\)"),
        (metrics.micro_f1, TRUTH, PREDICTED * 0.7, "Y_pred cannot be read.*0.7"),
        (metrics.micro_f1, [[np.nan]], [[1]], "no known cell"),
        (metrics.coverage, [[1, 0]], [[0.5, np.nan]], "NaN in row 0, column 1"),
    ],
)
def test_bad_input_is_refused(metric, truth, answer, message):
    with pytest.raises(ValueError, match=message):
        metric(truth, answer)


# The four sets 00, 01, 10 and 11 have the weights 1, 3, 2 and 12.
FIELD = Potentials.pairwise(LabelGraph.chain(2), np.log([[2, 3]] * 3), np.log([2]))


def test_joint_log_loss_sums_out_unknown_cells():
    posterior = infer(FIELD)
    whole = joint_log_loss([[0, 1], [1, 1], [0, 0]], posterior)
    partial = joint_log_loss([[0, 1], [1, np.nan], [np.nan, np.nan]], posterior)
    assert whole == pytest.approx(-np.log([3 / 18, 12 / 18, 1 / 18]).mean())
    assert partial == pytest.approx(-np.log([3 / 18, 14 / 18]).mean())


@pytest.mark.parametrize("last", [0, np.nan])
@pytest.mark.parametrize("given", [{"constraints": [Excludes(0, 1)]}, {"evidence": {0: 0}}])
def test_a_true_set_that_is_ruled_out_costs_infinitely(given, last):
    assert joint_log_loss([[1, 1], [0, 0], [0, last]], infer(FIELD, **given)) == np.inf


def test_an_estimated_log_loss_says_so():
    with pytest.warns(ApproximationWarning, match="estimate"):
        joint_log_loss([[0, 1]] * 3, infer(FIELD, "mean_field"))


X = np.random.default_rng(0).normal(size=(40, 3))
Y = (X + np.random.default_rng(1).normal(size=(40, 3)) > 0).astype(int)


def test_evaluate_sees_through_pipelines_and_searches():
    frame = pd.DataFrame(Y, columns=NAMES)
    pipeline = make_pipeline(StandardScaler(), BinaryRelevance())
    results = evaluate(GridSearchCV(pipeline, {}, cv=2).fit(X, frame), X, frame[["c", "a", "b"]])
    peer = make_pipeline(StandardScaler(), MultiOutputClassifier(LogisticRegression(tol=1e-9)))
    log_probs = np.log(
        np.take_along_axis(np.array(peer.fit(X, Y).predict_proba(X)), Y.T[..., None], 2)
    )
    assert results == pytest.approx(
        evaluate(peer, X, Y) | {"joint_log_loss": -log_probs.sum() / 40}
    )


def test_evaluate_reads_names_by_the_models_labels():
    model = BinaryRelevance().fit(X, as_lists(Y))
    assert evaluate(model, X[:1], [["b"]]) == evaluate(model, X[:1], [[0, 1, 0]])


@pytest.mark.parametrize(
    "labels", [Y[:, :1], Y[:, :2], np.c_[Y, np.zeros(40, int), np.ones(40, int)]]
)
def test_a_tree_is_perfect_on_its_training_rows(labels):
    results = evaluate(DecisionTreeClassifier().fit(X, labels), X, labels)
    assert (results["micro_f1"], results["ranking_loss"], results["one_error"]) == (1, 0, 0)
    assert np.isnan(results["joint_log_loss"])


def test_margins_serve_as_scores_and_a_model_with_none_gets_nan():
    svm = OneVsRestClassifier(LinearSVC()).fit(X, Y)
    assert evaluate(svm, X, Y, "coverage") == {
        "coverage": metrics.coverage(Y, svm.decision_function(X))
    }
    blind = MultiOutputClassifier(RidgeClassifier()).fit(X, Y)
    assert np.isnan(evaluate(blind, X, Y, "coverage")["coverage"])


def test_a_scorer_s_name_gets_the_metric_s_as_a_hint():
    with pytest.raises(ValueError, match="Did you mean 'micro_f1'"):
        evaluate(None, [[0]], [[0]], ["f1_micro"])
