"""Formats without names: LIBSVM, the Extreme Classification format and MATLAB."""

import io
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from labelgraph._base.types import Array, Matrix
from labelgraph.graph.names import listing
from labelgraph.io.dataset import Dataset
from labelgraph.io.sources import Schema, Source, batches, naming
from labelgraph.io.targets import NOT_BINARY, compact, indicators
from labelgraph.preprocessing.spelling import quoted

#: Several times the largest public sets. A file that claims more is refused.
MOST_ROWS, MOST_FEATURES, MOST_LABELS = 10**9, 20_000_000, 10_000_000
_LINES_AT_ONCE = 5000
_MULTI_CLASS_ROWS = 20
_MATLAB_FEATURES = ("x", "data", "features")
_MATLAB_LABELS = ("y", "target", "targets", "labels", "label")


@dataclass
class _Rows:
    """Rows of index:value pairs, with the indices as written."""

    X: Matrix
    sets: list[tuple[float, ...]]

    @property
    def n_labels(self) -> int:
        return int(max(chain.from_iterable(self.sets), default=-1)) + 1


def read_pairs(source: Source, form: str, label_names: Sequence[str] | None) -> Dataset:
    """Read a whole LIBSVM or Extreme Classification file."""
    rows = _all_rows(source, form)
    if form == "extreme":
        _, width, n_labels = _claimed_size(source)
        first = 0
    else:
        counts = set(map(len, rows.sets))
        if counts == {1} and len(rows.sets) >= _MULTI_CLASS_ROWS and not label_names:
            raise ValueError(
                "every line has exactly one label, so the target is multi-class. "
                "To read it all the same, set label_names."
            )
        both = [rows, *_other_half(source)]
        first = int(all(part.X.indices.all() for part in both))
        width = max(part.X.shape[1] for part in both) - first
        n_labels = max(part.n_labels for part in both)
    if n_labels == 0:
        raise ValueError("no line has a label.")
    if label_names and form == "libsvm":
        n_labels = max(n_labels, len(label_names))
    schema = _schema("sparse", width, n_labels, label_names) | {"first_index": first}
    return _from_pairs(rows, schema, first)


def pair_chunks(source: Source, form: str, like: Schema, size: int | None) -> Iterator[Dataset]:
    """Read a LIBSVM or Extreme Classification file with the columns of ``like``."""
    first = like.get("first_index", 1) if form == "libsvm" else 0
    for rows in _rows(source, form, size) if size else [_all_rows(source, form)]:
        yield _from_pairs(rows, like, first)


def _schema(layout: str, width: int, n_labels: int, names: Sequence[str] | None) -> Schema:
    if names and len(names) != n_labels:
        raise ValueError(f"there are {n_labels} labels, but {len(names)} label_names.")
    names = list(names or map(str, range(n_labels)))
    return {"layout": layout, "n_features": width, "label_names": names, "columns": []}


def _dataset(X: Matrix, Y: Matrix, schema: Schema, **more: Any) -> Dataset:
    if sparse.issparse(X) != (schema["layout"] == "sparse"):
        X = X.toarray() if sparse.issparse(X) else sparse.csr_matrix(X)
    ids = pd.DataFrame(index=pd.RangeIndex(X.shape[0]))
    return Dataset(X, Y, range(X.shape[1]), ids, schema, **more)


def _from_pairs(rows: _Rows, schema: Schema, first: int) -> Dataset:
    X, width, n_labels = rows.X, schema["n_features"], len(schema["label_names"])
    if (X.indices < first).any():
        raise ValueError("there is a feature 0, but the training file counts features from 1.")
    if X.shape[1] > first + width:
        message = f"Features past the {width} of the training file are left out."
        warnings.warn(message, stacklevel=2)
    X.resize(X.shape[0], first + width)
    X = sparse.csr_matrix((X.data, X.indices - first, X.indptr), (X.shape[0], width))
    sets, unseen = rows.sets, {}
    if rows.n_labels > n_labels:
        numbers = pd.Series(chain.from_iterable(sets)).astype(int)
        unseen = numbers[numbers >= n_labels].astype(str).value_counts().to_dict()
        sets = [tuple(number for number in labels if number < n_labels) for labels in sets]
    return _dataset(X, indicators(sets, n_labels), schema, unseen_tags=unseen)


def _other_half(source: Source) -> list[_Rows]:
    """Read the test file beside a training file, or the reverse, so that the two line up."""
    other = {"train": "test", "test": "train"}
    name = re.sub(r"(?<![a-z])(train|test)(?![a-z])", lambda m: other[m[0]], source.path.name)
    twin = replace(source, path=source.path.with_name(name))
    if twin.path == source.path or not twin.path.is_file():
        return []
    with naming(twin.path):
        return [_all_rows(twin, "libsvm")] if twin.find_format() == "libsvm" else []


def _claimed_size(source: Source) -> tuple[int, int, int]:
    with source.text() as stream:
        line, text = next(_numbered(stream, keep_blank=False), (1, ""))
    if not re.fullmatch(r"\d+\s+\d+\s+\d+", text):
        raise ValueError(f"line {line}: expected the numbers of rows, features and labels.")
    n_rows, width, n_labels = map(int, text.split())
    if n_rows > MOST_ROWS or width > MOST_FEATURES or n_labels > MOST_LABELS:
        raise ValueError(
            f"line {line}: the header claims {n_rows:,} rows, {width:,} features and {n_labels:,} "
            f"labels; the limits are {MOST_ROWS:,}, {MOST_FEATURES:,} and {MOST_LABELS:,}."
        )
    return n_rows, width, n_labels


def _numbered(stream: Any, keep_blank: bool = True) -> Iterator[tuple[int, str]]:
    """Skip comments and empty lines. A lone space is a row with no labels and no features."""
    for line, text in enumerate(stream, 1):
        if (keep_blank and text == " \n") or text.strip()[:1] not in "#":
            yield line, text.strip()


def _all_rows(source: Source, form: str) -> _Rows:
    parts = list(_rows(source, form, _LINES_AT_ONCE))
    if not parts:
        raise ValueError("the file has no rows.")
    width = max(part.X.shape[1] for part in parts)
    for part in parts:
        part.X.resize(part.X.shape[0], width)
    X = sparse.vstack([part.X for part in parts], format="csr")
    return _Rows(X, [labels for part in parts for labels in part.sets])


def _rows(source: Source, form: str, size: int) -> Iterator[_Rows]:
    claimed, width, n_labels = None, MOST_FEATURES, MOST_LABELS
    with source.text() as stream:
        lines, count = _numbered(stream), 0
        if form == "extreme":
            claimed, width, n_labels = _claimed_size(source)
            next(text for _, text in lines if text)
        for batch in batches(lines, size):
            count += len(batch)
            try:
                rows = _parsed([text for _, text in batch], width, n_labels)
            except (ValueError, OverflowError):
                _blame(batch, width, n_labels)
                raise
            yield rows
    if claimed not in (None, count):
        raise ValueError(f"the header claims {claimed:,} rows, but the file has {count:,}.")


def _parsed(lines: list[str], width: int, n_labels: int) -> _Rows:
    from sklearn.datasets import load_svmlight_file

    # scikit-learn skips a line with nothing on it; a query id, which it ignores, keeps the row.
    text = "\n".join(line or "qid:0" for line in lines)
    X, sets = load_svmlight_file(io.BytesIO(text.encode()), multilabel=True, zero_based=True)
    numbers = np.fromiter(chain.from_iterable(sets), np.float64)
    if not ((numbers >= 0) & (numbers < n_labels) & (numbers == np.floor(numbers))).all():
        raise ValueError(f"labels must be whole numbers from 0 to {n_labels - 1:,}")
    if X.shape[1] > width:
        raise ValueError(f"feature {X.shape[1] - 1:,} is past the last, {width - 1:,}")
    if np.isinf(X.data).any():
        raise ValueError("a value is not finite")
    return _Rows(sparse.csr_matrix(X), sets)


def _blame(batch: list[tuple[int, str]], width: int, n_labels: int) -> None:
    """Find the line that scikit-learn, which does not count them, stumbled on."""
    for line, text in batch:
        try:
            _parsed([text], width, n_labels)
        except (ValueError, OverflowError) as error:
            raise ValueError(
                f"line {line}: {quoted(text)} is not 'label,label index:value ...' ({error})."
            ) from error


def read_matlab(source: Source, label_names: Sequence[str] | None, like: Schema) -> Dataset:
    """Read features and labels from a MAT-file; training and test parts are stacked."""
    variables = _variables(source)
    parts = [_matlab_part(variables, part) for part in ("train", "test")]
    halves = [part for part in parts if part] or list(filter(None, [_matlab_part(variables, "")]))
    if not halves or (not like and any(Y is None for _, Y in halves)):
        raise ValueError(
            "expected the variables X and Y, data and target, or train_data and train_target; "
            f"found {listing(list(variables)) or 'none'}."
        )
    Xs, Ys = zip(*halves, strict=True)
    if len({X.shape[1] for X in Xs}) > 1 or len({np.shape(Y)[1:] for Y in Ys}) > 1:
        raise ValueError("the training and test variables differ in their features or labels.")
    is_sparse = any(map(sparse.issparse, Xs))
    X = sparse.vstack(list(map(sparse.csr_matrix, Xs)), "csr") if is_sparse else np.vstack(Xs)
    Y = None if Ys[0] is None else np.vstack(Ys)
    n_labels = len(like["label_names"]) if Y is None else Y.shape[1]
    schema = like or _schema("sparse" if is_sparse else "dense", X.shape[1], n_labels, label_names)
    sizes, wanted = (X.shape[1], n_labels), (schema["n_features"], len(schema["label_names"]))
    if sizes != wanted:
        raise ValueError(f"there are {sizes} features and labels, but training had {wanted}.")
    n_train = Xs[0].shape[0] if len(Xs) == 2 else None
    return _dataset(X.astype(np.float64, copy=False), Y, schema, n_train=n_train)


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


def _matlab_part(variables: dict[str, Any], part: str) -> tuple[Matrix, Array | None] | None:
    """Return X and Y, a row an example, from variables such as train_data or X_train."""
    by_key = {name.lower().replace("_", ""): name for name in variables}

    def find(stems: Sequence[str]) -> str | None:
        keys = (key for stem in stems for key in (part + stem, stem + part))
        name = next((by_key[key] for key in keys if key in by_key), None)
        if name and (variables[name].dtype.kind not in "biuf" or variables[name].ndim != 2):
            raise ValueError(f"the variable {name!r} is not a matrix of numbers.")
        if name and max(variables[name].shape) > MOST_FEATURES:
            raise ValueError(f"the variable {name!r} claims the size {variables[name].shape}.")
        return name

    features, labels = find(_MATLAB_FEATURES), find(_MATLAB_LABELS)
    if features is None or labels is None:
        return (variables[features], None) if features else None
    X, Y = variables[features], variables[labels]
    if X.shape[0] not in Y.shape and X.shape[1] in Y.shape:
        X = X.T
    if X.shape[0] not in Y.shape:
        raise ValueError(f"{features!r} is {X.shape} and {labels!r} is {Y.shape}: no size agrees.")
    # A square matrix goes by custom: "target" has a row a label.
    if Y.shape[0] != X.shape[0] or (Y.shape[0] == Y.shape[1] and "target" in labels.lower()):
        Y = Y.T
    Y = Y.toarray() if sparse.issparse(Y) else Y
    off = 0 if (Y == 0).any() else -1
    for row, label in np.argwhere((Y != 1) & (off != Y) & ~np.isnan(Y))[:1]:
        place = f"variable {labels!r}, example {row + 1}, label {label + 1}"
        raise ValueError(f"{place}: {Y[row, label]:g} {NOT_BINARY}")
    return X, compact(np.maximum(Y, 0))
