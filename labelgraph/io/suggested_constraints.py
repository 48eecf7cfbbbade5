"""The constraints that a label matrix suggests, without those that follow from others."""

import os
from collections.abc import Iterator
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

from labelgraph._base.types import Array, Matrix
from labelgraph.graph.ancestry import adjacency, descendants, without_shortcuts
from labelgraph.io.constraint_files import write_pair_constraints
from labelgraph.io.dataset import Dataset
from labelgraph.labels.matrix import as_sparse_labels
from labelgraph.labels.names import Labels, Names, as_names
from labelgraph.labels.regularities import Pairs, regularities
from labelgraph.potentials.constraints import Constraint, Excludes, Implies
from labelgraph.potentials.taxonomy import label_edges

KINDS = "duplicates", "implies", "exclusive", "excludes"
_MOST_NAMED = 6
_COLUMNS = ["kind", "label", "others", *Pairs._fields[1:], "constraints"]


def suggest_constraints(
    Y: Matrix,
    labels: Labels | None = None,
    *,
    min_support: int = 10,
    tolerance: float = 0.0,
    alpha: float = 0.01,
    path: str | os.PathLike[str] | None = None,
) -> pd.DataFrame:
    """Return the implications, exclusions and near-duplicate labels that Y supports beyond chance.

    Each pair must pass Fisher's exact test, corrected for the number of pairs. Two labels exclude
    each other only if they would also be expected to meet given how few labels each row has. What
    follows from other lines is left out. That the data obeys a constraint does not prove it, so
    read the lines before you use them.

    Parameters
    ----------
    Y : Dataset, or label matrix of shape (n, L) in any form that ``fit`` takes
        A row counts for a pair if both labels are known in it. A sparse Y stays sparse. What a
        Dataset's taxonomy states is not suggested again.
    labels : list of L names, optional
    min_support : int, default=10
        The fewest rows that a line may rest on.
    tolerance : float, default=0
        The share of those rows that may break it, as wrong tags do.
    alpha : float, default=0.01
        The probability of any line at all, if the labels are independent.
    path : str or path, optional
        A TOML file to write, for ``read_constraints`` and the commands' ``--constraints``.

    Returns
    -------
    DataFrame
        By its ``kind``, a line says that ``label`` ``"duplicates"`` or ``"implies"`` the one label
        in ``others``; that it ``"excludes"`` each of them; or that it and they are all mutually
        ``"exclusive"``. ``support`` counts the rows that have the label: for duplicates either of
        the two, and for an exclusion the rarer. Of those, ``exceptions`` break the line, where
        chance has ``expected``. Each of these, and the corrected ``p_value``, is the worst
        among a line's pairs.
        ``constraints`` is a list of ``Implies`` or ``Excludes``, and is empty for near-duplicates
        that differ in more rows than ``tolerance`` allows.

    References
    ----------
    Webb (2007), Discovering significant patterns.

    Examples
    --------
    >>> from labelgraph import suggest_constraints
    >>> tags = [["cat", "animal"], ["animal"], ["car"], ["car", "animal"], []] * 40
    >>> table = suggest_constraints(tags)
    >>> table.loc[0, ["label", "kind", "others", "support", "constraints"]].tolist()
    ['cat', 'implies', ('animal',), np.int64(40), [Implies('cat', 'animal')]]
    """
    _check(min_support, tolerance, alpha)
    hierarchy = Y.hierarchy if isinstance(Y, Dataset) else None
    if isinstance(Y, Dataset):
        Y, labels = Y.Y, Y.label_names if labels is None else labels
    if Y is None:
        raise ValueError("There are no labels to suggest constraints for.")
    matrix, names = as_sparse_labels(Y, allow_missing=True, labels=labels)
    names = names or as_names(matrix.shape[1])
    implications, duplicates, exclusions = regularities(matrix, min_support, tolerance, alpha)

    # Labels that imply each other form one group, which any of them can stand for.
    implied = adjacency(implications.labels, len(names))
    n_groups, groups = connected_components(implied, connection="strong")
    implications = _one_for_each_pair(implications, groups[implications.labels], n_groups)
    edges = groups[implications.labels]
    keys = edges @ [n_groups, 1]
    direct = implications.take(np.isin(keys, without_shortcuts(edges, n_groups) @ [n_groups, 1]))
    if hierarchy:
        below = descendants(label_edges(hierarchy, names), len(names))
        direct, duplicates = _unrelated(direct, below), _unrelated(duplicates, below + below.T)
    lines = [
        *_duplicate_lines(duplicates, implied, names),
        *(
            _line("implies", pair, direct, [at], names, [Implies(*(names[j] for j in pair))])
            for at, pair in enumerate(direct.labels.tolist())
        ),
        *_exclusion_lines(_not_inherited(exclusions, groups, descendants(edges, n_groups)), names),
    ]
    lines.sort(key=lambda line: (KINDS.index(line[0]), -len(line[2]), -line[3]))
    numbers = {"support": int, "exceptions": int, "expected": float, "p_value": float}
    table = pd.DataFrame(lines, columns=_COLUMNS, dtype=object).astype(numbers)
    if path is not None:
        notes = [(in_words(line), line.constraints) for line in table.itertuples()]
        write_pair_constraints(path, notes)
    return table


def in_words(line: Any) -> str:
    """Return a line of the table as a sentence."""
    others = ", ".join(map(str, line.others[:_MOST_NAMED]))
    if len(line.others) > _MOST_NAMED:
        others += f" and {len(line.others) - _MOST_NAMED:,} more"
    statement = {
        "duplicates": f"{line.label} {'nearly ' * bool(line.exceptions)}duplicates {others}",
        "implies": f"{line.label} implies {others}",
        "excludes": f"{line.label} excludes {others}",
        "exclusive": f"at most one of {line.label}, {others}",
    }[line.kind]
    rows = f"{'at least ' * (len(line.others) > 1)}{line.support:,} rows"
    broken = f"{line.exceptions:,} exception{'s' * (line.exceptions != 1)}"
    if len(line.others) > 1 and line.exceptions:
        broken = f"at most {broken} in a pair"
    return f"{statement} ({rows}; {broken}, against {line.expected:,.0f} by chance)"


def _check(min_support: Any, tolerance: Any, alpha: Any) -> None:
    if not isinstance(min_support, Integral) or int(min_support) < 1:
        raise ValueError(f"min_support must be a whole number above 0; got {min_support!r}.")
    if not isinstance(tolerance, Real) or not 0 <= float(tolerance) < 0.5:
        raise ValueError(f"tolerance must be a share from 0 to below 0.5; got {tolerance!r}.")
    if not isinstance(alpha, Real) or not 0 < float(alpha) < 1:
        raise ValueError(f"alpha must lie between 0 and 1; got {alpha!r}.")


def _line(
    kind: str, labels: list[int], pairs: Pairs, rows: Any, names: Names, stated: list[Constraint]
) -> tuple[Any, ...]:
    """Return a line about some labels, with the least support of the pairs in these rows."""
    own, (label, *others) = pairs.take(rows), (names[column] for column in labels)
    numbers = own.support.min(), own.exceptions.max(), own.expected.min(), own.p_value.max()
    return kind, label, tuple(others), *numbers, stated


def _one_for_each_pair(pairs: Pairs, ends: Array, n_groups: int) -> Pairs:
    """Keep the first of the pairs that join the same two groups, and none within a group."""
    firsts = np.unique(ends @ [n_groups, 1], return_index=True)[1]
    return pairs.take(firsts[ends[firsts, 0] != ends[firsts, 1]])


def _unrelated(pairs: Pairs, below: Matrix) -> Pairs:
    """Leave out the pairs whose first label a taxonomy has below the second."""
    return pairs.take(below[*pairs.labels.T[::-1]] == 0) if len(pairs.labels) else pairs


def _duplicate_lines(pairs: Pairs, implied: Matrix, names: Names) -> Iterator[tuple[Any, ...]]:
    """Yield enough lines to join all duplicates: k − 1 for a group of k, the closest first."""
    if not len(pairs.labels):
        return
    is_mutual = (implied[*pairs.labels.T] > 0) & (implied[*pairs.labels.T[::-1]] > 0)
    order = np.lexsort([pairs.exceptions / pairs.support, ~is_mutual])
    ranks = sparse.csr_matrix((1 + np.arange(len(order)), pairs.labels[order].T), implied.shape)
    for at in order[minimum_spanning_tree(ranks).data.astype(int) - 1]:
        a, b = (names[column] for column in pairs.labels[at])
        stated: list[Constraint] = [Implies(a, b), Implies(b, a)] if is_mutual[at] else []
        yield _line("duplicates", pairs.labels[at].tolist(), pairs, [at], names, stated)


def _not_inherited(pairs: Pairs, groups: Array, above: Matrix) -> Pairs:
    """Leave out each exclusion that follows from one between the labels that its two imply."""
    pairs = _one_for_each_pair(pairs, np.sort(groups[pairs.labels], axis=1), above.shape[0])
    if not len(ends := groups[pairs.labels]):
        return pairs
    excluded, above = adjacency(ends, above.shape[0]), above.astype(np.int64)
    n_reasons = (above[ends[:, 0]] @ (excluded + excluded.T)).multiply(above[ends[:, 1]])
    return pairs.take(n_reasons.sum(axis=1) == 1)


def _exclusion_lines(pairs: Pairs, names: Names) -> Iterator[tuple[Any, ...]]:
    """Cover the pairs by few lines: mutually exclusive groups, or one label and its rivals."""
    rivals: dict[int, dict[int, int]] = {}
    for at, (a, b) in enumerate(pairs.labels.tolist()):
        rivals.setdefault(a, {})[b] = rivals.setdefault(b, {})[a] = at
    while rivals:
        label = max(rivals, key=lambda own: len(rivals[own]))
        group = [label]
        for other in sorted(rivals[label], key=lambda own: -len(rivals[own])):
            if all(other in rivals[member] for member in group):
                group.append(other)
        covered = [(a, b) for at, a in enumerate(group) for b in group[:at]]
        stated: list[Constraint] = [Excludes([names[column] for column in group])]
        if not (is_group := len(group) > 2 and len(covered) >= len(rivals[label])):
            group = [
                label,
                *sorted(rivals[label], key=lambda own: -pairs.expected[rivals[label][own]]),
            ]
            covered = [(label, other) for other in group[1:]]
            stated = [Excludes(names[a], names[b]) for a, b in covered]
        rows = [rivals[a].pop(b) for a, b in covered]
        for a, b in covered:
            del rivals[b][a]
        rivals = {own: left for own, left in rivals.items() if left}
        yield _line("exclusive" if is_group else "excludes", group, pairs, rows, names, stated)
