"""Which attributes of an ARFF file are labels: Mulan's XML file, or MEKA's -C option."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from labelgraph.graph.names import listing
from labelgraph.io.columns import choose_labels
from labelgraph.io.sources import Schema, Source, match_names, naming


def find_labels(source: Source, labels: Any, relation: str, names: list[str]) -> Schema:
    """Return the label names and any hierarchy, or nothing for a column of tags."""
    if isinstance(labels, os.PathLike) or str(labels).lower().endswith(".xml"):
        return _mulan_labels(Path(labels), names)
    if isinstance(labels, str):
        return {}
    if labels is None:
        # The XML file comes first: a Mulan file can keep a stale -C in its relation's name.
        if xml := _xml_beside(source.unpacked):
            return _mulan_labels(xml, names)
        if not (count := re.search(r"[\s:'\"]-C\s+(-?\d+)", relation)):
            raise ValueError(
                f"nothing says which attributes are labels: there is no {source.unpacked.stem}.xml "
                "beside the file and no -C in its @relation. Set labels."
            )
        labels = int(count[1])
        if "weka.filters.unsupervised.attribute.Re" in relation:
            raise ValueError(
                f"@relation has -C {labels}, but also a filter that moved or removed attributes "
                "afterwards. Put the XML file beside it, or set labels."
            )
    return {"label_names": choose_labels(labels, names)}


def _xml_beside(path: Path) -> Path | None:
    split = r"[-_.](train(ing)?|test(ing)?|tra|tst|dev|val(id(ation)?)?)[-_]?\d*(?![a-z])"
    stems = path.stem, re.sub(split, "", path.stem, flags=re.IGNORECASE)
    beside = {file.name.lower(): file for file in path.parent.glob("*.[xX][mM][lL]")}
    return next(filter(None, (beside.get(f"{stem.lower()}.xml") for stem in stems)), None)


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
