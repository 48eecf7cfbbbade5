"""The scores of all 2**L label sets, in lexicographic order."""

import numpy as np

from labelgraph._base.compile import kernel, plain
from labelgraph._base.elementary import exp_negative, log1p_unit
from labelgraph._base.types import Array
from labelgraph.inference.enumeration import normalise
from labelgraph.potentials import Count, LogisticLinks, Mixture, Potentials, Term
from labelgraph.potentials.sets import subset_sums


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
    scores = joint_scores(potentials)
    if potentials.normalised:
        return np.exp(scores, out=scores), np.zeros(len(scores))
    return normalise(scores)


def half_scores(potentials: Potentials, half: slice) -> Array:
    """Return the unary scores and the evidence for every set of one half of the labels."""
    if potentials.clamps is None:
        return subset_sums(potentials.unary[:, half])
    clamps = potentials.clamps[:, half]
    # Reversing the order swaps each set with its complement.
    lacking = subset_sums(np.where(clamps == 1, -np.inf, 0.0))[:, ::-1]
    return subset_sums(np.where(clamps == 0, -np.inf, potentials.unary[:, half])) + lacking


def interaction_scores(potentials: Potentials) -> Array:
    """Return all but the unary scores and the evidence, as (n or 1, 2**L)."""
    if isinstance(potentials, Mixture):
        members = zip(potentials.members, potentials.log_weights.T, strict=True)
        scores = np.full((potentials.n_rows, 2**potentials.n_labels), -np.inf)
        for member, log_weight in members:
            np.logaddexp(scores, joint_scores(member) + log_weight[:, None], out=scores)
    elif isinstance(potentials.links, LogisticLinks):
        scores = _chain_scores(potentials.links)
    else:
        potentials = potentials.tabulated()
        scores = _pair_scores(potentials)
    for term in potentials.terms:
        table = term if isinstance(term, Count) else term.dense()
        scores = scores + np.atleast_2d(table.values)[:, joint_cells(term, potentials.n_labels)]
    return scores


def joint_cells(term: Term, n_labels: int) -> Array:
    """Return, for each set, its cell in a count or in the dense table of another term."""
    strides = np.zeros(n_labels, np.int32)
    if not isinstance(term, Count):
        strides[term.scope] = 1 << np.arange(len(term.scope))[::-1]
        return subset_sums(strides)
    strides[term.scope] = term.strides
    return np.minimum(subset_sums(strides) + np.sum(term.counted == 0), term.cap)


def _pair_scores(potentials: Potentials) -> Array:
    matrix = potentials.coupling_matrix()
    scores = np.zeros((len(matrix), 2**potentials.n_labels))
    for bit, label in enumerate(reversed(range(potentials.n_labels))):
        later = subset_sums(matrix[:, label, label + 1 :])
        np.add(scores[:, : 2**bit], later, out=scores[:, 2**bit : 2 << bit])
    return scores


def _chain_scores(links: LogisticLinks) -> Array:
    order = links.graph.topological_order
    pushes = [subset_sums(links.weights[order[:depth], label]) for depth, label in enumerate(order)]
    scores = np.empty((len(links.base), 2 ** len(order)))
    tree = np.zeros(scores.shape[1])
    _grow_prefixes(plain(links.base[:, order]), np.concatenate([[0.0], *pushes]), tree, scores)
    if (np.diff(order) > 0).all():
        return scores
    return np.take(scores, subset_sums(1 << (len(order) - 1 - np.argsort(order))), axis=1)


@kernel
def _grow_prefixes(base: Array, pushes: Array, tree: Array, scores: Array) -> None:
    """Score the prefixes level by level; those of d labels stand at 2**d in ``tree``."""
    n_labels = base.shape[1]
    for row in range(len(base)):
        tree[1] = 0.0
        for depth in range(n_labels):
            first = 1 << depth
            parents, parent_pushes, own = tree[first:], pushes[first:], base[row, depth]
            children = scores[row] if depth == n_labels - 1 else tree[2 * first :]
            for prefix in range(first):  # in a loop of its own, which vectorises
                parents[prefix] -= log1p_unit(exp_negative(-abs(own + parent_pushes[prefix])))
            for prefix in range(first):
                log_odds, likelier = own + parent_pushes[prefix], parents[prefix]
                children[2 * prefix] = likelier - (log_odds if log_odds > 0.0 else 0.0)
                children[2 * prefix + 1] = likelier + (0.0 if log_odds > 0.0 else log_odds)
