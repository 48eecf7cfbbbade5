import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

from labelgraph._base.rows import even_blocks, take_rows


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csr_matrix])
@given(rows=st.slices(9))
def test_sparse_rows_are_those_of_the_array(kind, rows):
    dense = np.random.default_rng(0).poisson(0.5, (9, 5)).astype(np.float32)
    block = take_rows(kind(dense), rows)
    assert type(block) is kind and block.dtype == np.float32
    assert_array_equal(block.toarray(), dense[rows])


@given(st.integers(0, 500), st.integers(1, 100))
def test_blocks_cover_the_rows_evenly(n_rows, most):
    blocks = [range(n_rows)[rows] for rows in even_blocks(n_rows, most)]
    sizes = [len(block) for block in blocks]
    assert [row for block in blocks for row in block] == list(range(n_rows))
    assert max(sizes) <= min(most, min(sizes) + 1) and (min(sizes) > 0 or not n_rows)
