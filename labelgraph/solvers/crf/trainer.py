"""Maximum-likelihood training of a CRF, or maximum pseudo-likelihood where inference is costly."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from labelgraph._base.types import Array
from labelgraph.inference import Engine, Exhaustive, JunctionTree
from labelgraph.inference.auto import cheapest_exact
from labelgraph.inference.backends.gibbs_sweeps import redraw
from labelgraph.potentials import UNKNOWN, Count, Potentials
from labelgraph.solvers.crf.likelihoods import loss_of_rows
from labelgraph.solvers.crf.objective import CRFObjective, CRFWeights
from labelgraph.solvers.crf.raised_sets import RaisedLikelihood, RaisedSets
from labelgraph.solvers.lbfgs import descend

OBJECTIVES = ("auto", "likelihood", "pseudolikelihood")
#: "auto" takes the exact likelihood if a pass takes at most this many nanoseconds, ...
EXACT_PASS = 3e8
#: ... or this many for each label of each row.
EXACT_LABEL = 200
#: The Gibbs sweeps over the unknown labels between two fits.
EM_SWEEPS = 10


def likelihood_engine(template: Potentials, n_rows: int, objective: str = "auto") -> Engine | None:
    """Return the engine for the exact likelihood, or ``None`` for the pseudo-likelihood."""
    if objective == "pseudolikelihood":
        return None
    cost, engine = cheapest_exact(template, "expectations")
    if objective == "auto":
        return engine if cost <= max(EXACT_PASS / n_rows, EXACT_LABEL * template.n_labels) else None
    if able := [each for each in (JunctionTree(), Exhaustive()) if not each.objection(template)]:
        return engine or min(able, key=lambda each: each.cost(template, "expectations"))
    raise ValueError(
        f"The exact likelihood is out of reach: {JunctionTree().objection(template)}. "
        'Use objective="pseudolikelihood", or graph="sparse".'
    )


class CRFFit(NamedTuple):
    """The outcome of ``CRFTrainer.fit``."""

    weights: CRFWeights
    objective: str
    n_iter: int


@dataclass
class CRFTrainer:
    """The training labels, which may be -1 for unknown, and how to fit a CRF to them."""

    Y: Array
    row_weights: Array
    coupling_C: float = 1.0
    objective: str = "auto"
    max_iter: int = 1000
    tol: float = 1e-6
    n_jobs: int | None = None
    verbose: bool = False
    seed: int = 0
    #: What every row obeys, and the CRF is conditioned on. They need ``objective="likelihood"``.
    constraints: tuple[Count, ...] = ()

    def fit(
        self,
        build: Callable[..., CRFObjective],
        template: Potentials,
        linear: Array,
        probabilities: Array,
        start: CRFWeights | None = None,
    ) -> CRFFit:
        """Minimise ``build``'s objective, from the independent model's weights and marginals.

        The pairs and the factors start from zero, or from what an earlier ``start`` has of them.
        """
        engine = likelihood_engine(
            template.with_terms(*self.constraints), len(self.Y), self.objective
        )
        generator, unknown = np.random.default_rng(self.seed), self.Y == UNKNOWN
        completed = self.Y
        if not engine and unknown.any():
            completed = np.where(
                unknown, generator.random(probabilities.shape) < probabilities, self.Y
            )
        loss_of = loss_of_rows(
            template, completed, self.row_weights, engine, self.n_jobs, self.constraints
        )
        problem = build(template, loss_of, n_jobs=self.n_jobs)
        vector, n_iter = np.zeros(len(problem.penalty)), 1
        problem.unpack(vector).linear[:, : template.n_labels] = linear
        if start is not None:
            problem.unpack(vector).pairs[: len(start.pairs)] = start.pairs
            problem.unpack(vector).entries[: len(start.entries)] = start.entries
        if len(template.pairs) or template.terms or self.constraints:
            precondition = problem.preconditioner(self.Y, probabilities)
            # The pseudo-likelihood needs whole rows, so it is maximised by stochastic EM: missing
            # labels are drawn afresh, given each row's known ones, from the CRF as fitted so far.
            for _ in range(0 if engine else _em_rounds(unknown.mean())):
                vector, _ = descend(problem, vector, precondition, self.max_iter, 1e-5)
                given = replace(problem.potentials(vector), clamps=self.Y)
                completed = redraw(given, completed, EM_SWEEPS, generator)
                problem.observe(loss_of_rows(template, completed, self.row_weights))
            vector, n_iter = descend(
                problem, vector, precondition, self.max_iter, self.tol, self.verbose
            )
        objective = "likelihood" if engine else "pseudolikelihood"
        return CRFFit(problem.unpack(vector), objective, n_iter)

    def refit(
        self,
        build: Callable[..., CRFObjective],
        template: Potentials,
        start: CRFFit,
        probabilities: Array,
        raised: RaisedSets,
    ) -> CRFFit:
        """Go on from a fit, to the maximum likelihood of the CRF with some sets raised."""
        engine = likelihood_engine(template, len(self.Y), "likelihood")
        assert engine is not None

        def loss_of(rows: slice) -> RaisedLikelihood:
            observed = self.Y[rows], self.row_weights[rows]
            return RaisedLikelihood(template, *observed, engine, self.n_jobs, raised.take(rows))

        problem = build(template, loss_of, n_jobs=self.n_jobs)
        vector = np.concatenate(start.weights, axis=None)
        precondition = problem.preconditioner(self.Y, probabilities)
        vector, n_iter = descend(
            problem, vector, precondition, self.max_iter, self.tol, self.verbose
        )
        return CRFFit(problem.unpack(vector), "likelihood", n_iter)


def _em_rounds(share_unknown: float) -> int:
    """Each round shrinks a pairwise weight's error by about the share of incomplete pairs."""
    rate = 1 - (1 - share_unknown) ** 2
    return 0 if rate == 0 else int(min(np.ceil(np.log(0.01) / np.log(rate)), 20))
