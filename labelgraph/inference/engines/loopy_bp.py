"""Belief propagation on graphs with cycles."""

import numpy as np
from scipy.special import entr, expit, log_expit

from labelgraph._base.types import Array
from labelgraph.inference.backends.belief_propagation import (
    Messages,
    Schedule,
    arcs_for,
    message_bytes,
    propagate,
)
from labelgraph.inference.backends.factor_automata import automata_for
from labelgraph.inference.backends.local_log_odds import too_many_parents
from labelgraph.inference.derived.conditioning import pair_marginals_by_conditioning
from labelgraph.inference.derived.feasibility import repaired
from labelgraph.inference.derived.k_best import TIE
from labelgraph.inference.engine import Engine
from labelgraph.inference.queries import Answer
from labelgraph.potentials import Potentials


class LoopyBP(Engine):
    """Approximate marginals and log Z by sum-product, and a good set by max-product.

    log Z is the Bethe approximation. On a factor graph without cycles the results are the true
    ones, but they are never reported as exact. ``Posterior.converged`` tells which rows converged.

    Parameters
    ----------
    max_iter : int, default=200
    damping : float, default=0.3
        The share of its old value that a message keeps; more calms oscillation.
    tol : float, default=1e-6
        A row has converged when no message moves further than this, in log-odds.

    References
    ----------
    Yedidia, Freeman and Weiss (2005), Constructing free-energy approximations and generalized
    belief propagation algorithms.

    Examples
    --------
    >>> from labelgraph import LabelGraph, Potentials, infer
    >>> potentials = Potentials.pairwise(LabelGraph.full(3), [[0.0, 0.0, 0.0]], [0.2, 0.2, 0.2])
    >>> posterior = infer(potentials, "loopy_bp")
    >>> posterior.marginals().round(2), posterior.converged("marginals")
    (array([[0.56, 0.56, 0.56]]), array([ True]))
    """

    name = "loopy_bp"

    def __init__(self, max_iter: int = 200, damping: float = 0.3, tol: float = 1e-6) -> None:
        self.max_iter = max_iter
        self.damping = damping
        self.tol = tol

    def objection(self, potentials: Potentials) -> str | None:
        return too_many_parents(potentials)

    def row_bytes(self, potentials: Potentials, query: str) -> int:
        return 4 * message_bytes(potentials.take(np.arange(0)).tabulated())

    def map(self, potentials: Potentials) -> Answer:
        messages = self._propagate(potentials.tabulated(), maximise=True)
        sets, found = repaired(potentials, (messages.beliefs > TIE).astype(np.int8))
        return Answer(sets, np.where(sets[:, 0] < 0, found, messages.converged))

    def marginals(self, potentials: Potentials) -> Answer:
        messages = self._propagate(potentials.tabulated())
        impossible = np.isnan(messages.beliefs).any(axis=1)
        marginals = expit(messages.beliefs)
        marginals[impossible] = np.nan
        return Answer(marginals, messages.converged | impossible)

    def pair_marginals(self, potentials: Potentials) -> Answer:
        return pair_marginals_by_conditioning(self, potentials.tabulated())

    def log_partition(self, potentials: Potentials) -> Answer:
        tables = potentials.tabulated()
        messages = self._propagate(tables)
        impossible = np.isnan(messages.beliefs).any(axis=1)
        with np.errstate(invalid="ignore"):
            estimate = np.where(impossible, -np.inf, _bethe(tables, messages))
        return Answer(estimate, messages.converged | impossible)

    def _propagate(self, tables: Potentials, maximise: bool = False) -> Messages:
        schedule = Schedule(int(self.max_iter), float(self.damping), float(self.tol), maximise)
        return propagate(tables, tables.unary, schedule)


def independent_free_energy(unary: Array, marginals: Array) -> Array:
    """Return the expected unary score plus the entropy of independent labels, as (n,)."""
    expected = np.where(marginals > 0, unary, 0.0) * marginals
    return (expected + entr(marginals) + entr(1 - marginals)).sum(axis=1)


def _bethe(tables: Potentials, messages: Messages) -> Array:
    """Add to the labels' own free energy, for each factor, log Z_f + Σ_j KL(belief ‖ cavity)."""
    automata, arcs = automata_for(tables), arcs_for(tables)

    def cavities(labels: Array, incoming: Array) -> tuple[Array, Array, Array]:
        beliefs = messages.beliefs[:, labels]
        cavity = np.where(np.isinf(beliefs), beliefs, beliefs - incoming)
        off, on = log_expit(-cavity), log_expit(cavity)
        divergence = expit(beliefs) * incoming + log_expit(-beliefs) - off
        return off, on, np.where(np.isinf(beliefs), 0.0, divergence).sum(axis=1)

    off, on, pair_divergence = cavities(arcs.owner, messages.from_pairs)
    other_side = np.logaddexp(
        off[:, arcs.reverse], on[:, arcs.reverse] + tables.weights[..., arcs.pair]
    )
    pairs = np.logaddexp(off, on + other_side).sum(axis=1) / 2
    reading = automata.label >= 0
    factor_divergence = cavities(automata.label[reading], messages.from_factors[:, reading])[2]
    factors = messages.ahead[:, automata.first_state[automata.first_slot[:-1]]].sum(axis=1)
    own = independent_free_energy(tables.unary, expit(messages.beliefs))
    return own + pairs + pair_divergence + factors + factor_divergence
