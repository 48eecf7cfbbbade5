"""Comparing models by their scores over folds."""

from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes

from labelgraph._base.types import Array
from labelgraph.evaluation.metrics import LOSSES
from labelgraph.plot.canvas import (
    ATTRACTS,
    MUTED,
    NEUTRAL,
    REPELS,
    SLATE,
    Sheet,
    longest_name,
    more_for_legend,
    room_of,
    widest,
)
from labelgraph.plot.inputs import checked_comparison
from labelgraph.plot.text import short_names, shortened

if TYPE_CHECKING:
    from labelgraph.evaluation.models.comparison import Comparison

_ROW, _PANEL, _LEAST_PANEL, _GAP = 19.0, 140.0, 100.0, 22.0
_MOST_COLUMNS = 5
#: The name and the look of each of ``Comparison.marks``.
_VERDICTS: dict[str, tuple[str, dict[str, Any]]] = {
    " (+)": ("better", {"marker": "^", "color": ATTRACTS}),
    " (−)": ("worse", {"marker": "v", "color": REPELS}),
    "": ("not significant", {"marker": "o", "color": SLATE}),
    "baseline": ("baseline", {"marker": "s", "color": SLATE, "mfc": "white"}),
}


def models(
    comparison: "Comparison",
    ax: Axes | None = None,
    *,
    metrics: str | Iterable[str] | None = None,
    baseline: Hashable | None = None,
    test: str = "corrected",
    alpha: float = 0.05,
) -> Axes:
    """Draw each model's scores, their spread over the folds, and whether they beat a baseline.

    Parameters
    ----------
    comparison : Comparison
        The result of ``compare_models``.
    ax : matplotlib Axes, optional
        The drawing is fitted to it. By default a new figure is sized to fit the drawing.
    metrics : name or list of names, optional
        By default all that were measured.
    baseline : name of a model, optional
        By default the comparison's own, or else the first model.
    test, alpha
        As in ``Comparison.marks``.

    Returns
    -------
    matplotlib Axes
        Its ``child_axes`` are a panel for each metric of each data set.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from labelgraph import CRF, BinaryRelevance, compare_models, make_graph_classification
    >>> X, Y = make_graph_classification(90, graph=3, return_X_y=True)
    >>> comparison = compare_models([BinaryRelevance(), CRF()], X, Y, cv=3)
    >>> models(comparison, Figure().subplots(), metrics="micro_f1").child_axes[0].get_title()
    'micro_f1'
    """
    folds = checked_comparison(comparison).folds
    chosen = [metrics] if isinstance(metrics, str) else list(metrics or comparison.metrics)
    if not set(chosen) <= set(comparison.metrics):
        raise ValueError(f"metrics must be among {comparison.metrics}; got {chosen}.")
    contenders = folds["model"].unique().tolist()
    baseline = next(b for b in (baseline, comparison.baseline, contenders[0]) if b is not None)
    marks = comparison.marks(baseline, test, alpha)
    datasets = folds["dataset"].unique().tolist() if "dataset" in folds else [None]
    room = room_of(ax)
    names, headings = (short_names(each, longest_name(room)) for each in (contenders, datasets))

    panels = [(dataset, metric) for dataset in datasets for metric in chosen]
    n_columns = min(len(chosen) if len(chosen) > 1 else len(panels), _MOST_COLUMNS)
    height, top = _ROW * len(names), 28.0 if datasets == [None] else 40.0
    left, band = widest(names) + 18, top + height + 34
    n_columns = int(np.clip((room - left) // (_LEAST_PANEL + _GAP), 1, n_columns))
    bottom = band * -(-len(panels) // n_columns)
    width = min(max(left + n_columns * (_PANEL + _GAP), 440), room)
    keys = {key: {"ls": "", **look} for key, look in _VERDICTS.values()}
    step = (width - left) / n_columns
    caption = (
        f"Mean ± standard deviation over {folds['fold'].nunique()} folds, each a small tick. "
        f"Tested against {shortened(baseline)} by the {test} paired t-test at {alpha:g}."
    )
    sheet = Sheet(ax, width, bottom + 18 + more_for_legend(keys, width), caption, names + headings)
    for place, (dataset, metric) in enumerate(panels):
        row, column = divmod(place, n_columns)
        title = metric if dataset is None else f"{headings[datasets.index(dataset)]}\n{metric}"
        panel = sheet.panel(left + column * step, top + row * band, step - _GAP, height, title)
        sheet.name_rows(panel, names if column == 0 else [""] * len(names))
        panel.locator_params(axis="x", nbins=3)
        panel.set_xlabel("lower is better" if metric in LOSSES else "", **sheet.styled(color=MUTED))
        runs = folds if dataset is None else folds[folds["dataset"] == dataset]
        for line, model in enumerate(contenders):
            mark = marks[metric].get(model if dataset is None else (dataset, model), "")
            scores = runs.loc[runs["model"] == model, metric].to_numpy(float)
            _draw_scores(sheet, panel, line, scores, "baseline" if model == baseline else mark)
    sheet.legend(width / 2, bottom + 8, keys)
    return sheet.ax


def _draw_scores(sheet: Sheet, panel: Axes, row: int, scores: Array, mark: str) -> None:
    if not len(scores) or not np.isfinite(scores).all():
        reason = "infinite" if np.isinf(scores).any() else "no score"
        style = sheet.styled(color=MUTED, transform=panel.get_yaxis_transform())
        panel.text(0.5, row, reason, ha="center", va="center", **style)
        return
    look = _VERDICTS[mark][1]
    mean, spread = scores.mean(), scores.std(ddof=1) if len(scores) > 1 else 0.0
    if mark == "baseline":
        panel.axvline(mean, color=NEUTRAL, lw=0.7 * sheet.scale, ls=":")
    panel.plot(scores, np.full(len(scores), row), "|", color=NEUTRAL, ms=5 * sheet.scale, mew=0.6)
    panel.hlines(row, mean - spread, mean + spread, look["color"], lw=1.5 * sheet.scale, zorder=3)
    panel.plot(mean, row, ms=6.5 * sheet.scale, zorder=4, gid=_VERDICTS[mark][0], **look)
