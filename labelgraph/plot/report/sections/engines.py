"""The comparison of inference engines."""

from typing import Any

from labelgraph.evaluation.engines.compare import compare_engines
from labelgraph.inference import ENGINES
from labelgraph.plot.report.study import Study

#: Past these numbers of labels an engine must be named: one row, which cannot be interrupted,
#: may take it seconds.
_MOST_LABELS = {"ilp": 0, "pgmpy": 0, "gibbs": 250}
_ROWS, _SECONDS = 64, 0.05


def engine_comparison(study: Study, engines: Any) -> dict[str, Any] | None:
    """Return the engines that ran, fastest first, and those that do not apply."""
    if not study.has_graph or (isinstance(engines, list | tuple) and not engines):
        return None
    left_out = []
    if engines is None:
        left_out = [name for name, most in _MOST_LABELS.items() if len(study.names) > most]
        engines = ["auto", *(name for name in ENGINES if name not in left_out)]
    X, _ = study.first(_ROWS)
    table = compare_engines(study.estimator, X, engines=engines, max_seconds=_SECONDS)
    table = table.sort_values("seconds_per_row", kind="stable").reset_index()
    records = table.astype(object).where(table.notna(), None).to_dict("records")
    return {
        "ran": [record for record in records if record["exact"] is not None],
        "refused": [record for record in records if record["exact"] is None],
        "left_out": left_out,
        "n_rows": min(_ROWS, len(study.rows)),
    }
