"""Dealing rows, or whole groups of them, into parts that share every label in proportion.

With c_pl rows of label l in part p, whose share of the rows is s_p, the aim is a small
Σ_p Σ_l c_pl² / (s_p·variance_l). Up to a constant that is the labels' total chi-squared statistic.
What is dealt is a *unit*: a row or a group. Its size is counted like one more label.
"""

import numpy as np
from scipy import sparse

from labelgraph._base.jit import kernel, plain
from labelgraph._base.limits import check_memory
from labelgraph._base.types import Array

#: How many labels' worth of weight the parts' sizes get.
_SIZE_WEIGHT = 4.0
#: Exchanges to try for each unit, and on top of those for the sake of small data.
_TRIES_PER_UNIT, _EXTRA_TRIES = 0.25, 20_000


def deal(
    on: sparse.csr_array, sizes: Array, groups: Array | None, shuffle: bool, seed: int
) -> Array:
    """Return the (n,) part of each row of ``on``, an (n, L) matrix of the labels that are on.

    Part p gets ``sizes[p]`` rows: exactly, or as nearly as whole ``groups`` allow.
    """
    n_rows = on.shape[0]
    units = sparse.hstack([sparse.csr_array(np.ones((n_rows, 1))), on], format="csr")
    if groups is not None:
        units = sparse.csr_array((np.ones(n_rows), (groups, np.arange(n_rows)))) @ units
        units.sort_indices()
    n_units = units.shape[0]
    if n_units < len(sizes):
        raise ValueError(f"{len(sizes)} parts cannot be made from {n_units} groups.")
    job = f"Balancing {on.shape[1]:,} labels over {len(sizes):,} parts"
    check_memory(job, 11 * on.shape[1] * len(sizes), "fewer folds, or scikit-learn's KFold")
    starts, columns = plain(units.indptr, np.int64), plain(units.indices, np.int64)
    amounts = plain(units.data)

    totals = np.bincount(columns, amounts, units.shape[1])
    variances = totals * (1 - totals / n_rows)
    weights = np.divide(1.0, variances, out=np.zeros(len(totals)), where=variances > 0)
    weights[0] = _SIZE_WEIGHT / n_rows

    # Large groups and rare labels go first, while there is most room to place them well.
    rng = np.random.default_rng(seed)
    order = rng.permutation(n_units) if shuffle else np.arange(n_units)
    rarest = np.minimum.reduceat(totals[columns], starts[:-1])
    urgency = amounts[starts[:-1]] * (n_rows + 1) - rarest
    order = order[np.argsort(-urgency[order], kind="stable")]

    table = starts, columns, amounts, weights
    parts, counts = _place(table, plain(sizes), order)
    pairs = rng.integers(n_units, size=(int(_TRIES_PER_UNIT * n_units) + _EXTRA_TRIES, 2))
    _exchange(table, plain(sizes), pairs, parts, counts)
    return parts if groups is None else parts[groups]


@kernel
def _place(table: tuple[Array, ...], sizes: Array, order: Array) -> tuple[Array, Array]:
    """Put each unit in turn where it costs least, among the parts that it overfills least."""
    starts, columns, amounts, weights = table
    parts, counts = np.empty(len(order), np.int64), np.zeros((len(weights), len(sizes)))
    costs, n_empty = np.empty(len(sizes)), len(sizes)
    for step, unit in enumerate(order):
        costs[:] = 0.0
        for entry in range(starts[unit], starts[unit + 1]):
            column, amount = columns[entry], amounts[entry]
            for part in range(len(sizes)):
                costs[part] += weights[column] * amount * (2 * counts[column, part] + amount)
        chosen, least_overflow, least_cost = 0, np.inf, np.inf
        for part in range(len(sizes)):
            if counts[0, part] > 0 and n_empty == len(order) - step:
                continue  # the empty parts need every unit that is left
            overflow = max(counts[0, part] + amounts[starts[unit]] - sizes[part], 0.0)
            cost = costs[part] / sizes[part]
            if overflow < least_overflow or (overflow == least_overflow and cost < least_cost):
                chosen, least_overflow, least_cost = part, overflow, cost
        n_empty -= counts[0, chosen] == 0
        parts[unit] = chosen
        for entry in range(starts[unit], starts[unit + 1]):
            counts[columns[entry], chosen] += amounts[entry]
    return parts, counts


@kernel
def _exchange(
    table: tuple[Array, ...], sizes: Array, pairs: Array, parts: Array, counts: Array
) -> None:
    """Let each pair of units change places, unless that costs more."""
    starts, columns, amounts, weights = table

    def move(unit: int, source: int, target: int) -> float:
        gained = lost = 0.0
        for entry in range(starts[unit], starts[unit + 1]):
            column, amount = columns[entry], amounts[entry]
            gained += weights[column] * amount * (2 * counts[column, target] + amount)
            lost += weights[column] * amount * (2 * counts[column, source] - amount)
            counts[column, source] -= amount
            counts[column, target] += amount
        return gained / sizes[target] - lost / sizes[source]

    for pair in range(len(pairs)):
        first, second = pairs[pair, 0], pairs[pair, 1]
        here, there = parts[first], parts[second]
        if here == there:
            continue
        if move(first, here, there) + move(second, there, here) <= 0:
            parts[first], parts[second] = there, here
        else:
            move(first, there, here)
            move(second, here, there)
