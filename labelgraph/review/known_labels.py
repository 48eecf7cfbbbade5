"""Which labels are known before predicting. They move the scores on which a guarantee rests."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from labelgraph.graph import LabelGraph
from labelgraph.labels.sets import UNKNOWN
from labelgraph.potentials.evidence import read_evidence
from labelgraph.review.predictions import count_rows

#: ``n_rows``; (L,) counts of those in which a label is ``known``; and (L,) ``fixed`` values.
Tally = dict[str, Any]
#: A label of one source is known on one side alone with at most this probability.
FALSE_ALARMS = 1e-6


def tally(evidence: Any, graph: LabelGraph) -> Tally:
    """Count the known labels in evidence as ``predict`` takes it, or in an iterator of blocks."""
    n_rows, known, fixed = 0, np.zeros(graph.n_labels, int), np.full(graph.n_labels, UNKNOWN)
    if evidence is None or isinstance(evidence, Mapping):
        columns, values = read_evidence(evidence or {}, graph, 1)
        fixed[columns] = values[0]
        return {"n_rows": 1, "known": (fixed != UNKNOWN).astype(int), "fixed": fixed}
    for block in evidence if isinstance(evidence, Iterator) else [evidence]:
        columns, values = read_evidence(block, graph, count_rows(block))
        n_rows += len(values)
        known[columns] += (values != UNKNOWN).sum(axis=0)
    return {"n_rows": n_rows, "known": known, "fixed": fixed}


def are_alike(then: Tally, now: Tally) -> bool:
    """Whether the known labels of new rows can have come about as those in calibration did."""
    if not now["n_rows"]:
        return True
    always = then["known"] == then["n_rows"]
    if (then["fixed"] != now["fixed"]).any() or (now["known"][always] < now["n_rows"]).any():
        return False
    if (always | (then["known"] == 0)).all():
        return not now["known"][~always].any()
    # Where the rows differ in what is known, a label that seldom is may be missed on either side.
    total = then["n_rows"] + now["n_rows"]
    return all(
        one["known"][other["known"] == 0].max(initial=0) * math.log(one["n_rows"] / total)
        > math.log(FALSE_ALARMS)
        for one, other in ((then, now), (now, then))
    )
