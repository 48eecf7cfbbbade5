"""The best answers that ignore x, as a baseline."""

import numpy as np
from scipy import sparse
from scipy.special import logit

from labelgraph._base.types import Array, Matrix
from labelgraph.decisions.dispatch import decide
from labelgraph.graph import LabelGraph
from labelgraph.inference import infer
from labelgraph.labels.sets import UNKNOWN, distinct_sets
from labelgraph.potentials import Listed, Potentials

#: The main metrics, each with the decision rule that is made for it.
RULE_FOR = {
    "subset_accuracy": "map",
    "hamming_loss": "marginal",
    "samples_f1": "f1_samples",
    "micro_f1": "f1_micro",
    "macro_f1": "f1_macro",
}
#: Among very many labels, so many of the most frequent can be part of a constant answer.
N_FREQUENT = 64


def constant_answers(
    Y: Matrix, frequencies: Array, weights: Array | None = None
) -> dict[str, Array]:
    """Return, for each main metric, the (L,) set that does best if all rows of (n, L) Y get it.

    It is the metric's decision rule, applied to the distribution of Y's sets or to its labels' (L,)
    ``frequencies``. An unknown label counts as its commoner value.
    """
    if sparse.issparse(Y):
        return _among_frequent(Y, frequencies, weights)
    n_labels = Y.shape[1]
    graph = LabelGraph.independent(n_labels)
    sets, places = distinct_sets(np.where(Y == UNKNOWN, frequencies > 0.5, Y))
    factor = Listed(np.arange(n_labels), np.log(np.bincount(places, weights))[None], sets)
    of_sets = Potentials(graph, np.zeros((1, n_labels)), terms=(factor,))
    of_labels = Potentials(graph, logit(frequencies.clip(1e-15, 1 - 1e-15))[None])
    answers = {}
    for metric, rule in RULE_FOR.items():
        potentials = of_sets if rule in ("map", "f1_samples") else of_labels
        answers[metric] = decide(infer(potentials), rule, potentials)[0]
    return answers


def _among_frequent(Y: Matrix, frequencies: Array, weights: Array | None) -> dict[str, Array]:
    frequent = np.argsort(-frequencies, kind="stable")[:N_FREQUENT]
    answers = {metric: np.zeros(Y.shape[1], np.int8) for metric in RULE_FOR}
    found = constant_answers(Y[:, frequent].toarray(), frequencies[frequent], weights)
    for metric, answer in answers.items():
        answer[frequent] = found[metric]
    sets, places = distinct_sets(Y == 1)
    answers["subset_accuracy"][:] = sets[[np.bincount(places, weights).argmax()]].toarray()
    answers["macro_f1"][:] = frequencies > 0
    return answers
