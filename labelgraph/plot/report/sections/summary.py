"""How good the model is, beside the best answers that ignore the features."""

from typing import Any

import numpy as np
from scipy.stats import binomtest

from labelgraph._base.types import Array
from labelgraph.decisions.constant import constant_answers
from labelgraph.evaluation import metrics
from labelgraph.evaluation.metrics.alignment import as_target
from labelgraph.evaluation.metrics.constant import constant_scores, f1_of, found_and_wrong
from labelgraph.evaluation.seen_rows import trained_on
from labelgraph.labels.matrix import is_large, with_nan
from labelgraph.labels.sets import UNKNOWN
from labelgraph.plot.report.study import Study

_SCORES = {
    "subset_accuracy": ("Subset accuracy", "the share of rows with every label right"),
    "micro_f1": ("Micro-F1", "F1 over all labels together, so common ones count most"),
    "macro_f1": ("Macro-F1", "the mean of the labels’ F1, so rare ones count as much"),
    "samples_f1": ("F1 by row", "the mean of the rows’ F1"),
    "hamming_loss": ("Hamming loss", "the share of yes-or-no answers that are wrong"),
}
_RANKS = {
    1: "how often the likeliest label is right",
    5: "the share of the five likeliest labels that are right",
}
#: A gain is clear if it is this many standard errors; three metrics get a try.
_CLEAR_GAIN = 2.5


def quality(study: Study, hierarchy: Any) -> dict[str, Any]:
    """Return the headline metrics with their baselines, and how far to trust them."""
    truth, answers = with_nan(study.truth), _constant_answers(study)
    baselines = constant_scores(study.truth, answers)
    scores: dict[str, dict[str, Any]] = {}
    for name, (title, meaning) in _SCORES.items():
        score, baseline = metrics.SET_METRICS[name](truth, study.predicted), baselines[name]
        gain = baseline - score if name.endswith("loss") else score - baseline
        figures = {"score": score, "baseline": baseline, "gain": gain}
        scores[name] = {"title": title, "meaning": meaning} | figures
    for name, metric in metrics.HIERARCHICAL_METRICS.items() if hierarchy is not None else ():
        scores[name] = {
            "title": name.capitalize().replace("_", " ").replace("f1", "F1"),
            "meaning": "with credit for shared ancestors",
            "score": metric(as_target(study.truth, study.labels), study.predicted, hierarchy),
            "baseline": None,
        }
    if study.has_shortlist:
        scores |= _precisions(study)
    n_right = int(np.count_nonzero(study.n_wrong == 0))
    return {
        "scores": scores,
        "interval": binomtest(n_right, len(study.rows)).proportion_ci(),
        "is_clear": _is_clearly_better(study, answers),
        "seen": trained_on(study.estimator, study.X, truth),
    }


def _precisions(study: Study) -> dict[str, dict[str, Any]]:
    """Return the usual scores for very many labels. The baseline lists the commonest ones."""
    model, truth, scores = study.estimator, with_nan(study.truth), {}
    ours = model.top_labels(study.X, max(_RANKS))
    commonest = np.argsort(-model.label_frequencies_, kind="stable")[: max(_RANKS)]
    constant = tuple(
        np.tile(each, (len(study.rows), 1))
        for each in (commonest, model.label_frequencies_[commonest])
    )
    for k, meaning in _RANKS.items():
        score, baseline = (metrics.precision_at_k(truth, top, k) for top in (ours, constant))
        figures = {"score": score, "baseline": baseline, "gain": score - baseline}
        scores[f"precision_at_{k}"] = {"title": f"Precision@{k}", "meaning": meaning} | figures
    return scores


def _constant_answers(study: Study) -> dict[str, Array]:
    """Return the best set for each metric: in training if that is known, or else in these rows."""
    if study.has_graph:
        return study.estimator.constant_answers()
    on, unknown = ((study.truth == value).sum(axis=0) for value in (1, UNKNOWN))
    truth = study.truth if is_large(*study.truth.shape) else study.truth.toarray()
    return constant_answers(truth, on / (len(study.rows) - unknown).clip(1))


def _is_clearly_better(study: Study, answers: dict[str, Array]) -> bool:
    """Whether the model beats a baseline beyond sampling error, by paired tests over the rows."""
    n_found = (study.truth == 1).sum(axis=1) - study.missed.sum(axis=1)
    for name, losses in _row_losses(n_found, study.n_wrong).items():
        gains = _row_losses(*found_and_wrong(study.truth, answers[name]))[name] - losses
        # As in McNemar's test, the spread is taken about no gain, so a few lucky rows cannot pass.
        if gains.sum() > _CLEAR_GAIN * np.linalg.norm(gains):
            return True
    return False


def _row_losses(n_found: Array, n_wrong: Array) -> dict[str, Array]:
    return {
        "subset_accuracy": np.sign(n_wrong),
        "hamming_loss": n_wrong,
        "samples_f1": 1 - f1_of(n_found, n_wrong),
    }
