"""The default model on rows that were copied: ``python -m benchmarks.repeated_rows``.

Each training row is copied two to five times, exactly or with noise. For a matrix, the noise is a
share of each feature's deviation. For a text, it is the share of its words that are dropped.
Every third row is held out, and has no copy.
"""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from benchmarks.accuracy import cell
from benchmarks.harness import load_set
from labelgraph import LabelGraphClassifier, read_dataset
from labelgraph._base.types import Array
from labelgraph.evaluation.models.markdown_latex import to_markdown

NOISES = {"exact copies": 0.0, "2% noise": 0.02, "5% noise": 0.05}
SETS = "emotions", "scene", "yeast", "netflix", "GoEmotions-3000", "GoEmotions-12000"


def load(name: str) -> tuple[Array, Array]:
    """Return a dense set, a set of texts, or the first so many rows of GoEmotions."""
    folder = Path(os.environ["LABELGRAPH_DATA"])
    if name.startswith("GoEmotions"):
        table = pd.read_csv(
            folder / "files/tables/goemotions-train.tsv", sep="\t", header=None, quoting=3
        )
        table = table[: int(name.split("-")[1])]
        return table[0].to_numpy(object), table[1].str.get_dummies(",").to_numpy()
    if (path := folder / "text" / f"{name}.parquet").exists():
        dataset = read_dataset(path, labels="tags")
        return dataset.X["text"].to_numpy(object), np.asarray(dataset.Y)
    return load_set(name)


def with_noise(X: Array, noise: float, generator: np.random.Generator) -> Array:
    if X.ndim == 2:
        return X + noise * X.std(axis=0) * generator.normal(size=X.shape)
    kept = ([word for word in text.split() if generator.random() >= noise] for text in X)
    return np.array([" ".join(words) for words in kept], object)


def measure(name: str, noise: float | None) -> str:
    """Return the claimed probability of the best set, and how often it is right."""
    X, Y = load(name)
    test, generator = np.arange(len(Y)) % 3 == 0, np.random.default_rng(0)
    X_train, Y_train = X[~test], Y[~test]
    if noise is not None:
        rows = np.arange(len(Y_train)).repeat(generator.integers(2, 6, len(Y_train)))
        rows = generator.permutation(rows)
        X_train, Y_train = with_noise(X_train[rows], noise, generator), Y_train[rows]
    posterior = LabelGraphClassifier().fit(X_train, Y_train).posterior(X[test])
    best = posterior.map()
    return cell([np.exp(posterior.log_prob(best)).mean(), (best == Y[test]).all(axis=1).mean()])


if __name__ == "__main__":
    names, noises = sys.argv[1:] or SETS, {"clean": None} | NOISES
    cells = Parallel(-1)(
        delayed(measure)(name, noise) for name in names for noise in noises.values()
    )
    table = pd.DataFrame(np.reshape(cells, (len(names), -1)), names, list(noises))
    print("The claimed probability of the best set / how often it is right:\n")
    print(to_markdown(table.rename_axis("set")))
