"""Finding planted wrong tags, beside cleanlab: ``python -m benchmarks.wrong_tags [SET ...]``.

Of a set's first 4,000 rows, a tenth get one slip:

- mixed: a true label is dropped, a false one is drawn by frequency, or both, with equal odds;
- uniform: one label, drawn uniformly, is flipped;
- similar: a true label is replaced by the one whose rows have the most similar features;
- none: nothing changes, which shows how many rows are called wrong anyway.

The score is the average precision with which the changed rows are ranked first. cleanlab ranks by
five-fold logistic regression, and by the same held-out marginals that we have. It counts the wrong
rows from those marginals. Times are CPU times.
"""

import argparse
import time

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.metrics import average_precision_score

from benchmarks.harness import hardware, load_set
from benchmarks.peers import run_peer
from labelgraph import LabelGraphClassifier, find_label_issues, infer
from labelgraph._base.types import Array, Matrix

SETS = "emotions", "scene", "yeast", "enron", "medical", "tmc2007-500"
NOISES = "mixed", "uniform", "similar", "none"
N_ROWS, SHARE = 4000, 0.1
#: For mixed noise, the least mean average precision over the six sets.
TARGET = 0.62


def most_similar(X: Matrix, Y: Array) -> Array:
    """Return (L, L): the labels by the cosine of their mean standardised features to each one's."""
    X = X.toarray() if sparse.issparse(X) else X
    centres = Y.T @ ((X - X.mean(axis=0)) / (X.std(axis=0) + 1e-12))
    centres /= np.linalg.norm(centres, axis=1, keepdims=True) + 1e-12
    return np.argsort(-(centres @ centres.T), axis=1)


def planted(X: Matrix, Y: Array, noise: str, seed: int) -> Array:
    """Return Y with the tags of a tenth of its rows changed."""
    generator, noisy, frequencies = np.random.default_rng(seed), Y.copy(), Y.mean(axis=0)
    similar = most_similar(X, Y) if noise == "similar" else None
    n_changed = 0 if noise == "none" else round(SHARE * len(Y))
    for row in generator.choice(len(Y), n_changed, replace=False):
        on, off = np.flatnonzero(Y[row]), np.flatnonzero(Y[row] == 0)
        if noise == "uniform":
            noisy[row, generator.integers(Y.shape[1])] ^= 1
        elif similar is not None and len(on):
            true = generator.choice(on)
            noisy[row, [true, next(label for label in similar[true] if not Y[row, label])]] ^= 1
        elif noise == "mixed":
            kind = generator.choice(["drop", "add", "both"]) if len(on) else "add"
            if kind != "add":
                noisy[row, generator.choice(on)] = 0
            if kind != "drop":
                noisy[row, generator.choice(off, p=frequencies[off] / frequencies[off].sum())] = 1
    return noisy


def measure(X: Matrix, Y: Array, noisy: Array, with_peer: bool) -> dict[str, float]:
    """Return the figures for one planting."""
    changed, start = (noisy != Y).any(axis=1), time.process_time()
    issues = find_label_issues(X, noisy)
    seconds, rankings = time.process_time() - start, {"ours": -np.argsort(issues["row"].to_numpy())}
    figures = {"planted": changed.sum(), "our count": issues.attrs["n_wrong"], "our s": seconds}
    if with_peer:
        start = time.process_time()
        held_out = LabelGraphClassifier().fit_held_out(X, noisy)
        figures["one fit s"] = time.process_time() - start
        marginals = infer(held_out(np.arange(len(Y)))).marginals()
        peer = run_peer("wrong_tags.cleanlab", X, noisy, marginals)
        rankings |= {f"cleanlab, {source}": peer[source] for source in ("logistic", "marginals")}
        figures |= {"cleanlab's count": peer["n_wrong"], "cleanlab s": peer["seconds"]}
    if not changed.any():
        return figures
    return {name: average_precision_score(changed, by) for name, by in rankings.items()} | figures


def _cell(column: str, value: float) -> str:
    is_count = column == "planted" or column.endswith("count")
    return f"{value:,.0f}" if is_count else f"{value:.{1 if column.endswith(' s') else 3}f}"


def print_noise(noise: str, table: pd.DataFrame) -> None:
    """Print a Markdown table with a line for each set, and their mean."""
    table.loc["mean"] = table.mean()
    print(f"\n| {noise} noise | {' | '.join(table)} |\n{'|---' * (1 + table.shape[1])}|")
    for name, figures in table.iterrows():
        cells = (_cell(column, value) for column, value in figures.items())
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    if noise == "mixed" and set(table.index) == {*SETS, "mean"}:
        print(f"\nTarget {TARGET}: {'met' if table.loc['mean', 'ours'] >= TARGET else 'NOT met'}")


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("sets", nargs="*", default=SETS)
    parser.add_argument("--noises", nargs="+", choices=NOISES, default=NOISES)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--no-peer", action="store_true")
    options = parser.parse_args()
    data = {name: tuple(each[:N_ROWS] for each in load_set(name)) for name in options.sets}
    print(hardware())
    for X, Y in data.values():  # the first call loads the compiled kernels
        find_label_issues(X[:100], Y[:100])
    for noise in options.noises:
        means = {
            name: pd.DataFrame(
                measure(X, Y, planted(X, Y, noise, seed), not options.no_peer)
                for seed in options.seeds[: 1 if noise == "none" else None]
            ).mean()
            for name, (X, Y) in data.items()
        }
        print_noise(noise, pd.DataFrame(means).T)


if __name__ == "__main__":
    main()
