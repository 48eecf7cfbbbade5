"""Choosing an engine for each query and each connected component."""

from collections.abc import Iterator
from itertools import takewhile
from math import ceil

import numpy as np

from labelgraph.inference.backends.local_log_odds import asks_classifiers, too_many_parents
from labelgraph.inference.backends.table_gibbs import has_only_small_tables
from labelgraph.inference.derived.composite import ByComponent, Cascade
from labelgraph.inference.derived.escalation import Escalation, WhereAffordable
from labelgraph.inference.derived.gibbs_first import GibbsFirst
from labelgraph.inference.derived.mixtures import over_members
from labelgraph.inference.derived.path_sampling import PathSampling
from labelgraph.inference.engine import Engine
from labelgraph.inference.engines.ancestral import Ancestral
from labelgraph.inference.engines.beam import Beam
from labelgraph.inference.engines.branch_and_bound import BranchAndBound
from labelgraph.inference.engines.exhaustive import Exhaustive
from labelgraph.inference.engines.gibbs import Gibbs, PersistentGibbs
from labelgraph.inference.engines.graph_cut import GraphCut
from labelgraph.inference.engines.ilp import ILP, n_variables
from labelgraph.inference.engines.junction_tree import JunctionTree
from labelgraph.inference.engines.mini_buckets import MiniBuckets
from labelgraph.inference.engines.noisy_or import NoisyOr, has_further_constraints
from labelgraph.inference.engines.support import Support
from labelgraph.inference.engines.tempering import Tempering
from labelgraph.inference.engines.viterbi import ForwardBackward, Viterbi
from labelgraph.inference.errors import EngineError
from labelgraph.inference.queries import SEARCH_QUERIES
from labelgraph.inference.registry import for_member, objection, refusal
from labelgraph.potentials import Mixture, Potentials
from labelgraph.potentials.components import components, select_labels
from labelgraph.potentials.structure_cache import per_structure

#: Exact inference is affordable up to about this many nanoseconds per row.
AFFORDABLE = 1e7
#: The most nanoseconds for one attempt at a row that has failed: by sampling, and exactly.
MOST_FOR_SAMPLING, MOST_FOR_EXACT = 4e9, 6e10
#: Up to this many, an exact engine comes before the costlier attempts.
SOON_EXACT = 3e8
#: The most memory for such an attempt by sampling.
MOST_BYTES = 2**29
MINI_BUCKET_WIDTHS = (6, 10, 14, 18)
#: Nothing is gained by looking for a better plan than one of this many nanoseconds per label.
CHEAP = 200
#: Larger integer programs take too long to be tried unasked.
MAX_ILP_VARIABLES = 1000
#: Branch-and-cut nodes times variables: the work that one integer program gets.
ILP_WORK = 200_000
#: The systematic samples for the marginals of a chain that is in a mixture or asks classifiers.
CHAIN_SAMPLES = 400


class Auto(Engine):
    """The engine ``"auto"``, with a setting for how much work it may spend on a row.

    Parameters
    ----------
    effort : float, default=1.0
        Scales every budget: the cost up to which inference is exact from the start, the samples
        and the nodes of search, and the most that is spent on a row that has not converged.
        Budgets count work and never time, so answers are the same on any machine.

    Examples
    --------
    >>> from labelgraph import Auto, LabelGraph, Potentials, infer
    >>> potentials = Potentials.pairwise(LabelGraph.chain(2), [[1.0, -1.0]], [3.0])
    >>> infer(potentials, Auto(effort=10)).map()
    array([[1, 1]], dtype=int8)
    """

    name = "auto"

    def __init__(self, effort: float = 1.0) -> None:
        self.effort = effort

    def answers(self, query: str) -> bool:
        return True


def answering_engine(
    engine: Engine | None,
    potentials: Potentials,
    query: str,
    seed: int,
    strict: bool,
    effort: float,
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
        return choose_engine(potentials, query, seed, effort)
    if not (by_member and isinstance(potentials, Mixture)):
        return engine

    def normaliser(member: Potentials, asked: str) -> Engine:
        own = engine.answers(asked) and not member.normalised
        return for_member(engine, member) if own else choose_engine(member, asked, seed, effort)

    return over_members(
        potentials, query, lambda member, _: for_member(engine, member), normaliser, seed
    )


def choose_engine(potentials: Potentials, query: str, seed: int, effort: float = 1.0) -> Engine:
    """Return the cheapest exact engine for a query, or else the best approximation.

    The choice depends on the structure alone, never on the scores or the number of rows.
    """
    return _choice(potentials, query, potentials.clamps is None, seed, effort)


def cheapest_exact(
    potentials: Potentials, query: str, effort: float = 1.0
) -> tuple[float, Engine | None]:
    """Return the affordable exact engine that costs least, after its nanoseconds per row."""
    support = Support()
    if not support.objection(potentials) and query != "expectations":
        return support.cost(potentials, query), support
    # Sampling takes this long for each pair anyway.
    allowance = 50 * potentials.n_labels**2 if query == "pair_marginals" else 0
    best: tuple[float, Engine | None] = effort * AFFORDABLE + allowance, None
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
def _choice(
    potentials: Potentials, query: str, no_evidence: bool, seed: int, effort: float
) -> Engine:
    if not NoisyOr().objection(potentials):
        return _for_noisy_or(potentials, query, seed, effort)
    if potentials.links and potentials.normalised and query in ("log_partition", "sample"):
        return Ancestral(random_state=seed)
    cost, exact = cheapest_exact(potentials, query, effort)
    if isinstance(potentials, Mixture):
        return _for_mixture(potentials, query, seed, effort, cost, exact)
    cheap = cost < CHEAP * potentials.n_labels
    # Pair weights would have to attract in every row, which the structure does not tell.
    is_closure = query == "map" and potentials.terms and not len(potentials.pairs)
    if is_closure and not cheap and not GraphCut().objection(potentials):
        return GraphCut()
    if (
        not cheap
        and query not in ("size_marginals", "f1_moments")
        and (split := _by_component(potentials, query, seed, effort))
    ):
        return split
    if query in SEARCH_QUERIES:
        return _for_search(potentials, query, effort, cost, exact)
    return exact or _approximation(potentials, query, seed, effort)


def _for_noisy_or(potentials: Potentials, query: str, seed: int, effort: float) -> Engine:
    own = NoisyOr(ceil(4000 * effort), ceil(20_000 * effort), seed)
    if query in SEARCH_QUERIES:
        exact = None
        if has_further_constraints(potentials):  # its own search is blind to them
            exact = cheapest_exact(potentials, query, effort * SOON_EXACT / AFFORDABLE)[1]
        return Cascade((own, exact or Beam()))
    if own.is_exact(potentials, query):
        return own
    return _escalation(own, [NoisyOr(8 * own.n_samples, random_state=seed)], query, seed, effort)


def _for_mixture(
    mixture: Mixture, query: str, seed: int, effort: float, cost: float, exact: Engine | None
) -> Engine:
    def choose(member: Potentials, asked: str) -> Engine:
        engine = choose_engine(member, asked, seed, effort)
        if asked == "marginals" and member.normalised and isinstance(engine, Ancestral):
            return Ancestral(ceil(CHAIN_SAMPLES * effort), seed)
        return engine

    is_cheap = query in SEARCH_QUERIES and cost < CHEAP * mixture.n_labels * len(mixture.members)
    if exact and (is_cheap or query == "entropy" or isinstance(exact, Support)):
        return exact
    by_member = over_members(mixture, query, choose, choose, seed)
    return Cascade((by_member, exact)) if exact and query in SEARCH_QUERIES else by_member


def _by_component(potentials: Potentials, query: str, seed: int, effort: float) -> Engine | None:
    parts = components(potentials)
    groups = [part for part in parts if len(part) > 6]
    if len(parts) == 1 or not groups:
        return None
    if small := [part for part in parts if len(part) <= 6]:
        groups.append(np.sort(np.concatenate(small)))
    empty = potentials.take(np.arange(0))
    engines = tuple(
        choose_engine(select_labels(empty, group), query, seed, effort) for group in groups
    )
    return ByComponent(tuple(groups), engines)


def _for_search(
    potentials: Potentials, query: str, effort: float, cost: float, exact: Engine | None
) -> Engine:
    # Search opens a few nodes per label in a directed model, and is less predictable otherwise.
    worth_searching = (20 if potentials.links else 10 * CHEAP) * potentials.n_labels
    if exact and (cost < worth_searching or isinstance(exact, Viterbi | Support)):
        return exact
    if BranchAndBound().objection(potentials):
        return _require(JunctionTree(), potentials)
    if exact:
        return Cascade((BranchAndBound(max(100 * potentials.n_labels, int(cost / 50))), exact))
    cost, exact = cheapest_exact(potentials, query, effort * MOST_FOR_EXACT / AFFORDABLE)
    if exact and cost < effort * SOON_EXACT:
        return Cascade((BranchAndBound(ceil(100_000 * effort)), exact))
    if exact:
        has_program = not potentials.links and n_variables(potentials) <= MAX_ILP_VARIABLES
        programs = [ILP(ceil(effort * ILP_WORK / n_variables(potentials)))] if has_program else []
        return Cascade((BranchAndBound(ceil(1_000_000 * effort)), *programs, exact))
    if potentials.links:
        return Cascade((BranchAndBound(ceil(1_000_000 * effort)), Beam(64)))
    if (size := n_variables(potentials)) <= MAX_ILP_VARIABLES:
        program = ILP(ceil(effort * ILP_WORK / size))
        return Cascade((BranchAndBound(ceil(100_000 * effort)), program, Beam(64)))
    return Cascade((BranchAndBound(ceil(20_000 * effort)), Beam()))


def _approximation(potentials: Potentials, query: str, seed: int, effort: float) -> Engine:
    if query == "marginals" and potentials.normalised and asks_classifiers(potentials):
        return _require(Ancestral(ceil(CHAIN_SAMPLES * effort), seed), potentials)
    n_samples = ceil(1000 * effort)
    first: Engine = Ancestral(n_samples, seed)
    if potentials.normalised:  # independent samples need no second opinion
        return _require(first, potentials)
    again: list[Engine] = [Ancestral(8 * n_samples, seed)]
    if not potentials.links and not potentials.terms and Gibbs().answers(query):
        first, again = PersistentGibbs(2 * n_samples, 100 if query == "sample" else 25, seed, 8), []
    if first.objection(potentials):
        return _require(Tempering(16 * n_samples, random_state=seed), potentials)
    ladder = _escalation(first, again, query, seed, effort)
    if query == "marginals" and has_only_small_tables(potentials):
        return GibbsFirst(ladder, n_samples, seed)
    return ladder


def _escalation(first: Engine, again: list[Engine], query: str, seed: int, effort: float) -> Engine:
    def later(rest: Potentials) -> Iterator[Engine | WhereAffordable]:
        yield from (engine for engine in again if engine.row_bytes(rest, query) <= MOST_BYTES)
        # Evidence may leave a row far narrower than the graph.
        yield WhereAffordable(JunctionTree(), effort * SOON_EXACT)
        yield from _last_resorts(rest, query, seed, effort)
        yield WhereAffordable(JunctionTree(), effort * MOST_FOR_EXACT)

    return Escalation(first, later)


@per_structure
def _last_resorts(potentials: Potentials, query: str, seed: int, effort: float) -> list[Engine]:
    """Return the engines for a row that simple sampling fails on, cheapest first."""
    exact_cost, exact = cheapest_exact(potentials, query, effort * MOST_FOR_EXACT / AFFORDABLE)
    # An exact answer is worth more than an attempt that may fail too.
    budget = min(effort * MOST_FOR_SAMPLING, exact_cost / 4 if exact else np.inf)
    engines: list[Engine] = []
    for family in (
        (Tempering(4000 * 4**step, random_state=seed) for step in range(8)),
        (MiniBuckets(width, 2000 * (width - 2), random_state=seed) for width in MINI_BUCKET_WIDTHS),
        (PathSampling(4000 * 4**step, seed) for step in range(4)),
        # Tempering and mini-buckets need tables, which a long chain does not have.
        [PersistentGibbs(2000, 25, seed, 3)] if too_many_parents(potentials) else [],
    ):
        engines += takewhile(lambda engine: _fits(engine, potentials, query, budget), family)
    engines.sort(key=lambda engine: engine.cost(potentials, query))
    return [*engines, exact] if exact else engines


def _fits(engine: Engine, potentials: Potentials, query: str, budget: float) -> bool:
    return (
        not objection(engine, potentials, query)
        and engine.cost(potentials, query) <= budget
        and engine.row_bytes(potentials, query) <= MOST_BYTES
    )


def bounding_engine(potentials: Potentials, seed: int, effort: float) -> Engine:
    """Return an exact engine if the effort pays for one, and else the widest mini-buckets."""
    engines = [MiniBuckets(width, 1000, random_state=seed) for width in range(2, 23, 2)]
    budget = effort * MOST_FOR_SAMPLING / 4
    if exact := cheapest_exact(potentials, "log_partition", budget / AFFORDABLE)[1]:
        return exact
    fitting = takewhile(lambda each: _fits(each, potentials, "log_partition", budget), engines)
    return [engines[0], *fitting][-1]


def _require(engine: Engine, potentials: Potentials) -> Engine:
    if reason := engine.objection(potentials):
        raise EngineError(
            f"No exact engine is affordable, and for {engine.name!r}, {reason}. Use fewer "
            'labels or constraints, or a sparser graph and only "map" and the marginals.'
        )
    return engine
