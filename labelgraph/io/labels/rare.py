"""Dropping the labels that few training rows have, from that file and from later ones."""

from collections import Counter
from dataclasses import replace
from itertools import compress
from numbers import Integral
from typing import Any

import numpy as np

from labelgraph._base.keywords import keyword
from labelgraph.io.dataset import Dataset
from labelgraph.io.labels.ancestors import inverted
from labelgraph.io.labels.matrix import compact
from labelgraph.io.labels.taxonomy import hierarchy_above
from labelgraph.io.sources import Schema
from labelgraph.labels.matrix import take_labels


def check_min_count(min_count: Any) -> None:
    if not (min_count is None or (isinstance(min_count, Integral) and int(min_count) > 0)):
        raise ValueError(f"min_count must be a whole number above 0; got {min_count!r}.")


def without_rare_labels(data: Dataset, min_count: int | None) -> Dataset:
    """Drop the labels that are on in fewer rows. Every row stays, also one left with no label."""
    if min_count is None:
        return data
    counts, schema = (data.Y == 1).sum(axis=0), data.schema
    if (is_kept := counts >= min_count).all():
        return data
    if not is_kept.any():
        raise ValueError(
            f"{keyword('min_count', min_count)} leaves no label: the most frequent, "
            f"{data.label_names[counts.argmax()]!r}, is in {counts.max():,} rows."
        )
    kept: Schema = {"label_names": list(compress(data.label_names, is_kept))}
    if data.hierarchy:
        kept["hierarchy"] = hierarchy_above(kept["label_names"], inverted(data.hierarchy))
    notes = {"rows": int(min_count), "before": {key: schema[key] for key in kept}}
    Y = compact(take_labels(data.Y, np.flatnonzero(is_kept)))
    return replace(data, Y=Y, schema=schema | kept | {"min_count": notes})


def with_every_label(schema: Schema) -> Schema:
    """Return the schema by which a later file is read, before ``narrowed`` drops labels from it.

    A dropped label still has its number, its place in a vector and its ancestors, and is still
    known to be one tag.
    """
    return schema | schema["min_count"]["before"] if "min_count" in schema else schema


def dropped_labels(schema: Schema) -> list[str]:
    """Return the training file's labels that were too rare."""
    kept = set(schema["label_names"])
    return [name for name in with_every_label(schema)["label_names"] if name not in kept]


def narrowed(data: Dataset, schema: Schema) -> Dataset:
    """Drop from a later file what training dropped. Such tags count among the unseen ones."""
    if "min_count" not in schema:
        return data
    if data.Y is None:
        return replace(data, schema=schema)
    kept, names = set(schema["label_names"]), np.array(data.label_names, object)
    is_kept = np.fromiter(map(kept.__contains__, names), bool, len(names))
    lost = take_labels(data.Y, np.flatnonzero(~is_kept)) == 1
    counts = lost.sum(axis=0)
    found = zip(names[~is_kept][counts > 0], counts[counts > 0].tolist(), strict=True)
    unseen = dict(Counter(data.unseen_tags) + Counter(dict(found)))
    in_row = lost.sum(axis=1) + (0 if data.n_unseen is None else data.n_unseen)
    Y = compact(take_labels(data.Y, np.flatnonzero(is_kept)))
    return replace(
        data, Y=Y, schema=schema, unseen_tags=unseen, n_unseen=in_row if unseen else None
    )
