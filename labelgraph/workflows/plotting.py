"""Figures of a saved model, as files."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes

from labelgraph import plot
from labelgraph._base.files import atomic_write
from labelgraph.evaluation.models.comparison import Comparison
from labelgraph.explanation.explain import explain_row
from labelgraph.plot.figures.explain import draw_explanation
from labelgraph.workflows.explaining import row_of_file
from labelgraph.workflows.inspecting import Summary
from labelgraph.workflows.saved_model import FileModel

PICTURES = (".png", ".svg", ".pdf")


def check_picture(output: Path) -> None:
    """Refuse a name that is not a picture's."""
    if output.suffix.lower() not in PICTURES:
        raise ValueError(f"Cannot write {output}: end it in {', '.join(PICTURES)}.")


def write_figure(draw: Callable[[], Axes], output: Path) -> None:
    """Draw a figure and write it."""
    from matplotlib import pyplot

    check_picture(output)
    with atomic_write(output) as draft:
        figure: Any = draw().figure
        figure.savefig(draft, dpi=150)
        pyplot.close(figure)


def plot_file(
    saved: FileModel,
    figure: str,
    output: Path,
    path: Path | None,
    reading: dict[str, Any],
    row: int = 1,
) -> Summary:
    """Write one figure. All but "graph" need a data file; "explain" shows one row, from 1."""
    model = saved.estimator

    def draw() -> Axes:
        if figure == "graph":
            return plot.graph(model)
        if path is None:
            raise ValueError(f"The figure {figure!r} needs a data file after the model.")
        if figure == "explain":
            chosen = row_of_file(saved, path, reading, row)[0]
            return draw_explanation(chosen, explain_row(chosen, None, None, None))
        data = saved.read_labelled(path, reading)
        X, Y = saved.features(data.X), _truth(saved, data)
        if figure == "cooccurrence":
            return plot.cooccurrence(Y, model, X)
        if figure == "acceptance":
            return plot.acceptance(model, X, Y, unseen=data.unseen_rows)
        return getattr(plot, figure)(model, X, Y)

    write_figure(draw, output)
    return {"figure": figure, "output": str(output)}


def plot_comparison(result: Any, output: Path, by_effort: bool = False) -> None:
    """Draw the result of ``compare_engines`` or of ``compare_models``."""
    if isinstance(result, Comparison):
        write_figure(lambda: plot.models(result), output)
    elif by_effort and result["effort"].notna().any():
        write_figure(lambda: plot.engines(result, against="effort"), output)
    else:
        write_figure(lambda: plot.engines(result), output)


def _truth(saved: FileModel, data: Any) -> Any:
    return data.Y_frame.set_axis(list(saved.estimator.label_names_), axis=1)
