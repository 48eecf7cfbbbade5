"""The default base learners, whose held-out scores cost little or nothing extra."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from labelgraph._base.jit import kernel, plain
from labelgraph._base.parallel.threads import run_threaded
from labelgraph._base.progress import progress
from labelgraph._base.seeds import spawn_seeds
from labelgraph._base.types import Array, Matrix
from labelgraph.labels.sets import set_keys
from labelgraph.learners._stacking.base_learner import (
    BaseLearner,
    Holdout,
    from_estimates,
    or_ones,
    regression_targets,
    without_faint_guesses,
)
from labelgraph.learners._stacking.cross_fitted import CrossFitted
from labelgraph.learners.default import _kernel_ridge as kernel_ridge
from labelgraph.learners.default._neighbours import Neighbours
from labelgraph.learners.independent.binary_relevance import BinaryRelevance
from labelgraph.preprocessing.feature_views import Views
from labelgraph.preprocessing.table_encoder import TableEncoder
from labelgraph.solvers.packed_forest import Forest, tree_features
from labelgraph.splits.related.copies import numbered

#: For each view and distance, the kernels' (gamma, ridge). Large data gets the first few only.
KERNELS: dict[tuple[str, str], list[tuple[float, float]]] = {
    ("ranks", "manhattan"): [(2, 0.1), (1, 1), (4, 0.1)],
    ("standard", "euclidean"): [(2, 0.1), (1, 1), (4, 1)],
    ("tfidf", "euclidean"): [(1, 1), (2, 0.1), (0.5, 0.3), (4, 0.3)],
    ("unit", "euclidean"): [(1, 0.3)],
}
#: The most differences that a Manhattan kernel may take; it cannot use a matrix product.
MAX_DIFFERENCES = 2e11
N_TREES = 100
#: The most values in the leaves of all trees, and the most rows that one tree is grown on.
MAX_TREE_VALUES, MAX_TREE_ROWS = 2e7, 10_000
#: Past this many labels, trees split on so many principal components, and keep sparse leaves.
MANY_LABELS, N_COMPONENTS = 64, 32
#: Such trees are cheap, so up to this many are grown, with leaves of this many rows, ...
MOST_TREES, MANY_LABELS_LEAF = 300, 4
#: ... and they try half of the columns at each split, up to so many columns, and so many values.
MANY_TRIED, MANY_TRIED_VALUES = 80, 160_000
#: Among more words than this, a tree would seldom try the columns beside them.
TREE_WORDS = 1000
#: The most values in the table of each label's rate for each word.
MAX_KEYWORD_VALUES = 5e7


class KernelRidge:
    """Kernel ridge regressions on one distance, held out in closed form."""

    def __init__(self, distance: str, settings: list[tuple[float, float]]) -> None:
        self.distance, self.settings = distance, settings

    def fit(self, X: Matrix, Y: Array, seed: int, weights: Array | None, holdout: Holdout) -> Array:
        rows = kernel_ridge.Rows(regression_targets(Y), or_ones(weights, Y), *holdout)
        self.bank_, held_out = kernel_ridge.fit_kernel_ridge_bank(
            X, rows, self.distance == "manhattan", self.settings, seed
        )
        return from_estimates(held_out)

    def __call__(self, X: Matrix) -> Array:
        return from_estimates(self.bank_(X))


class Trees:
    """Extremely randomised trees for all labels at once, held out by the groups out of each bag."""

    def __init__(self, leaf_size: int, n_jobs: int | None) -> None:
        self.leaf_size, self.n_jobs = leaf_size, n_jobs

    def fit(self, X: Matrix, Y: Array, seed: int, weights: Array | None, holdout: Holdout) -> Array:
        X, rows = tree_features(X), np.arange(len(Y))
        grow = partial(self._grow, X, regression_targets(Y), or_ones(weights, Y), seed)
        estimates = [grow(holdout.groups, rows)]
        if len(holdout.singles):  # this forest stays: no tree of it lacks a whole large group
            estimates.append(grow(rows, holdout.singles))
        return from_estimates(np.concatenate(estimates)[None], softness=0.03)

    def _grow(
        self, X: Matrix, targets: Array, weights: Array, seed: int, groups: Array, asked: Array
    ) -> Array:
        """Grow the forest on bootstrap samples of the groups; return out-of-bag estimates."""
        from sklearn.tree import ExtraTreeRegressor

        columns, n_groups = X.tocsc() if sparse.issparse(X) else X, groups.max() + 1
        n_tried = min(X.shape[1], round(2 * np.sqrt(X.shape[1])))
        are_many = targets.shape[1] > MANY_LABELS
        aims, n_trees = targets, N_TREES
        if are_many:
            aims = _principal_components(targets, seed)
            n_rows = min(len(groups), MAX_TREE_ROWS)
            n_tried = max(n_tried, min(X.shape[1] // 2, MANY_TRIED, MANY_TRIED_VALUES // n_rows))
            tags = without_faint_guesses(targets)
            n_values = n_rows * max(tags.nnz / len(groups), 20)
            n_trees = int(np.clip(MAX_TREE_VALUES / n_values, N_TREES / 2, MOST_TREES))

        def grow_tree(tree_seed: int) -> tuple[Any, Array | None, Array]:
            generator = np.random.default_rng(tree_seed)
            draws = np.bincount(generator.integers(n_groups, size=n_groups), minlength=n_groups)
            counts = draws[groups]
            if len(groups) > MAX_TREE_ROWS:
                bag = generator.choice(
                    np.repeat(np.arange(len(groups)), counts),
                    MAX_TREE_ROWS,
                    counts.sum() < MAX_TREE_ROWS,
                )
                counts = np.bincount(bag, minlength=len(groups))
            tree = ExtraTreeRegressor(
                min_samples_leaf=self.leaf_size, max_features=n_tried, random_state=tree_seed
            )
            tree.fit(columns, aims, sample_weight=counts * weights)
            return (
                tree,
                counts * weights if are_many else None,
                np.bincount(groups, counts)[groups[asked]] == 0,
            )

        trees, bags, unseen = zip(
            *run_threaded(grow_tree, spawn_seeds(seed, n_trees), self.n_jobs), strict=True
        )
        self.forest_, may_vote = Forest.of(trees), np.column_stack(unseen)
        if are_many:
            members = self.forest_.reached(X, np.column_stack(bags)).T.tocsr()
            members.eliminate_zeros()
            leaves = normalize(members, "l1") @ tags
            self.forest_ = self.forest_._replace(leaves=leaves)
        return self.forest_.votes(X[asked], may_vote) / may_vote.sum(axis=1, keepdims=True).clip(1)

    def __call__(self, X: Matrix) -> Array:
        estimates = self.forest_.votes(tree_features(X)) / len(self.forest_.roots)
        return from_estimates(estimates[None], softness=0.03)


def _principal_components(targets: Array, seed: int) -> Array:
    from sklearn.utils.extmath import randomized_svd

    scores, lengths, _ = randomized_svd(
        targets - targets.mean(axis=0), N_COMPONENTS, n_iter=2, random_state=seed
    )
    return scores * lengths


class Keywords:
    """How strongly a row's most telling words point to each label, held out by subtraction.

    One word can decide a label, which a distance over all words hardly notices.
    """

    #: Each word's rate is smoothed by this many rows at the label's overall rate.
    SMOOTHING = 5.0

    def fit(self, X: Matrix, Y: Array, seed: int, weights: Array | None, holdout: Holdout) -> Array:
        weights, present = or_ones(weights, Y), sparse.csr_array(X != 0, dtype=np.float32)
        hits = plain(regression_targets(Y) * weights[:, None], np.float32)
        rates = hits.sum(axis=0) / weights.sum()
        self.hits_ = plain(present.T @ hits + self.SMOOTHING * rates, np.float32)
        self.rows_ = plain(present.T @ weights + self.SMOOTHING, np.float32)
        groups, singles = holdout
        order = np.argsort(groups, kind="stable")
        rows = plain(np.r_[order, singles], np.int64)
        ends = plain(np.cumsum(np.r_[0, np.bincount(groups), np.ones(len(singles))]), np.int64)
        powers = np.zeros((len(rows), Y.shape[1]))
        tables = self.hits_, self.rows_, self.hits_.copy(), self.rows_.copy()
        _add_held_out(*_entries(present), rows, ends, hits, plain(weights), tables, powers)
        powers[order] = powers[: len(order)].copy()
        return from_estimates(powers[None] ** 0.25, softness=0.03)

    def __call__(self, X: Matrix) -> Array:
        powers = np.zeros((X.shape[0], self.hits_.shape[1]))
        _add_fourth_powers(*_entries(X), self.hits_, self.rows_, powers)
        return from_estimates(powers[None] ** 0.25, softness=0.03)


def _entries(X: Matrix) -> tuple[Array, Array]:
    return plain(X.indptr, np.int64), plain(X.indices, np.int64)


@kernel
def _add_fourth_powers(
    starts: Array, words: Array, hits: Array, n_rows: Array, powers: Array
) -> None:
    for row in range(len(powers)):
        for word in words[starts[row] : starts[row + 1]]:
            for label in range(powers.shape[1]):
                powers[row, label] += (hits[word, label] / n_rows[word]) ** 4


@kernel
def _add_held_out(
    starts: Array,
    words: Array,
    rows: Array,
    ends: Array,
    own_hits: Array,
    weights: Array,
    tables: tuple[Array, ...],
    powers: Array,
) -> None:
    """Take each run of ``rows`` out of the working tables, score its rows, and put it back."""
    all_hits, all_rows, hits, n_rows = tables
    for run in range(len(ends) - 1):
        together = rows[ends[run] : ends[run + 1]]
        for row in together:
            for word in words[starts[row] : starts[row + 1]]:
                n_rows[word] -= weights[row]
                for label in range(hits.shape[1]):
                    hits[word, label] -= own_hits[row, label]
        for place, row in enumerate(together, ends[run]):
            _add_fourth_powers(starts[row:], words, hits, n_rows, powers[place : place + 1])
        for row in together:
            for word in words[starts[row] : starts[row + 1]]:
                n_rows[word] = all_rows[word]
                for label in range(hits.shape[1]):
                    hits[word, label] = all_hits[word, label]


class Ensemble:
    """Chooses base learners by the size and the kind of the features, and pools their scores."""

    def __init__(self, encoder: TableEncoder | None, n_jobs: int | None, verbose: bool) -> None:
        self.encoder, self.n_jobs, self.verbose = encoder, n_jobs, verbose

    def fit(self, X: Matrix, Y: Array, seed: int, weights: Array | None, holdout: Holdout) -> Array:
        # Equal labels, as along an unbranched path of a taxonomy, are learned once.
        self.places_, firsts = numbered(set_keys(np.vstack([Y == 1, Y == 0]).T))
        self.views_, self.n_labels_, Y = Views(), len(firsts), Y.take(firsts, axis=1)
        views = self.views_.fit_transform(X, self.encoder)
        self.base_learners_ = tuple(self._choose(views, *Y.shape)) if len(Y) > 1 else ()
        features = [
            base_learner.fit(views[name], Y, seed, weights, holdout).astype(np.float32)
            for name, base_learner in progress(
                self.base_learners_, "Fitting base learners", self.verbose
            )
        ]
        return self._pooled(features, len(Y) + len(holdout.singles))

    def __call__(self, X: Matrix) -> Array:
        views = self.views_(X)
        features = [base_learner(views[name]) for name, base_learner in self.base_learners_]
        return self._pooled(features, X.shape[0])

    def _pooled(self, features: list[Array], n_rows: int) -> Array:
        pooled = np.concatenate(features or [np.zeros((2, n_rows, self.n_labels_), np.float32)])
        return pooled if self.n_labels_ == len(self.places_) else pooled.take(self.places_, axis=2)

    def _choose(
        self, views: dict[str, Matrix], n_rows: int, n_labels: int
    ) -> list[tuple[str, BaseLearner]]:
        chosen: list[tuple[str, BaseLearner]] = []
        large = n_rows > kernel_ridge.MAX_EXACT_ROWS
        n_basis = kernel_ridge.N_LANDMARKS if large else n_rows
        for (name, distance), settings in KERNELS.items():
            if name not in views:
                continue
            if distance == "euclidean" or n_basis * views[name].size <= MAX_DIFFERENCES:
                chosen.append((name, KernelRidge(distance, settings[: 1 if large else None])))
        if "ranks" in views:
            chosen.append(("ranks", Neighbours(self.n_jobs)))
        for name, C in ("standard", 0.1), ("tfidf", 10.0):
            if name in views:
                chosen.append((name, CrossFitted(BinaryRelevance(C=C, n_jobs=self.n_jobs))))
        if "tfidf" in views and views["tfidf"].shape[1] * n_labels <= MAX_KEYWORD_VALUES:
            chosen.append(("tfidf", Keywords()))
        # On many rows of counts, trees grow too deep to pay.
        if "standard" in views or n_rows <= 3000:
            chosen += self._trees(views, n_rows, n_labels)
        return chosen

    def _trees(
        self, views: dict[str, Matrix], n_rows: int, n_labels: int
    ) -> list[tuple[str, BaseLearner]]:
        leaf_size = -int(-N_TREES * min(n_rows, MAX_TREE_ROWS) * n_labels // MAX_TREE_VALUES)
        leaf_size = MANY_LABELS_LEAF if n_labels > MANY_LABELS else leaf_size
        return (
            [("all", Trees(leaf_size, self.n_jobs))] if "all" in views and leaf_size <= 20 else []
        )


class Interactions(Ensemble):
    """Trees on a table's other columns and its commonest words together.

    A word may mean one label in one category, and another in the next. No sum of scores of the
    texts and of the other columns can say that.
    """

    encoder: TableEncoder

    def fit(self, X: Matrix, Y: Array, seed: int, weights: Array | None, holdout: Holdout) -> Array:
        self.encoder = self.encoder.with_commonest_words(X, TREE_WORDS)
        return super().fit(X, Y, seed, weights, holdout)

    _choose = Ensemble._trees
