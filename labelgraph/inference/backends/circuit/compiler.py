"""Compiling the structure of undirected potentials to a circuit."""

from collections import Counter
from functools import reduce
from typing import NamedTuple

import numpy as np

from labelgraph._base.types import Array
from labelgraph.potentials import Count, Term

#: The first two nodes of a circuit hold the constants 0 and -inf. Then come the scores of each
#: label being off and being on, the pair weights, the entries of the factors, and the operations.
FREE, FORBIDDEN, FIRST_LABEL = 0, 1, 2

#: A count over more labels than this is carried along as a running total instead of a table.
LARGEST_TABULATED_COUNT = 3


class Circuit(NamedTuple):
    """Operation i combines the nodes ``left[i]`` and ``right[i]`` into node ``n_inputs + i``."""

    is_choice: Array
    left: Array
    right: Array
    n_inputs: int
    root: int


class TooLarge(Exception):
    """The circuit would pass its limit."""


class _Relation(NamedTuple):
    """A factor or a message: the node that scores each of its possible states.

    A variable below L is a label. Variable L + t is the running total of factor t, and ``seen``
    says how many of that factor's labels it covers so far.
    """

    variables: list[int]
    states: Array
    nodes: Array
    seen: Counter[int]


def is_running_total(factor: Term) -> bool:
    """Whether a factor is compiled as a running total, which adds no edges between its labels."""
    return isinstance(factor, Count) and len(factor.scope) > LARGEST_TABULATED_COUNT


def compile_circuit(
    n_labels: int, pairs: Array, factors: tuple[Term, ...], order: Array, limit: int
) -> tuple[Circuit, int]:
    """Return the circuit that eliminates labels in ``order``, and its widest message."""
    compiler = _Compiler(n_labels, pairs, factors, limit)
    rank = np.argsort(order)
    buckets: list[list[_Relation]] = [[] for _ in range(n_labels + 1)]

    def file(relation: _Relation) -> None:
        turns = [rank[variable] for variable in relation.variables if variable < n_labels]
        buckets[min(turns, default=n_labels)].append(relation)

    for factor in compiler.factors():
        file(factor)
    for turn, label in enumerate(order.tolist()):
        smallest_first = sorted(buckets[turn], key=lambda relation: len(relation.nodes))
        joined = reduce(compiler.join, smallest_first, compiler.label(label))
        file(compiler.merge(_without(joined, label)))
    # Components that share a small count are joined one after another, to close it early.
    roots = sorted(buckets[-1], key=lambda root: sorted((compiler.sizes[v], v) for v in root.seen))
    return compiler.finish(reduce(compiler.join, roots)), compiler.widest


class _Compiler:
    def __init__(self, n_labels: int, pairs: Array, factors: tuple[Term, ...], limit: int) -> None:
        self.n_labels, self.pairs, self.terms, self.limit = n_labels, pairs, factors, limit
        self.first_pair = FIRST_LABEL + 2 * n_labels
        widths = [factor.values.shape[-1] for factor in factors]
        self.first_entry = self.first_pair + len(pairs) + np.cumsum([0, *widths])
        self.n_inputs = self.n_nodes = int(self.first_entry[-1])
        self.operations = [np.empty((3, 0), np.int64)]
        self.widest = 1
        self.totals = {
            n_labels + index: factor
            for index, factor in enumerate(factors)
            if isinstance(factor, Count) and is_running_total(factor)
        }
        self.sizes = {variable: len(factor.scope) for variable, factor in self.totals.items()}
        self.counted: list[dict[int, int]] = [{} for _ in range(n_labels)]
        for variable, factor in self.totals.items():
            for label, value in zip(factor.scope, factor.counted, strict=True):
                self.counted[label][variable] = value

    def factors(self) -> list[_Relation]:
        """Return the pair weights, and the factors that are tables."""
        both = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
        factors = [
            _Relation(pair, both, np.array([FREE, FREE, FREE, self.first_pair + edge]), Counter())
            for edge, pair in enumerate(self.pairs.tolist())
        ]
        for index, factor in enumerate(self.terms):
            if not is_running_total(factor):
                states = factor.assignments()
                if isinstance(factor, Count):
                    states = states[factor.possible[(states == factor.counted).sum(axis=1)]]
                nodes = self._entry_nodes(index, factor.entries(states))
                factors.append(_Relation(factor.scope.tolist(), states, nodes, Counter()))
        return factors

    def label(self, label: int) -> _Relation:
        """Return a label's own scores, with what it adds to each running total."""
        counted = self.counted[label]
        states = np.array([[y, *(y == value for value in counted.values())] for y in (0, 1)])
        nodes = FIRST_LABEL + label + np.array([0, self.n_labels])
        return self._prune(_Relation([label, *counted], states, nodes, Counter(list(counted))))

    def join(self, a: _Relation, b: _Relation) -> _Relation:
        """Pair up the states that agree on their common labels; common totals add up."""
        common = [variable for variable in b.variables if variable in set(a.variables)]
        labels = [variable for variable in common if variable < self.n_labels]
        keys = _row_numbers(np.vstack([_columns(a, labels), _columns(b, labels)]))
        keys_a, keys_b = keys[: len(a.nodes)], keys[len(a.nodes) :]
        by_key = np.argsort(keys_b, kind="stable")
        first = np.searchsorted(keys_b[by_key], keys_a)
        matches = np.searchsorted(keys_b[by_key], keys_a, side="right") - first
        if self.n_nodes + matches.sum() > self.limit:
            raise TooLarge
        from_a = np.repeat(np.arange(len(a.nodes)), matches)
        from_b = by_key[np.repeat(first, matches) + _ranks(matches)]
        extra = [variable for variable in b.variables if variable not in common]
        states = np.hstack([a.states[from_a], _columns(b, extra)[from_b]], dtype=np.int16)
        for total in set(common) - set(labels):
            states[:, a.variables.index(total)] += b.states[from_b, b.variables.index(total)]
        joined = _Relation(a.variables + extra, states, a.nodes[from_a], a.seen + b.seen)
        self.widest = max(self.widest, len(states))
        if len(common) == len(labels):
            return joined._replace(nodes=self._add(joined.nodes, b.nodes[from_b]))
        return self.merge(self._prune(joined, b.nodes[from_b]))

    def merge(self, relation: _Relation) -> _Relation:
        """Make one state of equal ones, by choosing between their nodes two at a time."""
        keys = _row_numbers(relation.states)
        order = np.argsort(keys, kind="stable")
        _, first, sizes = np.unique(keys[order], return_index=True, return_counts=True)
        nodes = relation.nodes[order]
        while len(nodes) > len(sizes):
            second = np.flatnonzero(_ranks(sizes) % 2)
            nodes[second - 1] = self._emit(True, nodes[second - 1], nodes[second])
            nodes, sizes = np.delete(nodes, second), (sizes + 1) // 2
        return relation._replace(states=relation.states[order[first]], nodes=nodes)

    def finish(self, whole: _Relation) -> Circuit:
        """Return the circuit whose root is the one state that is left."""
        is_choice, left, right = np.hstack(self.operations).astype(np.uint32)
        root = int(whole.nodes[0]) if len(whole.nodes) else FORBIDDEN
        return Circuit(is_choice.astype(bool), left, right, self.n_inputs, root)

    def _prune(self, relation: _Relation, addend: Array | None = None) -> _Relation:
        """Cap the totals, drop hopeless states, add ``addend``, and score the complete totals."""
        states, keep = relation.states, np.ones(len(relation.nodes), bool)
        for variable, seen in relation.seen.items():
            factor, column = self.totals[variable], relation.variables.index(variable)
            counts = states[:, column] = np.minimum(states[:, column], factor.cap)
            possible_below = np.append(0, np.cumsum(factor.possible))
            keep &= possible_below[counts + len(factor.scope) - seen + 1] > possible_below[counts]
        nodes = relation.nodes[keep]
        nodes = nodes if addend is None else self._add(nodes, addend[keep])
        relation = relation._replace(states=states[keep], nodes=nodes)
        for variable, seen in list(relation.seen.items()):
            if seen == self.sizes[variable]:
                entries = _columns(relation, [variable])[:, 0]
                nodes = self._add(
                    relation.nodes, self._entry_nodes(variable - self.n_labels, entries)
                )
                relation = _without(relation._replace(nodes=nodes), variable)
        return relation

    def _entry_nodes(self, index: int, entries: Array) -> Array:
        if self.terms[index].is_constraint:
            return np.full(len(entries), FREE)
        return self.first_entry[index] + entries

    def _add(self, left: Array, right: Array) -> Array:
        nodes = np.maximum(left, right)
        needed = (left != FREE) & (right != FREE)
        nodes[needed] = self._emit(False, left[needed], right[needed])
        return nodes

    def _emit(self, is_choice: bool, left: Array, right: Array) -> Array:
        self.operations.append(np.stack([np.full(len(left), is_choice), left, right]))
        self.n_nodes += len(left)
        return np.arange(self.n_nodes - len(left), self.n_nodes)


def _columns(relation: _Relation, variables: list[int]) -> Array:
    return relation.states[:, [relation.variables.index(variable) for variable in variables]]


def _without(relation: _Relation, variable: int) -> _Relation:
    rest = [other for other in relation.variables if other != variable]
    seen = Counter({other: n for other, n in relation.seen.items() if other != variable})
    return _Relation(rest, _columns(relation, rest), relation.nodes, seen)


def _ranks(sizes: Array) -> Array:
    """Return 0, 1, ... within each of consecutive groups of these sizes."""
    return np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)


def _row_numbers(states: Array) -> Array:
    """Return one integer for each row, equal where the rows are."""
    numbers, span = np.zeros(len(states), np.int64), 1
    for column, radix in zip(states.T, (states.max(axis=0, initial=0) + 1).tolist(), strict=True):
        if span * radix > 2**62:
            numbers, span = np.unique(numbers, return_inverse=True)[1], len(numbers)
        numbers, span = numbers * radix + column, span * radix
    return numbers
