"""How much of each label's name a text holds, which needs no example of the label."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from labelgraph._base.types import Array, Matrix
from labelgraph.potentials import UNKNOWN
from labelgraph.preprocessing.ngrams import FRAGMENTS, PAIRS, Vocabulary
from labelgraph.preprocessing.spelling import words_of_name

#: Names are used if matches and labels go together by this many standard errors.
LEAST_EVIDENCE = 3.0
#: Beyond this many words, a name is a description, and is matched as a whole only.
MAX_WORDS = 8
#: Puts a share on about the scale of log-odds.
_LOG_ODDS = 4.0


class NameMatches(NamedTuple):
    """Gives four scores: the shares of the name's n-grams that the text has, weighted by IDF.

    They are those of its worst-matched word, of the whole name, of its exact words and pairs, and
    of its best-matched word. Characters let "bake" match ``baking``, in any language.
    """

    vocabulary: Vocabulary
    #: (d, 2L + W), CSR: each n-gram's share of each name, of its exact form, and of each word.
    shares: Matrix
    words: Array  #: (most words, L), places among the W words

    @classmethod
    def fit(cls, labels: Sequence[Any], texts: Array, Y: Array) -> tuple[Self, Array] | None:
        """Return the matcher and the texts' (4, n, L) scores, unless the names say nothing."""
        parted = [words_of_name(label) if isinstance(label, str) else [] for label in labels]
        if not any(re.search(r"\D", word) for words in parted for word in words):
            return None
        names = list(map(" ".join, parted))
        parted = [words if 0 < len(words) <= MAX_WORDS else [" ".join(words)] for words in parted]
        most = max(map(len, parted))
        words, places = np.unique([(own * most)[:most] for own in parted], return_inverse=True)
        vocabulary = Vocabulary.fit(names, 1, characters=True)
        present = vocabulary(texts).sign()
        idf = np.log((len(texts) + 1) / (present.sum(axis=0) + 0.5))
        whole = vocabulary(names).sign()
        parts = [whole, whole * (vocabulary.kinds <= PAIRS), vocabulary(words.tolist()).sign()]
        shares = normalize(sparse.vstack(parts, format="csr") * idf, "l1").T
        fitted = cls(vocabulary, sparse.csr_array(shares, dtype="f4"), places.reshape(-1, most).T)
        scores = fitted._scores(present)
        return (fitted, scores) if _evidence(scores[1] ** 2, Y) > LEAST_EVIDENCE else None

    def __call__(self, texts: Array) -> Array:
        present = self.vocabulary(texts)
        present.data[:] = 1.0
        return self._scores(present)

    def _scores(self, present: Matrix) -> Array:
        n_labels, squares = self.words.shape[1], (present @ self.shares).toarray() ** 2
        # Any text shares a few fragments with some name.
        squares[present @ (self.vocabulary.kinds != FRAGMENTS) == 0] = 0.0
        worst = best = squares[:, 2 * n_labels + self.words[0]]
        for places in self.words[1:]:
            own = squares[:, 2 * n_labels + places]
            worst, best = np.minimum(worst, own), np.maximum(best, own)
        whole, exact = squares[:, :n_labels], squares[:, n_labels : 2 * n_labels] ** 2
        return np.array([_LOG_ODDS * worst, whole, _LOG_ODDS * exact, best])


def _evidence(matches: Array, Y: Array) -> float:
    """Return the score test's statistic for one slope on the (n, L) matches, for all labels."""
    known, on = Y != UNKNOWN, Y == 1
    n_known = known.sum(axis=0).clip(1)
    rates = on.sum(axis=0) / n_known
    centred = (matches - (matches * known).sum(axis=0) / n_known.astype(np.float32)) * known
    # One match's worth of variance is added, so that a single coincidence is not enough.
    variance = np.einsum("nl,nl->l", centred, centred) @ (rates * (1 - rates)) + 0.25
    return float(centred[on].sum() / np.sqrt(variance))
