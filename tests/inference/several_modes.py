"""Generated models with several modes, whose marginals and log Z are known."""

from contextlib import contextmanager
from itertools import combinations
from unittest.mock import patch

import numpy as np
from scipy.special import logsumexp

from labelgraph import AtMost, ExactlyOne, Implies, LabelGraph, Potentials, infer
from labelgraph.inference import auto


def from_spins(fields, couplings):
    """Return the potentials of Σ h·s + Σ J·s·s over spins s = 2y - 1, up to a constant."""
    graph = LabelGraph.full(len(couplings))
    unary = 2 * fields - 2 * (couplings.sum(axis=1) - couplings.diagonal())
    return Potentials.pairwise(graph, np.atleast_2d(unary), 4 * couplings[*graph.edge_index.T])


def solve_blocks(potentials, block_of):
    """Sum over how many labels of each block are on, which is all that the pairs depend on."""
    unary, matrix = potentials.unary[0], potentials.coupling_matrix()[0]
    blocks = [np.flatnonzero(block_of == block) for block in np.unique(block_of)]

    def log_partition(without):
        counts = np.meshgrid(*(np.arange(len(block) + 1) for block in blocks), indexing="ij")
        total = 0.0
        for block, count in zip(blocks, counts, strict=True):
            ways = np.append(0.0, np.full(len(block), -np.inf))
            for label in block[block != without]:
                ways[1:] = np.logaddexp(ways[1:], ways[:-1] + unary[label])
            total = total + ways[count] + matrix[block[0], block[1]] * count * (count - 1) / 2
        for a, b in combinations(range(len(blocks)), 2):
            total = total + matrix[blocks[a][0], blocks[b][0]] * counts[a] * counts[b]
        return logsumexp(total)

    log_z = log_partition(-1)
    return 1 - np.exp([log_partition(label) - log_z for label in range(len(unary))]), log_z


def blocks(rng):
    """Three blocks of 6 to 15 labels that mostly agree, with weak couplings between blocks."""
    sizes = rng.integers(6, 16, 3)
    block_of = rng.permutation(np.repeat(np.arange(3), sizes))
    between = np.triu(rng.normal(0, 0.5, (3, 3)), 1) / np.outer(sizes, sizes)
    couplings = between + between.T + np.diag(rng.uniform(1, 4, 3) / sizes)
    potentials = from_spins(rng.normal(0, 0.15, sizes.sum()), couplings[block_of][:, block_of])
    return potentials, *solve_blocks(potentials, block_of)


def enumerated(potentials):
    posterior = infer(potentials, "exhaustive")
    return potentials, posterior.marginals()[0], posterior.log_partition()[0]


def patterns(rng, n=18):
    """A Hopfield network, with a mode at each of three patterns and at their opposites."""
    stored = rng.choice([-1.0, 1.0], (3, n))
    return enumerated(from_spins(rng.normal(0, 0.2, n), rng.uniform(1, 4) * stored.T @ stored / n))


def glass(rng, n=18):
    """Strong couplings of random signs."""
    upper = np.triu(rng.normal(0, rng.uniform(1, 5) / n**0.5, (n, n)), 1)
    return enumerated(from_spins(rng.normal(0, 0.2, n), upper + upper.T))


def needle(rng, n=18):
    """A wide mode of independent labels, and one far set that a table makes about as probable."""
    unary = rng.normal(-1.0, 0.5, (1, n))
    table = np.zeros(2**10)
    table[-1] = np.logaddexp(0, -unary[0, :10]).sum() + rng.normal()
    graph = LabelGraph.from_cliques(n, [range(10), *combinations(range(9, n), 2)])
    tables = [table if len(c) == 10 else rng.normal(0, 0.1, 4) for c in graph.clique_index]
    return enumerated(Potentials.tables(graph, tables, unary))


def constrained(rng, n=18):
    """Weaker couplings, under constraints that single flips cannot cross."""
    upper = np.triu(rng.normal(0, rng.uniform(0.5, 2.5) / n**0.5, (n, n)), 1)
    potentials = from_spins(rng.normal(0, 0.3, n), upper + upper.T)
    names = [potentials.graph.labels[label] for label in rng.permutation(n)]
    ring = [Implies(a, b) for a, b in zip(names[:5], names[1:5] + names[:1], strict=True)]
    return enumerated(potentials.given(None, [*ring, ExactlyOne(names[5:9]), AtMost(11)]))


def of_blocks(unary, between, block_of):
    """Return the potentials whose pair weights depend only on the labels' blocks."""
    graph = LabelGraph.full(len(unary))
    return Potentials.pairwise(graph, unary[None], between[*block_of[graph.edge_index].T])


def among_rare_labels(rng, n_blocks, rivalry):
    """Blocks that come on whole or not at all, about as often, and repel 30 to 60 rare labels."""
    sizes = np.append(rng.integers(30, 61), rng.integers(6, 21 if n_blocks == 1 else 11, n_blocks))
    block_of = rng.permutation(np.repeat(np.arange(n_blocks + 1), sizes))
    attraction = rng.uniform(0.8, 3, n_blocks)
    between = np.full((n_blocks + 1, n_blocks + 1), -rivalry)
    between[0] = between[:, 0] = -rng.uniform(0.2, 1)
    np.fill_diagonal(between, [0.001, *attraction])
    unary = rng.normal(-2.5, 0.5, len(block_of))
    log_z_of_rare = np.logaddexp(0, unary[block_of == 0]).sum()
    for block, size in enumerate(sizes[1:], 1):
        total = log_z_of_rare + rng.normal() - attraction[block - 1] * size * (size - 1) / 2
        spread = rng.normal(0, 0.5, size)
        unary[block_of == block] = total / size + spread - spread.mean()
    potentials = of_blocks(unary, between, block_of)
    return potentials, *solve_blocks(potentials, block_of)


def narrow_block(rng):
    """One such block, which no random start leads to."""
    return among_rare_labels(rng, 1, 0.0)


def rival_blocks(rng):
    """Three such blocks, which exclude each other."""
    return among_rare_labels(rng, 3, 1.0)


def disguised_blocks(rng):
    """Two such blocks with a random half of all labels negated, so that weights have both signs."""
    plain, marginals, log_z = among_rare_labels(rng, 2, 0.0)
    negated, matrix = rng.integers(2, size=plain.n_labels), plain.coupling_matrix()[0]
    signs = 1 - 2 * negated
    unary = signs * (plain.unary + matrix @ negated)
    weights = (np.outer(signs, signs) * matrix)[*plain.graph.edge_index.T]
    offset = plain.unary[0] @ negated + negated @ matrix @ negated / 2
    return (
        Potentials.pairwise(plain.graph, unary, weights),
        abs(negated - marginals),
        log_z - offset,
    )


def rare_cause(rng, n=18):
    """A chain in which one rare label explains the evidence about as well as coincidence does."""
    n_seen, graph = rng.integers(2, 7), LabelGraph.full(n, directed=True)
    parent, child = graph.edge_index.T
    is_seen = np.arange(n) >= n - n_seen
    base = np.where(is_seen, rng.normal(-2.5, 0.3, n), rng.normal(-1, 1, n))
    base[0] = -np.logaddexp(0, -base[is_seen]).sum() + rng.normal()
    weights = np.where((parent == 0) & is_seen[child], 6.0, rng.normal(0, 0.1, len(parent)))
    evidence = dict.fromkeys(np.flatnonzero(is_seen).tolist(), 1)
    return enumerated(Potentials.directed(graph, base[None], weights).given(evidence, None))


FAMILIES = (
    *(blocks, patterns, glass, needle, constrained),
    *(narrow_block, rival_blocks, disguised_blocks, rare_cause),
)


@contextmanager
def no_exact_inference():
    """Leave "auto" no exact engine, nor mini-buckets that are wide enough to be one."""
    with (
        patch.object(auto, "cheapest_exact", lambda *_: (np.inf, None)),
        patch.object(auto, "MOST_FOR_EXACT", 0),
        patch.object(auto, "SOON_EXACT", 0),
        patch.object(auto, "MINI_BUCKET_WIDTHS", (6,)),
        patch.object(auto, "_choice", auto._choice.__wrapped__),
        patch.object(auto, "_last_resorts", auto._last_resorts.__wrapped__),
    ):
        yield
