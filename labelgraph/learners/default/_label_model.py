"""From the meta-learner's log-odds to a distribution over label sets: a CRF, and a bonus."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from labelgraph._base.types import Array
from labelgraph.inference import infer
from labelgraph.learners._stacking.base_learner import from_log_odds
from labelgraph.learners._stacking.calibrated_crf import FieldFitter, ScoreField
from labelgraph.learners.default._every_row import EveryRow
from labelgraph.learners.default._set_bonus import BonusFit, fit_set_bonus
from labelgraph.learners.default._stack import HeldOut, sample_rows
from labelgraph.learners.default._structure import choose_structure
from labelgraph.learners.default._taxonomy_field import TaxonomyField
from labelgraph.potentials import Potentials
from labelgraph.potentials.taxonomy import given_hierarchy
from labelgraph.solvers.crf.on_scores import FEW_ROWS
from labelgraph.solvers.crf.raised_sets import RaisedSets
from labelgraph.solvers.crf.trainer import CRFTrainer

#: How strongly each label's calibration is drawn towards that of all labels.
SHRINKAGE = 30.0
#: The prior variance of couplings and factors. Without a taxonomy, it grows to this with the rows.
COUPLING_C, LARGEST_C = 1.0, 4.0
#: A fit ends when it has about this share of the loss left to gain.
TOLERANCE = 1.5e-4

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

    def fit(
        self, held_out: tuple[HeldOut, ...], Y: Array, kinds: Array, groups_recur: bool = False
    ) -> tuple[Field, EveryRow]:
        """Return the CRF, and the training rows' held-out potentials, which hold the bonus.

        If ``groups_recur``, only rows like the first of ``held_out`` will get the bonus.
        """
        rows, log_odds, weights, _ = map(np.concatenate, zip(*held_out, strict=True))
        sample, shares = sample_rows(Y[rows], self.seed)
        rows, scores = rows[sample], from_log_odds(log_odds[sample])
        is_auto = isinstance(self.graph, str) and self.graph == "auto"
        trainer = CRFTrainer(
            Y[rows],
            shares * weights[sample],
            COUPLING_C,
            "likelihood" if is_auto else "auto",
            n_jobs=self.n_jobs,
            verbose=self.verbose,
            seed=self.seed,
        )

        def with_bonus(field: Field) -> EveryRow:
            bonus = self._fit_bonus(field, held_out[0], Y)
            return EveryRow(partial(_potentials, field), held_out, bonus, kinds)

        if self.hierarchy is not None:
            return self._with_taxonomy(scores, trainer, with_bonus, Y)
        variance = np.clip(trainer.row_weights.sum() / FEW_ROWS, COUPLING_C, LARGEST_C)
        trainer = replace(trainer, coupling_C=variance, tol=TOLERANCE)
        fitter = FieldFitter(scores, trainer, SHRINKAGE)
        shape, pair_C, fit = choose_structure(self.graph, self.labels, fitter)
        field = fitter.field(shape, fit)
        # On few rows, a fit beneath the bonus would learn from how leaving a row out lowers it.
        can_refit = fit.objective == "likelihood" and len(rows) >= FEW_ROWS
        every_row = with_bonus(field) if can_refit else None
        if every_row is None or every_row.bonus is None:
            field = fitter.field(shape, fitter.fit(shape, pair_C, fit))
            return field, with_bonus(field)
        # The bonus moves the marginals, so the CRF is fitted again beneath it.
        crf, (sets, bonus) = fitter.potentials(shape, fit), every_row.bonus.fitted
        raised = RaisedSets.of(crf, trainer.Y, sets, bonus, every_row.changes(rows), self.seed)
        if groups_recur:
            raised = raised._replace(lifts=raised.lifts * (sample < len(held_out[0].rows))[:, None])
        fit = trainer.refit(fitter.objective(pair_C), shape, fit, fitter.probabilities, raised)
        field = fitter.field(shape, fit)
        return field, replace(every_row, crf=partial(_potentials, field))

    def _with_taxonomy(
        self, scores: Array, trainer: CRFTrainer, with_bonus: Callable[[Field], EveryRow], Y: Array
    ) -> tuple[Field, EveryRow]:
        field = TaxonomyField.fit(given_hierarchy(self.hierarchy, self.labels), scores, trainer)
        every_row = with_bonus(field)
        if every_row.bonus is None:
            return field, every_row
        first = every_row.held_out[0]
        some, shares = sample_rows(Y[first.rows], self.seed)
        marginals = infer(every_row(first.rows[some])).marginals()  # the bonus has moved them
        field = field.corrected(marginals, Y[first.rows[some]], shares * first.weights[some])
        return field, with_bonus(field)

    def _fit_bonus(self, field: Field, held_out: HeldOut, Y: Array) -> BonusFit | None:
        """Raise the sets that recur; return that with what each group of rows has added to it."""
        rows, log_odds, weights, groups = held_out
        crf = _potentials(field, log_odds)
        is_coupled = isinstance(field, TaxonomyField) or field.together
        exact = is_coupled and infer(crf.take(slice(1))).is_exact("log_partition")
        return fit_set_bonus(crf, Y[rows], weights, groups, self.seed) if exact else None


def _potentials(field: Field, log_odds: Array) -> Potentials:
    return field.potentials(field.unary(from_log_odds(log_odds)))
