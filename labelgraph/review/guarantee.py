"""What every guarantee shares: the fit and the settings for which it holds, and its storage."""

import inspect
from collections.abc import Collection, Mapping
from copy import copy, deepcopy
from functools import partial
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_consistent_length
from sklearn.utils.validation import check_is_fitted

from labelgraph._base.parallel.dask_backend import refuse_lazy
from labelgraph._base.types import Matrix
from labelgraph.evaluation.unwrap import final_estimator, unwrapped
from labelgraph.labels.names import listing
from labelgraph.learners import LabelGraphEstimator
from labelgraph.potentials.evidence import Evidence, read_evidence
from labelgraph.review.calibration_rows import (
    Truth,
    one_per_group,
    refuse_training_rows,
    true_labels,
)
from labelgraph.review.known_labels import are_alike, tally
from labelgraph.review.predictions import count_rows
from labelgraph.splits.inputs import take

_SETTINGS = {"decision": "decision rule", "engine": "engine", "constraints": "set of constraints"}


class Guarantee(BaseEstimator):
    """A threshold that was calibrated for one fit of a model, under one choice of its settings."""

    model: Any
    #: The parameters of the model that change the scores.
    _depends_on: tuple[str, ...] = tuple(_SETTINGS)

    @property
    def kind(self) -> str:
        """The key under which :func:`guarantees_of` returns it."""
        raise NotImplementedError

    def attach(self) -> Self:
        """Store a copy in the model, in place of any of its kind.

        ``save(model, path)`` then saves it, :func:`guarantees_of` returns it, and the command line
        uses it. Fitting the model again removes it.
        """
        self._refuse_if_void(self.model_change())
        stored, estimator = copy(self), self._estimator
        stored.model = None  # a model file holds no cycle
        estimator.__dict__["_guarantees_"] = _stored(estimator) | {self.kind: stored}
        return self

    def objection(self, evidence: Any = None) -> str | None:
        """Return why the guarantee does not hold for the model as it is now, or None if it does."""
        return self.model_change() or self._evidence_change(evidence)

    @property
    def known_labels_(self) -> list[Any]:
        """The labels that were given as evidence in some calibration rows."""
        given = self._evidence_
        return self._estimator.label_names_[given["known"] > 0].tolist() if given else []

    @property
    def _estimator(self) -> LabelGraphEstimator:
        estimator = final_estimator(self.model)
        if not isinstance(estimator, LabelGraphEstimator):
            raise TypeError(
                f"{type(self).__name__} needs a fitted labelgraph estimator, which may be in a "
                f"pipeline or a search; got {type(estimator).__name__}."
            )
        check_is_fitted(estimator)
        return estimator

    def _calibration_rows(
        self, X: Matrix, Y: Any, evidence: Any, groups: Any, unseen: Any, fewest: int, goal: str
    ) -> tuple[Matrix, Truth, Evidence | None]:
        """Return the checked features, truth and evidence of the rows that count."""
        refuse_lazy(X=X, Y=Y)
        estimator, rows = self._estimator, one_per_group(groups, count_rows(X))
        if len(rows) < fewest:
            what = "calibration rows" if len(rows) == count_rows(X) else "groups of rows"
            raise ValueError(
                f"{goal} takes at least {fewest:,} {what}, even if the model is always right; "
                f"got {len(rows):,}."
            )
        truth = true_labels(estimator, Y, unseen)
        check_consistent_length(X, truth.cells)
        X, known = self._features(X, evidence)
        refuse_training_rows(estimator, X, truth)
        if groups is not None:
            X, truth = take(X, rows), Truth(*(part[rows] for part in truth))
            known = None if known is None else known.take(rows)
        return X, truth.given(known), known

    def _note_conditions(self, n_rows: int, evidence: Any) -> None:
        estimator = self._estimator
        # Every fit makes this object anew, and saving or copying keeps it shared.
        self._fit_mark_ = estimator._reference_
        self._settings_ = {name: deepcopy(getattr(estimator, name)) for name in self._depends_on}
        given = tally(evidence, estimator.graph_)
        self._evidence_ = given if given["known"].any() else None
        self.n_rows_ = n_rows

    def _new_rows(self, X: Matrix, evidence: Any) -> tuple[Matrix, Evidence | None]:
        """Return the checked features and evidence of rows for which the guarantee must hold."""
        self._refuse_if_void(self.objection(evidence))
        return self._features(X, evidence)

    def _features(self, X: Matrix, evidence: Any) -> tuple[Matrix, Evidence | None]:
        refuse_lazy(X=X, evidence=evidence)
        estimator, X = unwrapped(self.model, X)
        if evidence is None:
            return X, None
        return X, read_evidence(evidence, estimator.graph_, count_rows(X))

    def _refuse_if_void(self, objection: str | None) -> None:
        if objection:
            raise ValueError(f"The guarantee does not hold, since {objection}. Calibrate again.")

    def model_change(self) -> str | None:
        """Return how the model has changed since the calibration, or None if it has not."""
        check_is_fitted(self)
        estimator = self._estimator
        if estimator._reference_ is not self._fit_mark_:
            return "the model was fitted again after calibration"
        for name, then in self._settings_.items():
            now = getattr(estimator, name)
            if name == "constraints":
                then, now = _as_set(then), _as_set(now)
            if not _same(then, now):
                return f"it was calibrated with another {_SETTINGS[name]}"
        return None

    def _evidence_change(self, evidence: Any) -> str | None:
        then, graph = self._evidence_, self._estimator.graph_
        if then is None:
            is_given = tally(evidence, graph)["known"].any()
            return "it was calibrated without known labels" if is_given else None
        if evidence is not None and are_alike(then, tally(evidence, graph)):
            return None
        return f"it was calibrated with other known labels: {listing(self.known_labels_)}"


def guarantees_of(model: Any) -> dict[str, Any]:
    """Return the guarantees that ``attach`` or ``labelgraph calibrate`` stored in a model.

    Returns
    -------
    dict
        Any of ``"sets"`` and ``"tags"``, each an :class:`AutoAccept`, and ``"lists"``, a
        :class:`ConformalSets`. They are fitted, and ready for new rows.

    Examples
    --------
    >>> from labelgraph import CRF, ConformalSets, make_graph_classification
    >>> X, Y = make_graph_classification(200, return_X_y=True)
    >>> model = CRF().fit(X[:100], Y[:100])
    >>> _ = ConformalSets(model).fit(X[100:], Y[100:]).attach()
    >>> list(guarantees_of(model)), list(guarantees_of(model.fit(X, Y)))
    (['lists'], [])
    """
    stored = _stored(final_estimator(model))
    return {kind: copy(each).set_params(model=model) for kind, each in stored.items()}


def detach_guarantees(model: Any) -> None:
    """Remove the guarantees that are stored in a model."""
    vars(final_estimator(model)).pop("_guarantees_", None)


def check_rate(name: str, value: Any) -> float:
    """Return a rate, which must lie strictly between 0 and 1."""
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise ValueError(f"{name} must be above 0 and below 1, as 0.9 is for 90%; got {value!r}.")
    return float(value)


def _stored(estimator: Any) -> dict[str, Guarantee]:
    return getattr(estimator, "_guarantees_", {})


def _as_set(constraints: Any) -> set[Any]:
    return set(constraints) if isinstance(constraints, Collection) else {constraints} - {None}


def _same(first: Any, second: Any) -> bool:
    """Whether two settings are equal, though they may hold arrays or define no equality."""
    if first is second or type(first) is not type(second):
        return first is second
    if isinstance(first, Mapping):
        return first.keys() == second.keys() and all(_same(first[k], second[k]) for k in first)
    if isinstance(first, list | tuple):
        return len(first) == len(second) and all(map(_same, first, second))
    if hasattr(first, "equals"):  # pandas
        return bool(first.equals(second))
    if isinstance(first, partial):
        return _same(first.__reduce__()[2], second.__reduce__()[2])
    if hasattr(first, "__dict__") and not inspect.isroutine(first):
        return _same(vars(first), vars(second))
    return bool(np.array_equal(first, second))
