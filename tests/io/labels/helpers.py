"""Writing label sets into small files, reading them back, and following an error's advice."""

import ast
import csv
import json
import re

import numpy as np
import pytest

from labelgraph.io import DataFileError, read_dataset

SETS = [
    ["rye"],
    ["rye", "salt"],
    ["oat milk"],
    ["oat milk", "yeast"],
    ["salt", "yeast"],
    ["oat milk", "rye"],
    ["salt"],
    ["oat milk", "rye", "salt"],
    ["yeast"],
    ["oat milk", "salt"],
    ["rye", "yeast"],
    ["oat milk"],
]
NAMES = ["oat milk", "rye", "salt", "yeast"]
_STRING = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ADVICE = re.compile(rf"\b([a-z_]+)=({_STRING}|[\[{{](?:{_STRING}|[^'\"\]}}])*[\]}}]|[\d.]*\d)")


def note(row):
    return f"the baker wrote note number {row} today"


def table(folder, columns, name="t.csv", notes=True):
    """Write a CSV file of ids, notes and the given columns."""
    n_rows = len(next(iter(columns.values())))
    ids = columns.get("id", range(100, 100 + n_rows))
    columns = {"id": ids} | ({"note": list(map(note, ids))} if notes else {}) | columns
    with (folder / name).open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows([list(columns), *zip(*columns.values(), strict=True)])
    return folder / name


def json_lines(folder, records, name="t.jsonl"):
    lines = (json.dumps({"text": note(row)} | record) for row, record in enumerate(records))
    (folder / name).write_text("\n".join(lines))
    return folder / name


def flags(sets, yes=1, no=0, names=NAMES):
    return {name: [yes if name in tags else no for tags in sets] for name in names}


def sets_of(data):
    """Each row's labels, or None if none of them is known."""
    names = np.array(data.label_names, object)
    return [None if np.isnan(y).all() else sorted(names[y == 1]) for y in data.Y.astype(float)]


def advice(path, *args, **options):
    """Return the message with which a file is refused, and each keyword that it advises."""
    with pytest.raises(DataFileError) as caught:
        read_dataset(path, *args, **options)
    message = str(caught.value)
    found = _ADVICE.findall(message.replace(": …", ": ..."))
    return message, [{name: ast.literal_eval(value)} for name, value in found]
