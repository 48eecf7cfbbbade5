"""Handing the engines' derivatives to autograd."""

from typing import Any

import numpy as np
import torch

from labelgraph._base.types import Array
from labelgraph.nn.tensors import as_array, as_tensor
from labelgraph.solvers.crf.batches import Gradients


class RowLosses(torch.autograd.Function):
    """Losses that are computed already, as a function of the logits and the layer's parameters."""

    @staticmethod
    def forward(
        ctx: Any, losses: Array, gradients: Gradients, *inputs: torch.Tensor
    ) -> torch.Tensor:
        ctx.gradients = gradients
        ctx.forms = [(each.shape, each.dtype, each.device) for each in inputs]
        shape, dtype, device = ctx.forms[0]
        return as_tensor(losses.reshape(shape[:-1]), dtype, device)

    @staticmethod
    def backward(ctx: Any, by_loss: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        # ``once_differentiable`` would pass a constant off as the gradient of a plain sum.
        if torch.is_grad_enabled():
            raise RuntimeError(
                "CRFLayer has first derivatives only, so it cannot be differentiated with "
                "create_graph=True."
            )
        # A gradient scaler finds an overflow by the infinities and NaNs that it leaves.
        with np.errstate(invalid="ignore", over="ignore"):
            by_logits, by_shared = ctx.gradients(as_array(by_loss).ravel())
            (shape, dtype, device), *parameters = ctx.forms
            tensors, start = [as_tensor(by_logits.reshape(shape), dtype, device)], 0
            for (size,), dtype, device in parameters:
                tensors.append(as_tensor(by_shared[start : (start := start + size)], dtype, device))
        return None, None, *tensors
