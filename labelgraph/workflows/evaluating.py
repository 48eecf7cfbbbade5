"""Scoring a saved model on a file, and comparing methods or engines on one."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from labelgraph._base.types import Array
from labelgraph.evaluation.engines.compare import compare_engines
from labelgraph.evaluation.metrics import evaluate, label_table
from labelgraph.evaluation.metrics.alignment import read_truth
from labelgraph.evaluation.metrics.constant import constant_scores
from labelgraph.evaluation.models.compare import DEFAULT_METRICS, compare_models
from labelgraph.evaluation.models.comparison import Comparison
from labelgraph.evaluation.seen_rows import trained_on
from labelgraph.interop import read_uai
from labelgraph.io.read import read_dataset
from labelgraph.io.tables.row_columns import fit_keywords, with_row_columns
from labelgraph.labels.matrix import as_sparse_labels
from labelgraph.labels.sets import UNKNOWN, set_keys
from labelgraph.workflows.inspecting import Summary, read_for_fitting
from labelgraph.workflows.model_spec import DEFAULT_METHOD, build_model, parse, takes_encoder
from labelgraph.workflows.saved_model import FileModel

DEFAULT_METHODS = ("BinaryRelevance", "ProbabilisticClassifierChain", "CRF", DEFAULT_METHOD)


def evaluate_file(
    saved: FileModel, path: Path, reading: dict[str, Any], metrics: Sequence[str] | None = None
) -> Summary:
    """Return a model's metrics on a labelled file, and a table with a row for each label."""
    data = saved.read_labelled(path, reading)
    X = saved.features(data.X)
    predicted = saved.estimator.predict(X)
    scores = evaluate(
        saved.estimator, X, data.Y, metrics or "all", Y_pred=predicted, hierarchy=saved.hierarchy
    )
    answers = {name: a for name, a in saved.estimator.constant_answers().items() if name in scores}
    constant = constant_scores(as_sparse_labels(data.Y, allow_missing=True)[0], answers)
    seen = trained_on(saved.estimator, X, data.Y)
    if seen and seen.is_leak:
        warnings.warn(
            f"{seen}, so the scores are too good. Evaluate on rows that the model has not seen.",
            stacklevel=2,
        )
    return {
        "rows": X.shape[0],
        "metrics": scores,
        "constant": constant,
        "unseen_sets": _share_unseen(read_truth(data.Y)[0], saved.estimator.label_sets_),
        "trained_on": seen and seen._asdict(),
        "labels": label_table(data.Y_frame, predicted),
        "unseen_tags": data.unseen_tags,
    }


def _share_unseen(Y: Array, seen: Array) -> float | None:
    """Return the share of the fully labelled rows whose set is none of (S, L) sets."""
    complete = Y[(Y != UNKNOWN).all(axis=1)]
    return float(np.mean(~np.isin(set_keys(complete), set_keys(seen)))) if len(complete) else None


def compare_methods_on_file(
    path: Path,
    reading: dict[str, Any],
    methods: Sequence[str] | None = None,
    *,
    folds: int = 5,
    metrics: Sequence[str] | None = None,
    groups: str | None = None,
    encoder: str | None = None,
    **running: Any,
) -> Comparison:
    """Cross-validate methods on the same folds. ``running`` goes to ``compare_models``.

    ``groups`` names a column. The rows of one group stay in one fold. The ``encoder`` goes to the
    methods that take one.
    """
    data = read_for_fitting([path], with_row_columns(reading, groups))
    if "sample_weight" in (keywords := fit_keywords(data)):
        raise ValueError("Methods are compared without weights; give that column the kind ignored.")
    methods = methods or DEFAULT_METHODS
    takers = list(filter(takes_encoder, methods)) or methods  # if none does, that is an error
    models = {m: build_model(m, data, encoder=encoder if m in takers else None) for m in methods}
    running["groups"] = keywords.get("groups")
    usual = [*DEFAULT_METRICS, "hierarchical_f1"] if data.hierarchy else DEFAULT_METRICS
    comparison = compare_models(
        models,
        data.X,
        data.Y_frame,
        folds,
        metrics=metrics or usual,
        hierarchy=data.hierarchy,
        **running,
    )
    if len(comparison.failures) == len(comparison.folds):
        raise ValueError(f"Every fit failed; the first with {comparison.failures['error'].iloc[0]}")
    return comparison


def compare_engines_on_file(
    saved: FileModel,
    path: Path,
    reading: dict[str, Any],
    engines: Sequence[str] | None = None,
    **running: Any,
) -> pd.DataFrame:
    """Compare engines on a file's rows, and score their sets if it has all their labels."""
    data = saved.aligned(read_dataset(path, like=saved.schema, **reading))
    is_labelled = data.Y is not None and data.Y.dtype.kind != "f"
    return compare_engines(
        saved.estimator,
        saved.features(data.X),
        data.Y if is_labelled else None,
        _engines(engines),
        **running,
    )


def compare_engines_on_uai(
    path: Path, evidence: Path | None, engines: Sequence[str] | None = None, **running: Any
) -> Summary:
    """Compare engines on a UAI model, given the evidence that is named or else lies beside it."""
    beside = Path(f"{path}.evid"), path.with_suffix(".evid")
    evidence = evidence or next(filter(Path.is_file, beside), None)
    potentials = read_uai(path, evidence=evidence)
    return {
        "variables": potentials.n_labels,
        "evidence": evidence and str(evidence),
        "samples": potentials.n_rows,
        "observed": int((potentials.known_labels() != UNKNOWN).any(axis=0).sum()),
        "engines": compare_engines(potentials, engines=_engines(engines), **running),
    }


def _engines(texts: Sequence[str] | None) -> dict[str, Any] | None:
    return {text: parse(text) for text in texts} if texts else None
