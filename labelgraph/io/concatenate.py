"""Several files of one shape as one data set, and one data set as chunks."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from labelgraph._base.rows import take_rows
from labelgraph._base.types import Array, Matrix
from labelgraph.io.dataset import Dataset
from labelgraph.io.labels.matrix import compact, without_labels
from labelgraph.labels.matrix import sparse_labels


def stacked(parts: Sequence[Dataset]) -> Dataset:
    """Join the rows. Each part has the labels of the one before it, and perhaps more."""
    schema, Xs = parts[-1].schema, [part.X for part in parts]
    if isinstance(Xs[0], pd.DataFrame):
        X = pd.DataFrame({name: _joined([each[name] for each in Xs]) for name in Xs[0]})
        columns = [
            column | {"values": list(X[column["name"]].cat.categories)}
            if column["kind"] == "category"
            else column
            for column in schema["columns"]
        ]
        schema = schema | {"columns": columns}
    else:
        X = sparse.vstack(Xs, format="csr") if sparse.issparse(Xs[0]) else np.vstack(Xs)
    Y = _stacked_labels([part.Y for part in parts])
    ids = pd.concat([part.ids for part in parts], ignore_index=True).fillna("")
    unseen = sum((Counter(part.unseen_tags) for part in parts), Counter[str]())
    whole = replace(parts[0], X=X, Y=Y, ids=ids, schema=schema, unseen_tags=dict(unseen))
    lost = [np.zeros(p.X.shape[0], int) if p.n_unseen is None else p.n_unseen for p in parts]
    return replace(
        whole,
        n_train=None,
        kept=_stacked_kept([part.kept for part in parts]),
        n_unseen=np.concatenate(lost) if unseen else None,
        from_predictions=any(part.from_predictions for part in parts),
    )


def sliced(whole: Dataset, size: int | None) -> Iterator[Dataset]:
    """Yield a data set ``size`` rows at a time."""
    if size is None:
        yield whole
        return
    for start in range(0, whole.X.shape[0], size):
        chunk = taken(whole, slice(start, start + size))
        yield replace(chunk, unseen_tags={}) if start else chunk


def taken(whole: Dataset, rows: slice | Array) -> Dataset:
    """Return some rows of a data set. ``unseen_tags`` still counts them all."""
    parts = {name: getattr(whole, name) for name in ("X", "Y", "ids", "kept", "n_unseen")}
    for name, part in parts.items():
        part = None if part is None else take_rows(part, rows)
        parts[name] = part.reset_index(drop=True) if isinstance(part, pd.DataFrame) else part
    return replace(whole, n_train=None, **parts)


def is_made_from(predictions: Dataset, source: Dataset) -> bool:
    """Whether most rows of ``predict``'s output have the id and the features of a source's row."""
    ids = source.ids if "row" in source.ids else source.ids.assign(row=source.ids.index + 1)
    shared = [name for name in predictions.ids if name in ids]
    if not shared or sparse.issparse(source.X) or sparse.issparse(predictions.X):
        return False
    own, other = (
        pd.util.hash_pandas_object(pd.DataFrame(X).set_index(pd.MultiIndex.from_frame(keys)))
        for X, keys in ((predictions.X, predictions.ids[shared]), (source.X, ids[shared].map(str)))
    )
    return bool(own.isin(other).mean() > 0.5)


def _stacked_kept(parts: list[Any]) -> Any:
    """Join the kept columns, which each file may spell in its own way."""
    if parts[0] is None:
        return None
    return pd.concat([part.set_axis(list(parts[0]), axis=1) for part in parts], ignore_index=True)


def _joined(columns: list[Any]) -> Any:
    if columns[0].dtype != "category":
        return pd.concat(columns, ignore_index=True)
    values = list(dict.fromkeys(value for column in columns for value in column.cat.categories))
    return pd.concat([column.cat.set_categories(values) for column in columns], ignore_index=True)


def _stacked_labels(parts: list[Matrix]) -> Matrix:
    """A label that first occurs in a later file is off in the earlier rows that are labelled."""
    width = parts[-1].shape[1]
    wide = [sparse_labels(part) for part in parts]
    wide = [sparse.csr_array((Y.data, Y.indices, Y.indptr), (Y.shape[0], width)) for Y in wide]
    Y = sparse.vstack(wide, format="csr")
    if Y.dtype.kind != "f":
        return compact(Y)
    first = Y[:, : parts[0].shape[1]]
    is_unlabelled = (first != first).sum(axis=1) == first.shape[1]
    return without_labels(Y, is_unlabelled & ((Y == 1).sum(axis=1) == 0), np.nan)
