"""The demo: models, engines and a learned graph on the seven-segment digits."""

from pathlib import Path

from matplotlib.figure import Figure

from labelgraph import (
    CRF,
    BinaryRelevance,
    LabelGraphClassifier,
    ProbabilisticClassifierChain,
    plot,
)
from labelgraph._base.files import atomic_write, check_writable
from labelgraph.datasets import load_segments
from labelgraph.evaluation import metrics
from labelgraph.evaluation.engines.compare import compare_engines
from labelgraph.labels.matrix import as_label_matrix
from labelgraph.learners import LabelGraphEstimator


def run_demo(picture: Path) -> None:
    """Print the accuracy of five models and the speed of some engines, and draw a graph."""
    check_writable(picture)
    X, Y = load_segments(return_X_y=True, as_frame=True)
    test = X.index % 3 == 0
    print(
        f"{len(X)} digit images, each labelled with the segments that its digit lights on a "
        f"display.\nOnly 10 of the 128 label sets are valid. Every third image is held out.\n"
        "The first run also compiles the inner loops, which are then cached.\n"
    )
    crf = CRF(graph="full")
    models: dict[str, LabelGraphEstimator] = {
        "independent labels": BinaryRelevance(),
        "CRF on a tree": CRF(graph="tree"),
        "probabilistic chain": ProbabilisticClassifierChain(),
        "CRF on all pairs": crf,
        "LabelGraphClassifier": LabelGraphClassifier(),
    }
    valid = set(map(tuple, as_label_matrix(Y)[0]))
    print(f"{'model':<22}{'whole set right':>16}{'micro-F1':>10}{'valid sets':>12}")
    for name, model in models.items():
        sets = model.fit(X[~test], Y[~test]).predict(X[test])
        accuracy, f1 = metrics.subset_accuracy(Y[test], sets), metrics.micro_f1(Y[test], sets)
        share_valid = sum(tuple(labels) in valid for labels in sets) / len(sets)
        print(f"{name:<22}{accuracy:>16.1%}{f1:>10.3f}{share_valid:>12.1%}", flush=True)

    print(f"\n{'model':<22}{'engine':<18}{'µs per row':>11}{'finds the best set':>20}")
    for name, engines in {
        "CRF on a tree": ["viterbi", "exhaustive"],
        "probabilistic chain": ["greedy", "branch_and_bound", "exhaustive"],
    }.items():
        for row in compare_engines(models[name], X[test], engines=engines).itertuples():
            speed = f"{1e6 * row.seconds_per_row:.2f}"
            print(f"{name:<22}{row.Index:<18}{speed:>11}{row.map_agreement:>20.1%}", flush=True)

    figure = Figure(figsize=(7, 6), layout="constrained")
    plot.graph(crf, ax=figure.add_subplot()).set_title("What the CRF on all pairs learned")
    with atomic_write(picture) as draft:
        figure.savefig(draft, dpi=150)
    print(f"\nThe learned graph is in {picture}")
