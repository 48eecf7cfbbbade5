"""What reading a file gives."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from labelgraph._base.types import Matrix
from labelgraph.io.sources import Schema
from labelgraph.labels.matrix import label_frame


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Features and labels, as returned by :func:`read_dataset`.

    Attributes
    ----------
    X : array, CSR matrix or DataFrame of shape (n, d)
        A DataFrame if there are texts, dates or a table's categories; CSR if the file is sparse.
        A file of ids and labels alone has d = 0.
    Y : array of shape (n, L), or None
        int8, or float64 with NaN if some labels are unknown. It is a ``csr_array`` above 2²⁹ cells,
        or 2²⁵ with over 1,000 labels, unless the file has a value for most cells. It is None if a
        file read like another has no labels.
    feature_names : sequence of d names
        ``range(d)`` where the format has no names.
    ids : DataFrame of shape (n, any)
        The id columns, as strings. They are not in X.
    schema : dict
        How the file was read, as plain JSON data, for ``like=`` and :func:`read_chunks`.
        ``schema["columns"]`` has each column's ``"name"`` and ``"kind"``: "number", "flag",
        "date", "category", "text", "id", "ignored", "group", "weight", "label", "tags" or
        "restated", for a copy of the labels. It is empty where the format has no names.
        ``schema["layout"]`` is "table", "dense" or "sparse".
    unseen_tags : dict
        For a file read like another: each tag that the other lacks, and how many rows have it.
    n_unseen : int array of shape (n,), or None
        How many such tags each row has, if any row has one.
    unseen_rows : bool array of shape (n,), or None
        The rows that have one.
    from_predictions : bool
        Whether such a file's labels were read from the output of ``labelgraph predict``.
    n_train : int or None
        Where a published split was read, the number of training rows, which come first.
    kept : DataFrame of shape (n, any), or None
        The columns that ``keep`` asked for, as strings.
    label_names : tuple of L strings
    hierarchy : dict or None
        Each parent label's children, as the ``hierarchy`` of ``LabelGraphClassifier`` takes them.
    """

    X: Matrix
    Y: Matrix
    feature_names: Sequence[Any]
    ids: Any
    schema: Schema
    unseen_tags: dict[str, int] = field(default_factory=dict)
    n_train: int | None = None
    kept: Any = None
    n_unseen: Any = None
    from_predictions: bool = False

    @property
    def label_names(self) -> tuple[str, ...]:
        """The L names, in the order of Y's columns."""
        return tuple(self.schema["label_names"])

    @property
    def hierarchy(self) -> dict[str, list[str]] | None:
        """Each parent's children, if the labels have a taxonomy; otherwise None."""
        return self.schema.get("hierarchy")

    @property
    def Y_frame(self) -> Any:
        """Y as a DataFrame, so that a model knows the labels by name. It is sparse if Y is."""
        if self.Y is None:
            raise ValueError("The file has no labels.")
        return label_frame(self.Y, self.label_names)

    @property
    def unseen_rows(self) -> Any:
        """Whether each row has a tag that the training file lacks, or None if none has."""
        return None if self.n_unseen is None else self.n_unseen > 0

    def __repr__(self) -> str:
        rows, features = self.X.shape
        return f"Dataset({rows} rows, {features} features, {len(self.label_names)} labels)"
