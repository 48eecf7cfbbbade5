import shutil
import subprocess
from xml.etree import ElementTree

import networkx as nx
import pandas as pd
import pytest

from labelgraph import LabelGraph

NAMES = ["</script>", "R&amp;D", 'say "hi"', "$x$", "海滩", "x" * 80, "\\N\\", "<b>it's</b>"]


@pytest.mark.parametrize("directed", [False, True])
def test_graphml_reads_back(tmp_path, directed):
    graph = LabelGraph.chain([*NAMES, "two\nlines"], directed)
    graph.to_graphml(tmp_path / "graph.graphml", weights=range(-3, 5))
    g = nx.read_graphml(tmp_path / "graph.graphml")
    assert LabelGraph.from_networkx(g) == graph
    assert [g.edges[edge]["weight"] for edge in graph.edges] == list(range(-3, 5))


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed.")
def test_graphviz_shows_the_names_as_they_are(tmp_path):
    LabelGraph.chain(NAMES, directed=True).to_dot(tmp_path / "graph.dot")
    svg = subprocess.run(["dot", "-Tsvg", tmp_path / "graph.dot"], capture_output=True, check=True)
    assert [t.text for t in ElementTree.fromstring(svg.stdout).findall(".//{*}text")] == NAMES


def test_dot_escapes_names_and_matches_couplings_by_name():
    couplings = pd.DataFrame({"source": ["b", '"&\\'], "target": ["c", "b"], "weight": [-2, 0.5]})
    text = LabelGraph.chain(['"&\\', "b", "c"]).to_dot(weights=couplings)
    assert r'0 [label="\"&amp;\\"];' in text
    assert '0 -- 1 [coupling="0.5"' in text and '1 -- 2 [coupling="-2.0"' in text
    with pytest.raises(ValueError, match="no row for the edge"):
        LabelGraph.chain(2).to_dot(weights=couplings)


def test_what_a_format_cannot_hold():
    assert list(nx.parse_graphml(LabelGraph.independent(["a\0"]).to_graphml())) == ["a\ufffd"]
    with pytest.raises(ValueError, match="distinct names"):
        LabelGraph.chain([1, "1"]).to_graphml()
    with pytest.raises(ValueError, match="1 edges"):
        LabelGraph.chain(2).to_dot(weights=[1, 2])
