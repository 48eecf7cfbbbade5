"""Potentials to and from pgmpy and UAI files."""

from labelgraph.interop.pgmpy_models import from_pgmpy, to_pgmpy
from labelgraph.interop.uai import read_uai, write_uai

__all__ = ["from_pgmpy", "read_uai", "to_pgmpy", "write_uai"]
