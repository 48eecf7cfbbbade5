"""Finding out what a circuit would cost before building it."""

from typing import NamedTuple

import numpy as np

from labelgraph._base.types import Array
from labelgraph.graph import elimination_order
from labelgraph.inference.backends.circuit.compiler import (
    Circuit,
    TooLarge,
    compile_circuit,
    is_running_total,
)
from labelgraph.potentials import Listed, Potentials
from labelgraph.potentials.structure_cache import per_structure

#: The most operations in one circuit. Running that many takes about 400 MB.
MAX_OPERATIONS = 2**21
#: No order is sought beyond this width, which is past that limit.
MAX_WIDTH = 22


class Plan(NamedTuple):
    """The size of a circuit; ``operations`` is infinite if only compiling showed it too large."""

    operations: float
    #: The most states that one message has.
    widest: float
    treewidth: int


@per_structure
def _elimination(potentials: Potentials) -> tuple[Array, Array]:
    scopes: list[Array | tuple[int, ...]] = [
        factor.scope for factor in potentials.terms if not is_running_total(factor)
    ]
    if potentials.links:
        scopes += potentials.graph.clique_index
    if not scopes and not len(potentials.pairs):
        return np.arange(potentials.n_labels), np.ones(potentials.n_labels, np.int64)
    return elimination_order(potentials.n_labels, scopes, MAX_WIDTH, edges=potentials.pairs)


@per_structure
def plan_for(potentials: Potentials) -> Plan:
    """Return the size of the circuit, compiling it only where the graph alone does not tell."""
    bag_sizes = _elimination(potentials)[1]
    tables = 2.0 ** bag_sizes.clip(max=1000)
    plan = Plan(3 * tables.sum(), tables.max(), int(bag_sizes.max()) - 1)
    longest_list = max((len(t.scope) for t in potentials.terms if isinstance(t, Listed)), default=0)
    sparse = longest_list > 8 and not potentials.links
    if sparse or (
        plan.operations <= MAX_OPERATIONS and any(map(is_running_total, potentials.terms))
    ):
        compiled = _compiled(potentials, MAX_OPERATIONS)
        if compiled is None:
            return plan._replace(operations=np.inf)
        return plan._replace(operations=len(compiled[0].left), widest=compiled[1])
    return plan


def circuit_for(potentials: Potentials) -> Circuit:
    """Return the circuit of potentials whose plan is within the limit, for their tables."""
    # A plan made from the graph alone can be several times too low where tables overlap.
    compiled = _compiled(potentials, MAX_OPERATIONS) or _compiled(potentials, 2**31)
    assert compiled is not None
    return compiled[0]


@per_structure
def _compiled(potentials: Potentials, limit: int) -> tuple[Circuit, int] | None:
    tables = potentials.take(np.arange(0)).tabulated()
    order = _elimination(potentials)[0]
    try:
        return compile_circuit(tables.n_labels, tables.pairs, tables.terms, order, limit)
    except TooLarge:
        return None
