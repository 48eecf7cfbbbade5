"""What the default model says of a row whose texts are empty, or unlike any in training."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.special import logit

from labelgraph._base.types import Array, Matrix
from labelgraph.inference import infer
from labelgraph.inference.matching import matching_unary
from labelgraph.learners._stacking.base_learner import BaseLearner
from labelgraph.learners._stacking.cross_fitted import CrossFitted
from labelgraph.learners.default._choice import table_encoder_of
from labelgraph.learners.default._stack import scores_of
from labelgraph.learners.default._training_rows import TrainingRows
from labelgraph.potentials import UNKNOWN, Potentials
from labelgraph.preprocessing.table_encoder import has_text
from labelgraph.solvers.crf.on_scores import Combination

#: From this many empty rows in training, their own rates count, beside as many at the base rates.
MANY_EMPTY = 20


class BaseRates(NamedTuple):
    """Gives such a row the unary potentials whose marginals are the labels' base rates.

    The meta-learner would take the lack of any telling word as evidence against every label.
    """

    log_odds: Array  #: (L,), the meta-learner's for an empty row
    unary: Array  #: (L,)

    @classmethod
    def fit(
        cls,
        log_odds: Array,
        potentials: Callable[[Array], Potentials],
        Y: Array,
        weights: Array,
        is_empty: Array,
    ) -> Self:
        """``potentials`` makes the whole distribution of (1, L) unary potentials."""
        on, known = weights @ (Y == 1), weights @ (Y != UNKNOWN)
        rates = on / known.clip(1e-12)
        if is_empty.sum() >= MANY_EMPTY:
            on, known = (weights[is_empty] @ each for each in (Y[is_empty] == 1, Y[is_empty] >= 0))
            rates = (on + MANY_EMPTY * rates) / (known + MANY_EMPTY)
        least = 0.5 / (len(Y) + 1)
        aim = logit(rates.clip(least, 1 - least))
        unary = matching_unary(aim, lambda own: infer(potentials(own[None])).marginals()[0])
        return cls(log_odds, unary)

    def applies(self, log_odds: Array) -> Array:
        """Return (n,): whether each row's (n, L) log-odds are those of an empty row."""
        return np.abs(log_odds - self.log_odds).max(axis=1) < 1e-5


def fit_base_rates(
    base_learners: Sequence[BaseLearner],
    meta_learner: Combination,
    potentials: Callable[[Array], Potentials],
    X: Matrix,
    Y: Array,
    training: TrainingRows,
) -> BaseRates | None:
    """Fit what an empty row gets, if the built-in base learners read only texts."""
    table = table_encoder_of(base_learners)
    if table is None or not has_text(table) or table.without_texts():
        return None
    if any(isinstance(each, CrossFitted) for each in base_learners):
        return None  # it may not take empty texts, and has its own say on unknown ones
    empty = np.full((1, len(table.kinds_)), "", object)
    log_odds = meta_learner(scores_of(base_learners, empty))[0]
    is_empty = np.all([column == "" for column in table.texts(X)], axis=0)
    rows = np.r_[training.kept, training.repeats[is_empty[training.repeats]]]
    weights = np.r_[training.weights, np.ones(len(rows) - len(training.kept))]
    return BaseRates.fit(log_odds, potentials, Y[rows], weights, is_empty[rows])
