"""Inference engines: quality against time, or against effort."""

from itertools import cycle, pairwise, product
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import (
    EngFormatter,
    LogLocator,
    NullFormatter,
    NullLocator,
    StrMethodFormatter,
)
from matplotlib.transforms import Bbox

from labelgraph._base.types import Array
from labelgraph.plot.canvas import (
    ATTRACTS,
    NEUTRAL,
    PALETTE,
    REPELS,
    SLATE,
    Sheet,
    more_for_legend,
    room_of,
    widest,
)
from labelgraph.plot.text import short_names

if TYPE_CHECKING:
    import pandas as pd

_LEFT, _TOP, _WIDTH, _HEIGHT = 64.0, 28.0, 340.0, 240.0
_LEAST_WIDTH = 210.0
_BAR = "#CCCCCC"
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
    #: The prefix of the columns that describe its runs.
    query: str = ""


def engines(
    table: "pd.DataFrame",
    ax: Axes | None = None,
    *,
    metric: str | None = None,
    against: Literal["time", "effort"] = "time",
) -> Axes:
    """Draw each engine's quality against its time or effort, for the best set and the marginals.

    Parameters
    ----------
    table : DataFrame
        The result of ``compare_engines``.
    ax : matplotlib Axes, optional
        The drawing is fitted to it. By default a new figure is sized to fit the drawing.
    metric : name of a column, optional
        Draw this alone, such as ``"subset_accuracy"``.
    against : {"time", "effort"}, default="time"
        ``"effort"`` shows the engines that have a budget; see ``efforts`` in ``compare_engines``.
        Either way, a line joins the rows that differ in effort alone.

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
    if against not in ("time", "effort"):
        raise ValueError(f"against must be 'time' or 'effort'; got {against!r}.")
    left_out = []
    if against == "effort":
        left_out = short_names(table.index[table["effort"].isna() & table["exact"].notna()])
        if not len(table := table[table["effort"].notna()]):
            raise ValueError("No engine in the table has a budget, so there is no effort to draw.")
    views = [view for view in _views(table, metric) if view.seconds.notna().any()]
    if not views:
        raise ValueError("No engine in the table ran; its 'reason' column says why.")
    names = np.array(short_names(table.index), dtype=object)
    room = room_of(ax)
    n_across = len(views) if room >= len(views) * (_LEFT + _LEAST_WIDTH) + 14 else 1
    size = np.array([min(_WIDTH, (room - 14) / n_across - _LEFT), _HEIGHT])
    width, band = n_across * (_LEFT + size[0]) + 14, _TOP + _HEIGHT + 38
    bottom = band * (len(views) // n_across)
    caption = _caption(table, views, names)
    if against == "time":
        caption += " A time is the median of repeated runs, and a bar spans them."
    elif left_out:
        caption += f" No effort to set: {', '.join(left_out)}."
    sheet = Sheet(ax, width, bottom + 20 + more_for_legend(_KINDS, width), caption, names)
    for place, view in enumerate(views):
        row, column = divmod(place, n_across)
        corner = _LEFT + column * (_LEFT + size[0]), _TOP + row * band
        _draw(sheet, sheet.panel(*corner, size[0], _HEIGHT, view.title), size, view, table, against)
    keys = _KINDS
    if _curves(table):  # colour then tells the curves apart
        keys = {kind: style | {"color": SLATE} for kind, style in _KINDS.items()}
    sheet.legend(width / 2, bottom + 10, keys)
    return sheet.ax


def _views(table: "pd.DataFrame", metric: str | None) -> list[_View]:
    def view(title: str, meaning: str, column: str, query: str) -> _View:
        seconds, rows = table[f"{query}_seconds_per_row"], table[f"{query}_rows"]
        return _View(title, meaning, table[column], seconds, rows, query)

    if metric is not None:
        numeric = list(table.select_dtypes("number"))
        if metric not in numeric:
            raise ValueError(f"metric must be one of {numeric}; got {metric!r}.")
        if "marginal" in metric:
            return [view("", metric, metric, "marginal")]
        rows = table["map_rows"].where(table["map_rows"] > 0, table["marginal_rows"])
        return [_View("", metric, table[metric], table["seconds_per_row"], rows, "map")]
    is_proved = "best_found_agreement" not in table
    best = "the most probable set" if is_proved else "the best set found"
    meaning = f"share of rows with {best}"
    column = "map_agreement" if is_proved else "best_found_agreement"
    if table["map_rows"].max() == 1:  # a share of one row says little
        meaning, column = f"nats below {best}", "log_prob_loss" if is_proved else "best_found_loss"
    return [
        view("The best set", meaning, column, "map"),
        view("Marginals", "mean absolute error", "marginal_error", "marginal"),
    ]


def _curves(table: "pd.DataFrame") -> dict[str, Array]:
    """Return the positions, by rising effort, of each series that has several efforts."""
    rows = table.reset_index(drop=True).sort_values("effort", kind="stable")
    series = rows.groupby("series")
    return {name: own.index.to_numpy() for name, own in series if own["effort"].nunique() > 1}


def _draw(
    sheet: Sheet, panel: Axes, size: Array, view: _View, table: "pd.DataFrame", against: str
) -> None:
    x = (view.seconds if against == "time" else table["effort"]).to_numpy(float)
    quality, ran = view.quality.to_numpy(float).round(9), view.seconds.notna().to_numpy()
    is_judged = (ran & np.isfinite(quality)).any()
    if not is_judged:  # the times are still worth seeing
        quality = np.zeros(len(x)) if against == "time" else view.seconds.to_numpy(float)
    drawn = ran & np.isfinite(quality)
    labels = np.array(short_names(table.index), dtype=object)
    colours: dict[Any, str] = {}
    segments: list[tuple[int, int]] = []
    for (name, rows), colour in zip(_curves(table).items(), cycle(PALETTE)):
        if len(rows := rows[drawn[rows]]):
            panel.plot(x[rows], quality[rows], color=colour, lw=sheet.scale)
            labels[rows], labels[rows[-1]] = "", short_names([name])[0]
            segments += pairwise(np.cumsum(drawn)[rows] - 1)
            colours |= dict.fromkeys(rows, colour)
    exact, approximate = _KINDS.values()
    is_exact = table["exact"].fillna(False).to_numpy(bool)
    for row in np.flatnonzero(drawn):
        style = exact if is_exact[row] else approximate
        style = style | {"color": colours.get(row, SLATE if colours else style["color"])}
        fill = "full" if view.rows.iloc[row] == view.rows.max() else "none"
        panel.plot(x[row], quality[row], ms=6 * sheet.scale, fillstyle=fill, **style)
    spans = np.column_stack([x, x])
    if against == "time":
        ends = table[[f"{view.query}_seconds_min", f"{view.query}_seconds_max"]].to_numpy(float)
        spans = np.where(np.isnan(ends), spans, ends)
        low, high = spans[drawn].T
        panel.hlines(quality[drawn], low, high, _BAR, lw=3 * sheet.scale, zorder=1)

    across = np.insert(spans, 1, x, axis=1)[drawn].T
    lefts, places, rights = size * _frame(panel, across, quality[drawn])
    taken = [Bbox([left - 4, right + 4]) for left, right in zip(lefts, rights, strict=True)]
    for start, end in segments:
        taken += [Bbox([dot - 1, dot + 1]) for dot in np.linspace(places[start], places[end], 24)]
    if not is_judged and against == "time":
        panel.set_yticks([])
    ticks = EngFormatter("s") if against == "time" else StrMethodFormatter("{x:g}")
    panel.xaxis.set(major_formatter=ticks, minor_formatter=NullFormatter())
    panel.xaxis.set_major_locator(LogLocator(numticks=int(size[0] // 42) + 1))
    effort = "effort, as a multiple of the default" + " budget" * bool(size[0] > _LEAST_WIDTH)
    panel.set_xlabel("time per row" if against == "time" else effort, **sheet.type)
    unjudged = "no exact reference: " + ("time only" if against == "time" else "seconds per row")
    panel.set_ylabel(view.meaning if is_judged else unjudged, **sheet.type)

    named = np.flatnonzero(drawn & (labels != ""))
    widths = [widest([name]) for name in labels[named]]
    offsets = _name_offsets(taken, places[labels[drawn] != ""], widths, size)
    leader = {"arrowstyle": "-", "color": NEUTRAL, "lw": 0.5, "shrinkA": 0, "shrinkB": 3}
    for row, offset in zip(named, offsets, strict=True):
        panel.annotate(
            labels[row],
            (x[row], quality[row]),
            tuple(offset * sheet.scale),
            textcoords="offset points",
            ha="center",
            va="center",
            arrowprops=leader,
            **sheet.styled(**({"color": colours[row]} if row in colours else {})),
        )


def _frame(panel: Axes, x: Array, y: Array) -> Array:
    """Set the scales and the limits, and return where (k, n) x and (n,) y fall, from 0 to 1."""
    positive = y[y > 0]
    if len(positive) and positive.max() > 30 * positive.min():
        # Errors that span decades, with a linear stretch below them for the exact zeros.
        floor = max(positive.min(), 1e-4 * positive.max())
        panel.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(floor)), linscale=0.5)
        panel.yaxis.set(major_formatter=StrMethodFormatter("{x:g}"), minor_locator=NullLocator())
    scale = panel.yaxis.get_transform()
    points = np.stack(np.broadcast_arrays(np.log10(x), scale.transform(y)), axis=-1)
    spare = np.array([0.6, 0.22 * (np.ptp(points[..., 1]) or 0.1)])
    low, high = points.min(axis=(0, 1)) - spare, points.max(axis=(0, 1)) + spare
    bottom, top = scale.inverted().transform(np.array([low[1], high[1]]))
    panel.set(xscale="log", xlim=(10 ** low[0], 10 ** high[0]), ylim=(bottom, top))
    # The room around the points is for names: no share is above 1, and no error below 0.
    ceiling = 1 + 1e-9 if y.max() <= 1 else np.inf
    panel.set_yticks(
        [t for t in panel.get_yticks() if max(bottom, -1e-12) <= t <= min(top, ceiling)]
    )
    return (points - low) / (high - low)


def _name_offsets(
    taken: list[Bbox], places: Array, widths: list[float], size: Array
) -> list[Array]:
    """Put each name in the nearest spot inside the panel that is clear of marks and names."""
    offsets = []
    for place, width in zip(places, widths, strict=True):
        half = np.array([width / 2 + 1, 6])
        spots = product((0, 1, -1), (0, *(sign * row for row in range(1, 12) for sign in (1, -1))))
        candidates = [np.array([across * (half[0] + 7), 13.0 * up]) for across, up in spots]
        candidates.sort(key=lambda spot: abs(spot[1]) + 3 * bool(spot[0]))
        for offset in candidates:
            box = Bbox([place + offset - half, place + offset + half])
            is_inside = min(box.x0, box.y0, size[0] - box.x1, size[1] - box.y1) >= 0
            if is_inside and not box.count_overlaps(taken):
                break
        taken.append(box)
        offsets.append(offset)
    return offsets


def _caption(table: "pd.DataFrame", views: list[_View], names: Array) -> str:
    counts = table[["map_rows", "marginal_rows"]].to_numpy()
    fewest, most = counts[counts > 0].min(), counts.max()
    notes = [f"{most:,} rows." if most > 1 else "One row."]
    if fewest < most:
        notes.append(f"A hollow mark rests on fewer, as few as {fewest}, for lack of time.")
    if any(view.meaning.endswith("found") for view in views):
        notes.append("Some best sets are unproved, so the reference is the best of any engine.")
    for view in views:
        if len(unjudged := names[(view.seconds.notna() & view.quality.isna()).to_numpy()]):
            notes.append(f"No {view.meaning} is known for {', '.join(unjudged)}.")
        if len(lost := names[np.isinf(view.quality.to_numpy(float))]):
            notes.append(f"An impossible set came from {', '.join(lost)}.")
    has_failed = table["reason"].notna() & (table["reason"] != "")  # read from CSV, "" is NaN
    if len(partly := names[(table["seconds_per_row"].notna() & has_failed).to_numpy()]):
        notes.append(f"Failed or was stopped on the way: {', '.join(partly)}.")
    if len(absent := names[table["seconds_per_row"].isna().to_numpy()]):
        notes.append(f"Did not run: {', '.join(absent)}.")
    return " ".join(notes)
