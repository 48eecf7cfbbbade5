"""Inference engines: quality against time."""

from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, NullFormatter
from matplotlib.transforms import Bbox

from labelgraph._base.types import Array
from labelgraph.plot.canvas import ATTRACTS, NEUTRAL, REPELS, Sheet, widest
from labelgraph.plot.text import short_names

if TYPE_CHECKING:
    import pandas as pd

_LEFT, _TOP, _WIDTH, _HEIGHT = 64.0, 28.0, 340.0, 240.0
_KINDS: dict[str, dict[str, Any]] = {
    "exact throughout": {"marker": "o", "ls": "", "color": ATTRACTS},
    "approximate in some answer": {"marker": "^", "ls": "", "color": REPELS},
}


class _View(NamedTuple):
    """One panel: its title, the name of its vertical axis, and what is plotted."""

    title: str
    meaning: str
    quality: "pd.Series"
    seconds: "pd.Series"
    rows: "pd.Series"


def engines(table: "pd.DataFrame", ax: Axes | None = None, *, metric: str | None = None) -> Axes:
    """Draw each engine's quality against its time, for the best set and for the marginals.

    Parameters
    ----------
    table : DataFrame
        The result of ``compare_engines``.
    ax : matplotlib Axes, optional
        The drawing is scaled to fit it. By default a new figure is sized to fit the drawing.
    metric : name of a column, optional
        Draw this alone, such as ``"subset_accuracy"``.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from labelgraph import CRF, compare_engines, make_graph_classification
    >>> X, Y = make_graph_classification(50, graph=4, return_X_y=True)
    >>> table = compare_engines(CRF().fit(X, Y), X, engines=["exhaustive"])
    >>> [panel.get_title() for panel in engines(table, Figure().subplots()).child_axes]
    ['The best set', 'Marginals']
    """
    if "map_seconds_per_row" not in getattr(table, "columns", ()):
        raise TypeError("engines takes the table that compare_engines returns.")
    views = [view for view in _views(table, metric) if view.seconds.notna().any()]
    if not views:
        raise ValueError("No engine in the table ran; its 'reason' column says why.")
    names = np.array(short_names(table.index), dtype=object)
    width = len(views) * (_LEFT + _WIDTH) + 20
    sheet = Sheet(ax, width, _TOP + _HEIGHT + 58, _caption(table, views, names), names)
    is_exact = table["exact"].fillna(False).to_numpy(bool)
    for place, view in enumerate(views):
        panel = sheet.panel(_LEFT + place * (_LEFT + _WIDTH), _TOP, _WIDTH, _HEIGHT, view.title)
        _draw(sheet, panel, view, names, is_exact)
    sheet.legend(width / 2, _TOP + _HEIGHT + 48, _KINDS)
    return sheet.ax


def _views(table: "pd.DataFrame", metric: str | None) -> list[_View]:
    marginals = table["marginal_seconds_per_row"], table["marginal_rows"]
    if metric is not None:
        numeric = list(table.select_dtypes("number"))
        if metric not in numeric:
            raise ValueError(f"metric must be one of {numeric}; got {metric!r}.")
        if "marginal" in metric:
            return [_View("", metric, table[metric], *marginals)]
        rows = table["map_rows"].where(table["map_rows"] > 0, table["marginal_rows"])
        return [_View("", metric, table[metric], table["seconds_per_row"], rows)]
    meaning, agreement = "share of rows with the most probable set", table["map_agreement"]
    if "best_found_agreement" in table:
        meaning, agreement = "share of rows with the best set found", table["best_found_agreement"]
    return [
        _View("The best set", meaning, agreement, table["map_seconds_per_row"], table["map_rows"]),
        _View("Marginals", "mean absolute error", table["marginal_error"], *marginals),
    ]


def _draw(sheet: Sheet, panel: Axes, view: _View, names: Array, is_exact: Array) -> None:
    seconds, quality = view.seconds.to_numpy(float), view.quality.to_numpy(float).round(9)
    is_judged = np.isfinite(quality + seconds).any()
    if not is_judged:  # the times are still worth seeing
        quality = np.zeros(len(seconds))
        panel.set_yticks([])
    drawn = np.isfinite(quality + seconds)
    exact, approximate = _KINDS.values()
    for engine in np.flatnonzero(drawn):
        style = exact if is_exact[engine] else approximate
        fill = "full" if view.rows.iloc[engine] == view.rows.max() else "none"
        panel.plot(seconds[engine], quality[engine], ms=6 * sheet.scale, fillstyle=fill, **style)

    points = np.column_stack([np.log10(seconds[drawn]), quality[drawn]])
    spare = np.array([0.6, 0.22 * (np.ptp(points[:, 1]) or 0.1)])
    low, high = points.min(axis=0) - spare, points.max(axis=0) + spare
    panel.set(xscale="log", xlim=(10 ** low[0], 10 ** high[0]), ylim=(low[1], high[1]))
    # The room around the points is for names: no share is above 1, and no error below 0.
    ceiling = 1 + 1e-9 if points[:, 1].max() <= 1 else np.inf
    panel.set_yticks(
        [y for y in panel.get_yticks() if max(low[1], -1e-12) <= y <= min(high[1], ceiling)]
    )
    panel.xaxis.set(major_formatter=EngFormatter("s"), minor_formatter=NullFormatter())
    panel.set_xlabel("time per row", **sheet.type)
    panel.set_ylabel(view.meaning if is_judged else "no exact reference: time only", **sheet.type)

    places = (points - low) / (high - low) * (_WIDTH, _HEIGHT)
    offsets = _name_offsets(places, [widest([name]) for name in names[drawn]])
    leader = {"arrowstyle": "-", "color": NEUTRAL, "lw": 0.5, "shrinkA": 0, "shrinkB": 3}
    for name, (x, y), offset in zip(names[drawn], points, offsets, strict=True):
        panel.annotate(
            name,
            (10**x, y),
            tuple(offset * sheet.scale),
            textcoords="offset points",
            ha="center",
            va="center",
            arrowprops=leader,
            **sheet.type,
        )


def _name_offsets(places: Array, widths: list[float]) -> list[Array]:
    """Put each name in the nearest spot inside the panel that is clear of points and names."""
    taken = [Bbox([place - 4, place + 4]) for place in places]
    offsets = []
    for place, width in zip(places, widths, strict=True):
        half = np.array([width / 2 + 1, 6])
        spots = product((0, 1, -1), (0, *(sign * row for row in range(1, 12) for sign in (1, -1))))
        candidates = [np.array([across * (half[0] + 7), 13.0 * up]) for across, up in spots]
        candidates.sort(key=lambda spot: abs(spot[1]) + 3 * bool(spot[0]))
        for offset in candidates:
            box = Bbox([place + offset - half, place + offset + half])
            is_inside = min(box.x0, box.y0, _WIDTH - box.x1, _HEIGHT - box.y1) >= 0
            if is_inside and not box.count_overlaps(taken):
                break
        taken.append(box)
        offsets.append(offset)
    return offsets


def _caption(table: "pd.DataFrame", views: list[_View], names: Array) -> str:
    counts = table[["map_rows", "marginal_rows"]].to_numpy()
    fewest, most = counts[counts > 0].min(), counts.max()
    notes = [f"{most:,} rows."]
    if fewest < most:
        notes.append(f"A hollow mark rests on fewer, as few as {fewest}, for lack of time.")
    if any(view.meaning.endswith("found") for view in views):
        notes.append("Some best sets are unproved, so the reference is the best of any engine.")
    for view in views:
        if len(unjudged := names[(view.seconds.notna() & view.quality.isna()).to_numpy()]):
            notes.append(f"No {view.meaning} is known for {', '.join(unjudged)}.")
    if len(absent := names[table["seconds_per_row"].isna().to_numpy()]):
        notes.append(f"Did not run: {', '.join(absent)}.")
    return " ".join(notes)
