"""The first learners on real sets, tested on every third row."""

import numpy as np
import pytest
from sklearn.metrics import f1_score

from labelgraph import CRF, BinaryRelevance, ClassifierChain, ProbabilisticClassifierChain

#: Well below what a logistic regression for each label reaches, and far above guessing.
LEAST_MICRO_F1 = {"emotions": 0.55, "scene": 0.62, "yeast": 0.56, "enron": 0.48, "bibtex": 0.35}


def split(X, Y):
    test = np.arange(len(Y)) % 3 == 0
    return X[~test], Y[~test], X[test], Y[test]


@pytest.mark.parametrize("name", LEAST_MICRO_F1)
@pytest.mark.parametrize(
    "cls", [BinaryRelevance, ClassifierChain, ProbabilisticClassifierChain, CRF]
)
def test_fits_and_decodes(real_set, cls, name):
    X_train, Y_train, X_test, Y_test = split(*real_set(name))
    model = cls().fit(X_train, Y_train)
    assert f1_score(Y_test, model.predict(X_test), average="micro") > LEAST_MICRO_F1[name]
    assert model.posterior(X_test).is_exact("map") == (cls is not ClassifierChain)
    assert model.predict_proba(X_test[:50])[Y_test[:50] == 1].mean() > 0.2


@pytest.mark.filterwarnings("ignore::labelgraph.ApproximationWarning")
def test_a_full_crf_on_bibtex(real_set):
    X_train, Y_train, X_test, Y_test = split(*real_set("bibtex"))
    model = CRF(graph="full").fit(X_train, Y_train)
    assert model.objective_ == "pseudolikelihood"
    assert f1_score(Y_test[:500], model.predict(X_test[:500]), average="micro") > 0.35
