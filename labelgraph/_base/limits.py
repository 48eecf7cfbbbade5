"""Refusing work that is too large, before it starts. ``docs/costs.md`` lists the limits."""

import os
import sys

#: The environment variable that sets the limit on memory, in GiB.
MEMORY_VARIABLE = "LABELGRAPH_MEMORY_GIB"
DEFAULT_GIB = 8
_GIB = 2**30


class LimitError(ValueError):
    """A job is past a limit. The message says what to use instead."""


def memory_limit() -> float:
    """Return the most bytes that one job may plan on; never more than ``ulimit -v`` allows."""
    setting = os.environ.get(MEMORY_VARIABLE) or DEFAULT_GIB
    try:
        limit = float(setting) * _GIB
    except ValueError:
        raise ValueError(f"{MEMORY_VARIABLE} must be a number; got {setting!r}.") from None
    if sys.platform == "linux":
        import resource

        if (cap := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
            return min(limit, cap)
    return limit


def check_limit(job: str, size: float, unit: str, limit: float, instead: str) -> None:
    """Refuse a job whose size is past its limit, and say what to use instead."""
    if size > limit:
        raise LimitError(
            f"{job} has {size:,.0f} {unit}, past the limit of {limit:,.0f}. Use {instead}."
        )


def check_memory(job: str, n_bytes: float, instead: str) -> None:
    """Refuse a job that needs more than ``memory_limit``, and say what to use instead."""
    if n_bytes > memory_limit():
        raise LimitError(
            f"{job} needs about {past_memory_limit(n_bytes)}. Use {instead}. If there is more "
            f"memory, set {MEMORY_VARIABLE}."
        )


def past_memory_limit(n_bytes: float) -> str:
    """Name a size and the limit that it is past, with enough digits to tell them apart."""
    needed, limit = n_bytes / _GIB, float(f"{memory_limit() / _GIB:.3g}")
    digits = next((digits for digits in range(1, 10) if round(needed, digits) > limit), 1)
    return f"{needed:,.{digits}f} GiB of memory, past the limit of {limit:g} GiB"
