"""A method's own decision rule, where that is not the most probable set.

A ranker has its threshold, a wrapped classifier its ``predict``, and RAkEL its vote. The learner
only says what those choose. This module holds the choices to the evidence and the constraints.
"""

from typing import TypeAlias

import numpy as np
from scipy.special import expit

from labelgraph._base.types import Array
from labelgraph.decisions.constrained import best_allowed
from labelgraph.decisions.vote import vote
from labelgraph.inference import Posterior

#: What a method chooses for n rows: its (n, L) sets, or the (n, k) pick of each clique that votes.
Choices: TypeAlias = Array | list[Array]

#: The most that it costs to overturn a choice that goes against the label's own probability.
_BARELY = 1e-6


def own_rule(posterior: Posterior, choices: Choices | None = None) -> Array:
    """Return the method's own sets. Without ``choices``, that is the vote of the model's parts."""
    if choices is None or isinstance(choices, list):
        return vote(posterior, choices)
    given, sets = posterior.potentials, choices.astype(np.int8)
    broken = ~given.obeyed_by(sets[:, None])[:, 0]
    if not broken.any():
        return sets
    if len(given.graph.edge_index):
        return np.where(broken[:, None], posterior.map(), sets)
    # Among independent labels, the least probable choices are overturned first.
    signs = 2.0 * sets - 1
    confidence = signs * given.unary
    return best_allowed(
        posterior, signs * np.maximum(confidence, _BARELY * expit(confidence)), sets
    )
