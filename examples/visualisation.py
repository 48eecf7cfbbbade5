"""See what a model has learned about its labels. The pictures go to the current folder.

Each digit image is labelled with the segments that a seven-segment display lights for it.
"""

from labelgraph import CRF, load_segments, plot, train_test_split

X, Y = load_segments(return_X_y=True, as_frame=True)
X_train, X_test, Y_train, Y_test = train_test_split(X, Y, test_size=0.3, random_state=0)
model = CRF(graph="full").fit(X_train, Y_train)
doubtful = X_test.iloc[model.posterior(X_test).entropy().argmax()]

figures = {
    "graph.png": plot.graph(model),
    "cooccurrence.png": plot.cooccurrence(Y_test, model, X_test),
    "explain.png": plot.explain(model, doubtful),
}
for path, ax in figures.items():
    ax.figure.savefig(path)
model.graph_.to_graphml("graph.graphml", weights=model.couplings())
print("Wrote", *figures, "and graph.graphml")
