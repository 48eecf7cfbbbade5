"""Gathering the sections of the report, and writing it."""

import os
from collections.abc import Iterable
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils import check_scalar

from labelgraph._base.files import atomic_write, check_writable
from labelgraph._base.parallel.dask_backend import refuse_lazy
from labelgraph._base.types import Matrix
from labelgraph.evaluation.unwrap import hierarchy_of
from labelgraph.plot.report.document import render
from labelgraph.plot.report.sections.engines import engine_comparison
from labelgraph.plot.report.sections.errors import worst_errors
from labelgraph.plot.report.sections.network import network
from labelgraph.plot.report.sections.pairs import Pairs, heat_maps
from labelgraph.plot.report.sections.summary import data_summary, label_records, scores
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
) -> Path:
    """Write one HTML page about a model and its labels, which works offline.

    It has a summary of the data, the label graph to explore, each label's metrics, co-occurrence,
    a comparison of engines, and the worst errors with their best sets. It holds no feature value.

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
        How many rows to show; with 0, the page says nothing of any single row.
    row_names : n values, optional
        Identifiers or texts to show with the errors. By default a row has only its position.
    engines : list, optional
        As in ``compare_engines``, or ``[]`` for none. By default all but the slowest.
    max_rows : int, optional
        A fixed sample of at most this many rows is predicted. The default falls from 10,000 to
        1,000 as the labels grow in number.
    hierarchy : mapping or directed graph, optional
        For the hierarchical metrics. By default it is the model's own, if it has one.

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
    study = study_of(model, X, Y, max_rows)
    names = None if row_names is None else list(row_names)
    if names is not None and len(names) != len(study.all_truth):
        raise ValueError(f"row_names has {len(names)} values for {len(study.all_truth)} rows.")

    pairs, labels = Pairs(study.all_truth), label_records(study)
    model_name = type(study.estimator).__name__
    page = render(
        {
            "title": f"{model_name}: label report" if title is None else title,
            "model_name": model_name,
            "has_graph": study.has_graph,
            "settings": study.settings,
            "ran_out_of_budget": study.ran_out_of_budget,
            "n_scored": len(study.rows),
            "data": data_summary(study),
            "scores": scores(study, hierarchy_of(model) if hierarchy is None else hierarchy),
            "labels": labels,
            "common_first": np.argsort([-label["rows"] for label in labels], kind="stable"),
            "graph": network(study, pairs),
            "pairs": pairs.strongest(),
            "heat_maps": heat_maps(study),
            "engines": engine_comparison(study, engines),
            "errors": worst_errors(study, n_errors, k, names),
        }
    )
    with atomic_write(path) as draft:
        draft.write_text(page, encoding="utf-8")
    return Path(path)
