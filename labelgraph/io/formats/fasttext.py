"""fastText's format: one text per line, with each tag as a word that starts ``__label__``."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from labelgraph.io.sources import Block, Schema, Source, batches
from labelgraph.preprocessing.cells import STRINGS

_LABEL = re.compile(r"__label__((?:(?!,?__label__|,(?:\s|$))\S)*+)[\s,]*+")


def fasttext_blocks(
    source: Source, expected: Sequence[str], like: Schema, size: int | None
) -> Iterator[Block]:
    """Read the columns ``text`` and ``labels``. New rows may be plain lines of text."""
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
