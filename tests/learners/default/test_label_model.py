"""The default model's graph, on labels that compete and of which a few pairs attract."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import approx_fprime
from sklearn.linear_model import Ridge

from labelgraph import (
    JunctionTree,
    LabelGraph,
    LabelGraphClassifier,
    LabelPowerset,
    Potentials,
    infer,
)
from labelgraph.inference import odds_ratios
from labelgraph.labels.sets import all_sets
from labelgraph.plot.graph_layout.contents import contents
from labelgraph.solvers.crf.raised_sets import RaisedLikelihood, RaisedSets
from labelgraph.solvers.crf.template import blank_potentials, crf_potentials

#: The last three make a cycle, which no forest holds.
PLANTED = [(0, 1), (2, 5), (3, 4), (3, 6), (4, 6)]


@cache
def competing(n_labels, n_rows=2000):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 4))
    unary = X @ rng.normal(0, 0.4, (4, n_labels)) - np.log(n_labels)
    graph = LabelGraph.from_index(n_labels, PLANTED)
    truth = Potentials.pairwise(graph, unary, np.full(5, 2.0))
    return X, infer(truth.with_size_scores([-3.0, 0, 0, -1, -3])).sample()[:, 0]


@cache
def fitted(n_labels):
    return LabelGraphClassifier([Ridge()]).fit(*competing(n_labels))


@pytest.mark.parametrize("n_labels", [10, 24])
def test_planted_attractions_are_drawn_and_no_others(n_labels):
    model = fitted(n_labels)
    drawn = contents(model)
    assert sorted(map(tuple, drawn.edges.tolist())) == PLANTED
    assert_allclose(drawn.weights, 2.0, atol=0.6)
    assert model.couplings().attrs["shared"] < -0.4 and "all labels compete" in drawn.note


def test_edges_are_not_spent_on_the_competition():
    edges = set(fitted(24).graph_.edges)
    assert edges >= set(PLANTED) and len(edges) < 12  # a forest would have up to 23


def test_a_model_without_a_size_factor_is_set_beside_one():
    drawn = contents(LabelPowerset().fit(*competing(10)))
    assert set(map(tuple, drawn.edges[drawn.weights > 0].tolist())) == set(PLANTED)


def test_a_sample_of_rows_for_each_label_gives_nearly_the_same_weights(monkeypatch):
    def weights():
        return fitted(10).couplings().set_index(["source", "target"])["weight"].sort_index()

    whole = weights()
    monkeypatch.setattr(odds_ratios, "BUDGET", 0)
    assert 0 < (weights() - whole).abs().max() < 0.1


def test_the_bonus_leaves_the_marginals_adding_up_to_the_labels():
    model, Y = fitted(24), competing(24)[1]
    assert model.set_bonus_ is not None
    marginals = infer(model._reference_.potentials).marginals()
    assert_allclose(marginals.mean(axis=0), Y.mean(axis=0), rtol=0.05)


def test_the_likelihood_beneath_a_bonus_is_that_of_enumeration():
    rng, every = np.random.default_rng(0), all_sets(4)
    template = blank_potentials(LabelGraph.chain(4), n_sizes=3)
    Y = np.array([every[3], every[6], [1, -1, 0, -1]], np.int8)
    lifts, weights = np.zeros((3, 16)), np.array([1.0, 2.0, 0.5])
    lifts[:, [3, 8, 9, 15]] = rng.uniform(1, 5, (3, 4))
    raised = RaisedSets(every, sparse.csr_array(lifts))
    likelihood = RaisedLikelihood(template, Y, weights, JunctionTree(), 1, raised)

    def potentials(vector):
        return crf_potentials(template, vector[:12].reshape(3, 4), vector[12:15], vector[15:])

    def enumerated(vector):
        masses = np.exp(potentials(vector).score_sets(every[None])) * (1 + lifts)
        agrees = ((Y[:, None] == every) | (Y[:, None] < 0)).all(axis=2)
        return -weights @ np.log((masses * agrees).sum(axis=1) / masses.sum(axis=1))

    point = rng.normal(size=18)
    value, *gradient = likelihood(potentials(point))
    assert value - np.log1p(lifts[0, 3]) == pytest.approx(enumerated(point))
    assert_allclose(np.concatenate(gradient, None), approx_fprime(point, enumerated), atol=1e-5)
