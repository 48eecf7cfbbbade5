"""The log odds ratio of two labels given x, pooled over rows, and how much the rows say of it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from labelgraph._base.types import Array
from labelgraph.inference.auto import cheapest_exact
from labelgraph.inference.chunks import row_chunks
from labelgraph.inference.derived.conditioning import with_evidence
from labelgraph.inference.posterior import infer
from labelgraph.potentials import Mixture, Potentials

#: The nanoseconds of inference that pooling may take. Past that, it takes a sample of the rows, ...
BUDGET = 1e9
#: ... of at least this many for all labels, or between these numbers for each label.
LEAST_ROWS, ROWS_PER_LABEL = 200, (24, 100)
#: A pair that is never on together has this log odds ratio, negated.
LARGEST = 12.0


class Pool(NamedTuple):
    """The rows whose 2 × 2 tables are pooled. With ``labels``, each row serves one label."""

    rows: Array
    weights: Array
    labels: Array | None = None


def choose_pool(potentials: Potentials, weights: Array) -> Pool:
    """Return all rows if that is affordable, and otherwise a weighted sample.

    A sample that all labels share would miss the few rows in which a rare label is in doubt. So
    where evidence is cheap, each label gets rows in proportion to its variance in them.
    """
    members = potentials.members if isinstance(potentials, Mixture) else (potentials,)
    costs, engines = zip(*(cheapest_exact(each, "marginals") for each in members), strict=True)
    count = int(BUDGET / (sum(costs) * potentials.n_labels + 1))
    if count >= potentials.n_rows or not all(engines) or any(each.links for each in members):
        rows = evenly_spaced(potentials.n_rows, max(count, LEAST_ROWS))
        return Pool(rows, weights[rows])
    count, marginals = np.clip(count, *ROWS_PER_LABEL), infer(potentials).marginals()
    variances = (marginals * (1 - marginals)).clip(1e-12)
    reach = np.cumsum(weights[:, None] * variances, axis=0)
    draws = np.diff(np.floor(count * reach / reach[-1] + 0.5), axis=0, prepend=0)
    rows, labels = np.nonzero(draws)
    return Pool(rows, (draws * reach[-1] / (count * variances))[rows, labels], labels)


def evenly_spaced(n_rows: int, most: int) -> Array:
    """Return the numbers of up to ``most`` rows."""
    return np.linspace(0, n_rows, min(most, n_rows), endpoint=False).astype(np.intp)


def pooled_log_odds_ratios(potentials: Potentials, pool: Pool) -> Array:
    """Return (L, L), by pooling each row's 2 × 2 table as Mantel and Haenszel (1959) do."""
    n_labels = potentials.n_labels
    # The start keeps a pair at zero if it never varies, or never does in the samples.
    is_exact = infer(potentials.take(slice(1))).is_exact("pair_marginals")
    alike, unlike = np.full((2, n_labels, n_labels), 1e-12 if is_exact else 1e-4)
    for labels, weights, both, second in _tables(potentials, pool):
        places = np.arange(len(labels))
        first = second[places, labels, None]
        by_label = sparse.csr_array((weights, (labels, places)), (n_labels, len(labels)))
        alike += by_label @ (both * (1 - first - second + both)).clip(0)
        unlike += by_label @ ((first - both) * (second - both)).clip(0)
    return np.log((alike + alike.T) / (unlike + unlike.T)).clip(-LARGEST, LARGEST)


def _tables(potentials: Potentials, pool: Pool) -> Iterator[tuple[Array, Array, Array, Array]]:
    """Yield (m,) labels and weights, and the (m, L) P(it and another are on) and marginals."""
    n_labels = potentials.n_labels
    if pool.labels is None:
        for part in row_chunks(len(pool.rows), 32 * n_labels**2):
            pairs = infer(potentials.take(pool.rows[part])).pair_marginals()
            marginals = pairs.diagonal(axis1=1, axis2=2).repeat(n_labels, axis=0)
            labels, weights = np.tile(np.arange(n_labels), len(pairs)), pool.weights[part]
            yield labels, weights.repeat(n_labels), pairs.reshape(-1, n_labels), marginals
        return
    marginals = infer(potentials).marginals()
    possible = np.flatnonzero(marginals[pool.rows, pool.labels] > 0)
    for part in row_chunks(len(possible), 8 * (4 * n_labels + potentials.row_size)):
        rows, weights, labels = (each[possible[part]] for each in pool)  # type: ignore[index]
        evidence = potentials.known_labels()[rows]
        evidence[np.arange(len(rows)), labels] = 1
        given = infer(with_evidence(potentials, rows, evidence)).marginals()
        yield labels, weights, marginals[rows, labels, None] * given, marginals[rows]


def standard_errors(
    pairs: Array, marginals: Array, weights: Array, null: Array, fitted: Array
) -> Array:
    """Return the (P,) standard errors of ``fitted - null``, which are log odds ratios of pairs.

    ``weights`` (n,) say for how many training rows each row of the (n, L) marginals stands. The
    Fisher information is averaged along the way between the two values, so that the difference
    over its error is the root of the likelihood ratio test. The information at either end alone
    would let two rare labels that met once pass, or fail two that always meet.
    """
    variances = marginals * (1 - marginals)
    weighted, (first, second) = weights[:, None] * variances, pairs.T
    # One table stands for all rows: that of the probabilities in the rows that say the most.
    independent = (weighted.T @ variances)[first, second].clip(1e-300)
    means = (weighted * marginals).T @ variances
    p, q = (
        (means[ends] / independent).clip(1e-9, 1 - 1e-9)
        for ends in ((first, second), (second, first))
    )
    information = np.zeros(len(pairs))
    nodes, shares = np.polynomial.legendre.leggauss(8)
    for step, share in zip((nodes + 1) / 2, shares, strict=True):
        ratio = np.exp((null + step * (fitted - null)).clip(-LARGEST, LARGEST))
        middle = 1 + (ratio - 1) * (p + q)  # the table with these margins (Plackett 1965)
        root = np.sqrt((middle**2 - 4 * ratio * (ratio - 1) * p * q).clip(0))
        both = 2 * ratio * p * q / (middle + root)
        cells = np.array([both, p - both, q - both, 1 - p - q + both]).clip(1e-30)
        information += share * step / (1 / cells).sum(axis=0)
    return (information * independent / (p * (1 - p) * q * (1 - q))).clip(1e-12) ** -0.5
