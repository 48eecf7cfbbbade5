"""Scoring a saved model on a file, and comparing methods or engines on one."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from labelgraph._base.types import Matrix
from labelgraph.evaluation.engines.compare import compare_engines
from labelgraph.evaluation.metrics import (
    SET_METRICS,
    USUAL_AT_K,
    evaluate,
    label_table,
    metric_names,
)
from labelgraph.evaluation.metrics.alignment import unseen_columns
from labelgraph.evaluation.metrics.constant import constant_scores
from labelgraph.evaluation.models.compare import DEFAULT_METRICS, compare_models
from labelgraph.evaluation.models.comparison import Comparison
from labelgraph.evaluation.seen_rows import trained_on
from labelgraph.interop import read_uai
from labelgraph.io.dataset import Dataset
from labelgraph.io.read import read_dataset
from labelgraph.io.tables.row_columns import fit_keywords, with_row_columns
from labelgraph.labels.matrix import as_sparse_labels, is_large, sparse_labels
from labelgraph.labels.sets import UNKNOWN, set_keys
from labelgraph.workflows.inspecting import Summary, read_for_fitting
from labelgraph.workflows.model_spec import DEFAULT_METHOD, build_model, parse, takes_encoder
from labelgraph.workflows.saved_model import FileModel

DEFAULT_METHODS = ("BinaryRelevance", "ProbabilisticClassifierChain", "CRF", DEFAULT_METHOD)
#: With fewer labels, the five likeliest are most of them, and say little about a model.
_ENOUGH_TO_RANK = 10
#: With more labels, the chain among the default methods refuses, as the CRF mostly does.
_MOST_FOR_OTHERS = 5000


def evaluate_file(
    saved: FileModel, path: Path, reading: dict[str, Any], metrics: Sequence[str] | None = None
) -> Summary:
    """Return a model's metrics on a labelled file, and a table with a row for each label."""
    data = saved.read_labelled(path, reading)
    X = saved.features(data.X)
    predicted, (n_rows, n_labels) = saved.estimator.predict_sparse(X), data.Y.shape
    if not metrics:
        has_many = saved.estimator.has_shortlist or is_large(n_rows, n_labels)
        usual = metric_names("all", saved.hierarchy is not None, has_many)
        metrics = [*usual, *(USUAL_AT_K if n_labels >= _ENOUGH_TO_RANK else ())]
    given = {"Y_pred": predicted, "hierarchy": saved.hierarchy, "n_unseen": data.n_unseen}
    scores = evaluate(saved.estimator, X, data.Y, metrics, **given)
    answers = {name: a for name, a in saved.estimator.constant_answers().items() if name in scores}
    truth = as_sparse_labels(data.Y, allow_missing=True)[0]
    labels = label_table(data.Y, predicted).set_axis(pd.Index(data.label_names, name="label"))
    seen = trained_on(saved.estimator, X, data.Y)
    if seen and seen.is_leak:
        warnings.warn(
            f"{seen}, so the scores are too good. Evaluate on rows that the model has not seen.",
            stacklevel=2,
        )
    return {
        "rows": X.shape[0],
        "metrics": scores,
        "constant": constant_scores(truth, answers),
        "unseen_sets": _share_unseen(truth, saved.estimator.label_sets_),
        "trained_on": seen and seen._asdict(),
        "labels": labels,
        "unseen_tags": data.unseen_tags,
        "with_unseen_tags": _with_unseen_tags(data, predicted),
    }


def _with_unseen_tags(data: Dataset, predicted: Matrix) -> Summary | None:
    """Return two scores with the true tags that the model lacks counted as missed."""
    if data.n_unseen is None or not data.n_unseen.any():
        return None
    unseen = unseen_columns(data.n_unseen, data.Y.shape[0])
    truth = sparse.hstack([sparse_labels(data.Y), unseen], format="csr")
    sets = sparse.hstack([predicted, sparse.csr_array(unseen.shape)], format="csr")
    scores = {name: SET_METRICS[name](truth, sets) for name in ("micro_f1", "subset_accuracy")}
    return {"n_unseen": unseen.nnz, "n_true": (truth == 1).nnz} | scores


def _share_unseen(truth: Matrix, seen: Matrix) -> float | None:
    """Return the share of the fully labelled rows whose set is none of (S, L) sets."""
    keys = set_keys(truth)[(truth == UNKNOWN).sum(axis=1) == 0]
    return float(np.mean(~np.isin(keys, set_keys(sparse_labels(seen))))) if len(keys) else None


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
    has_many = is_large(*data.Y.shape) or data.Y.shape[1] > _MOST_FOR_OTHERS
    if has_many and not methods:  # the others have a cell for each row and label
        methods = [DEFAULT_METHOD, f"{DEFAULT_METHOD}(graph=independent)"]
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
        metrics=metrics or [*usual, *["precision_at_1", "ndcg_at_5"] * has_many],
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
