"""Deciding what separates a column's tags, and checking that no tag still holds others.

The evidence is the column's own vocabulary. A mark separates where its parts are tags elsewhere,
and belongs to a tag that recurs whole beside other tags.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from labelgraph._base.keywords import keyword
from labelgraph.io.labels.cells import Cells
from labelgraph.io.labels.literals import unwrapped
from labelgraph.io.labels.splitting import USUAL
from labelgraph.io.labels.tag_sets import TagSets, items_of, parts_of
from labelgraph.preprocessing.spelling import folded, quoted

#: The distinct cells that vote on the separator.
_VOTERS = 5000
#: A mark is rare beside one that is in this many times as many rows.
_RARE = 4
#: Fewer tags than this make no pattern.
_ENOUGH = 3
#: Among so many tags that hold a mark for certain, a few have known parts by accident.
_MANY = 100
_BETWEEN_WORDS = re.compile(r"(?<=\w)(?: (?:and|und|et) |<br ?/?>|\W++)(?=\w)")
_STRAY_QUOTE = re.compile(r'^"|\D"$')
_PUNCTUATION = re.compile(r"[-–—/\\+&:>~*=·•]+")
#: No mark between tags is longer.
_LONGEST_MARK = 10
_MARKUP = re.compile(r"""(?!<br).*[][(){}<>"']""")


def vote(cells: Cells, whole: Iterable[str], needs_proof: bool) -> list[str]:
    """Return the column's main separator, or none.

    It is the mark that is least likely to be part of a tag, unless that is rare and another
    explains the cells with a smaller vocabulary. With ``needs_proof``, as when each cell may be one
    tag, a comma or semicolon counts only if its parts recur.
    """
    certain = set(whole)
    # No mark comes before the bar, so outside quotes and names it wins unless it is rare.
    n_barred = cells.counts[cells.matching(r"""^[^"'“]*[^|\s"'“]\s*\|+\s*[^|\s]""")].sum()
    if _RARE * n_barred > cells.counts[cells.lengths > 0].sum() and "|" not in "".join(
        filter(None, certain)
    ):
        return ["|"]
    texts = Counter[str]()
    for at in np.argsort(-cells.counts, kind="stable")[:_VOTERS].tolist():
        if isinstance(cell := cells.values[at], str) and cell not in certain:
            texts[cell] += int(cells.counts[at])
    joined = "".join(texts)
    parts = {m: {text: parts_of(text, [m]) for text in texts} for m in USUAL if m in joined}
    rows = {m: sum(texts[t] for t, each in parts[m].items() if len(each) > 1) for m in parts}
    marks = [m for m in parts if rows[m]] or [m for m in parts if m == "|"]
    if needs_proof:
        marks = [m for m in marks if m == "|" or _recombine(parts[m].values(), _ENOUGH)]
    if not marks:
        return []
    main = marks[0]
    for mark in marks[1:]:
        is_smaller = _letters(parts[mark].values()) <= _letters(parts[main].values())
        if rows[mark] >= _RARE * rows[main] and is_smaller:
            main = mark
    return [main]


def likely_mark(tags: Iterable[str], share: float = 0.5) -> tuple[str, str] | None:
    """Return a mark at which the tags fall into parts, a share of which recur; and one such tag."""
    tags = list(tags)[:_VOTERS]
    splits = {m: {tag: parts_of(tag, [m]) for tag in tags} for m in _marks_in(tags)}
    marks = [mark for mark in splits if _recombine(splits[mark].values(), 1, share)]
    if not marks:
        return None
    mark = min(marks, key=lambda mark: _letters(splits[mark].values()))
    # A space or a colon splits finer than the " / " or "::" that it is part of.
    n_split = {m: sum(len(parts) > 1 for parts in splits[m].values()) for m in splits}
    longer = [m for m in splits if mark in m != mark and _RARE * n_split[m] >= n_split[mark]]
    mark = min(longer or [mark], key=lambda mark: _letters(splits[mark].values()))
    return mark, next(tag for tag, parts in splits[mark].items() if len(parts) > 1)


def refuse_joined_items(cells: Cells, sets: TagSets) -> None:
    """Refuse lists such as ``["a, b"]``, whose one item is itself a list of tags."""
    vocabulary = Vocabulary(cells, replace(sets, whole=frozenset()), [])
    vocabulary.check_known_parts()


@dataclass
class Vocabulary:
    """A column's tags after the main split, with the evidence on each."""

    cells: Cells
    sets: TagSets
    separators: Sequence[str]
    #: Tags that are certainly whole, and count as known even if they never stand alone.
    names: Iterable[str] = ()
    #: Whether each cell may well be one tag, so that a tag need not stand beside others.
    one_per_cell: bool = False

    def __post_init__(self) -> None:
        sets, counts = self.sets, self.cells.counts
        self.rows = dict(zip(sets.tags, (sets.matrix.T @ counts).tolist(), strict=True))
        company = counts if self.one_per_cell else (sets.sizes > 1).astype(int)
        self.beside = dict(zip(sets.tags, (sets.matrix.T @ company).tolist(), strict=True))
        self.certain = set(map(folded, [*sets.whole, *self.names]))
        self.known = Counter(dict.fromkeys(self.certain, 0))
        words = list(map(folded, sets.tags))
        for word, count in zip(words, self.rows.values(), strict=True):
            self.known[word] = self.known.get(word, 0) + count
        self.open = [
            t for t, word in zip(sets.tags, words, strict=True) if word not in self.certain
        ]

    def strays(self, is_stated: bool) -> dict[str, list[str]]:
        """Return the parts of the tags that another usual mark joins. Refuse any in doubt."""
        others = [mark for mark in USUAL if mark not in self.separators]
        lone = (tag for tag in self.open if not self.beside[tag] and unwrapped(tag))
        lists = {tag: items_of(tag, USUAL) for tag in lone}  # such as [a, b] among plain cells
        # A full stop that ends a list is no part of its last tag.
        lists |= {tag: [tag[:-1]] for tag in self.open if tag.endswith(".")}
        # Nor is a quote that lacks its partner.
        once = (tag for tag in self.open if self.rows[tag] == 1 and tag.count('"') == 1)
        lists |= {tag: [tag.strip('"')] for tag in once if _STRAY_QUOTE.search(tag)}
        strays = {tag: lists[tag] for tag in self._of_known_parts(lists)}
        all_open = "".join(self.open)
        for mark in (mark for mark in others if mark in all_open):
            compounds = self._compounds(mark, others)
            if not compounds:
                continue
            joined = self._of_known_parts(compounds)
            loose = [tag for tag in joined if not self._is_established(tag, compounds[tag])]
            is_in_names = any(mark in name for name in self.certain)
            separates = len(loose) == len(compounds) and not is_in_names
            if separates and not is_stated:
                strays |= compounds
            elif separates or self._is_pattern(loose, compounds):
                self._refuse(loose, mark, f"list it in {keyword('label_names')}")
            elif not is_stated:
                doubtful = self._doubtful(mark, compounds, joined, is_in_names)
                keeping = _splitting_at(self.separators)
                self._refuse(doubtful, mark, f"set {keeping}")
        return strays

    def check_other_marks(self) -> None:
        """Refuse a column in which many cells are tags joined by some unusual mark."""
        self.check_known_parts()
        # Where the separator is hardly used, the parts need not ever stand alone.
        n_split = int(self.cells.counts[self.sets.sizes > 1].sum())
        if len(self.open) >= _RARE * n_split and (likely := likely_mark(self.open)):
            split = self._compounds(likely[0], [likely[0]])
            # A word before a number, as in "tier:1", is one tag.
            compounds = [t for t, ps in split.items() if [*map(str.isdecimal, ps)] != [False, True]]
            if len(compounds) >= _RARE * n_split and 2 * len(compounds) > len(self.open):
                self._refuse(compounds, likely[0], f"list it in {keyword('label_names')}")

    def check_leftover_marks(self) -> None:
        """Refuse a tag such as "/", which splitting "a / b" at spaces leaves."""
        leftovers = filter(_PUNCTUATION.fullmatch, self.open if " " in self.separators else ())
        if mark := max(leftovers, key=self.rows.__getitem__, default=None):
            self.cells.refuse(
                self.sets.having({mark}),
                f"has {mark!r} for a tag. If it separates tags, set "
                f"{keyword('tag_separator', f' {mark} ')}. If it is a tag, list it in "
                f"{keyword('label_names')}.",
            )

    def check_slips(self) -> None:
        """Refuse a tag that occurs once and is two common tags, where most tags recur."""
        once = [tag for tag in self.open if self.rows[tag] == 1]
        # A program writes bars, and "pop rock" between them is no slip of the hand.
        usual = ("-", "_", " ") if "|" in self.separators else ("-", "_")
        for tag in once if _RARE * len(once) <= len(self.rows) + 1 else ():
            for mark in _BETWEEN_WORDS.finditer(tag[:200]):
                halves = tag[: mark.start()], tag[mark.end() :]
                if mark[0] not in usual and min(self.known[folded(h)] for h in halves) > _RARE:
                    self.cells.refuse(
                        self.sets.having({tag}),
                        f"has {quoted(tag)}, which no other row has, and which may be two tags. "
                        "If it is, correct the cell. If it is one tag, set "
                        f"{_splitting_at(self.separators)}.",
                    )

    def check_known_parts(self) -> None:
        """Refuse a pattern of whole cells that are known tags with one mark between them."""
        alone = [tag for tag in self.open if not self.beside[tag]]
        for mark in sorted(_marks_in(alone[:_VOTERS]), key=len, reverse=True):
            # Most tags that hold a mark do not even start with a known tag.
            firsts = (tag.partition(mark)[0] for tag in alone if mark in tag)
            n_possible = sum(folded(first) in self.known for first in firsts)
            if _RARE * n_possible <= sum(mark in tag for tag in self.open):
                continue
            compounds = self._compounds(mark, [mark])
            loose = [tag for tag in self._of_known_parts(compounds) if not self.beside[tag]]
            if self._is_pattern(loose, compounds):
                self._refuse(loose, mark, f"list it in {keyword('label_names')}")

    def _compounds(self, mark: str, marks: Sequence[str]) -> dict[str, list[str]]:
        holding = (tag for tag in self.open if mark in tag and parts_of(tag, [mark]) != [tag])
        return {tag: parts_of(tag, marks) for tag in holding}

    def _of_known_parts(self, compounds: Mapping[str, list[str]]) -> list[str]:
        return [t for t, parts in compounds.items() if all(folded(p) in self.known for p in parts)]

    def _is_established(self, tag: str, parts: list[str]) -> bool:
        """Whether a tag recurs beside others, too often to be a slip of the hand."""
        rarest = min((self.known[folded(part)] for part in parts), default=0)
        return len(parts) > 1 and self.beside[tag] >= 2 and 10 * self.rows[tag] > rarest

    @staticmethod
    def _is_pattern(loose: list[str], compounds: Mapping[str, list[str]]) -> bool:
        return len(loose) >= _ENOUGH and 2 * len(loose) > len(compounds)

    def _doubtful(
        self, mark: str, compounds: Mapping[str, list[str]], joined: list[str], is_in_names: bool
    ) -> list[str]:
        n_known = {t: sum(folded(p) in self.known for p in ps) for t, ps in compounds.items()}
        recurring = {tag for tag in compounds if self.beside[tag] >= 2}
        of_known = set(joined)
        main = [USUAL.index(each) for each in self.separators if each in USUAL]
        if main and USUAL.index(mark) < main[0]:  # such a mark is seldom part of a tag
            return [tag for tag in compounds if tag in of_known or tag not in recurring]
        # Tags that hold the mark for certain show that the others may do so too.
        if is_in_names or 0 in n_known.values() or recurring.difference(joined):
            is_usual = 2 * len(joined) < len(compounds)
            doubtful = [tag for tag in joined if not (is_usual and self.beside[tag])]
            # Cells with the wrong separator would stand alone far more often than those tags do.
            alone = [not self.beside[tag] for tag in compounds if tag not in of_known]
            if is_usual and len(alone) >= _MANY:
                return doubtful if len(doubtful) > 2 + 2 * np.mean(alone) * len(joined) else []
            return doubtful
        return list(compounds)

    def _refuse(self, tags: list[str], mark: str, keeping: str) -> None:
        if not tags:
            return
        having = self.sets.having(set(tags))
        first = self.cells.codes[having[self.cells.codes]][0]
        tag = next(t for j in self.sets.matrix[first].indices if (t := self.sets.tags[j]) in tags)
        in_use = [m for m in self.separators if (self.sets.sizes > 1).any()]
        self.cells.refuse(
            having,
            f"has {quoted(tag)}, which may be several tags. If {mark!r} separates tags, set "
            f"{_splitting_at([*in_use, mark])}. If it is one tag, {keeping}.",
        )


def _splitting_at(separators: Sequence[str]) -> str:
    marks = list(separators) if len(separators) > 1 else "".join(separators)
    return keyword("tag_separator", marks)


def _marks_in(tags: Sequence[str]) -> list[str]:
    """Return the commonest runs of punctuation or space that stand between words."""
    runs = Counter(run for tag in tags for run in set(_BETWEEN_WORDS.findall(tag)))
    marks = (run.strip() if run.strip() in USUAL else run for run, _ in runs.most_common(4))
    # Brackets and quotes are markup, which splitting would only leave in the tags.
    return [
        mark
        for mark in dict.fromkeys(marks)
        if len(mark) <= _LONGEST_MARK and not _MARKUP.match(mark)
    ]


def _recombine(splits: Iterable[list[str]], least: int, share: float = 0.5) -> bool:
    """Whether enough texts have several parts, and a share of those are in other texts too."""
    splits = list(splits)
    compounds = [parts for parts in splits if len(parts) > 1]
    texts = Counter(part for parts in splits for part in set(parts))
    parts = {part for parts in compounds for part in parts}
    return len(compounds) >= least and sum(texts[p] > 1 for p in parts) >= share * len(parts)


def _letters(splits: Iterable[list[str]]) -> int:
    """Return the size of the vocabulary."""
    return sum(map(len, {part for parts in splits for part in parts}))
