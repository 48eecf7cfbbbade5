"""How pairs of labels depend on each other given x, read from potentials."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.special import ndtri

from labelgraph._base.types import Array
from labelgraph.graph import LabelGraph
from labelgraph.inference.matching import competition_only
from labelgraph.inference.odds_ratios import (
    LEAST_ROWS,
    choose_pool,
    evenly_spaced,
    pooled_log_odds_ratios,
    standard_errors,
)
from labelgraph.inference.posterior import infer
from labelgraph.potentials import Count, Listed, LogisticLinks, Mixture, Potentials
from labelgraph.potentials.constraints import implication

if TYPE_CHECKING:
    import pandas as pd

#: The nominal probability of taking any pair at all for dependent, if none is.
LEVEL = 0.05
LEAST_TESTS = 300
#: Among fewer labels, what all pairs share cannot be told from what one pair has.
LEAST_LABELS = 4


class Couplings(NamedTuple):
    """The columns of ``model.couplings()``, for P pairs of labels."""

    pairs: Array  # (P, 2)
    weights: Array
    residuals: Array
    errors: Array
    shared: float
    measure: str

    def table(self, labels: tuple[object, ...]) -> "pd.DataFrame":
        """Return the table, strongest first."""
        import pandas as pd

        names = np.fromiter(labels, object, len(labels))[self.pairs]
        columns = {
            "source": names[:, 0],
            "target": names[:, 1],
            "weight": self.weights,
            "sign": np.array(["repels", "none", "attracts"])[np.sign(self.weights).astype(int) + 1],
            "strength": np.abs(self.weights),
            "residual": self.residuals,
            "standard_error": self.errors,
        }
        table = pd.DataFrame(columns).infer_objects()
        table.attrs.update(measure=self.measure, shared=self.shared)
        return table.sort_values("strength", ascending=False, kind="stable", ignore_index=True)

    def take(self, kept: Array | slice) -> "Couplings":
        """Return the same for some of the pairs."""
        pairs, weights, residuals, errors = (each[kept] for each in self[:4])
        return Couplings(pairs, weights, residuals, errors, self.shared, self.measure)


def beyond_noise(residuals: Array, errors: Array, n_labels: int) -> Array:
    """Return which residuals are significant, by Bonferroni's bound.

    Among many labels most pairs are too rare to test. So the bound is over the given pairs, but at
    least ``LEAST_TESTS`` where there are as many.
    """
    n_tests = min(max(len(residuals), LEAST_TESTS), max(n_labels * (n_labels - 1) // 2, 1))
    return np.abs(residuals) > -ndtri(LEVEL / (2 * n_tests)) * errors


def measure_couplings(graph: LabelGraph, potentials: Potentials, weights: Array) -> Couplings:
    """Return the graph's edges, and after them any other pairs that are beyond noise.

    The potentials are those of training rows, each of which stands for (n,) ``weights`` of them.
    """
    edges, n_labels, measure = graph.edge_index, graph.n_labels, edge_measure(potentials)
    if not len(edges) and not _has_listed_sets(potentials):
        return Couplings(edges, np.empty(0), np.empty(0), np.empty(0), 0.0, "weight")
    if len(edges) and _are_implications(edges, potentials):
        infinite = np.full(len(edges), np.inf)  # a child is never on without its parent
        return Couplings(edges, infinite, infinite, np.zeros(len(edges)), 0.0, measure)
    if not infer(potentials.take(slice(1))).is_exact("marginals"):
        rows = evenly_spaced(potentials.n_rows, 2 * LEAST_ROWS)
        potentials = potentials.take(rows)
        weights = weights[rows] * weights.sum() / weights[rows].sum()
    marginals = infer(potentials).marginals()
    if measure == "weight":
        pairs, total = edges, edge_weights(edges, potentials)
        own = total
    else:
        pairs = _edges_first(edges, n_labels)
        total, own = (each[*pairs.T] for each in _odds_ratios(potentials, marginals, weights))
    # A weight that all pairs have is a factor on the number of labels in all but name.
    shared, zeros = 0.0, np.zeros(len(pairs))
    if n_labels >= LEAST_LABELS and 2 * len(pairs) >= n_labels * (n_labels - 1):
        information = standard_errors(pairs, marginals, weights, zeros, zeros) ** -2
        own = own - np.clip(0.0, *_quantiles(own, information, [1 / 3, 2 / 3]))
        shared = float(_quantiles(total - own, information, [0.5])[0])
    errors = standard_errors(pairs, marginals, weights, total - own, total)
    kept = (np.arange(len(pairs)) < len(edges)) | beyond_noise(own, errors, n_labels)
    return Couplings(pairs, total, own, errors, shared, measure).take(kept)


def _odds_ratios(potentials: Potentials, marginals: Array, weights: Array) -> tuple[Array, Array]:
    """Return the (L, L) log odds ratios, and the part that the number of labels does not explain.

    That part is the weight in the model's own CRF, if it has one, plus whatever the rest of the
    model adds to the odds ratio. Any other model is set beside a CRF with no edges.
    """
    pool = choose_pool(potentials, weights)
    total = pooled_log_odds_ratios(potentials, pool)
    if potentials.n_labels < LEAST_LABELS:
        return total, total
    crf = potentials.parts[1] if _has_listed_sets(potentials) else potentials
    if not _is_pairwise(crf) or not all(isinstance(factor, Count) for factor in crf.terms):
        crf = competition_only(potentials, marginals, weights)
    added = 0.0 if crf is potentials else total - pooled_log_odds_ratios(crf, pool)
    return total, crf.coupling_matrix()[0] + added


def _quantiles(values: Array, weights: Array, shares: list[float]) -> Array:
    return np.quantile(values, shares, weights=weights, method="inverted_cdf")


def _edges_first(edges: Array, n_labels: int) -> Array:
    """Return the edges, and then all other pairs."""
    is_other = np.triu(np.ones((n_labels, n_labels), bool), 1)
    is_other[*np.sort(edges, axis=1).T] = False
    return np.vstack([edges, np.argwhere(is_other)])


def edge_measure(potentials: Potentials) -> str:
    """Say what ``edge_weights`` gives: ``"weight"``, or an exact or approximate log odds ratio."""
    if _has_edge_weights(potentials):
        return "weight"
    edges = potentials.graph.edge_index
    if len(edges) and _are_implications(edges, potentials):
        return "log odds ratio"
    is_exact = infer(potentials.take(slice(1))).is_exact("pair_marginals")
    return "log odds ratio" if is_exact else "approximate log odds ratio"


def _has_listed_sets(potentials: Potentials) -> bool:
    """Whether the potentials mix a CRF with a list of sets, which joins all pairs of labels."""
    members = potentials.parts[1:]
    return len(members) == 2 and any(isinstance(factor, Listed) for factor in members[1].terms)


def _is_pairwise(potentials: Potentials) -> bool:
    """Whether every edge has one weight, which all rows share."""
    is_shared = potentials.weights.ndim == 1 or potentials.n_rows == 1
    is_plain = not potentials.links and not isinstance(potentials, Mixture)
    return is_plain and is_shared and np.array_equal(potentials.pairs, potentials.graph.edge_index)


def _has_edge_weights(potentials: Potentials) -> bool:
    """Whether the potentials hold one weight for each edge, which says all about that edge."""
    if potentials.links:
        return type(potentials.links) is LogisticLinks or not len(potentials.graph.edge_index)
    return _is_pairwise(potentials) and not potentials.without_constraints().terms


def edge_weights(edges: Array, potentials: Potentials) -> Array:
    """Return a signed log-odds for each of (E, 2) edges."""
    if not len(edges):
        return np.empty(0)
    if not _has_edge_weights(potentials):
        if _are_implications(edges, potentials):
            return np.full(len(edges), np.inf)
        pool = choose_pool(potentials, np.ones(potentials.n_rows))
        return pooled_log_odds_ratios(potentials, pool)[*edges.T]
    if isinstance(potentials.links, LogisticLinks):
        return potentials.links.weights[*edges.T]
    return potentials.weights.ravel()


def _are_implications(edges: Array, potentials: Potentials) -> bool:
    """Whether one end of each edge implies the other, as in a taxonomy."""
    implied = set(map(implication, potentials.constraints))
    return all((a, b) in implied or (b, a) in implied for a, b in edges.tolist())
