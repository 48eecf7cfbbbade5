"""Filling the template, and inlining everything that the page needs."""

import base64
import hashlib
import math
from importlib.metadata import distribution
from importlib.resources import files
from pathlib import Path
from typing import Any

from labelgraph import __version__
from labelgraph.plot.canvas import ATTRACTS, NEUTRAL, REPELS

#: Where pyvis keeps its copy of vis-network. pyvis itself is never imported.
_LIBRARY = "pyvis/lib/vis-9.1.2/vis-network.min.js"
_NOTHING = "–"


def render(sections: dict[str, Any]) -> str:
    """Return the page. Every value is escaped, and only the page's own scripts may run."""
    import jinja2

    library = Path(str(distribution("pyvis").locate_file(_LIBRARY))).read_text(encoding="utf-8")
    library = library.partition("//# sourceMappingURL")[0]
    scripts = [library, _own("report.js")]
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters.update(
        number=_number, count=_count, duration=_duration, probability=_probability
    )
    return environment.from_string(_own("report.html")).render(
        sections,
        style=_own("report.css"),
        scripts=scripts,
        script_hashes=" ".join(map(_hash_source, scripts)),
        notice=library.partition("*/")[0].replace("\n *", "\n").strip("/* \n"),
        colours={"attracts": ATTRACTS, "repels": REPELS, "neutral": NEUTRAL},
        version=__version__,
    )


def _own(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _hash_source(script: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"


def _number(value: float | None, style: str = ".3f") -> str:
    return _NOTHING if value is None else format(value, style)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * int(number != 1)}"


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return _NOTHING
    return f"{seconds * 1e6:.3g} µs" if seconds < 9.995e-4 else f"{seconds * 1e3:,.1f} ms"


def _probability(log_probability: float) -> str:
    """Format a probability that may be too small for a float."""
    if log_probability > -700 or math.isinf(log_probability):
        return f"{math.exp(log_probability):.3g}"
    return f"1e{round(log_probability / math.log(10))}"
