"""Heat maps of how labels occur together."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from labelgraph._base.types import Array, Matrix
from labelgraph.plot.canvas import INK, SIGNED, Sheet, heat_map, widest
from labelgraph.plot.dependence import LEVEL, Dependence, dependence
from labelgraph.plot.text import short_names

_GAP, _TOP = 16.0, 28.0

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
        The drawing is scaled to fit it. By default a new figure is sized to fit the drawing.
    max_labels : int, default=30
        Past this, the labels of the pairs with the most mutual information are shown.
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
    found = dependence(Y, model, X, max_labels, max_rows)
    maps: dict[str, tuple[Array, Array | None]] = {"Observed": (found.observed, found.associated)}
    if found.expected is not None and found.residual is not None:
        maps["Expected by the model"] = found.expected, None
        maps["Left given x"] = found.residual, found.dependent
    names = short_names(found.labels)
    margin, side = widest(names) + 16, max(11.0 * len(names), 190 if len(maps) > 1 else 250)
    right = margin + len(maps) * (side + _GAP)
    sheet = Sheet(ax, right + 62, _TOP + side + margin, _caption(found), names)

    limit = max(np.nanmax(np.abs(values), initial=0.1) for values, _ in maps.values())
    for place, (title, (values, marked)) in enumerate(maps.items()):
        panel = sheet.panel(margin + place * (side + _GAP), _TOP, side, side, title)
        image = heat_map(panel, values, SIGNED, -limit, limit)
        sheet.name_columns(panel, names)
        if place == 0:
            sheet.name_rows(panel, names)
        if marked is not None:
            panel.plot(*np.nonzero(marked), "o", color=INK, mew=0, ms=3 * sheet.scale)
    bar = sheet.panel(right, _TOP, 9, min(side, 190))
    sheet.ax.figure.colorbar(image, cax=bar).outline.set_visible(False)
    bar.set_ylabel("correlation", **sheet.type)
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
