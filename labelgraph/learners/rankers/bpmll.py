"""A neural network that is trained to rank labels."""

from fractions import Fraction
from typing import Any

import numpy as np

from labelgraph._base.parameters import check_real
from labelgraph._base.types import Array, Matrix
from labelgraph.decisions import Decision
from labelgraph.inference import Engine
from labelgraph.learners._core.folds import rows_of_folds
from labelgraph.learners._core.memory_estimate import Footprint
from labelgraph.learners.rankers._base import Ranker, ThresholdRule
from labelgraph.preprocessing.scaling import Scaling
from labelgraph.solvers.mlp.losses import (
    bounded_ranking_loss,
    damped_ranking_loss,
    ranking_loss,
)
from labelgraph.solvers.mlp.training import OutputLoss, Training, train_network
from labelgraph.splits.inner import group_folds

#: The hidden layers' activation, the loss, and the loss that decides when to stop.
VARIANTS: dict[str, tuple[str, OutputLoss, OutputLoss]] = {
    "original": ("tanh", bounded_ranking_loss, bounded_ranking_loss),
    "relu": ("relu", ranking_loss, damped_ranking_loss),
}
#: Fewer validation rows than this say too little about when to stop.
MIN_VALIDATION_ROWS = 20
#: The validation rows are some of at most this many folds.
_MOST_FOLDS = 100


class BPMLL(Ranker):
    """BP-MLL: a network whose loss is exp(c_l - c_k), over a row's labels k on and l off.

    The loss takes O(L) operations per row. The features are scaled internally, and sparse ones stay
    sparse. Both variants are trained by Adam.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int, default=(64,)
    variant : {"original", "relu"}, default="original"
        The original has tanh hidden units and outputs, and averages over a row's pairs of labels.
        ``"relu"`` has ReLU hidden units and linear outputs, and sums over them.
    dropout : float, default=0.0
        The share of the hidden units that each training step leaves out.
    weight_decay : float, default=3e-3
        Half of this times the squared weights is added to the mean loss of a row.
    learning_rate : float, default=1e-3
    batch_size : int, default=64
    max_epochs : int, default=100
    validation_fraction : float, default=0.1
        The share of the rows that decide when to stop. If that makes fewer than 20, all rows are
        trained on, for ``max_epochs``.
    patience : int, default=10
        Stop after this many epochs without progress on those rows.
    threshold : "learned", "tuned", float or TopLabels, default="learned"
        See ``Ranker``.
    engine, decision, constraints, n_jobs, random_state
        See ``LabelGraphEstimator``.
    verbose : bool, default=False
        Show a progress bar for each network.

    Attributes
    ----------
    network_ : Network
        Its ``layers``, on the scaled features, and the ``n_epochs`` that they were trained for.

    References
    ----------
    Zhang and Zhou (2006), Multilabel neural networks with applications to functional genomics and
    text categorization.

    Examples
    --------
    >>> from labelgraph import BPMLL, load_segments
    >>> X, Y = load_segments(return_X_y=True)
    >>> model = BPMLL(learning_rate=0.01, max_epochs=20).fit(X[::2], Y[::2])
    >>> bool((model.predict(X[1::2]) == Y[1::2]).mean() > 0.85)
    True
    """

    _block_rows = 2**13

    def __init__(
        self,
        hidden_layer_sizes: Any = (64,),
        *,
        variant: str = "original",
        dropout: float = 0.0,
        weight_decay: float = 3e-3,
        learning_rate: float = 1e-3,
        batch_size: int = 64,
        max_epochs: int = 100,
        validation_fraction: float = 0.1,
        patience: int = 10,
        threshold: ThresholdRule = "learned",
        engine: str | Engine = "auto",
        decision: Decision = "own",
        constraints: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.variant = variant
        self.dropout = dropout
        self.weight_decay = weight_decay
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.max_epochs = max_epochs
        self.validation_fraction = validation_fraction
        self.patience = patience
        self.threshold = threshold
        self.engine = engine
        self.decision = decision
        self.constraints = constraints
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _check_parameters(self, X: Matrix, Y: Array) -> None:
        if self.variant not in tuple(VARIANTS):
            raise ValueError(f"variant must be one of {tuple(VARIANTS)}; got {self.variant!r}.")
        check_real(self.validation_fraction, "validation_fraction", below=1, zero=True)
        self._training().check()
        Footprint(cell=20).check(self, X, Y)

    def _training(self) -> Training:
        settings: dict[str, Any] = vars(self) | {"activation": VARIANTS[self.variant][0]}
        return Training(*(settings[name] for name in Training._fields))

    def _validation_rows(self, Y: Array, groups: Array) -> Array:
        if self.validation_fraction * len(Y) < MIN_VALIDATION_ROWS:
            return np.arange(0)
        share = Fraction(float(self.validation_fraction)).limit_denominator(_MOST_FOLDS)
        n_folds = share.denominator if 0 < share < 1 else _MOST_FOLDS
        folds = rows_of_folds(group_folds(Y, groups, n_folds, self.seed_))
        n_held = np.clip(round(self.validation_fraction * len(folds)), 1, len(folds) - 1)
        return np.concatenate(folds[:n_held])

    def _fit_scores(self, X: Matrix, Y: Array, groups: Array) -> None:
        held = self._validation_rows(Y, groups)
        self._scaling_, self._squashes_ = Scaling.fit(X), self.variant == "original"
        inputs, (_, loss, judge) = self._scaling_(X), VARIANTS[self.variant]
        self.network_ = train_network(
            inputs, Y, loss, self._training(), held, self.seed_, verbose=self.verbose, judge=judge
        )

    def _scores(self, X: Matrix) -> Array:
        outputs = self.network_(self._scaling_(X))
        return np.tanh(outputs) if self._squashes_ else outputs
