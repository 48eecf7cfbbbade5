"""The promises of ``infer`` that do not depend on the engine."""

import tracemalloc
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from labelgraph import (
    AtLeast,
    AtMost,
    Beam,
    Engine,
    EngineError,
    Excludes,
    Implies,
    InfeasibleError,
    LabelGraph,
    Potentials,
    infer,
)
from labelgraph.inference import ENGINES, QUERIES
from tests.inference.models import EVIDENCE, GENERAL_ENGINES, KINDS

PETS = Potentials.pairwise(LabelGraph.chain(["cat", "dog", "pet"]), np.zeros((3, 3)), [-1.0, 1.0])


def ask(posterior, query):
    value = getattr(posterior, query)(*{"top_k": [3], "sample": [4]}.get(query, []))
    return value[0] if query == "top_k" else value


def test_the_best_set_is_not_the_best_labels():
    with np.errstate(divide="ignore"):
        table = np.log([0.0, 3.0, 2.0, 2.0])
    posterior = infer(Potentials.tables(LabelGraph.chain(2), [table]))
    assert posterior.map().tolist() == [[0, 1]]
    assert_allclose(posterior.marginals(), [[4 / 7, 5 / 7]])
    sets, probabilities = posterior.top_k(4)
    assert sets[0].tolist() == [[0, 1], [1, 0], [1, 1], [0, 1]]
    assert_allclose(probabilities, [[3 / 7, 2 / 7, 2 / 7, 0]])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("kind", ["tree with weights for each row", "chain", "mixture of trees"])
@pytest.mark.parametrize(
    "engine", ["auto", *sorted(set(GENERAL_ENGINES) - {"support", "ilp", "pgmpy"})]
)
def test_rows_do_not_depend_on_batch_chunks_or_threads(engine, kind, monkeypatch):
    potentials = KINDS[kind](np.random.default_rng(0)).potentials
    if kind == "chain" and engine in ("viterbi", "forward_backward"):
        potentials = KINDS["directed tree"](np.random.default_rng(0)).potentials
    queries = [q for q in QUERIES if engine == "auto" or ENGINES[engine]().answers(q)]
    queries = [query for query in queries if query != "sample"]  # see test_sampling.py
    if "mixture" in kind and engine == "mean_field":
        queries.remove("entropy")
    whole = [ask(infer(potentials, engine, EVIDENCE), query) for query in queries]
    monkeypatch.setattr("labelgraph.inference.chunks.CHUNK_BYTES", 1)
    rows = np.array([3, 1, 1])
    for query, expected in zip(queries, whole, strict=True):
        posterior = infer(potentials.take(rows), engine, EVIDENCE[rows], n_jobs=2)
        assert_allclose(ask(posterior, query), expected[rows], atol=1e-12)


def test_many_blocks_of_rows_match_enumeration():
    rng = np.random.default_rng(0)
    chain = Potentials.pairwise(LabelGraph.chain(7), rng.normal(size=(300, 7)), rng.normal(size=6))
    evidence = np.where(rng.random((300, 7)) < 0.2, 1.0, np.nan)
    fast, slow = (infer(chain, engine, evidence) for engine in ("junction_tree", "exhaustive"))
    for query in "map", "marginals", "entropy", "top_k":
        assert_allclose(ask(fast, query), ask(slow, query), atol=1e-12)


def test_no_rows():
    posterior = infer(PETS.take(slice(0)), constraints=[AtLeast(1)])
    shapes = [ask(posterior, query).shape for query in QUERIES]
    assert shapes == [(0, 3), (0, 3, 3), (0, 3), (0, 3, 3), (0, 3, 4), (0,), (0,), (0, 4, 3)]


def test_memory_does_not_grow_with_rows_times_sets():
    chain = Potentials.directed(
        LabelGraph.chain(14, directed=True), np.zeros((3000, 14)), np.ones(13)
    )
    infer(chain.take(slice(1)), "exhaustive").marginals()
    tracemalloc.start()
    infer(chain, "exhaustive").marginals()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3000 * 2**14 * 8 / 10


@pytest.mark.parametrize("engine", ["exhaustive", "junction_tree"])
def test_forty_connected_labels_are_refused_with_the_size(engine):
    dense = Potentials.pairwise(LabelGraph.full(40), np.zeros((1, 40)), np.ones(780))
    with pytest.raises(EngineError, match=r"e\+12 .* These can: 'auto', .*'ilp'.*'loopy_bp'"):
        infer(dense, engine)


def test_a_query_that_the_engine_lacks_lists_those_that_have_it():
    with pytest.raises(EngineError, match=r"answers only map\. These can: .*'forward_backward'"):
        infer(PETS, "greedy").marginals()


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"evidence": {"dgo": 1}}, "'dog'"),
        ({"constraints": [Implies("cat", "pets")]}, "'pet'"),
        ({"evidence": {"dog": 2}}, "'dog' is 2"),
        ({"evidence": {"dog": "yes"}}, "0, 1 or NaN"),
        ({"evidence": -np.ones((3, 3))}, "'cat' is -1 in row 0"),
        ({"evidence": np.zeros((2, 3))}, r"shape \(3, 3\)"),
        ({"engine": "vitrebi"}, "Did you mean 'viterbi'"),
        ({"engine": Beam(0)}, "width"),
    ],
)
def test_mistakes_are_named(keywords, message):
    with pytest.raises(ValueError, match=message):
        infer(PETS, **keywords)


def test_evidence_from_a_frame_is_matched_by_name():
    frame = pd.DataFrame({"pet": [1, None, 0], "cat": pd.array([None, True, None], "boolean")})
    array = [[np.nan, np.nan, 1], [1, np.nan, np.nan], [np.nan, np.nan, 0]]
    assert_array_equal(
        infer(PETS, evidence=frame).marginals(), infer(PETS, evidence=array).marginals()
    )


def test_only_the_rules_in_conflict_are_named():
    constraints = [AtMost(2), Implies("cat", "pet"), Excludes("cat", "pet"), Implies("dog", "pet")]
    with pytest.raises(InfeasibleError) as raised:
        infer(PETS, constraints=[*constraints, AtLeast(1, ["cat"])])
    named = "Implies('cat', 'pet') and Excludes('cat', 'pet') and AtLeast(1, ['cat'])"
    assert f"obeys {named}," in str(raised.value)


@pytest.mark.parametrize(
    "engine", ["auto", *sorted(set(GENERAL_ENGINES) - {"support", "mean_field"})]
)
def test_evidence_against_a_constraint_names_the_row(engine):
    evidence = np.full((3, 3), np.nan)
    evidence[2] = 1, 1, 0
    posterior = infer(PETS, engine, evidence, [Implies("cat", "pet")])
    message = r"row 2, no label set obeys Implies\('cat', 'pet'\) and the evidence 'cat' = 1 and"
    for query in QUERIES:
        if engine == "auto" or ENGINES[engine]().answers(query):
            with pytest.raises(InfeasibleError, match=message):
                ask(posterior, query)


@pytest.mark.parametrize(
    "engine", ["auto", "exhaustive", "loopy_bp", "mean_field", "gibbs", "ancestral"]
)
def test_evidence_of_probability_zero_names_the_row(engine):
    potentials = Potentials.pairwise(LabelGraph.chain(2), [[0, 0], [-np.inf, 0]], [1.0])
    with pytest.raises(InfeasibleError, match="row 1, the model gives probability 0"):
        infer(potentials, engine, evidence={0: 1}).marginals()


class AllOn(Engine):
    def map(self, potentials):
        return np.ones(potentials.unary.shape)


def test_a_users_engine_is_held_to_the_rules():
    posterior = infer(PETS, AllOn())
    assert posterior.map().all() and posterior.engine_for("map") == "AllOn"
    assert not posterior.is_exact("map")
    with pytest.raises(EngineError, match="row 0 breaks"):
        infer(PETS, AllOn(), constraints=[AtMost(1)]).map()


def test_each_component_gets_its_own_engine():
    rng = np.random.default_rng(0)
    edges = [*combinations(range(18), 2), *zip(range(18, 59), range(19, 60), strict=True)]
    unary, weights = rng.normal(size=(2, 62)), rng.normal(0, 0.5, size=len(edges))
    shuffle = rng.permutation(62)
    graph = LabelGraph.from_index(62, np.argsort(shuffle)[edges])
    whole = infer(Potentials.pairwise(graph, unary[:, shuffle], weights))
    assert {"exhaustive", "forward_backward"} == set(whole.engine_for("marginals").split("+"))
    parts = [
        infer(Potentials.pairwise(LabelGraph.full(18), unary[:, :18], weights[:153])),
        infer(Potentials.pairwise(LabelGraph.chain(44), unary[:, 18:], [*weights[153:], 0, 0])),
    ]
    for query in "map", "marginals":
        assert_allclose(ask(whole, query), np.hstack([ask(p, query) for p in parts])[:, shuffle])
    for query in "log_partition", "entropy":
        assert_allclose(ask(whole, query), sum(ask(part, query) for part in parts))
    products = parts[0].top_k(6)[1][:, :, None] * parts[1].top_k(6)[1][:, None]
    assert_allclose(whole.top_k(6)[1], -np.sort(-products.reshape(2, -1))[:, :6])
    samples = whole.sample(3000) * 1.0
    assert_allclose(whole.pair_marginals(), samples.mT @ samples / 3000, atol=0.05)
    assert all(whole.is_exact(query) for query in set(QUERIES) - {"size_marginals"})
