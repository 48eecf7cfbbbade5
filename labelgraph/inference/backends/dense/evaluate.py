"""Answering queries on dense tables, in the forms that ``circuit/evaluate.py`` gives."""

from collections.abc import Callable
from contextlib import nullcontext
from decimal import Decimal
from threading import Lock
from typing import NamedTuple

import numpy as np
from scipy import sparse

from labelgraph._base.limits import memory_limit, past_memory_limit
from labelgraph._base.parallel.threads import usable_cores
from labelgraph._base.types import Array
from labelgraph.inference.backends.circuit.compiler import FIRST_LABEL
from labelgraph.inference.backends.circuit.evaluate import Sums
from labelgraph.inference.backends.dense import passes, sizes
from labelgraph.inference.backends.dense.buckets import Buckets
from labelgraph.inference.backends.dense.planning import (
    MAX_WIDTH,
    DensePlan,
    Part,
    dense_plan,
    parts_of,
)
from labelgraph.inference.backends.dense.tables import inputs_of
from labelgraph.inference.derived.k_best import TIE
from labelgraph.inference.errors import EngineError
from labelgraph.potentials import UNKNOWN, Potentials

#: Rows with small tables are solved together, up to about this much memory.
_BLOCK_BYTES = 2**22
#: Threads take turns at rows so large that one for each would pass the memory limit.
_LARGE_ROW = Lock()


class _Block(NamedTuple):
    """Some rows after the upward pass."""

    rows: Array
    buckets: Buckets
    source: Array
    inputs: Array
    arenas: Array
    totals: Array


def too_large(plan: DensePlan) -> str | None:
    """Say why a plan cannot be run; or ``None``."""
    limit = f"the limit of {memory_limit() / 2**30:.3g} GiB"
    if plan.width is None:
        return f"the treewidth is too high: no elimination order was found within {limit}"
    if plan.width > MAX_WIDTH:
        entries = f"{Decimal(2) ** (plan.width + 1):.1e} table entries"
        return f"a treewidth of at least {plan.width} needs {entries}, far past {limit}"
    if plan.n_bytes > memory_limit():
        return f"a treewidth of about {plan.width} needs {past_memory_limit(plan.n_bytes)}"
    return None


def maximise(potentials: Potentials) -> tuple[Array, Array, Array]:
    """Return a best set (n, L), its score (n,), and whether another set ties with it (n,)."""
    n_rows, n_labels = potentials.unary.shape
    sets, scores, leads = np.empty((n_rows, n_labels), np.int8), np.empty(n_rows), np.empty(n_rows)

    def read(block: _Block) -> None:
        values, leads[block.rows] = passes.best_assignments(block.buckets, block.arenas)
        sets[block.rows], scores[block.rows] = values[:, :n_labels], block.totals

    _solve(potentials, read, adds=False)
    sets[scores == -np.inf] = UNKNOWN
    return sets, scores, (leads <= TIE) & (scores > -np.inf)


def max_marginals(potentials: Potentials) -> Array:
    """Return (2, n, L): the best score with each label off, and with it on."""
    best = np.empty((*potentials.unary.shape, 2))

    def read(block: _Block) -> None:
        passes.downward(block.buckets, False, block.arenas)
        own = block.arenas[:, : 2 * potentials.n_labels] + block.totals[:, None]
        best[block.rows] = own.reshape(len(own), -1, 2)

    _solve(potentials, read, adds=False)
    return np.moveaxis(best, 2, 0)


def add_up(potentials: Potentials, n_features: int) -> Sums:
    """Return log Z and, if ``n_features`` is not 0, that many probabilities and the entropy."""
    n_rows, n_labels = potentials.unary.shape
    sums = Sums(np.empty(n_rows), np.empty((n_rows, n_features)), np.zeros(n_rows))

    def read(block: _Block) -> None:
        sums.log_partition[block.rows] = block.totals
        if not n_features:
            return
        passes.downward(block.buckets, True, block.arenas)
        n_entries, n_inputs = len(block.source), block.inputs.shape[1]
        uses = sparse.csr_array(
            (np.ones(n_entries), block.source, np.arange(n_entries + 1)), (n_entries, n_inputs)
        )
        shares = block.arenas[:, :n_entries] @ uses
        sums.probabilities[block.rows] = shares[:, FIRST_LABEL + n_labels :][:, :n_features]
        mean_scores = np.vecdot(shares, np.nan_to_num(block.inputs, copy=False, neginf=0.0))
        sums.entropy[block.rows] = np.maximum(block.totals - mean_scores, 0.0)

    # Simplifying keeps the labels, but not the pairs and the entries.
    _solve(potentials, read, simplify=n_features <= n_labels)
    sums.probabilities.clip(max=1.0, out=sums.probabilities)
    impossible = sums.log_partition == -np.inf
    sums.probabilities[impossible] = sums.entropy[impossible] = np.nan
    return sums


def draw(potentials: Potentials, n_samples: int, seeds: Array) -> Array:
    """Return (n, m, L) independent samples."""
    samples = np.empty((potentials.n_rows, n_samples, potentials.n_labels), np.int8)

    def read(block: _Block) -> None:
        drawn = passes.draw(block.buckets, block.arenas, n_samples, seeds[block.rows])
        samples[block.rows] = drawn[..., : potentials.n_labels]
        samples[block.rows[block.totals == -np.inf]] = UNKNOWN

    _solve(potentials, read)
    return samples


def size_marginals(potentials: Potentials) -> Array:
    """Return (n, L, L + 1): P(y_j = 1, |y| = s)."""
    n_rows, n_labels = potentials.unary.shape
    joint = np.empty((n_rows, n_labels, n_labels + 1))

    def read(block: _Block) -> None:
        joint[block.rows] = sizes.by_size(block.buckets, block.arenas, n_labels)
        joint[block.rows[block.totals == -np.inf]] = np.nan

    _solve(potentials, read, n_arenas=sizes.N_ARENAS)
    return joint


def _solve(
    potentials: Potentials,
    read: Callable[[_Block], None],
    adds: bool = True,
    simplify: bool = True,
    n_arenas: int = 1,
) -> None:
    """Run the upward pass on a block of rows at a time, and hand each to ``read``."""
    everything = np.arange(potentials.n_rows)
    parts = (
        parts_of(potentials) if simplify else [Part(everything, potentials, dense_plan(potentials))]
    )
    for rows, part, plan in parts:
        plan = plan.keeping_all(n_arenas) if n_arenas > 1 else plan
        if reason := too_large(plan):
            raise EngineError(f"Exact inference is out of reach: {reason}. Use engine='auto'.")
        step = max(1, int(_BLOCK_BYTES // plan.n_bytes))
        with _LARGE_ROW if plan.n_bytes * usable_cores(-1) > memory_limit() else nullcontext():
            assert plan.tables and plan.buckets
            source = plan.tables.source()
            for start in range(0, len(rows), step):
                some = slice(start, start + step)
                read(_upward(rows[some], part.take(some), plan.buckets, source, adds))


def _upward(
    rows: Array, potentials: Potentials, buckets: Buckets, source: Array, adds: bool
) -> _Block:
    inputs, arenas = inputs_of(potentials), np.empty((len(rows), buckets.arena_size))
    arenas[:, : len(source)] = inputs.take(source, axis=1)
    totals = passes.upward(buckets, adds, arenas)
    return _Block(rows, buckets, source, inputs, arenas, totals)
