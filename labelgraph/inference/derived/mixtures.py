"""Inference on a mixture, from inference on its members."""

from collections.abc import Callable

import numpy as np

from labelgraph._base.types import Array
from labelgraph.inference.backends.enumeration import draw_positions, normalise
from labelgraph.inference.backends.random_streams import row_seeds, split_seeds
from labelgraph.inference.chunks import in_chunks, run
from labelgraph.inference.derived.composite import Composite, search, unzip
from labelgraph.inference.derived.conditioning import top_k_by_partition
from labelgraph.inference.derived.k_best import TIE, best_of
from labelgraph.inference.engine import Engine
from labelgraph.inference.engines.support import Support, listed_sets
from labelgraph.inference.queries import Answer
from labelgraph.potentials import UNKNOWN, Mixture, Potentials

#: The most sets that are asked of each member in the search for the mixture's best.
MAX_CANDIDATES = 256
ENTROPY_SAMPLES = 1000

Chooser = Callable[[Potentials, str], Engine]


def over_members(
    mixture: Mixture, query: str, choose: Chooser, choose_normaliser: Chooser, seed: int
) -> "OverMembers":
    """Return the engine for one query, given how to choose an engine for a member."""
    members = mixture.conditioned_members()
    asked = {"entropy": "sample", "map": "top_k"}.get(query, query)
    engines = tuple(choose(member, asked) for member in members)
    normalisers = tuple(choose_normaliser(member, "log_partition") for member in members)
    return OverMembers(engines, normalisers, seed)


class OverMembers(Composite):
    """Run an engine on each member, and weight it by the probability that it gives the evidence.

    The best sets are sought among the members' best. They are proved best once no set outside
    those lists could score higher, even if it came next in every list (Fagin et al. 2003).
    """

    takes_mixtures = True

    def __init__(
        self, engines: tuple[Engine, ...], normalisers: tuple[Engine, ...], seed: int
    ) -> None:
        self.engines = engines
        self.normalisers = normalisers
        self.seed = seed

    @property
    def budgeted(self) -> bool:  # type: ignore[override]
        return True

    def is_exact(self, potentials: Mixture, query: str) -> bool:  # type: ignore[override]
        members = potentials.conditioned_members()
        exact = all(e.is_exact(m, query) for e, m in zip(self.engines, members, strict=True))
        if query in ("map", "top_k") or potentials.normalised:
            return exact and query != "entropy"
        pairs = zip(self.normalisers, members, strict=True)
        return (
            exact and query != "entropy" and all(e.is_exact(m, "log_partition") for e, m in pairs)
        )

    def row_bytes(self, potentials: Potentials, query: str) -> int:
        n_sets = ENTROPY_SAMPLES if query == "entropy" else 2
        return 8 * (potentials.row_size + len(self.engines) * potentials.n_labels * n_sets)

    def _search(self, potentials: Mixture, query: str, k: int) -> Answer:  # type: ignore[override]
        if not self.is_exact(potentials, query):
            sets, _, converged = self._among_candidates(potentials, k, k)
            return Answer(sets, converged)

        def attempt(rows: Potentials, n_candidates: int) -> Answer:
            def solve(chunk: Mixture) -> Answer:
                sets, proved, converged = self._among_candidates(chunk, k, n_candidates)
                return Answer(sets, proved & converged)

            row_bytes = 64 * n_candidates * len(self.engines) * rows.n_labels
            return in_chunks(solve, rows, row_bytes)

        n_open = sum(listed_sets(member) is None for member in potentials.members)
        n_candidates = k if n_open <= 1 else 2 * k
        sets, proved = attempt(potentials, n_candidates)
        while not proved.all() and n_candidates < max(MAX_CANDIDATES, 4 * k):
            rows, n_candidates = np.flatnonzero(~proved), 4 * n_candidates
            sets[rows], proved[rows] = attempt(potentials.take(rows), n_candidates)
        return Answer(sets, proved)

    def _among_candidates(self, mixture: Mixture, k: int, count: int) -> tuple[Array, Array, Array]:
        """Return the best k of the members' best sets, whether they are proved, and convergence."""
        answers, bounds = [], []
        members = zip(
            self.engines, mixture.conditioned_members(), mixture.log_weights.T, strict=True
        )
        for engine, member, log_weight in members:
            if (listed := listed_sets(member)) is not None:
                # The whole mixture is scored on the list, so this member leaves nothing unseen.
                answers.append(run(Support(listed), "top_k", mixture, k))
                continue
            answers.append(_best_sets(engine, member, count))
            bounds.append(member.score_sets(answers[-1].value[:, -1:])[:, 0] + log_weight)
        lists, converged = unzip(answers)
        candidates = np.concatenate(lists, axis=1)
        sets, scores = best_of(candidates, mixture.score_sets(candidates), k)
        if len(bounds) <= 1:
            return sets, converged, converged
        return sets, np.logaddexp.reduce(bounds) <= scores[:, -1] - TIE, converged

    def _weights(self, mixture: Mixture) -> tuple[Array, Array, Answer]:
        """Return each member's (n, M) share given the evidence, its relative error, and log Z."""
        answers, errors = [], []
        for engine, member in zip(self.normalisers, mixture.conditioned_members(), strict=True):
            answers.append(run(engine, "log_partition", member))
            errors.append(answers[-1].standard_error(engine.is_exact(member, "log_partition")))
        values, converged = unzip(answers)
        shares, log_partition = normalise(np.column_stack(values) + mixture.log_weights)
        own = np.where(shares == 0, 0.0, np.column_stack(errors))
        return shares, own, Answer(log_partition, converged, (shares * own).sum(axis=1))

    def _average(self, mixture: Mixture, query: str) -> Answer:
        """Members share random numbers, so their errors may add up in full."""
        shares, share_errors, (_, converged) = self._weights(mixture)
        total, error = np.zeros((2, 1))
        members = zip(self.engines, mixture.conditioned_members(), shares.T, strict=True)
        for engine, member, share in members:
            answer = run(engine, query, member)
            total = total + _weighted(share, answer.value.T)
            converged &= answer.converged | (share == 0)
            if query == "marginals":
                own = answer.standard_error(engine.is_exact(member, query))
                error = error + _weighted(share, own.T)
        total = np.minimum(total.T, 1.0)
        if query != "marginals":
            return Answer(total, converged)
        # An error in the shares moves a marginal by at most this, however the members differ.
        moved = np.sqrt(total * (1 - total) * (shares * share_errors**2).sum(axis=1)[:, None])
        return Answer(total, converged, error.T + moved)

    def marginals(self, potentials: Mixture) -> Answer:
        return self._average(potentials, "marginals")

    def pair_marginals(self, potentials: Mixture) -> Answer:
        return self._average(potentials, "pair_marginals")

    def size_marginals(self, potentials: Mixture) -> Answer:
        return self._average(potentials, "size_marginals")

    def f1_moments(self, potentials: Mixture) -> Answer:  # type: ignore[override]
        return self._average(potentials, "f1_moments")

    def log_partition(self, potentials: Mixture) -> Answer:
        return self._weights(potentials)[2]

    def entropy(self, potentials: Mixture) -> Answer:
        # One stream for all rows, so that a row's estimate does not depend on its place.
        seeds = row_seeds(self.seed, 1).repeat(potentials.n_rows)
        samples, converged = self.sample(potentials, ENTROPY_SAMPLES, seeds)
        with np.errstate(invalid="ignore"):
            surprise = self.log_partition(potentials).value - potentials.score_sets(samples).mean(
                axis=1
            )
        return Answer(np.maximum(surprise, 0.0), converged)

    def sample(self, potentials: Mixture, m: int, seeds: Array) -> Answer:
        shares, _, (_, converged) = self._weights(potentials)
        *of_members, of_picks = split_seeds(seeds, len(self.engines) + 1)
        picks = draw_positions(shares, m, of_picks)
        samples = np.full((*picks.shape, potentials.n_labels), UNKNOWN, np.int8)
        for index, member in enumerate(potentials.conditioned_members()):
            drawn, finished = run(self.engines[index], "sample", member, m, of_members[index])
            samples[picks == index] = drawn[picks == index]
            converged &= finished | (shares[:, index] == 0)
        return Answer(samples, converged)


def _weighted(share: Array, values: Array) -> Array:
    """Return the product, which is 0 for a member that is ruled out and so has NaN values."""
    return np.where(share == 0, 0.0, share * values)


def _best_sets(engine: Engine, member: Potentials, count: int) -> Answer:
    """Return a member's ``count`` best sets, or just one from an approximate ``map``."""
    if engine.answers("top_k"):
        return search(engine, "top_k", member, count)
    if engine.budgeted or not engine.is_exact(member, "map"):
        return search(engine, "map", member, count)

    def maximise(potentials: Potentials) -> tuple[Array, Array]:
        sets = run(engine, "map", potentials).value.astype(np.int8)
        return sets, potentials.score_sets(sets[:, None])[:, 0]

    return top_k_by_partition(maximise, member, count)
