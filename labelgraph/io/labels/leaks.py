"""Finding the columns that restate the labels, which a model must not get as features.

A column restates a label if it copies it, and restates them all if it lists them. A feature that
only predicts them well does neither, since it has its own name and its own exceptions.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from labelgraph._base.types import Array, Matrix
from labelgraph.io.labels.cells import Cells
from labelgraph.io.labels.choosing import PREDICTED, prediction_columns
from labelgraph.io.labels.flags import flag_word, is_flag_or_number
from labelgraph.io.labels.paths import leaves
from labelgraph.io.labels.separators import vote
from labelgraph.io.labels.spreading import as_vector, vector_width
from labelgraph.io.labels.tag_sets import TagSets, find_syntax, opened, split
from labelgraph.preprocessing.cells import MISSING_WORDS, plain_numbers, truth_of
from labelgraph.preprocessing.spelling import folded

#: The rows that rule most columns out, and those on which a list of tags is compared.
_HEAD, _SAMPLE = 30, 1000
#: Under an unrelated name, a copy must agree on this many yeses and noes to be no accident.
_ENOUGH = 10
_FRACTION = re.compile(r"-?\d*\.\d*[1-9]\d*([eE].*)?")
#: What a column's name may have besides the label's, for it to be the label's own column.
_FILLERS = {"is", "label", "labels", "tag", "tags", "class", "target", "y", "cats", "flag"}


def restating(table: Any, Y: Matrix, names: Sequence[str], sources: Sequence[str]) -> list[str]:
    """Return the columns of ``table`` that restate Y, which was read from ``sources``."""
    if not table.shape[1]:
        return []
    labels = _Labels(Y, names, sources)
    head = table.iloc[:_HEAD].to_numpy(object).T.tolist()
    found = prediction_columns([*sources, *table.columns]) if PREDICTED in sources else []
    unnamed = {}
    for name, cells in zip(table.columns, head, strict=True):
        texts = list(map(str, cells))
        if any(map(_FRACTION.fullmatch, texts)):
            continue
        if copied := labels.may_be_copy(name, texts) and labels.copied_by(table[name]):
            unnamed[name], is_certain = copied
            found += [name] if is_certain else []
        elif labels.counted_by(table[name], texts) or (
            labels.may_be_listed(texts) and labels.listed_by(table[name])
        ):
            found.append(name)
    # Copies of most labels are no accident, however rare each label is.
    if len(set(unnamed.values())) >= max(2, len(names) / 2) and len(table) >= _ENOUGH:
        found += unnamed
    return list(dict.fromkeys(found))


class _Labels:
    """The labels, by name and by their rows. The first rows rule out most columns unindexed."""

    def __init__(self, Y: Matrix, names: Sequence[str], sources: Sequence[str]) -> None:
        self.Y, self.head = Y, sparse.csr_matrix(Y[:_HEAD] == 1)
        self.places = {_words(name): place for place, name in enumerate(names) if _words(name)}
        self.fillers = _FILLERS.union(*map(_words, sources if len(sources) == 1 else ()))
        self.longest = (self.head @ np.array(list(map(len, names)))).max()

    @cached_property
    def on(self) -> Matrix:
        return sparse.csr_matrix(self.Y == 1)

    @cached_property
    def by_label(self) -> Matrix:
        return self.on.tocsc()

    @cached_property
    def by_rows(self) -> dict[bytes, int]:
        return {rows: label for label, rows in enumerate(_row_sets(_with_none(self.on))) if rows}

    @cached_property
    def heads(self) -> set[bytes]:
        return set(_row_sets(_with_none(self.head)))

    def may_be_copy(self, name: str, head: list[str]) -> bool:
        """Whether the first cells allow that a column copies one label."""
        if len(distinct := set(head)) > 4:  # yes, no, a blank and one slip
            return False
        rows = [b"", *(np.flatnonzero(np.array(head) == text).tobytes() for text in distinct)]
        rows = rows if len(distinct) == 1 else rows[1:]  # a rare label may not have occurred yet
        return not self.heads.isdisjoint(rows) or self._named(name) is not None

    def may_be_listed(self, head: list[str]) -> bool:
        """Whether the first cells are neither prose nor numbers, other than label numbers."""
        if all(is_flag_or_number(text) and "," not in text for text in head):
            words = set(map(flag_word, head)) - {"", "nan"}
            return not words <= {"0", "1"} and all((word,) in self.places for word in words)
        is_nested = any(text.startswith(("[", "{")) for text in head)
        return is_nested or sum(map(len, head)) / len(head) <= 100 + 3 * self.longest

    def counted_by(self, column: Any, head: list[str]) -> bool:
        """Whether a column has the number of each row's labels."""
        first = zip(head, np.diff(self.head.indptr), strict=True)
        if not all(text in (f"{size}", f"{size}.0") for text, size in first):
            return False
        sizes = np.diff(self.on.indptr)
        is_telling = len(sizes) >= _ENOUGH and np.ptp(sizes) > 0
        return bool(is_telling and np.all(plain_numbers(column) == sizes))

    def copied_by(self, column: Any) -> tuple[int, bool] | None:
        """Return the label that a two-valued column copies, and whether that is beyond doubt."""
        cells = Cells.of([column])
        words = np.array([flag_word(cell) for cell in cells.values])
        counts = Counter[str]()
        for word, count in zip(words.tolist(), cells.counts.tolist(), strict=True):
            counts[word] += 0 if word in MISSING_WORDS else count
        n_slips = sum(count for _, count in counts.most_common()[2:])
        if n_slips > max(1, len(column) // 100):
            return None
        named = self._named(column.name)
        for word in sorted({"", *(word for word, count in counts.most_common(3) if count)}):
            rows = np.flatnonzero((words == word)[cells.codes[:, 0]])
            if not 0 < len(rows) < len(column):
                continue
            if named is not None:
                label, is_own_column = named
                own = self.by_label[:, label].indices
                overlap = len(np.intersect1d(rows, own)) / len(np.union1d(rows, own))
                if overlap >= (0.8 if is_own_column else 1):  # one copy may lack a few corrections
                    return label, True
            if (same := self.by_rows.get(rows.tobytes())) is not None:
                return same, min(len(rows), len(column) - len(rows)) >= _ENOUGH
        return None

    def listed_by(self, column: Any) -> bool:
        """Whether a column lists the labels or some of them, by their names or by others."""
        rows = np.unique(np.linspace(0, len(column) - 1, _SAMPLE).astype(int))
        on = self.on[rows]
        try:
            cells = Cells.of([column.iloc[rows]]).parsed()
            readings = list(_readings(cells)) if len(cells.values) > 1 else []
        except ValueError:  # so it is no list of tags
            return False
        for sets, may_hold_more in readings:
            listed = sets.matrix[cells.codes[:, 0]]
            places = np.array([self.places.get(_words(tag), -1) for tag in sets.tags], int)
            named = listed[:, places >= 0]
            n_right = named.multiply(on[:, places[places >= 0]]).sum()
            is_most = n_right >= 0.9 * listed.nnz or (may_hold_more and n_right >= 0.9 * on.nnz)
            if n_right >= max(3, 0.95 * named.nnz) and is_most:
                return True
            label_rows = set(_row_sets(on))
            copies = {each for each in _row_sets(listed) if each in label_rows}
            n_copied = sum(map(len, copies)) // np.dtype(np.intp).itemsize
            if (
                len(rows) >= _ENOUGH
                and len(copies) > 1
                and n_copied >= 0.9 * max(on.nnz, listed.nnz)
            ):
                return True
        return False

    def _named(self, name: str) -> tuple[int, bool] | None:
        """Return the label in a column's name, and whether the name says no more than that."""
        words = _words(name)[:20]
        for length in range(len(words), 0, -1):
            for start in range(len(words) - length + 1):
                if (label := self.places.get(words[start : start + length])) is not None:
                    return label, {*words[:start], *words[start + length :]} <= self.fillers
        return None


def _readings(cells: Cells) -> Iterator[tuple[TagSets, bool]]:
    """Yield the ways to see tags in the cells, each with whether other things may be among them."""
    if vector_width(cells):
        ones = (
            [str(k) for k, item in enumerate(as_vector(c)) if truth_of(item) == 1]
            for c in cells.values
        )
        yield TagSets.of(list(ones)), False
        return
    cells = opened(cells.map(_strings_inside), syntax := find_syntax(cells))
    separators = vote(cells, (), needs_proof=False)
    yield split(cells, syntax | {"separators": separators}), True
    if not separators:
        yield split(cells, syntax | {"separators": [" "]}), False


def _strings_inside(cell: Any) -> Any:
    """Return a nested value's strings. Of a key that says yes, return the key."""
    if isinstance(cell, str):
        return cell
    found = leaves(cell)
    return [
        path.rpartition(".")[2] if path and truth_of(leaf) == 1 else leaf for path, leaf in found
    ]


def _words(name: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\W_]+", folded(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name[:200]))))


def _with_none(on: Matrix) -> Matrix:
    """Add the label of having none, which a column such as "no finding" copies."""
    return sparse.hstack([on, sparse.csr_matrix(np.diff(on.indptr)[:, None] == 0)])


def _row_sets(matrix: Matrix) -> list[bytes]:
    """Return, for each column, the rows that are on."""
    by_column = sparse.csc_matrix(matrix).sorted_indices()
    rows: list[Array] = np.split(by_column.indices.astype(np.intp), by_column.indptr[1:-1])
    return [each.tobytes() for each in rows]
