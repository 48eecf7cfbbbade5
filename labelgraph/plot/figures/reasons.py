"""One label's part of an explanation: the text with its words marked, and bars that add up."""

import unicodedata
from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.patches import Rectangle

from labelgraph._base.types import Array
from labelgraph.explanation.row import Row
from labelgraph.explanation.summary import strongest_reasons, verdict
from labelgraph.explanation.words import Words
from labelgraph.plot.canvas import ATTRACTS, MUTED, NEUTRAL, REPELS, Sheet, widest
from labelgraph.plot.text import shortened, width_of

#: A longer text is shown in excerpts around its strongest words.
MOST_CHARACTERS = 300
_N_BARS, _CONTEXT = 8, 3
_HEADING, _LINE, _BAR, _NUMBER, _SPACE = 36.0, 14.0, 13.0, 30.0, 4.0
#: A word is marked from this share of the label's strongest contribution.
_LEAST_MARKED = 0.12
_DIRECTIONS = {"L": "L", "R": "R", "AL": "R"}


class _Piece(NamedTuple):
    """A word, as it is shown."""

    text: str
    strength: float = 0.0  #: from -1 to 1
    is_spaced: bool = True  #: whether a space follows it


class Reasons:
    """One label's lines of ``explain``, laid out in a given width."""

    def __init__(self, lines: pd.DataFrame, row: Row, width: float, longest: int) -> None:
        self.name, self.verdict = shortened(lines["label"].iloc[0]), verdict(lines)
        self.width = width
        self.bars = strongest_reasons(lines, _N_BARS, lambda name: shortened(name, longest))
        words = lines[lines["kind"] == "word"]
        strongest = np.abs(
            lines["contribution"][lines["kind"].isin(["word", "column"])].to_numpy()
        ).max(initial=1)
        self._paragraphs = []
        for place, text in row.texts.items():
            name = row.text_names[place]
            own = words if name is None else words[words["column"] == name]
            found = dict(zip(own["feature"], own["contribution"] / strongest, strict=True))
            strengths = np.array([found.get(word, 0.0) for word in text.distinct])[text.numbers]
            heading = [_Piece(f"{shortened(name)}:")] * (len(row.texts) > 1)
            most = max(MOST_CHARACTERS // len(row.texts), 60)
            self._paragraphs.append(heading + _excerpts(text, strengths, most))

    @property
    def texts(self) -> list[str]:
        """All that needs a font."""
        pieces = [piece.text for paragraph in self._paragraphs for piece in paragraph]
        return [self.name, *self.bars["reason"], *pieces]

    def lay_out(self, font: FontProperties) -> float:
        """Break the text into lines, and return the height."""
        self._lines = [line for own in self._paragraphs for line in _lines(own, font, self.width)]
        return self._bars_top + _BAR * len(self.bars)

    @property
    def _bars_top(self) -> float:
        return _HEADING + _LINE * len(self._lines) + 4 * bool(self._lines)

    def draw(self, sheet: Sheet, left: float, top: float, scale: "Scale") -> Axes:
        """Draw on the sheet, and return the panel of the bars."""
        sheet.text(left, top + 8, self.name, size=10 * sheet.scale, gid="label")
        sheet.text(left, top + 22, self.verdict, color=MUTED)
        for number, line in enumerate(self._lines):
            y = top + _HEADING + _LINE * (number + 0.4)
            for piece, start, width in line:
                sheet.text(left + start, y, piece.text, va="center_baseline", gid="word")
                if abs(piece.strength) >= _LEAST_MARKED:
                    style = {"color": _colour(piece.strength), "lw": 0, "gid": piece.text}
                    corner, alpha = (left + start - 1, -y - 6.5), 0.1 + 0.4 * abs(piece.strength)
                    sheet.ax.add_patch(Rectangle(corner, width + 1.5, 12.5, alpha=alpha, **style))

        names, values = self.bars["reason"].tolist(), self.bars["contribution"].to_numpy()
        margin = scale.margin
        size = max(self.width - margin - _NUMBER, 20), _BAR * len(names)
        panel = sheet.panel(left + margin, top + self._bars_top, *size)
        is_pooled = self.bars["kind"].isin(["rest", "baseline"])
        colours = np.where(is_pooled, NEUTRAL, list(map(_colour, values)))
        is_feature = self.bars["kind"].isin(["word", "column"]) | is_pooled
        fills = np.where(is_feature, colours, "white").tolist()
        panel.barh(range(len(names)), values, 0.68, color=fills, ec=colours, lw=sheet.scale)
        panel.axvline(0, color=NEUTRAL, lw=0.6 * sheet.scale)
        panel.set(xlim=scale.limits, xticks=[])
        panel.spines[:].set_visible(False)
        sheet.name_rows(panel, names)
        for place, value in enumerate(values):
            y = top + self._bars_top + _BAR * (place + 0.5)
            sheet.text(left + self.width, y, f"{value:+.1f}".replace("-", "−"), ha="right")
        return panel


class Scale(NamedTuple):
    """What the bars of several labels share, so that their lengths can be compared."""

    limits: tuple[float, float]
    margin: float  #: for their names

    @classmethod
    def of(cls, cards: Sequence[Reasons]) -> "Scale":
        bars = pd.concat([card.bars for card in cards])
        values = 1.04 * bars["contribution"].to_numpy()
        limits = values.min(initial=-0.1), values.max(initial=0.1)
        return cls(limits, widest(bars["reason"].tolist()) + 6)


def _colour(value: float) -> str:
    return ATTRACTS if value > 0 else REPELS


def _excerpts(words: Words, strengths: Array, most: int) -> list[_Piece]:
    """Return the whole text, or else the surroundings of its strongest words."""
    lengths = np.diff(words.spans).ravel().clip(max=24) + 1
    is_shown = np.full(len(lengths), len(words.text) <= most)
    firsts = np.unique(words.numbers, return_index=True)[1]
    marked = firsts[np.abs(strengths[firsts]) >= _LEAST_MARKED]
    for place in marked[np.argsort(-np.abs(strengths[marked]), kind="stable")]:
        if lengths[is_shown].sum() < most - 40:
            is_shown[max(place - _CONTEXT, 0) : place + _CONTEXT + 1] = True
    is_shown |= np.cumsum(lengths) <= most - lengths[is_shown].sum()  # the start gets what is left
    pieces = []
    for shown, places in groupby(range(len(is_shown)), is_shown.__getitem__):
        if not shown:
            pieces.append(_Piece("…"))
        for place in places if shown else ():
            piece = words.pieces[place]
            pieces.append(_Piece(shortened(piece), strengths[place], piece[-1].isspace()))
    return pieces


def _lines(pieces: list[_Piece], font: FontProperties, width: float) -> list[list[Any]]:
    """Return lines of pieces, each with where it starts and how wide it is."""
    lines: list[list[tuple[_Piece, float]]] = []
    used = np.inf
    for piece in pieces:
        own = 1.05 * width_of(piece.text, font) + 1.5  # with an allowance for hinting
        if used + own > width:
            lines, used = [*lines, []], 0.0
        lines[-1].append((piece, own))
        used += own + _SPACE / 2 * piece.is_spaced
    is_backward = next(filter(None, (_direction(piece.text) for piece in pieces)), "L") == "R"
    return [_placed(line, width, is_backward) for line in lines]


def _direction(text: str) -> str:
    """Return "L" or "R" by the first letter, or "" if there is none."""
    classes = (unicodedata.bidirectional(character) for character in text)
    return next((_DIRECTIONS[each] for each in classes if each in _DIRECTIONS), "")


def _placed(line: list[tuple[_Piece, float]], width: float, is_backward: bool) -> list[Any]:
    """Place a line's words in reading order, which in Arabic or Hebrew starts from the right."""
    against = "L" if is_backward else "R"
    ordered = []
    for is_against, run in groupby(line, lambda entry: _direction(entry[0].text) == against):
        ordered += list(run)[:: -1 if is_against else 1]
    starts = np.cumsum([0, *(own + _SPACE / 2 * piece.is_spaced for piece, own in ordered)])
    return [
        (piece, width - start - own if is_backward else start, own)
        for (piece, own), start in zip(ordered, starts, strict=False)
    ]
