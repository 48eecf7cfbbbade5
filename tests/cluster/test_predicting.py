"""Lazy predictions. Tests that take no ``client`` compute with Dask's own local scheduler."""

import os
from copy import copy
from functools import partial

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal, assert_series_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import labelgraph as lg
from tests.cluster.probes import MEMORY_LIMIT, Parcel, X, Y, die_once

FRAME = pd.DataFrame(X, pd.Index(np.arange(120) * 2, name="id"), list("uvwxyz"))
LABELS = pd.DataFrame(Y, FRAME.index, list("abcd"))
EVIDENCE = np.where(np.random.default_rng(1).random(Y.shape) < 0.3, Y, np.nan)
BLOCKS = da.from_array(X, chunks=(50, 6))
PARTS = dd.from_pandas(FRAME, npartitions=3)
ARRAYS = {
    "rows": BLOCKS,
    "rows and columns": da.from_array(X, chunks=(50, 4)),
    "an empty block": da.from_array(X, chunks=((70, 0, 50), 6)),
    "unknown lengths": da.from_array(X, chunks=(50, 4))[BLOCKS[:, 0] < np.inf],
    "sparse": BLOCKS.map_blocks(sparse.csr_array),
    "sparse columns": da.from_array(X, chunks=(50, 4)).map_blocks(sparse.csr_matrix),
}


@pytest.fixture(scope="module")
def model():
    return lg.ProbabilisticClassifierChain().fit(X, LABELS)


@pytest.fixture(scope="module")
def named():
    return lg.ProbabilisticClassifierChain().fit(FRAME, LABELS)


def assert_same(lazy, expected):
    assert (lazy.dtype, lazy.shape[1:]) == (expected.dtype, expected.shape[1:])
    np.testing.assert_array_equal(lazy.compute(), expected, strict=True)


@pytest.mark.parametrize("kind", ARRAYS)
def test_arrays_give_what_one_process_does(kind, model, client):
    whole = sparse.csr_array(X) if "sparse" in kind else X
    assert_same(model.predict(ARRAYS[kind]), model.predict(whole))
    assert_same(model.predict_proba(ARRAYS[kind]), model.predict_proba(whole))


def test_frames_keep_their_index_and_get_the_label_names(named, client):
    def ends(part):  # nothing of the middle partition
        return part[(part.index < 60) | (part.index > 180)]

    kept, lazy = ends(FRAME), PARTS.map_partitions(ends)
    for method in named.predict, named.predict_proba:
        expected = pd.DataFrame(method(kept), kept.index, LABELS.columns)
        assert_frame_equal(method(lazy).compute(), expected, check_exact=True)
        assert_series_equal(method(lazy)["b"].compute(), expected["b"])
    assert named.predict(PARTS).divisions == PARTS.divisions
    assert_frame_equal(
        named.predict(PARTS).partitions[1].compute(), named.predict(PARTS).compute().iloc[40:80]
    )


@pytest.mark.parametrize(
    "keywords",
    [
        {"evidence": {"a": 1}},
        {"constraints": [lg.Excludes("a", "b"), lg.AtLeast(1)], "decision": "f1_micro"},
        {"engine": "greedy"},
        {"decision": lg.TopLabels(2)},
    ],
)
def test_keywords_reach_every_block(keywords, model, named, client):
    expected = model.predict(X, **keywords)
    assert (expected != model.predict(X)).any()
    assert_same(model.predict(BLOCKS, **keywords), expected)
    assert np.array_equal(named.predict(PARTS, **keywords).compute(), expected)


def test_a_calls_constraints_add_to_the_models(model, client):
    capped = copy(model).set_params(constraints=[lg.AtMost(2)])
    assert (capped.predict(BLOCKS, constraints=[lg.AtLeast(2)]).compute().sum(axis=1) == 2).all()


def test_evidence_for_each_row(model, named, client):
    expected = model.predict_proba(X, evidence=EVIDENCE)
    table = pd.DataFrame(EVIDENCE, FRAME.index, LABELS.columns)[list("dcba")].astype("boolean")
    for evidence in EVIDENCE, da.from_array(EVIDENCE, chunks=(7, 3)), table:
        assert_same(model.predict_proba(BLOCKS, evidence=evidence), expected)
    for evidence in dd.from_pandas(table, npartitions=3), da.from_array(EVIDENCE, chunks=(40, 3)):
        answers = named.predict_proba(PARTS, evidence=evidence).compute()
        assert answers.index.equals(FRAME.index)
        assert np.array_equal(answers, named.predict_proba(FRAME, evidence=EVIDENCE))


def test_margins_and_a_single_target():
    ranker = lg.RankSVM().fit(X, Y)
    assert np.allclose(ranker.decision_function(BLOCKS).compute(), ranker.decision_function(X))
    y = np.array(["no", "yes"])[Y[:, 0]]
    binary = lg.BinaryRelevance().fit(X, y)
    assert_same(binary.predict(BLOCKS), binary.predict(X))
    assert_same(binary.predict_proba(BLOCKS), binary.predict_proba(X))
    binary.fit(FRAME, y)
    assert binary.predict(PARTS).compute().tolist() == binary.predict(FRAME).tolist()
    assert binary.predict_proba(PARTS).columns.tolist() == ["no", "yes"]


def test_texts_and_empty_blocks_with_wrapped_classifiers():
    texts = np.array(["red sky", "blue sea", "red sea"] * 4, object)
    words = lg.BinaryRelevance(make_pipeline(CountVectorizer(), LogisticRegression()))
    expected = words.fit(texts, [["red"], ["sea"], ["red", "sea"]] * 4).predict(texts)
    assert_same(words.predict(da.from_array(texts, chunks=5)), expected)
    assert np.array_equal(words.predict(dd.from_pandas(pd.Series(texts), 2)).compute(), expected)
    trees = lg.ClassifierChain(DecisionTreeClassifier(max_depth=2)).fit(X, Y)
    assert_same(trees.predict(ARRAYS["an empty block"]), trees.predict(X))


def test_joining_columns_keeps_blocks_within_dasks_chunk_size(model):
    with dask.config.set({"array.chunk-size": 30 * 6 * 8}):
        answers = model.predict(da.from_array(X, chunks=(120, 1)))
    assert answers.chunks[0] == (30,) * 4
    assert_same(answers, model.predict(X))


def test_nothing_is_read_until_asked_and_a_refit_does_not_reach_the_result():
    model = lg.BinaryRelevance().fit(X, Y)
    model.predict(BLOCKS.map_blocks(lambda block: 1 / 0, meta=X[:0]))
    expected, lazy = model.predict(X), model.predict(BLOCKS)
    model.fit(X, 1 - Y)
    assert_same(lazy, expected)


def test_the_model_is_sent_once_however_many_blocks_there_are(client):
    def times_sent(model, features):
        Parcel.sent, model.parcel = 0, Parcel()
        model.predict(features).compute()
        return Parcel.sent

    model = lg.BinaryRelevance().fit(X, Y)
    assert 0 < times_sent(model, BLOCKS.rechunk((6, 6))) == times_sent(model, BLOCKS)
    model.fit(FRAME, Y)
    assert 0 < times_sent(model, dd.from_pandas(FRAME, 20)) == times_sent(model, PARTS)


def test_mistakes_are_refused_before_anything_is_computed(model, named):
    for call, error, message in [
        (partial(lg.CRF().predict, BLOCKS), NotFittedError, "not fitted"),
        (partial(model.predict, BLOCKS[:, :5]), ValueError, "5 features"),
        (partial(model.predict, BLOCKS[:, :, None]), ValueError, "rows by a known number"),
        (partial(model.predict, dask.delayed(X)), TypeError, "Dask array or DataFrame"),
        (partial(named.predict, PARTS[list("vuwxyz")]), ValueError, "same order"),
        (partial(model.predict, BLOCKS, decision="best"), ValueError, "Unknown decision"),
        (partial(model.predict, BLOCKS, engine="fast"), ValueError, "fast"),
        (partial(model.predict, BLOCKS, evidence={"q": 1}), ValueError, "'q'"),
        (partial(model.predict, BLOCKS, evidence=EVIDENCE[1:]), ValueError, "evidence has 119"),
        (partial(named.predict, PARTS, evidence=EVIDENCE), ValueError, "split as X is"),
    ]:
        with pytest.raises(error, match=message):
            call()


def test_errors_in_a_block_say_which(model, named, client):
    broken = da.from_array(np.where(np.arange(120)[:, None] == 53, np.nan, X), chunks=(50, 6))
    with pytest.raises(ValueError, match=r"NaN in row 3(.|\n)*block 1 of X"):
        model.predict(broken).compute()
    uneven = da.from_array(EVIDENCE, chunks=((40, 30, 50), 4))
    with pytest.raises(ValueError, match=r"40 rows of X but (30|50) of evidence"):
        named.predict(PARTS, evidence=uneven).compute()


def test_no_call_loads_a_dask_collection_whole(model):
    for call in [
        partial(lg.BinaryRelevance().fit, BLOCKS, Y),
        partial(lg.BinaryRelevance().fit, X, da.from_array(Y)),
        partial(lg.BinaryRelevance().fit, X, Y, da.ones(120)),
        partial(lg.LabelGraphClassifier().fit, PARTS, Y),
        partial(model.posterior, BLOCKS),
        partial(model.potentials, BLOCKS),
        partial(model.score, BLOCKS, Y),
        partial(model.predict, X, evidence=da.from_array(EVIDENCE)),
        partial(lg.compare_models, [model], BLOCKS, Y),
    ]:
        with pytest.raises(TypeError, match=r"is a Dask collection.*compute\(\)"):
            call()


def test_prediction_survives_the_death_of_a_worker(model, client, tmp_path):
    marker, tester = tmp_path / "died", os.getpid()

    def fatal_map(posterior):
        assert os.getpid() != tester
        die_once(marker)
        return posterior.map()

    assert_same(model.predict(BLOCKS.rechunk((10, 6)), decision=fatal_map), model.predict(X))
    assert marker.exists()


def test_an_array_larger_than_the_memory_of_all_workers(client):
    def block(number):
        return np.tile(np.random.default_rng(number).normal(size=(16, 2048)), (128, 1))

    model = lg.BinaryRelevance().fit(block(99)[:16], Y[:16])
    parts = [da.from_delayed(dask.delayed(block)(n), (2048, 2048), float) for n in range(80)]
    large, workers = da.concatenate(parts), client.run(os.getpid)
    assert large.nbytes > len(workers) * MEMORY_LIMIT
    expected = np.vstack([np.tile(model.predict(block(n)[:16]), (128, 1)) for n in range(80)])
    assert_same(model.predict(large), expected)
    assert client.run(os.getpid) == workers  # none was restarted for taking too much
