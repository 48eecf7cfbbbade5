"""Time the support vector rankers against a general solver: ``python -m benchmarks.rankers``.

The baseline is SciPy's L-BFGS-B on the same dual problems, for all of yeast. It multiplies by the
dual's matrix in factors (for a twin SVM, through the Cholesky factor of M), and stops as soon as it
is within 0.1% of our objective. It is handed the scaled features, finds neighbours and clusters
with our code, and fits no threshold. Our time is a whole ``fit``, with the second fit behind the
held-out scores.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy import sparse
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import Bounds, OptimizeResult, minimize

from benchmarks.harness import THREADS, Row, best_time, load_set, print_table
from labelgraph import MLTSVM, RankSVM, StructuralTwinSVM
from labelgraph._base.types import Array
from labelgraph.learners.rankers._dual_ascent import Stopping
from labelgraph.learners.rankers._twin_qp import PlaneSolver, Pull
from labelgraph.preprocessing.scaling import Scaling
from labelgraph.solvers.kernel_functions import with_ones

AGREEMENT = 1e-3
BUDGET = 5.0  # seconds for a fit on yeast


def maximise_dual(product: Callable[[Array], Array], bounds: Array, optimum: float) -> None:
    """Maximise Σα - ½·α·product(α) over a box, and check that it reaches our optimum."""

    def negated(alpha: Array) -> tuple[float, Array]:
        pushed = product(alpha)
        return alpha @ pushed / 2 - alpha.sum(), pushed - 1

    def stop_when_near(intermediate_result: OptimizeResult) -> None:
        if -intermediate_result.fun >= (1 - AGREEMENT) * optimum:
            raise StopIteration

    result = minimize(
        negated,
        np.zeros(len(bounds)),
        jac=True,
        method="L-BFGS-B",
        bounds=Bounds(0, bounds),
        callback=stop_when_near,
        options={"maxcor": 5, "ftol": 0, "gtol": 0},
    )
    if abs(result.fun + optimum) > AGREEMENT * optimum:
        raise RuntimeError(f"The objectives differ: {-result.fun} and {optimum}.")


def ranking_baseline(model: RankSVM, X: Array, Y: Array) -> Callable[[], None]:
    row, on, off = np.nonzero(Y[:, :, None] > Y[:, None])
    cells = np.concatenate([row * Y.shape[1] + on, row * Y.shape[1] + off])
    signs, pairs = np.repeat([1.0, -1.0], len(row)), np.tile(np.arange(len(row)), 2)
    to_cells = sparse.csc_array((signs, (cells, pairs)), shape=(Y.size, len(row)))

    def job() -> None:
        linear = model.kernel == "linear"
        A = with_ones(X) if linear else model.kernel_(X, X) + 1

        def product(alpha: Array) -> Array:
            shares = (to_cells @ alpha).reshape(Y.shape)
            return to_cells.T @ (A @ (A.T @ shares if linear else shares)).ravel()

        maximise_dual(product, model.C / np.bincount(row)[row], model.objective_)

    return job


def twin_baseline(model: MLTSVM, X: Array, Y: Array) -> Callable[[], None]:
    def features() -> Array:
        return with_ones(X if model.kernel == "linear" else model.kernel_(X, X))

    solver = PlaneSolver(features(), model.c, model.ridge, Stopping(model.tol, model.max_iter))

    def problems() -> Iterator[tuple[Array, Array, Pull]]:
        positions = model._positions(X)
        for column in Y.T:
            positives = np.flatnonzero(column)
            pull, negatives = model._structure(positions, positives, np.flatnonzero(column == 0))
            yield positives, negatives, pull

    optima = [solver.solve(*problem).objective for problem in problems()]

    def job() -> None:
        rows = features()
        for (positives, negatives, pull), optimum in zip(problems(), optima, strict=True):
            H, G = rows[positives], rows[negatives]
            weighted, sums = H * np.sqrt(pull.diagonal)[:, None], H.T @ pull.groups
            M = weighted.T @ weighted - sums @ sums.T + model.ridge * np.eye(H.shape[1])
            Z = solve_triangular(cholesky(M), G.T, trans="T")
            maximise_dual(lambda alpha, Z=Z: Z @ alpha @ Z, np.full(len(G), model.c), optimum)

    return job


def measure() -> Iterator[Row]:
    X, Y = load_set("yeast")
    scaled = Scaling.by_range(X)(X)
    for cls, baseline, kernels in [
        (RankSVM, ranking_baseline, ["linear", "poly", "rbf"]),
        (MLTSVM, twin_baseline, ["linear", "rbf"]),
        (StructuralTwinSVM, twin_baseline, ["linear", "rbf"]),
    ]:
        for kernel in kernels:
            model = cls(kernel=kernel, n_jobs=THREADS)
            ours = best_time(partial(model.fit, X, Y), repeats=2)
            peer = best_time(baseline(model, scaled, Y), repeats=1)
            note = f"L-BFGS-B on the dual; {'under' if ours < BUDGET else '**over**'} {BUDGET:g} s"
            yield Row(f"fit {cls.__name__}, {kernel}, yeast", ours, peer, note=note)


if __name__ == "__main__":
    print_table(measure())
