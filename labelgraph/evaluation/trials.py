"""Fitting and scoring each model on each fold, so that no failure or stop loses the rest."""

import pickle
import time
import warnings
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import joblib
import sklearn
from scipy import sparse
from sklearn.base import clone
from sklearn.utils.parallel import Parallel, delayed

from labelgraph import __version__
from labelgraph._base.types import Array, Matrix
from labelgraph.evaluation.inputs import as_target
from labelgraph.evaluation.metrics import evaluate
from labelgraph.graph.names import Names
from labelgraph.splits.inputs import take

Outcome = dict[str, Any]


class Data(NamedTuple):
    """A data set, with its labels as ``read_truth`` returns them."""

    X: Matrix
    truth: Array
    names: Names | None

    def digest(self) -> str:
        """Return a hash of the contents."""
        X = self.X
        if sparse.issparse(X):  # its other attributes change as it is used
            X = X.shape, X.data, X.indices, X.indptr
        return joblib.hash((X, self.truth, self.names))


class Trial(NamedTuple):
    """One model on one fold."""

    model_name: Hashable
    model: Any
    data: Data
    train: Array
    test: Array
    metrics: tuple[str, ...]
    #: What stands for the trial in the cache; None if it is not cached.
    key: str | None = None

    def keyed(self, data_digest: str) -> "Trial":
        """Return the trial with a hash, as its key, of all that its outcome depends on."""
        inputs = self.model, data_digest, self.train, self.test, self.metrics
        try:
            return self._replace(key=joblib.hash((inputs, __version__, sklearn.__version__)))
        except pickle.PicklingError:  # nothing identifies a lambda or a local class between runs
            return self


def run_trials(
    trials: Sequence[Trial], memory: joblib.Memory, n_jobs: int | None
) -> Iterator[tuple[int, Outcome]]:
    """Yield the position and the outcome of each trial, as it finishes."""
    waiting = dict(enumerate(trials))

    def run(positions: list[int]) -> Iterator[tuple[int, Outcome]]:
        jobs = [delayed(_attempt)(position, waiting[position], memory) for position in positions]
        for position, outcome in Parallel(n_jobs, return_as="generator_unordered")(jobs):
            del waiting[position]
            yield position, outcome

    try:
        yield from run(list(waiting))
    except Exception:
        # A worker died, or a model could not be sent to one. Running each model alone tells which.
        for name in dict.fromkeys(trial.model_name for trial in waiting.values()):
            own = [position for position, trial in waiting.items() if trial.model_name == name]
            try:
                yield from run(own)
            except Exception as error:
                yield from ((position, _failure(error)) for position in own if position in waiting)


def _attempt(position: int, trial: Trial, memory: joblib.Memory) -> tuple[int, Outcome]:
    """A failure is caught outside the cache, so that the next run tries again."""
    try:
        measure = _measure if trial.key is None else memory.cache(_measure, ignore=["trial"])
        return position, measure(trial, trial.key)
    except Exception as error:
        return position, _failure(error)


def _measure(trial: Trial, key: str | None) -> Outcome:
    """Fit and score. ``key`` is an argument only for the cache to see."""
    (X_train, Y_train), (X_test, Y_test) = (
        (take(trial.data.X, rows), as_target(trial.data.truth[rows], trial.data.names))
        for rows in (trial.train, trial.test)
    )
    model = clone(trial.model)
    with warnings.catch_warnings(record=True) as caught:
        start = time.perf_counter()
        model.fit(X_train, Y_train)
        fitted = time.perf_counter()
        Y_pred = model.predict(X_test)
        times = {"fit_time": fitted - start, "predict_time": time.perf_counter() - fitted}
        scores = evaluate(model, X_test, Y_test, trial.metrics, Y_pred=Y_pred)
    messages = dict.fromkeys(f"{w.category.__name__}: {w.message}" for w in caught)
    return {**scores, **times, "warnings": "\n".join(messages), "error": ""}


def _failure(error: Exception) -> Outcome:
    return {"warnings": "", "error": f"{type(error).__name__}: {error}"}
