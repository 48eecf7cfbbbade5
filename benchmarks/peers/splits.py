"""Stratified folds by iterative-stratification."""

from collections.abc import Callable

import numpy as np
from iterstrat.ml_stratifiers import MultilabelStratifiedKFold


def iterative_stratification(Y: np.ndarray, n_folds: int) -> Callable[[], list[np.ndarray]]:
    """Return the job that lists each fold's test rows. Y is dense: the peer takes no other."""
    splitter = MultilabelStratifiedKFold(n_folds, shuffle=True, random_state=0)
    return lambda: [test for _, test in splitter.split(Y, Y)]
