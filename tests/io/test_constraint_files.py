import pytest

from labelgraph import AtLeast, AtMost, ExactlyOne, Excludes, Implies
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


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("at_least = ", "line 1|end of document"),
        ("requires = 1", "'requires' is not a constraint"),
        ('implies = ["ab", "cd"]', r"write implies = \[\["),
        ('implies = [["a", "b", "c"]]', "write implies"),
        ('implies = [["a", "zz"]]', "zz"),
        ("at_most = true", "write at_most"),
        ('at_most = {k = 1, label = ["a"]}', "write at_most"),
        ("at_least = 3\nat_most = 2", "AtLeast"),
    ],
)
def test_a_mistake_names_the_file_and_the_cause(text, message, tmp_path):
    with pytest.raises(ValueError, match=f"rules.toml: .*({message})"):
        read(text, tmp_path)
