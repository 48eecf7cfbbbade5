"""Cells whose tags are paths, such as ``Science/Physics, Arts/Music``."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import pairwise

from labelgraph._base.keywords import keyword
from labelgraph.io.labels.cells import Cells
from labelgraph.io.labels.splitting import STRONG, USUAL
from labelgraph.io.labels.tag_sets import TagSets, parts_of
from labelgraph.preprocessing.spelling import folded, quoted

#: The marks that are usual between levels.
_MARKS = ("::", ">", "/", "\\")
#: The distinct cells or tags that are examined.
_SAMPLE = 5000
#: So many cells show that a mark belongs to the names, if nothing says that it separates them.
_ENOUGH = 20
#: Paths that stand side by side follow at least this many different ones, on average.
_MIXED = 1.5
_GAP = re.compile(r"(?<=\w)(?: (?:and|und|et) |\W++)(?=\w)")

Levels = tuple[str, ...]


def levels_of(tag: str, mark: str) -> Levels:
    """Split a path. Spaces round the mark do not count, nor does an empty level.

    A mark in brackets belongs to its level. So does the slash of TCP/IP, if the mark is " / ".
    """
    if mark != "/" == mark.strip():
        return tuple(parts_of(tag.strip("/"), [" /", "/ "]))
    return tuple(parts_of(tag, [mark.strip() or mark]))


def between_paths(cells: Cells, mark: str, names: Collection[str]) -> list[str]:
    """Return the usual separators that stand between a cell's paths, and not inside a level."""
    texts = [cell for cell in cells.values if isinstance(cell, str) and cell not in names]
    joined, found = "\0".join(texts), list[str]()
    for other in (other for other in USUAL if other in joined and other not in mark):
        pieces = {piece for text in texts[:_SAMPLE] for piece in parts_of(text, found)}
        if other in STRONG or _separates(cells, pieces, other, mark, found):
            found.append(other)
    return found


def _separates(cells: Cells, pieces: set[str], other: str, mark: str, found: list[str]) -> bool:
    """A separator follows a path that occurs alone, or comes before a top level.

    The comma of "Food, Drink > Tea" does neither. A top level starts a piece, or follows several.
    "Modern" follows several in "Art, Modern > Cubism" and "History, Modern > War" too, so that
    alone is no proof unless whole paths follow several.
    """
    splits = {p: [_key(part, mark) for part in parts_of(p, [other])] for p in sorted(pieces)}
    splits = {piece: list(filter(None, paths)) for piece, paths in splits.items()}
    tops = {paths[0][0] for paths in splits.values() if paths}
    ends = {paths[-1] for paths in splits.values() if paths}
    pairs, before = (
        {pair for paths in splits.values() for pair in pairwise(paths)},
        defaultdict(set),
    )
    for left, right in pairs:
        before[right[0]].add(left[-1])
    followers = {top for top, lefts in before.items() if len(lefts) > 1}
    are_mixed = len(pairs) >= _MIXED * len({right for _, right in pairs})
    if are_mixed or any(a in ends or b[0] in tops for a, b in pairs):
        tops |= followers
    joints = [(p, a in ends or b[0] in tops) for p in splits for a, b in pairwise(splits[p])]
    doubtful = [piece for piece, is_proved in joints if not is_proved]
    if not doubtful:
        return True
    is_plain = found or (len(cells.codes) >= _ENOUGH and not followers)
    if len(doubtful) < len(joints) or not is_plain:
        keeping = found if len(found) > 1 else "".join(found)
        cells.refuse(
            cells.where(lambda cell: isinstance(cell, str) and doubtful[0] in cell),
            f"has {other!r}, which may separate paths or belong to a level. If it separates them, "
            f"set {keyword('tag_separator', [*found, other] if found else other)}. If not, set "
            f"{keyword('tag_separator', keeping)}.",
        )
    return False


def refuse_joined_paths(cells: Cells, sets: TagSets, mark: str) -> None:
    """Refuse a tag such as "a/b & c/d", whose halves are tags too."""
    known = {_key(tag, mark) for tag in sets.tags}
    for tag in (tag for tag in sets.tags[:_SAMPLE] if tag.count(mark.strip() or mark) > 1):
        for gap in _GAP.finditer(tag[:1000]):
            halves = _key(tag[: gap.start()], mark), _key(tag[gap.end() :], mark)
            if levels_of(f"a{gap[0]}a", mark)[1:] or not known.issuperset(halves):
                continue
            if len(halves[1]) > 1:
                cells.refuse(
                    sets.having({tag}),
                    f"has {quoted(tag)}, which may be several paths. If it is, set "
                    f"{keyword('tag_separator', gap[0])}. If it is one, set "
                    f"{keyword('tag_separator')} to what does separate them.",
                )


def likely_path_mark(tags: Sequence[str]) -> str | None:
    """Return a mark that most tags hold, if the levels before it recur as a tree's do."""
    for mark in _MARKS:
        paths = [path for tag in tags[:_SAMPLE] if len(path := _key(tag, mark)) > 1]
        tops, leaves = {path[0] for path in paths}, {path[-1] for path in paths}
        if 2 * len(paths) >= len(tags[:_SAMPLE]) and len(tops) < len(leaves - tops):
            return mark
    return None


def _key(tag: str, mark: str) -> Levels:
    return tuple(map(folded, levels_of(tag, mark)))
