"""How often the guarantees hold, and what they cost: ``python -m benchmarks.guarantees [SET ...]``.

The default model is fitted once per set: on a random half, or on a text set's training rows. The
other rows are the pool, which is split 200 times into halves that calibrate and test.

A guarantee is about the source of the rows, of which a test half is itself a noisy sample. So
"holds" draws as many calibration rows from the pool with replacement. The pool is then the source,
and its precision is the true one. "Holds in the test half" counts that half's noise against the
guarantee too.

The pool is scored once. The first split also goes through the public classes, which must agree.
"""

import os
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from benchmarks.harness import hardware, load_set
from labelgraph import AutoAccept, ConformalSets, LabelGraphClassifier
from labelgraph._base.rows import take_rows
from labelgraph._base.types import Array, Matrix
from labelgraph.labels.matrix import as_label_matrix
from labelgraph.review.auto_accept import judged_tags
from labelgraph.review.conformal_sets import covering_threshold
from labelgraph.review.learn_then_test import certify_rows, certify_tags
from labelgraph.review.predictions import Predicted
from labelgraph.review.set_search import SetSearch

N_SPLITS, CONFIDENCE, COVERAGE, LONGEST = 200, 0.95, 0.9, 1000
#: Whole sets come so near the confidence that 200 draws could not tell on which side they are.
N_DRAWS = {"sets": 5000, "tags": 200}
#: For each set, the precisions of whole sets and of tags. Few whole sets of the last two are right.
PRECISIONS = {
    "scene": ((0.9,), (0.9,)),
    "reuters": ((0.9, 0.98), (0.98,)),
    "medical": ((0.8,), (0.8,)),
    "emotions": ((0.4,), (0.7,)),
    "yeast": ((0.5,), (0.8,)),
}


def fitted(name: str) -> tuple[Any, Matrix, Array]:
    """Return the model and the pool."""
    path = Path(os.environ.get("LABELGRAPH_DATA", ""), "text", f"{name}.parquet")
    if path.exists():
        table = pd.read_parquet(path)
        X, Y = table[["text"]], as_label_matrix(list(map(list, table["tags"])))[0]
        is_train = (table["split"] == "train").to_numpy()
        train, pool = np.flatnonzero(is_train), np.flatnonzero(~is_train)
    else:
        X, Y = load_set(name)
        train, pool = np.split(np.random.default_rng(0).permutation(len(Y)), [len(Y) // 2])
    return LabelGraphClassifier().fit(take_rows(X, train), Y[train]), take_rows(X, pool), Y[pool]


def splits(n_rows: int) -> list[list[Array]]:
    """Return the calibration rows and the test rows of each split."""
    rng = np.random.default_rng(1)
    return [np.split(rng.permutation(n_rows), [n_rows // 2]) for _ in range(N_SPLITS)]


def acceptance(model: Any, X: Matrix, Y: Array, unit: str, precision: float) -> list[str]:
    """Return one line of the first table."""
    halves, predicted = splits(len(Y)), Predicted(model, X)
    public = AutoAccept(model, precision, CONFIDENCE, unit=unit)  # type: ignore[arg-type]
    public.fit(take_rows(X, halves[0][0]), Y[halves[0][0]])
    if unit == "sets":
        scores, right = predicted.probabilities, (predicted.sets == Y).all(axis=1)
        certify, counts = certify_rows, np.ones(len(Y))
    else:
        certify, (scores, right, counts) = certify_tags, judged_tags(predicted, Y, public.max_tags_)

    def threshold(rows: Array) -> float:
        return certify(scores[rows], right[rows], precision, 1 - CONFIDENCE).threshold

    def holds(accepted: Array) -> bool:
        return bool(accepted.sum() >= precision * len(accepted))

    np.testing.assert_allclose(threshold(halves[0][0]), public.threshold_, rtol=1e-6)
    draws = np.random.default_rng(2).integers(len(Y), size=(N_DRAWS[unit], len(Y) // 2))
    in_source = np.mean([holds(right[scores >= threshold(rows)]) for rows in draws])
    taken = [right[test][scores[test] >= threshold(rows)] for rows, test in halves]
    n_all = sum(counts[test].sum() for _, test in halves)
    if unit == "tags":  # hindsight needs no limit on a row's tags
        scores, right, _ = judged_tags(predicted, Y, Y.shape[1])
    best = sum(hindsight(scores[test], right[test], precision) for _, test in halves)
    pooled = np.concatenate(taken)
    return [
        unit,
        f"{precision:g}",
        f"{in_source:.3f}",
        f"{np.mean(list(map(holds, taken))):.3f}",
        f"{pooled.mean():.3f}" if len(pooled) else "",
        f"{len(pooled) / n_all:.3f}",
        f"{best / n_all:.3f}",
        f"{len(pooled) / max(best, 1):.2f}",
    ]


def hindsight(scores: Array, right: Array, precision: float) -> int:
    """Return the most that any threshold accepts while the precision holds in these very rows."""
    _, places, sizes = np.unique(-scores[scores > 0], return_inverse=True, return_counts=True)
    n_right, n_accepted = np.bincount(places, right[scores > 0]).cumsum(), sizes.cumsum()
    return int(n_accepted[n_right >= precision * n_accepted].max(initial=0))


def lists(model: Any, X: Matrix, Y: Array) -> list[str]:
    """Return one line of the second table."""
    halves, posterior = splits(len(Y)), model.posterior(X)

    def thresholds(scores: Array) -> list[float]:
        return [covering_threshold(scores[rows], COVERAGE) * (1 - 1e-9) for rows, _ in halves]

    def measured(scores: Array, rows: Array, listed: Array) -> Array:
        """Return each split's coverage and mean length, given the row and score of every set."""
        return np.array(
            [
                (np.mean(scores[test] >= t), np.bincount(rows, listed >= t, len(Y))[test].mean())
                for t, (_, test) in zip(thresholds(scores), halves, strict=True)
            ]
        )

    scores = SetSearch(posterior, LONGEST).scores_of(Y, np.ones(len(Y), bool), np.inf)
    public = ConformalSets(model, COVERAGE, max_length=LONGEST)
    public.fit(take_rows(X, halves[0][0]), Y[halves[0][0]])
    first = public.predict_sets(take_rows(X, halves[0][1]))
    public.threshold_ = min(thresholds(scores))
    longest = public.predict_sets(X)
    rows = np.repeat(np.arange(len(Y)), list(map(len, longest)))
    listed = np.concatenate(longest.probabilities) + np.r_[True, rows[1:] > rows[:-1]]
    joint = measured(scores, rows, listed)
    pairs = zip(first, Y[halves[0][1]], strict=True)
    outcomes = [((sets == y).all(axis=1).any(), len(sets)) for sets, y in pairs]
    np.testing.assert_allclose(np.mean(outcomes, axis=0), joint[0])

    marginals = posterior.marginals().clip(1e-12, 1 - 1e-12)
    is_best = ((marginals > 0.5) == Y).all(axis=1)
    scores = np.where(Y, marginals, 1 - marginals).prod(axis=1) + is_best
    apart = measured(scores, *independent_sets(marginals, min(thresholds(scores))))
    return [
        f"{joint[:, 0].mean():.3f}",
        f"{joint[:, 0].std():.3f}",
        f"{joint[:, 1].mean():,.2f}",
        f"{apart[:, 0].mean():.3f}",
        f"{apart[:, 1].mean():,.2f}",
    ]


def independent_sets(marginals: Array, least: float) -> tuple[Array, Array]:
    """Return the row and the score of every set that reaches a score, if labels are independent."""
    rows, best = np.arange(len(marginals)), np.maximum(marginals, 1 - marginals).prod(axis=1)
    probabilities = best
    for odds in np.exp(-np.abs(logit(marginals))).T:
        flipped = probabilities * odds[rows]
        rows = np.r_[rows, rows[flipped >= least]]
        probabilities = np.r_[probabilities, flipped[flipped >= least]]
    return rows, probabilities + (np.arange(len(rows)) < len(best))


def table(header: str, lines: list[list[str]]) -> Iterator[str]:
    yield f"\n| set | calibration rows | {header} |\n{'|---' * len(lines[0])}|"
    yield from (f"| {' | '.join(line)} |" for line in lines)


def main(names: list[str]) -> None:
    warnings.filterwarnings("ignore", ".*cannot be guaranteed")
    accepted, listed = [], []
    for name in names:
        model, X, Y = fitted(name)
        start = [name, f"{len(Y) // 2:,}"]
        for unit, rates in zip(("sets", "tags"), PRECISIONS.get(name, [[0.9]] * 2), strict=True):
            accepted += [start + acceptance(model, X, Y, unit, rate) for rate in rates]
        listed.append(start + lists(model, X, Y))
    print(hardware())
    header = "unit | precision asked | holds | holds in the test half | precision | accepted"
    print(*table(f"{header} | in hindsight | ratio", accepted), sep="\n")
    header = "coverage | its deviation | mean length | independent: coverage | mean length"
    print(*table(header, listed), sep="\n")


if __name__ == "__main__":
    main(sys.argv[1:] or list(PRECISIONS))
