"""The comparison of inference engines, and which of them to use."""

from typing import Any

from labelgraph.evaluation.engines.compare import compare_engines
from labelgraph.evaluation.engines.entries import entries
from labelgraph.inference import ENGINES
from labelgraph.plot.report.study import Study

#: Past these numbers of labels an engine must be named: one row, which cannot be interrupted,
#: may take it seconds.
_MOST_LABELS = {"ilp": 0, "pgmpy": 0, "gibbs": 250}
_ROWS, _SECONDS = 64, 0.05
#: So short a trial shows an engine to be faster only if it saves this factor and these seconds.
_WORTH_A_CHANGE, _LEAST_SAVING = 3.0, 1e-4
#: Errors that differ by less, in nats or in probability, count as equal.
_SAME_ERROR = 1e-3

Record = dict[str, Any]


def engine_comparison(study: Study, engines: Any) -> dict[str, Any] | None:
    """Return the engines that ran, fastest first, those that do not apply, and a recommendation."""
    if not study.has_graph or (isinstance(engines, list | tuple) and not engines):
        return None
    left_out, own = [], study.estimator.engine
    if engines is None:
        left_out = [name for name, most in _MOST_LABELS.items() if len(study.names) > most]
        left_out = [name for name in left_out if name != getattr(own, "name", own)]
        names = ["auto", *(name for name in ENGINES if name not in left_out)]
        engines = [own, *(name for name in names if name != getattr(own, "name", own))]
    X, _ = study.first(_ROWS)
    table = compare_engines(study.estimator, X, engines=engines, max_seconds=_SECONDS)
    table = table.sort_values("seconds_per_row", kind="stable").reset_index()
    records = table.astype(object).where(table.notna(), None).to_dict("records")
    ran = [record for record in records if record["exact"] is not None]
    (own_name,) = entries([own], None)
    needs_best_set = study.estimator.decision in ("map", "own", "vote")
    return {
        "ran": ran,
        "refused": [record for record in records if record["exact"] is None],
        "left_out": left_out,
        "n_rows": min(_ROWS, len(study.rows)),
        "advice": recommendation(ran, own_name, "map" if needs_best_set else "marginal"),
    }


def recommendation(ran: list[Record], own: str, query: str) -> dict[str, Any] | None:
    """Choose an engine for a query: by its error first, and then by its time.

    The model's own engine stays unless another is clearly better. An exact engine is never given
    up for an approximate one, which may go wrong on other rows.
    """

    def seconds(record: Record) -> float:
        return record[f"{query}_seconds_per_row"]

    def error(record: Record) -> float | None:
        if record["exact"]:
            return 0.0
        if query == "map":
            return record.get("best_found_loss", record["log_prob_loss"])
        return record["marginal_error"]

    able = {record["engine"]: record for record in ran if seconds(record) is not None}
    if not able:
        return None
    # An engine that does not answer the query leaves it to "auto".
    current = able.get(own, able.get("auto") if own in {r["engine"] for r in ran} else None)
    errors = {name: size for name, record in able.items() if (size := error(record)) is not None}
    if not errors:
        return {"query": query, "reason": "unjudged"}
    best = [able[name] for name in errors if errors[name] <= min(errors.values()) + _SAME_ERROR]
    best = [record for record in best if record["exact"]] or best
    fastest = min(best, key=seconds)
    worth = max(_WORTH_A_CHANGE * seconds(fastest), seconds(fastest) + _LEAST_SAVING)
    as_good = [record for record in best if seconds(record) < worth]
    chosen = next((each for each in (current, able.get("auto")) if each in as_good), fastest)
    if chosen is current or current is None:
        reason = "best" if current is None else "keep"
    else:
        reason = "faster" if current in best else "closer"
    return {
        "query": query,
        "reason": reason,
        "chosen": chosen | {"seconds": seconds(chosen), "by": chosen[f"{query}_engine"]},
        "current": current and current | {"seconds": seconds(current)},
    }
