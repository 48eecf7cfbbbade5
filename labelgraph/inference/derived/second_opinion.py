"""Whether importance sampling sees every mode, which its own weights cannot tell."""

import numpy as np

from labelgraph._base.jit import plain
from labelgraph._base.types import Array
from labelgraph.inference.backends.enumeration import draw_positions
from labelgraph.inference.backends.gibbs_sweeps import Sweeper
from labelgraph.inference.backends.monte_carlo import Draws
from labelgraph.inference.backends.random_streams import row_seeds
from labelgraph.inference.chunks import run
from labelgraph.inference.engine import Engine
from labelgraph.inference.engines.gibbs import Gibbs, PersistentGibbs
from labelgraph.inference.engines.tempering import Tempering
from labelgraph.potentials import UNKNOWN, Potentials
from labelgraph.potentials.components import component_of_each_label

#: Chains whose marginals have no larger standard error than this have mixed.
MIXED = 0.035
#: A constraint on more labels than this is wide.
WIDE = 12
#: A value with a lower estimate than this is tried in so many of the drawn sets.
RARE, N_PROBES = 0.003, 3


def sees_every_mode(potentials: Potentials, marginals: Array, seed: int) -> Array:
    """Return (n,): where chains from dispersed starts mix at once, or give these marginals.

    A table that forbids combinations may trap every chain alike, so its rows do not pass.
    """
    passed, trapped = np.zeros((2, potentials.n_rows), bool)
    free = potentials.without_constraints()
    for factor in free.terms:
        trapped |= factor.forbids_in_row()
    chains: Engine = PersistentGibbs(1024, 20, seed, 3)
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
        mixed = errors.max(axis=1) <= MIXED
        passed[rows] = mixed & _agree(marginals[rows], reference.value, errors)
    return passed


def sees_every_cause(potentials: Potentials, draws: Draws) -> Array:
    """Return (n,): where no value that was next to never drawn is likely given the drawn sets.

    In a directed model, that finds a rare label which would explain the evidence. Whole chains
    would cost far more than the samples, since each sweep takes L² steps.
    """
    seeds, rows = row_seeds(0, 1).repeat(potentials.n_rows), np.arange(potentials.n_rows)
    picks = draw_positions(draws.weights, N_PROBES, seeds)[..., None]
    sets = np.where(picks < 0, np.int8(UNKNOWN), np.take_along_axis(draws.sets, picks, 1))
    _, on = Sweeper(potentials).sweep(rows, plain(sets, np.int8), seeds, 1)
    is_off = draws.marginals < 0.5
    own = np.where(is_off, draws.marginals, 1 - draws.marginals)
    least = np.where(is_off[:, None], on, 1 - on).min(axis=1)
    return np.asarray(~((own < RARE) & _is_missed(own, least)).any(axis=1))


def _is_missed(own: Array, reference: Array) -> Array:
    """A missed mode shows as a value that chains visit, and the sampler next to never draws."""
    return np.asarray(reference > 0.015 + 5 * own)


def _constraints_form_a_loop(potentials: Potentials) -> bool:
    """Whether the small constraints and their labels are not a forest. Wide ones bind weakly."""
    scopes = [each.scope for each in potentials.constraints if len(each.scope) <= WIDE]
    n_trees = component_of_each_label(potentials.n_labels, potentials.pairs[:0], scopes).max() + 1
    return bool(sum(len(scope) - 1 for scope in scopes) > potentials.n_labels - n_trees)


def _agree(own: Array, reference: Array, errors: Array) -> Array:
    is_near = abs(own - reference) <= 0.01 + 3 * np.sqrt(errors**2 + own * (1 - own) / 500)
    is_missed = _is_missed(own, reference) | _is_missed(1 - own, 1 - reference)
    return np.asarray((is_near & ~is_missed).all(axis=1))
