"""Cells that list tags: learning their convention and names, and reading Y by those."""

import re
from collections.abc import Collection, Iterable, Sequence
from functools import cache
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy import sparse

from labelgraph._base.keywords import keyword
from labelgraph._base.types import Array, Matrix
from labelgraph.io.labels import path_cells, phrases, separators
from labelgraph.io.labels.ancestors import lineage
from labelgraph.io.labels.cells import Cells
from labelgraph.io.labels.choosing import padding
from labelgraph.io.labels.flags import flag_word
from labelgraph.io.labels.matrix import filled
from labelgraph.io.labels.options import LabelOptions
from labelgraph.io.labels.splitting import USUAL
from labelgraph.io.labels.tag_sets import (
    TagSets,
    find_syntax,
    items_of,
    marks_inside,
    opened,
    split,
)
from labelgraph.io.labels.taxonomy import Taxonomy
from labelgraph.io.sources import Schema
from labelgraph.labels.names import listing
from labelgraph.preprocessing.cells import FORMULA_ERROR
from labelgraph.preprocessing.kinds import usual_spellings
from labelgraph.preprocessing.spelling import folded, quoted

#: What a whole cell means, unless the word is a tag: the labels are unknown, or there are none.
PLACEHOLDERS: dict[str, int | None] = {
    **dict.fromkeys(["?", "na", "n/a", "n.a.", "#n/a", "<na>"]),
    **dict.fromkeys(["-", "--", "–", "—", "nan", "null", "none", "\\n"], 0),
}
#: A remark in brackets that there are no tags, such as "(no genres listed)".
_REMARK = re.compile(r"\((?:no [\w ]+|none|blank|empty)\)", re.IGNORECASE)
#: A whole number, with the ``.0`` that it gains in a column with missing values.
_WHOLE = re.compile(r"(\d+)(?:\.0)?")


class Tagged(NamedTuple):
    """The tags of each distinct cell, and which of those cells say that they are unknown."""

    cells: Cells
    sets: TagSets
    is_unknown: Array


def find_tags(cells: Cells, options: LabelOptions, one_per_cell: bool) -> tuple[Tagged, Schema]:
    """Split a training file's cells by the convention that they show, and return that too."""
    names, is_stated = options.names or (), options.separators is not None
    mark, nodes = options.path_mark, options.taxonomy.nodes if options.taxonomy else []
    placeholders = _placeholders(cells, names) | dict(options.values)
    syntax = find_syntax(cells.map(lambda _: "", _said_in(cells, placeholders) != 1))
    if is_stated:  # the cells are still opened, unless that would split them at other marks
        syntax |= {"prefix": "" if options.separators != [" "] else syntax["prefix"]}
        syntax["numbers"] &= set(options.separators or "-") <= {*USUAL, " "}
    syntax["numbers"] &= mark is None or bool(names)  # the paths may be the label_names
    written, cells = cells, opened(cells, syntax)
    were_bare_lists = syntax["wrapped"] and any(
        isinstance(now, str) and "," in now and now != before
        for before, now in zip(written.values, cells.values, strict=True)
    )
    if is_stated:
        if not any(isinstance(cell, list) and len(cell) > 1 for cell in cells.values):
            cells = cells.map(lambda c: (c[0] or "") if isinstance(c, list) and c else c)  # ["a,b"]
        syntax["separators"] = list(options.separators or ())
    elif mark:
        syntax["separators"] = path_cells.between_paths(cells, mark, set(names))
    else:
        listed = list(compress(cells.values, ~cells.is_text))
        # Beside lists, a plain cell may be one tag: some tools write no brackets round one.
        n_lists = cells.counts[cells.where(lambda c: len(c) > 1, ~cells.is_text)].sum()
        has_lists = 20 * n_lists > cells.counts.sum() and not were_bare_lists
        whole = [*names, *nodes, *(tag for cell in listed for tag in cell)]
        syntax["separators"] = separators.vote(cells, whole, one_per_cell or has_lists)
    if syntax["separators"] == [","] and not (names or options.taxonomy):
        names = phrases.with_commas(cells, may_ask=not is_stated)
    sets = split(cells, syntax, [*names, *nodes])
    longest = max(map(len, placeholders), default=0)
    for at in np.unique(sets.matrix[sets.sizes > 1].indices).tolist():  # as in "null|java"
        if len(tag := sets.tags[at]) <= longest and flag_word(tag) not in options.values:
            placeholders.pop(flag_word(tag), None)
    tagged = _emptied(cells, sets, placeholders)
    if mark and options.taxonomy:  # a path is made of other tags, so the checks below do not suit
        if not is_stated:
            path_cells.refuse_joined_paths(cells, tagged.sets, mark)
        tagged = _as_paths(tagged, options.taxonomy, names)
        syntax["inside"] = marks_inside([mark, *(names or tagged.sets.tags)])
        return tagged, {"syntax": syntax, "placeholders": placeholders}
    if not names and all(map(_WHOLE.fullmatch, tagged.sets.tags)):
        whole_numbers = {tag: [tag[:-2]] for tag in tagged.sets.tags if "." in tag}
        tagged = tagged._replace(sets=tagged.sets.replaced(whole_numbers))
    names = [*names, *nodes]
    vocabulary = separators.Vocabulary(
        cells, tagged.sets, syntax["separators"], names, one_per_cell
    )
    sets = tagged.sets.replaced(vocabulary.strays(is_stated))
    if sets.sizes.max() > 1 and not one_per_cell:
        if sets is not tagged.sets:
            vocabulary = separators.Vocabulary(cells, sets, syntax["separators"], names)
        vocabulary.check_other_marks()
        if is_stated:
            vocabulary.check_leftover_marks()
        elif syntax["separators"]:
            vocabulary.check_slips()
        has_two, marks = sets.sizes > 1, syntax["separators"]
        if not is_stated and marks and cells.counts[has_two].sum() == 1 and len(cells.codes) >= 20:
            cells.refuse(
                has_two,
                f"is the only cell with two tags.{_joined_hint(sets.tags)} If the column is read "
                f"rightly as it is, set {keyword('tag_separator', marks[0])}.",
            )
    syntax["inside"] = marks_inside(options.names or sets.tags)
    return tagged._replace(sets=sets), {"syntax": syntax, "placeholders": placeholders}


def split_like(
    cells: Cells,
    notes: Schema,
    names: Sequence[str],
    taxonomy: Taxonomy | None,
    n_numbered: int = 0,
) -> Tagged:
    """Split a later file's cells as in training."""
    syntax, known = notes["syntax"], set(map(folded, names))
    cells = opened(cells, syntax)
    placeholders = {word: says for word, says in notes["placeholders"].items() if word not in known}
    whole = [*names, *(taxonomy.nodes if taxonomy else ())]
    tagged = _emptied(cells, split(cells, syntax, whole), placeholders | notes["values"])
    if notes["count_from"] is not None:
        n_numbered = len(names)
    numbers = map(str, range(n_numbered + 1) if n_numbered else ())
    tagged = split_further(_as_paths(tagged, taxonomy, names), syntax, [*whole, *numbers])
    return _as_paths(tagged, taxonomy, names)


def _as_paths(tagged: Tagged, taxonomy: Taxonomy | None, names: Sequence[str]) -> Tagged:
    """Give each path one spelling."""
    spellings = taxonomy.spellings(tag_counts(tagged), names) if taxonomy else {}
    return tagged._replace(sets=tagged.sets.replaced(spellings))


def with_ancestors(
    tagged: Tagged, taxonomy: Taxonomy | None, names: Sequence[str], adds_labels: bool
) -> Tagged:
    """Give each cell the ancestors of its tags: all of them, or else those among the names."""
    if taxonomy is None:
        return tagged
    parents, known = taxonomy.parents(tagged.sets.tags, names), set(names)
    above = {tag: lineage([tag], parents)[1:] for tag in tagged.sets.tags}
    parts = {t: [t, *(n for n in above[t] if adds_labels or n in known)] for t in above}
    return tagged._replace(sets=tagged.sets.replaced(parts))


def split_further(tagged: Tagged, syntax: Schema, names: Sequence[str]) -> Tagged:
    """Split the tags that are no known name, but hold known names in some other usual way."""
    known, brackets = set(map(folded, names)), syntax["brackets"]
    outside = [mark for mark in USUAL if mark not in syntax["inside"]]
    are_whole = all(map(str.isdecimal, names))

    @cache
    def free_marks() -> list[str]:
        """Where "Paris, Texas" is a label beside both its parts, a new tag may be one as well."""
        return [
            mark
            for mark in USUAL
            if not any(
                mark in name and known.issuperset(map(folded, name.split(mark))) for name in names
            )
        ]

    def parts(tag: str) -> list[str]:
        if (number := _WHOLE.fullmatch(tag)) and (are_whole or number[1] in known):
            return [number[1]]
        found = items_of(tag, outside, brackets)
        if any(folded(part) in known for part in found):
            return found
        is_spaced = are_numbers(tag.strip("[]")) or tag.startswith("#")
        found = items_of(tag.removesuffix("."), [*free_marks(), *[" "] * is_spaced])
        are_labels = all(folded(part) in known or _is_number(part) for part in found)
        return found if found and are_labels else [tag]

    new = {tag: parts(tag) for tag in tagged.sets.tags if folded(tag) not in known}
    return tagged._replace(sets=tagged.sets.replaced(new))


def renamed(tagged: Tagged, own: Sequence[str], first: int | None, names: Sequence[str]) -> Tagged:
    """Turn numbers into a file's ``own`` names, or those into numbers, whichever ``names`` has."""
    if all(name.isdecimal() for name in names):
        first = int(names[0] != "0") if first is None else first
        numbers = {folded(name): [str(first + place)] for place, name in enumerate(own)}
        new = {tag: numbers[folded(tag)] for tag in tagged.sets.tags if folded(tag) in numbers}
    else:
        first = first_number(tagged, own, first)
        new = {} if first is None else {str(first + k): [name] for k, name in enumerate(own)}
    return tagged._replace(sets=tagged.sets.replaced(new))


def tag_counts(tagged: Tagged) -> dict[str, int]:
    """Return the number of cells that have each tag."""
    counts = tagged.sets.matrix.T @ tagged.cells.counts
    return dict(zip(tagged.sets.tags, counts.tolist(), strict=True))


def ordered_names(counts: dict[str, int]) -> list[str]:
    """Return one spelling of each tag, sorted."""
    are_numbers = all(tag.isdecimal() and len(tag) < 20 for tag in counts)
    return sorted(usual_spellings(counts), key=int if are_numbers else folded)


def first_number(tagged: Tagged, names: Sequence[str], stated: int | None) -> int | None:
    """Return the number of the first name, or None if the tags do not number the names."""
    known = set(map(folded, names))
    numbers = [int(tag) for tag in tagged.sets.tags if _is_number(tag)]
    if stated is not None or all(str(number) in known for number in numbers):
        return stated
    if min(numbers) == 0 or max(numbers) > len(names):
        return 0
    if max(numbers) == len(names):
        return 1
    raise ValueError(
        f"{tagged.cells.title} has label numbers from {min(numbers)} to {max(numbers)}, so the "
        f"{len(names)} {keyword('label_names')} may count from 0 or from 1. If 1 is "
        f"{quoted(names[0])}, set {keyword('count_from', 1)}; if it is {quoted(names[1])}, set "
        f"{keyword('count_from', 0)}."
    )


def refuse_numbers_among_names(tagged: Tagged) -> None:
    """Refuse a column in which some rows number their labels and the others name them."""
    cells, sets = tagged.cells, tagged.sets
    numbers = set(filter(are_numbers, sets.tags))
    if not numbers:
        return
    numbered, named = sets.having(numbers), sets.having(set(sets.tags) - numbers)
    if not named.any() or (numbered & named).any():
        return
    has_several = sets.sizes[numbered].max() > 1 or any(" " in tag for tag in numbers)
    if has_several and is_numbering(set(" ".join(numbers).split())):
        few = min(named, numbered, key=lambda chosen: cells.counts[chosen].sum())
        own, other = ("names", "numbers") if few is named else ("numbers", "names")
        cells.refuse(
            few,
            f"has label {own}, while most rows have label {other}. Set {keyword('label_names')} "
            "to the names in the order of their numbers, and both are read.",
        )


def label_places(tagged: Tagged, names: Sequence[str], count_from: int | None) -> Array:
    """Return each tag's place among the names, or -1."""
    places = {name: place for place, name in enumerate(names)}
    if count_from is not None:
        places |= {str(count_from + place): place for place in range(len(names))}
    tags = tagged.sets.tags
    loose = {} if places.keys() >= set(tags) else {folded(n): at for n, at in places.items()}
    return np.array([places[t] if t in places else loose.get(folded(t), -1) for t in tags], int)


def unseen_tags(tagged: Tagged, names: Sequence[str], count_from: int | None) -> dict[str, int]:
    """Return the number of cells that have each tag outside ``names``."""
    places = label_places(tagged, names, count_from).tolist()
    return dict(compress(tag_counts(tagged).items(), (place < 0 for place in places)))


def places_of(tagged: Tagged, names: Sequence[str], count_from: int | None) -> tuple[Array, Array]:
    """Return the line and the label of each known tag in a single column."""
    lines, tags = tagged.sets.matrix[tagged.cells.codes[:, 0]].nonzero()
    places = label_places(tagged, names, count_from)[tags]
    return lines[places >= 0], places[places >= 0]


def tag_matrix(
    tagged: Tagged, names: Sequence[str], count_from: int | None, owners: Array | None = None
) -> Matrix:
    """Return Y. A row has the tags of all its cells, and ``owners`` gives each line's row."""
    cells, sets, is_unknown = tagged
    found = label_places(tagged, names, count_from)
    lines = np.arange(len(cells.codes)) if owners is None else owners
    rows = np.repeat(lines, cells.codes.shape[1])
    in_row = _incidence(rows, cells.codes.ravel(), (lines.max() + 1, len(cells.values)))
    to_label = _incidence(np.flatnonzero(found >= 0), found[found >= 0], (len(found), len(names)))
    Y = (in_row @ (sets.matrix @ to_label)).astype(np.int8)
    # Beside a tag in another cell, or where NA fills every unused slot, a placeholder is empty.
    unknown = in_row @ is_unknown & ~(in_row @ (sets.sizes > 0))
    return filled(Y, np.where(unknown, np.nan, 0))


def explain_single_tags(tagged: Tagged, hint: str = "", guess: str = "") -> str:
    """Say why a column may never have two tags in a row. A ``hint`` is surer than a ``guess``."""
    tags = tagged.sets.tags
    start = f"{tagged.cells.title} never has two tags in a row ({listing(tags, 3)})"
    n_filled = int(tagged.cells.counts[tagged.sets.sizes > 0].sum())
    are_distinct = len(tags) > 0.9 * n_filled and n_filled >= 10
    is_prose = are_distinct and np.mean([tag.count(" ") for tag in tags[:100]]) > 5
    if "</" in tags[0]:
        return f"{start}. XML inside a cell is not read; join the tags with '|' instead."
    if not is_prose and (mark := path_cells.likely_path_mark(tags)):
        guess += f" If they are paths in a taxonomy, set {keyword('path_separator', mark)}."
    if not is_prose and (joined := _joined_hint(tags, bool(hint))):
        return f"{start}.{hint}{guess}{joined}"
    if are_distinct and not guess:
        return f"{start}, and its cells hardly repeat, like texts or ids. Check labels.{hint}"
    if hint:
        return f"{start}.{hint}"
    return (
        f"{start}{f'.{guess} Otherwise' if guess else ', so'} it is a multi-class target. To read "
        f"each class as a label all the same, list the classes in {keyword('label_names')}."
    )


def _joined_hint(tags: list[str], has_other_cause: bool = False) -> str:
    sure = separators.likely_mark(tags)
    if not (likely := sure or separators.likely_mark(tags, share=0.1)):
        return ""
    otherwise = (
        "" if sure or has_other_cause else " If it is one tag, this is a multi-class target."
    )
    return (
        f" If {quoted(likely[1])} is several tags, set "
        f"{keyword('tag_separator', likely[0])}.{otherwise}"
    )


def is_numbering(tags: Collection[str]) -> bool:
    """Whether the tags count the labels, unlike years or codes that happen to be digits."""
    return all(map(_is_number, tags)) and max(map(int, tags)) < 10 * len(tags)


def are_numbers(tag: str) -> bool:
    """Whether a tag is a number, or several that were not split at their spaces."""
    return tag.replace(" ", "").isdecimal()


def _is_number(tag: str) -> bool:
    return len(tag) < 10 and tag.isdecimal() and str(int(tag)) == tag


def _incidence(rows: Array, columns: Array, shape: tuple[int, int]) -> Matrix:
    return sparse.csr_matrix((np.ones(len(rows), bool), (rows, columns)), shape)


def _placeholders(cells: Cells, names: Iterable[str]) -> dict[str, int | None]:
    """Return the usual placeholders, less those that the names or the slots show to be tags."""
    tags = set(map(folded, names))
    placeholders = dict(PLACEHOLDERS)
    remarks = compress(cells.values, cells.where(_REMARK.fullmatch, cells.matching(r"^\(")))
    placeholders |= dict.fromkeys(map(flag_word, remarks), 0)
    if cells.codes.shape[1] > 1:
        placeholders |= dict.fromkeys(map(flag_word, compress(cells.values, padding(cells))), 0)
        is_empty, is_placeholder = ~cells.where(bool), _said_in(cells, PLACEHOLDERS) != 1
        if not is_empty.any():  # R writes NA in every unused slot
            placeholders["na"] = 0
        else:
            before_tag = cells.codes[:, :-1][(~is_empty & ~is_placeholder)[cells.codes[:, 1:]]]
            words = (cells.values[at] for at in np.unique(before_tag) if is_placeholder[at])
            tags |= {flag_word(word) for word in words if word.isalpha()}
    return {word: says for word, says in placeholders.items() if word not in tags}


def _said_in(cells: Cells, placeholders: dict[str, int | None]) -> Array:
    """Return for each distinct cell 1 if it lists tags, 0 if it says none, and NaN if unknown."""
    says = np.ones(len(cells.values))
    # Cheap tests rule out nearly every cell, unless the user's own words are among these.
    is_usual = placeholders.keys() <= PLACEHOLDERS.keys()
    may_be = (cells.lengths <= 4) & ~cells.matching(r"^\d") if is_usual else True
    for at in np.flatnonzero(cells.is_text & may_be).tolist():
        meaning = placeholders.get(flag_word(cells.values[at]), 1)
        says[at] = np.nan if meaning is None else meaning
    return says


def _emptied(cells: Cells, sets: TagSets, placeholders: dict[str, int | None]) -> Tagged:
    says = _said_in(cells, placeholders)
    sets = sets.without(says != 1)
    if errors := set(filter(FORMULA_ERROR.fullmatch, sets.tags)):
        cells.refuse(sets.having(errors), "has a formula's error, which is not a tag.")
    return Tagged(cells, sets, np.isnan(says))
