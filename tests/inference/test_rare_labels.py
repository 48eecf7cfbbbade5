"""The fast paths for many rare labels, against enumeration and against the integer program."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit

from labelgraph import (
    ILP,
    Ancestral,
    AtMost,
    Auto,
    BranchAndBound,
    Exhaustive,
    LabelGraph,
    Potentials,
    infer,
)
from labelgraph._base import float_lanes as lanes
from labelgraph._base.jit import lean
from labelgraph.inference.backends.packed_chain import packed_chain
from labelgraph.inference.backends.search.chain_scan import improve_by_scan
from labelgraph.inference.backends.search.concave_bound import search_concave
from labelgraph.inference.backends.search.depth_first import search_depth_first
from labelgraph.inference.backends.table_gibbs import table_marginals
from labelgraph.inference.derived.gibbs_first import GibbsFirst
from labelgraph.inference.derived.k_best import no_sets
from labelgraph.potentials.conditionals import with_label_columns

pytestmark = pytest.mark.filterwarnings("ignore::labelgraph.ApproximationWarning")


def chain(n_labels, n_rows=6, mean=-2.0, spread=1.0, seed=0):
    """A full chain whose order is not that of the columns."""
    rng = np.random.default_rng(seed)
    edges = rng.permutation(n_labels)[np.column_stack(np.triu_indices(n_labels, 1))]
    graph = LabelGraph(range(n_labels), edges.tolist(), directed=True)
    base = rng.normal(mean, 1.5, (n_rows, n_labels))
    return Potentials.directed(graph, base, rng.normal(0, spread, len(edges)))


def dense(n_labels, n_rows=6, mean=-2.0, seed=0):
    rng, graph = np.random.default_rng(seed), LabelGraph.full(n_labels)
    unary = rng.normal(mean, 2, (n_rows, n_labels))
    return Potentials.pairwise(graph, unary, rng.normal(-0.1, 0.7, len(graph.edges)))


def triples(n_labels, strength, n_rows=6, seed=0):
    rng = np.random.default_rng(seed)
    scopes = {tuple(sorted(rng.permutation(n_labels)[:3].tolist())) for _ in range(2 * n_labels)}
    graph = LabelGraph.from_cliques(range(n_labels), sorted(scopes))
    tables = [rng.normal(0, strength, (n_rows, 8)) for _ in graph.cliques]
    return Potentials.tables(graph, tables, rng.normal(-2, 1.5, (n_rows, n_labels)))


class Conditional:
    """One logistic conditional of a chain as a classifier, whose only feature is the row."""

    def __init__(self, links, position):
        order = links.graph.topological_order
        self.base = links.base[:, order[position]]
        self.weights = links.weights[order[:position], order[position]]
        self.n_asked = 0

    def decision_function(self, X):
        self.n_asked += len(X)
        return self.base[X[:, 0].astype(int)] + X[:, 1:] @ self.weights


def wrapped(potentials):
    positions = np.argsort(potentials.graph.topological_order)
    classifiers = [Conditional(potentials.links, position) for position in positions]
    rows = np.arange(potentials.n_rows, dtype=float)[:, None]
    return Potentials.classifiers(potentials.graph, rows, classifiers)


@lean
def apply_functions(values):
    for block in range(values.shape[1] // lanes.WIDTH):
        x = lanes.load(values, 0, block)
        lanes.store(values, 1, block, lanes.sigmoid(x))
        lanes.store(values, 2, block, lanes.softplus_tail(x))


def test_the_single_precision_functions_are_as_accurate_as_pruning_assumes():
    values = lanes.empty_lanes(3, 16_000)
    values[0] = np.linspace(-120, 120, 16_000)
    values[0, [0, -1]] = -np.inf, np.inf
    apply_functions(values)
    x = values[0].astype(float)
    assert_allclose(values[1], expit(x), rtol=2e-5, atol=1e-30)
    assert_allclose(values[2], np.log1p(np.exp(-abs(x))), rtol=2e-5, atol=1e-30)


@pytest.mark.parametrize("form", [lambda potentials: potentials, wrapped])
@pytest.mark.parametrize("n_labels", [1, 16, 18])
def test_even_a_few_samples_are_unbiased(form, n_labels):
    potentials = chain(n_labels, n_rows=3)
    truth, sampled = infer(potentials, "exhaustive").marginals(), form(potentials)
    runs = np.array([infer(sampled, Ancestral(7, seed)).marginals() for seed in range(300)])
    assert (abs(runs.mean(axis=0) - truth) < 4.5 * runs.std(axis=0) / 300**0.5 + 1e-4).all()


@pytest.mark.parametrize("form", [lambda potentials: potentials, wrapped])
def test_samples_past_one_tree_still_count(form):
    potentials = chain(18, n_rows=2)
    found = infer(form(potentials), Ancestral(60_000)).marginals()
    assert_allclose(found, infer(potentials, "exhaustive").marginals(), atol=0.003)


def test_a_long_chain_agrees_with_its_independent_samples():
    potentials = chain(100, n_rows=3, mean=-3.5)
    drawn = infer(potentials).sample(40_000).mean(axis=1)
    assert_allclose(infer(potentials, Ancestral(20_000)).marginals(), drawn, atol=0.012)


def test_a_classifier_is_asked_once_about_each_prefix():
    potentials = wrapped(chain(40, n_rows=1, mean=-8.0))
    infer(potentials, Ancestral(1000)).marginals()
    assert max(each.n_asked for each in potentials.links.classifiers) < 60


def test_weights_that_cancel_keep_their_digits():
    graph = LabelGraph.chain(2, directed=True)
    potentials = Potentials.directed(graph, [[50.0, 1 - 1e10]], [1e10])
    assert_allclose(infer(potentials, "ancestral").marginals(), [[1, expit(1)]])


@pytest.mark.parametrize(
    ("potentials", "evidence"),
    [
        (chain(17), None),
        (wrapped(chain(12)), None),
        (chain(17), {3: 1}),
        (Potentials.mixture([chain(14), chain(14, seed=1)]), None),
        (Potentials.mixture([chain(14), chain(14, seed=1)]), {3: 1}),
    ],
)
def test_standard_errors_cover_the_true_errors(potentials, evidence):
    truth = infer(potentials, "exhaustive", evidence=evidence)
    posterior = infer(potentials, "ancestral", evidence=evidence)
    for query in "marginals", "log_partition":
        errors = abs(getattr(posterior, query)() - getattr(truth, query)())
        stated = posterior.standard_error(query)
        assert (errors <= 3 * stated + 1e-9).mean() > 0.97
        assert stated.mean() < 0.02


@pytest.mark.parametrize(
    "potentials",
    [chain(60, 9), wrapped(chain(30, 9)), triples(120, 0.3, 9), triples(120, 0.7, 9)],
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_marginals_depend_on_neither_batch_nor_threads(potentials):
    engine, rows = Auto(0.1), np.array([7, 2])
    together = infer(potentials, engine).marginals()
    assert_allclose(infer(potentials.take(rows), engine).marginals(), together[rows], atol=1e-12)
    assert_allclose(infer(potentials, engine, n_jobs=2).marginals(), together, atol=1e-12)
    assert not infer(potentials, engine).is_exact("marginals")


@pytest.mark.parametrize("evidence", [None, {0: 1, 5: 0}])
def test_gibbs_on_weak_tables_is_within_its_standard_errors(evidence):
    potentials = triples(16, 0.2, n_rows=20).given(evidence)
    answer = table_marginals(potentials, 1000, 0)
    errors = abs(answer.value - infer(potentials, "exhaustive").marginals())
    assert answer.converged.all() and errors.max() < 0.04
    assert (errors <= 3.5 * answer.error + 1e-9).mean() > 0.95
    assert answer.error.mean() < 3 * errors.mean()


def test_standard_errors_allow_for_neighbours_that_were_never_on():
    potentials = triples(16, 0.7, n_rows=40)
    potentials = replace(potentials, unary=potentials.unary - 4)
    answer = table_marginals(potentials, 1000, 0)
    errors = abs(answer.value - infer(potentials, "exhaustive").marginals())[answer.converged]
    assert len(errors) > 20 and (errors > 4 * answer.error[answer.converged]).mean() < 0.02


def test_a_cause_too_rare_to_be_drawn_is_found_through_a_hidden_label():
    # Label 0 turns on 1, which explains 3 and 4. So does 2, which is drawn and hides the need.
    graph = LabelGraph.from_edges(5, [(0, 1), (1, 3), (1, 4), (2, 3), (2, 4)], directed=True)
    potentials = Potentials.directed(graph, [[-12, -20, -3, -12, -12]], [24, 16, 16, 7.5, 7.5])
    potentials = potentials.given({3: 1, 4: 1})
    truth, found = infer(potentials, "exhaustive").marginals(), infer(potentials, "ancestral")
    assert 0.3 < truth[0, 0] < 0.7
    assert_allclose(found.marginals(), truth, atol=0.05)


def test_a_sampled_marginal_is_not_stated_to_be_exact():
    potentials = Potentials.pairwise(LabelGraph.independent(3), [[0.0, 0.0, -9.0]])
    errors = infer(potentials, "ancestral", {0: 1}, AtMost(2)).standard_error()[0]
    assert errors[0] < 1e-6 and errors[2] > expit(-9.0)


def test_the_control_variates_leave_gibbs_unbiased():
    potentials = triples(16, 0.2)
    answer = table_marginals(potentials, 200_000, 0)
    assert answer.converged.any()
    truth = infer(potentials, "exhaustive").marginals()
    assert_allclose(answer.value[answer.converged], truth[answer.converged], atol=0.002)


def test_gibbs_declines_two_modes_and_forbidden_entries():
    graph = LabelGraph.from_cliques(range(8), LabelGraph.full(8).edges)
    agreement = np.array([[0.1, 0, 0, 0.1], [3, 0, 0, 3], [0.1, -np.inf, 0, 0.1]])
    potentials = Potentials.tables(graph, [agreement] * 28)
    assert table_marginals(potentials, 1000, 0).converged.tolist() == [True, False, False]
    found = infer(potentials, GibbsFirst(Exhaustive(), 1000, 0)).marginals()
    truth = infer(potentials, "exhaustive").marginals()
    assert_allclose(found[1:], truth[1:])
    assert 0 < abs(found[0] - truth[0]).max() < 0.03


@pytest.mark.parametrize(("mean", "spread"), [(-2, 1), (0, 0.3), (0, 25)])
@pytest.mark.parametrize("k", [1, 5])
def test_the_scan_finds_the_best_sets_from_nothing(mean, spread, k):
    potentials = chain(18, mean=mean, spread=spread)
    start = no_sets(potentials.n_rows, k, 18)[0]
    sets, proved = improve_by_scan(potentials, packed_chain(potentials), start, 10**7)
    assert proved.all()
    assert_array_equal(sets, infer(potentials, "exhaustive").top_k(k)[0])


def test_the_scan_tells_apart_what_single_precision_cannot():
    base = np.tile(np.where(np.arange(40) % 8, -9.0, 0.0), (2, 1))
    base[1, 16] = 1e-8
    potentials = Potentials.directed(LabelGraph.chain(40, directed=True), base, np.zeros(39))
    start = np.tile(base[0] == 0, (2, 1, 1)).astype(np.int8)
    sets, proved = improve_by_scan(potentials, packed_chain(potentials), start, 10**6)
    assert proved.all()
    assert_array_equal(sets[:, 0], base > 0)


def test_a_long_chain_is_proved_only_where_it_is_right():
    potentials = chain(90, n_rows=12, mean=-3.0, spread=0.7)
    truth, finished = search_depth_first(potentials, 2, 10**9)
    sets, proved = BranchAndBound(20_000).top_k(potentials, 2)
    assert finished.all() and not proved.all()
    assert proved.sum() > search_depth_first(potentials, 2, 20_000).converged.sum()
    assert_array_equal(sets[proved], truth[proved])


@pytest.mark.parametrize("mean", [-2.0, 0.0, 3.0])
@pytest.mark.parametrize("evidence", [None, {0: 1, 5: 0}])
def test_the_concave_bound_finds_the_best_sets(mean, evidence):
    potentials = dense(14, n_rows=30, mean=mean)
    unary = np.round(potentials.unary)  # with whole weights too, this makes ties
    unary[::3, 7] = -np.inf
    potentials = replace(potentials, unary=unary, weights=np.round(potentials.weights))
    potentials = potentials.given(evidence)
    sets, proved = search_concave(potentials, 4, 10**6)
    assert proved.all()
    assert_array_equal(sets, infer(potentials, "exhaustive").top_k(4)[0])


def test_a_dense_model_agrees_with_the_integer_program():
    potentials = dense(26, n_rows=3)
    posterior = infer(potentials, "branch_and_bound")
    assert_array_equal(posterior.map(), infer(potentials, ILP()).map())
    assert posterior.is_exact("map")


def test_the_concave_bound_proves_rows_that_the_linear_one_cannot():
    potentials = dense(100, mean=-10.0)
    assert not search_depth_first(potentials, 1, 100_000).converged.any()
    assert infer(potentials, BranchAndBound(100_000)).converged("map").all()
    assert not infer(potentials, BranchAndBound(16)).converged("map").any()


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize("values", [np.int8([[1, 0], [0, 0], [-1, 1]]), np.eye(3)[:, :2] / 3])
def test_columns_are_appended_to_a_sparse_matrix(form, values):
    X = np.float32([[0, 2, 0], [0, 0, 0], [1, 0, 3]])
    joined = with_label_columns(form(X), values, ["a", "b"])
    assert_array_equal(joined.toarray(), np.hstack([X, values]))
