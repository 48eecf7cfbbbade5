"""Telling whether a model was trained on some rows.

Short texts and features with few values recur in new data too, so a match alone proves nothing.
If the new rows and the training rows come from one source, every way of dealing the pooled rows
into the two is equally likely. Rows that were trained on make more distinct rows appear on both
sides than such a deal would.
"""

from typing import Any, NamedTuple

import numpy as np

from labelgraph._base.row_hashes import HashSample
from labelgraph._base.types import Array, Matrix
from labelgraph.evaluation.unwrap import unwrapped
from labelgraph.learners import LabelGraphEstimator

#: New rows are taken for training rows with at most this probability.
FALSE_ALARMS = 1e-3
#: A smaller share of training rows among the rows moves no score enough to matter.
LEAST_SHARE = 0.02
#: From this many distinct rows, it is no accident if all their counts match or share a factor.
MANY_DISTINCT = 20


class SeenRows(NamedTuple):
    """How many of some rows a model saw in training."""

    n_rows: int
    #: Those that equal a training row; an estimate beyond 65,536 distinct training rows.
    n_seen: int
    #: How many new rows would, going by how often the training rows repeat each other.
    n_expected: int
    #: Whether more were seen than such repeats explain.
    is_leak: bool

    def __str__(self) -> str:
        repeats = f", where repeats would explain about {self.n_expected:,}" * (self.n_expected > 0)
        return f"{self.n_seen:,} of these {self.n_rows:,} rows are among the training rows{repeats}"


def trained_on(model: Any, X: Matrix, Y: Any) -> SeenRows | None:
    """Return how many of these rows the model was trained on, or None if that is not known.

    It is not known for another library's estimator, or for a model from a file of format 1.

    Parameters
    ----------
    model : fitted estimator, which may be inside pipelines and parameter searches
    X : the features of n rows, as for ``predict``
    Y : their labels, as for ``score``

    Examples
    --------
    >>> from labelgraph import BinaryRelevance
    >>> X = np.random.default_rng(0).normal(size=(200, 3))
    >>> model = BinaryRelevance().fit(X[:100], X[:100] > 0)
    >>> trained_on(model, X[70:], X[70:] > 0)
    SeenRows(n_rows=130, n_seen=30, n_expected=0, is_leak=True)
    """
    estimator, X = unwrapped(model, X)
    if not isinstance(estimator, LabelGraphEstimator):
        return None
    pairs = estimator._hashes_beside_training(X, Y)
    if pairs is None:
        return None
    exact, rounded = (_compare(*pair) for pair in pairs)
    # Rounding also matches rows that differ, so it speaks only where exact matching fails.
    return rounded if rounded.is_leak and not exact.is_leak else exact


def _compare(training: HashSample, hashes: Array) -> SeenRows:
    n_rows, sampled = len(hashes), hashes[hashes <= training.limit]
    if not len(sampled):
        return SeenRows(n_rows, 0, 0, False)
    distinct, places = np.unique(np.r_[training.hashes, sampled], return_inverse=True)
    old = np.bincount(places[: len(training.hashes)], training.counts, len(distinct)).astype(int)
    new = np.bincount(places[len(training.hashes) :], minlength=len(distinct))
    n_seen = round(n_rows * new[old > 0].sum() / len(sampled))
    is_same = len(distinct) >= MANY_DISTINCT and np.array_equal(old, new)

    # Writing every row several times, as by oversampling, makes no natural repeats.
    old_factor, new_factor = _common_factor(old), _common_factor(new)
    old, new = old // old_factor, new // new_factor
    n_expected = round(n_rows * old[old > 1].sum() / old.sum())  # Good (1953)
    share = n_rows / new_factor / (n_rows / new_factor + training.n_rows / old_factor)
    sizes, n_of_size = np.unique(old + new, return_counts=True)
    on_both_sides = (1 - share**sizes - (1 - share) ** sizes).clip(0)
    n_shared = int(np.count_nonzero(old * new))
    # A leaked row adds itself to the shared ones, but also a pair to those that are dealt.
    n_leaked = (n_shared - n_of_size @ on_both_sides) / (1 - 2 * share * (1 - share))
    matters = n_leaked >= LEAST_SHARE * np.count_nonzero(new)
    is_leak = is_same or (matters and _tail(n_of_size, on_both_sides, n_shared) <= FALSE_ALARMS)
    return SeenRows(n_rows, n_seen, n_expected, bool(is_leak))


def _common_factor(counts: Array) -> int:
    return int(np.gcd.reduce(counts)) if np.count_nonzero(counts) >= MANY_DISTINCT else 1


def _tail(n_trials: Array, probabilities: Array, total: int) -> float:
    """Return Chernoff's bound on the probability that a sum of binomials reaches a total."""
    tilts = np.geomspace(1e-3, 30, 100)
    bounds = np.log1p(np.outer(np.expm1(tilts), probabilities)) @ n_trials - tilts * total
    return float(np.exp(min(bounds.min(), 0.0)))
