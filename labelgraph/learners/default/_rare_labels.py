"""F1 thresholds for the labels that a sample of the held-out rows has too few examples of."""

import numpy as np
from scipy.special import expit

from labelgraph._base.types import Array
from labelgraph.decisions.thresholds import expected_f1_thresholds
from labelgraph.learners._stacking.base_learner import from_log_odds
from labelgraph.learners.default._stack import HeldOut
from labelgraph.solvers.crf.on_scores import Combination

#: A sample of rows with fewer examples of a label is too small to set its F1 threshold.
FEW_EXAMPLES = 25


def rare_thresholds(
    calibration: Combination, held_out: HeldOut, sampled: Array
) -> tuple[Array, tuple[Array, Array]]:
    """Return (L,) thresholds from all rows, NaN but for the labels that are rare in the (m, L)
    ``sampled`` ones; and those labels, with all rows' answers for them.
    """
    rare = np.flatnonzero((sampled == 1).sum(axis=0) < FEW_EXAMPLES)
    alone = Combination(calibration.weights[:, rare], calibration.intercept[rare])
    marginals = expit(alone(from_log_odds(held_out.log_odds[:, rare])))
    thresholds = np.full(sampled.shape[1], np.nan)
    thresholds[rare] = expected_f1_thresholds(marginals, held_out.weights)
    return thresholds, (rare, marginals > thresholds[rare])
