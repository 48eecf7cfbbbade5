"""L2 logistic regression for many labels at once."""

import warnings
from functools import partial
from numbers import Real
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from labelgraph._base.parallel.jobs import run_jobs
from labelgraph._base.types import Array, Matrix
from labelgraph.solvers.constant_labels import constant_log_odds
from labelgraph.solvers.linalg.design import Design
from labelgraph.solvers.linalg.empty_columns import Columns
from labelgraph.solvers.logistic.batched_lbfgs import Tolerance, batches, minimise
from labelgraph.solvers.logistic.cv import choose_C, folds_or_default
from labelgraph.solvers.logistic.objective import Batch

_TINY_WORK = 10**5  # stored entries of X times labels
_TINY_TOLERANCE = Tolerance(expected=1e-24, bound=1e-12)
_TOLERANCE = Tolerance(expected=1e-7, bound=1e-4)


class LogisticFit(NamedTuple):
    """The weights of one logistic regression per label."""

    coef: Array  #: (d, L)
    intercept: Array  #: (L,)
    #: (L, L); [k, j] is the weight of label k as an input of label j. (0, L) without parents.
    label_coef: Array
    C: Array  #: (L,), the value used for each label


def fit_logistic(
    X: Matrix,
    Y: Array,
    *,
    C: float | str = 1.0,
    sample_weight: Array | None = None,
    parents: Array | None = None,
    n_jobs: int | None = None,
    folds: Array | None = None,
) -> LogisticFit:
    """Fit an L2 logistic regression for each label, or for each conditional of a chain.

    Each minimises the objective of scikit-learn's ``LogisticRegression``: C times the weighted
    log-loss, plus half the squared norm of all weights but the intercept. A label with one class
    among the rows of positive weight gets zero weights, and ``constant_log_odds`` as its intercept.

    Parameters
    ----------
    X : ndarray or CSR matrix of shape (n, d)
        Finite float64 or float32 features.
    Y : int8 ndarray of shape (n, L)
        0 or 1. Without ``parents``, -1 leaves a row out for that label.
    C : float or "cv"
        The inverse strength of the penalty. "cv" chooses a power of ten from 0.001 to 100 for
        each label, by held-out log-loss over the folds.
    sample_weight : ndarray of shape (n,), optional
        Non-negative row weights.
    parents : bool ndarray of shape (L, L), optional
        Where [k, j] is true, column k of Y is an input of label j.
    n_jobs : int, optional
        Threads, or joblib's workers, for the blocks of labels. The result does not depend on it.
    folds : int ndarray of shape (n,), optional
        Each row's fold, for "cv". By default the rows are dealt in turn into five.

    Returns
    -------
    LogisticFit

    References
    ----------
    Liu and Nocedal (1989). On the limited memory BFGS method for large scale optimization.

    Examples
    --------
    >>> X = np.array([[0.0], [1.0], [2.0], [3.0]])
    >>> Y = np.array([[0, 0], [0, 0], [1, 0], [1, 0]], dtype=np.int8)
    >>> fit = fit_logistic(X, Y)
    >>> fit.coef.round(3), fit.intercept.round(3)
    (array([[0.958, 0.   ]]), array([-1.437, -2.197]))
    """
    tune = isinstance(C, str) and C == "cv"
    if not tune and (isinstance(C, bool) or not isinstance(C, Real) or not 0 < float(C) < np.inf):
        raise ValueError(f'C must be a positive finite number or "cv", not {C!r}.')
    if parents is not None and (Y < 0).any():
        raise ValueError("The conditionals of a chain cannot be fitted on unknown labels.")
    columns = Columns.of(X)
    X = columns.narrowed(X)
    (n, d), L = X.shape, Y.shape[1]
    targets = Y.T.copy()
    if sample_weight is not None:
        targets[:, sample_weight == 0] = -1
    any_on, any_off = (targets == 1).any(axis=1), (targets == 0).any(axis=1)
    fit = LogisticFit(
        coef=np.zeros((d, L)),
        intercept=constant_log_odds(Y, sample_weight),
        label_coef=np.zeros((0 if parents is None else L, L)),
        C=np.full(L, 1.0 if tune else float(C)),
    )
    labels = np.flatnonzero(any_on & any_off)
    if not len(labels):
        return fit._replace(coef=columns.widened(fit.coef))

    # Labels in one batch should have like inputs, and need like numbers of iterations.
    depth = np.zeros(L) if parents is None else parents.sum(axis=0)
    labels = labels[np.lexsort((np.count_nonzero(targets == 1, axis=1)[labels], depth[labels]))]
    tolerance = _TINY_TOLERANCE if (X.size + n + d) * L <= _TINY_WORK else _TOLERANCE
    folds = folds_or_default(folds, n) if tune else None
    features = (
        Design(X, sample_weight) if parents is None else _ChainInputs(X, Y, sample_weight, parents)
    )
    blocks = batches(labels, n, d)

    def store(position: int, solved: _Solved) -> bool:
        block = blocks[position]
        fit.coef[:, block] = solved.weights[:, :d].T
        fit.label_coef[solved.inputs[:, None], block] = solved.weights[:, d:-1].T
        fit.intercept[block], fit.C[block] = solved.weights[:, -1], solved.C
        return solved.converged

    solve = partial(_fit_block, features, targets, fit.C.copy(), folds, tolerance)
    jobs = [partial(solve, block) for block in blocks]
    converged = run_jobs(jobs, n_jobs, releases_gil=True, then=store)
    if not all(converged):
        message = "Logistic regression did not converge. Scale the features or lower C."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return fit._replace(coef=columns.widened(fit.coef))


class _ChainInputs(NamedTuple):
    """The inputs of a chain's conditionals: X, and the columns of Y that are their parents."""

    X: Matrix
    Y: Array
    sample_weight: Array | None
    parents: Array

    def design(self, block: Array) -> tuple[Design, Array]:
        """Return the design of some conditionals, and the labels that it has after the features."""
        inputs = np.flatnonzero(self.parents[:, block].any(axis=1))
        inputs = inputs[np.argsort(self.parents.sum(axis=0)[inputs], kind="stable")]
        return Design(_append_columns(self.X, self.Y[:, inputs]), self.sample_weight), inputs


class _Solved(NamedTuple):
    """A block of k labels, fitted."""

    weights: Array  #: (k, d + m + 1): of the features, of the input labels, and the intercept
    inputs: Array  #: (m,), those labels
    C: Array  #: (k,)
    converged: bool


def _fit_block(
    features: Design | _ChainInputs,
    targets: Array,
    C: Array,
    folds: Array | None,
    tolerance: Tolerance,
    block: Array,
) -> _Solved:
    """Fit some of the labels; with ``folds``, choose their C first."""
    free = np.ones((len(block), features.X.shape[1] + 1))
    if isinstance(features, Design):
        design, inputs = features, np.empty(0, np.intp)
    else:
        design, inputs = features.design(block)
        free = np.hstack([free[:, :-1], features.parents[inputs][:, block].T, free[:, -1:]])
    C = C[block] if folds is None else choose_C(design, targets[block], free, folds)
    batch = Batch.start(targets[block], design.sample_weight, free)
    converged = minimise(design, batch, C, tolerance)
    return _Solved(batch.weights, inputs, C, converged)


def _append_columns(X: Matrix, columns: Array) -> Matrix:
    if sparse.issparse(X):
        return sparse.hstack([X, sparse.csr_matrix(columns, dtype=X.dtype)], format="csr")
    return np.hstack([X, columns], dtype=np.float64)
