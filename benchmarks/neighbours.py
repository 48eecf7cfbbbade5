"""Time ML-kNN, IBLR, CHF and the search for neighbours: ``python -m benchmarks.neighbours``.

Models are fitted on two rows in three of yeast and predict the others. The peer,
scikit-multilearn-ng, gets the faster of two logistic solvers. Its IBLR is the plus variant.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.neighbors import NearestNeighbors

from benchmarks.harness import THREADS, Row, best_time, load_set, print_table
from benchmarks.peers import time_peer
from labelgraph import CHF, IBLR, MLkNN
from labelgraph._base.types import Array, Matrix
from labelgraph.solvers.neighbours.search import nearest_neighbours

K = 10
SOLVERS = [("newton-cholesky",), ("lbfgs",)]
#: The solvers stop at different tolerances, so a label at even odds may fall either way.
LEAST_AGREEMENT = 0.998


def compare_model(name: str, model: Any, peer: str, settings: list[Any]) -> Row:
    X, Y = load_set("yeast")
    held_out = np.arange(len(Y)) % 3 == 0
    X, Y, queries = X[~held_out], Y[~held_out], X[held_out]

    def job() -> Array:
        return model.set_params(n_jobs=THREADS).fit(X, Y).predict(queries)

    runs = [time_peer(f"neighbours.{peer}", X, Y, queries, *setting) for setting in settings]
    seconds, theirs = min(runs, key=lambda run: run[0])
    agreement = (job() == theirs).mean()
    if agreement < LEAST_AGREEMENT:
        raise AssertionError(f"{name}: only {agreement:.2%} of the labels agree.")
    note = f"{agreement:.2%} of labels agree"
    return Row(f"fit and predict {name}, yeast", best_time(job), seconds, 10, note)


def compare_search(name: str) -> Row:
    X, _ = load_set(name)

    def ours() -> Array:
        return nearest_neighbours(X, K, n_jobs=THREADS)

    def theirs() -> Array:
        search = NearestNeighbors(n_neighbors=K, algorithm="brute", n_jobs=THREADS)
        return search.fit(X).kneighbors(return_distance=False)

    # Rows at equal distances may differ, so the distances are compared.
    np.testing.assert_allclose(distances(X, ours()), distances(X, theirs()), atol=1e-9)
    note = "scikit-learn's brute force"
    return Row(f"{K} neighbours of every row, {name}", best_time(ours), best_time(theirs), 1, note)


def distances(X: Matrix, neighbours: Array) -> Array:
    X = sparse.csr_array(X)
    return np.array([((X - X[rank]) ** 2).sum(axis=1) for rank in neighbours.T])


def measure() -> Iterator[Row]:
    yield compare_model("ML-kNN", MLkNN(K), "mlknn", [()])
    yield compare_model("IBLR (plus)", IBLR(k=K, plus=True), "iblr_plus", SOLVERS)
    yield compare_model("CHF", CHF(), "chf", SOLVERS)
    yield from map(compare_search, ["yeast", "scene", "enron", "rcv1-top10"])


if __name__ == "__main__":
    print_table(measure())
