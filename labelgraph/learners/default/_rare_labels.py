"""F1 thresholds for the labels that a sample of the held-out rows has too few examples of."""

import numpy as np
from scipy.special import expit

from labelgraph._base.types import Array
from labelgraph.decisions.thresholds import expected_f1_thresholds
from labelgraph.inference import infer
from labelgraph.inference.chunks import row_chunks
from labelgraph.learners._stacking.base_learner import from_log_odds
from labelgraph.learners.default._every_row import EveryRow
from labelgraph.solvers.crf.on_scores import Combination

#: A sample of rows with fewer examples of a label is too small to set its F1 threshold.
FEW_EXAMPLES = 25
#: A row needs inference if some rare label alone has this share of its threshold, ...
NEAR = 0.2
#: ... but at most this many rows get it.
MAX_ROWS = 10_000


def rare_thresholds(
    calibration: Combination, every_row: EveryRow, sampled: Array
) -> tuple[Array, tuple[Array, Array]]:
    """Return (L,) thresholds from all rows, NaN but for the labels that are rare in the (m, L)
    ``sampled`` ones; and those labels, with all rows' answers for them.

    The thresholds will be applied to the joint marginals, so the rows that might pass one get
    those. The others only add to a label's expected count, for which its calibration will do.
    """
    held_out, rare = every_row.held_out[0], np.flatnonzero((sampled == 1).sum(0) < FEW_EXAMPLES)
    alone = Combination(calibration.weights[:, rare], calibration.intercept[rare])
    marginals = expit(alone(from_log_odds(held_out.log_odds[:, rare])))
    first = expected_f1_thresholds(marginals, held_out.weights).clip(1e-300)
    nearness = (marginals / first).max(axis=1, initial=0.0)
    near = np.argsort(-nearness)[: min(np.count_nonzero(nearness > NEAR), MAX_ROWS)]
    if len(near) and infer(one := every_row(held_out.rows[:1])).is_exact("marginals"):
        for part in row_chunks(len(near), 8 * one.row_size):
            potentials = every_row(held_out.rows[near[part]])
            marginals[near[part]] = infer(potentials).marginals()[:, rare]
    thresholds = np.full(sampled.shape[1], np.nan)
    thresholds[rare] = expected_f1_thresholds(marginals, held_out.weights)
    return thresholds, (rare, marginals > thresholds[rare])
