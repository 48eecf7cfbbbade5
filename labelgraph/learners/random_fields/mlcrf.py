"""A neural network, followed by a chain CRF over the labels."""

from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from scipy.special import logit
from sklearn.utils import check_scalar

from labelgraph._base.parallel.jobs import run_jobs
from labelgraph._base.parallel.threads import one_blas_thread
from labelgraph._base.parameters import check_real
from labelgraph._base.types import Array, Matrix
from labelgraph.decisions import Decision, Reference
from labelgraph.graph import LabelGraph
from labelgraph.graph.chain_graph import chain_graph
from labelgraph.inference import Engine
from labelgraph.learners._core.base import LabelGraphEstimator
from labelgraph.learners._core.folds import rows_of_folds
from labelgraph.learners._core.memory_estimate import DESCENT, Footprint
from labelgraph.learners.random_fields._chain_crf import (
    SEQUENCE_INPUTS,
    ChainProblem,
    Sequences,
    shared_vectors,
    state_scores,
)
from labelgraph.learners.random_fields._crfsuite import SuiteTrainer, check_suite_size
from labelgraph.potentials import Potentials
from labelgraph.preprocessing.scaling import Scaling
from labelgraph.solvers.constant_labels import constant_log_odds
from labelgraph.solvers.mlp.losses import cross_entropy
from labelgraph.solvers.mlp.network import Network
from labelgraph.solvers.mlp.training import Training, train_network
from labelgraph.splits.inner import inner_folds

CHOICES = {
    "sequence_input": SEQUENCE_INPUTS,
    "transitions": ("untied", "tied"),
    "backend": ("native", "crfsuite"),
}
#: With ``cv=None``, one row in this many decides when the network stops.
STOPPING_SHARE = 10


class MLCRF(LabelGraphEstimator):
    """ML-CRF: a network's logits z become a sequence, which a linear-chain CRF labels.

    The features are scaled internally, and sparse ones stay sparse.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int, default=(128,)
    activation : {"relu", "sigmoid", "tanh"}, default="relu"
    dropout : float, default=0.5
        The share of the hidden units that each training step leaves out.
    weight_decay : float, default=1e-3
        Half of this times the squared weights is added to the mean loss of a row.
    learning_rate : float, default=2e-3
    batch_size : int, default=64
    max_epochs : int, default=200
    patience : int, default=10
        A network stops after this many epochs without progress on its held-out rows.
    cv : int or None, default=10
        The number of networks. Each leaves out one fold, and the CRF learns from their logits on
        those rows; new rows get the mean of their logits. ``None`` trains one network, and the CRF
        on its overconfident logits of the training rows.
    sequence_input : {"logit", "logit+projection", "projection"}, default="logit"
        What position j sees: z_j, the projection (z_j/‖z‖)·x, or both.
    transitions : {"untied", "tied"}, default="untied"
        A transition table for each adjacent pair of labels, or one for all.
    order : str or list, default="learned"
        The order of the chain, as in ``ClassifierChain``; ``"learned"`` puts dependent labels next
        to each other.
    C : float, default=1.0
        The inverse penalty on the CRF's weights.
    backend : {"native", "crfsuite"}, default="native"
        What trains the CRF. Both reach the same model, and the engines decode it.
    max_iter : int, default=1000
    tol : float, default=1e-8
        The limit on the CRF's iterations, and the share of its objective that is not worth gaining.
    engine : str or Engine, default="viterbi"
        It finds the best sets, and leaves the marginals to forward-backward.
    decision, constraints, n_jobs, random_state
        See ``LabelGraphEstimator``.
    verbose : bool, default=False
        Show a progress bar for each network.

    Attributes
    ----------
    order_ : ndarray
        The columns along the chain. Constant labels are left out of it, and stand alone in
        ``graph_``; the V others make up the columns of the arrays below, in the order of Y.
    networks_ : tuple of Network
    training_logits_ : ndarray of shape (n, V)
        What the CRF learned from.
    state_coef_ : ndarray of shape (V, k)
        The weights of each position's inputs: the projection's, and then the logit's.
    intercept_ : ndarray of shape (V,)
    edge_weights_ : ndarray of shape (E,)
        T00 - T01 - T10 + T11 of each transition table, in the order of ``graph_.edges``. The rest
        of a table is part of the intercepts.
    n_iter_ : int

    References
    ----------
    Multi-label learning based on conditional random fields.
    Lafferty, McCallum and Pereira (2001), Conditional random fields.

    Examples
    --------
    >>> from labelgraph import MLCRF, load_segments
    >>> X, Y = load_segments(return_X_y=True)
    >>> model = MLCRF(cv=2, max_epochs=30).fit(X[::2], Y[::2])
    >>> model.graph_.treewidth, model.score(X[1::2], Y[1::2]) > 0.7
    (1, True)
    """

    feature_use = "rescaled"
    _rounds_marginals = False
    _block_rows = 2**12

    def __init__(
        self,
        hidden_layer_sizes: Any = (128,),
        *,
        activation: str = "relu",
        dropout: float = 0.5,
        weight_decay: float = 1e-3,
        learning_rate: float = 2e-3,
        batch_size: int = 64,
        max_epochs: int = 200,
        patience: int = 10,
        cv: int | None = 10,
        sequence_input: str = "logit",
        transitions: str = "untied",
        order: Any = "learned",
        C: float = 1.0,
        backend: str = "native",
        max_iter: int = 1000,
        tol: float = 1e-8,
        engine: str | Engine = "viterbi",
        decision: Decision = "map",
        constraints: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.dropout = dropout
        self.weight_decay = weight_decay
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.max_epochs = max_epochs
        self.patience = patience
        self.cv = cv
        self.sequence_input = sequence_input
        self.transitions = transitions
        self.order = order
        self.C = C
        self.backend = backend
        self.max_iter = max_iter
        self.tol = tol
        self.engine = engine
        self.decision = decision
        self.constraints = constraints
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _fit(self, X: Matrix, Y: Array, sample_weight: Array | None) -> Reference | None:
        training = Training(*(getattr(self, name) for name in Training._fields))
        training.check()
        self._check_parameters()
        self._check_size(X, Y)
        _, order = chain_graph(self.order, "chain", Y, self._labels, None, self.seed_)
        self._varies_ = np.ptp(Y, axis=0) > 0
        self._constant_log_odds_ = constant_log_odds(Y)
        self.order_ = order[self._varies_[order]]
        self.graph_ = LabelGraph.from_index(self._labels, np.c_[self.order_[:-1], self.order_[1:]])
        self.networks_: tuple[Network, ...] = ()
        self.training_logits_: Array = np.empty((len(Y), 0))
        self.edge_weights_, self.n_iter_ = np.empty(0), 0
        if self._varies_.any():
            with one_blas_thread():
                self._fit_networks(X, Y[:, self._varies_], training)
                self._fit_chain(X, Y[:, self._varies_])
        if self.cv is None:
            return None
        logits = self.training_logits_
        return self._held_out(lambda rows: self._chain_potentials(X[rows], logits[rows]), len(Y))

    def _check_parameters(self) -> None:
        for name, choices in CHOICES.items():
            if getattr(self, name) not in choices:
                raise ValueError(f"{name} must be one of {choices}; got {getattr(self, name)!r}.")
        if self.cv is not None:
            check_scalar(self.cv, "cv", Integral, min_val=2)
        check_scalar(self.max_iter, "max_iter", Integral, min_val=1)
        check_real(self.C, "C")
        check_real(self.tol, "tol", zero=True)

    def _check_size(self, X: Matrix, Y: Array) -> None:
        projects = self.sequence_input != "logit"
        Footprint(cell=80, used_weight=DESCENT * projects).check(self, X, Y)
        if self.backend == "crfsuite":
            n_entries = (X != 0).sum() if projects else len(Y)
            check_suite_size(len(Y), Y.shape[1], n_entries, self.transitions == "tied")

    def _fit_networks(self, X: Matrix, Y: Array, training: Training) -> None:
        self._scaling_ = Scaling.fit(X)
        inputs, priors = self._scaling_(X).astype(np.float32), logit(Y.mean(axis=0))
        folds = rows_of_folds(inner_folds(X, Y, self.cv or STOPPING_SHARE, self.seed_))
        train = partial(train_network, inputs, Y, cross_entropy, training)
        jobs = [
            partial(train, rows, (self.seed_, fold), priors, self.verbose)
            for fold, rows in enumerate(folds if self.cv else folds[:1])
        ]
        self.networks_ = tuple(run_jobs(jobs, self.n_jobs, releases_gil=True))
        self.training_logits_ = np.empty(Y.shape)
        scored = folds if self.cv else [np.arange(len(Y))]
        for network, rows in zip(self.networks_, scored, strict=True):
            self.training_logits_[rows] = network(inputs[rows])

    def _fit_chain(self, X: Matrix, Y: Array) -> None:
        self._sequence_input_ = self.sequence_input
        if self.sequence_input != "logit":
            # Centred features would take the logit's sign out of the projection.
            self._projection_scaling_ = Scaling.fit(X, standardise=False)
        sequences = Sequences(self.training_logits_, self._projected(X), self.sequence_input)
        order = np.argsort(np.argsort(self.order_))  # as places among the labels that vary
        problem = ChainProblem(sequences, Y, order, self.C, self.transitions == "tied")
        solver = problem if self.backend == "native" else SuiteTrainer(problem)
        weights, self.n_iter_ = solver.solve(self.max_iter, self.tol)
        self.state_coef_, self.intercept_ = weights.linear[:-1].T, weights.linear[-1]
        self.edge_weights_ = weights.pairs

    def _projected(self, X: Matrix) -> Matrix:
        return None if self._sequence_input_ == "logit" else self._projection_scaling_(X)

    def _potentials(self, X: Matrix) -> Potentials:
        logits = np.zeros((X.shape[0], len(self.order_)))
        if logits.size:
            inputs = self._scaling_(X)
            for network in self.networks_:
                logits += network(inputs) / len(self.networks_)
        return self._chain_potentials(X, logits)

    def _chain_potentials(self, X: Matrix, logits: Array) -> Potentials:
        unary = np.tile(self._constant_log_odds_, (len(logits), 1))
        if logits.size:
            vectors = shared_vectors(logits, self._projected(X), self._sequence_input_)
            scores = state_scores(logits, vectors, self.state_coef_.T, self.intercept_)
            unary[:, self._varies_] = scores
        return Potentials(self.graph_, unary, self.graph_.edge_index, self.edge_weights_)
