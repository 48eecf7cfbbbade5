"""Data sets: generated, built in, and downloaded."""

from labelgraph.datasets.generator import make_graph_classification
from labelgraph.datasets.segments import load_segments

__all__ = ["load_segments", "make_graph_classification"]
