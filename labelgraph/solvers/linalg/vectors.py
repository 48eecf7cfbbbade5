"""Vector operations for kernels, where a call into BLAS would cost more than the work."""

from labelgraph._base.jit import kernel, reduction
from labelgraph._base.types import Array


@reduction
def dot(a: Array, b: Array, size: int) -> float:
    """Return the inner product of the first ``size`` entries of two vectors."""
    total = 0.0
    for i in range(size):
        total += a[i] * b[i]
    return total


@kernel
def add_multiple(total: Array, scale: float, vector: Array, size: int) -> None:
    """Add ``scale * vector`` to the first ``size`` entries of ``total``."""
    for i in range(size):
        total[i] += scale * vector[i]
