"""Comparing models on shared folds."""

import warnings
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from numbers import Integral
from os import PathLike
from os.path import abspath
from typing import Any

import joblib
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import check_cv
from sklearn.utils import indexable

from labelgraph._base.parallel.dask_backend import refuse_lazy
from labelgraph._base.rows import native
from labelgraph._base.types import Array, Matrix
from labelgraph.evaluation.metrics import metric_names
from labelgraph.evaluation.metrics.alignment import as_target, read_truth_compactly
from labelgraph.evaluation.models.comparison import TIMES, Comparison
from labelgraph.evaluation.models.run_folds import Data, Trial, run_trials
from labelgraph.evaluation.models.significance import check_baseline
from labelgraph.evaluation.unwrap import final_estimator
from labelgraph.labels.matrix import frequent_labels
from labelgraph.labels.names import as_names
from labelgraph.potentials.taxonomy import implied_labels
from labelgraph.splits import MultilabelStratifiedKFold
from labelgraph.splits.inputs import group_numbers
from labelgraph.splits.related.copies import LEAST_DISTINCT, joined, relatives_among
from labelgraph.splits.related.sketch import Sketch

DEFAULT_METRICS = ("micro_f1", "macro_f1", "samples_f1", "subset_accuracy", "hamming_loss")


def compare_models(
    models: Mapping[Any, Any] | Sequence[Any],
    X: Matrix,
    Y: Matrix = None,
    cv: Any = 10,
    *,
    metrics: str | Iterable[str] = DEFAULT_METRICS,
    baseline: Hashable | None = None,
    groups: Any = None,
    hierarchy: Any = None,
    cache: str | PathLike[str] | None = None,
    n_jobs: int | None = None,
    random_state: Any = 0,
    verbose: bool = False,
) -> Comparison:
    """Cross-validate several models on the same folds of one data set, or of several.

    A model that fails gets a ``FitFailedWarning`` and a place in ``failures``; the others go on.

    Parameters
    ----------
    models : dict of estimators by name, or list of estimators
        Any scikit-learn multi-label estimators or pipelines. They are cloned, not fitted.
    X : features of n rows; or ``{name: (X, Y)}`` or ``{name: (X, Y, groups)}``, with no ``Y``
    Y : labels of shape (n, L), in any form that ``fit`` takes
    cv : int, splitter or list of (train, test) rows, default=10
        A number stands for ``MultilabelStratifiedKFold``, with the copies and near-copies of a row
        in one fold.
    metrics : "all", or names of functions in ``labelgraph.evaluation.metrics``
        By default the three F1s, subset accuracy and Hamming loss.
    baseline : name of a model, optional
        What the others are tested against. By default it is the first.
    groups : array of shape (n,), optional
        Passed to the splitter, to keep each group in one fold.
    hierarchy : mapping or directed graph, optional
        A taxonomy, for the hierarchical metrics. All models are fitted and scored on rows that have
        their labels' ancestors. By default it is that of the first model that has one.
    cache : folder, optional
        Keeps each finished fold for later calls. A fold is reused only if its model's parameters,
        data, rows and metrics, and the versions of labelgraph and scikit-learn, are the same.
    n_jobs : int, optional
        How many processes share the fits, unless ``joblib.parallel_config`` chooses a back end.
    random_state : int, RandomState or None, default=0
        The seed of the folds, if ``cv`` is a number.
    verbose : bool, default=False
        Show a progress bar.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> from labelgraph import BinaryRelevance, compare_models, load_segments
    >>> X, Y = load_segments(return_X_y=True)
    >>> result = compare_models({"prior": DummyClassifier(), "BR": BinaryRelevance()}, X, Y, cv=3)
    >>> result.means["micro_f1"].idxmax(), len(result.folds)
    ('BR', 6)
    """
    named = _named(models)
    own = (getattr(final_estimator(model), "hierarchy", None) for model in named.values())
    hierarchy = next((each for each in (hierarchy, *own) if each is not None), None)
    metrics = metric_names(metrics, hierarchy is not None)
    baseline = next(iter(named)) if baseline is None else baseline
    check_baseline(baseline, list(named))
    makes_folds = isinstance(cv, Integral)
    if makes_folds:
        cv = MultilabelStratifiedKFold(int(cv), random_state=random_state)
    splitter = check_cv(cv)

    trials, rows, datasets = [], [], {}
    for dataset, given in _datasets(X, Y, groups).items():
        data, folds = _read_and_split(splitter, makes_folds, hierarchy, *given)
        datasets[dataset], digest = data, None if cache is None else data.digest()
        for name, model in named.items():
            for fold, (train, test) in enumerate(folds):
                trial = Trial(name, model, dataset, train, test, metrics)
                trials.append(trial if digest is None else trial.keyed(digest))
                rows.append((dataset, name, fold, len(train), len(test)))

    # A worker may have another working directory.
    memory = joblib.Memory(None if cache is None else abspath(cache), verbose=0)
    outcomes = run_trials(trials, datasets, memory, n_jobs, verbose)
    columns = [*metrics, *TIMES, "warnings", "error"]
    table = pd.DataFrame(rows, columns=["dataset", "model", "fold", "n_train", "n_test"])
    table[columns] = pd.DataFrame(outcomes, columns=columns)
    _report(table)
    return Comparison(table if Y is None else table.drop(columns="dataset"), baseline)


def _named(models: Any) -> dict[Hashable, Any]:
    """Return unfitted copies by name. Those in a list are named after their classes."""
    if hasattr(models, "fit") or not models:
        raise ValueError("models must be a list or a dict of one or more estimators.")
    if isinstance(models, Mapping):
        return {name: clone(model) for name, model in models.items()}
    named: dict[Hashable, Any] = {}
    seen = Counter[str]()
    for model in map(clone, models):
        kind = type(final_estimator(model)).__name__
        seen[kind] += 1
        named[kind if seen[kind] == 1 else f"{kind} {seen[kind]}"] = model
    return named


def _datasets(X: Matrix, Y: Matrix, groups: Any) -> Mapping[Hashable, tuple[Any, ...]]:
    if Y is not None:
        return {None: (X, Y, groups)}
    entries = X.values() if isinstance(X, Mapping) and groups is None else []
    if not entries or not all(isinstance(e, tuple | list) and len(e) in (2, 3) for e in entries):
        raise ValueError("Give X and Y, or else only {name: (X, Y)} or {name: (X, Y, groups)}.")
    return X


def _read_and_split(
    splitter: Any, makes_folds: bool, hierarchy: Any, X: Matrix, Y: Matrix, groups: Any = None
) -> tuple[Data, list[tuple[Array, Array]]]:
    refuse_lazy(X=X, Y=Y, groups=groups)
    truth, names = read_truth_compactly(Y)
    X, truth = indexable(X, implied_labels(hierarchy, names or as_names(truth.shape[1]), truth))
    if makes_folds:
        groups = _with_copies(X, truth, groups, splitter.n_splits)
    positions = np.arange(truth.shape[0])  # a fold may be given as a mask or a list
    folds = splitter.split(X, as_target(truth, names), groups)
    rows = [(positions[train], positions[test]) for train, test in folds]
    if not rows:
        raise ValueError("cv gave no folds.")
    return Data(X, truth, names, hierarchy), rows


def _with_copies(X: Matrix, truth: Matrix, groups: Any, n_folds: int) -> Any:
    """Return groups that also hold each row's copies: a model would recall those, not predict."""
    with warnings.catch_warnings(action="ignore"):  # how to read a column is up to the models
        try:
            X = native(X)
            X = X if hasattr(X, "iloc") or sparse.issparse(X) else _as_array(X)
            sketched = Sketch.fit(X)
        except (TypeError, ValueError):  # a pipeline may take objects that have no distance
            return groups
    copies = relatives_among(*sketched, frequent_labels(truth)).true_copies
    if not LEAST_DISTINCT <= copies.max() + 1 < len(copies):
        return groups
    both = copies if groups is None else joined(group_numbers(groups, len(copies)), copies)
    return both if both.max() + 1 >= n_folds else groups


def _as_array(X: Any) -> Array:
    return np.asarray(X, object if isinstance(X, list) and isinstance(X[0], str) else None)


def _report(table: pd.DataFrame) -> None:
    """Warn once for each model that failed or warned, whichever process or run that was in."""
    kinds = ("error", "failed", FitFailedWarning), ("warnings", "warned", UserWarning)
    for column, verb, category in kinds:
        for name, messages in table[table[column] != ""].groupby("model", sort=False)[column]:
            message = f"{name} {verb} on {len(messages)} folds; first with {messages.iloc[0]}"
            warnings.warn(message, category, stacklevel=3)
