"""A real model of sentence-transformers, by name and by folder.

These tests download it, so they run only if ``LABELGRAPH_TEST_ENCODER`` is set.
"""

import json
import os
import pickle
import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from labelgraph import LabelGraphClassifier, load, save
from labelgraph.cli import main
from labelgraph.preprocessing.embedding import files, transformer
from labelgraph.preprocessing.embedding.encoders import open_encoder
from tests.persistence.test_layouts import assert_truncations_are_refused_or_harmless

pytestmark = pytest.mark.skipif(
    not os.environ.get("LABELGRAPH_TEST_ENCODER"),
    reason="LABELGRAPH_TEST_ENCODER is not set",
)

NAME = "sentence-transformers/all-MiniLM-L6-v2"
WORDS = {
    "animal": ["dog", "horse", "rabbit", "sheep", "tiger", "goat", "cow", "fox"],
    "fruit": ["apple", "pear", "mango", "cherry", "plum", "lemon", "peach", "grape"],
    "vehicle": ["truck", "bus", "train", "tram", "van", "taxi", "tractor", "scooter"],
}
TEXTS = [f"yesterday I saw a {word} there" for words in WORDS.values() for word in words]
TAGS = [[tag] for tag, words in WORDS.items() for _ in words]
NEW = [f"yesterday I saw a {word} there" for word in ("wolf", "banana", "motorcycle")]


@pytest.fixture(scope="module")
def model():
    return LabelGraphClassifier(encoder=NAME).fit(TEXTS, TAGS)


@pytest.fixture
def folder(model, tmp_path):
    """A folder of the encoder, whose small files may be edited."""

    def copy(source, target):
        return (os.symlink if source.endswith(".safetensors") else shutil.copy)(source, target)

    return shutil.copytree(files._fetched(NAME), tmp_path / "encoder", copy_function=copy)


def edit(path, change):
    path.write_text(json.dumps(change(json.loads(path.read_text()))))


def test_unseen_words_get_their_labels_also_from_a_file(model, tmp_path):
    assert model.predict_labels(NEW) == [["animal"], ["fruit"], ["vehicle"]]
    save(model, tmp_path / "model.lg")
    assert (tmp_path / "model.lg").stat().st_size < 500_000
    loaded = load(tmp_path / "model.lg")
    assert loaded.encoder_name_ == NAME
    np.testing.assert_array_equal(loaded.predict_proba(NEW), model.predict_proba(NEW))


def test_no_array_of_its_file_can_be_cut_short_unnoticed(model):
    assert_truncations_are_refused_or_harmless(model, NEW)


def test_embeddings_are_the_librarys_in_any_batch():
    network, texts = open_encoder(NAME).model, [*NEW, "a much longer text than those, by far" * 3]
    together, plain = transformer.embed(network, texts, ""), files.load_model(NAME)
    for text, found, expected in zip(texts, together, plain.encode(texts), strict=True):
        assert found.vector @ expected > 0.9995
        alone = transformer.embed(network, [text], "")[0]
        np.testing.assert_allclose(alone.vector, found.vector, atol=1e-5)
    assert len(together[0].tokens) == len(network.tokenizer.tokenize(NEW[0]))


def test_a_long_text_is_read_to_its_end_at_a_bounded_cost():
    filler = "the meeting was moved to another day " * 2000
    texts = [filler + "volcano lava eruption " * 80, filler, "volcano"]
    found = open_encoder(NAME)(texts, "")
    assert (found.vectors[0] - found.vectors[1]) @ found.vectors[2] > 0.1
    assert np.diff(found.starts).tolist() == [transformer.MAX_TOKENS] * 2 + [1]


@pytest.mark.parametrize(
    ("name", "prompts", "expected"),
    [
        ("cache/models--intfloat--e5-small-v2/snapshots/0", {}, "query: "),
        ("multilingual-e5-base", {"query": ""}, "query: "),
        ("snapshots/3e5-base", {}, ""),
        ("other", {"Classification": "class: "}, "class: "),
    ],
)
def test_the_prompt_is_found(name, prompts, expected):
    class Model(list):
        default_prompt_name = None

    network = Model([SimpleNamespace(auto_model=SimpleNamespace(name_or_path=name))])
    network.prompts = prompts
    assert transformer.prompt_of(network) == expected


def test_the_command_line_follows_a_folder_that_moves(folder, monkeypatch, capsys):
    def run(line, code=0):
        assert main(line.split()) == code
        return "".join(capsys.readouterr())

    monkeypatch.chdir(folder.parent)
    table = pd.DataFrame(
        {"text": [*TEXTS, "a dog on a bus"], "tags": [*np.ravel(TAGS), "animal|vehicle"]}
    )
    table.to_csv("train.csv", index=False)
    pd.DataFrame({"text": NEW}).to_csv("new.csv", index=False)
    run("fit train.csv --labels tags --tag-separator | --encoder encoder -o model.lg")
    assert f"Text encoder: {folder}, a folder" in run("inspect model.lg")
    expected = run("predict model.lg new.csv")
    moved = folder.rename("moved")
    assert "is not a folder. If it has moved" in run("predict model.lg new.csv", 1)
    assert run("predict model.lg new.csv --encoder moved") == expected
    assert run(f"predict model.lg new.csv --encoder {NAME}") == expected
    pooling = {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}
    edit(moved / "1_Pooling" / "config.json", lambda settings: settings | pooling)
    assert "is not the one that" in run("predict model.lg new.csv --encoder moved", 1)


def test_a_folders_own_code_is_not_run(folder):
    (folder / "own.py").write_text(f"open({str(folder / 'ran')!r}, 'w')")
    edit(folder / "modules.json", lambda modules: [modules[0] | {"type": "own.Transformer"}])
    with pytest.raises(ValueError, match=r"asks for the code own\.Transformer, which is not run"):
        open_encoder(folder)
    assert not (folder / "ran").exists()


def test_a_folders_pickle_is_not_opened_though_its_settings_ask_for_it(folder):
    class Touch:
        def __reduce__(self):
            return open, (str(folder / "ran"), "w")

    (folder / "pytorch_model.bin").write_bytes(pickle.dumps(Touch()))
    asked = {"model_args": {"weights_only": False, "use_safetensors": False}}
    edit(folder / "sentence_bert_config.json", lambda settings: settings | asked)
    open_encoder(folder)
    (folder / "model.safetensors").unlink()
    with pytest.raises(ValueError, match="no weights in the safetensors format"):
        open_encoder(folder)
    assert not (folder / "ran").exists()


def test_offline_only_what_is_on_this_computer_opens(model, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert (files._fetched(NAME) / "modules.json").exists()
    with pytest.raises(ConnectionError, match=r"not on this computer yet.*cannot be reached"):
        open_encoder("owner/not-here")


def test_an_unknown_name_is_told_from_no_network(monkeypatch):
    def refuse(name, timeout):
        error = OSError("Repository Not Found")
        error.response = SimpleNamespace(status_code=404)
        raise error

    monkeypatch.setattr("huggingface_hub.model_info", refuse)
    with pytest.raises(ValueError, match="There is no encoder 'sentence-transformers/minilm'"):
        open_encoder("minilm")
