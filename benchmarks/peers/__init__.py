"""Peers that need an environment of their own.

    python -m venv peers && peers/bin/pip install -r benchmarks/peers/requirements.txt
    export LABELGRAPH_PEERS=peers/bin/python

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
    if not os.environ.get("LABELGRAPH_PEERS"):
        raise SystemExit("Set LABELGRAPH_PEERS to the peers' Python; see benchmarks/peers.")
    with tempfile.TemporaryDirectory() as folder:
        exchange = Path(folder, "exchange.pickle")
        exchange.write_bytes(pickle.dumps((function, arguments)))
        command = [os.environ["LABELGRAPH_PEERS"], "-m", "benchmarks.peers", str(exchange)]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return pickle.loads(exchange.read_bytes())
