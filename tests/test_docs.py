"""The manual is true: its snippets and examples run, its links lead somewhere, its API is fresh."""

import os
import re
import runpy
import shlex
from pathlib import Path

import pytest

import labelgraph
from labelgraph.cli.arguments import make_parser

ROOT = Path(__file__).parent.parent
DATA = os.environ.get("LABELGRAPH_DATA") and Path(os.environ["LABELGRAPH_DATA"]).resolve()
API = ROOT / "docs" / "api.md"
NUMBER = r"-?\d+\.?\d*"
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def blocks(page, language):
    pattern = rf"^```{language}\n(.*?)^```"
    return re.findall(pattern, page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def snippets(page):
    return blocks(page, "python")


def wording(output):
    return re.sub(rf"{NUMBER}|\s", "", output)


def numbers(output):
    return [float(number) for number in re.findall(NUMBER, output)]


def anchors(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.DOTALL | re.MULTILINE)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")


@pytest.mark.parametrize("page", list(filter(snippets, PAGES)), ids=lambda page: page.stem)
def test_snippets_run_and_print_what_the_page_shows(page):
    if "import torch" in "".join(snippets(page)):
        pytest.importorskip("torch")
    for snippet, printed in runpy.run_path(str(ROOT / "docs" / "make_guides.py"))["run"](page):
        shown, advice = snippet["shown"], "Run: python docs/make_guides.py"
        assert wording(printed) == wording(shown), advice
        # Fitted numbers move a little between processors and library versions.
        assert numbers(printed) == pytest.approx(numbers(shown), rel=0.1, abs=0.06), advice


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_no_snippet_escapes(page):
    """An indented fence, or one marked "py" or not at all, would never be run."""
    text = page.read_text("utf-8")
    openings = re.findall(r"^.*(?:```|~~~).*", text, re.MULTILINE)[::2]
    assert set(openings) <= {"```python", "```sh", "```toml", "```text"}
    assert not re.search(r"^\s*>>> ", text, re.MULTILINE)


def test_the_readmes_commands_parse():
    commands = re.findall(r"\blabelgraph (.*)", "".join(blocks(PAGES[0], "sh")))
    parsed = [make_parser().parse_args(shlex.split(command)).command for command in commands]
    assert parsed == ["demo", "fit", "predict"]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)\s]+)", page.read_text("utf-8"))
    assert [link for link in links if not leads_somewhere(page, link)] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [
        page for page in PAGES[1:] if f"({page.relative_to(ROOT).as_posix()})" not in readme
    ] == []


def test_the_api_reference_is_fresh():
    fresh = runpy.run_path(str(ROOT / "docs" / "make_api.py"))["page"]()
    assert API.read_text("utf-8") == fresh, "Run: python docs/make_api.py"


def test_the_api_reference_has_every_public_name():
    listed = set(re.findall(r"^\| `([\w.]+)", API.read_text("utf-8"), re.MULTILINE))
    modules = {"metrics", "plot"}
    assert set(labelgraph.__all__) - listed == modules
    for module in modules:
        for name in getattr(labelgraph, module).__all__:
            assert {name, f"{module}.{name}"} & listed


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_examples_run(script, capsys, monkeypatch):
    arguments = []
    if "GoEmotions" in script.read_text("utf-8"):
        if not DATA:
            pytest.skip("LABELGRAPH_DATA is not set")
        arguments = [str(DATA / "files" / "tables")]
    monkeypatch.setattr("sys.argv", [str(script), *arguments])
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out
