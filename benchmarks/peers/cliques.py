"""scikit-multilearn-ng's label powerset and RAkEL, over scikit-learn's LogisticRegression."""

import warnings

import numpy as np
from sklearn.linear_model import LogisticRegression
from skmultilearn.cluster import FixedLabelSpaceClusterer
from skmultilearn.ensemble import MajorityVotingClassifier
from skmultilearn.problem_transform import LabelPowerset

from benchmarks.timing import best_time

SOLVERS = ["lbfgs", "newton-cg"]
TOLERANCES = [1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5, 1e-6]


def fit_and_predict(X, Y, X_test, subsets, goal):
    """Prepare the fastest settings whose training objective, over all subsets, reaches the goal.

    One subset is the powerset. Several are what ``RakelO`` builds, but on the subsets given.
    """
    warnings.simplefilter("ignore")
    best, shortest = None, np.inf
    for solver in SOLVERS:
        for dtype in "float32", "float64":
            for tol in TOLERANCES:
                job = _job(X.astype(dtype), Y, X_test.astype(dtype), subsets, solver, tol)
                if _objective(X, Y, subsets, job()[1]) <= goal:
                    if (seconds := best_time(job, 1, 0.0)) < shortest:
                        best, shortest = (job, f"{solver}, tol {tol:g}, {dtype}"), seconds
                    break
    if best is None:
        raise SystemExit("No setting of the peer reaches the objective.")
    job, settings = best
    return lambda: (job()[0], settings)


def _job(X, Y, X_test, subsets, solver, tol):
    def job():
        base = LogisticRegression(solver=solver, tol=tol, max_iter=10_000)
        model = LabelPowerset(base, require_dense=[True, True])
        if len(subsets) > 1:
            clusterer = FixedLabelSpaceClusterer(subsets)
            model = MajorityVotingClassifier(model, clusterer, require_dense=[False, False])
        model.fit(X, Y)
        return model.predict(X_test).toarray(), getattr(model, "classifiers_", [model])

    return job


def _objective(X, Y, subsets, powersets):
    total = 0.0
    for subset, powerset in zip(subsets, powersets, strict=True):
        classes, fitted = powerset.transform(Y[:, subset]), powerset.classifier
        log_probs = fitted.predict_log_proba(X)[np.arange(len(X)), classes]
        total += (fitted.coef_.astype(float) ** 2).sum() / 2 - log_probs.sum()
    return total
