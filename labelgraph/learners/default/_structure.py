"""Choosing the default model's graph, and the size of its factor on the number of labels."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from labelgraph._base.types import Array
from labelgraph.graph import LabelGraph
from labelgraph.graph.structure_learning import spanning_forest
from labelgraph.inference.auto import cheapest_exact
from labelgraph.potentials import UNKNOWN, Potentials
from labelgraph.solvers.crf.template import blank_potentials, undirected_graph
from labelgraph.solvers.crf.trainer import CRFTrainer

#: The nanoseconds of exact inference that the CRF may take for one row.
ROW_BUDGET = 60_000
#: Sets of more labels than this share one score for their size.
MAX_SIZE = 10


def choose_template(
    graph: Any, labels: tuple[Any, ...], trainer: CRFTrainer, probabilities: Array
) -> Potentials:
    """Return blank potentials for ``graph=``, given the labels' own (n, L) probabilities."""
    Y, name = trainer.Y, graph if isinstance(graph, str) else ""
    sizes = np.where(Y == UNKNOWN, probabilities, Y).sum(axis=1)
    n_sizes = min(int(np.quantile(sizes, 0.99)) + 2, len(labels) + 1, MAX_SIZE + 1)
    if name == "independent" or len(labels) < 3 or np.median(sizes) >= MAX_SIZE:
        n_sizes = 0
    if name != "auto":
        given = undirected_graph(graph, Y, probabilities, labels, trainer.row_weights)
        return blank_potentials(given, n_sizes=n_sizes)
    for template in _richest_first(trainer, probabilities, labels, n_sizes):
        if cheapest_exact(template, "expectations")[0] <= ROW_BUDGET:
            break
    return template


def _richest_first(
    trainer: CRFTrainer, probabilities: Array, labels: tuple[Any, ...], n_sizes: int
) -> Iterator[Potentials]:
    if len(labels) <= 20:
        yield blank_potentials(LabelGraph.full(labels), n_sizes=n_sizes)
    tree = LabelGraph.from_index(
        labels, spanning_forest(_dependence(trainer, probabilities), 2 * np.log(len(labels)))
    )
    yield blank_potentials(tree, n_sizes=n_sizes)
    yield blank_potentials(tree)


def _dependence(trainer: CRFTrainer, probabilities: Array) -> Array:
    """Return (L, L) score-test statistics for a coupling between labels, given their scores."""
    known = trainer.Y != UNKNOWN
    residuals = np.where(known, trainer.Y - probabilities, 0.0).astype(np.float32)
    variances = (known * probabilities * (1 - probabilities)).astype(np.float32)
    return (residuals.T @ residuals) ** 2 / (variances.T @ variances + 1 / trainer.coupling_C)
