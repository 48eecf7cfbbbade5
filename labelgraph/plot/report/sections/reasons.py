"""Why the model made each mistake, and what the row holds.

This is the only part of the report that reads a text, a feature value or a feature's name. None
of them leaves it unless ``show_texts`` is set.
"""

from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from labelgraph._base.types import Matrix
from labelgraph.evaluation.unwrap import has_scores, unwrapped
from labelgraph.explanation.explain import OTHER_LABELS, explain
from labelgraph.explanation.scores import marginal_log_odds
from labelgraph.explanation.words import Words
from labelgraph.plot.report.sections.errors import without_approximation_warnings
from labelgraph.plot.report.study import Study
from labelgraph.plot.text import clipped
from labelgraph.splits.inputs import take

#: Reasons are given for this many rows, since each takes up to a second.
MAX_EXPLAINED = 25
_MOST_MISTAKES, _MOST_REASONS, _LEAST_CONTRIBUTION = 4, 5, 0.05
_MOST_TEXTS, _LONGEST_TEXT, _MOST_VALUES, _LONGEST_VALUE = 4, 2000, 12, 60
#: The kinds of line in ``explain``'s table that tell nothing about the row's features.
_PUBLIC = "label", "constraint"


def add_reasons(
    rows: list[dict[str, Any]], study: Study, model: Any, X: Matrix, show_texts: bool
) -> None:
    """Give each wrong row its ``mistakes`` with their reasons, and if asked its contents."""
    for at, row in enumerate(rows):
        x, words = take(X, np.array([row["position"]])), set()
        if at < MAX_EXPLAINED and has_scores(model):
            try:
                with without_approximation_warnings():
                    row["mistakes"] = _mistakes(row["predicted"], study, model, x, show_texts)
            except Exception as error:  # a user's own step may refuse a row with parts taken out
                row["failure"] = f"{type(error).__name__}: {error}" if show_texts else ""
            reasons = (each for mistake in row.get("mistakes", ()) for each in mistake["reasons"])
            words = {each["feature"] for each in reasons if each["kind"] == "word"}
        if show_texts:
            row |= _contents(x, words)


def _mistakes(
    predicted: dict[str, Any], study: Study, model: Any, x: Matrix, show_texts: bool
) -> list[dict[str, Any]]:
    """Explain the wrong labels that the model was surest of."""
    x = x if hasattr(x, "shape") else np.array(x, object if isinstance(x[0], str) else None)
    extra = [label for verdict, label in predicted["labels"] if verdict == "extra"]
    verdicts = dict.fromkeys(extra, "extra") | dict.fromkeys(predicted["missed"], "missed")
    columns, unlisted = np.array(list(verdicts)), []
    if study.has_shortlist:  # the features did not move a label that was never a candidate
        is_listed = np.isin(columns, study.estimator.potentials(unwrapped(model, x)[1]).columns)
        columns, unlisted = columns[is_listed], columns[~is_listed].tolist()
    mistakes = []
    if len(columns):
        sureness = (
            np.where(np.isin(columns, extra), 1, -1) * marginal_log_odds(model, x, columns)[0]
        )
        chosen = columns[np.argsort(-sureness, kind="stable")[:_MOST_MISTAKES]].tolist()
        mistakes = _explained(chosen, study, model, x, show_texts)
    mistakes += [{"label": label, "is_unlisted": True, "reasons": []} for label in unlisted]
    return [each | {"verdict": verdicts[each["label"]]} for each in mistakes[:_MOST_MISTAKES]]


def _explained(
    columns: list[int], study: Study, model: Any, x: Matrix, show_texts: bool
) -> list[dict[str, Any]]:
    # The page may name labels that the model only numbered.
    own = getattr(study.estimator, "label_names_", np.arange(len(study.names))).tolist()
    renamed = dict(zip(own, study.names, strict=True))
    table = explain(model, x, [own[column] for column in columns])
    return [
        {
            "label": column,
            "probability": lines["probability"].iloc[0],
            "base_rate": lines["base_rate"].iloc[0],
            "reasons": _reasons(lines, renamed, show_texts),
        }
        for column, (_, lines) in zip(columns, table.groupby("label", sort=False), strict=True)
    ]


def _reasons(lines: pd.DataFrame, renamed: dict[Any, str], show_texts: bool) -> list[Any]:
    """Return the largest of one label's contributions. Those of hidden features are summed."""
    kinds = lines["kind"]
    shown = kinds.isin([*_PUBLIC, "word", "column"] if show_texts else _PUBLIC)
    reasons = lines.loc[shown, ["kind", "feature", "contribution", "value"]].to_dict("records")
    for reason in reasons:
        if reason["kind"] == "label":
            reason["feature"] = renamed[reason["feature"]]
        elif reason["kind"] == "column":
            reason |= {"feature": _column(reason["feature"]), "value": _value(reason["value"])}
    if not show_texts:
        is_labels = (kinds == "rest") & (lines["feature"] == OTHER_LABELS)
        total = lines.loc[~shown & ~is_labels, "contribution"].sum()
        reasons.append({"kind": "features", "feature": "the row’s features", "contribution": total})
    reasons = [each for each in reasons if abs(each["contribution"]) >= _LEAST_CONTRIBUTION]
    return sorted(reasons, key=lambda each: -abs(each["contribution"]))[:_MOST_REASONS]


def _contents(x: Matrix, marked: set[str]) -> dict[str, Any]:
    """Return one row's longest texts, and the first of its other cells."""
    if sparse.issparse(x) or getattr(x, "ndim", 1) > 2:
        return {}
    frame = pd.DataFrame(x)
    cells = [(_column(name), cell) for name, cell in frame.astype(object).iloc[0].items()]
    is_text = [
        isinstance(cell, str) and (len(cells) == 1 or len(cell) > _LONGEST_VALUE or " " in cell)
        for _, cell in cells
    ]
    longest = sorted(np.flatnonzero(is_text), key=lambda at: -len(cells[at][1]))[:_MOST_TEXTS]
    texts = [cells[at] for at in sorted(longest)]
    others = [cell for at, cell in enumerate(cells) if at not in longest]
    return {
        "texts": [
            {
                "name": name if isinstance(x, pd.DataFrame) or len(cells) > 1 else "Text",
                "pieces": _pieces(text[:_LONGEST_TEXT], marked),
                "n_cut": max(len(text) - _LONGEST_TEXT, 0),
            }
            for name, text in texts
        ],
        "cells": [(name, _value(cell)) for name, cell in others[:_MOST_VALUES]],
        "n_more_cells": max(len(others) - _MOST_VALUES, 0),
    }


def _pieces(text: str, marked: set[str]) -> list[str]:
    """Split a text so that every second piece is one of the marked words."""
    words = Words.of(text)
    is_marked = np.array([word in marked for word in words.distinct], bool)[words.numbers]
    return [text[a:b] for a, b in pairwise([0, *words.spans[is_marked].ravel(), len(text)])]


def _column(name: Any) -> str:
    return name if isinstance(name, str) else f"column {name}"


def _value(cell: Any) -> str:
    if pd.isna(cell) is True:
        return "missing"
    text = f"{cell:.6g}" if isinstance(cell, Real) and not isinstance(cell, bool) else str(cell)
    return clipped(text.removesuffix(" 00:00:00"), _LONGEST_VALUE)
