"""Drawing off screen, and reading back what was drawn."""

from itertools import combinations

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.text import Text


def new_axes(width=12, height=9):
    return FigureCanvasAgg(Figure(figsize=(width, height))).figure.add_axes((0, 0, 1, 1))


def caption_of(ax):
    return " ".join(next(t for t in ax.texts if t.get_gid() == "caption").get_text().split())


def drawn_texts(ax):
    """Return the texts that a rendering really shows, which leaves out ticks beyond the limits."""
    texts = {}

    class Recorder(type(ax.figure.canvas.get_renderer())):
        def draw_text(self, gc, x, y, s, prop, angle, ismath=False, mtext=None):
            assert not ismath
            if mtext is not None:
                texts[id(mtext)] = mtext

    ax.figure.draw(Recorder(*ax.figure.bbox.size, ax.figure.dpi))
    return [text for text in texts.values() if text.get_text().strip()]


def assert_legible(ax):
    """No text leaves the figure or, unless it is slanted, touches another. Return them all."""
    texts = drawn_texts(ax)
    boxes = {text: Text.get_window_extent(text) for text in texts}
    for text, box in boxes.items():
        assert all(ax.figure.bbox.contains(*corner) for corner in box.corners()), text
    upright = [text for text in texts if text.get_rotation() % 90 == 0]
    assert [(a, b) for a, b in combinations(upright, 2) if boxes[a].overlaps(boxes[b])] == []
    return [text.get_text() for text in texts]
