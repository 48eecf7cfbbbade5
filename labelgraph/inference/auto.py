"""Choosing an engine for each query and each connected component."""

import numpy as np

from labelgraph.inference.derived.composite import ByComponent, Cascade
from labelgraph.inference.derived.mixtures import over_members
from labelgraph.inference.engine import Engine
from labelgraph.inference.engines.ancestral import Ancestral
from labelgraph.inference.engines.beam import Beam
from labelgraph.inference.engines.branch_and_bound import BranchAndBound
from labelgraph.inference.engines.exhaustive import Exhaustive
from labelgraph.inference.engines.gibbs import Gibbs
from labelgraph.inference.engines.ilp import ILP, n_variables
from labelgraph.inference.engines.junction_tree import JunctionTree
from labelgraph.inference.engines.support import Support
from labelgraph.inference.engines.viterbi import ForwardBackward, Viterbi
from labelgraph.inference.errors import EngineError
from labelgraph.inference.queries import SEARCH_QUERIES
from labelgraph.inference.registry import for_member, objection, refusal
from labelgraph.potentials import Mixture, Potentials
from labelgraph.potentials.components import components, select_labels
from labelgraph.potentials.structure_cache import per_structure

#: Exact inference is affordable up to about this many nanoseconds per row.
AFFORDABLE = 1e7
#: Nothing is gained by looking for a better plan than one of this many nanoseconds per label.
CHEAP = 200
#: Larger integer programs take too long to be tried unasked.
MAX_ILP_VARIABLES = 1000


def answering_engine(
    engine: Engine | None, potentials: Potentials, query: str, seed: int, strict: bool
) -> Engine:
    """Return the named engine for a query, or the automatic choice if none is named.

    One that cannot answer is refused if ``strict``, and otherwise replaced by that choice.
    """
    by_member = engine and isinstance(potentials, Mixture) and not engine.takes_mixtures
    if engine and (by_member or not engine.answers(query)):
        reason = objection(engine, potentials, query)
        if reason and strict:
            raise refusal(engine, potentials, query, reason)
        engine = None if reason else engine
    if engine is None:
        return choose_engine(potentials, query, seed)
    if not (by_member and isinstance(potentials, Mixture)):
        return engine

    def normaliser(member: Potentials, asked: str) -> Engine:
        own = engine.answers(asked) and not member.normalised
        return for_member(engine, member) if own else choose_engine(member, asked, seed)

    return over_members(
        potentials, query, lambda member, _: for_member(engine, member), normaliser, seed
    )


def choose_engine(potentials: Potentials, query: str, seed: int) -> Engine:
    """Return the cheapest exact engine for a query, or else the best approximation.

    The choice depends on the structure alone, never on the scores or the number of rows.
    """
    return _choice(potentials, query, potentials.clamps is None, seed)


def cheapest_exact(potentials: Potentials, query: str) -> tuple[float, Engine | None]:
    """Return the affordable exact engine that costs least, after its nanoseconds per row."""
    support = Support()
    if not support.objection(potentials) and query != "expectations":
        return support.cost(potentials, query), support
    # Sampling takes this long for each pair anyway.
    allowance = 50 * potentials.n_labels**2 if query == "pair_marginals" else 0
    best: tuple[float, Engine | None] = AFFORDABLE + allowance, None
    for engine in Viterbi(), ForwardBackward(), Exhaustive(), JunctionTree():
        if isinstance(potentials, Mixture) and not engine.takes_mixtures:
            continue
        if engine.answers(query) and not engine.objection(potentials):
            cost = engine.cost(potentials, query)
            best = (cost, engine) if cost < best[0] else best
            if (
                engine.name in ("viterbi", "forward_backward")
                and cost < CHEAP * potentials.n_labels
            ):
                break
    return best


@per_structure
def _choice(potentials: Potentials, query: str, no_evidence: bool, seed: int) -> Engine:
    if potentials.links and potentials.normalised and query in ("log_partition", "sample"):
        return Ancestral(random_state=seed)
    cost, exact = cheapest_exact(potentials, query)
    if isinstance(potentials, Mixture):
        return _for_mixture(potentials, query, seed, cost, exact)
    cheap = cost < CHEAP * potentials.n_labels
    if (
        not cheap
        and query not in ("size_marginals", "f1_moments")
        and (split := _by_component(potentials, query, seed))
    ):
        return split
    if query in SEARCH_QUERIES:
        return _for_search(potentials, query, cost, exact)
    return exact or _approximation(potentials, query, seed)


def _for_mixture(
    mixture: Mixture, query: str, seed: int, cost: float, exact: Engine | None
) -> Engine:
    def choose(member: Potentials, asked: str) -> Engine:
        return choose_engine(member, asked, seed)

    is_cheap = query in SEARCH_QUERIES and cost < CHEAP * mixture.n_labels * len(mixture.members)
    if exact and (is_cheap or query == "entropy" or isinstance(exact, Support)):
        return exact
    by_member = over_members(mixture, query, choose, choose, seed)
    return Cascade((by_member, exact)) if exact and query in SEARCH_QUERIES else by_member


def _by_component(potentials: Potentials, query: str, seed: int) -> Engine | None:
    parts = components(potentials)
    groups = [part for part in parts if len(part) > 6]
    if len(parts) == 1 or not groups:
        return None
    if small := [part for part in parts if len(part) <= 6]:
        groups.append(np.sort(np.concatenate(small)))
    empty = potentials.take(np.arange(0))
    engines = tuple(choose_engine(select_labels(empty, group), query, seed) for group in groups)
    return ByComponent(tuple(groups), engines)


def _for_search(potentials: Potentials, query: str, cost: float, exact: Engine | None) -> Engine:
    # Search opens a few nodes per label in a directed model, and is less predictable otherwise.
    worth_searching = (20 if potentials.links else 10 * CHEAP) * potentials.n_labels
    if exact and (cost < worth_searching or isinstance(exact, Viterbi | Support)):
        return exact
    if BranchAndBound().objection(potentials):
        return _require(JunctionTree(), potentials)
    if exact:
        return Cascade((BranchAndBound(max(100 * potentials.n_labels, int(cost / 50))), exact))
    if potentials.links:
        return Cascade((BranchAndBound(), Beam(64)))
    if n_variables(potentials) <= MAX_ILP_VARIABLES:
        return Cascade((BranchAndBound(100_000), ILP(), Beam(64)))
    return Cascade((BranchAndBound(20_000), Beam()))


def _approximation(potentials: Potentials, query: str, seed: int) -> Engine:
    gibbs = Gibbs(random_state=seed)
    if not potentials.links and not potentials.terms and gibbs.answers(query):
        return _require(gibbs, potentials)
    return _require(Ancestral(random_state=seed), potentials)


def _require(engine: Engine, potentials: Potentials) -> Engine:
    if reason := engine.objection(potentials):
        raise EngineError(
            f"No exact engine is affordable, and for {engine.name!r}, {reason}. Use fewer "
            'labels or constraints, or a sparser graph and only "map" and the marginals.'
        )
    return engine
