"""Models made of one multi-class classifier for each subset of the labels."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import Tags

from labelgraph._base.limits import check_limit
from labelgraph._base.parallel.jobs import run_jobs
from labelgraph._base.rows import take_rows
from labelgraph._base.seeds import spawn_seeds
from labelgraph._base.types import Array, Matrix
from labelgraph.decisions import Choices
from labelgraph.graph import LabelGraph
from labelgraph.labels.sets import distinct_sets, sets_at
from labelgraph.learners._core.base import WeightedEstimator
from labelgraph.learners._core.folds import folds_for
from labelgraph.learners._core.margins import calibration_folds, class_scores, fit_and_calibrate
from labelgraph.learners._core.wrapping import check_classifier, with_input_tags
from labelgraph.potentials import Potentials
from labelgraph.solvers.constant_labels import constant_log_odds
from labelgraph.solvers.linalg.empty_columns import Columns
from labelgraph.solvers.linalg.products import linear_scores
from labelgraph.solvers.softmax.fit import fit_softmax

#: The most label sets that one classifier may tell apart.
MAX_SETS = 8192
#: The most training rows times sets of one classifier.
MAX_FIT_SCORES = 2**27
#: With the built-in learner: the most features times sets of one classifier, and of all.
MAX_WEIGHTS_EACH, MAX_WEIGHTS = 2**24, 2**28
#: The most entries in all tables of one row, and of one batch of rows.
MAX_ENTRIES, MAX_BATCH_ENTRIES = 2**16, 2**28


class CliqueEstimator(WeightedEstimator):
    """Fits, for each clique of ``graph_``, a classifier over the assignments seen in training."""

    estimator: Any
    C: float | str
    verbose: bool
    #: What to use instead when a clique has too many assignments.
    _alternative: str

    def _from_scores(self, scores: list[Array]) -> Potentials:
        """Return the potentials, given each clique's (n, S) unnormalised log-probabilities."""
        raise NotImplementedError

    @property
    def _n_entries(self) -> int:
        """How many values the potentials hold for one row."""
        return sum(map(len, self.clique_sets_))

    @property
    def _takes_features_as_given(self) -> bool:
        fitted = self.__sklearn_is_fitted__()
        return hasattr(self, "estimators_") if fitted else self.estimator is not None

    def _fit_cliques(
        self, X: Matrix, Y: Array, weights: Array | None, scopes: Sequence[Sequence[int]]
    ) -> None:
        if weights is not None and not weights.all():  # their sets must not become classes
            rows = np.flatnonzero(weights)
            X, Y, weights = take_rows(X, rows), Y[rows], weights[rows]
        self._constant_log_odds_ = constant_log_odds(Y, weights)
        found = [_classes(Y[:, list(scope)]) for scope in scopes]
        self.clique_sets_ = tuple(sets for sets, _ in found)
        self._check_size(X)
        labels = self._labels
        self.graph_ = LabelGraph.from_cliques(labels, [[labels[j] for j in s] for s in scopes])
        targets = np.array([target for _, target in found])
        if self.estimator is None:
            fit = fit_softmax(
                X,
                targets,
                C=self.C,
                sample_weight=weights,
                n_jobs=self.n_jobs,
                folds=folds_for(self.C, X, Y, self.seed_),
                verbose=self.verbose,
            )
            self.coef_, self.intercept_, self.C_ = fit.coef.T, fit.intercept, fit.C
            return
        check_classifier(self.estimator)
        folds = calibration_folds(self.estimator, X, Y, self.seed_)
        jobs = [
            partial(fit_and_calibrate, self.estimator, X, target, weights, seed, folds)
            for target, seed in zip(targets, spawn_seeds(self.seed_, len(targets)), strict=True)
        ]
        fitted = run_jobs(jobs, self.n_jobs, description="Fitting label sets", verbose=self.verbose)
        self.estimators_, self.calibrations_ = zip(*fitted, strict=True)

    def _check_size(self, X: Matrix) -> None:
        sizes = [len(sets) for sets in self.clique_sets_]
        n_sets, n_features = max(sizes), X.shape[1] if self.estimator is None else 0
        n_used = len(Columns.of(X).used) if self.estimator is None else 0
        job = f"A model with {n_sets:,} distinct label sets in one classifier"
        for what, size, limit in [
            ("classes", n_sets, MAX_SETS),
            ("table entries over all subsets", self._n_entries, MAX_ENTRIES),
            ("scores (rows × sets)", X.shape[0] * n_sets, MAX_FIT_SCORES),
            ("weights (features × sets)", n_used * n_sets, MAX_WEIGHTS_EACH),
            ("weights over all subsets", n_features * sum(sizes), MAX_WEIGHTS),
        ]:
            check_limit(job, size, what, limit, self._alternative)

    def _potentials(self, X: Matrix) -> Potentials:
        return self._from_scores(self._scores(X))

    def _varying_cliques(self) -> Iterator[tuple[int, Array, Array]]:
        """Yield each clique's place, scope and (S, k) classes, without the constant labels.

        Those are independent of the others, so that their unseen class stays possible.
        """
        varies = self._constant_log_odds_ == 0
        all_vary = varies.all()
        for place, labels in enumerate(self.graph_.clique_index):
            scope, sets = np.array(labels), self.clique_sets_[place]
            if all_vary:
                yield place, scope, sets
            elif (kept := varies[scope]).any():
                yield place, scope[kept], sets.compress(kept, axis=1)

    def _choices(self, X: Matrix) -> Choices | None:
        if not hasattr(self, "estimators_"):
            return None
        picks = [
            sets[np.ravel(self.estimators_[place].predict(X)).astype(np.intp)]
            for place, _, sets in self._varying_cliques()
        ]
        if len(picks) > 1:
            return picks
        chosen = np.tile(self._constant_log_odds_ > 0, (X.shape[0], 1))
        for (_, scope, _), pick in zip(self._varying_cliques(), picks, strict=True):
            chosen[:, scope] = pick
        return chosen

    def _scores(self, X: Matrix) -> list[Array]:
        n_rows, sizes = X.shape[0], [len(sets) for sets in self.clique_sets_]
        check_limit(
            f"A batch of {n_rows:,} rows",
            n_rows * self._n_entries,
            "values in its tables",
            MAX_BATCH_ENTRIES,
            f"at most {MAX_BATCH_ENTRIES // self._n_entries:,} rows at a time",
        )
        if hasattr(self, "estimators_"):
            parts = zip(self.estimators_, sizes, self.calibrations_, strict=True)
            return [class_scores(classifier, X, size, own) for classifier, size, own in parts]
        # With several cliques, each one's columns should lie together in memory.
        scores = linear_scores(X, self.coef_.T, self.intercept_, "F" if len(sizes) > 1 else "C")
        return np.split(scores, np.cumsum(sizes)[:-1], axis=1)

    def __sklearn_tags__(self) -> Tags:
        return with_input_tags(super().__sklearn_tags__(), self.estimator)


def _classes(Y: Array) -> tuple[Array, Array]:
    """Return the distinct rows of (n, k) in lexicographic order, and each row's place in them."""
    if 2 ** Y.shape[1] > len(Y):
        sets, places = distinct_sets(Y)
    else:  # counting beats sorting, and RAkEL does this for hundreds of small subsets
        entries = Y @ (1 << np.arange(Y.shape[1])[::-1])
        seen = np.bincount(entries) > 0
        sets, places = sets_at(np.flatnonzero(seen), Y.shape[1]), (seen.cumsum() - 1)[entries]
    return sets, places.astype(np.min_scalar_type(len(sets)))
