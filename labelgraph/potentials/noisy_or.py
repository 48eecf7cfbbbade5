"""A taxonomy as a noisy-OR network (Pearl 1988), whose marginals need no inference on any DAG.

Each label is chosen directly, independently of the others, and a label is on if it or any label
below it was chosen. A label's *rate* is -log P(it is not chosen), so rates add up.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, ClassVar, Self

import numpy as np

from labelgraph._base.fast_math import log_sigmoids
from labelgraph._base.types import Array, Matrix
from labelgraph.graph import LabelGraph
from labelgraph.graph.ancestry import adjacency, descendants
from labelgraph.potentials.conditionals import CERTAIN, LogisticLinks
from labelgraph.potentials.constraints import implications_of
from labelgraph.potentials.potentials import Potentials
from labelgraph.potentials.set_scores import unary_scores

#: What a child adds to its parent's log-odds. That leaves certainty, to rounding.
_FORCE = 3 * CERTAIN


@dataclass(frozen=True, eq=False)
class NoisyOrLinks(LogisticLinks):
    """The graph runs from child to parent, and ``base`` is the log-odds of being chosen directly.

    To any engine but ``"noisy_or"`` these are logistic conditionals with overwhelming weights.
    """

    scores_by_label = False
    weights: ClassVar[Any]  # type: ignore[misc]

    @property  # type: ignore[no-redef]
    def weights(self) -> Array:
        return _dense_weights(self.graph)

    @property
    def below(self) -> Matrix:
        """The sparse (L, L) matrix whose row j marks j and its descendants."""
        return descendants(self.graph.edge_index[:, ::-1], self.graph.n_labels)

    @property
    def rates(self) -> Array:
        """The (n, L) rates."""
        return -log_sigmoids(-self.base)

    def select(self, labels: Array, graph: LabelGraph) -> Self:
        return replace(self, graph=graph, base=self.base[:, labels])

    def log_odds_along(self, sets: Array) -> Array:
        return self.base[:, None] + _FORCE * self._children_on(sets)

    def score(self, sets: Array) -> Array:
        on, is_free = sets > 0, self._children_on(sets) == 0
        scores = unary_scores(self.base, on & is_free) - unary_scores(self.rates, is_free)
        return scores - _FORCE * np.count_nonzero(~(on | is_free), axis=-1)

    def _children_on(self, sets: Array) -> Array:
        to_parents = adjacency(self.graph.edge_index, self.graph.n_labels)
        return ((sets > 0).reshape(-1, sets.shape[-1]) @ to_parents).reshape(sets.shape)


@lru_cache(maxsize=1)
def _dense_weights(graph: LabelGraph) -> Array:
    weights = np.zeros((graph.n_labels, graph.n_labels))
    weights[*graph.edge_index.T] = _FORCE
    return weights


def noisy_or(taxonomy: LabelGraph, log_odds: Any) -> Potentials:
    """Return the potentials of (n, L) log-odds of being chosen, on edges from parent to child."""
    log_odds = np.clip(log_odds, -CERTAIN, CERTAIN)
    upwards = _upwards(taxonomy, taxonomy.edge_index.tobytes())
    links = NoisyOrLinks(upwards, log_odds)  # type: ignore[call-arg]
    blank = Potentials.from_links(links, len(log_odds))
    return blank.with_terms(*implications_of(taxonomy))


@lru_cache(maxsize=8)
def _upwards(taxonomy: LabelGraph, _directions: bytes) -> LabelGraph:
    return LabelGraph.from_index(taxonomy.labels, taxonomy.edge_index[:, ::-1], directed=True)
