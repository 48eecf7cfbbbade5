"""What an encoder makes of texts, and how two encoders are told apart."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from labelgraph._base.types import Array

#: Their embeddings are an encoder's fingerprint. Saved models depend on them as they are.
PROBES = (
    "The quick brown fox jumps over the lazy dog.",
    "I want to cancel my order and get a refund, please!",
    "Prices rose by 3.5% in the first quarter",
    "Wie lange muss das Brot im Ofen bleiben?",
    "Мы очень рады. 今天天气很好。",
)
#: A probe may move by this share of the probes' spread. bfloat16 moves one by up to 0.02 of it.
TOLERANCE = 0.1


class Embedding(NamedTuple):
    """One text."""

    vector: Array  #: (d,) float32, of length 1; zeros for an empty text
    #: (t, d) int8: the directions of its tokens. An encoder need not give any.
    tokens: Array

    @property
    def n_bytes(self) -> int:
        return self.vector.nbytes + self.tokens.nbytes + 500  # and Python's own records


class Embeddings(NamedTuple):
    """n texts in three arrays."""

    vectors: Array  #: (n, d)
    tokens: Array  #: (t, d)
    starts: Array  #: (n + 1,): where each text's tokens begin

    @classmethod
    def of(cls, each: Sequence[Embedding]) -> Self:
        """Join the embeddings of one or more texts."""
        vectors, tokens = zip(*each, strict=True)
        return cls(np.array(vectors), np.concatenate(tokens), np.cumsum([0, *map(len, tokens)]))

    def row(self, row: int) -> Embedding:
        return Embedding(self.vectors[row], self.tokens[self.starts[row] : self.starts[row + 1]])

    def take(self, rows: Array) -> "Embeddings":
        counts = self.starts[rows + 1] - self.starts[rows]
        starts = np.r_[0, np.cumsum(counts)]
        places = np.arange(starts[-1]) + np.repeat(self.starts[rows] - starts[:-1], counts)
        return Embeddings(self.vectors[rows], self.tokens[places], starts)


def unit_rows(vectors: Array) -> Array:
    """Return (n, d) vectors as float32 of length 1. One of length 0 stays so."""
    vectors = vectors.astype(np.float32)
    vectors /= np.sqrt(np.vecdot(vectors, vectors))[:, None] + np.float32(1e-12)
    return vectors


def are_alike(then: Array, now: Array, tolerance: float = TOLERANCE) -> bool:
    """Whether two (n, d) embeddings of the same texts differ by no more than rounding.

    The spread is the yardstick because some encoders put all texts into one narrow cone.
    """
    spread = np.linalg.norm(then - then.mean(axis=0), axis=1).mean()
    return then.shape == now.shape and bool(
        np.linalg.norm(then - now, axis=1).max() <= tolerance * spread + 1e-5
    )
