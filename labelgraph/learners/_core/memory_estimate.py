"""The memory that a fit needs, and what to fit instead when that is too much."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from labelgraph._base.limits import LimitError, check_memory, memory_limit
from labelgraph._base.types import Array, Matrix
from labelgraph.labels.matrix import MANY_LABELS, WORKING_BYTES
from labelgraph.solvers.linalg.empty_columns import Columns

#: The bytes that preconditioned L-BFGS holds for each weight: two for each of its ten steps back,
#: and a dozen more, in float64.
DESCENT = 250


class Footprint(NamedTuple):
    """The bytes that a fit holds at its peak, besides X, for each of these."""

    cell: float = 0  #: row and label
    weight: float = 0  #: feature and label
    used_weight: float = 0  #: non-empty feature and label
    pair: float = 0  #: label and label

    def n_bytes(self, model: Any, X: Matrix, n_labels: int) -> float:
        """Return what a fit needs in all."""
        n_features = X.shape[1] if X.ndim == 2 else 1
        n_used = len(Columns.of(X).used) if self.used_weight and X.ndim == 2 else 0
        weight = 0 if model._takes_features_as_given else self.weight  # a wrapped learner's own
        each_label = self.cell * X.shape[0] + weight * n_features + self.used_weight * n_used
        return n_labels * (each_label + self.pair * n_labels)

    def check(self, model: Any, X: Matrix, Y: Array, extra: float = 0, without: str = "") -> None:
        """Refuse a fit that needs too much, naming one that does not.

        ``extra`` is the bytes that a setting adds, and ``without`` says how to do without them.
        """
        (n_rows, n_labels), limit = Y.shape, memory_limit()
        n_features, n_bytes = X.shape[1] if X.ndim == 2 else 1, self.n_bytes(model, X, n_labels)
        if n_bytes + extra <= limit:
            return
        at_once = int(limit // (LINEAR.cell * n_rows + LINEAR.weight * n_features))
        instead = "BinaryRelevance"
        if at_once < n_labels:
            instead += f" on at most {at_once:,} labels at a time, or fewer rows or features"
        if without and n_bytes <= limit:
            instead = f"{without}, or {instead}"
        size = f"{n_rows:,} rows, {n_features:,} features and {n_labels:,} labels"
        check_memory(f"{type(model).__name__} on {size}", n_bytes + extra, instead)


#: One linear model per label: the least that any method holds.
LINEAR = Footprint(cell=WORKING_BYTES, weight=8)


@contextmanager
def advising_the_default(n_labels: int, has_shortlist: bool) -> Iterator[None]:
    """Let the refusal of a fit that scores each of many labels name the model made for those."""
    try:
        yield
    except LimitError as error:
        if has_shortlist or n_labels <= MANY_LABELS:
            raise
        default = "LabelGraphClassifier with its default settings, which is made for many labels"
        raise LimitError(str(error).replace(". Use ", f". Use {default}; or ", 1)) from None
