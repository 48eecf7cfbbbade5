"""Rows of a training file that ``fit`` leaves out, so that one file can also calibrate and test."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from labelgraph._base.equal_rows import first_equal
from labelgraph._base.keywords import keyword
from labelgraph._base.rows import take_rows
from labelgraph._base.types import Array
from labelgraph.evaluation.seen_rows import trained_on
from labelgraph.io.concatenate import taken
from labelgraph.io.dataset import Dataset
from labelgraph.io.tables.row_columns import fit_keywords
from labelgraph.review.guarantee import check_rate
from labelgraph.splits.related.copies import joined

#: As plain JSON data: the first file's ``n_rows``, the held-out ``rows``, and their ``groups``.
HeldOut = dict[str, Any]
#: Features that recur more often than this are a common value, which new rows will have too.
MOST_COPIES = 10


def without_held_out(
    data: Dataset, share: float, n_first: int, seed: Any
) -> tuple[Dataset, HeldOut]:
    """Return the training rows, less a random share of the first ``n_first``, and which those are.

    Further files are often reviewed predictions, which are no random sample. A group is held out
    whole, and a row with its copies. The draw is not stratified, since a guarantee rests on
    independent rows, and so correcting the labels moves no row.
    """
    check_rate(keyword("hold_out"), share)
    rows, copies = np.arange(data.X.shape[0]), first_equal(data.X)
    is_common = np.bincount(copies[:n_first], minlength=len(rows))[copies] > MOST_COPIES
    copies = np.where(is_common, rows, copies)
    groups = fit_keywords(data).get("groups", rows)
    together = joined(groups[:n_first], copies[:n_first])
    n_groups = int(together.max()) + 1
    if not 0 < (size := round(share * n_groups)) < n_groups:
        raise ValueError(
            f"{keyword('hold_out', share)} leaves nothing on one side: the file has only "
            f"{n_groups} distinct rows or groups."
        )
    chosen = np.random.default_rng(seed).permutation(n_groups)[:size]
    held = np.flatnonzero(np.isin(together, chosen))
    is_left_out = np.isin(groups, groups[held]) | np.isin(copies, copies[held])
    record = {"n_rows": n_first, "rows": held.tolist(), "groups": together[held].tolist()}
    return taken(data, np.flatnonzero(~is_left_out)), record


def unseen_part(
    model: Any, data: Dataset, held_out: HeldOut | None
) -> tuple[Dataset, Array | None]:
    """Return the training file's held-out rows and their groups; of any other file, all rows."""
    if not held_out or data.X.shape[0] != held_out["n_rows"]:
        return data, None
    others = np.setdiff1d(np.arange(held_out["n_rows"]), held_out["rows"])
    seen = trained_on(model, take_rows(data.X, others), data.Y[others])
    if not (seen and seen.is_leak):
        return data, None
    if not data.ids.shape[1]:  # the rows keep their numbers
        data = replace(data, ids=pd.DataFrame({"row": 1 + np.arange(held_out["n_rows"])}))
    return taken(data, np.array(held_out["rows"])), np.array(held_out["groups"])
