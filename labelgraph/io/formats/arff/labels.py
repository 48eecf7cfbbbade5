"""Which attributes of an ARFF file are labels: by Mulan's XML file, MEKA's -C or Clus's type."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from labelgraph._base.keywords import keyword
from labelgraph.io.column_names import match_names
from labelgraph.io.formats.arff.header import Attribute
from labelgraph.io.labels.choosing import choose_labels
from labelgraph.io.sources import Schema, Source, naming
from labelgraph.labels.names import listing

#: What a file's name adds to that of its data set.
_PART = re.compile(
    r"[-_.](train(ing)?|test(ing)?|tra|tst|dev|val(id(ation)?)?|fold|sparse|dense)[-_]?\d*(?![a-z])",
    re.IGNORECASE,
)
#: Weka's filters after which the first attributes are others, and those after which the last are.
_MOVES = r"Remove|Reorder|AttributeSelection|RandomSubset|AddID"
_APPENDS = r"Add(?!Noise|Values)|Copy|StringToWordVector"


def find_classes(labels: Any, attributes: Mapping[str, Attribute]) -> str | None:
    """Return the name of the hierarchical attribute that holds the labels, if one does."""
    names = [name for name, each in attributes.items() if each.kind == "hierarchical"]
    if labels is None and len(names) > 1:
        raise ValueError(
            f"the attributes {listing(names)} are all hierarchical; set {keyword('labels')} to one."
        )
    if labels is None or not names:
        return next(iter(names), None)
    if _is_xml(labels) or labels == []:
        return None
    first, *others = choose_labels(labels, list(attributes))
    return first if first in names and not others else None


def find_labels(source: Source, labels: Any, relation: str, names: list[str]) -> Schema:
    """Return the label names and any hierarchy, or nothing for a column of tags."""
    if _is_xml(labels):
        return _mulan_labels(Path(labels), names)
    if isinstance(labels, str):
        return {}
    if labels is not None:
        return {"label_names": choose_labels(labels, names)}
    # The file's own XML comes first: a Mulan file can keep a stale -C in its relation's name.
    own, related = _xml_beside(source.unpacked)
    count, moving_filter = _meka_option(relation)
    if own is None and count is not None and not moving_filter:
        return {"label_names": choose_labels(count, names)}
    if xml := own or related:
        return _mulan_labels(xml, names)
    if moving_filter:
        raise ValueError(
            f"@relation has -C {count}, but also the filter {moving_filter}, which moved or "
            "removed attributes afterwards. Put the XML file beside it, or set "
            f"{keyword('labels')}."
        )
    raise ValueError(
        f"nothing says which attributes are labels: there is no {source.unpacked.stem}.xml beside "
        "the file and no -C after the colon in its @relation, as in 'name: -C 6'. Set "
        f"{keyword('labels')}."
    )


def _is_xml(labels: Any) -> bool:
    return isinstance(labels, os.PathLike) or str(labels).lower().endswith(".xml")


def _meka_option(relation: str) -> tuple[int | None, str | None]:
    """Return the number of labels, and any filter that has made it stale.

    MEKA reads options after the first colon. Weka appends each filter that is applied.
    """
    options = relation.split(":", 1)[-1]
    own = options.partition("-weka.filters.")[0]
    found = [re.search(rf"(?:^|\s)-{letter}\s+(-?\d+)(?!\.?\d)", own) for letter in "Cc"]
    if not (option := found[0] or found[1]):
        return None, None
    count = int(option[1])
    harmful = f"{_MOVES}|{_APPENDS}" if count < 0 else _MOVES
    stale = re.search(rf"weka\.filters\.\w+\.attribute\.((?:{harmful})\w*)", options)
    return count, stale[1] if stale else None


def _xml_beside(path: Path) -> tuple[Path | None, Path | None]:
    """Return the XML file named as this one is, and that with the longest start of its name."""
    beside = {file.stem.lower(): file for file in sorted(path.parent.glob("*.[xX][mM][lL]"))}
    stem = path.stem.lower()
    parts = [stem[: part.start()] + stem[part.end() :] for part in _PART.finditer(stem)]
    own = [stem, *parts, _PART.sub("", stem)]
    starts = [stem[: mark.start()] for mark in re.finditer(r"[-_. ]", stem)][::-1]
    first, second = (next(filter(None, map(beside.get, each)), None) for each in (own, starts))
    return first, second


def _mulan_labels(path: Path, names: Sequence[str]) -> Schema:
    """Return the labels, in the order of the attributes, and their hierarchy."""
    from defusedxml import DefusedXmlException, ElementTree

    with naming(path):
        try:
            root = ElementTree.parse(path).getroot()
        except (ElementTree.ParseError, DefusedXmlException) as error:
            raise ValueError(f"this is not plain, well-formed XML ({error}).") from error
        nodes = root.findall(".//{*}label")
        wanted = [node.get("name", "") for node in nodes]
        if not wanted:
            raise ValueError("there is no <label> element.")
        spelling = match_names(wanted, names)
        if missing := [name for name in wanted if name not in spelling]:
            raise ValueError(f"the ARFF file has no attribute for the label {listing(missing)}.")
    hierarchy = {
        spelling[node.get("name")]: [spelling[child.get("name")] for child in children]
        for node in nodes
        if (children := node.findall("{*}label"))
    }
    chosen = set(spelling.values())
    return {"label_names": [n for n in names if n in chosen], "hierarchy": hierarchy or None}
