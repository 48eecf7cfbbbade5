"""What the figures share: colours, and a sheet that is laid out in points and scaled to fit.

Type is not scaled below ``LEAST_TYPE``. A figure that would need that is laid out anew, within the
width that ``room_of`` gives it.
"""

import textwrap
from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.image import AxesImage
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.text import Text

from labelgraph._base.types import Array
from labelgraph.plot.text import LONGEST_NAME, PLAIN, font_for, width_of

# From Okabe and Ito's palette, which suits every common colour blindness.
ATTRACTS, REPELS, NEUTRAL = "#0072B2", "#D55E00", "#999999"
PALETTE = (ATTRACTS, REPELS, "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
SLATE, INK, MUTED, FAINT = "#3D4451", "#1A1A1A", "#555555", "#E8E8E8"
SIGNED = LinearSegmentedColormap.from_list("signed", [REPELS, "white", ATTRACTS], 255)

TYPE_SIZE, LINE_HEIGHT = 8.5, 12.0
#: The smallest type that journals commonly accept, in points.
LEAST_TYPE = 7.0
#: No layout is narrower, in points before scaling. That is an axes of about 2.6 inches.
NARROWEST = 226.0
_AMPLE = 1e6


def room_of(ax: Axes | None) -> float:
    """Return the width that a drawing may have, if its type is to stay readable in these axes."""
    if ax is None:
        return _AMPLE
    return max(ax.bbox.width * 72 / ax.figure.dpi * TYPE_SIZE / LEAST_TYPE, NARROWEST)


def longest_name(room: float) -> int:
    """Return how many characters a name may have beside a panel."""
    return int(min(room / 15, LONGEST_NAME))


def make_room(ax: Axes, width: float, height: float) -> None:
    """Make a figure taller if its only axes would need smaller type for lack of height."""
    figure: Any = ax.figure
    room = np.array(ax.bbox.size) * 72 / figure.dpi
    needed = height * min(LEAST_TYPE / TYPE_SIZE, room[0] / width)
    if needed > room[1] and figure.axes == [ax] and hasattr(figure, "set_figheight"):
        figure.set_figheight(figure.get_figheight() * needed / room[1])


def framed(ax: Axes | None, low: Array, high: Array) -> tuple[Axes, float]:
    """Return axes that show a box, and the factor by which the drawing is scaled in them."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=tuple((high - low) / 72), layout="none").add_axes((0, 0, 1, 1))
    room = np.array(ax.bbox.size) * 72 / ax.figure.dpi
    scale = min(*(room / (high - low)), 1.4)
    spare = (room / scale - (high - low)) / 2
    ax.set_xlim(low[0] - spare[0], high[0] + spare[0])
    ax.set_ylim(low[1] - spare[1], high[1] + spare[1])
    ax.set_aspect("equal")
    ax.set_axis_off()
    return ax, float(scale)


def wrapped(caption: str, width: float) -> list[str]:
    """Break a caption into lines that fit a width."""
    return textwrap.wrap(caption, int(width / (0.57 * TYPE_SIZE)))


def widest(texts: list[str]) -> float:
    """Return the room that the longest of some names needs, with an allowance for hinting."""
    font = font_for(texts, TYPE_SIZE)
    return 1.08 * max(width_of(text, font) for text in texts)


class Sheet:
    """A drawing with a caption below it. Places are in points from its top left corner.

    ``names`` are the user's texts that will appear on it, for which a font is found.
    """

    def __init__(
        self, ax: Axes | None, width: float, height: float, caption: str, names: Iterable[str] = ()
    ) -> None:
        lines = wrapped(caption, width - 24)
        bottom = height + LINE_HEIGHT * len(lines) + 12
        if ax is not None:
            make_room(ax, width, bottom)
        self.width = width
        self.ax, self.scale = framed(ax, np.array([0, -bottom]), np.array([width, 0]))
        self.font = font_for([*names, caption], TYPE_SIZE * self.scale)
        self.type: dict[str, Any] = {"fontproperties": self.font, "color": INK, **PLAIN}
        self.text(12, height + 4, "\n".join(lines), va="top", color=MUTED, gid="caption")

    def styled(self, **style: Any) -> dict[str, Any]:
        """Return the keywords of plain text in the sheet's font, with some changed."""
        return self.type | style

    def text(self, x: float, y: float, text: str, **style: Any) -> Text:
        """Write plain text."""
        return self.ax.text(x, -y, text, **self.styled(**{"va": "center", **style}))

    def panel(self, left: float, top: float, width: float, height: float, title: str = "") -> Axes:
        """Return new axes on the sheet, which become one of ``ax.child_axes``."""
        box = left, -top - height, width, height
        panel = self.ax.inset_axes(box, transform=self.ax.transData)
        panel.tick_params(labelsize=self.font.get_size(), length=3 * self.scale, pad=3 * self.scale)
        panel.spines[["top", "right"]].set_visible(False)
        panel.spines[:].set_color(NEUTRAL)
        panel.grid(False)
        # A fixed height spares matplotlib from measuring every tick to place the title.
        panel.set_title(title, y=1, pad=7 * self.scale, **self.type)
        panel.title.set(fontsize=10 * self.scale)
        return panel

    def name_rows(self, panel: Axes, names: list[str]) -> None:
        """Name a panel's rows 0, 1, 2, ... from the top."""
        panel.set_yticks(range(len(names)), names, **self.type)
        panel.set_ylim(len(names) - 0.5, -0.5)
        panel.tick_params(axis="y", length=0)

    def name_columns(self, panel: Axes, names: list[str], rotation: float = 90) -> None:
        """Name a panel's columns 0, 1, 2, ..."""
        turned = self.styled(rotation=rotation, rotation_mode="anchor", ha="right", va="center")
        panel.set_xticks(range(len(names)), names, **turned)
        panel.tick_params(axis="x", length=0, pad=5 * self.scale)

    def legend(self, x: float, y: float, keys: dict[str, dict[str, Any]]) -> None:
        """Centre keys on a place; each is a text and the style of its line or marker.

        Keys that do not fit in one row go below it, in the height that ``more_for_legend`` gives.
        """
        legend = Legend(
            self.ax,
            [Line2D([], [], **style) for style in keys.values()],
            list(keys),
            ncols=_legend_columns(list(keys), self.width),
            columnspacing=1.2,
            handlelength=1.6,
            handletextpad=0.5,
            loc="center",
            bbox_to_anchor=(x, -y - more_for_legend(keys, self.width) / 2),
            bbox_transform=self.ax.transData,
            frameon=False,
            prop=self.font,
            markerscale=self.scale,
        )
        for text in legend.texts:
            text.set(color=INK, **PLAIN)
        self.ax.add_artist(legend)


def more_for_legend(keys: Iterable[str], width: float) -> float:
    """Return the height that a legend needs beyond one row."""
    texts = list(keys)
    return 13.5 * (-(-len(texts) // _legend_columns(texts, width)) - 1)


def _legend_columns(texts: list[str], width: float) -> int:
    widths = np.array([widest([text]) + 3.3 * TYPE_SIZE for text in texts])
    counts = range(len(texts), 1, -1)
    return next((n for n in counts if sum(map(max, np.array_split(widths, n))) <= width), 1)


def heat_map(panel: Axes, values: Array, colours: Any, low: float, high: float) -> AxesImage:
    """Fill a panel with cells, grey where NaN, and no ticks."""
    image = panel.imshow(
        values, colours, vmin=low, vmax=high, aspect="auto", interpolation="none", origin="upper"
    )
    panel.set(facecolor=FAINT, xticks=[], yticks=[], autoscale_on=False)
    panel.spines[:].set(visible=True, color=FAINT)
    return image
