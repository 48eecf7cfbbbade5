"""Time fitting against scikit-learn: ``python -m benchmarks.fitting [set ...]``.

The peer is a bare loop over LogisticRegression, with the solver and tolerance that are fastest
on that set among those whose objective, summed over the labels, is within 0.1% of ours.
"""

import sys
import time
import warnings
from collections.abc import Iterator, Sequence
from functools import partial
from statistics import geometric_mean
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from benchmarks.harness import THREADS, Row, best_time, load_set, print_table
from labelgraph import BinaryRelevance, ClassifierChain
from labelgraph._base.types import Array, Matrix

DENSE = ["emotions", "scene", "yeast", "image", "cal500"]
SPARSE = ["enron", "medical", "bibtex", "tmc2007-500", "rcv1-top10"]
TOLERANCES = [1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7]
SOLVERS: list[dict[str, Any]] = [
    {"solver": "newton-cholesky"},
    # liblinear penalises the intercept, less so when it is scaled.
    {"solver": "liblinear", "intercept_scaling": 10},
    {"solver": "liblinear", "intercept_scaling": 100},
    {"solver": "newton-cg"},
    {"solver": "lbfgs"},
]
MAX_CHOLESKY_FEATURES = 600

#: Weights of the features (L, d), weights of the labels (L, L), and intercepts (L,).
Weights = tuple[Array, Array, Array]


def fit_ours(X: Matrix, Y: Array, chain: bool) -> Weights:
    model = (ClassifierChain if chain else BinaryRelevance)(n_jobs=THREADS).fit(X, Y)
    label_coef = model.label_coef_ if chain else np.zeros((Y.shape[1], Y.shape[1]))
    return model.coef_, label_coef, model.intercept_


def fit_peer(
    X: Matrix, Y: Array, chain: bool, settings: dict[str, Any], deadline: float = np.inf
) -> Weights:
    d, L = X.shape[1], Y.shape[1]
    coef, label_coef, intercept = np.zeros((L, d)), np.zeros((L, L)), np.zeros(L)
    if chain:
        X = sparse.hstack([X, Y], format="csr") if sparse.issparse(X) else np.hstack([X, Y])

    def fit_label(j: int) -> None:
        if time.perf_counter() > deadline:
            raise TimeoutError
        model = LogisticRegression(max_iter=10_000, **settings)
        model.fit(X[:, : d + j] if chain else X, Y[:, j])
        coef[j], intercept[j] = model.coef_[0, :d], model.intercept_[0]
        label_coef[: j * chain, j] = model.coef_[0, d:]

    with warnings.catch_warnings(action="ignore"):
        Parallel(THREADS, require="sharedmem")(delayed(fit_label)(j) for j in range(L))
    return coef, label_coef, intercept


def objectives(X: Matrix, Y: Array, weights: Weights) -> Array:
    """Return each label's training objective at C = 1."""
    coef, label_coef, intercept = weights
    scores = X @ coef.T + Y @ label_coef + intercept
    penalty = ((coef**2).sum(axis=1) + (label_coef**2).sum(axis=0)) / 2
    return np.logaddexp(0, (1 - 2 * Y) * scores).sum(axis=0) + penalty


def fastest_settings(X: Matrix, Y: Array, chain: bool, goal: float) -> dict[str, Any]:
    """Return the peer's fastest settings among those whose objective reaches the goal."""
    best, shortest = {}, np.inf
    for solver in reversed(SOLVERS) if sparse.issparse(X) else SOLVERS:
        if solver["solver"] == "newton-cholesky" and X.shape[1] > MAX_CHOLESKY_FEATURES:
            continue
        for tol in TOLERANCES:
            settings, start = {**solver, "tol": tol}, time.perf_counter()
            try:
                weights = fit_peer(X, Y, chain, settings, deadline=start + 1.5 * shortest)
            except TimeoutError:
                break
            if objectives(X, Y, weights).sum() <= goal:
                seconds = best_time(partial(fit_peer, X, Y, chain, settings), 1, 0.1)
                if seconds < shortest:
                    best, shortest = settings, seconds
                break
    return best


def compare(name: str, chain: bool) -> Row:
    X, Y = load_set(name)
    with threadpool_limits(THREADS):
        ours = objectives(X, Y, fit_ours(X, Y, chain))
        settings = fastest_settings(X, Y, chain, goal=1.001 * ours.sum())
        peer = objectives(X, Y, fit_peer(X, Y, chain, settings))
    if (ours > 1.001 * peer).any() or peer.sum() > 1.001 * ours.sum():
        raise SystemExit(f"The objectives differ by more than 0.1% on {name}.")
    excess = peer.sum() / ours.sum() - 1
    return Row(
        f"fit {'a chain' if chain else 'BR'}, {name}",
        best_time(partial(fit_ours, X, Y, chain)),
        best_time(partial(fit_peer, X, Y, chain, settings)),
        target=3 if sparse.issparse(X) else 5,
        note=f"{settings['solver']}, tol {settings['tol']:g}, objective {excess:+.3%}",
    )


def measure(names: Sequence[str] = (*DENSE, *SPARSE)) -> Iterator[Row]:
    for chain in False, True:
        dense = []
        for name in names:
            yield (row := compare(name, chain))
            if name in DENSE:
                dense.append(row)
        if len(dense) > 1:
            yield Row(
                f"fit {'a chain' if chain else 'BR'}, geometric mean of the dense sets",
                geometric_mean(row.ours for row in dense),
                geometric_mean(row.peer for row in dense),
                target=10,
            )


if __name__ == "__main__":
    print_table(measure(sys.argv[1:] or DENSE + SPARSE))
