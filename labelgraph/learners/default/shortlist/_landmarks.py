"""Dense vectors as sparse rows: their nearness to the nearest of some landmarks.

An inverted index can search such rows, and a linear model on them is not linear in the vectors.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from labelgraph._base.jit import plain
from labelgraph._base.rows import even_blocks
from labelgraph._base.types import Array, Matrix
from labelgraph.solvers.shortlist.products import Top

#: There is a landmark for so many rows, up to a limit, and a row is near to so many of them.
ROWS_PER_LANDMARK, MAX_LANDMARKS, N_NEAR = 3, 4096, 16
N_ITERATIONS = 2
_BLOCK_ROWS = 512


class Landmarks(NamedTuple):
    """The centres of a few steps of k-means."""

    centres: Array  #: (K, e) float64
    squares: Array  #: (K,): half their squared lengths

    @classmethod
    def fit(cls, vectors: Array, seed: int) -> Self:
        """Place landmarks among (n, e) vectors."""
        count = min(max(len(vectors) // ROWS_PER_LANDMARK, 2), MAX_LANDMARKS)
        generator = np.random.default_rng(seed)
        sample = vectors[generator.permutation(len(vectors))[: count * ROWS_PER_LANDMARK]]
        fitted = cls._at(np.unique(sample[:count], axis=0))
        for _ in range(N_ITERATIONS):
            blocks = even_blocks(len(sample), _BLOCK_ROWS)
            nearest = np.concatenate([fitted._farness(sample[own]).argmin(1) for own in blocks])
            _, nearest, sizes = np.unique(nearest, return_inverse=True, return_counts=True)
            members = sparse.csr_array((1 / sizes[nearest], (nearest, np.arange(len(sample)))))
            fitted = cls._at(members @ sample)
        return fitted

    @classmethod
    def _at(cls, centres: Array) -> Self:
        centres = plain(centres)
        return cls(centres, np.vecdot(centres, centres) / 2)

    def __call__(self, vectors: Array) -> Matrix:
        """Return (n, K) CSR rows of length 1, which change continuously with the vectors."""
        k = min(N_NEAR, len(self.centres) // 2)
        top = Top(np.empty((len(vectors), k), np.int32), np.empty((len(vectors), k), np.float32))
        for rows in even_blocks(len(vectors), _BLOCK_ROWS):
            farness = self._farness(vectors[rows])
            near = np.argpartition(farness, k, axis=1)[:, : k + 1]
            farness = np.take_along_axis(farness, near, axis=1)
            leads = farness[:, k:] - farness[:, :k]
            lengths = np.sqrt(np.vecdot(leads, leads)).clip(1e-6)
            top.columns[rows], top.values[rows] = near[:, :k], leads / lengths[:, None]
        return top.as_matrix(len(self.centres)).sorted_indices()

    def _farness(self, vectors: Array) -> Array:
        """Return half the squared distances, less a constant per row.

        In double precision, what a batch changes in the rounding is lost in the rows' own.
        """
        products = plain(vectors) @ self.centres.T
        return np.subtract(self.squares, products, out=products)
