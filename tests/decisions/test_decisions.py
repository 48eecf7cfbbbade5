import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from labelgraph import (
    AtLeast,
    AtMost,
    LabelGraph,
    Potentials,
    Threshold,
    TopLabels,
    decide,
    infer,
)
from labelgraph.decisions.thresholds import expected_f1_thresholds
from tests.inference.models import CONDITIONS, KINDS, N_ROWS, SETS, SIZES, Truth, places

TOTALS = SIZES[:, None] + SIZES
F1 = np.where(TOTALS == 0, 1.0, 2 * SETS @ SETS.T / np.maximum(TOTALS, 1))


def independent(*rows, labels=None):
    probabilities = np.array(rows)
    graph = LabelGraph.independent(labels or probabilities.shape[1])
    return Potentials.pairwise(graph, np.log(probabilities / (1 - probabilities)))


@pytest.mark.parametrize("condition", CONDITIONS)
@pytest.mark.parametrize("kind", KINDS)
def test_each_rule_maximises_its_own_expected_gain(kind, condition):
    model, (keywords, allowed) = KINDS[kind](np.random.default_rng(5)), CONDITIONS[condition]
    posterior, truth = infer(model.potentials, **keywords), Truth(model, allowed)
    thresholds = np.linspace(0.1, 0.7, 6)
    for decision, gains in [
        ("f1_samples", truth.probabilities @ F1),
        ("marginal", (truth.marginals - 0.5) @ SETS.T),
        (Threshold(thresholds), (truth.marginals - thresholds) @ SETS.T),
        (TopLabels(4), truth.marginals @ SETS.T - 100 * np.abs(SIZES - 4)),
    ]:
        gains = np.where(allowed, gains, -np.inf)
        chosen = gains[np.arange(N_ROWS), places(decide(posterior, decision))]
        assert_allclose(chosen, gains.max(axis=1), atol=1e-8)


def test_f1_prefers_nothing_only_when_nothing_is_likely():
    posterior = infer(independent([0.1, 0.05], [0.4, 0.05]))
    assert decide(posterior, "f1_samples").tolist() == [[0, 0], [0, 0]]
    assert decide(infer(independent([0.45, 0.3])), "f1_samples").tolist() == [[1, 1]]


def test_thresholds_have_the_best_expected_f1():
    marginals = np.random.default_rng(0).beta(0.5, [2, 8, 20], size=(200, 3))
    weights = np.random.default_rng(1).integers(1, 4, 200)
    repeated = np.repeat(marginals, weights, axis=0)
    for column, cut in zip(
        repeated.T, expected_f1_thresholds(marginals, weights * 1.0), strict=True
    ):
        picks = column > np.append(column, [0, cut])[:, None]
        f1 = 2 * picks @ column / (picks.sum(axis=1) + column.sum())
        assert f1[-1] == pytest.approx(f1.max())


def test_fitted_thresholds_come_from_the_reference_rows():
    reference = independent([0.9, 0.2], [0.9, 0.2], [0.1, 0.01], [0.1, 0.01])
    posterior = infer(independent([0.3, 0.3]))
    # By hand: the macro thresholds are 1.8/4 and 0.4/2.42; the micro threshold is 1.8/4.42.
    assert decide(posterior, "f1_macro", reference).tolist() == [[0, 1]]
    assert decide(posterior, "f1_micro", reference).tolist() == [[0, 0]]
    with pytest.raises(ValueError, match="reference="):
        decide(posterior, "f1_micro")


def test_members_vote():
    members = [independent(row) for row in ([0.6, 0.01], [0.6, 0.6], [0.01, 0.4])]
    posterior = infer(Potentials.mixture(members))
    assert decide(posterior, "vote").tolist() == [[1, 0]]
    assert decide(posterior, "marginal").tolist() == [[0, 0]]


def test_cliques_vote():
    graph = LabelGraph.from_cliques(3, [(0, 1), (1, 2), (0, 2)])
    tables = [[[0, 1, 0, 2]], [[0, 0, 2, 1]], [[0, 2, 1, 0]]]  # they pick 11, 10 and 01
    potentials = Potentials.tables(graph, tables)
    assert decide(infer(potentials), "vote").tolist() == [[0, 1, 0]]
    assert decide(infer(potentials, evidence={2: 0}), "vote").tolist() == [[1, 1, 0]]
    assert decide(infer(potentials, constraints=[AtLeast(2)]), "vote").sum() == 2


def test_thresholds_by_name_and_ties():
    potentials = independent([0.4, 0.4, 0.6], labels=["a", "b", "c"])
    assert decide(infer(potentials), Threshold({"a": 0.3})).tolist() == [[1, 0, 1]]
    for constraints in None, [AtMost(2)]:
        assert_array_equal(
            decide(infer(potentials, constraints=constraints), TopLabels(2)), [[0, 1, 1]]
        )
    assert decide(infer(potentials), TopLabels(9)).all()


def test_top_labels_at_extreme_scores():
    logits = [[60, 50, 40], [1, -np.inf, -np.inf], [-800, -900, -1000]]
    posterior = infer(Potentials.pairwise(LabelGraph.independent(3), logits))
    assert decide(posterior, TopLabels(2)).tolist() == [[1, 1, 0], [1, 0, 0], [1, 1, 0]]


def test_a_function_is_held_to_the_rules():
    posterior = infer(independent([0.4, 0.6]), constraints=[AtMost(1)])
    assert decide(posterior, lambda _: [[1, 0]]).tolist() == [[1, 0]]
    with pytest.raises(ValueError, match="row 0 breaks"):
        decide(posterior, lambda _: [[1, 1]])


def test_mistakes_are_named():
    posterior = infer(independent([0.4, 0.6]))
    with pytest.raises(ValueError, match="Did you mean 'marginal'"):
        decide(posterior, "marginals")
    with pytest.raises(ValueError, match="3 thresholds for 2 labels"):
        decide(posterior, Threshold([0.1, 0.2, 0.3]))
    with pytest.raises(ValueError, match="probability"):
        Threshold(30)


def test_a_refusal_of_f1_names_the_rule():
    with pytest.raises(ValueError, match="cannot answer 'f1_samples'"):
        decide(infer(independent([0.4, 0.6]), "greedy"), "f1_samples")
