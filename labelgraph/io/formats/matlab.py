"""MAT-files: which variables hold the features and the labels, and which way round."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from labelgraph._base.types import Matrix
from labelgraph.io.concatenate import sliced
from labelgraph.io.dataset import Dataset
from labelgraph.io.formats.base import MatrixFormat
from labelgraph.io.formats.unnamed import unnamed_dataset, unnamed_schema
from labelgraph.io.labels.matrix import filled
from labelgraph.io.sources import Schema, Source
from labelgraph.labels.names import listing

#: A matrix that claims a longer side is refused.
LONGEST_SIDE = 20_000_000
_FEATURES = ("x", "data", "features")
_LABELS = ("y", "target", "targets", "labels", "label")
#: What the names of a part's variables start or end with, in the order of stacking.
_PARTS = {
    "train": ("train", "training", "trn", "tr"),
    "plain": ("",),
    "validation": ("validation", "valid", "val", "dev", "va"),
    "test": ("test", "testing", "tst", "te", "ts", "t"),
}


class Part(NamedTuple):
    """Some of the examples, one per row."""

    name: str  # of the variable with the features
    X: Matrix
    Y: Matrix
    #: Whether the file has one column per example, for the features and for the labels.
    transposed: tuple[bool, bool]


def _read(source: Source, label_names: Sequence[str] | None, like: Schema) -> Dataset:
    """Read features and labels from a MAT-file; training, validation and test parts are stacked."""
    parts = _read_parts(source, needs_labels=not like)
    Xs, Ys = [part.X for part in parts], [part.Y for part in parts]
    widths = {Y.shape[1] for Y in Ys if Y is not None}
    if len({X.shape[1] for X in Xs}) > 1 or len(widths) > 1:
        raise ValueError("the training and test variables differ in their features or labels.")
    is_sparse = any(map(sparse.issparse, Xs))
    X = sparse.vstack(list(map(sparse.csr_matrix, Xs)), "csr") if is_sparse else np.vstack(Xs)
    n_labels = max(widths) if widths else len(like["label_names"])
    Y = _stacked_labels(parts, n_labels) if widths else None
    schema = like or unnamed_schema(
        "sparse" if is_sparse else "dense", X.shape[1], n_labels, label_names
    )
    sizes, wanted = (X.shape[1], n_labels), (schema["n_features"], len(schema["label_names"]))
    if sizes != wanted:
        raise ValueError(f"there are {sizes} features and labels, but training had {wanted}.")
    n_train = X.shape[0] - Xs[-1].shape[0] if len(Xs) > 1 else None
    return unnamed_dataset(X.astype(np.float64, copy=False), Y, schema, n_train=n_train)


def _stacked_labels(parts: list[Part], n_labels: int) -> Matrix:
    Ys = [sparse.csr_array((p.X.shape[0], n_labels) if p.Y is None else p.Y) for p in parts]
    lacks = np.repeat([part.Y is None for part in parts], [Y.shape[0] for Y in Ys])
    return filled(sparse.vstack(Ys, "csr"), np.where(lacks, np.nan, 0))


def _read_parts(source: Source, needs_labels: bool) -> list[Part]:
    """Return the training, validation and test parts that the file has, in that order."""
    variables = _variables(source)
    found: dict[str, Part] = {}
    for role, affixes in _PARTS.items():
        features, labels = (_find(variables, stems, affixes) for stems in (_FEATURES, _LABELS))
        if features:
            found[role] = _part(variables, features, labels, next(iter(found.values()), None))
    if not found or (needs_labels and all(part.Y is None for part in found.values())):
        for name, value in variables.items():
            if name.lower() in (*_FEATURES, *_LABELS) and not _is_matrix(value):
                raise ValueError(f"the variable {name!r} is not a matrix of numbers.")
        raise ValueError(
            "expected the variables X and Y, data and target, or train_data and train_target; "
            f"found {listing(list(variables)) or 'none'}."
        )
    for role, part in list(found.items()):
        if needs_labels and part.Y is None:
            message = f"{source.path}: {part.name!r} has no labels, so its rows are left out."
            warnings.warn(message, stacklevel=2)
            del found[role]
    # Beside a training part, plain X is all the rows. Without one, it is the training part.
    whole = found.pop("plain", None) if "train" in found else None
    if whole and whole.X.shape[0] != sum(part.X.shape[0] for part in found.values()):
        raise ValueError(
            f"{whole.name!r} is not the size of {listing([p.name for p in found.values()])} "
            "together, so it is unclear which rows to read. Save either the whole or its "
            "parts, and name a test part as in X_test and Y_test."
        )
    return list(found.values())


def _variables(source: Source) -> dict[str, Any]:
    from scipy.io.matlab import MatReadError, loadmat

    with source.binary() as stream:
        try:
            stored = loadmat(stream, spmatrix=True)
        except NotImplementedError as error:
            raise ValueError("MAT-files of version 7.3 are not read; save with -v7.") from error
        except (MatReadError, ValueError, TypeError, IndexError, MemoryError) as error:
            raise ValueError(f"this is not a sound MAT-file ({error}).") from error
    return {name: value for name, value in stored.items() if not name.startswith("__")}


def _is_matrix(value: Any) -> bool:
    return bool(value.dtype.kind in "biuf" and value.ndim == 2)


def _find(variables: dict[str, Any], stems: Sequence[str], affixes: Sequence[str]) -> str | None:
    """Return the name of a matrix such as train_data or X_train."""
    by_key = {name.lower().replace("_", ""): name for name in variables}
    keys = (key for stem in stems for affix in affixes for key in (affix + stem, stem + affix))
    names = (by_key[key] for key in keys if key in by_key)
    name = next((name for name in names if _is_matrix(variables[name])), None)
    if name and max(variables[name].shape) > LONGEST_SIDE:
        raise ValueError(f"the variable {name!r} claims the size {variables[name].shape}.")
    return name


def _part(variables: dict[str, Any], features: str, labels: str | None, first: Part | None) -> Part:
    """Where the sizes leave it open, a part lies as the first one does."""
    X = variables[features]
    if labels is None:
        turned = bool(first and first.transposed[0])
        return Part(features, X.T if turned else X, None, (turned, False))
    Y = variables[labels]
    by_custom = "target" in labels.lower()  # that has one row per label
    ways = [(False, by_custom), (False, not by_custom), (True, by_custom), (True, not by_custom)]
    ways = [first.transposed, *ways] if first and first.Y is not None else ways
    if (way := next((way for way in ways if X.shape[way[0]] == Y.shape[way[1]]), None)) is None:
        raise ValueError(f"{features!r} is {X.shape} and {labels!r} is {Y.shape}: no size agrees.")
    X, Y = X.T if way[0] else X, Y.T if way[1] else Y
    Y = sparse.csr_array(Y, dtype=np.float64)
    Y.eliminate_zeros()
    off, values = 0 if Y.nnz < Y.shape[0] * Y.shape[1] else -1, Y.data
    for entry in np.flatnonzero((values != 1) & (values != off) & ~np.isnan(values))[:1]:
        row, label = Y.tocoo().row[entry], Y.indices[entry]
        place = f"variable {labels!r}, example {row + 1}, label {label + 1}"
        cause = "is not 0/1, yes/no or true/false. A multi-class target is not a label."
        raise ValueError(f"{place}: {values[entry]:g} {cause}")
    Y.data = np.maximum(values, 0)
    return Part(features, X, Y, way)


FORMAT = MatrixFormat(
    name="matlab",
    suffixes=(".mat",),
    read=lambda source, label_names: _read(source, label_names, {}),
    chunks=lambda source, like, size: sliced(_read(source, None, like), size),
)
