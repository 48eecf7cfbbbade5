"""The interface of an engine."""

from copy import copy
from typing import Self

from sklearn.base import BaseEstimator

from labelgraph._base.types import Array
from labelgraph.inference.chunks import run
from labelgraph.inference.derived.f1_moments import f1_moments_of
from labelgraph.inference.queries import Answer
from labelgraph.potentials import Potentials


class Engine(BaseEstimator):
    """A way of answering queries about potentials.

    A subclass defines a method for each query that it answers. The method is given a chunk of the
    rows, with evidence and constraints already among the potentials, and returns an array or an
    :class:`Answer`. A row in which no set is possible is marked as the last column says.

    ================================  =============  ====
    ``map(potentials)``               (n, L)         -1
    ``top_k(potentials, k)``          (n, k, L)      -1
    ``marginals(potentials)``         (n, L)         NaN
    ``pair_marginals(potentials)``    (n, L, L)      NaN
    ``size_marginals(potentials)``    (n, L, L + 1)  NaN
    ``log_partition(potentials)``     (n,)           -inf
    ``entropy(potentials)``           (n,)           NaN
    ``sample(potentials, m, seeds)``  (n, m, L)      -1
    ================================  =============  ====

    ``seeds`` is (n,) uint64. Draw each row's samples from its own seed alone: then rows are
    independent, and the result does not depend on the chunks.

    Examples
    --------
    >>> from labelgraph import Engine, LabelGraph, Potentials, infer
    >>> class IgnoreEdges(Engine):
    ...     def map(self, potentials):
    ...         return potentials.unary > 0
    >>> potentials = Potentials.pairwise(LabelGraph.chain(2), [[1.0, -1.0]], [3.0])
    >>> infer(potentials, IgnoreEdges()).map()
    array([[1, 0]], dtype=int8)
    """

    #: Whether a converged answer is exact.
    exact = False
    #: Whether a search may stop before it has proved its answer.
    budgeted = False
    #: Whether the engine is handed a mixture whole; if not, it is run on each member.
    takes_mixtures = False
    #: Nanoseconds to allow for a row whose time cannot be foreseen, so that chunks stay short.
    least_cost = 0.0

    @property
    def name(self) -> str:
        """What ``Posterior.engine_for`` calls this engine."""
        return type(self).__name__

    def answers(self, query: str) -> bool:
        """Whether the engine has a method for this query."""
        return hasattr(self, "size_marginals" if query == "f1_moments" else query)

    def f1_moments(self, potentials: Potentials) -> Array | Answer:
        """Return the (n, rates, L) moments that ``"f1_samples"`` needs; see ``f1_moments.py``."""
        return run(self, "size_marginals", potentials, then=lambda _, joint: f1_moments_of(joint))

    def objection(self, potentials: Potentials) -> str | None:
        """Say why the engine cannot work on these potentials, without allocating; or ``None``."""
        return None

    def is_exact(self, potentials: Potentials, query: str) -> bool:
        """Whether a converged answer to this query is exact."""
        return self.exact

    def row_bytes(self, potentials: Potentials, query: str) -> int:
        """Estimate the working memory for one row, which sets the size of a chunk."""
        return 32 * potentials.n_labels

    def cost(self, potentials: Potentials, query: str) -> float:
        """Estimate the nanoseconds that one row takes; 0 if that cannot be told."""
        return 0.0

    def score(self, potentials: Potentials, sets: Array) -> Array:
        """Return the (n, k) scores of (n, k, L) sets in the distribution that the engine uses."""
        return potentials.score_sets(sets)

    def seeded(self, seed: int) -> Self:
        """Return the engine with this seed, if it takes one and has none."""
        if getattr(self, "random_state", 0) is not None:
            return self
        return copy(self).set_params(random_state=seed)
