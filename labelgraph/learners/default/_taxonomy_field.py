"""The default model's CRF when the labels have a taxonomy.

Each label is calibrated once more, now also from its family's scores. A CRF under the taxonomy's
constraints then learns how many siblings come together. Where labels with several parents make
that too expensive, the calibrated marginals go to a noisy-OR network.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit

from labelgraph._base.types import Array
from labelgraph.graph import LabelGraph
from labelgraph.graph.ancestry import below_ancestors
from labelgraph.inference.auto import cheapest_exact
from labelgraph.learners._core.taxonomy_potentials import nearest_noisy_or
from labelgraph.learners._stacking.calibrated_crf import fit_calibration
from labelgraph.learners.default._family_scores import conditional_scores, family_scores, siblings
from labelgraph.potentials import UNKNOWN, Potentials
from labelgraph.potentials.constraints import implications_of
from labelgraph.potentials.factors import count_of_labels_on
from labelgraph.potentials.taxonomy import label_graph
from labelgraph.solvers.crf.on_scores import Combination, ScoreDesign, ScoreObjective
from labelgraph.solvers.crf.template import crf_potentials
from labelgraph.solvers.crf.trainer import CRFTrainer

#: How strongly each label's weights, and its last shift, are drawn towards those of all labels.
SHRINKAGE, CRF_SHRINKAGE, SHIFT_PENALTY = 100.0, 300.0, 10.0
#: The nanoseconds of exact inference that the CRF may take for one row, and for each label more.
ROW_BUDGET, LABEL_BUDGET = 200_000, 200
#: Larger numbers of siblings share one score.
MAX_SIBLINGS = 3


class TaxonomyField(NamedTuple):
    """From (2, n, L) scores to potentials."""

    #: Directed, over the labels and then the groups.
    taxonomy: LabelGraph
    #: Over the labels alone, with edges (ancestor, label).
    graph: LabelGraph
    #: The calibrated log-odds of each label on its own.
    alone: Combination
    #: The CRF's unary potentials, and its factors on one blank row; ``None`` for a noisy-OR.
    together: Combination | None = None
    couplings: Potentials | None = None

    @classmethod
    def fit(cls, taxonomy: LabelGraph, features: Array, trainer: CRFTrainer) -> Self:
        """Fit to held-out scores."""
        graph, scores = label_graph(taxonomy, features.shape[2]), family_scores(taxonomy, features)
        alone, _, marginals = fit_calibration(scores, trainer, np.eye(len(scores))[0], SHRINKAGE)
        if (template := _template(taxonomy, graph)) is None:
            return cls(taxonomy, graph, alone)
        marginals = below_ancestors(graph.edge_index, marginals)
        design = ScoreDesign(conditional_scores(graph, marginals), trainer.Y, trainer.row_weights)
        prior = np.eye(len(design.features))[0]
        intercepts = np.where(design.varies, design.centre[0], design.base_rates(trainer.Y))
        start = np.vstack([np.tile(prior[:, None] * design.spread, graph.n_labels), intercepts])
        build = partial(
            ScoreObjective,
            design,
            prior=prior,
            shrinkage=CRF_SHRINKAGE,
            coupling_C=trainer.coupling_C,
        )
        constrained = replace(trainer, tol=1e-5, constraints=implications_of(graph))
        linear, pairs, entries = constrained.fit(build, template, start, marginals).weights
        couplings = crf_potentials(template, template.unary, pairs, entries.copy())
        return cls(taxonomy, graph, alone, Combination.of(design, linear), couplings)

    def corrected(self, marginals: Array, Y: Array, weights: Array) -> Self:
        """Shift the intercepts, so that (n, L) marginals that came of this step match Y's rates."""
        is_known = Y != UNKNOWN
        residuals = weights @ ((Y - marginals) * is_known)
        variances = weights @ (marginals * (1 - marginals) * is_known)
        shared = residuals.sum() / (variances.sum() + 1)
        shifts = shared + (residuals - shared * variances) / (variances + SHIFT_PENALTY)
        return self._replace(alone=self.alone._replace(intercept=self.alone.intercept + shifts))

    def unary(self, features: Array) -> Array:
        """Return each label's (n, L) calibrated log-odds."""
        return self.alone(family_scores(self.taxonomy, features))

    def potentials(self, log_odds: Array) -> Potentials:
        """Return the potentials of labels that have about these log-odds."""
        marginals = below_ancestors(self.graph.edge_index, expit(log_odds))
        if self.together is None or self.couplings is None:
            return nearest_noisy_or(self.graph, marginals)
        unary = self.together(conditional_scores(self.graph, marginals))
        return replace(self.couplings, unary=unary).with_terms(*implications_of(self.graph))


def _template(taxonomy: LabelGraph, graph: LabelGraph) -> Potentials | None:
    """Return a blank CRF, with a factor on each family if exact inference can afford that."""
    bare = Potentials(graph, np.zeros((1, graph.n_labels)))
    counts = (
        count_of_labels_on(family, np.zeros(min(len(family), MAX_SIBLINGS) + 1))
        for family in siblings(taxonomy, graph.n_labels)
    )

    def is_affordable(template: Potentials) -> bool:
        cost, _ = cheapest_exact(template.with_terms(*implications_of(graph)), "expectations")
        return cost <= ROW_BUDGET + LABEL_BUDGET * graph.n_labels

    if not is_affordable(bare):
        return None
    richer = bare.with_terms(*counts)
    return richer if is_affordable(richer) else bare
