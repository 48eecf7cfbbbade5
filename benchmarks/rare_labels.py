"""Marginals and modes of many rare labels: ``python -m benchmarks.rare_labels DATA [FOLDER]``.

DATA is bibtex or delicious. Only the public interface is used, so the same file measures any
version. Fitted models and reference marginals are kept in the folder, for the next run to use.
"""

import argparse
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.naive_bayes import MultinomialNB
from threadpoolctl import threadpool_limits

import labelgraph as lg
from benchmarks.harness import duration, load_set

#: Each model with the most rows that it is fitted on, and the rows that it is timed on.
MODELS = {
    ("bibtex", "chain"): (lg.ProbabilisticClassifierChain(), None, 1000),
    ("bibtex", "ensemble"): (lg.EnsembleClassifierChain(), None, 300),
    ("bibtex", "RAkEL"): (lg.RAkEL(), None, 300),
    ("bibtex", "wrapped"): (lg.ClassifierChain(MultinomialNB()), None, 200),
    ("bibtex", "CRF"): (lg.CRF(graph="full"), None, 1000),
    ("delicious", "chain"): (lg.ProbabilisticClassifierChain(), None, 300),
    ("delicious", "ensemble"): (lg.EnsembleClassifierChain(), 2000, 130),
    ("delicious", "RAkEL"): (lg.RAkEL(), 4000, 120),
}
MODES = {"bibtex": "CRF", "delicious": "chain"}
#: The error is measured on this many rows, against the mean of this many runs with other seeds.
REFERENCE_ROWS, REFERENCE_RUNS, REFERENCE_SAMPLES = 10, 4, 8000


def fitted(folder: Path, data: str, name: str) -> tuple[Any, Any]:
    """Return the model, and held-out rows from all over the data."""
    (model, n_train, n_test), (X, Y) = MODELS[data, name], load_set(data)
    if not (path := folder / f"{data}-{name}.lg").exists():
        train = np.flatnonzero(np.arange(len(Y)) % 3)[:n_train]
        lg.save(clone(model).fit(X[train], Y[train]), path)
    return lg.load(path), X[3 * np.linspace(0, len(Y) // 3 - 1, n_test).astype(int)]


def time_per_row(work: Callable[[Any], Any], X: Any) -> tuple[Any, str]:
    work(X[:20])  # compiles
    times: list[float] = []
    while sum(times) < 1:
        start = time.process_time()
        result = work(X)
        times.append(time.process_time() - start)
    return result, duration(min(times) / X.shape[0])


def marginals(folder: Path, data: str, name: str) -> str:
    model, X = fitted(folder, data, name)
    found, seconds = time_per_row(model.predict_proba, X)
    rows = np.linspace(0, X.shape[0] - 1, REFERENCE_ROWS).astype(int)
    if not (path := folder / f"{data}-{name}.npy").exists():
        engines = [lg.Ancestral(REFERENCE_SAMPLES, 100 + run) for run in range(REFERENCE_RUNS)]
        np.save(path, np.mean([model.predict_proba(X[rows], engine=e) for e in engines], axis=0))
    errors = np.abs(found[rows] - np.load(path))
    sizes = np.sqrt((errors**2).mean()), errors.mean(), errors.max(axis=1).mean()
    return f"| {data} | {name} | {seconds} | {' | '.join(f'{size:.1e}' for size in sizes)} |"


def modes(folder: Path, data: str, name: str) -> str:
    model, X = fitted(folder, data, name)

    def search(rows: Any) -> Any:
        posterior = model.posterior(rows)
        return posterior.map(), posterior.converged("map")

    (sets, proved), seconds = time_per_row(search, X)
    score = model.potentials(X).score(sets).mean()
    return f"| {data} | {name} | {seconds} | {1 - proved.mean():.1%} | {score:.4f} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("data", choices=MODES)
    parser.add_argument("folder", nargs="?")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", lg.ApproximationWarning)
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        folder = Path(arguments.folder or scratch)
        folder.mkdir(exist_ok=True)
        print("| data | model | predict_proba per row | RMS error | mean | a row's largest |")
        print("|---" * 6 + "|")
        for data, name in MODELS:
            if data == arguments.data and name != "CRF":
                print(marginals(folder, data, name), flush=True)
        print(f"\n| data | model | mode per row | unproved | mean score |\n{'|---' * 5}|")
        print(modes(folder, arguments.data, MODES[arguments.data]))
