import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.frozen import FrozenEstimator
from sklearn.gaussian_process import GaussianProcessClassifier, kernels
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import chi2_kernel
from sklearn.model_selection import TunedThresholdClassifierCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer
from sklearn.svm import SVC

import labelgraph as lg
from tests.persistence.test_model_files import X, Y, assert_survives


@pytest.mark.parametrize("package", ["lightgbm", "xgboost"])
def test_a_booster_survives_if_it_is_trusted(package, tmp_path):
    module, path = pytest.importorskip(package), tmp_path / "model.lg"
    if package == "lightgbm":
        inner = module.LGBMClassifier(n_estimators=4, min_child_samples=2, n_jobs=1, verbose=-1)
    else:
        inner = module.XGBClassifier(n_estimators=4, n_jobs=1)
    table = pd.DataFrame(X).add_prefix("x").assign(size=pd.Categorical(np.where(Y[:, 0], "s", "l")))
    table = table if package == "lightgbm" else table.drop(columns="size")
    model = lg.ClassifierChain(inner).fit(table, Y)
    assert np.ptp(model.predict_proba(table), axis=0).min() > 0.1
    assert_survives(model, table, path, trusted=[type(inner)])
    with pytest.raises(lg.ModelFileError, match=type(inner).__name__):
        lg.load(path)


def test_a_booster_keeps_its_early_stop_and_needs_trust_by_itself(tmp_path):
    lightgbm, path = pytest.importorskip("lightgbm"), tmp_path / "model.lg"
    settings = {"objective": "binary", "min_data": 2, "num_threads": 1, "verbose": -1}
    model = lg.CRF()
    model.booster = lightgbm.train(settings, lightgbm.Dataset(X, Y[:, 0]), 6)
    model.booster.best_iteration = 2
    lg.save(model, path, trusted=[lightgbm.Booster])
    loaded = lg.load(path, trusted=[lightgbm.Booster]).booster
    for rounds in None, 6:
        expected = model.booster.predict(X, num_iteration=rounds)
        assert np.array_equal(loaded.predict(X, num_iteration=rounds), expected)
    with pytest.raises(lg.ModelFileError, match="a booster of lightgbm"):
        lg.load(path)


@pytest.mark.parametrize(
    "inner",
    [
        GaussianProcessClassifier(kernels.Matern() + kernels.DotProduct() ** 2, optimizer=None),
        KNeighborsClassifier(p=3),
        KNeighborsClassifier(metric="canberra", algorithm="ball_tree"),
        TunedThresholdClassifierCV(LogisticRegression(), cv=2, thresholds=3),
        make_pipeline(SplineTransformer(), LogisticRegression()),
        SVC(kernel=chi2_kernel),
    ],
    ids=["kernels", "minkowski", "canberra", "threshold", "splines", "pairwise"],
)
def test_the_parts_of_scikit_learn_need_no_trust(inner, tmp_path):
    with warnings.catch_warnings(action="ignore"):
        model = lg.BinaryRelevance(inner).fit(abs(X), Y[:, :1])
    assert_survives(model, abs(X), tmp_path / "model.lg")


def test_a_frozen_model_survives(tmp_path):
    model = lg.CRF(unary=FrozenEstimator(KNeighborsClassifier().fit(X, Y))).fit(X, Y)
    assert_survives(model, X, tmp_path / "model.lg")


def test_requests_for_metadata_survive(tmp_path):
    with config_context(enable_metadata_routing=True):
        lg.save(lg.CRF().set_fit_request(sample_weight="w"), tmp_path / "model.lg")
        routing = lg.load(tmp_path / "model.lg").get_metadata_routing()
    assert routing.fit.requests == {"sample_weight": "w"}


class Connected(LogisticRegression):
    """Leaves a handle out of its state, as the wrappers of native libraries do."""

    def fit(self, X, y):
        self.handle_ = object()
        return super().fit(X, y)

    def __getstate__(self):
        state = dict(vars(self))
        del state["handle_"]
        return state


def test_a_class_whose_empty_instance_has_no_state(tmp_path):
    model, path = Connected().fit(X, Y[:, 0]), tmp_path / "model.lg"
    assert_survives(model, X, path, trusted=[Connected])
    with pytest.raises(lg.ModelFileError, match="Connected"):
        lg.load(path)
