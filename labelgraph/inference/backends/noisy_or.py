"""Marginals, samples and the best sets of a noisy-OR taxonomy.

Evidence that a label is off sets the rates below it to 0. A label that is known to be on is a
*finding*: some label at or below it must have been chosen.
"""

from typing import Any, NamedTuple

import numpy as np

from labelgraph._base.jit import kernel, lean, plain
from labelgraph._base.types import Array, Matrix
from labelgraph.inference.backends.random_streams import uniform_at
from labelgraph.inference.derived.k_best import TIE, insert


class Ancestry(NamedTuple):
    """Each label's descendants and ancestors, itself included, as CSR indices."""

    below_starts: Array
    below: Array
    above_starts: Array
    above: Array
    #: (L,): every label after its descendants.
    bottom_up: Array

    @classmethod
    def of(cls, below: Matrix) -> "Ancestry":
        """Read the sparse (L, L) matrix of descendants."""
        above, order = below.T.tocsr(), np.argsort(np.diff(below.indptr), kind="stable")
        parts = below.indptr, below.indices, above.indptr, above.indices, order
        return cls(*(plain(part, np.uint32) for part in parts))


@kernel
def _below(ancestry: Ancestry, label: Any) -> Array:
    return ancestry.below[ancestry.below_starts[label] : ancestry.below_starts[label + 1]]


@kernel
def _above(ancestry: Ancestry, label: Any) -> Array:
    return ancestry.above[ancestry.above_starts[label] : ancestry.above_starts[label + 1]]


@kernel
def add_findings(
    ancestry: Ancestry, rates: Array, findings: Array, log_off: Array, log_evidence: Array
) -> None:
    """Condition (n, L) log P(off) on findings that share no descendant, and so are independent."""
    inside = np.zeros(rates.shape[1])
    for row, finding in np.argwhere(findings):
        inside.fill(0.0)
        for label in _below(ancestry, finding):
            for ancestor in _above(ancestry, label):
                inside[ancestor] += rates[row, label]
        total = inside[finding]
        found = np.log(-np.expm1(-total))
        log_evidence[row] += found
        for label in np.flatnonzero(inside):  # with this label off, one elsewhere must be chosen
            log_off[row, label] += np.log(-np.expm1(min(inside[label] - total, 0.0))) - found


@kernel
def draw(
    ancestry: Ancestry, rates: Array, findings: Array, seeds: Array, sets: Array, log_weights: Array
) -> None:
    """Fill (n, m, L) sets of zeros. A finding gets its first chosen label, and weighs for that."""
    n_labels = rates.shape[1]
    for row in range(len(rates)):
        own, ends, wanted = rates[row], np.cumsum(rates[row]), np.flatnonzero(findings[row])
        passed, n_drawn = np.full(n_labels, -1), 0
        for sample, chosen in enumerate(sets[row]):
            for finding in wanted:
                if chosen[finding]:
                    continue
                total = 0.0
                for label in _below(ancestry, finding):
                    total += own[label] * (passed[label] != sample)
                log_weights[row, sample] += np.log(-np.expm1(-total))
                wait, first = -np.log1p(uniform_at(seeds[row], n_drawn) * np.expm1(-total)), finding
                n_drawn += 1
                for label in _below(ancestry, finding):
                    if wait >= 0 and own[label] > 0 and passed[label] != sample:
                        wait, first, passed[label] = wait - own[label], label, sample
                chosen[_above(ancestry, first)] = 1
            # The other labels are the arrivals of one Poisson process along the rates.
            position = 0.0
            while True:
                position -= np.log(uniform_at(seeds[row], n_drawn))
                n_drawn += 1
                if position >= ends[-1]:
                    break
                hit = np.searchsorted(ends, position, "right")
                position = ends[hit]
                if passed[hit] != sample:
                    for ancestor in _above(ancestry, hit):
                        chosen[ancestor] = 1


@kernel
def best_sets(
    ancestry: Ancestry,
    rates: Array,
    costs: Array,
    findings: Array,
    budget: int,
    best: Array,
    best_scores: Array,
    proved: Array,
) -> None:
    """Fill each row's (k, L) list by branch and bound over a set's most specific labels.

    Such a label costs -log P(it is chosen), and a set earns the rate of each label in it. That is
    facility location, which dual ascent bounds closely (Erlenkotter 1978).
    """
    n_labels = rates.shape[1]
    slacks, on = np.empty(n_labels), np.empty(n_labels, np.int8)
    path, is_in = np.empty(n_labels, np.int64), np.empty(n_labels, np.bool_)
    for row in range(len(rates)):
        n_covering, n_bans = np.zeros(n_labels, np.int64), np.zeros(n_labels, np.int64)
        depth, is_new = 0, True
        for _ in range(budget):
            for label in range(n_labels):
                slacks[label] = np.inf if n_bans[label] else costs[row, label]
                on[label] = n_covering[label] > 0
            score = (rates[row] * on).sum() - costs[row][path[:depth][is_in[:depth]]].sum()
            if is_new and not (findings[row] & (on == 0)).any():
                insert(best[row], best_scores[row], on, score)
            bound = score + _ascend(ancestry, rates[row], findings[row], on, slacks)
            label = _most_promising(ancestry, rates[row], costs[row], on, slacks)
            reachable = bound - slacks[label]
            is_new = reachable > -np.inf and reachable >= best_scores[row, -1] - TIE
            if is_new:
                path[depth], is_in[depth], depth = label, True, depth + 1
                _choose(ancestry, label, 1, n_covering, n_bans)
                continue
            while depth and not is_in[depth - 1]:
                depth -= 1
                n_bans[path[depth]] -= 1
            if not depth:
                proved[row] = True
                break
            _choose(ancestry, path[depth - 1], -1, n_covering, n_bans)
            n_bans[path[depth - 1]] += 1
            is_in[depth - 1] = False


@kernel
def _choose(ancestry: Ancestry, label: int, step: int, n_covering: Array, n_bans: Array) -> None:
    for ancestor in _above(ancestry, label):
        n_covering[ancestor] += step
        n_bans[ancestor] += step
    for descendant in _below(ancestry, label):
        n_bans[descendant] += step


@lean
def _ascend(ancestry: Ancestry, rates: Array, findings: Array, on: Array, slacks: Array) -> float:
    """Return the most that further labels can gain; one with slack left lowers that by as much."""
    gain, starts = 0.0, ancestry.below_starts
    for label in ancestry.bottom_up:
        if on[label]:
            continue
        least, below = np.inf, ancestry.below[starts[label] : starts[label + 1]]
        for descendant in below:
            least = min(least, slacks[descendant])
        if least == np.inf:
            if findings[label]:
                return -np.inf
            continue
        paid = least if findings[label] else min(least, rates[label])
        gain += rates[label] - paid
        for descendant in below:
            slacks[descendant] -= paid
    return gain


@kernel
def _most_promising(
    ancestry: Ancestry, rates: Array, costs: Array, on: Array, slacks: Array
) -> int:
    """Return, among the labels with the least slack, the one that gains most by itself."""
    least, best, best_gain = np.inf, 0, -np.inf
    for slack in slacks:
        least = min(least, slack)
    for label in range(len(slacks) if least < np.inf else 0):
        if slacks[label] == least:
            gain = -costs[label]
            for ancestor in _above(ancestry, label):
                gain += rates[ancestor] * (1 - on[ancestor])
            if gain > best_gain:
                best, best_gain = label, gain
    return best
