"""Reading an unknown word as a known one with a typing error, or as known words run together.

Each reading has a cost, which is minus its log-probability, and the cheapest is taken: the noisy
channel of Kernighan, Church and Gale (1990). One reading is that the word is simply new. The known
words are hashes, so the candidates are made by editing the unknown one.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from labelgraph._base.jit import lean, plain
from labelgraph._base.types import Array, Matrix
from labelgraph.preprocessing.ngrams import (
    ACCENT,
    IGNORED,
    LETTER,
    MARK,
    START,
    WORDS,
    Vocabulary,
    all_roles,
    code_points,
    column_of,
    extended,
    finished,
    role_of,
)

#: The costs of a new word, and of each of its letters.
NEW_WORD, NEW_LETTER = 3.0, 2.3
#: The costs of a typing error before its place and letter are chosen, of a word's first missing
#: space, and of each further one.
TYPO, JOINED, FURTHER_JOIN = 3.0, 5.0, 0.5
#: The cost of any error at all in a text. Most have none, and those with one often have more.
CARELESS = 4.0
#: A letter is common as a word, as in "it's", but "spending" is not "s pending".
LONE_LETTER = 3.0
#: Shorter words have too many neighbours to be corrected, and longer ones are not looked for.
SHORTEST, LONGEST = 4, 24
#: An error may have lost one of this many letters, the commonest in so many characters of text.
N_LETTERS, _SAMPLE_CHARACTERS = 40, 200_000

#: The known words' hashes, their directory, and their costs.
Known = tuple[Array, Array, Array]


class Speller(NamedTuple):
    """Respells the words that the training texts lack. One with a digit is a code, and stays.

    Examples
    --------
    >>> texts = ["melt the chocolate", "sourdough starter"]
    >>> vocabulary = Vocabulary.fit(texts, least=1)
    >>> speller = Speller.fit(texts, vocabulary, vocabulary(texts))
    >>> speller(["Choclate sourdoughstarter recipes"]).tolist()
    ['chocolate sourdough starter recipes']
    """

    words: Vocabulary
    costs: Array  #: (d,)
    letters: Array  #: code points, rising

    @classmethod
    def fit(
        cls, texts: Array, vocabulary: Vocabulary, rows: Matrix, further: Vocabulary | None = None
    ) -> Self:
        """Learn from texts and their (n, d) CSR n-grams. Any ``further`` words are known too."""
        own = vocabulary.hashes[vocabulary.kinds == WORDS]
        hashes = np.union1d(own, further.hashes[further.kinds == WORDS] if further else own)
        counts = np.ones(len(hashes))
        counts[np.searchsorted(hashes, own)] = np.bincount(
            rows.indices[rows.indices < len(own)], minlength=len(own)
        ).clip(1)
        starts = [text[:200] for text in texts[:: len(texts) * 200 // _SAMPLE_CHARACTERS + 1]]
        roles, points = all_roles(), np.concatenate([each for each, _ in code_points(starts)])
        seen = np.bincount(points[points < len(roles)], minlength=len(roles))
        commonest = np.argsort(-seen * np.isin(roles, (LETTER, MARK, ACCENT)), kind="stable")
        letters = [each for each in commonest[:N_LETTERS] if seen[each] and _is_spelled(each)]
        costs = np.log(counts.sum() / counts, dtype=np.float32)
        return cls(Vocabulary(hashes), costs, np.sort(letters).astype(np.uint32))

    def __call__(self, texts: Array) -> Array:
        """Return the (n,) texts. Those that are respelled come back in folded case."""
        known = plain(self.words.hashes, np.uint32), self.words.directory, plain(self.costs, "f4")
        texts, first, letters = np.array(texts, object), 0, plain(self.letters, np.uint32)
        for points, bounds in code_points(texts):
            most = np.diff(bounds).max(initial=0) + 1
            room = np.empty(most, np.uint32), np.empty(most), np.empty(most, np.int64)
            found = np.empty(2 * len(points), np.uint32), 0 * bounds, np.zeros(len(bounds) - 1)
            _respell(points, bounds, all_roles(), known, letters, room, found)
            out, ends, gains = found
            for row in np.flatnonzero(gains > CARELESS):
                spelled = out[ends[row] : ends[row + 1]].astype("<u4").tobytes()
                texts[first + row] = spelled.decode("utf-32-le", "surrogatepass")
            first += len(gains)
        return texts


def _is_spelled(point: int) -> bool:
    return all_roles()[point] in (LETTER, MARK, ACCENT) and not chr(point).isdigit()


# The kernels make no arrays, since that would take long to compile.


@lean
def _respell(
    points: Array, ends: Array, roles: Array, known: Known, letters: Array, room: Any, found: Any
) -> None:
    """Write the new code points, each text's bounds among them, and the cost that it saved."""
    out, new_ends, gains = found
    word, end = room[0], np.int64(0)
    for row in range(len(gains)):
        first, is_code = end, False
        for place in range(ends[row], ends[row + 1] + 1):
            point = int(np.int64(points[place])) if place < ends[row + 1] else 32
            role = role_of(point, roles)
            if role == IGNORED:
                continue
            if role == LETTER or (end > first and role in (MARK, ACCENT)):
                word[end - first], is_code = point, is_code or 48 <= point <= 57
            else:
                own = word[: end - first]
                if len(own) >= SHORTEST and not is_code and _cost(START, own, known) == np.inf:
                    length, gain = _write_likeliest(own, known, letters, room, out[first:])
                    end, gains[row] = first + length, gains[row] + gain
                first, is_code = end + 1, False
            if place < ends[row + 1]:
                out[end], end = point, end + 1
        new_ends[row + 1] = end


@lean
def _cost(state: np.uint64, rest: Array, known: Known) -> float:
    """Return the cost of the word that a hash's state and further letters spell, if it is known."""
    for point in rest:
        state = extended(state, point)
    column = column_of(finished(state, WORDS), known[0], known[1])
    return known[2][column] if column >= 0 else np.inf


@lean
def _write_likeliest(
    word: Array, known: Known, letters: Array, room: Any, out: Array
) -> tuple[int, float]:
    """Overwrite an unknown word at the start of ``out``; return its length, and the saved cost."""
    _, costs, firsts = room
    as_new, as_joined = NEW_WORD + NEW_LETTER * len(word), _split(word, known, costs, firsts)
    as_typo, place, n_dropped, added = _corrected(word, known, letters)
    if as_typo < min(as_new, as_joined):
        end = place
        for own in range(len(added)):
            out[end], end = added[len(added) - 1 - own], end + 1
        for point in word[place + n_dropped :]:
            out[end], end = point, end + 1
        return end, as_new - as_typo
    if as_new <= as_joined:
        return len(word), 0.0
    length, end = len(word) - 1, len(word)
    while end:
        length, end = length + 1, firsts[end]
    end, n_spaces = len(word), length - len(word)
    while end:  # from the last part to the first
        first = firsts[end]
        for own in range(first, end):
            out[own + n_spaces] = word[own]
        if first:
            out[first + n_spaces - 1] = 32
        end, n_spaces = first, n_spaces - 1
    return length, as_new - as_joined


@lean
def _corrected(word: Array, known: Known, letters: Array) -> tuple[float, int, int, Array]:
    """Return the cheapest edit's cost and place, how many letters it drops, and those that it adds,
    in reverse.

    The first letter stays: it is seldom mistyped, and tells "roast" from "toast".
    """
    by_place = TYPO + np.log(len(word))
    by_letter = by_place + np.log(max(len(letters), 1))
    best, state = (np.inf, 0, 0, word[:0]), START
    for place in range(1, len(word) + 1 if len(word) <= LONGEST else 0):
        state = extended(state, word[place - 1])
        for own in range(len(letters)):
            with_letter = extended(state, letters[own])
            for n_dropped in range(min(2, len(word) - place + 1)):  # it was left out, or replaced
                cost = _cost(with_letter, word[place + n_dropped :], known)
                cost += by_letter if n_dropped else by_place
                if cost < best[0]:
                    best = cost, place, n_dropped, letters[own : own + 1]
        if place < len(word):
            cost = _cost(state, word[place + 1 :], known)
            cost += by_place if word[place] == word[place - 1] else by_letter
            if cost < best[0]:
                best = cost, place, 1, word[:0]
        if place + 1 < len(word):
            swapped = extended(extended(state, word[place + 1]), word[place])
            cost = by_place + _cost(swapped, word[place + 2 :], known)
            if cost < best[0]:
                best = cost, place, 2, word[place : place + 2]
    return best


@lean
def _split(word: Array, known: Known, costs: Array, firsts: Array) -> float:
    """Return the least cost of a split into known and new words.

    ``firsts[end]`` becomes the start of the last part in the best split of ``word[:end]``.
    """
    for end in range(len(word) + 1):
        costs[end] = np.inf
    costs[0], in_new, new_first = JOINED - 2 * FURTHER_JOIN, np.inf, 0
    for first in range(len(word)):
        before, state = costs[first] + FURTHER_JOIN, START
        for end in range(first + 1, min(first + LONGEST, len(word)) + 1):
            state = extended(state, word[end - 1])
            cost = before + _cost(state, word[:0], known) + LONE_LETTER * (end == first + 1)
            if cost < costs[end]:
                costs[end], firsts[end] = cost, first
        if before + NEW_WORD < in_new:
            in_new, new_first = before + NEW_WORD, first
        in_new += NEW_LETTER
        if in_new < costs[first + 1]:
            costs[first + 1], firsts[first + 1] = in_new, new_first
    return costs[len(word)]
