"""Checking numeric parameters. scikit-learn's ``check_scalar`` lets NaN and infinity through."""

import math
from numbers import Real
from typing import Any


def check_real(value: Any, name: str, below: float = math.inf, zero: bool = False) -> None:
    """Refuse all but a number above 0, or at it if ``zero``, and ``below`` a limit."""
    if not (isinstance(value, Real) and 0 <= float(value) < below and (zero or value != 0)):
        kind = f"a {'non-negative' if zero else 'positive'} finite number"
        bound = "" if below == math.inf else f" below {below}"
        raise ValueError(f"{name} must be {kind}{bound}; got {value!r}.")
