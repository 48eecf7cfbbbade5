"""The default scorers: unlike learners whose held-out scores cost little or nothing extra."""

import numpy as np
from scipy import sparse

from labelgraph._base.compile import kernel, plain
from labelgraph._base.progress import progress
from labelgraph._base.threads import usable_cores
from labelgraph._base.types import Array, Matrix
from labelgraph.learners.binary_relevance import BinaryRelevance
from labelgraph.learners.scoring.cross_fitted import CrossFitted
from labelgraph.learners.scoring.scorer import Scorer, from_estimates, regression_targets
from labelgraph.learners.scoring.views import Views
from labelgraph.solvers import kernel_ridge
from labelgraph.solvers.forest import Forest, out_of_bag, tree_features

#: For each view and distance, the kernels' (gamma, ridge). Large data gets the first few only.
KERNELS: dict[tuple[str, str], list[tuple[float, float]]] = {
    ("ranks", "manhattan"): [(2, 0.1), (1, 1), (4, 0.1)],
    ("standard", "euclidean"): [(2, 0.1), (1, 1), (4, 1)],
    ("standard", "manhattan"): [(4, 0.1), (1, 0.1)],
    ("tfidf", "euclidean"): [(1, 1), (2, 0.1), (0.5, 0.3), (4, 0.3)],
    ("unit", "euclidean"): [(1, 0.3)],
}
#: The most differences that a Manhattan kernel may take; it cannot use a matrix product.
MAX_DIFFERENCES = 2e11
N_TREES = 100
#: The most values in the leaves of all trees, and the most rows that one tree is grown on.
MAX_TREE_VALUES, MAX_TREE_ROWS = 2e7, 10_000
#: The most values in the table of each label's rate for each word.
MAX_KEYWORD_VALUES = 5e7


class KernelRidge:
    """Kernel ridge regressions on one distance, held out by leave-one-out."""

    def __init__(self, distance: str, settings: list[tuple[float, float]]) -> None:
        self.distance, self.settings = distance, settings

    def fit(self, X: Matrix, Y: Array, seed: int) -> Array:
        self.bank_, held_out = kernel_ridge.fit_kernel_ridge_bank(
            X, regression_targets(Y), self.distance == "manhattan", self.settings, seed
        )
        return from_estimates(held_out)

    def __call__(self, X: Matrix) -> Array:
        return from_estimates(self.bank_(X))


class Trees:
    """Extremely randomised trees for all labels at once, held out by the rows out of each bag."""

    def __init__(self, leaf_size: int, n_jobs: int | None) -> None:
        self.leaf_size, self.n_jobs = leaf_size, n_jobs

    def fit(self, X: Matrix, Y: Array, seed: int) -> Array:
        from sklearn.ensemble import ExtraTreesRegressor

        X, targets = tree_features(X), regression_targets(Y)
        grown = ExtraTreesRegressor(
            N_TREES,
            min_samples_leaf=self.leaf_size,
            max_features=min(X.shape[1], round(2 * np.sqrt(X.shape[1]))),
            bootstrap=True,
            max_samples=min(len(Y), MAX_TREE_ROWS),
            n_jobs=usable_cores(self.n_jobs),
            random_state=seed,
        ).fit(X, targets[:, 0] if Y.shape[1] == 1 else targets)
        self.forest_, unseen = Forest.of(grown), out_of_bag(grown, len(Y))
        n_voters = unseen.sum(axis=1, keepdims=True).clip(1)
        return from_estimates((self.forest_.votes(X, unseen) / n_voters)[None], softness=0.03)

    def __call__(self, X: Matrix) -> Array:
        estimates = self.forest_.votes(tree_features(X)) / len(self.forest_.roots)
        return from_estimates(estimates[None], softness=0.03)


class Keywords:
    """How strongly a row's most telling words point to each label, held out by leave-one-out.

    One word can settle a label, which a distance over all words hardly notices.
    """

    #: Each word's rate is smoothed by this many rows at the label's overall rate.
    SMOOTHING = 5.0

    def fit(self, X: Matrix, Y: Array, seed: int) -> Array:
        present, targets = sparse.csr_array(X != 0, dtype=np.float32), regression_targets(Y)
        self.hits_ = plain(present.T @ targets + self.SMOOTHING * targets.mean(axis=0), np.float32)
        self.rows_ = plain(present.sum(axis=0) + self.SMOOTHING, np.float32)
        return self._features(X, self.rows_ - 1, targets)

    def __call__(self, X: Matrix) -> Array:
        return self._features(X, self.rows_, np.zeros((X.shape[0], self.hits_.shape[1])))

    def _features(self, X: Matrix, n_rows: Array, own: Array) -> Array:
        powers, starts, words = (
            np.zeros(own.shape),
            plain(X.indptr, np.int64),
            plain(X.indices, np.int64),
        )
        _add_fourth_powers(starts, words, self.hits_, n_rows, plain(own, np.float32), powers)
        return from_estimates(powers[None] ** 0.25, softness=0.03)


@kernel
def _add_fourth_powers(
    starts: Array, words: Array, hits: Array, n_rows: Array, own: Array, powers: Array
) -> None:
    for row in range(len(powers)):
        for word in words[starts[row] : starts[row + 1]]:
            for label in range(powers.shape[1]):
                powers[row, label] += ((hits[word, label] - own[row, label]) / n_rows[word]) ** 4


class Portfolio:
    """Chooses scorers by the size and the kind of the features, and pools their features."""

    def __init__(self, n_jobs: int | None = None, verbose: bool = False) -> None:
        self.n_jobs, self.verbose = n_jobs, verbose

    def fit(self, X: Matrix, Y: Array, seed: int) -> Array:
        self.views_, self.n_labels_ = Views().fit(X), Y.shape[1]
        views = self.views_(X)
        self.scorers_ = tuple(self._choose(views, *Y.shape)) if len(Y) > 1 else ()
        scorers = progress(self.scorers_, "Fitting scorers", self.verbose)
        features = [scorer.fit(views[name], Y, seed).astype(np.float32) for name, scorer in scorers]
        return np.concatenate([np.zeros((0 if features else 2, *Y.shape), np.float32), *features])

    def __call__(self, X: Matrix) -> Array:
        views = self.views_(X)
        features = [scorer(views[name]) for name, scorer in self.scorers_]
        return np.concatenate(features) if features else np.zeros((2, X.shape[0], self.n_labels_))

    def _choose(
        self, views: dict[str, Matrix], n_rows: int, n_labels: int
    ) -> list[tuple[str, Scorer]]:
        chosen: list[tuple[str, Scorer]] = []
        large = n_rows > kernel_ridge.MAX_EXACT_ROWS
        n_basis = kernel_ridge.N_LANDMARKS if large else n_rows
        for (name, distance), settings in KERNELS.items():
            if name not in views or (large and (name, distance) == ("standard", "manhattan")):
                continue
            if distance == "euclidean" or n_basis * views[name].size <= MAX_DIFFERENCES:
                chosen.append((name, KernelRidge(distance, settings[: 1 if large else None])))
        for name, C in ("standard", 0.1), ("tfidf", 10.0):
            if name in views:
                chosen.append((name, CrossFitted(BinaryRelevance(C=C, n_jobs=self.n_jobs))))
        if "tfidf" in views and views["tfidf"].shape[1] * n_labels <= MAX_KEYWORD_VALUES:
            chosen.append(("tfidf", Keywords()))
        leaf_size = -int(-N_TREES * min(n_rows, MAX_TREE_ROWS) * n_labels // MAX_TREE_VALUES)
        # On many rows of counts, trees grow too deep to pay.
        if "all" in views and leaf_size <= 20 and ("standard" in views or n_rows <= 3000):
            chosen.append(("all", Trees(leaf_size, self.n_jobs)))
        return chosen
