"""Majority voting, the published rule of RAkEL and of ensembles of chains."""

import numpy as np

from labelgraph._base.types import Array
from labelgraph.decisions.constrained import best_allowed
from labelgraph.inference import Posterior
from labelgraph.inference.derived.k_best import TIE
from labelgraph.inference.engines.support import listed_sets
from labelgraph.potentials import Count, Mixture, Potentials, Term
from labelgraph.potentials.set_scores import clashes


def vote(posterior: Posterior, picks: list[Array] | None = None) -> Array:
    """Decode each mixture member or clique alone, and keep the labels that most of them pick.

    A model that is all one piece is its only voter, and so is a mixture with a list of sets.
    ``picks`` are the cliques' own (n, k) choices, where those are not their best assignments.
    """
    potentials = posterior.potentials
    if isinstance(potentials, Mixture):
        if any(listed_sets(member) is not None for member in potentials.members):
            return posterior.map()  # a list of sets may have none that is allowed
        members = [posterior.with_potentials(member) for member in potentials.conditioned_members()]
        weights = np.exp(potentials.log_weights.T[..., None])
        shares = sum(weight * member.map() for weight, member in zip(weights, members, strict=True))
        return best_allowed(posterior, np.subtract(shares, 0.5))
    cliques = [
        factor for factor in potentials.terms if not (factor.shared or isinstance(factor, Count))
    ]
    if len(cliques) < 2 or potentials.links or len(potentials.pairs):
        return posterior.map()
    margins, n_voters = np.zeros((2, potentials.n_labels, potentials.n_rows))
    for place, clique in enumerate(cliques):
        choices, able = _best_assignments(clique, potentials)
        if picks is not None:
            known = potentials.known_labels()[:, clique.scope]
            choices = np.where(clashes(known, picks[place][:, None])[:, 0], choices, picks[place].T)
        margins[clique.scope] += able * (choices - 0.5)
        n_voters[clique.scope] += able
    unheard = np.sign(potentials.unary.T) / 2
    gains = np.where(n_voters, margins / np.maximum(n_voters, 1), unheard)
    return best_allowed(posterior, np.ascontiguousarray(gains.T))


def _best_assignments(clique: Term, potentials: Potentials) -> tuple[Array, Array]:
    """Return a clique's best (k, n) assignments given the evidence, and (n,) whether it has any."""
    assignments, scores = clique.assignments(), clique.values
    if potentials.clamps is not None:
        known = potentials.clamps[:, clique.scope]
        scores = np.where(clashes(known, assignments[None]), -np.inf, scores)
    best = scores.max(axis=1)
    first = (scores >= best[:, None] - TIE).argmax(axis=1)
    return assignments.T.take(first, axis=1), best > -np.inf
