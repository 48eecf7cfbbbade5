"""The scores of neighbouring sets, against scoring each neighbour on its own."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

from labelgraph import AtMost, Excludes, Implies, LabelGraph, Potentials
from labelgraph.labels.sets import all_sets
from labelgraph.potentials.flips import flip_scores
from labelgraph.potentials.noisy_or import noisy_or

N, L = 6, 5
SETS = np.tile(all_sets(L), (N, 1, 1))
CHAIN = LabelGraph.from_index(L, np.column_stack(np.triu_indices(L, 1)), directed=True)


def scores(*shape, forbidden=0.0, seed=0):
    generator = np.random.default_rng(seed)
    return np.where(generator.random(shape) < forbidden, -np.inf, generator.normal(size=shape))


def pairwise():
    return Potentials.pairwise(LabelGraph.full(L), scores(N, L), scores(10, seed=1))


def forbidding():
    weights = scores(N, 10, forbidden=0.2, seed=1)
    return Potentials.pairwise(LabelGraph.full(L), scores(N, L, forbidden=0.2), weights)


def tables():
    graph = LabelGraph.from_cliques(L, [[0, 2, 3], [1, 3, 4]])
    return Potentials.tables(graph, [scores(N, 8, forbidden=0.2), scores(8)], scores(N, L))


def sizes():
    return pairwise().with_size_scores(scores(N, 3))


def listed():
    return Potentials.listed(L, all_sets(L)[::3], scores(N, 11))


def logistic_chain():
    return Potentials.directed(CHAIN, scores(N, L), scores(10, seed=2))


def classifier_chain():
    X, Y = scores(60, 2), (scores(60, L, seed=3) > 0).astype(int)
    tree = DecisionTreeClassifier
    fitted = [tree(min_samples_leaf=6).fit(np.c_[X, Y[:, :j]], Y[:, j]) for j in range(L)]
    return Potentials.classifiers(CHAIN, X[:N], fitted)


def taxonomy():
    edges = [[0, 1], [0, 2], [1, 3], [2, 3]]
    return noisy_or(LabelGraph.from_index(L, np.array(edges), directed=True), scores(N, L))


def mixture():
    return replace(Potentials.mixture([logistic_chain(), listed()], [1, 3]), balanced=True)


@pytest.mark.parametrize("conditioned", [False, True])
@pytest.mark.parametrize(
    "build",
    [
        pairwise,
        forbidding,
        tables,
        sizes,
        listed,
        logistic_chain,
        classifier_chain,
        taxonomy,
        mixture,
    ],
)
def test_flips_score_as_the_neighbours_do(build, conditioned):
    potentials = build()
    if conditioned:
        potentials = potentials.given({2: 1, 4: 0}, [Implies(0, 1), Excludes(1, 3), AtMost(3)])
    own, flipped = flip_scores(potentials, SETS)
    np.testing.assert_allclose(own, potentials.score_sets(SETS), atol=1e-9)
    for label, flip in enumerate(np.eye(L, dtype=np.int8)):
        expected = potentials.score_sets(SETS ^ flip)
        np.testing.assert_allclose(flipped[..., label], expected, atol=1e-9)
    assert np.isfinite(flipped).any()
