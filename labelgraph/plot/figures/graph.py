"""The picture of a label graph."""

from collections.abc import Hashable
from typing import Any

from matplotlib.axes import Axes

from labelgraph.plot.canvas import room_of
from labelgraph.plot.graph_layout.drawing import Drawing
from labelgraph.plot.graph_layout.subgraph import excerpt


def graph(
    model_or_graph: Any,
    ax: Axes | None = None,
    *,
    around: Hashable | None = None,
    show: str = "residual",
    max_labels: int | None = None,
    max_edges: int | None = None,
) -> Axes:
    """Draw a label graph.

    For a fitted model, a node's area shows the label's frequency, and an edge's width and colour
    show what the pair has beyond the competition that all labels share. A caption states that
    competition, and what was left out. More than 16 labels are grouped into communities, as are
    any that would not fit the axes. Otherwise a chain is drawn in its order, a tree or sparse DAG
    in layers, cliques as square factors, and a dense graph as a ring.

    For ``IBLR``, whose graph has no edges, arrows show ``dependencies()``.
    A model's taxonomy is drawn as an outline, with each child below its parent; if it is large,
    only the commonest labels, or those above and below the one that ``around`` names.

    Parameters
    ----------
    model_or_graph : fitted estimator, nn.CRFLayer or LabelGraph
        The estimator may be inside a pipeline or a parameter search. A layer shows its weights.
    ax : matplotlib Axes, optional
        The drawing is fitted to its width, with type of at least 7 points; a figure with no other
        axes grows taller if it must. By default a new figure is sized to fit the drawing.
    around : label name, optional
        Show only this label and its neighbours.
    show : {"residual", "weight"}, default="residual"
        The column of ``couplings()`` to draw: what a pair has beyond the competition that all
        labels share, where that is more than noise; or the whole weight of every edge.
    max_labels, max_edges : int
        Past these, only the strongest edges and their labels are shown. By default there are up
        to 60 labels and 100 edges, and fewer in narrow axes or beside cliques.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from labelgraph.graph import LabelGraph
    >>> ax = graph(LabelGraph.chain(1000), Figure().subplots(), around=7)
    >>> print(*ax.texts[-1].get_text().split())
    3 of 1,000 labels, 2 of 999 edges: the neighbourhood of the label in bold
    """
    room = room_of(ax)
    if max_labels is None:
        max_labels = int(min(room / 9, 60))
    return Drawing(excerpt(model_or_graph, around, max_labels, max_edges, show), room).on(ax)
