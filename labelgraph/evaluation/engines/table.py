"""Judging engines' answers against the exact ones, and against the true labels."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from labelgraph._base.types import Array, Matrix
from labelgraph.decisions.constrained import best_allowed
from labelgraph.evaluation import metrics
from labelgraph.evaluation.engines.timing import Trial
from labelgraph.inference import infer
from labelgraph.inference.derived.k_best import TIE
from labelgraph.potentials import Mixture, Potentials
from labelgraph.potentials.shortlist.shortlist import sets_of_slots

METRICS = ("subset_accuracy", "hamming_loss", "micro_f1", "macro_f1", "samples_f1")


class Truth(NamedTuple):
    """The true labels of all rows."""

    Y: Matrix  #: (n, L)
    #: For a shortlist, the (r, w) label in each slot of the rows that are compared.
    columns: Array | None = None


def tabulate(
    trials: list[dict[str, Trial]],
    potentials: Potentials,
    exact_answers: Callable[[str], Array],
    truth: Truth | None,
) -> list[dict[str, Any]]:
    """Return the table's rows. ``exact_answers(query)`` is (n, L), with NaN where unknown."""
    best_sets, exact_marginals = exact_answers("map"), exact_answers("marginals")
    proved = ~np.isnan(best_sets[:, 0])
    best = np.where(proved, _scores(potentials, best_sets > 0), np.nan)
    scores = [_scores(potentials, own["map"].value) for own in trials]
    best_found = np.fmax.reduce([best, *scores])
    some_unproved = (~np.isnan(best_found) & ~proved).any()

    def row_of(own: dict[str, Trial], score: Array) -> dict[str, Any]:
        sets, marginals = own["map"], own["marginals"]
        ran = {query: trial for query, trial in own.items() if trial.n_rows}
        errors = np.abs(_padded(marginals.value, exact_marginals.shape) - exact_marginals)
        errors = errors[~np.isnan(errors[:, 0])]
        compared = {"map": int((~np.isnan(best - score)).sum()), "marginals": len(errors)}
        headline = sets if sets.n_rows else marginals
        row = {
            "exact": all(trial.proved.all() for trial in ran.values()) if ran else None,
            "seconds_per_row": headline.seconds_per_row,
            "seconds_spread": np.ptp(headline.times) if len(headline.times) > 1 else np.nan,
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
            **_runs("map", sets),
            **_runs("marginal", marginals),
            "map_rows": sets.n_rows,
            "map_rows_compared": compared["map"],
            "marginal_rows": marginals.n_rows,
            "marginal_rows_compared": compared["marginals"],
            "reason": " ".join(dict.fromkeys(t.failure for t in own.values() if t.failure)),
            "notes": " ".join(notes),
        }

    return list(map(row_of, trials, scores))


def _runs(prefix: str, trial: Trial) -> dict[str, Any]:
    return {
        f"{prefix}_engine": trial.engine,
        f"{prefix}_converged": trial.converged,
        f"{prefix}_seconds_per_row": trial.seconds_per_row,
        f"{prefix}_seconds_min": min(trial.times, default=np.nan),
        f"{prefix}_seconds_max": max(trial.times, default=np.nan),
        f"{prefix}_runs": len(trial.times),
    }


def _padded(first_rows: Array, shape: tuple[int, ...]) -> Array:
    padded = np.full(shape, np.nan)
    padded.flat[: first_rows.size] = first_rows.ravel()
    return padded


def _scores(potentials: Potentials, sets: Array) -> Array:
    """Return the (n,) scores of the first rows' sets, up to a constant per row, and then NaN."""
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


def _task_metrics(ran: dict[str, Trial], potentials: Potentials, truth: Truth) -> dict[str, Any]:
    query = next(iter(ran), None)  # the MAP, if there is one
    if query is None or ran[query].n_rows < truth.Y.shape[0]:
        return dict.fromkeys(METRICS, np.nan) | {"decision": ""}
    sets, decision = ran[query].value, "map"
    if query == "marginals":
        sets, decision = best_allowed(infer(potentials), sets - 0.5), "marginal"
    if truth.columns is not None:
        sets = sets_of_slots(truth.columns, sets > 0, truth.Y.shape[1])
    scores = {name: getattr(metrics, name)(truth.Y, sets) for name in METRICS}
    return scores | {"decision": decision}
