"""The labelled rows on which a guarantee rests."""

import warnings
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_consistent_length

from labelgraph._base.types import Array, Matrix
from labelgraph.evaluation.metrics.alignment import as_target, read_truth_compactly
from labelgraph.evaluation.seen_rows import trained_on
from labelgraph.labels.matrix import sparse_labels
from labelgraph.labels.name_lists import holds_names
from labelgraph.labels.names import Names, as_names
from labelgraph.labels.sets import UNKNOWN
from labelgraph.learners import LabelGraphEstimator
from labelgraph.potentials.evidence import Evidence
from labelgraph.splits.inputs import group_numbers


class Truth(NamedTuple):
    """The true labels, in the model's columns."""

    cells: Matrix  # (n, L) sparse int8, with UNKNOWN
    #: (n,): whether the row has a tag that the model does not know, and so no set is right.
    unseen: Array

    @property
    def is_checkable(self) -> Array:
        """(n,): whether some set of the model's can be seen to be right.

        Dropping the other rows would flatter the model, since they are often the hard ones.
        """
        return ~self.unseen & ((self.cells == UNKNOWN).sum(axis=1) == 0)

    def matches(self, sets: Matrix, rows: slice | Array) -> Array:
        """Return whether each of some rows' sets is known to be right."""
        return ((self.cells[rows] != sparse_labels(sets)).sum(axis=1) == 0) & ~self.unseen[rows]

    def given(self, evidence: Evidence | None) -> "Truth":
        """Return the truth with its unknown cells filled in from the evidence."""
        if evidence is None:
            return self
        # An unknown cell is -1, and evidence is 1 for off and 2 for on.
        steps = evidence.entries(*self.cells.shape).multiply(self.cells == UNKNOWN)
        return self._replace(cells=self.cells + steps)

    def caveat(self) -> str:
        """Return a sentence on the rows that cannot be checked, if there are any."""
        counts = {
            "a tag that the model does not know": int(self.unseen.sum()),
            "an unknown label": np.count_nonzero((self.cells == UNKNOWN).sum(axis=1)),
        }
        causes = " and ".join(f"{n:,} have {cause}" for cause, n in counts.items() if n)
        return causes and f" Of the {len(self.unseen):,} rows, {causes}; those count as wrong."


def true_labels(model: LabelGraphEstimator, Y: Any, unseen: Any = None) -> Truth:
    """Read Y, which may name tags that the model does not know. ``unseen`` marks further rows."""
    if model.classes_.shape == (2,) and np.ndim(Y) == 1:
        if not np.isin(Y, model.classes_).all():
            raise ValueError(f"Y must hold only the model's classes, {model.classes_.tolist()}.")
        Y = (np.asarray(Y) == model.classes_[1])[:, None]
    labels = as_names(list(model.label_names_))
    cells = sparse_labels(read_truth_compactly(Y, (*labels, *_further_names(Y, labels)))[0])
    has_further = (cells[:, len(labels) :] == 1).sum(axis=1) > 0
    if unseen is not None:
        check_consistent_length(cells, unseen)
        has_further |= np.asarray(unseen, bool)
    return Truth(model.with_implied_labels(cells[:, : len(labels)]), has_further)


def _further_names(Y: Any, labels: Names) -> list[Any]:
    if hasattr(Y, "columns"):
        named = as_names(Y.columns) if set(labels) <= set(Y.columns) else ()
    else:
        is_list = isinstance(Y, list | tuple) or getattr(Y, "ndim", None) == 1
        is_named = is_list and np.iterable(next(iter(Y), None)) and holds_names(list(Y), labels)
        named = tuple(dict.fromkeys(chain.from_iterable(Y))) if is_named else ()
    known = set(labels)
    # Names of which none is known are a mistake, which reading them explains.
    return [name for name in named if name not in known] if known.intersection(named) else []


def one_per_group(groups: Any, n_rows: int) -> Array:
    """Return a random row of each group. Such rows are independent, as the guarantees need."""
    if groups is None or not n_rows:
        return np.arange(n_rows)
    order = np.random.default_rng(0).permutation(n_rows)
    return np.sort(order[np.unique(group_numbers(groups, n_rows)[order], return_index=True)[1]])


def refuse_training_rows(model: LabelGraphEstimator, X: Matrix, truth: Truth) -> None:
    """Raise if the model was trained on these rows, since it is too often right on those."""
    seen = trained_on(model, X, as_target(truth.cells))
    if seen is None:
        warnings.warn(
            "This model's file is too old to say which rows it was trained on. The guarantee "
            "holds only if none of the calibration rows is among them.",
            stacklevel=4,
        )
    elif seen.is_leak:
        raise ValueError(
            f"{seen}. A guarantee needs labelled rows that the model has not seen: set some aside "
            "before fitting."
        )
