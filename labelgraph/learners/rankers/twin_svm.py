"""The multi-label twin support vector machine."""

from typing import Any, ClassVar

import numpy as np

from labelgraph._base.parameters import check_real
from labelgraph._base.progress import progress
from labelgraph._base.types import Array, Matrix
from labelgraph.decisions import Decision
from labelgraph.inference import Engine
from labelgraph.labels.sets import largest
from labelgraph.learners._core.memory_estimate import Footprint
from labelgraph.learners.rankers._base import BARELY, ThresholdRule
from labelgraph.learners.rankers._dual_ascent import HingeFit, Stopping
from labelgraph.learners.rankers._svm_base import SupportVectorRanker
from labelgraph.learners.rankers._twin_qp import NARROW, PlaneSolver, Pull
from labelgraph.solvers.kernel_functions import with_ones
from labelgraph.solvers.linalg.empty_columns import Columns
from labelgraph.solvers.ranking_thresholds import FITTED_THRESHOLDS


class MLTSVM(SupportVectorRanker):
    """For each label, a plane that lies near the rows that have it and far from the others.

    With H the rows that have the label, G the others, each with a 1 appended, and u = (w, b), it
    minimises ½‖Hu‖² + ½·ridge·‖u‖² + c·Σ max(0, 1 + Gu). With a kernel, a row is replaced by its
    kernel values at all the training rows. A label's score is w·x + b: near 0 for its own rows,
    and -1 or less for the others.

    Parameters
    ----------
    c : float, default=0.3
        The price of a margin error.
    ridge : float, default=1.0
        The penalty λ on the weights and the bias.
    kernel, gamma, degree, coef0, scale, tol, max_iter
        See ``SupportVectorRanker``, which also lists the fitted attributes.
    threshold : "tuned", "per_label", "learned", "distance", float or TopLabels, default="tuned"
        ``"distance"`` is the published rule, which is very sensitive to c: a row gets the labels
        whose planes are within min_k 1/‖w_k‖ of it, or else the nearest plane's label. For the
        others, see ``Ranker``.
    engine, decision, constraints, n_jobs, random_state
        See ``LabelGraphEstimator``.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    plane_norms_ : ndarray of shape (L,)
        Each ‖w_k‖, on the scaled features.

    References
    ----------
    Chen, Shao, Li and Deng (2016), MLTSVM: a novel twin support vector machine to multi-label
    learning.

    Examples
    --------
    >>> from labelgraph import MLTSVM
    >>> X, Y = [[0], [1], [2], [3]], [[0, 1], [0, 1], [1, 0], [1, 0]]
    >>> MLTSVM().fit(X, Y).predict([[0.5], [2.5]]).tolist()
    [[0, 1], [1, 0]]
    """

    _trains_on_pairs: ClassVar[bool] = False
    _threshold_names: ClassVar[tuple[str, ...]] = (*FITTED_THRESHOLDS, "distance")

    def __init__(
        self,
        *,
        c: float = 0.3,
        ridge: float = 1.0,
        kernel: str = "linear",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 1.0,
        scale: bool = True,
        threshold: ThresholdRule = "tuned",
        tol: float = 1e-3,
        max_iter: int = 1000,
        engine: str | Engine = "auto",
        decision: Decision = "own",
        constraints: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.c = c
        self.ridge = ridge
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.scale = scale
        self.threshold = threshold
        self.tol = tol
        self.max_iter = max_iter
        self.engine = engine
        self.decision = decision
        self.constraints = constraints
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _check_parameters(self, X: Matrix, Y: Array) -> None:
        check_real(self.c, "c")
        check_real(self.ridge, "ridge")
        super()._check_parameters(X, Y)

    def _check_size(self, X: Matrix, Y: Array) -> None:
        if self.kernel != "linear":
            Footprint(cell=40).check(self, X, Y, 48 * len(Y) ** 2, 'kernel="linear"')
            return
        rank = min(len(Columns.of(X).used), max(int(Y.sum(axis=0).max()), NARROW))
        planes = 8 * rank * (len(Y) + 4 * rank)
        Footprint(cell=25, weight=16, used_weight=24).check(self, X, Y, planes, "fewer features")

    def _positions(self, X: Matrix) -> Matrix:
        """Return the rows as ``_structure`` is to see them."""
        return X

    def _structure(self, X: Matrix, positives: Array, negatives: Array) -> tuple[Pull, Array]:
        """Return how the positive rows pull on a plane, and the negative rows that push it."""
        return Pull.even(len(positives)), negatives

    def _fit_scaled(self, X: Matrix, Y: Array, stopping: Stopping) -> list[HingeFit]:
        rows = with_ones(X if self.kernel == "linear" else self.kernel_(X, X))
        solver = PlaneSolver(rows, self.c, self.ridge, stopping)
        positions, fits = self._positions(X), []
        for column in progress(Y.T, "Fitting planes", self.verbose):
            positives, negatives = np.flatnonzero(column), np.flatnonzero(column == 0)
            if len(positives) and len(negatives):
                pull, pushing = self._structure(positions, positives, negatives)
                fits.append(solver.solve(positives, pushing, pull))
            else:
                level = np.append(np.zeros(rows.shape[1] - 1), column[0] - 1)
                fits.append(HingeFit(level, np.empty((0, 1)), objective=0.0, gap=0.0, n_iter=0))
        self.plane_norms_ = np.array([np.linalg.norm(fit.weights[:-1]) for fit in fits])
        return fits

    def _margins(self, scores: Array) -> Array:
        if self.threshold_ != "distance":
            return super()._margins(scores)
        norms = self.plane_norms_[~self.constant_labels_]
        longest = norms.max() or 1.0
        distances = np.abs(scores) / np.maximum(norms, BARELY * longest)
        margins = 1 - distances * longest
        picked = (margins >= 0) | (largest(1, margins) > 0)
        return np.where(picked, np.maximum(margins, BARELY), margins)
