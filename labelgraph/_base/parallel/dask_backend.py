"""Sending work to a Dask cluster. Dask is imported only when there is one."""

import pickle
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from numbers import Number
from typing import Any


class Sealed:
    """A value that travels as one pickle, into which Dask does not look.

    Dask would leave its arrays at any byte of a message, and NumPy rounds differently on arrays
    that are not aligned.
    """

    def __init__(self, value: Any) -> None:
        self.value = value

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle

        return _unpickled, (cloudpickle.dumps(self.value, protocol=4),)


def _unpickled(message: bytes) -> Sealed:
    return Sealed(pickle.loads(message))


def as_node(value: Any) -> Any:
    """Return the sealed value as a task: each worker fetches it once, and it outlives them all."""
    from dask import delayed

    return delayed(_shared, pure=False)(Sealed(value))


def _shared(value: Sealed) -> Sealed:
    return value


def run_on_dask(
    jobs: Sequence[partial[Any]],
    run: Callable[[partial[Any]], Any],
    backend: Any,
    receive: Callable[[int, Any], None],
) -> None:
    """Call ``run(job)`` on the back end's cluster, and ``receive(position, result)`` here.

    The jobs go to its client as one graph, with a node for each argument that they
    share. ``joblib.Parallel`` would scatter those arguments, which then die with their worker, and
    it waits for ever on a job that kills its workers.
    """
    import dask
    from distributed import as_completed

    uses = Counter(id(argument) for job in jobs for argument in job.args)
    distinct = {id(argument): argument for job in jobs for argument in job.args}
    nodes = {
        key: as_node(argument)
        for key, argument in distinct.items()
        if uses[key] > 1 and not isinstance(argument, Number | str | None)
    }
    tasks = []
    for job in jobs:
        own = [None if id(argument) in nodes else argument for argument in job.args]
        shared = {place: nodes[id(arg)] for place, arg in enumerate(job.args) if id(arg) in nodes}
        rest = Sealed((run, partial(job.func, *own, **job.keywords)))
        tasks.append(dask.delayed(_labelgraph_job, pure=False)(rest, shared))
    # The graph holds X on purpose: that is how the scheduler can send it again.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": sys.maxsize}):
        futures = backend.client.compute(tasks, optimize_graph=False, **backend.submit_kwargs)
    positions = {future.key: position for position, future in enumerate(futures)}
    try:
        for future in as_completed(futures, loop=backend.client.loop):
            receive(positions[future.key], future.result().value)
            future.release()
    except BaseException:
        backend.client.cancel(futures)
        raise


def _labelgraph_job(rest: Sealed, shared: dict[int, Sealed]) -> Sealed:
    run, job = rest.value
    arguments = list(job.args)
    for place, argument in shared.items():
        arguments[place] = argument.value
    return Sealed(run(partial(job.func, *arguments, **job.keywords)))


def is_lazy(value: Any) -> bool:
    """Whether this is a Dask collection. Asking does not import Dask."""
    return hasattr(type(value), "__dask_graph__")


def refuse_lazy(**inputs: Any) -> None:
    """Refuse the Dask collections among these inputs, which NumPy would silently load whole."""
    for name, value in inputs.items():
        if is_lazy(value):
            raise TypeError(
                f"{name} is a Dask collection, which this call would have to load whole. Pass "
                f"{name}.compute() if it fits in memory, or else a sample of its rows. Only "
                "predict, predict_proba and decision_function work block by block, on a Dask X."
            )
