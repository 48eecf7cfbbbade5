"""Accuracy against time for every engine, on real models: ``python -m benchmarks.engines``."""

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.harness import THREADS, duration, hardware, load_set
from labelgraph import CRF, ProbabilisticClassifierChain, compare_engines

MODELS = [
    ("yeast", ProbabilisticClassifierChain()),
    ("yeast", CRF(graph="full")),
    ("enron", CRF(graph="tree")),
    ("enron", CRF(graph="sparse")),
    ("bibtex", ProbabilisticClassifierChain()),
    ("bibtex", CRF(graph="full")),
]


def cell(value: float, form: str) -> str:
    if pd.isna(value):
        return ""
    return duration(value) if form == "time" else format(value, form)


def markdown(table: pd.DataFrame) -> str:
    proved = table.map_agreement.notna().any()
    agreement, heading = ("map", "exact") if proved else ("best_found", "best found")
    columns = {
        "MAP, per row": ("map_seconds_per_row", "time"),
        f"agrees with the {heading}": (f"{agreement}_agreement", ".1%"),
        "marginals, per row": ("marginal_seconds_per_row", "time"),
        "largest error": ("max_marginal_error", ".3f"),
    }
    lines = [f"| engine | {' | '.join(columns)} |", "|---" * (len(columns) + 1) + "|"]
    for name, row in table[table.seconds_per_row.notna()].iterrows():
        cells = (cell(row[column], form) for column, form in columns.values())
        lines.append(f"| {name} | {' | '.join(cells)} |")
    return "\n".join(lines)


if __name__ == "__main__":
    print(hardware())
    for name, model in MODELS:
        X, Y = load_set(name)
        test = np.arange(len(Y)) % 3 == 0
        with threadpool_limits(THREADS):
            table = compare_engines(model.fit(X[~test], Y[~test]), X[test], max_seconds=3)
        print(f"\n### `{model}` on {name}, {Y.shape[1]} labels\n\n{markdown(table)}", flush=True)
