"""Filling the templates, and inlining everything that the page needs."""

import base64
import hashlib
import math
import shlex
from functools import cache
from importlib.resources import files
from typing import Any

from labelgraph import __version__
from labelgraph.plot.canvas import ATTRACTS, REPELS

_SCRIPTS = "page.js", "graph.js", "explorer.js"
#: On a screen, a long table shows this many rows until it is unfolded.
_FOLDED_ROWS = 15
_NOTHING = "–"


def render(sections: dict[str, Any]) -> str:
    """Return the page. Every value is escaped, and only the page's own script may run."""
    script = "\n".join(_own(f"scripts/{name}") for name in _SCRIPTS)
    return _template().render(
        sections,
        style=_own("report.css"),
        script=script,
        script_hash=_hash_source(script),
        colours={"attracts": ATTRACTS, "repels": REPELS},
        folded_rows=_FOLDED_ROWS,
        version=__version__,
    )


@cache
def _template() -> Any:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(lambda name: _own(f"templates/{name}")),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        number=_number,
        percent=_percent,
        count=_count,
        duration=_duration,
        probability=_probability,
        word=shlex.quote,
    )
    return environment.get_template("page.html")


def _own(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _hash_source(script: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"


def _number(value: float | None, style: str = ".3f") -> str:
    return _NOTHING if value is None else format(value, style)


def _percent(share: float) -> str:
    """Format a share, with enough digits that only 0 and 1 look like none and all."""
    distance = min(share, 1 - share)
    digits = (
        0 if distance == 0 or distance >= 0.0495 else max(1, -math.floor(math.log10(distance)) - 2)
    )
    return f"{share:.{digits}%}"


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
