"""Rows of any kind as short vectors, between which distances are cheap."""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from labelgraph._base.jit import kernel, plain
from labelgraph._base.types import Array, Matrix
from labelgraph.preprocessing.table_encoder import TableEncoder, is_table

#: Wider rows are projected on this many dimensions, which keeps a distance to about 6%.
N_DIMENSIONS = 128
#: How many of those dimensions each column is added to.
_SPREAD = 4
#: Fewer columns than this, or with this share of non-zero values, are all measurements.
_FEW_COLUMNS, _DENSE_SHARE = 100, 0.15
#: Up to this many measurements keep dimensions of their own, beside the projected counts.
_APART = 64
_BLOCK_VALUES = 2**22


class Sketch(NamedTuple):
    """A map from features to vectors. Equal rows get equal vectors, and near rows near ones.

    Measurements are standardised. Counts, such as words and categories, become TF-IDF weights, and
    weigh as much as one measurement for each count that a typical row has.

    References
    ----------
    Kane and Nelson (2014), Sparser Johnson-Lindenstrauss transforms.
    """

    encoder: TableEncoder | None
    measured: Array  #: (m,) columns, ...
    centre: Array  #: ... their means, ...
    scale: Array  #: ... and one over their standard deviations
    counted: Array  #: (c,) columns, ...
    idf: Array  #: ... and their weights
    length: float  #: of each row's counts
    projection: Matrix  #: (m + c, dimensions), sparse

    @classmethod
    def fit(cls, X: Matrix) -> tuple[Self, Array]:
        """Return the map for a matrix, a table or texts, and the (n, dimensions) vectors."""
        encoder = TableEncoder().fit(X) if is_table(X) else None
        numbers, counts = _encoded(encoder, X)
        n_rows, n_set = numbers.shape[0], _n_set(numbers)
        n_used = np.count_nonzero(n_set)
        all_measured = n_used <= _FEW_COLUMNS or n_set.sum() >= _DENSE_SHARE * n_rows * n_used
        measured = np.flatnonzero(n_set > (0 if all_measured else n_rows / 2))
        n_set = np.concatenate([n_set, _n_set(counts)])
        n_set[measured] = 0
        counted = np.flatnonzero(n_set)
        sketch = cls(
            encoder,
            measured,
            *_standardising(numbers, measured),
            counted,
            np.log((1 + n_rows) / (1 + n_set[counted])) + 1,
            float(np.sqrt(n_set.sum() / n_rows)),
            _projection(len(measured), len(counted)),
        )
        return sketch, sketch._vectors(numbers, counts)

    @property
    def is_projected(self) -> bool:
        """Whether a dimension may mix several columns."""
        return len(self.measured) + len(self.counted) > N_DIMENSIONS

    @property
    def dimensions_per_column(self) -> int:
        return _SPREAD if self.is_projected else 1

    @property
    def n_measured_dimensions(self) -> int:
        """How many of the first dimensions hold the measurements."""
        return len(self.measured) if len(self.measured) <= _APART else self.projection.shape[1]

    def __call__(self, X: Matrix) -> Array:
        """Return the (n, dimensions) float32 vectors of new rows."""
        return self._vectors(*_encoded(self.encoder, X))

    def _vectors(self, numbers: Matrix, counts: Matrix) -> Array:
        n_measured, width = len(self.measured), self.projection.shape[1]
        vectors = np.zeros((numbers.shape[0], width), np.float32)
        step = max(1, _BLOCK_VALUES // max(n_measured, width))
        for start in range(0, len(vectors) if n_measured else 0, step):
            rows = slice(start, start + step)
            values = _dense_columns(numbers[rows], self.measured) - self.centre
            values *= self.scale
            values[np.isnan(values)] = 0.0
            values.clip(-1e6, 1e6, out=values)
            if self.is_projected and n_measured > _APART:
                vectors[rows] = values @ self.projection[:n_measured]
            else:
                vectors[rows, :n_measured] = values
        if len(self.counted):
            if numbers.shape[1]:
                counts = sparse.hstack([sparse.csr_array(numbers), counts], format="csr")
            counts.sum_duplicates()
            weighting = plain(self.counted, np.int64), plain(self.idf), self.length
            _add_counts(
                _parts(counts), *weighting, _parts(self.projection.tocsr()), n_measured, vectors
            )
        return vectors


def _parts(X: Matrix) -> tuple[Array, Array, Array]:
    return plain(X.indptr, np.int64), plain(X.indices, np.int32), plain(X.data)


@kernel
def _add_counts(
    counts: tuple[Array, ...],
    counted: Array,
    idf: Array,
    length: float,
    projection: tuple[Array, ...],
    first: int,
    vectors: Array,
) -> None:
    """Add each row's TF-IDF weights, at the given length, times the projection from ``first``."""
    starts, columns, values = counts
    projection_starts, dimensions, signs = projection
    for row in range(len(vectors)):
        total, square = np.zeros(vectors.shape[1]), 0.0
        for entry in range(starts[row], starts[row + 1]):
            place = np.searchsorted(counted, columns[entry])
            if place == len(counted) or counted[place] != columns[entry] or np.isnan(values[entry]):
                continue
            weight = np.arcsinh(values[entry]) * idf[place]
            square += weight**2
            begin, end = projection_starts[first + place], projection_starts[first + place + 1]
            for own in range(begin, end):
                total[dimensions[own]] += weight * signs[own]
        if square > 0:
            vectors[row] += total * (length / np.sqrt(square))


def _encoded(encoder: TableEncoder | None, X: Matrix) -> tuple[Matrix, Matrix]:
    if encoder is not None:
        return encoder(X)
    numbers = (
        X.tocsr()
        if sparse.issparse(X)
        else np.reshape(X, (len(X), np.prod(X.shape[1:], dtype=int)))
    )
    return numbers, sparse.csr_array((X.shape[0], 0))


def _n_set(X: Matrix) -> Array:
    if sparse.issparse(X):
        return np.bincount(X.indices[X.data != 0], minlength=X.shape[1])
    return np.count_nonzero(X, axis=0)


def _dense_columns(X: Matrix, columns: Array) -> Array:
    X = X if len(columns) == X.shape[1] else X[:, columns]
    return np.asarray(X.toarray() if sparse.issparse(X) else X, np.float64)


def _standardising(X: Matrix, columns: Array) -> tuple[Array, Array]:
    """Return the columns' means and inverse deviations, a few columns at a time."""
    centre, scale = np.zeros((2, len(columns)))
    step = max(1, 4 * _BLOCK_VALUES // X.shape[0])
    for start in range(0, len(columns), step):
        part = slice(start, start + step)
        values = _dense_columns(X, columns[part])
        missing = np.isnan(values)
        n_known = np.maximum(len(values) - missing.sum(axis=0), 1)
        values = np.where(missing, 0.0, values)
        low, high = values.min(axis=0), values.max(axis=0)
        size = np.maximum(-low, high).clip(1e-300)  # so that no square overflows
        values /= size
        mean = values.sum(axis=0) / n_known
        values -= mean
        values[missing] = 0.0
        deviation = np.sqrt(np.einsum("nd,nd->d", values, values) / n_known)
        # A rare indicator's deviation is so small that its rows would seem a cluster. Only a
        # column with two values reaches this bound on the variance (Bhatia and Davis 2000).
        is_indicator = deviation**2 >= 0.999 * (high / size - mean) * (mean - low / size)
        deviation = np.where(is_indicator, (high / size - low / size) / 2, deviation)
        centre[part] = mean * size
        scale[part] = 1 / np.where(deviation > 1e-12, deviation * size, np.inf)
    return centre, scale


def _projection(n_measured: int, n_counted: int) -> Matrix:
    n_columns = n_measured + n_counted
    if n_columns <= N_DIMENSIONS:
        return sparse.eye_array(n_columns, max(n_columns, 1), format="csr")
    if n_measured > _APART:
        return _random_projection(n_columns)
    return sparse.block_diag([sparse.eye_array(n_measured), _random_projection(n_counted)], "csr")


def _random_projection(n_columns: int) -> Matrix:
    generator, band = np.random.default_rng(0), N_DIMENSIONS // _SPREAD
    places = generator.integers(band, size=(n_columns, _SPREAD)) + band * np.arange(_SPREAD)
    signs = generator.choice([-1, 1], places.size) / np.sqrt(_SPREAD)
    starts = np.arange(0, places.size + 1, _SPREAD)
    return sparse.csr_array((signs, places.ravel(), starts), (n_columns, N_DIMENSIONS))
