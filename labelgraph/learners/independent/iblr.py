"""Instance-based logistic regression."""

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from labelgraph._base.types import Array, Matrix
from labelgraph.decisions import Decision, Reference
from labelgraph.inference import Engine
from labelgraph.learners._core.memory_estimate import Footprint
from labelgraph.learners.independent._neighbours import NeighbourEstimator
from labelgraph.learners.independent._two_stage import StackedEstimator
from labelgraph.potentials import Potentials
from labelgraph.potentials.conditionals import with_label_columns

if TYPE_CHECKING:
    import pandas as pd

_SPARSE_BELOW = 0.1  # the share of non-zero counts under which a sparse fit does less work


class IBLR(StackedEstimator, NeighbourEstimator):
    """One logistic regression a label, on the share of a row's neighbours that have each label.

    Distances are Euclidean, so features should be on one scale. A training row is never its own
    neighbour.

    Parameters
    ----------
    estimator : classifier, optional
        By default, the built-in L2 logistic regression. Any other gets an array of the L shares,
        after x if ``plus``.
    k : int, default=10
        With k training rows or fewer, half of the other rows are used, with a warning.
    plus : bool, default=False
        Give the classifiers x as well: the variant IBLR-ML+.
    C : float or "cv", default=1.0
        The built-in learner's inverse penalty; ``"cv"`` chooses one for each label.
    engine, decision, constraints, n_jobs, random_state
        See ``LabelGraphEstimator``.
    verbose : bool, default=False
        Show a progress bar while wrapped classifiers are fitted.

    Attributes
    ----------
    k_ : int
        The number of neighbours in use.
    without_copies_ : IBLR or None
        As in ``MLkNN``.
    second_stage_ : BinaryRelevance
        The classifiers. ``dependencies()`` shows their weights on the shares.

    References
    ----------
    Cheng and Hüllermeier (2009), Combining instance-based learning and logistic regression for
    multilabel classification.

    Examples
    --------
    >>> from labelgraph import IBLR
    >>> X, Y = [[0], [1], [10], [11]], [["low"], ["low"], ["high"], ["high"]]
    >>> IBLR(k=1).fit(X, Y).dependencies()["high"].round(2).to_dict()
    {'high': 0.67, 'low': -0.67}
    """

    feature_use = "distances"
    _block_rows = 2**12

    def __init__(
        self,
        estimator: Any = None,
        *,
        k: int = 10,
        plus: bool = False,
        C: float | str = 1.0,
        engine: str | Engine = "auto",
        decision: Decision = "own",
        constraints: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.k = k
        self.plus = plus
        self.C = C
        self.engine = engine
        self.decision = decision
        self.constraints = constraints
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def dependencies(self) -> "pd.DataFrame":
        """Return the L × L weights on the shares, by label name.

        Row a, column b is what b's log-odds gain if all neighbours have a, rather than none.
        """
        import pandas as pd

        check_is_fitted(self)
        if not hasattr(self.second_stage_, "coef_"):
            raise ValueError(
                "dependencies() needs the built-in learner, LogisticRegression or LinearSVC. The "
                "fitted classifiers are in second_stage_.estimators_."
            )
        names = pd.Index(self._labels, tupleize_cols=False)
        weights = self.second_stage_.coef_[:, -len(names) :].T
        return pd.DataFrame(weights, names.rename("neighbours"), names.rename("label"), copy=True)

    def _fit(self, X: Matrix, Y: Array, sample_weight: Array | None) -> Reference:
        footprint = (
            Footprint(cell=50, weight=8, pair=8) if self.plus else Footprint(cell=20, pair=8)
        )
        footprint.check(self, X, Y)
        counts, self._plus_ = self._count_neighbours(X, Y), bool(self.plus)
        inputs = self._given_counts(X, counts)
        mostly_zero = np.count_nonzero(counts) < _SPARSE_BELOW * counts.size
        if mostly_zero and self.estimator is None and not self.plus:
            inputs = sparse.csr_array(inputs)
        self._fit_second_stage(inputs, Y, None)
        return self._reference_for_new_rows(self._held_out_on(inputs, None))

    def _potentials(self, X: Matrix) -> Potentials:
        stacked = StackedEstimator._potentials
        return Potentials(self.graph_, self._by_model(X, lambda own, X: stacked(own, X).unary))

    def _choices(self, X: Matrix) -> Array | None:
        return None if self._is_logistic else self._by_model(X, StackedEstimator._own_predictions)

    def _second_inputs(self, X: Matrix) -> Matrix:
        return self._given_counts(X, self._neighbourhood_.counts(X, self.n_jobs))

    def _given_counts(self, X: Matrix, counts: Array) -> Matrix:
        shares = counts / max(self.k_, 1)
        return with_label_columns(X, shares, self._labels) if self._plus_ else shares
