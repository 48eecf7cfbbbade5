"""Finding the name that a misspelled one was meant to be."""

import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from difflib import get_close_matches
from functools import cache

import numpy as np

from labelgraph._base.types import Array

#: A name is taken for a misspelling of one that is this much like it.
ALIKE = 0.8
#: So many names are examined.
MAX_COMPARED = 200


def nearest(name: object, known: Iterable[Hashable], cutoff: float = 0.6) -> list[Hashable]:
    """Return the known name most like this one, or none if all are less alike than ``cutoff``.

    Letter case does not count, nor does the order of the words: ``f1_micro`` means ``micro_f1``.
    """
    spellings, wanted = {str(each).casefold(): each for each in known}, str(name).casefold()
    words = sorted(wanted.split("_"))
    reordered = [each for each in spellings if sorted(each.split("_")) == words]
    found = get_close_matches(wanted, reordered or spellings, 1, 0 if reordered else cutoff)
    return [spellings[each] for each in found]


def did_you_mean(name: object, known: Iterable[Hashable]) -> str:
    """Return a sentence to add to a message, after its own space, or nothing."""
    return "".join(f" Did you mean {near!r}?" for near in nearest(name, known))


def misspellings(
    names: Sequence[Hashable], known: Iterable[Hashable]
) -> Iterator[tuple[Hashable, Hashable]]:
    """Yield each name that seems to be a known one under another spelling, with that one."""
    by_number: dict[tuple[str, ...], dict[str, Hashable]] = {}
    for each in known if names else ():
        by_number.setdefault(_numbers(each), {})[_letters(each)] = each

    @cache
    def tallied(numbers: tuple[str, ...]) -> tuple[Array, Array, Array]:
        spellings = list(by_number.get(numbers, ()))  # another number means another thing
        return np.array(spellings, object), *_tally(spellings)

    for name in names[:MAX_COMPARED]:
        numbers, letters = _numbers(name), _letters(name)
        (rivals, counts, lengths), (own, length) = tallied(numbers), _tally([letters])
        # Names are no more alike than their letters in any order, which is far quicker to tell.
        has_chance = 2 * np.minimum(counts, own).sum(axis=0) >= ALIKE * (lengths + length) - 1e-9
        for near in nearest(letters, rivals[has_chance], ALIKE):
            yield name, by_number[numbers][str(near)]


def _tally(words: list[str]) -> tuple[Array, Array]:
    """Return how many of each word's letters fall in each of 32 bins, as (32, n), and their sum."""
    words = [word.casefold() for word in words]
    lengths = np.array([*map(len, words)], np.int64)
    bins = np.frombuffer("".join(words).encode("utf-32-le"), np.uint32) % 32
    counts = np.zeros((32, len(words)), np.int16)
    np.add.at(counts, (bins, np.arange(len(words)).repeat(lengths)), 1)
    return counts, lengths


def _numbers(name: Hashable) -> tuple[str, ...]:
    return tuple(digits.lstrip("0") for digits in re.findall(r"\d+", str(name)))


def _letters(name: Hashable) -> str:
    return re.sub(r"[\W\d_]", "", str(name))
