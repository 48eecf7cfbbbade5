"""A saved model, with the way that its training file was read."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from labelgraph._base.files import check_writable
from labelgraph._base.keywords import keyword
from labelgraph._base.types import Array, Matrix
from labelgraph.evaluation.unwrap import final_estimator, hierarchy_of, table_encoder_of, unwrapped
from labelgraph.io.constraint_files import read_constraints
from labelgraph.io.dataset import Dataset
from labelgraph.io.labels.flags import column_notes
from labelgraph.io.read import SCHEMA_VERSION, current_schema, read_dataset
from labelgraph.io.sources import Schema
from labelgraph.labels.matrix import (
    dense_labels,
    label_frame,
    read_labels,
    sparse_labels,
    take_labels,
    with_nan,
)
from labelgraph.labels.names import listing
from labelgraph.learners import LabelGraphEstimator
from labelgraph.persistence.archive import is_model_file, load, model_info
from labelgraph.potentials.constraints import Constraint
from labelgraph.preprocessing.kinds import FEATURE_KINDS
from labelgraph.review.guarantee import Guarantee
from labelgraph.workflows.holding_out import unseen_part
from labelgraph.workflows.model_spec import parse


@dataclass(frozen=True)
class FileModel:
    """A fitted model that reads files as its training file was read."""

    path: Path
    model: Any
    #: The labelgraph estimator, inside any pipeline or search.
    estimator: LabelGraphEstimator

    @classmethod
    def open(
        cls,
        path: Path,
        engine: str | None = None,
        decision: str | None = None,
        constraints: Path | None = None,
        encoder: str | None = None,
    ) -> Self:
        """Load a model. An engine or a decision rule replaces its own; constraints add to it."""
        model = load_model(path)
        estimator = final_estimator(model)
        if not (isinstance(estimator, LabelGraphEstimator) and estimator.__sklearn_is_fitted__()):
            raise ValueError(f"{path} holds no fitted labelgraph estimator.")
        saved = cls(path, model, estimator)
        stored = saved._stored_schema
        if stored and not set(saved.label_names) <= set(stored["label_names"]):
            raise ValueError(
                f"{path} has the labels {listing(saved.label_names)}, but its schema has "
                f"{listing(stored['label_names'])}. Fit it on dataset.Y_frame, which names them."
            )
        if encoder is not None:
            if not getattr(estimator, "encoder_name_", None):
                raise ValueError(f"{path} was fitted without an encoder, so it cannot use one.")
            estimator.set_params(encoder=encoder)
        if engine:
            estimator.engine = parse(engine)
        if decision:
            estimator.decision = parse(decision)
        if constraints:
            own = estimator.constraints or ()
            added = read_constraints(constraints, estimator.graph_.labels)
            estimator.constraints = [*([own] if isinstance(own, Constraint) else own), *added]
        return saved

    @cached_property
    def label_names(self) -> list[str]:
        """The labels as a file spells them, in the estimator's order."""
        return list(map(str, self.estimator.label_names_))

    @property
    def hierarchy(self) -> Any:
        """The taxonomy of the estimator, or else of its training file, or None."""
        own = hierarchy_of(self.estimator)
        return (self._stored_schema or {}).get("hierarchy") if own is None else own

    @property
    def schema(self) -> Schema:
        """How to read a file. A model saved from Python without one goes by its column names."""
        if stored := self._stored_schema:
            return stored
        if not hasattr(self.model, "feature_names_in_"):
            raise ValueError(
                f"{self.path} does not know its columns by name. Fit it on a DataFrame, or save "
                "it with metadata={'schema': dataset.schema}."
            )
        names = self.model.feature_names_in_
        encoder = table_encoder_of(self.model)
        kinds = encoder.kinds_ if encoder else ["number"] * len(names)
        # The model wants every column that it was fitted on, even one that it leaves out.
        kinds = [kind if kind in FEATURE_KINDS else "category" for kind in kinds]
        notations = encoder.conventions_.get("notations", {}) if encoder else {}
        columns = [*zip(names, kinds, strict=True), *((name, "label") for name in self.label_names)]
        return {
            "version": SCHEMA_VERSION,
            "format": "csv",
            "layout": "table",
            "label_names": self.label_names,
            "labels": column_notes(self.label_names),
            "columns": [{"name": name, "kind": kind, "values": []} for name, kind in columns],
            "notations": {names[int(place)]: each for place, each in notations.items()},
        }

    @property
    def held_out_rows(self) -> Array:
        """The positions in the training file of the rows that ``fit`` set aside."""
        return np.array(self._metadata["held_out"]["rows"])

    @cached_property
    def _metadata(self) -> dict[str, Any]:
        return model_info(self.path)["metadata"]

    @cached_property
    def _stored_schema(self) -> Schema | None:
        stored = self._metadata.get("schema")
        return stored and current_schema(stored)

    def aligned(self, data: Dataset) -> Dataset:
        """Return the data with the estimator's labels, in its order."""
        if data.schema["label_names"] == self.label_names:
            return data
        places = {name: place for place, name in enumerate(data.label_names)}
        columns = np.array([places[name] for name in self.label_names])
        Y = None if data.Y is None else take_labels(data.Y, columns)
        return replace(data, Y=Y, schema=data.schema | {"label_names": self.label_names})

    def read_labelled(self, path: Path, reading: dict[str, Any]) -> Dataset:
        """Read a file that has the true labels; of the training file, any held-out rows alone."""
        return self.read_unseen(path, reading)[0]

    def read_unseen(self, path: Path, reading: dict[str, Any]) -> tuple[Dataset, Array | None]:
        """As ``read_labelled``, and also return the (n,) groups in which rows were held out."""
        data = read_dataset(path, like=self.schema, **reading)
        if data.Y is None:
            raise ValueError(
                f"{path} has no label column to compare the predictions with. If they are in a "
                f"second file, set {keyword('labels')} to it."
            )
        data, groups = unseen_part(self.model, self.aligned(data), self._metadata.get("held_out"))
        if hierarchy_of(self.estimator) is not None:
            truth = read_labels(data.Y, allow_missing=True)[0]
            data = replace(data, Y=with_nan(self.estimator.with_implied_labels(truth)))
        return data, groups

    def known_labels(self, data: Dataset, path: Path) -> tuple[Array, Array]:
        """Return aligned data's labels as evidence: c columns, and their (n, c) values or NaN.

        A tag that is not listed stays open.
        """
        if data.Y is None:
            raise ValueError(f"{path} has no label column to take known labels from.")
        if self.has_flags:
            return np.arange(data.Y.shape[1]), dense_labels(data.Y).astype(float)
        on = sparse_labels(data.Y == 1)
        columns = np.unique(on.indices)
        return columns, np.where(dense_labels(on[:, columns]), 1.0, np.nan)

    def as_evidence(self, columns: Array, values: Array) -> Matrix:
        """Return the (n, c) values of some labels as the estimator takes them."""
        if self.estimator.has_shortlist:
            return label_frame(values, self.estimator.label_names_[columns].tolist())
        evidence = np.full((len(values), len(self.label_names)), np.nan)
        evidence[:, columns] = values
        return evidence

    @property
    def has_flags(self) -> bool:
        """Whether a file says yes or no to each label, where others only list their tags."""
        return self.schema.get("labels", {}).get("shape") in ("columns", "objects", "pairs")

    def features(self, X: Matrix) -> Matrix:
        """Return what the estimator gets, after any earlier steps of a pipeline."""
        return unwrapped(self.model, X)[1]


def load_model(path: Path) -> Any:
    """Load a model. A guarantee that was saved around one is attached to it."""
    model = load(path)
    if isinstance(model, Guarantee):
        return (model.attach() if hasattr(model, "n_rows_") else model).model
    return model


def check_model_output(output: Path) -> None:
    """Refuse to write a model where it cannot be written, or over anything else."""
    check_writable(output)
    is_taken = output.exists() and output.stat().st_size and output.suffix != ".lg"
    if is_taken and not is_model_file(output):
        raise ValueError(f"{output} exists and is not a model, so it is left as it is.")
