"""Scores that the user has already computed."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import logit

from labelgraph._base.types import Array, Matrix
from labelgraph.learners._stacking.base_learner import from_log_odds


class GivenScores:
    """X is itself an (n, L) matrix of ``"logits"`` or of ``"probabilities"``."""

    def __init__(self, kind: str, labels: tuple[Any, ...], column_names: Any = None) -> None:
        self.kind, self.labels = kind, labels
        names = [] if column_names is None else list(column_names)
        by_name = set(names) == set(labels)
        for place, name in enumerate([] if by_name else names[: len(labels)]):
            if name in labels and name != labels[place]:
                raise ValueError(
                    f"X's column {name!r} stands where Y has {labels[place]!r}. Name the columns "
                    "exactly as the labels, or put them in the same order."
                )
        self.columns = np.array([names.index(name) for name in labels]) if by_name else None

    def fit(self, X: Matrix, Y: Array, seed: int, weights: Array | None = None) -> Array:
        if X.shape[1] != len(self.labels):
            raise ValueError(
                f"With unary={self.kind!r}, X must have a column for each of the "
                f"{len(self.labels)} labels; it has {X.shape[1]}."
            )
        if self.kind == "logits":
            # Scores on another scale, or far from zero, are brought to where log-odds usually lie.
            scores = self._in_label_order(X)
            self.shift_ = np.clip(0.0, scores.min(axis=0), scores.max(axis=0))
            reach = np.quantile(np.abs(scores - self.shift_), 0.9) or 1.0
            self.scale_ = float(np.clip(reach, 1.0, 10.0) / reach)
        return self(X)

    def _in_label_order(self, X: Matrix) -> Array:
        scores = np.asarray(X.toarray() if sparse.issparse(X) else X, np.float64)
        return scores if self.columns is None else scores[:, self.columns]

    def __call__(self, X: Matrix) -> Array:
        scores = self._in_label_order(X)
        if self.kind == "logits":
            return from_log_odds((scores - self.shift_) * self.scale_)
        for row, column in np.argwhere((scores < 0) | (scores > 1))[:1]:
            raise ValueError(
                f"With unary='probabilities', X must lie in [0, 1], but label "
                f"{self.labels[column]!r} has {scores[row, column]:g} in row {row}. For log-odds, "
                "use unary='logits'."
            )
        return from_log_odds(logit(scores))
