"""Placing labels to suit a graph's structure.

Lengths are in points, and every layout leaves room for the names, so that nothing overlaps.
"""

import math
from dataclasses import dataclass, field

import networkx as nx
import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from labelgraph._base.types import Array
from labelgraph.plot.graph_layout.islands import detours, islands
from labelgraph.plot.graph_layout.subgraph import FEW_LABELS, Excerpt
from labelgraph.plot.graph_layout.taxonomy import outline

_PAGE = 960.0  # a layered drawing wider or taller than this becomes a ring


@dataclass(frozen=True)
class Layout:
    """Where everything goes."""

    nodes: Array  # (L, 2)
    sides: Array  # (L, 2), the unit vector from each node to its name
    bends: Array  # (E, 2), the control point of each edge's quadratic curve
    radial_names: bool = False
    factors: Array = field(default_factory=lambda: np.empty((0, 2)))
    #: (E,), in an outline: the edges that turn a corner at their control point.
    elbows: Array | None = None
    #: (L, 2), on islands: the size of the box that holds each node and its name.
    boxes: Array | None = None


def arrange(part: Excerpt, widths: Array, row_height: float, width: float = np.inf) -> Layout:
    """Lay out a chain in rows, a tree or sparse DAG in layers, and anything else on a ring."""
    if part.is_taxonomy:
        return _indented(part, widths, row_height, width)
    g = nx.DiGraph() if part.directed else nx.Graph()
    g.add_nodes_from(range(len(part.labels)))
    strengths = np.abs(np.nan_to_num(part.weights, nan=1.0, posinf=1.0, neginf=1.0)) + 1e-9
    g.add_weighted_edges_from(zip(*part.edges.T.tolist(), strengths.tolist(), strict=True))

    if not part.cliques:
        if not g.edges:
            return _rows(list(g), part.edges, widths, row_height)
        if is_path(g):
            return _rows(along_path(g), part.edges, widths, row_height)
        is_dag = part.directed and nx.is_directed_acyclic_graph(g)
        if nx.is_forest(g) or (is_dag and len(g.edges) <= 1.5 * len(g)):
            layout = _layers(g if is_dag else _rooted(g, part.focus), part, widths, row_height)
            if np.ptp(layout.nodes, axis=0).max() <= _PAGE:
                return layout
    return _ring(_ring_groups(g), part, row_height)


def on_islands(part: Excerpt, boxes: Array, width: float) -> Layout:
    """Lay out boxes of (L, 2) sizes by community, within a width."""
    nodes = islands(boxes, part.edges, part.communities, width)
    chords = np.diff(nodes[part.edges], axis=1)[:, 0]
    bends = detours(nodes, boxes, part.edges) + _to_own_side(part.edges, chords)
    return Layout(nodes, np.tile([1.0, 0.0], (len(nodes), 1)), bends, boxes=boxes)


def _to_own_side(edges: Array, chords: Array) -> Array:
    """Return the (E, 2) shifts that keep opposite arrows apart."""
    is_two_way = (edges[:, None] == edges[:, ::-1]).all(axis=2).any(axis=1)
    lengths = np.linalg.norm(chords, axis=1, keepdims=True)
    return is_two_way[:, None] * 14 * chords[:, ::-1] * [1, -1] / lengths


def _indented(part: Excerpt, widths: Array, row_height: float, width: float) -> Layout:
    """Give each node a line, below and right of its parent. Further parents reach it by arcs."""
    order, depths, homes = outline(len(part.labels), part.edges)
    step = 0.7 * row_height
    lines = np.argsort(order) + 0.4 * np.cumsum(depths[order] == 0)[np.argsort(order)]
    nodes = np.column_stack([1.4 * step * depths, -step * lines])
    folded = _folded(nodes, part.edges, widths, step)
    nodes = folded if (folded[:, 0] + widths).max() <= width else nodes
    start, end = nodes[part.edges.T]
    elbows = homes[part.edges[:, 1]] == part.edges[:, 0]
    left = np.minimum(start, end)[:, 0] - step - 0.3 * np.abs(start - end)[:, 1]
    arcs = np.column_stack([left, (start + end)[:, 1] / 2])
    bends = np.where(elbows[:, None], np.column_stack([start[:, 0], end[:, 1]]), arcs)
    return Layout(nodes, np.tile([1.0, 0.0], (len(nodes), 1)), bends, elbows=elbows)


def is_path(g: nx.Graph) -> bool:
    """Whether two or more labels form one chain."""
    return len(g) > 1 and nx.is_tree(g) and max(degree for _, degree in g.degree) <= 2


def along_path(g: nx.Graph) -> list[int]:
    """Return a chain's labels from one end to the other."""
    ends = [label for label, degree in g.degree if degree == 1]
    start = min(ends, key=lambda end: g.in_degree(end) if g.is_directed() else end)
    return list(nx.dfs_preorder_nodes(g.to_undirected(), start))


def _rows(order: list[int], edges: Array, widths: Array, row_height: float) -> Layout:
    """Fill rows; a chain turns round at the end of each."""
    step = max(widths.max() + 14, 64)
    per_row = max(2, int(0.78 * _PAGE // step))
    per_row = math.ceil(len(order) / math.ceil(len(order) / per_row))
    row, column = np.divmod(np.argsort(order), per_row)
    if len(edges):
        column = np.where(row % 2, per_row - 1 - column, column)
    nodes = np.column_stack([column * step, -row * (row_height + (30 if len(edges) else 8))])
    bends = nodes[edges].mean(axis=1)
    # A turn swings outwards, to pass beside the name of the label below.
    turns = row[edges[:, 0]] != row[edges[:, 1]]
    bends[turns, 0] += np.where(column[edges[turns, 0]] == 0, -1, 1) * 1.2 * step
    bends[turns, 1] = nodes[edges[turns], 1].min(axis=1)
    return Layout(nodes, np.tile([0.0, 1.0], (len(order), 1)), bends)


def _rooted(forest: nx.Graph, focus: int | None) -> nx.DiGraph:
    """Direct each tree away from the focus, or from its centre."""
    forest = forest.to_undirected()
    rooted = nx.empty_graph(len(forest), create_using=nx.DiGraph)
    for members in nx.connected_components(forest):
        root = focus if focus in members else min(nx.center(forest.subgraph(members)))
        rooted.add_edges_from(nx.bfs_edges(forest, root))
    return rooted


def _layers(dag: nx.DiGraph, part: Excerpt, widths: Array, row_height: float) -> Layout:
    """Put generations in columns, each leaf in a row of its own, and lone labels underneath."""
    depth = np.zeros(len(dag), dtype=int)
    for generation, members in enumerate(nx.topological_generations(dag)):
        depth[members] = generation
    children: dict[int, list[int]] = {label: [] for label in dag}
    for label in np.flatnonzero(depth).tolist():
        children[max(dag.predecessors(label), key=depth.__getitem__)].append(label)

    rows = np.zeros(len(dag))

    def place(label: int, free_row: float) -> float:
        rows[label] = free_row
        for child in children[label]:
            free_row = place(child, free_row)
        if not children[label]:
            return free_row + 1
        rows[label] = (rows[children[label][0]] + rows[children[label][-1]]) / 2
        return free_row

    free_row = 0.0
    for root in dag:
        if depth[root] == 0 and dag.degree(root):
            free_row = place(root, free_row) + 0.3

    # A name goes to the left of a root, to the right of a leaf, and otherwise above.
    is_leaf = np.array([dag.out_degree(label) == 0 for label in dag])
    sides = np.where(is_leaf[:, None], [1.0, 0], np.where(depth[:, None] == 0, [-1.0, 0], [0, 1.0]))
    inner_widths = np.zeros(depth.max() + 1)
    np.maximum.at(inner_widths, depth, widths * sides[:, 1])
    gaps = np.maximum((inner_widths[1:] + inner_widths[:-1]) / 2 + 30, 75)
    # Wide fans get wide gaps, so that their edges stay apart.
    rises = np.abs(np.diff(rows[part.edges]).ravel()) * row_height
    np.maximum.at(gaps, depth[part.edges].max(axis=1) - 1, 0.55 * rises)
    nodes = np.column_stack([np.r_[0, gaps.cumsum()][depth], -rows * row_height])

    if lone := list(nx.isolates(dag)):
        step = widths[lone].max() + 36
        row, column = np.divmod(np.arange(len(lone)), max(3, gaps.sum() // step + 1))
        nodes[lone] = np.column_stack([column * step, -(free_row + 0.5 + row) * row_height])

    nodes = _folded(nodes, part.edges, widths, row_height)
    bends = nodes[part.edges].mean(axis=1)
    names = nodes + sides * row_height / 2
    for edge in np.flatnonzero(np.abs(np.diff(depth[part.edges]).ravel()) > 1):
        obstacles = np.vstack([np.delete(places, part.edges[edge], 0) for places in (nodes, names)])
        start, end = nodes[part.edges[edge]]
        bends[edge] = _detour(start, end, obstacles, row_height)
    return Layout(nodes, sides, bends)


def _detour(start: Array, end: Array, obstacles: Array, row_height: float) -> Array:
    """Return the control point of the straightest curve that keeps clear of the obstacles."""
    bends = (start + end) / 2 + np.outer([0, -1, 1, -2, 2, -3, 3, -4, 4], [0, 0.6 * row_height])
    t = np.linspace(0, 1, 60)[:, None]
    curves = [(1 - t) ** 2 * start + 2 * t * (1 - t) * bend + t**2 * end for bend in bends]
    clearances = np.array([cdist(curve, obstacles).min() for curve in curves])
    return bends[clearances.clip(max=0.45 * row_height).argmax()]


def _folded(nodes: Array, edges: Array, widths: Array, row_height: float) -> Array:
    """Move the lower half of a tall drawing beside the upper, if no edge joins the two."""
    x, y = nodes.T
    if np.ptp(y) < max(_PAGE / 2, 1.2 * np.ptp(x)):
        return nodes
    levels = np.unique(y)[:-1]
    is_lower = y <= levels[:, None]
    is_clean = (is_lower[:, edges[:, 0]] == is_lower[:, edges[:, 1]]).all(axis=1)
    unevenness = np.where(is_clean, np.abs(levels - (y.min() - row_height) / 2), np.inf)
    if unevenness.min() > np.ptp(y) / 4:
        return nodes
    lower = is_lower[unevenness.argmin()]
    shift = (x + widths)[~lower].max() - (x - widths)[lower].min() + 40, -y[lower].max()
    return nodes + np.outer(lower, shift)


def _ring_groups(g: nx.Graph) -> list[list[int]]:
    """Return runs of labels to keep side by side."""
    if g.is_directed() and len(g) <= FEW_LABELS and nx.is_directed_acyclic_graph(g):
        return [list(nx.lexicographical_topological_sort(g))]
    g = g.to_undirected()
    if nx.is_forest(g):
        groups = list(nx.connected_components(g))
    else:
        groups = nx.community.louvain_communities(g, seed=0)
    runs = []
    for members in sorted(groups, key=lambda members: (-len(members), min(members))):
        if len(members) > 1 or g.degree(min(members)):
            backbone = nx.maximum_spanning_tree(g.subgraph(members))
            runs.append(list(nx.dfs_preorder_nodes(backbone)))
    lone = list(nx.isolates(g))
    return [*runs, lone] if lone else runs


def _ring(groups: list[list[int]], part: Excerpt, row_height: float) -> Layout:
    """Go clockwise from the top with a gap after each group; cliques become factors inside."""
    n_labels = len(part.labels)
    is_crowded = n_labels > FEW_LABELS
    gap = 0.8 if is_crowded else 0.0
    slots = np.empty(n_labels)
    group_of = np.repeat(np.arange(len(groups)), list(map(len, groups)))
    slots[np.concatenate(groups)] = np.arange(n_labels) + gap * group_of
    n_slots = n_labels + gap * len(groups)
    angles = np.pi / 2 - 2 * np.pi * slots / n_slots
    sides = np.column_stack([np.cos(angles), np.sin(angles)])
    spacing = row_height * (0.8 if is_crowded else 1.6)
    radius = max(n_slots * spacing / (2 * np.pi), 170 if is_crowded else 125)
    nodes = radius * sides

    # Chords between near neighbours dip inwards, clear of the labels between them.
    middles = nodes[part.edges].mean(axis=1)
    chords = np.diff(nodes[part.edges], axis=1)[:, 0]
    lengths = np.linalg.norm(chords, axis=1, keepdims=True) / radius
    if is_crowded:
        bends = middles * np.clip(0.92 - 0.7 * lengths, 0.25, 1)
    else:
        bends = middles * np.where((lengths > 0.6) & (n_labels > 8), 0.8, 1)
    bends += _to_own_side(part.edges, chords)

    # Each factor takes the spot on a sunflower spiral nearest the middle of its labels.
    turns = np.arange(2 * len(part.cliques)) + 0.5
    spiral = np.sqrt(turns / max(len(turns), 1)) * np.exp(1j * turns * np.pi * (3 - math.sqrt(5)))
    spots = 0.75 * radius * np.column_stack([spiral.real, spiral.imag])
    centres = np.reshape([nodes[list(scope)].mean(axis=0) for scope in part.cliques], (-1, 2))
    factors = spots[linear_sum_assignment(cdist(centres, spots, "sqeuclidean"))[1]]
    return Layout(nodes, sides, bends, is_crowded, factors)
