import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

from labelgraph import Excludes, Implies, read_constraints, read_dataset, suggest_constraints
from labelgraph.labels.regularities import _lower_tail


def planted(n=2000):
    rng = np.random.default_rng(0)
    Y = pd.DataFrame(rng.random((n, 8)) < 0.25).add_prefix("noise")
    world, colour = rng.integers(3, size=n), rng.integers(4, size=n)
    Y["animal"], Y["plant"] = world == 0, world == 1
    Y["cat"] = Y["animal"] & (rng.random(n) < 0.5)
    Y["lion"] = Y["cat"] & (rng.random(n) < 0.4)
    Y["red"], Y["green"], Y["blue"] = colour == 0, colour == 1, colour == 2
    Y["car"] = Y["auto"] = Y["automobile"] = rng.random(n) < 0.1
    Y["film"] = rng.random(n) < 0.3
    Y["movie"] = Y["film"] ^ (rng.random(n) < 0.02)
    return Y.astype(float)


def statements(table):
    return sorted((line.kind, *sorted([line.label, *line.others])) for line in table.itertuples())


@pytest.mark.parametrize("unknown", [0, 0.2])
def test_what_was_planted_is_found_once_and_nothing_else(unknown):
    Y = planted()
    Y = Y.mask(np.random.default_rng(1).random(Y.shape) < unknown)
    table = suggest_constraints(Y)
    first, second, *rest = statements(table)
    assert first[0] == second[0] and {*first[1:], *second[1:]} == {"car", "auto", "automobile"}
    assert rest == [
        ("duplicates", "film", "movie"),
        ("excludes", "animal", "plant"),
        ("exclusive", "blue", "green", "red"),
        ("implies", "animal", "cat"),
        ("implies", "cat", "lion"),
    ]
    lines = table.set_index("label")
    assert lines.loc["lion", "constraints"] == [Implies("lion", "cat")]
    assert lines.loc["lion", "support"] == ((Y["lion"] == 1) & Y["cat"].notna()).sum()
    assert lines.loc["film", "exceptions"] == (Y["film"] + Y["movie"] == 1).sum()
    assert lines.loc["film", "constraints"] == []


def test_wrong_tags_need_a_tolerance():
    Y = planted()
    Y.loc[Y.index[Y["lion"] == 1][:3], "cat"] = 0
    line = ("implies", "cat", "lion")
    assert line not in statements(suggest_constraints(Y))
    assert line in statements(suggest_constraints(Y, tolerance=0.03))


def test_what_a_file_s_taxonomy_states_is_not_suggested(tmp_path):
    tags = ["pet/cat|fur", "pet/fish", "fur", "car", "car"] * 40
    pd.DataFrame({"tags": tags}).to_csv(tmp_path / "pets.csv", index_label="id")
    data = read_dataset(tmp_path / "pets.csv", labels="tags", path_separator="/")
    stated, bare = (statements(suggest_constraints(Y)) for Y in (data, data.Y_frame))
    assert ("implies", "fur", "pet/cat") in stated
    assert set(bare) - set(stated) == {("implies", "pet", f"pet/{own}") for own in ("cat", "fish")}


def test_independent_labels_suggest_nothing():
    rng = np.random.default_rng(0)
    for rates in np.geomspace(0.002, 0.999, 150), np.full(300, 0.02), np.full(10, 0.99):
        Y = rng.random((800, len(rates))) < rates
        assert suggest_constraints(Y, tolerance=0.05).empty


@pytest.mark.parametrize("sizes", [[1.0], [0.98, 0.02], [0.8, 0.15, 0.05]])
def test_labels_that_only_compete_for_a_row_s_few_places_exclude_nothing(sizes):
    rng = np.random.default_rng(0)
    ranks = (rng.exponential(size=(5000, 15)) * np.arange(1, 16)).argsort(axis=1).argsort(axis=1)
    Y = ranks <= rng.choice(len(sizes), (5000, 1), p=sizes)
    assert suggest_constraints(Y, tolerance=0.02).empty


def test_exclusions_are_found_among_rows_of_one_size_and_for_a_label_that_stands_alone():
    rng = np.random.default_rng(0)
    Y = np.hstack([np.eye(3)[rng.integers(3, size=600)] for _ in range(2)])
    assert statements(suggest_constraints(Y)) == [("exclusive", 0, 1, 2), ("exclusive", 3, 4, 5)]
    Y = rng.random((2000, 5)) < 0.25
    table = suggest_constraints(np.c_[Y, ~Y.any(axis=1)])
    assert statements(table) == [("excludes", 0, 1, 2, 3, 4, 5)] and table["label"][0] == 5


def test_p_values_are_fisher_s_or_slightly_more():
    tables = np.array([[0, 12, 30, 9], [1, 40, 25, 60], [4, 90, 70, 100], [9, 9, 9, 9]], float)
    exact = np.array([stats.fisher_exact(t.reshape(2, 2), "less").pvalue for t in tables])
    found = _lower_tail(*tables.T)
    np.testing.assert_allclose(found[:3], exact[:3], rtol=0.01)
    assert (found >= exact * (1 - 1e-9)).all()


def test_35_000_labels_need_little_memory():
    rng, n = np.random.default_rng(0), 40_000
    rows, columns = np.arange(n).repeat(5), (34_998 * rng.random(5 * n) ** 2).astype(int)
    rows, columns = np.r_[rows, :30, :90], np.r_[columns, [34_998] * 30, [34_999] * 90]
    Y = sparse.csr_array((np.ones(len(rows)), (rows, columns))) > 0
    tracemalloc.start()
    table = suggest_constraints(Y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert table["constraints"].sum() == [Implies(34_998, 34_999)] and peak < 30e6


def test_the_file_is_read_back_whatever_the_names(tmp_path):
    odd = {"cat": 'c"a\\t\n]#', "red": "красный 🟥\x7f", "film": "\nat_most = 0"}
    Y, path = planted().rename(columns=odd), tmp_path / "found.toml"
    table = suggest_constraints(Y, path=path)
    assert read_constraints(path, list(Y)) == table["constraints"].sum()
    assert Excludes in map(type, read_constraints(path))
    assert suggest_constraints([["a"], ["b"]], path=path).empty and read_constraints(path) == []


@pytest.mark.parametrize(
    "wrong", [{"min_support": 0}, {"tolerance": 5}, {"alpha": 0}, {"path": "toml.csv"}]
)
def test_a_wrong_option_is_named(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong)).replace("path", r"\.toml")):
        suggest_constraints([["a"], ["b"]], **wrong)


def test_a_line_of_several_pairs_says_that_its_exceptions_are_the_worst_pair_s(tmp_path):
    tags = [["none"]] * 300 + [["a", "b"], ["a"], ["b"], []] * 100 + [["none", "a"]] * 3
    suggest_constraints(tags, tolerance=0.05, path=tmp_path / "found.toml")
    assert "at least 200 rows; at most 3 exceptions" in (tmp_path / "found.toml").read_text()
