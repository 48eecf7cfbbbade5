"""The decision rules on a shortlist: each is applied to the slots, where it is written once."""

from collections.abc import Callable

import numpy as np

from labelgraph._base.types import Array, Matrix
from labelgraph.decisions.constrained import best_allowed
from labelgraph.decisions.f1_samples import best_f1_sets
from labelgraph.decisions.thresholds import Threshold, TopLabels, expected_f1_thresholds
from labelgraph.inference.shortlisted import ShortlistPosterior, Slots
from labelgraph.potentials.shortlist import BLANK
from labelgraph.potentials.shortlist.parts import has_one_other

#: Labels share a macro-F1 threshold if their log-odds in the tail fall in one band, and if the
#: reference rows list that band's labels so often.
BANDS_PER_NAT, FEW_SLOTS = 2, 200


def decide_on_slots(posterior: ShortlistPosterior, rule: Callable[..., Array]) -> Matrix:
    """Return the sparse (n, L) sets of ``Threshold``, ``TopLabels`` or ``best_f1_sets``."""
    if isinstance(rule, TopLabels):
        return _from_marginals(posterior, rule.k, rule.of)
    if not isinstance(rule, Threshold):
        return posterior.sets_from(posterior.slots(1, with_others=False), best_f1_sets)
    thresholds = rule.by_label(posterior.potentials.graph)

    def above(slots: Slots, marginals: Array) -> Array:
        return best_allowed(slots, marginals - thresholds[slots.columns])

    return _from_marginals(posterior, _n_in_reach(posterior, thresholds), above)


def _from_marginals(
    posterior: ShortlistPosterior, n_likeliest: int, choose: Callable[[Slots, Array], Array]
) -> Matrix:
    """The unlisted labels count towards the marginals, but are not chosen."""
    parts = posterior.slots(n_likeliest, with_others=False)
    sums = dict(zip(parts, posterior.slots(n_likeliest), strict=True))
    return posterior.sets_from(
        parts, lambda part: choose(part, np.where(part.columns == BLANK, 0, sums[part].marginals()))
    )


def _n_in_reach(posterior: ShortlistPosterior, thresholds: Array) -> int:
    """Return how far down the tail a label could pass its (L,) threshold."""
    shortlist = posterior.potentials
    tail, most = shortlist.sparse_constraints.unnamed_tail, 0.0
    for part in posterior.slots():
        by_row, by_label = tail.shares(part.columns, has_one_other(shortlist))
        most = max(most, by_row.max(initial=0))
    least = tail.log_odds[most * by_label > thresholds].min(initial=np.inf)
    return int(np.count_nonzero(shortlist.tail.log_odds >= least))


def shortlist_thresholds(posterior: ShortlistPosterior, weights: Array | None) -> dict[str, Array]:
    """Return the thresholds of ``"f1_micro"`` and ``"f1_macro"`` for rows like these.

    Most labels are in none of the rows, so labels that are about equally rare share a threshold.
    """
    shortlist, parts = posterior.potentials, posterior.slots()
    weights = np.ones(shortlist.n_rows) if weights is None else weights
    rows = np.concatenate([part.rows for part in parts])
    columns = np.concatenate([part.columns for part in parts])
    marginals = np.concatenate([part.marginals() for part in parts])
    by_row, by_label = shortlist.tail.shares(columns, has_one_other(shortlist))
    unlisted = weights[rows] @ (marginals[:, -1] * by_row) * by_label
    is_label = columns != BLANK
    counts = np.broadcast_to(weights[rows, None], columns.shape)[is_label]
    columns, marginals = columns[is_label], marginals[is_label]

    def threshold(labels: Array) -> float:
        # The labels that no row lists are missed at any threshold.
        own, rare = labels[columns], 1e-9
        values = np.append(marginals[own], rare)[:, None]
        totals = np.append(counts[own], unlisted[labels].sum() / rare)
        return float(expected_f1_thresholds(values, totals)[0])

    micro, macro = threshold(np.ones(shortlist.n_labels, bool)), np.empty(shortlist.n_labels)
    bands = np.floor(shortlist.tail.log_odds.clip(-50) * BANDS_PER_NAT)
    for band in np.unique(bands):
        has_rows = np.count_nonzero(bands[columns] == band) >= FEW_SLOTS
        macro[bands == band] = max(threshold(bands == band), micro / 4) if has_rows else micro
    return {"f1_micro": np.array(micro), "f1_macro": macro}
