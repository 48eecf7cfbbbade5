"""The critical-difference diagram: models' mean ranks over data sets."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes

from labelgraph._base.types import Array
from labelgraph.plot.canvas import ATTRACTS, INK, NEUTRAL, Sheet, longest_name, room_of, widest
from labelgraph.plot.inputs import checked_comparison
from labelgraph.plot.text import short_names

if TYPE_CHECKING:
    from labelgraph.evaluation.models.comparison import Comparison

_AXIS = 300.0


def critical_difference(
    comparison: "Comparison",
    ax: Axes | None = None,
    *,
    metric: str | None = None,
    alpha: float = 0.05,
) -> Axes:
    """Draw the models' mean ranks over data sets; a bar joins those that cannot be told apart.

    Parameters
    ----------
    comparison : Comparison
        The result of ``compare_models`` on two or more data sets.
    ax : matplotlib Axes, optional
        The drawing is fitted to it. By default a new figure is sized to fit the drawing.
    metric, alpha
        As in ``Comparison.ranking``.

    Returns
    -------
    matplotlib Axes

    References
    ----------
    Demšar (2006), Statistical comparisons of classifiers over multiple data sets.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from labelgraph import CRF, BinaryRelevance, compare_models, make_graph_classification
    >>> sets = {L: make_graph_classification(60, graph=L, return_X_y=True) for L in (3, 4)}
    >>> comparison = compare_models([BinaryRelevance(), CRF()], sets, cv=2)
    >>> ax = critical_difference(comparison, Figure().subplots())
    """
    ranking = checked_comparison(comparison).ranking(metric, alpha)
    ranks, least = ranking.mean_ranks.to_numpy(), ranking.critical_difference
    room = room_of(ax)
    models = short_names(ranking.mean_ranks.index, longest_name(room))
    names = list(map("{}  {:.2f}".format, models, ranks))
    is_significant = ranking.p_value < alpha
    groups = indistinguishable(ranks, least if is_significant else np.inf)
    caption = (
        f"Mean rank by {metric or comparison.metrics[0]} over {len(ranking.ranks)} data sets; 1 is "
        f"best. Friedman test: p = {ranking.p_value:.2g}"
    )
    if is_significant:
        caption += f". A bar joins models that Nemenyi's test at {alpha:g} does not tell apart."
    else:
        caption += f", so at {alpha:g} no models are told apart."
    if ranking.left_out:
        caption += f" Left out for lack of a score: {', '.join(short_names(ranking.left_out))}."

    left, on_left, axis_y = widest(names) + 24, (len(ranks) + 1) // 2, 62.0
    margin = left
    if room < 2 * left + _AXIS / 2:  # all the names go on one side
        left, on_left = 14.0, 0
    length = max(min(_AXIS, room - left - margin), 70)
    unit = length / max(len(ranks) - 1, least)
    right, first_row = left + unit * (len(ranks) - 1), axis_y + 20 + 7 * len(groups)
    height = first_row + 16 * (on_left or len(ranks))
    sheet = Sheet(ax, left + length + margin, height, caption, names)

    def line(xs: Any, ys: Any, width: float = 1.0, color: str = INK, **style: Any) -> None:
        sheet.ax.plot(xs, -np.array(ys), color=color, lw=width * sheet.scale, **style)

    line([left, left + least * unit], [26, 26], marker="|")
    sheet.text(left, 14, f"critical difference {least:.2f}")
    line([left, right], [axis_y, axis_y])
    for rank, x in enumerate(np.linspace(left, right, len(ranks)), 1):
        line([x, x], [axis_y - 4, axis_y])
        if (rank - 1) % np.ceil(13 / unit) == 0:
            sheet.text(x, axis_y - 12, str(rank), ha="center")
    places = left + (ranks - 1) * unit
    for place, (x, name) in enumerate(zip(places, names, strict=True)):
        is_left = place < on_left
        y = first_row + 16 * (place if is_left else len(ranks) - 1 - place)
        end = left - 12 if is_left else right + 12
        line([x, x, end], [axis_y, y, y], color=NEUTRAL)
        sheet.text(end + (-4 if is_left else 4), y, name, ha="right" if is_left else "left")
    for row, (first, last) in enumerate(groups):
        ends = [places[first] - 3, places[last] + 3]
        line(ends, [axis_y + 10 + 7 * row] * 2, 3.0, color=ATTRACTS, gid="group")
    return sheet.ax


def indistinguishable(ranks: Array, least: float) -> list[tuple[int, int]]:
    """Return the first and last of each longest run of sorted ranks closer than ``least``."""
    lasts = (np.searchsorted(ranks, ranks + least) - 1).tolist()
    return [
        (first, last)
        for first, last in enumerate(lasts)
        if last > first and (first == 0 or last > lasts[first - 1])
    ]
