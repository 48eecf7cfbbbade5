"""Drawing part of a label graph: its labels, edges, factors and key."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PatchCollection
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch
from matplotlib.path import Path

from labelgraph._base.types import Array
from labelgraph.plot.canvas import (
    ATTRACTS,
    INK,
    LINE_HEIGHT,
    MUTED,
    NEUTRAL,
    REPELS,
    SLATE,
    TYPE_SIZE,
    framed,
    make_room,
    wrapped,
)
from labelgraph.plot.graph_layout.static import Layout, arrange, on_islands
from labelgraph.plot.graph_layout.subgraph import FEW_LABELS, Excerpt
from labelgraph.plot.graph_layout.taxonomy import last_levels
from labelgraph.plot.text import LONGEST_NAME, PLAIN, font_for, short_names, shortened, width_of

_SHADES = LinearSegmentedColormap.from_list("shades", ["white", SLATE])
#: The communities' colours are pale, so that black type stays clear on them.
_TINTS = "#C9DDF1", "#FBF1B4", "#B9E4D6", "#FFD5DD", "#E1E9AE", "#F8CFC2", "#D3F0FF", "#E3D3EE"
# Lengths are in points.
_NAME_GAP, _MARGIN, _FOOTER, _NARROWEST = 3.0, 12.0, 60.0, 420.0
_BOX_HEIGHT, _WIDEST = 14.0, 700.0


class Drawing:
    """An excerpt that has been laid out, so that its size is known before it is drawn."""

    low: Array
    high: Array

    def __init__(self, part: Excerpt, room: float = np.inf) -> None:
        """Labels go on islands if they are many, or if they would not fit in ``room``."""
        self.part, self.room = part, room
        is_small = len(part.labels) <= FEW_LABELS and room >= _NARROWEST
        has_islands = part.is_residual and len(part.labels) > FEW_LABELS
        if not has_islands:
            self._by_structure(*((10.0, 11.0) if is_small else (TYPE_SIZE, 7.0)))
        if has_islands or (self.size[0] > room and not part.is_taxonomy):
            self._by_community()
        spare = max(min(_NARROWEST, room) - self.size[0], 0) / 2
        self.low, self.high = self.low - (spare, 0), self.high + np.array([spare, 0])
        self.caption = wrapped(self.part.caption, self.size[0] - 2 * _MARGIN)
        self.footer = _FOOTER * (1 if self.size[0] >= _NARROWEST - 1 else 1.2)
        self.low[1] -= LINE_HEIGHT * len(self.caption) + self.footer

    def _measure_names(self, font_size: float) -> Array:
        """Choose the names and their font, and return their widths."""
        part, longest = self.part, int(min(self.room / 11, LONGEST_NAME))
        self.names = short_names(part.labels, longest)
        if part.is_taxonomy:
            self.names = [shortened(name, longest) for name in last_levels(part.labels, part.edges)]
        if part.marginals is not None:
            self.names = list(map("{}  {:.2f}".format, self.names, part.marginals))
        self.font = font_for(self.names, font_size)
        # The allowance covers bold type and hinting.
        return 1.12 * np.array([width_of(name, self.font) for name in self.names])

    def _by_structure(self, font_size: float, largest_radius: float) -> None:
        part, widths = self.part, self._measure_names(font_size)
        self.radii = _radii(part, largest_radius)
        row_height = 2 * largest_radius + font_size + _NAME_GAP + 10 * (font_size > TYPE_SIZE)
        self.layout = arrange(part, widths, row_height, self.room - 2 * _MARGIN)
        self.low, self.high = _bounds(self.layout, part.edges, self.radii, widths, font_size)

    def _by_community(self) -> None:
        if self.part.cliques:
            caption = f"{self.part.caption.rstrip('.')}. The cliques' factors are not drawn."
            self.part = replace(self.part, cliques=[], caption=caption)
        self.radii = _radii(self.part, 4.5)
        widths = self._measure_names(TYPE_SIZE) / 1.06 + 2 * self.radii + 3 * _NAME_GAP
        boxes = np.column_stack([widths, np.full_like(widths, _BOX_HEIGHT)])
        self.layout = on_islands(self.part, boxes, min(self.room, _WIDEST) - _MARGIN)
        self.low = (self.layout.nodes - boxes / 2).min(axis=0) - _MARGIN / 2
        self.high = (self.layout.nodes + boxes / 2).max(axis=0) + _MARGIN / 2

    @property
    def size(self) -> Array:
        """The width and height in points."""
        return self.high - self.low

    def on(self, ax: Axes | None) -> Axes:
        """Draw on these axes, or on a new figure."""
        part, layout, radii = self.part, self.layout, self.radii
        if ax is not None:
            make_room(ax, *self.size)
        ax, scale = framed(ax, self.low, self.high)
        _draw_edges(ax, part, layout, radii, scale)
        _draw_factors(ax, part, layout, scale)
        if layout.boxes is not None:
            _draw_boxes(ax, part, layout.nodes, layout.boxes, scale)
            shifts = layout.boxes[:, 0] / 2 - radii - _NAME_GAP
            layout = replace(layout, nodes=layout.nodes - np.outer(shifts, (1, 0)))
        fills: Any = SLATE if part.marginals is None else _SHADES(part.marginals)
        outline = 0 if part.marginals is None else scale
        if _has_groups(part):
            fills, outline = np.where(np.isnan(np.asarray(part.frequencies)), "white", SLATE), scale
        x, y = layout.nodes.T
        ax.scatter(x, y, (2 * radii * scale) ** 2, fills, lw=outline, ec=SLATE, zorder=3)
        font = self.font.copy()
        font.set_size(font.get_size() * scale)
        _draw_names(ax, self.names, part.focus, layout, radii, font)
        _draw_footer(ax, part, radii, scale, self.caption, self.low[1], self.footer)
        return ax


def _radii(part: Excerpt, largest: float) -> Array:
    if part.frequencies is None or not (part.frequencies > 0).any():
        return np.full(len(part.labels), (0.6 if part.marginals is None else 0.9) * largest)
    shares = np.nan_to_num(part.frequencies / np.nanmax(part.frequencies), nan=0.25)
    return np.maximum(largest * np.sqrt(shares), 1.5)


def _has_groups(part: Excerpt) -> bool:
    return part.frequencies is not None and bool(np.isnan(part.frequencies).any())


def _line_widths(weights: Array) -> Array:
    strengths = np.abs(weights)
    strongest = strengths[np.isfinite(strengths)].max(initial=0) or 1.0
    shares = np.minimum(strengths / strongest, 1)
    widest = np.clip(75 / max(np.nansum(shares), 1), 1.5, 5.0)  # many strong edges share the ink
    return np.nan_to_num(0.3 + widest * shares, nan=1.1)


def _bounds(
    layout: Layout, edges: Array, radii: Array, widths: Array, font_size: float
) -> tuple[Array, Array]:
    """Return the lower left and upper right corners of the drawing."""
    anchors = layout.nodes + layout.sides * (radii + _NAME_GAP)[:, None]
    if layout.radial_names:
        names = [anchors + layout.sides * widths[:, None]]
    else:
        half = np.column_stack([widths, np.full_like(widths, font_size)]) / 2
        names = [anchors + (_leaning(layout.sides) + corner) * half for corner in (-1, 1)]
    curve_middles = (layout.bends + layout.nodes[edges].mean(axis=1)) / 2
    discs = [layout.nodes + sign * radii[:, None] for sign in (-1, 1)]
    points = np.vstack([*names, *discs, curve_middles])
    return points.min(axis=0) - _MARGIN, points.max(axis=0) + _MARGIN


def _leaning(sides: Array) -> Array:
    """Return -1, 0 or 1 on each axis: the way that an upright name extends from its anchor."""
    return np.where(np.abs(sides) > 0.15, np.sign(sides), 0).astype(int)


def _draw_edges(ax: Axes, part: Excerpt, layout: Layout, radii: Array, scale: float) -> None:
    colours = np.select([part.weights > 0, part.weights < 0], [ATTRACTS, REPELS], NEUTRAL)
    line_widths = _line_widths(part.weights)
    # In a crowd the weak edges fade, so that the strong ones can be followed.
    faintest = 0.85 if len(part.edges) <= 30 else 0.2
    opacities = np.interp(line_widths / line_widths.max(initial=1), [0, 0.6], [faintest, 0.85])
    for edge in reversed(range(len(part.edges))):  # the strongest end up on top
        a, b = part.edges[edge]
        if np.isnan(part.weights[edge]) and any({a, b} <= set(scope) for scope in part.cliques):
            continue  # the clique's factor stands for this edge
        start, bend, end = layout.nodes[a], layout.bends[edge], layout.nodes[b]
        if part.directed:
            approach = (end - bend) / np.linalg.norm(end - bend)
            reach = radii[b]
            if layout.boxes is not None:
                reach = (layout.boxes[b] / 2 / np.abs(approach).clip(1e-9)).min()
            end = end - approach * (reach + 0.5)
        is_elbow = layout.elbows is not None and layout.elbows[edge]
        codes = [Path.MOVETO, Path.CURVE3, Path.CURVE3]
        path = Path([start, bend, end], codes)
        if is_elbow:  # an arrow's head needs a curve, so this one is straight
            path = Path([start, bend, (bend + end) / 2, end], [codes[0], Path.LINETO, *codes[1:]])
        patch = FancyArrowPatch(
            path=path,
            linestyle="--" if part.is_taxonomy and not is_elbow else "-",
            arrowstyle="-|>" if part.directed else "-",
            mutation_scale=(8 + line_widths[edge]) * scale,
            linewidth=line_widths[edge] * scale,
            color=colours[edge],
            alpha=1.0 if is_elbow else opacities[edge],
            joinstyle="miter",
            capstyle="butt",
        )
        ax.add_artist(patch)


def _draw_boxes(ax: Axes, part: Excerpt, centres: Array, sizes: Array, scale: float) -> None:
    """Give each label a box in its community's colour."""
    boxes = [
        FancyBboxPatch(centre - size / 2, size[0], size[1], "round,pad=0,rounding_size=5")
        for centre, size in zip(centres, sizes, strict=True)
    ]
    fills = [_TINTS[group % len(_TINTS)] if group >= 0 else "white" for group in part.communities]
    ax.add_collection(PatchCollection(boxes, fc=fills, ec=NEUTRAL, lw=0.4 * scale, zorder=2))


def _draw_factors(ax: Axes, part: Excerpt, layout: Layout, scale: float) -> None:
    spokes = [
        np.array([factor, layout.nodes[label]])
        for factor, scope in zip(layout.factors, part.cliques, strict=True)
        for label in scope
    ]
    if spokes:
        width = scale * (1.0 if len(spokes) <= 30 else 0.5)
        ax.add_collection(LineCollection(spokes, colors=NEUTRAL, linewidths=width, zorder=0.5))
        ax.plot(*layout.factors.T, "s", ms=7 * scale, mfc="white", mec=SLATE, mew=scale)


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
            color=INK,
            ha=("center", "left", "right")[across],
            va=("center", "bottom", "top")[up],
            rotation=rotation,
            rotation_mode="anchor",
            bbox={"facecolor": "white", "alpha": 0.75, "linewidth": 0, "pad": 0.5}
            if layout.boxes is None
            else None,
            **PLAIN,
        )
        if label == focus:
            text.set_fontweight("bold")


def _draw_footer(
    ax: Axes,
    part: Excerpt,
    radii: Array,
    scale: float,
    caption: list[str],
    bottom: float,
    height: float,
) -> None:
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
    if part.frequencies is not None and len(labels := np.flatnonzero(part.frequencies >= 0)):
        for node in labels[_extremes(part.frequencies[labels])]:
            label = f"in {100 * part.frequencies[node]:.3g}% of rows"
            add(label, color=SLATE, marker="o", ls="", mew=0, ms=2 * radii[node] * scale)
    if part.marginals is not None:
        for probability, fill in enumerate(["white", SLATE]):
            add(f"P(on) = {probability}", marker="o", ls="", ms=11 * scale, mfc=fill, mec=SLATE)
    if _has_groups(part):
        add("a group, not a label", marker="o", ls="", ms=8 * scale, mfc="white", mec=SLATE)
    if part.is_taxonomy and len(np.unique(part.edges[:, 1])) < len(part.edges):
        add("from a further parent", color=NEUTRAL, linewidth=scale, ls="--")
    if part.cliques:
        add("clique", marker="s", ls="", ms=7 * scale, mfc="white", mec=SLATE)

    middle = sum(ax.get_xlim()) / 2
    if keys:
        ax.legend(
            handles=keys,
            ncols=2 if height > _FOOTER else (len(keys) + 1) // 2,
            loc="center",
            bbox_to_anchor=(middle, bottom + LINE_HEIGHT * len(caption) + 0.58 * height),
            bbox_transform=ax.transData,
            frameon=False,
            fontsize=TYPE_SIZE * scale,
            labelspacing=0.8 if height > _FOOTER else 1.8,
            handlelength=2.6,
            labelcolor=INK,
        )
    style = {"fontsize": TYPE_SIZE * scale, "color": MUTED, "gid": "caption", **PLAIN}
    ax.text(middle, bottom + 6, "\n".join(caption), ha="center", **style)


def _extremes(values: Array) -> list[int]:
    """Return the positions of the smallest and largest value, or one if they are equal."""
    return list(dict.fromkeys([int(values.argmin()), int(values.argmax())]))
