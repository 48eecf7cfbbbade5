"""Potentials of the given rows, from models that have not seen those rows."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit, logit
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from labelgraph import CRF, LabelGraphClassifier
from labelgraph._base.rows import take_rows
from labelgraph._base.sparse_entries import entries_at
from labelgraph._base.types import Array, Matrix
from labelgraph.evaluation.unwrap import has_posterior, posterior_of, prepared_for
from labelgraph.graph import LabelGraph
from labelgraph.inference import ApproximationWarning, infer
from labelgraph.inference.chunks import row_chunks
from labelgraph.labels.matrix import dense_labels, is_large, label_frame, with_nan
from labelgraph.potentials import UNKNOWN, Mixture, Potentials, Shortlist
from labelgraph.potentials.constraints import implication
from labelgraph.potentials.shortlist import BLANK
from labelgraph.potentials.shortlist.parts import completed, parts_of
from labelgraph.review.wrong_tags.deepest_tags import DeepestTags
from labelgraph.splits.inner import inner_folds

N_FOLDS = 5
#: Up to this many labels, given scores are coupled in all pairs, and beyond it along a tree.
FEW_LABELS = 12
#: So many rows show how many tags a shortlist lacks.
N_COUNTED = 2000


class Window(NamedTuple):
    """Some rows' potentials over w variables: all labels, or those on a shortlist."""

    places: Array  #: (r,)
    potentials: Potentials
    #: (r or 1, w): the label behind each variable, or ``BLANK``.
    columns: Array
    #: The taxonomy among the variables.
    tags: DeepestTags
    #: (r, w): the given labels.
    Y: Array

    def sparse(self, values: Array, n_labels: int) -> Matrix:
        """Return (r, w) values as a sparse matrix by label."""
        columns = np.broadcast_to(self.columns, values.shape)
        rows, slots = np.nonzero((values != 0) & (columns != BLANK))
        entries = values[rows, slots], (rows, columns[rows, slots])
        return sparse.csr_array(entries, (len(values), n_labels))


@dataclass(frozen=True)
class HeldOut:
    """The rows in parts, each with the function that gives its rows' potentials."""

    Y: Matrix  #: (n, L), sparse
    parts: Array  #: (n,) numbers from 0
    potentials_of: tuple[Callable[[Array], Potentials], ...]

    @classmethod
    def fit(
        cls, model: Any, X: Matrix, Y: Matrix, names: Any, groups: Array | None, seed: int
    ) -> Self:
        """Fit copies of the model: one if it holds its rows out itself, or else one per fold."""
        if isinstance(model, LabelGraphClassifier):
            own = clone(model).fit_held_out(X, _targets(Y, names), groups)
            whole = np.zeros(Y.shape[0], int)
            return cls(Y, whole, (lambda rows: own(rows).given(constraints=model.constraints),))
        folds = np.unique(
            inner_folds(X, dense_labels(Y), N_FOLDS, seed, groups), return_inverse=True
        )[1]
        model = prepared_for(model, X, names)
        try:
            fitted = [
                clone(model).fit(take_rows(X, seen), _targets(Y[seen], names))
                for seen in (np.flatnonzero(folds != fold) for fold in range(folds.max() + 1))
            ]
        except ValueError as error:
            # A fault in the input is raised again here, where rows have their numbers in X.
            clone(model).fit(X, _targets(Y, names))
            raise ValueError(f"The model cannot be fitted without one fold: {error}") from error
        return cls(Y, folds, tuple(partial(_potentials, each, X) for each in fitted))

    @property
    def has_shortlist(self) -> bool:
        return isinstance(self.potentials_of[0](np.flatnonzero(self.parts == 0)[:1]), Shortlist)

    def windows(self, rows: Array, Y: Matrix, tags: DeepestTags) -> Iterator[Window]:
        """Yield the potentials of some rows a block at a time, with every label that Y gives."""
        for part, potentials_of in enumerate(self.potentials_of):
            places = np.flatnonzero(self.parts[rows] == part)
            row_size = potentials_of(rows[places[:1]]).row_size if len(places) else 0
            for block in row_chunks(len(places), 32 * row_size + 2**14):
                some = places[block]
                potentials = potentials_of(rows[some])
                if isinstance(potentials, Shortlist):
                    yield from self._slots(some, potentials, Y[some], tags)
                    continue
                potentials = _with_unseen_sets(potentials, self.Y[rows[some]].toarray())
                columns = np.arange(Y.shape[1])[None]
                yield Window(some, potentials, columns, tags, Y[some].toarray())

    def _slots(
        self, places: Array, shortlist: Shortlist, Y: Matrix, tags: DeepestTags
    ) -> Iterator[Window]:
        """List the given labels too. A row with several that were unlisted is apt to have more.

        A model's tail has one rate for all rows, and so would take those labels for false ones.
        Here their number is negative binomial, and each gets the rate that the others suggest.
        """
        unlisted = (Y == 1) > shortlist.listed
        (mean, excess), n_given = self._unlisted, unlisted.sum(axis=1)
        # One rate serves the given and the others, or to trade one for another would seem a gain.
        rates = (mean + excess * (n_given - 1).clip(0)) / (1 + excess)
        in_tail = shortlist.tail.odds_of_any(shortlist.columns, only_one=True)
        wider, some = shortlist.listing(Y == 1), (n_given > 0) & (in_tail > 0)
        scores, shifts = wider.scores.copy(), np.log(rates[some] / in_tail[some])
        scores[some, shortlist.columns.shape[1] :] += shifts[:, None]
        wider = completed(replace(wider, scores=scores), 0)
        for rows, columns, own in parts_of(wider, with_others=True):
            unary = own.unary.copy()
            unary[:, -1] = np.where(np.isneginf(unary[:, -1]), -np.inf, np.log(rates[rows]))
            pairs = filter(None, map(implication, own.constraints if len(tags.edges) else ()))
            local = DeepestTags(np.array([*pairs], np.int64).reshape(-1, 2)[:, ::-1])
            if len(local.edges):
                is_new = entries_at(unlisted, rows[:, None], columns) > 0
                unary = _given_parents(replace(own, unary=unary), is_new, local.edges)
            given = entries_at(Y, rows[:, None], columns)
            yield Window(places[rows], replace(own, unary=unary), columns, local, given)

    @cached_property
    def _unlisted(self) -> tuple[float, float]:
        """The mean number of a row's tags that are off its shortlist, and variance / mean - 1."""
        rows = np.flatnonzero(self.parts == 0)
        rows = rows[:: -(-len(rows) // N_COUNTED)]
        shortlist = self.potentials_of[0](rows)
        assert isinstance(shortlist, Shortlist)
        counts = ((self.Y[rows] == 1) > shortlist.listed).sum(axis=1)
        mean = (counts.sum() + 0.5) / len(rows)
        return mean, max(counts.var() / mean - 1, 0.0)


def _given_parents(potentials: Potentials, is_new: Array, edges: Array) -> Array:
    """Return (r, w) scores in which each new slot's rate is its rate given its least likely parent.

    Otherwise a rare tag would pay for being rare once more at each level of the taxonomy.
    """
    unary, (parents, children) = potentials.unary, edges.T
    with warnings.catch_warnings():  # rough ones will do
        warnings.simplefilter("ignore", ApproximationWarning)
        warnings.simplefilter("ignore", ConvergenceWarning)
        rates = np.where(is_new, expit(unary), infer(potentials).marginals())
    least = np.ones_like(rates)
    np.minimum.at(least.T, children, rates.T[parents])
    return np.where(is_new, np.minimum(unary - np.log(least.clip(1e-12)), 0), unary)


def as_estimator(model: Any, n_labels: int, seed: int) -> Any:
    """Return the unfitted estimator that the ``model`` of ``find_label_issues`` stands for."""
    if model is None:
        return LabelGraphClassifier(random_state=seed)
    if isinstance(model, str) and model in ("logits", "probabilities"):
        return CRF("full" if n_labels <= FEW_LABELS else "tree", unary=model, random_state=seed)
    is_search = hasattr(model, "refit")  # it shows its estimator only once it is fitted
    if not (has_posterior(model) or is_search):
        got = repr(model) if isinstance(model, str) else type(model).__name__
        raise TypeError(
            f"model must be a labelgraph estimator, or 'logits' or 'probabilities' if X holds "
            f"another model's held-out scores; got {got}. To use a scikit-learn classifier, pass "
            "LabelGraphClassifier([classifier])."
        )
    return model


def _targets(Y: Matrix, names: Any) -> pd.DataFrame:
    """Return sparse Y as ``fit`` takes it. A label of which a fold knows nothing is off there."""
    is_blank = (Y == UNKNOWN).sum(axis=0) == Y.shape[0]
    Y = with_nan(Y.multiply(~is_blank).tocsr() if is_blank.any() else Y)
    return label_frame(Y if is_large(*Y.shape) else Y.toarray(), names)


def _potentials(model: Any, X: Matrix, rows: Array) -> Potentials:
    return posterior_of(model, take_rows(X, rows)).potentials


def _with_unseen_sets(potentials: Potentials, Y: Array) -> Potentials:
    """Make every set possible that no constraint forbids, although a powerset has not seen it.

    New sets get the share of the probability that they have among these rows, and are drawn from
    the marginals. Otherwise every new set would be infinitely suspect, and none more than another.
    """
    free = potentials.without_constraints()
    if isinstance(free, Mixture) or not any(factor.forbids for factor in free.terms):
        return potentials
    posterior, n_new = infer(free), np.isneginf(free.score_sets(Y.clip(0)[:, None])).sum()
    share, marginals = (n_new + 0.5) / (len(Y) + 1), posterior.marginals().clip(1e-6, 1 - 1e-6)
    alone = Potentials(LabelGraph.independent(free.graph.labels), logit(marginals))
    log_partitions = np.column_stack([posterior.log_partition(), -np.log1p(-marginals).sum(axis=1)])
    log_weights = np.log([1 - share, share]) - log_partitions
    mixture = replace(Mixture.of([free, alone]), log_weights=log_weights, balanced=True)
    return mixture.with_terms(*potentials.constraints)
