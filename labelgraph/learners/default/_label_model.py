"""From the meta-learner's log-odds to a distribution over label sets: a CRF, and a bonus."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from labelgraph._base.types import Array
from labelgraph.inference import infer
from labelgraph.learners._stacking.base_learner import from_log_odds
from labelgraph.learners._stacking.calibrated_crf import ScoreField, fit_calibrated_crf
from labelgraph.learners.default._every_row import EveryRow
from labelgraph.learners.default._set_bonus import BonusFit, fit_set_bonus
from labelgraph.learners.default._stack import HeldOut, sample_rows
from labelgraph.learners.default._structure import choose_template
from labelgraph.learners.default._taxonomy_field import TaxonomyField
from labelgraph.potentials import Potentials
from labelgraph.potentials.taxonomy import given_hierarchy
from labelgraph.solvers.crf.trainer import CRFTrainer

#: How strongly each label's calibration is drawn towards that of all labels.
SHRINKAGE = 30.0
COUPLING_C = 1.0

Field = ScoreField | TaxonomyField


@dataclass(frozen=True)
class LabelModelFitter:
    """Holds the default model's settings for this step."""

    graph: Any
    hierarchy: Any
    labels: tuple[Any, ...]
    n_jobs: int | None
    verbose: bool
    seed: int

    def fit(self, held_out: tuple[HeldOut, ...], Y: Array, kinds: Array) -> tuple[Field, EveryRow]:
        """Return the CRF, and the training rows' held-out potentials, which hold the bonus."""
        field, first = self._fit_crf(held_out, Y), held_out[0]
        bonus = self._fit_bonus(field, first, Y)
        every_row = EveryRow(partial(_potentials, field), held_out, bonus, kinds)
        if bonus and isinstance(field, TaxonomyField):  # the bonus has moved the marginals
            some, shares = sample_rows(Y[first.rows], self.seed)
            marginals = infer(every_row(first.rows[some])).marginals()
            field = field.corrected(marginals, Y[first.rows[some]], shares * first.weights[some])
            bonus = self._fit_bonus(field, first, Y)
            every_row = replace(every_row, crf=partial(_potentials, field), bonus=bonus)
        return field, every_row

    def _fit_crf(self, held_out: tuple[HeldOut, ...], Y: Array) -> Field:
        """Calibrate and couple a sample of the log-odds."""
        rows, log_odds, weights, _ = map(np.concatenate, zip(*held_out, strict=True))
        sample, shares = sample_rows(Y[rows], self.seed)
        is_auto = isinstance(self.graph, str) and self.graph == "auto"
        trainer = CRFTrainer(
            Y[rows[sample]],
            shares * weights[sample],
            COUPLING_C,
            "likelihood" if is_auto else "auto",
            n_jobs=self.n_jobs,
            verbose=self.verbose,
            seed=self.seed,
        )
        scores = from_log_odds(log_odds[sample])
        if self.hierarchy is not None:
            return TaxonomyField.fit(given_hierarchy(self.hierarchy, self.labels), scores, trainer)
        template = partial(choose_template, self.graph, self.labels, trainer)
        return fit_calibrated_crf(scores, trainer, template, SHRINKAGE)[0]

    def _fit_bonus(self, field: Field, held_out: HeldOut, Y: Array) -> BonusFit | None:
        """Raise the sets that recur; return that with what each group of rows has added to it."""
        rows, log_odds, weights, groups = held_out
        crf = _potentials(field, log_odds)
        is_coupled = isinstance(field, TaxonomyField) or field.together
        exact = is_coupled and infer(crf.take(slice(1))).is_exact("log_partition")
        return fit_set_bonus(crf, Y[rows], weights, groups, self.seed) if exact else None


def _potentials(field: Field, log_odds: Array) -> Potentials:
    return field.potentials(field.unary(from_log_odds(log_odds)))
