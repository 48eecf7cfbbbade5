"""Held-out potentials of every training row, from what a fit computes anyway."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from labelgraph._base.types import Array, Matrix
from labelgraph.learners.default._set_bonus import BonusFit
from labelgraph.learners.default._stack import HeldOut
from labelgraph.potentials import Potentials


@dataclass(frozen=True)
class EveryRow:
    """Gives the potentials of any training rows. Neither a row nor its group counted for them."""

    #: From (n, L) log-odds to the CRF's potentials.
    crf: Callable[[Array], Potentials]
    held_out: tuple[HeldOut, ...]
    #: Fitted to the first of ``held_out``.
    bonus: BonusFit | None
    #: (n,), shared by rows with the same features and labels. Only some of them were scored.
    kinds: Array

    def __call__(self, rows: Array) -> Potentials:
        log_odds = np.empty((len(rows), self.held_out[0].log_odds.shape[1]))
        for each in reversed(self.held_out):  # the first is best, and the last may have more rows
            places = self._places(each.rows)[rows]
            log_odds[places >= 0] = each.log_odds[places[places >= 0]]
        crf = self.crf(log_odds)
        return crf if self.bonus is None else self.bonus.fitted(crf, self.changes(rows).toarray())

    def changes(self, rows: Array) -> Matrix:
        """Return what leaving out each row's group adds to the bonus, as sparse (m, S)."""
        assert self.bonus is not None
        # A row that the bonus never counted has nothing to take out of it.
        places = self._places(self.held_out[0].rows)[rows]
        counted, changes = np.flatnonzero(places >= 0), self.bonus.changes
        entries = np.ones(len(counted)), (counted, self.held_out[0].groups[places[counted]])
        return sparse.csr_array(entries, (len(rows), changes.shape[0])) @ changes

    def _places(self, scored: Array) -> Array:
        """Return each row's place among the scored ones, or else that of its kind, or else -1."""
        of_kind = np.full(len(self.kinds), -1)
        of_kind[self.kinds[scored]] = np.arange(len(scored))
        places = of_kind[self.kinds]
        places[scored] = np.arange(len(scored))
        return places
