"""A weighted mixture of distributions over the same labels."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, reduce
from typing import Any, Self

import numpy as np

from labelgraph._base.fast_math import log_sums
from labelgraph._base.types import Array
from labelgraph.graph import LabelGraph
from labelgraph.potentials.potentials import Potentials, no_unary


@dataclass(frozen=True, eq=False, repr=False)
class Mixture(Potentials):
    """score(y) = log Σ_m exp(log_weight_m + score_m(y)), plus the mixture's own factors.

    A member whose scores are not log-probabilities still has to be divided by its partition
    function. That takes inference, so ``infer`` does it, and then sets ``balanced``.
    """

    members: tuple[Potentials, ...] = ()
    #: (n, M)
    log_weights: Array = field(default_factory=lambda: np.empty((0, 0)))
    balanced: bool = True

    @classmethod
    def of(cls, members: Sequence[Potentials], weights: Any = None) -> Self:
        """Return the mixture of members that have the same rows and labels."""
        members = tuple(members)
        if len({(member.graph.labels, member.n_rows) for member in members}) != 1:
            raise ValueError("A mixture needs one or more members with the same rows and labels.")
        if any(isinstance(member, Mixture) or member.clamps is not None for member in members):
            raise ValueError("A member of a mixture cannot be a mixture, or carry evidence.")
        shares = np.ones(len(members)) if weights is None else np.asarray(weights, np.float64)
        if shares.shape != (len(members),) or not (np.isfinite(shares) & (shares > 0)).all():
            raise ValueError(f"weights must be {len(members)} positive numbers; got {weights}.")
        n_rows, graph = members[0].n_rows, union_graph(tuple(member.graph for member in members))
        return cls(
            graph,
            no_unary(n_rows, graph),
            members=members,
            log_weights=np.broadcast_to(np.log(shares / shares.sum()), (n_rows, len(members))),
            balanced=all(member.normalised for member in members),
        )

    def conditioned_members(self) -> list[Potentials]:
        """Return the members, each with the mixture's evidence and factors."""
        return [replace(m.with_terms(*self.terms), clamps=self.clamps) for m in self.members]

    def take(self, rows: slice | Array) -> Self:
        members = tuple(member.take(rows) for member in self.members)
        return replace(super().take(rows), members=members, log_weights=self.log_weights[rows])

    def _model_scores(self, sets: Array) -> Array:
        if not self.balanced:
            raise ValueError("The members are not normalised: use infer(potentials).log_prob(Y).")
        weighted = zip(self.members, self.log_weights.T[..., None], strict=True)
        return reduce(log_sums, (member.score_sets(sets) + weight for member, weight in weighted))

    @property
    def parts(self) -> tuple[Potentials, ...]:
        return (self, *self.members)

    @property
    def normalised(self) -> bool:
        return self.clamps is None and not self.terms

    @cached_property
    def structure(self) -> Hashable:
        members = tuple(member.structure for member in self.members)
        return members, self._terms.structure


@lru_cache(maxsize=8)
def union_graph(graphs: tuple[LabelGraph, ...]) -> LabelGraph:
    """Return the undirected graph that has every edge of any of these graphs."""
    n_labels = graphs[0].n_labels
    edges = np.sort(np.concatenate([graph.edge_index for graph in graphs]), axis=1)
    distinct = np.unique(edges[:, 0] * n_labels + edges[:, 1])
    return LabelGraph.from_index(graphs[0].labels, np.column_stack(np.divmod(distinct, n_labels)))
