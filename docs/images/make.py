"""Redraw the manual's pictures: ``python docs/images/make.py``."""

from pathlib import Path

from matplotlib.axes import Axes
from PIL import Image

from labelgraph import (
    CRF,
    AutoAccept,
    ProbabilisticClassifierChain,
    load_segments,
    make_graph_classification,
    plot,
    train_test_split,
)


def save(ax: Axes, name: str, dpi: int = 100) -> None:
    """Write a picture with a palette, which makes it a third of the size."""
    path = Path(__file__).with_name(f"{name}.png")
    ax.figure.savefig(path, dpi=dpi)
    Image.open(path).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(path)


X, Y = load_segments(return_X_y=True, as_frame=True)
X_train, X_test, Y_train, Y_test = train_test_split(X, Y, test_size=0.3, random_state=0)
field = CRF(graph="full").fit(X_train, Y_train)
save(plot.graph(field), "label-graph", dpi=130)
save(plot.cooccurrence(Y_test, field, X_test), "cooccurrence")

chain = ProbabilisticClassifierChain().fit(X_train, Y_train)
differences = (chain.predict(X_test) != chain.predict(X_test, engine="greedy")).sum(axis=1)
save(plot.explain(chain, X_test.iloc[differences.argmax()]), "explain")

X, Y = make_graph_classification(3000, 5, 4, signal=3.0, return_X_y=True)
guard = AutoAccept(CRF().fit(X[:1000], Y[:1000])).fit(X[1000:2000], Y[1000:2000])
save(plot.acceptance(guard, X[2000:], Y[2000:]), "acceptance")
