"""Exact inference by pgmpy, to check the other engines against."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from labelgraph._base.types import Array
from labelgraph.graph import elimination_order
from labelgraph.inference.derived.k_best import TIE
from labelgraph.inference.engine import Engine
from labelgraph.inference.errors import EngineError
from labelgraph.interop.dense_tables import (
    FLOAT_RANGE,
    DenseTable,
    largest_finite,
    markov_factors,
    too_large_for_tables,
)
from labelgraph.interop.pgmpy_models import load_pgmpy, markov_network
from labelgraph.labels.sets import sets_at
from labelgraph.potentials import UNKNOWN, LogisticLinks, Mixture, Potentials
from labelgraph.potentials.components import components, select_labels
from labelgraph.potentials.structure_cache import per_structure

#: Labels are asked about this many at a time, since each query eliminates all the others again.
BLOCK = 8
#: The most table entries that one row may work through. A step costs at least ``STEP_ENTRIES``.
MAX_WORK = 2**25
STEP_ENTRIES = 2**12
#: Summands that underflow to 0 could matter to a total below this.
SMALLEST_TOTAL = 1e-200


class _Component(NamedTuple):
    """Connected labels: in the order of elimination, and in column order cut into blocks."""

    order: list[int]
    blocks: list[list[int]]


class _Solution(NamedTuple):
    #: The total weight of the component's sets, or the best one's.
    weight: float
    #: A value for each of its labels, in column order.
    values: Array


_Solver = Callable[[Any, _Component], _Solution]


class Pgmpy(Engine):
    """The exact best set, marginals and log Z, computed by pgmpy: slow, but independent.

    Each connected component of each row becomes a Markov network. Sums come from pgmpy's
    ``VariableElimination``. Its ``map_query`` would build the whole joint table, so the best set
    comes from multiplying and maximising its factors instead. pgmpy works with weights and not
    their logarithms, so scores that a float cannot carry are refused.

    References
    ----------
    Ankan and Textor (2024), pgmpy: a Python toolkit for Bayesian networks.

    Examples
    --------
    >>> from labelgraph import LabelGraph, Potentials, infer
    >>> potentials = Potentials.pairwise(LabelGraph.chain(2), [[0.0, 0.0]], [np.log(2)])
    >>> infer(potentials, "pgmpy").marginals()
    array([[0.6, 0.6]])
    """

    name = "pgmpy"
    exact = True
    takes_mixtures = True

    def objection(self, potentials: Potentials) -> str | None:
        if reason := too_large_for_tables(potentials):
            return reason
        if (work := _plan(potentials)[0]) > MAX_WORK:
            return (
                f"it needs {work:.1e} or more operations per row, past its limit of {MAX_WORK:.1e}"
            )
        if (size := max(map(_largest_score, potentials.parts))) > FLOAT_RANGE:
            return f"it multiplies weights, and that of a score of size {size:g} is not a float"
        return None

    def map(self, potentials: Potentials) -> Array:
        return np.nan_to_num(_solve(potentials, _best_set)[1], nan=UNKNOWN).astype(np.int8)

    def marginals(self, potentials: Potentials) -> Array:
        return _solve(potentials, _marginals)[1]

    def log_partition(self, potentials: Potentials) -> Array:
        return _solve(potentials, _total)[0]


def _largest_score(potentials: Potentials) -> float:
    scores = [potentials.unary, potentials.weights, *(factor.values for factor in potentials.terms)]
    if isinstance(potentials.links, LogisticLinks):
        scores += [potentials.links.base, potentials.links.weights]
    return max(map(largest_finite, scores))


@per_structure
def _plan(potentials: Potentials) -> tuple[float, list[_Component]]:
    """Return the work for one row and its components; planning stops once the work is too much."""
    empty, work, planned = potentials.take(slice(0)), 0.0, []
    if (least := float(potentials.n_labels * STEP_ENTRIES)) > MAX_WORK:
        return least, []
    whole = isinstance(potentials, Mixture)
    for labels in [np.arange(potentials.n_labels)] if whole else components(potentials):
        size = len(labels)
        order, widest = labels, size
        if size > BLOCK and not whole:
            part = select_labels(empty, labels)
            families = part.graph.clique_index if part.links else ()
            scopes: list[Any] = [*families, *(factor.scope for factor in part.terms)]
            elimination = elimination_order(size, scopes, 30, edges=part.pairs)
            order, widest = labels[elimination.order], min(size, elimination.width + 1 + BLOCK)
        step = size if widest == size else BLOCK
        blocks = [labels[start : start + step].tolist() for start in range(0, size, step)]
        planned.append(_Component(order.tolist(), blocks))
        work += len(blocks) * size * max(STEP_ENTRIES, 2.0 ** min(widest, 900))
        if work > MAX_WORK:
            break
    return work, planned


def _solve(potentials: Potentials, solver: _Solver) -> tuple[Array, Array]:
    """Return each row's (n,) log-weight and (n, L) values: -inf and NaN if no set is possible."""
    log_weights, values = np.zeros(potentials.n_rows), np.empty(potentials.unary.shape)
    for row in range(potentials.n_rows):
        for component, factors in _by_component(potentials.take(slice(row, row + 1))):
            log_weight, values[row, sorted(component.order)] = _checked(solver, component, factors)
            log_weights[row] += log_weight
    values[log_weights == -np.inf] = np.nan
    return log_weights, values


def _by_component(row: Potentials) -> Iterator[tuple[_Component, list[DenseTable]]]:
    starting_at: list[list[DenseTable]] = [[] for _ in range(row.n_labels)]
    for factor in markov_factors(row):
        starting_at[factor.scope[0]].append(factor)
    for component in _plan(row)[1]:
        yield component, [factor for label in component.order for factor in starting_at[label]]


def _checked(
    solver: _Solver, component: _Component, factors: list[DenseTable]
) -> tuple[float, Array]:
    """Solve with no weight above 1, so that nothing overflows, and look out for underflow."""
    names = range(max(component.order) + 1)
    peaks = [factor.peak for factor in factors]
    scaled = [(f.scope, np.exp(f.scores - peak)) for f, peak in zip(factors, peaks, strict=True)]
    with np.errstate(invalid="ignore", under="ignore"):
        weight, values = solver(markov_network(names, scaled), component)
    if weight >= SMALLEST_TOTAL:
        return np.log(weight) + sum(peaks), values
    allowed = markov_network(names, [(scope, scores > -np.inf) for scope, scores in factors])
    if _total(allowed, component).weight == 0:
        return -np.inf, values
    raise EngineError(
        "The engine 'pgmpy' multiplies weights, and here their product is too small for a float. "
        "Use 'auto' or 'junction_tree', which work with logarithms."
    )


def _summed_onto(network: Any, block: list[int], component: _Component) -> Any:
    solver = load_pgmpy().inference.VariableElimination(network)
    others = [label for label in component.order if label not in block]
    return solver.query(block, elimination_order=others, show_progress=False)


def _total(network: Any, component: _Component) -> _Solution:
    joint = _summed_onto(network, component.blocks[0], component)
    return _Solution(joint.values.sum(), np.zeros(len(component.order)))


def _marginals(network: Any, component: _Component) -> _Solution:
    marginals = []
    for block in component.blocks:
        joint = _summed_onto(network, block, component)
        for label in block:
            others = [other for other in block if other != label]
            off, on = joint.marginalize(others, inplace=False).values
            marginals.append(on / (off + on))
    return _Solution(off + on, np.array(marginals))


def _best_set(network: Any, component: _Component) -> _Solution:
    """Fix the blocks in column order, each at the first of its best values, as ties require."""
    product, factors = load_pgmpy().factors.factor_product, network.factors
    chosen: dict[int, int] = {}
    for block in component.blocks:
        left = factors
        for label in component.order:
            if label not in block and label not in chosen:
                bucket = product(*(factor for factor in left if label in factor.variables))
                left = [factor for factor in left if label not in factor.variables]
                left.append(bucket.maximize([label], inplace=False))
        joint = product(*left)
        weights = joint.values.transpose([joint.variables.index(label) for label in block]).ravel()
        first = np.argmax(weights >= weights.max() * (1 - TIE))
        fixed = dict(zip(block, sets_at(np.array(first), len(block)).tolist(), strict=True))
        chosen |= fixed
        if block is not component.blocks[-1]:
            factors = [_reduced(factor, fixed) for factor in factors]
    return _Solution(weights.max(), np.array(list(chosen.values())))


def _reduced(factor: Any, fixed: dict[int, int]) -> Any:
    known = [(label, fixed[label]) for label in factor.variables if label in fixed]
    return factor.reduce(known, inplace=False) if known else factor
