"""A long table has one line per id and tag. Its lines are merged into one row per id."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from labelgraph._base.keywords import keyword
from labelgraph._base.types import Array
from labelgraph.io.labels.cells import Cells
from labelgraph.io.labels.flags import are_all_flags, column_notes
from labelgraph.io.labels.verdicts import VERDICTS, is_tag_and_verdict
from labelgraph.preprocessing.cells import as_strings, plain_numbers
from labelgraph.preprocessing.kinds import is_named_as_id
from labelgraph.preprocessing.spelling import quoted, refuse_any


@dataclass
class Merging:
    """How the lines with one ``key`` make a row. ``owners`` is the row of each line."""

    key: str | None
    owners: Array
    #: The column that says whether each line's tag applies, if there is one.
    verdict: str | None = None
    #: The columns that only spell the tag in another way.
    of_the_tag: list[str] = field(default_factory=list)
    #: Why the lines cannot be merged, if they cannot.
    obstacle: str = ""
    #: The options that would remove the obstacle.
    remedy: str = ""

    def rows(self, table: Any) -> Any:
        """Return one line for each id. A blank takes its value from the id's other lines."""
        if self.key is None:
            return table
        refuse_any(table[self.key], as_strings(table[self.key]) == "", _NO_ID)
        index = table.index[np.unique(self.owners, return_index=True)[1]]
        return pd.DataFrame(
            {
                name: column.iloc[_first_filled(_codes(column), self.owners)].set_axis(index)
                for name, column in table.items()
                if name not in self.of_the_tag
            }
        )


_NO_ID = "is empty, but in a table with one line per id and tag, every line needs its id."


def find_merging(
    table: Any, tags: Cells, others: Sequence[str], kinds: Mapping[str, str]
) -> Merging | None:
    """Return how to merge the lines, if some column repeats with different tags as an id would."""
    others = [name for name in others if kinds.get(name) != "ignored"]
    ids = [name for name in others if kinds.get(name, "id" * is_named_as_id(name)) == "id"]
    worded = [name for name in others if name not in ids and kinds.get(name, "text") == "text"]
    worded = worded if len(tags.values) < 0.9 * len(table) else []
    obstructed: list[tuple[int, Merging]] = []
    slipped = False  # going by the text would then split an id whose text has a slip
    for key in [*ids, *worded[:2]]:
        if key not in ids and (slipped or plain_numbers(table[key]) is not None):
            continue
        owners = _owners(table[key])
        n_rows, n_pairs = owners.max() + 1, _count_pairs(owners, tags.codes[:, 0])
        is_distinct = n_pairs >= 0.9 * len(owners) - 1
        is_plausible = key in ids or (is_distinct and n_rows > 2 and n_pairs > 1.05 * n_rows)
        if n_pairs > n_rows and is_plausible:
            # A number for each line says nothing about the row.
            fixed = [name for name in others if name not in ids or not table[name].is_unique]
            merging, n_varying = merging_by(key, table, tags, fixed)
            if not merging.obstacle:
                return merging
            is_slip = n_varying <= 1 + n_rows // 20
            if is_distinct and (key in ids or is_slip):
                obstructed.append((n_varying, merging))
            if is_distinct and is_slip and key in ids:
                slipped = True
    return min(obstructed, key=lambda pair: pair[0])[1] if obstructed else None


def merging_by(key: str, table: Any, tags: Cells, fixed: Sequence[str]) -> tuple[Merging, int]:
    """Merge by one column. Also return how many lines differ from their row in a fixed column."""
    merging, tag_codes = Merging(key, _owners(table[key])), tags.codes[:, 0]
    varying: dict[str, Array] = {}
    for name in fixed:
        codes = _codes(table[name])
        differs = (codes != codes[_first_filled(codes, merging.owners)][merging.owners]) & (
            codes >= 0
        )
        if not differs.any():
            continue
        n_tags = len(tags.values)
        # Where every row lists every tag, only a yes or a no can tell the rows' labels apart.
        is_full = _count_pairs(merging.owners, tag_codes) == (merging.owners.max() + 1) * n_tags
        is_verdict = name.lower() in VERDICTS or (is_full and _are_flags(table[name]))
        follows_tag = _count_pairs(tag_codes, codes + 1) == n_tags and 2 * n_tags <= len(codes)
        if is_verdict and merging.verdict is None:
            merging.verdict = name
        elif follows_tag and not _are_flags(table[name]):
            merging.of_the_tag.append(name)
        else:
            varying[name] = differs
    for name, differs in list(varying.items())[:1]:
        at = int(differs.argmax())
        first = table.index[merging.owners == merging.owners[at]][0]
        merging.obstacle = (
            f" It may have one line per {key!r} and tag, but {table.index.name}s {first} and "
            f"{table.index[at]} share {quoted(table[key].iloc[at])} and differ in {name!r}. "
        )
        merging.remedy = _remedy(table, tags, list(varying))
    return merging, sum(int(differs.sum()) for differs in varying.values())


def id_hint(table: Any, tags: Cells, others: Sequence[str], kinds: Mapping[str, str]) -> str:
    """Advise on a column of whole numbers that would make the table long, if it were an id."""
    for name in [name for name in others if name not in kinds][:2]:
        if as_strings(table[name]).str.isdecimal().all():
            owners = _owners(table[name])
            n_pairs = _count_pairs(owners, tags.codes[:, 0])
            if n_pairs >= 0.9 * len(owners) and n_pairs > 1.05 * (owners.max() + 1):
                return (
                    f" If it has one line per {name!r} and tag, set "
                    f"{keyword('kinds', {name: 'id'})}."
                )
    return ""


def _remedy(table: Any, tags: Cells, varying: list[str]) -> str:
    """Say how to merge lines that differ. Ignoring a verdict would turn each no into a yes."""
    ignoring = f"set {keyword('kinds', dict.fromkeys(varying, 'ignored'))} to merge such lines"
    for name in sorted(varying, key=lambda name: not _are_flags(table[name])):
        verdicts, pair = Cells.of([table[name]]), [tags.columns[0].name, name]
        if is_tag_and_verdict(tags, verdicts, column_notes([])):
            naming = (
                f"If {name!r} says whether the line's tag applies, set {keyword('labels', pair)}."
            )
            ignoring = f"If every line's tag applies, {ignoring}."
            is_likely = _are_flags(table[name]) or plain_numbers(table[name]) is None
            return f"{naming} {ignoring}" if is_likely else f"{ignoring} {naming}"
    return f"Correct that, or {ignoring}."


def _are_flags(column: Any) -> bool:
    return are_all_flags(Cells.of([column]), column_notes([]))


def _codes(column: Any) -> Array:
    """Return a number for each distinct value, and -1 for a blank."""
    strings = as_strings(column)
    return pd.factorize(strings.mask(strings == ""))[0]


def _owners(key: Any) -> Array:
    return pd.factorize(as_strings(key))[0]


def _count_pairs(first: Array, second: Array) -> int:
    return len(pd.unique(first.astype(np.int64) * (int(second.max()) + 1) + second))


def _first_filled(codes: Array, owners: Array) -> Array:
    """Return each row's first line that is not blank, or else its first line."""
    order = np.argsort(codes < 0, kind="stable")
    return order[np.unique(owners[order], return_index=True)[1]]
