"""The default model beside its peers, and what its graph adds: ``python -m benchmarks.accuracy``.

The five sets of the ML-CRF paper get ten shuffled folds; the others are tested on every third row.
The peers' predictions are kept in ``.accuracy_cache``, since they take the longest.
"""

import argparse
from collections.abc import Iterator
from copy import copy
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Memory, Parallel, delayed
from scipy import special
from sklearn.metrics import precision_recall_curve
from sklearn.model_selection import KFold

from benchmarks.harness import load_set
from benchmarks.paper import PUBLISHED
from benchmarks.paper import SETS as PAPER_SETS
from benchmarks.peers import run_accuracy_peer
from labelgraph import LabelGraph, LabelGraphClassifier, Potentials, infer, metrics
from labelgraph._base.types import Array
from labelgraph.evaluation.models.markdown_latex import to_markdown

#: Micro-F1, standard macro-F1 and subset accuracy.
TARGETS = {
    "emotions": (0.725, 0.715, 0.385),
    "image": (0.660, 0.670, 0.530),
    "rcv1-top10": (0.630, 0.575, 0.545),
    "scene": (0.835, 0.840, 0.795),
    "yeast": (0.695, 0.525, 0.285),
    "enron": (0.620, 0.250, 0.185),
    "medical": (0.815, 0.400, 0.700),
    "bibtex": (0.515, 0.425, 0.245),
}
#: The joint log-loss that this benchmark gave for the first release.
FIRST_RELEASE = dict(zip(TARGETS, (2.02, 1.48, 1.41, 0.61, 3.42, 6.39, 1.69, 5.64), strict=True))
METRICS = metrics.micro_f1, metrics.macro_f1, metrics.subset_accuracy
PEERS = "svm_for_each_label", "svm_chain", "svm_powerset", "extra_trees", "lightgbm", "boomer"
#: These take too long on the largest sets of text.
SLOW_PEERS, LARGE_SETS = ("extra_trees", "lightgbm", "boomer"), ("rcv1-top10", "bibtex", "corel5k")
CACHE = Memory(Path(__file__).parents[1] / ".accuracy_cache", verbose=0)


def folds(name: str, n_rows: int) -> list[tuple[Array, Array]]:
    if name in PAPER_SETS:
        return list(KFold(10, shuffle=True, random_state=0).split(np.arange(n_rows)))
    test = np.arange(n_rows) % 3 == 0
    return [(np.flatnonzero(~test), np.flatnonzero(test))]


def calibration_error(Y: Array, marginals: Array) -> float:
    """The gap between probability and frequency, over all cells in 15 bins of equal width."""
    bins = np.minimum(marginals.ravel() * 15, 14).astype(int)
    return float(np.abs(np.bincount(bins, (marginals - Y).ravel())).sum() / Y.size)


def our_fold(name: str, train: Array, test: Array) -> tuple[list[float], Array, Array]:
    X, Y = load_set(name)
    model, X, Y = LabelGraphClassifier().fit(X[train], Y[train]), X[test], Y[test]
    sets = [model.predict(X, decision=rule) for rule in ("f1_micro", "f1_macro", "map")]
    scores = [metric(Y, own) for metric, own in zip(METRICS, sets, strict=True)]
    # The first step of the fit is the whole of graph="independent": the same scores, calibrated.
    uncoupled = copy(model)
    uncoupled.field_ = model.field_._replace(together=None)
    log_odds = uncoupled._unary(X)[0]
    alone = infer(Potentials.pairwise(LabelGraph.independent(Y.shape[1]), log_odds))
    joint = model.posterior(X)
    scores += [metrics.subset_accuracy(Y, alone.map())]
    scores += [metrics.joint_log_loss(Y, posterior) for posterior in (alone, joint)]
    return scores, special.expit(log_odds), joint.marginals()


def ours(name: str, n_jobs: int) -> list[float]:
    Y = load_set(name)[1]
    splits = folds(name, len(Y))
    scores, *marginals = zip(
        *Parallel(n_jobs)(delayed(our_fold)(name, *s) for s in splits), strict=True
    )
    truth = np.vstack([Y[test] for _, test in splits])
    return [*np.mean(scores, axis=0), *(calibration_error(truth, np.vstack(m)) for m in marginals)]


def best_threshold(y: Array, scores: Array, otherwise: float) -> float:
    if not y.any():
        return otherwise
    precision, recall, thresholds = precision_recall_curve(y, scores)
    return thresholds[(precision * recall / np.maximum(precision + recall, 1e-12))[:-1].argmax()]


@CACHE.cache
def peer_scores(peer: str, name: str) -> Array:
    """Return the three metrics by the peer's own rule, and the two F1s with tuned thresholds.

    The thresholds are tuned on a quarter of the training rows, held out from a second fit.
    """
    (X, Y), results = load_set(name), []
    for train, test in folds(name, len(Y)):
        tune, rest = np.split(np.random.default_rng(0).permutation(train), [len(train) // 4])
        tasks = (X[train], Y[train], X[test]), (X[rest], Y[rest], X[tune])
        (sets, scores), (_, held_out) = run_accuracy_peer("accuracy.predictions", peer, tasks)
        threshold = best_threshold(Y[tune].ravel(), held_out.ravel(), 0.0)
        thresholds = [
            best_threshold(y, own, threshold) for y, own in zip(Y[tune].T, held_out.T, strict=True)
        ]
        tuned = (
            metrics.micro_f1(Y[test], scores >= threshold),
            metrics.macro_f1(Y[test], scores >= thresholds),
        )
        results.append([*(metric(Y[test], sets) for metric in METRICS), *tuned])
    return np.mean(results, axis=0)


def best_peers(name: str, n_jobs: int) -> Array:
    peers = [peer for peer in PEERS if not (peer in SLOW_PEERS and name in LARGE_SETS)]
    jobs = (delayed(peer_scores)(peer, name) for peer in peers)
    return np.max(Parallel(n_jobs, prefer="threads")(jobs), axis=0)


def cell(values: Array, digits: int = 3) -> str:
    return " / ".join(f"{value:.{digits}f}" for value in values).replace("0.", ".")


def report(names: list[str], with_peers: bool, n_jobs: int) -> Iterator[str]:
    results = {name: np.array(ours(name, n_jobs)) for name in names}
    figures = {"labelgraph": {name: row[:3] for name, row in results.items()}}
    figures["target"] = {name: TARGETS[name] for name in names if name in TARGETS}
    if with_peers:
        peers = {name: best_peers(name, n_jobs) for name in names}
        figures["best peer"] = {name: row[:3] for name, row in peers.items()}
        figures["best peer, tuned thresholds"] = {name: row[3:] for name, row in peers.items()}
    for column in figures.values():
        if column.keys() == set(names):
            column["mean"] = np.mean(list(column.values()), axis=0)
    figures["the paper's best"] = {
        name: [max(table[name]) for table in PUBLISHED.values()]
        for name in names
        if name in PAPER_SETS
    }
    table = pd.DataFrame({k: {name: cell(v) for name, v in c.items()} for k, c in figures.items()})
    yield "Micro-F1 / standard macro-F1 / subset accuracy:"
    yield to_markdown(table.astype(object).fillna("").rename_axis("set"))

    results["mean"] = np.mean(list(results.values()), axis=0)
    ablation = {
        name: [cell(row[[3, 2]]), " / ".join(f"{loss:.3f}" for loss in row[4:6]), cell(row[6:], 4)]
        for name, row in results.items()
    }
    columns = ["subset accuracy", "joint log-loss", "calibration error"]
    yield "The same scores taken independently / with the graph:"
    yield to_markdown(pd.DataFrame(ablation, columns).T.rename_axis("set"))
    if FIRST_RELEASE.keys() >= set(names):
        before = np.mean([FIRST_RELEASE[name] for name in names])
        change = results["mean"][5] / before - 1
        yield f"The mean joint log-loss is {change:+.1%} from the first release's {before:.3f}."


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("sets", nargs="*", default=list(TARGETS))
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    print("\n\n".join(report(options.sets, not options.no_peers, options.jobs)))
