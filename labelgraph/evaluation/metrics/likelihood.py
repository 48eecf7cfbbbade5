"""The metric that scores a whole distribution over label sets."""

import warnings
from typing import Any

import numpy as np

from labelgraph._base.types import Matrix
from labelgraph.evaluation.metrics.alignment import as_target, known_rows, read_truth_compactly
from labelgraph.evaluation.unwrap import posterior_of, with_implied_labels
from labelgraph.inference import ApproximationWarning, InfeasibleError, Posterior
from labelgraph.labels.matrix import dense_labels
from labelgraph.labels.sets import UNKNOWN


def joint_log_loss(Y_true: Matrix, model: Any, X: Matrix = None) -> float:
    """Return the mean over rows of -log P(true set | x), in nats.

    Unknown cells are summed out. The loss is infinite if the model rules out a true set. An
    ``ApproximationWarning`` says when the normaliser had to be estimated.

    Parameters
    ----------
    Y_true : labels of shape (n, L)
    model : Posterior, or a fitted estimator that has one
        An estimator may be inside a pipeline or a parameter search.
    X : features of shape (n, d)
        Needed with an estimator.

    Examples
    --------
    >>> from labelgraph import LabelGraph, Potentials, infer
    >>> coins = infer(Potentials.pairwise(LabelGraph.independent(2), [[0.0, 0.0]]))
    >>> round(joint_log_loss([[1, 0]], coins), 3)
    1.386
    """
    if isinstance(model, Posterior) != (X is None):
        raise TypeError("Call joint_log_loss(Y_true, posterior), or (Y_true, model, X).")
    posterior = model if X is None else posterior_of(model, X)
    potentials = posterior.potentials
    truth = with_implied_labels(model, read_truth_compactly(Y_true, potentials.graph.labels)[0])
    if truth.shape[0] != potentials.n_rows:
        raise ValueError(
            f"Y_true has {truth.shape[0]} rows, but the model got {potentials.n_rows}."
        )
    rows = known_rows(truth)
    exact = posterior.is_exact("log_prob")
    if truth.min() != UNKNOWN:
        log_probs = posterior.log_prob(truth)
    else:
        truth, log_total = dense_labels(truth), posterior.log_partition()
        if (truth + potentials.known_labels() == 1).any():  # the truth contradicts the evidence
            return np.inf
        try:
            observed = posterior.with_potentials(potentials.given(as_target(truth)))
            log_probs = np.minimum(observed.log_partition() - log_total, 0.0)
        except InfeasibleError:
            return np.inf
        exact = exact and observed.is_exact("log_partition")
    if not exact:
        message = "The joint log-loss is an estimate: the partition function is not exact."
        warnings.warn(message, ApproximationWarning, stacklevel=2)
    return float(0.0 - log_probs[rows].mean())
