"""Ten stratified folds beside iterative-stratification: ``python -m benchmarks.splits``.

Both sides get the same dense Y. The run stops if our folds are less balanced by any measure.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.harness import Row, best_time, load_set, print_table
from benchmarks.peers import time_peer
from labelgraph import MultilabelStratifiedKFold
from labelgraph._base.types import Array

N_FOLDS = 10


def folds_of(Y: Array) -> list[Array]:
    """Return the test rows of each fold."""
    return [test for _, test in MultilabelStratifiedKFold(N_FOLDS).split(Y, Y)]


def imbalance(Y: Array, folds: list[Array]) -> dict[str, float]:
    """Measure how far folds are from ideal, from their rows alone. Lower is better."""
    if not np.array_equal(np.sort(np.concatenate(folds)), np.arange(len(Y))):
        raise SystemExit("The folds do not hold each row once.")
    Y = Y[:, Y.any(axis=0)]
    sizes = np.array([len(rows) for rows in folds])
    counts = np.array([Y[rows].sum(axis=0) for rows in folds])
    share_errors = np.abs(counts / sizes[:, None] - Y.mean(axis=0))
    return {
        "range of sizes": np.ptp(sizes),
        "mean error in a label's count": np.abs(counts - counts.mean(axis=0)).mean().round(9),
        "mean error in its share": share_errors.mean(),
        "mean relative error": (share_errors / Y.mean(axis=0)).mean(),
        "labels absent from a fold": (counts == 0).sum(),
    }


def measure() -> Iterator[Row]:
    """Yield a row for each data set."""
    for name in "delicious", "imdb":
        _, Y = load_set(name)
        peer_time, peer_folds = time_peer("splits.iterative_stratification", Y, N_FOLDS)
        ours, peer = imbalance(Y, folds_of(Y)), imbalance(Y, peer_folds)
        note = "; ".join(f"{kind} {ours[kind]:.3g} against {peer[kind]:.3g}" for kind in ours)
        if any(ours[kind] > peer[kind] for kind in ours):
            raise SystemExit(f"Our folds of {name} are less balanced than the peer's: {note}.")
        job = f"ten stratified folds, {name}"
        yield Row(job, best_time(partial(folds_of, Y)), peer_time, 20, note)


if __name__ == "__main__":
    print_table(measure())
