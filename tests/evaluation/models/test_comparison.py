import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

from labelgraph.evaluation.models.comparison import Comparison
from labelgraph.evaluation.models.significance import Ranking, paired_t_test


def comparison(scores):
    """Return a comparison in which each model has the same values for a score and for a loss."""
    common = {"n_train": 30, "n_test": 10, "fit_time": 2.0, "predict_time": 0.5, "error": ""}
    rows = [
        {"model": model, "fold": fold, "micro_f1": score, "hamming_loss": score} | common
        for model, values in scores.items()
        for fold, score in enumerate(values)
    ]
    return Comparison(pd.DataFrame(rows), next(iter(scores)))


SCORES = {"old": [0.5, 0.6, 0.5, 0.6], "new": [0.6, 0.8, 0.8, 0.8]}


def test_t_tests_match_scipy_and_a_hand_worked_correction():
    test = comparison(SCORES).t_tests().loc["new", "micro_f1"]
    assert [test.t, test.p] == pytest.approx(list(stats.ttest_rel(SCORES["new"], SCORES["old"])))
    # The differences have mean 0.2 and variance 0.02 / 3, and 1/4 + 10/30 is 7/12.
    assert [test.difference, test.corrected_t] == pytest.approx([0.2, 3.207135])
    assert test.corrected_p == pytest.approx(0.049, abs=1e-3)


def test_degenerate_differences():
    assert paired_t_test(np.full(4, 0.1 + 0.2 - 0.3)) == (0, 1)
    assert paired_t_test(np.full(4, 0.25)) == (np.inf, 0)
    assert np.isnan([paired_t_test(np.array(d)) for d in ([1.0], [1.0, np.nan])]).all()


def test_marks_follow_the_test_the_baseline_and_the_metrics_direction():
    result = comparison(SCORES)
    assert result.marks(test="plain", alpha=0.02).loc["new"].tolist() == [" (+)", " (−)"]
    assert result.marks(test="corrected", alpha=0.02).loc["new"].tolist() == ["", ""]
    assert result.marks("new")["micro_f1"].tolist() == [" (−)", ""]


def test_a_mean_is_never_taken_over_only_some_folds():
    result = comparison(SCORES | {"flaky": [0.9, 0.9, 0.9, np.nan]})
    assert np.isnan(result.means.loc["flaky", "micro_f1"])
    assert result.t_tests().loc["flaky"].isna().all(axis=None)


def test_markdown():
    assert comparison(SCORES).to_markdown(digits=2).splitlines()[:4] == [
        "| model | micro_f1 | hamming_loss | fit_time | predict_time |",
        "|---|---:|---:|---:|---:|",
        "| old | 0.55 ± 0.06 | 0.55 ± 0.06 | 2 | 0.5 |",
        "| new | 0.75 ± 0.10 (+) | 0.75 ± 0.10 (−) | 2 | 0.5 |",
    ]


def test_latex():
    lines = comparison(SCORES).to_latex(digits=1).splitlines()
    assert lines[0] == r"\begin{tabular}{lrrrr}"
    assert lines[5] == r"new & \textbf{0.8 $\pm$ 0.1 (+)} & 0.8 $\pm$ 0.1 ($-$) & 2 & 0.5 \\"
    assert "textbf" not in comparison(SCORES).to_latex(bold_best=False)


def test_latex_marks_the_best_of_each_data_set_and_ties_as_printed():
    def bold(text):
        rows = (line.split(" & ") for line in text.splitlines())
        return [(*row[:2], at) for row in rows for at, cell in enumerate(row) if "textbf" in cell]

    first = {"a": [0.9, 0.9], "b": [0.9001, 0.9001], "c": [0.95, np.nan]}
    second = {"a": [0.1, 0.1], "b": [0.2, 0.2], "c": [0.3, 0.3]}
    result = Comparison.join({"x": comparison(first), "y": comparison(second)})
    ties = [("x", model, column) for model in "ab" for column in (2, 3)]
    assert bold(result.to_latex()) == [*ties, ("y", "a", 3), ("y", "c", 2)]
    assert r"b & \textbf{1.00}" in result.ranking().to_latex()


def test_names_stay_text_in_cells_and_legends():
    result = comparison({"[a](b)|<i>\n*_c_* 5% & \\x{$}": [0.5, 0.6]})
    markdown = r"\[a\](b)\|&lt;i&gt; \*\_c\_\* 5% &amp; \\x{\$}"
    latex = (
        r"{[}a](b)\textbar{}\textless{}i\textgreater{} {*}\_c\_{*} 5\% \& \textbackslash{}x\{\$\}"
    )
    assert result.to_markdown().count(markdown) == result.to_latex().count(latex) == 2


@given(arrays(int, st.tuples(st.integers(2, 6), st.integers(3, 5)), elements=st.integers(0, 3)))
def test_friedman_matches_scipy_with_ties(scores):
    assume(np.ptp(scores, axis=1).any())
    ranking = Ranking.of(pd.DataFrame(scores))
    expected = list(stats.friedmanchisquare(*scores.T))
    assert [ranking.statistic, ranking.p_value] == pytest.approx(expected, abs=1e-6)


def test_post_hoc_tests_match_hand_worked_values():
    # Three models in the same order on eight sets: mean ranks 1, 2 and 3, with standard error 1/2.
    ranking = Ranking.of(pd.DataFrame([[3, 2, 1]] * 8, columns=list("abc")))
    assert ranking.critical_difference == pytest.approx(3.314 / np.sqrt(2) / 2, abs=1e-3)
    assert ranking.holm("a").to_dict() == pytest.approx({"c": 2 * 6.334e-5, "b": 0.0455}, rel=1e-3)
    assert ranking.holm("b").tolist() == pytest.approx([0.091, 0.091], rel=1e-3)
    at_its_own_level = Ranking(ranking.ranks, alpha=ranking.nemenyi().loc["a", "b"])
    assert at_its_own_level.critical_difference == pytest.approx(1)


def test_models_that_always_tie_do_not_differ():
    assert Ranking.of(pd.DataFrame(np.ones((3, 2)))).p_value == 1


def test_ranking_reverses_losses_and_leaves_out_failures():
    parts = {"x": SCORES | {"flaky": [np.nan] * 4}, "y": SCORES | {"flaky": [1.0] * 4}}
    result = Comparison.join({name: comparison(scores) for name, scores in parts.items()})
    assert result.ranking("micro_f1").mean_ranks.index.tolist() == ["new", "old"]
    assert result.ranking("hamming_loss").mean_ranks.index.tolist() == ["old", "new"]
    assert "lack of a score: flaky." in result.ranking().to_markdown()
    assert "| y | new | 0.750 ± 0.100 (+) |" in result.to_markdown()
    with pytest.raises(ValueError, match="several data sets"):
        comparison(SCORES).ranking()
