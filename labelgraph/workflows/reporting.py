"""The HTML report of a saved model on a file."""

from pathlib import Path
from typing import Any

from labelgraph.io.labels.joining import label_file
from labelgraph.plot.report import report
from labelgraph.workflows.inspecting import Summary
from labelgraph.workflows.saved_model import FileModel


def report_file(
    saved: FileModel,
    path: Path,
    output: Path,
    reading: dict[str, Any],
    constraints: Path | None = None,
    **options: Any,
) -> Summary:
    """Write the report of a model on a labelled file, whose rows keep their numbers and ids.

    ``constraints`` is the file that the model was opened with. ``options`` go to ``report``.
    """
    if output.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"Cannot write {output}: end it in .html.")
    data, groups = saved.read_unseen(path, reading)
    second, _ = label_file(reading.get("labels"), path)
    files = {"Model": saved.path, "Data": path, "Labels": second, "Constraints": constraints}
    notes = []
    if groups is not None:
        notes.append("These are the rows of the training file that were held out of the fit.")
    if data.unseen_rows is not None and (n_rows := data.unseen_rows.sum()):
        notes.append(
            f"Tags that the model does not know, which occur in {n_rows:,} of these rows, are left "
            "out of the scores and of the truth below."
        )
    report(
        saved.model,
        data.X,
        data.Y_frame.set_axis(list(saved.estimator.label_names_), axis=1),
        output,
        row_names=data.ids.iloc[:, 0] if data.ids.shape[1] else None,
        row_numbers=None if groups is None else saved.held_out_rows + 1,
        files={role: file for role, file in files.items() if file},
        notes=notes,
        hierarchy=saved.hierarchy,
        **options,
    )
    return {"rows": data.X.shape[0], "output": str(output)}
