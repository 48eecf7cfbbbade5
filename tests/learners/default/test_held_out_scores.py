from itertools import product
from pathlib import Path

import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from sklearn.exceptions import NotFittedError

from labelgraph import AtMost, LabelGraphClassifier, TopLabels, decide, infer, load, metrics, save
from labelgraph.decisions.constant import RULE_FOR, constant_answers
from labelgraph.learners._core import learner

generator = np.random.default_rng(0)
X = generator.normal(size=(200, 5))
Y = (X[:, :3] + generator.normal(size=(200, 3)) * [0.2, 1, 5] > 0.3).astype(float)
PARTIAL = np.where(generator.random(Y.shape) < 0.15, np.nan, Y)
WEIGHTS = generator.integers(4, size=200)


@pytest.fixture(scope="module")
def model():
    return LabelGraphClassifier().fit(X, PARTIAL, sample_weight=WEIGHTS)


@pytest.mark.parametrize("settings", [{}, {"constraints": [AtMost(1)], "decision": TopLabels(1)}])
def test_the_scores_are_the_metrics_of_the_weighted_rows(model, settings, monkeypatch):
    for name, value in settings.items():
        monkeypatch.setattr(model, name, value)
    reference, table = model._reference_, model.held_out_scores_
    posterior = infer(reference.potentials, constraints=model.constraints)
    times = WEIGHTS[reference.rows]
    truth = PARTIAL[reference.rows].repeat(times, axis=0)
    for rule in [*RULE_FOR.values(), model.decision]:
        sets = decide(posterior, rule, reference).repeat(times, axis=0)
        expected = [getattr(metrics, name)(truth, sets) for name in table]
        assert table.loc[str(rule)].tolist() == pytest.approx(expected)
    columns = ["precision", "recall", "f1"]
    expected = metrics.label_table(truth, sets)[columns].to_numpy()
    assert model.held_out_label_scores_[columns].to_numpy() == pytest.approx(expected)
    assert model.held_out_label_scores_["best_f1"].idxmax() == 0
    assert table.attrs["beats_constant"]


@pytest.mark.parametrize("seed", range(4))
def test_no_set_is_a_better_constant(seed):
    generator = np.random.default_rng(seed)
    Y = (generator.random((30, 4)) < generator.random(4) * 0.8).astype(np.int8)
    Y[0], weights = 1, generator.integers(1, 4, size=30)
    truth, sets = Y.repeat(weights, axis=0), np.array(list(product([0, 1], repeat=4)))[:, None]
    hits, sizes = sets & truth, sets + truth
    values = {
        "subset_accuracy": (sets == truth).all(axis=2).mean(axis=1),
        "hamming_loss": (sets == truth).mean(axis=(1, 2)),
        "samples_f1": ((2 * hits.sum(axis=2) + 1e-12) / (sizes.sum(axis=2) + 1e-12)).mean(axis=1),
        "micro_f1": 2 * hits.sum(axis=(1, 2)) / sizes.sum(axis=(1, 2)),
        "macro_f1": (2 * hits.sum(axis=1) / sizes.sum(axis=1)).mean(axis=1),
    }
    for name, answer in constant_answers(Y, truth.mean(axis=0), weights).items():
        assert values[name][answer @ [8, 4, 2, 1]] == pytest.approx(values[name].max())


@pytest.mark.parametrize("seed", range(4))
def test_noise_does_not_beat_the_constant(seed):
    noise = np.random.default_rng(seed).random((200, 4)) < [0.1, 0.3, 0.5, 0.7]
    assert not LabelGraphClassifier().fit(X, noise).held_out_scores_.attrs["beats_constant"]


def test_labels_that_only_a_group_gives_away_do_not_count():
    groups = np.arange(200) // 4
    features = X[groups] + 0.3 * X[::-1]
    labels = np.random.default_rng(1).random((50, 3))[groups] < 0.5
    scores = LabelGraphClassifier().fit(features, labels, groups=groups).held_out_scores_
    assert not scores.attrs["beats_constant"]


def test_a_label_that_the_sample_lacks_is_scored_on_all_rows(monkeypatch):
    monkeypatch.setattr(learner, "REFERENCE_ROWS", 5)
    model = LabelGraphClassifier().fit(X, X > 1.3)
    labels = model.held_out_label_scores_
    assert labels["f1"].isna().any() and (labels["best_f1"] > 0.7).all()
    assert model.held_out_scores_.loc["f1_macro", "macro_f1"] > 0.7


def test_the_scores_survive_saving(model, tmp_path):
    scores = model.held_out_scores_
    save(model, tmp_path / "model.lg")
    assert_frame_equal(load(tmp_path / "model.lg").held_out_scores_, scores)


def test_a_model_without_scores_says_why():
    with pytest.raises(NotFittedError):
        _ = LabelGraphClassifier().held_out_scores_
    old = load(Path(__file__).parents[2] / "persistence/saved/LabelGraphClassifier.lg")
    with pytest.raises(AttributeError, match="fit it again"):
        _ = old.held_out_scores_
