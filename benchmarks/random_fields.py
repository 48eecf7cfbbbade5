"""Time training MLCRF's chain, MMOC and BPMLL on yeast: ``python -m benchmarks.random_fields``.

Each side of a comparison stops once it is within 0.1% of the same objective. ``--accuracy`` scores
the variants of MLCRF and MMOC by the ML-CRF paper's protocol instead.
"""

import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
from scipy.optimize import OptimizeResult, minimize
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from threadpoolctl import threadpool_limits

from benchmarks.harness import THREADS, Row, best_time, load_set, print_table
from benchmarks.paper import SCALED_SETS, SETS
from benchmarks.peers import time_peer
from labelgraph import BPMLL, MLCRF, MMOC, compare_models
from labelgraph._base.types import Array
from labelgraph.labels.sets import all_sets
from labelgraph.learners._core.folds import rows_of_folds
from labelgraph.learners.random_fields._chain_crf import ChainProblem, Sequences
from labelgraph.learners.random_fields._crfsuite import SuiteTrainer
from labelgraph.learners.random_fields._held_out_ridge import fit_ridge
from labelgraph.learners.random_fields._output_code import TEMPERATURE, fit_metric
from labelgraph.preprocessing.scaling import Scaling
from labelgraph.solvers.crf.objective import CRFWeights
from labelgraph.solvers.mlp.losses import bounded_ranking_loss
from labelgraph.solvers.mlp.network import Network
from labelgraph.solvers.mlp.training import Training, first_weights, train_network
from labelgraph.splits.inner import inner_folds

CLOSE = 1.001
#: The seconds that a whole fit may take.
LIMIT = 5.0
INTERCEPT_SCALES = 1.0, 3.0, 10.0
TOLERANCES = 1e-2, 1e-3, 3e-4, 1e-4, 1e-5, 1e-6, 1e-7
MARGIN_C = 1e6
VARIANTS = (
    MLCRF(),
    MLCRF(sequence_input="logit+projection"),
    MLCRF(sequence_input="projection"),
    MLCRF(order="natural"),
    MLCRF(transitions="tied"),
    MLCRF(cv=None),
    MMOC(),
    MMOC(C="cv"),
)


def chain(logits: Array, Y: Array, tied: bool) -> Row:
    """Writing out CRFsuite's sequences is not timed."""

    def prepare() -> ChainProblem:
        return ChainProblem(Sequences(logits, None, "logit"), Y, np.arange(Y.shape[1]), 1.0, tied)

    def ours(tol: float) -> CRFWeights:
        return prepare().solve(1000, tol)[0]

    problem = prepare()
    goal = CLOSE * problem.value(ours(1e-10))
    tol = next(tol for tol in TOLERANCES if problem.value(ours(tol)) <= goal)
    trainers = [SuiteTrainer(problem, scale) for scale in INTERCEPT_SCALES]
    n_iter, trainer = next(
        (n_iter, trainer)
        for n_iter in (round(4 * 1.15**step) for step in count())
        for trainer in trainers
        if problem.value(trainer.solve(n_iter, 0.0)[0]) <= goal
    )
    with tempfile.TemporaryDirectory() as folder:
        peer = best_time(partial(trainer.train, str(Path(folder, "model")), n_iter, 0.0))
    job = f"train MLCRF's chain, {'tied' if tied else 'untied'} transitions"
    note = f"CRFsuite with {2 if tied else 2 * Y.shape[1]} tags, {n_iter} iterations"
    return Row(job, best_time(partial(ours, tol)), peer, None if tied else 20, note)


def enumerated_margins(means: Array, Y: Array, vector: Array) -> tuple[float, Array]:
    """MMOC's objective over C and its gradient by W, in NumPy, from the scores of all sets."""
    sets, root = all_sets(Y.shape[1]) * 1.0, vector.reshape(Y.shape[1], -1)
    Q, total, weights = root @ root.T, 0.0, np.zeros(len(sets))
    unary, lengths = 1 - 2 * Y + 2 * means @ Q, np.square(sets @ root).sum(axis=1)
    expected = np.empty(Y.shape)
    for rows in np.array_split(np.arange(len(Y)), len(Y) // 16):
        scores = unary[rows] @ sets.T - lengths
        peaks = scores.max(axis=1, keepdims=True)
        shares = np.exp(np.maximum((scores - peaks) / TEMPERATURE, -100))
        sums = shares.sum(axis=1, keepdims=True)
        total += (peaks + TEMPERATURE * np.log(sums)).sum()
        expected[rows], weights = shares @ sets / sums, weights + (1 / sums[:, 0]) @ shares
    total -= np.vdot(unary, Y) - np.square(Y @ root).sum()
    by_Q = 2 * means.T @ (expected - Y) - (sets.T * weights) @ sets + Y.T @ (Y * 1.0)
    gradient = (by_Q + by_Q.T) @ root / len(Y) + root / MARGIN_C
    return total / len(Y) + Q.trace() / (2 * MARGIN_C), gradient.ravel()


def metric(X: Array, Y: Array) -> Row:
    means = fit_ridge(X, Y, "cv", rows_of_folds(inner_folds(X, Y, 5, 0))).held_out
    ours, objective = partial(fit_metric, means, Y, MARGIN_C), partial(enumerated_margins, means, Y)

    def reached(tol: float) -> float:
        values, vectors = np.linalg.eigh(ours(tol=tol))
        return objective((vectors * values.clip(0) ** 0.5).ravel())[0]

    goal = CLOSE * reached(1e-7)
    tol = next(tol for tol in TOLERANCES if reached(tol) <= goal)

    def stop(intermediate_result: OptimizeResult) -> None:
        if intermediate_result.fun <= goal:
            raise StopIteration

    with threadpool_limits(THREADS):
        start = time.perf_counter()
        identity = np.eye(Y.shape[1]).ravel()
        result = minimize(objective, identity, jac=True, method="L-BFGS-B", callback=stop)
        peer = time.perf_counter() - start
    assert goal / CLOSE**2 <= result.fun <= goal
    note = f"SciPy's L-BFGS-B on a NumPy enumeration, {result.nit} iterations, one run"
    return Row("learn MMOC's metric", best_time(partial(ours, tol=tol)), peer, note=note)


def network(X: Array, Y: Array) -> Row:
    """Both sides start from the same weights, see the same batches and use the O(L) loss."""
    X, Y = Scaling.fit(X)(X).astype(np.float32), Y.astype(np.float32)
    training = Training(64, "tanh", 0.0, 1e-4, 1e-3, batch_size=64, max_epochs=30, patience=1)
    ours = partial(train_network, X, Y, bounded_ranking_loss, training, np.arange(0), 0)
    random = np.random.default_rng(0)
    layers = list(first_weights([X.shape[1], 64, Y.shape[1]], random))
    layers[-1][-1] = 0
    batches = [
        rows
        for _ in range(training.max_epochs)
        for rows in np.split(random.permutation(len(Y)), range(64, len(Y), 64))
    ]
    settings = training.learning_rate, training.weight_decay
    peer, trained = time_peer("networks.bpmll", X, Y, layers, batches, *settings)
    losses = [bounded_ranking_loss(model(X), Y)[0] for model in (ours(), Network(trained, "tanh"))]
    assert max(losses) <= CLOSE * min(losses)
    return Row("train BPMLL's network, 30 epochs", best_time(ours), peer, note="autograd")


def measure() -> Iterator[Row]:
    X, Y = load_set("yeast")
    logits = MLCRF().fit(X, Y).training_logits_
    yield chain(logits, Y, tied=False)
    yield chain(logits, Y, tied=True)
    yield metric(X, Y)
    yield network(X, Y)
    for model in MLCRF(), MMOC(), BPMLL():
        seconds = best_time(partial(model.fit, X, Y), repeats=1)
        yield Row(f"fit {model!r}", seconds, LIMIT, 1, "against the limit for a whole fit")


def print_accuracy(name: str) -> None:
    scaled = name in SCALED_SETS
    models = {repr(m): make_pipeline(MinMaxScaler(), m) if scaled else m for m in VARIANTS}
    folds, metrics = KFold(10, shuffle=True, random_state=0), ["micro_f1", "harmonic_macro_f1"]
    result = compare_models(models, *load_set(name), cv=folds, metrics=metrics, n_jobs=THREADS)
    print(name, result.means[metrics].round(3), sep="\n", end="\n\n", flush=True)


if __name__ == "__main__":
    if "--accuracy" in sys.argv:
        for name in SETS:
            print_accuracy(name)
    else:
        print_table(measure())
