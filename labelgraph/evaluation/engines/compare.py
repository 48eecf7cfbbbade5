"""Comparing inference engines on one fitted model."""

from collections import Counter
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils import check_scalar

from labelgraph._base.parallel.dask_backend import refuse_lazy
from labelgraph._base.progress import progress
from labelgraph._base.types import Array, Matrix
from labelgraph.evaluation.engines.table import tabulate
from labelgraph.evaluation.engines.timing import Trial, within_budget
from labelgraph.evaluation.unwrap import final_estimator, unwrapped
from labelgraph.inference import ENGINES, ILP, Engine, Posterior, infer
from labelgraph.inference.engines.ilp import n_variables
from labelgraph.inference.engines.support import with_default_sets
from labelgraph.inference.registry import as_engine, objection
from labelgraph.learners import LabelGraphEstimator
from labelgraph.potentials import Potentials

if TYPE_CHECKING:
    import pandas as pd

#: A row cannot be interrupted, and one of a larger integer program may take minutes.
MAX_UNASKED_VARIABLES = 4000


def compare_engines(
    model: Any,
    X: Matrix,
    Y: Any = None,
    engines: Iterable[str | Engine] | Mapping[str, str | Engine] | None = None,
    *,
    evidence: Any = None,
    constraints: Any = None,
    max_seconds: float | None = 1.0,
    verbose: bool = False,
) -> "pd.DataFrame":
    """Put the same questions to several engines, and tabulate their speed and their errors.

    Parameters
    ----------
    model : fitted estimator
        It may be inside a pipeline or a parameter search.
    X : array, sparse matrix or DataFrame of shape (n, d)
    Y : label sets in any form that ``fit`` takes, optional
    engines : list of names and Engine objects, or a dict of them by row name, optional
        By default ``"auto"`` and every built-in engine.
    evidence, constraints
        As in ``model.posterior``.
    max_seconds : float or None, default=1.0
        Each engine answers each query on as many of the first rows as fit in about this time,
        and on one at least. ``None`` gives every engine every row.
    verbose : bool, default=False
        Show a progress bar.

    Returns
    -------
    DataFrame indexed by ``engine``
        ``exact``
            Whether every answer that it gave is exact.
        ``seconds_per_row``
            ``map_seconds_per_row``, or ``marginal_seconds_per_row`` if it has no MAP. Neither
            counts compilation, or turning X into potentials.
        ``map_agreement``, ``log_prob_loss``
            The share of rows in which its set is a most probable one, and the mean nats that it
            falls short, over the ``map_rows_compared`` of its ``map_rows`` with a proved best set.
        ``marginal_error``, ``max_marginal_error``
            The absolute error, over the ``marginal_rows_compared`` of its ``marginal_rows`` with
            exact marginals.
        ``best_found_agreement``, ``best_found_loss``
            Only if some best set is unproved: the same against the best that any engine found.
        ``subset_accuracy``, ``hamming_loss``, ``micro_f1``, ``macro_f1``, ``samples_f1``
            Only with Y, and always over all n rows, so empty for an engine that stopped early.
            ``decision`` says whether they score its MAP, or its marginals above 0.5.
        ``reason``, ``notes``
            Why it does not apply or failed; its warnings, and why any other cell is empty.

    Examples
    --------
    >>> from labelgraph import CRF, compare_engines, make_graph_classification
    >>> X, Y = make_graph_classification(200, graph=4, return_X_y=True)
    >>> model = CRF(graph="full").fit(X, Y)
    >>> table = compare_engines(model, X, Y, ["junction_tree", "viterbi"])
    >>> table.loc["junction_tree", ["map_agreement", "log_prob_loss"]].astype(float).tolist()
    [1.0, 0.0]
    >>> table.loc["viterbi", "reason"]
    "It needs a chain, a tree or a forest, and this graph's treewidth is 3."
    """
    import pandas as pd

    if not isinstance(final_estimator(model), LabelGraphEstimator):
        kind = type(final_estimator(model)).__name__
        raise TypeError(f"compare_engines takes a labelgraph estimator; got {kind}.")
    refuse_lazy(X=X, Y=Y)
    model, X = unwrapped(model, X)
    seconds = np.inf if max_seconds is None else max_seconds
    check_scalar(seconds, "max_seconds", Real, min_val=0)
    named = _named(["auto", *ENGINES] if engines is None else engines)
    whole = model.posterior(X, "auto", evidence, constraints)
    potentials = whole.potentials
    truth = None if Y is None else potentials.read_sets(Y)
    if not potentials.n_rows:
        raise ValueError("X has no rows to compare the engines on.")
    whole.check_evidence()

    def attempt(engine: Engine | None, query: str) -> Trial:
        if engine and not (engine.answers("map") or engine.answers("marginals")):
            return Trial(failure="It answers neither 'map' nor 'marginals'.")
        if engine and not engine.answers(query):
            return Trial()
        if engines is None and isinstance(engine, ILP) and (reason := _too_slow(potentials)):
            return Trial(failure=reason)

        def posterior_of(n_rows: int) -> Posterior:
            rows = potentials.take(slice(n_rows))
            chosen = with_default_sets(engine, rows, lambda: model.label_sets_)
            return Posterior(rows, chosen, whole.seed, whole.n_jobs)

        return within_budget(posterior_of, query, potentials.n_rows, seconds)

    trials = {
        name: {query: attempt(engine, query) for query in ("map", "marginals")}
        for name, engine in progress(named.items(), "Engines", verbose)
    }

    def exact_answers(query: str) -> Array:
        # A user's engine is what is being judged, so its own word that it is exact is not taken.
        trusted = [n for n, e in named.items() if e is None or type(e) in ENGINES.values()]
        found = [trials[name][query] for name in trusted]
        if None not in named.values() and infer(potentials.take(slice(0))).is_exact(query):
            found.insert(0, attempt(None, query))
        answers = np.full(potentials.unary.shape, np.nan)
        for trial in reversed([trial for trial in found if trial.n_rows]):
            answers[: trial.n_rows][trial.proved] = trial.value[trial.proved]
        return answers

    rows = tabulate(list(trials.values()), potentials, exact_answers, truth)
    return pd.DataFrame(rows, pd.Index(list(named), name="engine")).astype({"exact": "boolean"})


def _named(engines: Any) -> dict[str, Engine | None]:
    """Give each engine a row name: its own, with the settings that set it apart from namesakes."""
    if isinstance(engines, str | Engine):
        engines = [engines]
    if isinstance(engines, Mapping):
        named = {name: as_engine(engine) for name, engine in engines.items()}
    else:
        named, seen = {}, Counter[str]()
        chosen = [as_engine(engine) for engine in engines]
        for engine in chosen:
            name = _distinguished(engine, chosen) if engine else "auto"
            seen[name] += 1
            named[name if seen[name] == 1 else f"{name} #{seen[name]}"] = engine
    if not named:
        raise ValueError("engines is empty; leave it out to compare all of them.")
    return named


def _distinguished(engine: Engine, others: list[Engine | None]) -> str:
    namesakes = [vars(other) for other in others if other and other.name == engine.name]
    settings = ", ".join(
        f"{key}={value!r}"
        for key, value in vars(engine).items()
        if np.isscalar(value) and any(repr(other.get(key)) != repr(value) for other in namesakes)
    )
    return f"{engine.name}({settings})" if settings else engine.name


def _too_slow(potentials: Potentials) -> str | None:
    if objection(ILP(), potentials):
        return None
    size = sum(n_variables(part.tabulated()) for part in potentials.take(slice(0)).parts)
    if size <= MAX_UNASKED_VARIABLES:
        return None
    return f"Not run: one row of about {size} variables may take minutes. Name it in engines=."
