import subprocess
import sys
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose

from labelgraph import AtMost, LabelGraph, Potentials, from_pgmpy, infer, to_pgmpy
from labelgraph.interop.pgmpy_models import load_pgmpy
from tests.inference.models import CONDITIONS, KINDS, N_LABELS, SETS, Truth

pgmpy = load_pgmpy()
DiscreteFactor, TabularCPD = (
    pgmpy.factors.discrete.DiscreteFactor,
    pgmpy.factors.discrete.TabularCPD,
)
Bayesian, Markov = pgmpy.models.DiscreteBayesianNetwork, pgmpy.models.DiscreteMarkovNetwork


def joint(network, names):
    """The product of the factors, as pgmpy works it out, in lexicographic order."""
    assert network.check_model()
    directed = isinstance(network, Bayesian)
    factors = [cpd.to_factor() for cpd in network.cpds] if directed else network.factors
    table = pgmpy.factors.factor_product(*factors)
    return table.values.transpose([table.variables.index(name) for name in names]).ravel()


def weights(potentials):
    return np.exp(potentials.score_sets(np.array([list(product([0, 1], repeat=2))]))[0])


def markov(*factors):
    network = Markov([("a", "b")])
    network.add_factors(*factors)
    return network


@pytest.mark.parametrize("condition", CONDITIONS)
@pytest.mark.parametrize("kind", [kind for kind in KINDS if "huge" not in kind])
def test_every_kind_goes_out_and_comes_back(kind, condition):
    model, (keywords, allowed) = KINDS[kind](np.random.default_rng(0)), CONDITIONS[condition]
    expected = Truth(model, allowed).scores[1]
    network = to_pgmpy(infer(model.potentials, **keywords), row=1)
    directed = kind.startswith(("chain", "directed")) and condition == "plain"
    assert isinstance(network, Bayesian if directed else Markov)
    assert_allclose(joint(network, range(N_LABELS)), np.exp(expected), rtol=1e-10)
    back = from_pgmpy(network)
    assert_allclose(back.score_sets(SETS[None])[0], expected, atol=1e-10)
    assert type(to_pgmpy(back)) is type(network)


def test_the_kind_can_be_chosen():
    chain = Potentials.directed(LabelGraph.chain(["a", "b"], directed=True), [[0.5, -1]], [2.0])
    assert list(to_pgmpy(chain).edges) == [("a", "b")]
    assert to_pgmpy(chain, kind="markov").get_partition_function() == pytest.approx(1)
    with pytest.raises(ValueError, match="kind='markov'"):
        to_pgmpy(chain.given({"b": 1}), kind="bayesian")


def test_equal_tables_are_merged_because_belief_propagation_would_drop_one():
    pair = Potentials.pairwise(LabelGraph.chain(["a", "b"]), [[0.0, 0.0]], [0.0])
    twice = pair.with_size_scores(np.log([1, 1, 2])).with_size_scores(np.log([1, 1, 2]))
    answer = pgmpy.inference.BeliefPropagation(to_pgmpy(twice)).query(["a"], show_progress=False)
    assert answer.values[1] / answer.values.sum() == pytest.approx(5 / 7)


def test_large_scores_are_rescaled_and_the_warning_gives_log_z():
    potentials = Potentials.pairwise(LabelGraph.independent(3), [[300.0, 300.0, 300.0]])
    with pytest.warns(RuntimeWarning, match=r"add 900\.0 to"):
        assert to_pgmpy(potentials).get_partition_function() == pytest.approx(1)


def test_scores_of_a_thousand_neither_overflow_nor_forbid():
    potentials = Potentials.pairwise(LabelGraph.independent(2), [[1000.0, -1000.0]])
    with pytest.warns(RuntimeWarning) as caught:
        network = to_pgmpy(potentials)
    assert "too small" in str(caught[-1].message)
    assert all((factor.values > 0).all() for factor in network.factors)
    assert_allclose(joint(network, [0, 1]), [0, 0, 1, 0], atol=1e-300)


WIDE = Potentials.pairwise(LabelGraph.independent(100), np.zeros((2, 100)))
LONG = Potentials.directed(LabelGraph.full(40, directed=True), [[0] * 40], [0] * 780)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (
            [WIDE.given(constraints=[AtMost(3)])],
            ValueError,
            r"AtMost\(3\) needs one table over 100",
        ),
        ([Potentials.mixture([WIDE, WIDE])], ValueError, "a mixture"),
        ([LONG], ValueError, "with its parents"),
        ([WIDE, 2], ValueError, "one of the 2 rows"),
        ([WIDE, 0, "bayes"], ValueError, "kind must be"),
        ([WIDE.graph], TypeError, "got LabelGraph"),
    ],
)
def test_what_cannot_be_exported_is_refused(arguments, error, message):
    with pytest.raises(error, match=message):
        to_pgmpy(*arguments)


def test_a_bayesian_network_with_a_zero_and_its_states_reversed():
    states = {"wet": ["yes", "no"], "rain": [False, True]}
    network = Bayesian()
    network.add_nodes_from(["wet", "rain"])
    network.add_edge("rain", "wet")
    network.add_cpds(
        TabularCPD("rain", 2, [[0.8], [0.2]], state_names={"rain": states["rain"]}),
        TabularCPD("wet", 2, [[0.25, 1.0], [0.75, 0.0]], ["rain"], [2], states),
    )
    potentials = from_pgmpy(network)
    assert potentials.graph == LabelGraph.from_edges(["wet", "rain"], [("rain", "wet")], True)
    assert_allclose(weights(potentials), [0.6, 0.0, 0.2, 0.2])
    for engine in "auto", "junction_tree", "pgmpy", "ancestral":
        given = infer(potentials, engine, evidence={"wet": 1})
        assert_allclose(given.marginals(), [[1, 0.5]], atol=0.02)
    assert infer(potentials, "branch_and_bound").map().tolist() == [[0, 0]]


def test_each_factor_may_order_variables_and_states_in_its_own_way():
    network = markov(
        DiscreteFactor(["b", "a"], [2, 2], [1, 2, 3, 4]),
        DiscreteFactor(["a"], [2], [10, 1], {"a": [1, 0]}),
    )
    assert_allclose(weights(from_pgmpy(network)), [1, 3, 20, 40])


def test_unfamiliar_states_are_chosen_or_warned_about():
    states = {"a": ["hot", "cold"], "b": ["0", "1"]}
    network = markov(DiscreteFactor(["a", "b"], [2, 2], [1, 2, 3, 4], states))
    assert_allclose(weights(from_pgmpy(network, on={"a": "hot"})), [3, 4, 1, 2])
    with pytest.warns(UserWarning, match="on={'a': 'cold'}"):
        assert_allclose(weights(from_pgmpy(network)), [1, 2, 3, 4])
    with pytest.raises(ValueError, match="not 'warm'"):
        from_pgmpy(network, on={"a": "warm"})


def test_a_factor_graph():
    factor, graph = DiscreteFactor(["a", "b"], [2, 2], [1, 2, 0, 4]), pgmpy.models.FactorGraph()
    graph.add_edges_from([("a", factor), ("b", factor)])
    graph.add_factors(factor)
    assert_allclose(weights(from_pgmpy(graph)), [1, 2, 0, 4])


@pytest.mark.parametrize(
    ("factors", "message"),
    [
        ([(["a", "b"], [2, 3], range(6))], "do not: 'b'"),
        ([(["a"], [2], [1, 1])], "in no factor or CPD: 'b'"),
        ([(["a", "b"], [2, 2], [1, -1, 1, 1])], "not negative"),
        ([(["a", "b"], [2, 2], [1] * 4), (["b"], [2], [1, 2], {"b": ["x", "y"]})], "'b' has the"),
    ],
)
def test_what_cannot_be_imported_is_refused(factors, message):
    with pytest.raises(ValueError, match=message):
        from_pgmpy(markov(*(DiscreteFactor(*factor) for factor in factors)))


def test_pgmpy_is_imported_late_and_quietly():
    script = (
        "import sys, labelgraph.inference, labelgraph.interop.pgmpy_models as models;"
        "assert 'pgmpy' not in sys.modules; models.load_pgmpy()"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
