from itertools import product

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.metrics import accuracy_score, f1_score, hamming_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from labelgraph import (
    CRF,
    AtMost,
    Beam,
    BranchAndBound,
    ClassifierChain,
    Engine,
    Excludes,
    Implies,
    InfeasibleError,
    LabelGraph,
    LoopyBP,
    Potentials,
    compare_engines,
    make_graph_classification,
)
from labelgraph.evaluation.engines import compare as module
from labelgraph.inference import ENGINES

X, Y = make_graph_classification(300, 4, LabelGraph.full(5), signal=1.0, return_X_y=True)
SETS = np.array(list(product([0, 1], repeat=5)))


@pytest.fixture(scope="module")
def model():
    return CRF(graph="full").fit(X, Y)


class IgnoreEdges(Engine):
    exact = True  # a false claim, which must not make it the reference

    def map(self, potentials):
        return potentials.unary > 0

    def marginals(self, potentials):
        return expit(potentials.unary)


class Wide(CRF):
    """Sixty tightly coupled labels: nothing exact is affordable."""

    def _potentials(self, X):
        graph, rng = LabelGraph.full(60), np.random.default_rng(0)
        weights = rng.normal(size=len(graph.edges))
        return Potentials.pairwise(graph, X @ rng.normal(size=(4, 60)), weights)


def test_figures_match_enumeration(model):
    table = compare_engines(model, X, Y, [IgnoreEdges()], max_seconds=None)
    potentials = model.potentials(X)
    scores = potentials.score_sets(SETS[None])
    sets = potentials.unary > 0
    shortfall = scores.max(axis=1) - scores[np.arange(len(X)), sets @ 2 ** np.arange(5)[::-1]]
    errors = np.abs(expit(potentials.unary) - softmax(scores, axis=1) @ SETS)
    expected = {
        "map_agreement": np.mean(shortfall == 0),
        "log_prob_loss": shortfall.mean(),
        "marginal_error": errors.mean(),
        "max_marginal_error": errors.max(),
        "subset_accuracy": accuracy_score(Y, sets),
        "hamming_loss": hamming_loss(Y, sets),
        "map_rows_compared": len(X),
        "marginal_rows_compared": len(X),
    }
    for average in "micro", "macro", "samples":
        expected[f"{average}_f1"] = f1_score(Y, sets, average=average, zero_division=1)
    assert 0 < expected["map_agreement"] < 1
    assert table.loc["IgnoreEdges", list(expected)].to_dict() == pytest.approx(expected)


def test_the_default_lists_every_engine(model):
    table = compare_engines(model, X[:3], max_seconds=None)
    assert table.index.name == "engine" and list(table.index) == ["auto", *ENGINES]
    assert not {"subset_accuracy", "best_found_loss"} & set(table)
    refused = table[table["reason"] != ""]
    assert list(refused.index) == ["viterbi", "forward_backward"]
    assert refused["reason"].str.contains("treewidth is 4").all()
    assert refused[["exact", "seconds_per_row", "map_agreement"]].isna().all(axis=None)
    assert (table.drop(refused.index)["seconds_per_row"] > 0).all()
    exact = table[table["exact"]]
    assert set(exact.index) == {"auto", *(n for n in ENGINES if ENGINES[n].exact)} - {
        *refused.index
    }
    assert (exact["map_agreement"] == 1).all() and exact["max_marginal_error"].max() < 1e-9


def test_namesakes_get_rows_of_their_own(model):
    table = compare_engines(model, X, engines=[Beam(1), Beam(32), "greedy", "greedy"])
    assert list(table.index) == ["beam(width=1)", "beam(width=32)", "greedy", "greedy #2"]
    assert table["map_agreement"].iloc[0] < table["map_agreement"].iloc[1] == 1
    assert list(compare_engines(model, X, engines={"narrow": Beam(2)}).index) == ["narrow"]


def test_failures_and_warnings_go_into_the_table(model, recwarn):
    class Broken(IgnoreEdges):
        def map(self, potentials):
            raise KeyError("oops")

    engines = [Broken(), Engine(), BranchAndBound(1), LoopyBP(max_iter=1), "exhaustive"]
    table = compare_engines(model, X[:20], engines=engines, max_seconds=None)
    assert table.loc["Broken", ["reason", "marginal_rows"]].tolist() == ["KeyError: 'oops'", 20]
    assert "neither" in table.loc["Engine", "reason"]
    assert "budget" in table.loc["branch_and_bound", "reason"]
    assert "did not converge on 'marginals' in 20 of 20" in table.loc["loopy_bp", "notes"]
    assert table.loc["exhaustive", "map_agreement"] == 1
    assert not recwarn


def test_a_slow_engine_stops_early_and_its_warm_up_is_not_counted(model, monkeypatch):
    clock = [0.0]

    class Slow(Engine):
        def map(self, potentials):
            clock[0] += potentials.n_rows / 32 + (clock[0] == 0) * 100
            return potentials.unary > 0

    monkeypatch.setattr("labelgraph.evaluation.engines.timing.perf_counter", lambda: clock[0])
    slow, fast = compare_engines(model, X, Y, [Slow(), "exhaustive"]).to_dict("records")
    assert (slow["map_rows"], slow["map_rows_compared"], fast["map_rows"]) == (32, 32, len(X))
    assert slow["seconds_per_row"] == pytest.approx(1 / 32)
    assert np.isnan(slow["subset_accuracy"]) and "after 32 rows" in slow["notes"]
    same_rows = compare_engines(model, X[:32], engines=[IgnoreEdges()])
    assert slow["log_prob_loss"] == pytest.approx(same_rows["log_prob_loss"].item())


def test_an_approximation_is_never_the_reference():
    table = compare_engines(Wide().fit(X, Y), X[:2], engines=[Beam(1), Beam(64), "mean_field"])
    assert table[["map_agreement", "log_prob_loss", "marginal_error"]].isna().all(axis=None)
    assert table["notes"].str.contains("No exact reference for 'map'").all()
    assert "No exact reference for 'marginals'" in table.loc["mean_field", "notes"]
    assert table.loc["beam(width=1)", "best_found_loss"] > 0


def test_a_large_integer_program_runs_only_when_named():
    graph = LabelGraph.full(100)
    assert "Name it" in module._too_slow(Potentials.pairwise(graph, [[0] * 100], [1] * 4950))


def test_evidence_and_constraints_reach_engines_and_metrics():
    chain = ClassifierChain(constraints=[Excludes(3, 4)]).fit(X, Y)
    given = {"evidence": {4: 1}, "constraints": [AtMost(2)]}
    table = compare_engines(chain, X, Y, ["exhaustive", "mean_field"], max_seconds=None, **given)
    predicted = chain.predict(X, engine="exhaustive", **given)
    assert not predicted[:, 3].any() and predicted.sum(axis=1).max() == 2
    assert table.loc["exhaustive", "hamming_loss"] == pytest.approx(hamming_loss(Y, predicted))
    assert "constraint" in table.loc["mean_field", "reason"]


def test_an_engine_without_a_map_is_scored_on_its_marginals():
    tree = CRF(graph="tree").fit(X, Y)
    row = compare_engines(tree, X, Y, "forward_backward").iloc[0]
    assert row["decision"] == "marginal"
    assert row["hamming_loss"] == pytest.approx(hamming_loss(Y, tree.predict_proba(X) > 0.5))
    assert row["seconds_per_row"] == row["marginal_seconds_per_row"]


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"engines": ["vitterbi"]}, ValueError, "Did you mean 'viterbi'"),
        ({"engines": []}, ValueError, "empty"),
        ({"Y": Y[:5]}, ValueError, "Y has 5 rows"),
        ({"X": X[:0]}, ValueError, "no rows"),
        ({"max_seconds": -1}, ValueError, "max_seconds"),
        ({"model": "crf"}, TypeError, "estimator"),
        ({"model": CRF()}, ValueError, "not fitted"),
        ({"evidence": {0: 1, 1: 0}, "constraints": [Implies(0, 1)]}, InfeasibleError, "row 0"),
    ],
)
def test_bad_input_is_refused(model, keywords, error, message):
    with pytest.raises(error, match=message):
        compare_engines(**{"model": model, "X": X} | keywords)


def test_a_pipeline_is_compared_on_what_its_estimator_gets():
    pipeline = make_pipeline(FunctionTransformer(np.negative), CRF()).fit(X, Y)
    table = compare_engines(pipeline, X, Y, ["exhaustive"], max_seconds=None)
    assert table.loc["exhaustive", "hamming_loss"] == pytest.approx(
        (pipeline.predict(X, decision="map") != Y).mean()
    )
