"""Compiling ahead of time: small jobs of every kind, which leave their kernels in the cache."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.naive_bayes import GaussianNB

import labelgraph as lg
from labelgraph._base.jit import plain
from labelgraph._base.kernel_cache import writable_folder
from labelgraph._base.progress import progress
from labelgraph._base.types import Array, Matrix
from labelgraph.decisions.dispatch import DECISIONS, OWN_RULES
from labelgraph.inference import ENGINES
from labelgraph.potentials.noisy_or import noisy_or
from labelgraph.solvers.crf.batches import BatchLikelihood, BatchPseudoLikelihood
from labelgraph.solvers.crf.template import blank_potentials
from labelgraph.workflows.model_spec import estimator_classes

_N_ROWS = 120
#: Which kernels run does not depend on how long a fit goes on.
_BRIEF = {"max_epochs": 2, "n_chains": 2, "n_hierarchies": 2, "n_estimators": 2}
_RULES = [rule for rule in DECISIONS if rule not in OWN_RULES]
_QUERIES = (
    *("map", "top_k", "marginals", "pair_marginals", "size_marginals", "sample"),
    *("log_partition", "log_partition_bounds"),
)
_CONSTRAINTS = [lg.Implies(0, 1), lg.Excludes(2, 3), lg.AtLeast(1)]


def compile_kernels(default_only: bool = False, verbose: bool = False) -> Path:
    """Run the default model's jobs, and perhaps all the others. Return the cache's folder."""
    package = Path(lg.__file__).parent
    if (cache := writable_folder(package)) is None:
        raise PermissionError(
            f"Compiled code cannot be kept, since neither {package} nor a cache folder can be "
            "written. Run this as the user who installed labelgraph, or set NUMBA_CACHE_DIR."
        )
    jobs = [*_default_model_jobs(), *(() if default_only else _other_jobs())]
    with warnings.catch_warnings(action="ignore"):  # about such small and brief fits
        for job in progress(jobs, "Compiling", verbose):
            job()
    return package if cache.is_relative_to(package) else cache.parent


def _default_model_jobs() -> Iterator[Callable[[], Any]]:
    X, Y = _rows(6)
    words = _texts(Y, 6)
    table = pd.DataFrame({"text": words, "number": X[:, 0], "kind": np.where(Y[:, 1], "a", "b")})
    yield partial(_review, table, Y)
    for features in words, _texts(Y, 90), X, _counts(Y):
        yield partial(_fit_and_use, lg.LabelGraphClassifier(), features, Y)
    near_copies = X.repeat(3, axis=0) + np.random.default_rng(0).normal(0, 0.01, (3 * len(X), 8))
    yield partial(_fit_and_use, lg.LabelGraphClassifier(), near_copies, Y.repeat(3, axis=0))
    many = _rows(40)[1]
    yield partial(_fit_and_use, lg.LabelGraphClassifier(), _texts(many, 6), many)
    yield _shortlist
    taxonomy = {0: [1, 2], 3: [4, 5]}
    yield partial(_fit_and_use, lg.LabelGraphClassifier(hierarchy=taxonomy), X, Y)


def _other_jobs() -> Iterator[Callable[[], Any]]:
    X, Y = _rows(6)
    methods = set(estimator_classes()) - {lg.LabelGraphEstimator, lg.LabelGraphClassifier}
    for cls, features in product(sorted(methods, key=str), [X, X.astype(np.float32), _counts(Y)]):
        model = cls()
        model.set_params(**{name: _BRIEF[name] for name in _BRIEF.keys() & model.get_params()})
        yield partial(_fit_and_use, model, features, Y)
    yield _multiply_large
    yield _train_a_layer
    yield _query_every_engine
    yield _query_wide_graphs


def _rows(n_labels: int) -> tuple[Array, Array]:
    return lg.make_graph_classification(_N_ROWS, 8, n_labels, return_X_y=True)


def _counts(Y: Array) -> Matrix:
    noise = sparse.random_array((len(Y), 300), density=0.03, rng=np.random.default_rng(0))
    return sparse.csr_matrix(sparse.hstack([sparse.csr_array(Y), noise.ceil()]))


def _texts(Y: Array, n_words: int) -> list[str]:
    noise = np.random.default_rng(0).integers(500, size=(len(Y), n_words))
    return [
        " ".join([*(f"topic{j}" for j in np.flatnonzero(on)), *(f"word{k}" for k in filler)])
        for on, filler in zip(Y, noise, strict=True)
    ]


def _fit_and_use(model: Any, X: Matrix, Y: Array) -> None:
    model.fit(X, Y)
    for rows in X[:1], X[:40]:  # one row has paths of its own
        model.predict(rows)
        model.predict_proba(rows)
    rows = X[:4]
    model.posterior(rows).top_k(2)
    model.predict(rows, evidence={0: 1})
    for rule in _RULES:
        model.predict(rows, decision=rule)
    with suppress(lg.InfeasibleError):  # a method may know no set that obeys them
        model.predict(rows, constraints=_CONSTRAINTS)
        model.predict_proba(rows, constraints=_CONSTRAINTS)


def _review(table: pd.DataFrame, Y: Array) -> None:
    with TemporaryDirectory() as folder:
        path = Path(folder, "rows.csv")
        tags = ["|".join(f"tag{j}" for j in np.flatnonzero(on)) for on in Y]
        table.assign(tags=tags).to_csv(path, index=False)
        data = lg.read_dataset(path, labels="tags")
    lg.describe(data)
    X, X_new, Y, Y_new = lg.train_test_split(data.X, data.Y, test_size=0.4, random_state=0)
    lg.find_label_issues(X, Y)
    model = lg.LabelGraphClassifier()
    _fit_and_use(model, X, Y)
    lg.evaluate(model, X_new, Y_new)
    lg.explain(model, X_new[:1])
    lg.AutoAccept(model, 0.5).fit(X_new, Y_new).accept(X_new)
    lg.ConformalSets(model, 0.5).fit(X_new, Y_new).predict_sets(X_new)
    model.couplings()


def _shortlist() -> None:
    """So many labels that the default model scores only a shortlist of them for each row."""
    labels: Array = np.random.default_rng(0).integers(100, size=(4 * _N_ROWS, 1)) * 2 + [0, 1]
    Y = np.zeros((len(labels), 5000), np.int8)
    np.put_along_axis(Y, labels, 1, axis=1)
    texts = [*_texts(Y[:-1], 6), *_texts(Y[-1:], 300)]
    model = lg.LabelGraphClassifier().fit(texts, sparse.csr_array(Y))
    for rows in texts[:1], texts[:40]:
        model.top_labels(rows, 5)
        for rule in _RULES:
            model.predict_sparse(rows, decision=rule)


def _multiply_large() -> None:
    X = np.random.default_rng(0).normal(size=(600, 80))
    lg.BinaryRelevance().fit(X, X[:, :8] + X[:, 8:16] > 0).predict(X)


def _train_a_layer() -> None:
    """What ``CRFLayer`` calls, which needs no PyTorch."""
    X, Y = _rows(6)
    template = blank_potentials(lg.LabelGraph.chain(6))
    for loss in BatchLikelihood, BatchPseudoLikelihood:
        gradients = loss(template, ())(plain(X[:, :6]), np.zeros(5), plain(Y, np.int8))[1]
        gradients(np.ones(len(Y)))


def _query_every_engine() -> None:
    X, Y = _rows(6)
    chains = map(lg.ProbabilisticClassifierChain, [None, GaussianNB()])
    models = lg.CRF("chain"), lg.CRF("sparse"), lg.CRF("full"), *chains
    taxonomy = noisy_or(lg.LabelGraph.chain(6), X[:2, :6])
    batches = [model.fit(X, Y).potentials(X[:2]) for model in models]
    for batch, engine in product([*batches, _attractive(6), taxonomy], ENGINES.keys() - {"pgmpy"}):
        for conditions in (), ({5: 1},), (None, _CONSTRAINTS):
            _query(batch.given(*conditions), engine, _QUERIES)


def _query_wide_graphs() -> None:
    """Larger models have algorithms of their own."""
    _query(_attractive(20, n_rows=1), "junction_tree", _QUERIES)
    X, Y = _rows(40)
    for model in lg.CRF("full"), lg.RAkEL(), lg.ProbabilisticClassifierChain():
        _query(model.fit(X, Y).potentials(X[:1]), "auto", ["map", "marginals", "sample"])
    _query(_attractive(30, n_rows=1).given({0: 1}, _CONSTRAINTS), "auto", ["map", "marginals"])


def _attractive(n_labels: int, n_rows: int = 2) -> lg.Potentials:
    graph = lg.LabelGraph.full(n_labels)
    unary = np.random.default_rng(0).normal(size=(n_rows, n_labels))
    return lg.Potentials(graph, unary, graph.edge_index, np.full(len(graph.edge_index), 0.1))


def _query(potentials: lg.Potentials, engine: str, queries: Sequence[str]) -> None:
    for query in queries:
        with suppress(lg.EngineError):  # an engine answers only some queries, on some graphs
            answer = getattr(lg.infer(potentials, engine), query)
            answer(2) if query == "top_k" else answer()
