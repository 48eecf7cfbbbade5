"""The one way in which inner loops are compiled.

``_nrt`` and ``forceinline`` are options that numba does not document. They change no result, and
``python -m benchmarks.kernels`` measures what they gain.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite.binding import get_host_cpu_features

from labelgraph._base.kernel_cache import KernelCache
from labelgraph._base.types import Array

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels are serial and release the GIL, so that callers can split work over threads. Full
# fastmath is never used: it assumes that there are no infinities.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}


def _target_features() -> list[str]:
    """Return the features of the processor that numba compiles for, such as ``"+fma"``."""
    if (chosen := vars(numba.config)["CPU_FEATURES"]) is not None:  # empty for a generic one
        return str(chosen).split(",")
    try:
        return str(get_host_cpu_features().flatten()).split(",")
    except RuntimeError:  # LLVM cannot tell on every platform
        return []


# Kernels may branch on these: the cache is keyed on the processor's features.
_FEATURES = _target_features()
HAS_FMA = "+fma" in _FEATURES or "+neon" in _FEATURES
HAS_AVX512 = "+avx512f" in _FEATURES


def _compiled(function: Function, *freedoms: str, **options: Any) -> Function:
    compile_ = numba.njit(fastmath={"contract", *freedoms}, **_OPTIONS, **options)
    compiled: Any = compile_(function)
    compiled._cache = KernelCache(function)
    return cast(Function, compiled)


def kernel(function: Function) -> Function:
    """Compile a function on first use and cache it on disk."""
    return _compiled(function, _nrt=True)  # or a lean caller would pass its setting on


def lean(function: Function) -> Function:
    """Compile a kernel that makes no arrays, and so can skip counting references to them.

    In a loop full of branches, that counting costs more than the work.
    """
    return _compiled(function, _nrt=False)


def inline(function: Function) -> Function:
    """Compile a small, lean helper that is merged into its callers, so their loops vectorise."""
    return _compiled(function, forceinline=True, _nrt=False)


def reduction(function: Function) -> Function:
    """Compile a function whose sums may be reordered, which lets them vectorise."""
    return _compiled(function, "reassoc", _nrt=True)


def plain(values: Any, dtype: Any = np.float64) -> Array:
    """Return a C-ordered, writeable array: any other layout would compile a kernel again."""
    array = np.ascontiguousarray(values, dtype=dtype)
    return array if array.flags.writeable else array.copy()
