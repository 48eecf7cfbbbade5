"""Which labels occur together: the strongest pairs, and the numbers of the heat maps."""

from typing import Any

import numpy as np

from labelgraph._base.types import Array
from labelgraph.evaluation.metrics.alignment import as_target
from labelgraph.graph.structure_learning import spanning_forest
from labelgraph.inference.auto import cheapest_exact
from labelgraph.labels.pair_statistics import known_pair_tables, strongest_pairs
from labelgraph.labels.sets import UNKNOWN
from labelgraph.plot.dependence import LEVEL, dependence
from labelgraph.plot.report.study import Study

#: Pairs are sought among this many labels, the commonest.
MAX_PAIRED = 1000
_LISTED_PAIRS, _MAPPED_LABELS = 25, 24
#: The rows of the heat maps are as many as fit in these nanoseconds of exact inference, or else in
#: these rows times labels.
_NANOSECONDS, _SAMPLED_CELLS = 1e9, 320_000
_FEWEST_ROWS, _MOST_ROWS = 300, 2000


class Pairs:
    """Pairs of the commonest labels in all the rows, ranked by mutual information."""

    def __init__(self, study: Study) -> None:
        self.columns = np.sort(study.commonest[:MAX_PAIRED])
        truth = study.all_truth[:, self.columns]
        self._tables = known_pair_tables(truth == 1, truth == UNKNOWN)
        self._information = self._tables.mutual_information()

    def strongest(self) -> list[dict[str, Any]]:
        """Return the leading pairs, with their rows together and the number due to chance."""
        pairs = strongest_pairs(self._information, _LISTED_PAIRS)
        tables, pairs = self._tables.at(pairs), self.columns[pairs].tolist()
        return [
            {"labels": pair, "both": count, "by_chance": expected}
            for pair, count, expected in zip(pairs, tables.both, tables.expected(), strict=True)
        ]

    def forest(self) -> tuple[Array, Array]:
        """Return the (E, 2) edges of the Chow-Liu forest and their log odds ratios."""
        edges = spanning_forest(self._information)
        return self.columns[edges], self._tables.at(edges).log_odds_ratio()


def heat_maps(study: Study, pairs: Pairs) -> dict[str, Any] | None:
    """Return the maps of ``plot.cooccurrence`` as rows of cells, or ``None`` for one label."""
    n_labels = len(study.names)
    if n_labels < 2:
        return None
    # The model's maps take every label's probability in every row.
    if study.has_graph and n_labels <= MAX_PAIRED:
        X, truth = study.first(_affordable_rows(study))
        found = dependence(
            as_target(truth.toarray()), study.estimator, X, _MAPPED_LABELS, _MOST_ROWS
        )
        columns = study.estimator.graph_.indices(found.labels).tolist()
    else:
        truth = study.truth[:, pairs.columns].toarray()
        found = dependence(as_target(truth), max_labels=_MAPPED_LABELS)
        columns = pairs.columns[np.array(found.labels)].tolist()

    maps: dict[str, tuple[Array, Array | None]] = {"observed": (found.observed, found.associated)}
    if found.expected is not None and found.residual is not None:
        maps |= {"expected": (found.expected, None), "residual": (found.residual, found.dependent)}
    limit = max(np.nanmax(np.abs(values), initial=0.1) for values, _ in maps.values())

    def cell(value: float, is_marked: bool) -> dict[str, Any] | None:
        return None if np.isnan(value) else {"value": value, "dot": is_marked}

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


def _affordable_rows(study: Study) -> int:
    """Go by an estimate, not by the clock, so that the same input gives the same maps."""
    posterior = study.estimator.posterior(study.first(1)[0])
    potentials = posterior.potentials
    if not (potentials.normalised or posterior.is_exact("marginals")):
        return _FEWEST_ROWS  # sampling a CRF costs far more than sampling a chain
    cost, exact = cheapest_exact(potentials, "marginals")
    n_rows = _NANOSECONDS / max(cost, 1) if exact else _SAMPLED_CELLS / potentials.n_labels
    return int(np.clip(n_rows, _FEWEST_ROWS, _MOST_ROWS))
