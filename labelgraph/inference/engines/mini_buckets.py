"""Elimination with bounded tables, which bounds log Z and proposes samples."""

from dataclasses import replace

import numpy as np

from labelgraph._base.jit import plain
from labelgraph._base.types import Array
from labelgraph.inference.backends.enumeration import normalise
from labelgraph.inference.backends.local_log_odds import too_many_labels, too_many_parents
from labelgraph.inference.backends.mini_buckets import passes
from labelgraph.inference.backends.mini_buckets.plan import (
    Plan,
    is_tabulated,
    limits_of,
    plan_for,
    scores_of,
)
from labelgraph.inference.backends.monte_carlo import Draws, weighted_marginals
from labelgraph.inference.backends.verdict import Estimates, JudgedSampler
from labelgraph.potentials import UNKNOWN, Count, Potentials
from labelgraph.potentials.structure_cache import per_structure

#: The most probability that a region can hold, in a converged row, for each sample expected in it.
MAX_MASS_PER_SAMPLE = 0.01
#: The Lagrange multipliers that are tried for a count that is too wide for a table.
SLOPES = np.array([0, -0.5, 0.5, -1, 1, -2, 2, -3, 3, -5, 5, -8, 8])


class MiniBuckets(JudgedSampler):
    """Bounds on log Z, and importance sampling from the distribution behind the upper one.

    Labels are eliminated as in exact inference, but a table that would be too wide is split. The
    proposal distribution never draws a value that one of its tables forbids, so it suits models
    with many hard constraints. No importance weight exceeds the upper bound, so the gap between
    the bound and the estimate limits how much probability the samples can have missed. A row has
    converged if that and the standard errors are small.

    Parameters
    ----------
    width : int, default=10
        The most labels in a message. Time and memory double with each one. At the treewidth, the
        bounds meet and the marginals are exact.
    n_samples : int, default=4000
    max_iter : int, default=8
        The passes that tighten the bound.
    random_state : int, optional
        By default, the seed given to ``infer``.

    References
    ----------
    Liu and Ihler (2011), Bounding the partition function using Hölder's inequality. Liu, Fisher
    and Ihler (2015), Probabilistic variational bounds for graphical models.

    Examples
    --------
    >>> from labelgraph import LabelGraph, MiniBuckets, Potentials, infer
    >>> potentials = Potentials.pairwise(LabelGraph.full(6), [[-1.0] * 6], [0.4] * 15)
    >>> lower, upper = infer(potentials, MiniBuckets(width=2)).log_partition_bounds()
    >>> bool(lower[0] < infer(potentials).log_partition()[0] < upper[0])
    True
    """

    name = "mini_buckets"

    def __init__(
        self,
        width: int = 10,
        n_samples: int = 4000,
        max_iter: int = 8,
        random_state: int | None = None,
    ) -> None:
        self.width = width
        self.n_samples = n_samples
        self.max_iter = max_iter
        self.random_state = random_state

    def objection(self, potentials: Potentials) -> str | None:
        if self.width > 30:
            return f"a width of {self.width} is past its limit of 30"
        return too_many_labels(potentials) or too_many_parents(potentials)

    def cost(self, potentials: Potentials, query: str) -> float:
        plan = _plan(potentials, self.width)
        n_passes = self.max_iter if len(plan.split_labels) else 1
        per_sample = 20 * potentials.n_labels + 8 * len(plan.first_place) + len(plan.labels) / 4
        return 2 * n_passes * plan.operations + self.n_samples * per_sample

    def row_bytes(self, potentials: Potentials, query: str) -> int:
        plan, per_value = _plan(potentials, self.width), 16 if "pair" in query else 3
        samples = self.n_samples * (per_value * potentials.n_labels + 64)
        return int(24 * plan.n_scores + 20 * plan.first_place[-1] + samples)

    def log_partition_bounds(self, potentials: Potentials) -> Array:
        """Return (n, 2): a lower and an upper bound on log Z, which hold whatever was drawn."""
        tables, plan = potentials.tabulated(), _plan(potentials, self.width)
        sets, weights, _ = self._estimates(potentials).draws
        scores = np.where(weights > 0, tables.score_sets(sets), -np.inf)
        best = sets[np.arange(len(sets)), scores.argmax(axis=1)].clip(0)
        # The sets that agree with the best one on these labels are summed exactly.
        wide = [factor for factor in tables.terms if not is_tabulated(factor)]
        fixed = np.concatenate([plan.split_labels, *(factor.scope for factor in wide)])
        known = tables.known_labels().copy()
        known[:, fixed] = np.where(known == UNKNOWN, best, known)[:, fixed]
        lower = self._bound(replace(tables, clamps=known), plan, 1)
        for factor in wide:
            lower += factor.score(known[:, None])[:, 0]
        upper = self._upper(tables, plan, self.max_iter)
        if any(isinstance(factor, Count) for factor in wide):
            tilted = self._tilted(tables, plan)
            upper = np.minimum(upper, self._upper(tilted, plan, self.max_iter))
        return np.column_stack([np.minimum(lower, upper), upper])

    def _tilted(self, tables: Potentials, plan: Plan) -> Potentials:
        """Move into the unary scores the slope of each wide count that lowers the bound most."""
        for place, factor in enumerate(tables.terms):
            if isinstance(factor, Count) and not is_tabulated(factor):
                bounds = [
                    self._upper(_tilt(tables, place, np.full(tables.n_rows, slope)), plan, 1)
                    for slope in SLOPES
                ]
                tables = _tilt(tables, place, SLOPES[np.argmin(bounds, axis=0)])
        return tables

    def _upper(self, tables: Potentials, plan: Plan, n_passes: int) -> Array:
        return self._bound(tables, plan, n_passes) + _most_of_wide_factors(tables)

    def _bound(self, tables: Potentials, plan: Plan, n_passes: int) -> Array:
        bounds = np.empty(tables.n_rows)
        passes.bound_rows(plan, scores_of(tables), n_passes, passes.work_for(plan), bounds)
        return bounds

    def _draw(self, potentials: Potentials, n_samples: int, seeds: Array) -> Estimates:
        tables, plan = potentials.tabulated(), _plan(potentials, self.width)
        n_rows, n_labels = tables.unary.shape
        out = passes.Proposed(
            np.zeros((n_rows, n_labels, n_samples), np.int8),
            np.empty((n_rows, n_samples)),
            np.empty((n_rows, 2)),
            np.zeros((n_rows, n_labels)),
        )
        scores, limits, work = scores_of(tables), limits_of(tables), passes.work_for(plan)
        passes.propose_rows(
            plan, scores, int(self.max_iter), limits, plain(seeds, np.uint64), work, out
        )
        sets, log_weights = plain(out.sets.mT, np.int8), out.log_weights
        wide = [factor for factor in tables.terms if not is_tabulated(factor)]
        for factor in wide:
            log_weights += factor.score(sets)
        weights, log_total = normalise(log_weights)
        log_partition, most = log_total - np.log(n_samples), _most_of_wide_factors(tables)
        squares = (weights**2).sum(axis=1)
        marginals = weighted_marginals(sets, weights)
        variances = weighted_marginals(sets, weights**2) * (1 - 2 * marginals)
        errors = np.sqrt(np.maximum(variances + marginals**2 * squares[:, None], 0.0))
        if not wide and not len(plan.split_labels):
            marginals, errors = np.minimum(out.beliefs, 1.0), np.zeros(errors.shape)
        with np.errstate(invalid="ignore"):
            gap = out.bounds[:, 1] + most - log_partition
        covered = gap <= max(np.log(MAX_MASS_PER_SAMPLE * n_samples), 1e-9)
        # Samples that may have missed a mode can agree by accident.
        errors = np.maximum(errors, np.where(covered, 0.0, np.sqrt(squares) / 2)[:, None])
        return Estimates(
            Draws(sets, weights, marginals),
            errors,
            np.minimum(log_partition, out.bounds[:, 0] + most),
            np.sqrt(np.maximum(squares - 1 / n_samples, 0.0)),
            covered,
        )


@per_structure
def _plan(potentials: Potentials, width: int) -> Plan:
    return plan_for(potentials.take(slice(1)).tabulated(), width)


def _tilt(tables: Potentials, place: int, slopes: Array) -> Potentials:
    """Return the same scores, with (n,) slopes of one count taken over by the unary scores."""
    count = tables.terms[place]
    assert isinstance(count, Count)
    totals, unary = np.arange(len(count.scope) + 1), tables.unary.copy()
    unary[:, count.scope] += slopes[:, None] * count.strides
    values = count.values[..., np.minimum(totals, count.values.shape[-1] - 1)]
    rest = replace(count, values=values - slopes[:, None] * (totals - np.sum(count.counted == 0)))
    return replace(
        tables, unary=unary, terms=(*tables.terms[:place], rest, *tables.terms[place + 1 :])
    )


def _most_of_wide_factors(tables: Potentials) -> Array:
    total = np.zeros(tables.n_rows)
    for factor in tables.terms:
        if not is_tabulated(factor):
            total += factor.values.max(axis=-1)
    return total
