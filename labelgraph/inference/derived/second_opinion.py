"""Whether importance sampling sees every mode, which its own weights cannot tell."""

import numpy as np

from labelgraph._base.types import Array
from labelgraph.inference.chunks import run
from labelgraph.inference.engine import Engine
from labelgraph.inference.engines.gibbs import Gibbs
from labelgraph.inference.engines.tempering import Tempering
from labelgraph.potentials import Potentials

#: Chains whose marginals have no larger standard error than this have mixed.
MIXED = 0.035


def sees_every_mode(sampler: Engine, potentials: Potentials, seed: int) -> Array:
    """Return (n,): where chains from dispersed starts mix at once, or agree with the sampler.

    A table that forbids combinations may trap every chain alike, so its rows do not pass.
    """
    passed, trapped = np.zeros((2, potentials.n_rows), bool)
    free = potentials.without_constraints()
    for factor in free.terms:
        trapped |= factor.forbids_in_row()
    chains: Engine = Gibbs(8192, 20, seed)
    if chains.objection(potentials.under_same_constraints(potentials.unary)):
        chains = Tempering(1024, 8, seed)
    elif len(rows := np.flatnonzero(~trapped)):
        quick = run(Gibbs(128, 8, seed), "marginals", free.take(rows))
        passed[rows] = quick.standard_error(exact=False).max(axis=1) <= MIXED
    if len(rows := np.flatnonzero(~passed & ~trapped)):
        reference = run(chains, "marginals", potentials.take(rows))
        errors = reference.standard_error(exact=False)
        if (mixed := errors.max(axis=1) <= MIXED).any():
            own = run(sampler, "marginals", potentials.take(rows[mixed])).value
            passed[rows[mixed]] = _agree(own, reference.value[mixed], errors[mixed])
    return passed


def _agree(own: Array, reference: Array, errors: Array) -> Array:
    is_near = abs(own - reference) <= 0.01 + 3 * np.sqrt(errors**2 + own * (1 - own) / 500)
    # A missed mode shows as a value that the chains visit, and the sampler next to never draws.
    is_missed = (reference > 0.015 + 5 * own) | (1 - reference > 0.015 + 5 * (1 - own))
    return np.asarray((is_near & ~is_missed).all(axis=1))
