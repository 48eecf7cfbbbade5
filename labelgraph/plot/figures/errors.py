"""Where a model goes wrong: its calibration, and which label it mistakes for which."""

import warnings
from collections.abc import Hashable, Iterable
from numbers import Integral
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from scipy import sparse
from scipy.special import betaincinv
from sklearn.utils import _safe_indexing, check_consistent_length, check_scalar

from labelgraph._base.types import Array, Matrix
from labelgraph.decisions.dispatch import OWN_RULES
from labelgraph.evaluation.metrics.alignment import read_truth
from labelgraph.evaluation.unwrap import final_estimator, has_posterior, label_scores, posterior_of
from labelgraph.graph import LabelGraph
from labelgraph.inference import ApproximationWarning
from labelgraph.plot.canvas import INK, NEUTRAL, PALETTE, REPELS, Sheet, widest
from labelgraph.plot.dependence import in_strongest_pairs
from labelgraph.plot.figures.cooccurrence import heat_map
from labelgraph.plot.graph_layout.subgraph import counted
from labelgraph.plot.text import short_names
from labelgraph.potentials import UNKNOWN

_MISTAKES = LinearSegmentedColormap.from_list("mistakes", ["white", REPELS])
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
        Unknown cells of Y are skipped.
    ax : matplotlib Axes, optional
        The drawing is scaled to fit it. By default a new figure is sized to fit the drawing.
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
    truth, graph = _truth_for(model, X, Y)
    commonest = np.argsort(-(truth == 1).sum(axis=0), kind="stable")[:6]
    columns = commonest if labels is None else graph.indices(labels)
    names = short_names(graph.labels[column] for column in columns)
    caption = f"{len(truth):,} rows. Bars are 95% intervals; on the diagonal, probabilities hold."
    if len(columns) < graph.n_labels:
        caption += f" Panels for {counted(len(columns), graph.n_labels, 'label')}"
        caption += ": the commonest." if labels is None else "."
    if has_posterior(model):
        caption += _approximation(model, X, "marginals", "probabilities")

    step = max(_SMALL + _GAP, widest(["", *names]) + 8)
    width = _LEFT + _SIDE + step * -(-len(columns) // 2) + _GAP
    sheet = Sheet(ax, width, _TOP + _SIDE + 38, caption, names)
    pooled = sheet.panel(_LEFT, _TOP, _SIDE, _SIDE, "All labels")
    _draw_reliability(sheet, pooled, probabilities, truth, n_bins, INK)
    pooled.set_xlabel("predicted probability", **sheet.type)
    pooled.set_ylabel("share that is on", **sheet.type)
    for place, (column, name) in enumerate(zip(columns, names, strict=True)):
        left = _LEFT + _SIDE + _GAP + step * (place // 2)
        panel = sheet.panel(left, _TOP + (_SIDE - _SMALL) * (place % 2), _SMALL, _SMALL, name)
        panel.title.set(fontsize=sheet.font.get_size())
        panel.set(xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
        bins = max(2, n_bins // 2)
        _draw_reliability(
            sheet, panel, probabilities[:, column], truth[:, column], bins, PALETTE[0]
        )
    return sheet.ax


def confusion(
    model: Any, X: Matrix, Y: Matrix, ax: Axes | None = None, *, max_labels: int = 20
) -> Axes:
    """Draw which label is mistaken for which.

    A cell counts the rows in which one label was missed and another was wrongly predicted. The
    last column counts misses with nothing in their place, and the last row the reverse.

    Parameters
    ----------
    model : fitted estimator
    X, Y : features and label sets that the model was not fitted on
        Unknown cells of Y are skipped.
    ax : matplotlib Axes, optional
        The drawing is scaled to fit it. By default a new figure is sized to fit the drawing.
    max_labels : int, default=20
        Past this, the labels of the most confused pairs are shown.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from labelgraph import BinaryRelevance
    >>> model = BinaryRelevance().fit([[-5], [5]], [["cat"], ["dog"]])
    >>> ax = confusion(model, [[5]], [["cat"]], Figure().subplots())
    >>> print(ax.child_axes[0].images[0].get_array()[0, 1])
    1.0
    """
    check_scalar(max_labels, "max_labels", Integral, min_val=2)
    predicted, is_cut_short = _predictions(model, X)
    truth, graph = _truth_for(model, X, Y)
    counts = mistakes(truth, predicted)
    columns = in_strongest_pairs(counts[:-1, :-1], max_labels)
    counts = counts[np.ix_(np.r_[columns, -1], np.r_[columns, -1])]
    names = [*short_names(graph.labels[column] for column in columns), "(nothing)"]
    caption = f"Of {len(truth):,} rows, those that missed one label and wrongly got another."
    if len(columns) < graph.n_labels:
        caption += f" {counted(len(columns), graph.n_labels, 'label')}: the most confused."
    if is_cut_short:
        caption += " Some predictions are approximate: a search ran out of budget."
    elif has_posterior(model):
        query = "map" if final_estimator(model).decision in ("map", *OWN_RULES) else "marginals"
        caption += _approximation(model, X, query, "predictions")

    cell = max(widest([str(counts.max())]) + 4, 17.0, 230 / len(names))
    margin, side = widest(names) + 34, cell * len(names)
    sheet = Sheet(ax, margin + side + 20, _TOP + side + margin, caption, names)
    panel = sheet.panel(margin, _TOP, side, side, "Which label is mistaken for which")
    shades = counts.astype(float)
    shades[-1] = shades[:, -1] = np.nan  # they would drown out the pairs
    np.fill_diagonal(shades, np.nan)
    heat_map(panel, shades, _MISTAKES, 0, np.nanmax(shades, initial=1))
    for row, column in np.argwhere(counts):
        panel.text(column, row, str(counts[row, column]), ha="center", va="center", **sheet.type)
    sheet.name_rows(panel, names)
    sheet.name_columns(panel, names)
    panel.set_ylabel("missed", **sheet.type)
    panel.set_xlabel("predicted instead", **sheet.type)
    return sheet.ax


def mistakes(truth: Array, predicted: Array) -> Array:
    """Return (L + 1, L + 1) counts of rows by missed and by wrong label; the last is "none"."""
    missed, wrong = (
        sparse.csr_array(np.column_stack([cells, ~cells.any(axis=1)]), dtype=np.int64)
        for cells in ((truth == 1) & (predicted != 1), (truth == 0) & (predicted == 1))
    )
    counts = (missed.T @ wrong).toarray()
    counts[-1, -1] = 0
    return counts


def _predictions(model: Any, X: Matrix) -> tuple[Array, bool]:
    """Return (n, L) predictions, and whether a search gave up; to ask would run it all again."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ApproximationWarning)
        predicted = np.asarray(model.predict(X))
    for warning in caught:
        warnings.warn(warning.message, stacklevel=3)
    if predicted.ndim == 1:
        predicted = predicted[:, None] == final_estimator(model).classes_[1]
    return predicted, any(warning.category is ApproximationWarning for warning in caught)


def _truth_for(model: Any, X: Matrix, Y: Matrix) -> tuple[Array, LabelGraph]:
    """Return Y in the model's columns, and a graph that knows their names."""
    graph = getattr(final_estimator(model), "graph_", None)
    truth, names = read_truth(Y, graph and graph.labels)
    check_consistent_length(X, truth)
    return truth, LabelGraph.independent(names or truth.shape[1])


def _approximation(model: Any, X: Matrix, query: str, subject: str) -> str:
    posterior = posterior_of(model, _safe_indexing(X, [0]))
    if posterior.is_exact(query):
        return ""
    return f" The {subject} rest on approximate inference ({posterior.engine_for(query)})."


def _draw_reliability(
    sheet: Sheet, panel: Axes, probabilities: Array, truth: Array, n_bins: int, colour: str
) -> None:
    known = truth != UNKNOWN
    bins = (probabilities[known] * n_bins).astype(int).clip(max=n_bins - 1)
    totals = np.array(
        [np.bincount(bins, values) for values in (None, probabilities[known], truth[known])]
    )
    sizes, predicted, on = totals[:, totals[0] > 0]
    # Clopper and Pearson's interval, which is sound in a bin of one row too.
    low = np.where(on > 0, betaincinv(on.clip(1), sizes - on + 1, 0.025), 0)
    high = np.where(on < sizes, betaincinv(on + 1, (sizes - on).clip(1), 0.975), 1)
    panel.plot([0, 1], [0, 1], "--", color=NEUTRAL, lw=0.8 * sheet.scale)
    panel.vlines(predicted / sizes, low, high, colour, lw=sheet.scale, alpha=0.5)
    line: dict[str, Any] = {"color": colour, "lw": 1.3 * sheet.scale, "ms": 3.5 * sheet.scale}
    panel.plot(predicted / sizes, on / sizes, "o-", **line)
    panel.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
