"""What every estimator shares. A learner adds only how to fit potentials, and how to make them."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from labelgraph._base.limits import check_memory
from labelgraph._base.rows import take_rows
from labelgraph._base.seeds import as_seed
from labelgraph._base.types import Array, Matrix
from labelgraph.decisions import Choices, Decision, Reference, check_decision, decide
from labelgraph.decisions.dispatch import OWN_RULES
from labelgraph.graph import LabelGraph
from labelgraph.inference import Engine, Posterior, Support
from labelgraph.inference.derived.feasibility import check_constraints
from labelgraph.inference.engines.support import listed_sets
from labelgraph.inference.registry import as_engine
from labelgraph.inference.shortfalls import Shortfalls
from labelgraph.labels.matrix import as_label_matrix
from labelgraph.labels.sets import distinct_sets
from labelgraph.learners._core.blocks import gather, split_rows
from labelgraph.learners._core.couplings import coupling_table
from labelgraph.learners._core.dask_predict import is_lazy, predict_lazily, refuse_lazy
from labelgraph.learners._core.inputs import check_finite, read_features, read_targets, read_weights
from labelgraph.learners._core.jupyter import DrawsItsGraph
from labelgraph.potentials import UNKNOWN, Potentials
from labelgraph.potentials.evidence import read_evidence

if TYPE_CHECKING:
    import pandas as pd

#: The most training rows whose potentials a model keeps, for F1 thresholds and couplings.
REFERENCE_ROWS = 2500
_LEAST, _MOST = np.finfo(float).tiny, np.nextafter(1.0, 0.0)
#: Puts a call's engine, evidence and constraints on the potentials of a block of its rows.
PosteriorOf = Callable[[Potentials], Posterior]


class LabelGraphEstimator(DrawsItsGraph, ClassifierMixin, MultiOutputMixin, BaseEstimator):
    """A multi-label classifier that is a distribution over label sets.

    Every estimator has these parameters. The first three can be changed after ``fit`` without
    refitting, and are also keywords of ``predict``.

    Parameters
    ----------
    engine : str or Engine
        It answers the queries that it can, and leaves the others to ``"auto"``.
    decision : str, Threshold or TopLabels
        How ``predict`` picks a set; see ``decide``. ``"own"`` is the method's own rule, such as a
        threshold or a wrapped classifier's ``predict``, and ``"map"`` the most probable set.
    constraints : list of Implies, Excludes, AtLeast, AtMost or ExactlyOne, optional
        Every prediction obeys them, and any that a call adds. They play no part in fitting.
    n_jobs : int, optional
        How many cores to use. Results do not depend on it.
    random_state : int, RandomState or None, default=0
        The seed of all that is random in fitting and in sampling.

    Attributes
    ----------
    graph_ : LabelGraph
    label_names_ : ndarray of shape (L,)
        Y's column names, or the sorted names in its lists, or else 0 to L - 1.
    label_frequencies_ : ndarray of shape (L,)
        The share of the training rows that have each label.
    classes_ : ndarray of shape (L, 2)
        After a 1-D binary target it is (2,), and outputs take scikit-learn's binary shapes.
        A model with ``decision_function`` and three or more labels has ``arange(L)`` instead.
    """

    engine: str | Engine
    decision: Decision
    constraints: Any
    n_jobs: int | None
    random_state: Any
    graph_: LabelGraph
    #: Whether ``_fit`` takes -1 in Y, for a label that is not known.
    _learns_from_partial_labels = False
    #: Whether scikit-learn's checks may expect ``predict`` to be the rounded probabilities.
    _rounds_marginals = True
    #: The most rows in a block of ``predict``: fewer where each takes long, so threads share them.
    _block_rows = 2**16

    def _fit(self, X: Matrix, Y: Array, sample_weight: Array | None) -> Reference | None:
        """Learn from checked inputs, Y being (n, L) int8, and set ``graph_`` over ``_labels``.

        Return held-out potentials of training rows (see ``_held_out``), or None if there are none.
        """
        raise NotImplementedError

    def _potentials(self, X: Matrix) -> Potentials:
        """Return the potentials of checked features."""
        raise NotImplementedError

    def _held_out(
        self,
        potentials_of: Callable[[Array], Potentials],
        n_rows: int,
        weights: Array | None = None,
    ) -> Reference:
        """Return the potentials of a sample of the training rows; none that weighs 0 is in it."""
        weights = np.ones(n_rows) if weights is None else weights
        rows = np.flatnonzero(weights)
        if len(rows) > REFERENCE_ROWS:
            rows = np.sort(np.random.default_rng(self.seed_).permutation(rows)[:REFERENCE_ROWS])
        return Reference(potentials_of(rows), weights[rows], rows)

    def _choices(self, X: Matrix) -> Choices | Potentials | None:
        """Return what the method itself picks, for ``decision="own"``, if the posterior cannot say.

        A method whose rule is to maximise a score of its own returns that, to be searched.
        """
        return None

    def _known_marginals(self, X: Matrix) -> Array | None:
        """Return the (n, L) marginals of the potentials, if they are known without inference."""
        return None

    @property
    def _takes_features_as_given(self) -> bool:
        """Whether X goes unconverted to a wrapped estimator."""
        return False

    def fit(self, X: Matrix, y: Any) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame of shape (n, d)
        y : array, sparse matrix or DataFrame of shape (n, L), or n lists of label names
            Cells are 0/1, bool or ±1; NaN is unknown, for the estimators that take it.
        """
        return self._check_and_fit(X, y, None)

    def _check_and_fit(self, X: Matrix, Y: Any, sample_weight: Any, **more: Any) -> Self:
        """Check the inputs and fit. ``more`` goes to ``_fit`` as it is."""
        refuse_lazy(X=X, y=Y, sample_weight=sample_weight, **more)
        as_engine(self.engine)
        check_decision(self.decision)
        # A fit that fails leaves the previous one whole, and one that succeeds leaves none of it.
        fitted = object.__new__(type(self))
        fitted.__dict__ = {key: value for key, value in vars(self).items() if key[-1] != "_"}
        fitted._fit_afresh(X, Y, sample_weight, **more)
        self.__dict__ = fitted.__dict__
        return self

    def _fit_afresh(self, X: Matrix, Y: Any, sample_weight: Any, **more: Any) -> None:
        X = read_features(self, X, True, self._takes_features_as_given)
        check_finite(self, X, self._takes_features_as_given)
        n_rows = X.shape[0]
        Y, names, self.classes_ = read_targets(self, Y, n_rows, self._learns_from_partial_labels)
        if len(names) > 2 and hasattr(self, "decision_function"):
            self.classes_ = np.arange(len(names))  # scikit-learn indexes it by the margins' signs
        weights = read_weights(sample_weight, n_rows)
        self.label_names_ = np.fromiter(names, object, len(names))
        self.seed_ = as_seed(self.random_state)
        if self.constraints is not None:
            blank = Potentials(LabelGraph.independent(names), np.zeros((1, len(names))))
            check_constraints(blank.given(constraints=self.constraints))
        reference = self._fit(X, Y, weights, **more)
        if reference is None:
            seen = self._held_out(
                lambda rows: self._potentials(take_rows(X, rows)), n_rows, weights
            )
            reference = Reference(seen.potentials, seen.weights)

        shares = np.ones(n_rows) if weights is None else weights
        totals: Any = shares.sum()
        if Y.min() == UNKNOWN:
            Y, totals = Y.clip(0), np.maximum(shares @ (Y != UNKNOWN), 1e-300)
        self.label_frequencies_ = np.einsum("n,nl->l", shares, Y) / totals
        self._packed_sets_ = np.packbits(Y if weights is None else Y[weights > 0], axis=1)
        self._reference_ = reference

    @property
    def _labels(self) -> tuple[Any, ...]:
        return tuple(self.label_names_)

    @property
    def label_sets_(self) -> Array:
        """The distinct label sets of the training rows, as (S, L); unknown labels are off."""
        unpacked = np.unpackbits(self._packed_sets_, axis=1, count=len(self.label_names_))
        return distinct_sets(unpacked.view(np.int8))[0]

    def potentials(self, X: Matrix) -> Potentials:
        """Return the log-potentials of each row of X, without evidence or constraints."""
        X = self._features(X)
        n_bytes = 8 * X.shape[0] * self._reference_.potentials.row_size
        instead = "predict or predict_proba, which work in blocks, or fewer rows at a time"
        check_memory(f"A batch of potentials for {X.shape[0]:,} rows", n_bytes, instead)
        return self._potentials(X)

    def posterior(
        self,
        X: Matrix,
        engine: str | Engine | None = None,
        evidence: Any = None,
        constraints: Any = None,
        random_state: Any = None,
    ) -> Posterior:
        """Return the distribution over the label sets of each row of X.

        The keywords are those of ``infer``, and default to the model's own; ``constraints`` add
        to the model's. An engine that is named here answers a query or refuses it.
        """
        refuse_lazy(evidence=evidence)
        constraints = self._with_own_constraints(constraints)
        return self._posterior(self.potentials(X), engine, evidence, constraints, random_state)

    def predict(
        self,
        X: Matrix,
        *,
        engine: str | Engine | None = None,
        decision: Decision | None = None,
        evidence: Any = None,
        constraints: Any = None,
    ) -> Array:
        """Return one label set for each row, as an (n, L) integer array of 0 and 1.

        ``evidence`` is ``{label: 0 or 1}``, or (n, L) with NaN for unknown. For this call,
        ``engine`` and ``decision`` replace the model's own, and ``constraints`` add to its own.
        A Dask array or DataFrame gives a lazy one.
        """
        if is_lazy(X):
            given = {"engine": engine, "evidence": evidence, "constraints": constraints}
            return predict_lazily(self, "predict", X, decision=decision, **given)
        rule = self.decision if decision is None else decision
        check_decision(rule)
        is_free = self._is_free(evidence, constraints)

        def best_sets(block: Matrix, posterior: PosteriorOf) -> Array:
            choices = self._choices(block) if rule in OWN_RULES and block.shape[0] else None
            # The support engine asks for the likeliest of some sets; the method may pick none.
            if choices is None or isinstance(self._engine(engine), Support):
                return decide(posterior(self._potentials(block)), rule, self._reference_)
            if isinstance(choices, Potentials):
                return posterior(choices).map()
            if is_free and not isinstance(choices, list):
                return choices  # nothing can overturn them, so the probabilities are not needed
            return decide(posterior(self._potentials(block)), rule, choices=choices)

        sets = self._answer(best_sets, np.int64, X, engine, evidence, constraints)
        return self.classes_[sets[:, 0]] if self.classes_.shape == (2,) else sets

    def predict_labels(self, X: Matrix, **keywords: Any) -> list[list[Any]]:
        """Return the names of each row's predicted labels; the keywords are ``predict``'s."""
        refuse_lazy(X=X)
        sets = self.predict(X, **keywords)
        rows, labels = np.nonzero(sets if sets.ndim == 2 else sets[:, None] == self.classes_[1])
        by_row = np.split(self.label_names_[labels], np.searchsorted(rows, np.arange(len(sets))))
        return list(map(np.ndarray.tolist, by_row[1:]))

    def predict_proba(
        self,
        X: Matrix,
        *,
        engine: str | Engine | None = None,
        evidence: Any = None,
        constraints: Any = None,
    ) -> Array:
        """Return the (n, L) marginals P(y_j = 1 | x).

        They are exact where that is affordable and sampled otherwise;
        ``posterior(X).is_exact("marginals")`` tells which. A Dask X gives a lazy result.
        """
        if is_lazy(X):
            given = {"engine": engine, "evidence": evidence, "constraints": constraints}
            return predict_lazily(self, "predict_proba", X, **given)

        is_plain = self._is_free(evidence, constraints) and self._engine(engine) is None

        def probabilities(block: Matrix, posterior_of: PosteriorOf) -> Array:
            marginals = self._known_marginals(block) if is_plain else None
            if marginals is None:
                posterior = posterior_of(self._potentials(block))
                marginals = posterior.marginals()
                if posterior.potentials.conditioned:  # only evidence and constraints give certainty
                    return marginals
            return np.clip(marginals, _LEAST, _MOST, out=marginals)

        marginals = self._answer(probabilities, np.float64, X, engine, evidence, constraints)
        return np.hstack([1 - marginals, marginals]) if self.classes_.shape == (2,) else marginals

    def score(self, X: Matrix, y: Any, sample_weight: Any = None) -> float:
        """Return the subset accuracy: the share of rows in which every known label is right."""
        from sklearn.metrics import accuracy_score

        refuse_lazy(X=X, y=y, sample_weight=sample_weight)
        predicted = self.predict(X)
        if predicted.ndim == 2:
            y = as_label_matrix(y, allow_missing=True, labels=self._labels)[0]
            check_consistent_length(y, predicted)
            y = np.where(y == UNKNOWN, predicted, y)
        return float(accuracy_score(y, predicted, sample_weight=sample_weight))

    def couplings(self) -> "pd.DataFrame":
        """Return the edges of ``graph_``, strongest first.

        The columns are ``source`` and ``target``, ``weight`` (what one label being on adds to the
        other's log-odds), ``sign`` ("attracts", "repels" or "none") and ``strength``. A model that
        has no weight for an edge reports the two labels' log odds ratio given x, pooled over
        training rows.
        """
        check_is_fitted(self)
        return coupling_table(self.graph_, self._coupled_potentials)

    @property
    def _coupled_potentials(self) -> Potentials:
        """The potentials whose edges ``couplings`` describes."""
        return self._reference_.potentials

    def _features(self, X: Matrix, check_values: bool = True) -> Matrix:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        refuse_lazy(X=X)
        X = read_features(self, X, False, self._takes_features_as_given)
        if check_values:
            check_finite(self, X, self._takes_features_as_given)
        return X

    def _engine(self, given: Any) -> Engine | None:
        return as_engine(self.engine if given is None else given)

    def _is_free(self, evidence: Any, constraints: Any) -> bool:
        return evidence is None and constraints is None and self.constraints is None

    def _with_own_constraints(self, added: Any) -> Any:
        """Return the model's constraints and a call's. Each may be one, several or None."""
        if added is None or self.constraints is None:
            return self.constraints if added is None else added
        return [*_listed(self.constraints), *_listed(added)]

    def _answer(
        self,
        ask: Callable[[Matrix, PosteriorOf], Array],
        dtype: type,
        X: Matrix,
        engine: Any,
        evidence: Any,
        constraints: Any,
    ) -> Array:
        """Return what ``ask`` makes of each block of rows, as (n, L)."""
        refuse_lazy(evidence=evidence)
        X = self._features(X, check_values=False)
        n_rows, n_labels = X.shape[0], self.graph_.n_labels
        clamps = None if evidence is None else read_evidence(evidence, self.graph_, n_rows)
        constraints, shortfalls = self._with_own_constraints(constraints), Shortfalls(n_rows)

        def answer(block: Matrix, rows: slice) -> Array:
            check_finite(self, block, self._takes_features_as_given, rows.start)
            if self._takes_features_as_given and sparse.issparse(block) and block is not X:
                block = block.copy()  # even abs() tidies it in place, which would scramble X
            return ask(block, partial(posterior, rows))

        def posterior(rows: slice, potentials: Potentials) -> Posterior:
            if clamps is not None:
                potentials = replace(potentials, clamps=clamps[rows])
            block_of = rows.start, shortfalls
            return self._posterior(potentials, engine, None, constraints, None, *block_of)

        row_size = self._reference_.potentials.row_size if n_rows > 1 else 1
        blocks = split_rows(n_rows, row_size, self._block_rows)
        answers = gather(answer, X, blocks, n_labels, dtype, self.n_jobs)
        shortfalls.warn(stacklevel=3)
        return answers

    def _posterior(
        self,
        potentials: Potentials,
        engine: Any,
        evidence: Any,
        constraints: Any,
        seed: Any,
        first_row: int = 0,
        shortfalls: Shortfalls | None = None,
    ) -> Posterior:
        chosen = self._engine(engine)
        if isinstance(chosen, Support) and chosen.sets is None and listed_sets(potentials) is None:
            chosen = Support(self.label_sets_)
        given = potentials.given(evidence, constraints)
        seed = self.seed_ if seed is None else as_seed(seed)
        return Posterior(
            given, chosen, seed, self.n_jobs, engine is not None, first_row, shortfalls
        )

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_reference_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.classifier_tags.multi_label = True
        tags.classifier_tags.poor_score = not self._rounds_marginals  # no other tag says so
        tags.input_tags.sparse = True
        return tags


def _listed(constraints: Any) -> Collection[Any]:
    several = isinstance(constraints, Collection) and not isinstance(constraints, str)
    return constraints if several else [constraints]


class WeightedEstimator(LabelGraphEstimator):
    """An estimator whose training rows can be weighted."""

    def fit(self, X: Matrix, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame of shape (n, d)
        y : array, sparse matrix or DataFrame of shape (n, L), or n lists of label names
            Cells are 0/1, bool or ±1; NaN is unknown, for the estimators that take it.
        sample_weight : array of shape (n,), optional
            A weight of 2 counts a row twice.
        """
        return self._check_and_fit(X, y, sample_weight)
