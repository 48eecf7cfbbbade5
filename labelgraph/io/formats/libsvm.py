"""Lines of labels and index:value pairs: LIBSVM, and the Extreme Classification format."""

import io
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from labelgraph._base.keywords import keyword
from labelgraph._base.types import Matrix
from labelgraph.io.dataset import Dataset
from labelgraph.io.formats.base import MatrixFormat
from labelgraph.io.formats.unnamed import unnamed_dataset, unnamed_schema
from labelgraph.io.labels.matrix import indicators
from labelgraph.io.sources import Schema, Source, batches, naming
from labelgraph.preprocessing.spelling import quoted

#: Several times the largest public sets. A file that claims more is refused.
MOST_ROWS, MOST_FEATURES, MOST_LABELS = 10**9, 20_000_000, 10_000_000
_LINES_AT_ONCE = 5000
_MULTI_CLASS_ROWS = 20
_HEADER = re.compile(r"\d+\s+\d+\s+\d+")
_LABELS_ONLY = re.compile(r"[\d,]+\s*(#.*)?")
_LABELS_AND_PAIR = re.compile(
    r"([-+\d,.]+\s+)?(qid:\d+|\d+:([-+.\de]+|[-+]?(nan|inf(inity)?)))(\s|#|$)", re.IGNORECASE
)


@dataclass
class _Rows:
    """Rows of index:value pairs, with the indices as written."""

    X: Matrix
    sets: list[tuple[float, ...]]


def _read(source: Source, form: str, label_names: Sequence[str] | None) -> Dataset:
    """Read a whole LIBSVM or Extreme Classification file."""
    rows = _all_rows(source, form)
    if form == "extreme":
        _, width, n_labels = _claimed_size(source)
        first = first_label = 0
    else:
        counts = set(map(len, rows.sets))
        if counts == {1} and len(rows.sets) >= _MULTI_CLASS_ROWS and not label_names:
            raise ValueError(
                "every line has exactly one label, so the target is multi-class. To read it all "
                f"the same, set {keyword('label_names')}."
            )
        both = [rows, *_other_half(source)]
        first = int(all(part.X.indices.all() for part in both))
        width = max(part.X.shape[1] for part in both) - first
        first_label, n_labels = _label_range(both, label_names)
    if n_labels == 0:
        raise ValueError("no line has a label.")
    names = label_names or list(map(str, range(first_label, first_label + n_labels)))
    schema = unnamed_schema("sparse", width, n_labels, names)
    return _from_pairs(rows, schema | {"first_index": first, "first_label": first_label}, first)


def _label_range(parts: list[_Rows], names: Sequence[str] | None) -> tuple[int, int]:
    """Return the number of the first label, which is 0 if that occurs and else 1, and how many."""
    numbers = set(chain.from_iterable(labels for part in parts for labels in part.sets))
    if not numbers:
        return 0, 0
    first, last = int(0 not in numbers), int(max(numbers))
    if names and first and last < len(names):
        raise ValueError(
            f"no line has the label 0 or {len(names)}, so it is unclear whether the {len(names)} "
            f"{keyword('label_names')} count from 0 or from 1. Give only the names of the labels "
            f"1 to {last}."
        )
    return first, max(last + 1 - first, len(names or ()))


def _chunks(source: Source, form: str, like: Schema, size: int | None) -> Iterator[Dataset]:
    """Read a LIBSVM or Extreme Classification file with the columns of ``like``."""
    first = like.get("first_index", 1) if form == "libsvm" else 0
    for rows in _rows(source, form, size) if size else [_all_rows(source, form)]:
        yield _from_pairs(rows, like, first)


def _from_pairs(rows: _Rows, schema: Schema, first: int) -> Dataset:
    X, width, n_labels = rows.X, schema["n_features"], len(schema["label_names"])
    if (X.indices < first).any():
        raise ValueError("there is a feature 0, but the training file counts features from 1.")
    if X.shape[1] > first + width:
        message = f"Features past the {width} of the training file are left out."
        warnings.warn(message, stacklevel=2)
    X.resize(X.shape[0], first + width)
    X = sparse.csr_matrix((X.data, X.indices - first, X.indptr), (X.shape[0], width))
    # Labels count from 0 unless the schema says otherwise, as for a MAT-file.
    low = schema.get("first_label", 0)
    numbers = pd.Series(np.fromiter(chain.from_iterable(rows.sets), np.int64))
    unseen = numbers[~numbers.between(low, low + n_labels - 1)].astype(str).value_counts().to_dict()
    sets, lost = rows.sets, None
    if low or unseen:
        sets = [tuple(n - low for n in labels if 0 <= n - low < n_labels) for labels in sets]
    if unseen:
        lost = np.subtract(list(map(len, rows.sets)), list(map(len, sets)))
    Y = indicators(sets, n_labels)
    return unnamed_dataset(X, Y, schema, unseen_tags=unseen, n_unseen=lost)


def _other_half(source: Source) -> list[_Rows]:
    """Read the test file beside a training file, or the reverse, so that the two line up."""
    other = {"train": "test", "test": "train"}
    name = re.sub(r"(?<![a-z])(train|test)(?![a-z])", lambda m: other[m[0]], source.path.name)
    twin = replace(source, path=source.path.with_name(name))
    if twin.path == source.path or not twin.path.is_file():
        return []
    with naming(twin.path):
        return [_all_rows(twin, "libsvm")] if twin.format or _is_libsvm(twin.first_lines()) else []


def _claimed_size(source: Source) -> tuple[int, int, int]:
    with source.text() as stream:
        line, text = next(_numbered(stream, keep_blank=False), (1, ""))
    if not _HEADER.fullmatch(text):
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


def _is_extreme(start: list[str]) -> bool:
    return bool(_HEADER.fullmatch(start[0]))


def _is_libsvm(start: list[str]) -> bool:
    """Whether the first line with more than labels goes on with index:value, or a query id."""
    first = next((line for line in start if not _LABELS_ONLY.fullmatch(line)), "")
    return bool(_LABELS_AND_PAIR.match(first))


def _format(name: str, recognises: Callable[[list[str]], bool]) -> MatrixFormat:
    return MatrixFormat(
        name=name,
        recognises=lambda source, start, trained_on: recognises(start),
        read=lambda source, label_names: _read(source, name, label_names),
        chunks=lambda source, like, size: _chunks(source, name, like, size),
    )


FORMAT, EXTREME = _format("libsvm", _is_libsvm), _format("extreme", _is_extreme)
