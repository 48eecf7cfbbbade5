"""What the rankers share: from raw label scores to a threshold, and on to potentials."""

import math
from copy import copy
from functools import partial
from numbers import Real
from typing import Any, ClassVar, TypeAlias

import numpy as np

from labelgraph._base.parallel.dask_backend import is_lazy
from labelgraph._base.parallel.jobs import Job, run_jobs
from labelgraph._base.parallel.threads import one_blas_thread
from labelgraph._base.types import Array, Matrix
from labelgraph.decisions import Reference, TopLabels
from labelgraph.graph import LabelGraph
from labelgraph.labels.sets import largest
from labelgraph.learners._core.base import LabelGraphEstimator
from labelgraph.learners._core.dask_predict import predict_lazily
from labelgraph.learners._core.folds import MIN_ROWS, N_CALIBRATION_FOLDS, enough_folds
from labelgraph.potentials import Potentials
from labelgraph.solvers.calibration import Sigmoids, calibration_factor, fit_sigmoids
from labelgraph.solvers.constant_labels import constant_log_odds
from labelgraph.solvers.ranking_thresholds import (
    FITTED_THRESHOLDS,
    LinearCut,
)
from labelgraph.splits.inner import group_folds, related_rows
from labelgraph.splits.related.copies import numbered

ThresholdRule: TypeAlias = str | float | TopLabels

#: The least margin of a label that a threshold picks, or leaves, in spite of a tie.
BARELY = 1e-9


class Ranker(LabelGraphEstimator):
    """A model that scores the labels, and predicts those that score above a threshold.

    That is ``decision="own"``. A label's probability is a sigmoid of its margin over the threshold,
    so the threshold need not lie at probability 0.5. Scores on training rows are overconfident, so
    the threshold and the sigmoids are fitted on rows held out from copies of the model.

    A subclass supplies ``_fit_scores`` and ``_scores``, and has the parameter ``threshold``.

    Parameters
    ----------
    threshold : "learned", "tuned", "per_label", float or TopLabels
        ``"learned"`` predicts each row's threshold from its scores. ``"tuned"`` is the one
        threshold with the best held-out micro-F1, and ``"per_label"`` one for each label. A number
        is a fixed threshold on ``raw_scores``. ``TopLabels(k)`` lies below each row's k-th score.

    Attributes
    ----------
    threshold_ : LinearCut, TopLabels or str
        A ``LinearCut`` has ``coef`` and ``intercept``, over the labels that are not constant.
    calibration_ : float
        The positive factor by which ``decision_function`` scales the margins.
    sigmoids_ : Sigmoids
        The ``slope`` and ``intercept`` of the log-odds in the margin, for the labels that vary.
    constant_labels_ : bool ndarray of shape (L,)
        The labels with one class in training.
    anchored_ : bool
        Whether no row had two varying labels to rank, as with a single label. The model then has
        one more output: the labels' opposite, against which they are ranked.
    """

    threshold: ThresholdRule
    threshold_: ThresholdRule | LinearCut

    _rounds_marginals = False
    #: Whether the loss sees only differences between a row's scores, and leaves their level free.
    _trains_on_pairs: ClassVar[bool] = True
    #: A subclass that adds a name here computes its margins in ``_margins``.
    _threshold_names: ClassVar[tuple[str, ...]] = tuple(FITTED_THRESHOLDS)

    def _fit_scores(self, X: Matrix, Y: Array, groups: Array) -> None:
        """Fit what ``_scores`` needs, and set its attributes.

        It is also called on shallow copies of the unfitted model, with part of the rows. Y is
        int8; it may have constant columns, no pairs, or one column more than there are labels.
        Related rows share one of the (n,) ``groups``, which are numbers from 0.
        """
        raise NotImplementedError

    def _scores(self, X: Matrix) -> Array:
        """Return one float64 score for each row of X and each column of the fitted Y."""
        raise NotImplementedError

    def _check_parameters(self, X: Matrix, Y: Array) -> None:
        """Refuse bad parameters, or a problem that is too large, before any fitting."""

    def decision_function(self, X: Matrix) -> Array:
        """Return the (n, L) scaled margins over the threshold; (n,) after a 1-D target.

        They are positive where ``predict`` picks a label. A Dask X gives a lazy result.
        """
        if is_lazy(X):
            return predict_lazily(self, "decision_function", X)
        margins = self._on_margins(self.raw_scores(X), Sigmoids(self.calibration_, 0.0))
        return margins[:, 0] if self.classes_.shape == (2,) else margins

    def raw_scores(self, X: Matrix) -> Array:
        """Return the method's own (n, L) scores, before the threshold and the calibration."""
        return self._label_scores(self._features(X))

    def _fit(self, X: Matrix, Y: Array, sample_weight: Array | None) -> Reference | None:
        self._check_threshold()
        self.graph_ = LabelGraph.independent(self._labels)
        self.constant_labels_ = np.ptp(Y, axis=0) == 0
        self._constant_log_odds_ = constant_log_odds(Y)
        varying = Y[:, ~self.constant_labels_]
        self.anchored_ = bool(
            self._trains_on_pairs and varying.size and (varying == varying[:, :1]).all()
        )
        targets = np.hstack([Y, 1 - varying[:, :1]]) if self.anchored_ else Y
        self._check_parameters(X, targets)
        with one_blas_thread():
            rows, scores = self._fit_and_hold_out(X, targets)
            self.threshold_, self.calibration_ = self.threshold, 1.0
            self.sigmoids_ = Sigmoids(np.empty(0), np.empty(0))
            if varying.size:
                margins = self._fit_threshold(scores[:, ~self.constant_labels_], varying[rows])
                self.calibration_ = calibration_factor(margins, varying[rows])
                # For a binary target, scikit-learn expects predict to give the likelier class.
                is_binary, rates = self.classes_.shape == (2,), varying.mean(axis=0)
                self.sigmoids_ = fit_sigmoids(margins, varying[rows], rates, keep_sign=is_binary)
        if len(Y) < MIN_ROWS:
            return None
        places = np.full(len(Y), -1)
        places[rows] = np.arange(len(rows))

        def potentials_of(some: Array) -> Potentials:
            return Potentials(self.graph_, self._on_margins(scores[places[some]], self.sigmoids_))

        return self._held_out(potentials_of, len(Y), (places >= 0).astype(float))

    def _check_threshold(self) -> None:
        rule: Any = self.threshold
        is_number = isinstance(rule, Real) and not isinstance(rule, bool) and math.isfinite(rule)
        is_name = isinstance(rule, str) and rule in self._threshold_names
        if not (is_number or is_name or isinstance(rule, TopLabels)):
            names = ", ".join(map(repr, self._threshold_names))
            raise ValueError(f"threshold must be {names}, a number or TopLabels(k); got {rule!r}.")

    def _fit_and_hold_out(self, X: Matrix, Y: Array) -> tuple[Array, Array]:
        """Fit on all rows; return some rows, and their scores by models that did not see them."""
        if len(Y) < MIN_ROWS:
            self._fit_scores(X, Y, np.arange(len(Y)))
            return np.arange(len(Y)), self._label_scores(X)
        n_on = Y[:, np.flatnonzero(~self.constant_labels_)].sum(axis=1)
        groups = related_rows(X, Y)
        folds = enough_folds(group_folds(Y, groups, N_CALIBRATION_FOLDS, self.seed_), n_on)
        jobs: list[Job] = [partial(_fitted_copy, self, X, Y, groups)]
        jobs += [partial(_held_out_scores, self, X, Y, groups, fold) for fold in folds]
        fitted, *scores = run_jobs(jobs, self.n_jobs, releases_gil=True)
        self.__dict__.update({key: value for key, value in vars(fitted).items() if key[-1] == "_"})
        n_on, n_rows = Y.sum(axis=0), len(Y)
        for fold, own in zip(folds, scores, strict=True):
            # Related rows can be all of a label's class. A copy that saw none of it has no score.
            inside = np.array([Y[fold].sum(axis=0), len(fold) - Y[fold].sum(axis=0)])
            unseen = ((inside == [n_on, n_rows - n_on]) & (inside > 1)).any(axis=0)[: own.shape[1]]
            if unseen.any():
                own[:, unseen] = self._label_scores(X[fold])[:, unseen]
        return np.concatenate(folds), np.vstack(scores)

    def _fit_threshold(self, scores: Array, Y: Array) -> Array:
        """Set ``threshold_`` from held-out scores, and return their margins over it."""
        if isinstance(self.threshold, str) and self.threshold in FITTED_THRESHOLDS:
            # A level that training leaves free differs between the copies and the final model.
            free = self._trains_on_pairs and not self.anchored_
            level = LinearCut(np.full(Y.shape[1], free / Y.shape[1]), 0.0)
            coef, intercept = FITTED_THRESHOLDS[self.threshold](level.margins(scores), Y)
            self.threshold_ = LinearCut(coef + level.coef * (1 - coef.sum()), intercept)
        elif isinstance(self.threshold, Real):
            self.threshold_ = LinearCut(np.zeros(Y.shape[1]), float(self.threshold))
        return self._margins(scores)

    def _label_scores(self, X: Matrix) -> Array:
        if not X.shape[0]:
            return np.empty((0, len(self.label_names_)))
        scores = self._scores(X)
        return scores[:, :-1] - scores[:, -1:] if self.anchored_ else scores

    def _margins(self, scores: Array) -> Array:
        """Return the margins over the threshold, from the scores of the labels that vary."""
        if isinstance(self.threshold_, LinearCut):
            return self.threshold_.margins(scores)
        assert isinstance(self.threshold_, TopLabels)
        k = self.threshold_.k - int((self._constant_log_odds_ > 0).sum())
        return top_margins(scores, k)

    def _on_margins(self, scores: Array, convert: Sigmoids) -> Array:
        """Return (n, L): the converted margins, and the log-odds of the constant labels."""
        if not self.constant_labels_.any():
            return convert(self._margins(scores))
        values, varying = (
            np.tile(self._constant_log_odds_, (len(scores), 1)),
            ~self.constant_labels_,
        )
        if varying.any():
            values[:, varying] = convert(self._margins(scores[:, varying]))
        return values

    def _potentials(self, X: Matrix) -> Potentials:
        return Potentials(self.graph_, self._on_margins(self._label_scores(X), self.sigmoids_))

    def _choices(self, X: Matrix) -> Array:
        return self._on_margins(self._label_scores(X), Sigmoids(1.0, 0.0)) > 0


def _fitted_copy(model: Ranker, X: Matrix, Y: Array, groups: Array) -> Ranker:
    model = copy(model)
    model._fit_scores(X, Y, groups)
    return model


def _held_out_scores(model: Ranker, X: Matrix, Y: Array, groups: Array, held: Array) -> Array:
    kept = np.delete(np.arange(len(Y)), held)
    fitted = _fitted_copy(model, X[kept], Y[kept], numbered(groups[kept])[0])
    return fitted._label_scores(X[held])


def top_margins(scores: Array, k: int) -> Array:
    """Return (n, L) margins that are positive for exactly the k best scores of each row."""
    k = min(max(k, 0), scores.shape[1])
    ranked = np.sort(scores, axis=1)[:, ::-1]
    padded = np.hstack([ranked[:, :1] + 1, ranked, ranked[:, -1:] - 1])
    margins = scores - padded[:, k : k + 2].mean(axis=1, keepdims=True)
    picked = largest(k, scores) if k else np.zeros(scores.shape)
    return np.where(picked, np.maximum(margins, BARELY), np.minimum(margins, -BARELY))
