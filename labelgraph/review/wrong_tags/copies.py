"""Copies of a row that carry different tags: at most one of their label sets is right.

A model cannot see this, because copies are held out together.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import logit

from labelgraph._base.equal_rows import first_equal, first_with_key
from labelgraph._base.types import Array, Matrix
from labelgraph.labels.sets import UNKNOWN, set_keys

#: The probability that equal features mean equal tags. "Thanks!" is said in many contexts.
SAME_TAGS = 0.9


class Conflicts(NamedTuple):
    """The m rows that have a copy with other tags."""

    rows: Array  #: (m,)
    #: (m,): the probability that a row's tags are wrong, given those of its copies too.
    scores: Array
    #: (m,): the copy with the likeliest of the other label sets.
    rivals: Array
    #: (m,): whether that copy is likelier to be right than any correction that the model suggests.
    follows_rival: Array


def conflicts(X: Matrix, Y: Matrix, scores: Array, is_open: Array) -> Conflicts:
    """Weigh the tags of equal rows against each other, given their (n,) scores from the model.

    Only rows that are ``is_open``, and whose labels are all known, take part.
    """
    rows = np.flatnonzero(is_open & ((Y == UNKNOWN).sum(axis=1) == 0))
    equal, sets = first_equal(X)[rows], first_with_key(set_keys(Y[rows]))
    # A version is one label set of one row's features. Versions are sorted by those features.
    _, firsts, versions, counts = np.unique(
        equal * len(scores) + sets, return_index=True, return_inverse=True, return_counts=True
    )
    starts, copies = np.unique(equal[firsts], return_index=True, return_inverse=True)[1:]
    sizes, most = np.add.reduceat(counts, starts), np.maximum.reduceat(counts, starts)
    # Equal features say little where they are a category with many sets, or disagree in most rows.
    trust = SAME_TAGS * max(0.0, 1 - 2 * sizes[most < sizes].sum() / len(scores))
    in_conflict = (most < sizes) & (2 * most >= sizes) & (trust > 0)

    # Each further copy with the same tags is one slip fewer to explain.
    own, slip_rate = scores[rows[firsts]], np.clip(scores.mean(), 0.01, 0.3)
    support = -logit(own.clip(1e-12, 1 - 1e-12)) - counts * logit(slip_rate)
    is_right = np.exp(support - np.logaddexp.reduceat(support, starts)[copies])
    order, places = np.lexsort((-support, copies)), np.flatnonzero(in_conflict[copies[versions]])
    version = versions[places]
    best, second = order[starts[copies[version]]], order[starts[copies[version]] + 1]
    rival = np.where(version == best, second, best)
    # The winner can still be wrong, as the model says; the others are wrong if they lose.
    lost, doubted = trust * (1 - is_right[version]), own[version]
    return Conflicts(
        rows[places],
        lost + (1 - lost) * doubted,
        rows[firsts[rival]],
        trust * is_right[rival] > (1 - lost) * doubted,
    )
