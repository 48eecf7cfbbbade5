import warnings

import matplotlib as mpl
import pandas as pd
import pytest
from matplotlib import font_manager

from labelgraph import ClassifierChain, LabelGraph, make_graph_classification, plot
from labelgraph.plot.text import font_for, short_names
from tests.plot.drawing import assert_legible, new_axes

NAMES = [r"$\nonsense$", "</script>&\"'", "W" * 80, "_hidden"]
FIGURES = {
    "cooccurrence": lambda model, X, Y, ax: plot.cooccurrence(Y, model, X, ax),
    "explain": lambda model, X, Y, ax: plot.explain(model, X[0], ax),
    "calibration": plot.calibration,
    "confusion": plot.confusion,
}


@pytest.mark.parametrize("names", [NAMES, ["alone"]], ids=["awkward", "one"])
@pytest.mark.parametrize("figure", FIGURES)
def test_names_are_plain_legible_text_and_no_settings_change(figure, names):
    X, Y = make_graph_classification(60, 3, len(names), return_X_y=True)
    Y = pd.DataFrame(Y, columns=names)
    ax, settings = new_axes(), dict(dict.items(mpl.rcParams))
    assert FIGURES[figure](ClassifierChain().fit(X, Y), X, Y, ax) is ax
    assert set(short_names(names)) <= set(assert_legible(ax))
    assert dict(dict.items(mpl.rcParams)) == settings


def test_names_that_shorten_alike_stay_apart():
    assert len(set(short_names(f"{'x' * 40}{middle}{'x' * 40}" for middle in "ab"))) == 2


def test_a_font_installed_after_matplotlib_made_its_list_is_used(monkeypatch):
    systems = font_manager.findSystemFonts()
    if not any(font_manager.get_font(path).get_char_index(ord("海")) for path in systems):
        pytest.skip("No font with Chinese characters is installed.")
    bundled = [face for face in font_manager.fontManager.ttflist if face.fname not in systems]
    monkeypatch.setattr(font_manager.fontManager, "ttflist", bundled)
    with warnings.catch_warnings(action="error"):  # matplotlib warns of each missing glyph
        assert len(font_for(["海"], 10).get_family()) == 2
        plot.graph(
            LabelGraph.chain(["海", "沙滩"]), new_axes(4, 2), around="海"
        ).figure.canvas.draw()
