"""Predictions for Dask arrays and frames, made block by block when they are computed."""

from collections.abc import Mapping
from copy import copy
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from labelgraph._base.parallel.dask_backend import Sealed, as_node, is_lazy
from labelgraph._base.parallel.jobs import one_core
from labelgraph._base.types import Array, Matrix
from labelgraph.decisions import check_decision
from labelgraph.graph import LabelGraph
from labelgraph.learners._core.call import Call
from labelgraph.potentials import Potentials


def predict_lazily(model: Any, method: str, X: Any, **keywords: Any) -> Any:
    """Return a Dask collection that holds ``model.method(block, **keywords)`` for each block of X.

    All that can be checked without reading X is checked now.
    """
    is_frame = hasattr(type(X), "map_partitions")
    if not (is_frame or hasattr(type(X), "map_blocks")):
        raise TypeError(f"A lazy X must be a Dask array or DataFrame; got {type(X).__name__}.")
    if not is_frame and (X.ndim not in (1, 2) or np.isnan(X.shape[1:]).any()):
        raise ValueError(
            f"X must be rows by a known number of features, or texts; got the shape {X.shape}."
        )
    model._features(X._meta if is_frame else np.empty((0, *X.shape[1:]), X.dtype))
    evidence = None
    if not isinstance(keywords.get("evidence"), Mapping):
        evidence = keywords.pop("evidence", None)
    _check_keywords(model, **keywords)
    predictor = BlockPredictor(model, method, keywords, getattr(evidence, "columns", None))
    return (_over_partitions if is_frame else _over_blocks)(predictor, X, evidence)


def _check_keywords(
    model: Any,
    engine: Any = None,
    decision: Any = None,
    evidence: Any = None,
    constraints: Any = None,
) -> None:
    call = Call(model, engine, evidence, constraints)
    check_decision(model.decision if decision is None else decision)
    blank = Potentials(LabelGraph.independent(model._labels), np.zeros((1, len(model._labels))))
    blank.given(evidence, call.constraints)


class BlockPredictor:
    """One method of a model as it is now: refitting it later does not reach a lazy result."""

    def __init__(self, model: Any, method: str, keywords: dict[str, Any], observed: Any) -> None:
        self.predict = partial(getattr(copy(model), method), **keywords)
        self.method = method
        #: The labels' positions for the evidence's columns, if it came as a frame.
        self.observed = None if observed is None else model.graph_.indices(list(observed))
        self.n_labels = len(model._labels)
        #: The names of the result's columns; None if it has one axis.
        self.columns: Any = list(model._labels)
        self.dtype = np.dtype(np.int64 if method == "predict" else np.float64)
        if model.classes_.shape == (2,):
            self.columns = list(model.classes_) if method == "predict_proba" else None
            self.dtype = model.classes_.dtype if method == "predict" else self.dtype
        self.width = 1 if self.columns is None else len(self.columns)

    def __call__(self, X: Matrix, evidence: Any, number: int) -> Array:
        """Return the answers for block ``number``, always with two axes."""
        if evidence is not None and evidence.shape[0] != X.shape[0]:
            raise ValueError(
                f"Block {number} has {X.shape[0]} rows of X but {evidence.shape[0]} of evidence. "
                "Split both at the same rows."
            )
        if not X.shape[0]:  # wrapped estimators refuse these
            return np.empty((0, self.width), self.dtype)
        if self.observed is not None:
            given, evidence = evidence, np.full((len(evidence), self.n_labels), np.nan)
            evidence[:, self.observed] = given
        try:
            with one_core():  # Dask already gives each core a block
                answers = self.predict(X, **({} if evidence is None else {"evidence": evidence}))
        except ValueError as error:
            error.add_note(f"This is block {number} of X; rows count from the block's start.")
            raise
        return answers.reshape(-1, self.width)

    def labelled(self, answers: Array, index: Any) -> Any:
        """Return the answers as a DataFrame, or as a Series if they have one axis."""
        import pandas as pd

        if self.columns is None:
            return pd.Series(answers[:, 0], index)
        return pd.DataFrame(answers, index, pd.Index(self.columns, tupleize_cols=False))


def _over_blocks(predictor: BlockPredictor, X: Any, evidence: Any) -> Any:
    from dask.array import map_blocks

    is_text = X.ndim == 1
    X = _whole_rows(X[:, None] if is_text else X)
    answers = map_blocks(
        _predict_block,
        *(X, _split_like(evidence, X.chunks[0]), as_node(predictor), is_text),
        token=predictor.method,
        chunks=(X.chunks[0], (predictor.width,)),
        meta=np.empty((0, 0), predictor.dtype),
    )
    return answers[:, 0] if predictor.columns is None else answers


def _predict_block(
    X: Matrix, evidence: Any, predictor: Sealed, is_text: bool, block_id: Any = None
) -> Array:
    if isinstance(X, np.ndarray):  # see Sealed
        X = np.require(X[:, 0] if is_text else X, requirements="A")
    return predictor.value(X, evidence, block_id[0])


def _over_partitions(predictor: BlockPredictor, X: Any, evidence: Any) -> Any:
    from dask.dataframe import from_dask_array

    if evidence is not None:
        evidence = from_dask_array(_split_like(evidence, (np.nan,) * X.npartitions))
    meta = predictor.labelled(np.empty((0, predictor.width), predictor.dtype), X._meta.index)
    return X.map_partitions(_predict_partition, evidence, as_node(predictor), meta=meta)


def _predict_partition(X: Any, evidence: Any, predictor: Sealed, partition_info: Any = None) -> Any:
    evidence = None if evidence is None else evidence.to_numpy()
    answers = predictor.value(X.copy(), evidence, partition_info["number"])  # a copy is aligned
    return predictor.value.labelled(answers, X.index)


def _whole_rows(X: Any) -> Any:
    """Join blocks that lie side by side, with fewer rows if they would pass Dask's chunk size."""
    from dask import config
    from dask.utils import parse_bytes

    most = parse_bytes(config.get("array.chunk-size")) // max(X.shape[1] * X.itemsize, 1)
    too_large = X.numblocks[1] > 1 and max(X.chunks[0]) > most
    return X.rechunk({0: max(most, 1), 1: -1} if too_large else {1: -1})


def _split_like(evidence: Any, lengths: tuple[float, ...]) -> Any:
    """Return evidence for each row as a Dask array, in blocks of these lengths; NaN is unknown."""
    from dask.array import asarray

    if evidence is None:
        return None
    if hasattr(evidence, "columns"):
        evidence = evidence.astype(np.float64).values
    if not is_lazy(evidence):
        evidence = np.asarray(evidence.toarray() if sparse.issparse(evidence) else evidence, float)
    evidence = asarray(evidence)
    if evidence.ndim != 2:
        raise ValueError(f"evidence must be rows by labels; got the shape {evidence.shape}.")
    n_rows = sum(lengths)
    if not np.isnan(n_rows + evidence.shape[0]):
        if n_rows != evidence.shape[0]:
            raise ValueError(f"X has {n_rows:,} rows but evidence has {evidence.shape[0]:,}.")
        return evidence.rechunk((lengths, -1))
    if evidence.numblocks[0] != len(lengths):
        raise ValueError(
            f"X has {len(lengths)} blocks of rows and evidence has {evidence.numblocks[0]}, and "
            "their lengths are not all known. Give evidence as a Dask collection that is split as "
            "X is, such as other columns of the same frame."
        )
    return evidence.rechunk({1: -1})
