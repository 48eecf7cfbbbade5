"""From a data file to a list of its suspect rows, in which a reviewer can work."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from labelgraph.io.labels.tag_sets import joiner
from labelgraph.io.labels.taxonomy import completed
from labelgraph.io.tables.row_columns import fit_keywords, with_row_columns
from labelgraph.io.write import keeps_lists, write_table, writer_for
from labelgraph.review.wrong_tags.label_issues import find_label_issues
from labelgraph.workflows.carried import Carried
from labelgraph.workflows.fitting import constrained_model
from labelgraph.workflows.inspecting import Summary, read_for_fitting, summarise_data

#: How many of the most suspect rows the summary has.
N_SHOWN = 10


def audit_file(
    path: Path,
    reading: dict[str, Any],
    carried: Carried,
    method: str | None = None,
    *,
    constraints: Path | None = None,
    groups: str | None = None,
    on_read: Callable[[Summary], None] | None = None,
    random_state: int = 0,
    **settings: Any,
) -> Summary:
    """Rank a file's rows by how suspect their tags are, and write them to ``carried.output``."""
    output = carried.output
    if output:
        writer_for(output)
    data = read_for_fitting([path], with_row_columns(reading, groups) | carried.reading)
    data = replace(data, Y=completed(data.Y, data.label_names, data.hierarchy))
    model, _ = constrained_model(method, data, constraints, random_state=random_state, **settings)
    summary = summarise_data(data)
    if on_read:
        on_read(summary)
    numbers = fit_keywords(data).get("groups")
    issues = find_label_issues(
        data.X, data.Y_frame, model, groups=numbers, random_state=random_state
    )
    results = _for_reviewers(issues, numbered=bool(data.ids.shape[1]))
    shown = Carried(carried.names).around(results[:N_SHOWN], data)
    if output:
        if not keeps_lists(output):
            spell = joiner(data.label_names)
            results = results.assign(
                **{c: results[c].map(spell) for c in ("given", "add", "remove")}
            )
        write_table([carried.around(results, data)], output)
    return summary | {
        "wrong_rows": issues.attrs["n_wrong"],
        "slip_rates": issues.attrs["slip_rates"],
        "conflicting_copies": int(issues["conflicts_with"].notna().sum()),
        "most_suspect": shown.drop(columns="apply"),
        "texts": list(shown)[list(shown).index("conflicts_with") + 1 :],
        "output": output and str(output),
    }


def _for_reviewers(issues: pd.DataFrame, numbered: bool) -> pd.DataFrame:
    """Count the rows from 1, and add the column in which a reviewer accepts a correction."""
    results = issues.set_index(issues["row"].to_numpy())
    results[["row", "conflicts_with"]] += 1
    results["score"] = np.round(results["score"], 4)
    results.insert(len(results.columns) - 1, "apply", "")
    return results if numbered else results.drop(columns="row")  # it then stands for the id
