"""From features to each row's few dozen likeliest labels, with calibrated log-odds."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from labelgraph._base.equal_rows import first_equal, first_with_key
from labelgraph._base.parallel.threads import run_threaded
from labelgraph._base.progress import progress
from labelgraph._base.rows import even_blocks, take_rows
from labelgraph._base.types import Array, Matrix
from labelgraph.learners.default._embedded import EncoderUser
from labelgraph.learners.default._training_rows import LEAST_WEIGHT
from labelgraph.learners.default.shortlist._features import ColumnEmbeddings, FeatureMap, Features
from labelgraph.learners.default.shortlist._names import NameIndex
from labelgraph.learners.default.shortlist._reranker import fit_reranker, reranked
from labelgraph.learners.default.shortlist._scorers import Scorers
from labelgraph.preprocessing.table_encoder import TableEncoder
from labelgraph.splits.inner import holdable
from labelgraph.splits.related.copies import find_relatives, joined, numbered

#: A shortlist has this many labels for each that a typical row has, within these bounds.
LISTED_PER_LABEL, N_LISTED = 4, (32, 96)
#: So many times more are scored.
CANDIDATES_PER_LISTED = 2
#: The re-ranker learns from a fold of about this many rows, or from several smaller folds.
HELD_OUT_ROWS, N_FOLDS = 8000, 5
#: So many rows tell whether the labels' names say anything, and how many labels a row has.
JUDGED_ROWS = 4000
_BLOCK_ROWS = 2048


class HeldOutShortlists(NamedTuple):
    """Training rows, scored by models that saw neither them, their copies nor their groups."""

    rows: Array  #: (h,) places in X
    columns: Array  #: (h, m) int32 labels, the likeliest first
    log_odds: Array  #: (h, m)
    weights: Array  #: (h,), with a mean of about 1


class _Training(NamedTuple):
    features: Features
    Y: Matrix
    weights: Array  #: (n,); 0 for a row that is not learned from, as a further copy is not
    groups: Array  #: (n,) numbers from 0


class Shortlister:
    """Finds and scores each row's likeliest labels, among any number of them.

    Candidates come from the labels of the nearest training rows, from the nearest label centroids,
    and from the labels' names. A linear SVM for each label scores them, and a small network,
    fitted to held-out rows, joins all that evidence into log-odds. They are calibrated one by one,
    and know nothing of which labels go together.

    Examples
    --------
    >>> from scipy import sparse
    >>> texts = np.array([f"{word} {i}" for i in range(30) for word in ("rose", "sea")], object)
    >>> Y = sparse.csr_array(np.tile(np.eye(2, dtype=np.int8), (30, 1)))
    >>> shortlister = Shortlister(("red", "blue"), None, None, False, 0)
    >>> held_out = shortlister.fit(texts, Y)
    >>> shortlister(np.array(["the sea"], object))[0].tolist()
    [[1, 0]]
    """

    def __init__(
        self, labels: tuple[Any, ...], encoder: Any, n_jobs: int | None, verbose: bool, seed: int
    ) -> None:
        self.labels, self.encoder = labels, encoder
        self.n_jobs, self.verbose, self.seed = n_jobs, verbose, seed

    def fit(
        self, X: Matrix, Y: Matrix, sample_weight: Array | None = None, groups: Array | None = None
    ) -> HeldOutShortlists:
        """Fit to X and (n, L) CSR labels with -1 for unknown. Return some rows' shortlists."""
        training = self._prepare(X, Y, sample_weight, groups)
        n_folds = max(N_FOLDS, round(np.count_nonzero(training.weights) / HELD_OUT_ROWS))
        held_out = self._fit_reranker(training, self._fits_without(training, n_folds))
        self.scorers_ = self._scorers(training, training.weights > 0)
        return held_out

    def held_out_for_all(
        self, X: Matrix, Y: Matrix, sample_weight: Array | None = None, groups: Array | None = None
    ) -> HeldOutShortlists:
        """Fit, and return the shortlist of every row in order, from a fit without its fold.

        A further copy of a row, which is not learned from, has a weight of 0.
        """
        training = self._prepare(X, Y, sample_weight, groups)
        shape = Y.shape[0], self.n_listed_
        columns, log_odds = np.empty(shape, np.int32), np.empty(shape)
        self._fit_reranker(training, self._fits_without(training, N_FOLDS))
        for scorers, rows in self._fits_without(training, N_FOLDS):
            for some in even_blocks(len(rows), HELD_OUT_ROWS):
                found = self._scores(scorers, training.features.take(rows[some]))
                columns[rows[some]], log_odds[rows[some]] = self._ranked(*found)
        self.scorers_ = self._scorers(training, training.weights > 0)
        return HeldOutShortlists(np.arange(len(columns)), columns, log_odds, training.weights)

    def __call__(self, X: Matrix) -> tuple[Array, Array]:
        """Return each row's (n, m) distinct labels, the likeliest first, and their log-odds."""

        def shortlist(rows: slice) -> tuple[Array, Array]:
            return self._ranked(*self.scorers_(self.features_(take_rows(X, rows)), self.names_))

        if not X.shape[0]:
            return np.empty((0, self.n_listed_), np.int32), np.empty((0, self.n_listed_))
        return self._in_blocks(shortlist, X.shape[0])

    def table_encoder(self) -> TableEncoder | None:
        """Return how a table's columns are read, if X was one."""
        return self.features_.table

    @property
    def embedded(self) -> list[EncoderUser]:
        """The parts that must be told to ``use`` the pretrained encoder after loading."""
        return [self.features_.embeddings] if self.features_.embeddings else []

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"encoder": None}

    def _prepare(
        self, X: Matrix, Y: Matrix, weights: Array | None, given: Array | None
    ) -> _Training:
        table, related = _related(X)
        settings = self.labels, self.n_jobs, self.verbose
        embeddings = (
            None if self.encoder is None else ColumnEmbeddings(self.encoder, table, *settings)
        )
        self.features_ = FeatureMap(table, embeddings)
        kept = np.flatnonzero(weights := _once_per_copy(X, Y, related, weights))
        self.features_.fit(X if weights.all() else take_rows(X, kept), self.labels, self.seed)
        features, some = self.features_(X, self.n_jobs), kept[:: -(-len(kept) // JUDGED_ROWS)]
        texts = self.features_.texts_
        self.names_ = NameIndex.fit(self.labels, texts, features.keys[some], Y[some])
        typical = LISTED_PER_LABEL * (Y[some] > 0).sum() / len(some)
        self.n_listed_ = min(int(np.clip(typical, *N_LISTED)), Y.shape[1])
        self.n_candidates_ = min(int(CANDIDATES_PER_LISTED * self.n_listed_), Y.shape[1])
        groups = related if given is None else joined(numbered(given)[0], related)
        return _Training(features, Y, weights, holdable(groups))

    def _fits_without(self, training: _Training, n_folds: int) -> Iterator[tuple[Scorers, Array]]:
        """Yield the base learners of a fit without each fold in turn, and the fold's rows."""
        generator, groups = np.random.default_rng(self.seed), training.groups
        folds = (generator.permutation(groups.max() + 1) % n_folds)[groups]
        for fold in progress(np.unique(folds), "Fitting without each fold", self.verbose):
            rows = generator.permutation(np.flatnonzero(folds == fold))
            yield self._scorers(training, (folds != fold) & (training.weights > 0)), rows

    def _fit_reranker(
        self, training: _Training, fits: Iterator[tuple[Scorers, Array]]
    ) -> HeldOutShortlists:
        """Learn from the first fits, until they have left out enough rows."""
        found = []
        for scorers, rows in fits:
            if len(rows := rows[training.weights[rows] > 0][: HELD_OUT_ROWS * 5 // 4]):
                found.append((rows, *self._scores(scorers, training.features.take(rows))))
            if sum(len(own[0]) for own in found) >= HELD_OUT_ROWS * 0.6:
                break
        rows, columns, scores = map(np.concatenate, zip(*found, strict=True))
        truth, weights = training.Y[rows[:, None], columns].toarray(), training.weights[rows]
        self.reranker_ = fit_reranker(scores, truth, weights, self.seed)
        return HeldOutShortlists(rows, *self._ranked(columns, scores), weights)

    def _scorers(self, training: _Training, is_seen: Array) -> Scorers:
        features, Y, weights, _ = training
        if not is_seen.all():
            seen = np.flatnonzero(is_seen)
            features, Y, weights = features.take(seen), Y[seen], weights[seen]
        return Scorers.fit(features, Y, weights, self.n_candidates_, self.seed, self.n_jobs)

    def _scores(self, scorers: Scorers, features: Features) -> tuple[Array, Array]:
        return self._in_blocks(
            lambda rows: scorers(features.take(rows), self.names_), features.rows.shape[0]
        )

    def _ranked(self, columns: Array, scores: Array) -> tuple[Array, Array]:
        log_odds = reranked(self.reranker_, scores)
        best = np.argsort(-log_odds, axis=1, kind="stable")[:, : self.n_listed_]
        return np.take_along_axis(columns, best, 1), np.take_along_axis(log_odds, best, 1)

    def _in_blocks(
        self, work: Callable[[slice], tuple[Array, Array]], n_rows: int
    ) -> tuple[Array, Array]:
        found = run_threaded(work, even_blocks(n_rows, _BLOCK_ROWS), self.n_jobs)
        columns, values = map(np.concatenate, zip(*found, strict=True))
        return columns, values


def _related(X: Matrix) -> tuple[TableEncoder | None, Array]:
    """Return how to read a table, and (n,) numbers that copies and other relatives share."""
    relatives = find_relatives(X)
    return relatives.sketch.encoder, relatives.together


def _once_per_copy(X: Matrix, Y: Matrix, related: Array, weights: Array | None) -> Array:
    """Give the first of equal rows with equal labels their mean weight, and the others 0."""
    weights = np.ones(len(related)) if weights is None else weights / weights.max()
    counts, firsts = weights > LEAST_WEIGHT, np.arange(len(related))
    if len(rows := np.flatnonzero(np.bincount(related)[related] > 1)):
        kinds = related[rows]
        for keys in first_equal(take_rows(X, rows)), first_equal(Y[rows]):
            kinds = first_with_key(kinds * len(rows) + keys)
        firsts[rows] = rows[kinds]
    totals, sizes = (np.bincount(firsts, own, len(firsts)) for own in (weights * counts, counts))
    means = totals / sizes.clip(1)
    return means / means[means > 0].mean()
