"""The comparison of inference engines."""

from typing import Any

from labelgraph.evaluation.engines import compare_engines
from labelgraph.inference import ENGINES
from labelgraph.plot.report.study import Study

#: These call a general solver once a row, and a row cannot be interrupted.
_ONLY_IF_NAMED = ("ilp", "pgmpy")
_ROWS, _SECONDS = 64, 0.05


def engine_comparison(study: Study, engines: Any) -> dict[str, Any] | None:
    """Return the engines that ran, fastest first, and those that do not apply."""
    if not study.has_graph or (isinstance(engines, list | tuple) and not engines):
        return None
    left_out = _ONLY_IF_NAMED if engines is None else ()
    if engines is None:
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
