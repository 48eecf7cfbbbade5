"""The labels of the nearest training rows, which ML-kNN and IBLR learn from."""

import warnings
from numbers import Integral

import numpy as np
from sklearn.utils import check_scalar

from labelgraph._base.limits import check_limit
from labelgraph._base.types import Array, Matrix
from labelgraph.solvers.neighbours.search import neighbour_search

#: Every row is compared with every other.
MAX_ROWS = 500_000


def check_search_rows(n_rows: int) -> None:
    """Refuse more training rows than can be searched for each other's neighbours."""
    instead = "a sample of the rows, or BinaryRelevance"
    check_limit("An exact search for neighbours", n_rows, "training rows", MAX_ROWS, instead)


class Neighbourhood:
    """Training rows, ready to say how many of a query's ``k`` nearest have each label."""

    def __init__(self, X: Matrix, Y: Array, k: int) -> None:
        self.k = int(check_scalar(k, "k", Integral, min_val=1))
        check_search_rows(len(Y))
        if k >= len(Y):
            # With all other rows as neighbours, a count would only reveal the row's own label.
            self.k = (len(Y) - 1) // 2
            message = f"k={k} needs {k + 1} training rows, but there are {len(Y)}."
            warnings.warn(f"{message} Using k={self.k}.", stacklevel=7)
        self.search, self.Y = neighbour_search(X), Y.astype(np.uint8, order="C")

    def counts(self, queries: Matrix, n_jobs: int | None) -> Array:
        """Return (m, L): how many of each query's nearest rows have each label."""
        return self.count(self.search.nearest(self.k, queries, n_jobs))

    def count(self, neighbours: Array) -> Array:
        """Return the (m, L) counts of the labels of (m, k) training rows."""
        counts = np.zeros((len(neighbours), self.Y.shape[1]), np.min_scalar_type(self.k))
        for rank in neighbours.T:
            counts += self.Y.take(rank, axis=0)
        return counts
