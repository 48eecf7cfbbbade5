"""How long the report takes at 159 labels: ``python -m benchmarks.report``."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import Row, best_time, load_set, print_table
from labelgraph import CRF, ClassifierChain, LabelGraphClassifier
from labelgraph.plot.report import report

LIMIT_SECONDS = 15.0
N_TRAIN = 4880  # the publisher's split of bibtex


def measure() -> Iterator[Row]:
    """The report has no peer, so its time is set beside the limit."""
    X, Y = load_set("bibtex")
    for model in ClassifierChain(), CRF(graph="tree"), LabelGraphClassifier():
        model.fit(X[:N_TRAIN], Y[:N_TRAIN])
        with TemporaryDirectory() as folder:
            path = Path(folder, "report.html")
            seconds = best_time(partial(report, model, X[N_TRAIN:], Y[N_TRAIN:], path))
            note = f"the peer column is the limit; {path.stat().st_size / 1e6:.2f} MB"
        yield Row(f"report, bibtex, {type(model).__name__}", seconds, LIMIT_SECONDS, 1, note)


if __name__ == "__main__":
    print_table(measure())
