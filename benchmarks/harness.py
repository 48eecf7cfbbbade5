"""What the benchmarks share: real data, timing and the table of results."""

import os
import platform
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np
from llvmlite.binding import get_host_cpu_name
from scipy import sparse

from benchmarks.timing import THREADS, best_time
from labelgraph._base.types import Array, Matrix

__all__ = ["THREADS", "Row", "best_time", "duration", "hardware", "load_set", "print_table"]


class Row(NamedTuple):
    """One comparison. Times are in seconds; the target is the least ratio of peer to ours."""

    job: str
    ours: float
    peer: float
    target: float | None = None
    note: str = ""

    @property
    def ratio(self) -> float:
        return self.peer / self.ours


def load_set(name: str) -> tuple[Matrix, Array]:
    """Return float64 X (dense or CSR) and int8 Y from ``$LABELGRAPH_DATA/sets/<name>.npz``."""
    if not os.environ.get("LABELGRAPH_DATA"):
        raise SystemExit("Set LABELGRAPH_DATA to the folder that holds sets/<name>.npz.")
    with np.load(Path(os.environ["LABELGRAPH_DATA"], "sets", f"{name}.npz")) as stored:
        if "X" in stored:
            X = stored["X"]
        else:
            parts = stored["X_data"], stored["X_indices"], stored["X_indptr"]
            X = sparse.csr_matrix(parts, shape=tuple(stored["X_shape"]))
        return X.astype(np.float64), stored["Y"].astype(np.int8)


def hardware() -> str:
    """Describe the machine and the libraries."""
    libraries = ", ".join(f"{name} {version(name)}" for name in ("numpy", "numba", "scikit-learn"))
    return (
        f"{platform.system()} {platform.machine()} ({get_host_cpu_name()}), "
        f"{os.cpu_count()} cores, {THREADS} used by each side; "
        f"Python {platform.python_version()}, {libraries}"
    )


def duration(seconds: float) -> str:
    """Format a time with three digits, in the unit that suits it."""
    for unit, size in ("s", 1.0), ("ms", 1e-3), ("µs", 1e-6):
        if seconds >= 0.9995 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e9:.3g} ns"


def print_table(rows: Iterable[Row]) -> None:
    """Print the hardware and a Markdown table, each row as soon as it is measured."""
    print(f"{hardware()}\n\n| job | ours | peer | ratio | target | met | note |\n{'|---' * 7}|")
    for row in rows:
        verdict = ["", ""]
        if row.target is not None:
            verdict = [f"{row.target:,g}×", "yes" if row.ratio >= row.target else "**no**"]
        times = duration(row.ours), duration(row.peer), f"{row.ratio:,.1f}×"
        print("|", " | ".join([row.job, *times, *verdict, row.note]), "|", flush=True)
