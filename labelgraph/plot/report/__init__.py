"""One self-contained HTML page about a fitted model and its labels."""

from labelgraph.plot.report.page import report

__all__ = ["report"]
