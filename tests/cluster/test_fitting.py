"""Fits under joblib's Dask back end, on worker processes."""

import os
import time
from functools import partial

import numpy as np
import pytest
from distributed import KilledWorker, get_task_stream
from scipy import sparse
from sklearn import config_context, get_config
from sklearn.base import clone
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_validate

import labelgraph as lg
from labelgraph._base.parallel.jobs import run_jobs
from tests.cluster.probes import WIDE, Mortal, Parcel, Witness, X, Y, until

WRAPPED = LogisticRegression()
CASES = {
    "label blocks": (lg.BinaryRelevance(C="cv"), X, WIDE),
    "chain blocks": (lg.ClassifierChain(), sparse.csr_array(X), WIDE),
    "softmax batches": (lg.RAkEL(n_subsets=50), X, WIDE),
    "wrapped labels": (lg.ClassifierChain(WRAPPED), X, Y),
    "wrapped subsets": (lg.RAkEL(WRAPPED), X, Y),
    "chains": (lg.EnsembleClassifierChain(n_chains=3), X, Y),
    "nodes": (lg.HierarchyForest(n_hierarchies=2, n_estimators=4), X, Y),
    "cross-fitting": (lg.CRF(unary=WRAPPED), X, Y),
    "network folds": (lg.MLCRF(max_epochs=3), X, Y),
    "ranker folds": (lg.RankSVM(), X, Y),
}


@pytest.mark.parametrize("case", CASES)
def test_the_workers_fit_the_very_same_model(case, client, on_cluster):
    model, features, labels = CASES[case]
    here = clone(model).fit(features, labels)
    with on_cluster(), get_task_stream(client) as stream:
        there = clone(model).fit(features, labels)
    assert sum("labelgraph_job" in task["key"] for task in stream.data) >= 2
    assert np.array_equal(there.potentials(X).unary, here.potentials(X).unary)
    assert np.array_equal(there.predict_proba(X[:5]), here.predict_proba(X[:5]))


def test_labels_go_to_the_workers_unless_n_jobs_is_one(client, on_cluster):
    with on_cluster():
        spread, kept = (lg.BinaryRelevance(Witness(), n_jobs=n).fit(X, Y) for n in (None, 1))
    assert {link.process_ for link in spread.estimators_} <= set(client.run(os.getpid).values())
    assert {link.process_ for link in kept.estimators_} == {os.getpid()}


def test_folds_of_cross_validate_stay_on_one_core_of_their_worker(client, on_cluster):
    model = lg.BinaryRelevance(Witness(), n_jobs=-1)
    with on_cluster():
        there = cross_validate(model, X, Y, cv=3, return_estimator=True)
    here = cross_validate(lg.BinaryRelevance(WRAPPED), X, Y, cv=3)
    assert there["test_score"].tolist() == here["test_score"].tolist()
    for fold in there["estimator"]:
        (process,) = {link.process_ for link in fold.estimators_}
        assert process in client.run(os.getpid).values()
        assert {(link.cores_, link.blas_threads_) for link in fold.estimators_} == {(1, 1)}


def test_a_shared_argument_is_sent_once_however_many_jobs_use_it(on_cluster):
    def times_sent(n_jobs):
        Parcel.sent, parcel = 0, Parcel()
        with on_cluster():
            assert all(run_jobs([partial(isinstance, parcel, Parcel) for _ in range(n_jobs)], None))
        return Parcel.sent

    assert 0 < times_sent(20) == times_sent(2)


def test_scikit_learns_settings_reach_the_workers(on_cluster):
    with on_cluster(), config_context(working_memory=7):
        settings = run_jobs([partial(get_config)] * 2, None)
    assert [each["working_memory"] for each in settings] == [7, 7]


def test_an_error_comes_back(on_cluster):
    with on_cluster(), pytest.raises(ValueError, match="'C' parameter"):
        lg.BinaryRelevance(LogisticRegression(C=-1)).fit(X, WIDE)


def test_an_interrupt_withdraws_the_waiting_jobs(client, on_cluster):
    def press_ctrl_c(position, result):
        raise KeyboardInterrupt

    jobs = [partial(time.sleep, 0.2) for _ in range(1000)]  # minutes of work
    with on_cluster(), pytest.raises(KeyboardInterrupt) as interrupt:
        run_jobs(jobs, None, then=press_ctrl_c)
    until(lambda: not client.cluster.scheduler.tasks)
    assert interrupt.traceback  # it still holds the futures, as a notebook's last error would


def test_members_survive_the_death_of_a_worker(on_cluster, tmp_path):
    model = lg.EnsembleClassifierChain(Mortal(), n_chains=6)
    expected = clone(model).fit(X, Y).predict_proba(X)
    with on_cluster():
        model.set_params(estimator__marker=str(tmp_path / "died")).fit(X, Y)
    assert (tmp_path / "died").exists()
    assert np.array_equal(model.predict_proba(X), expected)


def test_folds_survive_the_death_of_a_worker(on_cluster, tmp_path):
    def scores(marker):
        models = {"mortal": lg.BinaryRelevance(Mortal(marker)), "chain": lg.ClassifierChain()}
        result = lg.compare_models(models, X, Y, cv=3)
        return result.folds[result.metrics]

    with on_cluster():
        there = scores(str(tmp_path / "died"))
    assert (tmp_path / "died").exists()
    assert there.notna().all(axis=None) and there.equals(scores(None))


def test_a_job_that_kills_every_worker_is_an_error_and_not_a_hang(on_cluster):
    with on_cluster(), pytest.raises(KilledWorker):
        run_jobs([partial(Mortal("always").fit, X, Y)], None, isolate=True)


def test_a_model_that_cannot_be_sent_loses_only_its_own_folds(on_cluster):
    class Unsendable(lg.BinaryRelevance):
        def __getstate__(self):
            raise TypeError("stays at home")

    with on_cluster(), pytest.warns(FitFailedWarning, match="Unsendable failed on 2 folds"):
        result = lg.compare_models([Unsendable(), lg.BinaryRelevance()], X, Y, cv=2)
    assert result.means["micro_f1"].notna().tolist() == [False, True]
