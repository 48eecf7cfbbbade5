"""The ranking support vector machine."""

from typing import Any

import numpy as np
from sklearn.utils.extmath import row_norms

from labelgraph._base.parameters import check_real
from labelgraph._base.types import Array, Matrix
from labelgraph.decisions import Decision
from labelgraph.inference import Engine
from labelgraph.learners._core.memory_estimate import Footprint
from labelgraph.learners.rankers._base import ThresholdRule
from labelgraph.learners.rankers._dual_ascent import (
    HingeFit,
    Rows,
    Stopping,
    count_pairs,
    solve_hinge,
)
from labelgraph.learners.rankers._svm_base import SupportVectorRanker
from labelgraph.solvers.kernel_functions import inner_products, with_ones

#: Plain ascent is quick while C times a row's squared length stays below this.
_STIFFNESS = 10.0
#: With more features than this, they are damped one by one rather than along principal axes.
_MAX_ROTATED = 512


class RankSVM(SupportVectorRanker):
    """Scores that put each row's labels above the labels that it lacks, with a large margin.

    It minimises ½·Σ_k ‖w_k‖² + C·Σ_i mean max(0, 1 - f_k(x_i) + f_l(x_i)), the mean being over the
    labels k that row i has and the labels l that it lacks. The bias is the weight of a constant
    feature. Rows with no labels or with all labels inform only the threshold.

    Parameters
    ----------
    C : float, default=3.0
        The price of a margin error.
    kernel, gamma, degree, coef0, scale, tol, max_iter
        See ``SupportVectorRanker``, which also lists the fitted attributes.
    threshold : "learned", "tuned", "per_label", float or TopLabels, default="learned"
        See ``Ranker``.
    engine, decision, constraints, n_jobs, random_state
        See ``LabelGraphEstimator``.
    verbose : bool, default=False
        Show a progress bar.

    References
    ----------
    Elisseeff and Weston (2001), A kernel method for multi-labelled classification.

    Examples
    --------
    >>> from labelgraph import RankSVM
    >>> X, Y = [[0], [1], [2], [3]], [[0, 1], [0, 1], [1, 0], [1, 0]]
    >>> model = RankSVM(kernel="rbf").fit(X, Y)
    >>> model.predict([[0.5], [2.5]]).tolist(), model.duality_gap_ <= model.tol
    ([[0, 1], [1, 0]], True)
    """

    def __init__(
        self,
        *,
        C: float = 3.0,
        kernel: str = "linear",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 1.0,
        scale: bool = True,
        threshold: ThresholdRule = "learned",
        tol: float = 1e-3,
        max_iter: int = 1000,
        engine: str | Engine = "auto",
        decision: Decision = "own",
        constraints: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.C = C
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
        check_real(self.C, "C")
        super()._check_parameters(X, Y)

    def _check_size(self, X: Matrix, Y: Array) -> None:
        cell = 50 + 8 * count_pairs(Y).sum() / Y.size  # a dual variable for each pair in each row
        if self.kernel == "linear":
            Footprint(cell, weight=16, used_weight=32).check(self, X, Y)
        else:
            Footprint(cell).check(self, X, Y, 12 * len(Y) ** 2, 'kernel="linear"')

    def _fit_scaled(self, X: Matrix, Y: Array, stopping: Stopping) -> list[HingeFit]:
        bounds = self.C / np.maximum(count_pairs(Y), 1)
        if self.kernel == "linear":
            return [self._fit_linear(with_ones(X), Y, bounds, stopping)]
        gram = self.kernel_(X, X)
        gram += 1
        fit = solve_hinge(Rows.gram(gram), Y, bounds, stopping, verbose=self.verbose)
        weights = np.column_stack([fit.dual_coef.T, fit.dual_coef.sum(axis=0)])
        return [fit._replace(weights=weights)]

    def _fit_linear(self, X: Matrix, Y: Array, bounds: Array, stopping: Stopping) -> HingeFit:
        n_rows, width = X.shape
        if self.C * row_norms(X, squared=True).mean() <= _STIFFNESS:
            return solve_hinge(Rows.of(X), Y, bounds, stopping, verbose=self.verbose)
        # A rotation changes no norm, and gathers each large direction into one column to damp.
        axes = np.linalg.eigh(inner_products(X.T, X.T))[1] if width <= _MAX_ROTATED else None
        X = X if axes is None else X @ axes
        stiffness = self.C * (X * X).sum(axis=0) / n_rows
        rows = Rows.of(X, metric=_damping(stiffness))
        fit = solve_hinge(rows, Y, bounds, stopping, proximal=True, verbose=self.verbose)
        return fit if axes is None else fit._replace(weights=fit.weights @ axes.T)


def _damping(stiffness: Array) -> Array:
    """Return the factors that cap the columns' stiffness at one level, to a total of _STIFFNESS."""
    ranked = np.sort(stiffness)
    below = np.append(0, ranked[:-1].cumsum())
    level = ((_STIFFNESS - below) / np.arange(len(ranked), 0, -1)).max()
    return level / np.maximum(stiffness, level)
