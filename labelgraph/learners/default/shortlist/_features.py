"""Any X as sparse rows about 1 long."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from labelgraph._base.limits import check_memory
from labelgraph._base.parallel.threads import run_threaded
from labelgraph._base.rows import even_blocks, take_rows
from labelgraph._base.types import Array, Matrix
from labelgraph.learners.default._embedded import EncoderUser, around, centre_of, names_as_texts
from labelgraph.learners.default.shortlist._landmarks import Landmarks
from labelgraph.learners.default.shortlist._text_rows import TextRows
from labelgraph.preprocessing.embedding.embeddings import unit_rows
from labelgraph.preprocessing.feature_views import Views
from labelgraph.preprocessing.table_encoder import TableEncoder, has_text
from labelgraph.solvers.shortlist.products import csr_of

#: The squared length of each part of a row, before all are scaled to add up to 1.
TEXTS, EMBEDDINGS, BESIDE_TEXT = 1.0, 1.0, 0.15
#: The share of a dense part's squared length that goes to its landmarks.
LANDMARK_SHARE = 0.25
#: With so many dense features, a row's direction says more without its length.
MANY_DIMENSIONS = 32
#: Dense features are scaled by a sample of this many rows, which also places the landmarks.
SAMPLE_ROWS = 25_000
#: A fit holds the features up to three times.
BYTES_PER_ENTRY = 24
_BLOCK_ROWS = 8192


class Features(NamedTuple):
    """The features of n rows."""

    rows: Matrix  #: (n, d) float32 CSR: the keys, and then any dense features
    keys: Matrix  #: (n, c): the sparse features, which an inverted index can search

    def take(self, chosen: slice | Array) -> "Features":
        """Return some of the rows."""
        rows = take_rows(self.rows, chosen)
        return Features(rows, rows if self.keys is self.rows else take_rows(self.keys, chosen))


class ColumnEmbeddings(EncoderUser):
    """Gives the embeddings of the text columns side by side, as directions from their centres."""

    def fit(self, X: Matrix) -> None:
        """Find the centres."""
        self.first_use()
        self.centres_ = np.array(list(map(centre_of, self._vectors(X))))

    def __call__(self, X: Matrix) -> Array:
        directions = list(map(around, self.centres_, self._vectors(X)))
        return np.hstack(directions) / np.float32(np.sqrt(len(directions)))

    def _vectors(self, X: Matrix) -> list[Array]:
        assert self._encoder is not None
        columns = self.table.texts(X)
        return [self._encoder(own, self.prompt_, False, self.verbose).vectors for own in columns]


class FeatureMap:
    """Puts side by side the texts' n-grams, other counts, landmarks, and dense features."""

    def __init__(self, table: TableEncoder | None, embeddings: ColumnEmbeddings | None) -> None:
        self.table, self.embeddings = table, embeddings

    def fit(self, X: Matrix, labels: tuple[Any, ...], seed: int) -> None:
        """Learn the vocabularies, the scales and the landmarks. No label is looked at."""
        table, names = self.table, names_as_texts(labels)
        self.texts_ = tuple(TextRows.fit(texts, names) for texts in self._texts(X))
        chosen = np.sort(np.random.default_rng(seed).permutation(X.shape[0])[:SAMPLE_ROWS])
        sample, others = take_rows(X, chosen), table.without_texts() if table else None
        self.views_ = None
        if others or not table:
            is_dense = not table and not sparse.issparse(X)
            self.views_ = Views().fit(sample if is_dense else X, others)
        if self.embeddings:
            self.embeddings.fit(sample)
        dense = self._others(sample)[1]
        self.landmarks_ = tuple(Landmarks.fit(vectors, seed) for vectors, _ in dense)

    def __call__(self, X: Matrix, n_jobs: int | None = 1) -> Features:
        blocks = even_blocks(X.shape[0], _BLOCK_ROWS)
        if len(blocks) == 1:
            return self._features(X)
        sample = self._features(take_rows(X, np.arange(0, X.shape[0], X.shape[0] // 100))).rows
        n_bytes = BYTES_PER_ENTRY * sample.nnz * X.shape[0] // sample.shape[0]
        check_memory(f"Holding the features of {X.shape[0]:,} rows", n_bytes, "fewer rows")
        parts = run_threaded(lambda rows: self._features(take_rows(X, rows)), blocks, n_jobs)
        rows = sparse.vstack([part.rows for part in parts], format="csr")
        if parts[0].keys is parts[0].rows:
            return Features(rows, rows)
        return Features(rows, sparse.vstack([part.keys for part in parts], format="csr"))

    @property
    def widths(self) -> tuple[int, int]:
        """The numbers of keys, and of all features."""
        n_keys = sum(len(own.vocabulary) for own in self.texts_)
        n_keys += sum(len(own.centres) for own in self.landmarks_)
        n_keys += len(self.views_.counted_) if self.views_ else 0
        return n_keys, n_keys + sum(own.centres.shape[1] for own in self.landmarks_)

    def _texts(self, X: Matrix) -> list[Array]:
        return self.table.texts(X) if self.table and has_text(self.table) else []

    def _features(self, X: Matrix) -> Features:
        keys, dense = self._others(X)
        pairs = zip(self.texts_, self._texts(X), strict=True)
        keys[:0] = [(own(texts), TEXTS / len(self.texts_)) for own, texts in pairs]
        total = sum(share for _, share in keys + dense)
        for landmarks, (vectors, share) in zip(self.landmarks_, dense, strict=True):
            keys.append((landmarks(vectors), LANDMARK_SHARE * share))
        found = _joined(keys or [(sparse.csr_array((X.shape[0], 0)), 0.0)], total or 1.0)
        if not dense:
            return Features(found, found)
        parts = [
            (_as_csr(vectors), (1 - LANDMARK_SHARE) * share / total) for vectors, share in dense
        ]
        return Features(_joined([(found, 1.0), *parts], 1.0), found)

    def _others(self, X: Matrix) -> tuple[list[tuple[Matrix, float]], list[tuple[Array, float]]]:
        """Return the sparse and the dense parts but for the n-grams, each with its share."""
        views, share = self.views_(X) if self.views_ else {}, BESIDE_TEXT if self.texts_ else 1.0
        dense = [(self.embeddings(X), EMBEDDINGS)] if self.embeddings else []
        if "standard" in views:
            vectors = views["standard"] / np.sqrt(width := views["standard"].shape[1])
            dense.append((unit_rows(vectors) if width >= MANY_DIMENSIONS else vectors, share))
        return [(views["tfidf"], share)] if "tfidf" in views else [], dense


def _as_csr(vectors: Array) -> Matrix:
    n_rows, width = vectors.shape
    columns = np.tile(np.arange(width, dtype=np.int32), n_rows)
    return csr_of(width * np.arange(n_rows + 1), columns, vectors.ravel(), width)


def _joined(parts: list[tuple[Matrix, float]], total: float) -> Matrix:
    """Return CSR parts side by side in float32, each with its share of the squared length."""
    scaled = []
    for part, share in parts:
        values = np.multiply(part.data, np.sqrt(share / total), dtype=np.float32)
        scaled.append(csr_of(part.indptr, part.indices, values, part.shape[1]))
    return scaled[0] if len(scaled) == 1 else sparse.hstack(scaled, format="csr")
