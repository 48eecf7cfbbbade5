"""Stacking (Wolpert 1992): base learners, and meta-learners on their held-out scores."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit

from labelgraph._base.rows import take_rows
from labelgraph._base.types import Array, Matrix
from labelgraph.inference.chunks import row_chunks
from labelgraph.learners._stacking.base_learner import (
    BaseLearner,
    Holdout,
    regression_targets,
    trust_equally,
)
from labelgraph.learners.default._meta_learner import fit_meta_learner
from labelgraph.learners.default._relatives import Nearness, RelativeMetaLearner
from labelgraph.learners.default._training_rows import TrainingRows
from labelgraph.potentials import UNKNOWN
from labelgraph.solvers.crf.on_scores import FEW_ROWS, Combination

#: How many training rows are predicted again, to check that a meta-learner does not invert them.
SEEN_ROWS = 300
#: A meta-learner may have negative weights from this many groups.
MANY_GROUPS = 500
#: A meta-learner or a CRF is fitted on about this many rows at most, and rows times labels.
MAX_ROWS, MAX_ENTRIES = 20_000, 8e6
#: Rows with a relative get their own meta-learner from this share of all rows, ...
MANY_RELATED = 0.1
#: ... or if one row has this many repeats.
MANY_REPEATS = 10
#: In the CRF, rows scored with their relatives weigh at most this share of those scored without.
SECOND_LOOK = 0.15
PRIOR_ROWS = 10


class HeldOut(NamedTuple):
    """The meta-learner's log-odds of m training rows, scored as new rows will be."""

    rows: Array  #: (m,) places in X
    log_odds: Array  #: (m, L)
    #: (m,): how much evidence each row is. One among independent rows of equal weight is 1.
    weights: Array
    #: (m,): what was held out together.
    groups: Array


class Stack(NamedTuple):
    """The fitted meta-learners."""

    meta_learner: Combination
    relative_meta_learner: RelativeMetaLearner | None
    #: What the CRF learns from: rows scored without, and with, their relatives. It would not hold
    #: for a sort that it had not seen. The first is most like new rows.
    held_out: tuple[HeldOut, ...]


def scores_of(base_learners: Sequence[BaseLearner], X: Matrix) -> Array:
    """Return the (K, n, L) scores that fitted base learners give."""
    scores = [base_learner(X) for base_learner in base_learners]
    return np.concatenate(scores) if len(scores) > 1 else scores[0]


def fit_stack(
    base_learners: Sequence[BaseLearner], X: Matrix, Y: Array, training: TrainingRows, seed: int
) -> Stack:
    """Fit the base learners in place, then a meta-learner for new groups and one for known ones."""
    kept, weights = training.kept, training.weights
    related, related_weights = _related_sample(Y, training, seed)
    singles = related[related < len(kept)]
    # Without relatives among the kept rows, leaving out a group is leaving out a row.
    holdout = Holdout(training.groups, singles if training.have_relatives.any() else singles[:0])
    features = X if np.array_equal(kept, np.arange(len(Y))) else take_rows(X, kept)
    inputs = features, Y[kept], seed, weights if np.ptp(weights) > 1e-9 else None, holdout
    scores = np.concatenate([base_learner.fit(*inputs) for base_learner in base_learners])
    scores, alone = np.split(scores, [len(kept)], axis=1)
    meta_learner, held_out = _for_new_groups(base_learners, X, Y, training, scores, seed)
    if not len(related):
        return Stack(meta_learner, None, (held_out,))

    rows = np.r_[kept, training.repeats][related]
    is_kept, near_scores = (
        related < len(kept),
        np.empty((len(scores) + 2, *Y[rows].shape), np.float32),
    )
    near_scores[:-2, is_kept] = alone if len(holdout.singles) else scores[:, singles]
    # The base learners never saw a repeat, so what they say of it is held out as it stands.
    repeats = np.flatnonzero(~is_kept)
    for chunk in row_chunks(len(repeats), 16 * len(scores) * Y.shape[1]) if len(repeats) else ():
        near_scores[:-2, repeats[chunk]] = scores_of(
            base_learners, take_rows(X, rows[repeats[chunk]])
        )
    targets, own = regression_targets(Y[kept]), np.where(is_kept, related, 0)
    nearness = Nearness.fit(training, targets, seed)
    near_scores[-2:] = nearness.held_out(
        training.vectors[related], targets[own], weights[own] * is_kept
    )

    def seen(X: Matrix) -> Array:
        return np.concatenate([scores_of(base_learners, X), nearness(X)[1]])

    score = seen if len(rows) >= MANY_GROUPS else None
    near = _meta_learner(near_scores, X, Y, rows, related_weights, score)
    recur = training.groups_recur
    if not recur:  # these rows repeat the others' labels, so they are little more evidence
        related_weights *= min(1, SECOND_LOOK * held_out.weights.sum() / related_weights.sum())
    both = held_out, HeldOut(rows, near(near_scores), related_weights, np.arange(len(rows)))
    return Stack(
        meta_learner, RelativeMetaLearner(near, nearness, recur), both[::-1] if recur else both
    )


def _for_new_groups(
    base_learners: Sequence[BaseLearner],
    X: Matrix,
    Y: Array,
    training: TrainingRows,
    scores: Array,
    seed: int,
) -> tuple[Combination, HeldOut]:
    """Fit a meta-learner to the (K, n, L) scores that the kept rows got without their groups."""
    kept, weights, groups = training.kept, training.weights, training.groups
    sample, shares = sample_rows(Y[kept], seed)
    fit = partial(_meta_learner, scores[:, sample], X, Y, kept[sample])
    evidence = weights * weights.sum() / (weights @ weights)  # Kish's effective sample size
    # A few rows' worth is spread over all, so that one dominant weight cannot make a certainty.
    evidence += PRIOR_ROWS * (1 - evidence.mean()) / max(len(evidence), PRIOR_ROWS)
    if training.have_relatives.mean() >= MANY_RELATED:
        first = fit(shares * evidence[sample], None)
        evidence /= _design_effects(first(scores), scores[::2].mean(axis=0), Y[kept], groups)
    seen = partial(scores_of, base_learners) if groups.max() + 1 >= MANY_GROUPS else None
    meta_learner = fit(shares * evidence[sample], seen)
    return meta_learner, HeldOut(kept, meta_learner(scores), evidence, groups)


def _meta_learner(
    scores: Array,
    X: Matrix,
    Y: Array,
    rows: Array,
    weights: Array,
    score: Callable[[Matrix], Array] | None,
) -> Combination:
    """Fit to the rows' held-out scores. Negative weights need a way to ``score`` them again."""
    seen = score(take_rows(X, rows[:SEEN_ROWS])) if score else None
    return fit_meta_learner(scores, Y[rows], weights, trust_equally(len(scores)), seen)


def sample_rows(Y: Array, seed: int) -> tuple[Array, Array]:
    """Return shuffled rows to fit a meta-learner or a CRF on, and their weights.

    Large data is sampled. A row with a rare label is likelier to be kept, and weighs less.
    """
    wanted = min(MAX_ROWS, max(2000, MAX_ENTRIES / Y.shape[1]))
    wanted, generator = min(wanted, len(Y)), np.random.default_rng(seed)
    rarest = np.where(Y == 1, (Y == 1).sum(axis=0, dtype=np.int32), np.int32(len(Y))).min(axis=1)
    shares = np.clip(30 / rarest, wanted / len(Y), 1.0)
    rows = generator.permutation(np.flatnonzero(generator.random(len(Y)) < shares))
    return rows, wanted / len(Y) / shares[rows]


def _related_sample(Y: Array, training: TrainingRows, seed: int) -> tuple[Array, Array]:
    """Return rows that have a relative, as places among the kept rows and repeats, and weights."""
    unrepeated = training.n_repeats == 0  # the others are spoken for by their repeats
    is_related = training.have_relatives & unrepeated
    n_rows, n_repeats = len(training.vectors), len(training.repeats)
    are_many = is_related.sum() + n_repeats >= MANY_RELATED * n_rows
    matter = are_many or training.n_repeats.max() >= MANY_REPEATS
    if len(training.kept) < 2 or not matter:
        return np.empty(0, np.intp), np.empty(0)
    # A few ordinary rows join them, so that a handful of twins cannot decide alone.
    alone = np.random.default_rng(seed).permutation(np.flatnonzero(unrepeated & ~is_related))
    is_related[alone[: None if training.groups_recur else FEW_ROWS]] = True
    weights = np.r_[training.weights * is_related, training.repeat_weights]
    places = np.flatnonzero(weights)
    sample, shares = sample_rows(Y[np.r_[training.kept, training.repeats][places]], seed)
    weights = weights[places[sample]] * shares
    return places[sample], weights * weights.sum() / (weights @ weights)


def _design_effects(log_odds: Array, scores: Array, Y: Array, groups: Array) -> Array:
    """Return (n,): how many rows of each row's group say as much as one row alone (Kish 1965).

    What counts is how alike a group's rows pull on the weights of scores, or on couplings: their
    residuals times the scores, or times the other labels' residuals.
    """
    residuals = np.where(Y == UNKNOWN, 0.0, Y - expit(log_odds))
    members = sparse.csr_array((np.ones(len(Y)), (groups, np.arange(len(Y)))))
    others, correlation = np.bincount(groups) - 1, 0.0
    for factors in scores - scores.mean(axis=0), residuals.sum(axis=1, keepdims=True) - residuals:
        pulls = residuals * factors
        pulls -= pulls.mean(axis=0)
        squares, totals = members @ np.vecdot(pulls, pulls), members @ pulls
        shared = (np.vecdot(totals, totals) - squares).sum()
        correlation = max(correlation, shared / max(others @ squares, 1e-12))
    return 1 + others[groups] * min(correlation, 1.0)
