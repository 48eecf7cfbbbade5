import os
from itertools import product
from multiprocessing import active_children
from threading import Event

import numpy as np
import pytest
from scipy.special import comb, expit, softmax
from sklearn.metrics import accuracy_score, f1_score, hamming_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from labelgraph import (
    CRF,
    AtMost,
    Auto,
    Beam,
    BranchAndBound,
    ClassifierChain,
    Engine,
    Excludes,
    Gibbs,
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
    assert list(refused.index) == ["viterbi", "forward_backward", "graph_cut", "noisy_or"]
    assert refused["reason"][:2].str.contains("treewidth is 4").all()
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
    assert table.loc[["loopy_bp", "exhaustive"], "marginal_converged"].tolist() == [0, 1]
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


def test_a_time_is_the_median_of_repeated_runs(model, monkeypatch):
    clock, durations = [0.0], iter([50, 0.25, 0.5, 0.125, 0.1875])

    class Uneven(Engine):
        def map(self, potentials):
            clock[0] += next(durations)
            return potentials.unary > 0

    monkeypatch.setattr("labelgraph.evaluation.engines.timing.perf_counter", lambda: clock[0])
    row = compare_engines(model, X[:1], engines=Uneven()).iloc[0]
    columns = ["seconds_per_row", "seconds_spread", "map_seconds_min", "map_seconds_max"]
    assert row[[*columns, "map_runs"]].tolist() == [0.21875, 0.375, 0.125, 0.5, 4]


def test_potentials_are_compared_as_their_model_is(model):
    given = {"engines": ["auto", "mean_field"], "evidence": {0: 1}, "max_seconds": None}
    of_model = compare_engines(model, X, Y, **given)
    table = compare_engines(model.potentials(X), Y=Y, **given)
    columns = ["map_agreement", "marginal_error", "hamming_loss"]
    assert table[columns].equals(of_model[columns]) and table["marginal_error"].iloc[1] > 0
    posterior = model.posterior(X, evidence={0: 1})
    chosen = [posterior.engine_for("map"), posterior.engine_for("marginals")]
    assert table.loc["auto", ["map_engine", "marginal_engine"]].tolist() == chosen
    assert "auto" not in chosen


def test_efforts_scale_each_budget(model):
    engines = ["auto", Gibbs(burn_in=10), "exhaustive"]
    table = compare_engines(model, X[:9], engines=engines, efforts=[4, 0.02], max_seconds=0.1)
    assert table["effort"].fillna(-1).to_dict() == {
        "auto(effort=0.02)": 0.02,
        "auto(effort=4.0)": 4,
        "gibbs(n_samples=20)": 0.02,
        "gibbs(n_samples=4000)": 4,
        "exhaustive": -1,
    }
    assert table["series"].tolist() == ["auto", "auto", "gibbs", "gibbs", "exhaustive"]
    assert table["marginal_error"].iloc[2] > 3 * table["marginal_error"].iloc[3]
    by_hand = compare_engines(model, X[:1], engines=[Auto(2), Beam(4), Beam(16)])
    assert by_hand["effort"].tolist() == [2, 0.25, 1]


def test_the_seed_reaches_the_samplers(model):
    potentials = model.potentials(X[:1])
    errors = [
        compare_engines(potentials, engines="gibbs", random_state=seed)["marginal_error"].item()
        for seed in (None, 0, 1)
    ]
    assert errors[0] == errors[1] != errors[2]


def test_on_a_wide_model_an_engine_that_hangs_or_dies_costs_only_its_own_cells(monkeypatch):
    class Hangs(IgnoreEdges):
        def marginals(self, potentials):
            Event().wait()

    class Dies(Engine):
        def map(self, potentials):
            os._exit(1)

    monkeypatch.setattr(module, "MIN_PATIENCE_SECONDS", 2)
    engines, children = [Dies(), Hangs()], set(active_children())
    table = compare_engines(Wide().fit(X, Y), X[:1], engines=engines, max_seconds=0.01)
    assert "process died during 'map'" in table.loc["Dies", "reason"]
    assert "one run of 'marginals' took over 2 s" in table.loc["Hangs", "reason"]
    assert table.loc["Hangs", ["map_rows", "marginal_rows"]].tolist() == [1, 0]
    assert set(active_children()) <= children


def test_the_reference_goes_wider_than_auto_finds_cheap():
    # All 24 labels attract each other alike, so a set's score depends on its size alone.
    sizes, graph = np.arange(25), LabelGraph.full(24)
    potentials = Potentials.pairwise(graph, [[-0.5] * 24], [0.05] * len(graph.edges))
    exact = softmax(np.log(comb(24, sizes)) - 0.5 * sizes + 0.05 * comb(sizes, 2)) @ sizes / 24
    table = compare_engines(potentials, engines=[IgnoreEdges()], max_seconds=None)
    assert table["marginal_error"].item() == pytest.approx(abs(exact - expit(-0.5)))


def test_search_gives_the_reference_on_a_chain_too_wide_for_tables():
    graph = LabelGraph.full(40, directed=True)
    potentials = Potentials.directed(graph, [[3.0] * 40], [0.01] * len(graph.edges))
    table = compare_engines(potentials, engines=[IgnoreEdges()], max_seconds=None)
    loss = potentials.score(np.ones((1, 40), int)) - potentials.score(np.zeros((1, 40), int))
    assert table["log_prob_loss"].item() == pytest.approx(loss.item())


def test_the_table_names_the_engines_that_auto_fell_back_on():
    potentials = Wide().fit(X, Y).potentials(X[:1])
    table = compare_engines(potentials, engines=Auto(0.01), max_seconds=None)
    assert table["map_engine"].item().startswith("branch_and_bound, then ")


def test_an_approximation_is_never_the_reference():
    engines = [Beam(1), Beam(64), "mean_field"]
    table = compare_engines(Wide().fit(X, Y), X[:2], engines=engines, max_seconds=None)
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
        ({"max_seconds": np.nan}, ValueError, "max_seconds"),
        ({"efforts": [1, 0]}, ValueError, "efforts must be numbers above 0"),
        ({"X": None}, TypeError, "needs X"),
        ({"model": Potentials.pairwise(LabelGraph.independent(1), [[0]])}, TypeError, "no X"),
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
