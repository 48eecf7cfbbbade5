"""Maximum-margin output coding."""

from typing import Any

import numpy as np

from labelgraph._base.limits import check_limit
from labelgraph._base.parameters import check_real
from labelgraph._base.threads import one_blas_thread
from labelgraph._base.types import Array, Matrix
from labelgraph.decisions import Decision, Reference
from labelgraph.graph import LabelGraph
from labelgraph.inference import Engine
from labelgraph.learners.base import LabelGraphEstimator
from labelgraph.learners.footprint import DESCENT, Footprint
from labelgraph.potentials import Potentials
from labelgraph.solvers.columns import Columns
from labelgraph.solvers.held_out_ridge import fit_ridge
from labelgraph.solvers.logistic import fit_logistic
from labelgraph.solvers.output_code import fit_metric
from labelgraph.solvers.products import linear_scores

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
        The unary scores, which are linear in x.
    edge_weights_ : ndarray of shape (E,)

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

    def __init__(
        self,
        *,
        C: float | str = 1.0,
        alpha: float | str = "cv",
        margin_C: float = 1e6,
        logistic_weight: float = 1.0,
        engine: str | Engine = "auto",
        decision: Decision = "map",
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
        narrow = columns.narrowed(X)
        self.graph_ = LabelGraph.full(self._labels)
        logistic = fit_logistic(narrow, Y, C=self.C, n_jobs=self.n_jobs, random_state=self.seed_)
        self.coef_ = self.logistic_weight * logistic.coef.T
        self.intercept_ = np.where(varies, self.logistic_weight, 1.0) * logistic.intercept
        self.metric_, self.edge_weights_ = (
            np.zeros((n_labels,) * 2),
            np.zeros(len(self.graph_.edge_index)),
        )
        self.code_, self.code_variances_ = np.zeros((varies.sum(), n_labels)), np.empty(0)
        shifts = np.zeros(Y.shape)
        if varies.any():
            with one_blas_thread():
                shifts = self._add_code(narrow, Y[:, varies], varies)
        self.coef_ = columns.widened(self.coef_.T).T
        return self._held_out(lambda rows: self._potentials(X[rows], shifts[rows]), len(Y))

    def _check_parameters(self, X: Matrix, Y: Array) -> None:
        if self.alpha != "cv":
            check_real(self.alpha, 'alpha, unless it is "cv",')
        check_real(self.margin_C, "margin_C")
        check_real(self.logistic_weight, "logistic_weight", zero=True)
        job, instead = "MMOC, which couples every pair,", "CRF, or BinaryRelevance"
        check_limit(job, Y.shape[1], "labels", MAX_LABELS, instead)
        Footprint(cell=150, weight=8, used_weight=DESCENT + 50).check(self, X, Y)

    def _add_code(self, X: Matrix, Y: Array, varies: Array) -> Array:
        """Learn the code of the labels that vary, and add its term to the scores.

        Return what the training rows' unary scores gain when their regression is held out.
        """
        ridge = fit_ridge(X, Y, self.alpha, self.seed_)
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
        in_sample = linear_scores(X, ridge.coef, ridge.intercept)
        return (ridge.held_out - in_sample) @ precision[varies]

    def _potentials(self, X: Matrix, shifts: Array | float = 0.0) -> Potentials:
        unary = linear_scores(X, self.coef_.T, self.intercept_) + shifts
        return Potentials(self.graph_, unary, self.graph_.edge_index, self.edge_weights_)
