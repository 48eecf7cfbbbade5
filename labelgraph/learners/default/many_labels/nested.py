"""Shortlists under a taxonomy, whose edges take the place of the learned ones."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from labelgraph._base.sparse_entries import entries_at
from labelgraph._base.types import Array, Matrix
from labelgraph.graph import LabelGraph
from labelgraph.graph.ancestry import adjacency, descendants
from labelgraph.potentials import Shortlist
from labelgraph.potentials.constraints import implications_of
from labelgraph.potentials.shortlist import BLANK
from labelgraph.potentials.taxonomy import label_graph

#: A label is at most this likely, given its parents.
MOST_LIKELY = 1 - 1e-4
#: A model keeps only so many held-out rows, since each has its own graph to compile.
NESTED_ROWS = 500


class NestedField(NamedTuple):
    """From each row's candidates and their log-odds to a ``Shortlist`` that obeys a taxonomy.

    Each label is drawn given its least likely parent. In a tree, that keeps the marginals exactly.
    """

    #: Directed, over the labels and then the groups.
    taxonomy: LabelGraph
    #: The tail, on no rows. Its graph's edges are (ancestor, label).
    blank: Shortlist

    @classmethod
    def of(cls, taxonomy: LabelGraph, tail: Array) -> Self:
        """Return the CRF for labels with these (L,) log-odds where they are not listed."""
        graph, none = label_graph(taxonomy, len(tail)), np.empty((0, 0))
        return cls(taxonomy, Shortlist.of(graph, none, none, tail, np.zeros(len(graph.edge_index))))

    def potentials(self, columns: Array, log_odds: Array, counted: Matrix = None) -> Shortlist:
        """List the ancestors of (n, m) candidates too, and put all under the constraints."""
        graph = self.blank.graph
        rows = self.blank.with_rows(columns.astype(np.int64), log_odds.astype(np.float64))
        rows = rows.listing(rows.listed @ descendants(graph.edge_index, graph.n_labels).T > 0)
        children, parents = _listed_edges(rows)
        marginals = expit(rows.scores).ravel() * MOST_LIKELY
        # An ancestor that the shortlister did not score is as likely as its children ask.
        is_scored = np.arange(marginals.size) % rows.columns.shape[1] < columns.shape[1]
        lifted = ~is_scored[parents]
        _spread(np.maximum, marginals, parents[lifted], children[lifted], 1.0)
        _spread(np.minimum, marginals, children, parents, MOST_LIKELY)

        order, size = np.lexsort((marginals[parents], children)), marginals.size
        is_least = np.zeros(len(order), bool)
        is_least[order[np.unique(children[order], return_index=True)[1]]] = True
        child, parent, given = children[is_least], parents[is_least], marginals.copy()
        given[child] /= marginals[parent].clip(np.finfo(float).tiny)
        # A label needs its further parents on too, and a parent that is on frees its children.
        further = np.log(given[parents[~is_least]].clip(np.finfo(float).tiny))
        scores = logit(given) - np.bincount(children[~is_least], further, size)
        scores += np.bincount(parent, np.log1p(-given[child]), size)
        rows = replace(rows, scores=scores.reshape(rows.columns.shape))
        return rows.with_terms(*implications_of(graph))


def _listed_edges(rows: Shortlist) -> tuple[Array, Array]:
    """Return the child and the parent of each edge in each row, as places among all slots."""
    (row, slot), width = np.nonzero(rows.columns != BLANK), rows.columns.shape[1]
    labels, places = rows.columns[row, slot], row * width + slot
    of_labels = sparse.csr_array((places, (row, labels)), rows.unary.shape)
    above = adjacency(rows.graph.edge_index[:, ::-1], rows.n_labels)[labels].tocoo()
    return places[above.row], entries_at(of_labels, row[above.row], above.col)


def _spread(keep: np.ufunc, values: Array, targets: Array, sources: Array, factor: float) -> None:
    """Pass values along edges until nothing changes, which takes a round for each level."""
    while (keep(values[targets], factor * values[sources]) != values[targets]).any():
        keep.at(values, targets, factor * values[sources])
