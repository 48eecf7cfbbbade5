"""Between tensors, on any device and of any precision, and the engines' checked arrays."""

import math
from typing import Any

import numpy as np
import torch

from labelgraph._base.types import Array
from labelgraph.graph import LabelGraph
from labelgraph.labels.matrix import as_label_matrix, masked_as_nan
from labelgraph.labels.sets import UNKNOWN

_CPU = torch.device("cpu")


def as_array(tensor: torch.Tensor) -> Array:
    """Return a float64 copy, which later changes to the tensor do not reach."""
    return _values(tensor).astype(np.float64, order="C")


def as_tensor(values: Array, dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    """Return a tensor. It is rounded before it is moved, since some devices have no float64."""
    if dtype == torch.float32 and device == _CPU:  # the usual case, in which NumPy is the quicker
        return torch.from_numpy(values.astype(np.float32))
    return torch.from_numpy(values).to(dtype).to(device)


def all_finite(values: Array) -> bool:
    """Whether all values are finite. One product nearly always tells, in a fraction of the time."""
    return math.isfinite(np.vdot(values, values)) or bool(np.isfinite(values).all())


def read_logits(logits: Any, graph: LabelGraph) -> Array:
    """Return finite logits of shape (..., L) as (n, L)."""
    if not isinstance(logits, torch.Tensor) or not logits.is_floating_point():
        kind = logits.dtype if isinstance(logits, torch.Tensor) else type(logits).__name__
        raise TypeError(f"logits must be a tensor of floating-point numbers; got {kind}.")
    if logits.shape[-1:] != (graph.n_labels,):
        raise ValueError(
            f"logits must have the shape (..., {graph.n_labels}), with one column per label of "
            f"the graph; got {tuple(logits.shape)}."
        )
    unary = as_array(logits).reshape(-1, graph.n_labels)
    if not all_finite(unary):
        first = _first(~np.isfinite(unary), unary, logits.shape, graph)
        raise ValueError(
            f"logits must be finite, but {first}. Look for missing values in the input, too high "
            "a learning rate or an overflow of float16."
        )
    return unary


def read_parameters(parameters: list[torch.Tensor]) -> Array:
    """Return the values of a layer's parameters in one vector."""
    if not parameters:
        return np.empty(0)
    values = np.concatenate([_values(parameter) for parameter in parameters], dtype=np.float64)
    if not all_finite(values):
        raise ValueError(
            "The layer's parameters are no longer finite, so training has diverged. Use a lower "
            "learning rate."
        )
    return values


def read_targets(Y: Any, shape: tuple[int, ...], graph: LabelGraph) -> Array:
    """Return the targets of logits of this shape as (n, L) int8: 0, 1 or ``UNKNOWN``."""
    if isinstance(Y, torch.Tensor):
        values = _values(Y if Y.layout == torch.strided else Y.to_dense())
    elif isinstance(Y, np.ndarray) and Y.dtype.kind in "biuf":
        values = masked_as_nan(Y)
    elif isinstance(Y, list | tuple) and Y and isinstance(Y[0], torch.Tensor):
        raise TypeError(
            "Y is a list of tensors, which could be its rows or its columns. A DataLoader gives "
            "columns if each target is a list: let the Dataset return tensors, or use torch.stack."
        )
    else:
        values = as_label_matrix(Y, allow_missing=True, labels=graph.labels)[0]
        values = np.where(values == UNKNOWN, np.nan, values)
    if values.shape != shape:
        raise ValueError(
            f"Y must have the shape of the logits, {tuple(shape)}, with a 0 or a 1 for each "
            f"label; got {values.shape}."
        )
    values = values.reshape(-1, graph.n_labels)
    sets = np.equal(values, 1, order="C").view(np.int8)
    if np.count_nonzero(other := values != sets):
        # -1 is refused too: one batch cannot tell whether it means "off" or "unknown".
        if (wrong := other & ~np.isnan(values)).any():
            advice = (
                "Soft labels, as from label smoothing or mixup, are no label sets: take a "
                "weighted sum of the losses of whole sets instead."
                if 0 < values[wrong][0] < 1
                else "If that marks a label to ignore, write NaN in its place."
            )
            first = _first(wrong, values, shape, graph)
            raise ValueError(f"Y must be 0, 1 or NaN for unknown, but {first}. {advice}")
        sets[other] = UNKNOWN
    return sets


def row_index(row: int, shape: tuple[int, ...]) -> str:
    """Name a row of the flattened batch as the caller would index it."""
    return str(tuple(map(int, np.unravel_index(row, shape[:-1]))) if len(shape) > 2 else row)


def _values(tensor: torch.Tensor) -> Array:
    if tensor.dtype == torch.bfloat16:  # NumPy has no such type
        tensor = tensor.detach().float()
    return tensor.numpy(force=True)


def _first(faulty: Array, values: Array, shape: tuple[int, ...], graph: LabelGraph) -> str:
    row, column = np.argwhere(faulty)[0]
    return (
        f"label {graph.labels[column]!r} is {values[row, column]:g} in row {row_index(row, shape)}"
    )
