"""The compiled passes over the mini-buckets of one row at a time.

By Hölder's inequality, a sum of products is at most the product of the factors' power sums, for
weights that add up to 1. Shifting score between a label's mini-buckets until their beliefs agree,
and moving weight to those of least entropy, tightens the bound (Liu and Ihler 2011).
"""

from typing import NamedTuple

import numpy as np

from labelgraph._base.fast_math import exp_negative, log1p_unit
from labelgraph._base.jit import inline, kernel
from labelgraph._base.types import Array
from labelgraph.inference.backends.mini_buckets.plan import Limits, Plan
from labelgraph.inference.backends.random_streams import uniform_at

_TINY = 1e-300


class Work(NamedTuple):
    """The working memory for one row."""

    store: Array  # the scores, and then the messages
    tables: Array  # after a forward pass, each mini-bucket's log P(label | the others)
    reach: Array  # (messages,): the probability of each place of each message
    back: Array  # (messages,): the backward messages
    weights: Array  # (buckets,)
    shifts: Array  # (buckets, 2)
    beliefs: Array  # (buckets, 2)
    sources: Array  # scratch, as long as the largest table
    scratch: Array


def work_for(plan: Plan) -> Work:
    """Allocate the working memory."""
    n_places, n_buckets = plan.first_place[-1], len(plan.first_place) - 1
    largest = np.diff(plan.first_place).max()
    sizes = plan.n_scores + n_places // 2, n_places, n_places // 2, n_places // 2, n_buckets
    arrays = [np.empty(size) for size in (*sizes, (n_buckets, 2), (n_buckets, 2))]
    return Work._make([*arrays, np.empty(largest, np.uint32), np.empty(largest)])


@inline
def _locate(plan: Plan, each: int, index: Array) -> None:
    """Write where in the store an input is read, for each place of its mini-bucket."""
    index[0], size = plan.source[each], 1
    for bit in range(plan.first_stride[each], plan.first_stride[each + 1]):
        stride, upper = np.uint32(plan.strides[bit]), index[size:]
        for place in range(size):
            upper[place] = index[place] + stride
        size *= 2


@inline
def _log_belief(table: Array, back: Array, value: int, weight: float) -> float:
    top, total = -np.inf, 0.0
    for place in range(len(back)):
        top = max(top, table[2 * place + value] + back[place])
    if top == -np.inf:
        return top
    for place in range(len(back)):
        total += exp_negative(max((table[2 * place + value] + back[place] - top) / weight, -700.0))
    return float(top / weight + np.log(total))


@kernel
def _match(plan: Plan, first: int, end: int, work: Work) -> None:
    """Shift score between the mini-buckets of one label, until their beliefs about it agree."""
    for value in range(2):
        mean = 0.0
        for bucket in range(first, end):
            low, high = plan.first_place[bucket], plan.first_place[bucket + 1]
            table, back, weight = (
                work.tables[low:high],
                work.back[low // 2 : high // 2],
                work.weights[bucket],
            )
            work.shifts[bucket, value] = _log_belief(table, back, value, weight)
            mean += weight * work.shifts[bucket, value]
        for bucket in range(first, end):
            # A value that one mini-bucket rules out is ruled out in all.
            shift = work.weights[bucket] * (mean - work.shifts[bucket, value])
            work.shifts[bucket, value] = shift if mean > -np.inf else -np.inf


@kernel
def _forward(plan: Plan, work: Work) -> float:
    """Eliminate every label, and return the bound."""
    store, index, bound = work.store, work.sources, 0.0
    for step in range(len(plan.order)):
        first, end = plan.first_bucket[step], plan.first_bucket[step + 1]
        for bucket in range(first, end):
            table = work.tables[plan.first_place[bucket] : plan.first_place[bucket + 1]]
            for place in range(len(table)):
                table[place] = 0.0
            for each in range(plan.first_input[bucket], plan.first_input[bucket + 1]):
                _locate(plan, each, index)
                for place in range(len(table)):
                    table[place] += store[index[place]]
            work.shifts[bucket, 0] = work.shifts[bucket, 1] = 0.0
        if end - first > 1:
            _match(plan, first, end, work)
        for bucket in range(first, end):
            low, high, weight = (
                plan.first_place[bucket],
                plan.first_place[bucket + 1],
                work.weights[bucket],
            )
            table, message = work.tables[low:high], store[plan.n_scores + low // 2 :]
            shift_off, shift_on = work.shifts[bucket, 0], work.shifts[bucket, 1]
            for place in range(len(table) // 2):
                off = (table[2 * place] + shift_off) / weight
                on = (table[2 * place + 1] + shift_on) / weight
                top = max(off, on)
                base = top if top > -np.inf else 0.0
                rest = log1p_unit(exp_negative(max(min(off, on) - base, -700.0)))
                message[place] = weight * (top + rest)
                table[2 * place], table[2 * place + 1] = off - base - rest, on - base - rest
            if len(table) == 2:
                bound += message[0]
    return bound


@kernel
def _backward(plan: Plan, work: Work, reweigh: bool) -> None:
    """Work out the beliefs and the backward messages, and perhaps move the weights."""
    index, joint, reach = work.sources, work.scratch, work.reach
    for place in range(len(reach)):
        reach[place] = 0.0
    for step in range(len(plan.order) - 1, -1, -1):
        first, end = plan.first_bucket[step], plan.first_bucket[step + 1]
        total = 0.0
        for bucket in range(first, end):
            low, high = plan.first_place[bucket], plan.first_place[bucket + 1]
            table, own = work.tables[low:high], reach[low // 2 : high // 2]
            if len(own) == 1:
                own[0] = 1.0
            for place in range(len(table)):
                joint[place] = exp_negative(max(table[place], -700.0))
            off = on = entropy = 0.0
            for place in range(len(own)):
                for at in range(2 * place, 2 * place + 2):
                    joint[at] = joint[at] * own[place] if table[at] > -600.0 else 0.0
                    entropy -= joint[at] * max(table[at], -700.0)
                off, on = off + joint[2 * place], on + joint[2 * place + 1]
            work.beliefs[bucket, 0], work.beliefs[bucket, 1] = off, on
            for each in range(plan.first_input[bucket], plan.first_input[bucket + 1]):
                if plan.source[each] >= plan.n_scores:
                    _locate(plan, each, index)
                    for place in range(len(table)):
                        reach[index[place] - plan.n_scores] += joint[place]
            if end - first > 1:
                weight, message = work.weights[bucket], work.store[plan.n_scores + low // 2 :]
                for place in range(len(own)):
                    sent = message[place] if message[place] > -np.inf else 0.0
                    work.back[low // 2 + place] = weight * np.log(own[place] + _TINY) - sent
                if reweigh:
                    work.weights[bucket] = max(weight * np.exp(-entropy), 1e-3)
            total += work.weights[bucket]
        for bucket in range(first, end):
            work.weights[bucket] /= total


@kernel
def tighten(plan: Plan, scores: Array, n_passes: int, work: Work) -> tuple[float, float]:
    """Return the least bound of several passes, and the last, whose tables stay in ``work``."""
    for place in range(plan.n_scores):
        work.store[place] = scores[place]
    for place in range(len(work.back)):
        work.back[place] = 0.0
    for step in range(len(plan.order)):
        first, end = plan.first_bucket[step], plan.first_bucket[step + 1]
        for bucket in range(first, end):
            work.weights[bucket] = 1 / (end - first)
    least = last = _forward(plan, work)
    for _ in range(n_passes - 1 if len(work.weights) > len(plan.order) else 0):
        if last > -np.inf:
            _backward(plan, work, True)
            last = _forward(plan, work)
            least = min(least, last)
    return least, last


@kernel
def bound_rows(plan: Plan, scores: Array, n_passes: int, work: Work, bounds: Array) -> None:
    """Write each row's bound."""
    for row in range(len(scores)):
        bounds[row] = tighten(plan, scores[row], n_passes, work)[0]


class Proposed(NamedTuple):
    """Samples from the proposal distribution, with the labels first."""

    sets: Array  # (n, L, m)
    log_weights: Array  # (n, m), without the factors that are not in the buckets
    bounds: Array  # (n, 2): the least bound, and the one that no weight exceeds
    beliefs: Array  # (n, L): the marginals of the relaxation


@kernel
def propose_rows(
    plan: Plan,
    scores: Array,
    n_passes: int,
    limits: Limits,
    seeds: Array,
    work: Work,
    out: Proposed,
) -> None:
    """Draw each row's samples."""
    for row in range(len(scores)):
        out.bounds[row, 0], out.bounds[row, 1] = tighten(plan, scores[row], n_passes, work)
        for sample in range(out.log_weights.shape[1]):
            out.log_weights[row, sample] = out.bounds[row, 1]
        if out.bounds[row, 1] > -np.inf:
            _propose(plan, limits, seeds[row], work, out.sets[row], out.log_weights[row])
            _backward(plan, work, False)
            for step, label in enumerate(plan.order):
                for bucket in range(plan.first_bucket[step], plan.first_bucket[step + 1]):
                    out.beliefs[row, label] += work.weights[bucket] * work.beliefs[bucket, 1]


@kernel
def _propose(
    plan: Plan, limits: Limits, seed: np.uint64, work: Work, sets: Array, log_weights: Array
) -> None:
    """Draw each label from the weighted mean of its mini-buckets' conditionals.

    That is at least their weighted geometric mean, which is what the model gives, so no weight
    exceeds the bound (Liu, Fisher and Ihler 2015). A value that is ruled out is never drawn.
    """
    m = len(log_weights)
    mean, log_mean, places = np.empty((2, m)), np.empty((2, m)), np.empty(m, np.uint32)
    counts, n_left = (
        np.zeros((len(limits.bounds), m), np.int32),
        np.zeros(len(limits.bounds), np.int64),
    )
    for limit in range(len(n_left)):
        for label in range(len(plan.order)):
            n_left[limit] += limits.counted[limit, label] >= 0
    for step in range(len(plan.order) - 1, -1, -1):
        label = plan.order[step]
        for sample in range(m):
            mean[0, sample] = mean[1, sample] = log_mean[0, sample] = log_mean[1, sample] = 0.0
        for bucket in range(plan.first_bucket[step], plan.first_bucket[step + 1]):
            for sample in range(m):
                places[sample] = plan.first_place[bucket]
            for bit in range(1, plan.first_label[bucket + 1] - plan.first_label[bucket]):
                values, stride = (
                    sets[plan.labels[plan.first_label[bucket] + bit]],
                    np.uint32(1 << bit),
                )
                for sample in range(m):
                    places[sample] += stride * np.uint32(values[sample])
            weight = work.weights[bucket]
            for value in range(2):
                table, own, log_own = work.tables[value:], mean[value], log_mean[value]
                for sample in range(m):
                    log_probability = table[places[sample]]
                    log_own[sample] += weight * log_probability
                    own[sample] += weight * exp_negative(max(log_probability, -700.0))
        for limit in range(len(n_left)):
            counted = limits.counted[limit, label]
            if counted >= 0:
                n_left[limit] -= 1
                for sample in range(m):
                    if counts[limit, sample] >= limits.bounds[limit, 1]:
                        log_mean[counted, sample] = -np.inf
                    if counts[limit, sample] + n_left[limit] < limits.bounds[limit, 0]:
                        log_mean[1 - counted, sample] = -np.inf
        for sample in range(m):
            off = mean[0, sample] if log_mean[0, sample] > -np.inf else 0.0
            on = mean[1, sample] if log_mean[1, sample] > -np.inf else 0.0
            is_on = uniform_at(seed, step * m + sample) * (off + on) < on
            sets[label, sample] = is_on
            share = (on if is_on else off) / (off + on)
            log_weights[sample] += log_mean[np.int64(is_on), sample]
            if share > 0:
                log_weights[sample] -= np.log(share)
        for limit in range(len(n_left)):
            for sample in range(m):
                counts[limit, sample] += sets[label, sample] == limits.counted[limit, label]
