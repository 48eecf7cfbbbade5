"""Finding the name that a misspelled one was meant to be."""

from collections.abc import Hashable, Iterable
from difflib import get_close_matches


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
