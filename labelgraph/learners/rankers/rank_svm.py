"""The ranking support vector machine."""

from typing import Any

import numpy as np

from labelgraph._base.parameters import check_real
from labelgraph._base.types import Array, Matrix
from labelgraph.decisions import Decision
from labelgraph.inference import Engine
from labelgraph.learners._core.memory_estimate import Footprint
from labelgraph.learners.rankers._base import ThresholdRule
from labelgraph.learners.rankers._dual_ascent import (
    HingeFit,
    Stopping,
    count_pairs,
)
from labelgraph.learners.rankers._rank_dual import solve_kernel, solve_linear
from labelgraph.learners.rankers._svm_base import SupportVectorRanker
from labelgraph.solvers.kernel_functions import with_ones


class RankSVM(SupportVectorRanker):
    """Scores that put each row's labels above the labels that it lacks, with a large margin.

    Label k has the score f_k(x) = w_k·φ(x), whose bias is the weight of a constant feature.

    1. The scores minimise ½·Σ_k ‖w_k‖² + C·Σ_i mean max(0, 1 - f_k(x_i) + f_l(x_i)), the mean being
       over the labels k that row i has and the labels l that it lacks.
    2. A threshold t(x) is fitted to held-out scores, and the labels with f_k(x) > t(x) are on.

    Rows with no labels or with all labels inform only the threshold.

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

    feature_use = "rescaled"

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
        """Maximise the dual, which has a variable α_ikl for each label k on and l off in row i.

            maximise    Σ α_ikl - ½·Σ_k ‖w_k‖²,  where  w_k = Σ_i β_ik·φ(x_i)
            subject to  0 ≤ α_ikl ≤ C / (the number of row i's pairs)

        β_ik is the sum of row i's α with k as the label that is on, less those with k as the other.
        """
        bounds = self.C / np.maximum(count_pairs(Y), 1)
        if self.kernel == "linear":
            return [solve_linear(with_ones(X), Y, self.C, bounds, stopping, self.verbose)]
        return [solve_kernel(self.kernel_(X, X), Y, bounds, stopping, self.verbose)]
