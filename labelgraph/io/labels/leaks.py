"""Finding the columns that restate the labels, which a model must not get as features.

A column restates a label if it copies it, and restates them all if it lists them. A feature that
only predicts them well does neither, since it has its own name and its own exceptions.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from labelgraph._base.types import Array, Matrix
from labelgraph.io.labels.cells import Cells
from labelgraph.io.labels.choosing import predicted_column, prediction_columns, stem
from labelgraph.io.labels.flags import YES, column_notes, flag_word, is_flag_or_number, meanings
from labelgraph.io.labels.paths import leaves
from labelgraph.io.labels.separators import vote
from labelgraph.io.labels.splitting import USUAL, splitter
from labelgraph.io.labels.spreading import as_vector, vector_width
from labelgraph.io.labels.tag_sets import TagSets, find_syntax, opened, split
from labelgraph.preprocessing.cells import MISSING_WORDS, as_strings, plain_numbers, truth_of
from labelgraph.preprocessing.spelling import folded

#: The rows that rule most columns out, and those on which a list of tags is compared.
_HEAD, _SAMPLE = 30, 1000
#: Under an unrelated name, a copy must agree on this many yeses and noes to be no accident.
_ENOUGH = 10
#: A code for each label set is told from a feature only among this many sets.
_MANY_SETS = 8
_WORD = re.compile(r"[^\W_]+(?:[+#]++(?![^\W_]))?")  # C, C++ and C# differ
_FRACTION = re.compile(r"-?\d*\.\d*[1-9]\d*([eE].*)?")
#: What a column's name may have besides the label's, for it to be the label's own column.
_FILLERS = {"is", "label", "labels", "tag", "tags", "class", "target", "y", "cats", "flag"}


def restating(table: Any, Y: Matrix, names: Sequence[str], sources: Sequence[str]) -> list[str]:
    """Return the columns of ``table`` that restate Y, which was read from ``sources``."""
    if not table.shape[1]:
        return []
    labels = _Labels(Y, names, sources)
    head = table.iloc[:_HEAD].to_numpy(object).T.tolist()
    found = prediction_columns([*sources, *table.columns]) if predicted_column(sources) else []
    unnamed, series = {}, defaultdict(list)
    for name, cells in zip(table.columns, head, strict=True):
        texts = list(map(str, cells))
        if any(map(_FRACTION.fullmatch, texts)):
            continue
        series[stem(name)].append(name)
        if copied := labels.may_be_copy(name, texts) and labels.copied_by(table[name]):
            unnamed[name], is_certain = copied
            found += [name] if is_certain else []
        elif (
            labels.counted_by(table[name], texts)
            or labels.coded_by(table[name], texts)
            or (labels.may_be_listed(texts) and labels.listed_by(table[name]))
        ):
            found.append(name)
    # Copies of most labels are no accident, however rare each label is.
    if len(set(unnamed.values())) >= max(2, len(names) / 2) and len(table) >= _ENOUGH:
        found += unnamed
    for alike in (alike for alike in series.values() if len(alike) > 1):
        others = [name for name in alike if name not in unnamed]
        if 2 * len(others) < len(alike) and set(alike) - set(others) <= set(found):
            # Most of y1, y2, ... are copies, so the others may only lack a few corrections.
            uncopied = set(range(len(names))) - set(unnamed.values())
            found += [name for name in others if labels.nearly_copied_by(table[name], uncopied)]
        elif labels.slotted_in(table[alike]):
            found += alike
    return list(dict.fromkeys(found + labels.copied_by_families(table)))


class _Labels:
    """The labels, by name and by their rows. The first rows rule out most columns unindexed."""

    def __init__(self, Y: Matrix, names: Sequence[str], sources: Sequence[str]) -> None:
        self.Y, self.names, self.head = Y, names, _ones(Y[:_HEAD])
        self.fillers = _FILLERS.union(*map(_words, sources if len(sources) == 1 else ()))
        self.longest = (self.head @ np.array(list(map(len, names)))).max()
        self.rows = np.unique(np.linspace(0, Y.shape[0] - 1, _SAMPLE).astype(int))

    @cached_property
    def places(self) -> dict[tuple[str, ...], int]:
        return {words: place for place, name in enumerate(self.names) if (words := _words(name))}

    @cached_property
    def on(self) -> Matrix:
        return _ones(self.Y)

    @cached_property
    def sample(self) -> Matrix:
        return _ones(self.Y[self.rows])

    @cached_property
    def by_label(self) -> Matrix:
        return self.on.tocsc()

    @cached_property
    def by_rows(self) -> dict[bytes, int]:
        return {rows: label for label, rows in enumerate(_row_sets(_with_none(self.on))) if rows}

    @cached_property
    def heads(self) -> set[bytes]:
        return set(_row_sets(_with_none(self.head)))

    @cached_property
    def head_sets(self) -> list[bytes]:
        return _row_sets(self.head.T)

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
        if any(text.startswith(("[", "{")) for text in head):
            return True
        if sum(map(len, head)) / len(head) > 100 + 3 * self.longest:
            return False
        # Sentences have many words between their marks, and few of those are their labels'.
        pieces = [piece for text in head for piece in splitter(USUAL, False)(text) if piece]
        is_prose = sum(piece.strip().count(" ") > 3 for piece in pieces) > len(pieces) / 3
        n_numbers = sum(word.isdecimal() for text in head for word in text.split())
        return not is_prose or n_numbers > len(head) or self._spelled_share(head, self.head) > 0.5

    def coded_by(self, column: Any, head: list[str]) -> bool:
        """Whether a column has one code for each label set, as a label powerset's class is."""
        if " " in "".join(head) or not _match_one_to_one(head, self.head_sets):
            return False
        codes = as_strings(column.iloc[self.rows]).tolist()
        is_telling = _MANY_SETS <= len(set(codes)) <= len(codes) - 2 * _ENOUGH
        return is_telling and _match_one_to_one(codes, _row_sets(self.sample.T))

    def slotted_in(self, columns: Any) -> bool:
        """Whether some columns together list the labels, one in each, by any names or numbers."""
        if columns.shape[1] > 2 * _HEAD:
            return False
        slots = np.array([as_strings(c).tolist() for _, c in columns.iloc[self.rows].items()]).T
        padding = Counter(slots[:, -1].tolist()).most_common(1)[0][0]
        is_filled = slots != padding
        if np.mean(is_filled.sum(axis=1) == np.diff(self.sample.indptr)) < 0.9:
            return False
        sets = TagSets.of([row[keep].tolist() for row, keep in zip(slots, is_filled, strict=True)])
        return self._has_same_rows(sets.matrix, sets.tags, may_hold_more=False)

    def copied_by_families(self, table: Any) -> list[str]:
        """Return the columns named alike for their labels, as ``has_a`` and ``has_b`` are, if half
        of them tell their label exactly. The others then only lack a few corrections."""
        families = defaultdict(list)
        for name in table.columns if table.shape[1] > 1 else ():
            if named := self._named(name):
                families[named[1]].append((name, named[0]))
        found = []
        for family in (family for family in families.values() if len(family) > 1):
            overlaps = {name: self._overlap(table[name], label) for name, label in family}
            if sum(overlap == 1 for overlap in overlaps.values()) >= max(2, len(family) / 2):
                found += [name for name, overlap in overlaps.items() if overlap >= 0.5]
        return found

    def nearly_copied_by(self, column: Any, labels: set[int]) -> bool:
        """Whether a column has nearly the rows of one of these labels."""
        return any(self._overlap(column, label) >= 0.8 for label in sorted(labels)[:_HEAD])

    def _overlap(self, column: Any, label: int) -> float:
        """Return the Jaccard index of a label's rows and a column's highest values or yeses.

        Rows with no label are left out, since their tags may only be missing.
        """
        if (values := plain_numbers(column)) is None:
            cells = Cells.of([column])
            values = (meanings(cells, column_notes([])) == YES)[cells.codes[:, 0]]
        is_labelled = np.diff(self.on.indptr) > 0
        values = np.nan_to_num(values[is_labelled].astype(float))
        is_on = self.by_label[:, label].toarray().ravel()[is_labelled]
        if len(is_on) < _ENOUGH or is_on.all():
            return 0.0
        if not is_on.any():
            return 0.5
        is_high = (values >= np.sort(values)[-is_on.sum()]) & (values > values.min())
        return float((is_high & is_on).sum() / (is_high | is_on).sum())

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
                label, is_own_column = named[0], self.fillers.issuperset(named[1])
                own = self.by_label[:, label].indices
                overlap = len(np.intersect1d(rows, own)) / len(np.union1d(rows, own))
                if overlap >= (0.8 if is_own_column else 1):  # one copy may lack a few corrections
                    return label, True
            if (same := self.by_rows.get(rows.tobytes())) is not None:
                return same, min(len(rows), len(column) - len(rows)) >= _ENOUGH
        return None

    def listed_by(self, column: Any) -> bool:
        """Whether a column lists the labels or some of them, by their names or by others."""
        on = self.sample
        try:
            cells = Cells.of([column.iloc[self.rows]]).parsed()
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
            if self._has_same_rows(listed, sets.tags, may_hold_more):
                return True
        texts = as_strings(column.iloc[self.rows]).tolist()
        is_telling = bool(readings) and sum(map(bool, texts)) >= 3
        return is_telling and self._spelled_share(texts, on) >= 0.95

    def _has_same_rows(self, listed: Matrix, tags: list[str], may_hold_more: bool) -> bool:
        """Whether nearly every label has a tag with its rows, and nearly every tag a label."""
        on, sizes, counts = self.sample, self.sample.getnnz(axis=0), listed.getnnz(axis=0)
        shared = sparse.coo_matrix(listed.T.astype(int) @ on.astype(int))
        is_same = shared.data >= 0.95 * (counts[shared.row] + sizes[shared.col] - shared.data)
        pairs = list(zip(shared.row[is_same], shared.col[is_same], strict=True))

        def share(labels: set[int], total: int) -> float:
            return float(sizes[list(labels)].sum() / total) if len(labels) > 1 else 0

        if on.shape[0] < _ENOUGH:
            return False
        if share({label for _, label in pairs}, max(on.nnz, listed.nnz)) >= 0.9:
            return True
        # The labels may be only the common tags, under names such as genre_drama.
        named = {k for at, k in pairs if set(_words(tags[at])) <= set(_words(self.names[k]))}
        return may_hold_more and share(named, on.nnz) >= 0.9

    def _spelled_share(self, texts: list[str], on: Matrix) -> float:
        """Return the share of the words that spell their row's labels, whatever joins those."""
        n_words = n_spelling = 0
        for text, labels in zip(texts, np.split(on.indices, on.indptr[1:-1]), strict=True):
            words, own = set(_words(text)), (_words(self.names[label]) for label in labels)
            n_words += len(words)
            n_spelling += len(set[str]().union(*filter(words.issuperset, own)))
        return n_spelling / max(n_words, 1)

    def _named(self, name: str) -> tuple[int, tuple[str, ...]] | None:
        """Return the label in a column's name, and the name's other words."""
        words = _words(name)[:20]
        for length in range(len(words), 0, -1):
            for start in range(len(words) - length + 1):
                if (label := self.places.get(words[start : start + length])) is not None:
                    return label, words[:start] + words[start + length :]
        return None


def _match_one_to_one(first: Sequence[Any], second: Sequence[Any]) -> bool:
    return len(set(first)) == len(set(second)) == len(set(zip(first, second, strict=True)))


def _ones(Y: Matrix) -> Matrix:
    return sparse.csr_matrix(Y == 1)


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
    return tuple(_WORD.findall(folded(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name[:500]))))


def _with_none(on: Matrix) -> Matrix:
    """Add the label of having none, which a column such as "no finding" copies."""
    return sparse.hstack([on, sparse.csr_matrix(np.diff(on.indptr)[:, None] == 0)])


def _row_sets(matrix: Matrix) -> list[bytes]:
    """Return, for each column, the rows that are on."""
    by_column = sparse.csc_matrix(matrix).sorted_indices()
    rows: list[Array] = np.split(by_column.indices.astype(np.intp), by_column.indptr[1:-1])
    return [each.tobytes() for each in rows]
