"""The result of ``compare_models``: every fold's scores, and what follows from them."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_scalar

from labelgraph.evaluation.metrics import LOSSES, is_metric
from labelgraph.evaluation.models import markdown_latex as tables
from labelgraph.evaluation.models.significance import Ranking, check_baseline, paired_t_test

TIMES = ("fit_time", "predict_time")
_P_COLUMNS = {"plain": "p", "corrected": "corrected_p"}


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The scores of several models on shared folds.

    Tables are indexed by model, or by data set and model where there are several data sets.

    Attributes
    ----------
    folds : DataFrame
        A row for each fit: ``dataset`` (if several), ``model``, ``fold``, ``n_train``, ``n_test``,
        the metrics, ``fit_time`` and ``predict_time`` in seconds, and any ``warnings`` and
        ``error``. A fit that failed has NaN scores.
    baseline : name of a model, optional
        What the others are tested against, unless a call names another.
    """

    folds: pd.DataFrame
    baseline: Hashable | None = None

    @classmethod
    def join(cls, comparisons: Mapping[Hashable, "Comparison"]) -> "Comparison":
        """Put together comparisons of one data set each, given by the data sets' names."""
        if any("dataset" in comparison.folds for comparison in comparisons.values()):
            raise ValueError("Only comparisons of a single data set can be joined.")
        folds = pd.concat({name: c.folds for name, c in comparisons.items()}, names=["dataset"])
        baseline = next(iter(comparisons.values())).baseline
        return cls(folds.reset_index("dataset").reset_index(drop=True), baseline)

    @property
    def metrics(self) -> list[str]:
        """The names of the metrics that were measured."""
        return [column for column in self.folds if is_metric(column)]

    @property
    def means(self) -> pd.DataFrame:
        """Each metric and time, averaged over the folds; NaN for a model that failed on any."""
        return self._over_folds(pd.DataFrame.mean)

    @property
    def spread(self) -> pd.DataFrame:
        """The sample standard deviation of each metric and time over the folds."""
        return self._over_folds(pd.DataFrame.std)

    @property
    def failures(self) -> pd.DataFrame:
        """The fits that failed, each with its error."""
        return self.folds.loc[self.folds["error"] != "", [*self._keys, "fold", "error"]]

    def t_tests(self, baseline: Hashable | None = None) -> pd.DataFrame:
        """Return two-sided paired t-tests of each other model against one, for each metric.

        ``difference`` is the model's mean less the baseline's. ``t`` and ``p`` are the plain test,
        which is too ready to find a difference because folds share training rows; ``corrected_t``
        and ``corrected_p`` allow for that (Nadeau and Bengio 2003).
        """
        baseline = self.baseline if baseline is None else baseline
        check_baseline(baseline, self.folds["model"].unique().tolist())
        runs = dict(iter(self.folds.groupby(self._keys, sort=False)))
        rows = []
        for (*dataset, model), run in runs.items():
            reference = runs.get((*dataset, baseline))
            if model == baseline or reference is None:
                continue
            overlap = run["n_test"].sum() / run["n_train"].sum()
            for metric in self.metrics:
                with np.errstate(invalid="ignore"):  # both log-losses may be infinite
                    differences = run[metric].to_numpy() - reference[metric].to_numpy()
                    mean = differences.mean()
                tests = *paired_t_test(differences), *paired_t_test(differences, overlap)
                rows.append((*dataset, model, metric, mean, *tests))
        index = [*self._keys, "metric"]
        columns = [*index, "difference", "t", "p", "corrected_t", "corrected_p"]
        return pd.DataFrame(rows, columns=columns).set_index(index)

    def marks(
        self, baseline: Hashable | None = None, test: str = "corrected", alpha: float = 0.05
    ) -> pd.DataFrame:
        """Return a mark to append to each model's score in each metric.

        It is " (+)" or " (−)" where the model is significantly better or worse than the baseline,
        by the ``"corrected"`` or the ``"plain"`` t-test, and otherwise empty.
        """
        if test not in _P_COLUMNS:
            raise ValueError(f"test must be 'corrected' or 'plain'; got {test!r}.")
        _check_level(alpha)
        tests = self.t_tests(baseline)
        marks = pd.DataFrame("", self.means.index, self.metrics)
        significant = tests.loc[tests[_P_COLUMNS[test]] < alpha, "difference"]
        for (*run, metric), change in significant.items():
            row = tuple(run) if len(run) > 1 else run[0]
            marks.at[row, metric] = " (+)" if (change < 0) == (metric in LOSSES) else " (−)"
        return marks

    def ranking(self, metric: str | None = None, alpha: float = 0.05) -> Ranking:
        """Rank the models on each data set by one metric, by default the first, and test that."""
        metric = self.metrics[0] if metric is None else metric
        if metric not in self.metrics:
            raise ValueError(f"metric must be one of {self.metrics}; got {metric!r}.")
        if "dataset" not in self.folds:
            raise ValueError("Ranking needs several data sets: pass {name: (X, Y)} as X.")
        _check_level(alpha)
        scores = self.means[metric].unstack("model")
        scores = scores.loc[self.folds["dataset"].unique(), self.folds["model"].unique()]
        return Ranking.of(-scores if metric in LOSSES else scores, alpha)

    def to_markdown(self, **options: Any) -> str:
        """Return mean ± standard deviation as a Markdown table; see ``table`` for the options."""
        return tables.to_markdown(*self.table(**options))

    def to_latex(self, *, bold_best: bool = True, digits: int = 3, **options: Any) -> str:
        """Return mean ± standard deviation as a LaTeX table; see ``table`` for the options.

        With ``bold_best``, each metric's best mean is in bold, in each data set that has several
        models. So are the means that look the same at so many ``digits``.
        """
        cells, legend = self.table(digits=digits, **options)
        shown = self.means[self.metrics].map(f"{{:.{digits}f}}".format).astype(float)
        gains = shown * [-1 if metric in LOSSES else 1 for metric in self.metrics]
        rivals = gains.groupby("dataset" if "dataset" in self.folds else lambda _: 0)
        is_best = (gains == rivals.transform("max")) & (rivals.transform("count") > 1)
        is_best &= np.isfinite(gains) & bold_best
        legend += " The best mean is in bold." * bool(is_best.any(axis=None))
        return tables.to_latex(cells, legend, is_best)

    def table(
        self,
        baseline: Hashable | None = None,
        test: str = "corrected",
        alpha: float = 0.05,
        digits: int = 3,
    ) -> tuple[pd.DataFrame, str]:
        """Return the results as strings, with ``marks`` if there is a baseline, and a legend."""
        baseline = self.baseline if baseline is None else baseline
        means, spread, number = self.means, self.spread, f"{{:.{digits}f}}".format
        cells = means[self.metrics].map(number)
        cells += (" ± " + spread[self.metrics].map(number)).where(spread.notna(), "")
        legend = "Mean ± standard deviation over the folds; times in seconds."
        if baseline is not None:
            cells += self.marks(baseline, test, alpha)
            legend += (
                f" (+) and (−): better and worse than {baseline}"
                f" by the {test} paired t-test at {alpha:g}."
            )
        cells[list(TIMES)] = means[list(TIMES)].map("{:.3g}".format)
        cells = cells.where(means.notna(), "n/a")
        cells.loc[means["fit_time"].isna()] = "failed"
        return cells, legend

    @property
    def _keys(self) -> list[str]:
        return [key for key in ("dataset", "model") if key in self.folds]

    def _over_folds(self, statistic: Any) -> pd.DataFrame:
        runs = self.folds.groupby(self._keys, sort=False)[[*self.metrics, *TIMES]]
        with np.errstate(invalid="ignore"):  # a log-loss may be infinite
            return runs.apply(statistic, skipna=False)

    def __repr__(self) -> str:
        cells, legend = self.table()
        return f"{cells.to_string()}\n{legend}"


def _check_level(alpha: float) -> None:
    check_scalar(alpha, "alpha", Real, min_val=0, max_val=1, include_boundaries="neither")
