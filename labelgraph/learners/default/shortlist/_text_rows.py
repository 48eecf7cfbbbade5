"""Texts as short sparse rows of their words, word pairs and stems, and the labels' names too."""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from labelgraph._base.jit import kernel, plain
from labelgraph._base.rows import even_blocks
from labelgraph._base.types import Array, Matrix
from labelgraph.preprocessing.ngrams import FRAGMENTS, PAIRS, STEMS, WORDS, Vocabulary
from labelgraph.preprocessing.text_weights import FEW_TEXTS
from labelgraph.solvers.shortlist.products import strongest

#: Rare labels depend on rare words, so the vocabulary is large.
MAX_NGRAMS = 2**20
#: A row keeps at most so many n-grams, those of the largest weights.
MAX_ENTRIES = 768
IDF_POWER, PAIR_WEIGHT = 1.25, 0.7
#: The share of a row's squared length that goes to stems, and not to words and pairs.
STEM_SHARE = 0.6
#: A text tends to name its subject first. Its first word weighs this much more, and the extra
#: weight falls by a factor of e over so many words.
LEAD, LEAD_WORDS = 2.0, 12
#: About how many words and pairs, and how many stems, each word adds to a row.
_PER_WORD = 1.7, 9.0
_BLOCK_CHARACTERS = 2**21


class TextRows(NamedTuple):
    """Maps texts to TF-IDF rows, at most 1 long.

    Unlike ``TextWeights`` it leaves out fragments, which are half of a row's entries and point to
    no label in particular.
    """

    vocabulary: Vocabulary
    idf: Array  #: (d + 1,), the last for an unknown n-gram

    @classmethod
    def fit(cls, texts: Array, names: list[str]) -> Self:
        """Learn the n-grams of the texts. Those of the names are kept even if they are rare."""
        least = 1 if len(texts) < FEW_TEXTS else 2
        hashes = np.union1d(
            Vocabulary.fit(texts, least, characters=True, most=MAX_NGRAMS).hashes,
            Vocabulary.fit(names, 1, characters=True).hashes,
        )
        vocabulary = Vocabulary(hashes[Vocabulary(hashes).kinds != FRAGMENTS])
        n_having = np.zeros(len(vocabulary) + 1)
        for rows in _blocks(texts):
            n_having += np.bincount(vocabulary(texts[rows]).indices, minlength=len(n_having))
        idf = (np.log((1 + len(texts)) / (1 + n_having.clip(1))) + 1) ** IDF_POWER
        idf[:-1][vocabulary.kinds == PAIRS] *= PAIR_WEIGHT
        return cls(vocabulary, idf.astype(np.float32))

    def __call__(self, texts: Array) -> Matrix:
        """Return the (n, d) float32 CSR rows."""
        parts = [self._rows(texts[rows]) for rows in _blocks(texts)]
        return parts[0] if len(parts) == 1 else sparse.vstack(parts, format="csr")

    def _rows(self, texts: Array) -> Matrix:
        counts, unknown = self.vocabulary.count(texts)
        places = plain(counts.indptr, np.int64), plain(counts.indices, np.int32)
        first_stem = int(np.searchsorted(self.vocabulary.hashes, np.uint32(STEMS << 30)))
        _weigh(*places, counts.data, unknown, plain(self.idf, np.float32), first_stem)
        return strongest(counts, MAX_ENTRIES)


def _blocks(texts: Array) -> list[slice]:
    return even_blocks(len(texts), _BLOCK_CHARACTERS * len(texts) // (sum(map(len, texts)) + 1))


@kernel
def _weigh(
    starts: Array,
    columns: Array,
    values: Array,
    unknown: Array,
    idf: Array,
    first_stem: int,
) -> None:
    """Turn counts into weights, in place. A row has its words, then its stems, as they came."""
    for row in range(len(unknown)):
        first, end = starts[row], starts[row + 1]
        middle = first + (columns[first:end] < first_stem).sum()
        for are_stems in 0, 1:
            own = range(middle, end) if are_stems else range(first, middle)
            n_unknown = unknown[row, WORDS] + PAIR_WEIGHT**2 * unknown[row, PAIRS]
            square = (unknown[row, STEMS] if are_stems else n_unknown) * idf[-1] ** 2
            lead, decay = LEAD, np.exp(-1 / (LEAD_WORDS * _PER_WORD[are_stems]))
            for entry in own:
                count = values[entry]
                weight = idf[columns[entry]] * (1 + lead + (np.log(count) if count > 1 else 0.0))
                values[entry], square, lead = weight, square + weight**2, lead * decay
            scale = np.sqrt((STEM_SHARE if are_stems else 1 - STEM_SHARE) / max(square, 1e-12))
            for entry in own:
                values[entry] *= scale
