"""What an edge between two labels would gain, beyond the competition that all labels share.

Each pair gets a likelihood for its weight. How often weights of each size occur is learned from
all pairs together (empirical Bayes; Efron 2010, Large-scale inference). So weak edges are taken
where weak dependence is common, and not where they would be noise.
"""

import numpy as np
from scipy import sparse
from scipy.special import expit

from labelgraph._base.types import Array
from labelgraph.inference.backends.enumeration import normalise
from labelgraph.potentials import UNKNOWN, Potentials

#: The weights that a pair may have.
GRID = np.array([-5, -3, -2, -1.4, -0.9, -0.5, 0, 0.5, 0.9, 1.4, 2, 2.7, 3.5, 4.5, 6, 8])
#: The most pairs from which the prior is learned, and its steps of expectation maximisation.
PRIOR_PAIRS, N_STEPS = 10_000, 60
#: The prior counts this many further pairs as independent, and this many for each other weight.
NULL_PAIRS, OTHER_PAIRS = 5, 0.1
#: Pairs get a prior of their own between each two of these expected counts.
STRATA = 0.05, 0.3, 1.5
#: The counts understate a large weight, so its prior variance is this many times their estimate.
WIDENING = 2.0


def candidate_edges(
    crf: Potentials, Y: Array, weights: Array, probabilities: Array, least_gain: float
) -> tuple[Array, Array]:
    """Return the (P, 2) pairs worth an edge, best first, and prior variances for their weights.

    Each is judged beside the CRF's other edges. It must be expected to add ``least_gain`` to the
    log-likelihood of as many new rows. ``probabilities`` are those of each label alone.
    """
    observed, expected = _meetings(crf, Y, weights, probabilities)
    pairs = np.column_stack(np.triu_indices(Y.shape[1], 1))
    observed, expected = observed[*pairs.T], expected[*pairs.T]
    gains, variances = np.zeros((2, len(pairs)))
    strata = np.digitize(expected, STRATA)
    # Most pairs hardly met and could hardly have met, and so can gain nothing.
    is_telling = (expected > least_gain / 10) | (observed > 1)
    for stratum in range(len(STRATA) + 1):
        alike = np.flatnonzero(strata == stratum)
        some, told = alike[:: len(alike) // PRIOR_PAIRS + 1], alike[is_telling[alike]]
        log_prior = _fit_prior(_log_likelihoods(observed[some], expected[some]))
        posterior = normalise(_log_likelihoods(observed[told], expected[told]) + log_prior)[0]
        ratios = posterior @ np.exp(GRID)
        gains[told] = expected[told] * (ratios * np.log(ratios) - ratios + 1)
        variances[told] = WIDENING * posterior @ GRID**2
    kept = np.flatnonzero(gains > least_gain)
    kept = kept[np.argsort(-gains[kept], kind="stable")]
    return pairs[kept], variances[kept]


def _meetings(
    crf: Potentials, Y: Array, weights: Array, probabilities: Array
) -> tuple[Array, Array]:
    """Return (L, L) effective counts of how often two labels meet, and would without an edge.

    Their difference is the score of the pseudo-likelihood for an edge, and the second is its
    information. Each label is predicted from the other labels in its row, so the test sees only
    what the factor on their number and the other edges leave.
    """
    known = Y != UNKNOWN
    filled, couplings = np.where(known, Y, probabilities), crf.coupling_matrix()[0]
    log_odds = crf.unary + filled @ sparse.csr_array(couplings)
    for factor in crf.terms:
        steps = np.append(np.diff(factor.values), 0.0)
        others = filled.sum(axis=1, keepdims=True) - filled
        log_odds = log_odds + np.interp(others, np.arange(len(steps)), steps)
    given, counted = expit(log_odds), known * weights[:, None]
    offsets = (filled - probabilities).astype(np.float32)
    scores = offsets.T @ (counted * (Y - given)).astype(np.float32)
    information = (offsets**2).T @ (counted * given * (1 - given)).astype(np.float32)
    expected = (information + information.T) / 2
    return (expected + (scores + scores.T) / 2).clip(0), expected * np.exp(-couplings)


def _log_likelihoods(observed: Array, expected: Array) -> Array:
    """Return (P, weights), taking each count for a Poisson one."""
    return np.outer(observed, GRID) - np.outer(expected, np.expm1(GRID))


def _fit_prior(log_likelihoods: Array) -> Array:
    """Return the logarithm of the share of pairs that have each weight."""
    likelihoods, start = normalise(log_likelihoods)[0], NULL_PAIRS * (GRID == 0) + OTHER_PAIRS
    prior = start / start.sum()
    for _ in range(N_STEPS):
        counts = prior * (1 / (likelihoods @ prior) @ likelihoods) + start
        prior = counts / counts.sum()
    return np.log(prior)
