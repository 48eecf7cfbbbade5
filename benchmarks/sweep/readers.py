"""Each reader on generated files, beside the plainest library call that parses the same file."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.io import loadmat, savemat
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from benchmarks.sweep.measuring import Job, Work
from benchmarks.sweep.workloads import Workload, generate
from labelgraph import read_chunks, read_dataset
from labelgraph._base.types import Array, Matrix

LABELS = 14
FILE_ROWS = (100, 1000, 10_000, 100_000)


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
    #: The yardstick, which neither checks nor converts anything.
    parse: Callable[[Path], object]
    labels: Any = None
    is_sparse: bool = False
    in_chunks: bool = False


def parse_arff(path: Path) -> object:
    import arff

    return arff.loads(text := path.read_text(), return_type=arff.COO if "\n{" in text else 0)


def parse_libsvm(path: Path, skip: int = 0) -> object:
    return load_svmlight_file(path, n_features=2001, multilabel=True, offset=skip)


COMMAS: dict[str, Any] = {"sep": ";", "decimal": ","}
LINES: dict[str, Any] = {"orient": "records", "lines": True}
CASES = [
    Case("ARFF, dense", "arff", write_arff, parse_arff),
    Case("ARFF, sparse", "arff", write_arff, parse_arff, is_sparse=True),
    Case("LIBSVM", "svm", write_libsvm, parse_libsvm, is_sparse=True),
    Case("Extreme Classification", "txt", write_extreme, partial(parse_libsvm, skip=1), None, True),
    Case("MATLAB", "mat", lambda path, X, Y: savemat(path, {"X": X, "Y": Y}), loadmat),
    Case("CSV of numbers", "csv", table_writer("to_csv"), pd.read_csv, LABELS),
    Case("CSV in chunks", "csv", table_writer("to_csv"), pd.read_csv, LABELS, in_chunks=True),
    Case(
        "CSV with decimal commas",
        "csv",
        table_writer("to_csv", **COMMAS),
        partial(pd.read_csv, **COMMAS),
        LABELS,
    ),
    Case("CSV of texts and tags", "csv", write_texts, pd.read_csv, "tags", is_sparse=True),
    Case("Excel", "xlsx", table_writer("to_excel"), pd.read_excel, LABELS),
    Case("Parquet", "parquet", table_writer("to_parquet"), pd.read_parquet, LABELS),
    Case(
        "JSON Lines",
        "jsonl",
        table_writer("to_json", **LINES),
        partial(pd.read_json, **LINES),
        LABELS,
    ),
]


def contents(case: Case, n_rows: int) -> Workload:
    if case.is_sparse:
        return generate(n_rows, 2000, LABELS, nonzeros=60)
    X, Y = generate(n_rows, 100, LABELS)
    return Workload(X.round(6), Y)


def written(case: Case, folder: Path, n_rows: int) -> Path:
    """Return the case's file of so many rows, writing it if that has not been done."""
    path = folder / f"{CASES.index(case)}-{n_rows}.{case.suffix}"
    if not path.exists():
        case.write(path, *contents(case, n_rows))
    return path


def _read(case: Case, folder: Path, n_rows: int) -> Work:
    path = written(case, folder, n_rows)
    dataset, (X, Y) = read_dataset(path, case.labels), contents(case, n_rows)
    assert dataset.Y.sum() == Y.sum()
    assert case.labels == "tags" or abs(dataset.X.sum() / X.sum() - 1) < 1e-6
    if case.in_chunks:
        return lambda: sum(1 for _ in read_chunks(path, dataset.schema))
    return partial(read_dataset, path, case.labels)


def _parse(case: Case, folder: Path, n_rows: int) -> Work:
    return partial(case.parse, written(case, folder, n_rows))


def reader_jobs(folder: Path) -> Iterator[Job]:
    for case in CASES:
        ours, yardstick = partial(_read, case, folder), partial(_parse, case, folder)
        data = f"{'sparse' if case.is_sparse else 'dense'}, {LABELS} labels"
        yield Job("reader", case.job, data, ours, yardstick, FILE_ROWS)
