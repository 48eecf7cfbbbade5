"""Users' label names as plain text in a figure."""

import warnings
from collections.abc import Hashable, Iterable

from matplotlib import font_manager
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

_LONGEST_NAME = 26


def shortened(name: Hashable) -> str:
    """Return a name on one line. A long one loses its middle, since names often share a start."""
    text = " ".join(str(name).split())
    if len(text) <= _LONGEST_NAME:
        return text
    return f"{text[: _LONGEST_NAME - 11]}…{text[-10:]}"


def font_for(texts: Iterable[str], size: float) -> FontProperties:
    """Return the default font, backed by installed fonts for the characters that it lacks."""
    font = FontProperties(size=size)
    families = list(font.get_family())
    missing = _lacking(font, set("".join(texts)))
    installed = font_manager.fontManager.ttflist
    regular = {face.name for face in installed if face.weight == 400 and face.style == "normal"}
    for family in sorted(regular):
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


def _lacking(font: FontProperties, characters: set[str]) -> set[str]:
    face = font_manager.get_font(font_manager.findfont(font))
    return {character for character in characters if not face.get_char_index(ord(character))}
