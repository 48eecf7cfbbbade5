"""Exact Euclidean nearest neighbours.

A fast product gives a lower bound on every squared distance. Only the few rows that their bound
cannot rule out are measured, in float64 and from differences, and those measurements alone decide.
"""

from numbers import Integral

import numpy as np
from scipy import sparse
from sklearn.utils import check_scalar

from labelgraph._base.jit import plain
from labelgraph._base.limits import check_limit
from labelgraph._base.parallel.threads import run_threaded
from labelgraph._base.types import Array, Matrix
from labelgraph.solvers.neighbours.selection import Rows, select_nearest, sparse_bounds

#: The most neighbours in one result: 2 GB of indices.
MAX_NEIGHBOURS = 2**28
_MAX_VALUE = 1e140
_BLOCK_ROWS = 256
_BLOCK_VALUES = 2**23
_UNDERFLOW = 1e-30  # more than float32 can lose in the squares of tiny numbers


def nearest_neighbours(
    X: Matrix, k: int, queries: Matrix | None = None, n_jobs: int | None = None
) -> Array:
    """Return the k rows of X that are nearest to each query, in Euclidean distance.

    Parameters
    ----------
    X : ndarray or CSR matrix of shape (n, d)
    k : int
    queries : ndarray or CSR matrix of shape (m, d), optional
        By default the rows of X. Each then leaves out itself, but not its duplicates.
    n_jobs : int, optional
        Threads. A row's neighbours depend neither on them nor on the other queries.

    Returns
    -------
    int64 ndarray of shape (m, k)
        Row numbers, nearest first; at equal distances, lowest first.

    Examples
    --------
    >>> nearest_neighbours(np.array([[0.0], [1.0], [2.0], [9.0]]), 2).tolist()
    [[1, 2], [0, 2], [1, 0], [2, 1]]
    """
    return neighbour_search(X).nearest(k, queries, n_jobs)


def neighbour_search(X: Matrix) -> "NeighbourSearch":
    """Prepare a copy of X for any number of searches."""
    return SparseSearch(X) if sparse.issparse(X) else DenseSearch(X)


class NeighbourSearch:
    """Rows among which neighbours are sought, a block of queries at a time."""

    X: Matrix
    #: The bounds are in units of this length, which keeps them within the range of float32.
    scale: float

    def nearest(self, k: int, queries: Matrix | None = None, n_jobs: int | None = None) -> Array:
        """Return the (m, k) neighbours, as ``nearest_neighbours`` does."""
        return self._search(k, queries, n_jobs, None, False)[0]

    def with_distances(
        self,
        k: int,
        queries: Matrix,
        n_jobs: int | None = None,
        groups: tuple[Array, Array] | None = None,
    ) -> tuple[Array, Array]:
        """Return the (m, k) neighbours and their squared distances.

        With the (m,) ``groups`` of the queries and the (n,) of the rows, each query leaves out its
        own group. At least k rows must be outside it.
        """
        return self._search(k, queries, n_jobs, groups, True)

    def _search(
        self,
        k: int,
        queries: Matrix | None,
        n_jobs: int | None,
        groups: tuple[Array, Array] | None,
        keeps_distances: bool,
    ) -> tuple[Array, Array]:
        among_themselves = queries is None
        asked = self.X if queries is None else queries
        asked = asked.tocsr() if sparse.issparse(asked) else np.asarray(asked)
        self._check(k, asked, among_themselves)
        found, rows = np.empty((asked.shape[0], k), np.int64), self._rows(self.X)
        squares = np.empty(found.shape if keeps_distances else (0, k))
        step = int(np.clip(_BLOCK_VALUES // self._values_per_query(), 1, _BLOCK_ROWS))

        def search(start: int) -> None:
            part = slice(start, start + step)
            block = self._converted(asked[part])
            bounds = self._lower_bounds(block)
            if among_themselves:
                np.fill_diagonal(bounds[:, start : start + len(bounds)], np.inf)
            if groups is not None:
                bounds[groups[0][part, None] == groups[1]] = np.inf
            results = found[part], squares[part] if keeps_distances else np.empty((len(bounds), k))
            differences = np.zeros(block.shape[1])
            select_nearest(bounds, self.scale**2, self._rows(block), rows, differences, *results)

        run_threaded(search, range(0, len(found) if k else 0, step), n_jobs)
        return found, squares

    def distances(self, queries: Matrix, rows: Array) -> Array:
        """Return the (m,) distance from each query to its own one of the ``rows``."""
        differences = self._converted(queries) - self.X[rows]
        return np.sqrt((differences * differences).sum(axis=1))

    def _check(self, k: int, queries: Matrix, among_themselves: bool) -> None:
        check_scalar(k, "k", Integral, min_val=0)
        (n_rows, n_features), n_queries = self.X.shape, queries.shape[0]
        if k > n_rows - among_themselves:
            raise ValueError(f"k={k} needs {k + among_themselves} rows, but there are {n_rows}.")
        if queries.shape[1:] != (n_features,):
            raise ValueError(f"X has {n_features} features; the queries' shape is {queries.shape}.")
        job, instead = f"A search with k={k} for {n_queries:,} rows", "a smaller k"
        check_limit(job, n_queries * int(k), "neighbours", MAX_NEIGHBOURS, instead)

    def _values_per_query(self) -> int:
        raise NotImplementedError

    def _converted(self, X: Matrix) -> Matrix:
        """Return checked float64 rows, stored in the same way as this search's own."""
        raise NotImplementedError

    def _rows(self, X: Matrix) -> Rows:
        raise NotImplementedError

    def _lower_bounds(self, queries: Matrix) -> Array:
        """Return (m, n) float32 values, none above its squared distance over ``scale**2``."""
        raise NotImplementedError


class DenseSearch(NeighbourSearch):
    """Bounds |q|² + |x|² - 2·q·x by one float32 product of centred rows."""

    def __init__(self, X: Array) -> None:
        self.X = self._converted(np.array(X, np.float64, order="C"))
        self.centre = np.median(self.X[:: len(self.X) // 32 + 1], axis=0)
        self.scale = _scale_of(np.array([self.X.min(axis=0), self.X.max(axis=0)]) - self.centre)
        self.factors = self._extended(self.X, norm_column=-1)
        self.factors[:, :-2] *= -2

    def _extended(self, X: Array, norm_column: int) -> Array:
        """Return centred rows and two more columns: 1, and a little less than the squared norm."""
        extended = np.ones((len(X), X.shape[1] + 2), np.float32)
        centred = X - self.centre
        centred *= 1 / self.scale
        # Pulling a far query in brings it nearer to every row, so the bounds still hold.
        values = np.clip(centred, -1e6, 1e6, out=extended[:, :-2], casting="same_kind")
        rounding = (2 * X.shape[1] + 16) * np.finfo(np.float32).eps
        extended[:, norm_column] = np.vecdot(values, values) * (1 - rounding) - _UNDERFLOW
        return extended

    def _values_per_query(self) -> int:
        return sum(self.X.shape)

    def _converted(self, X: Matrix) -> Array:
        return _checked(plain(X.toarray() if sparse.issparse(X) else X))

    def _rows(self, X: Array) -> Rows:
        starts = np.arange(len(X) + 1, dtype=np.uint64) * X.shape[1]
        return Rows(starts, np.empty(0, np.uint64), plain(X).ravel(), True)

    def _lower_bounds(self, queries: Array) -> Array:
        return self._extended(queries, norm_column=-2) @ self.factors.T


class SparseSearch(NeighbourSearch):
    """Finds q·x by walking the columns of the features that a query has."""

    def __init__(self, X: Matrix) -> None:
        self.X = self._converted(X)
        self.columns = self._converted(self.X.T)
        self.scale = _scale_of(self.X.data)
        self.norms = np.ravel(self.X.power(2).sum(axis=1))

    def _values_per_query(self) -> int:
        return self.X.shape[0]

    def _converted(self, X: Matrix) -> Matrix:
        X = sparse.csr_array(X, dtype=np.float64, copy=True)
        X.sum_duplicates()
        X.indptr, X.indices = plain(X.indptr, np.int64), plain(X.indices, np.int64)
        _checked(X.data)
        return X

    def _rows(self, X: Matrix) -> Rows:
        starts, columns = (plain(part, np.int64).view(np.uint64) for part in (X.indptr, X.indices))
        return Rows(starts, columns, plain(X.data), False)

    def _lower_bounds(self, queries: Matrix) -> Array:
        bounds = np.empty((queries.shape[0], self.X.shape[0]), np.float32)
        rounding = (2 * self.X.shape[1] + 16) * np.finfo(np.float64).eps
        rows, columns = self._rows(queries), self._rows(self.columns)
        sparse_bounds(rows, columns, plain(self.norms), rounding, self.scale**2, bounds)
        return bounds


def _checked(values: Array) -> Array:
    if not -_MAX_VALUE < values.min(initial=0) <= values.max(initial=0) < _MAX_VALUE:
        raise ValueError(
            f"Distances need finite features below {_MAX_VALUE:.0e}, or their squares overflow."
        )
    return values


def _scale_of(values: Array) -> float:
    return float(np.abs(values).max(initial=1e-100))
