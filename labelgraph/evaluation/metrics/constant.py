"""The scores of giving every row the same set. They come from counts, so any size of Y will do."""

from collections.abc import Mapping

import numpy as np

from labelgraph._base.types import Array, Matrix
from labelgraph.evaluation.metrics.alignment import known_rows
from labelgraph.labels.sets import UNKNOWN


def constant_scores(truth: Matrix, answers: Mapping[str, Array]) -> dict[str, float]:
    """Score each of the main metrics' (L,) answers by that metric, on CSR labels that are read.

    >>> from scipy.sparse import csr_array
    >>> constant_scores(csr_array([[1, 0], [1, 1]]), {"micro_f1": np.array([1, 0])})
    {'micro_f1': 0.8}
    """
    truth = truth[known_rows(truth)]
    n_true, n_known = (truth == 1).sum(axis=0), truth.shape[0] - (truth == UNKNOWN).sum(axis=0)

    def scores_of(answer: Array) -> dict[str, float]:
        n_found, n_wrong = found_and_wrong(truth, answer)
        by_label = 2 * n_true * answer / (n_true + n_known).clip(1)
        return {
            "subset_accuracy": np.mean(n_wrong == 0),
            "hamming_loss": n_wrong.sum() / n_known.sum(),
            "samples_f1": f1_of(n_found, n_wrong).mean(),
            "micro_f1": f1_of(n_found.sum(), n_wrong.sum()).item(),
            "macro_f1": by_label[n_known > 0].mean(),
        }

    return {name: float(scores_of(answer)[name]) for name, answer in answers.items()}


def found_and_wrong(truth: Matrix, answer: Array) -> tuple[Array, Array]:
    """Return how many of each row's labels one (L,) set finds, and how many cells it has wrong."""
    on, answer = truth == 1, answer.astype(np.int64)
    n_found, n_given = on @ answer, answer.sum() - (truth == UNKNOWN) @ answer
    return n_found, on.sum(axis=1) + n_given - 2 * n_found


def f1_of(n_found: Array, n_wrong: Array) -> Array:
    """Return F1 from counts; 1 where nothing is wrong."""
    return 1 - n_wrong / np.maximum(2 * n_found + n_wrong, 1)
