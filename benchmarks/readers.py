"""Each reader at a usual size and at ten times that: time and peak memory.

Run ``python -m benchmarks.readers``. The files are generated. In each row "ours" is the time at
ten times the size and "peer" is ten times the time at the usual size, so a ratio of 1 is linear.
Memory is the growth of a new process's peak resident size, which counts Arrow's buffers too. It
is measured on Linux only.
"""

import re
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.io import savemat
from sklearn.datasets import dump_svmlight_file

from benchmarks.harness import Row, best_time, duration, print_table
from labelgraph._base.types import Array, Matrix
from labelgraph.io import read_chunks, read_dataset

#: The usual size is about that of yeast when dense, and of bibtex when sparse.
DENSE_ROWS, DENSE_FEATURES, SPARSE_ROWS, SPARSE_FEATURES, LABELS = 2500, 100, 7500, 2000, 14
LEAST_RATIO = 0.7
_STATUS = Path("/proc/self/status")


def table(X: Array, Y: Array) -> Any:
    return pd.concat([pd.DataFrame(Y).add_prefix("y"), pd.DataFrame(X).add_prefix("x")], axis=1)


def write_arff(path: Path, X: Matrix, Y: Array) -> None:
    lines = [f"@relation 'generated: -C {LABELS}'"]
    lines += [f"@attribute y{j} {{0,1}}" for j in range(LABELS)]
    lines += [*(f"@attribute x{j} numeric" for j in range(X.shape[1])), "@data"]
    if sparse.issparse(X):
        rows = sparse.hstack([Y, X]).tolil()
        for places, values in zip(rows.rows, rows.data, strict=True):
            lines.append("{" + ",".join(map("{} {:g}".format, places, values)) + "}")
    else:
        lines.append(table(X, Y).to_csv(header=False, index=False))
    path.write_text("\n".join(lines))


def write_libsvm(path: Path, X: Matrix, Y: Array) -> None:
    dump_svmlight_file(X, Y, str(path), multilabel=True, zero_based=False)


def write_extreme(path: Path, X: Matrix, Y: Array) -> None:
    with path.open("wb") as stream:
        stream.write(b"%d %d %d\n" % (*X.shape, LABELS))
        dump_svmlight_file(X, Y, stream, multilabel=True)


def write_texts(path: Path, X: Matrix, Y: Array) -> None:
    texts = [" ".join(f"w{word}" for word in words) for words in X.tolil().rows]
    tags = ["|".join(map(str, np.flatnonzero(row))) for row in Y]
    pd.DataFrame({"text": texts, "tags": tags}).to_csv(path, index_label="id")


def table_writer(method: str, **options: Any) -> Callable[[Path, Array, Array], None]:
    return lambda path, X, Y: getattr(table(X, Y), method)(path, index=False, **options)


class Case(NamedTuple):
    job: str
    suffix: str
    write: Callable[[Path, Matrix, Array], None]
    is_sparse: bool = False
    labels: Any = None
    in_chunks: bool = False


CASES = [
    Case("ARFF, dense", "arff", write_arff),
    Case("ARFF, sparse", "arff", write_arff, is_sparse=True),
    Case("LIBSVM", "svm", write_libsvm, is_sparse=True),
    Case("Extreme Classification", "txt", write_extreme, is_sparse=True),
    Case("MATLAB", "mat", lambda path, X, Y: savemat(path, {"X": X, "Y": Y})),
    Case("CSV of numbers", "csv", table_writer("to_csv"), labels=LABELS),
    Case("CSV of numbers, in chunks", "csv", table_writer("to_csv"), labels=LABELS, in_chunks=True),
    Case("CSV, decimal commas", "csv", table_writer("to_csv", sep=";", decimal=","), labels=LABELS),
    Case("CSV of texts and tags", "csv", write_texts, is_sparse=True, labels="tags"),
    Case("Excel", "xlsx", table_writer("to_excel"), labels=LABELS),
    Case("Parquet", "parquet", table_writer("to_parquet"), labels=LABELS),
    Case(
        "JSON Lines", "jsonl", table_writer("to_json", orient="records", lines=True), labels=LABELS
    ),
]


def generate(is_sparse: bool, scale: float) -> tuple[Matrix, Array]:
    random = np.random.default_rng(0)
    n_rows = int(scale * (SPARSE_ROWS if is_sparse else DENSE_ROWS))
    Y = (random.random((n_rows, LABELS)) < 0.3).astype(np.int8)
    if not is_sparse:
        return random.normal(size=(n_rows, DENSE_FEATURES)).round(6), Y
    X = sparse.random(n_rows, SPARSE_FEATURES, 0.03, "csr", rng=random)
    return X.ceil(), Y


def read(path: Path, labels: Any, schema: Any) -> None:
    if schema is None:
        read_dataset(path, labels)
    else:
        for _ in read_chunks(path, schema, chunk_rows=DENSE_ROWS // 2):
            pass


def _megabytes(key: str) -> float:
    return int(re.findall(rf"{key}:\s*(\d+)", _STATUS.read_text())[0]) / 1000


def _growth(warm_up: Path, path: Path, labels: Any, schema: Any) -> float:
    read(warm_up, labels, schema)
    before = _megabytes("VmRSS")
    read(path, labels, schema)
    return _megabytes("VmHWM") - before


def peak_memory(*job: Any) -> str:
    if not _STATUS.exists():
        return "?"
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return f"{pool.submit(_growth, *job).result():.0f}"


def measure(cases: list[Case] = CASES, size: float = 1) -> Iterator[Row]:
    for case in cases:
        with tempfile.TemporaryDirectory() as folder:
            paths = [Path(folder, f"{name}.{case.suffix}") for name in ("tiny", "usual", "large")]
            for path, scale in zip(paths, (0.02, size, 10 * size), strict=True):
                X, Y = generate(case.is_sparse, scale)
                case.write(path, X, Y)
            dataset = read_dataset(paths[2], case.labels)
            np.testing.assert_array_equal(dataset.Y, Y)
            if case.labels != "tags":
                assert sparse.issparse(dataset.X) == case.is_sparse
                assert abs(dataset.X - X).max() < 1e-12
            options = case.labels, dataset.schema if case.in_chunks else None
            usual, large = (best_time(lambda p=p, o=options: read(p, *o), 2) for p in paths[1:])
            memory = [peak_memory(paths[0], path, *options) for path in paths[1:]]
            note = (
                f"{duration(usual)} at the usual size; peak {memory[0]} MB, then {memory[1]} MB "
                f"for a file of {paths[2].stat().st_size / 1e6:.0f} MB"
            )
            yield Row(f"read {case.job}, 10× the rows", large, 10 * usual, LEAST_RATIO, note)


if __name__ == "__main__":
    print_table(measure())
