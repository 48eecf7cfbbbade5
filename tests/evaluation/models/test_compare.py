from concurrent.futures.process import BrokenProcessPool

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import FitFailedWarning
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import GroupKFold, KFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier

from labelgraph import BinaryRelevance, Excludes, MultilabelStratifiedKFold, compare_models
from labelgraph.evaluation.models import run_folds as trials

X = np.random.default_rng(0).normal(size=(60, 3))
Y = (X + np.random.default_rng(1).normal(size=(60, 3)) > 0).astype(int)
TREE = DecisionTreeClassifier(max_depth=2, random_state=0)


class Counted(DummyClassifier):
    """Counts its fits, and raises ``error`` once there have been ``limit`` of them."""

    fits, limit, error = 0, np.inf, KeyboardInterrupt

    def fit(self, X, y):
        if Counted.fits >= Counted.limit:
            raise Counted.error
        Counted.fits += 1
        return super().fit(X, y)


@pytest.fixture
def fits_of(monkeypatch, tmp_path):
    """Return a function that runs a cached comparison and tells how many fits it took."""
    monkeypatch.setattr(Counted, "limit", np.inf)

    def run(model=None, X=X, Y=Y, cv=2, metrics="micro_f1", **options):
        Counted.fits = 0
        compare_models([model or Counted()], X, Y, cv, metrics=metrics, cache=tmp_path, **options)
        return Counted.fits

    return run


def test_each_fold_matches_scikit_learns_cross_validation():
    models = {"BR": BinaryRelevance(), "tree": TREE}
    result = compare_models(models, X, sparse.csr_array(Y), cv=3)
    for name, model in models.items():
        scores = cross_val_score(model, X, Y, cv=MultilabelStratifiedKFold(3), scoring="f1_micro")
        assert result.folds.query("model == @name")["micro_f1"].tolist() == pytest.approx(scores)
        assert result.means.loc[name, "micro_f1"] == pytest.approx(scores.mean())
        assert result.spread.loc[name, "micro_f1"] == pytest.approx(scores.std(ddof=1))
    assert (result.means[["fit_time", "predict_time"]] > 0).all(axis=None)
    assert not hasattr(TREE, "tree_")


def test_models_share_the_folds_of_an_unseeded_splitter(capsys):
    result = compare_models([TREE, TREE], X, Y, KFold(3, shuffle=True), verbose=True)
    assert result.means.index.tolist() == ["DecisionTreeClassifier", "DecisionTreeClassifier 2"]
    assert (result.t_tests()["difference"] == 0).all()
    assert "6/6" in capsys.readouterr().err


def test_texts_and_label_names_reach_a_pipeline():
    texts, tags = ["red sky", "blue sea", "red sea"] * 4, [["red"], ["sea"], ["red", "sea"]] * 4
    models = [
        make_pipeline(CountVectorizer(), BinaryRelevance(C=100, constraints=rules))
        for rules in (None, [Excludes("red", "sea")])
    ]
    means = compare_models(models, texts, tags, cv=2, metrics="all").means
    assert means["subset_accuracy"].tolist() == pytest.approx([1, 2 / 3])
    assert np.isfinite(means["joint_log_loss"]).tolist() == [True, False]


@pytest.mark.parametrize("form", ["array", "noisy", "frame", "grouped"])
def test_copies_stay_in_one_fold(form):
    random = np.random.default_rng(0)
    rows = random.permutation(np.arange(100).repeat(3))
    features, noise = random.normal(size=(100, 8))[rows], random.integers(2, size=(100, 3))[rows]
    features += 0.02 * random.normal(size=features.shape) * (form == "noisy")
    features = pd.DataFrame(features) if form == "frame" else features
    groups = np.where(rows < 50, rows // 2, 100 + np.arange(300)) if form == "grouped" else None

    def accuracy(cv):
        result = compare_models([KNeighborsClassifier(1)], features, noise, cv, groups=groups)
        return result.means["subset_accuracy"].item()

    assert accuracy(3) < 0.25 and accuracy(MultilabelStratifiedKFold(3)) > 0.4


def test_several_data_sets_are_compared_each_as_if_alone():
    groups, models = np.arange(60) // 6, {"prior": DummyClassifier(), "tree": TREE}
    datasets = {"z": (X, Y, groups), "a": (pd.DataFrame(X), Y[:, :1], groups)}
    result = compare_models(models, datasets, cv=GroupKFold(2), metrics="micro_f1")
    alone = compare_models(models, X, Y, GroupKFold(2), groups=groups, metrics="micro_f1")
    assert result.means.loc["z", "micro_f1"].tolist() == alone.means["micro_f1"].tolist()
    assert result.ranking().mean_ranks.to_dict() == {"tree": 1, "prior": 2}


def test_a_failure_is_reported_and_the_rest_are_kept():
    models = {"tree": TREE, "broken": DecisionTreeClassifier(max_depth=-1)}
    with pytest.warns(FitFailedWarning, match="broken failed on 2 folds.*max_depth"):
        result = compare_models(models, X, Y, cv=2)
    assert result.failures["model"].tolist() == ["broken", "broken"]
    assert result.means["micro_f1"].notna().tolist() == [True, False]
    assert "| broken | failed |" in result.to_markdown()


def test_processes_give_the_same_scores():
    model = make_pipeline(FunctionTransformer(lambda X: X**2), TREE)
    serial, parallel = (compare_models([model], X, Y, cv=4, n_jobs=n_jobs) for n_jobs in (1, 2))
    assert parallel.folds[parallel.metrics].equals(serial.folds[serial.metrics])


def test_a_model_that_breaks_the_pool_loses_only_its_own_folds(monkeypatch):
    def attempt(trial, data, memory, original=trials._attempt):
        if trial.model_name == "crash":
            raise BrokenProcessPool
        return original(trial, data, memory)

    monkeypatch.setattr(trials, "_attempt", attempt)
    with pytest.warns(FitFailedWarning, match="crash failed on 2 folds.*BrokenProcessPool"):
        result = compare_models({"before": TREE, "crash": TREE, "after": TREE}, X, Y, cv=2)
    assert result.means["micro_f1"].notna().tolist() == [True, False, True]


def test_an_interrupted_run_resumes(fits_of):
    Counted.limit = 3
    with pytest.raises(KeyboardInterrupt):
        fits_of(cv=5)
    Counted.limit = np.inf
    assert [fits_of(cv=5), fits_of(cv=5)] == [2, 0]


def test_a_failed_fold_is_tried_again(fits_of, monkeypatch):
    monkeypatch.setattr(Counted, "error", MemoryError)
    Counted.limit = 1
    with pytest.warns(FitFailedWarning, match="MemoryError"):
        fits_of()
    Counted.limit = np.inf
    assert fits_of() == 1


def test_no_fold_is_reused_after_any_change(fits_of):
    assert [fits_of(), fits_of(X=X.copy())] == [2, 0]
    features = sparse.csr_array(X)
    assert [fits_of(X=features), fits_of(X=features), fits_of(X=2 * features)] == [2, 0, 2]
    assert fits_of(X=np.where(X.max() == X, 0, X)) == 2
    assert [fits_of(cv=KFold(2)), fits_of(cv=KFold(2), Y=1 - Y)] == [2, 2]
    assert fits_of(Counted(strategy="most_frequent")) == 2
    assert fits_of(random_state=1) == 2
    assert fits_of(metrics="jaccard") == 2


def test_a_model_with_a_lambda_is_never_cached(fits_of):
    model = make_pipeline(FunctionTransformer(lambda X: X), Counted())
    assert [fits_of(model), fits_of(model)] == [2, 2]


def test_a_cached_fold_repeats_its_warnings(fits_of):
    model = make_pipeline(FunctionTransformer(np.log), Counted())
    for expected in 2, 0:
        with pytest.warns(UserWarning, match="Counted warned on 2 folds.*invalid value"):
            assert fits_of(model) == expected


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (([], X, Y), {}, "one or more estimators"),
        ((TREE, X, Y), {}, "list or a dict"),
        (([TREE], X), {}, "Give X and Y"),
        (([TREE], X[:9], Y), {}, "inconsistent"),
        (([TREE], X, Y), {"baseline": "tree"}, "baseline must be one of"),
        (([TREE], X, Y), {"metrics": ["f1"]}, "micro_f1"),
        (([TREE], X, Y), {"cv": []}, "no folds"),
    ],
)
def test_bad_input_is_refused(arguments, options, message):
    with pytest.raises(ValueError, match=message):
        compare_models(*arguments, **options)
