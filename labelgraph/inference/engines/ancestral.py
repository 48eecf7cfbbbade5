"""Sampling the labels one after another."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from labelgraph._base.jit import plain
from labelgraph._base.types import Array
from labelgraph.inference.backends.belief_propagation import (
    Schedule,
    arcs_for,
    message_bytes,
    propagate,
    with_evidence,
)
from labelgraph.inference.backends.enumeration import draw_positions, normalise
from labelgraph.inference.backends.factor_automata import (
    automata_for,
)
from labelgraph.inference.backends.importance_sampling import Proposal, draw_samples
from labelgraph.inference.backends.local_log_odds import (
    asks_classifiers,
    log_odds_bytes,
    too_many_labels,
)
from labelgraph.inference.backends.monte_carlo import (
    Draws,
    Sampler,
    stratified_noise,
    weighted_marginals,
)
from labelgraph.inference.backends.packed_chain import packed_chain
from labelgraph.inference.backends.prefix_tree import (
    MAX_TREE,
    chain_marginals,
    classifier_marginals,
)
from labelgraph.inference.backends.random_streams import logistics, split_seeds
from labelgraph.inference.backends.rare_causes import shifts_to_causes
from labelgraph.inference.chunks import in_chunks
from labelgraph.inference.derived.second_opinion import sees_every_cause, sees_every_mode
from labelgraph.inference.engines.greedy import Greedy
from labelgraph.inference.queries import Answer
from labelgraph.potentials import UNKNOWN, Potentials

#: A row is sampled again, with this many times the samples, while its weights are too uneven.
RETRY_FACTORS = (8, 64)
MAX_NOISE = 2**24
# Few iterations: on overlapping constraints, more of them make the messages overconfident.
_PROPOSAL_SCHEDULE = Schedule(max_iter=5, damping=0.3, tol=1e-2, maximise=False)
#: The largest standard errors from 1,000 samples. Independent ones are just within the first.
TOLERANCES = {"marginals": 0.017, "log_partition": 0.04}

_Statistic = Callable[[Potentials, Draws, Array], Array]
_Check = Callable[[Array], Array]


class Ancestral(Sampler):
    """Draw each label given those before it.

    A directed model with no evidence or constraints is sampled exactly. For its marginals, each
    label is drawn by systematic sampling, and samples that agree so far are evaluated once; their
    standard error is usually well under ``0.5 / sqrt(n_samples)``. Anything else is importance
    sampling: a proposal distribution from belief propagation foresees the constraints and later
    labels, and weights correct for it. Rows whose effective sample size is under a quarter of
    ``n_samples``, or whose marginals are less precise than from as many independent samples, are
    drawn again with 8 and then 64 times as many, if that may be enough. ``Posterior.converged`` is
    false for those that still fall short, and where Gibbs sampling finds a mode that they missed.

    Parameters
    ----------
    n_samples : int, default=1000
    random_state : int, optional
        By default, the seed given to ``infer``.

    References
    ----------
    Lindsten, Helske and Vihola (2018), Graphical model inference: sequential Monte Carlo meets
    deterministic approximations.

    Examples
    --------
    >>> from labelgraph import LabelGraph, Potentials, infer
    >>> chain = Potentials.directed(LabelGraph.chain(2, directed=True), [[0.0, -9.0]], [9.0])
    >>> infer(chain, "ancestral").marginals().round(2)
    array([[0.5 , 0.25]])
    """

    name = "ancestral"

    def __init__(self, n_samples: int = 1000, random_state: int | None = None) -> None:
        self.n_samples = n_samples
        self.random_state = random_state

    def objection(self, potentials: Potentials) -> str | None:
        return too_many_labels(potentials)

    def is_exact(self, potentials: Potentials, query: str) -> bool:
        return potentials.normalised and query in ("sample", "log_partition")

    def row_bytes(self, potentials: Potentials, query: str) -> int:
        return 16 * potentials.n_labels  # the samples are drawn in chunks of their own

    def cost(self, potentials: Potentials, query: str) -> float:
        is_one_kernel = query == "marginals" and not asks_classifiers(potentials)
        return float(self.n_samples * potentials.n_labels * is_one_kernel)

    def marginals(self, potentials: Potentials) -> Answer:
        arguments = self.n_samples, self.random_state
        if (chain := packed_chain(potentials)) is not None:
            return chain_marginals(chain, *arguments)
        if potentials.normalised and asks_classifiers(potentials):
            row_bytes = min(self.n_samples, MAX_TREE) * (potentials.n_labels + 64)
            return in_chunks(classifier_marginals, potentials, row_bytes, *arguments)
        return self._with_error(potentials, _marginals_and_errors, "marginals")

    def log_partition(self, potentials: Potentials) -> Array | Answer:
        if potentials.normalised:
            return np.zeros(potentials.n_rows)
        return self._with_error(potentials, _log_partition_and_error, "log_partition")

    def entropy(self, potentials: Potentials) -> Answer:
        def entropy(chunk: Potentials, draws: Draws, log_partition: Array) -> Array:
            scores = np.where(draws.weights > 0, chunk.score_sets(draws.sets), 0.0)
            return np.maximum(log_partition - (draws.weights * scores).sum(axis=1), 0.0)

        return self._from_draws(potentials, entropy)

    def sample(self, potentials: Potentials, m: int, seeds: Array) -> Array | Answer:
        if potentials.normalised:
            return _draw(potentials, logistics(seeds, potentials.n_labels, m))[0].sets

        def resample(chunk: Potentials, n_samples: int, rows: Array) -> tuple[Array, Draws, Array]:
            of_draws, of_picks = split_seeds(seeds[rows], 2)
            draws, _, contradictory = _draw(chunk, logistics(of_draws, chunk.n_labels, n_samples))
            picks = draw_positions(draws.weights, m, of_picks)[..., None]
            sets = np.where(picks < 0, np.int8(UNKNOWN), np.take_along_axis(draws.sets, picks, 1))
            return sets, draws, contradictory

        return _until_even(
            potentials, max(self.n_samples, 4 * m), resample, self.random_state, own_noise=True
        )

    def _estimate(self, potentials: Potentials, statistic: Callable[[Draws], Array]) -> Answer:
        return self._from_draws(potentials, lambda chunk, draws, log_partition: statistic(draws))

    def _with_error(self, potentials: Potentials, statistic: _Statistic, query: str) -> Answer:
        is_precise = partial(_is_precise, query=query, n_samples=self.n_samples)
        stacked, converged = self._from_draws(potentials, statistic, is_precise)
        return Answer(stacked[:, 0].copy(), converged, stacked[:, 1])

    def _from_draws(
        self, potentials: Potentials, statistic: _Statistic, is_precise: _Check | None = None
    ) -> Answer:
        def estimate(chunk: Potentials, n_samples: int, _: Array) -> tuple[Array, Draws, Array]:
            noise = stratified_noise(self.random_state, n_samples, chunk.n_labels)
            draws, log_partition, contradictory = _draw(chunk, noise.T[None])
            return statistic(chunk, draws, log_partition), draws, contradictory

        return _until_even(potentials, self.n_samples, estimate, self.random_state, is_precise)


def _is_precise(stacked: Array, query: str, n_samples: int) -> Array:
    tolerance = TOLERANCES[query] * np.sqrt(1000 / n_samples)
    return ~(stacked[:, 1] > tolerance).reshape(len(stacked), -1).any(axis=1)


def _marginals_and_errors(potentials: Potentials, draws: Draws, _: Array) -> Array:
    """Return (n, 2, L). The variance of a weighted mean is about Σ weight²·(value - mean)²."""
    squares, mean = draws.weights**2, draws.marginals
    variance = weighted_marginals(draws.sets, squares) * (1 - 2 * mean)
    variance += squares.sum(axis=1, keepdims=True) * mean**2
    # Even a value that was never drawn may be as likely as one sample.
    one_sample = squares.sum(axis=1, keepdims=True) * (potentials.known_labels() == UNKNOWN)
    variance = np.maximum(variance, one_sample**2)
    return np.stack([mean, np.sqrt(np.maximum(variance, 0.0))], axis=1)


def _log_partition_and_error(_: Potentials, draws: Draws, log_partition: Array) -> Array:
    variance = (draws.weights**2).sum(axis=1) - 1 / draws.weights.shape[1]
    return np.column_stack([log_partition, np.sqrt(np.maximum(variance, 0.0))])


def _until_even(
    potentials: Potentials,
    n_samples: int,
    attempt: Callable[[Potentials, int, Array], tuple[Array, Draws, Array]],
    seed: int | None,
    is_precise: _Check | None = None,
    own_noise: bool = False,
) -> Answer:
    """Repeat an attempt with more samples in the rows whose weights are too uneven.

    It is given a chunk, the number of samples and the chunk's row numbers. It returns its result,
    the draws, and which rows are proved to have no set. Even weights do not show that a mode
    was missed, so a row has converged only if chains from dispersed starts bear it out.
    """
    marginals, is_hopeless = np.empty(potentials.unary.shape), np.zeros(potentials.n_rows, bool)

    def solve(chunk: Potentials, count: int, rows: Array) -> Answer:
        value, draws, contradictory = attempt(chunk, count, rows)
        marginals[rows] = np.where(contradictory[:, None], np.nan, draws.marginals)
        unevenness = (draws.weights**2).sum(axis=1) * n_samples / 4
        is_even = unevenness <= 1
        if count > n_samples and not chunk.links:  # the most samples would still be too few
            is_hopeless[rows] = unevenness * count > RETRY_FACTORS[-1] * n_samples
        if is_precise:
            is_even &= is_precise(value)
        if chunk.links and not (chunk.normalised or asks_classifiers(chunk)):
            is_even &= sees_every_cause(chunk, draws)
            if not is_precise:  # the further samples that marginals would get find causes too
                stacked = _marginals_and_errors(chunk, draws, value)
                is_even &= _is_precise(stacked, "marginals", n_samples)
        return Answer(value, is_even | contradictory)

    def in_rows(some: Potentials, count: int, rows: Array) -> Answer:
        noise_bytes = 16 * count * some.n_labels if own_noise else 0
        return in_chunks(solve, some, _sample_bytes(some, count) + noise_bytes, count, rows)

    value, converged = in_rows(potentials, n_samples, np.arange(potentials.n_rows))
    for factor in RETRY_FACTORS:
        rows, count = np.flatnonzero(~(converged | is_hopeless)), factor * n_samples
        if len(rows) and count * potentials.n_labels <= MAX_NOISE:
            value[rows], converged[rows] = in_rows(potentials.take(rows), count, rows)
    if not potentials.links and len(rows := np.flatnonzero(converged & (marginals[:, 0] >= 0))):
        converged[rows] = sees_every_mode(potentials.take(rows), marginals[rows], seed or 0)
    return Answer(value, converged)


def _sample_bytes(potentials: Potentials, n_samples: int) -> int:
    per_sample = potentials.n_labels + 32
    if asks_classifiers(potentials):
        per_sample += 4 * (potentials.n_labels + len(automata_for(potentials).label)) + 64
    return log_odds_bytes(potentials) + message_bytes(potentials) + n_samples * per_sample


def _draw(potentials: Potentials, noise: Array) -> tuple[Draws, Array, Array]:
    """Return the samples, the estimate of log Z, and which rows are proved to have no set."""
    proposal = None if potentials.normalised else _proposal(potentials)
    samples, n_samples = draw_samples(potentials, proposal, noise), noise.shape[2]
    marginals = samples.probabilities / n_samples
    contradictory: Any = np.zeros(potentials.n_rows, bool)
    weights, log_total = normalise(samples.log_weights)
    if proposal is not None:
        contradictory = np.isnan(proposal.shift).any(axis=1)
        drawn = weighted_marginals(samples.sets, weights)
        # Without constraints, a value never drawn is rare, and keeps its proposed probability.
        rare = (samples.n_on % n_samples == 0) & ~np.isnan(drawn)
        for factor in potentials.terms:
            if not rare.any():
                break
            rare &= ~factor.forbids_in_row()[:, None]
        marginals = np.where(rare, marginals, drawn)
    return Draws(samples.sets, weights, marginals), log_total - np.log(n_samples), contradictory


def _proposal(potentials: Potentials) -> Proposal:
    automata, unary = automata_for(potentials), potentials.unary
    to_causes: Array | float = 0.0
    if potentials.links and potentials.clamps is not None and not asks_classifiers(potentials):
        to_causes = shifts_to_causes(potentials)
    if potentials.links and not potentials.terms:
        shift = with_evidence(unary + to_causes, potentials)
        return Proposal(shift, automata, np.empty((len(unary), 0)))
    if potentials.links:
        # The conditionals' log-odds along a likely set stand in for them, kept away from certainty.
        path = Greedy().map(potentials).value.clip(0)
        unary = potentials.links.log_odds_along(path[:, None])[:, 0].clip(-10, 10)
    messages, arcs = propagate(potentials, unary, _PROPOSAL_SCHEDULE), arcs_for(potentials)
    shift, later = np.zeros(unary.shape), arcs.other > arcs.owner
    np.add.at(shift.T, arcs.owner[later], messages.from_pairs[:, later].T)
    shift = np.where(np.isfinite(messages.beliefs), shift + to_causes, messages.beliefs)
    return Proposal(plain(shift), automata, messages.ahead)
