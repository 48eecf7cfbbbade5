"""The table of ``explain`` in short, as the figure and the command show it."""

from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

#: A label that is not predicted is worth showing from this probability.
LEAST_PROBABILITY = 0.05
_LEAST_SHOWN = 0.05


def lines_by_label(table: pd.DataFrame, keep_all: bool) -> list[pd.DataFrame]:
    """Return each label's lines. Unless all are kept, the unlikely ones are left out."""
    first, *others = (lines for _, lines in table.groupby("label", sort=False))
    return [first] + [
        lines
        for lines in others
        if keep_all or lines["predicted"].any() or lines["probability"].max() >= LEAST_PROBABILITY
    ]


def strongest_reasons(lines: pd.DataFrame, count: int, spell: Callable[[Any], str]) -> pd.DataFrame:
    """Return the ``reason``, ``kind`` and ``contribution`` of one label's strongest lines.

    All others are pooled in one, so that they still add up.
    """
    named = lines[~lines["kind"].isin(["rest", "baseline"])]
    sizes = named["contribution"].abs()
    shown = named.loc[sorted(sizes[sizes >= _LEAST_SHOWN].nlargest(count).index)]
    is_baseline = lines["kind"] == "baseline"
    rest = lines["contribution"][~is_baseline].sum() - shown["contribution"].sum()
    pooled = [("all else", "rest", rest)] + [
        (line.feature, line.kind, line.contribution) for line in lines[is_baseline].itertuples()
    ]
    reasons = [(_reason(line, spell), line.kind, line.contribution) for line in shown.itertuples()]
    reasons += [line for line in pooled if abs(line[2]) >= _LEAST_SHOWN]
    return pd.DataFrame(reasons or pooled[:1], columns=["reason", "kind", "contribution"])


def verdict(lines: pd.DataFrame) -> str:
    """Say how likely one label is, here and in general."""
    first = lines.iloc[0]
    outcome = "predicted" if first["predicted"] else "not predicted"
    return f"{_percent(first['probability'])}, {outcome}; base rate {_percent(first['base_rate'])}"


def _percent(probability: float) -> str:
    """Spell a probability, without rounding a doubt or a rare label away."""
    if 1e-12 < min(probability, 1 - probability) < 1e-3:
        return "<0.1%" if probability < 0.5 else ">99.9%"
    return f"{probability:.{int(not 0.02 < probability < 0.98)}%}"


def _reason(line: Any, spell: Callable[[Any], str]) -> str:
    if line.kind == "word":
        return f'"{spell(line.feature)}"'
    if line.kind == "column":
        name = line.feature if isinstance(line.feature, str) else f"column {line.feature}"
        return spell(f"{name} = {_cell(line.value)}")
    if line.kind == "label":  # an unlikely label has an effect too, by making room for others
        return f"{spell(str(line.feature))} at {line.value:.0%}"
    if line.kind == "evidence":
        return f"{spell(str(line.feature))} is {'on' if line.value else 'off'}"
    return str(line.feature)


def _cell(value: Any) -> str:
    if pd.isna(value):
        return "missing"
    if isinstance(value, bool | np.bool_) or not isinstance(value, Real):
        return str(value).removesuffix(" 00:00:00")
    return f"{value:.0f}" if 1000 <= abs(float(value)) < 1e9 else f"{value:.3g}"
