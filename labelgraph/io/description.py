"""The usual statistics of a label matrix."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from labelgraph._base.equal_rows import first_equal
from labelgraph._base.types import Matrix
from labelgraph.io.dataset import Dataset
from labelgraph.io.repeated_rows import first_alike
from labelgraph.labels.matrix import as_sparse_labels
from labelgraph.labels.names import Labels, Names, as_names
from labelgraph.labels.pair_statistics import known_pair_tables, strongest_pairs
from labelgraph.labels.sets import UNKNOWN, set_counts

#: Dependencies are sought among this many of the most frequent labels.
MOST_PAIRED = 1000


class Dependency(NamedTuple):
    """Two labels, with their mutual information in nats and their correlation (φ)."""

    first: Any
    second: Any
    mutual_information: float
    correlation: float


@dataclass(frozen=True, repr=False)
class Description:
    """Statistics of a label matrix, as returned by :func:`describe`. It prints as a summary.

    Attributes
    ----------
    n_rows, n_labels : int
    cardinality : float
        The mean number of labels known to be on in a row.
    density : float
        Cardinality over the number of labels.
    distinct_sets, single_sets : int
        The different label sets, and those that occur once, among rows with no unknown label.
    empty_rows : int
        Rows known to have no label.
    unknown_cells : int
    mean_imbalance, max_imbalance : float
        The most frequent label's count over each label's, among labels that occur.
    counts : dict
        The rows that have each label.
    dependencies : tuple of Dependency
        The pairs with the most mutual information, strongest first.
    copies : int or None
        Rows whose features equal those of an earlier row, or nearly so. None without features.
    near_copies : int or None
        The copies that are only nearly equal. None if they were not sought: that is done up to
        20,000 distinct rows and two million characters of text.
    conflicting_copies : int or None
        The copies that disagree on a known label with the first row that they repeat.
    """

    n_rows: int
    n_labels: int
    cardinality: float
    density: float
    distinct_sets: int
    single_sets: int
    empty_rows: int
    unknown_cells: int
    mean_imbalance: float
    max_imbalance: float
    counts: dict[Any, int]
    dependencies: tuple[Dependency, ...]
    copies: int | None = None
    near_copies: int | None = None
    conflicting_copies: int | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return the statistics as plain data, for JSON."""
        return vars(self) | {"dependencies": [pair._asdict() for pair in self.dependencies]}

    def __repr__(self) -> str:
        unused = sum(count == 0 for count in self.counts.values())
        lines = {
            "rows": f"{self.n_rows:,} ({self.empty_rows:,} with no label)",
            "copies": self._copies_in_words(),
            "labels": f"{self.n_labels:,}" + (f" ({unused:,} never on)" if unused else ""),
            "unknown cells": f"{self.unknown_cells:,}" if self.unknown_cells else "",
            "cardinality": f"{self.cardinality:.3f}",
            "density": f"{self.density:.3g}",
            "distinct sets": f"{self.distinct_sets:,} ({self.single_sets:,} seen once)",
            "imbalance": f"mean {self.mean_imbalance:.2f}, max {self.max_imbalance:.2f}",
            "dependencies": f"\n{'':15}".join(
                f"{first} and {second}: {information:.3f} nats, correlation {correlation:+.2f}"
                for first, second, information, correlation in self.dependencies
            ),
        }
        return "\n".join(f"{name:15}{text}" for name, text in lines.items() if text)

    def _copies_in_words(self) -> str:
        if self.copies is None:
            return ""
        remarks = [f"{self.conflicting_copies:,} with other labels"] * bool(self.copies)
        if self.near_copies is None:
            remarks.append("too many rows to seek near-copies")
        elif self.near_copies:
            remarks.append(f"{self.near_copies:,} only nearly equal")
        counted = f"{self.copies:,} of an earlier row" if self.copies else "none"
        return counted + (f" ({'; '.join(remarks)})" if remarks else "")


def describe(Y: Matrix, labels: Labels | None = None, *, n_dependencies: int = 5) -> Description:
    """Give the cardinality, density, distinct sets, imbalance and strongest dependencies of Y.

    Parameters
    ----------
    Y : Dataset, or label matrix of shape (n, L) in any form that ``fit`` takes
        NaN is unknown; a pair of labels is judged on the rows where both are known. A
        ``Dataset`` also has its copies counted: the rows whose features repeat an earlier row's.
    labels : list of names, optional
        By default the names in Y, or else the column numbers.
    n_dependencies : int, default=5
        How many pairs to list, from among the 1,000 most frequent labels.

    Returns
    -------
    Description

    References
    ----------
    Charte, Rivera, del Jesus and Herrera (2015), "Addressing imbalance in multilabel
    classification", Neurocomputing 163, for the imbalance ratios.

    Examples
    --------
    >>> describe([["sand", "sea"], ["sand", "sea"], ["sea"], []])
    rows           4 (1 with no label)
    labels         2
    cardinality    1.250
    density        0.625
    distinct sets  3 (2 seen once)
    imbalance      mean 1.25, max 1.50
    dependencies   sand and sea: 0.216 nats, correlation +0.58
    """
    if n_dependencies < 0:
        raise ValueError(f"n_dependencies must not be negative; got {n_dependencies}.")
    X = None
    if isinstance(Y, Dataset):
        X, Y, labels = Y.X, Y.Y, Y.label_names if labels is None else labels
    on, unknown, names = _cells(Y, labels)
    n_rows, n_labels = on.shape
    if n_rows == 0 or n_labels == 0:
        raise ValueError(f"Y has {n_rows} rows and {n_labels} labels.")
    counts = on.sum(axis=0).astype(int)
    ratios = counts.max() / counts[counts > 0] if counts.any() else np.ones(1)
    complete = on[np.diff(unknown.indptr) == 0]
    repeats = set_counts(complete)
    return Description(
        n_rows=n_rows,
        n_labels=n_labels,
        cardinality=on.nnz / n_rows,
        density=on.nnz / n_rows / n_labels,
        distinct_sets=len(repeats),
        single_sets=int((repeats == 1).sum()),
        empty_rows=int((np.diff(complete.indptr) == 0).sum()),
        unknown_cells=unknown.nnz,
        mean_imbalance=float(ratios.mean()),
        max_imbalance=float(ratios.max()),
        counts=dict(zip(names, counts.tolist(), strict=True)),
        dependencies=_strongest(on, unknown, names, n_dependencies),
        **_count_copies(X, on, unknown),
    )


def _count_copies(X: Matrix, on: Matrix, unknown: Matrix) -> dict[str, int | None]:
    if X is None or not X.shape[1]:
        return {}
    rows, equal = np.arange(X.shape[0]), first_equal(X)
    alike = first_alike(X, on, equal)
    firsts = equal if alike is None else alike
    copies = np.flatnonzero(firsts != rows)
    differs = abs(on[copies] - on[firsts[copies]])
    differs = differs > unknown[copies] + unknown[firsts[copies]]
    return {
        "copies": len(copies),
        "near_copies": None if alike is None else int((equal[copies] == copies).sum()),
        "conflicting_copies": int(np.count_nonzero(differs.sum(axis=1))),
    }


def _cells(Y: Matrix, labels: Labels | None) -> tuple[Matrix, Matrix, Names]:
    """Return sparse indicators of the cells that are on and that are unknown, and the names."""
    if Y is None:
        raise ValueError("There are no labels to describe.")
    matrix, names = as_sparse_labels(Y, allow_missing=True, labels=labels)
    on, unknown = ((matrix == cell).astype(np.float64) for cell in (1, UNKNOWN))
    return on, unknown, names or as_names(matrix.shape[1])


def _strongest(on: Matrix, unknown: Matrix, names: Names, count: int) -> tuple[Dependency, ...]:
    kept = np.sort(np.argsort(-on.sum(axis=0), kind="stable")[:MOST_PAIRED])
    on, unknown = on[:, kept], unknown[:, kept]
    tables = known_pair_tables(on, unknown)
    information = tables.mutual_information()
    pairs = strongest_pairs(information, count)
    found = kept[pairs].tolist(), information[*pairs.T], tables.at(pairs).correlation()
    return tuple(
        Dependency(names[first], names[second], float(nats), float(correlation))
        for (first, second), nats, correlation in zip(*found, strict=True)
    )
