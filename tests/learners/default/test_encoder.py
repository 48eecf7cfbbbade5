"""The default model with an encoder object. ``test_real_encoder.py`` has names and folders."""

import logging
import pickle
import subprocess
import sys
import warnings
from copy import deepcopy
from types import SimpleNamespace
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score

from labelgraph import LabelGraphClassifier, compare_models, load, save
from labelgraph._base import hints, progress
from labelgraph.cli import main
from labelgraph.learners._stacking.base_learner import Holdout
from labelgraph.learners.default._best_tokens import BestTokens
from labelgraph.learners.default._embedded import NameSimilarity
from labelgraph.preprocessing.embedding import encoders, files
from labelgraph.preprocessing.embedding.embeddings import Embeddings
from tests.learners.default.toy_encoder import Thesaurus, topical

TEXTS, Y = topical(60)
NEW, NEW_Y = topical(60, seed=1)


@pytest.fixture(scope="module")
def model():
    return LabelGraphClassifier(encoder=Thesaurus()).fit(TEXTS, Y)


@pytest.fixture
def path(model, tmp_path):
    save(model, tmp_path / "model.lg")
    return tmp_path / "model.lg"


def test_embeddings_carry_over_to_unseen_words(model):
    assert roc_auc_score(NEW_Y, model.predict_proba(NEW)) > 0.95
    assert roc_auc_score(NEW_Y, LabelGraphClassifier().fit(TEXTS, Y).predict_proba(NEW)) < 0.85


def test_names_are_used_only_if_the_rows_bear_them_out(model):
    def uses_names(fitted):
        learners = fitted.base_learners_[-1].views_[0].base_learners_
        return any(isinstance(learner, NameSimilarity) for learner in learners)

    assert uses_names(model)
    for names in ["fire", "tree", "sea"], [0, 1, 2]:
        assert not uses_names(clone(model).fit(TEXTS, Y.set_axis(names, axis=1)))


def test_each_text_column_is_a_view_of_its_own(model):
    def table(texts, seed):
        return pd.DataFrame({"other": topical(60, seed)[0], "size": 1.5, "body": texts})

    fitted = clone(model).fit(table([None, *TEXTS[1:]], 2), Y)
    assert roc_auc_score(NEW_Y, fitted.predict_proba(table(NEW, 3))) > 0.95


def test_an_empty_text_gets_the_base_rates_and_is_not_encoded(model):
    found = model.predict_proba(["", " \0\u200b", None])
    np.testing.assert_allclose(found, np.tile(Y.mean(), (3, 1)), atol=0.02)
    assert all(map(str.strip, model.encoder.asked))


def test_nothing_is_learned_from_a_constant_text(model, tmp_path):
    save(clone(model).fit(["the same"] * 60, Y), tmp_path / "model.lg")
    loaded = load(tmp_path / "model.lg").set_params(encoder=model.encoder)
    np.testing.assert_allclose(loaded.predict_proba(["w4"])[0], Y.mean(), atol=0.03)


def test_a_row_does_not_depend_on_its_batch(model):
    alone = [model.predict_proba([text])[0] for text in NEW[:3]]
    np.testing.assert_allclose(alone, model.predict_proba(NEW)[:3], atol=1e-5)


def test_each_distinct_text_is_encoded_once_in_batches(monkeypatch):
    monkeypatch.setattr(encoders, "BATCH_TEXTS", 16)
    encoder = Thesaurus()
    unfitted = LabelGraphClassifier(encoder=encoder, graph="independent")
    cross_val_score(unfitted, TEXTS * 2, pd.concat([Y, Y]), cv=3)
    assert {encoder.asked[text] for text in TEXTS} == {1}
    assert max(encoder.calls) == 16


def test_a_comparison_encodes_once_for_all_its_processes(tmp_path):
    unfitted = LabelGraphClassifier(encoder=Thesaurus(log=tmp_path / "log"), graph="independent")
    # A worker gets a pickled copy, which shares no memory with the original.
    prepared = unfitted.prepared_for(TEXTS, Y.columns)
    before = (tmp_path / "log").read_text("utf-8")
    copy = pickle.loads(pickle.dumps(prepared)).fit(TEXTS[:40], Y[:40])
    copy.predict(TEXTS[40:])
    assert (tmp_path / "log").read_text("utf-8") == before
    mixed, expected = [NEW[0], TEXTS[0], ""], clone(unfitted).fit(TEXTS[:40], Y[:40])
    np.testing.assert_allclose(copy.predict_proba(mixed), expected.predict_proba(mixed), atol=1e-6)


def test_a_comparison_does_not_rely_on_the_cache(monkeypatch, tmp_path):
    monkeypatch.setattr(encoders, "MAX_CACHED_BYTES", 0)
    encoder = Thesaurus()
    models = [LabelGraphClassifier(encoder=encoder, graph="independent")]
    assert not len(compare_models(models, TEXTS, Y, cv=2).failures)
    assert {encoder.asked[text] for text in TEXTS} == {1}


def test_the_command_line_passes_the_encoder_on(write, monkeypatch, capsys):
    def load_model(name):
        opened.append(name)
        return Thesaurus()

    opened, tags = [], Y.dot(Y.columns + "|").str.rstrip("|")
    monkeypatch.setattr(encoders, "load_model", load_model)
    data = write("data.csv", pd.DataFrame({"text": TEXTS, "tags": tags}).to_csv(index=False))
    given = [str(data), "--labels", "tags", "--encoder"]
    methods = ["--folds", "2", "--methods", "BinaryRelevance"]
    assert main(["audit", *given, "toy/audit"]) == 0
    assert main(["compare", *given, "toy/compare", *methods, "LabelGraphClassifier"]) == 0
    assert opened == ["toy/audit", "toy/compare"]
    assert main(["compare", *given, "toy/compare", *methods]) == 1
    assert "BinaryRelevance takes no encoder" in capsys.readouterr().err
    assert main(["fit", *given[:-1], "-o", str(data.with_suffix(".lg"))]) == 0
    assert capsys.readouterr().out.count("--encoder intfloat/") == 1


def test_the_cache_is_bounded(monkeypatch):
    monkeypatch.setattr(encoders, "MAX_CACHED_BYTES", 10_000)
    found = encoders.open_encoder(Thesaurus())(TEXTS, "")
    assert sum(each.n_bytes for each in encoders._cache.entries.values()) <= 10_000
    expected = Thesaurus().encode(TEXTS)
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    np.testing.assert_allclose(found.vectors, expected, atol=1e-6)


def test_an_encoder_that_was_trained_further_is_asked_again():
    encoder = Thesaurus()
    before = encoders.open_encoder(encoder)(TEXTS, "").vectors
    encoder.seed = 1
    assert np.abs(encoders.open_encoder(encoder)(TEXTS, "").vectors - before).max() > 0.1


def test_encoding_shows_progress(model, monkeypatch, capsys):
    monkeypatch.setattr(encoders, "BATCH_TEXTS", 16)
    encoders.open_encoder(Thesaurus())(TEXTS, "", verbose=True)
    assert "Encoding" in capsys.readouterr().err
    monkeypatch.setattr(progress, "PATIENCE", 0)
    monkeypatch.setattr(progress, "is_watched", lambda: True)
    monkeypatch.setattr(LabelGraphClassifier, "_block_rows", 30)
    model.predict(NEW)
    assert "Predicting" in capsys.readouterr().err


def test_a_file_holds_no_encoder_object_and_takes_it_again(model, path, capsys):
    with ZipFile(path) as archive:
        assert "parts.skops" not in archive.namelist()
    loaded = load(path)
    for attempt in lambda: loaded.predict(NEW), lambda: clone(loaded).fit(TEXTS, Y):
        with pytest.raises(ValueError, match=r"was an object, a Thesaurus.*set_params\(encoder="):
            attempt()
    assert main(["inspect", str(path)]) == 0
    assert "Text encoder: <Thesaurus object>" in capsys.readouterr().out
    found = loaded.set_params(encoder=Thesaurus()).predict_proba(NEW)
    np.testing.assert_array_equal(found, model.predict_proba(NEW))


def test_the_fingerprint_allows_rounding_but_no_other_encoder(model, path):
    found = load(path).set_params(encoder=Thesaurus(noise=0.005)).predict_proba(NEW)
    np.testing.assert_allclose(found, model.predict_proba(NEW), atol=0.02)
    narrow = SimpleNamespace(encode=lambda texts: Thesaurus().encode(texts)[:, :8])
    for other in Thesaurus(seed=1), Thesaurus(noise=0.3), narrow:
        with pytest.raises(ValueError, match="not the one that this model was fitted with"):
            deepcopy(model).set_params(encoder=other).predict(NEW)
    with pytest.raises(ValueError, match="fitted with an encoder"):
        deepcopy(model).set_params(encoder=None).predict(NEW)


def test_nothing_imports_torch_but_predicting_with_a_named_encoder(model, path):
    save(deepcopy(model).set_params(encoder="owner/name"), path)
    script = (
        "import sys; from labelgraph.cli import main; main(['inspect', sys.argv[1]]);"
        "assert not {'torch', 'huggingface_hub', 'sentence_transformers'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script, path], capture_output=True, check=True)
    assert b"Text encoder: owner/name, which predicting downloads" in done.stdout


def returning(make):
    return SimpleNamespace(encode=lambda texts: make(len(texts)))


@pytest.mark.parametrize(
    ("encoder", "error", "message"),
    [
        (3, TypeError, r"object with encode\(texts\)"),
        (Thesaurus, TypeError, r"object with encode\(texts\)"),
        ("", ValueError, "is empty"),
        ("./gone", FileNotFoundError, "gone is not a folder"),
        ("owner/name", ImportError, r"pip install 'labelgraph\[encoder\]'"),
        (returning(np.ones), ValueError, r"one vector.*shape \(5,\)"),
        (returning(lambda n: ["text"] * n), ValueError, "one vector.*a list"),
        (returning(lambda n: np.full((n, 2), np.nan)), ValueError, "NaN or infinity"),
    ],
)
def test_a_bad_encoder_is_named(encoder, error, message, monkeypatch):
    monkeypatch.setattr(files, "find_spec", lambda name: None)
    with pytest.raises(error, match=message):
        LabelGraphClassifier(encoder=encoder).fit(TEXTS, Y)


@pytest.mark.parametrize("X", [np.eye(60), pd.DataFrame({"kind": ["a", "b"] * 30})])
def test_an_encoder_needs_text(X):
    with pytest.raises(ValueError, match="no text to encode"):
        LabelGraphClassifier(encoder="owner/name").fit(X, Y)


def test_the_option_is_mentioned_once_and_never_as_a_warning(monkeypatch, capsys, caplog):
    unfitted = LabelGraphClassifier(graph="independent")
    caplog.set_level(logging.INFO, "labelgraph")
    for is_watched in False, True:
        monkeypatch.setattr(hints, "_given", set())
        monkeypatch.setattr(hints, "is_watched", lambda is_watched=is_watched: is_watched)
        with warnings.catch_warnings(action="error"):
            unfitted.fit(TEXTS[:20], Y[:20]).fit(TEXTS[:20], Y[:20])
        assert capsys.readouterr().err.count("encoder='intfloat") == is_watched
    assert len(caplog.records) == 2


def planted_tokens(Y, rng):
    """Each row has five tokens of noise, of which one is replaced for each of its labels."""
    tokens = rng.normal(size=(len(Y), 5, 24))
    rows, labels = np.nonzero(Y)
    tokens[rows, labels] += 8 * np.eye(24)[labels]
    tokens = (tokens * 10).round().astype(np.int8)
    return Embeddings(tokens.mean(axis=1), tokens.reshape(-1, 24), 5 * np.arange(len(Y) + 1))


def test_best_tokens_find_a_planted_token_and_hold_rows_out():
    rng, learner = np.random.default_rng(0), BestTokens()
    labels, nameless = (rng.random((200, 3)) < 0.3).astype(np.int8), np.zeros((3, 24), np.float32)
    texts, holdout = planted_tokens(labels, rng), Holdout(np.arange(200), np.arange(50))
    held_out = learner.fit(texts, nameless, labels, 0, np.ones(200), holdout)[2]
    assert roc_auc_score(np.r_[labels, labels[:50]], held_out) > 0.99
    assert roc_auc_score(labels, learner(planted_tokens(labels, rng))[2]) > 0.99
    # Labels that the texts say nothing of can be memorised, but not predicted.
    noise = rng.permutation(labels)
    held_out = learner.fit(texts, nameless, noise, 0, np.ones(200), holdout)[2]
    assert roc_auc_score(noise, held_out[:200]) < 0.56 < roc_auc_score(noise, learner(texts)[2])
