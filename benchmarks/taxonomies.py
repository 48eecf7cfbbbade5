"""The default model on five taxonomies: ``python -m benchmarks.taxonomies [SET ...]``.

It is fitted on the training and validation files and scored on the test file: with ``hierarchy=``,
and without it, both as it is and conditioned on the ``Implies`` constraints afterwards.
"""

import os
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score
from threadpoolctl import threadpool_limits

from benchmarks.harness import THREADS, duration, hardware
from labelgraph import Implies, LabelGraphClassifier, read_dataset

#: The training files, the test file, the best published average precision, and the target.
SETS = {
    "eisen-FUN": (["eisen_FUN.train", "eisen_FUN.valid"], "eisen_FUN.test", 0.307, 0.320),
    "eisen-GO": (["eisen_GO.train", "eisen_GO.valid"], "eisen_GO.test", 0.456, 0.465),
    "Diatoms": (["Diatoms_train"], "Diatoms_test", 0.768, 0.845),
    "Enron": (["Enron_corr_trainvalid"], "Enron_corr_test", 0.764, 0.778),
    "ImCLEF07A": (["ImCLEF07A_Train"], "ImCLEF07A_Test", 0.958, 0.965),
}
#: Every gene has these, so the literature leaves them out.
GO_ROOTS = ["GO0003674", "GO0005575", "GO0008150"]
#: Conditioning is sampled on a DAG this wide, at a large part of a second per row.
MOST_CONDITIONED_LABELS = 1000


def measure(name: str) -> list[str]:
    training, testing, published, target = SETS[name]
    folder = Path(os.environ["LABELGRAPH_DATA"], "files", "clus")
    *parts, test = (read_dataset(folder / f"{file}.arff.xz") for file in [*training, testing])
    X, Y = np.vstack([part.X for part in parts]), np.vstack([part.Y for part in parts])
    Y = pd.DataFrame(Y, columns=test.label_names)
    scored = ~np.isin(test.label_names, GO_ROOTS)

    def precision(marginals: np.ndarray) -> str:
        truth, scores = test.Y[:, scored].ravel(), marginals[:, scored].ravel()
        return f"{average_precision_score(truth, scores):.3f}"

    def exact_match(sets: np.ndarray) -> str:
        return f"{(sets == test.Y).all(axis=1).mean():.3f}"

    start = time.perf_counter()
    model = LabelGraphClassifier(hierarchy=test.hierarchy, n_jobs=THREADS).fit(X, Y)
    fitted, sets = time.perf_counter(), model.predict(test.X)
    per_row, marginals = (time.perf_counter() - fitted) / len(sets), model.predict_proba(test.X)
    flat, conditioned = LabelGraphClassifier(n_jobs=THREADS).fit(X, Y), ""
    if Y.shape[1] <= MOST_CONDITIONED_LABELS:
        constraints = Implies.from_hierarchy(test.hierarchy)
        conditioned = precision(flat.predict_proba(test.X, constraints=constraints))
    return [
        *(name, f"{Y.shape[1]:,}", f"{published:.3f}", f"{target:.3f}", precision(marginals)),
        *(precision(flat.predict_proba(test.X)), conditioned),
        *(exact_match(sets), exact_match(flat.predict(test.X))),
        *(f"{marginals.sum() / test.Y.sum():.2f}", duration(fitted - start), duration(per_row)),
    ]


if __name__ == "__main__":
    columns = [
        *("set", "labels", "published", "target", "with the taxonomy", "without"),
        *("conditioned afterwards", "exact match with", "without", "expected / true labels"),
        *("fit", "predict, per row"),
    ]
    print(f"{hardware()}\n\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    with threadpool_limits(THREADS):
        for name in sys.argv[1:] or SETS:
            print(f"| {' | '.join(measure(name))} |", flush=True)
