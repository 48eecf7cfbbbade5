"""Explaining the given labels by slips, also where some are unknown or break a constraint."""

import numpy as np
from scipy.special import logit

from labelgraph._base.types import Array
from labelgraph.inference import infer
from labelgraph.inference.derived.feasibility import rows_without_a_set
from labelgraph.potentials import UNKNOWN, Potentials
from labelgraph.review.wrong_tags.slips import Explanations, Slips

#: A row's unknown labels are drawn this many times.
N_DRAWS = 8
#: The most that a label's own log-odds count in the repair of a forbidden set.
_MOST_LOG_ODDS = 10.0


def explain(slips: Slips, potentials: Potentials, Y: Array, seed: int) -> Explanations:
    """Return the explanations of (n, L) labels, with -1 for unknown.

    The odds of a correction, with the unknown labels summed out, are the expectation of its odds
    over those labels given the known ones. That expectation is estimated by sampling.
    """
    known, found = Y != UNKNOWN, Explanations.blank(len(Y))
    is_drawn = ~known.all(axis=1) & ~is_forbidden(potentials, Y)
    rows = np.flatnonzero(~is_drawn)
    found.fill(rows, slips.take(rows).explain(potentials.take(rows), Y[rows].clip(0), known[rows]))
    rows = np.flatnonzero(is_drawn & known.any(axis=1))
    if not len(rows):
        return found
    some = potentials.take(rows)
    draws = infer(_given(some, Y[rows]), random_state=seed).sample(N_DRAWS).swapaxes(0, 1)
    each = [slips.take(rows).explain(some, sets, known[rows]) for sets in draws]
    ratios, best, add, remove = map(np.stack, zip(*each, strict=True))
    # Of the corrections that are best in some draw, take the one with the largest total.
    alike = (add[:, None] == add) & (remove[:, None] == remove)
    totals = (alike * best).mean(axis=1)
    picked = (np.take_along_axis(a, totals.argmax(0)[None], 0)[0] for a in (totals, add, remove))
    found.fill(rows, Explanations(ratios.mean(axis=0), *picked))
    return found


def is_forbidden(potentials: Potentials, Y: Array) -> Array:
    """Return (n,): whether a row's known labels break a constraint, whatever the others are."""
    broken = ~potentials.obeyed_by(Y.clip(0)[:, None])[:, 0]
    rows = np.flatnonzero(broken & (Y == UNKNOWN).any(axis=1))
    if len(rows):
        broken[rows] = False
        broken[rows[rows_without_a_set(_given(potentials.take(rows), Y[rows]))]] = True
    return broken


def nearest_allowed(potentials: Potentials, Y: Array, is_label: Array) -> Array:
    """Return (n, L) allowed sets that change few known labels, and those the least likely ones."""
    log_odds = logit(infer(potentials).marginals()).clip(-_MOST_LOG_ODDS, _MOST_LOG_ODDS)
    pull = 4 * _MOST_LOG_ODDS * np.where(Y == UNKNOWN, 0, 2 * Y - 1)
    gains = np.where(is_label, log_odds + pull, -np.inf)
    sets = infer(potentials.under_same_constraints(gains)).map()
    return np.where(Y == UNKNOWN, Y, sets)


def _given(potentials: Potentials, Y: Array) -> Potentials:
    return potentials.given(np.where(Y == UNKNOWN, np.nan, Y))
