"""Import time, first compilation and memory: ``python -m benchmarks.footprint``."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import best_time, hardware, load_set
from labelgraph import CRF, ProbabilisticClassifierChain

N_ROWS = 1_000_000
PACKAGE = Path(__file__).parents[1] / "labelgraph"


def python(*arguments: str, **variables: str) -> float:
    """Return the seconds that a new interpreter takes."""
    start, environment = time.perf_counter(), os.environ | variables
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True, env=environment)
    return time.perf_counter() - start


def import_time() -> str:
    ours, peer = (
        best_time(partial(python, "-c", code), repeats=7)
        for code in ("from labelgraph import BinaryRelevance", "import sklearn.linear_model")
    )
    return f"| import time over `sklearn.linear_model`'s | {ours / peer:.2f}× | at most 1.3× |"


def compilation() -> str:
    with tempfile.TemporaryDirectory() as folder:
        # Kernels are also read from beside their sources, so this runs a copy without them.
        shutil.copytree(PACKAGE, Path(folder, PACKAGE.name), ignore=shutil.ignore_patterns("*.nbc"))
        demo = "-P", "-m", "labelgraph", "demo", "-o", f"{folder}/graph.png"
        first, second = (python(*demo, PYTHONPATH=folder) for _ in range(2))
    return (
        f"| first compilation, on a demo of {second:.0f} s | {first - second:.0f} s | under 15 s |"
    )


def memory() -> list[str]:
    """Trace the peak of NumPy's allocations, which hold all that grows with the rows."""
    X, Y = load_set("yeast")
    many, lines = X[np.arange(N_ROWS) % len(X)], []
    for model in ProbabilisticClassifierChain().fit(X, Y), CRF("full").fit(X, Y):
        for job, decode in ("predict", model.predict), ("predict_proba", model.predict_proba):
            decode(X)
            tracemalloc.start()
            size = decode(many).nbytes
            extra = (tracemalloc.get_traced_memory()[1] - size) / 1e6
            tracemalloc.stop()
            what = f"memory beyond input and output, `{model}.{job}`, a million rows of 14 labels"
            lines.append(f"| {what} | {extra:.0f} MB | under 1 GB |")
    return lines


def report() -> None:
    print(f"{hardware()}\n\n| what | measured | target |\n|---|---|---|")
    print(import_time(), compilation(), *memory(), sep="\n")


if __name__ == "__main__":
    report()
