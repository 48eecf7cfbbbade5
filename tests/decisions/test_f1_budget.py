"""Under constraints, a decision rule searches, and says when it could not finish."""

import warnings
from itertools import combinations

import numpy as np
import pytest

from labelgraph import (
    ApproximationWarning,
    AtLeast,
    AtMost,
    Beam,
    BinaryRelevance,
    BranchAndBound,
    EngineError,
    Excludes,
    Exhaustive,
    LabelGraph,
    Potentials,
    Threshold,
    decide,
    infer,
)
from labelgraph.inference.derived.composite import Cascade
from labelgraph.inference.queries import Answer

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 2))
MODEL = BinaryRelevance(
    constraints=[Excludes(a, b) for a, b in combinations(range(10), 2) if RNG.random() < 0.3]
).fit(X, RNG.random((60, 10)) < 0.6)


def search_with(monkeypatch, *engines):
    monkeypatch.setattr(
        "labelgraph.decisions.f1_samples.choose_engine", lambda *_: Cascade(engines)
    )


def test_a_finished_search_is_silent():
    posterior = MODEL.posterior(X)
    with warnings.catch_warnings(action="error"):
        decide(posterior, "f1_samples")
    assert posterior.is_exact("f1_samples") and posterior.converged("f1_samples").all()


def test_an_unfinished_search_warns_once_for_the_batch(monkeypatch):
    best = MODEL.predict(X, decision="f1_samples")
    search_with(monkeypatch, BranchAndBound(1), Beam(1))
    posterior = MODEL.posterior(X)
    with pytest.warns(ApproximationWarning, match="out of budget") as whole:
        found = decide(posterior, "f1_samples")
    proved = posterior.converged("f1_samples")
    assert not posterior.is_exact("f1_samples") and (found[proved] == best[proved]).all()

    monkeypatch.setattr(BinaryRelevance, "_block_rows", 16)
    with pytest.warns(ApproximationWarning, match=f"in {(~proved).sum()} of 60 rows") as blocks:
        MODEL.predict(X, decision="f1_samples")
    assert [str(each.message) for each in blocks] == [str(whole[0].message)]


def test_finding_no_set_in_time_is_not_called_infeasible(monkeypatch):
    class GivesUp(BranchAndBound):
        def map(self, potentials):
            n_rows = potentials.n_rows
            return Answer(np.full((n_rows, 4), -1, np.int8), np.zeros(n_rows, bool))

    search_with(monkeypatch, GivesUp())
    tied = Potentials.pairwise(LabelGraph.independent(4), np.zeros((1, 4)))
    posterior = infer(tied, constraints=[Excludes(0, 1), Excludes(2, 3), AtLeast(2), AtMost(2)])
    with pytest.raises(EngineError, match=r"row 0, .* no allowed set within its budget"):
        decide(posterior, "f1_samples")


@pytest.mark.parametrize("block_rows", [60, 16])
def test_a_threshold_rule_names_its_unfinished_rows_once(monkeypatch, block_rows):
    class GivesUp(BranchAndBound):
        def map(self, potentials):
            return Answer(super().map(potentials)[0], np.zeros(potentials.n_rows, bool))

    # Label 0 excludes label 1, and both are likely only from row 37 on.
    features = np.arange(60.0)[:, None]
    model = BinaryRelevance().fit(features, np.tile(features >= 37, 3))
    posterior = model.posterior(features, constraints=[Excludes(0, 1)])
    rule = Threshold(0.2)
    broken = np.flatnonzero((posterior.marginals()[:, :2] > 0.2).all(axis=1))
    monkeypatch.setattr(BinaryRelevance, "_block_rows", block_rows)
    monkeypatch.setattr(
        "labelgraph.inference.auto.choose_engine",
        lambda _, query, seed, effort: GivesUp() if query == "map" else Exhaustive(),
    )
    with pytest.warns(ApproximationWarning) as caught:
        decide(posterior, rule)
        model.predict(features, decision=rule, constraints=[Excludes(0, 1)])
    where = f"in {len(broken)} of 60 rows (the first is row {broken[0]})"
    expected = f"The search ran out of budget {where}: their sets are the best found."
    assert broken[0] > 30 and [str(each.message) for each in caught] == [expected] * 2
