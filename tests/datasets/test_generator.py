import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from labelgraph import LabelGraph, infer, make_graph_classification


def test_labels_follow_the_true_potentials():
    data = make_graph_classification(20_000, 3, LabelGraph.full(["a", "b", "c", "d"]))
    expected = infer(data.potentials, "exhaustive").pair_marginals().mean(axis=0)
    assert_allclose(data.Y.T @ data.Y / 20_000, expected, atol=0.012)
    assert data.label_names == ["a", "b", "c", "d"] and data.X.shape == (20_000, 3)


def test_the_seed_decides_the_data():
    first, again, other = (make_graph_classification(50, random_state=s).Y for s in (1, 1, 2))
    assert_array_equal(first, again)
    assert not np.array_equal(first, other)


def test_a_graph_that_cannot_be_sampled_exactly_is_refused():
    with pytest.raises(ValueError, match="too wide"):
        make_graph_classification(graph=LabelGraph.full(40))
