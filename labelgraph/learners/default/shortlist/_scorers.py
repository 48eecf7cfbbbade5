"""The base learners for very many labels: they find each row's candidates, and score them."""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from labelgraph._base.float_lanes import WIDTH
from labelgraph._base.types import Array, Matrix
from labelgraph.learners.default.shortlist._features import Features
from labelgraph.learners.default.shortlist._names import NameIndex
from labelgraph.preprocessing.embedding.embeddings import unit_rows
from labelgraph.solvers.shortlist.candidates import (
    inverted_index,
    merged,
    neighbour_votes,
    values_at,
)
from labelgraph.solvers.shortlist.label_svms import LabelSVMs
from labelgraph.solvers.shortlist.label_tree import tree_order
from labelgraph.solvers.shortlist.products import Top, strongest, top_products

#: A training row is indexed by so many of its keys, and a label by so many of its centroid's.
ROW_KEYS, CENTROID_KEYS = 96, 256
#: A search of each index visits about this many entries.
N_VISITS = 8000
N_NEIGHBOURS = 64
#: A centroid's length is its label's count to this power.
FREQUENCY_POWER = 0.3
#: A row is a hard negative for about this many labels over the entries of X, within these bounds.
MINED_ENTRIES, N_MINED = 1e9, (32, 128)


class Scorers(NamedTuple):
    """Nearest neighbours, label centroids, and a support vector machine for each label."""

    by_row: Matrix  #: (c, n), the inverted index of the training rows
    on: Matrix  #: (n, L), each training row's weight at its labels
    by_centroid: Matrix  #: (c, L)
    machines: LabelSVMs
    counts: Array  #: (L,), the weight of the rows with each label
    frequent: Array  #: (C,) labels, which fill up a row's C candidates

    @classmethod
    def fit(
        cls,
        features: Features,
        Y: Matrix,
        weights: Array,
        n_candidates: int,
        seed: int,
        n_jobs: int | None,
    ) -> Self:
        """Fit to n rows, their (n, L) CSR labels, in which -1 is unknown, and (n,) weights."""
        (rows, keys), n_labels = features, Y.shape[1]
        on = sparse.csr_array((Y > 0) * weights[:, None], dtype=np.float32)
        counts, short = on.sum(axis=0), strongest(keys, ROW_KEYS)
        shares = _shares(keys)
        strong, sums = top_products(on.T.tocsr(), short, CENTROID_KEYS, n_jobs)
        centroids = Top(strong, unit_rows(sums)).as_matrix(keys.shape[1])
        order = tree_order(centroids, WIDTH, seed)
        centroids.data *= np.repeat(counts**FREQUENCY_POWER, np.diff(centroids.indptr))
        by_centroid = inverted_index(centroids, shares, N_VISITS)
        n_mined = min(int(np.clip(MINED_ENTRIES / (rows.nnz + 1), *N_MINED)), n_labels)
        mined = top_products(keys, by_centroid, n_mined, n_jobs)
        machines = LabelSVMs.fit(rows, Y, weights, mined, order, keys.shape[1], seed, n_jobs)
        frequent = np.argsort(-counts, kind="stable")[:n_candidates].astype(np.int32)
        by_row = inverted_index(short, shares, N_VISITS)
        return cls(by_row, on, by_centroid, machines, counts, frequent)

    def __call__(self, features: Features, names: NameIndex | None) -> tuple[Array, Array]:
        """Return each row's (n, C) candidates, and (n, C, S) float32 scores of them."""
        (rows, keys), n_labels, k = features, len(self.counts), len(self.frequent)
        neighbours = top_products(keys, self.by_row, N_NEIGHBOURS)
        voters = Top(neighbours.columns, neighbours.values**2).as_matrix(self.on.shape[0])
        near = top_products(keys, self.by_centroid, k)
        lists = [near, top_products(voters, self.on, k)]
        if names:
            lists.append(names.best(keys, k // 6 + 1))
        columns = merged(lists, self.frequent, n_labels)
        margins, likeness = self.machines(rows, columns), values_at(near, columns, n_labels)
        nearest, broad, sharp, n_voters = neighbour_votes(neighbours, self.on, columns)
        counts, ranked = self.counts[columns], np.sort(margins, axis=1)
        scores = [
            margins,
            margins - ranked[:, -1:],
            ranked[:, -min(4, k), None],
            np.log1p(np.argsort(np.argsort(-margins, axis=1, kind="stable"), axis=1)),
            np.log(counts + 0.5),
            np.sqrt(likeness),
            likeness / near.values[:, :1].clip(1e-9),
            np.sqrt(nearest),
            nearest / neighbours.values[:, :1].clip(1e-9),
            np.sqrt(neighbours.values[:, :1]),
            np.sqrt(broad),
            np.sqrt(sharp),
            np.sqrt(n_voters / counts.clip(1e-9)),
        ]
        for shares in names(keys, columns) if names else ():
            scores += [shares, shares**4]
        return columns, np.stack(np.broadcast_arrays(*scores), axis=2, dtype=np.float32)


def _shares(keys: Matrix) -> Array:
    """Return about what share of the rows has each key."""
    some = keys[:: max(1, keys.shape[0] // 20_000)]
    return np.bincount(some.indices, minlength=keys.shape[1]) / max(some.shape[0], 1)
