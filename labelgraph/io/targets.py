"""Labels in a file: a column each, or one column of tags."""

import ast
import re
from collections import Counter
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from labelgraph._base.types import Array, Matrix
from labelgraph.graph.names import listing
from labelgraph.io.sources import Schema
from labelgraph.preprocessing.cells import (
    as_strings,
    is_formula_error,
    is_list,
    read_truths,
    truth_of,
)
from labelgraph.preprocessing.kinds import usual_spellings
from labelgraph.preprocessing.spelling import folded, refuse_any

#: A label matrix with more cells than this is returned sparse.
MOST_DENSE_CELLS = 2**29
_SEPARATORS = "|;,\n"
_WHOLE = re.compile(r"^(\d+)\.0$")
_BITS = {"0", "1", "0.0", "1.0", "0.", "1.", "False", "True"}
#: What a whole cell means, unless the word is a tag: the labels are unknown, or there are none.
_UNKNOWN = {"?", "na", "n/a", "n.a.", "#n/a"}
_PLACEHOLDERS = _UNKNOWN | {"-", "nan", "null"}
NOT_BINARY = "is not 0/1, yes/no or true/false. A multi-class target is not a label."


def label_columns(cells: Any, spellings: Sequence[str | None]) -> Array:
    """Return Y from the named columns. A label whose column is absent (None) is unknown."""
    truths = np.full((len(cells), len(spellings)), np.nan, dtype=np.float32, order="F")
    for place, name in enumerate(spellings):
        if name is not None:
            truths[:, place] = read_truths(cells[name], NOT_BINARY)
    if (truths == 0).any():
        for place in np.flatnonzero((truths < 0).any(axis=0)).tolist():
            cause = "is among labels that also have 0. Use 0/1 or ±1, and leave unknowns empty."
            refuse_any(cells[spellings[place]], truths[:, place] < 0, cause)
    return compact(np.maximum(truths, 0))


def compact(Y: Array) -> Array:
    """Return int8, or float64 if some labels are unknown."""
    return np.ascontiguousarray(Y, dtype=np.float64 if np.isnan(Y).any() else np.int8)


def indicators(sets: Sequence[Sequence[Any]], n_labels: int, rows: Array | None = None) -> Matrix:
    """Return Y from sets of label numbers; ``rows`` says which set each row has."""
    starts = np.cumsum([0, *map(len, sets)])
    numbers = np.fromiter(chain.from_iterable(sets), np.int64, starts[-1])
    Y = sparse.csr_matrix((np.ones(len(numbers), bool), numbers, starts), (len(sets), n_labels))
    Y.sum_duplicates()
    Y = (Y if rows is None else Y[rows]).astype(np.int8)
    return Y.toarray() if Y.shape[0] * n_labels <= MOST_DENSE_CELLS else Y


def is_one_label(column: Any) -> bool:
    """Whether a column says yes or no, rather than listing tags."""
    if column.dtype == object and column.map(is_list).any():
        return False
    return all(truth_of(value) is not None for value in as_strings(column).unique())


def find_tags(
    column: Any, separator: str | None, names: Sequence[str] | None
) -> tuple[Schema, list[str]]:
    """Return how to read a column of tags, and the label names."""
    rows, cells = _distinct(column)
    record: Schema = {"name": column.name, "kind": "tags"}
    if width := _indicator_width(cells):
        if names and len(names) != width:
            raise ValueError(f"there are {width} labels, but {len(names)} label_names.")
        return record | {"indicators": True}, list(names or map(str, range(width)))
    separators = [separator] if separator else _find_separators(cells, column.name)
    sets = [_split(cell, separators) for cell in cells]
    beside_others = set(map(folded, {tag for tags in sets if len(tags) > 1 for tag in tags}))
    is_blank = _are_among(cells, _PLACEHOLDERS - beside_others - set(map(folded, names or ())))
    sets = [[] if blank else tags for blank, tags in zip(is_blank, sets, strict=True)]
    counts = _count(sets, rows)
    if not counts:
        raise ValueError(f"column {column.name!r} has no tags.")
    is_stated = separator or names or any(isinstance(cell, tuple) for cell in cells)
    if not is_stated and max(map(len, sets)) == 1:
        raise ValueError(
            f"column {column.name!r} never has two tags in a row ({listing(list(counts), 3)}), "
            "so it is a multi-class target. If it does hold tags, set tag_separator."
        )
    are_numbers = all(tag.isdecimal() for tag in counts)
    numbered = bool(names and are_numbers and not counts.keys() <= set(names))
    record |= {"separators": separators, "numbered": numbered}
    return record, list(
        names or sorted(usual_spellings(counts), key=int if are_numbers else folded)
    )


def read_tags(
    column: Any, record: Schema, names: Sequence[str], refuse_unseen: bool
) -> tuple[Matrix, dict[str, int]]:
    """Return Y, and the number of rows that have each tag outside ``names``."""
    rows, cells = _distinct(column)
    if record.get("indicators"):
        fit = [_is_bits(cell) and len(cell) == len(names) for cell in cells]
        refuse_any(column, ~np.array(fit)[rows], f"is not a list of {len(names)} zeros and ones.")
        return np.array([list(map(truth_of, cell)) for cell in cells], dtype=np.int8)[rows], {}
    places = {name: place for place, name in enumerate(names)}
    if record["numbered"]:
        places |= {str(place): place for place in range(len(names))}
    loose = {folded(name): place for name, place in places.items()}

    @cache
    def pieces(tag: str) -> list[str]:
        # This file may use another separator than the training file did.
        parts = [tag] if folded(tag) in loose else _split(tag, _SEPARATORS)
        return parts if any(folded(part) in loose for part in parts) else [tag]

    sets = [
        []
        if blank
        else [part for tag in _split(cell, record["separators"]) for part in pieces(tag)]
        for blank, cell in zip(
            _are_among(cells, _PLACEHOLDERS.difference(loose)), cells, strict=True
        )
    ]
    found = {tag: places.get(tag, loose.get(folded(tag))) for tag in set(chain.from_iterable(sets))}
    unseen = [[tag for tag in tags if found[tag] is None] for tags in sets]
    if refuse_unseen:
        cause = f"has a tag that is not among the {len(names)} label_names, which count from 0."
        refuse_any(column, np.array(list(map(bool, unseen)))[rows], cause)
    numbers = [[found[tag] for tag in tags if found[tag] is not None] for tags in sets]
    Y = indicators(numbers, len(names), rows)
    is_unknown = _are_among(cells, _UNKNOWN.difference(loose))[rows]
    if sparse.issparse(Y):
        refuse_any(column, is_unknown, "means unknown, which so large a label matrix cannot hold.")
    elif is_unknown.any():
        Y = np.where(is_unknown[:, None], np.nan, Y)
    return Y, dict(_count(unseen, rows))


def _are_among(cells: list[Any], words: set[str]) -> Array:
    return np.array([isinstance(cell, str) and folded(cell) in words for cell in cells], bool)


def _is_bits(cell: Any) -> bool:
    return isinstance(cell, tuple) and {str(bit).strip() for bit in cell} <= _BITS


def _indicator_width(cells: list[Any]) -> int:
    """Return L if the cells are lists such as [0, 1, 1], with a place for each label, else 0."""
    widths = [len(cell) if _is_bits(cell) else 0 for cell in cells]
    # Label numbers would not repeat inside a list, nor be both 0 and 1 in every row.
    return max(widths) if max(widths) > 2 or set(widths) == {2} else 0


def _distinct(column: Any) -> tuple[Array, list[Any]]:
    """Return each row's place among the distinct cells, which are strings or tuples of tags."""
    cells = as_strings(column)
    refuse_any(column, is_formula_error(cells), "is a formula's error, not a tag.")
    cells = cells.astype(object)
    if column.dtype == object:
        lists = column.map(lambda cell: tuple(cell) if is_list(cell) else None)
        is_nested = lists.map(
            lambda tags: any(is_list(t) or isinstance(t, dict) for t in tags or ())
        )
        refuse_any(column, is_nested, "is not a flat list of tags.")
        cells = lists.where(lists.notna(), cells)
    rows, distinct = pd.factorize(cells.to_numpy())
    return rows, [_as_written_list(cell) if isinstance(cell, str) else cell for cell in distinct]


def _as_written_list(cell: str) -> Any:
    """Read a list as Python, JSON or NumPy prints it: ['a', 'b'], [a, b] or ['a' 'b']."""
    if not re.fullmatch(r"\[[^][]*\]|\{[^{}]*\}|\((['\"].*)?\)", cell):
        return cell
    inside = cell[1:-1].strip()
    if quoted := re.findall(r"""(?:^|[\s,])('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")""", inside):
        try:
            return tuple(map(ast.literal_eval, quoted))
        except SyntaxError:
            return cell
    if re.fullmatch(r"[\d\s,.]*", inside):
        return tuple(re.split(r"[\s,]+", inside))
    return tuple(inside.split(next((mark for mark in _SEPARATORS if mark in inside), ",")))


def _find_separators(cells: list[Any], name: str) -> list[str]:
    """Every usual separator that occurs, unless it shares a cell with a stronger one."""
    strings = [cell for cell in cells if isinstance(cell, str)]
    if all(re.fullmatch(r"[\d\s,;|]*(\.0)?", cell) for cell in strings):
        return [*_SEPARATORS, " "]
    chosen: list[str] = []
    for separator in _SEPARATORS:
        holding = [cell for cell in strings if separator in cell.strip(_SEPARATORS)]
        if holding and not any(other in cell for cell in holding for other in chosen):
            if separator == "," and chosen and not _commas_separate(strings, chosen, name):
                continue
            chosen.append(separator)
    return chosen


def _commas_separate(strings: list[str], stronger: list[str], name: str) -> bool:
    """Beside bars or semicolons, commas separate only what are tags in other cells too."""
    tags = {folded(tag) for cell in strings for tag in _split(cell, stronger)}
    joined = sorted(tag for tag in tags if "," in tag)
    are_tags = [part in tags for tag in joined for part in _split(tag, ",")]
    if any(are_tags) and not all(are_tags):
        raise ValueError(
            f"column {name!r} separates tags with {stronger[0]!r}, so the commas in "
            f"{listing(joined, 3)} may or may not separate them too; set tag_separator."
        )
    return all(are_tags)


def _split(cell: Any, separators: Sequence[str]) -> list[str]:
    if isinstance(cell, str):
        cell = re.split("|".join(map(re.escape, separators)), cell) if separators else [cell]
    return list(dict.fromkeys(filter(None, map(_tag, cell))))


@lru_cache(2**16, typed=True)  # a few tags recur through all the cells
def _tag(written: Any) -> str:
    return "" if written is None else _WHOLE.sub(r"\1", str(written).strip())


def _count(sets: Sequence[Sequence[str]], rows: Array) -> Counter[str]:
    counts: Counter[str] = Counter()
    for tags, repeats in zip(sets, np.bincount(rows).tolist(), strict=True):
        counts.update(dict.fromkeys(tags, repeats))
    return counts
