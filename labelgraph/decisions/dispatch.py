"""Decision rules by name."""

from collections.abc import Callable
from functools import cached_property
from typing import TypeAlias

import numpy as np

from labelgraph._base.suggestions import did_you_mean
from labelgraph._base.types import Array, Matrix
from labelgraph.decisions.f1_samples import best_f1_sets
from labelgraph.decisions.own import Choices, own_rule
from labelgraph.decisions.shortlisted import decide_on_slots, shortlist_thresholds
from labelgraph.decisions.thresholds import Threshold, TopLabels, expected_f1_thresholds
from labelgraph.inference import Posterior, infer
from labelgraph.inference.queries import check_result
from labelgraph.inference.shortlisted import ShortlistPosterior
from labelgraph.labels.matrix import sparse_labels
from labelgraph.potentials import Potentials

Decision: TypeAlias = str | Callable[[Posterior], Array]

_RULES: dict[str, Callable[[Posterior], Array]] = {
    "map": Posterior.map,
    "marginal": Threshold(0.5),
    "f1_samples": best_f1_sets,
}
#: The names of the rule that follows a method's own choices. Voting is one such method.
OWN_RULES = ("own", "vote")
DECISIONS = (*_RULES, *OWN_RULES, "f1_micro", "f1_macro")


class Reference:
    """Potentials of rows like those to be predicted, from which F1 thresholds are derived.

    ``rows`` are their numbers among the training rows, if the potentials are held-out ones.
    """

    #: (L,): for a label that these rows have too seldom, a threshold for macro-F1 that was derived
    #: from more rows; NaN for the others.
    rare_thresholds: Array | None = None

    def __init__(
        self, potentials: Potentials, weights: Array | None = None, rows: Array | None = None
    ) -> None:
        self.potentials = potentials
        self.weights = weights
        self.rows = rows

    @cached_property
    def thresholds(self) -> dict[str, Array]:
        """The thresholds of ``"f1_micro"`` and ``"f1_macro"``, computed when first needed."""
        posterior = infer(self.potentials)
        if isinstance(posterior, ShortlistPosterior):
            return shortlist_thresholds(posterior, self.weights)
        marginals = posterior.marginals()
        pooled = None if self.weights is None else np.repeat(self.weights, marginals.shape[1])
        own, rare = expected_f1_thresholds(marginals, self.weights), self.rare_thresholds
        return {
            "f1_micro": expected_f1_thresholds(marginals.reshape(-1, 1), pooled)[0],
            "f1_macro": own if rare is None else np.where(np.isnan(rare), own, rare),
        }


def check_decision(decision: Decision) -> None:
    """Refuse anything that is not a decision rule."""
    if callable(decision) or (isinstance(decision, str) and decision in DECISIONS):
        return
    hint = did_you_mean(decision, DECISIONS)
    raise ValueError(
        f"Unknown decision {decision!r}.{hint} The decision rules are {', '.join(DECISIONS)}, "
        "Threshold(t) and TopLabels(k)."
    )


def _checked(chosen: Array, potentials: Potentials) -> Array:
    """Hold a function's sets to the shape, the evidence and the constraints."""
    sets = potentials.read_sets(chosen)
    for row in np.flatnonzero(~potentials.obeyed_by(sets[:, None]))[:1]:
        raise ValueError(f"The decision's set for row {row} breaks the evidence or a constraint.")
    return sets


def decide(
    posterior: Posterior,
    decision: Decision = "map",
    reference: Potentials | Reference | None = None,
    choices: Choices | None = None,
) -> Array:
    """Return the (n, L) label sets that are best for a metric. All obey evidence and constraints.

    Parameters
    ----------
    posterior : Posterior
    decision : str, Threshold, TopLabels or callable, default="map"
        ``"map"`` for subset accuracy, ``"marginal"`` for Hamming loss, ``"f1_samples"``,
        ``"f1_micro"`` or ``"f1_macro"`` for that kind of F1, or ``"own"`` for the method's own
        rule, which may also be called ``"vote"``. A callable is given the posterior.
    reference : Potentials, optional
        For ``"f1_micro"`` and ``"f1_macro"``: the potentials of training or held-out rows, which
        set the thresholds, so that a row's answer does not depend on its batch.
    choices : ndarray of shape (n, L), optional
        For ``"own"``: the sets that the method picks, by a threshold or a classifier's ``predict``.
        They stand wherever they are allowed. Without them, the members of a mixture or the cliques
        vote, and any other model gives its most probable set.

    References
    ----------
    Dembczyński, Waegeman, Cheng and Hüllermeier (2011), An exact algorithm for F-measure
    maximization.

    Examples
    --------
    >>> from labelgraph import LabelGraph, Potentials, decide, infer
    >>> posterior = infer(Potentials.pairwise(LabelGraph.independent(2), [[-0.2, -0.3]]))
    >>> decide(posterior, "map"), decide(posterior, "f1_samples")
    (array([[0, 0]], dtype=int8), array([[1, 1]], dtype=int8))
    """
    if isinstance(posterior, ShortlistPosterior):
        check_result("map", *posterior.potentials.unary.shape)
        return decide_sparse(posterior, decision, reference).toarray()
    check_decision(decision)
    if not isinstance(decision, str):
        return _checked(decision(posterior), posterior.potentials)
    if decision in OWN_RULES:
        return own_rule(posterior, choices)
    return _named_rule(decision, reference)(posterior)


def decide_sparse(
    posterior: Posterior, decision: Decision, reference: Potentials | Reference | None = None
) -> Matrix:
    """Return ``decide`` as int8 CSR. For a shortlist, nothing of size n × L is made."""
    if not isinstance(posterior, ShortlistPosterior):
        return sparse_labels(decide(posterior, decision, reference))
    check_decision(decision)
    if decision in ("map", *OWN_RULES):
        return posterior.sparse_map()
    rule = _named_rule(decision, reference) if isinstance(decision, str) else decision
    if isinstance(rule, Threshold | TopLabels) or rule is best_f1_sets:
        return decide_on_slots(posterior, rule)
    return sparse_labels(_checked(rule(posterior), posterior.potentials))


def _named_rule(name: str, reference: Potentials | Reference | None) -> Callable[..., Array]:
    if name in _RULES:
        return _RULES[name]
    if reference is None:
        raise ValueError(
            f"{name!r} sets its thresholds on other rows: pass reference=, the potentials of "
            "training or held-out rows."
        )
    reference = Reference(reference) if isinstance(reference, Potentials) else reference
    return Threshold(reference.thresholds[name])
