import numpy as np
import pandas as pd
import pytest

from labelgraph import CRF, Comparison, compare_engines, make_graph_classification, plot
from labelgraph.plot.figures.critical_difference import indistinguishable
from tests.plot.drawing import assert_legible, caption_of, new_axes


@pytest.fixture(scope="module")
def table():
    X, Y = make_graph_classification(40, 3, 4, return_X_y=True)
    engines = ["exhaustive", "viterbi", "greedy", "beam", "mean_field"]
    return compare_engines(CRF(graph="full").fit(X, Y), X, Y, engines, max_seconds=None)


def comparison_of(levels, seed=0):
    noise = np.random.default_rng(seed).normal(0, 0.001, (len(levels), 5))
    rows = [
        {"model": model, "fold": fold, "micro_f1": level + error, "hamming_loss": level + error}
        for (model, level), errors in zip(levels.items(), noise, strict=True)
        for fold, error in enumerate(errors)
    ]
    fixed = {"n_train": 80, "n_test": 20, "fit_time": 1.0, "predict_time": 1.0, "error": ""}
    return Comparison(pd.DataFrame(rows).assign(**fixed))


def test_engines_are_where_the_table_puts_them(table):
    ax = plot.engines(table, new_axes())
    marks = {text.get_text(): text.xy for text in ax.child_axes[1].texts}
    assert set(marks) == {"exhaustive", "mean_field"}
    expected = table.loc["mean_field", ["marginal_seconds_per_row", "marginal_error"]]
    assert marks["mean_field"] == pytest.approx(tuple(expected), abs=1e-9)
    assert [line.get_marker() for line in ax.child_axes[1].lines] == ["o", "^"]
    assert "Did not run: viterbi" in caption_of(ax)
    assert len(plot.engines(table, new_axes(), metric="subset_accuracy").child_axes) == 1


def test_efforts_of_one_engine_are_one_line_with_one_name():
    X, Y = make_graph_classification(40, 3, 4, return_X_y=True)
    model, engines = CRF(graph="full").fit(X, Y), ["gibbs", "exhaustive"]
    table = compare_engines(model, X[:4], engines=engines, efforts=[1, 0.01, 0.1], max_seconds=0.05)
    ax = plot.engines(table, new_axes(), metric="marginal_error", against="effort")
    (panel,) = ax.child_axes
    expected = np.column_stack([[0.01, 0.1, 1], table["marginal_error"][:3]])
    assert panel.lines[0].get_xydata() == pytest.approx(expected, abs=1e-9)
    assert [text.get_text() for text in panel.texts] == ["gibbs"]
    assert "No effort to set: exhaustive" in caption_of(ax)
    with pytest.raises(ValueError, match="no effort to draw"):
        plot.engines(table.loc[["exhaustive"]], against="effort")


def test_engines_on_one_spot_keep_their_names_apart_and_gaps_are_owned_up_to(table):
    crowd = table.loc[["exhaustive"] * 8].assign(marginal_error=np.nan, map_rows=[3] + [40] * 7)
    ax = plot.engines(crowd, new_axes())
    assert "no exact reference: time only" in assert_legible(ax)
    assert [line.get_fillstyle() for line in ax.child_axes[0].lines[:2]] == ["none", "full"]


def test_models_are_marked_by_the_sense_of_each_metric():
    levels = {"$base$": 0.5, "same": 0.5, "high": 0.7, "broken": np.nan}
    ax = plot.models(comparison_of(levels), new_axes())
    for panel, verdict in zip(ax.child_axes, ["better", "worse"], strict=True):
        marks = {line.get_gid(): line.get_xdata()[0] for line in panel.lines if line.get_gid()}
        expected = {"baseline": 0.5, "not significant": 0.5, verdict: 0.7}
        assert marks == pytest.approx(expected, abs=0.002)
    assert {"$base$", "no score"} <= set(assert_legible(ax))


def test_groups_are_the_longest_runs_within_the_gap():
    assert indistinguishable(np.array([1, 1.5, 2.2, 2.4, 5]), 1.0) == [(0, 1), (1, 3)]


def test_the_critical_difference_diagram_joins_neighbours_only():
    levels = {"a": 0.9, "b": 0.8, "c": 0.7}
    comparison = Comparison.join({name: comparison_of(levels) for name in range(6)})
    ax = plot.critical_difference(comparison, new_axes())
    # Demšar's table gives 2.343 for three models, and 2.343 · sqrt(3 · 4 / 36) is 1.35.
    assert {"critical difference 1.35", "a  1.00", "c  3.00"} <= set(assert_legible(ax))
    assert [line.get_gid() for line in ax.lines].count("group") == 2
    assert len(plot.models(comparison, new_axes(), metrics="micro_f1").child_axes) == 6


def test_refusals(table):
    comparison = comparison_of({"a": 0.5, "b": 0.6})
    with pytest.raises(TypeError, match="compare_engines"):
        plot.engines(comparison)
    with pytest.raises(TypeError, match="compare_models"):
        plot.models(table)
    with pytest.raises(ValueError, match="No engine"):
        plot.engines(table.loc[["viterbi"]])
    with pytest.raises(ValueError, match="metrics must be among"):
        plot.models(comparison, metrics="f1")
    with pytest.raises(ValueError, match="several data sets"):
        plot.critical_difference(comparison)
