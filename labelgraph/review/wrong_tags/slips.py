"""The noise model: the ways in which a true label set becomes the given one, by one slip."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from labelgraph._base.types import Array
from labelgraph.inference.chunks import row_chunks
from labelgraph.potentials import Potentials
from labelgraph.review.wrong_tags.deepest_tags import DeepestTags

#: The kinds of slip. A false tag is drawn by its frequency, or from all labels alike, so "extra"
#: and "both" have two kinds each. "swapped" writes a similar label in place of the true one.
KINDS = ("missing", "extra", "extra", "both", "both", "swapped")
#: In a correction, there is no label to add, or none to remove.
NONE = -1
#: A label may be swapped for this many others, which are sought among this many of a row's labels.
N_SIMILAR, N_LIKELIEST = 3, 8
#: No correction counts as more than e to this power times as likely, or less likely.
MAX_GAIN = 100.0
#: A tag makes way for another only if the row leaves it at most this share of its usual odds.
DOUBTED = 1 / 3
#: About this many of a tag's right uses are unlike all the others, so no model foresees them;
#: in small data, those in this share of the rows.
N_UNFORESEEN, SHARE_UNFORESEEN = 10, 0.01


class Explanations(NamedTuple):
    """How well each kind of slip explains the given sets of n rows. Each is (n, kinds)."""

    #: Σ P(given | corrected)·P(corrected)/P(given), over the corrections that undo such a slip.
    ratios: Array
    #: The largest term of that sum, and the labels that its correction adds and removes.
    best: Array
    add: Array
    remove: Array

    @classmethod
    def blank(cls, n_rows: int) -> Self:
        shape = n_rows, len(KINDS)
        return cls(np.zeros(shape), np.zeros(shape), np.full(shape, NONE), np.full(shape, NONE))

    def fill(self, rows: Array, part: "Explanations") -> None:
        for whole, values in zip(self, part, strict=True):
            whole[rows] = values


@dataclass(frozen=True)
class Slips:
    """Which false tags get written. A true tag is as likely to be left out as any other."""

    #: (2, L): the probability of each false tag, if drawn by frequency and if drawn uniformly.
    false_tags: Array
    #: (L, L), sparse: row k has the probability of each label that is written in place of k.
    similar: sparse.csr_array
    #: (L,): the odds under which a tag looks false by itself. A rare tag never does.
    doubted_odds: Array
    tags: DeepestTags

    @classmethod
    def of(cls, Y: Array, marginals: Array, edges: Any = ()) -> Self:
        """Take the frequencies from Y, and the similar labels from (m, L) held-out marginals.

        With a taxonomy's (E, 2) ``edges``, the slips are made in the deepest labels.
        """
        tags = DeepestTags(np.array(edges, np.int64).reshape(-1, 2))
        Y, marginals = tags.of(Y), tags.marginals(marginals)
        counts = (Y == 1).sum(axis=0) + 0.5
        uniform = np.full(len(counts), 1 / len(counts))
        false_tags = np.stack([counts / counts.sum(), uniform])
        usual_odds = counts / ((Y == 0).sum(axis=0) + 0.5)
        unforeseen = min(N_UNFORESEEN, SHARE_UNFORESEEN * len(Y))
        share = np.maximum(DOUBTED - unforeseen / (unforeseen + counts), 0)
        return cls(false_tags, _similar_labels(marginals), share * usual_odds, tags)

    def explain(self, potentials: Potentials, sets: Array, known: Array) -> Explanations:
        """Score every correction of the (n, L) sets that changes only ``known`` labels."""
        sets = self.tags.of(sets)
        found, sizes = Explanations.blank(len(sets)), sets.sum(axis=1)
        row_size = potentials.row_size + len(potentials.pairs) + 8 * potentials.n_labels
        for size in np.unique(sizes):
            rows = np.flatnonzero(sizes == size)
            for chunk in row_chunks(len(rows), 8 * (1 + int(size)) * row_size):
                some = rows[chunk]
                found.fill(some, self._explain(potentials.take(some), sets[some], known[some]))
        return found

    def _explain(self, potentials: Potentials, sets: Array, known: Array) -> Explanations:
        """Explain sets that all have the same number of labels."""
        rows, on = np.arange(len(sets)), np.nonzero(sets)[1].reshape(len(sets), sets[0].sum())
        found = Explanations.blank(len(sets))
        beside, _, instead = odds = _odds_of_corrections(self.tags, potentials, sets, on, known)
        for kind, (values, adds, removes) in enumerate(self._terms(sets, on, *odds)):
            if not values.size:
                continue
            flat = values.reshape(len(sets), -1)
            best = flat.argmax(axis=1)
            found.ratios[:, kind], found.best[:, kind] = flat.sum(axis=1), flat[rows, best]
            removed, added = np.divmod(best, values.shape[2])
            found.add[:, kind] = added if adds else NONE
            found.remove[:, kind] = on[rows, removed] if removes else NONE
            if adds and removes:
                # A model learns that tags get left out, and so takes a missing tag for a swap with
                # any unlikely one. To delete a right tag is worse than to keep a false one.
                most = self.doubted_odds[on[rows, removed]] * instead[rows, removed, added]
                found.remove[beside[rows, 0, added] > most, kind] = NONE
        found.add[found.best == 0] = found.remove[found.best == 0] = NONE
        return found

    def _terms(
        self, sets: Array, on: Array, added: Array, removed: Array, replaced: Array
    ) -> Iterator[tuple[Array, bool, bool]]:
        """Yield each kind's (n, removed, added) terms, and whether it adds and removes a label."""
        size = on.shape[1]
        yield added / (size + 1), True, False
        # A false tag is drawn among the labels that the true set lacks.
        written = self.false_tags[:, on, None]
        lacking = 1 - written.sum(axis=2, keepdims=True) + written
        for tags, total in zip(written, lacking, strict=True):
            yield removed * tags / total, False, True
        for tags, total, shares in zip(written, lacking, self.false_tags, strict=True):
            yield replaced * (tags / max(size, 1)) / np.maximum(total - shares, tags), True, True
        tags = self.similar.T.tocsr()[on.ravel()].toarray().reshape(replaced.shape)
        total = np.maximum(1 - tags.sum(axis=1, keepdims=True), 1e-12) + tags
        yield replaced * tags / (max(size, 1) * total), True, True

    def plant(self, kind: int, Y: Array, seed: int) -> Array:
        """Return (n, L) labels after one slip of this kind, or as they are if it cannot happen."""
        generator, name = np.random.default_rng([seed, kind]), KINDS[kind]

        def draw(weights: Array) -> tuple[Array, Array]:
            totals = weights.cumsum(axis=1)
            drawn = generator.random((len(totals), 1)) * totals[:, -1:]
            return (totals > drawn).argmax(axis=1), totals[:, -1] > 0

        slipped = self.tags.of(Y).copy()
        changes = [] if name == "extra" else [draw(slipped == 1)]
        if name != "missing":
            tags = (
                self.similar[changes[0][0]].toarray()
                if name == "swapped"
                else self.false_tags[kind - KINDS.index(name)]
            )
            changes.append(draw(tags * (Y == 0)))
        rows = np.flatnonzero(np.all([is_possible for _, is_possible in changes], axis=0))
        for labels, _ in changes:
            slipped[rows, labels[rows]] ^= 1
        return self.tags.labels(slipped)


def _odds_of_corrections(
    tags: DeepestTags, potentials: Potentials, sets: Array, on: Array, known: Array
) -> tuple[Array, Array, Array]:
    """Return P(corrected)/P(given) if a label is added, removed, or replaced by another.

    ``on`` is (n, s), the labels of each set. The shapes are (n, 1, L), (n, s, 1) and (n, s, L).
    """
    rows, size = np.arange(len(sets))[:, None], on.shape[1]
    starts = sets[:, None].repeat(1 + size, axis=1)
    starts[rows, 1 + np.arange(size), on] = 0
    own, flipped = tags.flips(potentials, starts, on)
    # If the given set is forbidden, every allowed neighbour is far likelier, and the best most.
    best = flipped.max(axis=(1, 2), initial=np.finfo(float).min / 2)
    given = np.where(np.isneginf(own[:, 0]), best - MAX_GAIN, own[:, 0])
    odds = np.exp(np.minimum(flipped - given[:, None, None], MAX_GAIN))
    removable, addable = known[rows, on, None], (known & (sets == 0))[:, None]
    removed = odds[:, 0][rows, on, None] * removable
    return odds[:, :1] * addable, removed, odds[:, 1:] * (addable & removable)


def _similar_labels(marginals: Array) -> sparse.csr_array:
    """Two labels are similar if the model finds them likely in the same rows."""
    n_rows, n_labels = marginals.shape
    count = min(N_LIKELIEST, n_labels)
    labels = np.argpartition(-marginals, count - 1, axis=1)[:, :count]
    values, starts = np.take_along_axis(marginals, labels, 1), count * np.arange(n_rows + 1)
    likeliest = sparse.csr_array((values.ravel(), labels.ravel(), starts), marginals.shape)
    products = (likeliest.T @ likeliest).tocoo()
    (first, second), squares = products.coords, products.diagonal() + 1e-12
    weights = products.data**2 / (squares[first] * squares[second]) * (first != second)
    order = np.lexsort((-weights, first))
    ranks = np.arange(len(order)) - np.searchsorted(first[order], first[order])
    kept = order[(ranks < N_SIMILAR) & (weights[order] > 0)]
    first, second, weights = first[kept], second[kept], weights[kept]
    shares = weights / np.bincount(first, weights)[first]
    return sparse.csr_array((shares, (first, second)), (n_labels, n_labels))
