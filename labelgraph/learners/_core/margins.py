"""Probabilities for a wrapped classifier that has none, from the margins of held-out rows."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from labelgraph._base.rows import take_rows
from labelgraph._base.types import Array, Matrix
from labelgraph.learners._core.folds import MIN_ROWS, N_CALIBRATION_FOLDS, enough_folds
from labelgraph.learners._core.wrapping import ConstantClassifier, fit_classifier
from labelgraph.potentials.conditionals import CERTAIN, classifier_log_odds
from labelgraph.solvers.calibration import Sigmoids, Temperature, fit_sigmoids, fit_temperature
from labelgraph.solvers.constant_labels import constant_log_odds
from labelgraph.splits.inner import inner_folds

#: From the margin of two classes to log-odds, or from those of more to log-probabilities.
Calibration: TypeAlias = Sigmoids | Temperature
#: Fits a copy of a model on some rows, and returns its scores of some others.
HeldOutScores: TypeAlias = Callable[[Array, Array], Array]


class Calibrated(NamedTuple):
    """A fitted binary classifier whose margins are log-odds, and whose ``predict`` is unchanged."""

    classifier: Any
    sigmoid: Calibration

    def decision_function(self, X: Matrix) -> Array:
        return self.sigmoid(classifier_log_odds(self.classifier, X))

    def predict(self, X: Matrix) -> Array:
        return self.classifier.predict(X)


def calibrated(classifier: Any, sigmoid: Calibration | None) -> Any:
    """Return a binary classifier with its calibration, if it has one."""
    return classifier if sigmoid is None else Calibrated(classifier, sigmoid)


def calibration_folds(estimator: Any, X: Matrix, Y: Array, seed: int) -> Array | None:
    """Return each row's fold, unless the estimator has probabilities of its own."""
    if estimator is None or hasattr(estimator, "predict_proba"):
        return None
    if len(Y) < MIN_ROWS:
        return np.zeros(len(Y), np.int64)
    return inner_folds(X, Y, N_CALIBRATION_FOLDS, seed)


def fit_and_calibrate(
    estimator: Any, X: Matrix, y: Array, weights: Array | None, seed: int, folds: Array | None
) -> tuple[Any, Calibration | None]:
    """Return a classifier of the classes 0 to S - 1 and, given (n,) folds, its calibration."""
    classifier = fit_classifier(estimator, X, y, weights, seed)
    # A search or a pipeline may show that it has probabilities only once it is fitted.
    has_probabilities = hasattr(classifier, "predict_proba")
    if folds is None or has_probabilities or isinstance(classifier, ConstantClassifier):
        return classifier, None

    shares = np.bincount(y, weights)
    shares = shares / shares.sum()

    def scores_of(kept: Array, held: Array) -> Array:
        """Return (m, S). A class that the copy never saw has the score -inf."""
        seen, classes = np.unique(y[kept], return_inverse=True)
        some = None if weights is None else weights[kept]
        copy = fit_classifier(estimator, take_rows(X, kept), classes, some, seed)
        scores = np.full((len(held), len(shares)), -np.inf)
        if len(seen) > 1:
            scores[:, seen] = class_scores(copy, take_rows(X, held), len(seen))
        return scores

    rows, scores = _hold_out(scores_of, y != shares.argmax(), weights, folds)
    known = np.isfinite(scores[np.arange(len(rows)), y[rows]])
    if not known.any():  # no copy could learn anything
        return classifier, None
    rows, scores = rows[known], scores[known]
    relative = _relative(weights, rows)
    if len(shares) > 2:
        return classifier, fit_temperature(scores, y[rows], shares, relative)
    return classifier, fit_sigmoids(np.diff(scores), y[rows, None], shares[1:], weights=relative)


def calibrate_together(
    margins_of: HeldOutScores, Y: Array, weights: Array | None, folds: Array
) -> tuple[Sigmoids | None, ...]:
    """Return each label's sigmoid, for a model that is fitted on all labels at once."""
    rates = np.average(Y, 0, weights)
    rows, margins = _hold_out(margins_of, Y.sum(axis=1), weights, folds)
    varies, relative = constant_log_odds(Y, weights) == 0, _relative(weights, rows)
    return tuple(
        fit_sigmoids(margins[:, [j]], Y[rows, j, None], rates[[j]], weights=relative)
        if varies[j]
        else None
        for j in range(Y.shape[1])
    )


def _hold_out(
    scores_of: HeldOutScores, n_on: Array, weights: Array | None, folds: Array
) -> tuple[Array, Array]:
    """Return some rows of positive weight, and their scores by copies that did not see them.

    Where none can be spared, the training scores stand in.
    """
    counted = np.arange(len(folds)) if weights is None else np.flatnonzero(weights)
    can_spare = len(counted) >= MIN_ROWS and np.ptp(folds[counted]) > 0
    rows, scores = [], []
    for fold in enough_folds(folds[counted], n_on[counted]) if can_spare else ():
        try:
            scores.append(scores_of(np.delete(counted, fold), counted[fold]))
        except ValueError as error:  # such as an encoder's, on a category that only this fold has
            message = "The wrapped classifier failed on an inner fold, so its probabilities are"
            warnings.warn(f"{message} calibrated without that fold: {error}", stacklevel=2)
        else:
            rows.append(counted[fold])
    if not rows:
        return counted, scores_of(counted, counted)
    return np.concatenate(rows), np.vstack(scores)


def _relative(weights: Array | None, rows: Array) -> Array | None:
    """Return the rows' weights with a mean of 1: a heavy row matters more, but proves no more."""
    return None if weights is None else weights[rows] / weights[rows].mean()


def class_scores(
    classifier: Any, X: Matrix, n_classes: int, calibration: Calibration | None = None
) -> Array:
    """Return a classifier's (n, S) log-probabilities, or else its margins, perhaps calibrated."""
    if n_classes == 1 or not X.shape[0]:
        return np.zeros((X.shape[0], n_classes))
    if hasattr(classifier, "predict_proba"):
        probabilities = np.asarray(classifier.predict_proba(X), np.float64)
        return np.log(np.maximum(probabilities, np.exp(-CERTAIN)))
    if n_classes == 2:
        log_odds = classifier_log_odds(calibrated(classifier, calibration), X)
        return np.column_stack([np.zeros(len(log_odds)), log_odds])
    if hasattr(classifier, "decision_function") and not _scores_pairs(classifier):
        margins = np.array(classifier.decision_function(X), np.float64)
    else:
        chosen = np.reshape(classifier.predict(X), (-1, 1))
        margins = np.where(chosen == np.arange(n_classes), 0.0, -CERTAIN)
    return margins if calibration is None else calibration(margins)


def _scores_pairs(classifier: Any) -> bool:
    """Whether ``decision_function`` has a column for each pair of classes, as an SVC's can."""
    parameters = classifier.get_params().items()
    return any(
        name.endswith("decision_function_shape") and shape == "ovo" for name, shape in parameters
    )
