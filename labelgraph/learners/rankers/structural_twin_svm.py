"""The twin support vector machine with neighbour weights and cluster structure."""

from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_scalar

from labelgraph._base.parameters import check_real
from labelgraph._base.types import Array, Matrix
from labelgraph.decisions import Decision
from labelgraph.inference import Engine
from labelgraph.learners._core.neighbourhood import check_search_rows
from labelgraph.learners.rankers._base import ThresholdRule
from labelgraph.learners.rankers._twin_qp import Pull
from labelgraph.learners.rankers.twin_svm import MLTSVM
from labelgraph.solvers.kernel_functions import directions, squared_distances
from labelgraph.solvers.neighbours.search import nearest_neighbours

METRICS = ("auto", "euclidean", "cosine")
#: Ward's method takes quadratic time and memory, so it sees at most this many of a label's rows.
MAX_CLUSTERED = 250


class StructuralTwinSVM(MLTSVM):
    """A twin SVM that heeds the density and the clusters of each label's rows (reconstructed).

    For each label it minimises ½·Σ_i d_i·(w·x_i + b)² + ½·c_structure·wᵀΣw + ½·ridge·‖u‖² + c·Σξ.
    d_i is positive row i's degree in the positives' k-nearest-neighbour graph, over the mean
    degree. Σ is the sum of the covariance matrices of the positives' Ward clusters. Only negative
    rows that are among the k nearest negatives of some positive row have a margin to keep.
    Neighbours and clusters are found among the (scaled) features, whatever the kernel. Where a
    label has over 250 rows, 250 of them are clustered, and the others join the nearest mean.

    Parameters
    ----------
    k : int, default=5
        The number of neighbours; all of them, where a label has fewer rows. With k past the number
        of rows and ``c_structure=0`` this is ``MLTSVM``.
    n_clusters : int, default=3
        The most clusters that a label's rows are split into.
    c_structure : float, default=1.0
        The price of the scores' variance inside the clusters.
    metric : {"auto", "euclidean", "cosine"}, default="auto"
        The distance behind neighbours and clusters. ``"auto"`` is the cosine if three quarters of
        X is zero: in such rows the shortest few are the Euclidean neighbours of nearly all.
    c : float, default=0.5
    ridge : float, default=3.0
        See ``MLTSVM``.
    threshold : str, float or TopLabels, default="per_label"
        See ``MLTSVM``. Few rows push a rare label's plane, so it needs its own threshold.
    kernel, gamma, degree, coef0, scale, tol, max_iter
        See ``SupportVectorRanker``, which also lists the fitted attributes.
    engine, decision, constraints, n_jobs, random_state
        See ``LabelGraphEstimator``.
    verbose : bool, default=False
        Show a progress bar.

    References
    ----------
    Hanifelou, Adibi, Monadjemi and Karshenas (2018), KNN-based multi-label twin support vector
    machine with priority of labels. The formulas are reconstructed from descriptions of it.

    Examples
    --------
    >>> from labelgraph import StructuralTwinSVM
    >>> X, Y = [[0], [1], [2], [3]], [[0, 1], [0, 1], [1, 0], [1, 0]]
    >>> StructuralTwinSVM(k=1).fit(X, Y).predict([[0.5], [2.5]]).tolist()
    [[0, 1], [1, 0]]
    """

    def __init__(
        self,
        *,
        k: int = 5,
        n_clusters: int = 3,
        c_structure: float = 1.0,
        metric: str = "auto",
        c: float = 0.5,
        ridge: float = 3.0,
        kernel: str = "linear",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 1.0,
        scale: bool = True,
        threshold: ThresholdRule = "per_label",
        tol: float = 1e-3,
        max_iter: int = 1000,
        engine: str | Engine = "auto",
        decision: Decision = "own",
        constraints: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        super().__init__(
            c=c,
            ridge=ridge,
            kernel=kernel,
            gamma=gamma,
            degree=degree,
            coef0=coef0,
            scale=scale,
            threshold=threshold,
            tol=tol,
            max_iter=max_iter,
            engine=engine,
            decision=decision,
            constraints=constraints,
            n_jobs=n_jobs,
            random_state=random_state,
            verbose=verbose,
        )
        self.k = k
        self.n_clusters = n_clusters
        self.c_structure = c_structure
        self.metric = metric

    def _check_parameters(self, X: Matrix, Y: Array) -> None:
        check_scalar(self.k, "k", Integral, min_val=1)
        check_scalar(self.n_clusters, "n_clusters", Integral, min_val=1)
        check_real(self.c_structure, "c_structure", zero=True)
        if self.metric not in METRICS:
            raise ValueError(f"metric must be one of {METRICS}; got {self.metric!r}.")
        super()._check_parameters(X, Y)

    def _check_size(self, X: Matrix, Y: Array) -> None:
        super()._check_size(X, Y)
        check_search_rows(len(Y))

    def _positions(self, X: Matrix) -> Matrix:
        mostly_zero = 4 * (X != 0).sum() <= X.shape[0] * X.shape[1]
        by_angle = self.metric == "cosine" or (self.metric == "auto" and mostly_zero)
        return directions(X) if by_angle else X

    def _structure(self, X: Matrix, positives: Array, negatives: Array) -> tuple[Pull, Array]:
        H = X[positives]
        if self.k < len(negatives):
            negatives = negatives[np.unique(nearest_neighbours(X[negatives], self.k, H))]
        clusters = _ward_clusters(H, self.n_clusters if self.c_structure else 1)
        # A cluster of m rows has the covariance Hᵀ(I/m - 11ᵀ/m²)H.
        sizes = np.bincount(clusters)
        groups = (clusters[:, None] == np.arange(len(sizes))) * np.sqrt(self.c_structure) / sizes
        return Pull(_degrees(H, self.k) + self.c_structure / sizes[clusters], groups), negatives


def _degrees(X: Matrix, k: int) -> Array:
    """Return the rows' degrees in their undirected k-nearest-neighbour graph, with a mean of 1."""
    n_rows = X.shape[0]
    if k >= n_rows - 1:
        return np.ones(n_rows)
    arcs = np.ones(n_rows * k), nearest_neighbours(X, k).ravel(), k * np.arange(n_rows + 1)
    graph = sparse.csr_array(arcs, shape=(n_rows, n_rows))
    degrees = np.diff((graph + graph.T).indptr)
    return degrees / degrees.mean()


def _ward_clusters(X: Matrix, n_clusters: int) -> Array:
    """Return each row's cluster, numbered from 0."""
    n_rows = X.shape[0]
    if min(n_clusters, n_rows) == 1:
        return np.zeros(n_rows, np.intp)
    from scipy.cluster.hierarchy import fcluster, ward
    from scipy.spatial.distance import squareform

    n_sampled = min(n_rows, MAX_CLUSTERED)
    sampled = np.arange(n_sampled) * n_rows // n_sampled
    sample = X[sampled]
    tree = ward(np.sqrt(squareform(squared_distances(sample, sample), checks=False)))
    found = fcluster(tree, n_clusters, "maxclust") - 1
    if n_sampled == n_rows:
        return found
    means = sparse.csr_array((1 / np.bincount(found)[found], (found, np.arange(n_sampled))))
    clusters = squared_distances(X, means @ sample).argmin(axis=1)
    clusters[sampled] = found
    return clusters
