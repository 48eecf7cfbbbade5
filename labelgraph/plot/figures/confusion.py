"""Which label a model mistakes for which."""

import warnings
from numbers import Integral
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from scipy import sparse
from sklearn.utils import check_scalar

from labelgraph._base.types import Array, Matrix
from labelgraph.decisions.dispatch import OWN_RULES
from labelgraph.evaluation.unwrap import final_estimator, has_posterior
from labelgraph.inference import ApproximationWarning
from labelgraph.plot.canvas import REPELS, Sheet, heat_map, longest_name, room_of, widest
from labelgraph.plot.dependence import in_strongest_pairs
from labelgraph.plot.inputs import approximation_note, truth_for
from labelgraph.plot.text import counted, short_names

_MISTAKES = LinearSegmentedColormap.from_list("mistakes", ["white", REPELS])
_TOP = 28.0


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
        Unknown labels in Y are skipped.
    ax : matplotlib Axes, optional
        The drawing is fitted to it. By default a new figure is sized to fit the drawing.
    max_labels : int, default=20
        Past this, or past what fits in ``ax``, the labels of the most confused pairs are shown.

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
    truth, graph = truth_for(model, X, Y)
    counts = mistakes(truth, predicted)
    room, ranked = room_of(ax), in_strongest_pairs(counts[:-1, :-1], max_labels)
    longest, cell = longest_name(0.9 * room), max(widest([str(counts.max())]) + 3, 14.0)
    margin = widest(["(nothing)", *short_names((graph.labels[j] for j in ranked), longest)]) + 30
    n_fitting = int(min(max_labels, max((room - margin - 8) // cell - 1, 2)))
    columns = in_strongest_pairs(counts[:-1, :-1], n_fitting)
    counts = counts[np.ix_(np.r_[columns, -1], np.r_[columns, -1])]
    names = [*short_names((graph.labels[column] for column in columns), longest), "(nothing)"]
    caption = f"Of {len(truth):,} rows, those that missed one label and wrongly got another."
    if len(columns) < graph.n_labels:
        caption += f" {counted(len(columns), graph.n_labels, 'label')}: the most confused."
    if is_cut_short:
        caption += " Some predictions are approximate: a search ran out of budget."
    elif has_posterior(model):
        query = "map" if final_estimator(model).decision in ("map", *OWN_RULES) else "marginals"
        caption += approximation_note(model, X, query, "predictions")

    side = max(min(max((cell + 3) * len(names), 230), room - margin - 8), cell * len(names))
    sheet = Sheet(ax, margin + side + 8, _TOP + side + margin, caption, names)
    title = "Which label is mistaken for which" if side > 180 else "Mistaken labels"
    panel = sheet.panel(margin, _TOP, side, side, title)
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
