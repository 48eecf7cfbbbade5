import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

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


def arff_of(declaration, *cells):
    rows = "".join(f"{place % 2},{cell}\n" for place, cell in enumerate(cells))
    return f"@relation 't: -C 1'\n@attribute a {{0,1}}\n@attribute v {declaration}\n@data\n{rows}"


@pytest.mark.parametrize(
    ("pattern", "cell", "expected"),
    [
        ("'yy-MM-dd'", "24-01-15", "2024-01-15"),
        ("'dd/MM/yy'", "01/02/55", "1955-02-01"),
        ("'MM.dd.yyyy'", "01.02.2024", "2024-01-02"),
        ("yyyyMMdd % packed", "20240115", "2024-01-15"),
        ("yyyy", "1999", "1999-01-01"),
        ("yyyy-DDD", "2024-060", "2024-02-29"),
        ("'EEE, d MMM yyyy h:mm a'", "'Mon, 5 Feb 2024 1:07 PM'", "2024-02-05 13:07"),
        ("\"d 'of' MMMM ''yy\"", '"5 of March \'24"', "2024-03-05"),
        ("yyyy-MM-dd'T'HH:mm:ss.SSSZ", "2024-01-15T10:00:01.250+0200", "2024-01-15 08:00:01.25"),
        ("", "2024-01-15T10:00:01", "2024-01-15 10:00:01"),
    ],
)
def test_dates_are_read_as_declared(write, pattern, cell, expected):
    path = write("t.arff", arff_of(f"date {pattern}", cell, "?"))
    data = read_dataset(path)
    assert data.X["v"].tolist() == [pd.Timestamp(expected), pd.NaT]
    assert [chunk.X["v"][0] for chunk in read_chunks(path, data, 1)] == data.X["v"].tolist()


@pytest.mark.parametrize("pattern", ["YYYY-MM-dd", "yyyy-mm-dd", "yyyy-MM-DD", "yyyy-MM-MM"])
def test_a_doubtful_date_pattern_is_refused_and_the_advice_works(write, pattern):
    text = arff_of(f"date {pattern}\n@attribute x real", "2024-01-15,1", "2024-02-16,2")
    refused(write("t.arff", text), "line 3: the date pattern .* 'ignored'")
    equal(read_dataset(write("t.arff", text), kinds={"v": "ignored"}).X, [[1], [2]])


def test_a_date_that_breaks_its_pattern_is_located(write):
    text = arff_of("date MM/dd/yyyy", "01/02/2024", "14/03/2024")
    refused(write("t.arff", text), "line 6, column 'v': '14/03/2024' .* 'MM/dd/yyyy'")


def test_a_date_that_training_read_as_a_number_stays_one(write):
    path = write("t.arff", arff_of("date yyyyMMdd", "20240115", "20240216"))
    train = read_dataset(path, kinds={"v": "number"})
    equal(read_dataset(path, like=train).X, [[20240115], [20240216]])


@pytest.mark.parametrize(
    "respell",
    [
        lambda row: row.replace(",", "\t"),
        lambda row: row.replace(",", " "),
        lambda row: row.replace(",", "\t, "),
        lambda row: row + " % it's {odd}, 100%",
        lambda row: row + "%remark",
    ],
)
@pytest.mark.parametrize("rows", [["1,2.5,u", "0,?,'v'"], ["{0 1,1 2.5}", "{1 ?,2 v}"]])
def test_separators_and_comments(write, respell, rows):
    header = arff_of("real\n@attribute c {u\tv} % no commas")
    data = read_dataset(write("t.arff", header + "\n".join(map(respell, rows))))
    equal(data.X, [[2.5, 1, 0], [np.nan, 0, 1]])
    equal(data.Y, [[1], [0]])


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (r"'a\tb'", "a\tb"),
        (r'"a\nb\\n"', "a\nb\\n"),
        (r"'50\% \'off\''", "50% 'off'"),
        (r"'\101\u00e9\q'", "Aéq"),
        (r"'\ud83d\ude00'", "😀"),
        ("'{a}, % b'", "{a}, % b"),
    ],
)
def test_escapes_in_names_values_and_strings(write, written, meant):
    text = arff_of(f"{{{written},z}}\n@attribute {written} string", f"{written},{written}", "z,y")
    X = read_dataset(write("t.arff", text), kinds={meant: "text"}).X
    assert X.to_dict("list") == {"v": [meant, "z"], meant: [meant, "y"]}


def test_a_percent_sign_that_ends_a_value_is_no_comment(write):
    data = read_dataset(write("t.arff", arff_of("{5%,10%}", "10%", "5%")))
    assert data.feature_names == ("v=5%", "v=10%")
    equal(data.X, [[0, 1], [1, 0]])


def test_dense_and_sparse_rows_may_mix_and_indices_may_be_unsorted(write):
    rows = ["{2 3,0 1}", "0,1,2", "1,,"]
    expected = [[0, 3], [1, 2], [np.nan, np.nan]]
    for step in 1, -1:
        text = arff_of("real\n@attribute w real") + "\n".join(rows[::step])
        equal(read_dataset(write("t.arff", text)).X, expected[::step])


@pytest.mark.parametrize("row", ["{2 1,2 3}", "{2 1,0 1,2 1}", "{2 1,4 'a b',02 3}"])
def test_a_repeated_sparse_index_is_refused(write, row):
    refused(write("t.arff", SPARSE.replace("{}", row)), "line 11: the row has the index 2 twice")


@settings(max_examples=25, derandomize=True)
@given(
    st.lists(st.text("ab '\"\\%,{}\t\n?é", max_size=6).map("< {}>".format), min_size=1, max_size=4)
)
def test_whatever_liac_arff_writes_comes_back(tmp_path_factory, texts):
    arff = pytest.importorskip("arff")
    attributes = [("a", ["0", "1"]), ("s", "STRING")]
    rows = [["1", text] for text in texts]
    path = tmp_path_factory.getbasetemp() / "written.arff"
    path.write_text(arff.dumps({"relation": "r", "attributes": attributes, "data": rows}), "utf-8")
    assert read_dataset(path, 1, kinds={"s": "text"}).X["s"].tolist() == texts


FILTER = "-weka.filters.unsupervised.attribute."


def with_relation(relation):
    return SPARSE.replace("'toy: -C 2 -split-number 2'", relation)


@pytest.mark.parametrize(
    "relation",
    [
        "'vitamin -C 1 study: -C 2'",
        "'r: -c 2'",
        "'r:-C 2 -c 1'",
        "'r -C 2'",
        "r: -C 2 % not -C 1",
        f"'r: -C 2{FILTER}ReplaceMissingValues'",
        f"'r: -C 2{FILTER}RenameAttribute-C 1{FILTER}AddCluster'",
        f"'r{FILTER}Remove-R1: -C 2'",
    ],
)
def test_meka_options(write, relation):
    assert read_dataset(write("t.arff", with_relation(relation))).label_names == ("a", "b")


@pytest.mark.parametrize(
    ("relation", "message"),
    [
        ("'vitamin -C 1 study: raw'", "no -C after the colon"),
        ("r % -C 1", "no -C after the colon"),
        (f"'r: -C 1{FILTER}Reorder-R2,1'", "the filter Reorder"),
        (f"'r: -C -1{FILTER}AddExpression'", "the filter AddExpression"),
    ],
)
def test_a_stale_or_absent_meka_option_asks_for_labels(write, relation, message):
    refused(path := write("t.arff", with_relation(relation)), message)
    assert read_dataset(path, 2).label_names == ("a", "b")


@pytest.mark.parametrize(
    "name", ["Birds5k-train-sparse", "birds5k-sparse", "birds5k-fold3-test", "birds5k-500-train"]
)
def test_the_xml_file_of_a_data_set_serves_its_variants(write, name):
    write("Birds5k.xml", XML)
    write("Birds.xml", "<labels/>")
    assert len(read_dataset(write(f"{name}.arff", BIRDS)).label_names) == 3


def test_meka_option_comes_before_the_xml_of_a_shorter_name(write):
    write("toy.xml", '<labels><label name="a"/></labels>')
    assert read_dataset(write("toy-more.arff", SPARSE)).label_names == ("a", "b")
    assert read_dataset(write("toy-train-sparse.arff", SPARSE)).label_names == ("a",)
