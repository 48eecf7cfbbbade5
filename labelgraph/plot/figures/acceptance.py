"""How far whole predicted sets can be trusted: precision against the share accepted."""

from numbers import Integral
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from sklearn.utils import check_consistent_length, check_scalar

from labelgraph._base.types import Array, Matrix
from labelgraph.evaluation.unwrap import has_posterior, unwrapped
from labelgraph.plot.canvas import INK, NEUTRAL, PALETTE, Sheet, more_for_legend, room_of
from labelgraph.plot.figures.calibration import draw_reliability, exact_interval
from labelgraph.plot.inputs import approximation_note
from labelgraph.review.auto_accept import AutoAccept
from labelgraph.review.calibration_rows import true_labels
from labelgraph.review.guarantee import guarantees_of
from labelgraph.review.predictions import Predicted, in_blocks

_SIDE, _WIDE, _GAP, _TOP, _LEFT = 230.0, 290.0, 62.0, 28.0, 56.0
_MOST_POINTS = 1000
_KEYS = "observed", "by the model's probabilities", "requested", "threshold"


def acceptance(
    model: Any,
    X: Matrix,
    Y: Matrix,
    ax: Axes | None = None,
    *,
    n_bins: int = 10,
    unseen: Any = None,
) -> Axes:
    """Draw precision against the share of rows accepted, and the whole sets' calibration.

    Parameters
    ----------
    model : fitted estimator, or a fitted AutoAccept for whole sets
        The threshold of the AutoAccept, or of one that is attached to the model, is marked.
    X, Y : features and label sets that the model was not fitted on
        A row with an unknown label, or with a tag that the model does not know, counts as wrong.
    ax : matplotlib Axes, optional
        The drawing is fitted to it. By default a new figure is sized to fit the drawing.
    n_bins : int, default=10
        Equal intervals of probability.
    unseen : bool array of shape (n,), optional
        As for :meth:`AutoAccept.fit`.

    Returns
    -------
    matplotlib Axes
        Its ``child_axes`` are the precision and the calibration.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from labelgraph import CRF, AutoAccept, make_graph_classification
    >>> X, Y = make_graph_classification(900, 5, 3, signal=4.0, return_X_y=True)
    >>> guard = AutoAccept(CRF().fit(X[:300], Y[:300]), 0.7).fit(X[300:600], Y[300:600])
    >>> len(acceptance(guard, X[600:], Y[600:], Figure().subplots()).child_axes)
    2
    """
    check_scalar(n_bins, "n_bins", Integral, min_val=2)
    guarantee: Any
    if isinstance(model, AutoAccept):
        if model.unit != "sets":
            raise ValueError("acceptance draws whole sets; this AutoAccept is for tags.")
        guarantee, model = model, model.model
    else:
        guarantee = guarantees_of(model).get("sets")
    if not has_posterior(model):
        raise TypeError(f"acceptance needs a posterior, which {type(model).__name__} lacks.")
    estimator, features = unwrapped(model, X)

    def judged(predicted: Predicted, rows: slice) -> Array:
        return np.vstack([predicted.probabilities, truth.matches(predicted.sparse_sets, rows)])

    truth = true_labels(estimator, Y, unseen)
    check_consistent_length(X, truth.cells)
    probabilities, right = np.hstack(in_blocks(judged, estimator, features))
    caption = f"{len(right):,} rows. The band and the bars are pointwise 95% intervals."
    caption += _outcome(guarantee, probabilities, right) + truth.caveat()
    caption += approximation_note(model, X, "log_prob", "probabilities")

    is_marked = guarantee is not None and not guarantee.objection()
    keys = _KEYS[: 4 if is_marked else 2]
    width, wide, side = _LEFT + _WIDE + _GAP + _SIDE + 20, _WIDE, _SIDE
    corner = _LEFT + _WIDE + _GAP, _TOP
    if width > (room := room_of(ax)):  # one panel above the other
        width = min(room, _LEFT + _WIDE + 20)
        wide = width - _LEFT - 20
        side = float(np.clip(wide, 170, 200))
        corner = _LEFT, 2 * _TOP + side + 58 + more_for_legend(keys, width)
    is_stacked = corner[0] == _LEFT
    sheet = Sheet(ax, width, corner[1] + side + (38 if is_stacked else 58), caption)
    panel = sheet.panel(_LEFT, _TOP, wide, side, "Accepting the likeliest sets")
    looks = _draw_precision(sheet, panel, probabilities, right, guarantee if is_marked else None)
    sheet.legend(width / 2, _TOP + side + 46, dict(zip(keys, looks, strict=False)))
    panel = sheet.panel(*corner, wide if is_stacked else side, side, "Calibration of whole sets")
    draw_reliability(sheet, panel, probabilities, right, n_bins, INK)
    panel.set_xlabel("probability of the predicted set", **sheet.type)
    panel.set_ylabel("share that is exactly right", **sheet.type)
    return sheet.ax


def _outcome(guarantee: Any, probabilities: Array, right: Array) -> str:
    if guarantee is None:
        return ""
    if objection := guarantee.objection():
        return f" The guarantee is not shown, since {objection}."
    accepted = right[probabilities >= guarantee.threshold_]
    if not len(accepted):
        return " The guarantee accepts none of them."
    return (
        f" The threshold {guarantee.threshold_:.3g} accepts {len(accepted) / len(right):.1%} of "
        f"them, and {accepted.mean():.1%} of those are right."
    )


def _draw_precision(
    sheet: Sheet, panel: Axes, probabilities: Array, right: Array, guarantee: Any
) -> list[dict[str, Any]]:
    """Draw the curves, and return the looks of those of ``_KEYS`` that there are."""
    order = np.argsort(-probabilities)
    ranked, n_right = probabilities[order], np.cumsum(right[order])
    ends = np.flatnonzero(np.r_[ranked[:-1] > ranked[1:], True])  # no threshold parts a tie
    ends = ends[np.linspace(0, len(ends) - 1, min(len(ends), _MOST_POINTS)).astype(int)]
    sizes, shares = ends + 1, (ends + 1) / len(right)
    precisions, claimed = n_right[ends] / sizes, np.cumsum(ranked)[ends] / sizes
    marker = "o" if len(ends) < 20 else ""
    looks: list[dict[str, Any]] = [
        {"color": PALETTE[0], "lw": 1.5 * sheet.scale, "marker": marker, "ms": 3},
        {"color": NEUTRAL, "lw": sheet.scale, "ls": "--"},
    ]
    low, high = exact_interval(n_right[ends], sizes)
    panel.fill_between(shares, low, high, color=PALETTE[0], alpha=0.15, lw=0)
    for values, style in zip((precisions, claimed), looks, strict=True):
        panel.plot(shares, values, **style)
    bottom = min(low[shares >= 0.1].min(), claimed.min())
    if guarantee is not None:
        looks.append({"color": PALETTE[1], "lw": sheet.scale, "ls": ":"})
        panel.axhline(guarantee.precision, **looks[-1])
        bottom = min(bottom, guarantee.precision)
        if n_accepted := np.count_nonzero(ranked >= guarantee.threshold_):
            looks.append({"color": PALETTE[1], "ls": "", "marker": "o", "ms": 6})
            point = n_accepted / len(right), n_right[n_accepted - 1] / n_accepted
            panel.plot(*point, "o", color=PALETTE[1], ms=6 * sheet.scale)
    margin = 0.03 * max(1 - bottom, 0.01)
    panel.set(xlim=(0, 1.02), ylim=(bottom - margin, 1 + margin))
    panel.xaxis.set_major_formatter(PercentFormatter(1))
    panel.set_xlabel("share of rows accepted", **sheet.type)
    panel.set_ylabel("precision: share that is exactly right", **sheet.type)
    return looks
