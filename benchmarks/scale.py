"""One row, two threads and a million rows: ``python -m benchmarks.scale``."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.multioutput import ClassifierChain as PeerChain

from benchmarks.harness import Row, best_time, duration, load_set, print_table
from benchmarks.sweep.measuring import STATUS, megabytes
from benchmarks.sweep.workloads import generate
from labelgraph import (
    CRF,
    BinaryRelevance,
    ClassifierChain,
    LabelGraphClassifier,
    LabelGraphEstimator,
    ProbabilisticClassifierChain,
)

LINEAR = BinaryRelevance(), ProbabilisticClassifierChain(), CRF("tree")
ONE_ROW_SECONDS, FIT_SECONDS, FIT_GB = 200e-6, 300, 4


def name(model: LabelGraphEstimator) -> str:
    return type(model).__name__


def one_row() -> Iterator[Row]:
    """The target is a fifth of the peer's time, or less if that is over 200 µs."""
    for data in "emotions", "yeast", "bibtex":
        X, Y = load_set(data)
        peer = PeerChain(LogisticRegression(solver="liblinear")).fit(X, Y)
        rows = [X[[row]] for row in range(50)]

        def each(model: LabelGraphEstimator, rows: list = rows) -> float:
            return best_time(lambda: [model.predict(row) for row in rows]) / len(rows)

        seconds = each(peer)
        for model in ClassifierChain(), *LINEAR[1:]:
            ours, target = each(clone(model).fit(X, Y)), max(5, round(seconds / ONE_ROW_SECONDS, 1))
            job = f"predict one row, {name(model)}, {data}"
            yield Row(job, ours, seconds, target, "scikit-learn's chain")


def _on_threads(job: str, model: LabelGraphEstimator, work: Callable[[], object]) -> Row:
    times, results = [], []
    for n_jobs in 2, 1:
        model.set_params(n_jobs=n_jobs)
        results.append(work())
        times.append(best_time(work, seconds=1.5))
    assert_array_equal(*results)
    return Row(f"two threads: {job}", *times, 1.7, "one thread")


def two_threads() -> Iterator[Row]:
    X, Y = load_set("yeast")
    many = X[np.arange(10**6) % len(X)]
    text, tags = generate(200_000, 5000, 100, nonzeros=30)
    for model in map(clone, LINEAR):
        model.fit(X, Y)
        for method in "predict", "predict_proba":
            rows = many[: 10**5] if model.graph_.directed and method != "predict" else many
            job = f"{name(model)}.{method}, {len(rows):,} rows of yeast"
            yield _on_threads(job, model, partial(getattr(model, method), rows))

        def fit(model: LabelGraphEstimator = model) -> object:
            return model.fit(text, tags).coef_

        yield _on_threads(f"{name(model)}.fit, 200,000 sparse rows, 100 labels", model, fit)
        job = f"{name(model)}.predict, 200,000 sparse rows, 100 labels"
        yield _on_threads(job, model, partial(model.predict, text))
    model = LabelGraphClassifier().fit(X, Y)
    job = "LabelGraphClassifier.predict, 20,000 rows of yeast"
    yield _on_threads(job, model, partial(model.predict, many[:20_000]))


def _fit_and_decode(model: LabelGraphEstimator, data: str) -> tuple[float, str]:
    X, Y = load_set(data) if data == "delicious" else generate(10**6, 20_000, 100, nonzeros=30)
    start = time.perf_counter()
    model.fit(X, Y)
    fitted = time.perf_counter()
    model.predict(X)
    decoding = duration((time.perf_counter() - fitted) / len(Y))
    peak = megabytes("VmHWM", STATUS.read_text()) / 1000
    verdict = "" if peak < FIT_GB else f" (**over {FIT_GB} GB**)"
    return fitted - start, f"peak {peak:.1f} GB with the data{verdict}; decodes a row in {decoding}"


def large_fits() -> Iterator[Row]:
    """Each fit has a new process, whose peak memory counts, and both cores."""
    for data in "a million sparse rows", "delicious":
        for model in LINEAR:
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                job = pool.submit(_fit_and_decode, clone(model).set_params(n_jobs=2), data)
                seconds, note = job.result()
            yield Row(f"fit {name(model)}, {data}", seconds, FIT_SECONDS, 1, note)


def measure() -> Iterator[Row]:
    for part in one_row, two_threads, large_fits:
        yield from part()


if __name__ == "__main__":
    print_table(measure())
