"""The shortlister, on texts whose labels each have a word of their own."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit

from labelgraph.learners.default.shortlist import _reranker, shortlister
from labelgraph.learners.default.shortlist.shortlister import Shortlister
from labelgraph.persistence.state import Encoder, decode
from tests.learners.default.toy_encoder import Thesaurus, topical
from tests.persistence.test_layouts import truncations

N_LABELS = 100
WORDS = ["".join(w) for w in np.random.default_rng(0).choice(list("abcdefghik"), (N_LABELS, 7))]


def tagged(n_rows, seed, n_used=N_LABELS):
    """A text has three labels' words, and each of those labels with a probability of 0.8."""
    generator = np.random.default_rng(seed)
    topics = generator.random((n_rows, n_used)).argsort(axis=1)[:, :3]
    Y = np.zeros((n_rows, N_LABELS), np.int8)
    np.put_along_axis(Y, topics, generator.random(topics.shape) < 0.8, axis=1)
    return np.array([" ".join(WORDS[j] for j in own) for own in topics], object), Y


def fitted(X, Y, labels=None, encoder=None, **keywords):
    model = Shortlister(tuple(labels or range(Y.shape[1])), encoder, 1, False, 0)
    return model, model.fit(X, sparse.csr_array(Y), **keywords)


def hits(Y, columns):
    return np.take_along_axis(Y, columns, axis=1)


def reloaded(model):
    encoder = Encoder()
    return decode(encoder.encode(model, "model"), encoder.records, encoder.arrays, [])


TEXTS, Y = tagged(600, 0)
NEW, NEW_Y = tagged(300, 1)
VECTORS = (Y + 0.05 * np.random.default_rng(0).normal(size=Y.shape)) * np.logspace(0, 5, N_LABELS)


@pytest.fixture(scope="module", autouse=True)
def short_training():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_reranker, "N_STEPS", 100)
        patch.setattr(shortlister, "HELD_OUT_ROWS", 300)
        yield


@pytest.fixture(scope="module")
def model():
    return fitted(TEXTS, Y)[0]


def test_probabilities_are_those_of_the_generator(model):
    columns, log_odds = model(NEW)
    assert columns.shape == (300, 32) and (np.diff(np.sort(columns)) > 0).all()
    assert (np.diff(log_odds) <= 0).all()
    assert hits(NEW_Y, columns[:, :3]).sum() > 0.97 * NEW_Y.sum()
    assert expit(log_odds[:, :3]).mean() == pytest.approx(0.8, abs=0.07)
    assert expit(log_odds[:, 3:]).sum(axis=1).mean() < 0.25


def test_a_row_does_not_depend_on_its_batch_or_the_threads(model, monkeypatch):
    columns, log_odds = model(NEW[:12])
    monkeypatch.setattr(shortlister, "_BLOCK_ROWS", 1)
    monkeypatch.setattr(model, "n_jobs", 2)
    np.testing.assert_array_equal(model(NEW[:12])[0], columns)
    np.testing.assert_allclose(model(NEW[:12])[1], log_odds, atol=1e-9)


def test_an_empty_text_gets_frequent_labels(model):
    columns, log_odds = model(np.array(["", None], object))
    assert set(columns[0]) <= set(np.argsort(-Y.sum(axis=0), kind="stable")[:80])
    assert expit(log_odds).max() < 0.3 and model(NEW[:0])[0].shape == (0, 32)


@pytest.mark.parametrize("given", [False, True])
def test_copies_and_groups_do_not_reveal_random_labels(given):
    generator, twice = np.random.default_rng(0), np.arange(150).repeat(2)
    X = generator.normal(size=(150, 20))[twice] + given * generator.normal(size=(300, 20))
    model = Shortlister(tuple(range(N_LABELS)), None, 1, False, 0)
    found = model.held_out_for_all(X, sparse.csr_array(Y[twice]), None, twice if given else None)
    assert found.rows.tolist() == list(range(300))
    assert np.count_nonzero(found.weights) == (300 if given else 150)
    assert hits(Y[twice], found.columns[:, :1]).mean() < 0.08


def test_a_label_without_examples_is_found_by_its_name():
    model, _ = fitted(*tagged(200, 0, n_used=90), labels=WORDS)
    assert model(np.array([WORDS[95]], object))[0][0, 0] == 95
    assert fitted(*tagged(200, 0), labels=WORDS[::-1])[0].names_ is None


def test_unknown_cells_and_weightless_rows_teach_nothing():
    hidden = np.where((Y == 1) & (np.arange(600) % 2)[:, None], -1, Y).astype(np.int8)
    weights = np.r_[np.ones(600), np.zeros(300)]
    model, held_out = fitted(np.r_[TEXTS, NEW], np.r_[hidden, Y[:300]], sample_weight=weights)
    assert held_out.rows.max() < 600
    # Of a word's known cells, 0.4 are on for every 0.2 that are off.
    assert expit(model(NEW)[1][:, :3]).mean() == pytest.approx(2 / 3, abs=0.1)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_unscaled_numbers_with_missing_values(form):
    X = VECTORS * (1 if form is np.array else Y)
    X[::7, 3] = np.nan
    model, _ = fitted(form(X[:400]), Y[:400])
    assert hits(Y[400:], model(form(X[400:]))[0][:, :5]).sum() > 0.9 * Y[400:].sum()


@pytest.mark.parametrize("n_rows", [1, 2, 7])
@pytest.mark.parametrize("X", [TEXTS, VECTORS[:, :2], np.ones((7, 2)), np.full(7, "", object)])
def test_hardly_any_data(X, n_rows):
    model, _ = fitted(X[:n_rows], Y[:n_rows] * (n_rows != 2))
    assert np.isfinite(reloaded(model)(X[:3])[1]).all()


def test_an_encoder_carries_over_to_unseen_words():
    (texts, tags), (new, new_tags) = topical(60), topical(60, seed=1)
    model, _ = fitted(np.array(texts, object), tags.to_numpy(np.int8), encoder=Thesaurus())
    loaded = reloaded(model)
    loaded.embedded[0].use(Thesaurus())
    columns, log_odds = loaded(np.array(new, object))
    assert np.mean((log_odds > 0) == hits(new_tags.to_numpy(), columns)) > 0.85


def test_no_array_can_be_cut_short_unnoticed():
    table = pd.DataFrame({"text": TEXTS, "size": VECTORS[:, 0], "kind": ["a", "b", "c"] * 200})
    model, _ = fitted(table[:150], Y[:150], labels=WORDS)
    expected = model(table[:4])[1]
    np.testing.assert_array_equal(reloaded(model)(table[:4])[1], expected)
    for place, loaded in truncations(model):
        try:
            np.testing.assert_array_equal(loaded(table[:4])[1], expected, err_msg=place)
        except (ValueError, IndexError):
            continue
