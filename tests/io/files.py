"""Small data files for the tests of the readers."""

import numpy as np
import pytest

from labelgraph.io import DataFileError, read_dataset


def refused(path, pattern, *args, **options):
    with pytest.raises(DataFileError, match=pattern) as caught:
        read_dataset(path, *args, **options)
    assert str(path.parent) in str(caught.value)
    assert "\n" not in str(caught.value)


def kinds(dataset):
    return {column["name"]: column["kind"] for column in dataset.schema["columns"]}


def equal(found, expected):
    np.testing.assert_array_equal(found.toarray() if hasattr(found, "nnz") else found, expected)
