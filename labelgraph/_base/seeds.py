"""Integer seeds."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_random_state, check_scalar


def as_seed(random_state: Any) -> int:
    """Return an integer seed. ``None`` gives a fresh one, not from NumPy's global generator."""
    if isinstance(random_state, Integral):
        return int(
            check_scalar(random_state, "random_state", Integral, min_val=0, max_val=2**32 - 1)
        )
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**32))
    return int(check_random_state(random_state).randint(2**31))


def spawn_seeds(seed: int, count: int) -> list[int]:
    """Return seeds for streams that are independent of each other."""
    return np.random.SeedSequence(seed).generate_state(count).tolist()
