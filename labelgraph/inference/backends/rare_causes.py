"""Leading the samples of a directed model to the rare values that would explain its evidence.

Samples drawn from the conditionals alone miss a rare cause, and their weights do not show it. So
one backward pass of Pearl's λ messages along a likely set finds what the evidence asks of each
label. A value that it asks for is proposed more often, but not so often as to crowd out the other
explanations (Cheng and Druzdzel 2000).
"""

import numpy as np

from labelgraph._base.fast_math import softplus
from labelgraph._base.jit import lean, plain
from labelgraph._base.types import Array
from labelgraph.inference.backends.local_log_odds import LocalLogOdds, local_log_odds_of
from labelgraph.potentials import UNKNOWN, Potentials

#: The log-odds of a rare value are raised to at most this.
MOST_PROPOSED = -2.0
#: A weaker pull is left to the weights, and is not passed on to a label's parents.
LEAST_PULL = 1.0
#: The log-likelihood ratio that stands for a known value.
_KNOWN = 1e6


def shifts_to_causes(potentials: Potentials) -> Array:
    """Return the (n, L) additions to the log-odds of logistic conditionals under evidence."""
    known = plain(potentials.known_labels(), np.int8)
    log_odds, pulls = np.empty((2, *known.shape))
    _pull_back(local_log_odds_of(potentials), known, log_odds, pulls)
    to_rare = np.where(log_odds > 0, -1.0, 1.0)
    raised = np.minimum(to_rare * pulls, abs(log_odds) + MOST_PROPOSED)
    return np.where((known == UNKNOWN) & (raised > LEAST_PULL), to_rare * raised, 0.0)


@lean
def _pull_back(model: LocalLogOdds, known: Array, log_odds: Array, pulls: Array) -> None:
    """Write the log-odds along the greedy set, and the evidence's log-likelihood ratios."""
    weights = model.couplings[0]
    for row in range(len(known)):
        fixed, odds, pull = known[row], log_odds[row], pulls[row]
        for label in range(len(fixed)):
            odds[label] = model.base[row, label]
            pull[label] = 0.0 if fixed[label] == UNKNOWN else _KNOWN * (2 * fixed[label] - 1)
        for label in model.order:
            if fixed[label] == 1 or (fixed[label] == UNKNOWN and odds[label] > 0):
                for child in range(len(fixed)):
                    odds[child] += weights[label, child]
        for child in model.order[::-1]:
            if abs(pull[child]) < LEAST_PULL:
                continue
            now = softplus(odds[child] + pull[child]) - softplus(odds[child])
            for label in range(len(fixed)):
                if fixed[label] == UNKNOWN and weights[label, child] != 0:
                    sign = -1.0 if odds[label] > 0 else 1.0
                    flipped = odds[child] + sign * weights[label, child]
                    pull[label] += sign * (
                        softplus(flipped + pull[child]) - softplus(flipped) - now
                    )
