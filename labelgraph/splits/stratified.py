"""Folds and train/test splits that keep every label's share of the rows."""

import math
import warnings
from collections.abc import Iterator
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import check_consistent_length, check_scalar

from labelgraph._base.seeds import as_seed
from labelgraph._base.types import Array, Matrix
from labelgraph.labels.names import Names, listing
from labelgraph.splits.balance import deal
from labelgraph.splits.inputs import group_numbers, labels_to_balance, take, take_label_rows


class MultilabelStratifiedKFold(BaseCrossValidator):
    """Cross-validation folds that each have their share of every label.

    The folds' sizes differ by at most one row. With ``groups``, each group stays whole, and the
    sizes are approximate. A warning names the labels that some fold lacks.

    Parameters
    ----------
    n_splits : int, default=5
    shuffle : bool, default=True
        If false, the folds depend on the data alone, and ``random_state`` is not used.
    random_state : int, RandomState or None, default=0

    References
    ----------
    Sechidis, Tsoumakas and Vlahavas (2011), On the stratification of multi-label data. Rare labels
    go first as they do there, but a row is placed by all its labels, and rows are then exchanged.

    Examples
    --------
    >>> import numpy as np
    >>> from labelgraph import MultilabelStratifiedKFold
    >>> Y = np.repeat([[1, 0], [1, 1], [0, 0]], [6, 3, 3], axis=0)
    >>> [Y[test].sum(axis=0).tolist() for _, test in MultilabelStratifiedKFold(3).split(Y, Y)]
    [[3, 1], [3, 1], [3, 1]]
    """

    # Where scikit-learn routes metadata, this asks for the groups.
    __metadata_request__split = {"groups": True}  # noqa: RUF012

    def __init__(self, n_splits: int = 5, *, shuffle: bool = True, random_state: Any = 0) -> None:
        self.n_splits = int(check_scalar(n_splits, "n_splits", Integral, min_val=2))
        self.shuffle = shuffle
        self.random_state = random_state

    def get_n_splits(self, X: Matrix = None, y: Matrix = None, groups: Any = None) -> int:
        """Return the number of folds."""
        return self.n_splits

    def split(
        self, X: Matrix, y: Matrix = None, groups: Any = None
    ) -> Iterator[tuple[Array, Array]]:
        """Yield the training and the test rows of each fold, in ascending order.

        ``y`` is (n, L), in any form that ``fit`` takes, and ``groups`` is (n,).
        """
        on, names = labels_to_balance(y)
        check_consistent_length(X, on)
        n_rows = on.shape[0]
        if self.n_splits > n_rows:
            raise ValueError(f"n_splits={self.n_splits} is more than the {n_rows} rows.")
        sizes = np.bincount(np.arange(n_rows) % self.n_splits)
        groups = None if groups is None else group_numbers(groups, n_rows)
        seed = as_seed(self.random_state) if self.shuffle else 0
        folds = deal(on, sizes, groups, self.shuffle, seed)
        absent = _absences(on, folds, self.n_splits)
        _report(absent.max(axis=0), names, "at least one test fold")
        for fold in range(self.n_splits):
            yield np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)


def train_test_split(
    X: Matrix,
    Y: Matrix,
    *others: Any,
    test_size: float | None = None,
    train_size: float | None = None,
    groups: Any = None,
    random_state: Any = 0,
) -> list[Any]:
    """Split rows in two, giving each side its share of every label.

    Parameters
    ----------
    X : array, sparse matrix, DataFrame or list of n rows
    Y : array, sparse matrix or DataFrame of shape (n, L), or n lists of label names
    *others
        More containers of n rows, such as weights, to split in the same way.
    test_size, train_size : float or int, optional
        A share or a number of rows. Each defaults to what the other leaves; if neither is given,
        a quarter is tested. A test share is rounded up, and a training share down.
    groups : array of shape (n,), optional
        Each group stays on one side, which makes the sizes approximate.
    random_state : int, RandomState or None, default=0

    Returns
    -------
    X_train, X_test, Y_train, Y_test, ...
        Each of the type that was given, with its rows in their original order. A warning names
        the labels that a side lacks.

    Examples
    --------
    >>> from labelgraph import train_test_split
    >>> texts, tags = list("abcdef"), [["sea"]] * 4 + [["sand", "sea"]] * 2
    >>> _, _, train_tags, test_tags = train_test_split(texts, tags, test_size=0.5)
    >>> test_tags
    [['sea'], ['sea'], ['sand', 'sea']]
    """
    on, names = labels_to_balance(Y)
    check_consistent_length(X, on, *others)
    n_rows = on.shape[0]
    sizes = _side_sizes(n_rows, train_size, test_size)
    groups = None if groups is None else group_numbers(groups, n_rows)
    sides = deal(on, sizes, groups, True, as_seed(random_state))
    absent = _absences(on, sides, len(sizes))
    _report(absent[0], names, "the training rows")
    _report(absent[1], names, "the test rows")
    rows = np.flatnonzero(sides == 0), np.flatnonzero(sides == 1)
    X_train, X_test, *rest = (take(each, side) for each in (X, *others) for side in rows)
    return [X_train, X_test, *take_label_rows(Y, rows), *rest]


def _side_sizes(n_rows: int, train_size: float | None, test_size: float | None) -> Array:
    """Return the numbers of training rows, of test rows and, if there are any, of unused rows."""

    def count(name: str, size: Any, rounded: Any) -> int:
        if isinstance(size, Integral):
            return int(size)
        if not (isinstance(size, Real) and 0 < float(size) < 1):
            raise ValueError(f"{name} must be a number of rows or a share in (0, 1); got {size!r}.")
        return rounded(round(float(size) * n_rows, 6))  # in floating point, 0.07 × 100 exceeds 7

    if train_size is None:
        n_test = count("test_size", 0.25 if test_size is None else test_size, math.ceil)
        n_train = n_rows - n_test
    else:
        n_train = count("train_size", train_size, math.floor)
        n_test = n_rows - n_train if test_size is None else count("test_size", test_size, math.ceil)
    if min(n_train, n_test) < 1 or n_train + n_test > n_rows:
        raise ValueError(
            f"train_size={train_size} and test_size={test_size} ask for {n_train} training and "
            f"{n_test} test rows out of {n_rows}."
        )
    return np.trim_zeros(np.array([n_train, n_test, n_rows - n_train - n_test]))


def _absences(on: sparse.csr_array, parts: Array, n_parts: int) -> Array:
    """Return (parts, L): whether a part lacks a label that is somewhere in the data."""
    present = np.zeros((n_parts, on.shape[1]), bool)
    present[np.repeat(parts, np.diff(on.indptr)), on.indices] = True
    return ~present & present.any(axis=0)


def _report(absent: Array, names: Names | None, place: str) -> None:
    if absent.any():
        labels = [names[column] if names else column for column in np.flatnonzero(absent).tolist()]
        warnings.warn(f"Labels missing from {place}: {listing(labels)}.", stacklevel=3)
