"""Users' label names as plain text in a figure."""

import re
import warnings
from collections import Counter
from collections.abc import Hashable, Iterable
from contextlib import suppress
from typing import Any

from matplotlib import font_manager
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

#: The settings under which matplotlib takes "$" and "\" for ordinary characters.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
LONGEST_NAME = 26
#: Control characters, and halves of characters.
_UNDRAWABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def shortened(name: Hashable, longest: int = LONGEST_NAME) -> str:
    """Return a name on one line. A long one loses its middle, since names often share a start."""
    text = " ".join(_UNDRAWABLE.sub(" ", str(name)).split())
    if len(text) <= longest:
        return text
    end = 2 * longest // 5
    return f"{text[: longest - end - 1]}…{text[-end:]}"


def clipped(text: str, most: int) -> str:
    """Return at most so many characters of a text, and a mark if there were more."""
    return text if len(text) <= most else f"{text[:most]}…"


def short_names(labels: Iterable[Hashable], longest: int = LONGEST_NAME) -> list[str]:
    """Return shortened names, numbered where they would otherwise look the same."""
    names = [shortened(label, longest) for label in labels]
    totals, seen = Counter(names), Counter[str]()
    for position, name in enumerate(names):
        if totals[name] > 1:
            seen[name] += 1
            names[position] = f"{name} ({seen[name]})"
    return names


def font_for(texts: Iterable[str], size: float) -> FontProperties:
    """Return the default font, backed by installed fonts for the characters that it lacks."""
    font = FontProperties(size=size)
    families = list(font.get_family())
    missing = _lacking(font, set("".join(texts)))
    for family in _installed_families() if missing else ():
        # Matplotlib's Last Resort font claims every character, but draws placeholders.
        if missing and not family.startswith("Last Resort"):
            still_missing = _lacking(FontProperties(family=[family]), missing)
            if still_missing != missing:
                families.append(family)
                missing = still_missing
    if missing:
        warnings.warn(
            f"No installed font has the characters {''.join(sorted(missing)[:10])!r}. "
            "Install one that does, such as Noto Sans CJK for Chinese, Japanese and Korean.",
            stacklevel=3,
        )
    font.set_family(families)
    return font


def width_of(text: str, font: FontProperties) -> float:
    """Return the width of plain text in points."""
    return text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]


def _installed_families() -> list[str]:
    manager = font_manager.fontManager
    # Matplotlib lists the system's fonts once and for all, so it misses any installed since.
    for path in set(font_manager.findSystemFonts()) - {face.fname for face in manager.ttflist}:
        with suppress(OSError, RuntimeError):  # not a font that it can draw with
            manager.addfont(path)
    return sorted({f.name for f in manager.ttflist if f.weight == 400 and f.style == "normal"})


def _lacking(font: FontProperties, characters: set[str]) -> set[str]:
    face = font_manager.get_font(font_manager.findfont(font))
    return {character for character in characters if not face.get_char_index(ord(character))}


def counted(shown: int, total: int, noun: str) -> str:
    """Return "3 labels", or "3 of 1,000 labels"."""
    whole = f"{total:,} {noun}{'s' * (total != 1)}"
    return whole if shown == total else f"{shown} of {whole}"
