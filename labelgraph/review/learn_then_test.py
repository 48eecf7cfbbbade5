"""The lowest threshold on a score above which a precision is certified.

Thresholds are tested from the strictest down, and testing stops at the first that fails, so no
correction for their number is needed (Angelopoulos et al. 2021, Learn then Test). One sequence from
the very top would end at its first error, where the rows are few. So the risk is shared among
sequences that start at several places, and one that reaches the next start adds its share to that
one (the fallback procedure of Wiens 2003). Most goes to the start where the score equals the
precision, which for calibrated probabilities is near the surest test.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr, expit, logit, rel_entr

from labelgraph._base.types import Array

#: The shares of the risk: two starts for a model that is overconfident, the one at the precision,
#: and two for a model that is underconfident.
_SHARES = (0.03, 0.2, 0.65, 0.1, 0.02)
#: For tags: where these start, and the grid of thresholds, in log-odds from the precision.
_TAG_STARTS, _TAG_GRID = (3.0, 1.0, 0.0, -1.0, -2.5), np.linspace(3, -6, 181)
#: The most of its wealth that a bet may lose on one row.
_MOST_AT_STAKE = 0.9


class Certified(NamedTuple):
    """The outcome of the tests."""

    #: Infinite if nothing can be accepted.
    threshold: float
    #: If so, about how many rows like these would do; None if no number would.
    rows_needed: int | None = None


def fewest_rows(precision: float, risk: float) -> int:
    """Return how many rows it takes to certify a precision when every one is right."""
    return math.ceil(math.log(risk) / math.log(precision))


def certify_rows(scores: Array, right: Array, precision: float, risk: float) -> Certified:
    """Certify a threshold on the (n,) scores of independent rows, by exact binomial tests.

    Test k is on the k best rows, and certifies the thresholds between the k-th score and the next.
    Though the rows place these thresholds, the level is exact. Take the stretch of sound thresholds
    in which a sequence starts. The rows above it have just the precision asked for, and so do those
    within it. So given how many there are of each, the errors at its end are binomial, and the
    sequence must pass that test to go wrong. That needs every k tested, with ties in random order.
    """
    n_rows, fewest = len(scores), fewest_rows(precision, risk)
    order = _shuffled(n_rows)
    order = order[np.argsort(-scores[order], kind="stable")]
    sizes, n_wrong = np.arange(n_rows + 1), np.r_[0, np.cumsum(~right[order])]
    starts = [(fewest, risk)]
    if n_rows >= 3 * fewest:
        main = max(int((scores >= precision).sum()), min(3 * fewest, n_rows // 2))
        places = 0, math.isqrt(fewest * n_rows), main, n_rows // 3, n_rows
        starts = [
            (min(max(place, fewest_rows(precision, share * risk)), n_rows), share * risk)
            for place, share in zip(places, _SHARES, strict=True)
        ]
    passed = _fallback(bdtr(n_wrong, sizes, 1 - precision), starts)
    ranked = scores[order]
    passed[1:-1] &= ranked[:-1] > ranked[1:]  # a threshold cannot part equal scores
    if passed[-1]:
        return Certified(0.0)
    if passed.any():
        last = np.flatnonzero(passed)[-1]
        return Certified(float(ranked[last - 1 : last + 1].mean()))
    # One more row of each kind keeps a lucky few at the top from promising too much.
    seen = np.maximum((sizes - n_wrong + 1) / (sizes + 2), precision)
    growth = sizes * (rel_entr(seen, precision) + rel_entr(1 - seen, 1 - precision))
    growth[1:-1] *= ranked[:-1] > ranked[1:]
    return Certified(math.inf, _rows_needed(growth.max(), n_rows, risk))


def certify_tags(scores: Array, right: Array, precision: float, risk: float) -> Certified:
    """Certify a threshold on (n, K) scores of tags, which may depend on each other within a row.

    The precision holds if a row's right tags, less that share of its accepted ones, are positive on
    average. Rows are independent and this gain is bounded, so it is tested by betting on it
    (Waudby-Smith and Ramdas 2024). An unused place has the score 0.
    """
    order = _shuffled(len(scores))
    scores, worth = scores[order], right[order] - precision
    thresholds = expit(logit(precision) + _TAG_GRID)
    largest_bet = _MOST_AT_STAKE / (precision * scores.shape[1])
    p_values, growth = np.empty((2, len(thresholds)))
    for place, threshold in enumerate(thresholds):
        gains = (worth * (scores >= threshold)).sum(axis=1)
        p_values[place] = _betting_p_value(gains, precision * (1 - precision), largest_bet, risk)
        gains = np.r_[gains, 1 - precision, -precision]
        bet = np.clip(gains.sum() / (gains @ gains), 0, largest_bet)
        growth[place] = np.log1p(bet * gains).sum()
    places = (int(np.abs(_TAG_GRID - start).argmin()) for start in _TAG_STARTS)
    passed = _fallback(p_values, zip(places, risk * np.array(_SHARES), strict=True))
    if passed.any():
        return Certified(float(thresholds[passed][-1]))
    return Certified(math.inf, _rows_needed(growth.max(), len(scores), risk))


def _shuffled(n_rows: int) -> Array:
    """Return an order that undoes any sorting of a file."""
    return np.random.default_rng(0).permutation(n_rows)


def _fallback(p_values: Array, starts: Iterable[tuple[int, float]]) -> Array:
    """Return which tests pass, given each sequence's first test and its share of the risk.

    A sequence's first test only opens it, unless it is the last of all.
    """
    places, shares = zip(*sorted(starts, key=lambda start: (start[0], -start[1])), strict=True)
    passed, level = np.zeros(len(p_values), bool), 0.0
    for first, last, share in zip(places, [*places[1:], len(p_values) - 1], shares, strict=True):
        if level or p_values[first] <= share:
            level += share
            tests = slice(first + 1, last + 1)
            passed[tests] = np.logical_and.accumulate(p_values[tests] <= level)
            level *= bool(passed[tests].all())
    passed[-1] = level > 0
    return passed


def _betting_p_value(gains: Array, variance: float, largest_bet: float, risk: float) -> float:
    """Return a p-value for a mean gain of at most 0. Each bet is sized by the earlier rows."""
    n_rows = len(gains)
    variances = np.cumsum(np.r_[variance, gains[:-1] ** 2]) / np.arange(1, n_rows + 1)
    bets = np.minimum(np.sqrt(-2 * math.log(risk) / (n_rows * variances)), largest_bet)
    return math.exp(-np.cumsum(np.log1p(bets * gains)).max(initial=0))


def _rows_needed(growth: float, n_rows: int, risk: float) -> int | None:
    """Scale up the rows until the log of the evidence, ``growth`` so far, is ample."""
    if growth <= 1e-9:
        return None
    needed = n_rows * max(-math.log(risk / 10) / growth, 1.5)
    step = 10 ** max(int(math.log10(needed)) - 1, 0)
    return math.ceil(needed / step) * step
