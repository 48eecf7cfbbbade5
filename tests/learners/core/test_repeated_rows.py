"""Copies of a training row are no fresh evidence."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import log_loss
from sklearn.tree import DecisionTreeClassifier

import labelgraph as lg
from labelgraph.solvers.mlp.training import train_network
from tests.learners.estimators import make

RANDOM = np.random.default_rng(0)
X, FRESH = RANDOM.normal(size=(2, 100, 40))
Y, FRESH_Y = (RANDOM.random((2, 100, 3)) < 0.3).astype(int)
ROWS = np.tile(np.arange(100), 4)
BASE_RATES_LOSS = log_loss(FRESH_Y.ravel(), np.tile(Y.mean(axis=0), 100))


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "model", [lg.MLkNN(3), lg.IBLR(k=3), lg.IBLR(DecisionTreeClassifier(), k=3)], ids=str
)
def test_neighbours_are_trusted_only_for_a_row_that_has_a_copy(model, convert, tmp_path):
    clean = clone(model).fit(X, Y)
    lg.save(clone(model).fit(convert(X[ROWS]), Y[ROWS]), tmp_path / "model.lg")
    repeated, both = lg.load(tmp_path / "model.lg"), convert(np.vstack([FRESH, X]))
    assert clean.without_copies_ is None
    assert_allclose(repeated.predict_proba(both)[:100], clean.predict_proba(FRESH))
    assert_array_equal(repeated.predict(both), np.vstack([clean.predict(FRESH), Y]))


def test_near_copies_count_too():
    noisy = X[ROWS] + 0.05 * np.random.default_rng(1).normal(size=(400, 40))
    model = lg.MLkNN(3).fit(noisy[:300], Y[ROWS[:300]])
    assert log_loss(FRESH_Y.ravel(), model.predict_proba(FRESH).ravel()) < BASE_RATES_LOSS + 0.05
    assert model.score(noisy[300:], Y) > 0.8


@pytest.mark.parametrize(
    "model",
    [
        lg.BinaryRelevance(C="cv"),
        lg.LabelPowerset(C="cv"),
        lg.CRF(C="cv"),
        lg.MMOC(),
        lg.MLTSVM(kernel="rbf"),
        make(lg.MLCRF),
    ],
    ids=lambda model: type(model).__name__,
)
def test_inner_folds_keep_copies_together(model):
    probabilities = clone(model).fit(X[ROWS], Y[ROWS]).predict_proba(FRESH)
    assert log_loss(FRESH_Y.ravel(), probabilities.ravel()) < BASE_RATES_LOSS + 0.06


@pytest.mark.parametrize(
    "model",
    [make(lg.HierarchyForest), lg.EnsembleClassifierChain(DecisionTreeClassifier(), n_chains=4)],
    ids=["forest", "chains"],
)
def test_out_of_bag_thresholds_do_not_see_copies(model):
    clean, repeated = (clone(model).fit(X[rows], Y[rows]) for rows in (slice(None), ROWS))
    assert_array_equal(*(each._reference_.thresholds["f1_macro"] for each in (clean, repeated)))


def test_a_network_is_not_stopped_on_copies_of_its_training_rows(monkeypatch):
    sizes = []

    def train(inputs, labels, loss, training, held, *rest, **keywords):
        validation, others = inputs[held, 0], np.delete(inputs[:, 0], held)
        sizes.append((len(held), np.isin(validation, others).sum()))
        return train_network(inputs, labels, loss, training, held, *rest, **keywords)

    monkeypatch.setattr("labelgraph.learners.rankers.bpmll.train_network", train)
    lg.BPMLL(validation_fraction=0.3, max_epochs=1).fit(X[ROWS], Y[ROWS])
    assert sizes[0] == (120, 0) and len(sizes) > 1 and not any(shared for _, shared in sizes)
