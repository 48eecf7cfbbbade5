"""Reliability diagrams: how often labels are on, against their predicted probability."""

from collections.abc import Hashable, Iterable
from numbers import Integral
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy.special import betaincinv
from sklearn.utils import check_scalar

from labelgraph._base.types import Array, Matrix
from labelgraph.evaluation.unwrap import has_posterior, label_scores
from labelgraph.plot.canvas import INK, NEUTRAL, PALETTE, Sheet, longest_name, room_of, widest
from labelgraph.plot.inputs import approximation_note, truth_for
from labelgraph.plot.text import counted, short_names
from labelgraph.potentials import UNKNOWN

_SIDE, _SMALL, _GAP, _TOP, _LEFT = 250.0, 108.0, 34.0, 28.0, 50.0


def calibration(
    model: Any,
    X: Matrix,
    Y: Matrix,
    ax: Axes | None = None,
    *,
    labels: Iterable[Hashable] | None = None,
    n_bins: int = 10,
) -> Axes:
    """Draw how often labels are on against their predicted probability, pooled and one by one.

    Parameters
    ----------
    model : fitted estimator with ``predict_proba``
    X, Y : features and label sets that the model was not fitted on
        Unknown labels in Y are skipped.
    ax : matplotlib Axes, optional
        The drawing is fitted to it. By default a new figure is sized to fit the drawing.
    labels : list of names, optional
        Those that get a panel of their own; by default the six commonest.
    n_bins : int, default=10
        Equal intervals of probability. A single label has half as many.

    Returns
    -------
    matplotlib Axes
        Its ``child_axes`` are the pooled curve and then each label's.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from labelgraph import BinaryRelevance, make_graph_classification
    >>> X, Y = make_graph_classification(200, graph=3, return_X_y=True)
    >>> model = BinaryRelevance().fit(X[:100], Y[:100])
    >>> len(calibration(model, X[100:], Y[100:], Figure().subplots()).child_axes)
    4
    """
    check_scalar(n_bins, "n_bins", Integral, min_val=2)
    if not hasattr(model, "predict_proba"):
        raise TypeError(f"calibration needs predict_proba, which {type(model).__name__} lacks.")
    probabilities = label_scores(model, X)
    truth, graph = truth_for(model, X, Y)
    commonest = np.argsort(-(truth == 1).sum(axis=0), kind="stable")[:6]
    columns = commonest if labels is None else graph.indices(labels)
    room = room_of(ax)
    names = short_names((graph.labels[column] for column in columns), longest_name(room))
    caption = f"{len(truth):,} rows. Bars are 95% intervals; on the diagonal, probabilities hold."
    if len(columns) < graph.n_labels:
        caption += f" Panels for {counted(len(columns), graph.n_labels, 'label')}"
        caption += ": the commonest." if labels is None else "."
    if has_posterior(model):
        caption += approximation_note(model, X, "marginals", "probabilities")

    step = max(_SMALL + _GAP, widest(["", *names]) + 8)
    width = _LEFT + _SIDE + step * -(-len(columns) // 2) + _GAP
    side, small, places = _SIDE, _SMALL, np.arange(len(columns))
    lefts, tops = _LEFT + side + _GAP + step * (places // 2), _TOP + (side - small) * (places % 2)
    if width > room:  # the labels' panels go below
        width = min(room, 400)
        side = min(width - _LEFT - 14, _SIDE)
        n_across = int(max((width - 8) // max(widest(["", *names]) + 8, 96), 1))
        step = (width - 8) / n_across
        small = min(step - _GAP, _SMALL)
        lefts = (step - small) / 2 + 12 + step * (places % n_across)
        tops = _TOP + side + 56 + (small + 40) * (places // n_across)
    sheet = Sheet(
        ax, width, max(_TOP + side + 38, tops.max(initial=0) + small + 22), caption, names
    )
    pooled = sheet.panel(_LEFT, _TOP, side, side, "All labels")
    draw_reliability(sheet, pooled, probabilities, truth, n_bins, INK)
    pooled.set_xlabel("predicted probability", **sheet.type)
    pooled.set_ylabel("share that is on", **sheet.type)
    for column, name, left, top in zip(columns, names, lefts, tops, strict=True):
        panel = sheet.panel(left, top, small, small, name)
        panel.title.set(fontsize=sheet.font.get_size())
        panel.set(xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
        bins = max(2, n_bins // 2)
        draw_reliability(sheet, panel, probabilities[:, column], truth[:, column], bins, PALETTE[0])
    return sheet.ax


def exact_interval(on: Array, sizes: Array) -> tuple[Array, Array]:
    """Return Clopper and Pearson's 95% interval for a share, which is sound for one row too."""
    low = np.where(on > 0, betaincinv(on.clip(1), sizes - on + 1, 0.025), 0)
    return low, np.where(on < sizes, betaincinv(on + 1, (sizes - on).clip(1), 0.975), 1)


def draw_reliability(
    sheet: Sheet, panel: Axes, probabilities: Array, truth: Array, n_bins: int, colour: str
) -> None:
    """Draw the share of ``truth`` that is 1 against the mean probability, in equal bins."""
    known = truth != UNKNOWN
    bins = (probabilities[known] * n_bins).astype(int).clip(max=n_bins - 1)
    totals = np.array(
        [np.bincount(bins, values) for values in (None, probabilities[known], truth[known])]
    )
    sizes, predicted, on = totals[:, totals[0] > 0]
    low, high = exact_interval(on, sizes)
    panel.plot([0, 1], [0, 1], "--", color=NEUTRAL, lw=0.8 * sheet.scale)
    panel.vlines(predicted / sizes, low, high, colour, lw=sheet.scale, alpha=0.5)
    line: dict[str, Any] = {"color": colour, "lw": 1.3 * sheet.scale, "ms": 3.5 * sheet.scale}
    panel.plot(predicted / sizes, on / sizes, "o-", **line)
    panel.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
