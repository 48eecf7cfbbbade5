"""Each label's own figures, and which labels are the weakest."""

from typing import Any

import numpy as np

from labelgraph._base.types import Array, Matrix
from labelgraph.labels.sets import UNKNOWN
from labelgraph.plot.report.study import Study
from labelgraph.plot.text import short_names

#: The table of labels has at most this many rows.
MAX_LISTED = 2000
#: A label's F1 is too noisy to call it weak unless it has this many scored rows.
ENOUGH_ROWS = 10
_N_WEAKEST, _LEAST_MIX_UPS = 5, 2


class Labels:
    """The counts and metrics of every label, as (L,) arrays with NaN for 0/0."""

    def __init__(self, study: Study) -> None:
        self._study = study
        self._support = (study.truth == 1).sum(axis=0)
        missed, extra = study.missed.sum(axis=0), study.extra.sum(axis=0)
        found, n_scored = self._support - missed, _n_known(study.truth)
        self._columns = {
            "rows": study.counts,
            "frequency": _ratio(study.counts, _n_known(study.all_truth)),
            "precision": _ratio(found, found + extra),
            "recall": _ratio(found, self._support),
            "f1": _ratio(2 * found, 2 * found + missed + extra),
            "always_on": _ratio(2 * self._support, self._support + n_scored),
            "found": found,
            "missed": missed,
            "extra": extra,
        }

    def records(self, columns: Any) -> dict[int, dict[str, Any]]:
        """Return the name and the figures of some labels, by column, with ``None`` for NaN."""
        columns = sorted(set(map(int, columns)))
        names = [self._study.names[column] for column in columns]
        figures = {
            key: [None if np.isnan(value) else value for value in values[columns].round(6).tolist()]
            for key, values in self._columns.items()
        }
        figures |= {"name": names, "short": short_names(names)}
        return {
            column: {key: values[place] for key, values in figures.items()}
            for place, column in enumerate(columns)
        }

    def weaknesses(self) -> dict[str, Any]:
        """Return the labels with the lowest F1, and counts of the labels that are never found."""
        f1, support = self._columns["f1"], self._support
        is_judged = support >= ENOUGH_ROWS
        has_enough = bool(is_judged.any())
        n_errors = self._columns["missed"] + self._columns["extra"]
        order = np.lexsort((-n_errors, f1))
        weakest = order[((is_judged | (not has_enough)) & (f1 < 1))[order]][:_N_WEAKEST]
        return {
            "weakest": {column: self._mix_up(column) for column in weakest.tolist()},
            "enough_rows": ENOUGH_ROWS,
            "has_enough": has_enough,
            "n_rare": np.count_nonzero(~is_judged),
            "n_present": np.count_nonzero(support),
            "n_never_found": np.count_nonzero(self._columns["recall"] == 0),
            "costliest": int(n_errors.argmax()),
            "share_of_errors": n_errors.max() / max(n_errors.sum(), 1),
        }

    def _mix_up(self, column: int) -> tuple[int, int] | None:
        """Return the wrong label that most often stands in for a missed one, and how often."""
        study = self._study
        instead = study.extra[study.missed[:, [column]].nonzero()[0]].sum(axis=0)
        return (int(instead.argmax()), instead.max()) if instead.max() >= _LEAST_MIX_UPS else None


def _n_known(truth: Matrix) -> Array:
    return truth.shape[0] - (truth == UNKNOWN).sum(axis=0)


def _ratio(above: Array, below: Array) -> Array:
    return above / np.where(below > 0, below, np.nan)
