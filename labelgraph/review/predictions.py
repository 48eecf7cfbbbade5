"""A model's sets together with the posterior that they came from, a block of rows at a time."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from labelgraph._base.rows import even_blocks, take_rows
from labelgraph._base.types import Array, Matrix
from labelgraph.decisions.dispatch import decide_sparse
from labelgraph.inference.errors import InferenceError
from labelgraph.labels.matrix import dense_labels
from labelgraph.learners import LabelGraphEstimator
from labelgraph.potentials.evidence import read_evidence

#: A block has about this many label cells.
BLOCK_CELLS = 2**19
#: With a shortlist it has so many times more, since only the answers have that size.
SHORTLIST_FACTOR = 16

Answer = TypeVar("Answer")


class Predicted:
    """What an estimator says about some rows, given any evidence."""

    def __init__(self, model: LabelGraphEstimator, X: Matrix, evidence: Any = None) -> None:
        self._model, self._X, self._evidence = model, X, evidence
        self.posterior = model.posterior(X, evidence=evidence)

    @cached_property
    def sets(self) -> Array:
        """The (n, L) sets that the model's decision rule picks."""
        return dense_labels(self.sparse_sets)

    @cached_property
    def sparse_sets(self) -> Matrix:
        """The same sets as CSR."""
        if self._model.decision == "map":
            return decide_sparse(self.posterior, "map")  # predict would score the rows again
        return self._model.predict_sparse(self._X, evidence=self._evidence)

    @cached_property
    def probabilities(self) -> Array:
        """The (n,) probabilities of those sets. Rounding error does not part equal ones."""
        return np.exp(self.posterior.log_prob(self.sparse_sets).round(10))

    @cached_property
    def marginals(self) -> Array:
        """The (n, L) probabilities of the labels."""
        return self.posterior.marginals()


def in_blocks(
    ask: Callable[[Predicted, slice], Answer],
    model: LabelGraphEstimator,
    X: Matrix,
    evidence: Any = None,
) -> list[Answer]:
    """Return what ``ask`` makes of each block of rows."""
    answers, n_rows = [], count_rows(X)
    given = None if evidence is None else read_evidence(evidence, model.graph_, n_rows)
    n_cells = BLOCK_CELLS * (SHORTLIST_FACTOR if model.has_shortlist else 1)
    for rows in even_blocks(n_rows, n_cells // len(model.label_names_)):
        try:
            known = None if given is None else given.take(rows)
            answers.append(ask(Predicted(model, take_rows(X, rows), known), rows))
        except InferenceError as error:
            if error.row is None or not rows.start:
                raise
            raise type(error)(error.reason, rows.start + error.row) from error
    return answers


def count_rows(X: Matrix) -> int:
    """Return the number of rows of a matrix, a table or a list."""
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)
