"""fastText's format: one text per line, with each tag as a word that starts ``__label__``."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from labelgraph.io.formats.base import TableFormat
from labelgraph.io.sources import Block, Request, Source, batches
from labelgraph.preprocessing.cells import STRINGS

_LABEL = re.compile(r"__label__((?:(?!,?__label__|,(?:\s|$))\S)*+)[\s,]*+")


def _blocks(source: Source, request: Request, size: int | None) -> Iterator[Block]:
    """Read the columns ``text`` and ``labels``. New rows may be plain lines of text."""
    like = request.like
    features = [column["name"] for column in like.get("columns", ()) if column["kind"] == "text"]
    text = features[0] if len(features) == 1 else "text"
    labels = like["labels"]["columns"][0] if like else "labels"
    with source.text() as stream:
        has_labels = any("__label__" in line for line in stream)
    with source.text() as stream:
        numbered = (pair for pair in enumerate(stream, 1) if not pair[1].isspace())
        for batch in batches(numbered, size):
            numbers, lines = zip(*batch, strict=True)
            pieces = list(map(_LABEL.split, lines))
            index = pd.Index(numbers, name="line")
            cells = pd.DataFrame({text: ["".join(p[::2]) for p in pieces]}, index, dtype=STRINGS)
            if has_labels:
                cells[labels] = np.fromiter((p[1::2] for p in pieces), object, len(pieces))
            yield Block(cells, notes={"tags": (labels, None)}, kinds={text: "text"})


def _recognises(source: Source, start: list[str], trained_on: str | None) -> bool:
    # In a table of such labels, the first line is a header, or else columns are given.
    has_labels = ["__label__" in line for line in start]
    is_plain_text = " " in start[0] and not re.search(r"[\t,;|]", start[0])
    is_labelled = has_labels[0] or (is_plain_text and any(has_labels))
    return (is_labelled or trained_on == FORMAT.name) and not source.columns


FORMAT = TableFormat(name="fasttext", recognises=_recognises, blocks=_blocks)
