"""The schema and the data set of a format that has no names."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from scipy import sparse

from labelgraph._base.keywords import keyword
from labelgraph._base.types import Matrix
from labelgraph.io.dataset import Dataset
from labelgraph.io.sources import Schema


def unnamed_schema(layout: str, width: int, n_labels: int, names: Sequence[str] | None) -> Schema:
    if names and len(names) != n_labels:
        raise ValueError(f"there are {n_labels} labels, but {len(names)} {keyword('label_names')}.")
    names = list(names or map(str, range(n_labels)))
    return {"layout": layout, "n_features": width, "label_names": names, "columns": []}


def unnamed_dataset(X: Matrix, Y: Matrix, schema: Schema, **more: Any) -> Dataset:
    if sparse.issparse(X) != (schema["layout"] == "sparse"):
        X = X.toarray() if sparse.issparse(X) else sparse.csr_matrix(X)
    ids = pd.DataFrame(index=pd.RangeIndex(X.shape[0]))
    return Dataset(X, Y, range(X.shape[1]), ids, schema, **more)
