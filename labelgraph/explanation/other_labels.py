"""What a label's log-odds owe to the row's features directly, and what to the other labels."""

from dataclasses import replace

import numpy as np
from scipy.special import logit

from labelgraph._base.types import Array
from labelgraph.inference import Posterior, infer
from labelgraph.potentials import UNKNOWN, Count, Mixture, Potentials
from labelgraph.potentials.conditionals import CERTAIN
from labelgraph.potentials.flips import flip_scores
from labelgraph.potentials.shortlist import BLANK, Shortlist


def log_odds_of(probabilities: Array) -> Array:
    """Return finite log-odds: certainty counts as ±30."""
    return logit(probabilities.clip(0, 1)).clip(-CERTAIN, CERTAIN)


def local_log_odds(potentials: Potentials, columns: Array) -> Array:
    """Return (n, m) log-odds of some labels while all others are off, without factors on counts.

    They are NaN where the model allows no such set.
    """
    if not isinstance(potentials, Shortlist):
        return _of_all_labels(potentials)[:, columns]
    log_odds = np.tile(potentials.tail.at(columns), (potentials.n_rows, 1))
    rows, slots, places = np.nonzero(potentials.columns[..., None] == columns)
    log_odds[rows, places] = potentials.scores[rows, slots]
    return log_odds


def _of_all_labels(potentials: Potentials) -> Array:
    if isinstance(potentials, Mixture):
        members = [_of_all_labels(member) for member in potentials.members]
        return np.mean([own for own in members if not np.isnan(own).any()] or members, axis=0)
    none = np.zeros((potentials.n_rows, 1, potentials.n_labels), np.int8)
    if potentials.links:
        return potentials.links.log_odds_along(none)[:, 0]
    tables = tuple(factor for factor in potentials.terms if not isinstance(factor, Count))
    if not tables:
        return potentials.unary
    if any(len(table.scope) == potentials.n_labels and table.forbids for table in tables):
        return np.full(potentials.unary.shape, np.nan)  # the model scores only whole sets
    own, flipped = flip_scores(replace(potentials, terms=tables), none)
    with np.errstate(invalid="ignore"):  # both may be forbidden
        log_odds = flipped[:, 0] - own
    return np.where(np.isfinite(log_odds), log_odds, np.nan)


def shares_of_labels(ends: Posterior, marginals: Array, columns: Array, totals: Array) -> Array:
    """Share out what the other labels add to m labels' log-odds, as (m, L).

    ``ends`` has two rows, the reference and x, with these (2, L) marginals. Between them, label k's
    local log-odds change by d. By itself, that changes the log-odds of label j by
    log E[exp(d·y_k) | y_j = 1] − log E[exp(d·y_k) | y_j = 0]. That is averaged over both ends, and
    what the labels do only together is shared in proportion, to make up the (m,) ``totals``.
    """
    potentials, shares = ends.potentials, np.zeros((len(columns), ends.potentials.n_labels))
    if isinstance(potentials, Shortlist):
        return _shares_of_listed(potentials, marginals, columns, totals)
    local = np.nan_to_num(_of_all_labels(potentials)).clip(-CERTAIN, CERTAIN)
    changes = local[1] - local[0]
    is_open = np.abs(log_odds_of(marginals[:, columns])) < CERTAIN
    sides, asked = np.nonzero(is_open & (np.abs(totals) > 1e-9))
    if not len(asked):
        return shares
    evidence = np.full((len(asked), 2, potentials.n_labels), UNKNOWN, np.int8)
    evidence[np.arange(len(asked)), :, columns[asked]] = 0, 1
    given = replace(potentials.take(sides.repeat(2)), clamps=evidence.reshape(2 * len(asked), -1))
    on = ends.with_potentials(given).marginals().clip(0, 1).reshape(evidence.shape)
    signs = (1 - 2 * sides)[:, None]  # from x, the change is undone
    moments = np.log(1 - on + on * np.exp(signs * changes)[:, None])
    np.add.at(shares, asked, signs * (moments[:, 1] - moments[:, 0]))
    shares /= is_open.sum(axis=0).clip(1)[:, None]
    shares[np.arange(len(columns)), columns] = 0
    if potentials.links:  # a conditional does not depend on the labels that follow it
        ranks = np.argsort(potentials.graph.topological_order)
        shares[ranks > ranks[columns, None]] = 0
    sizes = np.abs(shares).sum(axis=1, keepdims=True)
    # No share is more than doubled or turned round; the caller lists what then remains.
    stretch = ((totals[:, None] - shares.sum(axis=1, keepdims=True)) / sizes.clip(1e-12)).clip(
        -1, 1
    )
    return shares + stretch * np.abs(shares)


def _shares_of_listed(ends: Shortlist, marginals: Array, columns: Array, totals: Array) -> Array:
    """Do the same among the labels that x lists, since no other label is coupled."""
    listed, shares = ends.columns[1], np.zeros((len(columns), ends.n_labels))
    used, slots = np.flatnonzero(listed != BLANK), ends.take(np.array([1, 1])).over_slots()
    unary, among = slots.unary.copy(), np.zeros(slots.unary.shape)
    unary[:, used], among[:, used] = local_log_odds(ends, listed[used]), marginals[:, listed[used]]
    asked, places = np.nonzero(columns[:, None] == listed)
    found = shares_of_labels(infer(replace(slots, unary=unary)), among, places, totals[asked])
    shares[np.ix_(asked, listed[used])] = found[:, used]
    return shares
