"""Whether importance sampling sees every mode, which its own weights cannot tell."""

import numpy as np

from labelgraph._base.types import Array
from labelgraph.inference.chunks import run
from labelgraph.inference.engine import Engine
from labelgraph.inference.engines.gibbs import Gibbs
from labelgraph.inference.engines.tempering import Tempering
from labelgraph.potentials import Potentials
from labelgraph.potentials.components import component_of_each_label

#: Chains whose marginals have no larger standard error than this have mixed.
MIXED = 0.035
#: A constraint on more labels than this is wide.
WIDE = 12


def sees_every_mode(sampler: Engine, potentials: Potentials, seed: int) -> Array:
    """Return (n,): where chains from dispersed starts mix at once, or agree with the sampler.

    A table that forbids combinations may trap every chain alike, so its rows do not pass.
    """
    passed, trapped = np.zeros((2, potentials.n_rows), bool)
    free = potentials.without_constraints()
    for factor in free.terms:
        trapped |= factor.forbids_in_row()
    chains: Engine = Gibbs(8192, 20, seed)
    can_trap = chains.objection(potentials.under_same_constraints(potentials.unary))
    if can_trap and _constraints_form_a_loop(potentials):
        chains = Tempering(1024, 8, seed)
    elif len(rows := np.flatnonzero(~trapped)):
        quick = run(Gibbs(128, 8, seed), "marginals", free.take(rows))
        # Belief propagation is exact on constraints without loops, so the rest can stand in.
        potentials = free if can_trap else potentials
        passed[rows] = quick.standard_error(exact=False).max(axis=1) <= MIXED
    if len(rows := np.flatnonzero(~passed & ~trapped)):
        reference = run(chains, "marginals", potentials.take(rows))
        errors = reference.standard_error(exact=False)
        if (mixed := errors.max(axis=1) <= MIXED).any():
            own = run(sampler, "marginals", potentials.take(rows[mixed])).value
            passed[rows[mixed]] = _agree(own, reference.value[mixed], errors[mixed])
    return passed


def _constraints_form_a_loop(potentials: Potentials) -> bool:
    """Whether the small constraints and their labels are not a forest. Wide ones bind weakly."""
    scopes = [each.scope for each in potentials.constraints if len(each.scope) <= WIDE]
    n_trees = component_of_each_label(potentials.n_labels, potentials.pairs[:0], scopes).max() + 1
    return bool(sum(len(scope) - 1 for scope in scopes) > potentials.n_labels - n_trees)


def _agree(own: Array, reference: Array, errors: Array) -> Array:
    is_near = abs(own - reference) <= 0.01 + 3 * np.sqrt(errors**2 + own * (1 - own) / 500)
    # A missed mode shows as a value that the chains visit, and the sampler next to never draws.
    is_missed = (reference > 0.015 + 5 * own) | (1 - reference > 0.015 + 5 * (1 - own))
    return np.asarray((is_near & ~is_missed).all(axis=1))
