"""Making a row's graph narrower, by taking out the labels whose values are certain."""

from dataclasses import replace

import numpy as np

from labelgraph._base.jit import lean, plain
from labelgraph._base.types import Array
from labelgraph.graph import LabelGraph
from labelgraph.potentials import UNKNOWN, Count, Listed, LogisticLinks, Potentials, Table, Term

#: Stands in the place of a count's ``counted`` values, for the labels of a table.
_IN_TABLE = -1


def forced_values(potentials: Potentials) -> Array:
    """Return the (n, L) evidence with all that unit propagation adds to it, row by row.

    Constraints and scores of -inf both force labels. A row in which that shows no set to be
    possible gets a value for every label, so that it costs nothing to find it impossible.
    """
    known = np.array(potentials.known_labels(), np.int8, order="C")
    known[(known == UNKNOWN) & np.isneginf(potentials.unary)] = 0
    factors = [f for f in potentials.terms if not isinstance(f, Listed) and f.forbids]
    exclusive = np.isneginf(np.atleast_2d(potentials.weights)).any(axis=0)
    for edge in np.flatnonzero(exclusive):
        values = np.where([0, 0, 0, 1], potentials.weights[..., edge, None], 0.0)
        factors.append(Table(potentials.pairs[edge], values))
    if factors:
        counted = [
            f.counted if isinstance(f, Count) else np.full(len(f.scope), _IN_TABLE) for f in factors
        ]
        _propagate(
            np.concatenate([factor.scope for factor in factors], dtype=np.int64),
            np.concatenate(counted, dtype=np.int64),
            np.cumsum([0, *(len(factor.scope) for factor in factors)]),
            plain(replace(potentials, terms=tuple(factors)).entry_values() > -np.inf, np.bool_),
            np.cumsum([0, *(factor.values.shape[-1] for factor in factors)]),
            np.empty(len(factors), np.int64),
            known,
        )
    return known


def simplified(potentials: Potentials, known: Array) -> Potentials:
    """Return potentials in which the labels that are ``known`` (L,) in every row stand alone.

    Those labels become the evidence, and each set that agrees with it keeps its score. Wrapped
    classifiers keep their parents, since they must be shown them.
    """
    unary, ends = np.array(potentials.unary), known[potentials.pairs]
    stays = (ends == UNKNOWN).all(axis=1)
    folded = ~stays & (ends != 0).all(axis=1)
    # The weight goes to the end that is still unknown; or to the first, if both are on.
    receivers = potentials.pairs[folded, ends[folded].argmin(axis=1)]
    np.add.at(unary.T, receivers, np.atleast_2d(potentials.weights)[:, folded].T)
    graph, links = potentials.graph, potentials.links
    if isinstance(links, LogisticLinks):
        edges, is_free = graph.edge_index, known == UNKNOWN
        graph = LabelGraph.from_index(graph.labels, edges[is_free[edges[:, 0]]], directed=True)
        base = links.base + links.weights[known == 1].sum(axis=0)
        links = LogisticLinks(graph, base, links.weights * is_free[:, None], links.thresholds)
    return Potentials(
        graph,
        unary,
        potentials.pairs[stays],
        potentials.weights[..., stays],
        tuple(_restricted(factor, known[factor.scope]) for factor in potentials.terms),
        links,
        np.tile(known, (potentials.n_rows, 1)),
    )


def _restricted(factor: Term, known: Array) -> Term:
    """Return a factor over its unknown labels, given the values of those in its scope."""
    if known.max() == UNKNOWN:
        return factor
    is_free, values = known == UNKNOWN, factor.values
    scope = factor.scope[is_free]
    if isinstance(factor, Count):
        count = min(int(np.sum(known == factor.counted)), factor.cap)
        values = values[..., count : count + len(scope) + 1]
        rest: Term = replace(
            factor, scope=scope, values=values, counted=factor.counted[is_free], parts=()
        )
    elif isinstance(factor, Listed):
        agrees = (factor.sets[:, ~is_free] == known[~is_free]).all(axis=1)
        if not agrees.any():
            return Table(factor.scope[:1], np.full(2, -np.inf))
        values = values[..., agrees]
        rest = Listed(scope, values, factor.sets[agrees][:, is_free])
    else:
        rows, chosen = values.shape[:-1], [slice(None) if y == UNKNOWN else y for y in known]
        values = values.reshape(*rows, *(2,) * len(known))[..., *chosen]
        values = values.reshape(*rows, 2 ** len(scope))
        rest = Table(scope, values)
    # A constraint that is already met joins no labels any more.
    is_level = factor.shared and not isinstance(factor, Listed) and (values == values[0]).all()
    if is_level or not len(scope):
        return Table(factor.scope[~is_free][:1], values[..., [0, 0]])
    return rest


@lean
def _propagate(
    labels: Array,
    counted: Array,
    first_label: Array,
    allowed: Array,
    first_entry: Array,
    n_free_before: Array,
    known: Array,
) -> None:
    """Visit the factors, forwards and backwards in turn, until none forces another label."""
    n_factors = len(n_free_before)
    for row in range(len(known)):
        values, changed, holds = known[row], True, True
        for factor in range(n_factors):
            n_free_before[factor] = -1
        while changed and holds:
            changed = False
            for step in range(2 * n_factors):
                factor = min(step, 2 * n_factors - 1 - step)
                first, last = first_label[factor], first_label[factor + 1]
                scope, n_free = labels[first:last], 0
                for label in scope:
                    n_free += values[label] == UNKNOWN
                if n_free == n_free_before[factor]:
                    continue
                n_free_before[factor], changed = n_free, True
                own = allowed[row % len(allowed), first_entry[factor] : first_entry[factor + 1]]
                if counted[first] == _IN_TABLE:
                    holds &= _force_by_table(scope, own, values)
                else:
                    holds &= _force_by_count(scope, counted[first:last], n_free, own, values)
        for label in range(0 if holds else len(values)):
            values[label] = max(values[label], 0)


@lean
def _force_by_table(scope: Array, allowed: Array, values: Array) -> bool:
    """Set the labels on which all allowed entries agree. Return whether there is such an entry."""
    fixed, wanted, ever_on, ever_off = 0, 0, 0, 0
    for label in scope:
        fixed = 2 * fixed + (values[label] != UNKNOWN)
        wanted = 2 * wanted + (values[label] == 1)
    for entry in range(len(allowed)):
        if allowed[entry] and entry & fixed == wanted:
            ever_on |= entry
            ever_off |= ~entry
    for bit in range(len(scope)):
        if (ever_on ^ ever_off) >> bit & 1:
            values[scope[len(scope) - 1 - bit]] = ever_on >> bit & 1
    return ever_off != 0


@lean
def _force_by_count(
    scope: Array, counted: Array, n_free: int, allowed: Array, values: Array
) -> bool:
    """Set the unknown labels if none may count, or all must. Return whether any count will do."""
    count, fewest, most = 0, n_free + 1, -1
    for place in range(len(scope)):
        count += values[scope[place]] == counted[place]
    for more in range(n_free + 1):
        if allowed[min(count + more, len(allowed) - 1)]:
            fewest, most = min(fewest, more), more
    for place in range(len(scope) if most == 0 or fewest == n_free else 0):
        if values[scope[place]] == UNKNOWN:
            values[scope[place]] = counted[place] if most else 1 - counted[place]
    return most >= 0
