"""Reading each shape of labels, at two sizes: ``python -m benchmarks.label_shapes [rows]``.

The larger file has ten times the rows and, where tags are listed, ten times the tags. The real
sets in ``$LABELGRAPH_DATA/text`` are then read as CSV files of texts and tags, against pandas.
"""

import json
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.harness import best_time, duration, hardware
from benchmarks.sweep.readers import CASES, written
from labelgraph import read_dataset

Sets = list[list[str]]
#: Writes the rows and their sets into a folder, and returns the arguments of ``read_dataset``.
Shape = Callable[[Path, Any, Sets], tuple[Any, Any]]
FEW_LABELS, SLOTS = 20, 4
MOST_TIMES_PANDAS, MOST_REAL_ROWS = 10, 20_000


def in_cells(spell: Callable[[list[str]], Any], labels: str = "tags", form: str = "csv") -> Shape:
    def write(folder: Path, rows: Any, sets: Sets) -> tuple[Any, Any]:
        table, path = rows.assign(tags=list(map(spell, sets))), folder / f"t.{form}"
        if form == "csv":
            table.to_csv(path, index=False)
        else:
            table.to_json(path, orient="records", lines=form == "jsonl")
        return path, labels

    return write


def marks(sets: Sets) -> Any:
    return pd.Series(map("|".join, sets)).str.get_dummies().replace({0: "", 1: "x"})


def in_marks(folder: Path, rows: Any, sets: Sets) -> tuple[Any, Any]:
    rows.join(marks(sets)).to_csv(folder / "t.csv", index=False)
    return folder / "t.csv", -FEW_LABELS


def twice(folder: Path, rows: Any, sets: Sets) -> tuple[Any, Any]:
    return in_cells("|".join)(folder, rows.join(marks(sets)), sets)


def in_slots(folder: Path, rows: Any, sets: Sets) -> tuple[Any, Any]:
    slots = pd.DataFrame([[*tags, *[""] * SLOTS][:SLOTS] for tags in sets])
    rows.join(slots.add_prefix("tag")).to_csv(folder / "t.csv", index=False)
    return folder / "t.csv", -SLOTS


def in_lines(folder: Path, rows: Any, sets: Sets) -> tuple[Any, Any]:
    rows.assign(tag=sets).explode("tag").to_csv(folder / "t.csv", index=False)
    return folder / "t.csv", "tag"


def in_second_file(folder: Path, rows: Any, sets: Sets) -> tuple[Any, Any]:
    rows[::-1].to_csv(folder / "rows.csv", index=False)
    return folder / "rows.csv", in_cells("|".join)(folder, rows[["id"]], sets)[0]


def in_two_files(folder: Path, rows: Any, sets: Sets) -> tuple[Any, Any]:
    table, paths = rows.assign(tags=list(map("|".join, sets))), [folder / "a.csv", folder / "b.csv"]
    for half, path in enumerate(paths):
        table[half::2].to_csv(path, index=False)
    return paths, "tags"


def in_parts(folder: Path, rows: Any, sets: Sets) -> tuple[Any, Any]:
    rows.assign(tags=sets, part=rows["id"] % 4).to_parquet(folder, partition_cols=["part"])
    return folder, "tags"


def as_fasttext(folder: Path, rows: Any, sets: Sets) -> tuple[Any, Any]:
    starts = ["".join(f"__label__{tag} " for tag in tags) for tags in sets]
    (folder / "t.txt").write_text("\n".join(starts + rows["text"]))
    return folder / "t.txt", None


def annotated(tags: list[str]) -> Any:
    return [{"id": 1, "result": [{"type": "choices", "value": {"choices": tags}}]}]


MANY_LABELS: dict[str, Shape] = {
    "a, b": in_cells(", ".join),
    "a (x, y), b": in_cells(lambda tags: ", ".join(f"{tag} (x, y)" for tag in tags)),
    "Python lists": in_cells(str),
    "NumPy arrays": in_cells(lambda tags: "['" + "' '".join(tags) + "']"),
    "Postgres arrays": in_cells(lambda tags: "{" + ",".join(tags) + "}"),
    "R vectors": in_cells(lambda tags: f"c({json.dumps(tags)[1:-1]})"),
    "<a><b>": in_cells(lambda tags: "<" + "><".join(tags) + ">"),
    "hashtags": in_cells(lambda tags: "#" + " #".join(tags)),
    "objects in a cell": in_cells(lambda tags: json.dumps([{"name": tag} for tag in tags])),
    "a path, in a JSON array": in_cells(annotated, "tags.result.value.choices", "json"),
    "slots": in_slots,
    "a long table": in_lines,
    "a second file": in_second_file,
    "two files": in_two_files,
    "a folder of Parquet parts": in_parts,
    "fastText": as_fasttext,
}
FIXED_LABELS: dict[str, Shape] = {
    "marks": in_marks,
    "objects of flags": in_cells(lambda tags: dict.fromkeys(tags, True), form="jsonl"),
    "tags, restated as marks": twice,
}


def time_shape(shape: Shape, n_rows: int, n_labels: int) -> float:
    rng = np.random.default_rng(0)
    drawn = rng.integers(n_labels, size=(n_rows, SLOTS)).tolist()
    sizes = rng.integers(1, SLOTS + 1, n_rows)
    sets = [[f"tag{k}" for k in sorted(set(row[:n]))] for row, n in zip(drawn, sizes, strict=True)]
    texts = [
        f"this is the text of row {row}, in a dozen or so plain words" for row in range(n_rows)
    ]
    with TemporaryDirectory() as folder:
        arguments = shape(Path(folder), pd.DataFrame({"id": range(n_rows), "text": texts}), sets)
        assert read_dataset(*arguments).Y.sum() == sum(map(len, sets))
        return best_time(partial(read_dataset, *arguments), repeats=2)


def compare(name: str, path: Path) -> None:
    ours = best_time(partial(read_dataset, path, "tags"))
    bare = best_time(partial(pd.read_csv, path))
    met = "yes" if ours <= MOST_TIMES_PANDAS * bare else "**no**"
    times = f"{duration(ours)} | {duration(bare)} | {ours / bare:.1f}×"
    print(f"| {name} | {times} | {MOST_TIMES_PANDAS}× | {met} |")


def main(n_rows: int = 10_000) -> None:
    print(hardware())
    print(f"\n| shape | {n_rows:,} rows | {10 * n_rows:,} rows | growth |\n{'|---' * 4}|")
    for name, shape in (MANY_LABELS | FIXED_LABELS).items():
        counts = (100, 1000) if name in MANY_LABELS else (FEW_LABELS, FEW_LABELS)
        small, large = map(partial(time_shape, shape), (n_rows, 10 * n_rows), counts)
        print(
            f"| {name} | {duration(small)} | {duration(large)} | {large / small:.1f}× |", flush=True
        )

    case = next(case for case in CASES if case.labels == "tags")
    print(f"\n| {case.job} | ours | pandas | ratio | at most | met |\n{'|---' * 6}|")
    with TemporaryDirectory() as folder:
        for size in n_rows, 10 * n_rows:
            compare(f"{size:,} rows", written(case, Path(folder), size))
        for path in sorted(Path(os.environ.get("LABELGRAPH_DATA", ""), "text").glob("*.parquet")):
            table, copy = pd.read_parquet(path)[:MOST_REAL_ROWS], Path(folder, "real.csv")
            table[["text"]].assign(tags=table["tags"].map("|".join)).to_csv(copy, index=False)
            compare(f"{path.stem}, {len(table):,} rows", copy)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
