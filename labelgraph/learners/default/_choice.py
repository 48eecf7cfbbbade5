"""Which base learners the default model gets, for its settings and the kinds of its features."""

from collections.abc import Sequence
from typing import Any

from labelgraph.learners._stacking.base_learner import BaseLearner
from labelgraph.learners._stacking.cross_fitted import CrossFitted
from labelgraph.learners.default._base_learners import Ensemble, Interactions
from labelgraph.learners.default._embedded import EmbeddedTexts
from labelgraph.learners.default._text_learners import TextEnsemble
from labelgraph.preprocessing.table_encoder import TableEncoder, has_text


def choose_base_learners(
    estimators: Sequence[Any],
    encoder: Any,
    table: TableEncoder | None,
    labels: tuple[Any, ...],
    n_jobs: int | None,
    verbose: bool,
) -> tuple[BaseLearner, ...]:
    """Return them unfitted. ``encoder`` is the pretrained one, and ``table`` reads the columns."""
    learners: list[BaseLearner] = []
    for estimator in estimators:
        if not (isinstance(estimator, str) and estimator == "default"):
            learners.append(CrossFitted(estimator, n_jobs, verbose, labels))
        elif table is None or not has_text(table):
            learners.append(Ensemble(table, n_jobs, verbose))
        else:
            learners.append(TextEnsemble(table, labels, n_jobs, verbose))
            if others := table.without_texts():
                learners += [
                    Ensemble(others, n_jobs, verbose),
                    Interactions(table, n_jobs, verbose),
                ]
    if encoder is not None:
        learners.append(EmbeddedTexts(encoder, table, labels, n_jobs, verbose))
    return tuple(learners)


def table_encoder_of(base_learners: Sequence[BaseLearner]) -> TableEncoder | None:
    """Return how the built-in ones among them read a table's columns, if they were given one."""
    for each in base_learners:
        if isinstance(each, TextEnsemble | Ensemble):
            return each.encoder if isinstance(each, TextEnsemble) else each.views_.encoder_
    return None
