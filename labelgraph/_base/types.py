"""Names for the kinds of array that the package passes around."""

from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
#: A dense array, a SciPy sparse matrix or a DataFrame, one row per example.
Matrix: TypeAlias = Any
