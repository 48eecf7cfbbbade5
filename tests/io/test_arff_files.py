import gzip

import numpy as np
import pytest

from labelgraph.io import read_chunks, read_dataset
from tests.io.files import equal, kinds, refused

BIRDS = r"""% birds
@RELATION	birds
@ATTRIBUTE id numeric
@ATTRIBUTE 'Bewick\'s' {1,0}
@ATTRIBUTE	size	INTEGER % in cm
@ATTRIBUTE place {'wet, low',dry}
@ATTRIBUTE wren {YES, NO}
@ATTRIBUTE "any bird"{FALSE,TRUE}
@DATA
4,1,1.5,'wet, low',NO,TRUE
% a remark

9,0,?,dry,?,FALSE
"""
XML = """<labels xmlns="http://mulan.sourceforge.net/labels">
<label name="any bird"><label name="wren"/><label name="Bewick's"/></label></labels>"""
SPARSE = """@relation 'toy: -C 2 -split-number 2'
@attribute a {0,1}
@attribute b {1,0}
@attribute x numeric
@attribute colour {red,green}
@attribute name string
@attribute word {0,1}
@data
{0 1,2 1.5,4 'first one'}
{1 0,3 green,5 1}
{}
"""


@pytest.mark.parametrize("name", ["birds.arff", "birds-train.arff", "Birds_test.arff.gz"])
def test_mulan(write, name):
    write("birds.xml", XML)
    path = write(name, BIRDS.replace("\n", "\r\n"))
    if name.endswith(".gz"):
        path.write_bytes(gzip.compress(path.read_bytes()))
    birds = read_dataset(path)
    assert birds.label_names == ("Bewick's", "wren", "any bird")
    assert birds.hierarchy == {"any bird": ["wren", "Bewick's"]}
    assert birds.feature_names == ("size", "place=wet, low", "place=dry")
    assert birds.ids["id"].tolist() == ["4", "9"]
    equal(birds.X, [[1.5, 1, 0], [np.nan, 0, 1]])
    equal(birds.Y, [[1, 0, 1], [0, np.nan, 0]])


def test_bad_xml(write):
    path = write("birds.arff", BIRDS)
    refused(path, "no birds.xml beside")
    refused(
        path, "no attribute for the label 'robin'", write("l.xml", XML.replace("wren", "robin"))
    )
    refused(path, "well-formed", write("l.xml", XML[:-3]))
    entity = '<!DOCTYPE labels [<!ENTITY w "wren">]>' + XML.replace("wren", "&w;")
    refused(path, "not plain", write("l.xml", entity))


def test_a_sparse_row_omits_the_first_declared_value(write):
    path = write("toy.arff", SPARSE)
    toy = read_dataset(path)
    assert toy.X.format == "csr"
    assert toy.feature_names == ("x", "colour=red", "colour=green", "word")
    assert kinds(toy)["name"] == "id"
    equal(toy.X, [[1.5, 1, 0, 0], [0, 0, 1, 1], [0, 1, 0, 0]])
    equal(toy.Y, [[1, 1], [0, 0], [0, 1]])
    for row, chunk in enumerate(read_chunks(path, toy, chunk_rows=1)):
        equal(chunk.X, toy.X[[row]].toarray())
        equal(chunk.Y, toy.Y[[row]])
    table = read_dataset(path, kinds={"name": "text", "word": "ignored"}).X
    assert table["name"].tolist() == ["first one", "", ""]
    assert list(table) == ["x", "colour", "name"]


def test_a_table_lines_up_with_an_arff_file(write):
    toy = read_dataset(write("toy.arff", SPARSE))
    new = read_dataset(write("new.csv", "word,colour,x\n1,green,2\n0,blue,3\n"), like=toy)
    equal(new.X, [[2, 0, 1, 1], [3, 0, 0, 0]])


def test_meka_labels_last(write):
    assert read_dataset(write("t.arff", SPARSE.replace("-C 2", "-C -1"))).label_names == ("word",)


def test_strings_and_dates_give_a_table(write):
    header = "@relation 't: -C 1'\n@attribute a {0,1}\n@attribute s string\n"
    text = header + "@attribute d date 'yyyy-MM-dd'\n@data\n0,'50% of a long day',2024-02-01\n"
    assert list(kinds(read_dataset(write("t.arff", text))).values()) == ["label", "text", "date"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("-C 2", "-C 4", "column 'x': '1.5'.*multi-class"),
        ("-C 2", "-C 99999999999", "labels were stated"),
        ("{}", "{9 1}", "line 11: the row does not have"),
        ("{}", "{3 '5%'}", "line 11: a value is not among"),
        ("{}", "{2 tall}", "line 11: a numeric attribute"),
        ("{}", "{2 inf}", "line 11 has a number that is not finite"),
        ("{}", "{2 1", "line 11: the row is not valid"),
        ("{red,green}", "{" + "red," * 50 + "pale green", "line 5: the type of 'colour'"),
        ("name string", "x string", "line 6.*declared twice"),
        ("@data", "", "line 9: expected @attribute"),
    ],
)
def test_faults_are_located(write, old, new, message):
    refused(write("t.arff", SPARSE.replace(old, new)), message)
