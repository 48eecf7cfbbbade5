"""Real files, against copies of the same sets that were prepared separately."""

import os
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

from labelgraph.io import read_dataset
from tests.io.files import equal, refused

FILES = Path(os.environ.get("LABELGRAPH_DATA", ""), "files")
pytestmark = pytest.mark.skipif(
    not os.environ.get("LABELGRAPH_DATA"), reason="LABELGRAPH_DATA is not set"
)


def in_order(X, Y):
    """Publishers order the rows differently, so sort them by labels and then by features."""
    totals = np.asarray(X.sum(axis=1, dtype=np.float64)).ravel()
    order = np.lexsort([totals, *Y.T])
    return totals[order], Y[order]


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("emotions", ["mulan/emotions-train.arff", "mulan/emotions-test.arff"]),
        ("emotions", ["matlab/emotions.mat"]),
        ("emotions", ["tables/music.csv"]),
        ("medical", ["mulan/medical-train.arff", "mulan/medical-test.arff"]),
        ("medical", ["matlab/medical.mat"]),
        ("yeast", ["libsvm/yeast_train.txt", "libsvm/yeast_test.txt"]),
        ("yeast", ["meka/Yeast.arff.bz2"]),
        ("enron", ["meka/Enron.arff.bz2"]),
        ("bibtex", ["extreme/Bibtex_data.txt"]),
    ],
)
def test_every_format_gives_the_same_set(real_set, name, files):
    parts = [read_dataset(FILES / file, 6 if file.endswith(".csv") else None) for file in files]
    X = sparse.vstack([sparse.csr_matrix(part.X) for part in parts])
    totals, Y = in_order(X, np.vstack([part.Y for part in parts]))
    expected = real_set(name)
    assert X.shape == expected[0].shape
    equal(Y, in_order(*expected)[1])
    np.testing.assert_allclose(totals, in_order(*expected)[0], atol=1e-3)
    column_totals = (np.ravel(M.astype(np.float64).sum(axis=0)) for M in (X, expected[0]))
    np.testing.assert_allclose(*column_totals, atol=1e-2)


@pytest.mark.parametrize(
    ("file", "shape", "first_label"),
    [
        ("meka/Music.arff", (592, 71, 6), "amazed-suprised"),
        ("meka/emotions-labels-last.arff", (297, 72, 6), "amazed-suprised"),
        ("matlab/image-sample.mat", (600, 294, 5), "0"),
    ],
)
def test_shapes(file, shape, first_label):
    dataset = read_dataset(FILES / file)
    assert (*dataset.X.shape, dataset.Y.shape[1]) == shape
    assert dataset.label_names[0] == first_label


def test_nested_labels_imply_their_parents():
    dataset = read_dataset(FILES / "mulan/hierarchical-train.arff")
    Y = dataset.Y_frame
    assert Y.shape == (800, 364)
    assert "01/01" in dataset.hierarchy["01"]
    for parent, children in dataset.hierarchy.items():
        assert (Y[children].max(axis=1) <= Y[parent]).all()


def test_multi_class_targets_are_refused():
    refused(FILES / "meka/solar_flare.arff", "'c-class'.*multi-class")
