"""The wrong rows that the model was surest of, with the sets that it found likeliest."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from labelgraph._base.rows import even_blocks
from labelgraph._base.types import Array, Matrix
from labelgraph.evaluation.unwrap import label_scores
from labelgraph.inference import ApproximationWarning, EngineError
from labelgraph.labels.sets import UNKNOWN
from labelgraph.plot.report.study import Study
from labelgraph.review.predictions import BLOCK_CELLS
from labelgraph.splits.inputs import take

#: Where a set's probability must be estimated, at most this many wrong rows are ranked.
MAX_ESTIMATED = 200


def worst_errors(study: Study, n_errors: int, k: int) -> dict[str, Any]:
    """Rank the wrong rows by the predicted set's probability, or else by their wrong labels."""
    wrong = np.flatnonzero(study.n_wrong)
    section: dict[str, Any] = {"rows": [], "n_imperfect": len(wrong), "k": k}
    if not (n_errors and len(wrong)):
        return section
    with without_approximation_warnings():
        log_confidence = None
        try:
            log_confidence = _log_confidence(study, wrong)
        except EngineError as error:
            section["failure"] = str(error)
        keys = study.n_wrong[wrong] if log_confidence is None else log_confidence.round(10)
        order = np.lexsort((study.rows[wrong[: len(keys)]], -keys))[:n_errors]
        rows = [
            _row(study, wrong[at], None if log_confidence is None else log_confidence[at])
            for at in order
        ]
        section |= {"rows": rows, "n_ranked": len(keys), "has_confidence": keys.dtype.kind == "f"}
        if study.has_graph and "failure" not in section:
            try:
                section |= _add_best_sets(rows, study, wrong[order], k)
            except EngineError as error:
                section["failure"] = str(error)
    return section


@contextmanager
def without_approximation_warnings() -> Iterator[None]:
    """Leave it to the page to say what is approximate."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ApproximationWarning)
        warnings.simplefilter("ignore", ConvergenceWarning)
        yield


def _posterior(study: Study, places: Array) -> Any:
    # The model's own engine may be a greedy one, whose sets are not the best.
    return study.estimator.posterior(take(study.X, places), engine="auto")


def _log_confidence(study: Study, wrong: Array) -> Array | None:
    """Return the log-probability of the predicted set, for these rows or for the first of them."""
    if not (study.has_graph or hasattr(study.estimator, "predict_proba")):
        return None
    if study.has_graph and not _posterior(study, wrong[:1]).is_exact("log_prob"):
        wrong = wrong[:MAX_ESTIMATED]

    def of_block(places: Array) -> Array:
        sets = study.predicted[places]
        if study.has_graph:
            return _posterior(study, places).log_prob(sets)
        marginals = label_scores(study.estimator, take(study.X, places))
        with np.errstate(divide="ignore"):
            return np.log(np.where(sets.toarray(), marginals, 1 - marginals)).sum(axis=1)

    blocks = even_blocks(len(wrong), BLOCK_CELLS // study.width)
    return np.concatenate([of_block(wrong[block]) for block in blocks])


def _row(study: Study, place: int, log_confidence: float | None) -> dict[str, Any]:
    truth = study.truth[[place]]
    return {
        "position": int(study.rows[place]),
        "log_confidence": log_confidence,
        "n_wrong": int(study.n_wrong[place]),
        "n_unknown": int((truth.data == UNKNOWN).sum()),
        "truth": truth.indices[truth.data == 1].tolist(),
        "predicted": _marked(study.predicted[[place]].indices, truth),
    }


def _add_best_sets(
    rows: list[dict[str, Any]], study: Study, places: Array, k: int
) -> dict[str, Any]:
    """Give each row its k best sets, and return what is known about how they were found."""
    posterior, truth = _posterior(study, places), study.truth[places]
    sets, probabilities = posterior.top_k_sparse(k)
    log_probabilities = posterior.log_prob(truth == 1)
    for at, row in enumerate(rows):
        row["best"] = [
            {"probability": float(probability)} | _marked(ranked[[at]].indices, truth[[at]])
            for ranked, probability in zip(sets, probabilities[at], strict=True)
            if probability > 0
        ]
        row["log_probability"] = None if row["n_unknown"] else float(log_probabilities[at])
    return {
        "is_ranked": True,
        "exact_order": posterior.is_exact("top_k"),
        "exact_probabilities": posterior.is_exact("log_prob"),
    }


def _marked(columns: Array, truth: Matrix) -> dict[str, Any]:
    """Sort a set's labels by what one row of the truth says of them."""
    on, unknown = (truth.indices[truth.data == value] for value in (1, UNKNOWN))
    verdicts = {
        "right": np.intersect1d(columns, on),
        "extra": np.setdiff1d(columns, truth.indices),
        "unknown": np.intersect1d(columns, unknown),
    }
    return {
        "labels": [
            (verdict, label) for verdict, labels in verdicts.items() for label in labels.tolist()
        ],
        "missed": np.setdiff1d(on, columns).tolist(),
    }
