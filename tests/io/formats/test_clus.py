import json
import os
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from labelgraph.cli import main
from labelgraph.io import read_chunks, read_dataset
from tests.io.files import equal, kinds, refused

TREE = "01,01/01,01/02,02,02/01/07,03"
DAG = "root/a,root/b,a/c,b/c,c/d,b/e"
REAL = Path(os.environ.get("LABELGRAPH_DATA", "absent"), "files", "clus")


def clus(classes, *cells):
    rows = "".join(f"{place}.5,{cell}\n" for place, cell in enumerate(cells))
    return (
        f"@RELATION r\n@ATTRIBUTE x numeric\n@ATTRIBUTE class hierarchical {classes}\n@DATA\n{rows}"
    )


def sets(data):
    return [set(np.array(data.label_names)[row == 1]) for row in data.Y]


@pytest.mark.parametrize("labels", [None, "class", "CLASS", ["class"], -1])
def test_a_tree(write, labels):
    data = read_dataset(write("t.arff", clus(TREE, "01/02@03", "02/01/07", "n")), labels)
    assert data.label_names == ("01", "01/01", "01/02", "02", "02/01", "02/01/07", "03")
    assert data.hierarchy == {"01": ["01/01", "01/02"], "02": ["02/01"], "02/01": ["02/01/07"]}
    assert sets(data) == [{"01", "01/02", "03"}, {"02", "02/01", "02/01/07"}, set()]
    equal(data.X, [[0.5], [1.5], [2.5]])


def test_a_dag(write):
    data = read_dataset(write("t.arff", clus(DAG, "d", "e@a", "root", "?")))
    assert data.label_names == tuple("abcde")
    assert data.hierarchy == {"a": ["c"], "b": ["c", "e"], "c": ["d"]}
    equal(data.Y, [[1, 1, 1, 1, 0], [1, 1, 0, 0, 1], [0] * 5, [np.nan] * 5])


@pytest.mark.parametrize(
    ("classes", "cells", "expected"),
    [
        ("01/01,01/02,02/01", ["01/02", "02"], [{"01", "01/02"}, {"02"}]),
        ("a/b,b/c", ["c", "a"], [{"a", "b", "c"}, {"a"}]),
        ("1,1.0,1.1,2", ["1.0", "1.1@2"], [{"1", "1/0"}, {"1", "1/1", "2"}]),
        ("n,na,A,a", ["n", "na@A", "a"], [{"n"}, {"na", "A"}, {"a"}]),
        ("", ["a/b@c", "a/d"], [{"a", "a/b", "c"}, {"a", "a/d"}]),
        ("'a b', 'a b/c, d' % two", ["'a b/c, d'", "'a b'"], [{"a b", "a b/c, d"}, {"a b"}]),
    ],
)
def test_the_rows_tell_paths_from_edges_and_names_stay_whole(write, classes, cells, expected):
    path = write("t.arff", clus(classes, *cells))
    data = read_dataset(path)
    assert sets(data) == expected
    assert [sets(chunk)[0] for chunk in read_chunks(path, data, chunk_rows=1)] == expected


@settings(max_examples=15, derandomize=True)
@given(st.integers(0, 10**6))
def test_ancestors_are_those_of_networkx(tmp_path_factory, seed):
    rng = np.random.default_rng(seed)
    graph = nx.DiGraph((f"g{rng.integers(j)}", f"g{j}") for j in range(1, 9) for _ in range(2))
    stated = [rng.choice(list(graph), rng.integers(1, 4)) for _ in range(5)]
    edges = ",".join(rng.permutation(["root/g0", *map("/".join, graph.edges)]))
    path = tmp_path_factory.getbasetemp() / "dag.arff"
    path.write_text(clus(edges, *map("@".join, stated)))
    data = read_dataset(path)
    assert sets(data) == [{*row}.union(*(nx.ancestors(graph, n) for n in row)) for row in stated]
    assert set(nx.DiGraph(data.hierarchy).edges) == set(graph.edges)


def test_a_test_file_lines_up_and_may_have_more_classes(write):
    train = read_dataset(write("train.arff", clus(DAG, "d", "e")))
    schema = json.loads(json.dumps(train.schema))
    with pytest.warns(UserWarning, match="unseen in training are left out: 'f'"):
        test = read_dataset(write("t.arff", clus(f"e/f,{DAG}", "f", "c")), like=schema)
    assert sets(test) == [{"b", "e"}, {"a", "b", "c"}] and test.hierarchy == train.hierarchy
    assert read_dataset(write("new.csv", "x\n1\n"), like=train).Y is None


def test_sparse_rows_and_keys(write):
    header = clus(TREE).replace("@DATA", "@ATTRIBUTE gene key\n@DATA")
    data = read_dataset(write("t.arff", header + "{0 2,1 01/01,2 g1}\n{1 03,2 g2}\n"))
    assert sets(data) == [{"01", "01/01"}, {"03"}] and kinds(data)["gene"] == "id"
    equal(data.X, [[2], [0]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (clus(TREE, "01", "01/09"), "line 6: .*does not declare the class '01/09'"),
        (clus(DAG, "d", "e", "a/c"), "line 7: .*does not declare the class 'a/c'"),
        (clus(DAG + ",d/a", "d"), "line 3: .*has a cycle"),
        (clus("", "a/" * 100_000 + "b"), "200 levels"),
        (clus("a//b", "a"), "line 3: .*empty level"),
        (clus(",".join(f"c{j}/c{j + 1}" for j in range(300)), "c300"), "200 levels"),
        (clus(TREE, "01").replace("x numeric", "x hierarchical 0"), "set labels to one"),
    ],
)
def test_faults_are_located(write, text, message):
    refused(write("t.arff", text), message)


def test_the_command_line(write, tmp_path, capsys):
    path = str(write("t.arff", clus(DAG, *["d"] * 12, *["e"] * 12)))
    model, predicted = str(tmp_path / "m.lg"), tmp_path / "p.csv"
    main(["inspect", path])
    main(["fit", path, "--method", "BinaryRelevance", "-o", model])
    main(["predict", model, path, "-o", str(predicted)])
    assert pd.read_csv(predicted).iloc[[0, -1]].isin(["a|b|c|d", "b|e"]).any(axis=1).all()
    main(["predict", model, path, "--deepest", "-o", str(deep := tmp_path / "deep.csv")])
    assert pd.read_csv(deep)["labels"].iloc[[0, -1]].isin(["d", "e"]).all()
    rows, train = write("rows.csv", "x\n" + "1\n" * 24), read_dataset(path)
    assert sets(read_dataset(rows, deep, like=train)) == sets(
        read_dataset(rows, predicted, like=train)
    )
    capsys.readouterr()
    main(["evaluate", model, path, "--json"])
    assert '"subset_accuracy": 1.0' in capsys.readouterr().out


@pytest.mark.skipif(not REAL.exists(), reason="needs LABELGRAPH_DATA")
@pytest.mark.parametrize(("name", "n_labels"), [("eisen_FUN", 461), ("eisen_GO", 3573)])
def test_published_files(name, n_labels):
    train = read_dataset(REAL / f"{name}.train.arff.xz")
    test = read_dataset(REAL / f"{name}.test.arff.xz", like=train)
    assert train.Y.shape[1] == test.Y.shape[1] == n_labels and not test.unseen_tags
    place = {label: column for column, label in enumerate(train.label_names)}
    edges = np.array([(place[a], place[b]) for a, b in nx.DiGraph(train.hierarchy).edges])
    assert (test.Y[:, edges[:, 0]] >= test.Y[:, edges[:, 1]]).all() and test.Y.any(axis=1).all()
