"""The methods that users call on every estimator. What a method defines is in ``learner.py``."""

from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, MultiOutputMixin
from sklearn.utils import Tags, check_scalar
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from labelgraph._base.limits import check_memory
from labelgraph._base.parallel.dask_backend import is_lazy, refuse_lazy
from labelgraph._base.types import Array, Matrix
from labelgraph.decisions import Decision, check_decision, decide
from labelgraph.decisions.dispatch import OWN_RULES, decide_sparse
from labelgraph.inference import Engine, Posterior, Support
from labelgraph.labels.matrix import as_sparse_labels, sparse_labels
from labelgraph.labels.names import names_of_rows
from labelgraph.labels.sets import likeliest
from labelgraph.learners._core.call import Call, PosteriorOf
from labelgraph.learners._core.dask_predict import predict_lazily
from labelgraph.learners._core.jupyter import DrawsItsGraph
from labelgraph.learners._core.learner import Learner
from labelgraph.learners._core.targets import read_weights
from labelgraph.potentials import UNKNOWN, Potentials

if TYPE_CHECKING:
    import pandas as pd

_LEAST, _MOST = np.finfo(float).tiny, np.nextafter(1.0, 0.0)


class LabelGraphEstimator(DrawsItsGraph, ClassifierMixin, MultiOutputMixin, Learner):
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

    def fit(self, X: Matrix, y: Any) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame of shape (n, d)
        y : array, sparse matrix or DataFrame of shape (n, L), or n lists of label names
            Values are 0/1, bool or ±1; NaN is unknown, for the estimators that take it.
        """
        return self._check_and_fit(X, y, None)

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
        call = Call(self, engine, evidence, constraints)
        return call.posterior(self.potentials(X), random_state)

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
        call = Call(self, engine, evidence, constraints)
        sets = call.in_blocks(partial(self._sets_in, call, self._rule(decision)), X, np.int64)
        return self.classes_[sets[:, 0]] if self.classes_.shape == (2,) else sets

    def predict_sparse(
        self,
        X: Matrix,
        *,
        engine: str | Engine | None = None,
        decision: Decision | None = None,
        evidence: Any = None,
        constraints: Any = None,
    ) -> Matrix:
        """Return the sets of ``predict`` as an (n, L) ``csr_array`` of int8, for many labels."""
        call, rule = Call(self, engine, evidence, constraints), self._rule(decision)

        def sparse_sets(block: Matrix, posterior: PosteriorOf) -> Matrix:
            if self.has_shortlist:
                return decide_sparse(posterior(self._potentials(block)), rule, self._reference_)
            return sparse_labels(self._sets_in(call, rule, block, posterior).astype(np.int8))

        return call.in_blocks(sparse_sets, X, None)

    def _rule(self, decision: Decision | None) -> Decision:
        rule = self.decision if decision is None else decision
        check_decision(rule)
        return rule

    def _sets_in(self, call: Call, rule: Decision, block: Matrix, posterior: PosteriorOf) -> Array:
        is_plain = rule == "map" and call.is_unconditioned and call.engine is None
        if is_plain and (modes := self._known_modes(block)) is not None:
            return modes
        choices = self._choices(block) if rule in OWN_RULES and block.shape[0] else None
        # The support engine asks for the likeliest of some sets; the method may pick none.
        if choices is None or isinstance(call.engine, Support):
            return decide(posterior(self._potentials(block)), rule, self._reference_)
        if isinstance(choices, Potentials):
            return posterior(choices).map()
        if call.is_unconditioned and not isinstance(choices, list):
            return choices  # nothing can overturn them, so the probabilities are not needed
        return decide(posterior(self._potentials(block)), rule, choices=choices)

    def predict_labels(self, X: Matrix, **keywords: Any) -> list[list[Any]]:
        """Return the names of each row's predicted labels; the keywords are ``predict``'s."""
        return names_of_rows(self.predict_sparse(X, **keywords), self.label_names_)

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

        call = Call(self, engine, evidence, constraints)
        marginals = call.in_blocks(partial(self._marginals_in, call), X, np.float64)
        return np.hstack([1 - marginals, marginals]) if self.classes_.shape == (2,) else marginals

    def top_labels(
        self,
        X: Matrix,
        k: int,
        *,
        engine: str | Engine | None = None,
        evidence: Any = None,
        constraints: Any = None,
    ) -> tuple[Array, Array]:
        """Return the columns of each row's k likeliest labels, and their probabilities.

        Both are (n, k), likeliest first, or (n, L) if there are fewer labels. A tie goes to the
        earlier column. The keywords are ``predict_proba``'s, but no (n, L) array is made.

        Examples
        --------
        >>> from labelgraph import BinaryRelevance
        >>> model = BinaryRelevance().fit([[0], [1], [2], [3]], [["low"]] * 2 + [["high"]] * 2)
        >>> model.label_names_[model.top_labels([[0], [3]], 1)[0]].tolist()
        [['low'], ['high']]
        """
        check_is_fitted(self)
        k = min(check_scalar(k, "k", Integral, min_val=1), len(self.label_names_))
        call = Call(self, engine, evidence, constraints)

        def ranked(block: Matrix, posterior_of: PosteriorOf) -> Array:
            if self.has_shortlist:
                return np.hstack(posterior_of(self._potentials(block)).top_labels(k))
            return np.hstack(likeliest(k, self._marginals_in(call, block, posterior_of)))

        both = call.in_blocks(ranked, X, np.float64, width=2 * k)
        return both[:, :k].astype(np.int64), both[:, k:].copy()

    def _marginals_in(self, call: Call, block: Matrix, posterior_of: PosteriorOf) -> Array:
        is_plain = call.is_unconditioned and call.engine is None
        marginals = self._known_marginals(block) if is_plain else None
        if marginals is None:
            posterior = posterior_of(self._potentials(block))
            marginals = posterior.marginals()
            if posterior.potentials.conditioned:  # only evidence and constraints give certainty
                return marginals
        return np.clip(marginals, _LEAST, _MOST, out=marginals)

    def score(self, X: Matrix, y: Any, sample_weight: Any = None) -> float:
        """Return the subset accuracy: the share of rows in which every known label is right."""
        from sklearn.metrics import accuracy_score

        refuse_lazy(X=X, y=y, sample_weight=sample_weight)
        check_is_fitted(self)
        if self.classes_.shape == (2,):
            return float(accuracy_score(y, self.predict(X), sample_weight=sample_weight))
        predicted = self.predict_sparse(X)
        y = as_sparse_labels(y, allow_missing=True, labels=self._labels)[0]
        check_consistent_length(y, predicted)
        y = self.with_implied_labels(y)
        is_right = ((y != predicted) > (y == UNKNOWN)).sum(axis=1) == 0
        return float(np.average(is_right, weights=read_weights(sample_weight, len(is_right))))

    def couplings(self, *, edges_only: bool = True) -> "pd.DataFrame":
        """Return how the two labels of each edge of ``graph_`` depend on each other, given x.

        Parameters
        ----------
        edges_only : bool, default=True
            If false, also list the other pairs whose ``residual`` is beyond noise, such as those
            that the default model's bonus for recurring sets joins.

        Returns
        -------
        DataFrame, strongest first
            ``source`` and ``target`` name the pair. ``weight`` is what one label being on adds to
            the other's log-odds. In a plain CRF or a logistic chain, that is the edge's parameter.
            In any other model it is the pair's log odds ratio given x under the whole distribution,
            pooled over training rows; ``attrs["measure"]`` says which. In a taxonomy it is
            infinite. ``sign`` is "attracts", "repels" or "none", and ``strength`` its size.

            Where rows have few labels, all labels compete. ``attrs["shared"]`` is the log odds
            ratio that this gives a typical pair, ``residual`` is what the pair has beyond the
            competition, and ``standard_error`` is the residual's, to a first approximation.

        References
        ----------
        Mantel and Haenszel (1959), Statistical aspects of the analysis of data from retrospective
        studies of disease.

        Examples
        --------
        >>> from labelgraph import CRF
        >>> model = CRF().fit([[0]] * 40, [["salt", "pepper"], []] * 20)
        >>> model.couplings()[["source", "target", "sign"]].values.tolist()
        [['pepper', 'salt', 'attracts']]
        """
        check_is_fitted(self)
        found = self._couplings()
        found = found.take(slice(len(self.graph_.edge_index) if edges_only else None))
        return found.table(self.graph_.labels)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.classifier_tags.multi_label = True
        tags.classifier_tags.poor_score = not self._rounds_marginals  # no other tag says so
        tags.input_tags.sparse = True
        return tags


class WeightedEstimator(LabelGraphEstimator):
    """An estimator whose training rows can be weighted."""

    def fit(self, X: Matrix, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame of shape (n, d)
        y : array, sparse matrix or DataFrame of shape (n, L), or n lists of label names
            Values are 0/1, bool or ±1; NaN is unknown, for the estimators that take it.
        sample_weight : array of shape (n,), optional
            A weight of 2 counts a row twice.
        """
        return self._check_and_fit(X, y, sample_weight)
