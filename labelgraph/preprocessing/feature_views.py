"""The features as the default base learners see them. The values decide, never the container."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from labelgraph._base.jit import kernel, plain
from labelgraph._base.types import Array, Matrix
from labelgraph.preprocessing.table_encoder import TableEncoder, has_text, is_table

#: Features with this share of non-zero values, or this few of them, are handled as measurements.
DENSE_SHARE, FEW_COLUMNS = 0.15, 100
N_QUANTILES = 128  # a power of two, for the binary search
#: Quantiles come from a random sample of this many rows.
QUANTILE_ROWS = 20_000
#: Standardised values are clipped here, so that one outlier cannot set the scale of all distances.
MAX_DEVIATIONS = 10.0


class Views:
    """Splits features into measurements and counts, and scales each in several ways.

    Measurements give the views ``"standard"`` and ``"ranks"``; counts, such as words, give
    ``"tfidf"`` and ``"unit"``; and ``"all"`` has both side by side, for trees.
    """

    def fit(self, X: Matrix, encoder: TableEncoder | None = None) -> "Views":
        self.encoder_ = encoder or (TableEncoder().fit(X) if is_table(X) else None)
        self._learn(*self._encoded(X))
        return self

    def fit_transform(self, X: Matrix, encoder: TableEncoder | None) -> dict[str, Matrix]:
        """Fit and return the views, reading a table by an encoder that may have seen more rows."""
        self.encoder_ = encoder
        X, n_numbers = self._encoded(X)
        self._learn(X, n_numbers)
        return self._views(X)

    def __call__(self, X: Matrix) -> dict[str, Matrix]:
        return self._views(self._encoded(X)[0])

    def _learn(self, X: Matrix, n_numbers: int) -> None:
        X = X.copy() if sparse.issparse(X) else X  # SciPy sorts indices in place
        used = np.ravel((X != 0).sum(axis=0))
        is_constant = np.ravel(_dense(X.max(axis=0)) == _dense(X.min(axis=0)))
        used[is_constant] = 0
        if self.encoder_ is not None:
            used[n_numbers:] *= used[n_numbers:] >= self.encoder_.least_counts(X.shape[0])
        is_measured = used > 0
        n_cells = X.shape[0] * is_measured.sum()
        is_sparse = is_measured.sum() > FEW_COLUMNS and used.sum() < DENSE_SHARE * n_cells
        if is_sparse or has_text(self.encoder_):
            is_measured &= _looks_measured(sparse.csc_array(X), used)
            is_measured[:n_numbers] |= X.shape[1] > n_numbers  # numbers beside encoded columns
        self.measured_ = np.flatnonzero(is_measured)
        self.counted_ = np.flatnonzero(~is_measured & (used > 0))
        self.idf_ = np.log((1 + X.shape[0]) / (1 + used[self.counted_])) + 1

        values = _dense(X[:, self.measured_])
        self.incomplete_ = np.flatnonzero(np.isnan(values).any(axis=0))
        sample = values[np.random.default_rng(0).permutation(len(values))[:QUANTILE_ROWS]]
        sample[:, np.isnan(sample).all(axis=0)] = 0.0
        self.medians_ = (
            np.nanmedian(sample, axis=0) if len(self.incomplete_) else np.median(sample, axis=0)
        )
        levels = np.linspace(0, 1, N_QUANTILES)
        self.quantiles_ = np.quantile(self._filled(sample), levels, axis=0).T
        low, high = self.quantiles_[:, 1], self.quantiles_[:, -2]
        reach = np.where(high > low, 3 * (high - low), np.inf)
        values = self._filled(values)
        values.clip(low - reach, high + reach, out=values)
        # A rare indicator has a tiny deviation, by which it would swamp the other features.
        two_valued = ((values == values.min(axis=0)) | (values == values.max(axis=0))).all(axis=0)
        spread = np.where(two_valued, np.ptp(values, axis=0) / 2, values.std(axis=0))
        self.centre_, self.spread_ = values.mean(axis=0), np.where(spread > 0, spread, np.inf)

    def _views(self, X: Matrix) -> dict[str, Matrix]:
        views = {}
        if len(self.measured_):
            values = self._filled(_dense(X[:, self.measured_]))
            standard = (values - self.centre_) / self.spread_
            views["all"] = views["standard"] = standard.clip(-MAX_DEVIATIONS, MAX_DEVIATIONS)
            views["ranks"] = _ranks(plain(values), plain(self.quantiles_))
        if len(self.counted_):
            counts = sparse.csr_array(X[:, self.counted_], dtype=np.float64, copy=True)
            counts.sum_duplicates()
            counts.data = np.nan_to_num(np.sign(counts.data) * _damped(np.abs(counts.data)))
            counts.eliminate_zeros()
            views["unit"] = normalize(counts)
            views["tfidf"] = normalize(counts @ sparse.diags_array(self.idf_))
            both = [sparse.csr_array(views["all"]), counts] if "all" in views else [counts]
            views["all"] = sparse.hstack(both, format="csr")
        return views

    def _encoded(self, X: Matrix) -> tuple[Matrix, int]:
        """Return X as one numeric matrix, and how many of its first columns were numbers."""
        if self.encoder_ is None:
            X = X if sparse.issparse(X) else np.asarray(X, np.float64)
            return X, X.shape[1]
        numbers, counts = self.encoder_(X)
        if not counts.shape[1]:
            return numbers, numbers.shape[1]
        return sparse.hstack([sparse.csr_array(numbers), counts], format="csr"), numbers.shape[1]

    def _filled(self, values: Array) -> Array:
        """Put medians for missing values, and add a column for where each feature has them."""
        missing = np.isnan(values)
        return np.hstack([np.where(missing, self.medians_, values), missing[:, self.incomplete_]])


def _dense(X: Matrix) -> Array:
    return np.asarray(X.toarray() if sparse.issparse(X) else X, np.float64)


def _looks_measured(X: Any, used: Array) -> Array:
    """Whether each column is mostly set, and with values that no count or word weight has."""
    mostly_set = used > X.shape[0] / 2
    values = X[:, mostly_set].toarray()
    odd = (values < 0) | ((values > 1) & (values != values.round())) | (values > 1000)
    mostly_set[mostly_set] = odd.any(axis=0)
    return mostly_set


def _damped(counts: Array) -> Array:
    """Let repeats count less and less; weights below 1 stay as they are."""
    return np.minimum(counts, 1) + np.log(np.maximum(counts, 1))


@kernel
def _ranks(values: Array, quantiles: Array) -> Array:
    """Return each value's place in (0, 1) among its column's quantiles; the middle if they tie."""
    ranks, n_quantiles = np.empty(values.shape), quantiles.shape[1]
    middles = np.empty(n_quantiles)
    for column, known in enumerate(quantiles):
        first = 0
        for end in range(1, n_quantiles + 1):
            if end == n_quantiles or known[end] != known[first]:
                middles[first:end], first = (first + end) / (2 * n_quantiles), end
        for row in range(len(values)):
            value, below, step = max(values[row, column], known[0]), 0, N_QUANTILES // 2
            while step:
                below += step * (known[min(below + step, n_quantiles - 1)] <= value)
                step //= 2
            below, above = min(below, n_quantiles - 1), min(below + 1, n_quantiles - 1)
            share = (value - known[below]) / (known[above] - known[below]) if above > below else 0.0
            ranks[row, column] = middles[below] + share * (middles[above] - middles[below])
    return ranks
