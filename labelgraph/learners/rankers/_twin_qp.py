"""The twin SVM's quadratic program: a plane near one label's rows, and far from the others.

With H the positive rows and G the negative ones, minimise ½·uᵀMu + c·Σξ subject to -Gu ≥ 1 - ξ and
ξ ≥ 0, where M = HᵀWH + λI. The dual is a box QP in G·M⁻¹·Gᵀ, and u = -M⁻¹Gᵀα.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.linalg import cholesky, solve_triangular
from scipy.linalg.blas import dtrmm
from scipy.linalg.lapack import dtrtri
from sklearn.utils.extmath import row_norms

from labelgraph._base.types import Array, Matrix
from labelgraph.learners.rankers._dual_ascent import HingeFit, Rows, Stopping, solve_hinge
from labelgraph.solvers.kernel_functions import inner_products

#: With at most this many features, or no more than there are positive rows, M is factorised.
NARROW = 256
#: Woodbury's identity subtracts nearly equal numbers once a squared row is this many times λ.
_MAX_CONDITION = 1e11

Recover = Callable[[HingeFit], Array]


class Pull(NamedTuple):
    """How the positive rows pull on the plane: W = diag(diagonal) - groups·groupsᵀ."""

    diagonal: Array  #: (p,)
    groups: Array  #: (p, number of clusters)

    @classmethod
    def even(cls, n_rows: int) -> Self:
        """Return W = I."""
        return cls(np.ones(n_rows), np.empty((n_rows, 0)))

    def inverse(self) -> Array:
        """Return W⁻¹."""
        scaled = self.groups / self.diagonal[:, None]
        core = np.eye(scaled.shape[1]) - self.groups.T @ scaled
        inverse = scaled @ np.linalg.solve(core, scaled.T)
        inverse[np.diag_indices_from(inverse)] += 1 / self.diagonal
        return inverse


class PlaneSolver:
    """Fits planes on subsets of the same (n, width) rows, which end in a column of ones."""

    def __init__(self, rows: Matrix, c: float, ridge: float, stopping: Stopping) -> None:
        self.rows, self.c, self.ridge, self.stopping = rows, c, ridge, stopping
        # Rows that take more room than their inner products are multiplied once for all planes.
        n_rows, width = rows.shape
        is_wide = not sparse.issparse(rows) and width > max(n_rows, NARROW)
        self.products = inner_products(rows, rows) if is_wide else None

    def solve(self, positives: Array, negatives: Array, pull: Pull) -> HingeFit:
        """Return the fit whose ``weights`` are u, given the indices of the rows of H and G."""
        is_narrow = self.rows.shape[1] <= max(len(positives), NARROW)
        dual = self._by_features if is_narrow else self._by_positives
        rows, recover = dual(positives, negatives, pull)
        fit = solve_hinge(rows, None, np.full(len(negatives), self.c), self.stopping)
        return fit._replace(weights=-recover(fit))

    def _by_features(self, positives: Array, negatives: Array, pull: Pull) -> tuple[Rows, Recover]:
        """With M = RᵀR, the rows G·R⁻¹ have the dual's matrix as their inner products."""
        H = self.rows[positives]
        weighted, sums = (H * np.sqrt(pull.diagonal)[:, None]).T, H.T @ pull.groups
        M = inner_products(weighted, weighted) - sums @ sums.T + self.ridge * np.eye(H.shape[1])
        whiten, G = dtrtri(self._root(M))[0], self.rows[negatives]
        if sparse.issparse(G):
            G = G @ whiten
        else:  # a triangular product, in place, takes half the work
            G = dtrmm(1.0, whiten, G.T, trans_a=True, overwrite_b=True).T
        return Rows.of(G), lambda fit: whiten @ fit.weights[0]

    def _by_positives(self, positives: Array, negatives: Array, pull: Pull) -> tuple[Rows, Recover]:
        """By Woodbury, λ·G·M⁻¹·Gᵀ = GGᵀ - BBᵀ, with B = GHᵀR⁻¹ and RᵀR = λW⁻¹ + HHᵀ."""
        H, G = self.rows[positives], self.rows[negatives]
        if row_norms(H, squared=True).max() > _MAX_CONDITION * self.ridge:
            raise self._lost_in_rounding()
        if self.products is None:
            among, across = inner_products(H, H), inner_products(G, H)
        else:
            among, across = self._block(positives, positives), self._block(negatives, positives)
        root = self._root(among + self.ridge * pull.inverse())
        B = solve_triangular(root, across.T, trans="T", overwrite_b=True, check_finite=False).T

        def recover(fit: HingeFit) -> Array:
            alpha = fit.dual_coef[:, 0]
            return (G.T @ alpha - H.T @ solve_triangular(root, B.T @ alpha)) / self.ridge

        if self.products is None:
            signs = np.repeat([1.0, -1.0], [G.shape[1], B.shape[1]])
            return Rows.of(G, B, metric=signs / self.ridge), recover
        gram = self._block(negatives, negatives)
        gram -= B @ B.T
        gram /= self.ridge
        return Rows.gram(gram), recover

    def _block(self, rows: Array, columns: Array) -> Array:
        assert self.products is not None
        return np.take(np.take(self.products, rows, axis=0), columns, axis=1)

    def _root(self, matrix: Array) -> Array:
        try:
            return cholesky(matrix, overwrite_a=True)
        except (np.linalg.LinAlgError, ValueError):
            raise self._lost_in_rounding() from None

    def _lost_in_rounding(self) -> ValueError:
        return ValueError(
            f"ridge={self.ridge:g} is lost in rounding beside features this large. "
            "Raise it, or use scale=True."
        )
