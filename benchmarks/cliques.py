"""Time the clique methods on yeast: ``python -m benchmarks.cliques``.

Each job fits two rows in three and predicts the third. The peer of LabelPowerset and RAkEL is
scikit-multilearn-ng, on the same subsets, with the fastest LogisticRegression whose objective is
within 0.1% of ours. HierarchyForest has no peer; its baseline is the same hierarchies with
scikit-learn's default random forest, of as many trees, for each child.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.special import log_softmax
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import f1_score

from benchmarks.harness import THREADS, Row, best_time, load_set, print_table
from benchmarks.peers import time_peer
from labelgraph import HierarchyForest, LabelPowerset, RAkEL
from labelgraph._base.types import Array

#: Objectives that differ by 0.1% still let a few close calls go the other way.
LEAST_AGREEMENT = 0.99
FOREST_SECONDS = 5


def fit_and_predict(model: Any, X: Array, Y: Array, X_test: Array) -> Array:
    return model.fit(X, Y).predict(X_test)


def objective(model: Any, X: Array, Y: Array) -> float:
    """Return the training objective at C = 1, summed over the subsets."""
    ends = np.cumsum([len(sets) for sets in model.clique_sets_])
    scores = np.split(X @ model.coef_.T + model.intercept_, ends[:-1], axis=1)
    total = (model.coef_**2).sum() / 2
    for subset, own in zip(model.graph_.clique_index, scores, strict=True):
        classes = np.unique(Y[:, subset], axis=0, return_inverse=True)[1]
        total -= log_softmax(own, axis=1)[np.arange(len(Y)), classes].sum()
    return float(total)


def beside_peer(model: Any, target: float, X: Array, Y: Array, X_test: Array) -> Row:
    name, job = type(model).__name__, partial(fit_and_predict, model, X, Y, X_test)
    ours = job()
    subsets, goal = list(map(list, model.graph_.clique_index)), 1.001 * objective(model, X, Y)
    seconds, (theirs, settings) = time_peer(
        "cliques.fit_and_predict", X, Y.astype(int), X_test, subsets, goal
    )
    if (agreement := (ours == theirs).mean()) < LEAST_AGREEMENT:
        raise SystemExit(f"{name} and its peer agree on only {agreement:.1%} of the labels.")
    note = f"{settings}; {agreement:.1%} of the labels agree"
    return Row(f"fit and predict {name}, yeast", best_time(job), seconds, target, note)


def beside_plain_forests(X: Array, Y: Array, test: Array) -> Row:
    model = HierarchyForest(n_jobs=THREADS)
    forest = RandomForestClassifier(model.n_estimators // model.n_hierarchies)
    models = model, HierarchyForest(forest, n_jobs=THREADS)
    jobs = [partial(fit_and_predict, each, X[~test], Y[~test], X[test]) for each in models]
    ours, baseline = (best_time(job, repeats=1) for job in jobs)
    scores = [f1_score(Y[test], each.predict(X[test]), average="micro") for each in models]
    whole = best_time(partial(model.fit, X, Y), repeats=1)
    note = (
        f"micro-F1 {scores[0]:.3f} against {scores[1]:.3f}; "
        f"fits all rows in {whole:.2f} s (target {FOREST_SECONDS} s)"
    )
    return Row("fit and predict HierarchyForest, yeast", ours, baseline, note=note)


def measure() -> Iterator[Row]:
    X, Y = load_set("yeast")
    test = np.arange(len(X)) % 3 == 0
    for model, target in (LabelPowerset(n_jobs=THREADS), 3), (RAkEL(n_jobs=THREADS), 10):
        yield beside_peer(model, target, X[~test], Y[~test], X[test])
    yield beside_plain_forests(X, Y, test)


if __name__ == "__main__":
    print_table(measure())
