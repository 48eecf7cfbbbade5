"""The data, the scores and each label's own figures."""

from typing import Any

import numpy as np

from labelgraph.evaluation import metrics
from labelgraph.evaluation.metrics.alignment import as_target
from labelgraph.labels.sets import UNKNOWN, distinct_sets
from labelgraph.plot.report.study import Study
from labelgraph.plot.text import short_names

_SCORES = {
    "Micro-F1": metrics.micro_f1,
    "Macro-F1": metrics.macro_f1,
    "F1 by row": metrics.samples_f1,
    "Subset accuracy": metrics.subset_accuracy,
    "Hamming loss": metrics.hamming_loss,
}


def data_summary(study: Study) -> dict[str, Any]:
    """Describe every row of Y. Figures about whole sets use the rows with no unknown cell."""
    on, unknown = study.all_truth == 1, study.all_truth == UNKNOWN
    facts = {"Rows": f"{len(on):,}", "Labels": f"{on.shape[1]:,}"}
    complete = on[~unknown.any(axis=1)]
    if len(complete):
        sizes = complete.sum(axis=1)
        facts["Labels per row"] = f"{sizes.mean():.2f}"
        facts["Distinct label sets"] = f"{len(distinct_sets(complete)[0]):,}"
        facts["Rows with no label"] = f"{(sizes == 0).sum():,}"
    facts["Labels in < 10 rows"] = f"{(on.sum(axis=0) < 10).sum():,}"
    if unknown.any():
        facts["Unknown cells"] = f"{unknown.sum():,}"
    return {"facts": facts, "n_rows": len(on), "n_complete": len(complete)}


def scores(study: Study, hierarchy: Any) -> dict[str, float]:
    """Return the headline metrics of the scored rows."""
    truth = as_target(study.truth)
    found = {title: metric(truth, study.predicted) for title, metric in _SCORES.items()}
    if hierarchy is not None:
        named = as_target(study.truth, study.labels)
        for name, metric in metrics.HIERARCHICAL_METRICS.items():
            title = name.capitalize().replace("_", " ").replace("f1", "F1")
            found[title] = metric(named, study.predicted, hierarchy)
    return found


def label_records(study: Study) -> list[dict[str, Any]]:
    """Return each label's frequency and metrics, with ``None`` for any 0/0."""
    table = metrics.label_table(as_target(study.truth), study.predicted)
    counts, known = (study.all_truth == 1).sum(axis=0), (study.all_truth != UNKNOWN).sum(axis=0)
    table = table.assign(
        name=study.names,
        short=short_names(study.names),
        rows=counts,
        frequency=counts / np.where(known, known, np.nan),
        precision=table["precision"].where(table["TP"] + table["FP"] > 0),
        recall=table["recall"].where(table["support"] > 0),
        f1=table["f1"].where(table["support"] + table["FP"] > 0),
    ).round(6)
    return table.astype(object).where(table.notna(), None).to_dict("records")
