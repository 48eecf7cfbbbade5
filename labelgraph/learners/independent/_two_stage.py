"""Models that end in binary relevance on what a first stage says about every label."""

from dataclasses import replace
from typing import Any

from labelgraph._base.rows import take_rows
from labelgraph._base.types import Array, Matrix
from labelgraph.decisions import Reference
from labelgraph.graph import LabelGraph
from labelgraph.learners._core.base import LabelGraphEstimator
from labelgraph.learners.independent.binary_relevance import BinaryRelevance
from labelgraph.potentials import Potentials


class StackedEstimator(LabelGraphEstimator):
    """Labels inform each other through ``second_stage_``'s inputs, so the graph has no edges."""

    estimator: Any
    C: float | str
    verbose: bool

    def _second_inputs(self, X: Matrix) -> Matrix:
        """Return the second stage's features for new rows."""
        raise NotImplementedError

    def _new_stage(self, kind: type[BinaryRelevance] = BinaryRelevance) -> BinaryRelevance:
        return kind(
            self.estimator,
            C=self.C,
            n_jobs=self.n_jobs,
            random_state=self.seed_,
            verbose=self.verbose,
        )

    def _fit_second_stage(
        self,
        inputs: Matrix,
        Y: Array,
        weights: Array | None,
        kind: type[BinaryRelevance] = BinaryRelevance,
    ) -> None:
        self.graph_ = LabelGraph.independent(self._labels)
        self.second_stage_ = self._new_stage(kind).fit(inputs, Y, weights)

    def _potentials(self, X: Matrix) -> Potentials:
        return self._named(self.second_stage_._potentials(self._second_inputs(X)))

    @property
    def _is_logistic(self) -> bool:
        return self.second_stage_._is_logistic

    def _choices(self, X: Matrix) -> Array | None:
        return None if self._is_logistic else self._own_predictions(X)

    def _own_predictions(self, X: Matrix) -> Array:
        return self.second_stage_._own_predictions(self._second_inputs(X))

    def _held_out_on(self, inputs: Matrix, weights: Array | None) -> Reference:
        """Return the second stage's potentials, given held-out inputs for the training rows."""

        def potentials_of(rows: Array) -> Potentials:
            return self._named(self.second_stage_.potentials(take_rows(inputs, rows)))

        return self._held_out(potentials_of, inputs.shape[0], weights)

    def _named(self, potentials: Potentials) -> Potentials:
        return replace(potentials, graph=self.graph_)
