"""Input past a limit is refused, and wide input fits, in a child process with little memory."""

import json
import os
import subprocess
import sys
from functools import cache, partial
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone

import labelgraph as lg
from labelgraph._base.limits import MEMORY_VARIABLE
from labelgraph.graph.label_order import learned_order
from tests.learners.estimators import CLASSES, make, small_data

CAP = 4 * 2**30
MILLION, HASHED = 10**6, 5 * 10**6


@cache
def scattered(n_rows, width, a_row):
    """Return ones in a few columns of each row, which cover the columns as far as they can."""
    columns = np.resize(np.random.default_rng(width).permutation(width), n_rows * a_row)
    parts = np.ones(len(columns)), columns, np.arange(n_rows + 1) * a_row
    return sparse.csr_array(parts, (n_rows, width))


@cache
def own_sets(n_rows, n_labels):
    return np.random.default_rng(0).integers(2, size=(n_rows, n_labels), dtype=np.int8)


def fitting(model, n_rows, n_features, n_labels, labels=None, a_row=2):
    def job():
        Y = labels(n_rows, n_labels) if labels else scattered(n_rows, n_labels, 2)
        X = scattered(n_rows, n_features, a_row)
        return clone(model).fit(X, Y).predict(X[:2])

    return job


def on_labels(function, n_rows, n_labels):
    return lambda: function(scattered(n_rows, n_labels, 2))


def predicting(method, n_rows, n_labels):
    model = lg.BinaryRelevance().fit(scattered(10, 5, 2), scattered(10, n_labels, 2))
    return getattr(model, method)(scattered(n_rows, 5, 2))


def on_a_chain(n_rows, n_labels, engine="auto"):
    unary, weights = np.zeros((n_rows, n_labels)), np.ones(n_labels - 1)
    return lg.infer(lg.Potentials.pairwise(lg.LabelGraph.chain(n_labels), unary, weights), engine)


def splitting_names():
    tags = [[f"tag{row % 50_000}"] for row in range(100_000)]
    return lg.train_test_split(tags, tags)


BR, FEWER_LABELS = "BinaryRelevance", "labels at a time"
MANY_LABELS = 50, 5, 50_000
PAIRED = [lg.ClassifierChain, lg.ProbabilisticClassifierChain, lg.EnsembleClassifierChain, lg.CHF]
PAIRED += [lg.IBLR, lg.CRF, lg.MLCRF, lg.MMOC, lg.LabelPowerset, lg.RAkEL]
LINEAR = [lg.BinaryRelevance, lg.ClassifierChain, lg.CHF, lg.CRF, lg.RankSVM, lg.MLTSVM]
TALL = [lg.CHF, lg.CRF, lg.MLCRF, lg.MMOC, lg.RankSVM]
KERNELS = [lg.RankSVM, lg.MLTSVM, lg.StructuralTwinSVM]
STRUCTURES = [lg.cooccurrence, lg.LabelGraph.chow_liu, lg.LabelGraph.bounded_treewidth]

#: Each job, and what its refusal must name.
REFUSED = {
    **{f"{cls.__name__}, many labels": (fitting(cls(), *MANY_LABELS), BR) for cls in PAIRED},
    **{
        f"{cls.__name__}, many weights": (fitting(cls(), 50, HASHED, 1000), FEWER_LABELS)
        for cls in LINEAR
    },
    **{f"{cls.__name__}, many cells": (fitting(cls(), MILLION, 5, 200), BR) for cls in TALL},
    **{
        f"{cls.__name__}, kernel": (fitting(cls(kernel="rbf"), 100_000, 5, 4), 'kernel="linear"')
        for cls in KERNELS
    },
    **{
        f"{cls.__name__}, many rows": (fitting(cls(), MILLION, 5, 4), BR)
        for cls in (lg.MLkNN, lg.IBLR, lg.StructuralTwinSVM, lg.HierarchyForest)
    },
    **{
        f"{cls.__name__}, many inputs": (fitting(cls(), 100, 2 * MILLION, 4, a_row=15_000), BR)
        for cls in (lg.BPMLL, lg.MLCRF)
    },
    **{
        function.__name__: (on_labels(function, 50, 50_000), BR)
        for function in (*STRUCTURES, learned_order)
    },
    "the default with a graph, many cells": (
        fitting(lg.LabelGraphClassifier(graph="tree"), MILLION, 5, 200),
        BR,
    ),
    "wide beam": (lambda: on_a_chain(1, 40, lg.Beam(10**9)).map(), "a smaller width"),
    "many best sets": (lambda: on_a_chain(1, 40).top_k(10**7), "sample(m)"),
    "many samples": (lambda: on_a_chain(1, 40).sample(10**9), "a smaller k or m"),
    "many pairs": (lambda: on_a_chain(20_000, 200).pair_marginals(), "fewer rows"),
    "sparse Y": (fitting(lg.BinaryRelevance(), MILLION, 5, 50_000), FEWER_LABELS),
    "twin SVM, square X": (fitting(lg.MLTSVM(), 100_000, 100_000, 4), "fewer features"),
    "pairs in each row": (fitting(lg.RankSVM(), 1000, 5, 3000, own_sets), BR),
    "a set for each row": (fitting(lg.LabelPowerset(), 20_000, 5, 40, own_sets), "RAkEL"),
    "large subsets": (fitting(lg.RAkEL(k=500), 50, 5, 1000), "smaller k"),
    "many neighbours": (fitting(lg.MLkNN(50_000), 100_000, 5, 4), "smaller k"),
    "many chains": (fitting(lg.EnsembleClassifierChain(n_chains=10**5), 100, 5, 50), BR),
    "full field": (fitting(lg.CRF("full"), 50, 5, 6000), 'graph="chain"'),
    "full graph": (partial(lg.LabelGraph.full, 50_000), "LabelGraph.chain"),
    "couplings on x": (
        fitting(lg.CRF("full", couplings_depend_on_x=True), 10_000, 5, 200),
        "a sparser graph",
    ),
    "CRFsuite": (fitting(lg.MLCRF(backend="crfsuite"), 1000, 5, 200), 'backend="native"'),
    "a large prediction": (partial(predicting, "predict", MILLION, 5000), "fewer rows"),
    "many potentials": (partial(predicting, "posterior", MILLION, 5000), "predict"),
    "a fold for each row": (
        on_labels(lambda Y: list(lg.MultilabelStratifiedKFold(50_000).split(Y, Y)), 50_000, 50_000),
        "fewer folds",
    ),
}

ACCEPTED = {
    **{f"{cls.__name__}, wide": fitting(make(cls), 120, HASHED, 3) for cls in CLASSES},
    "BinaryRelevance, many labels": fitting(lg.BinaryRelevance(), *MANY_LABELS),
    "the default, many labels": fitting(lg.LabelGraphClassifier(), *MANY_LABELS),
    "BinaryRelevance, many rows": fitting(lg.BinaryRelevance(), MILLION, 5, 4),
    "BinaryRelevance, square X": fitting(lg.BinaryRelevance(), 100_000, 100_000, 4),
    "linear kernel": fitting(lg.RankSVM(max_iter=1), 100_000, 5, 4),
    "RAkEL, a set for each row": fitting(lg.RAkEL(disjoint=True), 20_000, 5, 40, own_sets),
    "chain field": fitting(lg.CRF("chain", max_iter=1), 50, 5, 6000),
    "cooccurrence of a sparse Y": on_labels(lg.cooccurrence, MILLION, 2000),
    "splitting a sparse Y": on_labels(lambda Y: lg.train_test_split(Y, Y), 100_000, 50_000),
    "splitting names": splitting_names,
}


def run_under_the_cap():
    import resource

    resource.setrlimit(resource.RLIMIT_AS, (CAP, CAP))
    outcomes = {}
    for name, job in [*((name, job) for name, (job, _) in REFUSED.items()), *ACCEPTED.items()]:
        try:
            job()
            outcomes[name] = "done"
        except (ValueError, MemoryError) as error:
            outcomes[name] = f"{type(error).__name__}: {error}"
    print(json.dumps(outcomes))


@pytest.fixture(scope="module")
def outcomes():
    if sys.platform != "linux":
        pytest.skip("only Linux enforces a cap on the address space")
    code = f"from {__name__} import run_under_the_cap; run_under_the_cap()"
    one_thread = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}  # each reserves addresses
    child = subprocess.run(
        [sys.executable, "-W", "ignore", "-c", code],
        cwd=Path(__file__).parents[1],
        env=os.environ | one_thread,
        capture_output=True,
        text=True,
        check=False,
    )
    assert child.returncode == 0, child.stderr
    return json.loads(child.stdout)


def test_large_jobs_fit_or_are_refused_with_the_limit_and_an_alternative(outcomes):
    """One test, since each worker that needs the outcomes would compute them again."""
    assert {name: outcomes[name] for name in ACCEPTED} == dict.fromkeys(ACCEPTED, "done")
    for name, (_, alternative) in REFUSED.items():
        problem, _, advice = outcomes[name].partition(". Use ")
        assert (
            problem.startswith(("ValueError", "LimitError")) and "past the limit of" in problem
        ), name
        assert alternative in advice, name
        if name.endswith("many labels") or name == "sparse Y":
            assert "LabelGraphClassifier" in advice, name


def test_the_limit_can_be_set_and_the_advice_keeps_to_it(monkeypatch):
    X, Y = small_data(120, 8)
    monkeypatch.setenv(MEMORY_VARIABLE, str(3000 / 2**30))
    with pytest.raises(ValueError, match=r"CRF on 120 rows.* at most 5 labels at a time"):
        lg.CRF().fit(X, Y)
    with pytest.raises(ValueError, match="past the limit"):
        lg.BinaryRelevance().fit(X, Y[:, :6])
    assert lg.BinaryRelevance().fit(X, Y[:, :5]).coef_.shape == (5, 5)
    monkeypatch.setenv(MEMORY_VARIABLE, "lots")
    with pytest.raises(ValueError, match=f"{MEMORY_VARIABLE} must be a number"):
        lg.BinaryRelevance().fit(X, Y)


@pytest.mark.parametrize("cls", [*LINEAR, lg.MMOC])
def test_empty_columns_change_nothing(cls):
    X, Y = small_data()
    wide = sparse.csr_array(np.insert(X, np.repeat([0, 2, 5], 700), 0, axis=1))
    narrow = make(cls).fit(sparse.csr_array(X), Y).predict_proba(X)
    np.testing.assert_allclose(make(cls).fit(wide, Y).predict_proba(wide), narrow, atol=1e-4)
