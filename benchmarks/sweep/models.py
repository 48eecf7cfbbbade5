"""Estimators, and the engines, queries and decision rules on their potentials."""

from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import product
from typing import Any

from sklearn.base import clone
from sklearn.tree import DecisionTreeClassifier

import labelgraph as lg
from benchmarks.sweep.measuring import TRAINING_ROWS, Job, Work
from benchmarks.sweep.workloads import (
    N_TRAINING,
    WORKLOADS,
    Workload,
    generate,
    matrix_product,
    workload,
)
from labelgraph.decisions.dispatch import DECISIONS
from labelgraph.inference.queries import QUERIES
from labelgraph.inference.registry import ENGINES

TREE = DecisionTreeClassifier(max_depth=5)
_CLASSES = [
    each
    for each in (getattr(lg, name) for name in lg.__all__)
    if isinstance(each, type) and lg.LabelGraphEstimator in each.__mro__[1:]
]
ESTIMATORS = {kind.__name__: kind() for kind in _CLASSES}
ESTIMATORS |= {
    f"{name}(tree)": clone(model).set_params(estimator=TREE)
    for name, model in ESTIMATORS.items()
    if "estimator" in model.get_params()
}
ESTIMATORS |= {"CRF(full)": lg.CRF("full"), "CRF(unary=tree)": lg.CRF(unary=TREE)}

#: One model for each kind of potentials, on data where the choice of engine matters.
POSTERIORS = [
    ("CRF(full)", "dense, 6 labels"),
    ("ProbabilisticClassifierChain", "dense, 6 labels"),
    ("ProbabilisticClassifierChain", "dense, 30 labels"),
    ("ProbabilisticClassifierChain(tree)", "dense, 30 labels"),
    ("LabelPowerset", "dense, 30 labels"),
    ("LabelGraphClassifier", "dense, 30 labels"),
    ("CRF", "sparse, 100 labels"),
    ("CRF(full)", "sparse, 100 labels"),
    ("BinaryRelevance", "delicious, 983 labels"),
    ("ProbabilisticClassifierChain", "delicious, 983 labels"),
    ("CRF", "delicious, 983 labels"),
]
RULES = [*DECISIONS, lg.Threshold(0.3), lg.TopLabels(3)]
_ARGUMENTS = {"top_k": (5,), "sample": (10,)}
_CONDITIONS = {False: "", True: ", conditioned"}


@lru_cache(maxsize=1)
def _fit_once(name: str, data: str) -> Any:
    try:
        return clone(ESTIMATORS[name]).fit(*workload(data).training(N_TRAINING))
    except (TimeoutError, ValueError) as failure:
        return failure


def fitted(name: str, data: str) -> Any:
    """Return a fitted model. A fit that failed is not tried again for each of its jobs."""
    if isinstance(model := _fit_once(name, data), Exception):
        raise model
    return model


def _fit(name: str, data: Workload, n_rows: int) -> Work:
    return partial(clone(ESTIMATORS[name]).fit, *data.training(n_rows))


def _call(name: str, data: str, method: str, given: bool, n_rows: int, **keywords: Any) -> Work:
    keywords |= workload(data).conditions(given)
    return partial(getattr(fitted(name, data), method), workload(data).unseen(n_rows), **keywords)


def _query(name: str, data: str, engine: str, query: str, given: bool, n_rows: int) -> Work:
    chosen = lg.ILP(max_seconds=2) if engine == "ilp" else engine  # no alarm reaches its solver
    posterior = _call(name, data, "posterior", given, n_rows, engine=chosen)()
    # A new posterior each time, since one keeps its log Z.
    return lambda: getattr(posterior.with_potentials(posterior.potentials), query)(
        *_ARGUMENTS.get(query, ())
    )


def estimator_jobs() -> Iterator[Job]:
    wider = {"features": generate(N_TRAINING, 500, 6), "labels": generate(N_TRAINING, 50, 60)}
    for place, data in enumerate(WORKLOADS):
        yardstick = matrix_product(data)
        for name in ESTIMATORS:
            tenfold = {what: partial(_fit, name, each) for what, each in wider.items()}
            fit = partial(_fit, name, workload(data))
            yield Job("fit", name, data, fit, yardstick, TRAINING_ROWS, None if place else tenfold)
            for method, given in product(("predict", "predict_proba"), _CONDITIONS):
                call = partial(_call, name, data, method, given)
                yield Job(method, name + _CONDITIONS[given], data, call, yardstick)


def inference_jobs() -> Iterator[Job]:
    for (name, data), given in product(POSTERIORS, _CONDITIONS):
        model, yardstick = name + _CONDITIONS[given], matrix_product(data)
        for rule in RULES:
            call = partial(_call, name, data, "predict", given, decision=rule)
            yield Job("decision", f"{rule} on {model}", data, call, yardstick)
        for engine, query in product(["auto", *ENGINES], QUERIES):
            if engine == "auto" or ENGINES[engine]().answers(query):
                ask = partial(_query, name, data, engine, query, given)
                part = "query" if engine == "auto" else "engine"
                yield Job(part, f"{query} by {engine} on {model}", data, ask, yardstick)
