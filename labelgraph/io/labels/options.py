"""What the user says about the labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import isfinite
from typing import Any, Self

from labelgraph._base.keywords import keyword
from labelgraph.io.labels.flags import flag_word
from labelgraph.io.labels.taxonomy import Taxonomy


@dataclass(frozen=True)
class LabelOptions:
    """The options of ``read_dataset`` that concern labels, checked and in one form."""

    names: list[str] | None = None
    separators: Sequence[str] | None = None
    #: 1, 0 or None for unknown, by a cell's ``flag_word``.
    values: Mapping[str, int | None] = field(default_factory=dict)
    threshold: float | None = None
    count_from: int | None = None
    taxonomy: Taxonomy | None = None

    #: The keywords of ``checked`` that ``read_dataset`` passes on as they are.
    KEYWORDS = ("tag_separator", "label_values", "label_threshold", "count_from", "path_separator")

    @classmethod
    def checked(
        cls,
        names: list[str] | None = None,
        tag_separator: str | Sequence[str] | None = None,
        label_values: Mapping[Any, Any] | None = None,
        label_threshold: float | None = None,
        count_from: int | None = None,
        path_separator: str | None = None,
        taxonomy: Taxonomy | None = None,
    ) -> Self:
        """Take the options as ``read_dataset`` spells them."""
        if not isinstance(label_values, Mapping | None):
            raise ValueError(f"{keyword('label_values')} must be a dict; got {label_values!r}.")
        values = {}
        for cell, meaning in (label_values or {}).items():
            is_unknown = meaning is None or meaning != meaning
            if not is_unknown and meaning not in (0, 1):
                raise ValueError(
                    f"{keyword('label_values')} maps a cell to 1, 0 or None; got {meaning!r}."
                )
            values[flag_word("" if cell is None else cell)] = None if is_unknown else int(meaning)
        if label_threshold is not None and not isfinite(label_threshold):
            raise ValueError(
                f"{keyword('label_threshold')} must be a number; got {label_threshold!r}."
            )
        if count_from not in (None, 0, 1):
            raise ValueError(f"{keyword('count_from')} must be 0 or 1; got {count_from!r}.")
        marks = [tag_separator] if isinstance(tag_separator, str) else tag_separator
        separators = None if marks is None else list(filter(None, marks))
        threshold = None if label_threshold is None else float(label_threshold)
        if path_separator is not None:
            _check_path_separator(path_separator, separators or (), taxonomy)
            taxonomy = Taxonomy(path_separator)
        return cls(names, separators, values, threshold, count_from, taxonomy)

    @property
    def are_tags(self) -> bool:
        """Whether the options show that the cells list tags."""
        return bool(self.names or self.path_mark) or self.separators is not None

    @property
    def path_mark(self) -> str | None:
        """What stands between the levels of a tag, if tags are paths."""
        return self.taxonomy.mark if self.taxonomy else None


def _check_path_separator(mark: Any, separators: Sequence[str], table: Taxonomy | None) -> None:
    name = keyword("path_separator")
    if not (isinstance(mark, str) and mark):
        raise ValueError(f"{name} must be a mark such as '/'; got {mark!r}.")
    if any((each.strip() or each) in mark for each in separators):
        raise ValueError(f"{keyword('tag_separator')} would split the paths at {name} {mark!r}.")
    if table:
        raise ValueError(f"{name} and {keyword('hierarchy')} each give a taxonomy; omit one.")
