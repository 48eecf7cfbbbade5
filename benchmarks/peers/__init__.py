"""Peers that need an environment of their own.

    python -m venv peers && peers/bin/pip install -r benchmarks/peers/requirements.txt
    export LABELGRAPH_PEERS=peers/bin/python

BOOMER's pins clash with dacaf-mlc's, so the accuracy benchmark's peers get a second one, from
``requirements-accuracy.txt``, in LABELGRAPH_ACCURACY_PEERS.

Each function in this folder prepares a peer's model, and returns the job to be timed. None of
them imports labelgraph.
"""

import os
import pickle
import subprocess
import tempfile
from pathlib import Path
from typing import Any


def time_peer(function: str, *arguments: Any) -> tuple[float, Any]:
    """Return the best warm time and the result of the job that ``"module.function"`` prepares."""
    return _call("LABELGRAPH_PEERS", function, arguments, timed=True)


def run_peer(function: str, *arguments: Any) -> Any:
    """Return the result of a job that is too slow to repeat, and so times itself."""
    return _call("LABELGRAPH_PEERS", function, arguments, timed=False)


def run_accuracy_peer(function: str, *arguments: Any) -> Any:
    """Return the result of a job, in the environment of ``requirements-accuracy.txt``."""
    return _call("LABELGRAPH_ACCURACY_PEERS", function, arguments, timed=False)


def _call(variable: str, function: str, arguments: tuple[Any, ...], timed: bool) -> Any:
    if not os.environ.get(variable):
        raise SystemExit(f"Set {variable} to the peers' Python; see benchmarks/peers.")
    with tempfile.TemporaryDirectory() as folder:
        exchange = Path(folder, "exchange.pickle")
        exchange.write_bytes(pickle.dumps((function, arguments, timed)))
        command = [os.environ[variable], "-m", "benchmarks.peers", str(exchange)]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return pickle.loads(exchange.read_bytes())
