"""Run the manual's snippets, and refresh their output and pictures: ``python docs/make_guides.py``.

A ``text`` block straight after a ``python`` block is what that block prints. A picture that a page
both saves and shows goes to ``docs/images``. Name some pages to refresh only those.
"""

import io
import re
import sys
from collections.abc import Iterator
from contextlib import chdir, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

DOCS = Path(__file__).resolve().parent
SNIPPET = re.compile(
    r"^```python\n(?P<code>.*?)^```\n(?:\n```text\n(?P<shown>.*?)^```)?", re.DOTALL | re.MULTILINE
)


def run(page: Path) -> Iterator[tuple[re.Match[str], str]]:
    """Run a page's snippets in order, and yield those that show output, with what they print."""
    names = {"__name__": "__main__"}
    for snippet in SNIPPET.finditer(page.read_text("utf-8")):
        with redirect_stdout(io.StringIO()) as printed:
            exec(compile(snippet["code"], str(page), "exec"), names)
        if snippet["shown"] is not None:
            yield snippet, re.sub(r" +\n", "\n", printed.getvalue())


def shrink(picture: Path) -> None:
    """Put a picture in the manual, with a palette, which makes it a third of the size."""
    small = Image.open(picture).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
    small.save(DOCS / "images" / picture.name)


def refresh(page: Path) -> None:
    """Rewrite a page's output, and the pictures that it shows."""
    text = page.read_text("utf-8")
    with TemporaryDirectory() as folder, chdir(folder):
        for snippet, printed in reversed(list(run(page))):
            text = text[: snippet.start("shown")] + printed + text[snippet.end("shown") :]
        for picture in Path(folder).glob("*.png"):
            if f"images/{picture.name})" in text:
                shrink(picture)
    page.write_text(text, "utf-8")


if __name__ == "__main__":
    named = [Path(name).resolve() for name in sys.argv[1:]]
    for page in named or [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))]:
        if "```\n\n```text" in page.read_text("utf-8"):
            refresh(page)
