"""The default model's time and memory on all cores: ``python -m benchmarks.default_model``.

Each set is fitted on all its rows, in a new process, after a small fit that loads the kernels.
"""

import os
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from benchmarks.harness import duration, load_set
from labelgraph import LabelGraphClassifier

#: Seconds.
TARGETS = {"yeast": 10, "bibtex": 60, "imdb": 300, "delicious": 300}


def measure(name: str) -> str:
    X, Y = load_set(name)
    LabelGraphClassifier().fit(X[:200], Y[:200, :30]).predict(X[:5])
    start = time.perf_counter()
    model = LabelGraphClassifier(n_jobs=-1).fit(X, Y)
    fitted = time.perf_counter()
    n_rows = len(model.predict(X[:2000]))
    per_row = (time.perf_counter() - fitted) / n_rows
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9  # KiB on Linux
    target = f"{TARGETS[name]} s, 4 GB" if name in TARGETS else ""
    size = f"{len(Y):,} × {Y.shape[1]}"
    cells = name, size, f"{fitted - start:.1f} s", f"{peak:.1f} GB", target, duration(per_row)
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    print(f"{os.cpu_count()} cores\n")
    print(f"| set | rows × labels | fit | peak memory | target | predict, per row |\n{'|---' * 6}|")
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for line in pool.map(measure, sys.argv[1:] or TARGETS):
            print(line, flush=True)
