"""Whether models really differ: over the folds of one data set, and over several data sets."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from labelgraph._base.types import Array
from labelgraph.evaluation.models import markdown_latex as tables

#: Scores that agree to this many decimals are equal: the rest is rounding error.
_DECIMALS = 12


def paired_t_test(differences: Array, overlap: float = 0.0) -> tuple[float, float]:
    """Return t and the two-sided p-value of the (folds,) differences between two models.

    With ``overlap`` = test rows / training rows, it is the corrected resampled test of Nadeau and
    Bengio (2003), which allows for the training rows that folds share.
    """
    n_folds = len(differences)
    if n_folds < 2 or not np.isfinite(differences).all():
        return np.nan, np.nan
    if not differences.round(_DECIMALS).any():
        return 0.0, 1.0
    with np.errstate(divide="ignore"):
        t = differences.mean() / np.sqrt(differences.var(ddof=1) * (1 / n_folds + overlap))
    return float(t), float(2 * stats.t.sf(abs(t), n_folds - 1))


@dataclass(frozen=True, eq=False, repr=False)
class Ranking:
    """The ranks of models over data sets, and tests of them. ``Comparison.ranking`` returns one.

    Attributes
    ----------
    ranks : DataFrame of shape (data sets, models)
        1 is best, and ties share their mean rank.
    alpha : float
        The level of ``critical_difference``.
    left_out : tuple
        The models that lack a score on some data set.

    References
    ----------
    Demšar (2006), Statistical comparisons of classifiers over multiple data sets.
    """

    ranks: pd.DataFrame
    alpha: float = 0.05
    left_out: tuple[Hashable, ...] = ()

    @classmethod
    def of(cls, scores: pd.DataFrame, alpha: float = 0.05) -> "Ranking":
        """Rank (data sets, models) scores, of which higher is better."""
        complete = scores.dropna(axis="columns")
        if min(complete.shape) < 2:
            raise ValueError(
                "Ranking needs two or more data sets, and two or more models with a score on all "
                f"of them; there are {complete.shape[0]} and {complete.shape[1]}."
            )
        ranks = complete.round(_DECIMALS).rank(axis="columns", ascending=False)
        return cls(ranks, alpha, tuple(scores.columns.difference(complete.columns, sort=False)))

    @property
    def mean_ranks(self) -> pd.Series:
        """Each model's mean rank, best first."""
        return self.ranks.mean().sort_values(kind="stable").rename("mean rank")

    @property
    def statistic(self) -> float:
        """Friedman's chi-squared statistic, corrected for ties."""
        n_models = self.ranks.shape[1]
        centred = self.ranks.to_numpy() - (n_models + 1) / 2
        between, total = np.square(centred.sum(axis=0)).sum(), np.square(centred).sum()
        return float((n_models - 1) * between / total) if total else 0.0

    @property
    def p_value(self) -> float:
        """Friedman's test of whether all the models rank alike."""
        return float(stats.chi2.sf(self.statistic, self.ranks.shape[1] - 1))

    @property
    def critical_difference(self) -> float:
        """The least difference between two mean ranks that Nemenyi's test finds significant."""
        quantile = stats.studentized_range.ppf(1 - self.alpha, self.ranks.shape[1], np.inf)
        return float(quantile / np.sqrt(2) * self._standard_error)

    def nemenyi(self) -> pd.DataFrame:
        """Return the (models, models) p-values of Nemenyi's test of all pairs."""
        means = self.mean_ranks
        differences = (
            np.abs(np.subtract.outer(means.to_numpy(), means.to_numpy())) / self._standard_error
        )
        p_values = stats.studentized_range.sf(differences * np.sqrt(2), len(means), np.inf)
        return pd.DataFrame(p_values, means.index, means.index)

    def holm(self, baseline: Hashable) -> pd.Series:
        """Return the p-value of each other model against one, with Holm's correction."""
        means = self.mean_ranks
        check_baseline(baseline, list(means.index))
        differences = (
            (means.drop(baseline) - means.loc[baseline]).abs().sort_values(ascending=False)
        )
        plain = 2 * stats.norm.sf(differences / self._standard_error)
        corrected = np.maximum.accumulate(plain * np.arange(len(differences), 0, -1))
        return pd.Series(np.minimum(corrected, 1.0), differences.index, name="p")

    def to_markdown(self) -> str:
        """Return the mean ranks as a Markdown table, with the tests below it."""
        return tables.to_markdown(*self._table())

    def to_latex(self) -> str:
        """Return the mean ranks as a LaTeX table, the best in bold, with the tests below it."""
        table, note = self._table()
        return tables.to_latex(table, note, table.astype(float) == table.astype(float).min())

    @property
    def _standard_error(self) -> float:
        """That of the difference between two mean ranks, if all the models rank alike."""
        n_sets, n_models = self.ranks.shape
        return float(np.sqrt(n_models * (n_models + 1) / (6 * n_sets)))

    def _table(self) -> tuple[pd.DataFrame, str]:
        note = (
            f"Friedman test over {len(self.ranks)} data sets: p = {self.p_value:.3g}. "
            f"Nemenyi critical difference at {self.alpha:g}: {self.critical_difference:.2f}."
        )
        if self.left_out:
            note += f" Left out for lack of a score: {', '.join(map(str, self.left_out))}."
        return self.mean_ranks.map("{:.2f}".format).to_frame(), note

    def __repr__(self) -> str:
        table, note = self._table()
        return f"{table.to_string()}\n{note}"


def check_baseline(baseline: Hashable, models: list[Hashable]) -> None:
    """Refuse a baseline that is not one of the models."""
    if baseline not in models:
        raise ValueError(f"baseline must be one of the models {models}; got {baseline!r}.")
