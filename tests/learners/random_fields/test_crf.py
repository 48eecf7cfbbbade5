from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import approx_fprime, minimize
from scipy.special import logsumexp

from labelgraph import (
    CRF,
    BinaryRelevance,
    ClassifierChain,
    Exhaustive,
    Implies,
    JunctionTree,
    LabelGraph,
    make_graph_classification,
)
from labelgraph.solvers.crf.likelihoods import loss_of_rows
from labelgraph.solvers.crf.objective import CRFObjective
from labelgraph.solvers.crf.template import blank_potentials
from labelgraph.solvers.linalg.design import Design

X, Y = make_graph_classification(60, 3, 4, return_X_y=True)
WEIGHTS = np.random.default_rng(0).uniform(0, 2, 60)
CLIQUES = LabelGraph.from_cliques(4, [(2, 0, 1), (3, 2)])


@pytest.mark.parametrize("conditional", [False, True])
@pytest.mark.parametrize("engine", [Exhaustive(), JunctionTree(), None], ids=str)
def test_gradients_match_finite_differences(engine, conditional, monkeypatch):
    shape, labels = (
        blank_potentials(CLIQUES, conditional).with_size_scores(np.ones(3)),
        Y.astype(np.int8),
    )
    monkeypatch.setattr("labelgraph.solvers.crf.objective.BLOCK_SCORES", 100)  # several blocks
    loss = loss_of_rows(shape, labels, WEIGHTS, engine)
    problem = CRFObjective(Design(X, WEIGHTS), shape, loss, np.arange(1.0, 5), 0.5)
    point = np.random.default_rng(1).normal(size=len(problem.penalty))
    expected = approx_fprime(point, lambda vector: problem(vector)[0], 1e-7)
    assert_allclose(problem(point)[1], expected, atol=1e-4)


@pytest.mark.parametrize("objective", ["likelihood", "pseudolikelihood"])
def test_reaches_the_optimum_of_the_written_objective(objective):
    sets, (first, second) = np.array(list(product([0, 1], repeat=4))), np.triu_indices(4, 1)
    truth, rows = Y @ [8, 4, 2, 1], np.arange(60)

    def by_the_book(vector):
        coef, intercept, theta = vector[:12].reshape(4, 3), vector[12:16], vector[16:]
        scores = (X @ coef.T + intercept) @ sets.T + (sets[:, first] * sets[:, second]) @ theta
        loss = logsumexp(scores, axis=1) - scores[rows, truth]
        if objective == "pseudolikelihood":
            flipped = [scores[rows, truth ^ bit] - scores[rows, truth] for bit in (1, 2, 4, 8)]
            loss = np.logaddexp(0, flipped).sum(axis=0)
        return WEIGHTS @ loss + (coef**2).sum() / (2 * 3.0) + theta @ theta / (2 * 0.5)

    model = CRF("full", C=3.0, coupling_C=0.5, objective=objective, tol=1e-12).fit(X, Y, WEIGHTS)
    found = np.concatenate([model.coef_.ravel(), model.intercept_, model.edge_weights_])
    assert_allclose(found, minimize(by_the_book, np.zeros(22)).x, atol=1e-3)


def test_without_edges_it_is_binary_relevance():
    expected = BinaryRelevance().fit(X, Y).predict_proba(X)
    assert_allclose(CRF("independent").fit(X, Y).predict_proba(X), expected)


@pytest.mark.parametrize("objective", ["likelihood", "pseudolikelihood"])
def test_recovers_a_planted_tree_and_its_weights(objective):
    data = make_graph_classification(6000, 4, 8, signal=0.7)
    model = CRF("tree", objective=objective).fit(data.X, data.Y)
    assert model.graph_ == data.graph
    table = model.couplings()
    found = {frozenset(edge): w for *edge, w in table[["source", "target", "weight"]].values}
    assert_allclose([found[frozenset(edge)] for edge in data.graph.edges], data.weights, atol=0.3)
    assert ((table.weight > 0) == (table.sign == "attracts")).all()


def test_a_clique_learns_parity_and_pairs_cannot():
    bits = np.random.default_rng(0).integers(2, size=(400, 2))
    labels, features = np.column_stack([bits, bits.sum(axis=1) % 2]), np.zeros((400, 1))
    graphs = LabelGraph.from_cliques(3, [(0, 1, 2)]), "full"
    whole, pairs = (
        CRF(g).fit(features, labels).posterior(features).log_prob(labels) for g in graphs
    )
    assert whole.mean() > np.log(1 / 4) - 0.05 and pairs.mean() < np.log(1 / 8) + 0.05


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_couplings_can_depend_on_x(container):
    rng = np.random.default_rng(0)
    side, first = rng.choice([-1.0, 1.0], (400, 1)), rng.integers(2, size=400)
    labels = np.column_stack([first, np.where(side[:, 0] > 0, first, 1 - first)])
    model = CRF("full", couplings_depend_on_x=True).fit(container(side), labels)
    second = model.predict_proba(container([[1.0], [-1.0]]), evidence={0: 1})[:, 1]
    assert second[0] > 0.9 and second[1] < 0.1 and model.edge_coef_.shape == (1, 1)


def test_scaling_a_feature_does_not_stop_convergence():
    loose = {"graph": "full", "C": 1e18}
    expected = CRF(**loose).fit(X, Y).predict_proba(X)
    scaled = X * [1e6, 1e-6, 1] + [0, 0, 1e4]
    assert_allclose(CRF(**loose).fit(scaled, Y).predict_proba(scaled), expected, atol=2e-3)


def test_a_wide_graph_falls_back_to_pseudo_likelihood_or_is_refused():
    features, labels = make_graph_classification(50, 3, 40, return_X_y=True)
    assert CRF("full").fit(features, labels).objective_ == "pseudolikelihood"
    assert CRF("tree").fit(features, labels).objective_ == "likelihood"
    with pytest.raises(ValueError, match=r"out of reach.*treewidth"):
        CRF("full", objective="likelihood").fit(features, labels)


def test_an_inner_estimator_knows_the_label_names():
    X, Y = make_graph_classification(80, 3, 3, return_X_y=True)
    named = ClassifierChain(order=["c", "a", "b"], constraints=[Implies("a", "b")])
    numbered = ClassifierChain(order=[2, 0, 1], constraints=[Implies(0, 1)])
    model = CRF(unary=named).fit(X, pd.DataFrame(Y, columns=["a", "b", "c"]))
    assert_allclose(model.predict_proba(X), CRF(unary=numbered).fit(X, Y).predict_proba(X))
