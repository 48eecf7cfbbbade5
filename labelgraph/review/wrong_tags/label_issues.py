"""Ranking the rows whose tags are likely to be wrong."""

import warnings
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from labelgraph._base.parallel.dask_backend import refuse_lazy
from labelgraph._base.rows import native
from labelgraph._base.seeds import as_seed
from labelgraph._base.types import Array, Matrix
from labelgraph.evaluation.unwrap import final_estimator
from labelgraph.inference import ApproximationWarning, infer
from labelgraph.labels.matrix import as_sparse_labels
from labelgraph.labels.names import names_of_rows
from labelgraph.labels.sets import largest
from labelgraph.potentials import UNKNOWN
from labelgraph.potentials.shortlist import BLANK
from labelgraph.potentials.taxonomy import implied_labels, label_edges
from labelgraph.review.wrong_tags import rates
from labelgraph.review.wrong_tags.copies import conflicts
from labelgraph.review.wrong_tags.deepest_tags import DeepestTags
from labelgraph.review.wrong_tags.explaining import explain, is_forbidden, nearest_allowed
from labelgraph.review.wrong_tags.held_out import HeldOut, Window, as_estimator
from labelgraph.review.wrong_tags.slips import KINDS, Explanations, Slips, flipped
from labelgraph.splits.inputs import as_columns, group_numbers

MIN_ROWS = 10
#: How many rows show which labels are similar, and how many decoys are planted.
N_SAMPLED = 2000
#: Similar labels are sought among this many of each row's likeliest.
N_LIKELIEST = 8
_NAMES = tuple(dict.fromkeys(KINDS))


def find_label_issues(
    X: Matrix, Y: Any, model: Any = None, *, groups: Any = None, random_state: Any = 0
) -> pd.DataFrame:
    """Rank the rows by how likely their tags are to be wrong, and suggest a correction for each.

    A row is suspect if a set that is one slip away is far likelier than its own, given its
    features and its other labels, under a model that did not see it. A slip leaves out a tag, adds
    one, does both, or swaps a tag for a similar one. How often each happens is learned from Y.
    A tag is replaced only if it also looks false beside the new one; otherwise both are kept.
    If the model has a ``hierarchy``, a slip moves a label together with its ancestors.
    Copies of a row that carry different tags are also weighed against each other.

    Parameters
    ----------
    X : array, sparse matrix or DataFrame of shape (n, d), or n texts
    Y : array, sparse matrix or DataFrame of shape (n, L), or n lists of label names
        NaN is unknown, if the model takes it. Such a cell is never corrected, and is summed out by
        sampling.
    model : estimator, "logits" or "probabilities", optional
        Any labelgraph estimator, also in a pipeline; copies of it are fitted. The default,
        ``LabelGraphClassifier()``, is fitted once, and any other on five folds. A row that breaks
        the model's constraints has the score 1. With ``"logits"`` or ``"probabilities"``, X is
        another model's (n, L) scores of rows that it was not trained on.
    groups : array of shape (n,), optional
        Rows that are held out together, such as a patient's visits.
    random_state : int, RandomState or None, default=0
        The seed of the folds, the decoys and the default model.

    Returns
    -------
    DataFrame with n lines, most suspect first
        ``row`` is the position in X, and ``score`` the estimated probability that its tags are
        wrong. ``given``, ``add`` and ``remove`` are lists of labels. ``conflicts_with`` is the
        position of a copy with other tags, or missing. ``attrs["n_wrong"]`` is the sum of the
        scores, and ``attrs["slip_rates"]`` the share of the labelled rows with each kind of slip:
        "missing", "extra", "both" and "swapped".

    References
    ----------
    Northcutt, Jiang and Chuang (2021), Confident learning. Blanchard, Lee and Scott (2010),
    Semi-supervised novelty detection.

    Examples
    --------
    >>> from labelgraph import find_label_issues
    >>> texts = [f"{word} {n}" for word in ("red rose", "blue sea", "red sea") for n in range(20)]
    >>> tags = [["red"]] * 20 + [["sea"]] * 20 + [["red", "sea"]] * 20
    >>> tags[7] = ["sea"]
    >>> find_label_issues(texts, tags)[["row", "add", "remove"]].head(1)
       row    add remove
    0    7  [red]  [sea]
    """
    refuse_lazy(X=X, Y=Y, groups=groups)
    X, Y, names = _read(X, Y)
    seed, numbers = (
        as_seed(random_state),
        None if groups is None else group_numbers(groups, Y.shape[0]),
    )
    model = as_estimator(model, Y.shape[1], seed)
    # An ancestor that a row does not list is implied, not missing.
    hierarchy = getattr(final_estimator(model), "hierarchy", None)
    Y = implied_labels(hierarchy, tuple(names), Y)
    held_out = HeldOut.fit(model, X, Y, names, numbers, seed)
    labelled = _labelled(Y)
    sample = np.random.default_rng(seed).permutation(labelled)[:N_SAMPLED]
    edges = () if hierarchy is None else label_edges(hierarchy, tuple(names))
    tags = DeepestTags(np.array(edges, np.int64).reshape(-1, 2))
    slips = Slips.of(Y, _likeliest(held_out, sample, tags), tags, held_out.has_shortlist)

    found, forbidden, repaired = _explain_all(slips, held_out, seed)
    allowed = labelled[~forbidden[labelled]]
    shares, counts = rates.slips_by_em(found.ratios[allowed])
    ratios = np.where(forbidden, 0.0, found.ratios @ shares)
    decoys = _decoy_ratios(slips, held_out, np.resize(sample, N_SAMPLED), shares, counts, seed)
    n_slips = rates.count_slips(ratios[allowed], decoys, counts.sum())
    scores = rates.probabilities_of_slips(rates.tempered(ratios, decoys), n_slips)
    scores[forbidden] = 1.0

    correction = _Corrections.of(Y, found, shares, slips.tags)
    unexplained = np.flatnonzero(forbidden & ~found.ratios.any(axis=1))
    correction = correction.replaced(Y, unexplained, repaired[unexplained])
    # Rows to which another model gave equal scores need not be copies.
    copies = conflicts(X, Y, scores, ~forbidden & (not getattr(model, "takes_scores", False)))
    scores[copies.rows] = copies.scores
    follows = copies.follows_rival
    correction = correction.replaced(Y, copies.rows[follows], Y[copies.rivals[follows]])

    table = pd.DataFrame({"row": np.arange(Y.shape[0]), "score": scores})
    changes = {"given": Y == 1, "add": correction.sets > Y, "remove": correction.sets < Y}
    for column, chosen in changes.items():
        table[column] = pd.Series(names_of_rows(chosen, names), dtype=object)
    table["conflicts_with"] = pd.Series(copies.rivals, copies.rows, "Int64")
    table = table.iloc[np.lexsort((-ratios, -scores, ~forbidden))].reset_index(drop=True)
    slip_rates = dict(
        zip(_NAMES, (scores @ correction.kinds / len(labelled)).tolist(), strict=True)
    )
    table.attrs = {"n_wrong": float(scores.sum()), "slip_rates": slip_rates}
    return table


class _Corrections(NamedTuple):
    """What each row's labels should be, if they are wrong."""

    sets: Matrix  #: (n, L)
    #: (n, named kinds): the probability of each kind of slip.
    kinds: Array

    @classmethod
    def of(cls, Y: Matrix, found: Explanations, shares: Array, tags: DeepestTags) -> "_Corrections":
        """Take the likeliest correction of the kind that explains a row best."""
        weighted = found.ratios * shares
        rows, kind = np.arange(Y.shape[0]), (found.best * shares).argmax(axis=1)
        sets = flipped(tags.of(Y), found.add[rows, kind], found.remove[rows, kind])
        weighted /= np.maximum(weighted.sum(axis=1, keepdims=True), np.finfo(float).tiny)
        return cls(tags.labels(sets), weighted @ np.equal.outer(KINDS, _NAMES))

    def replaced(self, Y: Matrix, rows: Array, sets: Matrix) -> "_Corrections":
        """Give some rows corrections that need not be one slip away."""
        adds, removes = (sets > Y[rows]).sum(axis=1) > 0, (sets < Y[rows]).sum(axis=1) > 0
        name, kinds = np.select([~removes, ~adds], ["missing", "extra"], "both"), self.kinds.copy()
        kinds[rows] = np.equal.outer(name, _NAMES)
        return _Corrections(_with_rows(self.sets, [(rows, sets)]), kinds)


def _with_rows(Y: Matrix, changes: list[tuple[Array, Matrix]]) -> Matrix:
    """Return sparse Y with some of its rows replaced."""
    rows = np.concatenate([np.empty(0, np.int64), *(rows for rows, _ in changes)])
    places = np.arange(Y.shape[0])
    places[rows] = Y.shape[0] + np.arange(len(rows))
    return sparse.vstack([Y, *(sets for _, sets in changes)], "csr")[places]


def _labelled(Y: Matrix) -> Array:
    return np.flatnonzero((Y == UNKNOWN).sum(axis=1) < Y.shape[1])


def _read(X: Matrix, Y: Any) -> tuple[Matrix, Matrix, Array]:
    """Return X in a container whose rows can be taken, Y as sparse, and the (L,) names."""
    if isinstance(X, str):
        raise ValueError("X is one text; give a list of texts, with one for each row of Y.")
    if sparse.issparse(X):
        X = X.tocsr()
    elif not hasattr(X, "iloc"):
        X = native(X)
        has_texts = isinstance(X, list | tuple) and any(isinstance(each, str) for each in X[:100])
        X = X if hasattr(X, "iloc") else np.asarray(X, object if has_texts else None)
    Y, names = as_sparse_labels(as_columns(Y), allow_missing=True)
    if X.shape[:1] != (Y.shape[0],):
        raise ValueError(f"X has the shape {X.shape}, but Y has {Y.shape[0]} rows.")
    if (n_labelled := len(_labelled(Y))) < MIN_ROWS:
        raise ValueError(
            f"Finding wrong tags needs at least {MIN_ROWS} labelled rows; got {n_labelled}."
        )
    return X, Y, np.fromiter(names or range(Y.shape[1]), object)


def _likeliest(held_out: HeldOut, rows: Array, tags: DeepestTags) -> Matrix:
    """Return the marginals of each row's likeliest tags, as sparse, in no special order of rows."""
    found = []
    with warnings.catch_warnings():  # rough ones will do
        warnings.simplefilter("ignore", ApproximationWarning)
        warnings.simplefilter("ignore", ConvergenceWarning)
        for window in held_out.windows(rows, held_out.Y[rows], tags):
            marginals = window.tags.marginals(infer(window.potentials).marginals())
            marginals *= largest(min(N_LIKELIEST, marginals.shape[1]), marginals)
            found.append(window.sparse(marginals, held_out.Y.shape[1]))
    return sparse.vstack(found, "csr")


def _explained(slips: Slips, window: Window, seed: int) -> Explanations:
    own = replace(slips, tags=window.tags, columns=window.columns)
    return explain(own, window.potentials, window.Y, seed)


def _explain_all(slips: Slips, held_out: HeldOut, seed: int) -> tuple[Explanations, Array, Matrix]:
    """Return the explanations, which rows break a constraint, and the nearest allowed sets."""
    Y, (n_rows, n_labels) = held_out.Y, held_out.Y.shape
    found, forbidden, repairs = Explanations.blank(n_rows), np.zeros(n_rows, bool), []
    for window in held_out.windows(np.arange(n_rows), Y, slips.tags):
        rows, potentials = window.places, window.potentials
        found.fill(rows, _explained(slips, window, seed))
        forbidden[rows] = is_forbidden(potentials, window.Y)
        if len(far := np.flatnonzero(forbidden[rows] & ~found.ratios[rows].any(axis=1))):
            steps, given = np.zeros_like(window.Y), window.Y[far]
            is_label = np.broadcast_to(window.columns != BLANK, steps.shape)[far]
            steps[far] = nearest_allowed(potentials.take(far), given, is_label) - given
            repairs.append((rows, Y[rows] + window.sparse(steps, n_labels)))
    return found, forbidden, _with_rows(Y, repairs)


def _decoy_ratios(
    slips: Slips, held_out: HeldOut, rows: Array, shares: Array, counts: Array, seed: int
) -> Array:
    """Plant a slip in each row, of each kind as often as it was counted; return their ratios."""
    given = held_out.Y[rows]
    kinds = np.searchsorted(
        counts.cumsum(), counts.sum() * (np.arange(len(rows)) + 0.5) / len(rows)
    )
    decoys = sparse.vstack([slips.plant(k, given[kinds == k], seed) for k in np.unique(kinds)])
    slipped, ratios = (decoys != given).sum(axis=1) > 0, [np.empty(0)]
    for window in held_out.windows(rows[slipped], decoys[slipped], slips.tags):
        # A set that breaks a constraint is counted for certain, and so needs no decoy.
        is_allowed = ~is_forbidden(window.potentials, window.Y)
        ratios.append(_explained(slips, window, seed).ratios[is_allowed] @ shares)
    return np.concatenate(ratios)
