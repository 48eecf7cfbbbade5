"""Accepting predictions without review, at a guaranteed precision."""

import math
import warnings
from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
from sklearn.utils import check_scalar

from labelgraph._base.types import Array, Matrix
from labelgraph.inference.queries import check_result
from labelgraph.labels.sets import UNKNOWN
from labelgraph.review.calibration_rows import Truth
from labelgraph.review.guarantee import Guarantee, check_rate
from labelgraph.review.learn_then_test import certify_rows, certify_tags, fewest_rows
from labelgraph.review.predictions import Predicted, count_rows, in_blocks


class AutoAccept(Guarantee):
    """Accept the predictions that are right at a requested rate, and leave the rest for review.

    With probability ``confidence`` over the draw of the calibration rows, at least ``precision`` of
    what is accepted among new rows from the same source is right. That holds for any number of
    rows, and whether or not the model's probabilities are calibrated or exact.

    It holds for the sets of ``model.predict``, under the decision rule, the constraints and the
    engine that the model has during ``fit``. If one of them changes, or the model is fitted again,
    ``accept`` raises.

    Parameters
    ----------
    model : fitted estimator
        Any of labelgraph's, also inside a pipeline or a parameter search. It is not changed.
    precision : float, default=0.9
    confidence : float, default=0.95
    unit : {"sets", "tags"}, default="sets"
        Whether whole sets are accepted, or single tags of the predicted sets. The precision of tags
        is pooled over labels, and says nothing about tags that are missing.
    max_tags : int, optional
        The most tags to accept in one row, likeliest first. A row's tags may all be wrong at once,
        so a larger number needs more rows. By default it is 1.5 times the mean number in training,
        rounded up.

    Attributes
    ----------
    threshold_ : float
        The least probability that is accepted. It is infinite if nothing can be.
    share_ : float
        The share of the calibration rows, or of their predicted tags, that is accepted.
    precision_ : float
        The share of those that is right; NaN if there are none.
    rows_needed_ : int or None
        If nothing is accepted: about how many calibration rows like these it would take, or None
        if even the likeliest predictions fall short.
    max_tags_, n_rows_ : int

    References
    ----------
    Angelopoulos, Bates, Candès, Jordan and Lei (2021), Learn then Test: calibrating predictive
    algorithms to achieve risk control.

    Examples
    --------
    >>> from labelgraph import CRF, make_graph_classification
    >>> X, Y = make_graph_classification(3000, 5, 3, signal=4.0, return_X_y=True)
    >>> model = CRF().fit(X[:1000], Y[:1000])
    >>> accepted = AutoAccept(model).fit(X[1000:2000], Y[1000:2000]).accept(X[2000:])
    >>> bool(model.score(X[2000:][accepted], Y[2000:][accepted]) > 0.9)
    True
    """

    def __init__(
        self,
        model: Any,
        precision: float = 0.9,
        confidence: float = 0.95,
        *,
        unit: Literal["sets", "tags"] = "sets",
        max_tags: int | None = None,
    ) -> None:
        self.model, self.precision, self.confidence = model, precision, confidence
        self.unit, self.max_tags = unit, max_tags

    @property
    def kind(self) -> str:
        """The key under which :func:`guarantees_of` returns it."""
        return self.unit

    def fit(
        self, X: Matrix, Y: Any, *, evidence: Any = None, groups: Any = None, unseen: Any = None
    ) -> Self:
        """Choose the threshold, on independent labelled rows that the model has not seen.

        If no threshold can be certified, it warns and accepts nothing.

        Parameters
        ----------
        X : the features of n rows, as for ``predict``
        Y : array, sparse matrix or DataFrame of shape (n, L), or n lists of label names
            A prediction that rests on an unknown label (NaN) counts as wrong. So does the set of a
            row with a tag that the model does not know.
        evidence : dict, or array of shape (n, L) with NaN for unknown, optional
            Labels that are known before predicting, as they will be in new rows.
        groups : array of shape (n,), optional
            Rows of one group are not independent, so only a random one of each is used. The
            guarantee is then about a random row of a new group.
        unseen : bool array of shape (n,), optional
            The rows that have tags which Y leaves out, as ``Dataset.unseen_rows`` gives them.

        Raises
        ------
        ValueError
            If the model was trained on these rows, or no model could pass on so few.
        """
        precision = check_rate("precision", self.precision)
        risk = 1 - check_rate("confidence", self.confidence)
        if self.unit not in ("sets", "tags"):
            raise ValueError(f"unit must be 'sets' or 'tags'; got {self.unit!r}.")
        most = self._most_tags()
        goal = f"A precision of {precision:g} with a confidence of {self.confidence:g}"
        fewest = fewest_rows(precision, risk)
        X, truth, known = self._calibration_rows(X, Y, evidence, groups, unseen, fewest, goal)

        def judged(predicted: Predicted, rows: slice) -> tuple[Array, Array, Array]:
            if self.unit == "tags":
                return judged_tags(predicted, truth.cells[rows].toarray(), most)
            right = truth.matches(predicted.sparse_sets, rows)
            return predicted.probabilities, right, np.ones(len(right))

        blocks = in_blocks(judged, self._estimator, X, known)
        scores, right, n_predicted = map(np.concatenate, zip(*blocks, strict=True))
        certify = certify_rows if self.unit == "sets" else certify_tags
        self.threshold_, self.rows_needed_ = certify(scores, right, precision, risk)
        accepted = right[scores >= self.threshold_]
        self.share_ = len(accepted) / max(float(n_predicted.sum()), 1)
        self.precision_ = float(accepted.mean()) if len(accepted) else math.nan
        self.max_tags_ = most
        self._note_conditions(len(scores), evidence)
        if remark := self._remark(goal, truth):
            warnings.warn(remark, stacklevel=2)
        return self

    def accept(self, X: Matrix, *, evidence: Any = None) -> Array:
        """Return what needs no review, as bool: (n,) for whole sets, or (n, L) for tags.

        ``evidence`` must come about as it did in ``fit``. A tag that it gives is accepted, and is
        not counted towards the precision.
        """
        X, known = self._new_rows(X, evidence)
        if self.unit == "tags":
            check_result("map", count_rows(X), len(self._estimator.label_names_))
        blocks = in_blocks(lambda block, _: self.applied_to(block), self._estimator, X, known)
        return np.concatenate(blocks)

    def applied_to(self, predicted: Predicted) -> Array:
        """Return what is accepted of some predictions. The caller has checked ``objection``."""
        if self.unit == "sets":
            return predicted.probabilities >= self.threshold_
        scores = _tag_scores(predicted)
        is_best = np.zeros(scores.shape, bool)
        np.put_along_axis(is_best, _likeliest(scores, self.max_tags_), True, axis=1)
        is_given = predicted.posterior.potentials.known_labels() == 1
        return is_best & (scores >= self.threshold_) | is_given

    def _most_tags(self) -> int:
        if self.max_tags is not None:
            return int(check_scalar(self.max_tags, "max_tags", Integral, min_val=1))
        return max(math.ceil(1.5 * self._estimator.label_frequencies_.sum() - 1e-9), 1)

    def _remark(self, goal: str, truth: Truth) -> str:
        if self.unit == "tags":  # a further tag makes no other wrong
            truth = truth._replace(unseen=np.zeros_like(truth.unseen))
        if math.isfinite(self.threshold_):
            return truth.caveat().strip()
        cause = f"even the likeliest {self.unit} are not right that often"
        if self.rows_needed_:
            cause = f"it would take about {self.rows_needed_:,} rows like these {self.n_rows_:,}"
        return (
            f"{goal} cannot be guaranteed, so no {self.unit} are accepted: {cause}.{truth.caveat()}"
        )


def judged_tags(predicted: Predicted, truth: Array, most: int) -> tuple[Array, Array, Array]:
    """Return the (n, K) scores of the likeliest tags, which are right, and (n,) counts of all."""
    scores = _tag_scores(predicted)
    columns = _likeliest(scores, most)
    best, cells = (np.take_along_axis(each, columns, axis=1) for each in (scores, truth))
    return best, cells == 1, np.count_nonzero(scores, axis=1)


def _tag_scores(predicted: Predicted) -> Array:
    """Return (n, L): the probability of each predicted tag that was not given, and else 0."""
    is_open = predicted.posterior.potentials.known_labels() == UNKNOWN
    return np.where((predicted.sets == 1) & is_open, predicted.marginals.round(12), 0.0)


def _likeliest(scores: Array, most: int) -> Array:
    return np.argsort(-scores, axis=1, kind="stable")[:, :most]
