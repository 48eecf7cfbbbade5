"""The rows that the model gets most wrong, with the sets that it found likeliest."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from labelgraph._base.types import Array, Matrix
from labelgraph.inference import ApproximationWarning, EngineError
from labelgraph.labels.sets import UNKNOWN
from labelgraph.plot.report.study import Study
from labelgraph.splits.inputs import take


def worst_errors(
    study: Study, n_errors: int, k: int, row_names: Sequence[Any] | None
) -> dict[str, Any]:
    """Rank the rows by their number of wrong labels, and then by position."""
    truth = study.truth
    n_wrong = ((truth != study.predicted) & (truth != UNKNOWN)).sum(axis=1)
    worst = np.lexsort((study.rows, -n_wrong))[: min(n_errors, np.count_nonzero(n_wrong))]
    rows = [
        {
            "position": int(study.rows[row]),
            "name": None if row_names is None else str(row_names[study.rows[row]]),
            "n_wrong": int(n_wrong[row]),
            "n_unknown": int((truth[row] == UNKNOWN).sum()),
            "truth": np.flatnonzero(truth[row] == 1).tolist(),
            "predicted": _marked(study.predicted[row], truth[row]),
        }
        for row in worst
    ]
    section = {"rows": rows, "n_imperfect": np.count_nonzero(n_wrong), "k": k}
    if study.has_graph and rows:
        try:
            section |= _add_best_sets(rows, study.estimator, take(study.X, worst), truth[worst], k)
        except EngineError as error:
            section["failure"] = str(error)
    return section


def _add_best_sets(
    rows: list[dict[str, Any]], estimator: Any, X: Matrix, truth: Array, k: int
) -> dict[str, Any]:
    """Give each row its k best sets, and return what is known about how they were found."""
    # The model's own engine may be a greedy one, whose sets are not the best.
    posterior = estimator.posterior(X, engine="auto")
    with warnings.catch_warnings():  # the page itself says what is approximate
        warnings.simplefilter("ignore", ApproximationWarning)
        warnings.simplefilter("ignore", ConvergenceWarning)
        sets, probabilities = posterior.top_k(k)
        log_probabilities = posterior.log_prob(truth == 1)
    for row, own_sets, own_probabilities, own_truth, log_probability in zip(
        rows, sets, probabilities, truth, log_probabilities, strict=True
    ):
        row["best"] = [
            {"probability": float(probability)} | _marked(labels, own_truth)
            for labels, probability in zip(own_sets, own_probabilities, strict=True)
            if probability > 0
        ]
        row["log_probability"] = None if row["n_unknown"] else float(log_probability)
    return {
        "is_ranked": True,
        "exact_order": posterior.is_exact("top_k"),
        "exact_probabilities": posterior.is_exact("log_prob"),
    }


def _marked(labels: Array, truth: Array) -> dict[str, Any]:
    """Sort a set's labels by what the truth says of them."""
    verdicts = {"right": 1, "extra": 0, "unknown": UNKNOWN}
    return {
        "labels": [
            (verdict, label)
            for verdict, value in verdicts.items()
            for label in np.flatnonzero((labels == 1) & (truth == value)).tolist()
        ],
        "missed": np.flatnonzero((labels == 0) & (truth == 1)).tolist(),
    }
