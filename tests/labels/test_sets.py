import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from scipy import sparse

from labelgraph.labels.sets import distinct_sets, set_counts


@pytest.mark.parametrize("n_labels", [1, 9, 300])
def test_dense_and_sparse_sets_are_counted_as_tuples_are(n_labels):
    rng = np.random.default_rng(0)
    Y = (rng.random((40, n_labels)) < 1 / (n_labels + 1)).astype(np.int8)[rng.integers(40, size=99)]
    expected = Counter(map(tuple, Y))
    sets, places = distinct_sets(Y)
    assert list(map(tuple, sets)) == sorted(expected) and (sets[places] == Y).all()
    assert sorted(set_counts(sparse.csr_array(Y))) == sorted(expected.values())


def test_reading_labels_does_not_load_numba():
    modules = "labelgraph.labels.sets, labelgraph.labels.pair_statistics"
    code = f"import sys, {modules}; assert 'numba' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
