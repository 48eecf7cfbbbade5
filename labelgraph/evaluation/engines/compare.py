"""Comparing inference engines on one fitted model, or on potentials."""

from collections.abc import Iterable, Mapping
from contextlib import closing
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils import check_consistent_length, check_scalar

from labelgraph._base.parallel.dask_backend import refuse_lazy
from labelgraph._base.progress import progress
from labelgraph._base.types import Array, Matrix
from labelgraph.evaluation.engines.entries import entries
from labelgraph.evaluation.engines.runner import Runner
from labelgraph.evaluation.engines.table import Truth, tabulate
from labelgraph.evaluation.engines.timing import Trial
from labelgraph.evaluation.unwrap import final_estimator, unwrapped
from labelgraph.inference import ENGINES, ILP, Auto, Engine, JunctionTree, Posterior, infer
from labelgraph.inference.auto import cheapest_exact
from labelgraph.inference.engines.ilp import n_variables
from labelgraph.inference.engines.support import with_default_sets
from labelgraph.inference.registry import objection
from labelgraph.inference.shortlisted import ShortlistPosterior
from labelgraph.labels.matrix import as_sparse_labels
from labelgraph.learners import LabelGraphEstimator
from labelgraph.potentials import Mixture, Potentials

if TYPE_CHECKING:
    import pandas as pd

#: One row of a larger integer program may take minutes.
MAX_UNASKED_VARIABLES = 4000
#: On a wide model a run is stopped after this many times ``max_seconds``, and no sooner than that.
PATIENCE, MIN_PATIENCE_SECONDS = 20, 10.0
#: Past this many labels a row can be slow on any graph.
MANY_LABELS = 1000
_QUERIES = ("map", "marginals")


def compare_engines(
    model: Any,
    X: Matrix | None = None,
    Y: Any = None,
    engines: Iterable[str | Engine] | Mapping[str, str | Engine] | None = None,
    *,
    evidence: Any = None,
    constraints: Any = None,
    efforts: Iterable[float] | None = None,
    max_seconds: float | None = 1.0,
    random_state: Any = None,
    verbose: bool = False,
) -> "pd.DataFrame":
    """Put the same questions to several engines, and tabulate their speed and their errors.

    Parameters
    ----------
    model : fitted estimator, or Potentials
        An estimator may be inside a pipeline or a parameter search.
    X : array, sparse matrix or DataFrame of shape (n, d)
        Potentials need none.
    Y : label sets in any form that ``fit`` takes, optional
    engines : list of names and Engine objects, or a dict of them by row name, optional
        By default ``"auto"`` and every built-in engine.
    evidence, constraints
        As in ``model.posterior``.
    efforts : list of float, optional
        Run each engine that has a budget at these multiples of it, such as ``[0.1, 1, 10]``. That
        is the first that it has of ``effort``, ``n_samples``, ``budget``, ``width``, ``max_iter``.
    max_seconds : float or None, default=1.0
        Each engine answers each query on as many of the first rows as fit in about this time,
        and on one at least. On a model with no cheap exact engine, or over 1,000 labels, a run is
        stopped after 20 times as long, or 10 s if that is more. ``None`` gives every engine every
        row, and stops none.
    random_state : int, optional
        The seed of the engines that sample. By default it is the estimator's own, or else 0.
    verbose : bool, default=False
        Show a progress bar.

    Returns
    -------
    DataFrame indexed by ``engine``
        ``exact``
            Whether every answer that it gave is exact.
        ``seconds_per_row``, ``seconds_spread``
            The median of repeated runs of its MAP, or else of its marginals; and the slowest run
            less the fastest. No time counts compilation, or turning X into potentials.
        ``map_seconds_per_row``, ``map_seconds_min``, ``map_seconds_max``, ``map_runs``
            The same in full; and likewise ``marginal_seconds_per_row`` and so on.
        ``map_engine``, ``marginal_engine``
            The engine that answered, which tells what ``"auto"`` chose. Any that took over rows
            from it follow, as in ``"branch_and_bound, then beam"``.
        ``map_converged``, ``marginal_converged``
            The share of its rows in which it reports a finished search, or convergence.
        ``effort``, ``series``
            Its budget as a multiple of the default, and a name that it shares with the rows that
            differ from it in effort alone.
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

    seconds = np.inf if max_seconds is None else max_seconds
    check_scalar(seconds, "max_seconds", Real, min_val=0)
    if np.isnan(seconds):
        raise ValueError("max_seconds must be a number or None; got NaN.")
    rows = entries(["auto", *ENGINES] if engines is None else engines, efforts)
    refuse_lazy(X=X, Y=Y)
    whole, estimator = _posterior(model, X, evidence, constraints)
    if not whole.potentials.n_rows:
        raise ValueError("There are no rows to compare the engines on.")
    if isinstance(whole, ShortlistPosterior):
        whole, truth, note = _over_slots(whole, Y)
        estimator = None
    else:
        truth, note = None if Y is None else Truth(whole.potentials.read_sets(Y)), ""
    potentials = whole.potentials
    if random_state is not None:
        whole = infer(potentials, random_state=random_state, n_jobs=whole.n_jobs)
    whole.check_evidence()
    is_wide = not all(_is_cheap(potentials, query) for query in _QUERIES)
    can_stall = seconds < np.inf and (is_wide or potentials.n_labels > MANY_LABELS)
    limit = min(max(PATIENCE * seconds, MIN_PATIENCE_SECONDS), 1e6) if can_stall else None
    runner = Runner(whole, seconds, limit)

    def attempt(engine: Engine, query: str) -> Trial:
        if not any(map(engine.answers, _QUERIES)):
            return Trial(failure="It answers neither 'map' nor 'marginals'.")
        if not engine.answers(query):
            return Trial()
        if engines is None and isinstance(engine, ILP) and (reason := _too_slow(potentials)):
            return Trial(failure=reason)
        if estimator is None:
            return runner.attempt(engine, query)
        listed = with_default_sets(engine, potentials, lambda: estimator.label_sets_)
        return runner.attempt(listed, query)

    def exact_answers(query: str) -> Array:
        # A user's engine is what is being judged, so its own word that it is exact is not taken.
        trusted = [name for name in rows if type(rows[name].engine) in (Auto, *ENGINES.values())]
        found = [trials[name][query] for name in trusted]
        tried = [repr(rows[name].engine) for name in trusted]
        # Search may prove a best set at any width, and the junction tree goes as wide as memory.
        for reference in Auto(), JunctionTree():
            if any(trial.n_rows == potentials.n_rows and trial.proved.all() for trial in found):
                break
            if isinstance(reference, Auto):
                is_useful = query == "map" or _is_cheap(potentials, query)
            else:
                is_useful = not any(trial.n_rows and trial.proved.all() for trial in found)
            if is_useful and repr(reference) not in tried:
                found.insert(0, runner.attempt(reference, query))
        answers = np.full(potentials.unary.shape, np.nan)
        for trial in reversed([trial for trial in found if trial.n_rows]):
            answers[: trial.n_rows][trial.proved] = trial.value[trial.proved]
        return answers

    with closing(runner):
        trials = {
            name: {query: attempt(entry.engine, query) for query in _QUERIES}
            for name, entry in progress(rows.items(), "Engines", verbose)
        }
        results = tabulate(list(trials.values()), potentials, exact_answers, truth)
    table = pd.DataFrame(results, pd.Index(list(rows), name="engine")).astype({"exact": "boolean"})
    return table.assign(
        notes=(note + table["notes"]).str.strip(),
        effort=[entry.effort for entry in rows.values()],
        series=[entry.series for entry in rows.values()],
    )


def _posterior(model: Any, X: Any, evidence: Any, constraints: Any) -> tuple[Posterior, Any]:
    """Return the posterior of all rows, and the estimator if there is one."""
    if isinstance(model, Potentials):
        if X is not None:
            raise TypeError("Potentials hold their rows, so give no X. Name Y= and engines=.")
        return infer(model, "auto", evidence, constraints), None
    if not isinstance(final_estimator(model), LabelGraphEstimator):
        kind = type(final_estimator(model)).__name__
        raise TypeError(f"compare_engines takes a labelgraph estimator or Potentials; got {kind}.")
    if X is None:
        raise TypeError("An estimator needs X, the rows to compare the engines on.")
    model, X = unwrapped(model, X)
    return model.posterior(X, "auto", evidence, constraints), model


def _over_slots(whole: ShortlistPosterior, Y: Any) -> tuple[Posterior, Truth | None, str]:
    """Return what the engines see when they search a shortlist, the truth, and a note."""
    whole.check_evidence()
    slots = max(whole.slots(1, with_others=False), key=lambda part: len(part.rows))
    n_rows, truth, note = whole.potentials.n_rows, None, ""
    if len(slots.rows) < n_rows:
        note = (
            f"Constraints give the rows of this shortlist different graphs, so only the "
            f"{len(slots.rows)} of {n_rows} with the commonest graph were used. "
        )
    if Y is not None:
        truth = Truth(as_sparse_labels(Y, labels=whole.potentials.graph.labels)[0], slots.columns)
        check_consistent_length(truth.Y, range(n_rows))
    return infer(slots.potentials, random_state=whole.seed, n_jobs=whole.n_jobs), truth, note


def _is_cheap(potentials: Potentials, query: str) -> bool:
    """Whether the structure alone ensures an exact answer in milliseconds."""
    parts = potentials.conditioned_members() if isinstance(potentials, Mixture) else [potentials]
    return all(cheapest_exact(part, query)[1] for part in parts) or bool(
        cheapest_exact(potentials, query)[1]
    )


def _too_slow(potentials: Potentials) -> str | None:
    if objection(ILP(), potentials):
        return None
    size = sum(n_variables(part.tabulated()) for part in potentials.take(slice(0)).parts)
    if size <= MAX_UNASKED_VARIABLES:
        return None
    return f"Not run: one row of about {size} variables may take minutes. Name it in engines=."
