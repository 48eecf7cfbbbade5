"""Every figure keeps readable type, with nothing cut off or overlapping, in a journal's column."""

import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

import labelgraph as lg
from labelgraph import plot
from tests.plot.drawing import assert_legible, drawn_texts, new_axes

X, Y = lg.make_graph_classification(150, 4, 14, return_X_y=True)
Y = pd.DataFrame(Y).add_prefix("a long name of label ")


@pytest.fixture(scope="module")
def chain():
    return lg.ProbabilisticClassifierChain().fit(X, Y)


@pytest.fixture(scope="module")
def comparison():
    models = {f"BinaryRelevance(C={C})": lg.BinaryRelevance(C=C) for C in (0.001, 0.1, 10)}
    sets = {name: (X, Y.iloc[:, at : at + 3]) for at, name in enumerate(["one", "two"])}
    return lg.compare_models(models, sets, cv=2, metrics=["micro_f1", "hamming_loss"])


FIGURES = {
    "acceptance": lambda chain, comparison, ax: plot.acceptance(chain, X, Y, ax),
    "calibration": lambda chain, comparison, ax: plot.calibration(chain, X, Y, ax),
    "confusion": lambda chain, comparison, ax: plot.confusion(chain, X, Y, ax),
    "cooccurrence": lambda chain, comparison, ax: plot.cooccurrence(Y[:40], chain, X[:40], ax),
    "explain": lambda chain, comparison, ax: plot.explain(chain, X[0], ax, labels=Y.columns[-1:]),
    "models": lambda chain, comparison, ax: plot.models(comparison, ax),
    "ranks": lambda chain, comparison, ax: plot.critical_difference(comparison, ax),
    "engines": lambda chain, comparison, ax: plot.engines(
        lg.compare_engines(chain, X[:2], engines=["exhaustive", "greedy"], max_seconds=0.01), ax
    ),
}


@pytest.mark.parametrize("figure", FIGURES)
def test_type_stays_at_seven_points(figure, chain, comparison):
    ax = FIGURES[figure](chain, comparison, new_axes(3.4, 2.5))
    assert_legible(ax)
    assert min(text.get_fontsize() for text in drawn_texts(ax)) > 6.99
    assert ax.figure.get_figwidth() == 3.4


def test_a_figure_with_other_axes_keeps_its_size(chain):
    figure = FigureCanvasAgg(Figure(figsize=(7, 2))).figure
    plot.confusion(chain, X, Y, figure.subplots(1, 2)[0])
    assert figure.get_size_inches().tolist() == [7, 2]
