"""What the rankers share: from raw label scores to a threshold, and on to potentials."""

import math
import warnings
from copy import copy
from numbers import Integral, Real
from typing import Any, ClassVar, TypeAlias

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_scalar

from labelgraph._base.threads import blas_controller, run_threaded
from labelgraph._base.types import Array, Matrix
from labelgraph.decisions import TopLabels
from labelgraph.decisions.cuts import largest
from labelgraph.graph import LabelGraph
from labelgraph.learners.base import LabelGraphEstimator
from labelgraph.potentials import Potentials
from labelgraph.potentials.links import CERTAIN
from labelgraph.solvers.hinge import HingeFit, Stopping
from labelgraph.solvers.kernels import KERNELS, Kernel, Scaling, natural_gamma
from labelgraph.solvers.products import linear_scores
from labelgraph.solvers.thresholds import FITTED_CUTS, LinearCut, calibration_factor

ThresholdRule: TypeAlias = str | float | TopLabels

N_FOLDS = 4
#: Folds are held out in turn until they have this many rows, with this many labels on.
HELD_OUT_ROWS, HELD_OUT_LABELS = 400, 100
#: With fewer rows than this, none can be spared, and the training scores stand in.
MIN_ROWS = 20
#: The least margin of a label that a rule picks, or leaves, in spite of a tie.
BARELY = 1e-9
#: The most working memory that a support vector machine may ask for.
MAX_BYTES = 2**32


class Ranker(LabelGraphEstimator):
    """A model that scores the labels, and predicts those that score above a threshold.

    A label's log-odds are its margin over the threshold times a positive factor, so probability
    0.5 is the threshold. Scores on training rows are overconfident, so the threshold and the factor
    are fitted on rows held out from copies of the model.

    A subclass supplies ``_fit_scores`` and ``_scores``, and has the parameter ``threshold``.

    Parameters
    ----------
    threshold : "learned", "tuned", "per_label", float or TopLabels
        ``"learned"`` predicts each row's threshold from its scores. ``"tuned"`` is the one
        threshold with the best held-out micro-F1, and ``"per_label"`` one for each label. A number
        is a fixed threshold on ``raw_scores``. ``TopLabels(k)`` cuts below each row's k-th score.

    Attributes
    ----------
    threshold_ : LinearCut, TopLabels or str
        A ``LinearCut`` has ``coef`` and ``intercept``, over the labels that are not constant.
    calibration_ : float
        The log-odds of a unit of margin.
    constant_labels_ : bool ndarray of shape (L,)
        The labels with one class in training. Their log-odds are -30 or 30.
    anchored_ : bool
        Whether no row had two varying labels to rank, as with a single label. The model then has
        one more output: the labels' opposite, against which they are ranked.
    """

    threshold: ThresholdRule
    threshold_: ThresholdRule | LinearCut

    #: Whether the loss sees only differences between a row's scores, and leaves their level free.
    _trains_on_pairs: ClassVar[bool] = True
    #: A subclass that adds a name here computes its margins in ``_margins``.
    _threshold_names: ClassVar[tuple[str, ...]] = tuple(FITTED_CUTS)

    def _fit_scores(self, X: Matrix, Y: Array) -> None:
        """Fit the scorer, and set its attributes.

        It is also called on shallow copies of the unfitted model, with part of the rows. Y is
        int8; it may have constant columns, no pairs, or one column more than there are labels.
        """
        raise NotImplementedError

    def _scores(self, X: Matrix) -> Array:
        """Return one float64 score for each row of X and each column of the fitted Y."""
        raise NotImplementedError

    def _check_parameters(self, X: Matrix, Y: Array) -> None:
        """Refuse bad parameters, or a problem that is too large, before any fitting."""

    def decision_function(self, X: Matrix) -> Array:
        """Return the (n, L) calibrated margins over the threshold; (n,) after a 1-D target.

        They are the labels' log-odds before evidence and constraints.
        """
        log_odds = self.potentials(X).unary
        return log_odds[:, 0] if self.classes_.shape == (2,) else log_odds

    def raw_scores(self, X: Matrix) -> Array:
        """Return the method's own (n, L) scores, before the threshold and the calibration."""
        return self._label_scores(self._features(X))

    def _fit(self, X: Matrix, Y: Array, sample_weight: Array | None) -> None:
        self._check_threshold()
        self.graph_ = LabelGraph.independent(self._labels)
        self.constant_labels_ = np.ptp(Y, axis=0) == 0
        self._constant_log_odds_ = np.where(Y[0] & self.constant_labels_, CERTAIN, -CERTAIN)
        varying = Y[:, ~self.constant_labels_]
        self.anchored_ = bool(
            self._trains_on_pairs and varying.size and (varying == varying[:, :1]).all()
        )
        targets = np.hstack([Y, 1 - varying[:, :1]]) if self.anchored_ else Y
        self._check_parameters(X, targets)
        with blas_controller().limit(limits=1):  # the same sums whatever n_jobs is
            rows, scores = self._fit_and_hold_out(X, targets)
            self.threshold_, self.calibration_ = self.threshold, 1.0
            if varying.size:
                self._fit_threshold(scores[:, ~self.constant_labels_], varying[rows])
        self._held_out_ = self._log_odds(scores)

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
            self._fit_scores(X, Y)
            return np.arange(len(Y)), self._label_scores(X)
        folds = np.array_split(np.random.default_rng(self.seed_).permutation(len(Y)), N_FOLDS)
        n_on = Y[:, np.flatnonzero(~self.constant_labels_)].sum(axis=1)
        totals = np.cumsum([(len(fold), n_on[fold].sum()) for fold in folds], axis=0)
        folds = folds[: 1 + (totals < (HELD_OUT_ROWS, HELD_OUT_LABELS)).any(axis=1).sum()]

        def fit(task: tuple[Ranker, Array | None]) -> Any:
            model, held = task
            if held is None:
                model._fit_scores(X, Y)
                return None
            kept = np.delete(np.arange(len(Y)), held)
            model._fit_scores(X[kept], Y[kept])
            return model._label_scores(X[held])

        tasks = [(self, None), *((copy(self), fold) for fold in folds)]
        _, *scores = run_threaded(fit, tasks, self.n_jobs)
        return np.concatenate(folds), np.vstack(scores)

    def _fit_threshold(self, scores: Array, Y: Array) -> None:
        if isinstance(self.threshold, str) and self.threshold in FITTED_CUTS:
            # A level that training leaves free differs between the copies and the final model.
            free = self._trains_on_pairs and not self.anchored_
            level = LinearCut(np.full(Y.shape[1], free / Y.shape[1]), 0.0)
            coef, intercept = FITTED_CUTS[self.threshold](level.margins(scores), Y)
            self.threshold_ = LinearCut(coef + level.coef * (1 - coef.sum()), intercept)
        elif isinstance(self.threshold, Real):
            self.threshold_ = LinearCut(np.zeros(Y.shape[1]), float(self.threshold))
        self.calibration_ = calibration_factor(self._margins(scores), Y)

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

    def _log_odds(self, scores: Array) -> Array:
        log_odds, varying = (
            np.tile(self._constant_log_odds_, (len(scores), 1)),
            ~self.constant_labels_,
        )
        if varying.any():
            log_odds[:, varying] = self.calibration_ * self._margins(scores[:, varying])
        return log_odds

    def _potentials(self, X: Matrix) -> Potentials:
        return Potentials(self.graph_, self._log_odds(self._label_scores(X)))

    def _training_potentials(self, X: Matrix, rows: slice | Array) -> Potentials:
        # The held-out rows are a random sample, so they stand in for whichever are asked for.
        held_out = self.__dict__.pop("_held_out_")
        places = np.arange(len(np.arange(X.shape[0])[rows])) % len(held_out)
        return Potentials(self.graph_, held_out[places])


class SupportVectorRanker(Ranker):
    """A ranker whose scores are linear in the features, or in their kernel values.

    Parameters
    ----------
    kernel : {"linear", "poly", "rbf"}
        a·b, (gamma·a·b + coef0)^degree, or exp(-gamma·‖a - b‖²).
    gamma : float or "scale"
        ``"scale"`` is one over the sum of the features' variances.
    degree : int
    coef0 : float
    scale : bool
        First give all features the same range, and the rows a mean squared length of 1, so that
        units do not matter. With ``False`` the problem is posed on X as it is.
    tol : float
        Stop when the duality gap is at most this share of the objective.
    max_iter : int
        The most rounds of coordinate ascent, each of about three passes over the rows.

    Attributes
    ----------
    coef_ : ndarray of shape (L, d)
        With the linear kernel: the weights, in the units of X.
    support_vectors_ : ndarray or CSR matrix of shape (m, d)
    dual_coef_ : ndarray of shape (L, m)
        With other kernels: scaled training rows, and the weights of the kernel's values at them.
    intercept_ : ndarray of shape (L,)
    objective_ : float
    duality_gap_ : float
        The largest share of an objective that further rounds could still gain.
    n_iter_ : int
    """

    kernel: str
    gamma: float | str
    degree: int
    coef0: float
    scale: bool
    tol: float
    max_iter: int

    def _fit_scaled(self, X: Matrix, Y: Array, stopping: Stopping) -> list[HingeFit]:
        """Return fits whose ``weights``, stacked, have a row for each label.

        Its entries are for the features, or the kernel's values at the rows, and then the bias.
        """
        raise NotImplementedError

    def _values_held(self, X: Matrix, Y: Array) -> float:
        """Return about how many float64 values a fit holds at once, besides copies of X."""
        raise NotImplementedError

    def _check_parameters(self, X: Matrix, Y: Array) -> None:
        if self.kernel not in KERNELS:
            raise ValueError(f"kernel must be one of {KERNELS}; got {self.kernel!r}.")
        if self.gamma != "scale":
            self._check_numbers("gamma")
        self._check_numbers("tol")
        self._check_numbers("coef0", allow_zero=True)
        check_scalar(self.degree, "degree", Integral, min_val=1)
        check_scalar(self.max_iter, "max_iter", Integral, min_val=1)
        check_scalar(self.scale, "scale", (bool, np.bool_))
        if (n_bytes := 8 * self._values_held(X, Y)) > MAX_BYTES:
            advice = "rows or labels" if self.kernel == "linear" else 'rows, or kernel="linear"'
            raise ValueError(
                f"{type(self).__name__} with kernel={self.kernel!r} needs about "
                f"{n_bytes / 2**30:,.1f} GiB of memory for {len(Y):,} rows and {Y.shape[1]:,} "
                f"labels, past the limit of {MAX_BYTES // 2**30} GiB. Use fewer {advice}."
            )

    def _check_numbers(self, *names: str, allow_zero: bool = False) -> None:
        for name in names:
            value = getattr(self, name)
            if not (
                isinstance(value, Real)
                and (0 < float(value) < np.inf or (allow_zero and value == 0))
            ):
                kind = "non-negative" if allow_zero else "positive"
                raise ValueError(f"{name} must be a {kind} finite number; got {value!r}.")

    def _fit_scores(self, X: Matrix, Y: Array) -> None:
        scaling = Scaling.fit(X) if self.scale else Scaling.identity(X.shape[1])
        X = scaling.apply(X)
        if self.kernel != "linear":
            gamma = natural_gamma(X) if isinstance(self.gamma, str) else self.gamma
            self.kernel_ = Kernel(self.kernel, gamma, self.degree, self.coef0)
        fits = self._fit_scaled(X, Y, Stopping(self.tol, self.max_iter, self.seed_))
        stacked = np.vstack([fit.weights for fit in fits])
        weights, bias = stacked[:, :-1], stacked[:, -1].copy()
        if self.kernel == "linear":
            self.coef_ = weights * scaling.factor
            self.intercept_ = bias - self.coef_ @ scaling.shift
        else:
            support = np.flatnonzero(weights.any(axis=0)) if weights.any() else [0]
            self.scaling_, self.support_vectors_ = scaling, X[support]
            self.dual_coef_, self.intercept_ = weights[:, support], bias
        self.objective_ = sum(fit.objective for fit in fits)
        self.duality_gap_ = max(fit.gap for fit in fits)
        self.n_iter_ = max(fit.n_iter for fit in fits)

    def _fit(self, X: Matrix, Y: Array, sample_weight: Array | None) -> None:
        super()._fit(X, Y, sample_weight)
        if not self.duality_gap_ <= self.tol:
            warnings.warn(
                f"The duality gap is still {self.duality_gap_:.2g} of the objective after "
                f"max_iter={self.max_iter} rounds. Raise it, lower the price of a margin error"
                f"{'' if self.scale else ', or use scale=True'}.",
                ConvergenceWarning,
                stacklevel=2,
            )

    def _scores(self, X: Matrix) -> Array:
        if hasattr(self, "coef_"):
            return linear_scores(X, self.coef_.T, self.intercept_)
        X = self.scaling_.apply(X)
        return self.kernel_.expand(X, self.support_vectors_, self.dual_coef_.T) + self.intercept_


def top_margins(scores: Array, k: int) -> Array:
    """Return (n, L) margins that are positive for exactly the k best scores of each row."""
    k = min(max(k, 0), scores.shape[1])
    ranked = np.sort(scores, axis=1)[:, ::-1]
    padded = np.hstack([ranked[:, :1] + 1, ranked, ranked[:, -1:] - 1])
    margins = scores - padded[:, k : k + 2].mean(axis=1, keepdims=True)
    picked = largest(scores, k) if k else np.zeros(scores.shape)
    return np.where(picked, np.maximum(margins, BARELY), np.minimum(margins, -BARELY))
