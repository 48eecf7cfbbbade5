"""A conditional random field over the labels."""

from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.utils import Tags

from labelgraph._base.parallel.threads import one_blas_thread
from labelgraph._base.types import Array, Matrix
from labelgraph.decisions import Decision, Reference
from labelgraph.inference import Engine
from labelgraph.learners._core.base import WeightedEstimator
from labelgraph.learners._core.folds import folds_for
from labelgraph.learners._core.wrapping import with_input_tags
from labelgraph.learners._stacking.calibrated_crf import FieldFitter
from labelgraph.learners._stacking.cross_fitted import CrossFitted
from labelgraph.learners._stacking.given_scores import GivenScores
from labelgraph.learners.random_fields._crf_checks import check_settings, check_size
from labelgraph.potentials import Potentials
from labelgraph.solvers.crf.objective import CRFObjective
from labelgraph.solvers.crf.template import blank_potentials, crf_potentials, undirected_graph
from labelgraph.solvers.crf.trainer import CRFFit, CRFTrainer
from labelgraph.solvers.linalg.design import Design
from labelgraph.solvers.linalg.empty_columns import Columns
from labelgraph.solvers.linalg.products import linear_scores
from labelgraph.solvers.logistic.fit import fit_logistic

#: How strongly each label's calibration is drawn towards that of all labels.
SHRINKAGE = 5.0


class CRF(WeightedEstimator):
    """A conditional random field: score(x, y) = Σ_j y_j·(w_j·x + b_j) + Σ_edges θ_jk·y_j·y_k.

    P(y | x) is proportional to exp score(x, y), and fitting maximises

        Σ_i log P(y_i | x_i) - ‖w‖²/(2·C) - ‖θ‖²/(2·coupling_C).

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
        on, and the CRF learns their calibration. An estimator is cross-fitted to get such scores;
        a ``FrozenEstimator`` is used as it is, and must also have been trained on other rows.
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
    def takes_scores(self) -> bool:
        """Whether X holds logits or probabilities."""
        return isinstance(self.unary, str)

    @property
    def _takes_features_as_given(self) -> bool:
        if self.__sklearn_is_fitted__():
            return isinstance(getattr(self, "base_learner_", None), CrossFitted)
        return not (self.unary is None or isinstance(self.unary, str))

    def _fit(self, X: Matrix, Y: Array, sample_weight: Array | None) -> Reference | None:
        check_settings(self)
        check_size(self, X, Y)
        row_weights = np.ones(len(Y)) if sample_weight is None else sample_weight
        settings = self.coupling_C, self.objective, self.max_iter, self.tol
        trainer = CRFTrainer(Y, row_weights, *settings, self.n_jobs, self.verbose, self.seed_)
        if self.unary is None:
            self._fit_on_features(X, trainer, sample_weight)
            return None
        return self._fit_on_scores(X, trainer, sample_weight)

    def _fit_on_features(self, X: Matrix, trainer: CRFTrainer, weights: Array | None) -> None:
        columns = Columns.of(X)
        X, Y = columns.narrowed(X), trainer.Y

        # 1. With θ = 0, the model is one logistic regression per label.
        folds = folds_for(self.C, X, Y, self.seed_)
        alone = fit_logistic(X, Y, C=self.C, sample_weight=weights, n_jobs=self.n_jobs, folds=folds)
        probabilities = linear_scores(X, alone.coef, alone.intercept)
        expit(probabilities, out=probabilities)

        # 2. The graph says which θ may differ from 0.
        shape = self._learn_graph(trainer, probabilities)

        # 3. From there, w, b and θ maximise the penalised likelihood together.
        objective = partial(CRFObjective, Design(X, weights), C=alone.C, coupling_C=self.coupling_C)
        start = np.vstack([alone.coef, alone.intercept])
        with one_blas_thread():
            fit = trainer.fit(objective, shape, start, probabilities)
        self._keep_couplings(fit)
        labels, edges = np.split(fit.weights.linear, [Y.shape[1]], axis=1)
        self.coef_, self.intercept_ = _coef_and_intercept(labels, columns)
        if edges.size:
            self.edge_coef_, self.edge_weights_ = _coef_and_intercept(edges, columns)

    def _fit_on_scores(self, X: Matrix, trainer: CRFTrainer, weights: Array | None) -> Reference:
        # 1. A base learner scores rows that it did not see.
        self.base_learner_ = self._new_base_learner()
        scores = self.base_learner_.fit(X, trainer.Y, self.seed_, weights)

        # 2 and 3. The same stages as on features, with each label's scores as its only features.
        fitter = FieldFitter(scores, trainer, SHRINKAGE)
        shape = self._learn_graph(trainer, fitter.probabilities)
        fit = fitter.fit(shape)
        self.field_ = fitter.field(shape, fit)
        self._keep_couplings(fit)
        unary = self.field_.unary(scores)
        return self._held_out(lambda rows: self._coupled(unary[rows]), len(unary), weights)

    def _new_base_learner(self) -> GivenScores | CrossFitted:
        if isinstance(self.unary, str):
            return GivenScores(self.unary, self._labels, getattr(self, "feature_names_in_", None))
        return CrossFitted(self.unary, self.n_jobs, self.verbose, self._labels)

    def _learn_graph(self, trainer: CRFTrainer, probabilities: Array) -> Potentials:
        """Set ``graph_``, and return potentials on it with every weight 0."""
        weights = trainer.row_weights
        self.graph_ = undirected_graph(self.graph, trainer.Y, probabilities, self._labels, weights)
        conditional = self.couplings_depend_on_x and len(self.graph_.edge_index) > 0
        return blank_potentials(self.graph_, conditional)

    def _keep_couplings(self, fit: CRFFit) -> None:
        (_, pairs, tables), self.objective_, self.n_iter_ = fit
        self.edge_weights_, self.clique_weights_ = pairs.copy(), tables.copy()

    def _potentials(self, X: Matrix) -> Potentials:
        if hasattr(self, "base_learner_"):
            return self._coupled(self.field_.unary(self.base_learner_(X)))
        scores = linear_scores(X, self.coef_.T, self.intercept_)
        if hasattr(self, "edge_coef_"):
            scores = np.hstack([scores, linear_scores(X, self.edge_coef_.T, self.edge_weights_)])
        return self._coupled(scores)

    def _coupled(self, scores: Array) -> Potentials:
        """Add θ to (n, L) unary scores, which any couplings that depend on x follow."""
        if not (hasattr(self, "edge_coef_") or len(self.clique_weights_)):
            return Potentials(self.graph_, scores, self.graph_.edge_index, self.edge_weights_)
        shape = blank_potentials(self.graph_, hasattr(self, "edge_coef_"))
        return crf_potentials(shape, scores, self.edge_weights_, self.clique_weights_)

    def __sklearn_tags__(self) -> Tags:
        return with_input_tags(super().__sklearn_tags__(), self.unary)


def _coef_and_intercept(linear: Array, columns: Columns) -> tuple[Array, Array]:
    """Split (used + 1, k) weights into (k, d) for all the features, and the (k,) intercepts."""
    return columns.widened(linear[:-1].copy()).T, linear[-1].copy()
