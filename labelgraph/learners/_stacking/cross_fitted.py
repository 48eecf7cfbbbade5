"""Any scikit-learn estimator as a base learner."""

from functools import partial
from typing import Any

import numpy as np
from scipy.special import logit
from sklearn.base import BaseEstimator, is_regressor
from sklearn.multioutput import MultiOutputRegressor
from sklearn.utils import get_tags

from labelgraph._base.parallel.jobs import run_jobs
from labelgraph._base.rows import take_rows
from labelgraph._base.types import Array, Matrix
from labelgraph.labels.names import is_numbered, listing
from labelgraph.labels.probabilities import label_probabilities
from labelgraph.learners._core.base import LabelGraphEstimator
from labelgraph.learners._core.targets import named_targets
from labelgraph.learners._core.wrapping import check_classifier, fit_copy, is_frozen, last_step
from labelgraph.learners._stacking.base_learner import (
    Holdout,
    from_estimates,
    from_log_odds,
    regression_targets,
)
from labelgraph.learners.independent._uncalibrated import UncalibratedRelevance
from labelgraph.potentials import UNKNOWN
from labelgraph.splits.inner import group_folds, related_rows

N_FOLDS = 5


class CrossFitted:
    """Scores each training row by a copy of the estimator that was fitted on the other folds.

    Related rows share a fold. A classifier that takes several labels is fitted on them together,
    and any other once per label. An estimator of this package is told the ``labels``, so that its
    settings can name them. A frozen estimator is not fitted, and scores all rows as it is.
    """

    def __init__(
        self,
        estimator: Any,
        n_jobs: int | None = None,
        verbose: bool = False,
        labels: tuple[Any, ...] | None = None,
    ) -> None:
        self.labels = labels
        self.estimator, self.n_jobs, self.verbose = estimator, n_jobs, verbose

    def fit(
        self,
        X: Matrix,
        Y: Array,
        seed: int,
        weights: Array | None = None,
        holdout: Holdout | None = None,
    ) -> Array:
        if len(Y) < 2:
            raise ValueError("Held-out scores need at least 2 distinct rows, but n_samples=1.")
        self.n_labels_ = Y.shape[1]
        if is_frozen(self.estimator):
            self.model_ = _fit(self.estimator, X, Y, None, seed, None)  # earlier steps may learn
            self._check_frozen_labels()
            features = self(X)
            return np.hstack([features, features[:, holdout.singles]]) if holdout else features
        groups, singles = holdout or Holdout(related_rows(X, Y))
        # Each task has the folds, the rows to score, and where their scores go.
        tasks = [(group_folds(Y, groups, N_FOLDS, seed), np.arange(len(Y)), 0)]
        if len(singles):
            tasks.append((group_folds(Y, np.arange(len(Y)), N_FOLDS, seed), singles, len(Y)))
        model = _for_all_labels(self.estimator, Y)
        inputs, jobs, places = (model, X, Y, weights, seed, self.labels), [], []
        for folds, rows, start in tasks:
            for fold in np.unique(folds[rows]):
                asked = np.flatnonzero(folds[rows] == fold)
                jobs.append(partial(_fit_and_score, *inputs, folds != fold, rows[asked]))
                places.append(start + asked)
        *scores, self.model_ = run_jobs(
            [*jobs, partial(_fit, *inputs)],
            self.n_jobs,
            description="Cross-fitting",
            verbose=self.verbose,
        )
        features = np.empty((2, len(Y) + len(singles), self.n_labels_))
        for own_places, own in zip(places, scores, strict=True):
            features[:, own_places] = own
        return features

    def __call__(self, X: Matrix) -> Array:
        return _features(self.model_, X, self.n_labels_)

    def _check_frozen_labels(self) -> None:
        own = tuple(getattr(last_step(self.model_), "label_names_", ()))
        given = self.labels or ()
        if own != given and not (is_numbered(own) or is_numbered(given)):
            raise ValueError(
                f"The frozen model has the labels {listing(own)}, but Y has {listing(given)}. "
                "Give Y the same labels, in the same order."
            )


def _for_all_labels(estimator: Any, Y: Array) -> Any:
    """Return an estimator that takes this Y as it is."""
    if isinstance(estimator, BaseEstimator) and is_regressor(estimator):
        several = get_tags(estimator).target_tags.multi_output or Y.shape[1] == 1
        return estimator if several else MultiOutputRegressor(estimator)
    check_classifier(estimator)
    last = last_step(estimator)
    tags = get_tags(last)
    plain_matrix = Y.shape[1] > 1 and Y.min() != UNKNOWN and hasattr(last, "predict_proba")
    if isinstance(last, LabelGraphEstimator) or not tags.target_tags.single_output:
        return estimator
    return (
        estimator
        if tags.classifier_tags.multi_label and plain_matrix
        else UncalibratedRelevance(estimator)
    )


def _fit(model: Any, X: Matrix, Y: Array, weights: Array | None, seed: int, labels: Any) -> Any:
    Y = np.where((Y == UNKNOWN).all(axis=0), 0, Y)  # a fold may know nothing of a label
    if is_regressor(model):
        targets = regression_targets(Y)[:, 0 if Y.shape[1] == 1 else slice(None)]
    else:
        targets = np.where(Y == UNKNOWN, np.nan, Y) if Y.min() == UNKNOWN else Y.astype(np.int64)
    if labels is not None and isinstance(last_step(model), LabelGraphEstimator):
        targets = named_targets(targets, labels)
    return fit_copy(model, X, targets, weights, seed)


def _fit_and_score(
    model: Any,
    X: Matrix,
    Y: Array,
    weights: Array | None,
    seed: int,
    labels: Any,
    is_seen: Array,
    test: Array,
) -> Array:
    train = np.flatnonzero(is_seen)
    own_weights = None if weights is None else weights[train]
    fitted = _fit(model, take_rows(X, train), Y[train], own_weights, seed, labels)
    return _features(fitted, take_rows(X, test), Y.shape[1])


def _features(model: Any, X: Matrix, n_labels: int) -> Array:
    if not X.shape[0]:
        return np.empty((2, 0, n_labels))
    if is_regressor(model):
        scores = model.predict(X)
    elif hasattr(model, "predict_proba"):
        scores = logit(label_probabilities(model, X))
        scores = scores[:, 1:] if (n_labels, scores.shape[1]) == (1, 2) else scores
    else:
        scores = model.decision_function(X)
    scores = np.reshape(scores, (X.shape[0], -1))
    if scores.shape[1] != n_labels:
        raise ValueError(f"The model scores {scores.shape[1]} labels, but Y has {n_labels}.")
    return from_estimates(scores[None]) if is_regressor(model) else from_log_odds(scores)
