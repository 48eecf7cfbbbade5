"""The noise model: the ways in which a true label set becomes the given one, by one slip."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from labelgraph._base.sparse_entries import entries_at
from labelgraph._base.types import Array, Matrix
from labelgraph.inference.chunks import row_chunks
from labelgraph.potentials import Potentials
from labelgraph.potentials.shortlist import BLANK
from labelgraph.review.wrong_tags.deepest_tags import DeepestTags

#: The kinds of slip. A false tag is drawn by its frequency, or from all labels alike, so "extra"
#: and "both" have two kinds each. "swapped" writes a similar label in place of the true one.
KINDS = ("missing", "extra", "extra", "both", "both", "swapped")
#: In a correction, there is no label to add, or none to remove.
NONE = -1
#: A label may be swapped for this many others.
N_SIMILAR = 3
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
    #: (n or 1, w): the label behind each variable of the potentials that are to be explained.
    columns: Array

    @classmethod
    def of(
        cls, Y: Matrix, likeliest: Matrix, tags: DeepestTags, has_shortlist: bool = False
    ) -> Self:
        """Take the frequencies from sparse Y, and similar labels from some rows' sparse marginals.

        In a taxonomy, the slips are made in the deepest labels.
        """
        Y, (n_rows, n_labels) = tags.of(Y), Y.shape
        counts, n_off = (Y == 1).sum(axis=0) + 0.5, n_rows - (Y != 0).sum(axis=0)
        false_tags = np.stack([counts / counts.sum(), np.full(n_labels, 1 / n_labels)])
        unforeseen = min(N_UNFORESEEN, SHARE_UNFORESEEN * n_rows)
        share = np.maximum(DOUBTED - unforeseen / (unforeseen + counts), 0)
        doubted = share * counts / (n_off + 0.5)
        # A rare tag is listed only near its own rows, and so seems like whatever they suggest.
        similar = _similar_labels(likeliest, counts > (unforeseen if has_shortlist else 0))
        return cls(false_tags, similar, doubted, tags, np.arange(n_labels)[None])

    def take(self, rows: Array) -> Self:
        """Return the slips for some of the rows that ``columns`` describes."""
        return self if len(self.columns) == 1 else replace(self, columns=self.columns[rows])

    def explain(self, potentials: Potentials, sets: Array, known: Array) -> Explanations:
        """Score every correction of the (n, L) sets that changes only ``known`` labels."""
        sets = self.tags.of(sets)
        found, sizes = Explanations.blank(len(sets)), sets.sum(axis=1)
        row_size = potentials.row_size + len(potentials.pairs) + 8 * potentials.n_labels
        for size in np.unique(sizes):
            rows = np.flatnonzero(sizes == size)
            for chunk in row_chunks(len(rows), 8 * (1 + int(size)) * row_size):
                some = rows[chunk]
                own = self.take(some)._explain(potentials.take(some), sets[some], known[some])
                found.fill(some, own)
        return found

    def _explain(self, potentials: Potentials, sets: Array, known: Array) -> Explanations:
        """Explain sets that all have the same number of labels."""
        rows, on = np.arange(len(sets)), np.nonzero(sets)[1].reshape(len(sets), sets[0].sum())
        found, labels = Explanations.blank(len(sets)), np.broadcast_to(self.columns, sets.shape)
        written = labels[rows[:, None], on]
        beside, _, instead = odds = _odds_of_corrections(self.tags, potentials, sets, on, known)
        for kind, (values, adds, removes) in enumerate(self._terms(written, *odds)):
            if not values.size:
                continue
            # "Some label off the shortlist" explains a row, but cannot be suggested.
            named = values * (labels != BLANK)[:, None] if adds else values
            best = (flat := named.reshape(len(sets), -1)).argmax(axis=1)
            found.ratios[:, kind], found.best[:, kind] = values.sum(axis=(1, 2)), flat[rows, best]
            removed, added = np.divmod(best, values.shape[2])
            found.add[:, kind] = labels[rows, added] if adds else NONE
            found.remove[:, kind] = written[rows, removed] if removes else NONE
            if adds and removes:
                # A model learns that tags get left out, and so takes a missing tag for a swap with
                # any unlikely one. To delete a right tag is worse than to keep a false one.
                most = self.doubted_odds[written[rows, removed]] * instead[rows, removed, added]
                found.remove[beside[rows, 0, added] > most, kind] = NONE
        found.add[found.best == 0] = found.remove[found.best == 0] = NONE
        return found

    def _terms(
        self, on: Array, added: Array, removed: Array, replaced: Array
    ) -> Iterator[tuple[Array, bool, bool]]:
        """Yield each kind's (n, removed, added) terms, and whether it adds and removes a label."""
        size = on.shape[1]
        yield added / (size + 1), True, False
        # A false tag is drawn among the labels that the true set lacks.
        written = self.false_tags[:, on, None]
        lacking = 1 - written.sum(axis=2, keepdims=True) + written
        for tags, total in zip(written, lacking, strict=True):
            yield removed * tags / total, False, True
        of_added = self.false_tags[:, self.columns[:, None]]
        for tags, total, shares in zip(written, lacking, of_added, strict=True):
            yield replaced * (tags / max(size, 1)) / np.maximum(total - shares, tags), True, True
        tags = entries_at(self.similar, self.columns[:, None], on[..., None])
        total = np.maximum(1 - tags.sum(axis=1, keepdims=True), 1e-12) + tags
        yield replaced * tags / (max(size, 1) * total), True, True

    def plant(self, kind: int, Y: Matrix, seed: int) -> Matrix:
        """Return sparse (n, L) labels after one slip of this kind, in the rows that allow it."""
        generator, name = np.random.default_rng([seed, kind]), KINDS[kind]
        tags = self.tags.of(Y)
        changes = [] if name == "extra" else [_draw(tags == 1, generator)]
        if name == "swapped":
            similar = self.similar[changes[0]]
            changes.append(_draw(similar - similar.multiply(Y != 0), generator))
        elif name != "missing":
            changes.append(_draw_off(Y, self.false_tags[kind - KINDS.index(name)], generator))
        is_possible = (np.array(changes) != NONE).all(axis=0)
        return self.tags.labels(flipped(tags, *np.where(is_possible, changes, NONE)))


def flipped(tags: Matrix, *changes: Array) -> Matrix:
    """Flip known entries of sparse (n, L) tags: each of (n,) ``changes`` has a label or NONE."""
    for labels in changes:
        rows = np.flatnonzero(labels != NONE)
        steps = (1 - 2 * entries_at(tags, rows, labels[rows])).astype(np.int8)
        tags = tags + sparse.csr_array((steps, (rows, labels[rows])), tags.shape)
    return tags


def _draw(weights: Matrix, generator: np.random.Generator) -> Array:
    """Return a column for each row of sparse weights, or NONE for an empty row."""
    totals = np.append(0.0, weights.data.cumsum())
    low, high = totals[weights.indptr[:-1]], totals[weights.indptr[1:]]
    entries = np.searchsorted(totals, generator.uniform(low, high), side="right") - 1
    return np.where(high > low, np.append(weights.indices, NONE)[entries], NONE)


def _draw_off(Y: Matrix, shares: Array, generator: np.random.Generator) -> Array:
    """Return a label that is off for each row of sparse Y, drawn by its (L,) share; or NONE."""
    labels, rows = np.full(Y.shape[0], NONE), np.flatnonzero(np.diff(Y.indptr) < Y.shape[1])
    while len(rows):
        labels[rows] = generator.choice(len(shares), len(rows), p=shares)
        rows = rows[entries_at(Y, rows, labels[rows]) != 0]
    return labels


def _odds_of_corrections(
    tags: DeepestTags, potentials: Potentials, sets: Array, on: Array, known: Array
) -> tuple[Array, Array, Array]:
    """Return P(corrected)/P(given) if a label is added, removed, or replaced by another.

    ``on`` is (n, s), the labels of each set. The shapes are (n, 1, L), (n, s, 1) and (n, s, L).
    """
    rows, size = np.arange(len(sets))[:, None], on.shape[1]
    starts = sets[:, None].repeat(1 + size, axis=1)
    starts[rows, 1 + np.arange(size), on] = 0
    own, changed = tags.flips(potentials, starts, on)
    # If the given set is forbidden, every allowed neighbour is far likelier, and the best most.
    best = changed.max(axis=(1, 2), initial=np.finfo(float).min / 2)
    given = np.where(np.isneginf(own[:, 0]), best - MAX_GAIN, own[:, 0])
    odds = np.exp(np.minimum(changed - given[:, None, None], MAX_GAIN))
    removable, addable = known[rows, on, None], (known & (sets == 0))[:, None]
    removed = odds[:, 0][rows, on, None] * removable
    return odds[:, :1] * addable, removed, odds[:, 1:] * (addable & removable)


def _similar_labels(likeliest: Matrix, may_be_written: Array) -> sparse.csr_array:
    """Two labels are similar if the model finds them likely in the same rows."""
    n_labels = likeliest.shape[1]
    products = (likeliest.T @ likeliest).tocoo()
    (first, second), squares = products.coords, products.diagonal() + 1e-12
    weights = products.data**2 / (squares[first] * squares[second]) * (first != second)
    weights *= may_be_written[second]
    order = np.lexsort((-weights, first))
    ranks = np.arange(len(order)) - np.searchsorted(first[order], first[order])
    kept = order[(ranks < N_SIMILAR) & (weights[order] > 0)]
    first, second, weights = first[kept], second[kept], weights[kept]
    shares = weights / np.bincount(first, weights)[first]
    return sparse.csr_array((shares, (first, second)), (n_labels, n_labels))
