"""The stream of words that UAI model files and evidence files both are."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from labelgraph.interop.dense_tables import MAX_ENTRIES

#: Room for every entry at full precision, and for the scopes.
MAX_BYTES = 32 * MAX_ENTRIES


class Words:
    """The words of a text, handed out in order. ``#`` starts a comment."""

    def __init__(self, text: str) -> None:
        self.text = re.sub(r"#.*", "", text)
        self._words = (word[0] for word in re.finditer(r"\S+", self.text))

    def take(self, count: int, what: str) -> list[str]:
        """Return the next words; ``what`` names them in an error."""
        words = [word for _, word in zip(range(count), self._words, strict=False)]
        if len(words) < count:
            raise ValueError(f"it ends early, in {what}.")
        return words

    def counts(self, count: int, what: str) -> list[int]:
        """Return the next words as whole numbers."""
        words = self.take(count, what)
        for word in words:
            if not word.isdecimal():
                raise ValueError(f"{word[:40]!r} in {what} is not a whole number of 0 or more.")
        return list(map(int, words))

    def count(self, what: str, limit: int = MAX_ENTRIES) -> int:
        """Return the next word as a whole number within a limit."""
        (count,) = self.counts(1, what)
        if count > limit:
            raise ValueError(f"{what} is {count}, past the limit of {limit}.")
        return count

    def finish(self, last: str) -> None:
        """Refuse any word that is left."""
        if extra := next(self._words, None):
            raise ValueError(f"{extra[:40]!r} follows {last}.")


@contextmanager
def words_of(path: str | os.PathLike[str], kind: str) -> Iterator[Words]:
    """Give a file's words, and name the file in any ``ValueError`` about them."""
    try:
        if Path(path).stat().st_size > MAX_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_BYTES >> 20} MB.")
        yield Words(Path(path).read_text(encoding="utf-8-sig"))
    except ValueError as error:
        is_binary = isinstance(error, UnicodeError)
        cause = "it is not UTF-8 text. Unpack it, or save it as UTF-8." if is_binary else error
        raise ValueError(f"Cannot read {path} as {kind}: {cause}") from None
