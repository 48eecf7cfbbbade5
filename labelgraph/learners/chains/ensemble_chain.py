"""An ensemble of classifier chains."""

from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import Tags, check_scalar

from labelgraph._base.parallel.jobs import run_jobs
from labelgraph._base.rows import take_rows
from labelgraph._base.seeds import spawn_seeds
from labelgraph._base.types import Array, Matrix
from labelgraph.decisions import Decision, Reference
from labelgraph.graph.chain_graph import is_directed
from labelgraph.inference import Engine
from labelgraph.learners._core.base import LabelGraphEstimator
from labelgraph.learners._core.learner import REFERENCE_ROWS
from labelgraph.learners._core.memory_estimate import Footprint
from labelgraph.learners._core.repeated_rows import reference_without_copies
from labelgraph.learners._core.targets import named_targets
from labelgraph.learners._core.wrapping import with_input_tags
from labelgraph.learners.chains.classifier_chain import ClassifierChain
from labelgraph.potentials import Mixture, Potentials
from labelgraph.potentials.mixture import union_graph


class EnsembleClassifierChain(LabelGraphEstimator):
    """Several classifier chains, each with a random order and a bootstrap sample of the rows.

    The posterior is the mixture of the chains. By default ``predict`` follows the published rule:
    each chain is decoded greedily, and a label is on if more than half of them pick it. The
    mixture's most probable set is ``predict(X, engine="auto", decision="map")``.

    Parameters
    ----------
    estimator : classifier, optional
        As in ``ClassifierChain``.
    n_chains : int, default=10
    bootstrap : bool, default=True
        Whether each chain draws n rows with replacement, rather than taking them all.
    order : "random", "natural", "frequency", "learned" or list, optional
        By default random, unless ``graph`` is directed.
    graph : LabelGraph, networkx graph or str, default="full"
        As in ``ClassifierChain``. Each chain learns any order or graph from its own sample.
    C : float or "cv", default=1.0
        The built-in learner's inverse penalty; ``"cv"`` chooses one for each label of each chain.
    engine, decision, constraints, n_jobs, random_state
        See ``LabelGraphEstimator``.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    chains_ : tuple of n_chains ClassifierChain
    graph_ : LabelGraph
        Undirected, with every edge of any chain.

    References
    ----------
    Read, Pfahringer, Holmes and Frank (2011), Classifier chains for multi-label classification.

    Examples
    --------
    >>> from labelgraph import EnsembleClassifierChain, load_segments
    >>> X, Y = load_segments(return_X_y=True)
    >>> model = EnsembleClassifierChain(n_chains=3).fit(X[::2], Y[::2])
    >>> len(model.chains_), model.score(X[1::2], Y[1::2]) > 0.8
    (3, True)
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_chains: int = 10,
        bootstrap: bool = True,
        order: Any = None,
        graph: Any = "full",
        C: float | str = 1.0,
        engine: str | Engine = "greedy",
        decision: Decision = "vote",
        constraints: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.n_chains = n_chains
        self.bootstrap = bootstrap
        self.order = order
        self.graph = graph
        self.C = C
        self.engine = engine
        self.decision = decision
        self.constraints = constraints
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @property
    def _takes_features_as_given(self) -> bool:
        chains = getattr(self, "chains_", None) or [ClassifierChain(self.estimator)]
        return chains[0]._takes_features_as_given

    def _fit(self, X: Matrix, Y: Array, sample_weight: Array | None) -> Reference:
        check_scalar(self.n_chains, "n_chains", Integral, min_val=1)
        self._check_size(X, Y)
        order = "random" if self.order is None and not is_directed(self.graph) else self.order
        settings = {"order": order, "graph": self.graph, "C": self.C}
        labels = self._labels
        jobs = [
            partial(
                _fit_chain,
                ClassifierChain(self.estimator, random_state=seed, **settings),
                *(X, Y, labels, self._draws(seed, len(Y))),
            )
            for seed in spawn_seeds(self.seed_, self.n_chains)
        ]
        self.chains_ = tuple(
            run_jobs(
                jobs,
                self.n_jobs,
                releases_gil=self.estimator is None,
                description="Fitting chains",
                verbose=self.verbose,
            )
        )
        self.graph_ = union_graph(tuple(chain.graph_ for chain in self.chains_))
        # A linear chain does not recall a row, so its copies hardly change its out-of-bag scores.
        distinct = None if self.estimator is None else reference_without_copies(self, X, Y)
        return distinct or self._held_out(partial(self._out_of_bag, X), len(Y))

    def _check_size(self, X: Matrix, Y: Array) -> None:
        full, n_chains = isinstance(self.graph, str) and self.graph == "full", self.n_chains
        reference = 8 * n_chains * min(len(Y), REFERENCE_ROWS) * Y.shape[1]
        footprint = Footprint(cell=8, weight=8 * n_chains, pair=(50 if full else 8) * n_chains)
        footprint.check(self, X, Y, extra=reference, without="a smaller n_chains")

    def _draws(self, seed: int, n_rows: int) -> Array:
        """Return how often each row is in the sample of the chain with this seed."""
        if not self.bootstrap:
            return np.ones(n_rows, np.int64)
        stream = np.random.default_rng(seed).spawn(1)[0]  # the seed's own stream gives the order
        return np.bincount(stream.integers(n_rows, size=n_rows), minlength=n_rows)

    def _potentials(self, X: Matrix) -> Potentials:
        return Mixture.of([chain._potentials(X) for chain in self.chains_])

    def _out_of_bag(self, X: Matrix, rows: Array) -> Potentials:
        """Mix, for each row, the chains that did not see it; or all of them, if all did."""
        sample = take_rows(X, rows)
        mixture = Mixture.of([chain._potentials(sample) for chain in self.chains_])
        unseen = np.column_stack(
            [self._draws(c.seed_, X.shape[0])[rows] == 0 for c in self.chains_]
        )
        unseen[~unseen.any(axis=1)] = True
        log_shares = np.where(unseen, -np.log(unseen.sum(axis=1, keepdims=True)), -np.inf)
        return replace(mixture, log_weights=log_shares)

    def __sklearn_tags__(self) -> Tags:
        return with_input_tags(super().__sklearn_tags__(), self.estimator)


def _fit_chain(
    chain: ClassifierChain, X: Matrix, Y: Array, labels: tuple[Any, ...], draws: Array
) -> ClassifierChain:
    rows, weights = np.flatnonzero(draws), draws[draws > 0]
    if chain.estimator is not None:  # it may take no weights, or not treat them as repeats
        rows = rows.repeat(weights)
    named = named_targets(Y[rows], labels)
    return chain.fit(take_rows(X, rows), named, weights if chain.estimator is None else None)
