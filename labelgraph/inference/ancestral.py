"""Sampling the labels one after another."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from labelgraph._base.compile import lean, plain
from labelgraph._base.elementary import sigmoid
from labelgraph._base.types import Array
from labelgraph.inference.engine import Answer, in_chunks
from labelgraph.inference.enumeration import inverse_cdf, normalise
from labelgraph.inference.greedy import Greedy
from labelgraph.inference.sampling import Draws, Sampler, logistic_noise
from labelgraph.inference.sequential.automata import (
    Automata,
    advance,
    automata_for,
    start,
    term_gains,
)
from labelgraph.inference.sequential.fields import (
    Fields,
    asks_classifiers,
    field_bytes,
    fields_of,
    own_gains,
    too_many_labels,
)
from labelgraph.inference.sequential.messages import (
    Schedule,
    arcs_for,
    message_bytes,
    propagate,
    with_evidence,
)
from labelgraph.potentials import UNKNOWN, Potentials

#: A row is sampled again, with this many times the samples, while its weights are too uneven.
RETRY_FACTORS = (8, 64)
MAX_NOISE = 2**24
# Few iterations: on overlapping constraints, more of them make the messages overconfident.
_STEERING = Schedule(max_iter=5, damping=0.3, tol=1e-2, maximise=False)


class _Steering(NamedTuple):
    """How each row's samples are led towards what comes later in the order."""

    shift: Array  # (n, L): added to the log-odds; infinite where a label is forced
    automata: Automata
    ahead: Array  # (n, states)
    at: Array  # (n, m, slots), or (1, 1, slots) when each sample is drawn in one go


class _Samples(NamedTuple):
    sets: Array  # (n, m, L)
    log_weights: Array  # (n, m)
    chances: Array  # (n, L): the total of each label's conditional probability


class Ancestral(Sampler):
    """Draw each label given those before it.

    A directed model with no evidence or constraints is sampled exactly, and a marginal has a
    standard error of at most ``0.5 / sqrt(n_samples)``. Anything else is importance sampling:
    belief propagation steers the draws towards the constraints and the later labels, and weights
    correct for the steering. Rows whose effective sample size is under a quarter of ``n_samples``
    are drawn again with 8 and then 64 times as many; ``Posterior.converged`` is false for those
    that still fall short.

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

    def log_partition(self, potentials: Potentials) -> Array | Answer:
        if potentials.normalised:
            return np.zeros(potentials.n_rows)
        return self._until_even(potentials, lambda chunk, draws, log_partition: log_partition)

    def entropy(self, potentials: Potentials) -> Answer:
        def entropy(chunk: Potentials, draws: Draws, log_partition: Array) -> Array:
            scores = np.where(draws.weights > 0, chunk.score_sets(draws.sets), 0.0)
            return np.maximum(log_partition - (draws.weights * scores).sum(axis=1), 0.0)

        return self._until_even(potentials, entropy)

    def sample(self, potentials: Potentials, m: int, seed: int) -> Array | Answer:
        if potentials.normalised:
            return _draw(potentials, logistic_noise(seed, m, potentials.n_labels))[0].sets
        uniform = np.random.default_rng([seed, 1]).random(m)

        def resample(chunk: Potentials, draws: Draws, log_partition: Array) -> Array:
            picks = inverse_cdf(draws.weights, uniform)[..., None]
            return np.where(picks < 0, np.int8(UNKNOWN), np.take_along_axis(draws.sets, picks, 1))

        return Ancestral(max(self.n_samples, 4 * m), seed)._until_even(potentials, resample)

    def _estimate(self, potentials: Potentials, statistic: Callable[[Draws], Array]) -> Answer:
        return self._until_even(potentials, lambda chunk, draws, log_partition: statistic(draws))

    def _until_even(
        self, potentials: Potentials, statistic: Callable[[Potentials, Draws, Array], Array]
    ) -> Answer:
        def attempt(rows: Potentials, n_samples: int) -> Answer:
            noise = logistic_noise(self.random_state, n_samples, rows.n_labels, stratified=True)

            def solve(chunk: Potentials) -> Answer:
                draws, log_partition, contradictory = _draw(chunk, noise)
                even = (draws.weights**2).sum(axis=1) * self.n_samples <= 4
                return Answer(statistic(chunk, draws, log_partition), even | contradictory)

            return in_chunks(solve, rows, _sample_bytes(rows, n_samples))

        value, settled = attempt(potentials, self.n_samples)
        for factor in RETRY_FACTORS:
            rows, n_samples = np.flatnonzero(~settled), factor * self.n_samples
            if len(rows) and n_samples * potentials.n_labels <= MAX_NOISE:
                value[rows], settled[rows] = attempt(potentials.take(rows), n_samples)
        return Answer(value, settled)


def _sample_bytes(potentials: Potentials, n_samples: int) -> int:
    n_slots = len(automata_for(potentials).label) if asks_classifiers(potentials) else 0
    per_sample = 8 * (potentials.n_labels + n_slots + 4)
    return field_bytes(potentials) + message_bytes(potentials) + n_samples * per_sample


def _draw(potentials: Potentials, noise: Array) -> tuple[Draws, Array, Array]:
    """Return the samples, the estimate of log Z, and which rows are proved to have no set."""
    model, shape = fields_of(potentials), (potentials.n_rows, len(noise))
    samples = _Samples(
        np.zeros((*shape, potentials.n_labels), np.int8),
        np.zeros(shape),
        np.zeros(model.base.shape),
    )
    steering, contradictory = None, np.zeros(potentials.n_rows, bool)
    if not potentials.normalised:
        steering = _steering(potentials, shape if asks_classifiers(potentials) else (1, 1))
        contradictory |= np.isnan(steering.shift).any(axis=1)
        samples.log_weights[contradictory] = -np.inf
    fields = np.empty(potentials.n_labels)
    if potentials.links and asks_classifiers(potentials):
        rows, flat = np.repeat(np.arange(shape[0]), shape[1]), samples.sets.reshape(-1, len(fields))
        for depth, label in enumerate(model.order):
            asked = potentials.links.log_odds(label, rows, flat).reshape(shape)
            _extend(model, steering, noise, depth, asked, fields, samples)
    else:
        _extend(model, steering, noise, 0, np.empty((0, 0)), fields, samples)
    weights, log_total = normalise(samples.log_weights)
    marginals = samples.chances / len(noise)
    if steering is not None:
        drawn = np.minimum(np.einsum("nm,nml->nl", weights, samples.sets), 1.0)
        # Without rules, a value that was never drawn is rare, and keeps its chance of being drawn.
        rare = (np.ptp(samples.sets, axis=1) == 0) & ~np.isnan(drawn)
        marginals = np.where(
            rare & (not any(t.forbids for t in potentials.terms)), marginals, drawn
        )
    return Draws(samples.sets, weights, marginals), log_total - np.log(len(noise)), contradictory


def _steering(potentials: Potentials, walkers: tuple[int, int]) -> _Steering:
    automata, unary = automata_for(potentials), potentials.unary
    at = np.empty((*walkers, len(automata.label)), np.int64)
    if potentials.links and not potentials.terms:
        return _Steering(with_evidence(unary, potentials), automata, np.empty((len(unary), 0)), at)
    if potentials.links:
        # The links' log-odds along a likely set stand in for them, kept away from certainty.
        path = Greedy().map(potentials).value.clip(0)
        unary = potentials.links.log_odds_along(path[:, None])[:, 0].clip(-10, 10)
    messages, arcs = propagate(potentials, unary, _STEERING), arcs_for(potentials)
    shift, later = np.zeros(unary.shape), arcs.other > arcs.owner
    np.add.at(shift.T, arcs.owner[later], messages.from_pairs[:, later].T)
    shift = np.where(np.isfinite(messages.beliefs), shift, messages.beliefs)
    return _Steering(plain(shift), automata, messages.ahead, at)


@lean
def _extend(
    model: Fields,
    steering: _Steering | None,
    noise: Array,
    first: int,
    asked: Array,
    fields: Array,
    samples: _Samples,
) -> None:
    """Draw every label; or only that at depth ``first``, if classifiers were ``asked`` for it."""
    n_rows, n_samples, n_labels = samples.sets.shape
    stepwise = len(asked) > 0
    for row in range(n_rows):
        couplings, chances = model.couplings[row % len(model.couplings)], samples.chances[row]
        for sample in range(n_samples):
            log_weight = samples.log_weights[row, sample]
            if log_weight == -np.inf:
                continue
            if stepwise:
                fields[model.order[first]] = asked[row, sample]
            else:
                for label in range(n_labels):
                    fields[label] = model.base[row, label]
            if steering is not None:
                automata, ahead = steering.automata, steering.ahead[row]
                at = steering.at[row % len(steering.at), sample % steering.at.shape[1]]
                if first == 0:
                    log_weight += start(automata, ahead, at)
            for depth in range(first, first + 1 if stepwise else n_labels):
                label = model.order[depth]
                field = fields[label]
                value = field > noise[sample, label]
                if steering is not None:
                    off, on = term_gains(automata, ahead, at, label)
                    steered = field + steering.shift[row, label] + (on - off)
                    value = steered > noise[sample, label]
                    chances[label] += sigmoid(steered)
                    if steered != field or not model.directed or off != 0.0:
                        gain = own_gains(field, model.directed)[int(value)] + (on if value else off)
                        log_weight += gain - own_gains(steered, True)[int(value)]
                    if not (log_weight > -np.inf and steered == steered):
                        log_weight = -np.inf
                        break
                    advance(automata, at, label, int(value))
                if value:
                    samples.sets[row, sample, label] = 1
                    for other in range(0 if stepwise else n_labels):
                        fields[other] += couplings[label, other]
            samples.log_weights[row, sample] = log_weight
            if steering is None and stepwise:
                chances[model.order[first]] += sigmoid(asked[row, sample])
            elif steering is None:
                for label in range(n_labels):
                    chances[label] += sigmoid(fields[label])
