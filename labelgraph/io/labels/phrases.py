"""Tags that hold a comma, in a column that joins its tags by commas and does not quote them."""

import re
from collections import Counter
from itertools import chain, pairwise

from labelgraph._base.keywords import keyword
from labelgraph.io.labels.cells import Cells
from labelgraph.io.labels.tag_sets import parts_of

#: A form has at most this many options, and its answers this many distinct cells.
_MOST_OPTIONS, _MOST_CELLS = 50, 5000
#: Two capitalised parts raise a doubt if they stand together in this many distinct cells.
_ENOUGH = 3
_IN_NUMBER = re.compile(r"\d,\d")


def with_commas(cells: Cells, may_ask: bool) -> list[str]:
    """Return the tags such as "Yes, most days" and "Over $10,000".

    Where tags start with capitals, a part that only ever follows one other part, and always does,
    is the rest of that tag if it is in lower case. Otherwise it may be a tag of its own.
    """
    texts = [cell for cell in cells.values if isinstance(cell, str) and cell]
    found = _in_numbers(texts)
    if sum(text[0].isupper() for text in texts) <= 0.9 * len(texts) or len(texts) > _MOST_CELLS:
        return found
    lists = [parts_of(text, [", " if found else ","]) for text in texts]
    uses = Counter(part for parts in lists for part in parts)
    bound = {
        first: second
        for (first, second), count in Counter(chain.from_iterable(map(pairwise, lists))).items()
        if uses[first] == uses[second] == count > 1
    }
    rest = {first: second for first, second in bound.items() if second.split()[0].islower()}
    doubtful = {first: bound[first] for first in bound.keys() - rest if uses[first] >= _ENOUGH}
    if may_ask and doubtful and len(uses) <= _MOST_OPTIONS:
        phrase, links = _chains(doubtful)[0], rest | doubtful
        options = sorted([*uses.keys() - links.keys() - set(links.values()), *_chains(links)])
        cells.refuse(
            cells.where(lambda cell: isinstance(cell, str) and min(doubtful) in cell),
            f"has {phrase!r}, whose parts never occur apart. If it is one tag, set "
            f"{keyword('label_names', options)}. If they are several, set "
            f"{keyword('tag_separator', ',')}.",
        )
    return found + [phrase for phrase in _chains(rest) if phrase[0].isupper()]


def _in_numbers(texts: list[str]) -> list[str]:
    """Return the tags with a comma between digits, if a space follows the separating commas."""
    joined = "\n".join(texts)
    n_inside, n_spaced = len(_IN_NUMBER.findall(joined)), joined.count(", ")
    if not n_inside or n_spaced <= joined.count(",") - n_inside - n_spaced:
        return []
    tags = {tag for text in texts for tag in parts_of(text, [", "])}
    holding = (tag for tag in tags if len(_IN_NUMBER.findall(tag)) == tag.count(",") > 0)
    return sorted(tag for tag in holding if not tags.issuperset(tag.split(",")))


def _chains(following: dict[str, str]) -> list[str]:
    """Join each part that follows no other with those that follow it."""
    chains = [[start] for start in sorted(following.keys() - set(following.values()))]
    for parts in chains:
        while parts[-1] in following:
            parts.append(following[parts[-1]])
    return list(map(", ".join, chains))
