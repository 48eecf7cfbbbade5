"""Untuned multi-label classifiers. Each gives the test rows' sets and its scores for each label."""

import warnings

import numpy as np
from scipy import sparse
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC


def _svm(X):
    return LinearSVC(random_state=0) if sparse.issparse(X) else SVC()


def svm_for_each_label(X, Y, queries):
    model = MultiOutputClassifier(_svm(X)).fit(X, Y)
    scores = np.column_stack([link.decision_function(queries) for link in model.estimators_])
    return scores > 0, scores


def svm_chain(X, Y, queries):
    scores = ClassifierChain(_svm(X)).fit(X, Y).decision_function(queries)
    return scores > 0, scores


def svm_powerset(X, Y, queries):
    sets, classes = np.unique(Y, axis=0, return_inverse=True)
    chosen = sets[_svm(X).fit(X, classes).predict(queries)]
    return chosen, chosen


def extra_trees(X, Y, queries):
    scores = np.array(ExtraTreesClassifier(random_state=0).fit(X, Y).predict_proba(queries))[
        ..., 1
    ].T
    return scores > 0.5, scores


def lightgbm(X, Y, queries):
    from lightgbm import LGBMClassifier

    model = MultiOutputClassifier(LGBMClassifier(n_jobs=1, verbose=-1)).fit(X, Y)
    scores = np.array(model.predict_proba(queries))[..., 1].T
    return scores > 0.5, scores


def boomer(X, Y, queries):
    from mlrl.boosting import BoomerClassifier

    model = BoomerClassifier(random_state=1).fit(X, Y)
    return model.predict(queries), model.predict(queries, predict_scores=True)


def predictions(peer, tasks):
    """For each (X, Y, queries), return the sets and the scores. Dense features are standardised."""
    warnings.simplefilter("ignore")

    def predict(X, Y, queries):
        if not sparse.issparse(X):
            X, queries = map(StandardScaler().fit(X).transform, (X, queries))
        varies = np.ptp(Y, axis=0) > 0
        sets = np.tile(Y[:1], (queries.shape[0], 1))
        scores = np.where(sets, 1e9, -1e9)
        sets[:, varies], scores[:, varies] = globals()[peer](X, Y[:, varies].astype(int), queries)
        return sets, scores

    return lambda: [predict(*task) for task in tasks]
