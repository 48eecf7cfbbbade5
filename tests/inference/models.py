"""Random models of every kind, each with its scores worked out apart from the library."""

from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
from scipy.special import logsumexp
from sklearn.tree import DecisionTreeClassifier

from labelgraph import AtLeast, AtMost, ExactlyOne, Excludes, Implies, LabelGraph, Potentials
from labelgraph.inference import ENGINES

#: The other two take models of their own kind, which test_taxonomies.py makes.
GENERAL_ENGINES = [name for name in ENGINES if name not in ("graph_cut", "noisy_or")]
N_ROWS, N_LABELS = 5, 6
SETS = np.array(list(product([0, 1], repeat=N_LABELS)))


@dataclass
class Model:
    potentials: Potentials
    scores: np.ndarray  # (n, 2**L)


def pairwise(edges, rng, draw=None, per_row=False):
    draw = draw or (lambda size: rng.normal(size=size))
    unary = draw((N_ROWS, N_LABELS))
    weights = draw((N_ROWS, len(edges)) if per_row else len(edges))
    scores = np.zeros((N_ROWS, len(SETS)))
    for row, (place, y) in product(range(N_ROWS), enumerate(SETS)):
        own = weights[row] if per_row else weights
        scores[row, place] = sum(unary[row, y == 1]) + sum(
            weight for (a, b), weight in zip(edges, own, strict=True) if y[a] and y[b]
        )
    graph = LabelGraph.from_edges(N_LABELS, edges)
    return Model(Potentials.pairwise(graph, unary, weights), scores)


def cliques(rng):
    scopes = [(2, 0, 1), (1, 3, 4), (4, 2), (5,)]
    tables = [rng.normal(size=(N_ROWS, 2 ** len(scope))) for scope in scopes]
    tables[2] = tables[2][0]
    scores = sum(
        table[..., [int("".join(map(str, y[list(scope)])), 2) for y in SETS]]
        for scope, table in zip(scopes, tables, strict=True)
    )
    return Model(Potentials.tables(LabelGraph.from_cliques(N_LABELS, scopes), tables), scores)


def listed(rng):
    places = rng.permutation(len(SETS))[:50]
    scores = np.full((N_ROWS, len(SETS)), -np.inf)
    scores[:, places] = rng.normal(size=(N_ROWS, len(places)))
    return Model(Potentials.listed(N_LABELS, SETS[places], scores[:, places]), scores)


def sized(rng):
    model, by_size = pairwise(TREE, rng), rng.normal(size=4)
    scores = model.scores + by_size[np.minimum(SETS.sum(axis=1), 3)]
    return Model(model.potentials.with_size_scores(by_size), scores)


def directed(edges, rng, scale=1.0):
    base, weights = scale * rng.normal(size=(N_ROWS, N_LABELS)), scale * rng.normal(size=len(edges))
    log_odds = np.repeat(base[:, None], len(SETS), axis=1)
    for (parent, child), weight in zip(edges, weights, strict=True):
        log_odds[:, :, child] += weight * SETS[:, parent]
    scores = -np.logaddexp(0, (1 - 2 * SETS) * log_odds).sum(axis=2)
    graph = LabelGraph.from_edges(N_LABELS, edges, directed=True)
    return Model(Potentials.directed(graph, base, weights), scores)


def shuffled_chain(rng, scale=1.0):
    return directed(list(combinations(rng.permutation(N_LABELS).tolist(), 2)), rng, scale)


def classifiers(rng):
    order = rng.permutation(N_LABELS).tolist()
    X, Y = rng.normal(size=(300, 2)), rng.integers(2, size=(300, N_LABELS))
    trees, scores = [None] * N_LABELS, np.zeros((N_ROWS, len(SETS)))
    for depth, label in enumerate(order):
        tree = DecisionTreeClassifier(min_samples_leaf=25, max_features=1, random_state=0)
        trees[label] = tree.fit(np.hstack([X, Y[:, order[:depth]]]), Y[:, label])
        for row in range(N_ROWS):
            inputs = np.hstack([np.tile(X[row], (len(SETS), 1)), SETS[:, order[:depth]]])
            scores[row] += np.log(tree.predict_proba(inputs)[np.arange(len(SETS)), SETS[:, label]])
    graph = LabelGraph.from_edges(N_LABELS, combinations(order, 2), directed=True)
    return Model(Potentials.classifiers(graph, X[:N_ROWS], trees), scores)


def mixture(members):
    weights = np.arange(1.0, len(members) + 1)
    logs = [m.scores - logsumexp(m.scores, axis=1, keepdims=True) for m in members]
    scores = logsumexp(logs, axis=0, b=(weights / weights.sum())[:, None, None])
    return Model(Potentials.mixture([m.potentials for m in members], weights), scores)


def forbidding(edges, rng):
    def draw(size):
        values = rng.normal(size=size)
        values[..., -1] = -np.inf
        return values

    return pairwise(edges, rng, draw)


TREE = [(3, 0), (3, 1), (1, 4), (4, 2), (5, 4)]
FULL = list(combinations(range(N_LABELS), 2))
KINDS = {
    "independent": lambda rng: pairwise([], rng),
    "forest": lambda rng: pairwise([(0, 1), (2, 3)], rng),
    "tree": lambda rng: pairwise(TREE, rng),
    "tree with weights for each row": lambda rng: pairwise(TREE, rng, per_row=True),
    "tree with ties": lambda rng: pairwise(TREE, rng, lambda size: 1.0 * rng.integers(-1, 2, size)),
    "tree with huge scores": lambda rng: pairwise(
        TREE, rng, lambda size: rng.normal(0, 1000, size)
    ),
    "tree with -inf": lambda rng: forbidding([*TREE[1:], TREE[0]], rng),
    "full": lambda rng: pairwise(FULL, rng, lambda size: rng.normal(0, 0.5, size)),
    "full with ties": lambda rng: pairwise(FULL, rng, lambda size: 0.1 * rng.integers(-2, 3, size)),
    "full with huge scores": lambda rng: pairwise(
        FULL, rng, lambda size: rng.normal(0, 1000, size)
    ),
    "all tied": lambda rng: pairwise(FULL, rng, np.zeros),
    "cliques": cliques,
    "listed": listed,
    "size term": sized,
    "directed tree": lambda rng: directed([(3, 0), (3, 1), (1, 4), (4, 2), (4, 5)], rng),
    "chain": shuffled_chain,
    "chain with huge scores": lambda rng: shuffled_chain(rng, 1000.0),
    "chain of classifiers": classifiers,
    "mixture of chains": lambda rng: mixture([shuffled_chain(rng, 1.5) for _ in range(2)]),
    "mixture with a list": lambda rng: mixture([pairwise(TREE, rng), listed(rng)]),
    "mixture of trees": lambda rng: mixture([pairwise(TREE, rng), pairwise([(0, 5)], rng)]),
}

EVIDENCE = np.full((N_ROWS, N_LABELS), np.nan)
EVIDENCE[[0, 1, 1, 3, 4], [4, 0, 5, 2, 3]] = [1, 1, 0, 0, 1]
AGREES = ~(SETS[None] + EVIDENCE[:, None] == 1).any(axis=2)
SIZES = SETS.sum(axis=1)
#: Keywords of infer, and the (n or 1, 2**L) sets that they allow.
CONDITIONS = {
    "plain": ({}, np.ones((1, len(SETS)), bool)),
    "evidence": ({"evidence": EVIDENCE}, AGREES),
    "upper constraints": (
        {"constraints": [Implies(0, 4), Excludes(1, 2, 3), AtMost(3)]},
        ((SETS[:, 0] <= SETS[:, 4]) & (SETS[:, 1:4].sum(axis=1) <= 1) & (SIZES <= 3))[None],
    ),
    "all constraints and evidence": (
        {
            "constraints": [ExactlyOne([1, 2, 3, 5]), AtLeast(2), Implies(0, 4)],
            "evidence": EVIDENCE,
        },
        (SETS[:, [1, 2, 3, 5]].sum(axis=1) == 1)
        & (SIZES >= 2)
        & (SETS[:, 0] <= SETS[:, 4])
        & AGREES,
    ),
}


class Truth:
    """Every query, by brute force."""

    def __init__(self, model, allowed):
        self.scores = np.where(allowed, model.scores, -np.inf)
        self.log_partition = logsumexp(self.scores, axis=1)
        self.log_probs = self.scores - self.log_partition[:, None]
        self.probabilities = p = np.exp(self.log_probs)
        self.marginals = p @ SETS
        self.pair_marginals = np.einsum("ns,sj,sk->njk", p, SETS, SETS)
        self.size_marginals = np.einsum("ns,sj,sk->njk", p, SETS, np.eye(N_LABELS + 1)[SIZES])
        self.entropy = -(p * np.where(p > 0, self.log_probs, 0)).sum(axis=1)
        # A stable sort leaves tied sets in lexicographic order.
        self.ranking = np.argsort(-self.scores.round(8), axis=1, kind="stable")
        self.map = SETS[self.ranking[:, 0]]


def places(sets):
    return sets @ 2 ** np.arange(N_LABELS)[::-1]
