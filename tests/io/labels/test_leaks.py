"""Columns that restate the labels are no features. Columns that predict them are."""

import json

import numpy as np
import pytest

from labelgraph.io import read_dataset
from tests.io.files import kinds
from tests.io.labels.helpers import NAMES, flags, table

RNG = np.random.default_rng(0)
Y = RNG.random((80, 4)) < 0.4
SETS = [[name for name, is_on in zip(NAMES, y, strict=True) if is_on] for y in Y]
TAGS = {"tags": list(map("|".join, SETS))}
NEARLY = np.where(np.arange(80) % 40 == 7, ~Y[:, 1], Y[:, 1]).astype(int)

RESTATING = {
    "marks": flags(SETS, "x", ""),
    "prefixed": {f"isTag_{name}": column for name, column in flags(SETS, True, False).items()},
    "numbered": {f"y{k}": column for k, column in enumerate(Y.T.astype(int))},
    "numbered, with one correction": {f"y{k}": NEARLY if k == 1 else 1 * Y[:, k] for k in range(4)},
    "one copy, negated": {"free": (~Y[:, 1]).astype(int)},
    "a stale copy": {"rye": NEARLY},
    "a copy with a slip": {"rye": ["about 1", "", *Y[2:, 1].astype(int)]},
    "whether there is none": {"clean": (~Y.any(axis=1)).astype(int)},
    "a list": {"raw": list(map(str, SETS))},
    "a longer list": {"raw": [", ".join([*tags, f"k{row}"]) for row, tags in enumerate(SETS)]},
    "label numbers": {"codes": [" ".join(map(str, np.flatnonzero(y))) for y in Y]},
    "a vector": {"hot": [str(y.astype(float)) for y in Y]},
    "an object": {"cats": [json.dumps({n: n in tags for n in NAMES}) for tags in SETS]},
    "the first tag": {"main": [[*tags, ""][0] for tags in SETS]},
    "a list with other marks": {"raw": list(map(" / ".join, SETS))},
    "a list with spaces": {"raw": list(map(" ".join, SETS))},
    "a family with one correction": {
        f"has_{name}": NEARLY if name == "rye" else column for name, column in flags(SETS).items()
    },
    "votes": {name: Y[:, k] * RNG.integers(3, 6, 80) for k, name in enumerate(NAMES)},
    "shares": flags(SETS, 0.9, 0.1),
    "slots of numbers": {
        f"n{k}": [[*np.flatnonzero(y), *[""] * 4][k] for y in Y] for k in range(4)
    },
    "a code for each set": {"combination": Y @ [1, 2, 4, 8]},
    "their number": {"n": Y.sum(axis=1)},
}
PREDICTIVE = {
    "a flag that is nearly always right": {"dark_crust": NEARLY, "mentions_rye": NEARLY},
    "a family that is nearly always right": {
        f"mentions_{name}": Y[:, k] ^ (np.arange(80) % 10 == k) for k, name in enumerate(NAMES)
    },
    "a number that separates": {"rye": Y[:, 1] + RNG.random(80) / 2},
    "a text that names them": {"story": [" and ".join(["it has flour", *tags]) for tags in SETS]},
    "another model's guesses": {
        "guess": [[*tags[1:], NAMES[row % 4]][0] for row, tags in enumerate(SETS)]
    },
}


@pytest.mark.parametrize("case", RESTATING)
def test_a_restatement_is_left_out_unless_its_kind_is_stated(tmp_path, case):
    path = table(tmp_path, TAGS | RESTATING[case])
    data = read_dataset(path, "tags")
    assert data.feature_names == ("note",)
    first = next(iter(RESTATING[case]))
    assert kinds(data)[first] == "restated"
    assert first in read_dataset(path, "tags", kinds={first: "category"}).feature_names


def test_a_column_of_tags_restates_label_columns(tmp_path):
    assert read_dataset(table(tmp_path, TAGS | flags(SETS)), -4).feature_names == ("note",)
    data = read_dataset(table(tmp_path, TAGS | flags(SETS)), ["rye", "salt"])
    assert data.feature_names == ("note", "oat milk", "yeast")


def test_tags_restate_prefixed_columns_for_some_of_them(tmp_path):
    common = {f"grain_{name}": flags(SETS)[name] for name in NAMES[:2]}
    assert read_dataset(table(tmp_path, TAGS | common), -2).feature_names == ("note",)


def test_copies_of_tags_that_are_partly_missing(tmp_path):
    columns = {f"has_{name}": column for name, column in flags(SETS).items()}
    path = table(tmp_path, {"tags": [""] * 10 + TAGS["tags"][10:]} | columns)
    assert read_dataset(path, "tags").feature_names == ("note",)


def test_names_that_differ_only_in_their_signs(tmp_path):
    names = dict(zip(NAMES, ["C", "C++", "C#", "Go"], strict=True))
    sets = [[names[tag] for tag in tags] for tags in SETS]
    columns = {"tags": list(map("|".join, sets)), "main": [[*tags, ""][0] for tags in sets]}
    assert read_dataset(table(tmp_path, columns), "tags").feature_names == ("note",)


@pytest.mark.parametrize("case", PREDICTIVE)
def test_a_predictive_feature_stays(tmp_path, case):
    data = read_dataset(table(tmp_path, TAGS | PREDICTIVE[case]), "tags")
    assert data.feature_names == ("note", *PREDICTIVE[case])
