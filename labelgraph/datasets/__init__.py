"""Data that needs no network."""

from labelgraph.datasets.segments import load_segments

__all__ = ["load_segments"]
