"""Short lists of label sets that hold the true one at a requested rate."""

import math
import warnings
from collections.abc import Iterable
from itertools import chain
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.utils import check_scalar

from labelgraph._base.types import Array, Matrix
from labelgraph.inference import ApproximationWarning
from labelgraph.inference.posterior import MAX_TOP_K
from labelgraph.review.guarantee import Guarantee, check_rate
from labelgraph.review.predictions import Predicted, in_blocks
from labelgraph.review.set_search import SetSearch

#: Scores this near the threshold are tied with it, whatever rounding did to them.
_TOLERANCE = 1e-9


class SetLists(list[Array]):
    """For each of n rows, an (m, L) int8 array of label sets, likeliest first.

    Attributes
    ----------
    probabilities : list of n arrays of shape (m,)
    too_long : bool array of shape (n,)
        The rows whose list is cut at ``max_length``, and so lacks sets that the coverage counts on.
    exact : bool
        Whether the lists are known to hold the likeliest sets, with their exact probabilities.
    """

    def __init__(
        self, sets: Iterable[Array], probabilities: Iterable[Array], too_long: Array, exact: bool
    ) -> None:
        super().__init__(sets)
        self.probabilities, self.too_long, self.exact = list(probabilities), too_long, exact


def covering_threshold(scores: Array, coverage: float) -> float:
    """Return the highest of the (n,) true sets' scores that a new one reaches at that rate."""
    rank = max(math.floor(round((len(scores) + 1) * (1 - coverage), 6)), 1)
    return float(np.sort(scores)[rank - 1])


class ConformalSets(Guarantee):
    """List, for each row, the label sets among which the true one is at a requested rate.

    A list has the row's best set, and every other whose probability reaches one threshold, which
    keeps lists short on average. Over calibration rows and new rows from one source, it holds the
    true set with a probability of at least ``coverage``, and at most 1 / (n + 1) more unless scores
    tie. If the best sets alone would cover more, the least sure rows get empty lists.

    That holds with approximate inference too, since the calibration counts the sets that the search
    misses. It holds under the constraints and the engine that the model has during ``fit``. If one
    of them changes, or the model is fitted again, ``predict_sets`` raises.

    Parameters
    ----------
    model : fitted estimator
        Any of labelgraph's, also inside a pipeline or a parameter search. It is not changed.
    coverage : float, default=0.9
    max_length : int, default=1000
        A longer list is cut to this length, and flagged.

    Attributes
    ----------
    threshold_ : float
        The least probability that is listed. Above 1, a list has at most the best set, whose
        probability must reach ``threshold_ - 1``.
    coverage_ : float
        The share of the calibration rows whose uncut list has the true set.
    n_rows_ : int

    References
    ----------
    Sadinle, Lei and Wasserman (2019), Least ambiguous set-valued classifiers with bounded error
    levels.

    Examples
    --------
    >>> from labelgraph import CRF, make_graph_classification
    >>> X, Y = make_graph_classification(3000, 5, 4, return_X_y=True)
    >>> model = CRF().fit(X[:1000], Y[:1000])
    >>> lists = ConformalSets(model).fit(X[1000:2000], Y[1000:2000]).predict_sets(X[2000:])
    >>> covered = [(sets == y).all(axis=1).any() for sets, y in zip(lists, Y[2000:])]
    >>> round(float(np.mean(covered)), 1)
    0.9
    """

    _depends_on = ("engine", "constraints")

    def __init__(self, model: Any, coverage: float = 0.9, *, max_length: int = 1000) -> None:
        self.model, self.coverage, self.max_length = model, coverage, max_length

    @property
    def kind(self) -> str:
        """The key under which :func:`guarantees_of` returns it."""
        return "lists"

    def fit(
        self, X: Matrix, Y: Any, *, evidence: Any = None, groups: Any = None, unseen: Any = None
    ) -> Self:
        """Choose the threshold, on independent labelled rows that the model has not seen.

        The parameters are those of :meth:`AutoAccept.fit`. A row with an unknown label, or with a
        tag that the model does not know, counts as not covered.

        Raises
        ------
        ValueError
            If the model was trained on these rows, they are too few, or too many of their sets are
            ones that no list could hold.
        """
        coverage = check_rate("coverage", self.coverage)
        check_scalar(self.max_length, "max_length", Integral, min_val=1, max_val=MAX_TOP_K - 1)
        goal = f"A coverage of {coverage:g}"
        fewest = math.ceil(round(coverage / (1 - coverage), 6))
        X, truth, known = self._calibration_rows(X, Y, evidence, groups, unseen, fewest, goal)
        sets, is_checkable = truth.cells == 1, truth.is_checkable

        def scores_down_to(least: float) -> Array:
            def scored(predicted: Predicted, rows: slice) -> Array:
                search = SetSearch(predicted.posterior, self.max_length)
                return search.scores_of(sets[rows].toarray(), is_checkable[rows], least)

            return np.concatenate(in_blocks(scored, self._estimator, X, known))

        # The search need go no deeper than the threshold, which falls where sets are missed.
        least = math.inf
        while True:
            scores = scores_down_to(least)
            threshold = covering_threshold(scores, coverage)
            if threshold >= least or not threshold:
                break
            least = threshold * (1 - 2 * _TOLERANCE if math.isinf(least) else 0.25)
        if not threshold:
            raise ValueError(
                f"{goal} cannot be guaranteed: only {np.mean(scores > 0):.1%} of these rows have "
                f"a set that the model allows.{truth.caveat()}"
            )
        self.threshold_ = threshold * (1 - _TOLERANCE)
        self.coverage_ = float(np.mean(scores >= self.threshold_))
        self._longest_ = int(self.max_length)
        self._note_conditions(len(scores), evidence)
        if caveat := truth.caveat():
            warnings.warn(caveat.strip(), stacklevel=2)
        return self

    def predict_sets(self, X: Matrix, *, evidence: Any = None) -> SetLists:
        """Return, for each row, an (m, L) int8 array of label sets, likeliest first.

        The list that is returned also has ``probabilities``, an (m,) array for each row;
        ``too_long``, (n,) flags for the lists that were cut; and ``exact``. A warning counts the
        cut lists. ``evidence`` must come about as it did in ``fit``.
        """
        X, known = self._new_rows(X, evidence)
        blocks = in_blocks(lambda block, _: self.applied_to(block), self._estimator, X, known)
        lists = SetLists(
            chain.from_iterable(blocks),
            chain.from_iterable(block.probabilities for block in blocks),
            np.concatenate([block.too_long for block in blocks]),
            all(block.exact for block in blocks),
        )
        if n_cut := np.count_nonzero(lists.too_long):
            warnings.warn(
                f"{n_cut:,} of {len(lists):,} lists are cut at max_length={self._longest_}, and "
                "may lack the true set more often than the coverage says. too_long marks them.",
                stacklevel=2,
            )
        if not lists.exact:
            message = "Inference is approximate: the coverage holds, but lists may skip some sets."
            warnings.warn(message, ApproximationWarning, stacklevel=2)
        return lists

    def applied_to(self, predicted: Predicted) -> SetLists:
        """Return the lists for some predictions. The caller has checked ``objection``."""
        n_rows, n_labels = predicted.posterior.potentials.unary.shape
        if not n_rows:
            return SetLists([], [], np.empty(0, bool), True)
        search, parts = SetSearch(predicted.posterior, self._longest_), []
        for found in search.found(self.threshold_):
            at = np.nonzero(found.scores >= self.threshold_)
            packed = np.packbits(found.sets[at], axis=1)
            parts.append((found.rows[at[0]], packed, found.probabilities[at]))
        rows, packed, probabilities = map(np.concatenate, zip(*parts, strict=True))

        keys = np.hstack([rows[:, None].view(np.uint8), packed])
        first = np.sort(np.unique(keys.view(f"V{keys.shape[1]}"), return_index=True)[1])
        first = first[np.lexsort((-probabilities[first].round(12), rows[first]))]
        lengths = np.bincount(rows[first], minlength=n_rows)
        places = np.arange(len(first)) - (np.cumsum(lengths) - lengths)[rows[first]]
        kept = first[places < self._longest_]
        ends = np.cumsum(lengths.clip(max=self._longest_))[:-1]
        sets = np.unpackbits(packed[kept], axis=1, count=n_labels).view(np.int8)
        too_long = (lengths > self._longest_) | (search.caps >= self.threshold_)
        return SetLists(
            np.split(sets, ends), np.split(probabilities[kept], ends), too_long, search.exact
        )
