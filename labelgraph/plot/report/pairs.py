"""Which labels occur together: the strongest pairs, and the numbers of the heat maps."""

from typing import Any

import numpy as np
from matplotlib.colors import to_hex

from labelgraph._base.types import Array
from labelgraph.evaluation.inputs import as_target
from labelgraph.graph import cooccurrence
from labelgraph.graph.structure import spanning_forest
from labelgraph.plot.canvas import SIGNED
from labelgraph.plot.dependence import LEVEL, dependence
from labelgraph.plot.report.study import Study

_LISTED_PAIRS, _MAPPED_LABELS = 25, 24
#: The most rows of the heat maps. Marginals that are sampled cost far more, so they get a budget
#: of rows times labels.
_MAPPED_ROWS, _SAMPLED_CELLS = 2000, 80_000


class Pairs:
    """Pairs of labels in all the rows, ranked by mutual information."""

    def __init__(self, truth: Array) -> None:
        self._on, self._off = np.packbits(truth.T == 1, axis=1), np.packbits(truth.T == 0, axis=1)
        self._information = cooccurrence(truth == 1).mutual_information

    def strongest(self) -> list[dict[str, Any]]:
        """Return the leading pairs, with their rows together and the number due to chance."""
        above = np.triu(self._information, 1)
        pairs = np.argwhere(above > 0)
        pairs = pairs[np.argsort(-above[*pairs.T], kind="stable")[:_LISTED_PAIRS]]
        both, first, second, neither = self._tables(pairs)
        by_chance = (both + first) * (both + second) / (both + first + second + neither).clip(1)
        return [
            {"labels": pair, "both": count, "by_chance": expected}
            for pair, count, expected in zip(pairs.tolist(), both, by_chance, strict=True)
            if expected > 0
        ]

    def forest(self) -> tuple[Array, Array]:
        """Return the (E, 2) edges of the Chow-Liu forest and their log odds ratios, by strength."""
        edges = spanning_forest(self._information)
        both, first, second, neither = self._tables(edges) + 0.5  # keeps the ratio finite
        weights = np.log(both * neither / (first * second))
        order = np.argsort(-np.abs(weights), kind="stable")
        return edges[order], weights[order]

    def _tables(self, pairs: Array) -> Array:
        """Return (4, E): the rows with both, the first, the second and neither, of those known."""
        states = self._on, self._off
        cells = [first[pairs[:, 0]] & second[pairs[:, 1]] for first in states for second in states]
        return np.bitwise_count(cells).sum(axis=2, dtype=np.int64)


def heat_maps(study: Study) -> dict[str, Any] | None:
    """Return the maps of ``plot.cooccurrence`` as rows of cells, or ``None`` for one label."""
    n_labels = len(study.names)
    if n_labels < 2:
        return None
    if study.has_graph:
        is_exact = study.estimator.posterior(study.first(1)[0]).is_exact("marginals")
        X, truth = study.first(
            _MAPPED_ROWS if is_exact else min(_MAPPED_ROWS, _SAMPLED_CELLS // n_labels + 2)
        )
        found = dependence(as_target(truth), study.estimator, X, _MAPPED_LABELS, _MAPPED_ROWS)
        columns = study.estimator.graph_.indices(found.labels).tolist()
    else:
        found = dependence(as_target(study.truth), max_labels=_MAPPED_LABELS)
        columns = found.labels

    maps: dict[str, tuple[Array, Array | None]] = {"observed": (found.observed, found.associated)}
    if found.expected is not None and found.residual is not None:
        maps |= {"expected": (found.expected, None), "residual": (found.residual, found.dependent)}
    limit = max(np.nanmax(np.abs(values), initial=0.1) for values, _ in maps.values())

    def cell(value: float, is_marked: bool) -> dict[str, Any] | None:
        if np.isnan(value):
            return None
        return {"value": value, "colour": to_hex(SIGNED((1 + value / limit) / 2)), "dot": is_marked}

    return {
        "columns": columns,
        "maps": {
            name: np.vectorize(cell, otypes=[object])(values, False if marked is None else marked)
            for name, (values, marked) in maps.items()
        },
        "approximate": found.approximate,
        "limit": limit,
        "level": LEVEL,
        "n_rows": found.n_rows,
    }
