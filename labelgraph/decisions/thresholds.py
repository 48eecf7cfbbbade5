"""Decision rules that threshold the marginals."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_scalar

from labelgraph._base.types import Array
from labelgraph.decisions.constrained import best_allowed
from labelgraph.graph import LabelGraph
from labelgraph.inference import Posterior
from labelgraph.labels.sets import largest
from labelgraph.potentials.factors import count_of_labels_on


@dataclass(frozen=True, eq=False)
class Threshold:
    """Pick the labels whose marginal is above ``t``.

    Under constraints, pick the allowed set with the largest total of marginal minus threshold.

    Parameters
    ----------
    t : float, array of shape (L,), or dict
        One threshold, or one for each label. Labels that a dict leaves out get 0.5.

    Examples
    --------
    >>> from labelgraph import LabelGraph, Potentials, Threshold, decide, infer
    >>> posterior = infer(Potentials.pairwise(LabelGraph.independent(2), [[-0.5, -2.0]]))
    >>> decide(posterior, Threshold(0.3))
    array([[1, 0]], dtype=int8)
    """

    t: Any

    def __post_init__(self) -> None:
        values = np.asarray(list(self.t.values()) if isinstance(self.t, Mapping) else self.t, float)
        if values.ndim > 1 or not ((values >= 0) & (values <= 1)).all():
            raise ValueError(f"A threshold is a probability, or one for each label; got {self.t}.")

    def __call__(self, posterior: Posterior) -> Array:
        thresholds = self.by_label(posterior.potentials.graph)
        return best_allowed(posterior, posterior.marginals() - thresholds)

    def by_label(self, graph: LabelGraph) -> Array:
        """Return the (L,) thresholds."""
        thresholds = np.full(graph.n_labels, 0.5)
        if isinstance(self.t, Mapping):
            thresholds[graph.indices(list(self.t))] = list(self.t.values())
        elif hasattr(self.t, "to_dict"):
            return Threshold(self.t.to_dict()).by_label(graph)
        elif np.shape(self.t) in ((), thresholds.shape):
            thresholds[:] = self.t
        else:
            raise ValueError(f"Got {len(self.t)} thresholds for {graph.n_labels} labels.")
        return thresholds


@dataclass(frozen=True)
class TopLabels:
    """Pick the ``k`` labels with the largest marginals, or as near to k as the constraints allow.

    Examples
    --------
    >>> from labelgraph import LabelGraph, Potentials, TopLabels, decide, infer
    >>> posterior = infer(Potentials.pairwise(LabelGraph.independent(3), [[-1.0, -3.0, -2.0]]))
    >>> decide(posterior, TopLabels(2))
    array([[1, 0, 1]], dtype=int8)
    """

    k: int

    def __post_init__(self) -> None:
        check_scalar(self.k, "k", Integral, min_val=1)

    def __call__(self, posterior: Posterior) -> Array:
        return self.of(posterior, posterior.marginals())

    def of(self, posterior: Posterior, marginals: Array) -> Array:
        """Return the sets for these (n, L) marginals."""
        n_labels = marginals.shape[1]
        k = min(self.k, n_labels)
        # Each label too many or too few costs L, which no marginals can make up for.
        size = count_of_labels_on(np.arange(n_labels), 2.0 * n_labels * np.arange(k + 1))
        # Marginals that round to the same 0 or 1 are told apart by their unary scores.
        keys, extreme = marginals.copy(), (marginals == 0) | (marginals == 1)
        keys[extreme] = 5 * keys[extreme] - 2 + np.arctan(posterior.potentials.unary[extreme])
        return best_allowed(posterior, marginals - n_labels, largest(k, keys), size)


def expected_f1_thresholds(marginals: Array, weights: Array | None = None) -> Array:
    """Return, for each column of (n, L) marginals, the threshold with the best expected F1.

    No true labels are needed. It is half of the best F1 (Lipton, Elkan and
    Narayanaswamy 2014).
    """
    order = np.argsort(-marginals, axis=0)
    counts = np.ones(marginals.shape) if weights is None else weights[order]
    hits = np.cumsum(counts * np.take_along_axis(marginals, order, axis=0), axis=0)
    return (hits / np.maximum(np.cumsum(counts, axis=0) + hits[-1], 1e-300)).max(axis=0)
