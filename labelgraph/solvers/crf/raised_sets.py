"""The likelihood of a CRF in which some listed label sets have a fixed bonus.

The distribution is P(y) ∝ exp(score(y))·(1 + [y is listed]·exp(bonus(y))). Its partition function
is the CRF's plus a sum over the list, of which each row keeps only a weighted sample.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from labelgraph._base.types import Array, Matrix
from labelgraph.inference import Engine, infer
from labelgraph.inference.backends.enumeration import normalise
from labelgraph.inference.chunks import row_chunks
from labelgraph.potentials import Potentials
from labelgraph.potentials.set_scores import clashes
from labelgraph.solvers.crf.likelihoods import Likelihood, Loss

#: A row keeps each listed set that has this share of the list's probability, and samples the rest.
KEPT_SHARE = 1 / 48


class RaisedSets(NamedTuple):
    """Each row's sample of the listed sets."""

    sets: Array  #: (S, L)
    #: (n, S), sparse: exp(bonus), over the probability with which the set was kept.
    lifts: Matrix

    @classmethod
    def of(
        cls, crf: Potentials, Y: Array, sets: Array, bonus: Array, changes: Matrix, seed: int
    ) -> Self:
        """Sample by probability under a first fit. Sparse (n, S) ``changes`` add to the bonus."""
        generator, parts = np.random.default_rng(seed), []
        for rows in row_chunks(len(Y), 32 * len(sets)):
            own = changes[rows].toarray() + bonus
            shares = normalise(crf.take(rows).score_sets(sets[None]) + own)[0]
            # The sets that agree with the known labels must be there, however unlikely they were.
            agreeing = np.where(clashes(Y[rows], sets[None]), 0.0, shares + 1e-300)
            shares += agreeing / agreeing.sum(axis=1, keepdims=True).clip(1e-300)
            kept = np.minimum(shares / KEPT_SHARE, 1.0)
            reach = np.cumsum(kept, axis=1) + generator.random((len(kept), 1))
            places = np.nonzero(np.diff(reach.astype(np.int32), axis=1, prepend=np.int32(0)))
            parts.append(sparse.csr_array((np.exp(own[places]) / kept[places], places), own.shape))
        return cls(sets, sparse.vstack(parts, format="csr"))

    def take(self, rows: slice | Array) -> "RaisedSets":
        """Return the same for some of the rows."""
        return RaisedSets(self.sets, self.lifts.tocsr()[rows])


class RaisedLikelihood(Likelihood):
    """-Σ log P(y | x), but for the bonus of each complete row's own set, which is a constant."""

    def __init__(
        self,
        template: Potentials,
        Y: Array,
        row_weights: Array,
        engine: Engine,
        n_jobs: int | None,
        raised: RaisedSets,
    ) -> None:
        super().__init__(template, Y, row_weights, engine, n_jobs)
        lifts = raised.lifts[self.partial].multiply(~clashes(self.evidence, raised.sets[None]))
        self.everything = _ListedPart(template, raised)
        self.given = _ListedPart(template, RaisedSets(raised.sets, lifts))

    def _log_partition(self, potentials: Potentials, row_weights: Array) -> tuple[Loss, Array]:
        listed = self.everything if potentials.clamps is None else self.given
        log_partition = infer(potentials, self.engine, n_jobs=self.n_jobs).log_partition()
        # Each kept set's part in the partition function, in units of the CRF's.
        parts = listed.lifts * np.exp(listed.scores(potentials) - log_partition[listed.rows])
        totals = 1 + np.bincount(listed.rows, parts, len(row_weights))
        shares = row_weights / totals
        _, unary, pairs, entries = super()._log_partition(potentials, shares)[0]
        parts *= shares[listed.rows]
        unary += (parts @ listed.cells).reshape(unary.shape)
        counts = np.bincount(listed.places, parts, listed.features.shape[0]) @ listed.features
        pairs, entries = pairs + counts[: len(pairs)], entries + counts[len(pairs) :]
        log_partition += np.log(totals)
        return Loss(float(row_weights @ log_partition), unary, pairs, entries), log_partition


class _ListedPart:
    """The m kept sets of a block of rows, as sparse matrices on the CRF's scores."""

    def __init__(self, template: Potentials, raised: RaisedSets) -> None:
        kept, sets, n_labels = raised.lifts.tocoo(), raised.sets, template.n_labels
        self.rows, self.places, self.lifts = kept.row, kept.col, kept.data
        labels = sparse.csr_array(sets, dtype=float)
        on = labels[self.places].tocoo()
        #: (m, n·L): the unary scores that each has.
        self.cells = sparse.csr_array(
            (on.data, (on.row, self.rows[on.row].astype(np.int64) * n_labels + on.col)),
            (len(self.rows), kept.shape[0] * n_labels),
        )
        first, second = template.pairs.T
        entries = (
            sparse.eye_array(each.values.shape[-1], format="csr")[each.entries(sets[:, each.scope])]
            for each in template.terms
        )
        #: (S, E + entries): the pairwise weights and table entries that each listed set has.
        self.features = sparse.hstack([labels[:, first] * labels[:, second], *entries], "csr")

    def scores(self, potentials: Potentials) -> Array:
        shared = self.features @ np.r_[potentials.weights, potentials.entry_values()[0]]
        return self.cells @ potentials.unary.ravel() + shared[self.places]
