"""What the estimators share whose potentials are a random field."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from labelgraph._base.limits import check_limit
from labelgraph._base.types import Array
from labelgraph.graph import LabelGraph, resolve_graph
from labelgraph.inference import Engine, Exhaustive, JunctionTree
from labelgraph.inference.auto import cheapest_exact
from labelgraph.inference.engines.gibbs import redraw
from labelgraph.potentials import UNKNOWN, Potentials, Table
from labelgraph.solvers.crf.likelihoods import loss_of_rows
from labelgraph.solvers.crf.objective import CRFObjective, CRFWeights
from labelgraph.solvers.lbfgs import descend

OBJECTIVES = ("auto", "likelihood", "pseudolikelihood")
MAX_CLIQUE = 14
#: "auto" takes the exact likelihood if a pass takes at most this many nanoseconds, ...
EXACT_PASS = 3e8
#: ... or this many for each label of each row.
EXACT_LABEL = 200
#: The Gibbs sweeps over the unknown labels between two fits.
EM_SWEEPS = 10


def undirected_graph(
    graph: Any, Y: Array, probabilities: Array, labels: tuple[Any, ...], weights: Array | None
) -> LabelGraph:
    """Return the graph that ``graph=`` asks for; an unknown label counts as its likelier value."""
    resolved = resolve_graph(graph, np.where(Y == UNKNOWN, probabilities > 0.5, Y), labels, weights)
    return LabelGraph.from_index(labels, resolved.edge_index) if resolved.directed else resolved


def blank_potentials(graph: LabelGraph, conditional: bool = False, n_sizes: int = 0) -> Potentials:
    """Return one row of zeros on a graph's pairs and larger cliques, and on the set's size."""
    cliques = [scope for scope in graph.clique_index if len(scope) > 2]
    largest = max(map(len, cliques), default=0)
    job = f"A clique that needs a table of 2^{largest} weights"
    check_limit(job, largest, "labels", MAX_CLIQUE, "its pairs as edges instead")
    unary, weights = np.zeros((1, graph.n_labels)), np.zeros((1, len(graph.edge_index)))
    tables = tuple(Table(np.array(scope), np.zeros(2 ** len(scope))) for scope in cliques)
    blank = Potentials(
        graph, unary, graph.edge_index, weights if conditional else weights[0], tables
    )
    return blank.with_size_scores(np.zeros(n_sizes)) if n_sizes else blank


def likelihood_engine(shape: Potentials, n_rows: int, objective: str = "auto") -> Engine | None:
    """Return the engine for the exact likelihood, or ``None`` for the pseudo-likelihood."""
    if objective == "pseudolikelihood":
        return None
    cost, engine = cheapest_exact(shape, "expectations")
    if objective == "auto":
        return engine if cost <= max(EXACT_PASS / n_rows, EXACT_LABEL * shape.n_labels) else None
    for candidate in engine, JunctionTree(), Exhaustive():
        if candidate and not candidate.objection(shape):
            return candidate
    raise ValueError(
        f"The exact likelihood is out of reach: {JunctionTree().objection(shape)}. "
        'Use objective="pseudolikelihood", or graph="sparse".'
    )


class CRFFit(NamedTuple):
    """The outcome of ``CRFTrainer.couple``."""

    weights: CRFWeights
    objective: str
    n_iter: int


@dataclass
class CRFTrainer:
    """The training labels, which may be -1 for unknown, and how to fit a field to them."""

    Y: Array
    row_weights: Array
    coupling_C: float = 1.0
    objective: str = "auto"
    max_iter: int = 1000
    tol: float = 1e-6
    n_jobs: int | None = None
    verbose: bool = False
    seed: int = 0

    def couple(
        self,
        build: Callable[..., CRFObjective],
        shape: Potentials,
        linear: Array,
        probabilities: Array,
    ) -> CRFFit:
        """Fit the whole field, from the independent model's linear weights and probabilities."""
        engine = likelihood_engine(shape, len(self.Y), self.objective)
        generator, unknown = np.random.default_rng(self.seed), self.Y == UNKNOWN
        filled = self.Y
        if not engine and unknown.any():
            filled = np.where(
                unknown, generator.random(probabilities.shape) < probabilities, self.Y
            )
        loss_of = loss_of_rows(shape, filled, self.row_weights, engine, self.n_jobs)
        problem = build(shape, loss_of, n_jobs=self.n_jobs)
        vector, n_iter = np.zeros(len(problem.penalty)), 1
        problem.unpack(vector).linear[:, : shape.n_labels] = linear
        if len(shape.pairs) or shape.terms:
            precondition = problem.preconditioner(self.Y, probabilities)
            # The pseudo-likelihood needs whole rows, so it is maximised by stochastic EM: the gaps
            # are drawn afresh, given each row's known labels, from the field as fitted so far.
            for _ in range(0 if engine else _em_rounds(unknown.mean())):
                vector, _ = descend(problem, vector, precondition, self.max_iter, 1e-5)
                given = replace(problem.potentials(vector), clamps=self.Y)
                filled = redraw(given, filled, EM_SWEEPS, generator)
                problem.observe(loss_of_rows(shape, filled, self.row_weights))
            vector, n_iter = descend(
                problem, vector, precondition, self.max_iter, self.tol, self.verbose
            )
        objective = "likelihood" if engine else "pseudolikelihood"
        return CRFFit(problem.unpack(vector), objective, n_iter)


def _em_rounds(share_unknown: float) -> int:
    """Each round shrinks a coupling's error by about the share of pairs that are not both known."""
    rate = 1 - (1 - share_unknown) ** 2
    return 0 if rate == 0 else int(min(np.ceil(np.log(0.01) / np.log(rate)), 20))
