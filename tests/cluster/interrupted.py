"""Work that would take hours, for a child process. It says "ready" once nothing compiles."""

import sys
import time

import numpy as np
from sklearn.dummy import DummyClassifier

import labelgraph as lg
from tests.cluster.probes import X, Y


def ready():
    print("ready", flush=True)


class Endless(DummyClassifier):
    def fit(self, X, y):
        ready()
        while True:
            time.perf_counter()


def fit(model):
    ready()
    model.set_params(max_epochs=10**9, patience=10**9).fit(X, 1 - Y)


def predict(model):
    model.predict_proba(X[:4], engine=lg.Gibbs(10))
    rows = np.tile(X, (4000, 1))
    ready()
    model.predict_proba(rows, engine=lg.Gibbs(100_000))


def compare(model):
    lg.compare_models([Endless()], X, Y, cv=4, n_jobs=2)


def main(work):
    model = lg.MLCRF(max_epochs=2, n_jobs=2).fit(X, Y)
    before = model.predict_proba(X)
    try:
        globals()[work](model)
    except KeyboardInterrupt:
        print("whole" if np.array_equal(model.predict_proba(X), before) else "changed")


if __name__ == "__main__":
    main(sys.argv[1])
