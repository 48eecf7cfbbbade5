"""Tags that are paths, and taxonomies in tables."""

import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from labelgraph import DataFileError, read_chunks, read_dataset
from labelgraph.io.labels.taxonomy import completed

PATHS = [
    ["Science/Physics/Optics"],
    ["Science/Physics/Other", "Arts/Music"],
    ["Arts/Other"],
    ["Arts/Music", "Science/Biology"],
    ["Science"],
    [],
]
TREE = {
    "Science": {"Science/Physics", "Science/Biology"},
    "Science/Physics": {"Science/Physics/Optics", "Science/Physics/Other"},
    "Arts": {"Arts/Music", "Arts/Other"},
}
EDGES = [("animal", "pet"), ("pet", "cat"), ("pet", "dog"), ("plant", "oak"), ("wild", "cat")]
EDGES += [("wild", "oak"), ("pet", "hamster"), ("mineral", "quartz")]
TAGS = ["cat", "dog|oak", "pet", "oak", "stray"]


@pytest.fixture
def table(tmp_path):
    def table(cells, name="data.csv", **others):
        frame = pd.DataFrame({"x": np.arange(len(cells)) + 0.5, **others, "tags": cells})
        frame.to_csv(tmp_path / name, index=False)
        return tmp_path / name

    return table


def sets(data):
    return [{n for n, on in zip(data.label_names, row, strict=True) if on == 1} for row in data.Y]


def closed(rows, edges):
    graph = nx.DiGraph(edges)
    return [{*row}.union(*(nx.ancestors(graph, t) for t in row if t in graph)) for row in rows]


@pytest.mark.parametrize(
    ("mark", "spell", "joint"),
    [
        ("/", str, "|"),
        ("/", str, ", "),
        ("/", str, ";"),
        ("/", str, "\n"),
        ("/", lambda path: f"/{path.replace('/', ' / ')}/", "; "),
        ("/", lambda path: path.replace("/", "//"), "|"),
        (">", lambda path: path.replace("/", " > "), ","),
        (" > ", lambda path: path.replace("/", ">"), "|"),
        ("::", lambda path: path.replace("/", "::"), "; "),
        (".", lambda path: path.replace("/", "."), "|"),
        ("|", lambda path: path.replace("/", "|"), ","),
        (";", lambda path: path.replace("/", "; "), "|"),
        ("/", str, None),
    ],
)
def test_paths_give_each_row_its_ancestors(table, mark, spell, joint):
    join = json.dumps if joint is None else joint.join
    path = table([join(list(map(spell, row))) for row in PATHS])
    data = read_dataset(path, "tags", path_separator=mark)
    slashed = [{name.replace(mark, "/") for name in row} for row in sets(data)]
    assert slashed == closed(PATHS, TREE)
    found = {
        (a.replace(mark, "/"), b.replace(mark, "/")) for a, b in nx.DiGraph(data.hierarchy).edges
    }
    assert found == set(nx.DiGraph(TREE).edges)
    chunks = read_chunks(path, json.loads(json.dumps(data.schema)), 2)
    assert np.array_equal(np.vstack([chunk.Y for chunk in chunks]), data.Y)


def test_one_path_per_row_with_each_level_in_its_usual_case(table):
    cells = ["Arts/Music", "arts/music/Jazz", "ARTS/Music", "Arts/Film", "N/A", "/"]
    data = read_dataset(table(cells), "tags", path_separator="/")
    assert data.label_names == ("Arts", "Arts/Film", "Arts/Music", "Arts/Music/Jazz")
    assert data.Y[1].tolist() == [1, 0, 1, 1] and np.isnan(data.Y[4]).all() and not data.Y[5].any()
    with pytest.raises(DataFileError, match="paths in a taxonomy, set path_separator='/'"):
        read_dataset(table(cells[:4]), "tags")
    with pytest.raises(DataFileError, match=r"no label has '>' .* Try path_separator='/'"):
        read_dataset(table(cells[:4]), "tags", path_separator=">")


def test_a_slash_may_belong_to_a_level(table):
    data = read_dataset(table(["IT/Nets (TCP/IP)", "IT/Web"]), "tags", path_separator="/")
    assert data.hierarchy == {"IT": ["IT/Nets (TCP/IP)", "IT/Web"]}
    data = read_dataset(table(["IT / TCP/IP", "/IT /Web/"]), "tags", path_separator=" / ")
    assert data.hierarchy == {"IT": ["IT / TCP/IP", "IT / Web"]}


def test_label_numbers_may_count_through_paths(table):
    names = ["a/b", "a", "c/d"]
    data = read_dataset(table(["0", "1,2"]), "tags", label_names=names, path_separator="/")
    assert sets(data) == [{"a", "a/b"}, {"a", "c/d"}] and data.hierarchy["c"] == ["c/d"]


@pytest.mark.parametrize(
    "document", [{"pet": ["cat", "dog"]}, {"child": ["cat", "dog"], "parent": ["pet", "pet"]}]
)
def test_a_json_object_has_parents_or_columns(table, tmp_path, document):
    (tmp_path / "t.json").write_text(json.dumps(document))
    assert read_dataset(table(TAGS), "tags", hierarchy="t.json").hierarchy == {
        "pet": ["cat", "dog"]
    }


def test_numbered_levels_are_no_numbers(table):
    data = read_dataset(table(["1.0", "1.10|2", "1.1", "2.0"]), "tags", path_separator=".")
    assert sets(data) == [{"1", "1.0"}, {"1", "1.10", "2"}, {"1", "1.1"}, {"2", "2.0"}]


def test_a_comma_inside_a_level_stays_and_a_doubtful_one_is_refused(table):
    cells = ["Food, Drink > Tea", "Food, Drink > Rice", "Home > Bowls, Cups", "Home > Beds"]
    data = read_dataset(table(cells * 5), "tags", path_separator=" > ")
    assert data.hierarchy["Home"] == ["Home > Beds", "Home > Bowls, Cups"] and len(data.Y.T) == 6
    with pytest.raises(DataFileError, match=r"line 3.*may separate paths.*tag_separator=''"):
        read_dataset(table(cells), "tags", path_separator=">")
    assert len(read_dataset(table(cells), "tags", path_separator=">", tag_separator="").Y.T) == 6
    facets = [f"Topic/{topic}, Place/{place}" for topic in "abcde" for place in "wxyz"]
    assert set(read_dataset(table(facets), "tags", path_separator="/").hierarchy) == {
        "Topic",
        "Place",
    }
    with pytest.raises(DataFileError, match=r"line 4.*several paths.*tag_separator=' & '"):
        read_dataset(table(["a/b", "c/d", "a/b & c/d"]), "tags", path_separator="/")


def test_levels_that_end_alike_are_not_split_at_their_comma(table):
    cells = ["Art, Modern > Cubism", "History, Modern > War", "Art, Modern > Dada"] * 7
    with pytest.raises(DataFileError, match="may separate paths or belong to a level"):
        read_dataset(table(cells), "tags", path_separator=">")
    data = read_dataset(table([*cells, " | ".join(cells[:2])]), "tags", path_separator=">")
    assert set(data.hierarchy) == {"Art, Modern", "History, Modern"}


def test_later_files_are_read_by_the_schema(table):
    first = table(list(map("|".join, PATHS)))
    train = read_dataset(first, "tags", path_separator="/")
    later = table(["science / physics / Lasers", "Arts/Dance/Tango|ARTS/music"], "later.csv")
    with pytest.warns(UserWarning, match="left out: 'Science/Physics/Lasers', 'Arts/Dance/Tango'"):
        test = read_dataset(later, like=train)
    assert sets(test) == [{"Science", "Science/Physics"}, {"Arts", "Arts/Music"}]
    assert test.unseen_rows.all() and test.hierarchy == train.hierarchy
    both = read_dataset([first, later], "tags", path_separator="/")
    assert sets(both)[-1] == {"Arts", "Arts/Music", "Arts/Dance", "Arts/Dance/Tango"}
    assert both.hierarchy["Arts/Dance"] == ["Arts/Dance/Tango"] and sets(both)[:6] == sets(train)
    arrows = read_dataset(table(["Arts > Music"], "b.csv"), like=train, path_separator=">")
    assert sets(arrows) == [{"Arts", "Arts/Music"}]


def test_other_shapes_of_labels(table, tmp_path):
    expected = closed(PATHS[:5], TREE)
    lines = [(row, path) for row, paths in enumerate(PATHS) for path in paths]
    pd.DataFrame(lines, columns=["id", "tags"]).to_csv(tmp_path / "long.csv", index=False)
    assert sets(read_dataset(tmp_path / "long.csv", "tags", path_separator="/")) == expected
    pd.DataFrame([[*row, None][:2] for row in PATHS[:5]], columns=["tag1", "tag2"]).to_csv(
        tmp_path / "slots.csv"
    )
    slots = read_dataset(tmp_path / "slots.csv", ["tag1", "tag2"], path_separator="/")
    assert sets(slots) == expected
    (tmp_path / "wide.csv").write_text("x,a,a / b / c,d/e,ds\n1.5,0,1,0,0\n2.5,0,?,1,1\n")
    wide = read_dataset(tmp_path / "wide.csv", -4, path_separator="/")
    assert wide.Y.tolist() == [[1, 1, 0, 0], [0, 0, 1, 1]]
    assert wide.hierarchy == {"a": ["a/b"], "a/b": ["a / b / c"], "d": ["d/e"], "ds": []}
    assert np.array_equal(read_dataset(tmp_path / "wide.csv", like=wide).Y, wide.Y)
    again = completed(sparse.csr_matrix([[0, 1, 0, 0]]), wide.label_names, wide.hierarchy)
    assert again.toarray().tolist() == [[1, 1, 0, 0]]
    (tmp_path / "m.svm").write_text("1 1:2\n0,2 2:1\n")
    numbered = read_dataset(tmp_path / "m.svm", label_names=["a", "a/b", "c"], path_separator="/")
    assert numbered.Y.tolist() == [[1, 1, 0], [1, 0, 1]]


def test_a_column_with_one_level_restates_the_labels(table):
    cells = ["Arts/Music", "Arts/Film", "Science/Physics", "Science/Biology"] * 8
    tops, leaves = zip(*(cell.split("/") for cell in cells), strict=True)
    data = read_dataset(table(cells, area=tops, subject=leaves), "tags", path_separator="/")
    assert data.feature_names == ("x",)


def saved(frame, path, header):
    if path.suffix == ".xlsx":
        frame.to_excel(path, index=False, header=header)
    elif path.suffix == ".parquet":
        frame.to_parquet(path)
    elif path.suffix == ".json":
        frame.to_json(path, orient="records")
    else:
        separator = {".csv": ";", ".tsv": "\t", ".txt": " "}[path.suffix]
        frame.to_csv(path, sep=separator, index=False, header=header)
    return path


@pytest.mark.parametrize(
    ("name", "header", "is_reversed"),
    [
        ("t.csv", ["parent", "child"], False),
        ("t.csv", ["Child", "Parent"], True),
        ("t.csv", ["tag", "parentTag"], True),
        ("t.csv", ["Subcategory", "Category"], True),
        ("t.csv", ["Oberbegriff", "Begriff"], False),
        ("t.tsv", None, False),
        ("t.txt", None, False),
        ("t.xlsx", None, False),
        ("t.xlsx", ["narrower", "broader"], True),
        ("t.parquet", ["child", "parent"], True),
        ("t.json", ["name", "parent"], True),
    ],
)
def test_a_table_of_parent_and_child(table, tmp_path, name, header, is_reversed):
    edges = [*EDGES, (None, "animal")] if header else EDGES
    frame = pd.DataFrame([edge[::-1] if is_reversed else edge for edge in edges], columns=header)
    data = read_dataset(table(TAGS), "tags", hierarchy=saved(frame, tmp_path / name, bool(header)))
    assert sets(data) == closed([cell.split("|") for cell in TAGS], EDGES)
    assert set(nx.DiGraph(data.hierarchy).edges) == set(EDGES[:6])
    with pytest.warns(UserWarning, match="left out: 'Hamster'"):
        test = read_dataset(table(["Hamster", "CAT"], "test.csv"), like=data)
    assert sets(test) == [{"pet", "animal"}, {"cat", "pet", "animal", "wild"}]


def test_a_table_of_ids_serves_tags_by_id_and_by_name(table, tmp_path):
    (tmp_path / "t.csv").write_text(
        'id,name,parent_id\n1,Food,0\n2,"Tea, Coffee",1\n3,Rice,1\n4,Toys,\n5,Kites,4.0\n'
    )
    by_name = read_dataset(table(["tea, coffee", "Rice", "Kites"]), "tags", hierarchy="t.csv")
    assert sets(by_name) == [{"Tea, Coffee", "Food"}, {"Rice", "Food"}, {"Kites", "Toys"}]
    by_id = read_dataset(table(["2", "3", "5"]), "tags", hierarchy="t.csv")
    assert sets(by_id) == [{"2", "1"}, {"3", "1"}, {"5", "4"}]
    (tmp_path / "t.csv").write_text("1,2\n1,3\n4,5\n")
    assert sets(read_dataset(table(["2", "3", "5"]), "tags", hierarchy="t.csv")) == sets(by_id)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("parent,child\npet,cat\ncat,dog\ndog,pet\n", r"t.csv: .*cycle: 'pet' -> 'cat' -> 'dog'"),
        ("pet,cat\npet,dogs\n", r"label 'dog' is not in .*t.csv, which has 'dogs'"),
        ("a,b\nc,d\n", r"t.csv names none of the labels"),
        ("cat,pet\ndog,pet\noak,plant\n", r"t.csv: .*'pet' would have the parents 'cat', 'dog'"),
        ("pet/cat\npet/dog\n", "t.csv: .*set path_separator"),
        ("a,b,c\npet,cat,x\n", "t.csv: .*Head two of them"),
        ("", "t.csv: the file is empty"),
    ],
)
def test_a_wrong_table_is_refused_by_name(table, tmp_path, text, message):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(DataFileError, match=message):
        read_dataset(table(TAGS), "tags", hierarchy=tmp_path / "t.csv")


def test_a_table_may_be_untidy(table, tmp_path):
    (tmp_path / "t.csv").write_text(
        "Our tags\n\nParent,Child\nroot,Pet\nPet, cat|dog\npet.,Oak\nPet,cat\nstray,stray\n"
    )
    data = read_dataset(table(TAGS), "tags", hierarchy="t.csv")
    assert data.hierarchy == {"pet": ["cat", "dog", "oak"]}


def test_options_that_do_not_go_together(table, tmp_path):
    (tmp_path / "t.csv").write_text("pet,cat\n")
    path = table(["a/b|c", "c"])
    flat = read_dataset(path, "tags")
    assert flat.label_names == ("a/b", "c") and flat.hierarchy is None
    for options, message in [
        ({"labels": "tags", "path_separator": "/", "hierarchy": "t.csv"}, "omit one"),
        ({"labels": "tags", "path_separator": "/", "tag_separator": "/"}, "would split"),
        ({"labels": "tags", "path_separator": ""}, "must be a mark"),
        ({"labels": "tags", "hierarchy": {"a": ["c"]}}, "Give a dict to the model"),
        ({"like": flat, "path_separator": "/"}, "not read as paths"),
        ({"like": flat, "hierarchy": "t.csv"}, "already decides"),
    ]:
        with pytest.raises(ValueError, match=message):
            read_dataset(path, **options)
