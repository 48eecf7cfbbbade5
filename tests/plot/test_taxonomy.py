"""A model's taxonomy in its pictures and its report."""

import json
import re

import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.linear_model import LogisticRegression

from labelgraph import LabelGraphClassifier, plot, report
from labelgraph.plot.graph_layout.taxonomy import fanned

HIERARCHY = {"Science": ["Science/Physics", "life"], "life": ["cat", "oak"], "garden": ["oak"]}
EDGES = [(parent, child) for parent in HIERARCHY for child in HIERARCHY[parent]]


@pytest.fixture(scope="module")
def fitted():
    X = np.random.default_rng(0).normal(size=(60, 2))
    Y = [
        ["cat", "Science"] if a > 0 else ["oak", "garden"] if b > 0 else ["Science/Physics"]
        for a, b in X
    ]
    return LabelGraphClassifier([LogisticRegression()], hierarchy=HIERARCHY).fit(X, Y), X, Y


def places(ax):
    return {text.get_text().split()[0]: text.get_position() for text in ax.texts[:-1]}


def test_parents_stand_above_their_children_and_edges_have_no_weight(fitted):
    model, X, _ = fitted
    ax = plot.graph(model, Figure().subplots())
    at = places(ax)
    assert all(at[parent][1] > at[child.split("/")[-1]][1] for parent, child in EDGES)
    assert at["Science"][0] < at["life"][0] < at["cat"][0] and len(ax.patches) == len(EDGES)
    keys = " ".join(text.get_text() for text in ax.get_legend().get_texts())
    assert "a group" in keys and "log-odds" not in keys
    assert np.isposinf(model.couplings()["weight"]).all()
    assert set(places(plot.graph(model, Figure().subplots(), max_labels=3))) == {
        "Science",
        "life",
        "cat",
    }
    assert set(places(plot.graph(model, Figure().subplots(), around="life"))) == {
        "Science",
        "life",
        "cat",
        "oak",
    }
    at = places(plot.explain(model, X[0], Figure((10, 8)).subplots()).child_axes[0])
    assert min(at["Science"][1], at["garden"][1]) > at["oak"][1]


def test_the_report_shows_it_with_its_groups(fitted, tmp_path):
    page = report(*fitted, tmp_path / "report.html", engines=[], n_errors=1).read_text("utf-8")
    data = json.loads(re.search(r'id="data"[^>]*>(.*?)</script>', page, re.DOTALL)[1])
    graph, (group,) = data["graph"], data["graph"]["taxonomy"]["groups"].values()
    names = [label["name"] for label in (*data["labels"].values(), group)]
    assert {(names[a], names[b]) for a, b in graph["edges"]} == set(EDGES)
    assert all(graph["places"][a][1] < graph["places"][b][1] for a, b in graph["edges"])
    assert group["rows"] == sum(len(tags) == 2 for tags in fitted[2])
    assert "Hierarchical F1" in page and "Width: strength" not in page


def test_no_two_nodes_share_a_place():
    rng = np.random.default_rng(0)
    edges = np.array([(p, c) for c in range(3, 80) for p in set(rng.integers(c, size=2))])
    depths, across = fanned(80, edges)
    assert (depths[edges[:, 0]] < depths[edges[:, 1]]).all()
    assert len(set(zip(depths, across, strict=True))) == 80
