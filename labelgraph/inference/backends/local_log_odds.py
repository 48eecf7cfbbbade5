"""Each label's local log-odds: those given the labels that are on so far."""

from typing import NamedTuple

import numpy as np

from labelgraph._base.fast_math import softplus_tail
from labelgraph._base.jit import inline, plain, reduction
from labelgraph._base.types import Array
from labelgraph.inference.backends.factor_automata import label_order
from labelgraph.potentials import ClassifierLinks, LogisticLinks, Potentials
from labelgraph.potentials.structure_cache import per_structure

#: These engines hold an L × L matrix of couplings.
MAX_LABELS = 5000
#: The most entries for one row when directed conditionals have to be written out as tables.
MAX_CONDITIONAL_ENTRIES = 2**16


class LocalLogOdds(NamedTuple):
    """The unary scores and pair weights, or the logistic conditionals, as a kernel takes them."""

    order: Array  # (L,)
    #: (L,): at each depth, the first column among the later labels. No column before it is read.
    first_reader: Array
    base: Array  # (n, L): the log-odds while every label is off
    couplings: Array  # (n or 1, L, L): row j is added to the log-odds when label j turns on
    directed: bool


def local_log_odds_of(potentials: Potentials) -> LocalLogOdds:
    """Return the log-odds. Those from classifiers are zeros, for the caller to fill in."""
    conditionals = potentials.links
    base = conditionals.base if isinstance(conditionals, LogisticLinks) else potentials.unary
    couplings = plain(potentials.coupling_matrix())
    return LocalLogOdds(
        *_reading_order(potentials), plain(base), couplings, conditionals is not None
    )


@per_structure
def _reading_order(potentials: Potentials) -> tuple[Array, Array]:
    order = label_order(potentials)
    first_readers = np.minimum.accumulate(np.append(order[1:], len(order))[::-1])[::-1]
    return order.astype(np.uint32), first_readers.astype(np.uint64)


def log_odds_bytes(potentials: Potentials) -> int:
    """Return the memory that one row's log-odds and table entries take."""
    n_labels, per_row = potentials.n_labels, not all(factor.shared for factor in potentials.terms)
    n_entries = sum(factor.values.shape[-1] for factor in potentials.terms) if per_row else 0
    return 8 * (2 * n_labels + n_entries + (n_labels**2 if potentials.weights.ndim == 2 else 0))


def too_many_labels(potentials: Potentials) -> str | None:
    """Object to potentials whose matrix of couplings would be too large."""
    if potentials.n_labels <= MAX_LABELS:
        return None
    return f"{potentials.n_labels} labels are past its limit of {MAX_LABELS}"


def too_many_parents(potentials: Potentials, limit: int = MAX_CONDITIONAL_ENTRIES) -> str | None:
    """Object to directed conditionals whose tables would be too large."""
    if not potentials.links:
        return None
    n_parents = np.bincount(potentials.graph.edge_index[:, 1], minlength=potentials.n_labels)
    if (2.0 ** (n_parents + 1).clip(max=100)).sum() <= limit:
        return None
    return (
        f"it works on tables, and conditionals of up to {n_parents.max()} parents need more "
        f"than its limit of {limit} entries per row"
    )


def asks_classifiers(potentials: Potentials) -> bool:
    """Whether the log-odds come from classifiers, one call per level for all rows together."""
    return isinstance(potentials.links, ClassifierLinks)


@inline
def own_gains(odds: float, directed: bool) -> tuple[float, float]:
    """Return what a label adds to the score if it is off, and if it is on."""
    if not directed:
        return 0.0, odds
    likelier = -softplus_tail(abs(odds))
    return likelier - max(odds, 0.0), likelier + min(odds, 0.0)


@reduction
def upper_bound(
    log_odds: Array, upper_bounds: Array, push: Array, known: Array, label: int
) -> tuple[float, float]:
    """Return what the later labels can gain if a label is off, and if it is on.

    ``upper_bounds`` (L + 1,) stands for the edges between them: a score for each, and a constant.
    """
    off = on = upper_bounds[-1]
    log_odds, upper_bounds = log_odds[label + 1 :], upper_bounds[label + 1 :]
    push, known = push[label + 1 :], known[label + 1 :]
    for later in range(len(log_odds)):
        alone = log_odds[later] + upper_bounds[later]
        pushed, value = alone + push[later], known[later]
        off += alone if value == 1 or (value != 0 and alone > 0.0) else 0.0
        on += pushed if value == 1 or (value != 0 and pushed > 0.0) else 0.0
    return off, on
