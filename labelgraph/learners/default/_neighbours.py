"""A vote of the nearest training rows: the local detail that smooth kernels and landmarks miss."""

from functools import partial

import numpy as np

from labelgraph._base.jit import kernel, plain
from labelgraph._base.types import Array
from labelgraph.learners._stacking.base_learner import (
    Holdout,
    from_estimates,
    or_ones,
    regression_targets,
    spread_sample,
    without_faint_guesses,
)
from labelgraph.solvers.neighbours.search import DenseSearch

#: The most training rows that are kept to vote, and the most principal components of each.
MAX_VOTERS, N_DIMENSIONS = 12_000, 128
#: So many rows vote, and the distances to the first few of them set a row's scale.
N_NEIGHBOURS, N_FOR_SCALE = 32, 10
#: How fast a vote fades with the squared distance, in units of the two rows' scales.
SHARPNESS = 10.0
#: Among rows of length 1, a smaller squared distance is as good as 0.
_TINY = 1e-6


class Neighbours:
    """Nearest neighbours by the angle between partly whitened rows, held out by their groups.

    Distances are divided by both rows' usual distance to a neighbour (Zelnik-Manor and Perona
    2004). Otherwise a few central rows would be near to all.
    """

    def __init__(self, n_jobs: int | None) -> None:
        self.n_jobs = n_jobs

    def fit(self, X: Array, Y: Array, seed: int, weights: Array | None, holdout: Holdout) -> Array:
        groups, singles = holdout
        voters = np.sort(spread_sample(groups, seed)[:MAX_VOTERS])
        self.centre_ = X.mean(axis=0)
        self.projection_ = _whitening(X[voters] - self.centre_, seed)
        vectors, weights = self._vectors(X), or_ones(weights, Y)
        self.search_, self.weights_ = DenseSearch(vectors[voters]), weights[voters]
        self.targets_ = without_faint_guesses(regression_targets(Y)[voters])
        self.k_ = min(N_NEIGHBOURS, len(voters) - int(np.bincount(groups[voters]).max()))
        search = partial(self.search_.with_distances, self.k_, n_jobs=self.n_jobs)
        strangers = search(vectors, groups=(groups, groups[voters]))
        others = search(vectors[singles], groups=(singles, voters))
        self.scales_ = _scales(strangers[1][voters])
        return np.concatenate([self._votes(*strangers), self._votes(*others)], axis=1)

    def __call__(self, X: Array) -> Array:
        return self._votes(*self.search_.with_distances(self.k_, self._vectors(X)))

    def _vectors(self, X: Array) -> Array:
        """Return rows of length 1. A constant coordinate keeps apart those in one direction."""
        vectors = np.full((len(X), self.projection_.shape[1] + 1), 0.5)
        vectors[:, :-1] = (X - self.centre_) @ self.projection_
        return vectors / np.sqrt(np.vecdot(vectors, vectors))[:, None]

    def _votes(self, nearest: Array, squares: Array) -> Array:
        votes, targets = np.zeros((len(nearest), self.targets_.shape[1])), self.targets_
        tags = (
            plain(targets.indptr, np.int64),
            plain(targets.indices, np.int32),
            plain(targets.data, np.float32),
        )
        voters = plain(self.scales_), plain(self.weights_)
        _add_votes(nearest, squares, _scales(squares), *voters, tags, votes)
        return from_estimates(votes[None], softness=0.003)


def _scales(squares: Array) -> Array:
    return np.sqrt(squares[:, :N_FOR_SCALE].sum(axis=1) / N_FOR_SCALE + _TINY)


@kernel
def _add_votes(
    nearest: Array,
    squares: Array,
    own_scales: Array,
    scales: Array,
    weights: Array,
    tags: tuple[Array, ...],
    votes: Array,
) -> None:
    """``tags`` are the parts of the voters' targets as a CSR matrix."""
    starts, labels, values = tags
    shares = np.empty(nearest.shape[1])
    for row, voters in enumerate(nearest):
        for place, voter in enumerate(voters):
            shares[place] = squares[row, place] / (own_scales[row] * scales[voter])
        least, total = shares.min(), 0.0
        for place, voter in enumerate(voters):
            # The last neighbour has almost no say, so it hardly matters how a tie for it is broken.
            margin = squares[row, -1] - squares[row, place] + _TINY**2
            shares[place] = np.exp(SHARPNESS * (least - shares[place])) * margin * weights[voter]
            total += shares[place]
        for place, voter in enumerate(voters):
            for entry in range(starts[voter], starts[voter + 1]):
                votes[row, labels[entry]] += values[entry] * shares[place] / total


def _whitening(centred: Array, seed: int) -> Array:
    """Return a projection that evens out the components by half, to a mean squared length of 1.

    To even them out fully would give noise as much say as signal.
    """
    from sklearn.utils.extmath import randomized_svd

    _, lengths, axes = randomized_svd(centred, N_DIMENSIONS, n_iter=2, random_state=seed)
    variances = lengths**2 / len(centred)
    factors = (variances + 0.1 * centred.var(axis=0).mean() + _TINY) ** -0.25
    return np.ascontiguousarray(axes.T * factors / np.sqrt(variances @ factors**2 + _TINY))
