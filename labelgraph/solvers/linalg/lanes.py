"""A value of eight floats that kernels keep in vector registers, one lane a label.

numba vectorises an innermost loop only. A sparse product needs the opposite: a sum over the
innermost loop, for many labels at once. LLVM maps these vectors to whatever the processor has.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.extending import models, register_model

from labelgraph._base.types import Array

# The first parameter of an intrinsic is the compiler's; callers pass the others.
intrinsic: Callable[..., Any] = extending.intrinsic

WIDTH = 8
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)


class _Lanes(types.Type):
    """The type of such a value inside a kernel."""


_LANES = _Lanes("Lanes")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        super().__init__(manager, kind, _VECTOR)


def panels(n_rows: int, n_columns: int) -> Array:
    """Return zeros of shape (⌈n_columns / WIDTH⌉, n_rows, WIDTH), aligned with cache lines."""
    shape = -(-n_columns // WIDTH), n_rows, WIDTH
    memory = np.zeros(shape[0] * n_rows * WIDTH + 8)
    start = -memory.ctypes.data % 64 // 8
    return memory[start : start - 8].reshape(shape)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    row = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [row])


@intrinsic
def load(_: Any, panel: Any, row: Any) -> Any:
    """Return a row of a C-ordered float64 array of shape (m, WIDTH)."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8, typ=_VECTOR)

    return _LANES(panel, row), generate


@intrinsic
def store(_: Any, panel: Any, row: Any, lanes: Any) -> Any:
    """Overwrite a row of a C-ordered float64 array of shape (m, WIDTH)."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)

    return types.void(panel, row, lanes), generate


@intrinsic
def add_scaled(_: Any, total: Any, scale: Any, lanes: Any) -> Any:
    """Return ``total + scale * lanes`` for a number ``scale``."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        total, scale, lanes = arguments
        first = builder.insert_element(_VECTOR(None), scale, ir.IntType(32)(0))
        repeated = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))
        product = builder.fmul(repeated, lanes, flags=["contract"])
        return builder.fadd(total, product, flags=["contract"])

    return _LANES(total, types.float64, lanes), generate
