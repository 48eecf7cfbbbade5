"""A conditional random field over the labels."""

from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.utils import Tags, check_scalar

from labelgraph._base.limits import check_memory
from labelgraph._base.parallel.threads import one_blas_thread
from labelgraph._base.parameters import check_real
from labelgraph._base.types import Array, Matrix
from labelgraph.decisions import Decision, Reference
from labelgraph.inference import Engine
from labelgraph.learners._core.base import WeightedEstimator
from labelgraph.learners._core.folds import folds_for
from labelgraph.learners._core.memory_estimate import DESCENT, Footprint
from labelgraph.learners._core.wrapping import with_input_tags
from labelgraph.learners._stacking.calibrated_crf import fit_calibrated_crf
from labelgraph.learners._stacking.cross_fitted import CrossFitted
from labelgraph.learners._stacking.given_scores import GivenScores
from labelgraph.potentials import Potentials
from labelgraph.solvers.crf.objective import CRFObjective
from labelgraph.solvers.crf.template import blank_potentials, crf_potentials, undirected_graph
from labelgraph.solvers.crf.trainer import (
    OBJECTIVES,
    CRFFit,
    CRFTrainer,
)
from labelgraph.solvers.linalg.design import Design
from labelgraph.solvers.linalg.empty_columns import Columns
from labelgraph.solvers.linalg.products import linear_scores
from labelgraph.solvers.logistic.fit import fit_logistic

#: How strongly each label's calibration is drawn towards that of all labels.
SHRINKAGE = 5.0


class CRF(WeightedEstimator):
    """A random field: score(x, y) = Σ_j y_j·(w_j·x + b_j) + Σ_edges θ_jk·y_j·y_k.

    A clique of three or more labels also gets a table with a weight for each of its assignments.
    NaN in Y is unknown: the likelihood sums over it, and the pseudo-likelihood samples it.

    Parameters
    ----------
    graph : LabelGraph, networkx graph or str, default="tree"
        ``"independent"``, ``"chain"``, ``"tree"`` (Chow-Liu), ``"sparse"`` (learned, of treewidth
        at most 4) or ``"full"``. The directions of edges are ignored.
    unary : None, "logits", "probabilities" or estimator, default=None
        Where each label's own score comes from. By default it is linear in X. With ``"logits"``
        or ``"probabilities"``, X is another model's (n, L) scores on rows that it was not trained
        on, and the field learns their calibration. An estimator is cross-fitted to get such scores.
    C : float or "cv", default=1.0
        The inverse penalty on the feature weights; ``"cv"`` takes, for each label, the value that
        cross-validation picks for it alone.
    coupling_C : float, default=1.0
        The inverse penalty on the couplings.
    couplings_depend_on_x : bool, default=False
        Make each θ_jk linear in x.
    objective : {"auto", "likelihood", "pseudolikelihood"}, default="auto"
        ``"auto"`` maximises the exact likelihood where inference is cheap enough to repeat on
        every row at every step, and the pseudo-likelihood otherwise.
    max_iter : int, default=1000
    tol : float, default=1e-8
        Stop when a step expects to gain less than this share of the objective.
    engine, decision, constraints, n_jobs, random_state
        See ``LabelGraphEstimator``.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    coef_ : ndarray of shape (L, d)
    intercept_ : ndarray of shape (L,)
        If ``unary`` is ``None``.
    edge_weights_ : ndarray of shape (E,)
        θ, in the order of ``graph_.edges``.
    edge_coef_ : ndarray of shape (E, d)
        If the couplings depend on x.
    clique_weights_ : ndarray
        The tables of the cliques of three or more labels, side by side.
    objective_ : str
        The objective that was maximised.
    n_iter_ : int

    References
    ----------
    Ghamrawi and McCallum (2005), Collective multi-label classification.

    Examples
    --------
    >>> from labelgraph import CRF, load_segments
    >>> X, Y = load_segments(return_X_y=True)
    >>> model = CRF(graph="full").fit(X[::2], Y[::2])
    >>> model.objective_, model.score(X[1::2], Y[1::2]) > 0.85
    ('likelihood', True)
    """

    _learns_from_partial_labels = True

    def __init__(
        self,
        graph: Any = "tree",
        *,
        unary: Any = None,
        C: float | str = 1.0,
        coupling_C: float = 1.0,
        couplings_depend_on_x: bool = False,
        objective: str = "auto",
        max_iter: int = 1000,
        tol: float = 1e-8,
        engine: str | Engine = "auto",
        decision: Decision = "map",
        constraints: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.graph = graph
        self.unary = unary
        self.C = C
        self.coupling_C = coupling_C
        self.couplings_depend_on_x = couplings_depend_on_x
        self.objective = objective
        self.max_iter = max_iter
        self.tol = tol
        self.engine = engine
        self.decision = decision
        self.constraints = constraints
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @property
    def _takes_features_as_given(self) -> bool:
        if self.__sklearn_is_fitted__():
            return isinstance(getattr(self, "base_learner_", None), CrossFitted)
        return not (self.unary is None or isinstance(self.unary, str))

    def _fit(self, X: Matrix, Y: Array, sample_weight: Array | None) -> Reference | None:
        self._check_parameters()
        linear = Footprint(cell=22, weight=8, used_weight=DESCENT, pair=32)
        (linear if self.unary is None else Footprint(cell=115, pair=32)).check(self, X, Y)
        row_weights = np.ones(len(Y)) if sample_weight is None else sample_weight
        settings = self.coupling_C, self.objective, self.max_iter, self.tol
        trainer = CRFTrainer(Y, row_weights, *settings, self.n_jobs, self.verbose, self.seed_)
        if self.unary is None:
            self._keep(self._fit_on_features(X, trainer, sample_weight))
            return None
        unary = self._fit_on_scores(X, trainer, sample_weight)
        return self._held_out(lambda rows: self._field(unary[rows]), len(Y), sample_weight)

    def _keep(self, fit: CRFFit) -> None:
        weights, self.objective_, self.n_iter_ = fit
        self.edge_weights_, self.clique_weights_ = weights.pairs.copy(), weights.entries.copy()

    def _fit_on_features(self, X: Matrix, trainer: CRFTrainer, weights: Array | None) -> CRFFit:
        columns = Columns.of(X)
        X = columns.narrowed(X)
        if self.couplings_depend_on_x:  # the graph hardly depends on the chances, so look now
            self._check_edge_weights(X, trainer, columns.width)
        start = fit_logistic(
            X,
            trainer.Y,
            C=self.C,
            sample_weight=weights,
            n_jobs=self.n_jobs,
            folds=folds_for(self.C, X, trainer.Y, self.seed_),
        )
        probabilities = linear_scores(X, start.coef, start.intercept)
        expit(probabilities, out=probabilities)
        shape = self._learn_shape(trainer, probabilities)
        build = partial(CRFObjective, Design(X, weights), C=start.C, coupling_C=self.coupling_C)
        with one_blas_thread():
            fit = trainer.fit(build, shape, np.vstack([start.coef, start.intercept]), probabilities)
        labels, edges = np.split(fit.weights.linear, [len(start.C)], axis=1)
        self.coef_, self.intercept_ = columns.widened(labels[:-1].copy()).T, labels[-1].copy()
        if not edges.size:
            return fit
        self.edge_coef_ = columns.widened(edges[:-1].copy()).T
        return fit._replace(weights=fit.weights._replace(pairs=edges[-1]))

    def _check_edge_weights(self, X: Matrix, trainer: CRFTrainer, width: int) -> None:
        graph = undirected_graph(self.graph, trainer.Y, np.zeros(1), self._labels, None)
        n_edges, (n_rows, n_used) = len(graph.edge_index), X.shape
        check_memory(
            f"couplings_depend_on_x with {n_edges:,} edges, {n_rows:,} rows and {width:,} features",
            n_edges * (64 * n_rows + DESCENT * n_used + 8 * width),
            "a sparser graph, or couplings_depend_on_x=False",
        )

    def _fit_on_scores(self, X: Matrix, trainer: CRFTrainer, weights: Array | None) -> Array:
        """Fit, and return the held-out unary scores of the training rows."""
        self.base_learner_: GivenScores | CrossFitted
        if isinstance(self.unary, str):
            names = getattr(self, "feature_names_in_", None)
            self.base_learner_ = GivenScores(self.unary, self._labels, names)
        else:
            self.base_learner_ = CrossFitted(self.unary, self.n_jobs, self.verbose, self._labels)
        features = self.base_learner_.fit(X, trainer.Y, self.seed_, weights)
        learn_shape = partial(self._learn_shape, trainer)
        self.field_, fit = fit_calibrated_crf(features, trainer, learn_shape, SHRINKAGE)
        self._keep(fit)
        return self.field_.unary(features)

    def _learn_shape(self, trainer: CRFTrainer, probabilities: Array) -> Potentials:
        weights = trainer.row_weights
        self.graph_ = undirected_graph(self.graph, trainer.Y, probabilities, self._labels, weights)
        conditional = self.couplings_depend_on_x and len(self.graph_.edge_index) > 0
        return blank_potentials(self.graph_, conditional)

    def _check_parameters(self) -> None:
        if self.objective not in OBJECTIVES:
            raise ValueError(f"objective must be one of {OBJECTIVES}; got {self.objective!r}.")
        if isinstance(self.unary, str) and self.unary not in ("logits", "probabilities"):
            raise ValueError(
                f'unary must be "logits", "probabilities" or an estimator; got {self.unary!r}.'
            )
        if self.couplings_depend_on_x and self.unary is not None:
            raise ValueError("couplings_depend_on_x needs the features themselves, so unary=None.")
        check_scalar(self.max_iter, "max_iter", Integral, min_val=1)
        check_real(self.tol, "tol", zero=True)
        check_real(self.coupling_C, "coupling_C")

    def _potentials(self, X: Matrix) -> Potentials:
        if hasattr(self, "base_learner_"):
            return self._field(self.field_.unary(self.base_learner_(X)))
        scores = linear_scores(X, self.coef_.T, self.intercept_)
        if hasattr(self, "edge_coef_"):
            scores = np.hstack([scores, linear_scores(X, self.edge_coef_.T, self.edge_weights_)])
        return self._field(scores)

    def _field(self, scores: Array) -> Potentials:
        if not (hasattr(self, "edge_coef_") or len(self.clique_weights_)):
            return Potentials(self.graph_, scores, self.graph_.edge_index, self.edge_weights_)
        shape = blank_potentials(self.graph_, hasattr(self, "edge_coef_"))
        return crf_potentials(shape, scores, self.edge_weights_, self.clique_weights_)

    def __sklearn_tags__(self) -> Tags:
        return with_input_tags(super().__sklearn_tags__(), self.unary)
