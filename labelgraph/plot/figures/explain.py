"""Why one row gets its label set."""

from numbers import Integral
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.utils import check_scalar

from labelgraph._base.types import Array, Matrix
from labelgraph.evaluation.unwrap import hierarchy_of
from labelgraph.graph import LabelGraph
from labelgraph.graph.ancestry import descendants, without_shortcuts
from labelgraph.inference.couplings import edge_measure, edge_weights
from labelgraph.plot.canvas import (
    ATTRACTS,
    FAINT,
    INK,
    MUTED,
    NEUTRAL,
    PALETTE,
    REPELS,
    SLATE,
    Sheet,
    widest,
)
from labelgraph.plot.explanation import Explanation, Routes, explanation
from labelgraph.plot.graph_layout.contents import weights_note
from labelgraph.plot.graph_layout.drawing import Drawing
from labelgraph.plot.graph_layout.subgraph import Excerpt
from labelgraph.plot.text import counted, short_names

_TOP, _COLUMN, _BARS, _TRELLIS = 30.0, 36.0, 220.0, 96.0
_ROW_HEIGHTS = np.array([21.0, 42.0])  # the least and the most
_MOST_EDGES = 24
_FEATURES, _LABELS = "#B4B9C2", PALETTE[2]


def explain(
    model: Any,
    x: Matrix,
    ax: Axes | None = None,
    *,
    k: int = 5,
    evidence: Any = None,
    constraints: Any = None,
    max_labels: int = 14,
) -> Axes:
    """Draw one row's marginals on the graph, its best sets, and where its log-odds come from.

    A chain model also gets a trellis with the greedy and the exact path.

    Parameters
    ----------
    model : fitted estimator
    x : one row of X
        A vector, a Series, or a matrix or DataFrame of one row.
    ax : matplotlib Axes, optional
        The drawing is scaled to fit it. By default a new figure is sized to fit the drawing.
    k : int, default=5
        How many label sets to show.
    evidence, constraints
        As in ``model.posterior``.
    max_labels : int, default=14
        Past this, the labels in the best sets are shown, and then the likeliest others.

    Returns
    -------
    matplotlib Axes
        Its ``child_axes`` are the graph, the sets, the log-odds and any trellis.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from labelgraph import CRF, make_graph_classification
    >>> X, Y = make_graph_classification(100, graph=4, return_X_y=True)
    >>> ax = explain(CRF().fit(X, Y), X[0], Figure().subplots(), k=3)
    >>> ax.child_axes[1].get_title()
    'The 3 best sets'
    """
    check_scalar(max_labels, "max_labels", Integral, min_val=1)
    found = explanation(model, x, k, evidence, constraints)
    shown = _most_relevant(found, max_labels)
    labels = found.potentials.graph.labels
    names = short_names(labels[label] for label in shown)
    taxonomy, columns = hierarchy_of(model), np.sort(shown)
    part = _excerpt(found, columns) if taxonomy is None else _of_taxonomy(taxonomy, found, columns)
    drawing = Drawing(part)

    graph_width, graph_height = drawing.size
    name_width, table_height = (
        widest(names),
        np.clip(graph_height - 62, *_ROW_HEIGHTS * max(len(shown), 3)),
    )
    sets_left, sets_width = graph_width + name_width + 16, _COLUMN * max(len(found.sets), 3)
    bars_left = sets_left + sets_width + 20
    width, upper = bars_left + _BARS + 24, _TOP + max(graph_height, table_height + 62)
    lower = _TRELLIS + 76 + 0.5 * name_width if found.routes else 0
    sheet = Sheet(ax, width, upper + lower, _caption(found, shown, part.is_taxonomy), names)

    drawing.on(sheet.panel(0, _TOP, graph_width, graph_height, "Marginals"))
    sets = sheet.panel(sets_left, _TOP, sets_width, table_height, _sets_title(found))
    sheet.name_rows(sets, names)
    _draw_sets(sheet, sets, found, shown)
    bars = sheet.panel(bars_left, _TOP, _BARS, table_height, "Where the log-odds come from")
    bars.set(ylim=sets.get_ylim(), yticks=[])
    sheet.legend(
        bars_left + _BARS / 2 - 10, _TOP + table_height + 46, _draw_split(sheet, bars, found, shown)
    )
    if found.routes:
        left = max(name_width, 50)
        trellis = sheet.panel(left, upper + 44, width - left - 24, _TRELLIS)
        sheet.text(
            width / 2, upper + 10, "Paths through the chain", ha="center", size=10 * sheet.scale
        )
        keys = _draw_trellis(
            sheet, trellis, found.routes, dict(zip(shown.tolist(), names, strict=True))
        )
        sheet.legend(width / 2, upper + 30, keys)
    return sheet.ax


def _most_relevant(found: Explanation, count: int) -> Array:
    """Return the labels to show, likeliest first."""
    sets = found.sets
    if found.routes:
        sets = np.vstack([sets, found.routes.greedy.values, found.routes.best.values])
    # Labels on which the sets differ matter most: without them, two sets would look the same.
    priority = found.marginals + sets.any(axis=0) + (sets != sets[0]).any(axis=0)
    kept = np.argsort(-priority, kind="stable")[:count]
    return kept[np.argsort(-found.marginals[kept], kind="stable")]


def _excerpt(found: Explanation, columns: Array) -> Excerpt:
    graph = found.potentials.graph
    n_edges, inside = len(graph.edge_index), np.isin(graph.edge_index, columns).all(axis=1)
    weights = edge_weights(graph.edge_index, found.potentials)[inside]
    # A strong edge between two labels that are surely off does nothing in this row.
    activity = np.sqrt(found.marginals[graph.edge_index[inside]].prod(axis=1))
    strongest = np.argsort(-np.abs(weights) * activity, kind="stable")[:_MOST_EDGES]
    caption = counted(len(strongest), n_edges, "edge")
    if len(strongest) < n_edges:
        caption += ": those that weigh most in this row"
    note = weights_note(edge_measure(found.potentials)) if len(weights) else ""
    return Excerpt(
        labels=[graph.labels[column] for column in columns],
        frequencies=None,
        edges=np.searchsorted(columns, graph.edge_index[inside][strongest]),
        weights=weights[strongest],
        cliques=[],
        directed=graph.directed,
        focus=None,
        caption=f"{caption}. {note}",
        marginals=found.marginals[columns],
    )


def _of_taxonomy(graph: LabelGraph, found: Explanation, columns: Array) -> Excerpt:
    """Join each of the labels to the nearest of them above it."""
    pairs = np.argwhere(
        descendants(graph.edge_index, graph.n_labels)[columns][:, columns].toarray()
    )
    edges = without_shortcuts(pairs[pairs[:, 0] != pairs[:, 1]], len(columns))
    return Excerpt(
        labels=[graph.labels[column] for column in columns],
        frequencies=None,
        edges=edges,
        weights=np.full(len(edges), np.nan),
        cliques=[],
        directed=True,
        focus=None,
        caption="An arrow runs from a parent to its child.",
        marginals=found.marginals[columns],
        is_taxonomy=True,
    )


def _sets_title(found: Explanation) -> str:
    if found.probabilities[0] < found.probabilities.max() * (1 - 1e-6):
        return "Predicted, then the best"
    title = f"The {len(found.sets)} best sets" if len(found.sets) > 1 else "The best set"
    return f"{title} found" if "top_k" in found.approximate else title


def _draw_sets(sheet: Sheet, panel: Axes, found: Explanation, shown: Array) -> None:
    sets = found.sets[:, shown]
    for value, colour in enumerate([FAINT, SLATE]):
        panel.plot(*np.nonzero(sets == value), "o", color=colour, mew=0, ms=11 * sheet.scale)
    probabilities = [f"{p:.3f}" if p >= 1e-3 else f"{p:.0e}" for p in found.probabilities]
    panel.set_xticks(range(len(sets)), probabilities)
    panel.set_xlim(-0.5, len(sets) - 0.5)
    panel.set_xlabel("probability", **sheet.type)
    panel.spines["left"].set_visible(False)


def _draw_split(
    sheet: Sheet, panel: Axes, found: Explanation, shown: Array
) -> dict[str, dict[str, Any]]:
    """Draw two bars and their sum for each label, and return the legend's keys."""
    rows, own, others = np.arange(len(shown)), found.from_features[shown], found.from_labels[shown]
    is_split = ~np.isnan(own)
    total = np.nan_to_num(own) + others
    diamond: dict[str, Any] = {"marker": "D", "ls": "", "color": INK, "mew": 0}
    panel.axvline(0, color=NEUTRAL, lw=0.8)
    panel.barh(rows - 0.18, np.where(np.isnan(total), np.nan, own), 0.36, color=_FEATURES)
    panel.barh(rows + 0.18, np.where(is_split, others, np.nan), 0.36, color=_LABELS)
    panel.plot(total, rows, ms=5 * sheet.scale, **diamond)
    for row in rows[np.isnan(total)]:
        panel.text(0, row, f" P(on) = {found.marginals[shown[row]]:.0f}", va="center", **sheet.type)
    ends = np.nan_to_num(np.r_[own, others, total])
    panel.set_xlim(1.08 * ends.min(initial=-1), 1.08 * ends.max(initial=0.5 - 0.25 * ends.min()))
    panel.set_xlabel("log-odds", **sheet.type)
    panel.spines["left"].set_visible(False)
    bars = {"features": _FEATURES, "other labels": _LABELS} if is_split.any() else {}
    keys = {name: {"color": colour, "marker": "s", "ls": ""} for name, colour in bars.items()}
    return {**keys, "total": {"ms": 5, **diamond}}


def _draw_trellis(
    sheet: Sheet, panel: Axes, routes: Routes, names: dict[int, str]
) -> dict[str, dict[str, Any]]:
    """Draw both paths over the labels that have names, and return the legend's keys."""
    order = [label for label in routes.order.tolist() if label in names]
    steps = np.arange(len(order))
    for level in np.zeros_like(steps), np.ones_like(steps), steps % 2, 1 - steps % 2:
        panel.plot(steps, level, "o-", color=FAINT, lw=sheet.scale, ms=6 * sheet.scale)
    keys = {}
    for name, route, colour, dashes, side in (
        ("exact" if routes.is_proved else "best found", routes.best, ATTRACTS, "-", 1),
        ("greedy", routes.greedy, REPELS, "--", -1),
    ):
        style: dict[str, Any] = {"color": colour, "ls": dashes, "lw": 2 * sheet.scale}
        values = route.values[order]
        panel.plot(steps, values + 0.04 * side, marker="o", ms=5 * sheet.scale, **style)
        keys[f"{name}: probability {route.probability:.3g}"] = style
        type_style = sheet.styled(color=colour, ha="center", va="center")
        type_style["bbox"] = {"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 0.5}
        for step, probability in enumerate([] if route.steps is None else route.steps[order]):
            panel.text(step, values[step] + 0.24 * side, f"{probability:.2f}", **type_style)
    sheet.name_columns(panel, [names[label] for label in order], rotation=30)
    panel.set(xlim=(-0.4, len(order) - 0.6), ylim=(-0.4, 1.4))
    panel.set_yticks([0, 1], ["off", "on"], color=MUTED)
    panel.tick_params(length=0)
    panel.spines[:].set_visible(False)
    return keys


def _caption(found: Explanation, shown: Array, is_taxonomy: bool) -> str:
    notes = []
    if len(shown) < len(found.marginals):
        hidden = np.delete(found.sets, shown, axis=1).any(axis=0).sum()
        rest = f"{hidden} more are on in these sets" if hidden else "the rest are off in these sets"
        notes.append(f"{counted(len(shown), len(found.marginals), 'label')}; {rest}.")
    if np.isnan(found.from_features[shown]).all():
        notes.append("This model scores whole sets, so a label's log-odds have no parts.")
    else:
        others = "all but its ancestors" if is_taxonomy else "all others"
        notes.append(
            f"The features' part is a label's log-odds with {others} off; the other labels, with "
            "any evidence, constraint or factor on the whole set, add the rest."
        )
    if found.routes and found.routes.best.steps is not None:
        notes.append("A number on a path is that step's probability, given the steps before.")
    elif found.routes:
        notes.append("Greedy decides the labels in the order of their columns.")
    for query, engine in found.approximate.items():
        what = "marginals" if query == "marginals" else "sets and their probabilities"
        notes.append(f"The {what} are approximate ({engine}).")
    return " ".join(notes)
