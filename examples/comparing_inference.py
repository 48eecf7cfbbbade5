"""Ask several engines the same questions of one model, and see what approximating costs.

The picture goes to the current folder.
"""

from labelgraph import CRF, compare_engines, make_graph_classification, plot

X, Y = make_graph_classification(700, graph=12, signal=1.0, return_X_y=True)
model = CRF(graph="full").fit(X[:600], Y[:600])

engines = ["exhaustive", "junction_tree", "viterbi", "greedy", "beam", "loopy_bp", "mean_field"]
table = compare_engines(model, X[600:], Y[600:], engines)
columns = ["exact", "seconds_per_row", "map_agreement", "marginal_error", "subset_accuracy"]
print(table.loc[table["reason"] == "", columns].to_string(float_format="{:.3g}".format))
print("\nViterbi does not apply:", table.loc["viterbi", "reason"])

plot.engines(table).figure.savefig("engines.png")
print("Wrote engines.png")
