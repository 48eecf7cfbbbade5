"""What a learner needs from an exact engine: log Z and its gradient."""

from typing import NamedTuple

import numpy as np

from labelgraph._base.parallel.threads import run_threaded
from labelgraph._base.types import Array
from labelgraph.inference.chunks import row_chunks
from labelgraph.inference.engine import Engine
from labelgraph.potentials import Potentials


class Expectations(NamedTuple):
    """log Z and the probability of each feature, which is the derivative of log Z by its score.

    A feature whose score the rows share gets its weighted total over the rows.
    """

    #: (n,)
    log_partition: Array
    #: (n, L)
    marginals: Array
    #: (E,) weighted totals, or (n, E) where each row has its own pair weights.
    pairs: Array
    #: (entries,) weighted totals for the entries of all factors, side by side.
    entries: Array


def expect(
    engine: Engine, potentials: Potentials, row_weights: Array, n_jobs: int | None = None
) -> Expectations:
    """Return the expectations of undirected potentials, chunk by chunk."""

    solve = getattr(engine, "expectations")  # noqa: B009
    # The chunks do not depend on n_jobs, so neither does the rounding of the totals.
    row_bytes = max(engine.row_bytes(potentials, "expectations"), 2**13)
    if len(chunks := row_chunks(potentials.n_rows, row_bytes)) == 1:
        return solve(potentials, row_weights)
    parts = run_threaded(
        lambda rows: solve(potentials.take(rows), row_weights[rows]), chunks, n_jobs
    )
    log_partition, marginals, pairs, entries = zip(*parts, strict=True)
    return Expectations(
        np.concatenate(log_partition),
        np.concatenate(marginals),
        np.sum(pairs, axis=0) if potentials.weights.ndim == 1 else np.concatenate(pairs),
        np.sum(entries, axis=0),
    )
