"""What the support vector rankers share: scaling, kernels and the stopping rule."""

import warnings
from numbers import Integral

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_scalar

from labelgraph._base.parameters import check_real
from labelgraph._base.types import Array, Matrix
from labelgraph.decisions import Reference
from labelgraph.learners.rankers._base import Ranker
from labelgraph.learners.rankers._dual_ascent import HingeFit, Stopping
from labelgraph.preprocessing.scaling import Scaling
from labelgraph.solvers.kernel_functions import KERNELS, Kernel, natural_gamma
from labelgraph.solvers.linalg.empty_columns import Columns
from labelgraph.solvers.linalg.products import linear_scores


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

    def _check_size(self, X: Matrix, Y: Array) -> None:
        """Refuse a problem that needs too much memory."""
        raise NotImplementedError

    def _check_parameters(self, X: Matrix, Y: Array) -> None:
        if self.kernel not in KERNELS:
            raise ValueError(f"kernel must be one of {KERNELS}; got {self.kernel!r}.")
        if self.gamma != "scale":
            check_real(self.gamma, "gamma")
        check_real(self.tol, "tol")
        check_real(self.coef0, "coef0", zero=True)
        check_scalar(self.degree, "degree", Integral, min_val=1)
        check_scalar(self.max_iter, "max_iter", Integral, min_val=1)
        check_scalar(self.scale, "scale", (bool, np.bool_))
        self._check_size(X, Y)

    def _fit_scores(self, X: Matrix, Y: Array, groups: Array) -> None:
        columns = Columns.of(X)
        if self.kernel == "linear":
            X = columns.narrowed(X)
        scaling = Scaling.by_range(X) if self.scale else Scaling.identity(X)
        X = scaling(X)
        if self.kernel != "linear":
            gamma = natural_gamma(X) if isinstance(self.gamma, str) else self.gamma
            self.kernel_ = Kernel(self.kernel, gamma, self.degree, self.coef0)
        fits = self._fit_scaled(X, Y, Stopping(self.tol, self.max_iter, self.seed_))
        stacked = np.vstack([fit.weights for fit in fits])
        weights, bias = stacked[:, :-1], stacked[:, -1].copy()
        if self.kernel == "linear":
            coef = weights / scaling.spread
            self.coef_, self.intercept_ = (
                columns.widened(coef.T.copy()).T,
                bias - coef @ scaling.centre,
            )
        else:
            support = np.flatnonzero(weights.any(axis=0)) if weights.any() else [0]
            self.scaling_, self.support_vectors_ = scaling, X[support]
            self.dual_coef_, self.intercept_ = weights[:, support], bias
        self.objective_ = sum(fit.objective for fit in fits)
        self.duality_gap_ = max(fit.gap for fit in fits)
        self.n_iter_ = max(fit.n_iter for fit in fits)

    def _fit(self, X: Matrix, Y: Array, sample_weight: Array | None) -> Reference | None:
        reference = super()._fit(X, Y, sample_weight)
        if not self.duality_gap_ <= self.tol:
            warnings.warn(
                f"The duality gap is still {self.duality_gap_:.2g} of the objective after "
                f"max_iter={self.max_iter} rounds. Raise it, lower the price of a margin error"
                f"{'' if self.scale else ', or use scale=True'}.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return reference

    def _scores(self, X: Matrix) -> Array:
        if hasattr(self, "coef_"):
            return linear_scores(X, self.coef_.T, self.intercept_)
        X = self.scaling_(X)
        return self.kernel_.expand(X, self.support_vectors_, self.dual_coef_.T) + self.intercept_
