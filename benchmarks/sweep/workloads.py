"""The data of the sweep. No default was tuned on any of it."""

from collections.abc import Callable
from functools import cache, partial
from operator import matmul
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from benchmarks.harness import load_set
from benchmarks.sweep.measuring import Work
from labelgraph import AtMost, Excludes, Implies
from labelgraph._base.types import Array, Matrix

N_ROWS = 100_000
#: Models that are timed at prediction have seen this many rows.
N_TRAINING = 1000


class Workload(NamedTuple):
    """Features and labels, repeated as far as a job needs."""

    X: Matrix
    Y: Array

    def training(self, n_rows: int) -> tuple[Matrix, Array]:
        rows = np.arange(n_rows) % len(self.Y)
        return self.X[rows], self.Y[rows]

    def unseen(self, n_rows: int) -> Matrix:
        return self.X[N_TRAINING + np.arange(n_rows) % (len(self.Y) - N_TRAINING)]

    def conditions(self, conditioned: bool) -> dict[str, Any]:
        """Evidence on a common label, two rules between others, and a cap on the set's size."""
        if not conditioned:
            return {}
        common = np.argsort(-self.Y.sum(axis=0)).tolist()
        cap = AtMost(max(3, round(self.Y.sum(axis=1).mean())))
        rules = [Implies(common[1], common[2]), Excludes(common[3], common[4]), cap]
        return {"evidence": {common[0]: 1}, "constraints": rules}


def generate(n_rows: int, n_features: int, n_labels: int, nonzeros: int | None = None) -> Workload:
    """Draw rows from topics. Labels follow topics, so they depend on each other given X.

    With ``nonzeros``, X is sparse and like a bag of words: a few words are common, and most rare.
    Labels fall in frequency with their rank, and a row has about three.
    """
    rng, n_topics = np.random.default_rng(0), max(4, n_labels // 2)
    topics = rng.integers(n_topics, size=(n_rows, 2))
    if nonzeros is None:
        X = rng.normal(0, 0.4, (n_topics, n_features))[topics].sum(axis=1)
        X += rng.standard_normal(X.shape)
    else:
        words = (n_features ** rng.random((n_rows, nonzeros))).astype(np.int32)
        shifts = rng.integers(n_features, size=n_topics)[topics]
        words[:, : nonzeros // 4] += shifts[:, :1]
        words[:, nonzeros // 4 : nonzeros // 2] += shifts[:, 1:]
        words = np.sort(words % n_features, axis=1) + np.arange(nonzeros)  # all distinct
        values = rng.uniform(0.1, 0.3, words.size)
        starts = np.arange(n_rows + 1, dtype=np.int32) * nonzeros
        columns = words.ravel() * n_features // (n_features + nonzeros)
        X = sparse.csr_array((values, columns.astype(np.int32), starts), (n_rows, n_features))
        X.sum_duplicates()
    popularity = 1 / np.arange(2, n_labels + 2)
    favourites = rng.choice(n_labels, (n_topics, 3), p=popularity / popularity.sum())
    favourites[:, 0] = rng.permutation(n_labels)[:n_topics]
    Y, rows = np.zeros((n_rows, n_labels), np.int8), np.arange(n_rows)[:, None]
    Y[rows, favourites[topics].reshape(n_rows, 6)] = rng.random((n_rows, 6)) < 0.5
    Y[rows, rng.integers(n_labels, size=(n_rows, 1))] |= rng.random((n_rows, 1)) < 0.5
    return Workload(X, Y)


WORKLOADS = {
    "dense, 6 labels": lambda: generate(N_ROWS, 50, 6),
    "dense, 30 labels": lambda: generate(N_ROWS, 100, 30),
    "sparse, 100 labels": lambda: generate(N_ROWS, 5000, 100, nonzeros=30),
    "delicious, 983 labels": lambda: Workload(*load_set("delicious")),
}


@cache
def workload(name: str) -> Workload:
    """Return one of ``WORKLOADS``."""
    return WORKLOADS[name]()


@cache
def matrix_product(name: str) -> Callable[[int], Work]:
    """Return the yardstick of a workload: one linear score for each label of each row."""
    data = workload(name)
    weights = np.ones((data.X.shape[1], data.Y.shape[1]))
    return lambda n_rows: partial(matmul, data.unseen(n_rows), weights)
