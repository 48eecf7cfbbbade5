"""Directed conditionals: one conditional P(y_j | x, parents of j) for each label."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from labelgraph._base.fast_math import log_sigmoids
from labelgraph._base.jit import lean, plain
from labelgraph._base.rows import take_rows
from labelgraph._base.types import Array, Matrix
from labelgraph.graph import LabelGraph
from labelgraph.labels.sets import all_sets, first_of_each_set, subset_sums
from labelgraph.potentials.factors import Table

#: The log-odds that stand for a classifier's probability of exactly 0 or 1. They are finite, so
#: that evidence or a constraint can still overrule a decision tree.
CERTAIN = 30.0

_Compressed = tuple[Array, Array, Array]  # the data, indices and indptr of a CSR matrix


def parents_of(graph: LabelGraph, label: int) -> Array:
    """Return the positions of a label's parents, in topological order."""
    is_parent = np.zeros(graph.n_labels, bool)
    is_parent[[member for member in graph.clique_index[label] if member != label]] = True
    order = graph.topological_order
    return order[is_parent[order]]


def log_likelihood(log_odds: Array, values: Array) -> Array:
    """Return log P(value) under the given log-odds."""
    return log_sigmoids(log_odds * np.where(values > 0, 1.0, -1.0))


def classifier_log_odds(classifier: Any, X: Matrix) -> Array:
    """Return a fitted binary classifier's log-odds; a margin stands in where it has none."""
    log_odds = _log_odds(classifier, X)
    if np.isnan(log_odds).any():
        raise ValueError(f"The wrapped {type(classifier).__name__} gave NaN in place of a score.")
    return log_odds


def _log_odds(classifier: Any, X: Matrix) -> Array:
    if hasattr(classifier, "predict_proba"):
        probabilities = np.asarray(classifier.predict_proba(X), np.float64)
        with np.errstate(divide="ignore"):
            log_odds = np.log(probabilities[:, 1]) - np.log(probabilities[:, 0])
        return log_odds.clip(-CERTAIN, CERTAIN)
    if hasattr(classifier, "decision_function"):
        return np.ravel(classifier.decision_function(X)).astype(np.float64)
    return np.where(np.ravel(classifier.predict(X)) > 0, CERTAIN, -CERTAIN)


def with_label_columns(X: Matrix, values: Array, names: Sequence[Any]) -> Matrix:
    """Return X with columns of label values appended, in the container that X came in."""
    if not len(names):
        return X
    if sparse.issparse(X):
        dtype = np.int8 if values.dtype == np.int8 else np.float64
        return _with_sparse_columns(X.tocsr(), plain(values, dtype))
    if not hasattr(X, "iloc"):
        return np.hstack([X, values])
    import pandas as pd

    named = all(isinstance(column, str) for column in X.columns)
    columns = [f"label={name}" for name in names] if named else -1 - np.arange(len(names))
    return pd.concat([X, pd.DataFrame(values, X.index, columns)], axis=1)


def _with_sparse_columns(X: Matrix, values: Array) -> Matrix:
    """Do what ``sparse.hstack`` does, which takes longer than most classifiers take to answer."""
    shape, size = (len(values), X.shape[1] + values.shape[1]), X.nnz + np.count_nonzero(values)
    index = np.int32 if max(size, *shape) < 2**31 else np.int64
    joined = np.empty(size), np.empty(size, index), np.zeros(len(values) + 1, index)
    given = plain(X.data), plain(X.indices, index), plain(X.indptr, index)
    _join_rows(given, X.shape[1], values, joined)
    return type(X)(joined, shape=shape)


@lean
def _join_rows(given: _Compressed, n_columns: int, values: Array, joined: _Compressed) -> None:
    (data, columns, starts), (new_data, new_columns, new_starts) = given, joined
    size = np.uint64(0)
    for row in range(len(values)):
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            new_data[size], new_columns[size] = data[entry], columns[entry]
            size += np.uint64(1)
        for column, value in enumerate(values[row]):
            if value:
                new_data[size], new_columns[size] = value, n_columns + column
                size += np.uint64(1)
        new_starts[row + 1] = size


@dataclass(frozen=True, eq=False)
class Links:
    """The conditionals of a batch of rows on a directed graph."""

    graph: LabelGraph
    #: Whether scoring sets that the rows share takes memory for every row, set and label.
    scores_by_label: ClassVar[bool] = True

    def take(self, rows: slice | Array) -> Self:
        """Return the conditionals for some of the rows."""
        raise NotImplementedError

    def select(self, labels: Array, graph: LabelGraph) -> Self:
        """Return the conditionals of labels that have no parent outside ``labels``."""
        raise NotImplementedError

    def log_odds(self, label: int, rows: Array, sets: Array) -> Array:
        """Return one label's (m,) log-odds for m rows, reading its parents from (m, L) sets."""
        raise NotImplementedError

    def log_odds_table(self, label: int, parents: Array) -> Array:
        """Return one label's (n, 2**parents) log-odds, one for each assignment of its parents."""
        raise NotImplementedError

    def log_odds_along(self, sets: Array) -> Array:
        """Return every label's log-odds (n, k, L) given the parents in (n or 1, k, L) sets."""
        raise NotImplementedError

    def score(self, sets: Array) -> Array:
        """Return the (n, k) log-probabilities of (n or 1, k, L) label sets."""
        return log_likelihood(self.log_odds_along(sets), sets).sum(axis=-1)

    def table(self, label: int) -> Table:
        """Return one conditional as a table over its parents and, last, its own label."""
        parents = parents_of(self.graph, label)
        values = log_likelihood(self.log_odds_table(label, parents)[..., None], np.arange(2))
        return Table(np.append(parents, label), values.reshape(len(values), 2 << len(parents)))


@dataclass(frozen=True, eq=False)
class LogisticLinks(Links):
    """Conditional j has the log-odds ``base[:, j] + y @ weights[:, j]``."""

    base: Array
    weights: Array
    #: (L,) log-odds above which each label's own decision rule picks it, where that is not 0.
    thresholds: Array | None = None

    def take(self, rows: slice | Array) -> Self:
        return replace(self, base=self.base[rows])

    def select(self, labels: Array, graph: LabelGraph) -> Self:
        weights = self.weights[np.ix_(labels, labels)]
        thresholds = None if self.thresholds is None else self.thresholds[labels]
        return replace(
            self, graph=graph, base=self.base[:, labels], weights=weights, thresholds=thresholds
        )

    def log_odds_table(self, label: int, parents: Array) -> Array:
        return self.base[:, label, None] + subset_sums(self.weights[parents, label])

    def log_odds_along(self, sets: Array) -> Array:
        pushes = sets.reshape(-1, sets.shape[-1]).astype(np.float64) @ self.weights
        return self.base[:, None] + pushes.reshape(sets.shape)


@dataclass(frozen=True, eq=False)
class ClassifierLinks(Links):
    """Conditional j is ``classifiers[j]``, called on X with the values of its parents appended."""

    X: Matrix
    classifiers: tuple[Any, ...]
    #: Which row of X each row of the batch is. X itself is never copied whole.
    rows: Array

    def take(self, rows: slice | Array) -> Self:
        return replace(self, rows=self.rows[rows])

    def select(self, labels: Array, graph: LabelGraph) -> Self:
        return replace(self, graph=graph, classifiers=tuple(self.classifiers[j] for j in labels))

    def log_odds(self, label: int, rows: Array, sets: Array) -> Array:
        parents = parents_of(self.graph, label)
        return self.log_odds_given(label, parents, rows, sets.take(parents, axis=1))

    def log_odds_given(
        self, label: int, parents: Array, rows: Array, values: Array, distinct: bool = False
    ) -> Array:
        """As ``log_odds``, from the (m, parents) values, which may be known to be ``distinct``."""
        rows = self.rows[rows]
        if distinct:
            return self._ask(label, parents, rows, values)
        # Samples and beams share most of their prefixes: ask about each one once.
        row_bits = np.unpackbits(rows.astype(np.uint32)[:, None].view(np.uint8), axis=1)
        first, places = first_of_each_set(np.hstack([row_bits, values > 0]))
        return self._ask(label, parents, rows[first], values[first])[places]

    def log_odds_table(self, label: int, parents: Array) -> Array:
        values = all_sets(len(parents))
        rows = np.repeat(self.rows, len(values))
        answers = self._ask(label, parents, rows, np.tile(values, (len(self.rows), 1)))
        return answers.reshape(len(self.rows), len(values))

    def log_odds_along(self, sets: Array) -> Array:
        shape = len(self.rows), *sets.shape[1:]
        flat = np.broadcast_to(sets, shape).reshape(-1, shape[-1])
        rows = np.repeat(np.arange(shape[0]), shape[1])
        columns = [self.log_odds(label, rows, flat) for label in range(shape[-1])]
        return np.stack(columns, axis=-1).reshape(shape)

    def own_choices(self) -> Array:
        """Return the (n, L) sets reached when each classifier's ``predict`` feeds the next."""
        X = take_rows(self.X, self.rows)
        sets = np.zeros((len(self.rows), self.graph.n_labels), np.int8)
        for label in self.graph.topological_order:
            parents = parents_of(self.graph, label)
            inputs = self._inputs(X, parents, sets[:, parents])
            sets[:, label] = np.ravel(self.classifiers[label].predict(inputs)) > 0
        return sets

    def _inputs(self, X: Matrix, parents: Array, values: Array) -> Matrix:
        return with_label_columns(X, values, [self.graph.labels[parent] for parent in parents])

    def _ask(self, label: int, parents: Array, rows: Array, values: Array) -> Array:
        stored = self.X.nnz if sparse.issparse(self.X) else self.X.size
        step = max(1, 2**20 // (stored // max(1, self.X.shape[0]) + len(parents) + 1))
        answers = np.empty(len(rows))
        for start in range(0, len(rows), step):
            batch = slice(start, start + step)
            inputs = self._inputs(take_rows(self.X, rows[batch]), parents, values[batch])
            answers[batch] = classifier_log_odds(self.classifiers[label], inputs)
        return answers
