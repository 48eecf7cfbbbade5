import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.dummy import DummyClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from labelgraph import BinaryRelevance, TableFeatures, load, save
from labelgraph._base import row_hashes
from labelgraph.evaluation.seen_rows import trained_on

generator = np.random.default_rng(0)
X = generator.normal(size=(600, 12)) * (generator.random((600, 12)) < 0.8)
Y = (X[:, :3] + generator.normal(size=(600, 3)) > 0).astype(int)


def fitted(X, Y):
    return BinaryRelevance().fit(X, Y)


def taking_anything(X, Y):
    return BinaryRelevance(DummyClassifier()).fit(X, Y)


@pytest.fixture(scope="module")
def model():
    return fitted(X[:300], Y[:300])


@pytest.mark.parametrize(
    ("rows", "n_seen"),
    [(np.r_[:300], 300), (np.r_[290:0:-29], 10), (np.r_[285:600], 15), (np.r_[300:600], 0)],
)
def test_training_rows_are_counted_in_any_order_and_among_others(model, rows, n_seen):
    assert trained_on(model, X[rows], Y[rows]) == (len(rows), n_seen, 0, n_seen > 0)


@pytest.mark.parametrize(
    "convert",
    [np.float32, np.asfortranarray, np.ndarray.tolist, sparse.csc_matrix, sparse.coo_array],
)
def test_the_container_does_not_matter(model, convert):
    assert trained_on(model, convert(X[:50]), sparse.csr_array(Y[:50])).n_seen == 50


def test_corrected_labels_do_not_hide_a_row(model):
    assert trained_on(model, X[:50], 1 - Y[:50]) == (50, 50, 0, True)


def test_a_pipeline_knows_its_rows_after_saving_and_with_fewer_digits(tmp_path):
    save(make_pipeline(TableFeatures(), BinaryRelevance()).fit(X[:300], Y[:300]), tmp_path / "m")
    pipeline, rounded = load(tmp_path / "m"), np.char.mod("%g", X).astype(float)
    assert trained_on(pipeline, X[:100], Y[:100]).n_seen == 100
    for again in rounded, np.float32(X):
        seen = trained_on(pipeline, again[:100], Y[:100])
        assert seen.is_leak and seen.n_seen >= 95
        assert trained_on(pipeline, again[300:], Y[300:]).n_seen == 0


def test_a_table_is_known_when_read_again_with_other_dtypes():
    table = pd.DataFrame(
        {
            "text": [f"note {i}" if i % 9 else None for i in range(80)],
            "size": pd.array([i if i % 7 else None for i in range(80)], "Int64"),
            "kind": pd.Categorical([1, 2] * 40),
            "day": pd.date_range("2020-01-01", periods=80),
            "flag": [True, False] * 40,
        }
    )
    model = taking_anything(table[:40], Y[:40])
    for dtype in None, str:
        again = pd.read_csv(io.StringIO(table.to_csv(index=False)), dtype=dtype)
        assert trained_on(model, again, Y[:80]) == (80, 40, 0, True)


def test_case_and_spacing_do_not_hide_a_text():
    texts = [f"Größe {i}\nist da" for i in range(40)]
    tidied = [text.upper().replace("\n", " \r\n") for text in texts]
    assert trained_on(taking_anything(texts[:30], Y[:30]), tidied[10:], Y[10:40]).n_seen == 20


def test_texts_of_any_kind_are_hashed():
    texts = [f"half \ud83d {i}" for i in range(40)]
    assert trained_on(taking_anything(texts[:30], Y[:30]), texts[10:], Y[10:40]).n_seen == 20


@pytest.mark.parametrize("draw", [lambda g: g.zipf(1.3, 700), lambda g: g.integers(40, size=700)])
def test_natural_repeats_are_expected_and_are_no_leak(draw):
    excess = []
    for seed in range(25):
        generator = np.random.default_rng(seed)
        items, labels = draw(generator)[:, None], generator.random((700, 2)) < 0.3
        model = fitted(items[:500] % 10**6, labels[:500])
        seen = trained_on(model, items[500:] % 10**6, labels[500:])
        assert not seen.is_leak
        assert seen.n_seen == np.isin(items[500:] % 10**6, items[:500] % 10**6).sum() > 100
        excess.append(seen.n_seen - seen.n_expected)
    assert abs(np.mean(excess)) < 4
    assert trained_on(model, items[:500] % 10**6, labels[:500]).is_leak


def test_oversampling_is_not_taken_for_natural_repeats():
    model = fitted(X[:200].repeat(3, axis=0), Y[:200].repeat(3, axis=0))
    assert trained_on(model, X[:20], Y[:20]) == (20, 20, 0, True)


def test_rows_that_weigh_nothing_were_not_trained_on():
    model = BinaryRelevance().fit(X, Y, sample_weight=np.arange(600) < 300)
    assert trained_on(model, X[300:], Y[300:]).n_seen == 0


def test_a_sample_of_the_hashes_is_kept_of_many_rows(monkeypatch):
    monkeypatch.setattr(row_hashes, "MOST_HASHES", 100)
    model = fitted(X[:400], Y[:400])
    assert [len(sample.hashes) for sample in model._row_hashes_] == [100, 100]
    seen = trained_on(model, X[200:], Y[200:])
    assert seen.is_leak and 150 < seen.n_seen < 250
    assert not trained_on(model, X[400:], Y[400:]).is_leak


def test_a_one_dimensional_target():
    y = np.where(Y[:, 0], "yes", "no")
    assert trained_on(fitted(X[:300], y[:300]), X[:30], y[:30]).is_leak


def test_it_is_not_known_without_hashes():
    old = load(Path(__file__).parents[1] / "persistence/saved/BinaryRelevance.lg")
    assert trained_on(old, X[:, : old.n_features_in_], Y) is None
    assert trained_on(KNeighborsClassifier().fit(X, Y), X, Y) is None
