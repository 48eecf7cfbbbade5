"""Data drawn from a known label graph."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import Bunch, check_scalar

from labelgraph._base.seeds import as_seed
from labelgraph.graph import LabelGraph
from labelgraph.inference import Posterior, infer
from labelgraph.potentials import Potentials


def make_graph_classification(
    n_samples: int = 1000,
    n_features: int = 20,
    graph: LabelGraph | int = 8,
    *,
    coupling: float = 2.0,
    signal: float = 2.0,
    return_X_y: bool = False,
    random_state: Any = 0,
) -> Any:
    """Draw features and label sets from a pairwise random field on a known graph.

    Parameters
    ----------
    n_samples, n_features : int
    graph : LabelGraph or int, default=8
        The true graph, or the number of labels of a random tree. Its labels are drawn exactly,
        so it must be one on which exact inference is affordable.
    coupling : float, default=2.0
        Each edge gets this weight, or its negative.
    signal : float, default=2.0
        The standard deviation of each label's score from the features.
    return_X_y : bool, default=False
    random_state : int, RandomState or None, default=0

    Returns
    -------
    Bunch, or the tuple (X, Y)
        With ``X`` (n, d), ``Y`` (n, L), ``label_names``, and the true ``graph``, ``weights`` (E,)
        and ``potentials``.

    Examples
    --------
    >>> from labelgraph import LabelGraph, make_graph_classification
    >>> data = make_graph_classification(3000, graph=6, signal=0.5)
    >>> LabelGraph.chow_liu(data.Y) == data.graph
    True
    """
    check_scalar(n_samples, "n_samples", Integral, min_val=1)
    check_scalar(n_features, "n_features", Integral, min_val=1)
    generator = np.random.default_rng(as_seed(random_state))
    if not isinstance(graph, LabelGraph):
        children = np.arange(1, check_scalar(graph, "graph", Integral, min_val=1))
        graph = LabelGraph.from_index(
            graph, np.column_stack([generator.integers(children), children])
        )
    X = generator.standard_normal((n_samples, n_features))
    coef = generator.standard_normal((n_features, graph.n_labels))
    weights = coupling * generator.choice([-1.0, 1.0], len(graph.edge_index))
    # Offsetting half of each weight keeps every label near even odds, whatever its degree.
    offsets = np.bincount(graph.edge_index.ravel(), np.repeat(weights, 2), graph.n_labels) / 2
    unary = signal * X @ (coef / np.linalg.norm(coef, axis=0)) - offsets
    potentials = Potentials.pairwise(graph, unary, weights)
    Y = _one_sample_each(infer(potentials), generator)
    if return_X_y:
        return X, Y
    names = list(graph.labels)
    return Bunch(X=X, Y=Y, label_names=names, graph=graph, weights=weights, potentials=potentials)


def _one_sample_each(posterior: Posterior, generator: np.random.Generator) -> Any:
    """Draw label by label: ``Posterior.sample`` would give every row the same random numbers."""
    if not posterior.is_exact("marginals"):
        raise ValueError("This graph is too wide to be sampled exactly; use a sparser one.")
    known = np.full(posterior.potentials.unary.shape, np.nan)
    for label in range(posterior.potentials.n_labels):
        probabilities = infer(posterior.potentials, evidence=known).marginals()[:, label]
        known[:, label] = generator.random(len(known)) < probabilities
    return known.astype(np.int64)
