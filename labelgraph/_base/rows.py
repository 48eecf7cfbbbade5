"""Some rows of X, whatever holds it."""

from scipy import sparse

from labelgraph._base.types import Array, Matrix


def native(X: Matrix) -> Matrix:
    """Return a table or a column of polars or Arrow as one of pandas, and anything else as is."""
    if not type(X).__module__.startswith(("polars", "pyarrow")):
        return X
    if not hasattr(X, "to_pandas"):
        raise TypeError(f"A {type(X).__name__} holds no rows yet; collect them into a table first.")
    return X.to_pandas()


def take_rows(X: Matrix, rows: slice | Array) -> Matrix:
    """Return rows of an array, a sparse matrix, a DataFrame or a Series. A slice is not copied."""
    if not (isinstance(rows, slice) and sparse.issparse(X) and X.format == "csr"):
        return X.iloc[rows] if hasattr(X, "iloc") else X[rows]
    first, end, step = rows.indices(X.shape[0])
    if step != 1 or end <= first:
        return X[rows]
    block, entries = type(X)((end - first, X.shape[1])), slice(X.indptr[first], X.indptr[end])
    block.data, block.indices = X.data[entries], X.indices[entries]
    block.indptr = X.indptr[first : end + 1] - entries.start
    return block


def even_blocks(n_rows: int, most: int) -> list[slice]:
    """Split rows into equal blocks of at most so many, in a number that threads share evenly."""
    n_blocks = max(1, -(-n_rows // max(most, 1)))
    if n_blocks > 2:
        n_blocks = min(n_blocks + -n_blocks % 4, n_rows)
    return [slice(i * n_rows // n_blocks, (i + 1) * n_rows // n_blocks) for i in range(n_blocks)]
