"""How much likelier than a CRF expects is a label set that was seen in training?

The corrected distribution is P(y) ∝ p(y)·(1 + [y was seen]·exp(bonus(y))), where p is the
CRF's. So no set loses all of its probability. The bonus is linear in the logarithms of how often
the set was seen and of how often the CRF expected it. Each training row is scored with its own
group left out of the counts, so the fit learns how often a set is new.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import minimize

from labelgraph._base.fast_math import log_sums
from labelgraph._base.types import Array, Matrix
from labelgraph.inference import infer
from labelgraph.inference.backends.enumeration import normalise
from labelgraph.inference.derived.k_best import TIE, best_of
from labelgraph.labels.sets import distinct_sets
from labelgraph.potentials import UNKNOWN, Listed, Mixture, Potentials
from labelgraph.potentials.potentials import no_unary

#: Beyond this many distinct sets, the rarest are left out.
MAX_SETS = 2500
#: The most rows times sets in the fit.
MAX_ENTRIES = 10**7
#: With a smaller share of rows whose set recurs, there is nothing to learn.
MIN_RECURRING = 0.1
#: As good as no bonus, yet finite, so that a list always has some set.
_NO_BONUS = -50.0
_PRIOR = np.array([0.0, 0.5, -0.5, 0.0])
#: Leaving a row out lowers the count of its own set, so a free fit can learn to favour the sets
#: that were seen less than expected. The signs forbid that.
_BOUNDS = (-15, 15), (0, 15), (-15, 0), (-15, 0)


class SetBonus(NamedTuple):
    """The fitted correction."""

    sets: Array  # (S, L)
    bonus: Array  # (S,)

    def __call__(self, crf: Potentials, changes: Array | float) -> Mixture:
        """Return the corrected distribution, as a mixture of the CRF and the listed sets.

        ``changes``, (n, S) or (n, 1), is added to the bonus.
        """
        log_partition = infer(crf).log_partition()[:, None]
        scores = crf.score_sets(self.sets[None]) + (changes - log_partition)
        scores += self.bonus
        log_total = np.logaddexp(0.0, normalise(scores.copy())[1])[:, None]
        blank, factor = (
            no_unary(crf.n_rows, crf.graph),
            Listed(np.arange(crf.n_labels), scores, self.sets),
        )
        members = crf.without_constraints(), Potentials(crf.graph, blank, terms=(factor,))
        log_weights = -np.hstack([log_partition + log_total, log_total])
        return Mixture(
            crf.graph, blank, terms=crf.constraints, members=members, log_weights=log_weights
        )

    def modes(self, crf: Potentials, changes: Array) -> Array:
        """Return the (n, L) most probable sets, which need no normaliser.

        A bonus only raises a set, so the best is a listed one or the CRF's own best.
        """
        own = infer(crf).map()[:, None]
        listed = crf.score_sets(self.sets[None]) + log_sums(np.zeros((1, 1)), self.bonus + changes)
        best = self.sets[(listed >= listed.max(axis=1, keepdims=True) - TIE).argmax(axis=1), None]
        scores = np.column_stack([crf.score_sets(own), listed.max(axis=1)])
        return best_of(np.concatenate([own, best], axis=1), scores, 1)[0][:, 0]


class BonusFit(NamedTuple):
    """The bonus, and what it would have been without each training row's group."""

    fitted: SetBonus
    #: (groups, S), sparse: to be added to the bonus.
    changes: Matrix


def fit_set_bonus(
    crf: Potentials, Y: Array, weights: Array, groups: Array, seed: int
) -> BonusFit | None:
    """Fit the correction to (n, L) labels, with (n,) weights and groups.

    Only rows whose labels are all known count. The result is ``None`` if sets hardly recur.
    """
    complete = (Y != UNKNOWN).all(axis=1)
    if complete.mean() < 0.5:
        return None
    weights = weights * complete
    sets, places = distinct_sets(Y.clip(0))
    counts, by_group = np.bincount(places, weights), sparse.csr_array((weights, (groups, places)))
    least = 1e-9 + (0 if len(counts) <= MAX_SETS else np.sort(counts)[-MAX_SETS - 1])
    recurs = counts[places] - by_group[groups, places] > least
    if weights @ recurs < MIN_RECURRING * weights.sum():
        return None
    kept = counts > least
    sets, counts, by_group = sets[kept], counts[kept], by_group[:, kept]
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(complete))
    rows = rows[: MAX_ENTRIES // len(sets)]
    sample, shares = crf.take(rows), weights[rows]
    fitted = np.exp(sample.score_sets(sets[None]) - infer(sample).log_partition()[:, None])
    expected = shares @ fitted * weights.sum() / shares.sum()
    features = _features(counts, expected)

    # A set that a row's own group has is counted without that group.
    others = counts[by_group.indices] - by_group.data
    own_features = _features(others, expected[by_group.indices])
    entries = sparse.csr_array(
        (np.arange(1, len(others) + 1), by_group.indices, by_group.indptr), by_group.shape
    )
    own = entries[groups[rows]].tocoo()
    own_fitted, entry = fitted[own.coords], own.data - 1
    fitted[own.coords] = 0.0
    is_true = own.col == np.where(kept, np.cumsum(kept) - 1, -1)[places[rows]][own.row]
    n_true = np.bincount(entry, is_true * shares[own.row], len(others))

    def objective(parameters: Array) -> tuple[float, Array]:
        lifts = np.exp(features @ parameters)
        own_lifts = np.exp(own_features @ parameters) * (others > least)
        totals = 1 + fitted @ lifts + np.bincount(own.row, own_fitted * own_lifts[entry], len(rows))
        offset, inverses = parameters - _PRIOR, shares / totals
        value = shares @ np.log(totals) - n_true @ np.log1p(own_lifts) + offset @ offset
        n_expected = np.bincount(entry, own_fitted * inverses[own.row], len(others))
        own_pull = own_lifts * (n_expected - n_true / (1 + own_lifts))
        return value, inverses @ fitted * lifts @ features + own_pull @ own_features + 2 * offset

    fit = minimize(objective, _PRIOR, jac=True, method="L-BFGS-B", bounds=_BOUNDS)
    bonus = features @ fit.x
    by_group.data = (
        np.where(others > least, own_features @ fit.x, _NO_BONUS) - bonus[by_group.indices]
    )
    return BonusFit(SetBonus(sets, bonus), by_group)


def _features(counts: Array, expected: Array) -> Array:
    logs = np.log(np.maximum(counts, 1)), np.log(expected + 0.1)
    return np.column_stack([np.ones(len(counts)), *logs, counts < 1.5])
