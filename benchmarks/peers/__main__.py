"""Run one job of ``time_peer`` inside the peers' environment."""

import pickle
import sys
from importlib import import_module
from pathlib import Path

from benchmarks.timing import best_time

exchange = Path(sys.argv[1])
name, arguments, timed = pickle.loads(exchange.read_bytes())
module, function = name.split(".")
job = getattr(import_module(f"benchmarks.peers.{module}"), function)(*arguments)
exchange.write_bytes(pickle.dumps((best_time(job, repeats=2), job()) if timed else job()))
