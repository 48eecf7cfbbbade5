"""Heat maps of how labels occur together."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from labelgraph._base.types import Array, Matrix
from labelgraph.plot.canvas import INK, SIGNED, Sheet, heat_map, longest_name, room_of, widest
from labelgraph.plot.dependence import LEVEL, Dependence, dependence
from labelgraph.plot.text import short_names

_GAP, _TOP = 16.0, 28.0
#: The least height of a label's row, and the room for the colour bar.
_LEAST_CELL, _BAR = 9.5, 56.0

_RESIDUAL = "y − P(y | x)".replace(" ", "\N{NO-BREAK SPACE}")


def cooccurrence(
    Y: Matrix,
    model: Any = None,
    X: Matrix = None,
    ax: Axes | None = None,
    *,
    max_labels: int = 30,
    max_rows: int = 2000,
) -> Axes:
    """Draw clustered heat maps of the correlation between labels.

    With a model there are three: as observed, as the model expects, and what is left given x. A
    pair with a dot in the first and none in the last may merely occur together; one with a dot in
    the last depends on the other beyond what the model reads from the features.

    Parameters
    ----------
    Y : label sets in any form that ``fit`` takes
    model : fitted estimator, optional
    X : array, sparse matrix or DataFrame of shape (n, d), optional
        The features of Y's rows. Use rows that the model was not fitted on.
    ax : matplotlib Axes, optional
        The drawing is fitted to it. By default a new figure is sized to fit the drawing.
    max_labels : int, default=30
        Past this, or past what fits in ``ax``, those in the most informative pairs are shown.
    max_rows : int, default=2000
        With a model, all three maps use a fixed sample of at most this many rows.

    Returns
    -------
    matplotlib Axes
        Its ``child_axes`` are the heat maps and the colour bar.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> ax = cooccurrence([["sea", "sand"], ["sea"], ["snow"]], ax=Figure().subplots())
    >>> ax.child_axes[0].get_title()
    'Observed'
    """
    room = room_of(ax)
    longest = longest_name(room)
    # The names are not known yet, so they are taken to be long.
    n_fitting = (room - 5 * longest - 24) // _LEAST_CELL
    found = dependence(Y, model, X, min(max_labels, int(n_fitting)), max_rows)
    maps: dict[str, tuple[Array, Array | None]] = {"Observed": (found.observed, found.associated)}
    if found.expected is not None and found.residual is not None:
        maps["Expected by the model"] = found.expected, None
        maps["Left given x"] = found.residual, found.dependent
    names, places = short_names(found.labels, longest), np.arange(len(maps))
    margin, side = widest(names) + 16, max(11.0 * len(names), 190 if len(maps) > 1 else 250)
    right = margin + len(maps) * (side + _GAP)
    lefts, tops = margin + places * (side + _GAP), np.full(len(maps), _TOP)
    width, height = right + _BAR + 6, _TOP + side + margin
    if is_narrow := width > room:  # the maps go one above the other, and the colour bar below
        side = max(min(side, room - margin - 8), _LEAST_CELL * len(names))
        lefts, tops = np.full(len(maps), margin), _TOP + places * (side + _TOP)
        width, height = margin + side + 8, tops[-1] + side + margin + 40
    sheet = Sheet(ax, width, height, _caption(found), names)

    limit = max(np.nanmax(np.abs(values), initial=0.1) for values, _ in maps.values())
    for (title, (values, marked)), left, top in zip(maps.items(), lefts, tops, strict=True):
        panel = sheet.panel(left, top, side, side, title)
        image = heat_map(panel, values, SIGNED, -limit, limit)
        if top == tops[-1]:
            sheet.name_columns(panel, names)
        if left == lefts[0]:
            sheet.name_rows(panel, names)
        if marked is not None:
            panel.plot(*np.nonzero(marked), "o", color=INK, mew=0, ms=3 * sheet.scale)
    box = (margin + 8, height - 40, side - 16, 8) if is_narrow else (right, _TOP, 9, min(side, 190))
    bar, location = sheet.panel(*box), "bottom" if is_narrow else "right"
    colours = sheet.ax.figure.colorbar(image, cax=bar, location=location)
    colours.outline.set_visible(False)
    colours.set_label("correlation", **sheet.type)
    return sheet.ax


def _caption(found: Dependence) -> str:
    shown = len(found.labels)
    caption = f"{found.n_rows:,} rows. "
    if shown < found.n_labels:
        caption += f"{shown} of {found.n_labels:,} labels: those in the most informative pairs. "
    caption += f"A dot marks a significant pair (Bonferroni, {LEVEL:.0%})."
    if found.dependent is not None:
        together, still = found.associated.sum() // 2, (found.associated & found.dependent).sum()
        caption += (
            f" Of the {together} such pairs observed, {still // 2} still depend on each other given"
            f" x, that is, in {_RESIDUAL}. For the rest, x explains it or the rows are too few."
        )
    if "residual" in found.approximate:
        caption += " Both of the model's maps are approximate: its marginals are estimated."
    elif found.approximate:
        caption += " The expected map is approximate: it is estimated from samples."
    return caption
