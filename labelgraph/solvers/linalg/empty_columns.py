"""Leaving out a sparse matrix's empty columns, whose penalised weights are zero anyway.

Hashed features are mostly empty, and a solver keeps dozens of vectors as long as X is wide.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from labelgraph._base.types import Array, Matrix

#: Fewer empty columns than this are not worth a copy of X.
_FEW = 1000


class Columns(NamedTuple):
    """The columns of X that a solver has to see."""

    used: Array
    width: int

    @classmethod
    def of(cls, X: Matrix) -> Self:
        """Find them in an array or a CSR matrix. There is always at least one."""
        width = X.shape[1]
        if sparse.issparse(X) and width > _FEW:
            is_used = np.zeros(width, bool)
            is_used[X.indices] = is_used[0] = True
            if len(used := np.flatnonzero(is_used)) <= width - _FEW:
                return cls(used, width)
        return cls(np.arange(width), width)

    def narrowed(self, X: Matrix) -> Matrix:
        """Return the used columns of X."""
        return X if len(self.used) == self.width else X[:, self.used]

    def widened(self, weights: Array) -> Array:
        """Return (width, k) weights from those of the used columns."""
        if len(self.used) == self.width:
            return weights
        whole = np.zeros((self.width, weights.shape[1]))
        whole[self.used] = weights
        return whole
