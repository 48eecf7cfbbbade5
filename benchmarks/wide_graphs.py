"""Models of the UAI 2014 competition, beside pyAgrum: ``python -m benchmarks.wide_graphs``.

It reads ``$LABELGRAPH_DATA/uai``: each ``<name>.uai`` with its ``.uai.evid``, and ``exact.json``
with reference marginals and log Z. Name some models to run only those.

Times are the CPU time of one run for all marginals, on one thread. They include planning, but not
reading the file or loading compiled code. Each engine meets each model in a new process.
"""

import json
import os
import resource
import signal
import subprocess
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.harness import duration, hardware
from benchmarks.peers import run_peer
from labelgraph import EngineError, LabelGraph, Potentials, infer, read_uai
from labelgraph._base.types import Array
from labelgraph.inference import ENGINES
from labelgraph.inference.chunks import engines_run

#: pyAgrum is stopped after this many seconds, which then stand as a lower bound on its time.
PEER_SECONDS = 10
COLUMNS = (
    *("model", "auto: engines run", "error", "in log Z", "time"),
    *("junction_tree: error", "in log Z", "time", "memory", "pyAgrum: error", "time", "ratio"),
)


class Run(NamedTuple):
    engine: str
    marginals: Array
    log_partition: float
    seconds: float
    peak_bytes: int
    warned: bool


def read(path: Path) -> Potentials:
    return read_uai(path, evidence=f"{path}.evid")


def load_kernels(engine: str) -> None:
    """Run the engine on a narrow graph and on a wide one, each with evidence and a true zero."""
    for graph in LabelGraph.chain(22), LabelGraph.full(22):
        weights = np.append(-np.inf, np.full(len(graph.edge_index) - 1, 0.1))
        infer(Potentials.pairwise(graph, np.zeros((1, 22)), weights), engine, {5: 0}).marginals()


def run(path: Path, engine: str) -> Run:
    potentials = read(path)
    with threadpool_limits(1), warnings.catch_warnings(record=True) as caught:
        load_kernels(engine)
        caught.clear()
        start = time.process_time()
        posterior = infer(potentials, engine)
        with engines_run() as ran:
            marginals = posterior.marginals()[0]
        seconds = time.process_time() - start
        log_partition = posterior.log_partition()[0]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak *= 1 if sys.platform == "darwin" else 1024
    name = ", ".join(dict.fromkeys(each for each, _ in ran if each in ENGINES))
    return Run(name, marginals, log_partition, seconds, peak, bool(caught))


def in_new_process(path: Path, engine: str) -> Run:
    with ProcessPoolExecutor(1) as pool:
        try:
            return pool.submit(run, path, engine).result()
        except EngineError as error:
            return Run(f"refused: {error.reason}", np.full(1, np.nan), np.nan, np.nan, 0, False)


def run_pyagrum(path: Path) -> tuple[float, Array | None]:
    """Return its time and its marginals, or ``None`` if it was stopped."""
    potentials = read(path)
    tables = [(table.scope.tolist(), table.values.tolist()) for table in potentials.terms]
    known = {j: y for j, y in enumerate(potentials.known_labels()[0].tolist()) if y >= 0}
    arguments = potentials.n_labels, tables, known, PEER_SECONDS
    try:
        seconds, marginals = run_peer("inference.table_marginals", *arguments)
    except subprocess.CalledProcessError as error:
        if error.returncode != -signal.SIGPROF:
            raise
        return PEER_SECONDS, None
    return seconds, np.array(marginals)


def errors(ours: Run, marginals: Array, log_partition: float) -> list[str]:
    error = abs(ours.marginals - marginals).max()
    return [f"{error:.1e}", f"{abs(ours.log_partition - log_partition):.1e}"]


def report(folder: Path, names: list[str]) -> None:
    references, ratios = json.loads((folder / "exact.json").read_text()), []
    print(f"{hardware()}\n\n| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|")
    for name in names or sorted(path.stem for path in folder.glob("*.uai")):
        path = folder / f"{name}.uai"
        auto, exact = in_new_process(path, "auto"), in_new_process(path, "junction_tree")
        if name in references:
            truth = references[name]["marginals"], references[name]["log_z"]
            seconds, theirs = run_pyagrum(path)
            ratios.append(seconds / exact.seconds)
            error = "stopped" if theirs is None else f"{abs(theirs - truth[0]).max():.1e}"
            over = "> " * (theirs is None)
            ours = errors(exact, *truth)
            peer = [error, over + duration(seconds), f"{over}{ratios[-1]:.1f}×"]
        else:  # "auto" is then held to the exact engine
            truth = exact.marginals, exact.log_partition
            ours, peer = ["no reference", f"log Z = {exact.log_partition:.6f}"], [""] * 3
        cells = [name, auto.engine + " (warned)" * auto.warned, *errors(auto, *truth)]
        cells += [duration(auto.seconds), *ours, duration(exact.seconds)]
        print("|", " | ".join([*cells, f"{exact.peak_bytes / 1e9:.2f} GB", *peer]), "|", flush=True)
    if ratios:
        mean = np.exp(np.log(ratios).mean())
        print(f"\nGeometric mean of {len(ratios)} ratios: at least {mean:.1f}× (target 3×).")


if __name__ == "__main__":
    if not os.environ.get("LABELGRAPH_DATA"):
        raise SystemExit("Set LABELGRAPH_DATA to the folder that holds uai/.")
    report(Path(os.environ["LABELGRAPH_DATA"], "uai"), sys.argv[1:])
