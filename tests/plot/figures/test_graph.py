import io
from itertools import combinations
from types import SimpleNamespace

import matplotlib as mpl
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import same_color
from matplotlib.figure import Figure
from sklearn.pipeline import make_pipeline

from labelgraph import CRF, IBLR, LabelPowerset, RAkEL, make_graph_classification, plot
from labelgraph.graph import LabelGraph
from labelgraph.plot.canvas import ATTRACTS, REPELS
from labelgraph.plot.graph_layout.islands import detours
from labelgraph.plot.graph_layout.subgraph import excerpt
from tests.plot.drawing import caption_of


def model_on(graph, weights=None, frequencies=None):
    rng = np.random.default_rng(0)
    couplings = pd.DataFrame(list(graph.edges), columns=["source", "target"])
    couplings["weight"] = rng.normal(size=len(couplings)) if weights is None else weights
    couplings = couplings.assign(residual=couplings["weight"], standard_error=1e-9)
    couplings.attrs.update(measure="weight", shared=0.0)
    return SimpleNamespace(
        graph_=graph,
        label_frequencies_=rng.random(graph.n_labels) if frequencies is None else frequencies,
        couplings=lambda edges_only: couplings,
    )


def draw(source, **options):
    figure = FigureCanvasAgg(Figure(figsize=(8, 8))).figure
    return plot.graph(source, figure.subplots(), **options)


def names_in(ax):
    return [text.get_text() for text in ax.texts[:-1]]


def nodes_in(ax):
    return np.asarray(ax.collections[-1].get_offsets())


def tags(count):
    return [f"a longer tag {number}" for number in range(count)]


@pytest.mark.parametrize(
    "graph",
    [
        LabelGraph.independent(1),
        LabelGraph.independent(tags(20)),
        LabelGraph.chain(tags(30)),
        LabelGraph.full(tags(16)),
        LabelGraph.full(tags(6), directed=True),
        LabelGraph.from_networkx(nx.random_labeled_tree(30, seed=0), tags(35)),
        LabelGraph.from_index(tags(5), [[0, 1], [1, 2], [0, 2], [3, 2]], directed=True),
        LabelGraph.from_cliques(6, [(0, 1, 2), (2, 3, 4), (4, 5)]),
    ],
    ids=repr,
)
def test_nothing_overlaps_or_is_clipped(graph):
    ax = draw(model_on(graph))
    boxes = [artist.get_window_extent() for artist in [*ax.texts, ax.get_legend()]]
    assert names_in(ax) == list(map(str, graph.labels))
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert all(ax.bbox.contains(*corner) for box in boxes for corner in box.corners())


def test_area_width_and_colour_carry_the_numbers():
    ax = draw(model_on(LabelGraph.chain(3), [0.5, -2.0], np.array([0.2, 0.4, 0.8])))
    weak, strong = ax.patches
    assert same_color(weak.get_edgecolor()[:3], ATTRACTS)
    assert same_color(strong.get_edgecolor()[:3], REPELS)
    assert strong.get_linewidth() > 3 * weak.get_linewidth()
    areas = ax.collections[-1].get_sizes()
    np.testing.assert_allclose(areas / areas[0], [1, 2, 4])
    legend = {text.get_text() for text in ax.get_legend().texts}
    assert {"attracts", "repels", "|log-odds| 2", "in 80% of rows"} <= legend


def test_a_chain_is_in_its_order_and_parents_come_before_children():
    chain = LabelGraph.from_edges(4, [(1, 3), (3, 0), (0, 2)])
    assert nodes_in(draw(chain))[:, 0].argsort().tolist() == [1, 3, 0, 2]
    dag = LabelGraph.from_edges(4, [(3, 1), (3, 0), (1, 2), (0, 2)], directed=True)
    across = nodes_in(draw(dag))[dag.edge_index, 0]
    assert (across[:, 0] < across[:, 1]).all()


def test_a_large_graph_shows_its_strongest_edges_and_says_so():
    ax = draw(model_on(LabelGraph.chain(1000), -np.arange(1.0, 1000)), max_labels=5)
    assert names_in(ax) == ["995", "996", "997", "998", "999"]
    assert ax.texts[-1].get_text().startswith("5 of 1,000 labels, 4 of 999 edges")


def test_a_neighbourhood_keeps_the_edges_of_its_label():
    model = model_on(LabelGraph.full(4), [1, 2, 3, 9, 9, -9])
    ax = draw(model, around=0, max_edges=2)
    assert names_in(ax) == ["0", "2", "3"]
    assert [same_color(edge.get_edgecolor()[:3], ATTRACTS) for edge in ax.patches] == [True, True]
    assert names_in(draw(LabelGraph.independent(100), around=70)) == ["70"]


def test_the_same_picture_each_time_and_no_settings_change():
    model = model_on(LabelGraph.full(30))
    draw(model)
    settings, figures = mpl.rcParams.copy(), pyplot.get_fignums()
    np.testing.assert_array_equal(nodes_in(draw(model)), nodes_in(draw(model)))
    assert dict.items(mpl.rcParams) == dict.items(settings)
    assert pyplot.get_fignums() == figures


def test_names_stay_plain_text():
    ax = plot.graph(LabelGraph.chain([r"$\nonsense$", "</script>&", "x" * 79 + "y"]))
    with mpl.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(page := io.StringIO(), format="svg")
    pyplot.close(ax.figure)
    for text in r">$\nonsense$<", ">&lt;/script&gt;&amp;<", "x…xxxxxxxxxy<":
        assert text in page.getvalue()


@pytest.mark.filterwarnings("ignore:Glyph")
def test_a_character_that_no_font_has_is_reported():
    with pytest.warns(UserWarning, match="No installed font"):
        draw(LabelGraph.independent(["\U000d0000"]))


def test_fitted_models_say_what_their_edges_are():
    X, Y = make_graph_classification(100, 3, 4, return_X_y=True)
    plain, cliques = make_pipeline(CRF(graph="full")).fit(X, Y), RAkEL().fit(X, Y)
    assert caption_of(draw(plain, show="weight")) == "4 labels, 6 edges"
    assert "4 cliques. An edge is the pair's log odds" in caption_of(draw(cliques, show="weight"))
    assert "One factor joins all" in caption_of(draw(LabelPowerset().fit(X, Y)))
    model = IBLR().fit(X, Y)
    part = excerpt(model, None, 60, 100)
    assert part.directed and len(part.edges) == 12
    assert part.weights.tolist() == [model.dependencies().loc[a, b] for a, b in part.edges]
    assert "nearest neighbours" in caption_of(draw(model))


def test_a_tall_forest_is_folded_into_two_columns():
    pairs = LabelGraph.from_index(60, np.arange(60).reshape(30, 2))
    assert [len(set(axis.round(6))) for axis in nodes_in(draw(pairs)).T] == [4, 15]


def test_refusals():
    with pytest.raises(TypeError, match="call fit first"):
        draw(object())
    with pytest.raises(ValueError, match="nearest is 'sand'"):
        draw(LabelGraph.chain(["sea", "sand"]), around="snad")
    with pytest.raises(ValueError, match="max_edges"):
        draw(LabelGraph.chain(2), max_edges=0)


def column_wide(source):
    figure = FigureCanvasAgg(Figure(figsize=(3.4, 3))).figure
    return plot.graph(source, figure.add_axes((0, 0, 1, 1)))


@pytest.mark.parametrize(
    "graph",
    [LabelGraph.full(tags(40)), LabelGraph.full(tags(6), directed=True), LabelGraph.chain(tags(9))],
    ids=repr,
)
def test_type_stays_readable_in_a_journals_column(graph):
    ax = column_wide(model_on(graph))
    boxes = [artist.get_window_extent() for artist in [*ax.texts, ax.get_legend()]]
    assert min(text.get_fontsize() for text in ax.texts) > 6.99
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert all(ax.bbox.contains(*corner) for box in boxes for corner in box.corners())


def test_labels_that_attract_each_other_share_a_colour_and_a_place():
    graph = LabelGraph.from_index(20, [(a, b) for a, b in combinations(range(20), 2) if b - a == 4])
    ax, groups = draw(model_on(graph, 1.0)), np.arange(20) % 4
    colours, nodes = ax.collections[0].get_facecolors(), nodes_in(ax)
    is_same = groups[:, None] == groups
    assert ((colours[:, None] == colours).all(axis=2) == is_same).all()
    distances = np.linalg.norm(nodes[:, None] - nodes, axis=2)
    assert distances[is_same].mean() < 0.6 * distances[~is_same].mean()


def test_an_edge_bows_around_a_name_in_its_way():
    places, sizes = np.array([[0.0, 0], [0, 50], [0, 100], [80, 50]]), np.tile([30.0, 14], (4, 1))
    blocked, free = detours(places, sizes, np.array([[0, 2], [0, 3]]))
    assert free.tolist() == [40, 25]
    assert (blocked[0] / 2 > 15) and blocked[1] == 50  # a curve gets halfway to its control point


def test_the_caption_stands_for_what_all_share_for_noise_and_for_a_label_that_only_repels():
    graph = LabelGraph.from_index(
        ["none", *"abcdefghi"], [*((0, b) for b in range(1, 10)), (1, 2), (3, 4)]
    )
    model = model_on(graph, [-2.0] * 9 + [1.0, 1e-9])
    model.couplings(False).attrs["shared"] = -1.25
    ax = draw(model)
    assert len(ax.patches) == 1 and len(draw(model, around="none").patches) == 10
    for words in "pair is −1.25", "1 edge is left out as noise", "“none” repels 9 labels":
        assert words in caption_of(ax)
    assert len(draw(model, show="weight").patches) == 11
