"""ML-kNN, IBLR and CHF in scikit-multilearn-ng, set up to give the published methods' answers."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from skmultilearn.adapt import MLkNN
from skmultilearn.problem_transform import (
    ClassificationHeterogeneousFeature,
    InstanceBasedLogisticRegression,
)

Job = Callable[[], Any]


class _LeaveOneOut(KNeighborsClassifier):
    """The peer's IBLR would otherwise count each training row among its own neighbours."""

    def fit(self, X: Any, y: Any) -> "_LeaveOneOut":
        self.training_rows_ = X
        return super().fit(X, y)

    def predict_proba(self, X: Any) -> Any:
        return super().predict_proba(None if np.array_equal(X, self.training_rows_) else X)


def mlknn(X: Any, Y: Any, queries: Any) -> Job:
    def job() -> Any:
        # A row is left out of its own neighbours in training only.
        model = MLkNN(k=10, ignore_first_neighbours=1).fit(X, Y)
        model.ignore_first_neighbours = 0
        return model.predict(queries).toarray()

    return job


def iblr_plus(X: Any, Y: Any, queries: Any, solver: str) -> Job:
    def job() -> Any:
        model = InstanceBasedLogisticRegression(LogisticRegression(solver=solver), [True, True])
        model.knn_classifier = _LeaveOneOut(10, algorithm="brute")
        return model.fit(X, Y).predict(queries).toarray()

    return job


def chf(X: Any, Y: Any, queries: Any, solver: str) -> Job:
    model = ClassificationHeterogeneousFeature(LogisticRegression(solver=solver), [True, True])
    return lambda: model.fit(X, Y).predict(queries).toarray()
