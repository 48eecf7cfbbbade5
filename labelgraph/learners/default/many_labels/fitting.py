"""When the default model turns to shortlists, and how it fits the distribution over them."""

import numpy as np

from labelgraph._base.equal_rows import first_equal
from labelgraph._base.types import Array, Matrix
from labelgraph.graph import LabelGraph
from labelgraph.labels.sets import row_keys, set_keys
from labelgraph.learners.default.many_labels.coupled import N_COUPLED, CoupledField
from labelgraph.learners.default.many_labels.nested import NestedField
from labelgraph.learners.default.many_labels.pair_counts import PairCounts
from labelgraph.learners.default.many_labels.tail_rates import tail_log_odds
from labelgraph.learners.default.shortlist.shortlister import HeldOutShortlists
from labelgraph.preprocessing.table_encoder import holds_text

#: Shortlists take over beyond so many labels, for texts or if there are also so many rows × labels.
MANY_LABELS, MANY_CELLS = 1000, 20_000_000
#: The CRF is fitted to at most this many held-out rows.
FITTED_ROWS = 6000

ShortlistField = CoupledField | NestedField


def needs_shortlist(X: Matrix, Y: Matrix, has_taxonomy: bool) -> bool:
    """Whether a job is better served by shortlists than by scoring every label in every row."""
    n_rows, n_labels = Y.shape
    if n_labels <= MANY_LABELS:
        return False
    if max(n_rows, n_labels) * n_labels > MANY_CELLS:  # the dense CRF also looks at all pairs
        return True
    # Only on texts with a few tags each is a shortlist as accurate, and not merely quicker.
    return not has_taxonomy and (Y == 1).sum() <= N_COUPLED * n_rows and holds_text(X)


def fit_field(
    held_out: HeldOutShortlists,
    X: Matrix,
    Y: Matrix,
    weights: Array | None,
    groups: Array | None,
    structure: tuple[tuple[object, ...], LabelGraph | None, bool],
    seed: int,
) -> ShortlistField:
    """Fit to held-out shortlists. ``structure`` is the labels, any taxonomy, whether to couple."""
    labels, taxonomy, is_coupled = structure
    # A row must be able to take its own pairs out of the counts, so its copies count once.
    kinds = np.column_stack([first_equal(X) if groups is None else groups, set_keys(Y)])
    used = np.arange(len(kinds)) if weights is None else np.flatnonzero(weights)
    counted = (Y == 1)[used[np.unique(row_keys(kinds[used]), return_index=True)[1]]]
    counts = PairCounts.of(counted, labels, is_coupled and taxonomy is None)
    rows, columns, log_odds, shares = held_out
    tail = tail_log_odds(counts.of_labels, columns, Y[rows], shares)
    if taxonomy is not None:
        return NestedField.of(taxonomy, tail)
    field = CoupledField.independent(counts, tail)
    some = np.random.default_rng(seed).permutation(np.flatnonzero(shares))[:FITTED_ROWS]
    sample = columns[some], log_odds[some], Y[rows[some]], shares[some] / shares[some].mean()
    return field.fitted(*sample, seed) if is_coupled else field
