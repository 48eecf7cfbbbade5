"""The graph over labels on which a model factorises."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from functools import cached_property
from math import comb
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

import numpy as np
from scipy import sparse

from labelgraph._base.sparse_entries import entries_at
from labelgraph._base.types import Array, Matrix
from labelgraph.graph.edges import (
    check_edge_count,
    checked_edges,
    edge_codes,
    grouped,
    pairs_within,
    parents_first,
)
from labelgraph.graph.elimination import elimination_order
from labelgraph.graph.export import Exportable
from labelgraph.graph.structure_learning import spanning_forest, thin_chordal_edges
from labelgraph.labels.matrix import as_label_matrix
from labelgraph.labels.names import (
    Labels,
    Names,
    as_names,
    listing,
    locate,
    locate_all,
    match,
    positions_of,
)
from labelgraph.labels.pair_statistics import cooccurrence

if TYPE_CHECKING:
    import networkx

Scopes: TypeAlias = tuple[tuple[int, ...], ...]


class LabelGraph(Exportable):
    """Label names and the factors that join them.

    Build one with a class method; ``labels`` is a list of unique names, or a count for the names
    0, 1, 2, ... Graphs are immutable. Two are equal when they have the same labels in the same
    order and the same factors in any order.

    Attributes
    ----------
    labels : tuple of L names
    edge_index : read-only int64 array of shape (E, 2)
        The edges as column positions, in the order and orientation given; parent first if directed.
    directed : bool

    Examples
    --------
    >>> graph = LabelGraph.from_edges(["sea", "sand", "snow"], [("sea", "sand")])
    >>> graph
    LabelGraph(3 labels, 1 edge)
    >>> graph.edges, graph.treewidth
    ((('sea', 'sand'),), 1)
    """

    labels: Names
    edge_index: Array
    directed: bool
    _scopes: Scopes | None  # None when the factors follow from the edges

    def __init__(
        self, labels: Labels, edge_index: Any, directed: bool = False, scopes: Scopes | None = None
    ) -> None:
        names = as_names(labels)
        edges = checked_edges(edge_index, names, directed)
        self.__setstate__(
            {"labels": names, "edge_index": edges, "directed": bool(directed), "_scopes": scopes}
        )
        self.topological_order  # noqa: B018 (refuses a cycle now, not at first use)

    @classmethod
    def independent(cls, labels: Labels) -> LabelGraph:
        """Return the graph with no edges."""
        return cls(labels, ())

    @classmethod
    def chain(cls, labels: Labels, directed: bool = False) -> LabelGraph:
        """Join each label to the next."""
        names = as_names(labels)
        return cls(names, np.arange(len(names) - 1)[:, None] + [0, 1], directed)

    @classmethod
    def full(cls, labels: Labels, directed: bool = False) -> LabelGraph:
        """Join every pair; if directed, every label is a parent of all later ones."""
        names = as_names(labels)
        check_edge_count(comb(len(names), 2), "a sparser graph, such as LabelGraph.chain")
        return cls(names, pairs_within([range(len(names))]), directed)

    @classmethod
    def from_index(cls, labels: Labels, edge_index: Any, directed: bool = False) -> LabelGraph:
        """Build a graph from an (E, 2) array of column positions."""
        return cls(labels, edge_index, directed)

    @classmethod
    def from_edges(
        cls, labels: Labels, edges: Iterable[Iterable[Hashable]], directed: bool = False
    ) -> LabelGraph:
        """Build a graph from pairs of names, parent first if directed. A repeat is kept once."""
        names = as_names(labels)
        positions = positions_of(names)
        pairs = [locate_all(edge, positions) for edge in edges]
        for pair in pairs:
            if len(pair) != 2:
                ends = listing([names[label] for label in pair])
                raise ValueError(f"An edge joins two labels, not ({ends}); see from_cliques.")
        return cls(names, pairs, directed)

    @classmethod
    def from_cliques(cls, labels: Labels, cliques: Iterable[Iterable[Hashable]]) -> LabelGraph:
        """Build a graph with a factor on each group of names. A repeat is kept once."""
        names = as_names(labels)
        positions = positions_of(names)
        scopes: dict[frozenset[int], tuple[int, ...]] = {}
        for clique in cliques:
            scope = tuple(locate_all(clique, positions))
            if not scope or len(set(scope)) < len(scope):
                members = listing([names[label] for label in scope])
                raise ValueError(f"A clique needs one or more distinct labels, not ({members}).")
            scopes.setdefault(frozenset(scope), scope)
        check_edge_count(sum(comb(len(scope), 2) for scope in scopes), "smaller cliques")
        pairs = pairs_within(scopes.values())
        is_pairwise = all(len(scope) == 2 for scope in scopes)
        return cls(names, pairs, scopes=None if is_pairwise else tuple(scopes.values()))

    @classmethod
    def from_networkx(cls, g: networkx.Graph, labels: Labels | None = None) -> LabelGraph:
        """Build a graph from a networkx ``Graph`` or ``DiGraph``.

        The columns are its nodes, or else ``labels``. In that case ``g`` may omit isolated labels,
        and its nodes may be column numbers instead of names.
        """
        names = as_names(list(g) if labels is None else labels)
        if set(g).isdisjoint(names) and set(g) <= set(range(len(names))):
            return cls(names, list(g.edges()), g.is_directed())
        locate_all(list(g), positions_of(names))
        return cls.from_edges(names, g.edges(), g.is_directed())

    @classmethod
    def chow_liu(
        cls, Y: Matrix, sample_weight: Array | None = None, labels: Labels | None = None
    ) -> LabelGraph:
        """Learn the tree with the most mutual information along its edges.

        A label that tells nothing about any other, such as a constant one, stays isolated. The
        parameters are those of :func:`cooccurrence`.

        References
        ----------
        Chow and Liu (1968), Approximating discrete probability distributions with dependence trees.

        Examples
        --------
        >>> LabelGraph.chow_liu([["sea", "sand"], ["sea", "sand", "sky"], ["sky"], []]).edges
        (('sand', 'sea'),)
        """
        statistics = cooccurrence(Y, sample_weight, labels)
        return cls(statistics.labels, spanning_forest(statistics.mutual_information))

    @classmethod
    def bounded_treewidth(
        cls,
        Y: Matrix,
        max_treewidth: int = 4,
        sample_weight: Array | None = None,
        labels: Labels | None = None,
    ) -> LabelGraph:
        """Learn a chordal graph whose treewidth is at most ``max_treewidth``.

        Edges are added greedily by conditional mutual information, as long as they pass a BIC
        test, so noise is left out. The other parameters are those of :func:`cooccurrence`; the
        test takes the sum of the weights as the number of rows.

        References
        ----------
        Deshpande, Garofalakis and Jordan (2001), Efficient stepwise selection in decomposable
        models.

        Examples
        --------
        >>> one_of_three = np.eye(3, dtype=int).repeat(20, axis=0)
        >>> LabelGraph.bounded_treewidth(one_of_three, max_treewidth=2).edges
        ((0, 1), (0, 2), (1, 2))
        """
        matrix, names = as_label_matrix(Y, labels=labels)
        statistics = cooccurrence(matrix, sample_weight, names)
        edges = thin_chordal_edges(matrix, statistics, sample_weight, max_treewidth)
        return cls(statistics.labels, edges)

    @property
    def n_labels(self) -> int:
        """The number of labels, L."""
        return len(self.labels)

    @cached_property
    def edges(self) -> tuple[tuple[Hashable, Hashable], ...]:
        """The edges by name, in the order of ``edge_index``."""
        return tuple((self.labels[a], self.labels[b]) for a, b in self.edge_index.tolist())

    @cached_property
    def clique_index(self) -> Scopes:
        """The factor scopes as column positions; see ``cliques``."""
        if self.directed:
            parents = grouped(self.edge_index[:, 1], self.edge_index[:, 0], self.n_labels)
            return tuple((*above.tolist(), label) for label, above in enumerate(parents))
        return self._scopes or tuple(map(tuple, self.edge_index.tolist()))

    @cached_property
    def cliques(self) -> tuple[Names, ...]:
        """The factor scopes by name.

        They are the cliques given, or the edges, or if directed each label after its parents.
        """
        return tuple(tuple(self.labels[label] for label in scope) for scope in self.clique_index)

    @cached_property
    def topological_order(self) -> Array:
        """Positions with parents before children, otherwise in column order; shape (L,)."""
        order = parents_first(self.edge_index[: None if self.directed else 0], self.labels)
        order.flags.writeable = False
        return order

    @cached_property
    def treewidth(self) -> int:
        """An upper bound on the treewidth, by min-fill; of the moral graph if directed."""
        if len(self.edge_index) == 0:
            return 0
        families = self.clique_index if self.directed else ()
        return elimination_order(self.n_labels, families, edges=self.edge_index).width

    def index(self, name: Hashable) -> int:
        """Return a label's column. An unknown name is refused, with the nearest known one."""
        return locate(name, self._positions)

    def indices(self, names: Iterable[Hashable]) -> Array:
        """Return the columns of several labels as an int64 array."""
        return np.array(locate_all(names, self._positions), dtype=np.int64)

    def edge_places(self, first: Array, second: Array) -> Array:
        """Return where in ``edge_index`` each pair of columns is, either way round; or else -1."""
        return entries_at(self._edge_numbers, first, second) - 1

    @cached_property
    def _edge_numbers(self) -> Matrix:
        numbers = np.tile(np.arange(1, len(self.edge_index) + 1, dtype=np.int32), 2)
        ends = self.edge_index.T.ravel(), self.edge_index.T[::-1].ravel()
        return sparse.csr_array((numbers, ends), (self.n_labels, self.n_labels))

    def reordered(self, labels: Labels) -> LabelGraph:
        """Return the same graph with ``labels`` as its columns; edges keep their order.

        If either side has column numbers and the other has names, they are matched by position.
        """
        names = as_names(labels)
        moved_to = np.argsort(match(self.labels, names, "the graph"))
        scopes = self._scopes and tuple(tuple(moved_to[list(s)].tolist()) for s in self._scopes)
        return type(self)(names, moved_to[self.edge_index], self.directed, scopes)

    def to_networkx(self) -> networkx.Graph:
        """Return the labels and edges as a new ``Graph``, or a ``DiGraph`` if directed."""
        import networkx

        g = networkx.DiGraph() if self.directed else networkx.Graph()
        g.add_nodes_from(self.labels)
        g.add_edges_from(self.edges)
        return g

    @cached_property
    def _positions(self) -> dict[Hashable, int]:
        return positions_of(self.labels)

    @cached_property
    def _value(self) -> Hashable:
        edges = np.sort(edge_codes(self.edge_index, self.n_labels, self.directed)).tobytes()
        return self.labels, self.directed, edges, frozenset(map(frozenset, self._scopes or ()))

    @cached_property
    def _hash(self) -> int:
        return hash(self._value)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self._value == other._value if isinstance(other, LabelGraph) else NotImplemented

    def __repr__(self) -> str:
        sizes = {"label": self.n_labels, "edge": len(self.edge_index)}
        if self._scopes:
            sizes["clique"] = len(self._scopes)
        parts = [f"{size} {noun}{'s' * (size != 1)}" for noun, size in sizes.items()]
        return f"LabelGraph({', '.join(parts + ['directed'] * self.directed)})"

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        """Draw the graph in Jupyter."""
        from labelgraph.plot.notebook import picture

        return picture(self)

    def __getstate__(self) -> dict[str, Any]:
        # Cached values stay behind: a string's hash differs from one process to the next.
        return {key: vars(self)[key] for key in ("labels", "edge_index", "directed", "_scopes")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.edge_index.flags.writeable = False

    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise AttributeError(f"A LabelGraph is immutable; {name!r} cannot be changed.")

    __delattr__ = __setattr__
