import ast
import re
from pathlib import Path

import pytest

import labelgraph
from labelgraph._base.keywords import keyword, keywords_spelled
from labelgraph.cli.advice import as_option
from labelgraph.io.formats.registry import FORMATS


@pytest.mark.parametrize(
    ("arguments", "in_python", "as_options"),
    [
        (["count_from"], "count_from", "--count-from"),
        (["labels", ["a b", "c"]], "labels=['a b', 'c']", "--labels 'a b' c"),
        (["label_values", {"-1": None}], "label_values={'-1': None}", "--label-values -1=unknown"),
        (["label_values", {"ja": ...}], "label_values={'ja': …}", "--label-values ja=…"),
        (["tag_separator", "-"], "tag_separator='-'", "--tag-separator=-"),
    ],
)
def test_a_keyword_is_spelled_for_its_reader(arguments, in_python, as_options):
    with keywords_spelled(as_option):
        assert keyword(*arguments) == as_options
    assert keyword(*arguments) == in_python


def test_a_name_in_the_file_is_not_taken_for_a_keyword(run):
    Path("t.csv").write_text("x,all label_names\n1,a|b\n2,a\n")
    assert "'all label_names'" in run("inspect t.csv --labels genre", 1)


def test_no_message_of_a_reader_spells_a_keyword_itself():
    plain = "labels|encoding|decimal|separator|sheet|columns|kinds|format"
    joined = "tag_separator|label_names|label_values|label_threshold|count_from|day_first"
    spelled = re.compile(rf"\b[Ss]et ({plain})\b|\b({plain})=| ({joined})\b|\b({joined})[ =]")
    package, found = Path(labelgraph.__file__).parent, []
    for file in (file for part in ("io", "workflows") for file in (package / part).rglob("*.py")):
        nodes = list(ast.walk(ast.parse(file.read_text(encoding="utf-8"))))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        texts = (n for n in nodes if isinstance(n, ast.Constant) and n not in docstrings)
        found += [f"{file.name}:{n.lineno}" for n in texts if spelled.search(str(n.value))]
    assert not found, "Write keyword(name, value) there, so that the command line shows an option."


def test_the_help_names_every_format(run):
    words = re.findall(r"\w+", run("fit --help"))
    assert set(FORMATS) <= set(words)
