"""Comparing inference engines on one fitted model."""

import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np
from numba.core.event import install_timer
from sklearn.utils import check_scalar

from labelgraph._base.progress import progress
from labelgraph._base.types import Array, Matrix
from labelgraph.decisions.allowed import best_allowed
from labelgraph.evaluation import metrics
from labelgraph.inference import ENGINES, ILP, Engine, EngineError, Posterior, infer
from labelgraph.inference.ilp import n_variables
from labelgraph.inference.ranking import TIE
from labelgraph.inference.registry import as_engine, objection
from labelgraph.learners.base import LabelGraphEstimator
from labelgraph.potentials import Mixture, Potentials

if TYPE_CHECKING:
    import pandas as pd

METRICS = ("subset_accuracy", "hamming_loss", "micro_f1", "macro_f1", "samples_f1")
#: A row cannot be interrupted, and one of a larger integer program may take minutes.
MAX_UNASKED_VARIABLES = 4000
#: Each run is given at most this many times the rows of the run before.
GROWTH = 8


@dataclass(frozen=True)
class _Trial:
    """An engine's answer to one query about the first rows."""

    value: Array = field(default_factory=lambda: np.empty((0, 0)))
    #: Which of those rows are answered exactly.
    proved: Array = field(default_factory=lambda: np.empty(0, bool))
    seconds_per_row: float = np.nan
    warned: tuple[str, ...] = ()
    failure: str = ""

    @property
    def n_rows(self) -> int:
        return len(self.value)


def compare_engines(
    model: LabelGraphEstimator,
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
            ``decision`` says whether they score its MAP, or its marginals cut at 0.5.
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

    if not isinstance(model, LabelGraphEstimator):
        raise TypeError(
            f"compare_engines takes a labelgraph estimator; got {type(model).__name__}."
        )
    seconds = np.inf if max_seconds is None else max_seconds
    check_scalar(seconds, "max_seconds", Real, min_val=0)
    named = _named(["auto", *ENGINES] if engines is None else engines)
    whole = model.posterior(X, "auto", evidence, constraints)
    potentials = whole.potentials
    truth = None if Y is None else potentials.read_sets(Y)
    if not potentials.n_rows:
        raise ValueError("X has no rows to compare the engines on.")
    whole.check_evidence()

    def attempt(engine: Engine | None, query: str) -> _Trial:
        if engine and not (engine.answers("map") or engine.answers("marginals")):
            return _Trial(failure="It answers neither 'map' nor 'marginals'.")
        if engine and not engine.answers(query):
            return _Trial()
        if engines is None and isinstance(engine, ILP) and (reason := _too_slow(potentials)):
            return _Trial(failure=reason)

        def posterior_of(n_rows: int) -> Posterior:
            rows = potentials.take(slice(n_rows))
            return model._posterior(rows, engine or "auto", None, (), None)

        return _within_budget(posterior_of, query, potentials.n_rows, seconds)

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

    rows = _tabulate(list(trials.values()), potentials, exact_answers, truth)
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


def _within_budget(
    posterior_of: Callable[[int], Posterior], query: str, n_rows: int, seconds: float
) -> _Trial:
    """Answer ever more of the first rows, and return the last run."""
    trial = _Trial()
    try:
        _timed(posterior_of(1), query)  # imports, and compiles for this graph
        trial = _timed(posterior_of(1), query)
        while trial.n_rows < n_rows:
            size = int(min(n_rows, GROWTH * trial.n_rows, seconds / trial.seconds_per_row))
            if size < min(n_rows, 2 * trial.n_rows):
                break
            trial = _timed(posterior_of(size), query)
    except Exception as error:  # one engine's failure must not lose the others' results
        kind = "" if isinstance(error, EngineError) else f"{type(error).__name__}: "
        # The table names the engine, and shows which others apply.
        text = re.sub(r"^The engine .*? cannot .*?: | These can: .*", "", f"{kind}{error}")
        return replace(trial, failure=text[:1].upper() + text[1:])
    return trial


def _timed(posterior: Posterior, query: str) -> _Trial:
    # Some kernels are first needed by a rare row, so a warm-up alone does not keep compilation out.
    compiling: list[float] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        with install_timer("numba:compiler_lock", compiling.append):
            start = perf_counter()
            value = posterior.ask(query)
            elapsed = perf_counter() - start
    # With no rows there is no search to finish, so this asks about the method alone.
    exact = posterior.with_potentials(posterior.potentials.take(slice(0))).is_exact(query)
    warned = tuple(dict.fromkeys(str(warning.message) for warning in caught))
    seconds = max(elapsed - sum(compiling), 1e-9)
    return _Trial(value, exact & posterior.converged(query), seconds / len(value), warned)


def _tabulate(
    trials: list[dict[str, _Trial]],
    potentials: Potentials,
    exact_answers: Callable[[str], Array],
    truth: Array | None,
) -> list[dict[str, Any]]:
    """Return the table's rows. ``exact_answers(query)`` is (n, L), with NaN where unknown."""
    best_sets, exact_marginals = exact_answers("map"), exact_answers("marginals")
    proved = ~np.isnan(best_sets[:, 0])
    best = np.where(proved, _scores(potentials, best_sets > 0), np.nan)
    scores = [_scores(potentials, own["map"].value) for own in trials]
    best_found = np.fmax.reduce([best, *scores])
    some_unproved = (~np.isnan(best_found) & ~proved).any()

    def row_of(own: dict[str, _Trial], score: Array) -> dict[str, Any]:
        sets, marginals = own["map"], own["marginals"]
        ran = {query: trial for query, trial in own.items() if trial.n_rows}
        errors = np.abs(_padded(marginals.value, exact_marginals.shape) - exact_marginals)
        errors = errors[~np.isnan(errors[:, 0])]
        compared = {"map": int((~np.isnan(best - score)).sum()), "marginals": len(errors)}
        row = {
            "exact": all(trial.proved.all() for trial in ran.values()) if ran else None,
            "seconds_per_row": (sets if sets.n_rows else marginals).seconds_per_row,
        }
        row["map_agreement"], row["log_prob_loss"] = _agreement_and_loss(best - score)
        row["marginal_error"] = errors.mean() if len(errors) else np.nan
        row["max_marginal_error"] = errors.max() if len(errors) else np.nan
        if some_unproved:
            shortfall = best_found - score
            row["best_found_agreement"], row["best_found_loss"] = _agreement_and_loss(shortfall)
        if truth is not None:
            row |= _task_metrics(ran, potentials, truth)
        notes = [message for trial in ran.values() for message in trial.warned]
        for query, trial in ran.items():
            if not compared[query]:
                notes.append(f"No exact reference for {query!r} was affordable.")
            elif compared[query] < trial.n_rows:
                notes.append(f"The exact reference for {query!r} covers {compared[query]} rows.")
            if trial.n_rows < potentials.n_rows and not trial.failure:
                notes.append(f"{query!r} stopped after {trial.n_rows} rows; see max_seconds.")
        return row | {
            "map_seconds_per_row": sets.seconds_per_row,
            "marginal_seconds_per_row": marginals.seconds_per_row,
            "map_rows": sets.n_rows,
            "map_rows_compared": compared["map"],
            "marginal_rows": marginals.n_rows,
            "marginal_rows_compared": compared["marginals"],
            "reason": " ".join(dict.fromkeys(t.failure for t in own.values() if t.failure)),
            "notes": " ".join(notes),
        }

    return list(map(row_of, trials, scores))


def _padded(first_rows: Array, shape: tuple[int, ...]) -> Array:
    padded = np.full(shape, np.nan)
    padded.flat[: first_rows.size] = first_rows.ravel()
    return padded


def _scores(potentials: Potentials, sets: Array) -> Array:
    """Return the (n,) scores of the first rows' sets, up to a constant a row; NaN for the rest."""
    rows, scores = potentials.take(slice(len(sets))), np.empty(0)
    if len(sets):
        needs_inference = isinstance(rows, Mixture) and not rows.balanced
        scores = infer(rows).log_prob(sets) if needs_inference else rows.score(sets)
    return _padded(scores, (potentials.n_rows,))


def _agreement_and_loss(shortfall: Array) -> tuple[float, float]:
    known = shortfall[~np.isnan(shortfall)]
    if not len(known):
        return np.nan, np.nan
    return float(np.mean(known <= TIE)), float(np.where(known <= TIE, 0.0, known).mean())


def _task_metrics(ran: dict[str, _Trial], potentials: Potentials, truth: Array) -> dict[str, Any]:
    query = next(iter(ran), None)  # the MAP, if there is one
    if query is None or ran[query].n_rows < len(truth):
        return dict.fromkeys(METRICS, np.nan) | {"decision": ""}
    sets, decision = ran[query].value, "map"
    if query == "marginals":
        sets, decision = best_allowed(infer(potentials), sets - 0.5), "marginal"
    return {name: getattr(metrics, name)(truth, sets) for name in METRICS} | {"decision": decision}
