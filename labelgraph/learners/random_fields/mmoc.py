"""Maximum-margin output coding."""

from dataclasses import replace
from typing import Any

import numpy as np

from labelgraph._base.limits import check_limit
from labelgraph._base.parallel.threads import one_blas_thread
from labelgraph._base.parameters import check_real
from labelgraph._base.types import Array, Matrix
from labelgraph.decisions import Decision, Reference
from labelgraph.graph import LabelGraph
from labelgraph.inference import Engine
from labelgraph.learners._core.base import LabelGraphEstimator
from labelgraph.learners._core.folds import rows_of_folds
from labelgraph.learners._core.memory_estimate import DESCENT, Footprint
from labelgraph.learners.random_fields._held_out_ridge import RidgeFit, fit_ridge
from labelgraph.learners.random_fields._output_code import fit_metric
from labelgraph.learners.random_fields.crf import CRF
from labelgraph.potentials import Potentials
from labelgraph.solvers.calibration import fit_sigmoids
from labelgraph.solvers.linalg.empty_columns import Columns
from labelgraph.solvers.linalg.products import linear_scores
from labelgraph.solvers.logistic.cv import N_FOLDS
from labelgraph.solvers.logistic.fit import fit_logistic
from labelgraph.splits.inner import inner_folds

#: The most labels. Time grows with their square or faster.
MAX_LABELS = 200
#: The least variance of the residuals along a code direction.
VARIANCE_FLOOR = 1e-3


class MMOC(LabelGraphEstimator):
    """Maximum-margin output coding (reconstructed): a pairwise model on the full graph.

    A ridge regression predicts the labels as μ(x). A metric Q is learned under which μ is nearer to
    the true set than to any other, by a margin of their Hamming distance. With v_k the eigenvectors
    of Q, s_k² the held-out residual variance along them, and z_j a logistic regression's logit,

        score(y) = -½·Σ_k (v_k·(y - μ))²/s_k² + λ·Σ_j y_j·z_j.

    ``predict`` maximises that score (``decision="own"``). It is far too confident as a
    log-probability, so the probabilities come from a CRF on the full graph, fitted to held-out μ.

    It takes up to 200 labels. Above 14, Q is learned approximately, on working sets of label sets.

    Rare labels have tiny residuals, so the first term swamps the second, and a label is predicted
    only where μ passes ½. With many rare labels, raise ``logistic_weight`` or use ``CRF``.

    Parameters
    ----------
    C : float or "cv", default=1.0
        The inverse penalty of the logistic regressions.
    alpha : float or "cv", default="cv"
        The penalty of the ridge regression; ``"cv"`` takes a power of ten from 0.01 to 1000.
    margin_C : float, default=1e6
        The weight of the mean slack against ½·tr Q.
    logistic_weight : float, default=1.0
        λ.
    engine, decision, constraints, n_jobs, random_state
        See ``LabelGraphEstimator``.
    verbose : bool, default=False
        Show a progress bar while the metric is learned.

    Attributes
    ----------
    metric_ : ndarray of shape (L, L)
        Q. It is zero for constant labels, of which there are L - V.
    code_ : ndarray of shape (V, L)
        The unit eigenvectors of Q, largest eigenvalue first.
    code_variances_ : ndarray of shape (V,)
    alpha_ : float
    coef_ : ndarray of shape (L, d)
    intercept_ : ndarray of shape (L,)
    edge_weights_ : ndarray of shape (E,)
        The score's unary part, which is linear in x, and its pair weights.
    calibration_ : CRF or None
        The source of the probabilities and of ``couplings()``. A binary target needs none.

    References
    ----------
    Zhang and Schneider (2012), Maximum margin output coding.

    Examples
    --------
    >>> from labelgraph import MMOC, load_segments
    >>> X, Y = load_segments(return_X_y=True)
    >>> model = MMOC().fit(X[::2], Y[::2])
    >>> len(model.graph_.edges), model.score(X[1::2], Y[1::2]) > 0.7
    (21, True)
    """

    _rounds_marginals = False

    def __init__(
        self,
        *,
        C: float | str = 1.0,
        alpha: float | str = "cv",
        margin_C: float = 1e6,
        logistic_weight: float = 1.0,
        engine: str | Engine = "auto",
        decision: Decision = "own",
        constraints: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.C = C
        self.alpha = alpha
        self.margin_C = margin_C
        self.logistic_weight = logistic_weight
        self.engine = engine
        self.decision = decision
        self.constraints = constraints
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _fit(self, X: Matrix, Y: Array, sample_weight: Array | None) -> Reference:
        varies, n_labels = np.ptp(Y, axis=0) > 0, Y.shape[1]
        self._check_parameters(X, Y)
        columns = Columns.of(X)
        X = columns.narrowed(X)
        self.graph_ = LabelGraph.full(self._labels)
        folds = inner_folds(X, Y[:, varies], N_FOLDS, self.seed_)
        logistic = fit_logistic(X, Y, C=self.C, folds=folds, n_jobs=self.n_jobs)
        self.coef_ = self.logistic_weight * logistic.coef.T
        self.intercept_ = np.where(varies, self.logistic_weight, 1.0) * logistic.intercept
        self.metric_, self.edge_weights_ = (
            np.zeros((n_labels,) * 2),
            np.zeros(len(self.graph_.edge_index)),
        )
        self.code_, self.code_variances_ = np.zeros((varies.sum(), n_labels)), np.empty(0)
        self._logit_coef_, self._logit_intercept_ = 0 * logistic.coef, logistic.intercept.copy()
        self.calibration_: CRF | None = None
        logits = np.tile(self._logit_intercept_, (len(Y), 1))
        if varies.any():
            with one_blas_thread():
                ridge = fit_ridge(X, Y[:, varies], self.alpha, rows_of_folds(folds))
                self._add_code(ridge, Y[:, varies], varies)
                self._calibrate(ridge, Y, varies, logits)
        self.coef_ = columns.widened(self.coef_.T).T
        self._logit_coef_ = columns.widened(self._logit_coef_)
        return self._held_out(lambda rows: self._given_logits(logits[rows]), len(Y))

    def _check_parameters(self, X: Matrix, Y: Array) -> None:
        if self.alpha != "cv":
            check_real(self.alpha, 'alpha, unless it is "cv",')
        check_real(self.margin_C, "margin_C")
        check_real(self.logistic_weight, "logistic_weight", zero=True)
        job, instead = "MMOC, which couples every pair,", "CRF, or BinaryRelevance"
        check_limit(job, Y.shape[1], "labels", MAX_LABELS, instead)
        Footprint(cell=150, weight=8, used_weight=DESCENT + 50).check(self, X, Y)

    def _add_code(self, ridge: RidgeFit, Y: Array, varies: Array) -> None:
        """Learn the code of the labels that vary, and add its term to the scores."""
        Q = fit_metric(ridge.held_out, Y, self.margin_C, self.n_jobs, self.verbose)
        directions = np.linalg.eigh(Q).eigenvectors[:, ::-1]
        variances = np.square((Y - ridge.held_out) @ directions).mean(axis=0)
        self.metric_[np.ix_(varies, varies)], self.alpha_ = Q, ridge.alpha
        self.code_[:, varies], self.code_variances_ = directions.T, variances.clip(VARIANCE_FLOOR)

        # -½·(y - μ)ᵀP(y - μ) is y·Pμ - ½·yᵀPy and a constant, and y_j² is y_j.
        precision = (self.code_.T / self.code_variances_) @ self.code_
        self.coef_ += (ridge.coef @ precision[varies]).T
        self.intercept_ += ridge.intercept @ precision[varies] - precision.diagonal() / 2
        self.edge_weights_ = -precision[*self.graph_.edge_index.T]

    def _calibrate(self, ridge: RidgeFit, Y: Array, varies: Array, logits: Array) -> None:
        """Turn μ into log-odds, put the held-out ones in ``logits``, and fit the CRF to those."""
        # For a binary target, scikit-learn expects predict to give the likelier class.
        is_binary, margins, targets = (
            self.classes_.shape == (2,),
            ridge.held_out - 0.5,
            Y[:, varies],
        )
        sigmoids = fit_sigmoids(margins, targets, targets.mean(axis=0), keep_sign=is_binary)
        logits[:, varies] = sigmoids(margins)
        self._logit_coef_[:, varies] = ridge.coef * sigmoids.slope
        self._logit_intercept_[varies] = sigmoids(ridge.intercept - 0.5)
        if not is_binary:
            crf = CRF("full", unary="logits", tol=1e-4, n_jobs=self.n_jobs, random_state=self.seed_)
            self.calibration_ = crf.fit(logits, Y)

    def _potentials(self, X: Matrix) -> Potentials:
        return self._given_logits(linear_scores(X, self._logit_coef_, self._logit_intercept_))

    def _given_logits(self, logits: Array) -> Potentials:
        if self.calibration_ is None:
            return self._coupled(logits)
        return replace(self.calibration_._potentials(logits), graph=self.graph_)

    def _choices(self, X: Matrix) -> Potentials:
        return self._coupled(linear_scores(X, self.coef_.T, self.intercept_))

    def _coupled(self, unary: Array) -> Potentials:
        return Potentials(self.graph_, unary, self.graph_.edge_index, self.edge_weights_)
