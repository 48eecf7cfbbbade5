"""A conditional random field over the labels."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.utils import check_scalar

from labelgraph._base.threads import blas_controller
from labelgraph._base.types import Array, Matrix
from labelgraph.decisions import Decision
from labelgraph.graph import LabelGraph, resolve_graph
from labelgraph.inference import Engine, Exhaustive, JunctionTree
from labelgraph.inference.auto import cheapest_exact
from labelgraph.learners.base import WeightedEstimator
from labelgraph.potentials import Potentials, Table
from labelgraph.solvers.descent import descend
from labelgraph.solvers.design import Design
from labelgraph.solvers.field_losses import Likelihood, Loss, PseudoLikelihood
from labelgraph.solvers.linear_field import FieldProblem, field_potentials
from labelgraph.solvers.logistic import fit_logistic
from labelgraph.solvers.products import linear_scores

OBJECTIVES = ("auto", "likelihood", "pseudolikelihood")
MAX_CLIQUE = 14
#: With couplings that depend on x: the most edges times rows, or edges times features.
MAX_EDGE_VALUES = 2**26
#: "auto" takes the exact likelihood if a pass takes at most this many nanoseconds, ...
EXACT_PASS = 3e8
#: ... or this many for each label of each row.
EXACT_LABEL = 200


class CRF(WeightedEstimator):
    """A random field: score(x, y) = Σ_j y_j·(w_j·x + b_j) + Σ_edges θ_jk·y_j·y_k.

    A clique of three or more labels also gets a table with a weight for each of its assignments.

    Parameters
    ----------
    graph : LabelGraph, networkx graph or str, default="tree"
        ``"independent"``, ``"chain"``, ``"tree"`` (Chow-Liu), ``"sparse"`` (learned, of treewidth
        at most 4) or ``"full"``. The directions of edges are ignored.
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

    def __init__(
        self,
        graph: Any = "tree",
        *,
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

    def _fit(self, X: Matrix, Y: Array, sample_weight: Array | None) -> None:
        self._check_parameters()
        graph = resolve_graph(self.graph, Y, self._labels, sample_weight)
        self.graph_ = (
            LabelGraph.from_index(graph.labels, graph.edge_index) if graph.directed else graph
        )
        n_labels, n_edges = Y.shape[1], len(graph.edge_index)
        conditional = self.couplings_depend_on_x and n_edges > 0
        if conditional and n_edges * max(X.shape) > MAX_EDGE_VALUES:
            raise ValueError(
                f"couplings_depend_on_x needs {n_edges * max(X.shape):.1e} values for {n_edges} "
                f"edges, past the limit of {MAX_EDGE_VALUES:.1e}. Use a sparser graph."
            )
        shape = _blank_potentials(self.graph_, conditional)
        row_weights = np.ones(len(Y)) if sample_weight is None else sample_weight
        loss = self._loss(shape, Y, row_weights)
        start = fit_logistic(
            X, Y, C=self.C, sample_weight=sample_weight, n_jobs=self.n_jobs, random_state=self.seed_
        )
        with blas_controller().limit(limits=1):  # the same sums whatever n_jobs is
            problem = FieldProblem(Design(X, sample_weight), shape, loss, start.C, self.coupling_C)
            vector, self.n_iter_ = np.zeros(len(problem.penalty)), 1
            problem.unpack(vector).linear[:, :n_labels] = np.vstack([start.coef, start.intercept])
            if n_edges:
                chances = expit(linear_scores(X, start.coef, start.intercept))
                precondition = problem.preconditioner(Y, chances)
                vector, self.n_iter_ = descend(
                    problem, vector, precondition, self.max_iter, self.tol, self.verbose
                )
        linear, self.edge_weights_, self.clique_weights_ = problem.unpack(vector)
        self.coef_, self.intercept_ = linear[:-1, :n_labels].copy().T, linear[-1, :n_labels].copy()
        if conditional:
            self.edge_coef_ = linear[:-1, n_labels:].copy().T
            self.edge_weights_ = linear[-1, n_labels:].copy()

    def _check_parameters(self) -> None:
        if self.objective not in OBJECTIVES:
            raise ValueError(f"objective must be one of {OBJECTIVES}; got {self.objective!r}.")
        check_scalar(self.max_iter, "max_iter", Integral, min_val=1)
        check_scalar(self.tol, "tol", Real, min_val=0)
        check_scalar(
            self.coupling_C,
            "coupling_C",
            Real,
            min_val=0,
            max_val=np.inf,
            include_boundaries="neither",
        )

    def _loss(
        self, shape: Potentials, Y: Array, row_weights: Array
    ) -> Callable[[Potentials], Loss]:
        cost, engine = cheapest_exact(shape, "expectations")
        self.objective_ = self.objective
        if self.objective == "auto":
            cheap = engine and cost <= max(EXACT_PASS / len(Y), EXACT_LABEL * shape.n_labels)
            self.objective_ = "likelihood" if cheap else "pseudolikelihood"
        if self.objective_ == "pseudolikelihood":
            return PseudoLikelihood(shape, Y, row_weights)
        engine = engine or next(
            (e for e in (JunctionTree(), Exhaustive()) if not e.objection(shape)), None
        )
        if engine is None:
            raise ValueError(
                f"The exact likelihood is out of reach: {JunctionTree().objection(shape)}. "
                'Use objective="pseudolikelihood", or graph="sparse".'
            )
        return Likelihood(shape, Y, row_weights, engine, self.n_jobs)

    def _potentials(self, X: Matrix) -> Potentials:
        scores = linear_scores(X, self.coef_.T, self.intercept_)
        if conditional := hasattr(self, "edge_coef_"):
            scores = np.hstack([scores, linear_scores(X, self.edge_coef_.T, self.edge_weights_)])
        elif not len(self.clique_weights_):
            return Potentials(self.graph_, scores, self.graph_.edge_index, self.edge_weights_)
        shape = _blank_potentials(self.graph_, conditional)
        return field_potentials(shape, scores, self.edge_weights_, self.clique_weights_)


def _blank_potentials(graph: LabelGraph, conditional: bool) -> Potentials:
    """Return one row of zeros on the pairs and the larger cliques of a graph."""
    cliques = [scope for scope in graph.clique_index if len(scope) > 2]
    if (largest := max(map(len, cliques), default=0)) > MAX_CLIQUE:
        raise ValueError(
            f"A clique of {largest} labels needs a table of 2^{largest} weights; the limit is "
            f"{MAX_CLIQUE} labels. Give its pairs as edges instead."
        )
    weights = np.zeros((1, len(graph.edge_index)))
    tables = tuple(Table(np.array(scope), np.zeros(2 ** len(scope))) for scope in cliques)
    unary = np.zeros((1, graph.n_labels))
    return Potentials(
        graph, unary, graph.edge_index, weights if conditional else weights[0], tables
    )
