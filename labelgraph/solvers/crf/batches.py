"""The loss of each row of a small batch, for a caller that does its own minimising."""

from collections.abc import Callable

import numpy as np

from labelgraph._base.types import Array
from labelgraph.graph import LabelGraph
from labelgraph.inference import Engine, Exhaustive, JunctionTree
from labelgraph.inference.auto import AFFORDABLE
from labelgraph.inference.backends.circuit.evaluate import add_up_arrays
from labelgraph.inference.backends.circuit.planning import MAX_OPERATIONS, circuit_for, plan_for
from labelgraph.potentials import UNKNOWN, Count, Potentials, Term
from labelgraph.potentials.components import component_of_each_label
from labelgraph.solvers.crf.likelihoods import Likelihood, Loss, PseudoLikelihood
from labelgraph.solvers.crf.observed import packed_factors, subtract_observed
from labelgraph.solvers.crf.template import crf_potentials

#: The size of batch for which an engine is chosen.
BATCH_ROWS = 64
#: Nanoseconds that enumeration takes per call, and per label set, for the pairs and each factor.
ENUMERATION_CALL, ENUMERATION_SET = 100_000, 10
#: The most derivatives that are kept for each row apart. Past that, the engine totals them.
MOST_DERIVATIVES = 2**22
_NO_EVIDENCE = np.empty((0, 0), np.int8)

#: From (n,) row weights to the derivatives of the weighted total of the losses: by the (n, L)
#: unary scores, and by the shared parameters.
Gradients = Callable[[Array], tuple[Array, Array]]


class TooExpensive(ValueError):
    """Exact inference cannot be afforded; the message is the reason alone."""


class BatchLikelihood:
    """-log P(y | x, constraints) of each row, by the exact engine that is fastest on a batch.

    A call takes the (n, L) unary scores, the shared parameters (the pair weights, and then the
    factors' entries) and the (n, L) int8 labels, all in C order.
    """

    def __init__(self, template: Potentials, constraints: tuple[Count, ...]) -> None:
        self.template, self.constraints = template, constraints
        whole = template.with_terms(*constraints)
        self.engine = _batch_engine(whole)
        is_compiled = isinstance(self.engine, JunctionTree)
        is_compiled = is_compiled and plan_for(whole).operations <= MAX_OPERATIONS
        self.circuit = circuit_for(whole) if is_compiled else None
        self.factors = packed_factors(whole)

    def __call__(self, unary: Array, shared: Array, Y: Array) -> tuple[Array, Gradients]:
        """Return the (n,) losses, infinite where Y breaks a constraint, and their gradients."""
        if not len(Y):
            return np.empty(0), lambda _: (unary, np.zeros_like(shared))
        if self.circuit is None or len(Y) * len(shared) > MOST_DERIVATIVES:
            return self._by_engine(shared_potentials(self.template, unary, shared), Y)
        # ``Likelihood`` prepares for many calls on one Y, which would be most of a step's time.
        losses, derivatives = add_up_arrays(self.circuit, unary, shared, _NO_EVIDENCE)
        partial = subtract_observed(*self.factors, unary, shared, Y, losses, derivatives)
        if len(partial):
            given, expected = add_up_arrays(self.circuit, unary[partial], shared, Y[partial])
            losses[partial] -= given
            derivatives[partial] -= expected
        by_unary, by_shared = derivatives[:, : Y.shape[1]], derivatives[:, Y.shape[1] :]
        return losses, lambda weights: (by_unary * weights[:, None], weights @ by_shared)

    def _by_engine(self, potentials: Potentials, Y: Array) -> tuple[Array, Gradients]:
        """An engine totals the shared gradients as it goes, so unequal weights take a new run."""

        def run(weights: Array) -> tuple[Array, Loss]:
            likelihood = Likelihood(potentials, Y, weights, self.engine, None, self.constraints)
            with np.errstate(invalid="ignore"):  # the caller names an impossible row
                return likelihood.by_row(potentials)

        def gradients(weights: Array) -> tuple[Array, Array]:
            is_even = (weights == weights[0]).all()
            scale, loss = (weights[0], total) if is_even else (1.0, run(weights)[1])
            return scale * loss.unary, scale * np.concatenate([loss.pairwise, loss.entries])

        losses, total = run(np.ones(len(Y)))
        return losses, gradients


class BatchPseudoLikelihood:
    """-Σ log P(a block of labels | x, all other true labels) of each row (Lindsay 1988).

    Without constraints each label is a block, as in Besag (1975). With them, that would learn
    nothing about a label which cannot change alone, such as one of ``ExactlyOne``. So the labels
    that constraints tie together form one block, with any factors on them, and are summed over
    exactly. Given the rest, a block sees its outside edges as unary scores, so one call of an
    engine serves all blocks. It is called as ``BatchLikelihood`` is.
    """

    def __init__(self, template: Potentials, constraints: tuple[Count, ...]) -> None:
        inner, outer = (template.terms, ()) if constraints else ((), template.terms)
        scopes = [factor.scope for factor in inner + constraints]
        blocks = component_of_each_label(template.n_labels, template.pairs[:0], scopes)
        is_inner_edge = np.equal(*blocks[template.pairs.T])
        #: For each shared parameter, whether it acts within a block.
        self.is_inner = np.append(is_inner_edge, np.full(template.n_entries, bool(constraints)))

        def part(edges: Array, factors: tuple[Term, ...]) -> Potentials:
            graph = LabelGraph.from_index(template.graph.labels, template.pairs[edges])
            return Potentials(
                graph, template.unary, graph.edge_index, template.weights[edges], factors
            )

        self.within = BatchLikelihood(part(is_inner_edge, inner), constraints)
        self.between = part(~is_inner_edge, outer)
        #: The labels on which some block is conditioned.
        self.conditioning = np.unique(
            np.concatenate([self.between.pairs.ravel(), *(factor.scope for factor in outer)])
        )

    def __call__(self, unary: Array, shared: Array, Y: Array) -> tuple[Array, Gradients]:
        if not len(Y):
            return self.within(unary, shared, Y)
        if (unknown := Y[:, self.conditioning] == UNKNOWN).any():
            row, column = np.argwhere(unknown)[0]
            raise ValueError(
                f"Label {self.between.graph.labels[self.conditioning[column]]!r} is unknown in "
                f"row {row}, but the pseudo-likelihood conditions its neighbours on it. Use "
                'objective="likelihood", on a graph that is sparse enough for it.'
            )
        between = shared_potentials(self.between, unary, shared[~self.is_inner])
        others = PseudoLikelihood(between, Y, np.ones(len(Y)))
        losses, within = self.within(others.log_odds(between), shared[self.is_inner], Y)

        def gradients(weights: Array) -> tuple[Array, Array]:
            by_shared = np.empty(len(shared))
            by_unary, by_shared[self.is_inner] = within(weights)
            outer = others.loss(between, 0.0, by_unary)
            by_shared[~self.is_inner] = np.concatenate([outer.pairwise, outer.entries])
            return by_unary, by_shared

        return losses, gradients


def shared_potentials(template: Potentials, unary: Array, shared: Array) -> Potentials:
    """Fill a template, given the pair weights and the factors' entries in one vector."""
    n_edges = len(template.pairs)
    return crf_potentials(template, unary, shared[:n_edges], shared[n_edges:])


def _batch_engine(template: Potentials) -> Engine:
    """On few rows, what enumeration does once for each call counts as much as its rows."""
    costs: dict[Engine, float] = {}
    if not (reason := (tree := JunctionTree()).objection(template)):
        costs[tree] = tree.cost(template, "expectations")
    if not (enumeration := Exhaustive()).objection(template):
        call = ENUMERATION_CALL + ENUMERATION_SET * 2**template.n_labels
        shared = call * (1 + len(template.terms)) / BATCH_ROWS
        costs[enumeration] = enumeration.cost(template, "expectations") + shared
    if (least := min(costs.values(), default=np.inf)) <= AFFORDABLE:
        return min(costs, key=costs.__getitem__)
    if least < np.inf:
        limit = f"past the limit of {AFFORDABLE / 1e6:g} ms"
        reason = f"inference would take about {least / 1e6:,.1f} ms per row, {limit}"
    raise TooExpensive(reason or "its tables would not fit in memory")
