"""Time our own kernels against the plain calls they replace: ``python -m benchmarks.kernels``.

Each job goes through the public API, as it is and with the plain call patched in. The two take
turns, on one thread, and the least processor time counts. That is done for this processor, and
with ``NUMBA_CPU_NAME=generic``. Arguments choose the kernels whose names contain them.
"""

import math
import os
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import cache, partial
from multiprocessing import get_context
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import expit, log_expit
from threadpoolctl import threadpool_limits

import labelgraph  # it imports lazily, so a worker can patch a helper before its callers see it
from benchmarks.harness import duration, hardware, load_set
from labelgraph._base.types import Array, Matrix

CPUS = None, "generic"
ROUNDS, SECONDS = 7, 0.3  # the least that a comparison takes

#: Replacements, by the paths of their targets within the package.
Patches = dict[str, Any]
MANHATTAN = "learners.default._kernel_ridge._manhattan"


def library_products() -> Patches:
    return {"solvers.linalg.products._suits_simd": lambda X, n_columns: False}


def one_sparse_sum() -> Patches:
    return {"solvers.linalg.simd.HAS_FMA": False}


def rolled_preconditioner() -> Patches:
    from labelgraph._base.jit import reduction

    def add_rows(root: Array, vector: Array, free: Array, product: Array) -> None:
        for i in range(len(root)):
            if free[i]:
                row, total = root[i], 0.0
                for column in range(i + 1):
                    total += row[column] * vector[column]
                for column in range(i + 1):
                    product[column] += total * row[column]

    return {"solvers.linalg.preconditioner._add_rows": reduction(add_rows)}


def scipy_manhattan() -> Patches:
    return {
        MANHATTAN: lambda X, columns, out: np.copyto(out, cdist(X, columns.T.copy(), "cityblock"))
    }


@cache
def rolled_manhattan() -> Patches:
    from labelgraph._base.jit import lean

    def manhattan(X: Array, columns: Array, distances: Array) -> None:
        for start in range(0, columns.shape[1], 512):
            for row in range(len(X)):
                totals = distances[row, start : start + 512]
                totals.fill(0.0)
                for feature in range(len(columns)):
                    value, strip = X[row, feature], columns[feature, start:]
                    for other in range(len(totals)):
                        totals[other] += abs(value - strip[other])

    return {MANHATTAN: lean(manhattan)}


def sklearn_neighbours() -> Patches:
    from sklearn.neighbors import NearestNeighbors

    def nearest(self: Any, k: int, queries: Matrix = None, n_jobs: Any = None) -> Array:
        search = NearestNeighbors(n_neighbors=k, algorithm="brute").fit(self.X)
        return search.kneighbors(queries, return_distance=False)

    return {"solvers.neighbours.search.NeighbourSearch.nearest": nearest}


def ufuncs() -> Patches:
    def fill(values: Array, in_logs: bool, results: Array) -> None:
        (log_expit if in_logs else expit)(values, out=results)

    return {"_base.fast_math._fill": fill, "_base.fast_math._add_logs": np.logaddexp}


def libm(*names: str) -> Patches:
    from labelgraph._base.jit import inline

    functions = {
        "exp_negative": lambda x: math.exp(x) if x > -708.0 else 0.0,
        "log1p_unit": lambda x: math.log1p(x),
        "softplus_tail": lambda t: math.log1p(math.exp(-t)),
        "log_ratio": lambda a, b: math.log(a / b),
    }
    return {f"_base.fast_math.{name}": inline(functions[name]) for name in names}


def without(option: str) -> Patches:
    from labelgraph._base.jit import _compiled

    def compiled(*arguments: Any, **options: Any) -> Any:
        options.pop(option, None)
        return _compiled(*arguments, **options)

    return {"_base.jit._compiled": compiled}


class Swap(NamedTuple):
    """One of our kernels, the plain call in its place, and the jobs that show the difference."""

    kernel: str
    plain: str
    patches: Callable[[], Patches]
    jobs: str  #: "model method set", separated by commas
    #: It is compiled into other code, so the swap needs a process and a cache of its own.
    compiled_in: bool = False


SWAPS = [
    Swap("dense products", "BLAS", library_products,
         "BR fit yeast, BR fit scene, BR predict yeast"),
    Swap("sparse products", "SciPy", library_products,
         "BR fit enron, BR fit rcv1-top10, BR predict enron"),
    Swap("two sums per sparse row", "one sum", one_sparse_sum, "BR predict enron", True),
    Swap("unrolled preconditioner", "a plain loop", rolled_preconditioner,
         "chain fit scene, chain fit cal500", True),
    Swap("Manhattan distances", "SciPy's `cdist`", scipy_manhattan, "default predict emotions"),
    Swap("unrolled Manhattan distances", "a plain loop", rolled_manhattan, "default predict scene"),
    Swap("neighbour search", "scikit-learn's brute force", sklearn_neighbours,
         "ML-kNN fit yeast, ML-kNN fit enron"),
    Swap("`exp` and `log1p`", "`math`", partial(libm, "exp_negative", "log1p_unit"),
         "BR fit yeast, CRF predict_proba yeast", True),
    Swap("`exp` and `log1p` of arrays", "`expit`, `logaddexp`", ufuncs,
         "BR predict_proba yeast, ECC exhaustive emotions"),
    Swap("table of softplus", "`math`", partial(libm, "softplus_tail"), "PCC predict yeast", True),
    Swap("`log` of a ratio", "`math`", partial(libm, "log_ratio"), "PCC sample yeast", True),
    Swap("`_nrt=False`", "plain `njit`", partial(without, "_nrt"), "PCC predict yeast", True),
    Swap("`forceinline`", "plain `njit`", partial(without, "forceinline"),
         "PCC AtMost(3) yeast", True),
]  # fmt: skip
MODELS = {
    "BR": "BinaryRelevance",
    "chain": "ClassifierChain",
    "CRF": "CRF",
    "default": "LabelGraphClassifier",
    "ECC": "EnsembleClassifierChain",
    "ML-kNN": "MLkNN",
    "PCC": "ProbabilisticClassifierChain",
}
METHODS: dict[str, Callable[[Any, Matrix, Array], Any]] = {
    "fit": lambda model, X, Y: model.fit(X, Y),
    "predict": lambda model, X, Y: model.predict(X),
    "predict_proba": lambda model, X, Y: model.predict_proba(X),
    "sample": lambda model, X, Y: model.posterior(X).sample(20, random_state=0),
    "exhaustive": lambda model, X, Y: model.posterior(X, engine="exhaustive").map(),
    "AtMost(3)": lambda model, X, Y: model.predict(X, constraints=[labelgraph.AtMost(3)]),
}
_job: list[Any] = []  # in a worker: the current method, model, X and Y


def start(cpu: str | None, folder: str, patches: Callable[[], Patches]) -> None:
    """Set up a worker, which has not imported numba yet."""
    os.environ.update({"NUMBA_CACHE_DIR": folder} | ({"NUMBA_CPU_NAME": cpu} if cpu else {}))
    threadpool_limits(1)
    for target, plain in patches().items():
        patch(f"labelgraph.{target}", plain).start()


def take(*job: Any) -> None:
    _job[:] = job


def run(patches: Callable[[], Patches]) -> tuple[float, Array]:
    """Return the processor time of the worker's job under some patches, and its first answers."""
    method, model, X, Y = _job
    with ExitStack() as stack:
        for target, plain in patches().items():
            stack.enter_context(patch(f"labelgraph.{target}", plain))
        for _ in range(2):  # the first run wins the processor's caches back from the other side
            begun = time.process_time()
            answer = METHODS[method](model, X, Y)
            if (seconds := time.process_time() - begun) > 0.03:  # too long for that to matter
                break
    return seconds, model.predict(X[:100]) if method == "fit" else answer[:100]


@cache
def fitted(name: str, data: str) -> Any:
    return getattr(labelgraph, MODELS[name])().fit(*load_set(data))


def compare(job: str, sides: list[tuple[ProcessPoolExecutor, Any]]) -> Array:
    """Return the best time of each side, which is a worker and the patches that it runs under."""
    name, method, data = job.split()
    for pool, _ in sides:
        pool.submit(take, method, fitted(name, data), *load_set(data)).result()
    compiling = [pool.submit(run, patches) for pool, patches in sides]
    ours, *others = [future.result()[1] for future in compiling]
    # Not all need agree: scikit-learn breaks ties between neighbours in another way.
    if (share := min(np.isclose(ours, other, atol=1e-3).mean() for other in others)) < 0.98:
        raise AssertionError(f"{job}: only {share:.1%} of the answers agree.")
    times: list[list[float]] = []
    while len(times) < ROUNDS or np.sum(times) < SECONDS:
        times.append([pool.submit(run, patches).result()[0] for pool, patches in sides])
    return np.min(times, axis=0)


def worker(stack: ExitStack, cpu: str | None, patches: Any = dict) -> ProcessPoolExecutor:
    setup = cpu, stack.enter_context(TemporaryDirectory()), patches
    return stack.enter_context(ProcessPoolExecutor(1, get_context("spawn"), start, setup))


def measure(swaps: list[Swap]) -> Iterator[list[str]]:
    with ExitStack() as outer:
        unpatched = {cpu: worker(outer, cpu) for cpu in CPUS}
        for swap in swaps:
            with ExitStack() as inner:
                sides: list[tuple[ProcessPoolExecutor, Any]] = []
                for cpu, ours in unpatched.items():
                    if swap.compiled_in:
                        sides += (ours, dict), (worker(inner, cpu, swap.patches), dict)
                    else:
                        sides += (ours, dict), (ours, swap.patches)
                for job in swap.jobs.split(", "):
                    times, name = compare(job, sides), "{} `{}`, {}".format(*job.split())
                    gains = [f"{gain:.2f}×" for gain in times[1::2] / times[::2]]
                    yield [swap.kernel, swap.plain, name, duration(times[0]), *gains]


if __name__ == "__main__":
    words = sys.argv[1:] or [""]
    print(f"{hardware()}\n\n| kernel | against | job | ours | gain | generic |\n{'|---' * 6}|")
    for row in measure([swap for swap in SWAPS if any(word in swap.kernel for word in words)]):
        print("|", " | ".join(row), "|", flush=True)
