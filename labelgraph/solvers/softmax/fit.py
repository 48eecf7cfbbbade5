"""L2 multinomial logistic regression for many targets at once."""

import warnings
from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from labelgraph._base.parallel.jobs import run_jobs
from labelgraph._base.parallel.threads import one_blas_thread
from labelgraph._base.types import Array, Matrix
from labelgraph.solvers.logistic.cv import folds_or_default
from labelgraph.solvers.logistic.fit import fit_logistic
from labelgraph.solvers.softmax.cv import choose_C
from labelgraph.solvers.softmax.newton_cg import minimise
from labelgraph.solvers.softmax.objective import Features, SoftmaxBatch

_TINY_WORK = 10**5  # stored entries of X times classes
_TINY_TOLERANCE = 1e-11
_TOLERANCE = 2e-5
_BATCH_CLASSES = 256
_BATCH_VALUES = 2**22  # classes times (rows + features)


class SoftmaxFit(NamedTuple):
    """The weights of G softmax regressions, with their M classes side by side."""

    coef: Array  #: (d, M)
    intercept: Array  #: (M,)
    C: Array  #: (G,), the value used for each problem


def fit_softmax(
    X: Matrix,
    targets: Array,
    *,
    C: float | str = 1.0,
    sample_weight: Array | None = None,
    n_jobs: int | None = None,
    folds: Array | None = None,
    verbose: bool = False,
) -> SoftmaxFit:
    """Fit an L2 multinomial logistic regression for each row of ``targets``.

    Each minimises the objective of scikit-learn's ``LogisticRegression``. As there, two classes
    make a binary regression: the first class scores 0 and the second gets the log-odds.

    Parameters
    ----------
    X : ndarray or CSR matrix of shape (n, d)
        Finite float64 or float32 features.
    targets : int ndarray of shape (G, n)
        Classes numbered from 0. Every class must occur in a row of positive weight.
    C : float or "cv"
        The inverse strength of the penalty. "cv" chooses a power of ten from 0.001 to 100 for
        each problem, by held-out log-loss over the folds.
    sample_weight : ndarray of shape (n,), optional
        Non-negative row weights.
    n_jobs : int, optional
        Threads, or joblib's workers, for the batches. The result does not depend on it.
    folds : int ndarray of shape (n,), optional
        Each row's fold, for "cv". By default the rows are dealt in turn into five.
    verbose : bool
        Show a progress bar over the batches of problems.

    Returns
    -------
    SoftmaxFit

    References
    ----------
    Lin, Weng and Keerthi (2008), Trust region Newton method for large-scale logistic regression.

    Examples
    --------
    >>> fit = fit_softmax(np.array([[-1.0], [0.0], [1.0]]), np.array([[0, 1, 2]]), C=0.01)
    >>> abs(fit.coef).round(2)
    array([[0.01, 0.  , 0.01]])
    """
    (n, d), sizes = X.shape, targets.max(axis=1).astype(np.int64) + 1
    starts, is_binary = sizes.cumsum() - sizes, sizes == 2
    binary = fit_logistic(  # also checks C
        X,
        targets[is_binary].T.astype(np.int8),
        C=C,
        sample_weight=sample_weight,
        n_jobs=n_jobs,
        folds=folds,
    )
    strengths = np.full(len(sizes), 1.0 if C == "cv" else float(C))
    fit = SoftmaxFit(np.zeros((d, sizes.sum())), np.zeros(sizes.sum()), strengths)
    seconds = starts[is_binary] + 1
    fit.coef[:, seconds], fit.intercept[seconds] = binary.coef, binary.intercept
    fit.C[is_binary] = binary.C
    if sizes.max() <= 2:
        return fit

    weights = np.ones(n) if sample_weight is None else sample_weight
    tiny = (X.size + n + d) * sizes.sum() <= _TINY_WORK

    def store(position: int, solved: tuple[Array, Array, bool]) -> bool:
        problems = batches[position]
        best, fit.C[problems], converged = solved
        columns = np.concatenate([starts[each] + np.arange(sizes[each]) for each in problems])
        fit.coef[np.ix_(features.used, columns)], fit.intercept[columns] = best[:-1], best[-1]
        return converged

    with one_blas_thread():
        features = Features(X, weights)
        batches = _batches(sizes, n + len(features.used))
        solve = partial(_fit_batch, features, targets, weights, C, folds, tiny)
        converged = run_jobs(
            [partial(solve, problems) for problems in batches],
            n_jobs,
            releases_gil=True,
            then=store,
            description="Fitting label sets",
            verbose=verbose,
        )
    if not all(converged):
        message = "Softmax regression did not converge. Scale the features or lower C."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return fit


def _fit_batch(
    features: Features,
    targets: Array,
    weights: Array,
    C: float | str,
    folds: Array | None,
    tiny: bool,
    problems: Array,
) -> tuple[Array, Array, bool]:
    """Return some problems' weights with the intercepts last, their C, and if they converged."""
    targets = targets[problems]
    if C == "cv":
        strengths = choose_C(
            features, targets, weights, folds_or_default(folds, len(weights)), tiny
        )
    else:
        strengths = np.full(len(problems), float(C))
    batch = SoftmaxBatch(features, targets, np.tile(weights, (len(problems), 1)), strengths, tiny)
    tolerance = _TINY_TOLERANCE if tiny else _TOLERANCE
    best, converged = minimise(batch, batch.intercepts_only(), tolerance)
    best[-1] -= features.shift @ best[:-1]
    return best, strengths, converged


def _batches(sizes: Array, values_per_class: int) -> list[Array]:
    """Group the problems of three or more classes into batches that take little memory."""
    n_classes = min(_BATCH_CLASSES, max(_BATCH_VALUES // values_per_class, 1))
    problems = np.flatnonzero(sizes > 2)
    numbers = (sizes[problems].cumsum() - sizes[problems]) // n_classes
    return np.split(problems, np.flatnonzero(np.diff(numbers)) + 1)
