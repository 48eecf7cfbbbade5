"""Texts as rows of TF-IDF weights of their words, word pairs and character n-grams."""

from itertools import product
from typing import NamedTuple, Self

import numpy as np

from labelgraph._base.jit import kernel, plain
from labelgraph._base.limits import check_memory
from labelgraph._base.types import Array, Matrix
from labelgraph.preprocessing.ngrams import FRAGMENTS, MAX_CHARACTERS, PAIRS, WORDS, Vocabulary

#: Below this many texts, an n-gram that occurs in one is kept too.
FEW_TEXTS = 5000
IDF_POWER = 0.8
#: The shares of a row's squared length that go to words and pairs, and to characters.
SHARES = 0.4, 0.6
#: What texts of any language share.
PUNCTUATION = ".,;:!?'\"()/“”‘’«»。、"
#: A character starts about three distinct n-grams, and the rows are held twice while they grow.
BYTES_PER_CHARACTER = 40


class TextWeights(NamedTuple):
    """Maps texts to sparse rows, at most 1 long.

    N-grams outside the vocabulary count towards the length, as those of a held-out text do, so a
    text that is hardly known has small weights. One that shares only fragments and punctuation
    with the training texts has none.
    """

    vocabulary: Vocabulary
    idf: Array  #: (d + 1,), the last for an unknown n-gram
    is_telling: Array  #: (d,) bool: neither a fragment nor punctuation

    @classmethod
    def fit(cls, texts: Array) -> tuple[Self, Matrix]:
        """Return the map, and the texts' (n, d) rows."""
        lengths = np.fromiter(map(len, texts), np.int64, len(texts))
        n_bytes = BYTES_PER_CHARACTER * lengths.clip(max=MAX_CHARACTERS).sum() + 4 * lengths.sum()
        check_memory(f"Counting the n-grams of {len(texts):,} texts", n_bytes, "fewer rows")
        vocabulary = Vocabulary.fit(texts, 1 if len(texts) < FEW_TEXTS else 2, characters=True)
        counts, unknown = vocabulary.count(texts)
        n_having = np.bincount(counts.indices, minlength=len(vocabulary) + 1).clip(1)
        idf = (np.log((1 + len(texts)) / (1 + n_having)) + 1) ** IDF_POWER
        is_telling = vocabulary.kinds != FRAGMENTS
        is_telling[vocabulary(list(map("".join, product(PUNCTUATION, repeat=2)))).indices] = False
        fitted = cls(vocabulary, idf.astype(np.float32), is_telling)
        return fitted, fitted._weighted(counts, unknown)

    def __call__(self, texts: Array) -> Matrix:
        """Return the (n, d) float32 CSR rows."""
        return self._weighted(*self.vocabulary.count(texts))

    def _weighted(self, counts: Matrix, unknown: Array) -> Matrix:
        places = plain(counts.indptr, np.int64), plain(counts.indices, np.int32)
        known = self.vocabulary.kinds, plain(self.idf, np.float32), plain(self.is_telling, bool)
        _weigh(*places, counts.data, unknown, known)
        counts.eliminate_zeros()
        return counts


@kernel
def _weigh(
    starts: Array, columns: Array, values: Array, unknown: Array, known: tuple[Array, ...]
) -> None:
    """Turn counts into weights, in place."""
    kinds, idf, is_telling = known
    squares, shares = np.empty(2), np.array(SHARES)
    for row in range(len(unknown)):
        squares[0] = unknown[row, : PAIRS + 1].sum() * idf[-1] ** 2
        squares[1] = unknown[row, PAIRS + 1 :].sum() * idf[-1] ** 2
        is_known = unknown[row, WORDS] == 0  # "???" may say something
        for entry in range(starts[row], starts[row + 1]):
            column, count = columns[entry], values[entry]
            values[entry] = idf[column] * (1 + np.log(count) if count > 1 else 1.0)
            squares[int(kinds[column] > PAIRS)] += values[entry] ** 2
            is_known |= is_telling[column]
        scales = is_known * np.sqrt(shares / np.maximum(squares, 1e-12))
        for entry in range(starts[row], starts[row + 1]):
            values[entry] *= scales[int(kinds[columns[entry]] > PAIRS)]
