"""Running the trials, in a process that can be stopped where one row may take minutes.

Compiled code cannot be interrupted, so nothing less stops an engine in the middle of a row.
"""

import signal
import threading
from collections import deque
from contextlib import suppress
from dataclasses import replace
from multiprocessing import current_process
from pickle import PicklingError
from typing import Any

from joblib import wrap_non_picklable_objects
from joblib.externals.loky.backend.context import get_context
from numba.core.event import Listener, install_listener

from labelgraph.evaluation.engines.timing import Trial, trials
from labelgraph.inference import Engine, Posterior

#: Besides its trials, the process sends these: stop the clock, restart it, and all is done.
_PAUSE, _RESUME, _DONE = range(3)


class Runner:
    """Puts queries about one posterior to engines, each within a budget of ``seconds``.

    Given a ``limit``, a run that takes more seconds than that, besides compilation, is stopped.
    """

    def __init__(self, whole: Posterior, seconds: float, limit: float | None) -> None:
        self.whole, self.seconds = whole, seconds
        self.limit = None if current_process().daemon else limit  # a daemon has no children
        self._process: Any = None
        self._pipe: Any = None

    def attempt(self, engine: Engine | None, query: str) -> Trial:
        """Return the engine's last trial, with the cause if it failed or was stopped."""
        if self.limit is not None:
            try:
                return self._watched(engine, query)
            except (PicklingError, TypeError):
                pass  # a user's engine or classifier that cannot be pickled can only run here
        return deque(trials(self.whole, engine, query, self.seconds), 1)[0]

    def close(self) -> None:
        """End the process, if there is one."""
        if self._process is not None:
            self._process.terminate()
            self._process.join()
            self._pipe.close()
            self._process = None

    def _watched(self, engine: Engine | None, query: str) -> Trial:
        trial, patience = Trial(), None  # starting and unpickling are not the engine's time
        try:
            if self._process is None:
                self._start()
            self._pipe.send(_by_value((engine, query, self.seconds)))
            while self._pipe.poll(patience):
                message = self._pipe.recv()
                if isinstance(message, Trial):
                    trial = message
                elif message == _DONE:
                    return trial
                patience = None if message == _PAUSE else self.limit
            failure = f"Stopped: one run of {query!r} took over {self.limit:g} s; see max_seconds."
        except (EOFError, ConnectionError):
            failure = f"Its process died during {query!r}, perhaps for lack of memory."
        self.close()
        return replace(trial, failure=failure)

    def _start(self) -> None:
        context, whole = get_context("loky"), self.whole
        pipe, theirs = context.Pipe()
        model = _by_value((whole.potentials, None, whole.seed, whole.n_jobs))
        process = context.Process(target=_serve, args=(theirs, model), daemon=True)
        with theirs:
            process.start()
        self._process, self._pipe = process, pipe


def _by_value(message: Any) -> Any:
    """Pickle also the classes of a script or a notebook, which the process cannot import."""
    return wrap_non_picklable_objects(message, keep_wrapper=False)


def _serve(pipe: Any, model: tuple[Any, ...]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears Ctrl-C, and ends this process
    whole = Posterior(*model)
    with install_listener("numba:compiler_lock", _Compilation(pipe)), suppress(EOFError, OSError):
        while True:
            engine, query, seconds = pipe.recv()
            pipe.send(_RESUME)
            for trial in trials(whole, engine, query, seconds):
                pipe.send(trial)
            pipe.send(_DONE)


class _Compilation(Listener):
    """Stops the parent's clock while any thread compiles."""

    def __init__(self, pipe: Any) -> None:
        self._pipe, self._depth, self._lock = pipe, 0, threading.Lock()

    def on_start(self, event: Any) -> None:
        with self._lock:
            self._depth += 1
            if self._depth == 1:
                self._pipe.send(_PAUSE)

    def on_end(self, event: Any) -> None:
        with self._lock:
            self._depth -= 1
            if self._depth == 0:
                self._pipe.send(_RESUME)
