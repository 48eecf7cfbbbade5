"""The words of a text, with their places."""

import re
from typing import NamedTuple, Self

import numpy as np

from labelgraph._base.types import Array
from labelgraph.preprocessing import ngrams

#: A letter for what each character does, so that one pattern finds the words of every script.
_CODES = {ngrams.SPACE: " ", ngrams.LETTER: "a", ngrams.UNSPACED: "1", ngrams.SIGN: "1"}
_CODE_OF_ROLE = np.array([ord(_CODES.get(role, "m")) for role in range(ngrams.IGNORED + 1)], "u1")
_WORD = re.compile(rb"a[am]*(?:'a[am]*)*|[1']m*")


class Words(NamedTuple):
    """A text, split as the text models split it, except that "don't" is one word.

    Examples
    --------
    >>> Words.of("Don't panic, don't!").distinct
    ["don't", 'panic', ',', '!']
    """

    text: str
    spans: Array  #: (t, 2): where each occurrence starts and ends
    numbers: Array  #: (t,): its place in ``distinct``
    distinct: list[str]  #: in lower case, in the order in which they first occur
    #: (t,): each occurrence with the spacing that follows it
    pieces: Array

    @classmethod
    def of(cls, text: str) -> Self:
        points, roles = np.fromiter(map(ord, text), np.int64, len(text)), ngrams.all_roles()
        codes = _CODE_OF_ROLE[roles.take(points, mode="clip")]
        codes[points >= len(roles)] = ord("1")
        codes[np.isin(points, [ord("'"), ord("’")])] = ord("'")
        spans = [found.span() for found in _WORD.finditer(codes.tobytes())]
        places: dict[str, int] = {}
        numbers = [places.setdefault(text[start:end].lower(), len(places)) for start, end in spans]
        cuts = [0, *(start for start, _ in spans[1:]), len(text)]
        pieces = np.array([text[cuts[i] : cuts[i + 1]] for i in range(len(spans))], object)
        return cls(
            text, np.array(spans, int).reshape(-1, 2), np.array(numbers, int), [*places], pieces
        )

    def only(self, kept: Array, once: bool = False) -> str:
        """Return the text with just some of the ``distinct`` words, perhaps without repeats."""
        is_kept = kept[self.numbers]
        if once:
            is_kept &= np.diff(np.maximum.accumulate(self.numbers), prepend=-1) > 0
        if is_kept.all():
            return self.text
        # A space stands where a word was cut from between two others, which would else be joined.
        is_used = is_kept | np.r_[False, is_kept[:-1]]
        pieces = np.where(is_kept[is_used], self.pieces[is_used], " ")
        return "".join(pieces.tolist()).replace("  ", " ").strip()
