"""Reading what is known about the labels."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from labelgraph._base.types import Array, Matrix
from labelgraph.graph import LabelGraph
from labelgraph.labels.matrix import masked_as_nan
from labelgraph.labels.sets import UNKNOWN


class Evidence(NamedTuple):
    """What is known of c of the labels."""

    columns: Array  #: (c,)
    values: Array  #: (n or 1, c) int8: 0, 1 or ``UNKNOWN``

    def take(self, rows: slice | Array) -> "Evidence":
        """Return the evidence of some rows."""
        return self if len(self.values) == 1 else Evidence(self.columns, self.values[rows])

    def dense(self, n_rows: int, n_labels: int) -> Array:
        """Return it as (n, L)."""
        known = np.full((len(self.values), n_labels), UNKNOWN, np.int8)
        known[:, self.columns] = self.values
        return np.broadcast_to(known, (n_rows, n_labels))

    def entries(self, n_rows: int, n_labels: int) -> Matrix:
        """Return it as sparse (n, L): 1 for a label that is known to be off, and 2 for one on."""
        values = np.broadcast_to(self.values, (n_rows, len(self.columns)))
        rows, places = np.nonzero(values != UNKNOWN)
        entries = values[rows, places] + 1, (rows, self.columns[places])
        return sparse.csr_array(entries, (n_rows, n_labels))


def read_evidence(evidence: Any, graph: LabelGraph, n_rows: int) -> Evidence:
    """Return checked evidence.

    ``evidence`` is ``{label: 0 or 1}`` for all rows, an (n, L) array with NaN for unknown, or a
    DataFrame whose columns are some of the labels.
    """
    if isinstance(evidence, Evidence):
        return evidence
    if isinstance(evidence, Mapping):
        columns = graph.indices(list(evidence))
        values = _as_numbers([list(evidence.values())])
        shape = 1, len(columns)
    elif hasattr(evidence, "columns"):
        columns = graph.indices(list(evidence.columns))
        values = _as_numbers(evidence.to_numpy(object, copy=True, na_value=np.nan))
        shape = n_rows, len(columns)
    else:
        columns = np.arange(graph.n_labels)
        values = _as_numbers(evidence.toarray() if sparse.issparse(evidence) else evidence)
        shape = n_rows, graph.n_labels
    if values.shape != shape:
        raise ValueError(
            f"evidence must be {{label: 0 or 1}} or have the shape {n_rows, graph.n_labels}, "
            f"with NaN for unknown; got the shape {values.shape}."
        )
    unknown = np.isnan(values)
    wrong = np.argwhere(~(unknown | (values == 0) | (values == 1)))
    if len(wrong):
        row, column = wrong[0]
        raise ValueError(
            f"evidence must be 0, 1 or NaN for unknown, but label "
            f"{graph.labels[columns[column]]!r} is {values[row, column]:g} in row {row}."
        )
    return Evidence(columns, np.where(unknown, UNKNOWN, values).astype(np.int8))


def _as_numbers(values: Any) -> Array:
    try:
        return np.asarray(masked_as_nan(values), np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"evidence must be 0, 1 or NaN for unknown, as in {{label: 1}}: {error}."
        ) from error
