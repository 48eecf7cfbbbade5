"""From texts in any script to counts of their words, word pairs and character n-grams.

An n-gram is known only by a 32-bit hash of its code points, which is the same in every process and
on every platform. Saved models depend on these hashes, so no change here may alter one.
"""

import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from itertools import pairwise
from typing import Self

import numpy as np
from scipy import sparse

from labelgraph._base.jit import inline, kernel, lean, plain
from labelgraph._base.types import Array, Matrix

#: The kinds of n-gram. A hash has its kind in its two highest bits.
WORDS, PAIRS, FRAGMENTS, STEMS = range(4)
#: Fragments have 2 or 3 characters, and stems 4 or 5. The space at either end of a word is one.
SHORTEST, SHORTEST_STEM, LONGEST = 2, 4, 5
#: Character n-grams come from this many characters at the start of a text, and words from all.
MAX_CHARACTERS = 3000
#: A vocabulary keeps at most this many n-grams, those in the most texts.
MAX_NGRAMS = 2**19

# What a code point does. An accent counts in its word, but not in character n-grams. A letter of a
# script without spaces is a word by itself, and so is a sign, such as "?" or an emoji.
SPACE, LETTER, UNSPACED, SIGN, MARK, ACCENT, IGNORED = range(7)
_BY_CATEGORY = {"L": LETTER, "N": LETTER, "M": MARK, "Cf": IGNORED}
_BY_CATEGORY |= dict.fromkeys(["Z", "Cc", "Pc", "Pd"], SPACE)  # underscores and dashes too
#: Thai and Lao, Tibetan and Burmese, Khmer, kana and Han, and rarer Han.
_UNSPACED_SCRIPTS = (0xE00, 0xF00), (0xF00, 0x10A0), (0x1780, 0x1800), (0x3005, 0xA000)
#: Latin, Greek and Cyrillic accents, and the vowel points of Hebrew and Arabic.
_ACCENTS = (0x300, 0x370), (0x591, 0x5C8), (0x64B, 0x660)
_RARER_HAN, _TAGS = 0x20000, 0xE0000
_BATCH_CHARACTERS = 2**21
START, _PRIME, _MIXER = map(np.uint64, (0xCBF29CE484222325, 0x100000001B3, 0x9E3779B97F4A7C15))
_DIRECTORY_SHIFT = 14


class Vocabulary:
    """The n-grams that are counted, as rising hashes: words, then pairs, then characters.

    Case, Unicode form and spacing make no difference. The n-grams of a word, or of two in a row,
    are the same in any text, so counting the word alone shows which columns it accounts for.

    References
    ----------
    Weinberger et al. (2009), Feature hashing for large scale multitask learning.

    Examples
    --------
    >>> vocabulary = Vocabulary.fit(["Cast iron", "cast_iron pan", "a pan"], least=2)
    >>> vocabulary.kinds.tolist(), vocabulary(["IRON, iron"]).sum()
    ([0, 0, 0, 1], np.float32(2.0))
    """

    def __init__(self, hashes: Array) -> None:
        self.hashes = hashes

    @classmethod
    def fit(
        cls,
        texts: Sequence[str] | Array,
        least: int,
        characters: bool = False,
        most: int | None = None,
    ) -> Self:
        """Keep the n-grams that are in at least so many of the texts, or the ``most`` commonest."""
        found: Array = np.empty(0, np.uint32)
        counts: Array = np.empty(0)
        for starts, hashes in _batches(texts, characters):
            rows = np.arange(len(starts) - 1, dtype=np.uint64).repeat(np.diff(starts))
            keys = np.sort(hashes.astype(np.uint64) << np.uint64(32) | rows)
            once_per_text = (keys[_run_starts(keys)] >> np.uint64(32)).astype(np.uint32)
            firsts = _run_starts(once_per_text)
            found, places = np.unique(np.r_[found, once_per_text[firsts]], return_inverse=True)
            counts = np.bincount(places, np.r_[counts, np.diff(firsts, append=len(once_per_text))])
            found, counts = _commonest(found, counts, 8 * MAX_NGRAMS)
        is_kept = counts >= least
        return cls(_commonest(found[is_kept], counts[is_kept], most or MAX_NGRAMS)[0])

    def commonest(self, texts: Sequence[str] | Array, most: int) -> Self:
        """Keep at most so many n-grams, those in most of the texts."""
        counts = np.bincount(self(texts).indices, minlength=len(self))
        return type(self)(_commonest(self.hashes, counts, most)[0])

    def __len__(self) -> int:
        return len(self.hashes)

    @cached_property
    def kinds(self) -> Array:
        """(d,): ``WORDS``, ``PAIRS``, ``FRAGMENTS`` or ``STEMS``."""
        return (self.hashes >> 30).astype(np.int8)

    @cached_property
    def directory(self) -> Array:
        """Where the hashes with the same high bits start."""
        return np.searchsorted(self.hashes, np.arange(0, 2**32 + 1, 2**_DIRECTORY_SHIFT)).astype(
            np.int32
        )

    def __call__(self, texts: Sequence[str] | Array) -> Matrix:
        """Return the (n, d) float32 CSR counts, with each row's columns in no particular order."""
        return self.count(texts)[0]

    def count(self, texts: Sequence[str] | Array) -> tuple[Matrix, Array]:
        """Return the counts, and (n, 4): how many n-grams of each kind are not among them."""
        has_characters = len(self) > 0 and self.kinds[-1] > PAIRS
        known = plain(self.hashes, np.uint32), self.directory
        found = [_count(*batch, *known) for batch in _batches(texts, has_characters)]
        parts = [sparse.csr_array(own[:3], (len(own[3]), len(self))) for own in found]
        counts = parts[0] if len(parts) == 1 else sparse.vstack(parts, format="csr")
        return counts, np.concatenate([own[3] for own in found])


def _run_starts(values: Array) -> Array:
    return np.flatnonzero(np.r_[True, values[1:] != values[:-1]][: len(values)])


def _commonest(hashes: Array, counts: Array, most: int) -> tuple[Array, Array]:
    if len(hashes) <= most:
        return hashes, counts
    # The low bits break ties, so that no kind of n-gram is favoured.
    kept = np.sort(np.lexsort((hashes % 2**30, -counts))[:most])
    return hashes[kept], counts[kept]


def _batches(texts: Sequence[str] | Array, characters: bool) -> Iterator[tuple[Array, Array]]:
    """Yield the hashes of some texts at a time, after where each text's start."""
    for points, ends in code_points(texts):
        yield _hash(points, ends, all_roles(), MAX_CHARACTERS * characters)


def code_points(texts: Sequence[str] | Array) -> Iterator[tuple[Array, Array]]:
    """Yield the case-folded code points of m texts at a time, and the (m + 1,) bounds of each."""
    folded = list(map(_folded, texts))
    ends = np.cumsum([0, *map(len, folded)], dtype=np.int64)
    breaks = np.searchsorted(ends, range(_BATCH_CHARACTERS, ends[-1], _BATCH_CHARACTERS))
    for first, last in pairwise([0, *breaks, len(folded)]):
        encoded = bytearray("".join(folded[first:last]), "utf-32-le", "surrogatepass")
        yield np.frombuffer(encoded, "<u4"), ends[first : last + 1] - ends[first]


def _folded(text: str) -> str:
    """Unicode's compatibility caseless form. The dot that folding leaves of an İ is dropped."""
    if text.isascii():
        return text.lower()
    folded = unicodedata.normalize("NFKD", text).casefold()
    return unicodedata.normalize("NFKD", folded).replace("i\u0307", "i")


@cache
def all_roles() -> Array:
    """Return what each code point does, up to the rarer Han."""
    categories = list(map(unicodedata.category, map(chr, range(_RARER_HAN))))
    by_name = {c: _BY_CATEGORY.get(c, _BY_CATEGORY.get(c[0], SIGN)) for c in set(categories)}
    roles = np.array(list(map(by_name.get, categories)), np.int8)
    for ranges, old, new in (_UNSPACED_SCRIPTS, LETTER, UNSPACED), (_ACCENTS, MARK, ACCENT):
        for first, end in ranges:
            roles[first:end][roles[first:end] == old] = new
    roles[0x200B] = SPACE  # of zero width
    roles[0x640] = roles[0xFE00:0xFE10] = IGNORED  # Arabic's filler, and variation selectors
    return roles


@inline
def role_of(point: int, roles: Array) -> int:
    return roles[point] if point < _RARER_HAN else UNSPACED if point < _TAGS else IGNORED


@inline
def column_of(value: np.uint64, known: Array, directory: Array) -> int:
    """Return the place of a hash among the known ones, or -1."""
    high = np.int64(value) >> _DIRECTORY_SHIFT
    for column in range(directory[high], directory[high + 1]):
        if known[column] == value:
            return column
    return -1


@inline
def extended(state: np.uint64, value: int) -> np.uint64:
    """A step of the Fowler-Noll-Vo hash."""
    return (state ^ np.uint64(value)) * _PRIME


@inline
def finished(state: np.uint64, kind: int) -> np.uint64:
    mixed = (state ^ state >> np.uint64(29)) * _MIXER
    return mixed >> np.uint64(34) | np.uint64(kind << 30)


@kernel
def _hash(points: Array, ends: Array, roles: Array, n_characters: int) -> tuple[Array, Array]:
    """Return where each text's hashes start, and the hashes of all n-grams in turn."""
    spelling = np.empty(n_characters + 3, np.uint32)
    n_spelled = np.minimum(2 * (ends[1:] - ends[:-1]) + 1, n_characters + 3).sum()
    hashes = np.empty(2 * len(points) + (LONGEST - SHORTEST + 1) * n_spelled, np.uint32)
    starts = np.zeros(len(ends), np.int64)
    for row in range(len(ends) - 1):
        text = points[ends[row] : ends[row + 1]]
        end, length = _add_words(text, roles, hashes, starts[row], spelling)
        starts[row + 1] = _add_characters(spelling[: length if n_characters else 0], hashes, end)
    return starts, hashes[: starts[-1]]


@lean
def _add_words(
    text: Array, roles: Array, hashes: Array, end: int, spelling: Array
) -> tuple[int, int]:
    """Write the words' and pairs' hashes from ``end``, and spell the text with a space around each
    word. Return the new end, and the length of the spelling.
    """
    word, before, last = START, START, SPACE
    spelling[0], length = 32, 1
    for place in range(len(text) + 1):
        point = int(text[place]) if place < len(text) else 32
        role = role_of(point, roles)
        is_mark = role in (MARK, ACCENT)
        if role == IGNORED or (is_mark and last == SPACE):
            continue
        has_room = length < len(spelling) - 2
        if not is_mark:
            if last != SPACE and not role == last == LETTER:
                hashes[end], end = finished(word, WORDS), end + 1
                if before != START:
                    hashes[end], end = finished(before * _MIXER + word, PAIRS), end + 1
                word, before = START, word
                if has_room and not role == last == UNSPACED:
                    spelling[length], length = 32, length + 1
            last = role
        if role != SPACE:
            word = extended(word, point)
            if has_room and role != ACCENT:
                spelling[length], length = point, length + 1
    return end, length


@lean
def _add_characters(spelling: Array, hashes: Array, end: int) -> int:
    """Write the hashes of the n-grams that have no space inside, and return the new end."""
    for first in range(len(spelling)):
        state = START
        for place in range(first, min(first + LONGEST, len(spelling))):
            state = extended(state, spelling[place])
            if place - first + 1 >= SHORTEST:
                kind = STEMS if place - first + 1 >= SHORTEST_STEM else FRAGMENTS
                hashes[end], end = finished(state, kind), end + 1
            if place > first and spelling[place] == 32:
                break
    return end


@kernel
def _count(
    starts: Array, hashes: Array, known: Array, directory: Array
) -> tuple[Array, Array, Array, Array]:
    """Return the CSR parts of the counts of the known hashes, and the numbers of the others."""
    unknown = np.zeros((len(starts) - 1, STEMS + 1), np.int32)
    counts, columns = np.empty(len(hashes), np.float32), np.empty(len(hashes), np.int32)
    ends, n_entries = np.zeros(len(starts), np.int32), 0
    entries = np.empty(len(known), np.int32)  # never cleared: a stale entry fails the check below
    for row in range(len(starts) - 1):
        for value in hashes[starts[row] : starts[row + 1]]:
            column = column_of(value, known, directory)
            if column < 0:
                unknown[row, value >> 30] += 1
            elif ends[row] <= entries[column] < n_entries and columns[entries[column]] == column:
                counts[entries[column]] += 1
            else:
                counts[n_entries], columns[n_entries], entries[column] = 1, column, n_entries
                n_entries += 1
        ends[row + 1] = n_entries
    return counts[:n_entries].copy(), columns[:n_entries].copy(), ends, unknown
