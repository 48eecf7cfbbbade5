"""Ranking rows by their tags' quality with cleanlab."""

import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from cleanlab.multilabel_classification.filter import find_label_issues
from cleanlab.multilabel_classification.rank import get_label_quality_scores
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler


def cleanlab(X: Any, Y: np.ndarray, marginals: np.ndarray) -> Callable[[], dict[str, Any]]:
    """Return the job that ranks the rows by logistic regression, and by the given marginals."""
    warnings.simplefilter("ignore", UserWarning)  # about labels that few rows have
    labels = [np.flatnonzero(row).tolist() for row in Y]

    def job() -> dict[str, Any]:
        start, folds = time.process_time(), KFold(5, shuffle=True, random_state=0)
        model = make_pipeline(MaxAbsScaler(), OneVsRestClassifier(LogisticRegression(max_iter=500)))
        own = cross_val_predict(model, X, Y, cv=folds, method="predict_proba")
        logistic = -get_label_quality_scores(labels, own)
        return {
            "seconds": time.process_time() - start,
            "logistic": logistic,
            "marginals": -get_label_quality_scores(labels, marginals),
            "n_wrong": int(find_label_issues(labels, marginals, n_jobs=1).sum()),
        }

    return job
