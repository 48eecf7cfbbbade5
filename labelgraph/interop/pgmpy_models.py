"""Potentials to and from pgmpy's discrete networks."""

import warnings
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cache
from itertools import combinations
from typing import Any

import numpy as np

from labelgraph._base.types import Array
from labelgraph.interop.dense_tables import (
    FLOAT_RANGE,
    DenseTable,
    Kind,
    bayesian_potentials,
    conditionals,
    markov_factors,
    markov_potentials,
    one_row,
)
from labelgraph.labels.names import Names, as_names, listing, locate_all, positions_of
from labelgraph.potentials import Potentials

_ON = {"1", "1.0", "true", "t", "yes", "y", "on", "present", "positive"}
_OFF = {"0", "0.0", "-1", "false", "f", "no", "n", "off", "absent", "negative"}


@cache
def load_pgmpy() -> Any:
    """Import pgmpy, which takes seconds and warns about its own deprecated modules."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        import pgmpy.factors.discrete
        import pgmpy.inference
        import pgmpy.models
    return pgmpy


def to_pgmpy(potentials: Any, row: int = 0, kind: Kind = "auto") -> Any:
    """Return one row's distribution as a pgmpy network.

    The nodes are the label names, and their states are 0 and 1. The product of the factors is
    e**score(y). Where floats cannot hold that, a warning says what was changed.

    Parameters
    ----------
    potentials : Potentials or Posterior
        Evidence and constraints become zeros in the factors. No table may span more than 20
        labels, and a mixture is one table.
    row : int, default=0
    kind : {"auto", "markov", "bayesian"}, default="auto"
        ``"auto"`` is Bayesian for a directed model with no evidence or constraints.

    Returns
    -------
    DiscreteBayesianNetwork or DiscreteMarkovNetwork

    References
    ----------
    Ankan and Textor (2024), pgmpy: a Python toolkit for Bayesian networks.

    Examples
    --------
    >>> from labelgraph import LabelGraph, Potentials, to_pgmpy
    >>> graph = LabelGraph.chain(["rain", "cloud"])
    >>> network = to_pgmpy(Potentials.pairwise(graph, [[0.0, 0.0]], [np.log(2)]))
    >>> float(network.get_partition_function())
    5.0
    """
    chosen = one_row(potentials, row)
    names = chosen.graph.labels
    if factors := conditionals(chosen, kind):
        return _bayesian_network(names, _as_weights(factors))
    return markov_network(names, _as_weights(_safe_to_multiply(markov_factors(chosen))))


def markov_network(names: Sequence[Any], tables: Iterable[tuple[tuple[int, ...], Array]]) -> Any:
    """Return the network of (scope, weights) tables, among which each label has one of its own."""
    pgmpy = load_pgmpy()
    network = pgmpy.models.DiscreteMarkovNetwork()
    for scope, weights in tables:
        nodes = [names[label] for label in scope]
        network.add_nodes_from(nodes)
        network.add_edges_from(list(combinations(nodes, 2)))
        # add_factors would list all the nodes again for each factor.
        network.factors.append(pgmpy.factors.discrete.DiscreteFactor(nodes, weights.shape, weights))
    return network


def _bayesian_network(names: Names, tables: Iterable[tuple[tuple[int, ...], Array]]) -> Any:
    pgmpy = load_pgmpy()
    network = pgmpy.models.DiscreteBayesianNetwork()
    network.add_nodes_from(names)
    for scope, weights in tables:
        *parents, child = (names[label] for label in scope)
        network.add_edges_from([(parent, child) for parent in parents])
        given = (parents, [2] * len(parents)) if parents else ()
        columns = weights.reshape(-1, 2).T
        network.add_cpds(pgmpy.factors.discrete.TabularCPD(child, 2, columns, *given))
    return network


def _safe_to_multiply(factors: list[DenseTable]) -> list[DenseTable]:
    peaks = np.array([factor.peak for factor in factors])
    if max(peaks[peaks > 0].sum(), -peaks[peaks < 0].sum()) <= FLOAT_RANGE:
        return factors
    warnings.warn(
        "The product of the factors may not fit in a float, so each was divided by its largest "
        f"entry. The distribution is the same; add {float(peaks.sum())!r} to the network's log Z.",
        RuntimeWarning,
        stacklevel=3,
    )
    return [DenseTable(factor.scope, factor.scores - factor.peak) for factor in factors]


def _as_weights(factors: list[DenseTable]) -> list[tuple[tuple[int, ...], Array]]:
    if any(factor.magnitude > FLOAT_RANGE for factor in factors):
        warnings.warn(
            f"Weights too small for a float were raised to exp(-{FLOAT_RANGE:g}), so that they do "
            "not forbid. That changes the distribution if every label set meets one; write_uai "
            "keeps them exactly.",
            RuntimeWarning,
            stacklevel=3,
        )
    return [
        (scope, np.exp(scores.clip(min=-FLOAT_RANGE)) * (scores > -np.inf))
        for scope, scores in factors
    ]


def from_pgmpy(model: Any, on: Mapping[Hashable, Hashable] | None = None) -> Potentials:
    """Return a binary pgmpy model as one row of potentials, with its nodes as the labels.

    Parameters
    ----------
    model : DiscreteMarkovNetwork, DiscreteBayesianNetwork or FactorGraph
        A zero in a factor becomes a score of ``-inf``.
    on : dict, optional
        ``{variable: state}``: the state in which the label is on. States such as 0 and 1, False
        and True or "no" and "yes" are recognised in either order. Of any others the second is
        taken, with a warning.

    Examples
    --------
    >>> from labelgraph import LabelGraph, Potentials, from_pgmpy, infer, to_pgmpy
    >>> graph = LabelGraph.chain(["cloud", "rain"], directed=True)
    >>> network = to_pgmpy(Potentials.directed(graph, [[0.0, -30.0]], [30.0]))
    >>> infer(from_pgmpy(network)).marginals().round(2)
    array([[0.5 , 0.25]])
    """
    pgmpy = load_pgmpy()
    directed = isinstance(model, pgmpy.models.DiscreteBayesianNetwork)
    if not (
        directed or isinstance(model, pgmpy.models.DiscreteMarkovNetwork | pgmpy.models.FactorGraph)
    ):
        raise TypeError(
            "from_pgmpy takes a DiscreteMarkovNetwork, a DiscreteBayesianNetwork or a FactorGraph; "
            f"got {type(model).__name__}."
        )
    table_type = pgmpy.factors.discrete.DiscreteFactor
    tables = model.cpds if directed else model.factors
    if not all(isinstance(table, table_type) for table in tables):
        raise TypeError("from_pgmpy takes only tables: DiscreteFactor and TabularCPD.")
    names = as_names([node for node in model.nodes if not isinstance(node, table_type)])
    positions = positions_of(names)
    locate_all(list(on or {}), positions)
    states = _off_and_on(names, tables, on or {})
    factors = [_read_table(table, positions, states) for table in tables]
    if not directed:
        return markov_potentials(names, factors)
    # A TabularCPD has its own variable first.
    families = [DenseTable((*s[1:], s[0]), np.moveaxis(scores, 0, -1)) for s, scores in factors]
    return bayesian_potentials(names, families)


def _states_in(table: Any, variable: Hashable) -> list[Any]:
    numbered = range(table.values.shape[table.variables.index(variable)])
    return list(table.state_names.get(variable, numbered))


def _off_and_on(names: Names, tables: list[Any], on: Mapping[Any, Any]) -> dict[Any, list[Any]]:
    """Return each variable's two states, the one that stands for off first."""
    states: dict[Any, list[Any]] = {}
    for table in tables:
        for variable in table.variables:
            states.setdefault(variable, _states_in(table, variable))
    if bare := [name for name in names if name not in states]:
        raise ValueError(f"These variables are in no factor or CPD: {listing(bare)}.")
    if wide := [name for name in names if len(states[name]) != 2]:
        raise ValueError(f"Labels have two states, and these variables do not: {listing(wide)}.")
    guessed = []
    for name, pair in states.items():
        first, second = (str(state).casefold() for state in pair)
        leaning = (second in _ON) + (first in _OFF) - (first in _ON) - (second in _OFF)
        if name in on and on[name] not in pair:
            raise ValueError(f"{name!r} has the states {pair}, not {on[name]!r}.")
        if name not in on and not leaning:
            guessed.append(name)
        if on[name] == pair[0] if name in on else leaning < 0:
            pair.reverse()
    if guessed:
        warnings.warn(
            f"The second state was taken as on for {listing(guessed)}. Choose with "
            f"on={{{guessed[0]!r}: {states[guessed[0]][1]!r}}}.",
            stacklevel=3,
        )
    return states


def _read_table(
    table: Any, positions: dict[Hashable, int], states: dict[Any, list[Any]]
) -> DenseTable:
    weights = np.asarray(table.values, np.float64)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError(
            f"The table on {listing(table.variables)} must be finite and not negative."
        )
    for axis, variable in enumerate(table.variables):
        own, wanted = _states_in(table, variable), states[variable]
        if set(own) != set(wanted):
            raise ValueError(
                f"{variable!r} has the states {own} in one table, {wanted} in another."
            )
        weights = weights if own == wanted else np.flip(weights, axis)
    with np.errstate(divide="ignore"):
        return DenseTable(tuple(locate_all(table.variables, positions)), np.log(weights))
