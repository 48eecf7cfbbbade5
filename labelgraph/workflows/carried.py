"""The input's own columns beside each row's results, so that a reviewer needs no other file."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from labelgraph._base.keywords import keyword
from labelgraph.io.column_names import match_names
from labelgraph.io.dataset import Dataset
from labelgraph.io.labels.choosing import GIVEN, INPUT, is_result
from labelgraph.io.write import longest_cell

_CUT = " […]"


@dataclass(frozen=True)
class Carried:
    """Which columns of the input go to ``output``: those of text, unless ``names`` are given."""

    names: Sequence[str] | None = None
    output: Path | None = None

    @property
    def reading(self) -> dict[str, Any]:
        """The keyword by which ``read_dataset`` and ``read_chunks`` keep these columns."""
        return {"keep": True if self.names is None else list(self.names) or False}

    def around(self, results: pd.DataFrame, data: Dataset, n_before: int = 0) -> pd.DataFrame:
        """Return the rows' ids, their results, and then the carried columns.

        The index of ``results`` has the rows' positions in ``data``: any of them, in any order.
        Rows without ids are numbered from ``n_before + 1``.
        """
        rows = results.index.to_numpy()
        ids = data.ids.iloc[rows]
        if not ids.shape[1]:
            ids = pd.DataFrame({"row": n_before + 1 + rows})
        kept = pd.DataFrame() if data.kept is None else data.kept.iloc[rows]
        kept = self._fitted(kept.drop(columns=list(match_names(data.ids, kept).values())))
        # Under their own names, the old labels would be read back in place of the reviewed ones.
        labels = match_names(data.schema.get("labels", {}).get("columns", ()), kept).values()
        taken = {name for name in [*ids, *kept] if name in results or is_result(name)}
        names = {name: name + INPUT for name in taken} | {name: name + GIVEN for name in labels}
        kept = kept.rename(columns={name: name + INPUT for name in ids} | names)
        parts = ids.rename(columns=names), results, kept
        return pd.concat([part.reset_index(drop=True) for part in parts], axis=1)

    def _fitted(self, kept: pd.DataFrame) -> pd.DataFrame:
        """Shorten what the output cannot hold. Text that nobody asked for must not stop a run."""
        if self.names is not None or not (most := self.output and longest_cell(self.output)):
            return kept
        for name, column in kept.items():
            if (is_long := column.str.len() > most).any():
                kept[name] = np.where(is_long, column.str[: most - len(_CUT)] + _CUT, column)
                warnings.warn(
                    f"A cell of {self.output} holds {most:,} characters, so longer texts in "
                    f"{name!r} end there in{_CUT}. Write .csv to have them whole, or set "
                    f"{keyword('keep')} to other columns.",
                    stacklevel=2,
                )
        return kept
