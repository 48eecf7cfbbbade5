"""Random label sets with awkward names come back unchanged from every convention and layout."""

import json
import re

import numpy as np
import pytest

from labelgraph.io import DataFileError, read_dataset
from labelgraph.io.labels.tag_sets import joiner
from tests.io.labels.helpers import flags, sets_of, table

WORDS = [
    "c++",
    "c#",
    ".net",
    "naïve",
    "日本語",
    "sci-fi",
    "a/b",
    "007",
    "1.10",
    "x_y",
    "it's",
    "R&B",
]
PHRASES = ["new york", "Brakes (pads, discs)", "rock 'n' roll", "R&amp;B", '12" single', "50%"]
#: Only a convention that quotes its tags can hold these.
ANYTHING = ["a, b", "a|b", "a;b", 'say "hi"', "back\\slash", "[x]", "{y", "None", 'it\'s "both"']
SPOILERS = [
    lambda cell: cell[: len(cell) // 2],
    lambda cell: cell[1:],
    lambda cell: cell + "; new york",
    lambda cell: cell + "|c++",
    lambda cell: cell + ", naïve",
    lambda cell: "#REF!",
    lambda cell: "['c++', 'c#']",
    lambda cell: "ask the baker (later",
]


def postgres(tags):
    def item(tag):
        is_bare = not re.search(r'[\s{},"\\]', tag)
        return tag if is_bare else '"' + re.sub(r'(["\\])', r"\\\1", tag) + '"'

    return "{" + ",".join(map(item, tags)) + "}"


def in_one_column(spell):
    return lambda sets, names: ({"tags": list(map(spell, sets))}, "tags")


def in_slots(sets, names):
    return {f"tag{k}": [[*tags, *[""] * 6][k] for tags in sets] for k in range(6)}, -6


def in_lines(sets, names):
    lines = [(row, tag) for row, tags in enumerate(sets) for tag in tags or [""]]
    return {"id": [row for row, _ in lines], "tag": [tag for _, tag in lines]}, "tag"


PLAIN, QUOTED = WORDS + PHRASES, WORDS + PHRASES + ANYTHING
LAYOUTS = {
    "commas": (in_one_column(", ".join), PLAIN),
    "semicolons": (in_one_column(";".join), [*PLAIN, "Doe, Jane"]),
    "bars": (in_one_column("|".join), [*PLAIN, "Doe, Jane"]),
    "JSON": (in_one_column(json.dumps), QUOTED),
    "Python": (in_one_column(str), QUOTED),
    "NumPy": (in_one_column(lambda tags: str(np.array(tags, str))), QUOTED),
    "R": (in_one_column(lambda tags: f"c({json.dumps(tags, ensure_ascii=False)[1:-1]})"), QUOTED),
    "Postgres": (in_one_column(postgres), QUOTED),
    "unquoted": (in_one_column(lambda tags: f"[{', '.join(tags)}]"), PLAIN),
    "angles": (in_one_column(lambda tags: "".join(f"<{tag}>" for tag in tags)), QUOTED),
    "hashtags": (in_one_column(" ".join), [f"#{word}" for word in WORDS]),
    "objects": (in_one_column(lambda tags: json.dumps([{"name": tag} for tag in tags])), QUOTED),
    "flags": (in_one_column(lambda tags: json.dumps(dict.fromkeys(tags, True))), QUOTED),
    "predict": (
        lambda sets, names: in_one_column(joiner(names))(sets, names),
        [*PLAIN, "a|b", "[x]"],
    ),
    "marks": (lambda sets, names: (flags(sets, "x", "", names), names), QUOTED),
    "slots": (in_slots, [*PLAIN, "Doe, Jane"]),
    "long": (in_lines, [*PLAIN, "Doe, Jane"]),
}


def check(folder, layout, seed):
    rng = np.random.default_rng([seed, list(LAYOUTS).index(layout)])
    spread, pool = LAYOUTS[layout]
    names = rng.choice(pool, 6, replace=False).tolist()
    sets = [
        [name for name in rng.permutation(names).tolist() if rng.random() < 0.3] for _ in range(40)
    ]
    columns, labels = spread(sets, names)
    expected = list(map(sorted, sets))
    assert sets_of(read_dataset(table(folder, columns), labels)) == expected

    column = list(columns.values())[-1]
    at = int(rng.integers(len(column)))
    column[at] = SPOILERS[rng.integers(len(SPOILERS))](column[at])
    try:
        found = sets_of(read_dataset(table(folder, columns), labels))
    except DataFileError as error:
        line = at + 2 + sum(cell.count("\n") for cell in column[:at])
        assert f"line {line}," in str(error)
    else:
        row = columns.get("id", range(40))[at]
        assert found[:row] + found[row + 1 :] == expected[:row] + expected[row + 1 :]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_sets_come_back_and_a_spoilt_cell_harms_no_other_row(tmp_path, layout):
    for seed in range(3):
        check(tmp_path, layout, seed)
