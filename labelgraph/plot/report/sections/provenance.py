"""What the page was made from: the files, the rows, and the settings behind the predictions."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from labelgraph.decisions import Threshold, TopLabels
from labelgraph.decisions.dispatch import OWN_RULES
from labelgraph.inference import EngineError
from labelgraph.labels.sets import UNKNOWN
from labelgraph.persistence.archive import is_model_file, model_info
from labelgraph.plot.report.sections.errors import without_approximation_warnings
from labelgraph.plot.report.study import Study
from labelgraph.plot.text import clipped
from labelgraph.potentials.constraints import Constraint
from labelgraph.review.guarantee import guarantees_of

_MOST_CONSTRAINTS, _LONGEST, _DIGEST_LENGTH = 20, 200, 12
_TRIED_ROWS = 200
_RULES = {
    "map": "the most probable whole set, which needs no threshold",
    "marginal": "each label whose probability is above 0.5",
    "f1_samples": "the set with the best expected F1, which needs no fixed threshold",
    "own": "the set that the method itself chooses",
    "vote": "the vote of the model’s parts",
}


def described_files(files: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Return each file's name without its folder, and a digest that tells its versions apart."""
    return {role: _described(Path(path)) for role, path in files.items()}


def _described(path: Path) -> dict[str, Any]:
    if not path.is_file():  # such as a pipe, which cannot be read again
        return {"name": path.name}
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()[:_DIGEST_LENGTH]
    metadata = model_info(path)["metadata"] if is_model_file(path) else {}
    return {"name": path.name, "digest": digest, "fitted_on": metadata.get("training_files")}


def data_summary(study: Study) -> dict[str, Any]:
    """Describe every row of Y. Figures about whole sets use the rows with no unknown cell."""
    truth = study.all_truth
    (n_rows, n_labels), n_unknown = truth.shape, (truth == UNKNOWN).sum(axis=1)
    facts = {"Rows": f"{n_rows:,}", "Labels": f"{n_labels:,}"}
    complete = truth[np.flatnonzero(n_unknown == 0)]
    if complete.shape[0]:
        sizes = np.diff(complete.indptr)
        # Two different sets have the same sum of random 64-bit keys about once in 2⁶⁴.
        keys = np.random.default_rng(0).integers(2**64, size=n_labels, dtype=np.uint64)
        facts["Labels per row"] = f"{sizes.mean():.2f}"
        facts["Distinct label sets"] = f"{len(np.unique(complete.astype(np.uint64) @ keys)):,}"
        facts["Rows with no label"] = f"{(sizes == 0).sum():,}"
    facts["Labels in < 10 rows"] = f"{(study.counts < 10).sum():,}"
    if n_unknown.any():
        facts["Unknown cells"] = f"{n_unknown.sum():,}"
    return {"facts": facts, "n_rows": n_rows, "n_complete": complete.shape[0]}


def settings(study: Study) -> dict[str, Any] | None:
    """Return what decides the predictions besides the fit, for an estimator of this package."""
    if not study.has_graph:
        return None
    model = study.estimator
    given = model.constraints or ()
    constraints = [given] if isinstance(given, Constraint) else list(given)
    return {
        "decision": _name_of(model.decision),
        "meaning": _meaning(study),
        "engine": getattr(model.engine, "name", model.engine),
        "encoder": _without_folders(getattr(model, "encoder_name_", None) or ""),
        "constraints": [clipped(repr(each), _LONGEST) for each in constraints[:_MOST_CONSTRAINTS]],
        "n_constraints": len(constraints),
        "guarantees": [
            {"kind": kind, "guarantee": each, "objection": each.objection()}
            for kind, each in guarantees_of(model).items()
        ],
    }


def _name_of(decision: Any) -> str:
    """Name a decision rule. The repr of a user's object could hold anything."""
    if isinstance(decision, str):
        return decision
    return getattr(decision, "__name__", type(decision).__name__)


def _meaning(study: Study) -> str:
    model, rule = study.estimator, study.estimator.decision
    if isinstance(rule, TopLabels):
        return f"the {rule.k} likeliest labels" if rule.k > 1 else "the likeliest label"
    if isinstance(rule, Threshold):
        return _above(rule.by_label(model.graph_))
    if not isinstance(rule, str):
        return "a function that was given to the model"
    if rule not in _RULES:
        return _above(model._reference_.thresholds[rule])
    if rule not in OWN_RULES:
        return _RULES[rule]
    if (threshold := getattr(model, "threshold", None)) is not None:
        return f"{_RULES[rule]}, with the threshold {threshold!r}"
    # A wrapped classifier does not say how it decides, so the plain rules are tried.
    X, _ = study.first(_TRIED_ROWS)
    own = study.predicted[:_TRIED_ROWS]
    for plain in "marginal", "map":
        with suppress(EngineError), without_approximation_warnings():
            if not (model.predict_sparse(X, decision=plain) != own).nnz:
                return f"{_RULES[rule]} (in {own.shape[0]} sampled rows, {_RULES[plain]})"
    return _RULES[rule]


def _above(thresholds: Any) -> str:
    low, high = np.min(thresholds), np.max(thresholds)
    if low == high:
        return f"each label whose probability is above {low:.3g}"
    return f"each label whose probability is above its own threshold, from {low:.3g} to {high:.3g}"


def _without_folders(encoder: str) -> str:
    """Keep the last part of a name, since "owner/model" cannot be told from a private folder."""
    return PureWindowsPath(encoder).name  # it splits at both kinds of slash
