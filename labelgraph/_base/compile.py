"""The one way in which inner loops are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

from labelgraph._base.types import Array

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels are serial and release the GIL, so that callers can split work over threads. Full
# fastmath is never used: it assumes that there are no infinities.
_OPTIONS: dict[str, Any] = {"nogil": True, "cache": True, "error_model": "numpy"}


def kernel(function: Function) -> Function:
    """Compile a function on first use and cache it on disk."""
    return cast(Function, numba.njit(fastmath={"contract"}, **_OPTIONS)(function))


def inline(function: Function) -> Function:
    """Compile a small helper that is merged into its callers, so that their loops vectorise."""
    compiled = numba.njit(fastmath={"contract"}, forceinline=True, **_OPTIONS)(function)
    return cast(Function, compiled)


def reduction(function: Function) -> Function:
    """Compile a function whose sums may be reordered, which lets them vectorise."""
    return cast(Function, numba.njit(fastmath={"contract", "reassoc"}, **_OPTIONS)(function))


def plain(values: Any, dtype: Any = np.float64) -> Array:
    """Return a C-ordered, writeable array: any other layout would compile a kernel again."""
    array = np.ascontiguousarray(values, dtype=dtype)
    return array if array.flags.writeable else array.copy()
