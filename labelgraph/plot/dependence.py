"""Which labels occur together, and which of those still depend on each other given x."""

from collections.abc import Hashable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import squareform
from scipy.special import ndtri
from sklearn.utils import _safe_indexing, check_consistent_length, check_scalar

from labelgraph._base.types import Array, Matrix
from labelgraph.evaluation.metrics.alignment import read_truth
from labelgraph.evaluation.unwrap import posterior_of
from labelgraph.inference import Posterior
from labelgraph.labels.pair_statistics import cooccurrence
from labelgraph.potentials import UNKNOWN

#: The nominal probability of marking any pair at all as dependent, if none is.
LEVEL = 0.05
_MOST_LABELS_EXACTLY = 16
_SAMPLES_PER_ROW = 32
_BATCHES = 64


@dataclass(frozen=True, eq=False)
class Dependence:
    """Correlations between K labels, which are in clustered order.

    Each array is (K, K), with NaN on the diagonal and for a label that never varies. Those from
    ``expected`` on are ``None`` without a model.

    Attributes
    ----------
    labels : list of K names
    n_labels, n_rows : int
        How many labels there are in all, and how many rows were used.
    observed : array
        The correlation of two columns of Y.
    associated : bool array
        Whether that is significant.
    expected : array
        The same correlation, were the label sets of these rows drawn from the model.
    residual : array
        The correlation of y − P(y | x): what the features leave unexplained.
    dependent : bool array
        Whether that is significant.
    approximate : tuple of str
        Which of ``"expected"`` and ``"residual"`` rest on approximate inference.

    References
    ----------
    Bennett (1962), Probability inequalities for the sum of independent random variables.
    """

    labels: list[Hashable]
    n_labels: int
    n_rows: int
    observed: Array
    associated: Array
    expected: Array | None = None
    residual: Array | None = None
    dependent: Array | None = None
    approximate: tuple[str, ...] = ()


def dependence(
    Y: Matrix, model: Any = None, X: Matrix = None, max_labels: int = 30, max_rows: int = 2000
) -> Dependence:
    """Return the numbers behind :func:`labelgraph.plot.cooccurrence`, which has the parameters.

    Examples
    --------
    >>> print(dependence([[1, 1], [1, 0], [0, 0], [0, 0]]).observed[0, 1].round(3))
    0.577
    """
    check_scalar(max_labels, "max_labels", Integral, min_val=2)
    check_scalar(max_rows, "max_rows", Integral, min_val=2)
    if (model is None) != (X is None):
        raise ValueError("Give both model and X, or neither.")
    posterior = None
    if model is None:
        truth, names = read_truth(Y)
    else:
        n_rows = X.shape[0] if hasattr(X, "shape") else len(X)
        rows = np.sort(np.random.default_rng(0).permutation(n_rows)[:max_rows])
        posterior = posterior_of(model, _safe_indexing(X, rows))
        truth, names = read_truth(Y, posterior.potentials.graph.labels)
        check_consistent_length(X, truth)
        truth = truth[rows]

    statistics = cooccurrence(truth == 1, labels=names)
    n_labels = len(statistics.labels)
    columns = in_strongest_pairs(statistics.mutual_information, max_labels)
    known = truth[:, columns] != UNKNOWN
    shares = (truth[:, columns] == 1).sum(axis=0) / known.sum(axis=0).clip(1)
    observed, associated = _correlations(truth[:, columns], shares, n_labels)
    order = _clustered(observed)
    columns, square = columns[order], np.ix_(order, order)
    labels = [statistics.labels[column] for column in columns]
    seen = labels, n_labels, len(truth), observed[square], associated[square]
    if posterior is None:
        return Dependence(*seen)

    marginals = posterior.marginals()[:, columns]
    residual, dependent = _correlations(truth[:, columns], marginals, n_labels)
    residual[np.isnan(observed[square])] = np.nan
    both, is_exact = _expected_pairs(posterior, columns, marginals)
    covariance = both - np.outer(both.diagonal(), both.diagonal())
    expected = _ratio(covariance, np.outer(covariance.diagonal(), covariance.diagonal()))
    exact = {"expected": is_exact, "residual": posterior.is_exact("marginals")}
    approximate = tuple(name for name in exact if not exact[name])
    return Dependence(*seen, expected, residual, dependent & ~np.isnan(residual), approximate)


def in_strongest_pairs(strengths: Array, count: int) -> Array:
    """Return, in column order, the labels whose strongest pair in (L, L) is strongest."""
    apart = np.where(np.eye(len(strengths), dtype=bool), 0, np.maximum(strengths, strengths.T))
    return np.sort(np.argsort(-apart.max(axis=1), kind="stable")[:count])


def _correlations(truth: Array, probabilities: Array, n_labels: int) -> tuple[Array, Array]:
    """Return the correlations of what the probabilities miss, and which are significant."""
    known = (truth != UNKNOWN).astype(float)
    errors, variances = known * (truth - probabilities), known * probabilities * (1 - probabilities)
    products, squares = errors.T @ errors, errors**2
    spread = squares.T @ known
    # The products' variance under independence; the last two guard against overconfidence.
    mixed = squares.T @ variances
    unpaired = spread * spread.T / (known.T @ known).clip(1)
    noise = np.max([variances.T @ variances, mixed, mixed.T, unpaired], axis=0).clip(1e-12)
    # Bennett's tail, not the normal one, by which two rare labels that meet once would pass.
    surprise = (noise + np.abs(products)) * np.log1p(np.abs(products) / noise) - np.abs(products)
    critical = ndtri(LEVEL / max(n_labels * (n_labels - 1), 2))  # two-sided, by Bonferroni
    correlations = _ratio(products, spread * spread.T)
    return correlations, (2 * surprise > critical**2) & ~np.isnan(correlations)


def _ratio(values: Array, variances: Array) -> Array:
    ratio = values / np.sqrt(np.where(variances > 0, variances, np.nan))
    np.fill_diagonal(ratio, np.nan)
    return ratio


def _clustered(correlations: Array) -> Array:
    if len(correlations) < 3:
        return np.arange(len(correlations))
    distances = squareform(1 - np.nan_to_num(correlations).clip(-1, 1), checks=False)
    return leaves_list(linkage(distances, "average", optimal_ordering=True))


def _expected_pairs(posterior: Posterior, columns: Array, marginals: Array) -> tuple[Array, bool]:
    """Return the mean over rows of P(both labels are on | x), and whether it is exact."""
    potentials, n_rows = posterior.potentials, len(marginals)
    if not any(len(part.graph.edge_index) or part.terms for part in potentials.parts):
        both = marginals.T @ marginals
        np.fill_diagonal(both, marginals.sum(axis=0))
        return both / n_rows, posterior.is_exact("marginals")
    if potentials.n_labels <= _MOST_LABELS_EXACTLY and posterior.is_exact("pair_marginals"):
        return posterior.pair_marginals().mean(axis=0)[np.ix_(columns, columns)], True
    both = np.zeros((len(columns), len(columns)))
    # Batches keep the samples of a thousand labels within memory.
    for seed, rows in enumerate(np.array_split(np.arange(n_rows), min(n_rows, _BATCHES))):
        sets = posterior.with_potentials(potentials.take(rows)).sample(_SAMPLES_PER_ROW, seed)
        drawn = sets[..., columns].reshape(-1, len(columns)).astype(float)
        both += drawn.T @ drawn
    return both / (n_rows * _SAMPLES_PER_ROW), False
