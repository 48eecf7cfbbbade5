"""Why one row gets its label set."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from sklearn.utils import check_scalar

from labelgraph._base.types import Array, Matrix
from labelgraph.evaluation.unwrap import final_estimator, has_posterior, hierarchy_of
from labelgraph.explanation.explain import explain_row
from labelgraph.explanation.row import Row
from labelgraph.explanation.summary import lines_by_label
from labelgraph.graph import LabelGraph
from labelgraph.graph.ancestry import descendants, without_shortcuts
from labelgraph.inference.couplings import edge_measure, edge_weights
from labelgraph.plot.canvas import (
    ATTRACTS,
    FAINT,
    MUTED,
    REPELS,
    SLATE,
    TYPE_SIZE,
    Sheet,
    longest_name,
    more_for_legend,
    room_of,
    widest,
)
from labelgraph.plot.explanation import Explanation, Routes, explanation
from labelgraph.plot.figures.reasons import Reasons, Scale
from labelgraph.plot.graph_layout.contents import weights_note
from labelgraph.plot.graph_layout.drawing import Drawing
from labelgraph.plot.graph_layout.subgraph import Excerpt
from labelgraph.plot.text import counted, font_for, short_names

_TOP, _COLUMN, _TRELLIS, _MARGIN, _GAP = 30.0, 36.0, 96.0, 12.0, 26.0
#: The usual width of one label's reasons, and how many labels get them unless they are named.
_REASONS, _MOST_EXPLAINED = 250.0, 3
_ROW_HEIGHTS = np.array([17.0, 42.0])  # the least and the most
_MOST_EDGES = 24


def explain(
    model: Any,
    x: Matrix,
    ax: Axes | None = None,
    *,
    labels: Any = None,
    k: int = 5,
    evidence: Any = None,
    constraints: Any = None,
    background: Any = None,
    max_labels: int = 14,
) -> Axes:
    """Draw why one row gets its labels: the words or columns that moved them, and its best sets.

    Each explained label shows the text with its words marked, and the largest contributions of
    :func:`labelgraph.explain`. Below are the marginals on the graph and the best sets. A chain
    model also gets a trellis with the greedy and the exact path.

    Parameters
    ----------
    model : fitted estimator
    x : one row of X
        A text, a vector, a Series, a dict, or a matrix or DataFrame of one row.
    ax : matplotlib Axes, optional
        The drawing is fitted to it. By default a new figure is sized to fit the drawing.
    labels : list of label names, optional
        Those to explain. By default up to three: the predicted ones, and then the likeliest.
    k : int, default=5
        How many label sets to show. With 0, only the reasons are drawn.
    evidence, constraints, background
        As in :func:`labelgraph.explain`.
    max_labels : int, default=14
        Past this, the graph and the sets show the labels in the best sets, and then the likeliest.

    Returns
    -------
    matplotlib Axes
        Its ``child_axes`` are the graph, the sets, each explained label's bars, and any trellis.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from labelgraph import CRF, make_graph_classification
    >>> X, Y = make_graph_classification(100, graph=4, return_X_y=True)
    >>> ax = explain(CRF().fit(X, Y), X[0], Figure((10, 8)).subplots(), k=3)
    >>> ax.child_axes[1].get_title()
    'The 3 best sets'
    """
    check_scalar(max_labels, "max_labels", Integral, min_val=1)
    check_scalar(k, "k", Integral, min_val=0)
    row = Row(model, x, background)
    table = explain_row(row, labels, evidence, constraints)
    return draw_explanation(
        row, table, labels is not None, ax, k, evidence, constraints, max_labels
    )


def draw_explanation(
    row: Row,
    table: pd.DataFrame,
    are_named: bool = False,
    ax: Axes | None = None,
    k: int = 5,
    evidence: Any = None,
    constraints: Any = None,
    max_labels: int = 14,
) -> Axes:
    """Draw a row's table of contributions, as :func:`explain` does."""
    room, model, sets = room_of(ax), row.model, None
    explained = lines_by_label(table, are_named)[: None if are_named else _MOST_EXPLAINED]
    caption = _reasons_caption(row, table, len(explained))
    if k and has_posterior(model) and not getattr(final_estimator(model), "has_shortlist", False):
        found = explanation(model, row.whole, k, evidence, constraints)
        sets = _BestSets(found, hierarchy_of(model), max_labels, room)
        caption = f"{caption} {sets.caption}"

    n_columns = int(np.clip(min(room, 4 * _REASONS) // (_REASONS - 20), 1, len(explained)))
    width = min(max(n_columns * (_REASONS + _GAP), sets.width if sets else 340), room)
    step = min((width - 2 * _MARGIN + _GAP) / n_columns, 1.6 * _REASONS)
    cards = [Reasons(lines, row, step - _GAP, longest_name(1.2 * step)) for lines in explained]
    texts = [text for card in cards for text in card.texts]
    font = font_for(texts, TYPE_SIZE)
    heights = [card.lay_out(font) + 16 for card in cards]
    tops = np.cumsum(
        [8, *(max(heights[i : i + n_columns]) for i in range(0, len(cards), n_columns))]
    )
    height = tops[-1] + (sets.height(width) if sets else 0)
    sheet = Sheet(ax, width, height, caption, texts + (sets.names if sets else []))
    if sets:
        sets.draw(sheet, tops[-1])
    left, scale = (width - n_columns * step + _GAP) / 2, Scale.of(cards)
    for place, card in enumerate(cards):
        line, column = divmod(place, n_columns)
        card.draw(sheet, left + column * step, tops[line], scale)
    if sets and sets.found.routes:
        sets.draw_routes(sheet, sets.found.routes, tops[-1])
    return sheet.ax


def _reasons_caption(row: Row, table: pd.DataFrame, n_shown: int) -> str:
    caption = (
        "Bars are in log-odds, and lead from the base rate to the probability. Blue raises a "
        "label, and orange lowers it. A hollow bar comes from other labels."
    )
    if (table["kind"] == "column").any():
        caption += f" Columns count from the {row.reference}."
    if (n_more := table["label"][table["predicted"]].nunique() - n_shown) > 0:
        caption += f" Not shown: the reasons for {counted(n_more, n_more, 'more predicted label')}."
    return caption


class _BestSets:
    """The graph, the table of the best sets and any trellis, laid out within some room."""

    def __init__(self, found: Explanation, taxonomy: Any, max_labels: int, room: float) -> None:
        self.found, self.shown = found, _most_relevant(found, max_labels)
        labels, columns = found.potentials.graph.labels, np.sort(self.shown)
        self.names = short_names((labels[label] for label in self.shown), longest_name(room))
        self.name_width = widest(self.names) + 16
        # Each set has a column, and those that do not fit are left out.
        n_sets = int(min(len(found.sets), max((room - self.name_width) // _COLUMN, 2)))
        self.found = replace(
            found, sets=found.sets[:n_sets], probabilities=found.probabilities[:n_sets]
        )
        self.table_width = self.name_width + _COLUMN * max(n_sets, 3)
        part = (
            _excerpt(found, columns) if taxonomy is None else _of_taxonomy(taxonomy, found, columns)
        )
        drawing = Drawing(part)
        self.is_beside = drawing.size[0] + self.table_width + 24 <= room
        self.drawing = drawing if drawing.size[0] <= room else None
        self.graph_size = drawing.size if self.drawing else np.zeros(2)
        beside = self.graph_size[1] - 32 if self.is_beside else 0
        self.table_height = np.clip(beside, *_ROW_HEIGHTS * max(len(self.shown), 3))
        widths = self.graph_size[0], self.table_width + 24
        self.width = min(sum(widths) if self.is_beside else max(*widths, 340), room)
        self.table_top = _TOP + (
            0 if self.is_beside or not self.drawing else self.graph_size[1] + _TOP
        )
        self.bottom = max(_TOP + self.graph_size[1], self.table_top + self.table_height + 36)
        self.caption = _caption(self.found, self.shown)
        if not self.drawing:
            self.caption += " The graph is left out for lack of width."

    def height(self, width: float) -> float:
        routes = self.found.routes
        if not routes:
            return self.bottom
        below = 16 if _fit_side_by_side(self.names, width) else self.name_width
        return self.bottom + _TRELLIS + 50 + below + more_for_legend(_route_names(routes), width)

    def draw(self, sheet: Sheet, top: float) -> None:
        graph_width, graph_height = self.graph_size
        beside = graph_width if self.is_beside else 0
        left = (sheet.width - beside - self.table_width) / 2
        if self.drawing:
            start = left if self.is_beside else (sheet.width - graph_width) / 2
            self.drawing.on(sheet.panel(start, top + _TOP, graph_width, graph_height, "Marginals"))
        size = self.table_width - self.name_width, self.table_height
        corner = left + beside + self.name_width - 6, top + self.table_top
        panel = sheet.panel(*corner, *size, _sets_title(self.found))
        sheet.name_rows(panel, self.names)
        _draw_sets(sheet, panel, self.found, self.shown)

    def draw_routes(self, sheet: Sheet, routes: Routes, top: float) -> None:
        top, width = top + self.bottom, sheet.width
        sheet.text(
            width / 2, top + 10, "Paths through the chain", ha="center", size=10 * sheet.scale
        )
        more = more_for_legend(_route_names(routes), width)
        panel = sheet.panel(36, top + 44 + more, width - 48, _TRELLIS)
        names = dict(zip(self.shown.tolist(), self.names, strict=True))
        sheet.legend(width / 2, top + 30, _draw_trellis(sheet, panel, routes, names))


def _most_relevant(found: Explanation, count: int) -> Array:
    """Return the labels to show, likeliest first."""
    sets = found.sets
    if found.routes:
        sets = np.vstack([sets, found.routes.greedy.values, found.routes.best.values])
    # Labels on which the sets differ matter most: without them, two sets would look the same.
    priority = found.marginals + sets.any(axis=0) + (sets != sets[0]).any(axis=0)
    kept = np.argsort(-priority, kind="stable")[:count]
    if count < len(priority):  # a selection has no use for labels that are surely off
        kept = kept[: max(np.count_nonzero(priority >= 0.02), 3)]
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


def _fit_side_by_side(names: list[str], width: float) -> bool:
    return len(names) * (widest(names) + 12) < width - 48


def _route_names(routes: Routes) -> list[str]:
    named = ("exact" if routes.is_proved else "best found", routes.best), ("greedy", routes.greedy)
    return [f"{name}: probability {route.probability:.3g}" for name, route in named]


def _draw_trellis(
    sheet: Sheet, panel: Axes, routes: Routes, names: dict[int, str]
) -> dict[str, dict[str, Any]]:
    """Draw both paths over the labels that have names, and return the legend's keys."""
    order = [label for label in routes.order.tolist() if label in names]
    steps = np.arange(len(order))
    for level in np.zeros_like(steps), np.ones_like(steps), steps % 2, 1 - steps % 2:
        panel.plot(steps, level, "o-", color=FAINT, lw=sheet.scale, ms=6 * sheet.scale)
    keys = {}
    has_room = sheet.width > 48 + 26 * len(order)  # for a number at each step
    looks = (routes.best, ATTRACTS, "-", 1), (routes.greedy, REPELS, "--", -1)
    for name, (route, colour, dashes, side) in zip(_route_names(routes), looks, strict=True):
        style: dict[str, Any] = {"color": colour, "ls": dashes, "lw": 2 * sheet.scale}
        values = route.values[order]
        panel.plot(steps, values + 0.04 * side, marker="o", ms=5 * sheet.scale, **style)
        keys[name] = style
        type_style = sheet.styled(color=colour, ha="center", va="center")
        type_style["bbox"] = {"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 0.5}
        for step, probability in enumerate(
            route.steps[order] if route.steps is not None and has_room else []
        ):
            panel.text(step, values[step] + 0.24 * side, f"{probability:.2f}", **type_style)
    along = [names[label] for label in order]
    if _fit_side_by_side(along, sheet.width):
        panel.set_xticks(steps, along, **sheet.type)
    else:
        sheet.name_columns(panel, along)
    panel.set(xlim=(-0.4, len(order) - 0.6), ylim=(-0.4, 1.4))
    panel.set_yticks([0, 1], ["off", "on"], color=MUTED)
    panel.tick_params(length=0)
    panel.spines[:].set_visible(False)
    return keys


def _caption(found: Explanation, shown: Array) -> str:
    notes = []
    if len(shown) < len(found.marginals):
        hidden = np.delete(found.sets, shown, axis=1).any(axis=0).sum()
        rest = f"{hidden} more are on in these sets" if hidden else "the rest are off in these sets"
        notes.append(f"{counted(len(shown), len(found.marginals), 'label')}; {rest}.")
    if found.routes and found.routes.best.steps is not None:
        notes.append("A number on a path is that step's probability, given the steps before.")
    elif found.routes:
        notes.append("Greedy decides the labels in the order of their columns.")
    for query, engine in found.approximate.items():
        what = "marginals" if query == "marginals" else "sets and their probabilities"
        notes.append(f"The {what} are approximate ({engine}).")
    return " ".join(notes)
