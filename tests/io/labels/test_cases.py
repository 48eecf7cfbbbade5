"""The small files of ``$LABELGRAPH_DATA/cases``, each against its expected rows."""

import json
import os
from pathlib import Path

import pytest

from labelgraph.io import read_dataset
from tests.io.labels.helpers import advice, sets_of

FOLDER = Path(os.environ.get("LABELGRAPH_DATA", ""), "cases")
CASES = json.loads((FOLDER / "expected.json").read_bytes()) if FOLDER.is_dir() else {}
REFUSED = {
    "space_tags.csv",
    "doccano_hash.csv",
    "vote_shares.csv",
    "minus_one_unscored.csv",
    "blank_means_no.csv",
    "numbers_from_one.csv",
    "one_stray_zero.csv",
}


@pytest.mark.skipif(not CASES, reason="LABELGRAPH_DATA is not set")
@pytest.mark.parametrize("name", CASES or [None])
def test_a_case_is_read_at_once_or_by_the_first_advice(name):
    case, path = CASES[name], FOLDER / name
    keywords = case["keywords"]
    if name in REFUSED:
        assert case["outcome"] == "read or refuse"
        keywords = keywords | advice(path, **keywords)[1][0]
    data = read_dataset(path, **keywords)
    assert [row and [tag.lstrip("#") for tag in row] for row in sets_of(data)] == case["rows"]
    assert set(data.feature_names).isdisjoint(case.get("not_features", ()))
    second = keywords["labels"] if name == "split_features.csv" else None
    assert sets_of(read_dataset(path, second, like=json.loads(json.dumps(data.schema)))) == sets_of(
        data
    )
