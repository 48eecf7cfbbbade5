from itertools import product

import numpy as np
import pytest

from labelgraph import AtLeast, AtMost, ExactlyOne, Excludes, Implies, LabelGraph, Potentials, infer
from labelgraph.io.constraint_files import read_constraints


def read(text, tmp_path):
    (tmp_path / "rules.toml").write_text(text)
    return read_constraints(tmp_path / "rules.toml", [*"abcd"])


def test_every_rule(tmp_path):
    text = """
        implies = [["a", "b"], ["c", "d"]]
        excludes = [["a", "c", "d"]]
        exactly_one = [["b", "d"]]
        at_least = 1
        [[at_most]]
        k = 1
        labels = ["a", "d"]
    """
    assert read(text, tmp_path) == [
        *(Implies("a", "b"), Implies("c", "d"), Excludes("a", "c", "d")),
        *(ExactlyOne(["b", "d"]), AtLeast(1), AtMost(1, ["a", "d"])),
    ]


def test_a_label_may_need_one_of_several(tmp_path):
    text = """implies = [
        ["a", "b"], {if = "c", any_of = ["a", "d"]}, {if = ["b", "d"], any_of = ["a", "c"]},
    ]"""
    constraints = read(text, tmp_path)
    blank = Potentials(LabelGraph.independent([*"abcd"]), np.zeros((1, 4)))
    sets, probabilities = infer(blank, constraints=constraints).top_k(16)
    assert set(map(tuple, sets[probabilities > 0].tolist())) == {
        (a, b, c, d)
        for a, b, c, d in product((0, 1), repeat=4)
        if a <= b and c <= a + d and b * d <= a + c
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("at_least = ", "line 1|end of document"),
        ("requires = 1", "'requires' is not a constraint"),
        ('implies = ["ab", "cd"]', r"write implies = \[\["),
        ('implies = [["a", "b", "c"]]', "write implies"),
        ('implies = [["a", "zz"]]', "zz"),
        ('implies = [{if = "a", any_of = "b"}]', "write implies"),
        ('implies = [{if = "a", then = ["b"]}]', "write implies"),
        ('implies = [{if = "a", any_of = ["b", "zz"]}]', "zz"),
        ('implies = [{if = "a", any_of = ["b"]}]\nexactly_one = [["a"]]\nat_most = 1', "Implies"),
        ("at_most = true", "write at_most"),
        ('at_most = {k = 1, label = ["a"]}', "write at_most"),
        ("at_least = 3\nat_most = 2", "AtLeast"),
    ],
)
def test_a_mistake_names_the_file_and_the_cause(text, message, tmp_path):
    with pytest.raises(ValueError, match=f"rules.toml: .*({message})"):
        read(text, tmp_path)
