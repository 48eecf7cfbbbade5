"""How much likelier than a field expects is a label set that was seen in training?

The corrected distribution is P(y) ∝ p(y)·(1 + [y was seen]·exp(bonus(y))), where p is the
field's. So no set loses all of its probability. The bonus is linear in the logarithms of how often
the set was seen and of how often the field expected it. Each training row is scored with its own
set counted once less, so the fit learns how often a set is new.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from labelgraph._base.types import Array
from labelgraph.inference import infer
from labelgraph.inference.enumeration import normalise
from labelgraph.potentials import Listed, Mixture, Potentials
from labelgraph.potentials.potentials import no_unary
from labelgraph.potentials.sets import distinct_sets

#: Beyond this many distinct sets, the rarest are left out.
MAX_SETS = 2500
#: The most rows times sets in the fit.
MAX_CELLS = 10**7
#: With a smaller share of rows whose set recurs, there is nothing to learn.
MIN_RECURRING = 0.1
_PRIOR = np.array([0.0, 0.5, -0.5, 0.0])


class SetBonus(NamedTuple):
    """The fitted correction."""

    sets: Array  # (S, L)
    bonus: Array  # (S,)

    def __call__(self, field: Potentials) -> Mixture:
        """Return the corrected distribution, as a mixture of the field and of the listed sets."""
        log_partition = infer(field).log_partition()[:, None]
        scores = field.score_sets(self.sets[None]) - log_partition + self.bonus
        log_total = np.logaddexp(0.0, normalise(scores.copy())[1])[:, None]
        blank, term = (
            no_unary(field.n_rows, field.graph),
            Listed(np.arange(field.n_labels), scores, self.sets),
        )
        members = field, Potentials(field.graph, blank, terms=(term,))
        log_weights = -np.hstack([log_partition + log_total, log_total])
        return Mixture(field.graph, blank, members=members, log_weights=log_weights)


def fit_set_bonus(field: Potentials, Y: Array, seed: int) -> SetBonus | None:
    """Fit the correction to fully known (n, L) labels; ``None`` if sets hardly recur."""
    sets, places = distinct_sets(Y)
    counts = np.bincount(places)
    least = 1 if len(counts) <= MAX_SETS else np.sort(counts)[-MAX_SETS - 1] + 1
    if np.mean(counts[places] > least) < MIN_RECURRING:
        return None
    kept = counts >= least
    rows = np.random.default_rng(seed).permutation(len(Y))[: MAX_CELLS // kept.sum()]
    sample = field.take(rows)
    chances = np.exp(sample.score_sets(sets[None, kept]) - infer(sample).log_partition()[:, None])
    expected = chances.sum(axis=0) * len(Y) / len(rows)

    listed = np.flatnonzero(kept[places[rows]])
    own = (np.cumsum(kept) - 1)[places[rows[listed]]]
    own_chances, others = chances[listed, own], counts[kept][own] - 1
    chances[listed, own] = 0.0
    features = _features(counts[kept], expected)
    own_features = _features(others, expected[own])

    def objective(parameters: Array) -> tuple[float, Array]:
        lifts = np.exp(features @ parameters)
        own_lifts = np.exp(own_features @ parameters) * (others >= least)
        totals = 1 + chances @ lifts
        totals[listed] += own_chances * own_lifts
        offset = parameters - _PRIOR
        value = np.log(totals).sum() - np.log1p(own_lifts).sum() + offset @ offset
        own_pull = own_lifts * (own_chances / totals[listed] - 1 / (1 + own_lifts))
        return value, (
            1 / totals
        ) @ chances * lifts @ features + own_pull @ own_features + 2 * offset

    fit = minimize(objective, _PRIOR, jac=True, method="L-BFGS-B", bounds=[(-15, 15)] * len(_PRIOR))
    return SetBonus(sets[kept], features @ fit.x)


def _features(counts: Array, expected: Array) -> Array:
    logs = np.log(np.maximum(counts, 1)), np.log(expected + 0.1)
    return np.column_stack([np.ones(len(counts)), *logs, counts == 1])
