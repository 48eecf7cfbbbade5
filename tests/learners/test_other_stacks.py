"""Estimators and containers of scikit-learn, polars and Arrow."""

import numpy as np
import pandas as pd
import pyarrow
import pytest
from sklearn import config_context
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.utils import estimator_checks

import labelgraph as lg
from labelgraph.labels.matrix import as_label_matrix
from tests.learners.estimators import small_data

X, Y = small_data(60, 3)
WEIGHTS = np.random.default_rng(0).integers(1, 9, 60).astype(float)
TEXTS = [
    " ".join(["it is", *np.array(["sea", "sun", "sand"])[row == 1], f"on day {at}"])
    for at, row in enumerate(Y)
]


@pytest.mark.parametrize("scaler_asks", [True, False])
def test_weights_go_to_the_steps_that_request_them(scaler_asks):
    scaled = StandardScaler().fit_transform(X, sample_weight=WEIGHTS if scaler_asks else None)
    expected = LogisticRegression().fit(scaled, Y[:, 0], WEIGHTS).predict_proba(scaled)[:, 1]
    with config_context(enable_metadata_routing=True):
        inner = make_pipeline(
            StandardScaler().set_fit_request(sample_weight=scaler_asks),
            LogisticRegression().set_fit_request(sample_weight=True),
        )
        model = lg.BinaryRelevance(inner).fit(X, Y, WEIGHTS)
    assert model.predict_proba(X)[:, 0] == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("make", [lg.LabelPowerset, lambda inner: lg.CRF(unary=inner)])
def test_routing_changes_nothing_for_steps_that_do_not_say(make):
    model = make(make_pipeline(StandardScaler(), LogisticRegression()))
    expected = model.fit(X, Y, WEIGHTS).predict_proba(X)
    with config_context(enable_metadata_routing=True):
        assert np.array_equal(model.fit(X, Y, WEIGHTS).predict_proba(X), expected)


@pytest.fixture(scope="module")
def forest_like():
    return MultiOutputClassifier(LogisticRegression()).fit(X[:30], Y[:30])


def test_a_frozen_model_and_its_list_of_probabilities_are_its_scores(forest_like):
    listed = forest_like.predict_proba(X[30:])
    matrix = np.column_stack([each[:, 1] for each in listed])
    expected = lg.CRF(unary="probabilities").fit(matrix, Y[30:], WEIGHTS[30:]).predict_proba(matrix)
    for unary, rows in (FrozenEstimator(forest_like), X[30:]), ("probabilities", listed):
        model = lg.CRF(unary=unary).fit(rows, Y[30:], WEIGHTS[30:])
        assert model.predict_proba(rows) == pytest.approx(expected)
    for metric in lg.metrics.precision_at_k, *lg.metrics.RANKING_METRICS.values():
        assert metric(Y[30:], listed) == metric(Y[30:], matrix)


@pytest.mark.parametrize("inner", [OneVsRestClassifier(LinearSVC()), Ridge(), lg.ClassifierChain()])
def test_any_fitted_model_can_be_frozen(inner):
    frozen = FrozenEstimator(inner.fit(X[:30], Y[:30]))
    for model in lg.CRF(unary=frozen), lg.LabelGraphClassifier([frozen]):
        assert (model.fit(X[30:], Y[30:]).predict(X[:30]) == Y[:30]).mean() > 0.75


def test_a_frozen_model_that_does_not_fit_the_job_is_refused(forest_like):
    with pytest.raises(ValueError, match="scores 3 labels, but Y has 2"):
        lg.CRF(unary=FrozenEstimator(forest_like)).fit(X, Y[:, :2])
    named = pd.DataFrame(Y, columns=list("abc"))
    with pytest.raises(ValueError, match="same order"):
        lg.CRF(unary=FrozenEstimator(lg.CRF().fit(X, named))).fit(X, named[list("cab")])
    with pytest.raises(TypeError, match="frozen"):
        lg.BinaryRelevance(FrozenEstimator(forest_like.estimators_[0])).fit(X, Y)


def test_texts_in_any_container_reach_a_model_of_one_text_column():
    polars = pytest.importorskip("polars")
    tags = polars.Series([[str(at) + "th" for at in np.flatnonzero(row)] for row in Y])
    model = lg.LabelGraphClassifier().fit(polars.DataFrame({"plot": TEXTS}), tags)
    expected = model.predict_proba(pd.DataFrame({"plot": TEXTS}))
    assert ((expected > 0.5) == Y).mean() > 0.95
    for container in list, np.array, pd.Series, polars.Series, pyarrow.array:
        assert np.array_equal(model.predict_proba(container(TEXTS)), expected)
    with pytest.raises(TypeError, match="collect"):
        model.predict(polars.LazyFrame({"plot": TEXTS}))


def test_polars_texts_are_fitted_split_and_compared_as_a_list_is():
    polars = pytest.importorskip("polars")
    models = [make_pipeline(lg.TableFeatures(), lg.BinaryRelevance())]
    results = []
    for texts, labels in (TEXTS, Y), (polars.Series(TEXTS), polars.DataFrame(Y)):
        train, test, Y_train, _ = lg.train_test_split(texts, labels, random_state=0)
        compared = lg.compare_models(models, texts, labels, cv=2).folds["micro_f1"]
        results.append([*models[0].fit(train, Y_train).predict_proba(test).flat, *compared])
    assert results[0] == results[1]


def test_texts_alone_do_not_stand_for_several_columns():
    features = lg.TableFeatures().fit(pd.DataFrame({"plot": TEXTS, "year": X[:, 0]}))
    with pytest.raises(ValueError, match=r"fitted on 2 columns \('plot', 'year'\)"):
        features.transform(TEXTS)


def test_table_features_are_named():
    year = np.where(X[:, 1] > 1, np.nan, X[:, 0])
    table = pd.DataFrame({"plot": TEXTS, "fixed": 1.0, "year": year}, index=range(100, 160))
    frame = lg.TableFeatures().set_output(transform="pandas").fit_transform(table)
    assert np.array_equal(frame, lg.TableFeatures().fit_transform(table).toarray())
    assert frame.index.equals(table.index)
    assert frame["year"].corr(table["year"]) == pytest.approx(1)
    assert (frame["year_missing"] > 0).equals(table["year"].isna())
    assert frame.columns[3:].str.fullmatch(r"plot_\d+").all()
    both = make_column_transformer((lg.TableFeatures(), "plot"), ("passthrough", ["fixed"]))
    assert both.fit_transform(table).shape[1] == len(both.get_feature_names_out())


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_global_output_transform_pandas,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
    ],
)
def test_table_features_pass_scikit_learns_checks_of_names(check):
    check("TableFeatures", lg.TableFeatures())


def test_masked_cells_are_unknown_whatever_lies_under_the_mask():
    mask = np.random.default_rng(0).random(Y.shape) < 0.3
    masked, with_nan = np.ma.array(Y & ~mask, mask=mask), np.where(mask, np.nan, Y)
    ours, expected = (lg.CRF().fit(X, labels) for labels in (masked, with_nan))
    assert np.array_equal(
        ours.predict_proba(X, evidence=masked), expected.predict_proba(X, evidence=with_nan)
    )
    assert np.array_equal(as_label_matrix(masked, allow_missing=True)[0] < 0, mask)
