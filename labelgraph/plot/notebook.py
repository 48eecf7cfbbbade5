"""The picture that graphs and models show in Jupyter."""

from io import BytesIO
from typing import Any

from matplotlib.figure import Figure

from labelgraph.plot.graph_layout.drawing import Drawing
from labelgraph.plot.graph_layout.subgraph import excerpt

_DOTS_PER_POINT = 2  # sharp on dense screens


def picture(model_or_graph: Any) -> tuple[bytes, dict[str, int]]:
    """Return a PNG of the graph, and the width to show it at. Pyplot never sees the figure."""
    drawing = Drawing(excerpt(model_or_graph, None, 60, None))
    figure = Figure(tuple(drawing.size / 72))
    figure.set_layout_engine("none")
    drawing.on(figure.add_axes((0, 0, 1, 1)))
    figure.savefig(png := BytesIO(), format="png", dpi=72 * _DOTS_PER_POINT, facecolor="white")
    return png.getvalue(), {"width": round(drawing.size[0])}
