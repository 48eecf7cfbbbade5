"""Inference over a list of label sets."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from labelgraph._base.types import Array
from labelgraph.inference.backends.enumeration import Enumeration
from labelgraph.inference.derived.f1_moments import f1_moments_of, with_every_size
from labelgraph.inference.engine import Engine
from labelgraph.labels.matrix import as_label_matrix
from labelgraph.labels.sets import distinct_sets, set_keys
from labelgraph.potentials import Listed, Mixture, Potentials
from labelgraph.potentials.structure_cache import per_structure


class Support(Enumeration):
    """Score a list of label sets, and give every other set probability 0.

    This is exact when the potentials list their own sets, as a label powerset's do. With other
    potentials it is an approximation that never predicts a set outside the list.

    Parameters
    ----------
    sets : label sets in any form that ``fit`` takes, optional
        By default, the sets that the potentials list; or else, when a model is given the engine,
        the sets that it was trained on.

    References
    ----------
    Ghamrawi and McCallum (2005), Collective multi-label classification.

    Examples
    --------
    >>> from labelgraph import LabelGraph, Potentials, Support, infer
    >>> potentials = Potentials.pairwise(LabelGraph.independent(2), [[2.0, 1.0]])
    >>> infer(potentials, Support([[0, 1], [1, 0]])).map()
    array([[1, 0]], dtype=int8)
    """

    name = "support"

    def __init__(self, sets: Any = None) -> None:
        self.sets = sets

    def objection(self, potentials: Potentials) -> str | None:
        if self.sets is None and listed_sets(potentials) is None:
            return "these potentials list no label sets; pass engine=Support(sets)"
        return None

    def is_exact(self, potentials: Potentials, query: str) -> bool:
        return self.sets is None

    def cost(self, potentials: Potentials, query: str) -> float:
        return 1.0 * len(self._sets(potentials))

    def row_bytes(self, potentials: Potentials, query: str) -> int:
        wide = any(part.links and part.links.scores_by_label for part in potentials.parts)
        return len(self._sets(potentials)) * (64 + (32 * potentials.n_labels if wide else 0))

    def score(self, potentials: Potentials, sets: Array) -> Array:
        listed = np.isin(set_keys(sets), set_keys(self._sets(potentials)))
        return np.where(listed, potentials.score_sets(sets), -np.inf)

    def marginals(self, potentials: Potentials) -> Array:
        return np.minimum(self._probabilities(potentials)[0] @ self._sets(potentials), 1.0)

    def pair_marginals(self, potentials: Potentials) -> Array:
        sets = sparse.csr_array(self._sets(potentials))
        n_labels = potentials.n_labels
        # Each label of each set is paired with every label of that set.
        places, labels = sets.nonzero()
        pairs = sets[places].tocoo()
        columns = labels[pairs.row].astype(np.int64) * n_labels + pairs.col
        return self._expected(potentials, places[pairs.row], columns, n_labels)

    def size_marginals(self, potentials: Potentials) -> Array:
        return with_every_size(self._by_size(potentials))

    def f1_moments(self, potentials: Potentials) -> Array:
        return f1_moments_of(self._by_size(potentials))

    def _by_size(self, potentials: Potentials) -> Array:
        """Return the marginals by size, up to the largest size that is listed."""
        sets = self._sets(potentials)
        (places, labels), sizes = sets.nonzero(), sets.sum(axis=1)
        width = sizes.max() + 1
        return self._expected(potentials, places, labels * width + sizes[places], width)

    def _expected(self, potentials: Potentials, places: Array, columns: Array, width: int) -> Array:
        """Return (n, L, width) probabilities of features, given the sets that have each one."""
        probabilities, log_partition = self._probabilities(potentials)
        shape = probabilities.shape[1], potentials.n_labels * width
        expected = probabilities @ sparse.csr_array(
            (np.ones(len(places)), (places, columns)), shape
        )
        expected[log_partition == -np.inf] = np.nan
        return expected.reshape(potentials.n_rows, potentials.n_labels, width)

    def _sets(self, potentials: Potentials) -> Array:
        if self.sets is None:
            return listed_sets(potentials)
        return distinct_sets(as_label_matrix(self.sets, labels=potentials.graph.labels)[0])[0]

    def _scores(self, potentials: Potentials) -> Array:
        return potentials.score_sets(self._sets(potentials)[None])

    def _sets_at(self, potentials: Potentials, positions: Array) -> Array:
        return self._sets(potentials)[positions]


@per_structure
def listed_sets(potentials: Potentials) -> Any:
    """Return (S, L) sets outside which the potentials forbid everything, or ``None``."""
    if isinstance(potentials, Mixture):
        lists = [listed_sets(member) for member in potentials.members]
        return None if any(sets is None for sets in lists) else distinct_sets(np.vstack(lists))[0]
    for factor in potentials.terms:
        if isinstance(factor, Listed) and len(factor.scope) == potentials.n_labels:
            return distinct_sets(factor.sets[:, np.argsort(factor.scope)])[0]
    return None


def with_default_sets(
    engine: Engine | None, potentials: Potentials, sets: Callable[[], Array]
) -> Engine | None:
    """Give a ``Support`` engine the ``sets()`` if neither it nor the potentials list any."""
    is_bare = isinstance(engine, Support) and engine.sets is None
    return Support(sets()) if is_bare and listed_sets(potentials) is None else engine
