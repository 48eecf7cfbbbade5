"""Time each figure at 159 labels, from the call to a PNG. The "peer" is a budget of 3 s."""

from collections.abc import Callable, Iterator
from functools import partial
from io import BytesIO

from matplotlib import pyplot
from matplotlib.axes import Axes

import labelgraph as lg
from benchmarks.harness import Row, best_time, load_set, print_table
from labelgraph import plot

BUDGET = 3.0


def render(draw: Callable[[], Axes]) -> None:
    figure = draw().figure
    figure.savefig(BytesIO(), format="png")
    pyplot.close(figure)


def figures() -> Iterator[tuple[str, Callable[[], Axes]]]:
    X, Y = load_set("bibtex")
    X_train, X_test, Y_train, Y_test = lg.train_test_split(X, Y, test_size=1 / 3, random_state=0)
    contenders = {
        "independent": lg.BinaryRelevance(),
        "chain": lg.ProbabilisticClassifierChain(),
        "tree": lg.CRF(graph="tree"),
    }
    for name, model in {**contenders, "default": lg.LabelGraphClassifier()}.items():
        model.fit(X_train, Y_train)
        yield f"graph, {name}", partial(plot.graph, model)
        yield f"cooccurrence, {name}", partial(plot.cooccurrence, Y_test, model, X_test)
        yield f"explain, {name}", partial(plot.explain, model, X_test[0])
        yield f"calibration, {name}", partial(plot.calibration, model, X_test, Y_test)
        yield f"confusion, {name}", partial(plot.confusion, model, X_test, Y_test)

    table = lg.compare_engines(contenders["tree"], X_test, max_seconds=0.05)
    yield "engines", partial(plot.engines, table)
    parts = {f"part {part}": (X[part::12], Y[part::12]) for part in range(2)}
    comparison = lg.compare_models(contenders, parts, cv=3)
    yield "models", partial(plot.models, comparison)
    yield "critical_difference", partial(plot.critical_difference, comparison)


def measure() -> Iterator[Row]:
    for job, draw in figures():
        seconds = best_time(partial(render, draw))
        yield Row(f"{job}; bibtex", seconds, BUDGET, 1, "against the budget")


if __name__ == "__main__":
    print_table(measure())
