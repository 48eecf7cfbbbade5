import hashlib
import os
import re
import shutil
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest

from labelgraph.datasets.fetch import CATALOGUE, Published, fetch_dataset
from labelgraph.io import DataFileError
from tests.io.files import equal

ARFF = "@relation toy\n@attribute x numeric\n@attribute a {0,1}\n@data\n1.5,1\n2.5,0\n"
XML = '<labels><label name="a"/></labels>'


@pytest.fixture
def server(tmp_path, write, monkeypatch):
    """Serve tmp_path on the loopback address, with the set "toy" in it."""
    write("toy.arff", ARFF)
    write("toy.xml", XML)
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    server.url = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    files = {"toy.arff": None, "toy.xml": hashlib.sha256(XML.encode()).hexdigest()}
    monkeypatch.setitem(CATALOGUE, "toy", Published(server.url, files, (2, 1, 1, 1)))
    monkeypatch.setenv("LABELGRAPH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield server
    server.shutdown()
    server.server_close()


def test_a_cached_set_needs_no_network(server, tmp_path):
    equal(fetch_dataset("toy").X, [[1.5], [2.5]])
    server.shutdown()
    server.server_close()
    equal(fetch_dataset("Toy").Y, [[1], [0]])
    with pytest.raises(ConnectionError, match="could not be downloaded"):
        fetch_dataset("toy", cache=tmp_path / "elsewhere")


def test_a_damaged_cache_is_replaced(server, tmp_path):
    fetch_dataset("toy")
    (tmp_path / "cache/toy/toy.arff").write_text(ARFF[:-6])
    assert len(fetch_dataset("toy").Y) == 2
    assert (tmp_path / "cache/toy/toy.arff").read_text() == ARFF


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("toy.arff", ARFF[:-6], "numbers of rows"),
        ("toy.arff", ARFF.replace("2.5,0", "2.5,1"), "numbers of rows"),
        ("toy.arff", "<html>Please sign in</html>", "expected @attribute"),
        ("toy.xml", XML + " ", "SHA-256"),
    ],
)
def test_a_wrong_download_is_not_kept(server, write, tmp_path, name, text, message):
    write(name, text)
    with pytest.raises(DataFileError, match=f"discarded.*{message}"):
        fetch_dataset("toy")
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def test_a_mirror_and_a_missing_file(server, monkeypatch):
    monkeypatch.setitem(CATALOGUE, "toy", replace(CATALOGUE["toy"], url=f"{server.url}/gone"))
    with pytest.raises(ConnectionError, match="404"):
        fetch_dataset("toy")
    assert fetch_dataset("toy", mirror=server.url + "/").label_names == ("a",)


def test_a_cache_that_cannot_be_made_names_the_way_out(server, write):
    with pytest.raises(OSError, match=r"cannot be kept in .*LABELGRAPH_CACHE"):
        fetch_dataset("toy", cache=write("a file", ""))


def test_mulans_sets_are_pinned_to_a_commit_and_to_hashes(server, write):
    mulan = [each for each in CATALOGUE.values() if "/mulan/" in each.url]
    assert len({re.search("/mulan/([0-9a-f]{40})/", each.url)[1] for each in mulan}) == 1
    assert [file for each in mulan for file in each.files if not each.files[file]] == ["scene.arff"]
    write("yeast.arff", ARFF)
    write("yeast.xml", XML)
    with pytest.raises(DataFileError, match=r"yeast\.arff: the SHA-256 is \w+, not 55c07a3b"):
        fetch_dataset("yeast", mirror=server.url)


def test_an_unknown_name_lists_the_known():
    with pytest.raises(ValueError, match="'yeast'"):
        fetch_dataset("yeest")


@pytest.mark.skipif(not os.environ.get("LABELGRAPH_DATA"), reason="LABELGRAPH_DATA is not set")
def test_goemotions_from_its_published_files(server, tmp_path):
    tables = Path(os.environ["LABELGRAPH_DATA"], "files", "tables")
    for name in CATALOGUE["goemotions"].files:
        shutil.copy(tables / f"goemotions-{name.replace('emotions', 'labels')}", tmp_path / name)
    dataset = fetch_dataset("goemotions", mirror=server.url)
    assert (dataset.n_train, dataset.label_names[-1]) == (43410, "neutral")
    assert dataset.ids["id"].is_unique
