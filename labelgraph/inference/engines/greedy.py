"""Deciding each label in turn, with no search."""

import numpy as np

from labelgraph._base.jit import kernel, plain
from labelgraph._base.types import Array
from labelgraph.inference.backends.local_log_odds import (
    LocalLogOdds,
    local_log_odds_of,
    log_odds_bytes,
    too_many_labels,
)
from labelgraph.inference.chunks import run
from labelgraph.inference.derived.feasibility import repaired
from labelgraph.inference.derived.k_best import TIE
from labelgraph.inference.engine import Engine
from labelgraph.inference.engines.beam import Beam
from labelgraph.inference.queries import Answer
from labelgraph.potentials import ClassifierLinks, LogisticLinks, Potentials


class Greedy(Engine):
    """Give each label, parents first, the value that looks better at that point.

    This is the classifier chain's published rule; wrapped classifiers decide by their own
    ``predict``. A greedy pass cannot see evidence or a constraint coming, so a row whose greedy
    set breaks one is searched instead, under a small budget. Undirected potentials get one pass
    in column order, which is a beam of width 1.

    References
    ----------
    Read, Pfahringer, Holmes and Frank (2009), Classifier chains for multi-label classification.

    Examples
    --------
    >>> from labelgraph import LabelGraph, Potentials, infer
    >>> chain = Potentials.directed(LabelGraph.chain(2, directed=True), [[0.3, -1.0]], [2.0])
    >>> infer(chain, "greedy").map()
    array([[1, 1]], dtype=int8)
    """

    name = "greedy"

    def objection(self, potentials: Potentials) -> str | None:
        return too_many_labels(potentials)

    def row_bytes(self, potentials: Potentials, query: str) -> int:
        return log_odds_bytes(potentials)

    def map(self, potentials: Potentials) -> Answer:
        if not potentials.links or not all(factor.is_constraint for factor in potentials.terms):
            return run(Beam(width=1), "map", potentials)
        if isinstance(potentials.links, ClassifierLinks):
            return repaired(potentials, potentials.links.own_choices())
        sets, model = np.empty(potentials.unary.shape, np.int8), local_log_odds_of(potentials)
        if isinstance(potentials.links, LogisticLinks) and potentials.links.thresholds is not None:
            model = model._replace(base=plain(model.base - potentials.links.thresholds))
        _follow_conditionals(model, np.empty(potentials.n_labels), sets)
        return repaired(potentials, sets)


@kernel
def _follow_conditionals(model: LocalLogOdds, log_odds: Array, sets: Array) -> None:
    for row in range(len(sets)):
        for label in range(len(log_odds)):
            log_odds[label] = model.base[row, label]
        for label in model.order:
            sets[row, label] = log_odds[label] > TIE
            if sets[row, label]:
                for other in range(len(log_odds)):
                    log_odds[other] += model.couplings[0, label, other]
