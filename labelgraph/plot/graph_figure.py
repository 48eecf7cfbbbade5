"""The picture of a label graph."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch
from matplotlib.path import Path

from labelgraph._base.types import Array
from labelgraph.plot.excerpt import Excerpt, excerpt
from labelgraph.plot.layout import Layout, arrange
from labelgraph.plot.text import font_for, shortened, width_of

# Blue and vermilion from Okabe and Ito's palette, which suits every common colour blindness.
ATTRACTS, REPELS, NEUTRAL = "#0072B2", "#D55E00", "#999999"
_NODE, _INK = "#3D4451", "#1A1A1A"
# Lengths are in points.
_NAME_GAP, _MARGIN, _FOOTER, _NARROWEST = 3.0, 12.0, 72.0, 420.0


def graph(
    model_or_graph: Any,
    ax: Axes | None = None,
    *,
    around: Hashable | None = None,
    max_labels: int = 60,
    max_edges: int = 100,
) -> Axes:
    """Draw a label graph.

    A chain is drawn in its order, a tree or sparse DAG in layers, cliques as square factors, and a
    dense graph as a ring of communities. For a fitted model, a node's area shows the label's
    frequency, and an edge's width and colour show the strength and sign of its coupling. A caption
    says what was left out.

    Parameters
    ----------
    model_or_graph : fitted estimator or LabelGraph
    ax : matplotlib Axes, optional
        The drawing is scaled to fit it. By default a new figure is sized to fit the drawing.
    around : label name, optional
        Show only this label and its neighbours.
    max_labels, max_edges : int
        Past these, only the strongest edges and their labels are shown.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from labelgraph.graph import LabelGraph
    >>> ax = graph(LabelGraph.chain(1000), Figure().subplots(), around=7)
    >>> print(ax.texts[-1].get_text())
    3 of 1,000 labels, 2 of 999 edges: the neighbourhood of the label in bold
    """
    part = excerpt(model_or_graph, around, max_labels, max_edges)
    is_small = len(part.labels) <= 16
    font_size, largest_radius = (10.0, 11.0) if is_small else (8.5, 7.0)
    names = [shortened(label) for label in part.labels]
    font = font_for(names, font_size)
    # The allowance covers bold type and hinting.
    widths = 1.12 * np.array([width_of(name, font) for name in names])
    radii = _radii(part.frequencies, len(names), largest_radius)
    row_height = 2 * largest_radius + font_size + _NAME_GAP + (10 if is_small else 0)
    layout = arrange(part, widths, row_height)

    ax, scale = _framed(ax, *_bounds(layout, part.edges, radii, widths, font_size))
    _draw_edges(ax, part, layout, radii, scale)
    _draw_factors(ax, part, layout, scale)
    x, y = layout.nodes.T
    ax.scatter(x, y, s=(2 * radii * scale) ** 2, c=_NODE, linewidths=0, zorder=3)
    font.set_size(font_size * scale)
    _draw_names(ax, names, part.focus, layout, radii, font)
    _draw_footer(ax, part, radii, scale)
    return ax


def _radii(frequencies: Array | None, n_labels: int, largest: float) -> Array:
    if frequencies is None or not frequencies.any():
        return np.full(n_labels, 0.6 * largest)
    return np.maximum(largest * np.sqrt(frequencies / frequencies.max()), 1.5)


def _line_widths(weights: Array) -> Array:
    strengths = np.abs(weights)
    strongest = strengths[np.isfinite(strengths)].max(initial=0) or 1.0
    widest = 5.0 if len(weights) <= 30 else 3.5
    return np.nan_to_num(0.3 + widest * np.minimum(strengths / strongest, 1), nan=1.1)


def _bounds(
    layout: Layout, edges: Array, radii: Array, widths: Array, font_size: float
) -> tuple[Array, Array]:
    """Return the lower left and upper right corners of the drawing with its footer."""
    anchors = layout.nodes + layout.sides * (radii + _NAME_GAP)[:, None]
    if layout.radial_names:
        names = [anchors + layout.sides * widths[:, None]]
    else:
        half = np.column_stack([widths, np.full_like(widths, font_size)]) / 2
        names = [anchors + (_leaning(layout.sides) + corner) * half for corner in (-1, 1)]
    curve_middles = (layout.bends + layout.nodes[edges].mean(axis=1)) / 2
    discs = [layout.nodes + sign * radii[:, None] for sign in (-1, 1)]
    points = np.vstack([*names, *discs, curve_middles])
    low, high = points.min(axis=0) - _MARGIN, points.max(axis=0) + _MARGIN
    spare = max(_NARROWEST - (high - low)[0], 0) / 2
    return low - (spare, _FOOTER), high + np.array([spare, 0])


def _leaning(sides: Array) -> Array:
    """Return -1, 0 or 1 on each axis: the way that an upright name extends from its anchor."""
    return np.where(np.abs(sides) > 0.15, np.sign(sides), 0).astype(int)


def _framed(ax: Axes | None, low: Array, high: Array) -> tuple[Axes, float]:
    """Return axes that show the box, and the factor by which the drawing is scaled in them."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=tuple((high - low) / 72), layout="none").add_axes((0, 0, 1, 1))
    room = np.array(ax.bbox.size) * 72 / ax.figure.dpi
    scale = min(*(room / (high - low)), 1.4)
    spare = (room / scale - (high - low)) / 2
    ax.set_xlim(low[0] - spare[0], high[0] + spare[0])
    ax.set_ylim(low[1] - spare[1], high[1] + spare[1])
    ax.set_aspect("equal")
    ax.set_axis_off()
    return ax, float(scale)


def _draw_edges(ax: Axes, part: Excerpt, layout: Layout, radii: Array, scale: float) -> None:
    colours = np.select([part.weights > 0, part.weights < 0], [ATTRACTS, REPELS], NEUTRAL)
    line_widths = _line_widths(part.weights)
    for edge in reversed(range(len(part.edges))):  # the strongest end up on top
        a, b = part.edges[edge]
        if np.isnan(part.weights[edge]) and any({a, b} <= set(scope) for scope in part.cliques):
            continue  # the clique's factor stands for this edge
        start, bend, end = layout.nodes[a], layout.bends[edge], layout.nodes[b]
        if part.directed:
            approach = (end - bend) / np.linalg.norm(end - bend)
            end = end - approach * (radii[b] + 0.5)
        patch = FancyArrowPatch(
            path=Path([start, bend, end], [Path.MOVETO, Path.CURVE3, Path.CURVE3]),
            arrowstyle="-|>" if part.directed else "-",
            mutation_scale=(8 + line_widths[edge]) * scale,
            linewidth=line_widths[edge] * scale,
            color=colours[edge],
            alpha=0.85,
            joinstyle="miter",
            capstyle="butt",
        )
        ax.add_artist(patch)


def _draw_factors(ax: Axes, part: Excerpt, layout: Layout, scale: float) -> None:
    spokes = [
        np.array([factor, layout.nodes[label]])
        for factor, scope in zip(layout.factors, part.cliques, strict=True)
        for label in scope
    ]
    if spokes:
        ax.add_collection(LineCollection(spokes, colors=NEUTRAL, linewidths=scale, zorder=0.5))
        ax.plot(*layout.factors.T, "s", ms=7 * scale, mfc="white", mec=_NODE, mew=scale)


def _draw_names(
    ax: Axes,
    names: list[str],
    focus: int | None,
    layout: Layout,
    radii: Array,
    font: FontProperties,
) -> None:
    for label, (name, side) in enumerate(zip(names, layout.sides, strict=True)):
        across, up = _leaning(side)
        rotation = 0.0
        if layout.radial_names:
            across, up = (1 if side[0] >= 0 else -1), 0
            rotation = np.degrees(np.arctan2(across * side[1], across * side[0]))
        x, y = layout.nodes[label] + side * (radii[label] + _NAME_GAP)
        text = ax.text(
            x,
            y,
            name,
            fontproperties=font,
            color=_INK,
            ha=("center", "left", "right")[across],
            va=("center", "bottom", "top")[up],
            rotation=rotation,
            rotation_mode="anchor",
            bbox={"facecolor": "white", "alpha": 0.75, "linewidth": 0, "pad": 0.5},
            parse_math=False,
            usetex=False,
        )
        if label == focus:
            text.set_fontweight("bold")


def _draw_footer(ax: Axes, part: Excerpt, radii: Array, scale: float) -> None:
    """Draw the legend, whose sizes are those of real edges and nodes, and the caption."""
    keys: list[Line2D] = []

    def add(label: str, **style: Any) -> None:
        keys.append(Line2D([], [], label=label, solid_capstyle="butt", **style))

    known = np.flatnonzero(np.isfinite(part.weights))
    if len(known):
        add("attracts", color=ATTRACTS, linewidth=2.5 * scale)
        add("repels", color=REPELS, linewidth=2.5 * scale)
        strengths, line_widths = np.abs(part.weights), _line_widths(part.weights)
        for edge in known[_extremes(strengths[known])]:
            label = f"|log-odds| {strengths[edge]:.3g}"
            add(label, color=NEUTRAL, linewidth=line_widths[edge] * scale)
    if part.frequencies is not None:
        for node in _extremes(part.frequencies):
            label = f"in {100 * part.frequencies[node]:.3g}% of rows"
            add(label, color=_NODE, marker="o", ls="", mew=0, ms=2 * radii[node] * scale)
    if part.cliques:
        add("clique", marker="s", ls="", ms=7 * scale, mfc="white", mec=_NODE)

    middle, bottom = sum(ax.get_xlim()) / 2, ax.get_ylim()[0]
    if keys:
        ax.legend(
            handles=keys,
            ncols=(len(keys) + 1) // 2,
            loc="center",
            bbox_to_anchor=(middle, bottom + 0.64 * _FOOTER),
            bbox_transform=ax.transData,
            frameon=False,
            fontsize=8.5 * scale,
            labelspacing=1.8,
            handlelength=2.6,
            labelcolor=_INK,
        )
    ax.text(middle, bottom + 6, part.caption, ha="center", fontsize=8.5 * scale, color="#555555")


def _extremes(values: Array) -> list[int]:
    """Return the positions of the smallest and largest value, or one if they are equal."""
    return list(dict.fromkeys([int(values.argmin()), int(values.argmax())]))
