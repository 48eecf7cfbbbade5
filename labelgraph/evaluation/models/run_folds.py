"""Fitting and scoring each model on each fold, so that no failure or stop loses the rest."""

import pickle
import time
import warnings
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import joblib
import sklearn
from scipy import sparse
from sklearn.base import clone

from labelgraph import __version__
from labelgraph._base.parallel.jobs import run_jobs
from labelgraph._base.types import Array, Matrix
from labelgraph.evaluation.metrics import evaluate
from labelgraph.evaluation.metrics.alignment import as_target
from labelgraph.evaluation.unwrap import predicted_sets, prepared_for
from labelgraph.labels.names import Names
from labelgraph.splits.inputs import take

Outcome = dict[str, Any]


class Data(NamedTuple):
    """A data set, with its labels as ``read_truth_compactly`` returns them."""

    X: Matrix
    truth: Matrix
    names: Names | None
    hierarchy: Any = None

    def digest(self) -> str:
        """Return a hash of the contents."""
        X, truth = (  # the other attributes of a sparse matrix change as it is used
            (each.shape, each.data, each.indices, each.indptr) if sparse.issparse(each) else each
            for each in (self.X, self.truth)
        )
        return joblib.hash((X, truth, self.names, self.hierarchy))


class Trial(NamedTuple):
    """One model on one fold."""

    model_name: Hashable
    model: Any
    dataset: Hashable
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
    trials: Sequence[Trial],
    datasets: Mapping[Hashable, Data],
    memory: joblib.Memory,
    n_jobs: int | None,
    verbose: bool,
) -> list[Outcome]:
    """Return the outcome of each trial."""
    outcomes: dict[int, Outcome] = {}
    trials = list(_prepared(trials, datasets, memory))

    def run(positions: list[int]) -> None:
        def keep(place: int, outcome: Outcome) -> None:
            outcomes[positions[place]] = outcome

        chosen = [trials[position] for position in positions]
        jobs = [partial(_attempt, trial, datasets[trial.dataset], memory) for trial in chosen]
        run_jobs(
            jobs, n_jobs, then=keep, description="Fitting folds", verbose=verbose, isolate=True
        )

    try:
        run(list(range(len(trials))))
    except Exception:
        # A worker died, or a model could not be sent to one. Running each model alone tells which.
        waiting = [position for position in range(len(trials)) if position not in outcomes]
        for name in dict.fromkeys(trials[position].model_name for position in waiting):
            own = [position for position in waiting if trials[position].model_name == name]
            try:
                run(own)
            except Exception as error:
                outcomes = dict.fromkeys(own, _failure(error)) | outcomes
    return [outcomes[position] for position in range(len(trials))]


def _prepared(
    trials: Sequence[Trial], datasets: Mapping[Hashable, Data], memory: joblib.Memory
) -> Iterator[Trial]:
    """Let each model do the work that its folds share, unless they are all in the cache."""
    models: dict[Hashable, Any] = {}
    for trial in trials:
        own, data = (trial.model_name, trial.dataset), datasets[trial.dataset]
        is_kept = trial.key and _cached(memory).check_call_in_cache(trial, data, trial.key)
        if own not in models and not is_kept:
            models[own] = trial.model
            with suppress(Exception):  # its folds will fail likewise, and be reported
                models[own] = prepared_for(trial.model, data.X, data.names)
        yield trial._replace(model=models.get(own, trial.model))


def _cached(memory: joblib.Memory) -> Any:
    return memory.cache(_measure, ignore=["trial", "data"])


def _attempt(trial: Trial, data: Data, memory: joblib.Memory) -> Outcome:
    """A failure is caught outside the cache, so that the next run tries again."""
    try:
        measure = _measure if trial.key is None else _cached(memory)
        return measure(trial, data, trial.key)
    except Exception as error:
        return _failure(error)


def _measure(trial: Trial, data: Data, key: str | None) -> Outcome:
    """Fit and score. ``key`` is an argument only for the cache to see."""
    (X_train, Y_train), (X_test, Y_test) = (
        (take(data.X, rows), as_target(data.truth[rows], data.names))
        for rows in (trial.train, trial.test)
    )
    model = clone(trial.model)
    with warnings.catch_warnings(record=True) as caught:
        start = time.perf_counter()
        model.fit(X_train, Y_train)
        fitted = time.perf_counter()
        Y_pred = predicted_sets(model, X_test, sparse.issparse(data.truth))
        times = {"fit_time": fitted - start, "predict_time": time.perf_counter() - fitted}
        scores = evaluate(
            model, X_test, Y_test, trial.metrics, Y_pred=Y_pred, hierarchy=data.hierarchy
        )
    messages = dict.fromkeys(f"{w.category.__name__}: {w.message}" for w in caught)
    return {**scores, **times, "warnings": "\n".join(messages), "error": ""}


def _failure(error: Exception) -> Outcome:
    return {"warnings": "", "error": f"{type(error).__name__}: {error}"}
