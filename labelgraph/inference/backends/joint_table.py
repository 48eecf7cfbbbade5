"""The scores of all 2**L label sets, in lexicographic order."""

from dataclasses import replace
from functools import reduce

import numpy as np

from labelgraph._base.fast_math import exp_negative, log1p_unit, log_sums
from labelgraph._base.jit import kernel, plain
from labelgraph._base.types import Array
from labelgraph.inference.backends.enumeration import normalise
from labelgraph.labels.sets import subset_sums
from labelgraph.potentials import Count, LogisticLinks, Mixture, Potentials, Term

#: Products of a few numbers between e**-200 and e**200 neither overflow nor lose digits.
_SAFE_EXPONENT = 200.0


def halves(n_labels: int) -> tuple[slice, slice]:
    """Split the labels in two, so that the sets form a matrix: one half down, one across."""
    return slice(n_labels // 2), slice(n_labels // 2, n_labels)


def joint_scores(potentials: Potentials) -> Array:
    """Return a new (n, 2**L) array of scores."""
    interactions = interaction_scores(potentials)
    if potentials.links and potentials.clamps is None:
        return interactions
    down, across = (half_scores(potentials, half) for half in halves(potentials.n_labels))
    scores = (down[:, :, None] + across[:, None, :]).reshape(potentials.n_rows, -1)
    scores += interactions
    return scores


def joint_probabilities(potentials: Potentials) -> tuple[Array, Array]:
    """Return the (n, 2**L) probabilities and the (n,) log Z."""
    only_constraints = len(potentials.constraints) == len(potentials.terms)
    if not (isinstance(potentials.links, LogisticLinks) and only_constraints):
        return normalise(joint_scores(potentials))
    # A chain's probabilities are products of its conditionals', which need no logarithms.
    probabilities, totals = (
        _chain_table(potentials.links, in_logs=False),
        np.ones(potentials.n_rows),
    )
    with np.errstate(all="ignore"):
        if not potentials.normalised:
            rest = replace(potentials, links=None)
            if not np.ptp(rest.known_labels(), 0).any():
                rest = rest.take(slice(1))
            probabilities *= np.exp(joint_scores(rest))
            probabilities /= (totals := probabilities.sum(axis=1))[:, None]
        log_partition = np.log(totals)
    reach = abs(potentials.links.base).max(axis=1) + abs(potentials.links.weights).sum(axis=0).max()
    extreme = np.flatnonzero(~(np.maximum(reach, abs(log_partition)) < _SAFE_EXPONENT))
    if len(extreme):
        probabilities[extreme], log_partition[extreme] = normalise(
            joint_scores(potentials.take(extreme))
        )
    return probabilities, log_partition


def half_scores(potentials: Potentials, half: slice) -> Array:
    """Return the unary scores and the evidence for every set of one half of the labels."""
    if potentials.clamps is None:
        return subset_sums(potentials.unary[:, half])
    evidence = potentials.clamps[:, half]
    # Reversing the order swaps each set with its complement.
    lacking = subset_sums(np.where(evidence == 1, -np.inf, 0.0))[:, ::-1]
    return subset_sums(np.where(evidence == 0, -np.inf, potentials.unary[:, half])) + lacking


def interaction_scores(potentials: Potentials) -> Array:
    """Return all but the unary scores and the evidence, as (n or 1, 2**L)."""
    if isinstance(potentials, Mixture):
        members = zip(potentials.members, potentials.log_weights.T, strict=True)
        scores = reduce(
            log_sums, (joint_scores(each) + weight[:, None] for each, weight in members)
        )
    elif isinstance(potentials.links, LogisticLinks):
        scores = _chain_table(potentials.links, in_logs=True)
    else:
        potentials = potentials.tabulated()
        scores = _pair_scores(potentials)
    for factor in potentials.terms:
        table = factor if isinstance(factor, Count) else factor.dense()
        scores = scores + np.atleast_2d(table.values)[:, joint_entries(factor, potentials.n_labels)]
    return scores


def joint_entries(factor: Term, n_labels: int) -> Array:
    """Return, for each set, its entry in a count or in the dense table of another factor."""
    strides = np.zeros(n_labels, np.int32)
    if not isinstance(factor, Count):
        strides[factor.scope] = 1 << np.arange(len(factor.scope))[::-1]
        return subset_sums(strides)
    strides[factor.scope] = factor.strides
    return np.minimum(subset_sums(strides) + np.sum(factor.counted == 0), factor.cap)


def _pair_scores(potentials: Potentials) -> Array:
    matrix = potentials.coupling_matrix()
    scores = np.zeros((len(matrix), 2**potentials.n_labels))
    for bit, label in enumerate(reversed(range(potentials.n_labels))):
        later = subset_sums(matrix[:, label, label + 1 :])
        np.add(scores[:, : 2**bit], later, out=scores[:, 2**bit : 2 << bit])
    return scores


def _chain_table(conditionals: LogisticLinks, in_logs: bool) -> Array:
    order = conditionals.graph.topological_order
    pushes = [
        subset_sums(conditionals.weights[order[:depth], label]) for depth, label in enumerate(order)
    ]
    scores = np.empty((len(conditionals.base), 2 ** len(order)))
    tree = np.zeros(scores.shape[1])
    base, shifts = plain(conditionals.base[:, order]), np.concatenate([[0.0], *pushes])
    if not in_logs:
        base, shifts = (np.exp(x.clip(-_SAFE_EXPONENT, _SAFE_EXPONENT)) for x in (base, shifts))
    _grow_prefixes(base, shifts, in_logs, tree, scores)
    if (np.diff(order) > 0).all():
        return scores
    return np.take(scores, subset_sums(1 << (len(order) - 1 - np.argsort(order))), axis=1)


@kernel
def _grow_prefixes(base: Array, pushes: Array, in_logs: bool, tree: Array, scores: Array) -> None:
    """Score the prefixes level by level; those of d labels stand at 2**d in ``tree``.

    Unless ``in_logs``, the inputs are odds and the scores are probabilities.
    """
    n_labels = base.shape[1]
    for row in range(len(base)):
        tree[1] = 0.0 if in_logs else 1.0
        for depth in range(n_labels):
            first = 1 << depth
            parents, parent_pushes, own = tree[first:], pushes[first:], base[row, depth]
            children = scores[row] if depth == n_labels - 1 else tree[2 * first :]
            if not in_logs:
                for prefix in range(first):
                    odds = own * parent_pushes[prefix]
                    off = parents[prefix] / (1.0 + odds)
                    children[2 * prefix], children[2 * prefix + 1] = off, off * odds
                continue
            for prefix in range(first):  # in a loop of its own, which vectorises
                parents[prefix] -= log1p_unit(exp_negative(-abs(own + parent_pushes[prefix])))
            for prefix in range(first):
                log_odds, likelier = own + parent_pushes[prefix], parents[prefix]
                children[2 * prefix] = likelier - (log_odds if log_odds > 0.0 else 0.0)
                children[2 * prefix + 1] = likelier + (0.0 if log_odds > 0.0 else log_odds)
