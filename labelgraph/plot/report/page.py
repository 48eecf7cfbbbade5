"""Gathering the sections of the report, and writing it."""

import os
from collections.abc import Iterable, Iterator, Mapping
from numbers import Integral
from pathlib import Path
from typing import Any

from sklearn.utils import check_scalar

from labelgraph._base.files import atomic_write, check_writable
from labelgraph._base.parallel.dask_backend import refuse_lazy
from labelgraph._base.rows import native
from labelgraph._base.types import Matrix
from labelgraph.evaluation.unwrap import hierarchy_of
from labelgraph.plot.report.document import render
from labelgraph.plot.report.sections.engines import engine_comparison
from labelgraph.plot.report.sections.errors import worst_errors
from labelgraph.plot.report.sections.labels import MAX_LISTED, Labels
from labelgraph.plot.report.sections.network import network
from labelgraph.plot.report.sections.pairs import Pairs, heat_maps
from labelgraph.plot.report.sections.provenance import data_summary, described_files, settings
from labelgraph.plot.report.sections.reasons import add_reasons
from labelgraph.plot.report.sections.summary import quality
from labelgraph.plot.report.study import study_of


def report(
    model: Any,
    X: Matrix,
    Y: Any,
    path: str | os.PathLike[str],
    *,
    title: str | None = None,
    k: int = 5,
    n_errors: int = 10,
    row_names: Iterable[Any] | None = None,
    engines: Any = None,
    max_rows: int | None = None,
    hierarchy: Any = None,
    show_texts: bool = False,
    files: Mapping[str, Any] | None = None,
    row_numbers: Iterable[int] | None = None,
    notes: str | Iterable[str] = (),
) -> Path:
    """Write one HTML page about a model and its labels, which works offline.

    It says how good the model is beside a baseline, where it is weak, and which errors to review,
    with their reasons. Each label's metrics, the label graph, co-occurrence, the settings and a
    comparison of engines follow. Without ``show_texts``, it holds no text, feature value or
    feature name.

    Parameters
    ----------
    model : fitted multi-label estimator
        It may be inside a pipeline or a parameter search. One from another library gets the
        sections that need no posterior.
    X : features of shape (n, d), or n texts
        Use rows that the model was not fitted on.
    Y : label sets in any form that ``fit`` takes
        NaN is unknown.
    path : str or path
    title : str, optional
    k : int, default=5
        How many sets to show for each error.
    n_errors : int, default=10
        How many wrong rows to show, those that the model is surest of first. With 0, the page says
        nothing of any single row.
    row_names : n values, optional
        Identifiers or texts to show with the errors. By default a row has only its number.
    engines : list, optional
        As in ``compare_engines``, or ``[]`` for none. By default all but the slowest.
    max_rows : int, optional
        A fixed sample of at most this many rows is predicted. The default falls from 10,000 to
        1,000 as the labels grow in number.
    hierarchy : mapping or directed graph, optional
        For the hierarchical metrics. By default it is the model's own, if it has one.
    show_texts : bool, default=False
        Show the texts or columns of those rows, and the words or columns behind each mistake.
    files : mapping, optional
        The files that the page is about, by role, as in ``{"Model": "model.lg", "Data":
        "test.csv"}``. The page has each one's name and digest, but not its folder.
    row_numbers : n integers, optional
        The rows' numbers, if they are a part of a file. By default they are 1 to n.
    notes : str or list of str, optional
        Sentences for the reader, below the heading.

    Returns
    -------
    Path

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from labelgraph import CRF, make_graph_classification
    >>> X, Y = make_graph_classification(200, graph=4, return_X_y=True)
    >>> model = CRF().fit(X[:100], Y[:100])
    >>> with TemporaryDirectory() as folder:
    ...     report(model, X[100:], Y[100:], f"{folder}/report.html", engines=["viterbi"]).name
    'report.html'
    """
    refuse_lazy(X=X, Y=Y)
    check_scalar(k, "k", Integral, min_val=1, max_val=100)
    check_scalar(n_errors, "n_errors", Integral, min_val=0)
    check_writable(path)
    X = native(X)
    study = study_of(model, X, Y, max_rows)
    n_rows = study.all_truth.shape[0]
    names, numbers = _per_row(n_rows, row_names=row_names, row_numbers=row_numbers)

    errors = worst_errors(study, n_errors, k)
    for row in errors["rows"]:
        row["name"] = None if names is None else str(names[row["position"]])
        row["number"] = row["position"] + 1 if numbers is None else numbers[row["position"]]
    add_reasons(errors["rows"], study, model, X, show_texts)
    labels, pairs = Labels(study), Pairs(study)
    weak, graph = labels.weaknesses(), network(study, pairs)
    listed = study.commonest[:MAX_LISTED].tolist()
    drawn = [node for node in graph["nodes"] if node < len(study.names)]
    named = {*listed, *drawn, *pairs.columns, *weak["weakest"], weak["costliest"]}
    model_name = type(study.estimator).__name__
    page = render(
        {
            "title": f"{model_name}: label report" if title is None else title,
            "notes": [notes] if isinstance(notes, str) else list(notes),
            "model_name": model_name,
            "has_graph": study.has_graph,
            "ran_out_of_budget": study.ran_out_of_budget,
            "show_texts": show_texts,
            "has_own_numbers": numbers is not None,
            "n_scored": len(study.rows),
            "names": study.names,
            "quality": quality(study, hierarchy_of(model) if hierarchy is None else hierarchy),
            "weak": weak,
            "errors": errors,
            "labels": labels.records(named),
            "listed": listed,
            "graph": graph,
            "n_paired": len(pairs.columns),
            "pairs": pairs.strongest(),
            "heat_maps": heat_maps(study, pairs),
            "files": described_files(files or {}),
            "data": data_summary(study),
            "settings": settings(study),
            "engines": engine_comparison(study, engines),
        }
    )
    with atomic_write(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")  # a text may have half an emoji
    return Path(path)


def _per_row(n_rows: int, **given: Iterable[Any] | None) -> Iterator[list[Any] | None]:
    for name, values in given.items():
        listed = None if values is None else list(values)
        if listed is not None and len(listed) != n_rows:
            raise ValueError(f"{name} has {len(listed)} values for {n_rows} rows.")
        yield listed
